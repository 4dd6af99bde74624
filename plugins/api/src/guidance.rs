//! Where memories and modes are kept. The methods may block.

use std::collections::HashMap;
use std::sync::Mutex;

use wstack_protocol::{AgentMode, Memory, MemoryScope};

use crate::{Error, Result, lock, suggest};

/// Keeps the memories that agents and people have saved.
pub trait MemoryStore: Send + Sync {
    /// Returns the memories of one scope, oldest first.
    fn load(&self, scope: MemoryScope) -> Result<Vec<Memory>>;

    /// Changes a list with no other session in between. After an error, nothing has changed.
    fn update(
        &self,
        scope: MemoryScope,
        change: &mut dyn FnMut(&mut Vec<Memory>) -> Result<()>,
    ) -> Result<()>;
}

impl MemoryStore for Mutex<HashMap<MemoryScope, Vec<Memory>>> {
    fn load(&self, scope: MemoryScope) -> Result<Vec<Memory>> {
        Ok(lock(self).get(&scope).cloned().unwrap_or_default())
    }

    fn update(
        &self,
        scope: MemoryScope,
        change: &mut dyn FnMut(&mut Vec<Memory>) -> Result<()>,
    ) -> Result<()> {
        let mut lists = lock(self);
        let mut list = lists.get(&scope).cloned().unwrap_or_default();
        change(&mut list)?;
        lists.insert(scope, list);
        Ok(())
    }
}

/// Keeps the modes that people and agents have made.
pub trait ModeStore: Send + Sync {
    /// Returns the stored modes.
    fn load(&self) -> Result<Vec<AgentMode>>;

    /// Stores a mode in place of any that has the same id.
    fn save(&self, mode: AgentMode) -> Result<()>;

    /// Returns the built-in modes, which cannot be replaced, and then the stored ones.
    fn all(&self) -> Result<Vec<AgentMode>> {
        let mut modes = built_in_modes();
        let mut stored = self.load()?;
        stored.retain(|own| !modes.iter().any(|built_in| built_in.id == own.id));
        modes.append(&mut stored);
        Ok(modes)
    }

    /// Returns the mode with this id, or `None` for [`DEFAULT_MODE`]. An unknown id is an error.
    fn find(&self, id: &str) -> Result<Option<AgentMode>> {
        if id == DEFAULT_MODE {
            return Ok(None);
        }
        let modes = self.all()?;
        let ids: Vec<_> = modes.iter().map(|mode| mode.id.as_str()).collect();
        let hint = suggest(
            id,
            ids.iter().copied(),
            &format!("the modes are {}", ids.join(", ")),
        );
        let found = modes.into_iter().find(|mode| mode.id == id);
        found
            .map(Some)
            .ok_or_else(|| Error::invalid(format!("there is no mode `{id}`")).hint(hint))
    }
}

impl ModeStore for Mutex<Vec<AgentMode>> {
    fn load(&self) -> Result<Vec<AgentMode>> {
        Ok(lock(self).clone())
    }

    fn save(&self, mode: AgentMode) -> Result<()> {
        let mut modes = lock(self);
        modes.retain(|other| other.id != mode.id);
        modes.push(mode);
        Ok(())
    }
}

/// The id of the mode that adds nothing to the prompt and restricts nothing.
pub const DEFAULT_MODE: &str = "default";

/// Returns the modes that wstack comes with.
pub fn built_in_modes() -> Vec<AgentMode> {
    let modes = [
        (
            DEFAULT_MODE,
            "Default",
            "Reads, edits and runs commands",
            "",
        ),
        (
            "plan",
            "Plan",
            "Studies the code and proposes a plan; changes nothing",
            "Plan the task; do not carry it out. Study the code first. Then answer with the steps in order, the \
             files that each touches, how to check the result, and what the user still has to decide.",
        ),
        (
            "review",
            "Review",
            "Reviews code or a change; changes nothing",
            "Review; do not fix. Report faults, the most serious first, each with its file and line, the input \
             that would show it, and a remedy. Say so if you find none.",
        ),
    ];
    let mode = |(id, name, description, prompt): (&str, &str, &str, &str)| {
        let mut mode = AgentMode::default();
        mode.id = id.into();
        mode.name = name.into();
        mode.description = description.into();
        mode.prompt = prompt.into();
        mode.read_only = id != DEFAULT_MODE;
        mode
    };
    modes.map(mode).into()
}
