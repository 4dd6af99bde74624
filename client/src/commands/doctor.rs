//! `wstack doctor` checks what a turn needs, and says how to mend what is wrong. It calls no model
//! and changes no setting.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::Value;
use wstack_protocol::methods::{
    CheckPlugins, CheckSandbox, ChooseModel, GetConfig, GetHealth, GetTrust, ListJobs, ListKeys,
    SandboxState,
};
use wstack_protocol::{Error, Outcome, Result, VERSION};

use super::Context;
use crate::connection::Connection;
use crate::output::{self, BOLD, CYAN, GREEN, PLAIN, RED, Stream, YELLOW};
use crate::{launch, service};

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    message: String,
    /// What wstack does until the problem is mended.
    #[serde(skip_serializing_if = "Option::is_none")]
    meanwhile: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
    /// The shell commands that carry out the fix.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    commands: Vec<String>,
}

impl Check {
    fn new(name: &str, status: Status, message: String) -> Self {
        Self {
            name: name.into(),
            status,
            message,
            meanwhile: None,
            fix: None,
            commands: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

/// The checks that have been made, in their order.
#[derive(Default)]
struct Checks(Vec<Check>);

pub(super) async fn run(cx: &Context) -> Result<ExitCode> {
    let mut checks = Checks::default();
    if let Some(connection) = checks.daemon(cx).await
        && let Some(config) = checks.config(&connection, cx).await?
    {
        checks.keys(&connection, cx).await?;
        checks.sandbox(&connection, &config).await;
        checks.plugins(&connection, cx).await?;
        checks.jobs(&connection, cx).await;
    }
    let Checks(checks) = checks;
    cx.report(&checks, |checks| print(checks))?;
    let has_failed = checks.iter().any(|check| check.status == Status::Failed);
    Ok(super::failure_if(has_failed))
}

impl Checks {
    fn pass(&mut self, name: &str, message: impl Into<String>) {
        self.0.push(Check::new(name, Status::Ok, message.into()));
    }

    fn warn(&mut self, name: &str, error: Error) {
        self.add_problem(name, Status::Warning, error);
    }

    fn fail(&mut self, name: &str, error: Error) {
        self.add_problem(name, Status::Failed, error);
    }

    fn add_problem(&mut self, name: &str, status: Status, error: Error) {
        self.0.push(Check {
            fix: error.hint,
            ..Check::new(name, status, error.message)
        });
    }

    /// Returns the value, or notes the error as a failed check.
    fn unless_failed<T>(&mut self, name: &str, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(name, error)).ok()
    }

    async fn daemon(&mut self, cx: &Context) -> Option<Connection> {
        let connection = self.unless_failed("daemon", launch::connect(&cx.home).await)?;
        let hello = self.unless_failed("daemon", connection.initialize().await)?;
        if hello.outdated || hello.version != VERSION {
            let problem = Error::failed(format!(
                "the running daemon ({}) is not the installed one ({VERSION})",
                hello.version
            ));
            self.warn("daemon", problem.hint("run `wstack daemon restart`"));
        } else {
            let home = cx.home.path().display();
            self.pass("daemon", format!("{VERSION}, pid {}, in {home}", hello.pid));
        }
        Some(connection)
    }

    /// Returns the config if it loads. If not, every other check would only say the same.
    async fn config(&mut self, connection: &Connection, cx: &Context) -> Result<Option<Value>> {
        let report = connection.call(GetConfig { cwd: cx.cwd()? }).await;
        let Some(report) = self.unless_failed("config", report) else {
            return Ok(None);
        };
        if report.warnings.is_empty() {
            let files: Vec<_> = report
                .files
                .iter()
                .map(|file| file.to_string_lossy())
                .collect();
            if files.is_empty() {
                self.pass("config", "the defaults");
            } else {
                self.pass("config", files.join(", "));
            }
        }
        for warning in report.warnings {
            self.warn("config", Error::config(warning));
        }
        let trust = connection.call(GetTrust { cwd: cx.cwd()? }).await;
        if let Some(trust) = self.unless_failed("trust", trust) {
            let state = if trust.trusted {
                "trusted"
            } else {
                "not trusted, so its own programs ask first"
            };
            self.pass("project", format!("{}, {state}", trust.project.display()));
        }
        Ok(Some(report.config))
    }

    async fn keys(&mut self, connection: &Connection, cx: &Context) -> Result<()> {
        let choose = ChooseModel {
            cwd: cx.cwd()?,
            env: cx.env(),
            model: None,
        };
        if let Some(chosen) = self.unless_failed("model", connection.call(choose).await) {
            let model = chosen.model;
            self.pass(
                "model",
                format!("{model}; no request was sent to try its key"),
            );
        }
        if let Some(keys) = self.unless_failed("keys", connection.call(ListKeys {}).await) {
            let names: Vec<_> = keys.into_iter().map(|key| key.variable).collect();
            if names.is_empty() {
                self.pass("keys", "none is stored");
            } else {
                self.pass("keys", format!("stored: {}", names.join(", ")));
            }
        }
        Ok(())
    }

    /// Tries out a sandbox. To lack one is a fault only if config asks for what is lacking.
    async fn sandbox(&mut self, connection: &Connection, config: &Value) {
        let report = match connection.call(CheckSandbox {}).await {
            Ok(report) => report,
            Err(error) => return self.warn("sandbox", error),
        };
        let Some(problem) = report.problem else {
            return self.pass("sandbox", "is whole, and passed its probe");
        };
        let is_weak = report.state == SandboxState::Weak;
        let meanwhile = if is_weak {
            "`--auto` asks about commands, and `--sandbox` only limits writing and sockets"
        } else {
            "`--auto` asks about commands, and `--sandbox` is refused"
        };
        let is_asked_for = config["auto"] == true || config["sandbox"] == true && !is_weak;
        let status = if is_asked_for {
            Status::Failed
        } else {
            Status::Warning
        };
        self.0.push(Check {
            meanwhile: Some(meanwhile),
            fix: problem.hint,
            commands: report.commands,
            ..Check::new("sandbox", status, problem.message)
        });
    }

    async fn plugins(&mut self, connection: &Connection, cx: &Context) -> Result<()> {
        let get = GetHealth {
            cwd: cx.cwd()?,
            env: Some(cx.env()),
        };
        let plugins = connection.call(get).await;
        let plugins = self.unless_failed("plugins", plugins).unwrap_or_default();
        let healthy = plugins.iter().filter(|plugin| plugin.ok).count();
        self.pass(
            "plugins",
            format!("{healthy} of {} are healthy", plugins.len()),
        );
        for plugin in plugins.into_iter().filter(|plugin| !plugin.ok) {
            let name = &plugin.name;
            let fix = format!("remove the cause, then run `wstack plugins reload {name}`");
            self.fail(name, Error::failed(plugin.message).hint(fix));
        }

        let check = CheckPlugins {
            cwd: cx.cwd()?,
            env: cx.env(),
        };
        let needs = connection.call(check).await;
        for need in self.unless_failed("programs", needs).unwrap_or_default() {
            match need.problem {
                Some(problem) if need.optional => self.warn(&need.plugin, problem),
                Some(problem) => self.fail(&need.plugin, problem),
                None => self.pass(&need.plugin, need.found.unwrap_or_default()),
            }
        }
        Ok(())
    }

    async fn jobs(&mut self, connection: &Connection, cx: &Context) {
        let jobs = connection.call(ListJobs { cwd: None }).await;
        let jobs = self.unless_failed("jobs", jobs).unwrap_or_default();
        if !jobs.is_empty() && !service::starts_at_login(&cx.home) {
            let problem =
                Error::failed("after a reboot, no job runs until a command starts the daemon");
            self.warn("jobs", problem.hint("run `wstack daemon install`"));
        }
        for job in jobs {
            let outcome = job.last_run.and_then(|run| run.outcome);
            let problem = match (job.problem, outcome) {
                (Some(problem), _) => problem,
                (None, None | Some(Outcome::Completed)) => continue,
                (None, Some(_)) => "its last run did not complete".into(),
            };
            let name = job.name;
            let fix = format!("see `wstack cron runs {name}` in {}", job.project.display());
            self.warn(
                "jobs",
                Error::failed(format!("{name}: {problem}")).hint(fix),
            );
        }
    }
}

fn print(checks: &[Check]) {
    let out = Stream::Out;
    let width = checks
        .iter()
        .map(|check| check.name.len())
        .max()
        .unwrap_or(0);
    for check in checks {
        match check.status {
            Status::Ok => out.write(GREEN, "✓"),
            Status::Warning => out.write(YELLOW, "!"),
            Status::Failed => out.write(RED, "✗"),
        }
        out.write(BOLD, &format!(" {:width$}  ", check.name));
        out.line(PLAIN, &check.message);
        let margin = " ".repeat(width + 4);
        if let Some(meanwhile) = check.meanwhile {
            out.line(PLAIN, format!("{margin}meanwhile, {meanwhile}"));
        }
        if let Some(fix) = &check.fix {
            out.line(CYAN, format!("{margin}fix: {fix}"));
        }
        for command in &check.commands {
            out.line(PLAIN, format!("{margin}  {command}"));
        }
    }
    if checks.iter().all(|check| check.status == Status::Ok) {
        output::note("All is well.");
    }
}
