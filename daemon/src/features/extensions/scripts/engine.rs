//! One `wstack-script` process, and the line to it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;
use wstack_api::protocol::text::headline;
use wstack_api::{
    CancellationToken, Environment, Error, Exit, Process, Result, Started, blocking, lock,
};
use wstack_core::process::Launch;
use wstack_protocol::VERSION;
use wstack_protocol::framing::{Frame, MAX_LINE_BYTES, read_line, write_line};

use super::Limits;
use super::capabilities::{Capabilities, HostCall};
use super::installed::Launcher;
use super::offer::{Offer, Registration};
use super::package::Package;

const MAX_OPEN_FETCHES: usize = 16;
const MAX_WAITING_FETCHES: usize = 1000;
const MAX_QUEUED_BYTES: usize = 128 << 20;
const CHECK_TIME: Duration = Duration::from_secs(30);

/// A script's running process. Dropping it kills the process.
pub struct Engine {
    line: Arc<Line>,
    _pump: AbortOnDropHandle<()>,
}

/// What the engine shares with the task that reads and writes the process's pipes.
struct Line {
    /// Sending never waits: the process reads only once it has written, so the reader must never
    /// wait for the writer.
    outgoing: mpsc::UnboundedSender<String>,
    queued_bytes: AtomicUsize,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Done>>>,
    last_id: AtomicU64,
    stopped: CancellationToken,
    why_stopped: OnceLock<String>,
    offer: Mutex<Offer>,
    capabilities: Arc<Capabilities>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase")]
enum Message {
    Done(Done),
    Alarm { ms: u64 },
}

#[derive(Deserialize)]
struct Done {
    request: u64,
    #[serde(default)]
    value: Value,
    thrown: Option<Thrown>,
}

/// An exception that a script did not catch.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Thrown {
    /// Its message.
    pub message: String,
    /// Its message, with its file and line.
    pub located: String,
    /// Whether it is one that nobody throws on purpose, such as a `TypeError`.
    pub is_fault: bool,
}

impl From<Thrown> for Error {
    fn from(thrown: Thrown) -> Self {
        Self::failed(headline(&thrown.located, 1000))
    }
}

/// Compiles a plugin and runs none of it.
pub async fn check(launcher: &Launcher, package: &Arc<Package>, limits: Limits) -> Result<()> {
    let Started {
        stderr, mut child, ..
    } = launch(launcher, package, limits, true).await?;
    let said = tokio::time::timeout(CHECK_TIME, last_words(stderr)).await;
    let said = said.map_err(|_| Error::failed("compiling it took too long"))?;
    if child.wait().await == Exit::Code(0) {
        return Ok(());
    }
    let message = said.unwrap_or("its compiler crashed".into());
    Err(Error::invalid(message).hint(format!("the code is in `{}`", package.folder.display())))
}

async fn launch(
    launcher: &Launcher,
    package: &Arc<Package>,
    limits: Limits,
    only_check: bool,
) -> Result<Started> {
    let package = package.clone();
    let memory = u64::from(limits.max_memory_mb.get()) << 20;
    let boot = blocking(move || {
        let code = package.code()?;
        Ok(json!({
            "version": VERSION,
            "main": code.main,
            "files": code.files,
            "memoryBytes": memory,
            "onlyCheck": only_check,
        }))
    });
    let boot = boot.await?;
    let program = &launcher.program;
    let folder = program
        .parent()
        .filter(|_| program.is_file())
        .ok_or_else(|| {
            Error::not_found(format!("`{}` is missing", program.display()))
                .hint("install it beside `wstackd`")
        })?;
    let env = Environment::default();
    let never = CancellationToken::new();
    let mut started = launcher.processes.start(
        &Process::new(program, ["--serve"]),
        &Launch::new(folder, &env, &never),
    )?;
    // If it has exited already, its last words say why.
    _ = write_line(&mut started.stdin, boot.to_string()).await;
    Ok(started)
}

