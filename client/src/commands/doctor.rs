//! Checks what a turn needs, and says how to mend what is wrong. It calls no model and changes no
//! setting.

use std::process::ExitCode;

use serde::Serialize;
use wstack_protocol::methods::{
    CheckPlugins, ChooseModel, GetConfig, GetHealth, GetTrust, ListJobs, ListKeys,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Default)]
struct Checks(Vec<Check>);

pub(super) async fn run(cx: &Context) -> Result<ExitCode> {
    let mut checks = Checks::default();
    if let Some(connection) = checks.daemon(cx).await
        && checks.config(&connection, cx).await?
    {
        checks.keys(&connection, cx).await?;
        checks.plugins(&connection, cx).await?;
        checks.jobs(&connection, cx).await;
    }
    cx.report(&checks.0, |all| print(all))?;
    Ok(u8::from(checks.0.iter().any(|it| it.status == Status::Failed)).into())
}

impl Checks {
    fn pass(&mut self, name: &str, message: impl Into<String>) {
        self.0.push(Check {
            name: name.into(),
            status: Status::Ok,
            message: message.into(),
            fix: None,
        });
    }

    fn fault(&mut self, name: &str, status: Status, error: Error) {
        self.0.push(Check {
            name: name.into(),
            status,
            message: error.message,
            fix: error.hint,
        });
    }

    fn unless_failed<T>(&mut self, name: &str, outcome: Result<T>) -> Option<T> {
        outcome
            .map_err(|error| self.fault(name, Status::Failed, error))
            .ok()
    }

    async fn daemon(&mut self, cx: &Context) -> Option<Connection> {
        let reached = async {
            let connection = launch::connect(&cx.home).await?;
            Ok((connection.initialize().await?, connection))
        };
        let (hello, connection) = self.unless_failed("daemon", reached.await)?;
        if hello.outdated || hello.version != VERSION {
            let problem = format!(
                "the running daemon ({}) is not the installed one ({VERSION})",
                hello.version
            );
            self.fault(
                "daemon",
                Status::Warning,
                Error::failed(problem).hint("run `wstack daemon restart`"),
            );
        } else {
            self.pass(
                "daemon",
                format!(
                    "{VERSION}, pid {}, in {}",
                    hello.pid,
                    cx.home.path().display()
                ),
            );
        }
        Some(connection)
    }

    /// False if it does not load, and so every other check would only say the same.
    async fn config(&mut self, connection: &Connection, cx: &Context) -> Result<bool> {
        let Some(report) = self.unless_failed(
            "config",
            connection.call(GetConfig { cwd: cx.cwd()? }).await,
        ) else {
            return Ok(false);
        };
        let files: Vec<_> = report
            .files
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        if report.warnings.is_empty() {
            self.pass(
                "config",
                if files.is_empty() {
                    "the defaults".into()
                } else {
                    files.join(", ")
                },
            );
        }
        for warning in report.warnings {
            self.fault("config", Status::Warning, Error::config(warning));
        }
        if let Some(trust) =
            self.unless_failed("trust", connection.call(GetTrust { cwd: cx.cwd()? }).await)
        {
            let state = if trust.trusted {
                "trusted"
            } else {
                "not trusted, so its own programs ask first"
            };
            self.pass("project", format!("{}, {state}", trust.project.display()));
        }
        Ok(true)
    }

    async fn keys(&mut self, connection: &Connection, cx: &Context) -> Result<()> {
        let choose = ChooseModel {
            cwd: cx.cwd()?,
            env: cx.env(),
            model: None,
        };
        if let Some(chosen) = self.unless_failed("model", connection.call(choose).await) {
            self.pass(
                "model",
                format!("{}; no request was sent to try its key", chosen.model),
            );
        }
        if let Some(keys) = self.unless_failed("keys", connection.call(ListKeys {}).await) {
            let names: Vec<_> = keys.into_iter().map(|key| key.variable).collect();
            self.pass(
                "keys",
                if names.is_empty() {
                    "none is stored".into()
                } else {
                    format!("stored: {}", names.join(", "))
                },
            );
        }
        Ok(())
    }

    async fn plugins(&mut self, connection: &Connection, cx: &Context) -> Result<()> {
        let health = connection
            .call(GetHealth {
                cwd: cx.cwd()?,
                env: Some(cx.env()),
            })
            .await;
        let (healthy, unhealthy): (Vec<_>, _) = self
            .unless_failed("plugins", health)
            .into_iter()
            .flatten()
            .partition(|it| it.ok);
        self.pass(
            "plugins",
            format!(
                "{} of {} are healthy",
                healthy.len(),
                healthy.len() + unhealthy.len()
            ),
        );
        for plugin in unhealthy {
            let fix = format!(
                "remove the cause, then run `wstack plugins reload {}`",
                plugin.name
            );
            self.fault(
                &plugin.name,
                Status::Failed,
                Error::failed(plugin.message).hint(fix),
            );
        }
        let needs = connection
            .call(CheckPlugins {
                cwd: cx.cwd()?,
                env: cx.env(),
            })
            .await;
        for need in self.unless_failed("programs", needs).into_iter().flatten() {
            match need.problem {
                Some(problem) => self.fault(
                    &need.plugin,
                    if need.optional {
                        Status::Warning
                    } else {
                        Status::Failed
                    },
                    problem,
                ),
                None => self.pass(&need.plugin, need.found.unwrap_or_default()),
            }
        }
        Ok(())
    }

    async fn jobs(&mut self, connection: &Connection, cx: &Context) {
        let jobs = self
            .unless_failed("jobs", connection.call(ListJobs { cwd: None }).await)
            .unwrap_or_default();
        if !jobs.is_empty() && !service::starts_at_login(&cx.home) {
            let problem =
                Error::failed("after a reboot, no job runs until a command starts the daemon");
            self.fault(
                "jobs",
                Status::Warning,
                problem.hint("run `wstack daemon install`"),
            );
        }
        for job in jobs {
            let has_failed = job
                .last_run
                .and_then(|run| run.outcome)
                .is_some_and(|it| it != Outcome::Completed);
            if let Some(problem) = job
                .problem
                .or(has_failed.then(|| "its last run did not complete".into()))
            {
                let fix = format!(
                    "see `wstack cron runs {}` in {}",
                    job.name,
                    job.project.display()
                );
                self.fault(
                    "jobs",
                    Status::Warning,
                    Error::failed(format!("{}: {problem}", job.name)).hint(fix),
                );
            }
        }
    }
}

fn print(checks: &[Check]) {
    let width = checks.iter().map(|it| it.name.len()).max().unwrap_or(0);
    for Check {
        name,
        status,
        message,
        fix,
    } in checks
    {
        let (style, mark) = match status {
            Status::Ok => (GREEN, "✓"),
            Status::Warning => (YELLOW, "!"),
            Status::Failed => (RED, "✗"),
        };
        Stream::Out.write(style, mark);
        Stream::Out.write(BOLD, &format!(" {name:width$}  "));
        Stream::Out.line(PLAIN, message);
        fix.iter()
            .for_each(|fix| Stream::Out.line(CYAN, format!("  {:width$}  fix: {fix}", "")));
    }
    if checks.iter().all(|it| it.status == Status::Ok) {
        output::note("All is well.");
    }
}
