//! For commands that run for hours: a connection and a session's events that both outlast a daemon.

use std::sync::Arc;
use std::time::Duration;

use jsonrpsee::core::client::Subscription;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use wstack_protocol::methods::{Method, SubscribeToSession};
use wstack_protocol::{Error, ErrorKind, Event, Home, Result};

use crate::connection::Connection;
use crate::launch;

const POLL: Duration = Duration::from_millis(100);
const RETRIES: u32 = 50;

/// Cheap to clone.
#[derive(Clone)]
pub struct Link {
    home: Home,
    connection: Arc<Mutex<Arc<Connection>>>,
}

impl Link {
    pub fn new(home: &Home, connection: Connection) -> Self {
        Self {
            home: home.clone(),
            connection: Arc::new(Mutex::new(Arc::new(connection))),
        }
    }

    /// For what a person asks for. Starts a daemon if the last one has gone.
    pub async fn call<M: Method>(&self, params: M) -> Result<M::Result> {
        self.connected().await?.call(params).await
    }

    /// For a call that is safe to repeat. It outwaits a daemon that is being replaced.
    pub async fn insist<M: Method + Clone>(&self, params: M) -> Result<M::Result> {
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

    /// For keeping a display fresh, which is no reason to start a daemon that someone has stopped.
    pub async fn look<M: Method>(&self, params: M) -> Result<M::Result> {
        self.if_running().await?.call(params).await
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

    /// Returns once it has subscribed, so that no delta of a turn started afterwards is missed.
    pub async fn follow(&self, params: SubscribeToSession) -> Result<Feed> {
        let events = self.connected().await?.subscribe(params.clone()).await?;
        let (sender, news) = mpsc::channel(256);
        Ok(Feed {
            news,
            task: tokio::spawn(self.clone().relay(params, events, sender)),
        })
    }

    async fn relay(
        self,
        mut params: SubscribeToSession,
        mut events: Subscription<Event>,
        news: mpsc::Sender<News>,
    ) -> Option<()> {
        loop {
            while let Some(event) = events.next().await {
                let Ok(event) = event else { continue };
                params.after_seq = event.seq.unwrap_or(params.after_seq);
                news.send(News::Event(Box::new(event))).await.ok()?;
            }
            let mut is_lost = false;
            events = loop {
                tokio::time::sleep(POLL).await;
                match async { self.if_running().await?.subscribe(params.clone()).await }.await {
                    Ok(events) => break events,
                    Err(error) if error.kind == ErrorKind::Unavailable => {
                        if !std::mem::replace(&mut is_lost, true) {
                            news.send(News::Lost).await.ok()?;
                        }
                    }
                    Err(error) if error.kind == ErrorKind::StaleCursor && params.after_seq > 0 => {
                        params.after_seq = 0;
                        news.send(News::Rewound).await.ok()?;
                    }
                    Err(error) => return news.send(News::Ended(error)).await.ok(),
                }
            };
            if is_lost {
                news.send(News::Back).await.ok()?;
            }
        }
    }
}

/// One session's events, each journalled one once. Dropping it unsubscribes.
pub struct Feed {
    news: mpsc::Receiver<News>,
    task: JoinHandle<Option<()>>,
}

pub enum News {
    Event(Box<Event>),
    /// No daemon is running. The feed waits for one.
    Lost,
    Back,
    /// The journal was repaired, and its events come again from the first.
    Rewound,
    /// The session was removed, say. Nothing follows.
    Ended(Error),
}

impl Feed {
    /// May be dropped and called again.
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
