//! The logs of a container or a systemd unit.

use std::io::Cursor;
use std::time::Duration;

use jiff::ZonedDateTime;
use wstack_api::shell::Script;
use wstack_api::{Context, Error, Exit, Output, Plan, Process, Result, blocking};
use wstack_toolchain::clip;

use super::tail::Query;
use super::{FOLLOW_TIME, WINDOW_LINES};
use crate::input;

const TIMEOUT: Duration = Duration::from_secs(120);
const KEPT_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Docker,
    System,
    User,
}

pub fn plan<'a>(service: &str, query: Query, stream: bool, cx: &Context) -> Result<Plan<'a>> {
    let (sources, name): (&[_], _) = match service.split_once(':') {
        Some(("docker", name)) => (&[Source::Docker], name),
        Some(("systemd", name)) => (&[Source::System], name),
        Some(("user", name)) => (&[Source::User], name),
        _ if service.ends_with(".service") => (&[Source::System], service),
        _ => (&[Source::Docker, Source::System], service),
    };
    if !input::operand("service", name)?
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "-_.@:\\".contains(it))
    {
        return Err(Error::invalid(format!(
            "`{}` is not the name of a container or a unit",
            clip(name)
        ))
        .hint("give one name; a file goes in `path`"));
    }
    let commands: Vec<_> = sources
        .iter()
        .map(|it| it.command(name, &query, stream))
        .collect();
    let is_installed = |it: &&Vec<String>| {
        which::which_in(&it[0], cx.env().get("PATH"), &cx.workspace().cwd).is_ok()
    };
    let usable: Vec<_> = commands.iter().filter(is_installed).cloned().collect();
    if usable.is_empty() {
        let programs = Vec::from_iter(commands.iter().map(|it| &*it[0])).join("` or `");
        return Err(
            Error::not_found(format!("found no `{programs}` on the session's PATH"))
                .hint("install it, or give the service's log file as `path`"),
        );
    }
    let (mut plan, mut texts) = (Plan::new(), Vec::new());
    for command in &usable {
        let mut script = Script::of_arguments(command, cx.workspace());
        script.only_inspects = true;
        texts.push(script.text.clone());
        plan.effects
            .extend(Plan::run(script, cx.workspace()).effects);
    }
    let name = name.to_owned();
    Ok(plan.about(texts.join(" || ")).then(async move |cx| {
        let mut problems = Vec::new();
        for command in usable {
            match fetch(&command, stream, &cx).await? {
                Ok(log) => return show(log, query, stream).await,
                Err(problem) => problems.push(format!("{}: {problem}", command[0])),
            }
        }
        Err(
            Error::not_found(format!("got no logs of `{name}`\n{}", problems.join("\n"))).hint(
                "check `since`, and the name with `docker ps --all` or `systemctl list-units`",
            ),
        )
    }))
}

impl Source {
    fn command(self, name: &str, query: &Query, stream: bool) -> Vec<String> {
        // One more than is shown tells whether there are earlier ones.
        let lines = if query.filter.is_some() {
            WINDOW_LINES
        } else {
            query.lines
        } + 1;
        let hours = query.age.map(|it| it.as_hours());
        let words = match self {
            Self::Docker => [
                Some("docker logs --timestamps".into()),
                Some(format!("--tail={lines}")),
                hours.map(|it| format!("--since={it}h")),
                stream.then(|| "--follow".into()),
                Some(name.into()),
            ],
            Self::System | Self::User => [
                Some("journalctl --no-pager --quiet --output=short-iso".into()),
                Some(format!("--lines={lines}")),
                hours.map(|it| format!("--since=-{it}h")),
                stream.then(|| "--follow".into()),
                Some(format!(
                    "--{}={name}",
                    if self == Self::User {
                        "user-unit"
                    } else {
                        "unit"
                    }
                )),
            ],
        };
        words
            .iter()
            .flatten()
            .flat_map(|it| it.split(' '))
            .map(String::from)
            .collect()
    }
}

/// The log, or why this source has none.
async fn fetch(command: &[String], stream: bool, cx: &Context) -> Result<Result<String, String>> {
    let mut process = Process::new(&command[0], &command[1..]);
    // Docker passes on a container's standard error as its own.
    (process.merge_output, process.keep_bytes) = (true, KEPT_BYTES);
    process.timeout = if stream { FOLLOW_TIME } else { TIMEOUT };
    let finished = cx.run(process).await?;
    let log = finished.stdout.text();
    Ok(match finished.exit {
        Exit::Cancelled => return Err(Error::cancelled("reading the log was interrupted")),
        Exit::TimedOut if !stream => Err(format!("no answer within {} seconds", TIMEOUT.as_secs())),
        // It says the same of a unit that is quiet and of one that does not exist.
        Exit::Code(0) | Exit::TimedOut if log.trim().is_empty() && command[0] == "journalctl" => {
            Err("no entries that this user may read".into())
        }
        Exit::Code(0) | Exit::TimedOut => Ok(log),
        _ => Err(clip(
            log.trim_end()
                .lines()
                .last()
                .unwrap_or("it failed without a word"),
        )),
    })
}

async fn show(log: String, query: Query, stream: bool) -> Result<Output> {
    blocking(move || {
        let tail = Query { age: None, ..query }.tail(
            Cursor::new(&log),
            0..log.len() as u64,
            &ZonedDateTime::now(),
        );
        let followed =
            stream.then(|| format!("followed for up to {} seconds", FOLLOW_TIME.as_secs()));
        Ok(tail
            .map_err(Error::failed)?
            .into_output()
            .with_note(followed))
    })
    .await
}
