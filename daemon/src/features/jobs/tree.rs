//! One set of the operating system's watches for each checkout, shared by all who watch there.

mod folders;

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::time::Duration;

use notify::{EventKindMask, RecommendedWatcher, Watcher};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use wstack_api::{follow_links, lock};
use wstack_protocol::{Error, Home, Result};

use self::folders::Folders;
use super::changes::{Change, Changes};
use super::pattern::Pattern;
use super::seen::Present;
use super::trace::RunTrace;

/// The checkouts that are being watched.
pub struct Trees {
    home: PathBuf,
    open: Mutex<HashMap<PathBuf, Weak<Tree>>>,
}

/// The way to a checkout's thread, which ends when this is dropped.
pub struct Tree {
    inbox: mpsc::Sender<Message>,
    /// Why changes in it may go unseen.
    pub problem: Problem,
}

/// Why changes may go unseen, as it stands whenever it is asked.
#[derive(Clone, Default)]
pub struct Problem(Arc<Mutex<Option<String>>>);

enum Message {
    Event(notify::Result<notify::Event>),
    Subscribe {
        subscriber: Subscriber,
        must_exist: bool,
        answer: oneshot::Sender<Result<()>>,
    },
    /// Asks for the files that match.
    List {
        pattern: Pattern,
        answer: oneshot::Sender<Present>,
    },
    Stop,
}

struct Subscriber {
    patterns: Vec<Pattern>,
    sender: UnboundedSender<Change>,
    /// The trace of its job, if it is a watcher.
    trace: Option<Arc<RunTrace>>,
}

impl Trees {
    /// Creates an empty set, which never looks into `home`.
    pub fn new(home: &Home) -> Self {
        Self {
            home: follow_links(home.path()),
            open: Mutex::default(),
        }
    }

    /// Subscribes to the files that match. Returns once the watches are in place.
    ///
    /// A watcher gives its job's `trace`, which is then told of each change. Only a watcher hears
    /// of the files that ignore rules hide or admit, since it keeps a list of its files.
    pub async fn subscribe(
        &self,
        root: &Path,
        patterns: Vec<Pattern>,
        must_exist: bool,
        trace: Option<Arc<RunTrace>>,
    ) -> Result<Changes> {
        let tree = self.at(root)?;
        let (sender, receiver) = unbounded_channel();
        let (answer, answered) = oneshot::channel();
        _ = tree.inbox.send(Message::Subscribe {
            subscriber: Subscriber {
                patterns,
                sender,
                trace,
            },
            must_exist,
            answer,
        });
        answered.await.map_err(|_| {
            Error::failed("internal error: the thread that watches files has ended")
        })??;
        Ok(Changes {
            tree,
            receiver,
            missed: VecDeque::new(),
        })
    }

    fn at(&self, root: &Path) -> Result<Arc<Tree>> {
        let mut open = lock(&self.open);
        open.retain(|_, tree| tree.strong_count() > 0);
        if let Some(tree) = open.get(root).and_then(Weak::upgrade) {
            return Ok(tree);
        }
        let (inbox, messages) = mpsc::channel();
        let problem = Problem::default();
        let events = inbox.clone();
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        let watcher =
            RecommendedWatcher::new(move |event| _ = events.send(Message::Event(event)), config)
                .map_err(|cause| Error::unavailable(folders::explain(root, &cause)))?;
        let folders = Folders::new(root, &self.home, watcher, problem.clone());
        let thread = std::thread::Builder::new()
            .name("watch".into())
            .spawn(move || serve(folders, &messages));
        thread.map_err(|cause| Error::io("start a thread to watch files", cause))?;
        let tree = Arc::new(Tree { inbox, problem });
        open.insert(root.into(), Arc::downgrade(&tree));
        Ok(tree)
    }
}

/// Runs a checkout's thread, which turns the system's events into its subscribers' changes.
fn serve(mut folders: Folders, messages: &mpsc::Receiver<Message>) {
    let mut subscribers: Vec<Subscriber> = Vec::new();
    loop {
        // Nothing tells of a checkout that comes back.
        let patience = if folders.has_root() {
            Duration::MAX
        } else {
            Duration::from_secs(2)
        };
        let message = match messages.recv_timeout(patience) {
            Err(mpsc::RecvTimeoutError::Timeout) => {
                _ = folders.open();
                continue;
            }
            received => received.unwrap_or(Message::Stop),
        };
        match message {
            Message::Stop => return,
            Message::Event(event) => folders.take(event),
            Message::List { pattern, answer } => _ = answer.send(folders.files_matching(&pattern)),
            Message::Subscribe {
                subscriber,
                must_exist,
                answer,
            } => {
                let mut checked = folders.open();
                if checked.is_ok() && must_exist {
                    let mut patterns = subscriber.patterns.iter();
                    checked = patterns.try_for_each(|pattern| folders.check(&pattern.base));
                }
                _ = answer.send(checked);
                subscribers.retain(|other| !other.sender.is_closed());
                subscribers.push(subscriber);
            }
        }
        for (file, change) in folders.found.drain(..) {
            for subscriber in &subscribers {
                subscriber.offer(&file, &change);
            }
        }
    }
}

impl Subscriber {
    /// Passes on a change to the file at this absolute path, if it is one that was asked for.
    fn offer(&self, file: &Path, change: &Change) {
        if self.sender.is_closed() || !self.patterns.iter().any(|pattern| pattern.matches(file)) {
            return;
        }
        match &self.trace {
            Some(trace) => trace.note(change),
            None if change.is_by_rules => return,
            None => {}
        }
        _ = self.sender.send(change.clone());
    }
}

impl Tree {
    /// Returns the watched files that match.
    pub async fn list(&self, pattern: Pattern) -> Present {
        let (answer, answered) = oneshot::channel();
        _ = self.inbox.send(Message::List { pattern, answer });
        answered.await.unwrap_or_default()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        _ = self.inbox.send(Message::Stop);
    }
}

impl Problem {
    /// Returns a problem that stays as it is.
    pub fn of(text: String) -> Self {
        Self(Arc::new(Some(text).into()))
    }

    /// Returns the problem, if there is one at present.
    pub fn get(&self) -> Option<String> {
        lock(&self.0).clone()
    }

    fn set(&self, text: Option<String>) {
        *lock(&self.0) = text;
    }
}
