//! A connection and a feed of events that both outlast a daemon, for commands that run for hours.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::client::Subscription;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use wstack_protocol::methods::{self, GetConfig, Method, SubscribeToSession};
use wstack_protocol::{Approvals, Error, ErrorKind, Event, Home, Result};

use crate::connection::Connection;
use crate::launch;

const POLL: Duration = Duration::from_millis(100);
const RETRIES: u32 = 50;

/// A connection that is made again when the daemon is replaced. It is cheap to clone.
#[derive(Clone)]
pub struct Link {
    home: Home,
    connection: Arc<Mutex<Arc<Connection>>>,
}

impl Link {
    /// Returns a link that begins with this connection.
    pub fn new(home: &Home, connection: Connection) -> Self {
        Self {
            home: home.clone(),
            connection: Arc::new(Mutex::new(Arc::new(connection))),
        }
    }

    /// Calls a method for something that a person asks for. It starts a daemon if there is none.
    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result> {
        self.connected().await?.call(params).await
    }

    /// Calls a method that is safe to repeat, until a daemon that is being replaced is back.
    pub async fn call_retrying<M: Method + Clone>(&self, params: M) -> Result<M::Result> {
        for _ in 0..RETRIES {
            match self.call(params.clone()).await {
                Err(error) if error.kind == ErrorKind::Unavailable => {
                    tokio::time::sleep(POLL).await
                }
                outcome => return outcome,
            }
        }
        self.call(params).await
    }

    /// Calls a method without starting a daemon. Keeping a display fresh is no reason to start one
    /// that someone has stopped.
    pub async fn call_if_running<M: Method>(&self, params: M) -> Result<M::Result> {
        self.if_running().await?.call(params).await
    }

    /// Opens a subscription without starting a daemon. It ends with the daemon that it reaches.
    pub async fn subscribe_if_running<S: methods::Subscription>(
        &self,
        params: S,
    ) -> Result<Subscription<S::Item>> {
        self.if_running().await?.subscribe(params).await
    }

    /// Returns the approvals that config gives a turn in `cwd` which names none. If the config
    /// cannot be read, starting a turn will say so.
    pub async fn usual_approvals(&self, cwd: PathBuf) -> Approvals {
        let Ok(report) = self.call_if_running(GetConfig { cwd }).await else {
            return Approvals::Ask;
        };
        let is_set = |key: &str| report.config[key] == true;
        Approvals::from_keys(is_set("auto"), is_set("yolo")).unwrap_or_default()
    }

    async fn connected(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock().await;
        if !connection.is_open() {
            *connection = Arc::new(launch::connect(&self.home).await?);
        }
        Ok(connection.clone())
    }

    async fn if_running(&self) -> Result<Arc<Connection>> {
        let mut connection = self.connection.lock().await;
        if !connection.is_open() {
            let next = launch::running(&self.home)
                .await?
                .ok_or_else(|| Error::unavailable("no daemon is running"))?;
            next.initialize().await?;
            *connection = Arc::new(next);
        }
        Ok(connection.clone())
    }

    /// Subscribes to a session. It returns once it has, so that no delta of a turn that is started
    /// afterwards is missed.
    pub async fn follow(&self, params: SubscribeToSession) -> Result<Feed> {
        let events = self.connected().await?.subscribe(params.clone()).await?;
        let (sender, news) = mpsc::channel(256);
        let relay = Relay {
            link: self.clone(),
            params,
            sender,
        };
        let task = tokio::spawn(relay.run(events));
        Ok(Feed { news, task })
    }
}

/// The task behind a [`Feed`]. Its methods return `None` when the feed has ended or been dropped.
struct Relay {
    link: Link,
    /// For the next subscription, which begins after the last event that was passed on.
    params: SubscribeToSession,
    sender: mpsc::Sender<News>,
}

impl Relay {
    async fn run(mut self, mut events: Subscription<Event>) -> Option<()> {
        loop {
            match events.next().await {
                Some(Ok(event)) => {
                    self.params.after_seq = event.seq.unwrap_or(self.params.after_seq);
                    self.send(News::Event(Box::new(event))).await?;
                }
                Some(Err(_unreadable)) => {}
                None => events = self.subscribe_again().await?,
            }
        }
    }

    async fn subscribe_again(&mut self) -> Option<Subscription<Event>> {
        let mut is_lost = false;
        loop {
            tokio::time::sleep(POLL).await;
            let error = match self.subscribe().await {
                Ok(events) => {
                    if is_lost {
                        self.send(News::Back).await?;
                    }
                    return Some(events);
                }
                Err(error) => error,
            };
            match error.kind {
                ErrorKind::Unavailable if is_lost => {}
                ErrorKind::Unavailable => {
                    is_lost = true;
                    self.send(News::Lost).await?;
                }
                ErrorKind::StaleCursor if self.params.after_seq > 0 => {
                    self.params.after_seq = 0;
                    self.send(News::Rewound).await?;
                }
                _ => {
                    self.send(News::Ended(error)).await;
                    return None;
                }
            }
        }
    }

    async fn subscribe(&self) -> Result<Subscription<Event>> {
        self.link.subscribe_if_running(self.params.clone()).await
    }

    async fn send(&self, news: News) -> Option<()> {
        self.sender.send(news).await.ok()
    }
}

/// One session's events, each journalled one once. Dropping it unsubscribes.
pub struct Feed {
    news: mpsc::Receiver<News>,
    task: JoinHandle<Option<()>>,
}

/// What a [`Feed`] yields.
pub enum News {
    Event(Box<Event>),
    /// No daemon is running. The feed waits for one.
    Lost,
    /// A daemon is running again.
    Back,
    /// The journal was repaired, and its events come again from the first.
    Rewound,
    /// The feed cannot go on, as when the session has been removed. Nothing follows.
    Ended(Error),
}

impl Feed {
    /// Waits for news. It is safe to cancel, and never returns after [`News::Ended`].
    pub async fn next(&mut self) -> News {
        match self.news.recv().await {
            Some(news) => news,
            None => std::future::pending().await,
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}
