//! The repository's checkouts, so that a deny rule can cover the same path in each of them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use wstack_api::{Workspace, lock};

use super::rule::Rule;

/// Lists a repository's checkouts, the main one first.
type Finder = Arc<dyn Fn() -> Vec<PathBuf> + Send + Sync>;

/// A repository's checkouts, which are looked for only when a rule needs them. The default knows of
/// none.
#[derive(Clone, Default)]
pub struct Checkouts {
    find: Option<Finder>,
    found: Arc<Mutex<Option<Arc<[PathBuf]>>>>,
}

impl Checkouts {
    /// Takes a function that returns the resolved roots of all checkouts, the main one first.
    pub fn found_by(find: impl Fn() -> Vec<PathBuf> + Send + Sync + 'static) -> Self {
        Self {
            find: Some(Arc::new(find)),
            found: Arc::default(),
        }
    }

    /// Has them looked for again when they are next needed, since any call may add one.
    pub(super) fn forget(&self) {
        *lock(&self.found) = None;
    }

    /// Whether a rule denies the path as a part of the checkout that it lies in. `denies` judges
    /// the path as if the project were at another root.
    pub(super) fn extend_denial(
        &self,
        rule: &Rule,
        path: &Path,
        workspace: &Workspace,
        denies: impl Fn(&Workspace) -> bool,
    ) -> bool {
        let Some(find) = &self.find else { return false };
        let all = lock(&self.found)
            .get_or_insert_with(|| find().into())
            .clone();
        let around = all.iter().filter(|checkout| path.starts_with(checkout));
        let Some(checkout) = around.max_by_key(|checkout| checkout.as_os_str().len()) else {
            return false;
        };
        if *checkout != workspace.root && denies(&rooted_at(checkout, workspace)) {
            return true;
        }
        // A rule may spell out the main checkout. One for all of it is about that place, and not
        // about its files.
        let main = &all[0];
        let in_main = main.join(path.strip_prefix(checkout).unwrap_or(path));
        checkout != main
            && rule.spells_out(&in_main, workspace)
            && !rule.spells_out(main, workspace)
    }
}

/// Returns the workspace with another root for patterns to start from.
pub(super) fn rooted_at(root: &Path, workspace: &Workspace) -> Workspace {
    let mut moved = workspace.clone();
    moved.root = root.into();
    moved
}
