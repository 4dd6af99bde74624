//! One `wstack-local` process. Dropping it ends the process.

use std::path::{Path, PathBuf};

use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use wstack_api::{CancellationToken, Child, Delta, Environment, Exit, Process, Stream};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::framing::{Frame, MAX_LINE_BYTES, read_line, write_line};
use wstack_protocol::starter::{News, Order};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Result};

pub struct Engine {
    weights: PathBuf,
    orders: Box<dyn AsyncWrite + Send + Unpin>,
    /// With what it prints to standard error, such as a panic.
    news: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    child: Box<dyn Child>,
}

impl Engine {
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
        let (env, never) = (Environment::default(), CancellationToken::new());
        let started = processes.start(
            &process,
            &Launch::new(program.parent().unwrap_or(program), &env, &never),
        )?;
        let news = BufReader::new(started.stdout);
        Ok(Self {
            weights: weights.into(),
            orders: started.stdin,
            news,
            child: started.child,
        })
    }

    pub async fn serves(&mut self, weights: &Path) -> bool {
        self.weights == weights && self.ask(&Order::Ping, &|_| {}).await.is_ok()
    }

    /// Streams what comes before the last of its news.
    pub async fn ask(&mut self, order: &Order, stream: Stream<'_>) -> Result<News> {
        // If it has died, reading will tell.
        _ = write_line(
            &mut self.orders,
            serde_json::to_string(order).map_err(Error::failed)?,
        )
        .await;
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
        let error = Error::failed(
            format!(
                "the starter model's process {exit}. {}",
                headline(&complaint, 300)
            )
            .trim_end(),
        );
        Err(
            match exit == Exit::Signal(9) || complaint.contains("memory allocation") {
                true => error.hint(
                    "it has most likely run out of memory; close other programs and try again",
                ),
                false => error.hint("try again, which starts it anew"),
            },
        )
    }
}
