//! `wstack cron`: jobs that run on a schedule, and the runs of all jobs.

use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use jiff::tz::TimeZone;
use wstack_protocol::methods::{JobRun, ListJobRuns, RehearseJob, Trigger};
use wstack_protocol::text::headline;
use wstack_protocol::{Error, Result};

use super::Context;
use super::jobs::{self, Kind, List, Target, Task};
use super::turn_flags::parse_duration;
use crate::follow::{self, Follower, Until};
use crate::output;
use crate::printer::Mode;
use crate::signals::Interrupts;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Cron {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Schedule a turn. Each run is a new session, with the permissions given here
    Add(Box<Add>),
    /// List this project's schedules (the default)
    List(List),
    /// Run a job now as it would run after a reboot: with its stored environment and stored keys
    /// only
    Run { name: String },
    /// Show past runs, of watchers too, newest first
    Runs {
        name: Option<String>,
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: usize,
    },
    /// Start no runs of a job until it is resumed. A run that is under way goes on
    Pause(Target),
    /// Let a paused job run again, from its next time on
    Resume(Target),
    /// Change a job's prompt, schedule, time zone or flags. What is not given stays as it is
    Edit(Box<Edit>),
    /// Remove a job, and cancel its run
    Rm(Target),
}

#[derive(Args)]
#[command(group(ArgGroup::new("when").required(true)))]
struct Add {
    name: String,
    /// The time between runs, such as 10m, 6h, 1d or 2w
    #[arg(long, value_name = "TIME", value_parser = parse_duration, group = "when")]
    every: Option<Duration>,
    /// A cron expression, such as '0 9 * * 1-5'
    #[arg(long, value_name = "CRON", group = "when")]
    at: Option<String>,
    /// A time zone, such as Europe/Paris; this terminal's by default
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    #[command(flatten)]
    task: Task,
}

#[derive(Args)]
#[group(skip)]
struct Edit {
    /// The time between runs, such as 10m, 6h, 1d or 2w
    #[arg(long, value_name = "TIME", value_parser = parse_duration, conflicts_with = "at")]
    every: Option<Duration>,
    /// A cron expression, such as '0 9 * * 1-5'
    #[arg(long, value_name = "CRON")]
    at: Option<String>,
    /// A time zone, such as Europe/Paris
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    #[command(flatten)]
    rest: jobs::Edit,
}

impl Cron {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self.action.unwrap_or(Action::List(List::default())) {
            Action::Run { name } => return rehearse(name, cx).await,
            Action::Add(add) => add.run(cx).await?,
            Action::List(list) => list.run(Kind::Schedule, cx).await?,
            Action::Pause(job) => job.pause(cx).await?,
            Action::Resume(job) => job.resume(cx).await?,
            Action::Edit(edit) => {
                let trigger = edit.at.map(Trigger::At).or(edit.every.map(interval));
                edit.rest.run(trigger, edit.tz, cx).await?;
            }
            Action::Rm(job) => job.remove(cx).await?,
            Action::Runs { name, limit } => {
                let request = ListJobRuns {
                    cwd: cx.cwd()?,
                    name,
                    limit: Some(limit),
                };
                let runs = cx.call(request).await?;
                cx.report(&runs, |runs| print_runs(runs))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Add {
    async fn run(self, cx: &Context) -> Result<()> {
        let zone = self.tz.or_else(own_zone);
        if zone.is_none() && self.at.is_some() {
            let problem = "this terminal's time zone has no name to store with the job";
            return Err(Error::invalid(problem).hint("give one, such as `--tz Europe/Paris`"));
        }
        let trigger = match self.at {
            Some(expression) => Trigger::At(expression),
            None => interval(self.every.unwrap_or_default()),
        };
        self.task.add(Some(self.name), trigger, zone, cx).await
    }
}

fn interval(every: Duration) -> Trigger {
    Trigger::EveryMs(every.as_millis().try_into().unwrap_or(u64::MAX))
}

/// Returns the name of this terminal's time zone. One without a name counts as UTC if it has no
/// offset in winter or in summer, as in most containers.
fn own_zone() -> Option<String> {
    let zone = TimeZone::system();
    if let Some(name) = zone.iana_name() {
        return Some(name.into());
    }
    let now = jiff::Timestamp::now();
    let in_half_a_year = now + Duration::from_secs(182 * 86_400);
    let is_utc = zone.to_offset(now).is_zero() && zone.to_offset(in_half_a_year).is_zero();
    is_utc.then(|| "UTC".into())
}

/// Runs a job once as the daemon would, and follows its turn.
async fn rehearse(name: String, cx: &Context) -> Result<ExitCode> {
    let terminal = Terminal::open();
    let connection = cx.connect().await?;
    let interrupts = Interrupts::catch()?;
    let rehearse = RehearseJob {
        cwd: cx.cwd()?,
        name,
        no_prompts: terminal.is_none(),
    };
    let run = connection.call(rehearse).await?;
    let Some((session_id, id)) = run.session_id.zip(run.turn_id) else {
        return Err(Error::failed("the run has no turn"));
    };
    let mut follower = Follower {
        home: &cx.home,
        connection,
        session_id,
        printer: cx.printer(Mode::Turn),
        terminal,
        seq: 0,
        live_from: 0,
    };
    let until = Until::Turn { id, cancels: true };
    let report = follower
        .follow(until, interrupts)
        .await?
        .unwrap_or_default();
    follower.printer.print_answer(&report);
    Ok(follow::conclude(&report))
}

fn print_runs(runs: &[JobRun]) {
    if runs.is_empty() {
        output::note("No runs yet.");
        return;
    }
    let row = |run: &JobRun| {
        let started = run.started_at.to_zoned_datetime(TimeZone::system());
        let why = run.error.as_ref().map(|error| headline(&error.message, 80));
        [
            run.job.clone(),
            started.strftime("%F %T").to_string(),
            run.state() + if run.rehearsal { " (rehearsal)" } else { "" },
            run.missed.to_string(),
            run.spend.cost_text(),
            run.session_id.clone().unwrap_or("-".into()),
            why.unwrap_or_default(),
        ]
    };
    let header = [
        "JOB", "STARTED", "OUTCOME", "MISSED", "COST", "SESSION", "WHY",
    ];
    output::table(header, runs.iter().map(row));
}
