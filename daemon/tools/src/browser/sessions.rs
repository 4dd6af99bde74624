//! The browser sessions of one agent: how many there may be, whose turn it is, and when they end.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wstack_api::protocol::text::headline;
use wstack_api::{CancellationToken, Context, Error, Output, Result, lock};

use super::action::Action;
use super::chromium::Pool;
use super::geometry::Viewport;
use super::monitor::Monitor;
use super::secrets::Secrets;
use super::session::{Options, Session};
use super::{BrowserConfig, installation};

/// How long one call may take.
const CALL_TIME: Duration = Duration::from_secs(60);
/// How many sessions all agents together may have open.
const MAX_IN_DAEMON: usize = 16;

/// What all agents of the daemon share.
pub struct Common {
    pub pool: Pool,
    /// One permit for each session that may be open.
    places: Arc<Semaphore>,
}

impl Default for Common {
    fn default() -> Self {
        Self {
            pool: Pool::default(),
            places: Arc::new(Semaphore::new(MAX_IN_DAEMON)),
        }
    }
}

/// The browser sessions of one agent.
pub struct Sessions {
    pub config: BrowserConfig,
    pub common: Arc<Common>,
    slots: Mutex<Vec<Arc<Slot>>>,
    /// How many sessions there have been. The lock is held while one opens.
    opened: tokio::sync::Mutex<usize>,
    secrets: Secrets,
}

impl Sessions {
    /// Makes an empty set of sessions.
    pub fn new(config: BrowserConfig, common: Arc<Common>) -> Self {
        Self {
            config,
            common,
            slots: Mutex::default(),
            opened: 0.into(),
            secrets: Secrets::default(),
        }
    }

    /// Returns the sessions that are open.
    pub fn all(&self) -> Vec<Arc<Slot>> {
        lock(&self.slots)
            .iter()
            .filter(|slot| slot.why_ended().is_none())
            .cloned()
            .collect()
    }

    /// Finds an open session, or says why there is none with this id.
    pub fn find(&self, id: &str) -> Result<Arc<Slot>> {
        let found = lock(&self.slots).iter().find(|slot| slot.id == id).cloned();
        let Some(slot) = found else {
            let message = format!("there is no browser session `{}`", headline(id, 40));
            let hint = match self.ids().as_str() {
                "" => "`browser_open` opens one".into(),
                ids => format!("these are open: {ids}"),
            };
            return Err(Error::not_found(message).hint(hint));
        };
        match slot.why_ended() {
            Some(error) => Err(error),
            None => Ok(slot),
        }
    }

    /// Fails if the agent may open no more sessions.
    pub fn check_room(&self) -> Result<()> {
        let open = self.all().len();
        if open < self.config.max_sessions.get() {
            return Ok(());
        }
        let message = format!("`tools.browser.maxSessions` allows no more than {open} at a time");
        let hint = format!(
            "use `browser_navigate` or `browser_close` on {}",
            self.ids()
        );
        Err(Error::limit(message).hint(hint))
    }

    /// Opens a session, and loads `url` in it. If the page does not load, no session is left open.
    pub async fn open(
        &self,
        url: Option<String>,
        viewport: Viewport,
        trace: bool,
        cx: &Context,
    ) -> Result<Output> {
        let mut opened = within_limits(self.opened.lock(), cx).await?;
        self.check_room()?;
        let program = installation::find(self.config.executable.as_deref(), cx)?;
        let place = self.take_place()?;
        let id = format!("b{}", *opened + 1);
        let options = Options {
            viewport,
            trace,
            patience: Duration::from_millis(self.config.wait_ms.into()),
        };
        let opening = async {
            let chromium = self.common.pool.get(&program, cx).await?;
            let secrets = self.secrets.clone();
            let mut session = Session::open(id, options, chromium, secrets, cx).await?;
            session.begin(&format!("open {}", url.as_deref().unwrap_or_default()), cx);
            let page = match url {
                Some(url) => {
                    let outcome = session.perform(Action::Navigate(url), cx).await;
                    outcome.map(|output| output.text)
                }
                None => Ok(session.page.describe().await),
            };
            Ok((session, page))
        };
        let (mut session, page) = within_limits(opening, cx).await.flatten()?;
        let outcome =
            page.map(|page| format!("Opened browser session {}.\n{page}", session.id).into());
        let output = session.finish(outcome, cx).await;
        if output.is_error {
            return Ok(output.with_note("no session was opened".to_owned()));
        }
        *opened += 1;
        self.keep(session, place);
        Ok(output)
    }

    fn take_place(&self) -> Result<OwnedSemaphorePermit> {
        self.common.places.clone().try_acquire_owned().map_err(|_| {
            let message = format!(
                "the daemon's agents have {MAX_IN_DAEMON} browser sessions open, and may have no \
                 more"
            );
            Error::limit(message).hint("close one with `browser_close`, or try again later")
        })
    }

