//! Schedules, watchers and clean-up.

use std::fmt;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{TurnOptions, Variables};
use crate::{Amount, Error, Outcome, Spend};

table! {
    methods {
        "job/add": AddJob => JobAdded,
        "job/list": ListJobs => Vec<JobInfo>,
        "job/run": RehearseJob => JobRun,
        "job/runs": ListJobRuns => Vec<JobRun>,
        "job/pause": PauseJob => JobInfo,
        "job/resume": ResumeJob => JobInfo,
        "job/edit": EditJob => JobAdded,
        "job/remove": RemoveJob => JobInfo,
        "job/news": GetJobNews => Vec<String>,
        "storage/trim": TrimStorage => Vec<Pile>,
    }
    subscriptions {}
}

const MS_IN_A_DAY: u64 = 86_400_000;

/// What starts a job's runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    EveryMs(u64),
    /// A cron expression.
    At(String),
    /// A glob, from the job's `cwd`.
    OnChange(String),
}

impl Trigger {
    pub fn is_watcher(&self) -> bool {
        matches!(self, Self::OnChange(_))
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::EveryMs(ms) => {
                let days = ms / MS_IN_A_DAY;
                let rest = SignedDuration::from_millis((ms % MS_IN_A_DAY) as i64);
                match days {
                    0 => write!(f, "every {rest:#}"),
                    _ if rest.is_zero() => write!(f, "every {days}d"),
                    _ => write!(f, "every {days}d {rest:#}"),
                }
            }
            Self::At(text) | Self::OnChange(text) => f.write_str(text),
        }
    }
}

/// Adds a schedule or a watcher. Each of its runs is one turn in a new session.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddJob {
    /// Unique in the checkout. `watch-N` or `job-N`, if left out.
    pub name: Option<String>,
    pub prompt: String,
    pub trigger: Trigger,
    /// An IANA name; UTC if left out.
    pub time_zone: Option<String>,
    /// Give each run a new git worktree.
    #[serde(default)]
    pub worktree: bool,
    /// `cwd` is required.
    #[serde(flatten)]
    pub options: TurnOptions,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobAdded {
    #[serde(flatten)]
    pub job: JobInfo,
    /// What will not work, now or after a reboot.
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobInfo {
    pub name: String,
    pub project: PathBuf,
    pub prompt: String,
    pub trigger: Trigger,
    pub time_zone: String,
    /// False while it is paused.
    pub enabled: bool,
    /// The agent that made it; null for a person's.
    pub agent: Option<String>,
    pub worktree: bool,
    /// Without the environment.
    pub options: TurnOptions,
    #[schemars(with = "Option<String>")]
    pub next_at: Option<Timestamp>,
    /// The same moment, as a clock in the job's zone shows it.
    pub next_local: Option<String>,
    /// The run that is going on, or else the last.
    pub last_run: Option<JobRun>,
    /// Why changes may go unseen.
    pub problem: Option<String>,
}

wire_structs! {
    /// Lists schedules and watchers.
    pub struct ListJobs {
        /// Only those of this directory's checkout.
        pub cwd: Option<PathBuf>,
    }

    /// Starts a run now, with only the stored environment and the stored keys.
    pub struct RehearseJob {
        pub cwd: PathBuf,
        pub name: String,
        /// Refuse a call that needs approval instead of waiting.
        #[serde(default)]
        pub no_prompts: bool,
    }

    /// Lists the runs of one job, or of all in a checkout, newest first.
    pub struct ListJobRuns {
        pub cwd: PathBuf,
        pub name: Option<String>,
        pub limit: Option<usize>,
    }

    /// Keeps a job from starting runs until it is resumed. A run that is under way goes on.
    pub struct PauseJob {
        pub cwd: PathBuf,
        /// A watcher's glob will do too.
        pub name: String,
    }

    /// Lets a paused job run again. The times and the changes that came meanwhile start no run.
    pub struct ResumeJob {
        pub cwd: PathBuf,
        /// A watcher's glob will do too.
        pub name: String,
    }

    /// Changes what is given of a job, from its next run on. The rest stays, with the job's
    /// directory, environment and history.
    pub struct EditJob {
        pub cwd: PathBuf,
        /// A watcher's glob will do too.
        pub name: String,
        /// For recognising secrets in the new texts. It is not stored.
        pub env: Option<Variables>,
        #[serde(flatten)]
        pub changes: JobChanges,
    }

    /// The parts of a job that can be edited, under the names that `job/add` has for them.
    #[derive(PartialEq)]
    pub struct JobChanges {
        pub prompt: Option<String>,
        /// A schedule cannot become a watcher, nor a watcher a schedule.
        pub trigger: Option<Trigger>,
        pub time_zone: Option<String>,
        pub worktree: Option<bool>,
        pub model: Option<String>,
        pub mode: Option<String>,
        /// True replaces `auto` and `acceptEdits`.
        pub yolo: Option<bool>,
        /// True replaces `yolo` and `acceptEdits`.
        pub auto: Option<bool>,
        /// True replaces `yolo` and `auto`.
        pub accept_edits: Option<bool>,
        /// Replaces all of the job's rules.
        pub allow: Option<Vec<String>>,
        pub sandbox: Option<bool>,
        pub no_prompts: Option<bool>,
        pub approval_timeout_ms: Option<u64>,
        /// With an empty one, runs have no check.
        pub verify: Option<String>,
        /// Drop the limits on cost, time, steps, calls and tokens that are not given here.
        #[serde(default)]
        pub no_limits: bool,
        pub max_cost_usd: Option<Amount>,
        pub timeout_ms: Option<u64>,
        pub max_steps: Option<u32>,
        pub max_tool_calls: Option<u32>,
        pub max_tokens: Option<u64>,
    }

    /// Removes a job with its history, and cancels its run. Its sessions stay.
    pub struct RemoveJob {
        pub cwd: PathBuf,
        /// A watcher's glob will do too.
        pub name: String,
    }

    /// Reports, once, the runs and watches that have failed since a person last heard.
    pub struct GetJobNews {
        /// The sessions of runs that the person is being shown anyway. Their news is dropped.
        #[serde(default)]
        pub except: Vec<String>,
    }

    pub struct JobRun {
        pub job: String,
        /// Counts from 1.
        pub number: u64,
        #[schemars(with = "String")]
        pub started_at: Timestamp,
        /// Null if no turn could be started.
        pub session_id: Option<String>,
        pub turn_id: Option<String>,
        /// Times since the run before at which the job was due and did not run.
        pub missed: u64,
        pub rehearsal: bool,
        /// Null while it runs.
        pub outcome: Option<Outcome>,
        pub error: Option<Error>,
        pub spend: Spend,
    }

    /// Measures what has piled up in the home, and with `apply` removes what may go.
    pub struct TrimStorage {
        /// For running git.
        pub env: Variables,
        /// Transcripts, undo data and worktrees that were used within this many days stay.
        pub keep_days: u32,
        #[serde(default)]
        pub apply: bool,
    }

    pub struct Pile {
        pub kind: String,
        pub count: u64,
        pub bytes: u64,
        /// The part that can go, or with `apply` has gone.
        pub trim_count: u64,
        pub trim_bytes: u64,
        pub problems: Vec<String>,
    }
}

impl JobRun {
    pub fn state(&self) -> String {
        self.outcome.map_or("running".into(), |outcome| {
            format!("{outcome:?}").to_lowercase()
        })
    }
}
