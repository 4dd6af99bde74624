//! Numbers events, makes them durable, and only then shows them to anyone.
//!
//! Recording is instant and changes the state. Writing happens in batches, so that a step costs
//! few syncs; whoever must not go on before the disk has the events calls [`Recorder::commit`].

mod conversation;
mod crashes;
mod knowledge;
mod open_turn;
mod state;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{broadcast, mpsc};
use wstack_api::protocol::{SessionSummary, Timestamp};
use wstack_api::{Delta, Event, EventKind, Message, Result, blocking, lock};

pub use self::crashes::Suspicion;
pub(crate) use self::knowledge::Gap;
use self::state::State;
pub(crate) use self::state::{AGENT, COMMAND, VERIFY};
pub use self::state::{Accepted, summarize};

/// How far a follower may fall behind before it has to catch up from the journal.
const FEED_CAPACITY: usize = 256;
/// How long an event waits for others to share its sync.
const LINGER: Duration = Duration::from_millis(20);

/// Keeps a session's events.
pub trait SessionStore: Send + Sync {
    /// Stores events, and returns once they would survive a crash. After an error, none of them is
    /// stored. May block.
    fn append(&self, events: &[Arc<Event>], summary: &SessionSummary) -> Result<()>;
}

impl SessionStore for Mutex<Vec<Event>> {
    fn append(&self, events: &[Arc<Event>], _: &SessionSummary) -> Result<()> {
        lock(self).extend(events.iter().map(|event| Event::clone(event)));
        Ok(())
    }
}

/// A place from which to follow a session with no gap and no repeat.
pub struct Feed {
    /// The last event that is in the store.
    pub stored_seq: u64,
    /// The text of the reply that is being streamed.
    pub reply_so_far: String,
    /// The events after that one.
    pub events: broadcast::Receiver<Arc<Event>>,
}

/// One session's journal, with the state that its events add up to.
pub(crate) struct Recorder {
    pub session_id: String,
    store: Arc<dyn SessionStore>,
    inner: Mutex<Inner>,
    /// Is held while a batch is written. It is taken before `inner`.
    writing: Mutex<()>,
    feed: broadcast::Sender<Arc<Event>>,
    tap: Option<mpsc::UnboundedSender<Arc<Event>>>,
}

#[derive(Default)]
struct Inner {
    state: State,
    /// Events not yet stored, and the deltas that must not overtake them.
    waiting: Vec<Arc<Event>>,
    flush_due: bool,
    stored_seq: u64,
    /// The text of the reply so far.
    streamed: String,
    /// As much of that text as followers have been sent.
    published: String,
}

impl Recorder {
    pub fn new(
        session_id: String,
        past: &[Event],
        store: Arc<dyn SessionStore>,
        tap: Option<mpsc::UnboundedSender<Arc<Event>>>,
    ) -> Arc<Self> {
        let state = State::of(past);
        let inner = Mutex::new(Inner {
            stored_seq: state.last_seq(),
            state,
            ..Inner::default()
        });
        Arc::new(Self {
            session_id,
            store,
            inner,
            writing: Mutex::default(),
            feed: broadcast::Sender::new(FEED_CAPACITY),
            tap,
        })
    }

