//! Watches whose changes become mail: an agent's own, and a checkout's on its dependency manifests.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::broadcast::Receiver;
use tokio_util::sync::CancellationToken;
use wstack_api::jobs::{FileEvent, NewWatch, WatchInfo};
use wstack_api::lock;
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{Draft, Error, ErrorKind, MailKind, Result, USER};

use super::changes::{self, Blame, Changes, blame};
use super::pattern::Pattern;
use super::run::log;
use super::tree::Problem;
use crate::base::project::Project;
use crate::daemon::Daemon;
use crate::features::mail::Sender;
use crate::features::undo::Ledger;
use crate::sessions::Live;

const PLUGIN: &str = "file-watcher";
const MAX_PER_SESSION: usize = 32;
const MAX_INDEXED: usize = 1000;
const MANIFESTS: &str = "{package.json,deno.json,go.mod,Cargo.toml,pyproject.toml,requirements*.txt,Pipfile,\
                         Gemfile,composer.json,pom.xml,build.gradle,build.gradle.kts,*.csproj,pubspec.yaml,mix.exs}";

#[derive(Default)]
pub struct Registry {
    count: AtomicU64,
    watches: Mutex<Vec<Arc<Watch>>>,
    /// By checkout, whom to tell of manifests and after what quiet period.
    manifests: Mutex<HashMap<PathBuf, (String, Duration)>>,
}

struct Watch {
    session: String,
    info: Mutex<WatchInfo>,
    problem: Problem,
    ended: CancellationToken,
}

impl Registry {
    fn of(&self, session: &str) -> Vec<Arc<Watch>> {
        let mut watches = lock(&self.watches);
        watches.retain(|watch| !watch.ended.is_cancelled());
        watches
            .iter()
            .filter(|watch| watch.session == session)
            .cloned()
            .collect()
    }

    pub fn list(&self, session: &str) -> Vec<WatchInfo> {
        self.of(session).iter().map(|watch| watch.info()).collect()
    }

    pub fn stop(&self, session: &str, id: &str) -> Result<()> {
        let watch = self
            .of(session)
            .into_iter()
            .find(|watch| lock(&watch.info).watch_id == id);
        watch.map(|watch| watch.ended.cancel()).ok_or_else(|| {
            Error::not_found(format!("this session has no watch `{id}`"))
                .hint("`watch_list` has the ids")
        })
    }
}

impl Watch {
    fn info(&self) -> WatchInfo {
        WatchInfo {
            problem: self.problem.get(),
            ..lock(&self.info).clone()
        }
    }
}

pub async fn start(
    daemon: Arc<Daemon>,
    live: &Live,
    cwd: &Path,
    new: NewWatch,
) -> Result<WatchInfo> {
    let NewWatch {
        paths,
        events,
        recursive,
        debounce,
        index,
        until,
    } = new;
    let (registry, project, summary) = (
        &daemon.jobs.watches,
        live.project.clone(),
        live.agent.summary(),
    );
    let others = registry.list(&summary.id);
    let asked = (&paths, &events, recursive, index);
    if let Some(same) = others
        .iter()
        .find(|it| (&it.paths, &it.events, it.recursive, it.changed.is_some()) == asked)
    {
        return Ok(same.clone());
    }
    if others.len() >= MAX_PER_SESSION {
        return Err(
            Error::limit(format!("a session may have {MAX_PER_SESSION} watches"))
                .hint("end one with `watch_stop`; one watch can have many paths"),
        );
    }
    let patterns = paths
        .iter()
        .map(|it| Pattern::new(it, cwd, &project.root, recursive))
        .collect::<Result<_>>()?;
    let changes = daemon
        .jobs
        .trees
        .subscribe(&project.root, patterns, true)
        .await?;
    let watch_id = format!("w{}", registry.count.fetch_add(1, Ordering::Relaxed) + 1);
    let info = WatchInfo {
        watch_id,
        paths,
        events,
        recursive,
        changed: index.then(BTreeMap::new),
        problem: None,
    };
    let (session, problem, ended) = (summary.id.clone(), changes.problem(), until.child_token());
    let watch = Arc::new(Watch {
        session,
        info: info.into(),
        problem,
        ended,
    });
    lock(&registry.watches).push(watch.clone());
    let (info, to, events) = (
        watch.info(),
        Sender::session(&summary, Default::default()).address,
        daemon.sessions.changes.subscribe(),
    );
    tokio::spawn(async move {
        tokio::select! {
        () = follow(&daemon, &project, &watch, changes, debounce, &to) => {}
        () = removal_of(&watch.session, &daemon, events) => {}
        () = watch.ended.cancelled() => {}
        }
        watch.ended.cancel();
    });
    Ok(info)
}

