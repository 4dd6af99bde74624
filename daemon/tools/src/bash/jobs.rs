//! Commands that run on after their call and their turn.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use wstack_api::protocol::methods::BackgroundJob;
use wstack_api::protocol::text::headline;
use wstack_api::{CancellationToken, Error, Result, Started, lock};

use crate::command;

const MAX_RUNNING: usize = 16;
/// Over all sessions, so that a daemon that runs for months stays small.
const MAX_ENDED: usize = 64;
const KEPT_BYTES: usize = 256 << 10;
/// How long output may still arrive after the end.
const DRAIN: Duration = Duration::from_millis(50);

/// Every session's background commands.
#[derive(Default)]
pub struct BackgroundJobs(Mutex<HashMap<String, Vec<Arc<BackgroundCommand>>>>);

pub(super) struct BackgroundCommand {
    /// That of its first process.
    pub id: u32,
    command: String,
    began: Instant,
    stop: CancellationToken,
    pub progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(super) struct Progress {
    pub unread: VecDeque<u8>,
    /// Bytes that newer ones pushed out before they were read.
    pub lost: usize,
    pub ending: Option<String>,
    is_end_known: bool,
}

impl BackgroundJobs {
    /// By session, without sessions that have none.
    pub fn running(&self) -> HashMap<String, Vec<BackgroundJob>> {
        let describe = |job: &Arc<BackgroundCommand>| BackgroundJob {
            id: job.id,
            command: job.command(),
            running_ms: job.began.elapsed().as_millis() as u64,
        };
        let of = |(session, jobs): (&String, &Vec<Arc<BackgroundCommand>>)| {
            (
                session.clone(),
                Vec::from_iter(jobs.iter().filter(|job| job.is_running()).map(describe)),
            )
        };
        lock(&self.0)
            .iter()
            .map(of)
            .filter(|(_, jobs)| !jobs.is_empty())
            .collect()
    }

    /// The session's model hears of it with its next tool result.
    pub async fn stop(&self, session: &str, id: u32) -> Result<()> {
        let job = self.of(session).into_iter().find(|job| job.id == id);
        job.ok_or_else(|| Error::not_found(format!("the session has no background job {id}")))?
            .stop()
            .await;
        Ok(())
    }

    /// Stops and forgets a session's jobs.
    pub async fn end_with(&self, session: &str) {
        let jobs = lock(&self.0).remove(session).unwrap_or_default();
        futures_util::future::join_all(jobs.iter().map(|job| job.stop())).await;
    }

    /// Oldest first.
    pub(super) fn of(&self, session: &str) -> Vec<Arc<BackgroundCommand>> {
        lock(&self.0).get(session).cloned().unwrap_or_default()
    }

    pub(super) fn check_room(&self, session: &str) -> Result<()> {
        match self
            .of(session)
            .iter()
            .filter(|job| job.is_running())
            .count()
        {
            ..MAX_RUNNING => Ok(()),
            _ => Err(
                Error::limit(format!("{MAX_RUNNING} background jobs are running already"))
                    .hint("stop one with `bash_jobs`"),
            ),
        }
    }

    pub(super) fn adopt(
        &self,
        session: &str,
        command: String,
        started: Started,
        limit: Option<Duration>,
    ) -> u32 {
        let (id, stop, progress) = (started.child.id(), Default::default(), Default::default());
        let job = Arc::new(BackgroundCommand {
            id,
            command,
            began: Instant::now(),
            stop,
            progress,
        });
        tokio::spawn(job.clone().attend(started, limit));

        let mut all = lock(&self.0);
        let mut ended: Vec<_> = all
            .values()
            .flatten()
            .filter(|it| !it.is_running())
            .map(|it| it.began)
            .collect();
        ended.sort_unstable();
        let oldest_kept = ended.iter().rev().nth(MAX_ENDED - 1);
        all.retain(|_, jobs| {
            jobs.retain(|it| {
                it.is_running() || it.id != id && oldest_kept.is_none_or(|kept| it.began >= *kept)
            });
            !jobs.is_empty()
        });
        all.entry(session.into()).or_default().push(job);
        id
    }
}

impl BackgroundCommand {
    pub fn is_running(&self) -> bool {
        self.progress.borrow().ending.is_none()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        _ = self
            .progress
            .subscribe()
            .wait_for(|it| it.ending.is_some())
            .await;
    }

    pub fn command(&self) -> String {
        headline(&self.command, 100)
    }

    /// Whoever has been told this needs no [`news`](Self::news).
    pub fn state(&self) -> String {
        let mut state = format!("running for {} s", self.began.elapsed().as_secs());
        self.progress.send_if_modified(|progress| {
            if let Some(ending) = &progress.ending {
                (state, progress.is_end_known) = (ending.clone(), true);
            }
            false
        });
        state
    }

    /// Once, after the job has ended.
    pub fn news(&self) -> Option<String> {
        let is_news = !self.is_running() && !self.progress.borrow().is_end_known;
        is_news.then(|| {
            format!(
                "Job {} (`{}`) has ended: {}.",
                self.id,
                self.command(),
                self.state()
            )
        })
    }

    async fn attend(self: Arc<Self>, started: Started, limit: Option<Duration>) {
        let Started {
            mut stdout,
            mut child,
            stdin,
            ..
        } = started;
        // It stays open, unwritten: vite, esbuild and tailwind quit when their input ends.
        let _input = stdin;
        let reading = async {
            let mut buffer = Vec::with_capacity(16 << 10);
            while let Ok(1..) = stdout.read_buf(&mut buffer).await {
                self.progress.send_modify(|progress| progress.push(&buffer));
                buffer.clear();
            }
        };
        let ending = async {
            let by_itself = async {
                let exit = child.wait().await;
                // `server &` leaves the shell at once, and is still this job.
                while child.is_alive() {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                exit
            };
            let why = tokio::select! {
                exit = by_itself => return command::ending(exit),
                () = self.stop.cancelled() => "stopped",
                () = tokio::time::sleep(limit.unwrap_or(Duration::MAX)) => "stopped at its `timeout_ms`",
            };
            child.stop().await;
            why.into()
        };
        tokio::pin!(reading, ending);
        let ending = tokio::select! {
            ending = &mut ending => (ending, tokio::time::timeout(DRAIN, reading).await).0,
            () = &mut reading => ending.await,
        };
        self.progress
            .send_modify(|progress| progress.ending = Some(ending));
    }
}

impl Progress {
    fn push(&mut self, bytes: &[u8]) {
        let excess = (self.unread.len() + bytes.len())
            .saturating_sub(KEPT_BYTES)
            .min(self.unread.len());
        self.unread.drain(..excess);
        self.lost += excess;
        self.unread.extend(bytes);
    }
}
