//! Follows values through a file's variables, in the order of the text, and shows each sink what
//! reaches it.

use std::collections::HashMap;
use std::rc::Rc;

use super::judge::Use;
use super::scopes::Scopes;
use super::table::Lookup;
use super::value::Value;
use super::wording::{self, has_word, is_among};
use super::{Binding, Helper, Hotspot, Place, Rule, Term};
use crate::Source;
use crate::flow::is_constant_name;
use crate::outline::{Import, Imported};

const MAX_PATH_BYTES: usize = 120;

pub fn trace(source: &Source, imports: &[Import]) -> Vec<Hotspot> {
    let program = source.language.term(source.root(), source);
    let bound = imports.iter().filter(|it| it.is_bound);
    let everything = bound.clone().filter(|it| it.what == Imported::Everything);
    let mut tracer = Tracer {
        lookup: Lookup::new(source.language.sinks()),
        aliases: bound
            .filter_map(|it| Some((it.alias.as_deref()?, full_name(it))))
            .collect(),
        opened_modules: everything.map(full_name).collect(),
        scopes: Scopes::new(),
        enters_functions: false,
        found: Vec::new(),
    };
    // A function sees the file's constants even if they stand below it.
    tracer.value(&program);
    tracer.found.clear();
    tracer.enters_functions = true;
    tracer.value(&program);
    tracer.found
}

fn full_name(import: &Import) -> String {
    match &import.what {
        Imported::Name(name) if name != "default" => {
            format!("{}.{name}", module_name(&import.module))
        }
        _ => module_name(&import.module),
    }
}

fn module_name(written: &str) -> String {
    written.trim_start_matches("node:").replace("::", ".")
}

struct Tracer<'a> {
    lookup: Lookup,
    aliases: HashMap<&'a str, String>,
    opened_modules: Vec<String>,
    scopes: Scopes,
    enters_functions: bool,
    found: Vec<Hotspot>,
}

