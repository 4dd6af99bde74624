use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Captured, Context, Error, Output, Plan, Result, Tool};

use super::Shell;
use super::jobs::{BackgroundCommand, Progress};
use crate::command::KEPT_OUTPUT_BYTES;
use crate::input;

const LONGEST_WAIT_MS: u64 = 600_000;
/// Each look at the output searches all that is unread, so a flood must not cause one for each
/// chunk.
const BETWEEN_LOOKS: Duration = Duration::from_millis(20);

/// Lists, reads the output of, waits for and stops the background jobs that `bash` has started in
/// this session, such as a dev server.
#[derive(Deserialize, JsonSchema)]
pub struct Jobs {
    /// `list` by default. `read` and `stop` return the output since the last read.
    action: Option<Action>,
    /// The latest job by default.
    id: Option<u32>,
    /// For `read`: wait this long for the job to end; ten minutes at most.
    wait_ms: Option<u64>,
    /// For `read`: wait only until the new output matches this regular expression; 30 s by default.
    until: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Read,
    Stop,
}

impl Tool<Jobs> for Shell {
    const NAME: &str = "bash_jobs";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(
        &self,
        Jobs {
            action,
            id,
            wait_ms,
            until,
        }: Jobs,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let jobs = self.jobs.of(cx.session_id());
        let is_about_one = id.is_some() || wait_ms.is_some() || until.is_some();
        if action.map_or(!is_about_one, |action| action == Action::List) {
            return Ok(Plan::new()
                .about("list")
                .then(async move |_| Ok(list(&jobs))));
        }
        let job = jobs
            .into_iter()
            .rfind(|job| id.is_none_or(|id| id == job.id))
            .ok_or_else(|| {
                Error::not_found("this session has no such job")
                    .hint("`list` shows its jobs; all end when the daemon stops")
            })?;
        let until = until.as_deref().map(input::regex).transpose()?;
        let wait = wait_ms
            .unwrap_or(if until.is_some() { 30_000 } else { 0 })
            .min(LONGEST_WAIT_MS);
        let stops = action == Some(Action::Stop);
        let subject = format!("{} {}", if stops { "stop" } else { "read" }, job.command());
        Ok(Plan::new().about(subject).then(async move |cx| {
            if stops {
                job.stop().await;
                return Ok(read(&job));
            }
            let waiting =
                tokio::time::timeout(Duration::from_millis(wait), wait_for(&job, until.as_ref()));
            let has_matched = matches!(
                cx.cancellation().run_until_cancelled(waiting).await,
                Some(Ok(true))
            );
            Ok(read(&job).with_note(
                (until.is_some() && !has_matched).then(|| "`until` has not matched".into()),
            ))
        }))
    }
}

fn list(jobs: &[Arc<BackgroundCommand>]) -> Output {
    let line = |job: &Arc<BackgroundCommand>| {
        let unread = job.progress.borrow().unread.len();
        format!(
            "{}: {} ({}; {unread} bytes unread)\n",
            job.id,
            job.command(),
            job.state()
        )
    };
    Output::from(jobs.iter().map(line).collect::<String>())
        .with_note(jobs.is_empty().then(|| "no jobs".into()))
}

/// True once the output matches, false once the job has ended without that.
async fn wait_for(job: &BackgroundCommand, until: Option<&Regex>) -> bool {
    let mut changes = job.progress.subscribe();
    loop {
        let has_ended = changes.borrow_and_update().ending.is_some();
        let unread = || Vec::from(job.progress.borrow().unread.clone());
        let has_matched =
            until.is_some_and(|until| until.is_match(&String::from_utf8_lossy(&unread())));
        if has_matched || has_ended || changes.changed().await.is_err() {
            return has_matched;
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

fn read(job: &BackgroundCommand) -> Output {
    // First, so that no output can arrive between the last read and the news of the end.
    let state = job.state();
    let (mut kept, mut lost) = (Captured::keeping(KEPT_OUTPUT_BYTES), 0);
    job.progress.send_if_modified(
        |Progress {
             unread,
             lost: pushed_out,
             ..
         }| {
            let mut bytes = Vec::from(std::mem::take(unread));
            lost = std::mem::take(pushed_out);
            // The rest of a broken line could be most of a key, which would not be recognised.
            if let Some(end) = bytes
                .iter()
                .take(1000)
                .position(|byte| *byte == b'\n')
                .filter(|_| lost > 0)
            {
                lost += bytes.drain(..=end).len();
            }
            kept.push(&bytes);
            false
        },
    );
    let text = kept.text();
    let news = if text.is_empty() {
        "; no new output"
    } else {
        ""
    };
    let lost = (lost > 0)
        .then(|| format!("{lost} earlier bytes were dropped; redirect to a file to keep all"));
    Output::from(text)
        .with_note(lost)
        .with_note(format!("job {}: {state}{news}", job.id))
}
