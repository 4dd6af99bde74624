//! What has piled up in the home, and removing the part that nobody will miss.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use wstack_api::{Environment, Shared, blocking, follow_links};
use wstack_protocol::methods::{Pile, TrimStorage};
use wstack_protocol::{Error, Origin, Result, SessionSummary, Timestamp, WorktreeInfo};

use super::jobs::{Transcripts, is_older, with_subagents};
use super::undo;
use super::worktrees::{Worktrees, leftovers};
use crate::base::project::{Projects, worktrees_folder};
use crate::base::sandbox;
use crate::base::storage::size_of;
use crate::sessions::Sessions;

/// Measures and trims the home, for `wstack gc`.
pub struct Collector {
    /// The sessions, of which only jobs' may go.
    pub sessions: Arc<Sessions>,
    /// The home's projects.
    pub projects: Arc<Projects>,
    /// Says which of the jobs' sessions may go.
    pub transcripts: Arc<Transcripts>,
    /// Lists and removes worktrees.
    pub worktrees: Arc<Worktrees>,
    /// What all projects share, which has undo's open stores.
    pub shared: Arc<Shared>,
}

/// The things of one kind that were found.
struct Findings {
    /// Their line in the report, without its counts.
    pile: Pile,
    items: Vec<Item>,
}

struct Item {
    bytes: u64,
    /// How to remove it, unless it has to stay.
    removal: Option<Removal>,
}

enum Removal {
    Session(String),
    Sandbox {
        session_id: String,
        folder: PathBuf,
    },
    Worktree {
        main: PathBuf,
        branch: String,
        /// The size of the output that is set aside, and so not freed yet.
        kept_bytes: u64,
    },
    Path(PathBuf),
}

impl Collector {
    /// Reports each kind of thing in the home, and with `apply` removes what can go.
    pub async fn trim(self: Arc<Self>, request: TrimStorage) -> Result<Vec<Pile>> {
        let TrimStorage {
            env,
            keep_days,
            apply,
        } = request;
        let env = Environment::new(env);
        let surveyor = self.clone();
        let for_git = env.clone();
        let mut piles = Vec::new();
        for findings in blocking(move || surveyor.survey(&for_git, keep_days)).await? {
            piles.push(self.trim_pile(findings, &env, apply).await);
        }
        let undo_data = blocking(move || Ok(self.trim_undo_data(keep_days, apply))).await?;
        piles.insert(1, undo_data);
        Ok(piles)
    }

    async fn trim_pile(&self, findings: Findings, env: &Environment, apply: bool) -> Pile {
        let mut pile = findings.pile;
        for item in findings.items {
            pile.count += 1;
            pile.bytes += item.bytes;
            let Some(removal) = item.removal else {
                continue;
            };
            let freed = match removal {
                Removal::Worktree { kept_bytes, .. } => item.bytes.saturating_sub(kept_bytes),
                _ => item.bytes,
            };
            if apply && let Err(error) = self.remove(removal, env).await {
                pile.problems.push(error.message);
                continue;
            }
            pile.trim_count += 1;
            pile.trim_bytes += freed;
        }
        pile
    }

    async fn remove(&self, removal: Removal, env: &Environment) -> Result<()> {
        match removal {
            Removal::Session(id) => self.sessions.remove(&id).await,
            Removal::Sandbox { session_id, folder } => {
                self.sessions.clear_sandbox(&session_id, folder).await
            }
            Removal::Worktree { main, branch, .. } => {
                let worktrees = self.worktrees.clone();
                let env = env.clone();
                blocking(move || worktrees.remove(&main, &branch, &env)).await?;
                Ok(())
            }
            Removal::Path(path) => blocking(move || remove_path(&path)).await,
        }
    }

    /// Measures the copies of files that undo and checkpoints keep, and with `apply` removes the
    /// old ones. May block.
    fn trim_undo_data(&self, keep_days: u32, apply: bool) -> Pile {
        let mut pile = Findings::new("undo data").pile;
        let is_old = |time| is_file_older(time, keep_days);
        for state in entries(&self.projects.home().path().join("projects")) {
            undo::trim(&state, &self.shared, is_old, apply, &mut pile);
        }
        pile
    }