/// The session may have left memory by then, so its own token would not tell.
async fn removal_of(session: &str, daemon: &Daemon, mut events: Receiver<DaemonEvent>) {
    loop {
        match events.recv().await {
            Ok(DaemonEvent::SessionRemoved { session_id }) if session_id == session => return,
            Err(_) if daemon.sessions.find(session, None).is_err() => return,
            _ => {}
        }
    }
}

async fn follow(
    daemon: &Arc<Daemon>,
    project: &Arc<Project>,
    watch: &Watch,
    mut changes: Changes,
    debounce: Duration,
    to: &str,
) {
    while let Some(first) = changes.next().await {
        let calls = Ledger::of(&project).calls();
        let mut batch = changes.settle(first, debounce).await;
        if let Some(index) = &mut lock(&watch.info).changed {
            for (path, event) in changes::net(&batch) {
                if index.len() < MAX_INDEXED || index.contains_key(&path) {
                    index.insert(path, event);
                }
            }
            continue;
        }
        let (own, info) = (
            changes::made_by(daemon, &calls.so_far(), |it| it.id == watch.session),
            watch.info(),
        );
        batch.retain(|change| blame(change, &own) != Blame::Theirs);
        let mut files = changes::net(&batch);
        files.retain(|_, event| info.events.contains(event));
        if files.is_empty() {
            continue;
        }
        let body = [changes::describe(&files)]
            .into_iter()
            .chain(info.problem)
            .collect::<Vec<_>>()
            .join("\n");
        let draft = Draft::new(
            to,
            MailKind::Note,
            format!("Files changed ({})", info.watch_id),
            body,
        );
        match daemon
            .send_mail(project, Sender::plugin(PLUGIN), draft)
            .await
        {
            Err(error) if error.kind == ErrorKind::NotFound => return,
            sent => log(sent.map(drop)),
        }
    }
}

/// Goes on after the session that asked, until config no longer wants it.
pub async fn report_manifests(
    daemon: Arc<Daemon>,
    project: Arc<Project>,
    to: String,
    quiet: Duration,
) -> Result<()> {
    let (root, manifests) = (project.root.clone(), &daemon.jobs.watches.manifests);
    if lock(manifests).insert(root.clone(), (to, quiet)).is_some() {
        return Ok(());
    }
    let subscribing = async {
        daemon
            .jobs
            .trees
            .subscribe(
                &root,
                vec![Pattern::new(MANIFESTS, &root, &root, true)?],
                true,
            )
            .await
    };
    let mut changes = subscribing
        .await
        .inspect_err(|_| _ = lock(manifests).remove(&root))?;
    tokio::spawn(async move {
        let manifests = &daemon.jobs.watches.manifests;
        while let Some(first) = changes.next().await {
            let Some((to, quiet)) = lock(manifests).get(&root).cloned() else {
                break;
            };
            let files = changes::net(&changes.settle(first, quiet).await);
            if !is_wanted(&daemon, &project) {
                break;
            }
            if !files.is_empty() {
                log(tell_of_manifests(&daemon, &project, &to, &files).await);
            }
        }
        lock(manifests).remove(&root);
    });
    Ok(())
}

/// A config that is being edited, and does not load, changes nothing.
fn is_wanted(daemon: &Daemon, project: &Project) -> bool {
    let plugin = daemon
        .configs
        .first_party()
        .iter()
        .find(|it| it.name() == PLUGIN);
    daemon
        .configs
        .load(project)
        .ok()
        .zip(plugin)
        .is_none_or(|(loaded, plugin)| {
            loaded.is_enabled(plugin)
                && loaded.plugins.options(plugin)["depWatcher"]["enabled"] == true
        })
}

async fn tell_of_manifests(
    daemon: &Arc<Daemon>,
    project: &Arc<Project>,
    to: &str,
    files: &BTreeMap<String, FileEvent>,
) -> Result<()> {
    let send = |to: &str, kind, remark: &str| {
        let body = format!("{}\n{remark}", changes::describe(files));
        daemon.send_mail(
            project,
            Sender::plugin(PLUGIN),
            Draft::new(to, kind, "Dependency manifests changed", body),
        )
    };
    match send(
        to,
        MailKind::Assign,
        "Review what this does to the project's dependencies.",
    )
    .await
    {
        Err(error) if error.kind == ErrorKind::NotFound => {
            let remark = format!(
                "This comes to you because no agent is called `{to}` (`depWatcher.targetAgent`)."
            );
            send(USER, MailKind::Note, &remark).await.map(drop)
        }
        sent => sent.map(drop),
    }
}
