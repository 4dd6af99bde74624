//! Tells a person about work that nobody is following: on the desktop, in the terminal and through
//! notify-hub's webhook.
//!
//! One task, the [`Dispatcher`], reads the registry's changes of state. Its lookout says which
//! of them are worth an alert, and which alerts they make obsolete. [`Alerts`] is the handle
//! through which the rest of the daemon reaches that task.

mod desktop;
mod dispatcher;
mod lookout;
mod route;
mod unheard;
mod wording;

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use tokio::sync::{broadcast, mpsc, oneshot};
use wstack_api::BoxFuture;
use wstack_core::process::Processes;
use wstack_plugins::{Outboxes, Unfollowed};
use wstack_protocol::methods::Variables;
use wstack_protocol::{Alert, Error, Result};
use wstack_providers::Connections;

use self::dispatcher::{Dispatcher, Request};
use self::lookout::{TurnKind, Turns};
use super::news::News;
use super::tasks::Tasks;
use crate::base::config::{ConfigLoader, ConfigSection};
use crate::base::project::Projects;
use crate::sessions::{Additions, Feature, FollowUp, Initiator, Removal, Sessions, Work};

/// The `notifications` key of a config file.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NotificationConfig {
    /// Whether alerts appear on the desktop.
    #[default(true)]
    desktop: bool,
}

impl ConfigSection for NotificationConfig {
    const KEY: &'static str = "notifications";
}

/// The other parts of the daemon that alerts need.
#[derive(Clone)]
pub struct Dependencies {
    /// Reports changes of state, and knows each session's variables.
    pub sessions: Arc<Sessions>,
    /// Knows the tasks that have no session yet, and which have been dropped.
    pub tasks: Arc<Tasks>,
    /// Says which project a directory belongs to.
    pub projects: Arc<Projects>,
    /// Says where a project's alerts go.
    pub configs: Arc<ConfigLoader>,
    /// Reaches a webhook through a session's proxy.
    pub connections: Arc<Connections>,
    /// Paces and repeats the posts to each webhook.
    pub outboxes: Arc<Outboxes>,
    /// Runs the program that shows a notification on macOS and Windows.
    pub processes: Processes,
    /// Where the person hears that a webhook has failed.
    pub news: Arc<News>,
}

/// The handle of the task that raises and delivers alerts.
pub struct Alerts {
    requests: mpsc::UnboundedSender<Request>,
    live: broadcast::Sender<Vec<Alert>>,
    turns: Arc<Turns>,
    outboxes: Arc<Outboxes>,
}

impl Alerts {
    /// Starts the task. It hears of every change of state from this moment on.
    pub fn start(needs: Dependencies) -> Self {
        let (requests, inbox) = mpsc::unbounded_channel();
        let live = broadcast::Sender::new(64);
        let outboxes = needs.outboxes.clone();
        let turns = Arc::<Turns>::default();
        tokio::spawn(Dispatcher::new(needs, turns.clone(), live.clone()).run(inbox));
        Self {
            requests,
            live,
            turns,
            outboxes,
        }
    }

    /// Returns the alerts that no terminal has shown and that still hold, and forgets them.
    pub async fn take(&self) -> Vec<Alert> {
        self.ask(Request::Take).await
    }

    /// Returns a receiver of new alerts. While there is one, they are not kept for [`Self::take`].
    pub fn subscribe(&self) -> broadcast::Receiver<Vec<Alert>> {
        self.live.subscribe()
    }

    /// Tells of a job's run that failed before it had a turn, of which no session can tell.
    pub fn job_did_not_start(&self, job: &str, project: &Path, env: Variables, error: &Error) {
        let alert = wording::job_did_not_start(job, project, error);
        _ = self.requests.send(Request::Raise { alert, env });
    }

    /// Delivers what is waiting without further delay, and returns once each post has been tried.
    pub async fn finish(&self) {
        self.ask(Request::Flush).await;
        self.outboxes.close().await;
    }

    /// Sends a request, which is answered after every change of state that came before it.
    async fn ask<T: Default>(&self, request: impl FnOnce(oneshot::Sender<T>) -> Request) -> T {
        let (answer, answered) = oneshot::channel();
        _ = self.requests.send(request(answer));
        answered.await.unwrap_or_default()
    }
}

impl Feature for Alerts {
    fn equip(self: Arc<Self>, work: &Work<'_>, additions: &mut Additions) {
        let Some(initiator) = work.initiator else {
            return;
        };
        let kind = if !work.handle.options().unattended {
            TurnKind::Attended
        } else if matches!(initiator, Initiator::Mail { .. }) {
            TurnKind::Woken
        } else {
            additions.services.add(Unfollowed);
            TurnKind::Detached
        };
        self.turns.note(work.session.id(), kind);
    }

    fn removing<'a>(&'a self, removal: Removal<'a>) -> BoxFuture<'a, Result<Option<FollowUp>>> {
        Box::pin(async move {
            let session_id = removal.session_id.into();
            self.ask(|done| Request::Forget { session_id, done }).await;
            Ok(None)
        })
    }
}
