//! Work on data from anywhere, in a process of its own: an endless query, a page nested a million
//! deep or a decompression bomb ends that process and not the daemon.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wstack_api::{Context, Error, Exit, Process, Result, blocking};

use crate::files::json;
use crate::{picture, web};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const STACK_BYTES: usize = 32 << 20;

/// A program that calls [`Worker::main`] when it is run with [`Worker::FLAG`].
///
/// The daemon lends one. Without it, the work is done in the agent's own process, with no limits.
#[derive(Clone)]
pub struct Worker(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub(crate) enum Work {
    Json(json::JsonQuery),
    Page(web::html::Conversion),
    Search(web::results::Service),
    Picture,
}

impl Worker {
    pub const FLAG: &str = "--work";

    /// Reads a job as one line and its data as the rest, and prints the outcome as JSON.
    pub fn main() -> ExitCode {
        let work = || {
            let (mut input, mut job, mut data) = (io::stdin().lock(), String::new(), Vec::new());
            input
                .read_line(&mut job)
                .and_then(|_| input.read_to_end(&mut data))?;
            let outcome = serde_json::from_str::<Work>(&job)?.perform(&data);
            serde_json::to_writer(io::BufWriter::new(io::stdout().lock()), &outcome)
                .map_err(io::Error::from)
        };
        match std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(work)
            .map(|thread| thread.join())
        {
            Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        }
    }
}

impl Work {
    pub async fn run<T: DeserializeOwned>(self, data: Vec<u8>, cx: &Context) -> Result<T> {
        let outcome = match cx.service::<Worker>() {
            Ok(worker) => self.run_in(worker, data, cx).await,
            Err(_) => blocking(move || self.perform(&data)).await,
        };
        serde_json::from_value(outcome?).map_err(Error::failed)
    }

    async fn run_in(self, Worker(program): Worker, data: Vec<u8>, cx: &Context) -> Result<Value> {
        let mut process = Process::new(program, [Worker::FLAG]);
        process.stdin = Some([format!("{}\n", json!(self)).into_bytes(), data].concat());
        (process.timeout, process.keep_bytes) = (TIME_LIMIT, 32 << 20);
        let finished = cx.run(process).await?;
        let (doing, advice) = match self {
            Self::Json(_) => (
                "the query",
                "look for an endless loop or recursion, or use less data",
            ),
            Self::Page(_) | Self::Search(_) => (
                "reading the page",
                "`fetch` with `format: raw` shows its source",
            ),
            Self::Picture => ("reading the image", "make a smaller copy with a command"),
        };
        match (finished.exit, finished.stdout.whole()) {
            (Exit::Code(0), Some(printed)) => {
                serde_json::from_slice(&printed).map_err(Error::failed)?
            }
            (Exit::Cancelled, _) => Err(Error::failed("interrupted")),
            (Exit::TimedOut, _) => {
                Err(Error::limit(format!("{doing} took over {TIME_LIMIT:?}")).hint(advice))
            }
            _ => Err(Error::limit(format!("{doing} ran out of memory or stack")).hint(advice)),
        }
    }

    fn perform(self, data: &[u8]) -> Result<Value> {
        Ok(match self {
            Self::Json(job) => json!(job.perform(data)?),
            Self::Page(job) => json!(job.perform(data)?),
            Self::Search(service) => json!(service.read(data)?),
            Self::Picture => json!(picture::fit(data)?),
        })
    }
}