impl Tracer<'_> {
    fn value(&mut self, term: &Term) -> Value {
        match term {
            Term::Text(text) => Value::constant(text),
            Term::Unset => Value::unset(),
            Term::Name(name) => self.read(name),
            Term::Module(name) => with_path(Value::unknown(name), Some(module_name(name))),
            Term::Member(object, name) => {
                let object = self.value(object);
                self.member(&object, name, &term.label())
            }
            Term::Index(object, key) => {
                let (object, key) = (self.value(object), self.value(key));
                self.entry(&object, &key, &term.label())
            }
            Term::Call(callee, arguments, place) => {
                self.call(callee, arguments, *place, &term.label())
            }
            Term::Joined(parts) => Value::joined(&self.values(parts)),
            Term::Formatted(parts) => Value::formatted(&self.values(parts)),
            Term::Either(parts) => self
                .values(parts)
                .into_iter()
                .fold(Value::unset(), Value::or),
            Term::List(parts) => Value::list(self.values(parts)),
            Term::Field(key, value, place) => {
                let mut value = self.value(value);
                self.store(':', key, key, &mut value, *place);
                let credential = value.credential.clone().or_else(|| credential(key, &value));
                Value {
                    key: Some(key.as_str().into()),
                    credential,
                    ..value
                }
            }
            Term::Bind(how, target, value, place) => {
                let value = self.value(value);
                self.bind(*how, target, value.clone(), *place);
                value
            }
            Term::Opaque(parts) => {
                self.last(parts);
                Value::unknown("")
            }
            Term::Sequence(parts) => self.last(parts),
            Term::Scope(parts) => self.scoped(parts, false),
            // As an argument, a function is no text. `Maps` asks for its result.
            Term::Function(parts) => {
                self.scoped(parts, true);
                Value::fixed()
            }
        }
    }

    fn values(&mut self, terms: &[Term]) -> Vec<Value> {
        terms.iter().map(|it| self.value(it)).collect()
    }

    fn last(&mut self, terms: &[Term]) -> Value {
        terms.iter().fold(Value::fixed(), |_, it| self.value(it))
    }

    fn scoped(&mut self, terms: &[Term], is_function: bool) -> Value {
        if is_function && !self.enters_functions {
            return Value::fixed();
        }
        self.scopes.enter();
        let value = self.last(terms);
        self.scopes.leave(is_function);
        value
    }

    fn read(&self, name: &str) -> Value {
        let value = match self.scopes.get(name) {
            // Something that was given a reference to it may have filled it.
            Some(value) if value.is_unset => Value::unknown(name),
            Some(value) => value.clone().labelled(name),
            None => {
                let mut opened = self.opened_modules.iter().map(|it| format!("{it}.{name}"));
                let path = self
                    .aliases
                    .get(name)
                    .cloned()
                    .or_else(|| opened.find(|it| self.lookup.knows(it)));
                let path = path.unwrap_or_else(|| name.into());
                let is_fixed =
                    is_constant_name(name) || is_among(&path, self.lookup.table.constants);
                with_path(
                    if is_fixed {
                        Value::fixed()
                    } else {
                        Value::unknown(name)
                    },
                    Some(path),
                )
            }
        };
        known_as(name, value)
    }

    fn member(&self, object: &Value, name: &str, label: &str) -> Value {
        if let Some(field) = object.field(name) {
            return field.clone().labelled(label);
        }
        let path =
            object
                .path
                .as_deref()
                .map(|it| match is_among(it, self.lookup.table.global_objects) {
                    true => name.into(),
                    false => format!("{it}.{name}"),
                });
        let constants = self.lookup.table.constants;
        let is_fixed = is_constant_name(name) && !has_word(label, "env environ getenv request req")
            || is_among(&format!(".{name}"), constants)
            || path.as_deref().is_some_and(|it| is_among(it, constants));
        known_as(
            name,
            with_path(
                if is_fixed {
                    Value::fixed()
                } else {
                    object.part(label)
                },
                path,
            ),
        )
    }

    fn entry(&self, object: &Value, key: &Value, label: &str) -> Value {
        if key.is_constant() && key.text.starts_with(char::is_alphabetic) {
            let found = object
                .field(&key.text)
                .cloned()
                .unwrap_or_else(|| object.part(label));
            return known_as(&key.text, found);
        }
        let items = object
            .items
            .iter()
            .cloned()
            .reduce(Value::or)
            .filter(|it| !it.is_constant() || object.is_constant());
        Value {
            key: None,
            ..items.unwrap_or_else(|| object.part(label))
        }
    }

    fn call(&mut self, callee: &Term, terms: &[Term], place: Place, label: &str) -> Value {
        let sink_label = callee.label();
        let (receiver, method, function) = match callee {
            Term::Member(object, name) => {
                let receiver = self.value(object);
                let function = self.member(&receiver, name, &sink_label);
                (Some(receiver), format!(".{name}"), function)
            }
            _ => (None, String::new(), self.value(callee)),
        };
        let path = function.path.as_deref().unwrap_or_default();
        let of_function = self.lookup.helper(path);
        let helper = of_function.or(self.lookup.helper(&method));
        let values = Vec::from_iter(terms.iter().map(|it| match it {
            Term::Function(parts) if helper == Some(Helper::Maps) => self.scoped(parts, true),
            _ => self.value(it),
        }));

        let usage = Use {
            label: &sink_label,
            receiver: receiver.as_ref(),
            arguments: &values,
            place,
        };
        let mut sinks = self
            .lookup
            .sinks(path)
            .iter()
            .chain(self.lookup.sinks(&method));
        self.found.extend(sinks.find_map(|it| usage.judge(it)));

        let all = Vec::from_iter(
            receiver
                .filter(|_| of_function.is_none())
                .into_iter()
                .chain(values),
        );
        let holder = match callee {
            Term::Member(object, _) if of_function.is_none() => Some(&**object),
            _ => None,
        };
        match (helper, &all[..]) {
            (Some(Helper::Keeps), [subject, ..]) => subject.clone(),
            // Doubling a quotation mark is how SQL escapes it.
            (Some(Helper::Joins), [_, _, with]) if ["''", "\"\""].contains(&&*with.text) => {
                Value::joined(&all).made_safe(&[Rule::Sql])
            }
            (Some(Helper::Joins), _) => Value::joined(&all),
            (Some(Helper::Formats), _) => Value::formatted(&all),
            (Some(Helper::Harmless), _) => Value::fixed(),
            (Some(Helper::Empty), _) => Value::unset(),
            (Some(Helper::Maps), [.., result]) if matches!(terms, [Term::Function(_)]) => {
                result.clone()
            }
            (Some(Helper::LooksUp), [object, key, rest @ ..]) if holder.is_some() => rest
                .iter()
                .cloned()
                .fold(self.entry(object, key, label), Value::or),
            (Some(Helper::LooksUp), [key, rest @ ..]) if holder.is_none() => rest
                .iter()
                .cloned()
                .fold(self.entry(&Value::unknown(label), key, label), Value::or),
            (Some(Helper::Appends), [_, more @ ..]) => {
                let more = if let [one] = more {
                    one.clone()
                } else {
                    Value::list(more.to_vec())
                };
                if let Some(variable @ Term::Name(_)) = holder {
                    self.bind(Binding::Append, variable, more, place);
                }
                Value::unknown(label)
            }
            (Some(Helper::Collects), _) => {
                let line = Value::list(all.iter().flat_map(Value::flattened).collect());
                if let Some(Term::Name(name)) = holder {
                    self.scopes.assign(name, line.clone());
                }
                line
            }
            (Some(Helper::Checks), [allowed, _]) => {
                if let Some(Term::Name(name)) = terms.last().filter(|_| allowed.is_constant()) {
                    // In this scope it counts as one of the list's constants.
                    self.scopes.declare(name, Value::fixed());
                }
                Value::fixed()
            }
            _ => result_of(&function, &sink_label, &all, label),
        }
    }

    fn bind(&mut self, how: Binding, target: &Term, mut value: Value, place: Place) {
        value.key = None;
        match target {
            Term::Name(name) => {
                self.store(' ', name, name, &mut value, place);
                match (how, self.scopes.get(name)) {
                    (Binding::Declare, _) => self.scopes.declare(name, value),
                    (Binding::Assign, _) => self.scopes.assign(name, value),
                    (Binding::Append, Some(old)) => self
                        .scopes
                        .assign(name, old.clone().labelled(name).appended(value)),
                    (Binding::Append, None) => {}
                }
            }
            Term::Member(object, name) => {
                self.store('=', name, &target.label(), &mut value, place);
                self.put(
                    object,
                    Value {
                        key: Some(name.as_str().into()),
                        ..value
                    },
                );
            }
            Term::Index(object, key) => match &**key {
                Term::Text(name) => self.bind(
                    how,
                    &Term::Member(object.clone(), name.clone()),
                    value,
                    place,
                ),
                _ => self.put(object, value),
            },
            Term::List(targets) => {
                for (at, target) in targets.iter().enumerate() {
                    let part = match (target, value.items.get(at)) {
                        (Term::Field(key, ..), _) => self.member(&value, key, ""),
                        (_, Some(item)) if value.items.len() == targets.len() => item.clone(),
                        _ => value.part(""),
                    };
                    self.bind(how, target, part, place);
                }
            }
            Term::Field(_, target, _) => self.bind(how, target, value, place),
            _ => _ = self.value(target),
        }
    }

    /// Into a record or a list that was written as a literal.
    fn put(&mut self, container: &Term, value: Value) {
        if let Term::Name(name) = container
            && let Some(old) = self
                .scopes
                .get(name)
                .filter(|it| it.is_unset || !it.items.is_empty())
        {
            let items = old.items.iter().cloned().chain([value]).collect();
            self.scopes.assign(name, Value::list(items));
        } else {
            self.value(container);
        }
    }

    /// Judges a value that is given a name. `mark` is what stands before such a name in the table.
    fn store(&mut self, mark: char, name: &str, label: &str, value: &mut Value, place: Place) {
        let usage = Use {
            label,
            receiver: None,
            arguments: std::slice::from_ref(value),
            place,
        };
        self.found.extend(
            self.lookup
                .sinks(&format!("{mark}{name}"))
                .iter()
                .find_map(|it| usage.judge(it)),
        );
        if wording::plain_host(&value.text).is_some() && wording::is_endpoint(name) {
            self.found
                .extend(usage.hotspot(Rule::PlainHttp, value, "use https://"));
            value.is_reported = true;
        }
    }
}

