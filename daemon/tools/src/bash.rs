mod jobs;
mod jobs_tool;

use std::num::NonZeroU64;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::hooks::{AfterTool, Checkup};
use wstack_api::{
    Access, Context, Exposure, Hook, Host, InstalledPrograms, Nothing, Output, Plan, Plugin,
    Presentation, Process, Registry, Result, Tool, Verdict, find_bash,
};

pub use self::jobs::BackgroundJobs;
use crate::command;

pub struct Shell {
    /// The daemon's, because an idle session leaves memory.
    jobs: Arc<BackgroundJobs>,
}

impl Plugin for Shell {
    const NAME: &str = "shell";
    type Config = Nothing;

    fn start(_: Nothing, host: &Host) -> Result<Self> {
        Ok(Self {
            jobs: host.daemon_shared(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<Bash>()
            .tool::<jobs_tool::Jobs>()
            .hook::<AfterTool>()
            .hook::<Checkup>();
    }
}

/// Runs a shell command. Returns its output, and its exit status unless that is 0. Long output
/// loses its middle.
#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: String,
    /// Ten minutes by default, an hour at most.
    timeout_ms: Option<NonZeroU64>,
    /// Return at once and leave it running, as for a server.
    background: Option<bool>,
    /// Only for what a sandbox has blocked. Asks the user.
    outside_sandbox: Option<bool>,
}

impl Tool<Bash> for Shell {
    const NAME: &str = "bash";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = Access::CONFIRM;
    const EXPOSURE: Exposure = Exposure::Essential;

    async fn prepare(
        &self,
        Bash {
            command,
            timeout_ms,
            background,
            outside_sandbox,
        }: Bash,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let script = command::script(&command, cx)?;
        let (plan, process) = if outside_sandbox == Some(true) && cx.is_sandboxed() {
            let plan = command::plan_unconfined(script, cx).await?;
            (plan, unconfined_bash(&command, cx)?)
        } else {
            let plan = command::plan(script, cx).await?;
            (plan, Process::bash(&command, cx.env())?)
        };
        let process = command::bounded(process, timeout_ms);
        if background != Some(true) {
            return Ok(plan.then(async move |cx| {
                let finished = cx.run(process.clone()).await?;
                Ok(command::report(
                    &process,
                    &finished,
                    "`timeout_ms` allows longer",
                    &cx,
                ))
            }));
        }
        self.jobs.check_room(cx.session_id())?;
        let shown = cx.scrub(command).await;
        Ok(plan.then(async move |cx| {
            let network = cx.sandbox_network().filter(|_| !process.is_unconfined);
            let has_own_ports = network.is_some_and(|network| network.has_own_loopback());
            let started = cx.start(process)?;
            let limit = timeout_ms.map(|ms| std::time::Duration::from_millis(ms.get()));
            let id = self.jobs.adopt(cx.session_id(), shown, started, limit);
            let next = format!(
                r#"the tool `bash_jobs` takes {{"action": "read", "id": {id}}}, or "stop""#
            );
            let ports = has_own_ports.then(|| {
                let session = cx.session_id();
                format!(
                    "its ports are private to the sandbox. Commands, `fetch` and the browser reach \
                     them at `localhost`; the user needs `wstack forward {session} PORT`"
                )
            });
            let output = Output::from(format!("Started job {id}."));
            Ok(output.with_note(next).with_note(ports))
        }))
    }
}

/// Returns the process for a command outside the sandbox. The person approves the command, and not
/// a `bash` that the project has on the `PATH`.
fn unconfined_bash(command: &str, cx: &Context) -> Result<Process> {
    let installed = InstalledPrograms::apart_from(&cx.workspace().root, cx.env());
    let env = cx.env().clone().with_search_path(installed.search_path());
    let mut process = Process::bash(command, &env)?;
    process.is_unconfined = true;
    Ok(process)
}

/// Only Windows can be without a shell.
impl Hook<Checkup> for Shell {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        let found = || find_bash(cx.env()).map(|path| path.display().to_string());
        Ok(cfg!(windows).then(found).into_iter().collect())
    }
}

/// A model that does not know of a server's crash goes on testing against it.
impl Hook<AfterTool> for Shell {
    async fn on(&self, _: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let news: Vec<_> = self
            .jobs
            .of(cx.session_id())
            .iter()
            .filter_map(|job| job.news())
            .collect();
        Ok(if news.is_empty() {
            Verdict::Continue
        } else {
            Verdict::Note(news.join("\n"))
        })
    }
}
