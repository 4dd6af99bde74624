//! One `wstack-local` process. Dropping it ends the process.

use std::path::{Path, PathBuf};

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use wstack_api::{CancellationToken, Child, Delta, Environment, Exit, Process, Stream};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::framing::{Frame, MAX_LINE_BYTES, read_line, write_line};
use wstack_protocol::starter::{News, Order};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Result};

/// A running engine, which takes orders and sends news as lines of JSON.
pub struct Engine {
    weights: PathBuf,
    orders: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its output, with what it prints to standard error, such as a panic.
    news: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    child: Box<dyn Child>,
}

impl Engine {
    /// Starts the process that is to serve these weights. It loads nothing yet.
    pub fn start(program: &Path, weights: &Path, processes: &Processes) -> Result<Self> {
        if !program.is_file() {
            return Err(Error::config(format!(
                "the starter model needs `{}`, which is not there",
                program.display()
            ))
            .hint("install wstack again, with its default feature `local-model`"));
        }
        let mut process = Process::new(program, ["--serve"]);
        process.merge_output = true;
        let env = Environment::default();
        let never = CancellationToken::new();
        let launch = Launch::new(program.parent().unwrap_or(program), &env, &never);
        let started = processes.start(&process, &launch)?;
        let news = BufReader::new(started.stdout);
        Ok(Self {
            weights: weights.into(),
            orders: started.stdin,
            news,
            child: started.child,
        })
    }

    /// Returns whether the engine is alive and has these weights.
    pub async fn serves(&mut self, weights: &Path) -> bool {
        self.weights == weights && self.ask(&Order::Ping, &|_| {}).await.is_ok()
    }

    /// Sends an order, streams the progress and text that follow, and returns the last news.
    pub async fn ask(&mut self, order: &Order, stream: Stream<'_>) -> Result<News> {
        let order = serde_json::to_string(order).map_err(Error::failed)?;
        // If it has died, reading will tell.
        _ = write_line(&mut self.orders, order).await;
        let mut complaint = String::new();
        while let Ok(Frame::Line(line)) = read_line(&mut self.news, MAX_LINE_BYTES).await {
            match serde_json::from_slice(&line) {
                Ok(News::Progress { doing, percent }) => stream(Delta::Progress {
                    doing: &doing,
                    percent,
                }),
                Ok(News::Text(text)) => stream(Delta::Text(&text)),
                Ok(News::Failed(error)) => return Err(error),
                Ok(last) => return Ok(last),
                Err(_) => complaint += &format!(" {}", String::from_utf8_lossy(&line).trim()),
            }
        }
        let exit = self.child.wait().await;
        let message = format!(
            "the starter model's process {exit}. {}",
            headline(&complaint, 300)
        );
        let hint = if exit == Exit::Signal(9) || complaint.contains("memory allocation") {
            "it has most likely run out of memory; close other programs and try again"
        } else {
            "try again, which starts it anew"
        };
        Err(Error::failed(message.trim_end()).hint(hint))
    }
}
