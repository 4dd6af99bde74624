use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::jobs::{NewSchedule, Schedules};
use wstack_api::protocol::methods::JobInfo;
use wstack_api::protocol::text::headline;
use wstack_api::{Access, Context, Counter, Host, Output, Plan, Plugin, Registry, Result, Tool};

pub struct Cron {
    config: Config,
    scheduled: Counter,
    cancelled: Counter,
}

/// Lets an agent schedule recurring turns, which the daemon runs with no more rights than that
/// agent had.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// How many jobs agents may have in one checkout.
    #[default(5)]
    max_concurrent_jobs: usize,
    /// The IANA zone in which the times of agents' jobs are shown.
    #[default("UTC")]
    timezone: String,
    /// With false, agents' jobs end when the daemon stops.
    #[default(true)]
    persist_schedules: bool,
}

impl Plugin for Cron {
    const NAME: &str = "cron";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            scheduled: host.counter("scheduled"),
            cancelled: host.counter("cancelled"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Schedule>().tool::<List>().tool::<Cancel>();
    }
}

/// Schedules a recurring task. Each run is a new session with your permissions, which has not seen
/// this conversation.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Schedule {
    /// Unique in the project.
    name: String,
    /// The time between runs; at least 1000.
    interval_ms: u64,
    /// The prompt of each run.
    action: String,
    /// True by default. A job that is not enabled runs only when the user starts it.
    enabled: Option<bool>,
}

impl Tool<Schedule> for Cron {
    const NAME: &str = "cron_schedule";
    const ACCESS: Access = super::ASKS;

    async fn prepare(&self, input: Schedule, cx: &Context) -> Result<Plan<'_>> {
        let schedules = cx.service::<Arc<dyn Schedules>>()?;
        schedules.may_add()?;
        cx.refuse_secrets(&format!("{} {}", input.name, input.action))
            .await?;
        let subject = format!(
            "{}, every {} s: {}",
            input.name,
            input.interval_ms / 1000,
            input.action
        );
        let schedule = NewSchedule {
            name: input.name,
            prompt: input.action,
            every_ms: input.interval_ms,
            time_zone: self.config.timezone.clone(),
            enabled: input.enabled.unwrap_or(true),
            survives_restarts: self.config.persist_schedules,
            at_most: self.config.max_concurrent_jobs,
        };
        Ok(Plan::new().about(subject).then(async move |cx| {
            let added = schedules.add(schedule).await?;
            self.scheduled.increment();
            added.warnings.iter().for_each(|warning| cx.warn(warning));
            Ok(Output::from(format!("Scheduled {}", describe(&added.job))))
        }))
    }
}

/// Lists the project's scheduled tasks, with their next and last runs.
#[derive(Deserialize, JsonSchema)]
struct List {}

impl Tool<List> for Cron {
    const NAME: &str = "cron_list";

    async fn prepare(&self, _: List, cx: &Context) -> Result<Plan<'_>> {
        let jobs = cx.service::<Arc<dyn Schedules>>()?.list()?;
        let lines = jobs
            .iter()
            .map(describe)
            .reduce(|all, line| all + "\n" + &line);
        Ok(Plan::new().say(
            lines.unwrap_or_else(|| "Nothing is scheduled; `cron_schedule` adds a task.".into()),
        ))
    }
}

/// Removes a scheduled task that an agent made.
#[derive(Deserialize, JsonSchema)]
struct Cancel {
    name: String,
}

impl Tool<Cancel> for Cron {
    const NAME: &str = "cron_cancel";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Cancel { name }: Cancel, cx: &Context) -> Result<Plan<'_>> {
        let schedules = cx.service::<Arc<dyn Schedules>>()?;
        Ok(Plan::new().about(&name).then(async move |_| {
            schedules.cancel(&name).await?;
            self.cancelled.increment();
            Ok(Output::from(format!("Cancelled {name}.")))
        }))
    }
}

fn describe(job: &JobInfo) -> String {
    let next = job
        .next_local
        .as_ref()
        .map_or("paused".into(), |time| format!("next at {time}"));
    let last = job.last_run.as_ref().map_or("no run yet".into(), |it| {
        format!("run {} {}", it.number, it.state())
    });
    let maker = job.agent.as_deref().unwrap_or("the user");
    format!(
        "{} ({}; {next}; {last}; made by {maker}): {}",
        job.name,
        job.trigger,
        headline(&job.prompt, 200)
    )
}
