//! The variables that can be seen from one point of the code.

use std::collections::HashMap;

use super::value::Value;

#[derive(Default)]
struct Scope {
    declared: HashMap<String, Value>,
    /// Variables of outer scopes as this one has changed them, and those that need no declaration.
    assigned: HashMap<String, Value>,
}

/// The file's own scope is the first, and is never left.
pub struct Scopes(Vec<Scope>);

impl Scopes {
    pub fn new() -> Self {
        Self(vec![Scope::default()])
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0
            .iter()
            .rev()
            .find_map(|it| it.declared.get(name).or_else(|| it.assigned.get(name)))
    }

    pub fn declare(&mut self, name: &str, value: Value) {
        self.innermost().declared.insert(name.into(), value);
    }

    pub fn assign(&mut self, name: &str, value: Value) {
        let Scope { declared, assigned } = self.innermost();
        if declared.contains_key(name) {
            declared
        } else {
            assigned
        }
        .insert(name.into(), value);
    }

    pub fn enter(&mut self) {
        self.0.push(Scope::default());
    }

    /// The scope may not have run, so a variable that it changed has either value.
    pub fn leave(&mut self, is_function: bool) {
        for (name, value) in self.0.pop().unwrap_or_default().assigned {
            if !is_function || self.0.iter().any(|it| it.declared.contains_key(&name)) {
                let earlier = self.get(&name).cloned().unwrap_or_else(Value::unset);
                self.assign(&name, value.or(earlier));
            }
        }
    }

    fn innermost(&mut self) -> &mut Scope {
        self.0.last_mut().expect("the file's scope is never left")
    }
}