    /// Keeps a session for later calls, until it has gone unused for too long.
    fn keep(&self, session: Session, place: OwnedSemaphorePermit) {
        let gone = session.chromium.gone.clone();
        let slot = Arc::new(Slot {
            id: session.id.clone(),
            monitor: session.page.monitor.clone(),
            held: Some(Held {
                session,
                _place: place,
            })
            .into(),
            ended: OnceLock::new(),
        });
        let idle = Duration::from_secs(self.config.idle_seconds.get().into());
        tokio::spawn(close_when_unused(Arc::downgrade(&slot), idle, gone));
        let mut slots = lock(&self.slots);
        slots.retain(|slot| slot.why_ended().is_none());
        slots.push(slot);
    }

    fn ids(&self) -> String {
        let ids: Vec<_> = self.all().iter().map(|slot| slot.id.clone()).collect();
        ids.join(", ")
    }
}

/// Lends a session to one call at a time, or says why it has ended.
pub struct Slot {
    pub id: String,
    pub monitor: Arc<Monitor>,
    held: tokio::sync::Mutex<Option<Held>>,
    ended: OnceLock<Error>,
}

/// An open session, with its place among those that the daemon allows.
struct Held {
    session: Session,
    _place: OwnedSemaphorePermit,
}

impl Slot {
    /// Waits for the session, and makes one call in it. `call` is what the trace shows.
    pub async fn perform(&self, action: Action, call: &str, cx: &Context) -> Result<Output> {
        let mut held = within_limits(self.held.lock(), cx).await?;
        let Some(Held { session, .. }) = held.as_mut() else {
            return Err(self.why_ended().unwrap_or_else(|| self.closed("")));
        };
        session.begin(call, cx);
        let outcome = within_limits(session.perform(action, cx), cx).await;
        if outcome.is_err()
            && let Ok(tab) = session.page.tab()
        {
            tokio::spawn(async move { tab.interrupt().await });
        }
        Ok(session.finish(outcome.flatten(), cx).await)
    }

    /// Closes the session. If it was the last, this returns only when Chromium has gone.
    pub async fn close(&self, cx: &Context) -> Result<Output> {
        let held = within_limits(self.held.lock(), cx).await?.take();
        _ = self.ended.set(self.closed(""));
        let session = held.ok_or_else(|| self.closed(""))?.session;
        session.begin("close", cx);
        let trace_error = session.write_trace(cx).await.err();
        let mut text = format!("Closed browser session {}.", self.id);
        if let Some(path) = &session.trace {
            text += &format!("\nTrace: {}", path.display());
        }
        let chromium = Arc::downgrade(&session.chromium);
        let gone = session.chromium.gone.clone();
        drop(session);
        if chromium.strong_count() == 0 {
            within_limits(gone.cancelled(), cx).await?;
        }
        Ok(Output::from(text).with_note(trace_error.map(|error| error.message)))
    }

    fn why_ended(&self) -> Option<Error> {
        let own_reason = self.ended.get().cloned();
        own_reason.or_else(|| self.monitor.browser.why_ended())
    }

    fn closed(&self, why: &str) -> Error {
        Error::not_found(format!("browser session {} was closed{why}", self.id))
            .hint("`browser_open` opens another")
    }
}

/// Closes a session once it has had no call for `idle`, or its Chromium has crashed. That frees its
/// port and its place.
async fn close_when_unused(slot: Weak<Slot>, idle: Duration, gone: CancellationToken) {
    let mut due = Instant::now() + idle;
    loop {
        gone.run_until_cancelled(tokio::time::sleep_until(due.into()))
            .await;
        let Some(slot) = slot.upgrade() else {
            return;
        };
        let mut held = slot.held.lock().await;
        let Some(Held { session, .. }) = held.as_ref() else {
            return;
        };
        due = session.last_used + idle;
        if gone.is_cancelled() || due <= Instant::now() {
            let why = format!(" after {idle:?} without a call (`tools.browser.idleSeconds`)");
            _ = slot
                .ended
                .set(slot.why_ended().unwrap_or_else(|| slot.closed(&why)));
            *held = None;
            return;
        }
    }
}

/// Awaits `work`, unless the call is cancelled or takes too long.
async fn within_limits<T>(work: impl Future<Output = T>, cx: &Context) -> Result<T> {
    let timed = tokio::time::timeout(CALL_TIME, work);
    match cx.cancellation().run_until_cancelled(timed).await {
        Some(Ok(done)) => Ok(done),
        Some(Err(_)) => Err(
            Error::failed(format!("the call was stopped after {CALL_TIME:?}"))
                .hint("the server may not answer, or a script may not end"),
        ),
        None => Err(Error::cancelled("interrupted; it may have had effects")),
    }
}
