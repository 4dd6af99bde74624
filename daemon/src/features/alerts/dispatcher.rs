//! The task that turns changes of state into alerts, and hands those to each channel.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use wstack_api::blocking;
use wstack_protocol::methods::{DaemonEvent, Variables};
use wstack_protocol::{Alert, AlertKind};

use super::Dependencies;
use super::desktop::Popups;
use super::lookout::{Concern, Findings, Lookout, Turns};
use super::route::Route;
use super::unheard::Unheard;

/// How long an alert waits, so that alerts which come together go out together, and so that one
/// which a program deals with at once does not go out at all.
const SETTLE: Duration = Duration::from_secs(1);
/// The least time between two notifications on the desktop.
const DESKTOP_GAP: Duration = Duration::from_secs(5);

/// What the rest of the daemon asks of the dispatcher.
pub enum Request {
    /// Raise an alert that no change of state stands for.
    Raise { alert: Alert, env: Variables },
    /// Hand over the alerts that no terminal has shown.
    Take(oneshot::Sender<Vec<Alert>>),
    /// Withdraw all that is about this session.
    Forget {
        session_id: String,
        done: oneshot::Sender<()>,
    },
    /// Deliver what is waiting.
    Flush(oneshot::Sender<()>),
}

/// Owns all that alerts remember.
pub struct Dispatcher {
    needs: Dependencies,
    changes: broadcast::Receiver<DaemonEvent>,
    lookout: Lookout,
    unheard: Unheard,
    live: broadcast::Sender<Vec<Alert>>,
    /// The alerts that wait to settle.
    fresh: Batch,
    /// The settled alerts that wait for the desktop.
    popups: Batch,
    last_popup: Option<Instant>,
}

/// Alerts that go out together.
#[derive(Default)]
struct Batch {
    alerts: Vec<Routed>,
    due: Option<Instant>,
}

/// A concern, with the places that its alert goes to.
struct Routed {
    concern: Concern,
    route: Route,
}

impl Dispatcher {
    pub fn new(
        needs: Dependencies,
        turns: Arc<Turns>,
        live: broadcast::Sender<Vec<Alert>>,
    ) -> Self {
        Self {
            changes: needs.sessions.registry().subscribe(),
            lookout: Lookout::new(needs.sessions.clone(), turns),
            unheard: Unheard::load(needs.projects.home()),
            live,
            needs,
            fresh: Batch::default(),
            popups: Batch::default(),
            last_popup: None,
        }
    }