    /// Looks at the state. Nothing is recorded meanwhile, so `look` must be quick.
    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&lock(&self.inner).state)
    }

    pub fn set_place(&self, project: PathBuf, main_checkout: Option<PathBuf>) {
        lock(&self.inner).state.set_place(project, main_checkout);
    }

    /// Returns the conversation as the model would get it.
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.read(|state| state.conversation.messages.clone())
    }

    /// Adds an event. It changes the state at once, and reaches the disk soon.
    pub fn record(self: &Arc<Self>, kind: EventKind) {
        self.record_with(|_, batch| batch.push(kind));
    }

    /// Records the events that `decide` adds to its batch, with nothing recorded between its look
    /// at the state and those events.
    pub fn record_with<T>(
        self: &Arc<Self>,
        decide: impl FnOnce(&State, &mut Vec<EventKind>) -> T,
    ) -> T {
        let mut inner = lock(&self.inner);
        let mut batch = Vec::new();
        let result = decide(&inner.state, &mut batch);
        for kind in batch {
            let event = self.event(kind, Some(inner.state.last_seq() + 1));
            inner.state.apply(&event);
            if event.kind.ends_reply() {
                inner.streamed.clear();
            }
            inner.waiting.push(event);
        }
        if !inner.flush_due {
            inner.flush_due = true;
            self.flush_soon();
        }
        result
    }

    fn flush_soon(self: &Arc<Self>) {
        let recorder = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(LINGER).await;
            if let Some(recorder) = recorder.upgrade() {
                lock(&recorder.inner).flush_due = false;
                recorder.flush();
            }
        });
    }

    /// Shows a piece of a reply, which is not stored.
    pub fn stream(&self, delta: Delta<'_>) {
        let mut inner = lock(&self.inner);
        let kind = match delta {
            Delta::Text(text) if !text.is_empty() => {
                let offset = inner.streamed.len();
                inner.streamed += text;
                EventKind::TextDelta {
                    text: text.into(),
                    offset,
                }
            }
            Delta::Thinking(text) if !text.is_empty() => {
                EventKind::ThinkingDelta { text: text.into() }
            }
            Delta::Progress { doing, percent } => EventKind::ProviderProgress {
                doing: doing.into(),
                percent,
            },
            _ => return,
        };
        let event = self.event(kind, None);
        if inner.waiting.is_empty() {
            self.publish(&mut inner, event)
        } else {
            inner.waiting.push(event)
        }
    }

    /// Returns the text of the reply that is being streamed.
    pub fn streamed(&self) -> String {
        lock(&self.inner).streamed.clone()
    }

    /// Shows an event that could not be stored, so that nobody waits for it for ever.
    pub fn announce(&self, kind: EventKind) {
        self.send(self.event(kind, None));
    }

    /// Waits until everything recorded so far is stored and published.
    pub async fn commit(self: &Arc<Self>) -> Result<()> {
        let recorder = self.clone();
        blocking(move || recorder.write()).await
    }

    /// Starts a commit without waiting. After a failure the events stay, and the next commit
    /// reports it.
    pub fn flush(self: &Arc<Self>) {
        if !lock(&self.inner).waiting.is_empty() {
            let recorder = self.clone();
            tokio::task::spawn_blocking(move || recorder.write());
        }
    }

    pub fn feed(&self) -> Feed {
        let inner = lock(&self.inner);
        Feed {
            stored_seq: inner.stored_seq,
            reply_so_far: inner.published.clone(),
            events: self.feed.subscribe(),
        }
    }

    pub fn stored_seq(&self) -> u64 {
        lock(&self.inner).stored_seq
    }

    fn write(&self) -> Result<()> {
        let _only_writer = lock(&self.writing);
        let (batch, summary) = {
            let inner = lock(&self.inner);
            let batch: Vec<_> = inner
                .waiting
                .iter()
                .filter(|event| event.seq.is_some())
                .cloned()
                .collect();
            (batch, inner.state.summary())
        };
        if !batch.is_empty() {
            self.store.append(&batch, &summary)?;
        }
        let mut inner = lock(&self.inner);
        inner.stored_seq = summary.last_seq;
        let ready = inner
            .waiting
            .iter()
            .take_while(|event| event.seq <= Some(summary.last_seq))
            .count();
        for event in inner.waiting.drain(..ready).collect::<Vec<_>>() {
            self.publish(&mut inner, event);
        }
        Ok(())
    }

    fn publish(&self, inner: &mut Inner, event: Arc<Event>) {
        match &event.kind {
            EventKind::TextDelta { text, .. } => inner.published += text,
            kind if kind.ends_reply() => inner.published.clear(),
            _ => {}
        }
        self.send(event);
    }

    fn send(&self, event: Arc<Event>) {
        if let Some(tap) = &self.tap {
            _ = tap.send(event.clone());
        }
        _ = self.feed.send(event);
    }

    fn event(&self, kind: EventKind, seq: Option<u64>) -> Arc<Event> {
        Arc::new(Event {
            kind,
            session_id: self.session_id.clone(),
            seq,
            at: Timestamp::now(),
        })
    }
}
