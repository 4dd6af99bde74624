//! The rules that "always" answers and `wstack permissions` save for a project.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_core::permission::{Rule, Rules, SavedRules};
use wstack_protocol::{Error, Result, RuleAction};

use crate::base::storage::document;

/// The name of the file, which is in the project's shared state.
pub(super) const FILE_NAME: &str = "permissions.json";

/// One [`RuleFile`] for each path, so that worktrees see each other's answers at once.
#[derive(Default)]
pub(super) struct RuleFiles(Mutex<HashMap<PathBuf, Arc<RuleFile>>>);

impl RuleFiles {
    /// Returns the one handle to this file.
    pub fn at(&self, path: PathBuf) -> Arc<RuleFile> {
        let new = |path: &PathBuf| {
            Arc::new(RuleFile {
                path: path.clone(),
                rules: Mutex::default(),
            })
        };
        lock(&self.0).entry(path).or_insert_with_key(new).clone()
    }
}

/// A file of saved rules, with what it held when it was last read.
pub struct RuleFile {
    /// Where the file is.
    pub path: PathBuf,
    rules: Mutex<Arc<Rules>>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    allow: Vec<String>,
    deny: Vec<String>,
}

impl RuleFile {
    /// Reads the file again, which picks up changes made by hand.
    pub fn reload(&self) -> Result<Arc<Rules>> {
        let mut rules = lock(&self.rules);
        *rules = Arc::new(self.read()?);
        Ok(rules.clone())
    }

    /// Saves the rules with this action, or removes them if there is none. Returns whether any of
    /// them was there before.
    pub fn set(&self, changed: &[Rule], action: Option<RuleAction>) -> Result<bool> {
        let mut current = lock(&self.rules);
        let mut rules = self.read()?;
        let existed = rules
            .allow
            .iter()
            .chain(&rules.deny)
            .any(|rule| changed.contains(rule));
        for (list, kind) in [
            (&mut rules.allow, RuleAction::Allow),
            (&mut rules.deny, RuleAction::Deny),
        ] {
            list.retain(|rule| !changed.contains(rule));
            if action == Some(kind) {
                list.extend_from_slice(changed);
            }
        }
        let texts = |list: &[Rule]| list.iter().map(Rule::to_string).collect();
        let saved = Saved {
            allow: texts(&rules.allow),
            deny: texts(&rules.deny),
        };
        document::write(&self.path, &saved)?;
        *current = Arc::new(rules);
        Ok(existed)
    }

    fn read(&self) -> Result<Rules> {
        let saved: Saved = document::read(&self.path)?.unwrap_or_default();
        let in_file = |error: Error| {
            Error::config(format!("{}: {}", self.path.display(), error.message))
                .hint("correct or remove it")
        };
        let parse = |texts: Vec<String>| {
            texts
                .iter()
                .map(|text| text.parse().map_err(in_file))
                .collect::<Result<_>>()
        };
        Ok(Rules {
            allow: parse(saved.allow)?,
            deny: parse(saved.deny)?,
        })
    }
}

impl SavedRules for RuleFile {
    fn current(&self) -> Arc<Rules> {
        lock(&self.rules).clone()
    }

    fn allow(&self, rules: &[Rule]) -> Result<()> {
        self.set(rules, Some(RuleAction::Allow)).map(drop)
    }
}