async fn last_words(stderr: impl AsyncRead + Unpin) -> Option<String> {
    let mut bytes = Vec::new();
    _ = stderr.take(2000).read_to_end(&mut bytes).await;
    Some(String::from_utf8_lossy(&bytes).trim().replace('\n', " "))
        .filter(|words| !words.is_empty())
}

impl Engine {
    /// Starts the process and hands it the plugin's code, none of which runs yet.
    pub async fn start(
        package: &Arc<Package>,
        capabilities: Arc<Capabilities>,
        limits: Limits,
    ) -> Result<Self> {
        let started = launch(&capabilities.launcher, package, limits, false).await?;
        let (outgoing, queued) = mpsc::unbounded_channel();
        let line = Arc::new(Line {
            outgoing,
            queued_bytes: AtomicUsize::new(0),
            waiting: Mutex::default(),
            last_id: AtomicU64::new(0),
            stopped: CancellationToken::new(),
            why_stopped: OnceLock::new(),
            offer: Mutex::default(),
            capabilities,
        });
        Ok(Self {
            _pump: AbortOnDropHandle::new(tokio::spawn(line.clone().pump(started, queued))),
            line,
        })
    }

    /// Locks what the script has registered.
    pub fn offer(&self) -> std::sync::MutexGuard<'_, Offer> {
        lock(&self.line.offer)
    }

    /// Returns whether the process can still be asked.
    pub fn is_running(&self) -> bool {
        !self.line.stopped.is_cancelled()
    }

    /// Stops the process, for no fault of the plugin's.
    pub fn stop(&self, why: &str) {
        self.line.stop(why.into());
    }

    /// Has the process end itself when its code runs for this long without a pause.
    pub fn limit_time(&self, limit: Duration) {
        self.line
            .send(json!({ "timeLimitMs": limit.as_millis() as u64 }));
    }

    /// Asks the script something, and stops it if no answer comes in time. The outer error is that
    /// the process has stopped.
    pub async fn ask(
        &self,
        what: &str,
        argument: &(impl serde::Serialize + Sync),
        limit: Duration,
    ) -> Result<Result<Value, Thrown>> {
        let line = &self.line;
        let (answer, answered) = oneshot::channel();
        let id = line.last_id.fetch_add(1, Ordering::Relaxed);
        {
            let mut waiting = lock(&line.waiting);
            waiting.retain(|_, asker| !asker.is_closed());
            waiting.insert(id, answer);
        }
        let argument = serde_json::to_string(argument).map_err(Error::failed)?;
        line.send(format_args!(
            r#"{{"id":{id},"ask":"{what}","argument":{argument}}}"#
        ));
        let asking = line.stopped.run_until_cancelled(answered);
        match tokio::time::timeout(limit, asking).await {
            Ok(Some(Ok(done))) => return Ok(done.thrown.map_or(Ok(done.value), Err)),
            Ok(_) => {}
            Err(_) => line.fail(format!("it gave no answer within {} ms", limit.as_millis())),
        }
        Err(Error::failed(
            line.why_stopped
                .get()
                .map_or("it was stopped", String::as_str),
        ))
    }
}

impl Line {
    async fn pump(self: Arc<Self>, started: Started, mut queued: mpsc::UnboundedReceiver<String>) {
        let Started {
            mut stdin,
            stdout,
            stderr,
            mut child,
            ..
        } = started;
        let writing = async {
            while let Some(line) = queued.recv().await {
                _ = stdin.write_all(line.as_bytes()).await;
                self.queued_bytes.fetch_sub(line.len(), Ordering::Relaxed);
            }
        };
        let reading = async {
            self.read(stdout).await?;
            let said = last_words(stderr).await;
            let exit = child.wait().await;
            Err::<(), _>(said.unwrap_or_else(|| format!("its process {exit}")))
        };
        tokio::select! {
            Err(why) = reading => self.fail(why),
            () = writing => {}
            () = self.stopped.cancelled() => {}
        }
    }