    /// Runs until the handle is dropped.
    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        loop {
            tokio::select! {
                biased;
                request = requests.recv() => match request {
                    Some(request) => self.serve(request).await,
                    None => return,
                },
                change = self.changes.recv() => match change {
                    Ok(change) => self.catch_up(Some(change)).await,
                    Err(RecvError::Lagged(count)) => warn_of_lag(count),
                    Err(RecvError::Closed) => return,
                },
                () = reached(self.fresh.due) => self.deliver(),
                () = reached(self.popups.due) => {
                    tokio::spawn(self.pop_up());
                }
            }
            self.unheard.save().await;
        }
    }

    async fn serve(&mut self, request: Request) {
        self.catch_up(None).await;
        match request {
            Request::Raise { alert, env } => self.raise(Concern::of_job(alert), Some(env)).await,
            Request::Take(answer) => {
                self.withdraw_dropped();
                _ = answer.send(self.unheard.take());
            }
            Request::Forget { session_id, done } => {
                self.lookout.forget(&session_id);
                self.withdraw(|concern| concern.is_about(&session_id));
                self.unheard.save().await;
                _ = done.send(());
            }
            Request::Flush(done) => {
                self.deliver();
                self.pop_up().await;
                _ = done.send(());
            }
        }
    }

    /// Takes in every change that has been sent. The channel is emptied before each step, because
    /// it holds only so many, and a step may wait for the disk.
    async fn catch_up(&mut self, first: Option<DaemonEvent>) {
        let mut changes = VecDeque::from_iter(first);
        loop {
            match self.changes.try_recv() {
                Ok(change) => changes.push_back(change),
                Err(TryRecvError::Lagged(count)) => warn_of_lag(count),
                Err(_) => match changes.pop_front() {
                    Some(change) => self.take_change(change).await,
                    None => return,
                },
            }
        }
    }

    async fn take_change(&mut self, change: DaemonEvent) {
        let Some(Findings { obsolete, new }) = self.lookout.inspect(change).await else {
            return;
        };
        self.withdraw(|concern| obsolete.covers(concern));
        for concern in new {
            self.raise(concern, None).await;
        }
    }

    /// Scrubs an alert and queues it. Without `env`, the variables are those of its session.
    async fn raise(&mut self, mut concern: Concern, env: Option<Variables>) {
        let needs = self.needs.clone();
        let routing = blocking(move || {
            let route = Route::find(&mut concern.alert, env, &needs);
            Ok(Routed { concern, route })
        });
        let Ok(routed) = routing.await else {
            return;
        };
        // A job's failure reaches the next command as news, which also counts the failures.
        let concern = &routed.concern;
        if !(concern.is_of_job && concern.alert.kind == AlertKind::Failed) {
            self.unheard.add(concern.clone());
        }
        self.fresh.add(routed, Instant::now() + SETTLE);
    }

    fn withdraw(&mut self, is_obsolete: impl Fn(&Concern) -> bool) {
        self.unheard.remove(&is_obsolete);
        for batch in [&mut self.fresh, &mut self.popups] {
            batch.alerts.retain(|routed| !is_obsolete(&routed.concern));
        }
    }

    /// Withdraws the alerts about tasks that have been dropped, of which no event tells.
    fn withdraw_dropped(&mut self) {
        let tasks = self.needs.tasks.clone();
        self.withdraw(|concern| {
            let id = concern.alert.session_id.as_deref();
            concern.is_of_task && !id.is_some_and(|id| tasks.has(id))
        });
    }

    /// Sends the fresh alerts to open terminals and to the webhook, and queues them for the
    /// desktop.
    fn deliver(&mut self) {
        self.withdraw_dropped();
        let batch = self.fresh.take();
        let mut alerts = Vec::new();
        for routed in &batch {
            alerts.push(routed.concern.alert.clone());
            routed.route.post(&routed.concern.alert, &self.needs);
        }
        if !alerts.is_empty() && self.live.send(alerts.clone()).is_ok() {
            self.unheard
                .remove(|concern| alerts.contains(&concern.alert));
        }

        let due = match self.last_popup {
            Some(last) => last + DESKTOP_GAP,
            None => Instant::now(),
        };
        for routed in batch {
            if routed.route.is_for_desktop {
                self.popups.add(routed, due);
            }
        }
    }

    /// Returns the work of showing the waiting alerts, which a slow desktop may draw out.
    fn pop_up(&mut self) -> impl Future<Output = ()> + use<> {
        let batch = self.popups.take();
        if !batch.is_empty() {
            self.last_popup = Some(Instant::now());
        }
        let mut popups = Popups::default();
        for routed in batch {
            popups.add(routed.concern.alert, routed.route.env);
        }
        popups.show(self.needs.processes.clone())
    }
}

impl Batch {
    /// Adds an alert. The first one says when the batch is due.
    fn add(&mut self, routed: Routed, due: Instant) {
        self.due.get_or_insert(due);
        self.alerts.push(routed);
    }

    /// Empties the batch. The alerts that need a person most come first.
    fn take(&mut self) -> Vec<Routed> {
        let mut alerts = std::mem::take(self).alerts;
        alerts.sort_by_key(|routed| routed.concern.alert.kind);
        alerts
    }
}

/// Waits for a moment, or for ever if there is none.
async fn reached(moment: Option<Instant>) {
    match moment {
        Some(moment) => sleep_until(moment).await,
        None => std::future::pending().await,
    }
}

fn warn_of_lag(count: u64) {
    tracing::warn!("alerts have missed {count} changes of state");
}
