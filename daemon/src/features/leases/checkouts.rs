//! The leases of all of a repository's checkouts, as a person sees them from one of those.

use std::path::Path;
use std::sync::Arc;

use wstack_api::Workspace;
use wstack_protocol::{Error, Lease, Result};

use super::Leases;
use crate::base::project::{Project, Projects, current_branch, linked_worktrees};

/// Returns the leases in `here`, and then those in the other checkouts. May block.
pub fn in_all_checkouts(projects: &Projects, here: &Arc<Project>) -> Result<Vec<Lease>> {
    let mut all = Vec::new();
    for checkout in checkouts(projects, here) {
        all.extend(located(Leases::of(&checkout).list()?, &checkout));
    }
    Ok(all)
}

/// Adds to each lease where it holds. That is not stored, since a checkout can be renamed.
pub fn located(mut leases: Vec<Lease>, checkout: &Project) -> Vec<Lease> {
    if leases.is_empty() {
        return leases;
    }
    let branch = current_branch(&checkout.root);
    for lease in &mut leases {
        lease.checkout = Some(checkout.root.clone());
        lease.branch.clone_from(&branch);
    }
    leases
}

/// Returns the checkout whose leases a person means by these paths: `here` if it has one on them,
/// and otherwise the only other checkout that has. May block.
pub fn checkout_holding(
    projects: &Projects,
    here: &Arc<Project>,
    cwd: &Path,
    paths: &[String],
) -> Result<Arc<Project>> {
    let mut found = Vec::new();
    let mut holders = Vec::new();
    for checkout in checkouts(projects, here) {
        let workspace = workspace_in(&checkout, here, cwd);
        let leases = match Leases::of(&checkout).on(paths, &workspace) {
            Ok(leases) if !leases.is_empty() => leases,
            // An absolute path is inside one checkout at most.
            _ => continue,
        };
        if checkout.root == here.root {
            return Ok(checkout);
        }
        holders.extend(leases.into_iter().map(|lease| lease.session_id));
        found.push(checkout);
    }
    if found.len() > 1 {
        holders.dedup();
        let hint = format!("add `--session` with one of {}", holders.join(", "));
        return Err(Error::invalid("several checkouts have such a lease").hint(hint));
    }
    Ok(found.pop().unwrap_or_else(|| here.clone()))
}

/// Returns the place in `checkout` that corresponds to the directory `cwd` of `here`.
pub fn workspace_in(checkout: &Project, here: &Project, cwd: &Path) -> Workspace {
    let cwd = wstack_api::follow_links(cwd);
    let inside = cwd.strip_prefix(&here.root).unwrap_or(Path::new(""));
    Workspace::new(&checkout.root, &checkout.root.join(inside), None)
}

/// Returns `here`, and then the repository's other checkouts that wstack has been used in.
fn checkouts(projects: &Projects, here: &Arc<Project>) -> Vec<Arc<Project>> {
    let mut roots = linked_worktrees(&here.main);
    roots.sort();
    roots.insert(0, here.main.clone());
    let mut all = vec![here.clone()];
    for root in roots {
        if root == here.root || !root.is_dir() || projects.folders().get(&root).is_none() {
            continue;
        }
        let checkout = projects.at(root);
        if checkout.main == here.main {
            all.push(checkout);
        }
    }
    all
}