    /// Finds everything but the undo data, in the order of the report. May block.
    fn survey(&self, env: &Environment, keep_days: u32) -> Result<Vec<Findings>> {
        // This comes first, since it notices a renamed project, whose sessions then move.
        let mains = self.checkouts_with_worktrees();
        let sessions = self.sessions.registry().list(None, usize::MAX)?;

        let mut worktrees = Findings::new("worktrees");
        let mut unmerged = BTreeSet::new();
        for main in mains {
            let found = self.worktrees.list(&main, env).unwrap_or_else(|error| {
                worktrees.pile.problems.push(error.message);
                Vec::new()
            });
            for worktree in found {
                let is_recent = |session: &SessionSummary| {
                    session.project == worktree.path && !is_older(session.updated_at, keep_days)
                };
                let is_used = worktree.in_use || sessions.iter().any(is_recent);
                let may_go = !has_work(&worktree) && !is_used;
                worktrees
                    .items
                    .push(Item::worktree(&main, &worktree, may_go));
                if has_work(&worktree) {
                    unmerged.insert(worktree.path);
                }
            }
        }

        // A transcript explains the unmerged work beside it.
        let may_go = |session: &SessionSummary| {
            is_older(session.updated_at, keep_days)
                && !unmerged.contains(&session.project)
                && self.transcripts.may_go(session)
        };
        let mut transcripts = Findings::new("job transcripts");
        let mut of_jobs = BTreeSet::new();
        for run in sessions.iter().filter(|run| run.origin == Origin::Job) {
            let run_may_go = may_go(run);
            for session in with_subagents(run, &sessions) {
                let item = self.session_item(&session, run_may_go && may_go(&session));
                transcripts.items.push(item);
                of_jobs.insert(session.id);
            }
        }
        let mut own_sessions = Findings::new("your sessions");
        for session in &sessions {
            if !of_jobs.contains(&session.id) {
                own_sessions.items.push(self.session_item(session, false));
            }
        }

        Ok(vec![
            transcripts,
            worktrees,
            self.broken_index(),
            self.old_logs(),
            own_sessions,
            self.worktree_leftovers(keep_days),
            self.sandbox_files(&sessions, keep_days),
        ])
    }

    fn checkouts_with_worktrees(&self) -> BTreeSet<PathBuf> {
        let by_project = entries(&worktrees_folder(self.projects.home()));
        by_project
            .flat_map(|folder| entries(&folder))
            .filter(|worktree| worktree.join(".git").is_file())
            .filter_map(|worktree| Some(self.projects.of(&worktree).ok()?.main.clone()))
            .collect()
    }

    fn session_item(&self, session: &SessionSummary, may_go: bool) -> Item {
        let directory = follow_links(&self.transcripts.directory(session));
        let counted_apart = sandbox::folder_in(&directory);
        let parts = entries(&directory).filter(|part| *part != counted_apart);
        Item {
            bytes: parts.map(|part| size_of(&part)).sum(),
            removal: may_go.then(|| Removal::Session(session.id.clone())),
        }
    }

    /// Finds each sandbox's temporary files and caches, which a session can do without.
    fn sandbox_files(&self, sessions: &[SessionSummary], keep_days: u32) -> Findings {
        let mut findings = Findings::new("sandbox files");
        for session in sessions {
            let folder = sandbox::folder_in(&self.transcripts.directory(session));
            if !folder.exists() {
                continue;
            }
            let may_go = is_older(session.updated_at, keep_days)
                && !self.sessions.is_sandbox_used(&session.id);
            findings.items.push(Item {
                bytes: size_of(&folder),
                removal: may_go.then(|| Removal::Sandbox {
                    session_id: session.id.clone(),
                    folder,
                }),
            });
        }
        findings
    }

    fn broken_index(&self) -> Findings {
        let mut findings = Findings::new("broken index");
        let path = self.projects.home().path().join("index.broken");
        if path.exists() {
            findings.items.push(Item::path(path, true));
        }
        findings
    }

    fn old_logs(&self) -> Findings {
        let mut findings = Findings::new("old logs");
        let home = self.projects.home();
        let log = home.log_file();
        for path in entries(log.parent().unwrap_or(home.path())) {
            if path.with_extension("") == log {
                findings.items.push(Item::path(path, true));
            }
        }
        findings
    }

    fn worktree_leftovers(&self, keep_days: u32) -> Findings {
        let mut findings = Findings::new("worktree leftovers");
        for path in entries(&leftovers::folder(self.projects.home())) {
            let may_go = is_file_older(leftovers::set_aside_at(&path), keep_days);
            findings.items.push(Item::path(path, may_go));
        }
        findings
    }
}

impl Findings {
    fn new(kind: &str) -> Self {
        Self {
            pile: Pile {
                kind: kind.into(),
                ..Pile::default()
            },
            items: Vec::new(),
        }
    }
}

impl Item {
    fn path(path: PathBuf, may_go: bool) -> Self {
        Self {
            bytes: size_of(&path),
            removal: may_go.then_some(Removal::Path(path)),
        }
    }

    fn worktree(main: &Path, worktree: &WorktreeInfo, may_go: bool) -> Self {
        let output = worktree.output.iter();
        let removal = Removal::Worktree {
            main: main.into(),
            branch: worktree.branch.clone(),
            kept_bytes: output.map(|name| size_of(&worktree.path.join(name))).sum(),
        };
        Self {
            bytes: size_of(&worktree.path),
            removal: may_go.then_some(removal),
        }
    }
}

fn has_work(worktree: &WorktreeInfo) -> bool {
    worktree.unmerged_commits > 0
        || worktree.uncommitted_files > 0
        || !worktree.ignored_files.is_empty()
}

fn is_file_older(time: SystemTime, days: u32) -> bool {
    Timestamp::try_from(time).is_ok_and(|time| is_older(time, days))
}

fn remove_path(path: &Path) -> Result<()> {
    let removed = if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    removed.map_err(|cause| Error::io(format!("remove `{}`", path.display()), cause))
}

/// Returns the paths in a folder, or none if it cannot be read.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
