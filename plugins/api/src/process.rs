//! Programs that tools and plugins ask the agent to run, and what comes of them.

use std::path::PathBuf;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};

use crate::BoxFuture;

/// A program to run with the session's environment, no terminal, and bounded time and output.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Process {
    /// The program's path, or its name on the session's `PATH`.
    pub program: PathBuf,
    /// The arguments.
    pub args: Vec<String>,
    /// Whether Windows passes the arguments unquoted, for a program such as `cmd` that has rules of
    /// its own.
    pub verbatim: bool,
    /// The directory to run in, or `None` for the session's.
    pub cwd: Option<PathBuf>,
    /// Variables to add to the session's. A `PATH` among them is also where the program is looked
    /// for.
    pub env: Vec<(String, String)>,
    /// The session's variables that the program does not get.
    pub unset: Vec<String>,
    /// The program's input, or `None` for an empty one.
    pub stdin: Option<Vec<u8>>,
    /// How long the program may run.
    pub timeout: Duration,
    /// Whether standard error goes to standard output, in the order written.
    pub merge_output: bool,
    /// How much of each stream is kept: half from its start, half from its end.
    pub keep_bytes: usize,
    /// Whether it runs outside the session's sandbox. A call that runs a model's command this way
    /// must have the effect [`Unconfined`](crate::Effect::Unconfined).
    pub is_unconfined: bool,
}

impl Process {
    /// Returns a process that may run for 10 minutes, and of whose streams 8 MiB each are kept.
    pub fn new(program: impl Into<PathBuf>, args: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            program: program.into(),
            args: args.into_iter().map(Into::into).collect(),
            verbatim: false,
            cwd: None,
            env: Vec::new(),
            unset: Vec::new(),
            stdin: None,
            timeout: Duration::from_secs(600),
            merge_output: false,
            keep_bytes: 8 << 20,
            is_unconfined: false,
        }
    }
}

/// A program that runs on after the call that started it.
#[non_exhaustive]
pub struct Started {
    /// The program's standard input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// The program's standard output.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// The program's standard error, which is empty if the output is merged.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// The handle that waits for the program or ends it.
    pub child: Box<dyn Child>,
}

impl Started {
    /// Bundles the streams and the handle of a program that has been started.
    pub fn new(
        stdin: impl AsyncWrite + Send + Unpin + 'static,
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stderr: Option<impl AsyncRead + Send + Unpin + 'static>,
        child: impl Child + 'static,
    ) -> Self {
        let stderr: Box<dyn AsyncRead + Send + Unpin> = match stderr {
            Some(stderr) => Box::new(stderr),
            None => Box::new(tokio::io::empty()),
        };
        Self {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr,
            child: Box::new(child),
        }
    }
}

/// The handle of a running program. Dropping it kills the program and its children.
pub trait Child: Send + Sync {
    /// Returns the program's process id.
    fn id(&self) -> u32;

    /// Waits for the program itself to end. The wait may be dropped and begun again.
    fn wait(&mut self) -> BoxFuture<'_, Exit>;

    /// Asks the program and its children to end, and kills what is left shortly after.
    fn stop(&mut self) -> BoxFuture<'_, ()>;

    /// Returns whether the program or any of its children still runs.
    fn is_alive(&self) -> bool;
}

/// A program that has ended, with what it printed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output.
    pub stdout: Captured,
    /// Its standard error, which is empty if the output is merged.
    pub stderr: Captured,
}

impl Finished {
    /// Bundles a program's exit and output.
    pub fn new(exit: Exit, stdout: Captured, stderr: Captured) -> Self {
        Self {
            exit,
            stdout,
            stderr,
        }
    }
}

/// How a program ended. It displays as words that follow the program's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It ran out of time.
    TimedOut,
    /// Its turn was cancelled.
    Cancelled,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
            Self::TimedOut => f.write_str("timed out"),
            Self::Cancelled => f.write_str("was cancelled"),
        }
    }
}

/// The two ends of a stream, in constant memory.
#[derive(Debug, Clone, Default)]
pub struct Captured {
    half: usize,
    head: Vec<u8>,
    tail: Vec<u8>,
    total: u64,
}

impl Captured {
    /// Returns an empty capture that keeps this many bytes, half from each end.
    pub fn keeping(bytes: usize) -> Self {
        Self {
            half: bytes / 2,
            ..Self::default()
        }
    }

    /// Takes the next bytes of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(rest);
        if self.tail.len() > 2 * self.half {
            self.tail.drain(..self.tail.len() - self.half);
        }
    }

    /// Returns the whole stream, if none of it was dropped.
    pub fn whole(&self) -> Option<Vec<u8>> {
        (self.total <= 2 * self.half as u64).then(|| [&self.head[..], &self.tail].concat())
    }

    /// Returns the stream as text, with a line where its middle was dropped.
    pub fn text(&self) -> String {
        if let Some(whole) = self.whole() {
            return String::from_utf8_lossy(&whole).into_owned();
        }
        let tail = &self.tail[self.tail.len() - self.half..];
        let head = &self.head[..self.head.len() - partial_line(self.head.iter().rev(), true)];
        let tail = &tail[partial_line(tail.iter(), false)..];
        let dropped = self.total - (head.len() + tail.len()) as u64;
        let head = String::from_utf8_lossy(head);
        let tail = String::from_utf8_lossy(tail);
        format!(
            "{}\n[{dropped} bytes left out]\n{tail}",
            head.trim_end_matches('\n')
        )
    }
}

/// How many bytes next to a cut to give up: the broken line if it is short, else the broken word or
/// character.
fn partial_line<'a>(from_cut: impl Iterator<Item = &'a u8> + Clone, backwards: bool) -> usize {
    match from_cut.clone().take(1000).position(|byte| *byte == b'\n') {
        Some(length) => length + usize::from(!backwards),
        None => {
            let word = crate::secrets::broken_word(from_cut.clone().copied());
            if word > 0 {
                return word;
            }
            let continuing = from_cut
                .clone()
                .take(3)
                .take_while(|byte| **byte & 0xC0 == 0x80)
                .count();
            continuing + usize::from(backwards && from_cut.clone().nth(continuing).is_some())
        }
    }
}
