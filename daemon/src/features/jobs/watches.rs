//! Watches whose changes become mail: an agent's own, and a checkout's on its dependency manifests.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use wstack_api::jobs::{FileEvent, NewWatch, WatchInfo};
use wstack_api::lock;
use wstack_protocol::{Draft, Error, ErrorKind, MailKind, Result, Rights, USER};

use super::changes::{self, Blame, Changes, blame};
use super::log_failure;
use super::pattern::Pattern;
use super::tree::{Problem, Trees};
use crate::base::config::ConfigLoader;
use crate::base::project::Project;
use crate::features::mail::{PostOffice, Sender};
use crate::features::undo::Ledger;
use crate::sessions::{OpenSession, SessionRegistry};

const PLUGIN: &str = "file-watcher";
const MAX_PER_SESSION: usize = 32;
const MAX_INDEXED: usize = 1000;
const MANIFESTS: &str = "{package.json,deno.json,go.mod,Cargo.toml,pyproject.toml,\
                         requirements*.txt,Pipfile,Gemfile,composer.json,pom.xml,build.gradle,\
                         build.gradle.kts,*.csproj,pubspec.yaml,mix.exs}";

/// The watches that the file-watcher plugin has asked for, in all sessions.
pub(super) struct MailedWatches {
    trees: Arc<Trees>,
    mail: Arc<PostOffice>,
    registry: Arc<SessionRegistry>,
    configs: Arc<ConfigLoader>,
    last_id: AtomicU64,
    watches: Mutex<Vec<Arc<Watch>>>,
    /// The reports on manifests, by checkout.
    manifests: Mutex<HashMap<PathBuf, ManifestReport>>,
}

/// One session's watch.
struct Watch {
    session_id: String,
    /// The address that its mail goes to.
    reader: String,
    project: Arc<Project>,
    debounce: Duration,
    info: Mutex<WatchInfo>,
    problem: Problem,
    ended: CancellationToken,
}

/// Whom to tell of changed manifests, and after what quiet period.
#[derive(Clone)]
struct ManifestReport {
    to: String,
    debounce: Duration,
}

impl MailedWatches {
    pub fn new(
        trees: Arc<Trees>,
        mail: Arc<PostOffice>,
        registry: Arc<SessionRegistry>,
        configs: Arc<ConfigLoader>,
    ) -> Self {
        Self {
            trees,
            mail,
            registry,
            configs,
            last_id: AtomicU64::new(0),
            watches: Mutex::default(),
            manifests: Mutex::default(),
        }
    }

    /// Starts a watch for a session, or returns the same one if it has that already.
    pub async fn start(
        self: &Arc<Self>,
        session: &OpenSession,
        cwd: &Path,
        new: NewWatch,
    ) -> Result<WatchInfo> {
        let others = self.list(session.id());
        let is_same = |other: &&WatchInfo| {
            other.paths == new.paths
                && other.events == new.events
                && other.recursive == new.recursive
                && other.changed.is_some() == new.index
        };
        if let Some(same) = others.iter().find(is_same) {
            return Ok(same.clone());
        }
        if others.len() >= MAX_PER_SESSION {
            let message = format!("a session may have {MAX_PER_SESSION} watches");
            return Err(Error::limit(message)
                .hint("end one with `watch_stop`; one watch can have many paths"));
        }

        let root = &session.project.root;
        let pattern = |path: &String| Pattern::new(path, cwd, root, new.recursive);
        let patterns = new.paths.iter().map(pattern).collect::<Result<_>>()?;
        let changes = self.trees.subscribe(root, patterns, true, None).await?;
        let number = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let info = WatchInfo {
            watch_id: format!("w{number}"),
            paths: new.paths,
            events: new.events,
            recursive: new.recursive,
            changed: new.index.then(BTreeMap::new),
            problem: None,
        };
        let watch = Arc::new(Watch {
            session_id: session.id().into(),
            reader: Sender::session(&session.agent.summary(), Rights::default()).address(),
            project: session.project.clone(),
            debounce: new.debounce,
            info: info.into(),
            problem: changes.problem(),
            ended: new.until.child_token(),
        });
        lock(&self.watches).push(watch.clone());

        let info = watch.info();
        let watches = self.clone();
        tokio::spawn(async move {
            let following = watches.follow(&watch, changes);
            watch.ended.run_until_cancelled(following).await;
            watch.ended.cancel();
        });
        Ok(info)
    }

    pub fn list(&self, session_id: &str) -> Vec<WatchInfo> {
        let watches = self.of(session_id);
        watches.iter().map(|watch| watch.info()).collect()
    }

    pub fn stop(&self, session_id: &str, id: &str) -> Result<()> {
        let mut watches = self.of(session_id).into_iter();
        let Some(watch) = watches.find(|watch| lock(&watch.info).watch_id == id) else {
            let message = format!("this session has no watch `{id}`");
            return Err(Error::not_found(message).hint("`watch_list` has the ids"));
        };
        watch.ended.cancel();
        Ok(())
    }

