mod backwards;
mod file;
mod service;
mod tail;
mod timestamp;

use std::time::Duration;

use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Context, Error, Plan, Result, Tool};

use self::tail::Query;
use super::Project;
use crate::input;

const DEFAULT_LINES: usize = 100;
const MAX_LINES: usize = 10_000;
/// How many of the last lines are searched.
const WINDOW_LINES: usize = 100_000;
const FOLLOW_TIME: Duration = Duration::from_secs(10);

/// Shows the last lines of a log file, a Docker container or a systemd service, like `tail`, and
/// can filter them by pattern and by age.
#[derive(Deserialize, JsonSchema)]
pub struct Logs {
    /// A container or a unit. `docker:`, `systemd:` or `user:` (a user's unit) in front says which;
    /// otherwise Docker is asked first.
    service: Option<String>,
    /// A log file.
    path: Option<String>,
    /// How many lines to show: 100 by default, 10000 at most, 0 for as many as fit.
    lines: Option<usize>,
    /// Also wait up to 10 seconds for new lines.
    #[serde(default)]
    stream: bool,
    /// Show only lines that match this regex. The last 100,000 lines are searched.
    filter: Option<String>,
    /// Show only lines that are this recent, by their timestamps.
    since: Option<Since>,
    /// Where to look for `path`.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
enum Since {
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "6h")]
    SixHours,
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "all")]
    All,
}

impl Tool<Logs> for Project {
    const NAME: &str = "logs";
    const TAGS: &[&str] = &["tail", "docker", "journalctl"];

    async fn prepare(&self, input: Logs, cx: &Context) -> Result<Plan<'_>> {
        let lines = match input.lines.unwrap_or(DEFAULT_LINES) {
            0 => WINDOW_LINES,
            lines @ ..=MAX_LINES => lines,
            lines => {
                return Err(Error::invalid(format!(
                    "`lines` is {lines}; the limit is {MAX_LINES}"
                ))
                .hint("use `filter` to find lines"));
            }
        };
        let age = match input.since.unwrap_or(Since::All) {
            Since::Hour => Some(1),
            Since::SixHours => Some(6),
            Since::Day => Some(24),
            Since::All => None,
        };
        let filter = input.filter.as_deref().map(input::regex).transpose()?;
        let query = Query {
            lines,
            filter,
            age: age.map(SignedDuration::from_hours),
        };
        let directory = input::directory(input.cwd.as_deref(), cx)?;
        match (input.path, input.service) {
            (Some(path), None) => {
                let path = cx.resolve(if path.starts_with('~') {
                    path.into()
                } else {
                    directory.absolute().join(path)
                });
                Ok(Plan::read(&path).then(move |cx| file::show(path, query, input.stream, cx)))
            }
            (None, Some(name)) => service::plan(&name, query, input.stream, cx),
            _ => Err(Error::invalid("give either `path` or `service`")
                .hint("`glob` with `*.log` finds log files")),
        }
    }
}
