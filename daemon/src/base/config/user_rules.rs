//! The allow rules that "everywhere" answers add to the user's own config.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use wstack_core::permission::{Rule, Rules, SavedRules};
use wstack_protocol::Result;

use super::{ConfigLoader, edit};

/// Saves rules in a config file, and keeps them for the turn, which has read its config already.
pub struct UserRules {
    file: PathBuf,
    loader: Arc<ConfigLoader>,
    added: Mutex<Arc<Rules>>,
}

impl UserRules {
    /// Returns the rules of one turn, which has added none to `file` yet.
    pub fn new(file: PathBuf, loader: Arc<ConfigLoader>) -> Self {
        Self {
            file,
            loader,
            added: Mutex::default(),
        }
    }
}

impl SavedRules for UserRules {
    fn current(&self) -> Arc<Rules> {
        self.added.current()
    }

    fn allow(&self, rules: &[Rule]) -> Result<()> {
        edit::edit(&self.file, &self.loader, |root| {
            for rule in rules {
                edit::allow(root, rule);
            }
            Ok(())
        })?;
        self.added.allow(rules)
    }
}