    /// Carries out calls in order, so that what a hook did is done by the time that its answer
    /// counts.
    async fn read(self: &Arc<Self>, stdout: impl AsyncRead + Unpin) -> Result<(), String> {
        let mut stdout = BufReader::new(stdout);
        let mut fetches = JoinSet::new();
        let mut _alarm = None;
        let connections = Arc::new(tokio::sync::Semaphore::new(MAX_OPEN_FETCHES));
        loop {
            let message: Value = match read_line(&mut stdout, MAX_LINE_BYTES).await {
                Ok(Frame::Line(line)) if line.ends_with(b"\n") => serde_json::from_slice(&line)
                    .map_err(|cause| format!("it sent what cannot be read: {cause}"))?,
                Ok(Frame::TooLong) => {
                    return Err(format!(
                        "it sent more than {} MiB at once",
                        MAX_LINE_BYTES >> 20
                    ));
                }
                _ => return Ok(()),
            };
            let id = message["id"].as_u64();
            let line = self.clone();
            let wrong = |cause| {
                Error::invalid(format!(
                    "its arguments for `{}` are wrong: {cause}",
                    message["op"].as_str().unwrap_or_default()
                ))
            };
            match message["op"].as_str().unwrap_or_default() {
                "done" | "alarm" => {
                    match Message::deserialize(message).map_err(|cause| cause.to_string())? {
                        Message::Done(done) => {
                            let asker = lock(&self.waiting).remove(&done.request);
                            if let Some(asker) = asker {
                                _ = asker.send(done);
                            }
                        }
                        Message::Alarm { ms } => {
                            _alarm = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                                tokio::time::sleep(Duration::from_millis(ms)).await;
                                line.send(json!({ "ring": true }));
                            })));
                        }
                    }
                }
                "hook" | "tool" | "command" | "withdraw" => {
                    let registration = Registration::deserialize(&message).map_err(wrong);
                    let taken = self.capabilities.tools_of_others();
                    let added = registration.and_then(|registration| {
                        lock(&self.offer).add(registration, &self.capabilities, &taken)
                    });
                    if let Err(error) = added {
                        if message["op"] == "hook" {
                            lock(&self.offer).refused_hook = Some(error.message.clone());
                        }
                        self.capabilities.refuse(&error.message).await;
                    }
                }
                _ => match HostCall::deserialize(&message).map_err(wrong) {
                    Ok(call @ HostCall::Fetch(_)) => {
                        while fetches.try_join_next().is_some() {}
                        if fetches.len() == MAX_WAITING_FETCHES {
                            return Err(format!("it had {MAX_WAITING_FETCHES} fetches under way"));
                        }
                        let turn = connections.clone().acquire_owned();
                        fetches.spawn(async move {
                            let _open = turn.await;
                            line.answer(id, line.capabilities.grant(call).await);
                        });
                    }
                    Ok(call) => self.answer(id, self.capabilities.grant(call).await),
                    Err(error) if id.is_none() => self.capabilities.refuse(&error.message).await,
                    Err(error) => self.answer(id, Err(error)),
                },
            }
        }
    }

    fn answer(&self, id: Option<u64>, result: Result<Value>) {
        match (id, result) {
            (None, _) => {}
            (Some(id), Ok(value)) => self.send(json!({ "answers": id, "value": value })),
            (Some(id), Err(error)) => self.send(json!({ "answers": id, "error": error.message })),
        }
    }

    fn send(&self, message: impl std::fmt::Display) {
        let line = format!("{message}\n");
        if self.queued_bytes.fetch_add(line.len(), Ordering::Relaxed) > MAX_QUEUED_BYTES {
            return self.fail(format!(
                "it asked for more than {} MiB at once",
                MAX_QUEUED_BYTES >> 20
            ));
        }
        _ = self.outgoing.send(line);
    }

    /// Stops the process, and counts that against the plugin once. The daemon's timer and the
    /// process's own have the same limit, so two threads can get here at the same moment.
    fn fail(&self, why: String) {
        self.why_stopped.get_or_init(|| {
            self.capabilities.note_stop(&why);
            why
        });
        self.stopped.cancel();
    }

    fn stop(&self, why: String) {
        _ = self.why_stopped.set(why);
        self.stopped.cancel();
    }
}