    pub fn stop_all(&self, session_id: &str) {
        for watch in self.of(session_id) {
            watch.ended.cancel();
        }
    }

    fn of(&self, session_id: &str) -> Vec<Arc<Watch>> {
        let mut watches = lock(&self.watches);
        watches.retain(|watch| !watch.ended.is_cancelled());
        let own = watches
            .iter()
            .filter(|watch| watch.session_id == session_id);
        own.cloned().collect()
    }

    /// Mails the changes that are not the session's own work, for as long as it can be written to.
    async fn follow(&self, watch: &Watch, mut changes: Changes) {
        while let Some(first) = changes.next().await {
            let calls = Ledger::of(&watch.project).calls();
            let mut batch = changes.settle(first, watch.debounce).await;
            if let Some(index) = &mut lock(&watch.info).changed {
                for (path, event) in changes::net(&batch) {
                    if index.len() < MAX_INDEXED || index.contains_key(&path) {
                        index.insert(path, event);
                    }
                }
                continue;
            }
            let own = changes::made_by(&self.registry, &calls.so_far(), |session| {
                session.id == watch.session_id
            });
            batch.retain(|change| blame(change, &own) != Blame::Theirs);
            let info = watch.info();
            let mut files = changes::net(&batch);
            files.retain(|_, event| info.events.contains(event));
            if files.is_empty() {
                continue;
            }

            let mut body = changes::describe(&files);
            if let Some(problem) = info.problem {
                body += &format!("\n{problem}");
            }
            let subject = format!("Files changed ({})", info.watch_id);
            let draft = Draft::new(&watch.reader, MailKind::Note, subject, body);
            match self.send(&watch.project, draft).await {
                Err(error) if error.kind == ErrorKind::NotFound => return,
                sent => log_failure(sent),
            }
        }
    }

    /// Has changes to a checkout's manifests reported. That goes on after the session that asked,
    /// until config no longer wants it.
    pub async fn report_manifests(
        self: Arc<Self>,
        project: Arc<Project>,
        to: String,
        debounce: Duration,
    ) -> Result<()> {
        let root = &project.root;
        let earlier = lock(&self.manifests).insert(root.clone(), ManifestReport { to, debounce });
        if earlier.is_some() {
            return Ok(());
        }
        let subscribing = async {
            let pattern = Pattern::new(MANIFESTS, root, root, true)?;
            self.trees.subscribe(root, vec![pattern], true, None).await
        };
        let changes = match subscribing.await {
            Ok(changes) => changes,
            Err(error) => {
                lock(&self.manifests).remove(root);
                return Err(error);
            }
        };
        tokio::spawn(async move {
            self.follow_manifests(&project, changes).await;
            lock(&self.manifests).remove(&project.root);
        });
        Ok(())
    }

    async fn follow_manifests(&self, project: &Arc<Project>, mut changes: Changes) {
        while let Some(first) = changes.next().await {
            let Some(report) = lock(&self.manifests).get(&project.root).cloned() else {
                return;
            };
            let files = changes::net(&changes.settle(first, report.debounce).await);
            if !self.wants_manifests(project) {
                return;
            }
            if !files.is_empty() {
                log_failure(self.tell_of_manifests(project, &report.to, &files).await);
            }
        }
    }

    /// Returns whether config still asks for the report. A config that is being edited, and does
    /// not load, changes nothing.
    fn wants_manifests(&self, project: &Project) -> bool {
        let Ok(loaded) = self.configs.load(project) else {
            return true;
        };
        let mut plugins = self.configs.first_party().iter();
        let plugin = plugins.find(|plugin| plugin.name() == PLUGIN);
        plugin.is_none_or(|plugin| {
            loaded.is_enabled(plugin)
                && loaded.plugins.options(plugin)["depWatcher"]["enabled"] == true
        })
    }

    async fn tell_of_manifests(
        &self,
        project: &Arc<Project>,
        to: &str,
        files: &BTreeMap<String, FileEvent>,
    ) -> Result<()> {
        let draft = |to: &str, kind, remark: &str| {
            let body = format!("{}\n{remark}", changes::describe(files));
            Draft::new(to, kind, "Dependency manifests changed", body)
        };
        let request = "Review what this does to the project's dependencies.";
        match self
            .send(project, draft(to, MailKind::Assign, request))
            .await
        {
            Err(error) if error.kind == ErrorKind::NotFound => {
                let remark = format!(
                    "This comes to you because no agent is called `{to}` \
                     (`depWatcher.targetAgent`)."
                );
                self.send(project, draft(USER, MailKind::Note, &remark))
                    .await
            }
            sent => sent,
        }
    }

    async fn send(&self, project: &Arc<Project>, draft: Draft) -> Result<()> {
        let sender = Sender::user().through_plugin(PLUGIN);
        self.mail.send(project, sender, draft).await?;
        Ok(())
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