/// Of a function that the table does not describe, so that only its name tells.
fn result_of(function: &Value, written: &str, inputs: &[Value], label: &str) -> Value {
    let own_name = written.rsplit('.').next().unwrap_or_default();
    if has_word(own_name, "redact redacted mask masked") {
        return Value::fixed();
    }
    let path = function.path.as_deref();
    let safe = [path.unwrap_or_default(), written]
        .map(wording::safe_for)
        .into_iter()
        .find(|it| !it.is_empty());
    let mut result = Value::unknown(label).made_safe(safe.unwrap_or_default());
    if safe.is_some() {
        result.credential = inputs.iter().find_map(|it| it.credential.clone());
    }
    with_path(result, path.map(|it| format!("{it}()")))
}

fn with_path(mut value: Value, path: Option<String>) -> Value {
    value.path = path.filter(|it| it.len() < MAX_PATH_BYTES).map(Rc::from);
    value
}

/// Adds what the name of a variable or a member tells.
fn known_as(name: &str, mut value: Value) -> Value {
    value.key = None;
    value.credential = credential(name, &value).or(value.credential);
    if value.is_built {
        value
    } else {
        value.made_safe(wording::safe_for(name))
    }
}

fn credential(name: &str, value: &Value) -> Option<Rc<str>> {
    let is_imported_constant = value.path.is_some();
    let could_be =
        !value.is_constant() || is_imported_constant || wording::could_be_credential(&value.text);
    (could_be && value.items.is_empty() && wording::is_credential(name)).then(|| name.into())
}
