//! What has piled up in the home, and removing the part that nobody will miss.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wstack_api::{Environment, blocking};
use wstack_protocol::methods::{Pile, TrimStorage};
use wstack_protocol::{Error, Origin, Result, SessionSummary, Timestamp};

use super::transcripts::{self, is_older};
use crate::base::storage::size_of;
use crate::daemon::Daemon;
use crate::features::worktrees::{self, leftovers};

enum Removal {
    Session(String),
    Worktree {
        main: PathBuf,
        branch: String,
        /// The size of the output that is set aside, and so not freed yet.
        kept_bytes: u64,
    },
    Path(PathBuf),
}

/// Its size, and how to remove it unless it has to stay.
type Item = (u64, Option<Removal>);

pub async fn trim(
    daemon: Arc<Daemon>,
    TrimStorage {
        env,
        keep_days,
        apply,
    }: TrimStorage,
) -> Result<Vec<Pile>> {
    let (looking, env) = (daemon.clone(), Environment::new(env));
    let (for_git, mut piles) = (env.clone(), Vec::new());
    for (mut pile, items) in blocking(move || survey(&looking, &for_git, keep_days)).await? {
        for (bytes, removal) in items {
            (pile.count, pile.bytes) = (pile.count + 1, pile.bytes + bytes);
            let Some(removal) = removal else { continue };
            let freed = match removal {
                Removal::Worktree { kept_bytes, .. } => bytes.saturating_sub(kept_bytes),
                _ => bytes,
            };
            match if apply {
                remove(&daemon, removal, &env).await
            } else {
                Ok(())
            } {
                Ok(()) => {
                    pile.trim_count += 1;
                    pile.trim_bytes += freed;
                }
                Err(error) => pile.problems.push(error.message),
            }
        }
        piles.push(pile);
    }
    piles.insert(
        1,
        blocking(move || Ok(trim_undo_data(&daemon, keep_days, apply))).await?,
    );
    Ok(piles)
}

/// Measures the copies of files that undo and checkpoints keep, and with `apply` removes the old
/// ones.
fn trim_undo_data(daemon: &Daemon, keep_days: u32, apply: bool) -> Pile {
    let now = Timestamp::now();
    let is_old = |time| Timestamp::try_from(time).is_ok_and(|time| is_older(time, keep_days, now));
    let mut pile = Pile {
        kind: "undo data".into(),
        ..Pile::default()
    };
    for state in entries(&daemon.home.path().join("projects")) {
        crate::features::undo::trim(&state, &daemon.shared, is_old, apply, &mut pile);
    }
    pile
}

fn survey(daemon: &Daemon, env: &Environment, keep_days: u32) -> Result<Vec<(Pile, Vec<Item>)>> {
    let (home, now) = (daemon.home.path(), Timestamp::now());
    // First, since this notices a renamed project, whose sessions then have another root.
    let paths = entries(&crate::base::project::worktrees_folder(&daemon.home))
        .flat_map(|project| entries(&project));
    let mains: BTreeSet<_> = paths
        .filter_map(|path| Some(daemon.projects.of(&path).ok()?.main.clone()))
        .collect();
    let (sessions, is_old) = (daemon.sessions.list(None, usize::MAX)?, |time| {
        is_older(time, keep_days, now)
    });
    let pile = |kind: &str| Pile {
        kind: kind.into(),
        ..Pile::default()
    };

    let (mut checkouts, mut worktree_pile, mut unmerged) =
        (Vec::new(), pile("worktrees"), BTreeSet::new());
    for main in mains {
        let found = worktrees::list(daemon, &main, env)
            .map_err(|error| worktree_pile.problems.push(error.message));
        for it in found.unwrap_or_default() {
            let has_work = it.unmerged_commits + it.uncommitted_files + it.ignored_files.len() > 0;
            let is_used = it.in_use
                || sessions
                    .iter()
                    .any(|used| used.project == it.path && !is_old(used.updated_at));
            let kept_bytes = it
                .output
                .iter()
                .map(|name| size_of(&it.path.join(name)))
                .sum();
            let removal = Removal::Worktree {
                main: main.clone(),
                branch: it.branch,
                kept_bytes,
            };
            checkouts.push((
                size_of(&it.path),
                (!has_work && !is_used).then_some(removal),
            ));
            unmerged.extend(has_work.then_some(it.path));
        }
    }

    let mut set_aside = Vec::new();
    for path in entries(&leftovers::folder(&daemon.home)) {
        let may_go = Timestamp::try_from(leftovers::set_aside_at(&path)).is_ok_and(is_old);
        set_aside.push((size_of(&path), may_go.then_some(Removal::Path(path))));
    }

    let (mut runs, mut of_jobs) = (Vec::new(), BTreeSet::new());
    let measure = |session: &SessionSummary| size_of(&transcripts::directory(daemon, session));
    // A transcript explains the unmerged work beside it.
    let may_go = |it: &SessionSummary| {
        is_old(it.updated_at) && !unmerged.contains(&it.project) && transcripts::may_go(daemon, it)
    };
    for run in sessions.iter().filter(|it| it.origin == Origin::Job) {
        let run_may_go = may_go(run);
        for session in transcripts::with_subagents(run, &sessions) {
            runs.push((
                measure(&session),
                (run_may_go && may_go(&session)).then(|| Removal::Session(session.id.clone())),
            ));
            of_jobs.insert(session.id);
        }
    }
    let others = sessions
        .iter()
        .filter(|it| !of_jobs.contains(&it.id))
        .map(|it| (measure(it), None));

    let (log, whole) = (daemon.home.log_file(), |path: PathBuf| {
        (size_of(&path), Some(Removal::Path(path)))
    });
    let is_rotated = |path: &PathBuf| path.with_extension("") == log;
    let logs = entries(log.parent().unwrap_or(home))
        .filter(is_rotated)
        .map(whole);
    let broken = Some(home.join("index.broken"))
        .filter(|it| it.exists())
        .map(whole);
    Ok(vec![
        (pile("job transcripts"), runs),
        (worktree_pile, checkouts),
        (pile("broken index"), broken.into_iter().collect()),
        (pile("old logs"), logs.collect()),
        (pile("your sessions"), others.collect()),
        (pile("worktree leftovers"), set_aside),
    ])
}

async fn remove(daemon: &Arc<Daemon>, removal: Removal, env: &Environment) -> Result<()> {
    let (daemon, env) = (daemon.clone(), env.clone());
    match removal {
        Removal::Session(id) => daemon.remove_session(&id).await,
        Removal::Worktree { main, branch, .. } => {
            blocking(move || worktrees::remove(&daemon, &main, &branch, &env)).await?;
            Ok(())
        }
        Removal::Path(path) => {
            blocking(move || {
                let removed = if path.is_dir() {
                    fs::remove_dir_all(&path)
                } else {
                    fs::remove_file(&path)
                };
                removed.map_err(|cause| Error::io(format!("remove `{}`", path.display()), cause))
            })
            .await
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
