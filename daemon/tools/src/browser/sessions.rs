//! The browser sessions of one agent: how many there may be, whose turn it is, and when they end.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wstack_api::protocol::text::headline;
use wstack_api::{CancellationToken, Context, Error, Output, Result, lock};

use super::action::Action;
use super::chromium::Pool;
use super::monitor::Monitor;
use super::secrets::Secrets;
use super::session::{Options, Session};
use super::{BrowserConfig, installation};

const CALL_TIME: Duration = Duration::from_secs(60);
const MAX_IN_DAEMON: usize = 16;

/// What all agents of the daemon share.
pub struct Common {
    pub pool: Pool,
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

pub struct Sessions {
    pub config: BrowserConfig,
    pub common: Arc<Common>,
    slots: Mutex<Vec<Arc<Slot>>>,
    /// How many there have been. Held while one opens.
    opened: tokio::sync::Mutex<usize>,
    secrets: Secrets,
}

/// A session, for one call at a time, or the reason why it is no more.
pub struct Slot {
    pub id: String,
    pub monitor: Arc<Monitor>,
    session: tokio::sync::Mutex<Option<(Session, OwnedSemaphorePermit)>>,
    ended: OnceLock<Error>,
}

impl Sessions {
    pub fn new(config: BrowserConfig, common: Arc<Common>) -> Self {
        Self {
            config,
            common,
            slots: Mutex::default(),
            opened: 0.into(),
            secrets: Secrets::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Slot>> {
        lock(&self.slots)
            .iter()
            .filter(|slot| slot.why_ended().is_none())
            .cloned()
            .collect()
    }

    pub fn find(&self, id: &str) -> Result<Arc<Slot>> {
        let found = lock(&self.slots).iter().find(|slot| slot.id == id).cloned();
        let slot = found.ok_or_else(|| {
            Error::not_found(format!(
                "there is no browser session `{}`",
                headline(id, 40)
            ))
            .hint(match self.ids() {
                ids if ids.is_empty() => "`browser_open` opens one".into(),
                ids => format!("these are open: {ids}"),
            })
        })?;
        slot.why_ended().map_or(Ok(slot), Err)
    }

    pub fn check_room(&self) -> Result<()> {
        match self.all().len() {
            open if open < self.config.max_sessions.get() => Ok(()),
            open => Err(Error::limit(format!(
                "`tools.browser.maxSessions` allows no more than {open} at a time"
            ))
            .hint(format!(
                "use `browser_navigate` or `browser_close` on {}",
                self.ids()
            ))),
        }
    }

    /// If the page does not load, no session is left open.
    pub async fn open(
        &self,
        url: Option<String>,
        viewport: (u32, u32),
        trace: bool,
        cx: &Context,
    ) -> Result<Output> {
        let mut opened = within_limits(self.opened.lock(), cx).await?;
        self.check_room()?;
        let program = installation::find(self.config.executable.as_deref(), cx)?;
        let place = self.common.places.clone().try_acquire_owned().map_err(|_| {
            Error::limit(format!(
                "the daemon's agents have {MAX_IN_DAEMON} browser sessions open, and may have no more"
            ))
            .hint("close one with `browser_close`, or try again later")
        })?;
        let options = Options {
            viewport,
            trace,
            patience: Duration::from_millis(self.config.wait_ms.into()),
        };
        let opening = async {
            let chromium = self.common.pool.get(&program, cx).await?;
            let id = format!("b{}", *opened + 1);
            let mut session =
                Session::open(id, options, chromium, self.secrets.clone(), cx).await?;
            session.begin(&format!("open {}", url.as_deref().unwrap_or_default()), cx);
            let page = match url {
                Some(url) => session
                    .perform(Action::Navigate(url), cx)
                    .await
                    .map(|it| it.text),
                None => Ok(session.whereabouts().await),
            };
            Ok((session, page))
        };
        let (mut session, page) = within_limits(opening, cx).await.flatten()?;
        let opened_as =
            page.map(|page| format!("Opened browser session {}.\n{page}", session.id).into());
        let output = session.finish(opened_as, cx).await;
        if output.is_error {
            return Ok(output.with_note("no session was opened".to_owned()));
        }

        let (id, monitor, gone) = (
            session.id.clone(),
            session.monitor.clone(),
            session.chromium.gone.clone(),
        );
        let slot = Arc::new(Slot {
            id,
            monitor,
            session: Some((session, place)).into(),
            ended: OnceLock::new(),
        });
        let idle = Duration::from_secs(self.config.idle_seconds.get().into());
        tokio::spawn(close_when_unused(Arc::downgrade(&slot), idle, gone));
        *opened += 1;
        let mut slots = lock(&self.slots);
        slots.retain(|slot| slot.why_ended().is_none());
        slots.push(slot);
        Ok(output)
    }

    fn ids(&self) -> String {
        self.all()
            .iter()
            .map(|slot| slot.id.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

impl Slot {
    /// `call` is what the trace shows.
    pub async fn perform(&self, action: Action, call: &str, cx: &Context) -> Result<Output> {
        let mut held = within_limits(self.session.lock(), cx).await?;
        let (session, _) = held
            .as_mut()
            .ok_or_else(|| self.why_ended().unwrap_or_else(|| self.closed("")))?;
        session.begin(call, cx);
        let outcome = within_limits(session.perform(action, cx), cx).await;
        if let (Err(_), Ok(tab)) = (&outcome, session.tab()) {
            tokio::spawn(async move { tab.interrupt().await });
        }
        Ok(session.finish(outcome.flatten(), cx).await)
    }

    /// If this was the last session, returns only when Chromium has gone.
    pub async fn close(&self, cx: &Context) -> Result<Output> {
        let held = within_limits(self.session.lock(), cx).await?.take();
        _ = self.ended.set(self.closed(""));
        let (session, _) = held.ok_or_else(|| self.closed(""))?;
        session.begin("close", cx);
        let unwritten = session
            .write_trace(cx)
            .await
            .err()
            .map(|error| error.message);
        let trace = session
            .trace
            .as_ref()
            .map(|it| format!("\nTrace: {}", it.display()))
            .unwrap_or_default();
        let (chromium, gone) = (
            Arc::downgrade(&session.chromium),
            session.chromium.gone.clone(),
        );
        drop(session);
        if chromium.strong_count() == 0 {
            within_limits(gone.cancelled(), cx).await?;
        }
        Ok(
            Output::from(format!("Closed browser session {}.{trace}", self.id))
                .with_note(unwritten),
        )
    }

    fn why_ended(&self) -> Option<Error> {
        self.ended
            .get()
            .cloned()
            .or_else(|| self.monitor.browser.why_ended())
    }

    fn closed(&self, why: &str) -> Error {
        Error::not_found(format!("browser session {} was closed{why}", self.id))
            .hint("`browser_open` opens another")
    }
}

/// Also frees the session's port and place once its Chromium has crashed.
async fn close_when_unused(
    slot: Weak<Slot>,
    idle: Duration,
    gone: CancellationToken,
) -> Option<()> {
    let mut due = Instant::now() + idle;
    loop {
        gone.run_until_cancelled(tokio::time::sleep_until(due.into()))
            .await;
        let slot = slot.upgrade()?;
        let mut held = slot.session.lock().await;
        due = held.as_ref()?.0.last_used + idle;
        if gone.is_cancelled() || due <= Instant::now() {
            let unused = || {
                slot.closed(&format!(
                    " after {idle:?} without a call (`tools.browser.idleSeconds`)"
                ))
            };
            _ = slot.ended.set(slot.why_ended().unwrap_or_else(unused));
            return held.take().map(drop);
        }
    }
}

async fn within_limits<T>(work: impl Future<Output = T>, cx: &Context) -> Result<T> {
    let done = cx
        .cancellation()
        .run_until_cancelled(tokio::time::timeout(CALL_TIME, work))
        .await;
    done.ok_or_else(|| Error::cancelled("interrupted; it may have had effects"))?
        .map_err(|_| {
            Error::failed(format!("the call was stopped after {CALL_TIME:?}"))
                .hint("the server may not answer, or a script may not end")
        })
}
