//! The saved rules of the folders above a project that has no git.
//!
//! Without git, nothing marks the top of a project, so each subfolder in which wstack starts is one
//! of its own. That must not be a way round the deny rules that were saved further up.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::saved_rules::{FILE_NAME, RuleFile, RuleFiles};
use crate::base::storage::{Folder, Identity};
use crate::daemon::Daemon;

impl Daemon {
    /// Returns each folder above `root` whose deny rules hold there too, with its rules.
    pub fn enclosing_rules(&self, root: &Path) -> Vec<(PathBuf, Arc<RuleFile>)> {
        let mut enclosing = Vec::new();
        for above in root
            .ancestors()
            .take_while(|folder| !folder.join(".git").exists())
            .skip(1)
        {
            let identity = Identity::of(above);
            // If it was renamed, its record still has the old name.
            let is_its_record = |folder: &Folder| {
                folder.root == above || identity.is_some() && folder.identity == identity
            };
            for folder in self.folders.matching(is_its_record) {
                let file = folder.state(&self.home).join(FILE_NAME);
                enclosing.push((above.into(), self.shared.get::<RuleFiles>().at(file)));
            }
        }
        enclosing
    }
}
