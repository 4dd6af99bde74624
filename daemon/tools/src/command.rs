//! What `bash`, `exec` and `git` have in common.

mod denied_reads;
mod git_aliases;
mod inspection;
mod rehearsal;

use std::num::NonZeroU64;
use std::time::Duration;

use wstack_api::shell::Script;
use wstack_api::{
    Context, Effect, Error, Exit, Finished, Output, Plan, Process, ProjectPath, Result,
};

pub const KEPT_OUTPUT_BYTES: usize = 30_000;
const LONGEST_TIMEOUT_MS: u64 = 3_600_000;
const DEFAULT_TIMEOUT_MS: u64 = 600_000;
/// Linux allows 128 KiB for one argument.
const MAX_COMMAND_BYTES: usize = 120_000;

pub fn process(
    program: &str,
    arguments: &[impl AsRef<str>],
    timeout_ms: Option<NonZeroU64>,
) -> Process {
    bounded(
        Process::new(program, arguments.iter().map(AsRef::as_ref)),
        timeout_ms,
    )
}

pub fn bounded(mut process: Process, timeout_ms: Option<NonZeroU64>) -> Process {
    let timeout_ms = timeout_ms
        .map_or(DEFAULT_TIMEOUT_MS, NonZeroU64::get)
        .min(LONGEST_TIMEOUT_MS);
    (process.timeout, process.merge_output, process.keep_bytes) =
        (Duration::from_millis(timeout_ms), true, KEPT_OUTPUT_BYTES);
    process
}

pub fn script(text: &str, cx: &Context) -> Result<Script> {
    if text.len() > MAX_COMMAND_BYTES {
        return Err(Error::invalid(format!(
            "the command is longer than {MAX_COMMAND_BYTES} bytes"
        ))
        .hint("put long text in a file with `write`"));
    }
    Ok(Script::parse(text, cx.workspace()))
}

/// The plan for a script that the model wrote, with the files that its commands will get and what
/// its git aliases stand for. Fails if the script would show a file that a rule denies reading.
pub async fn plan<'a>(script: Script, cx: &Context) -> Result<Plan<'a>> {
    Ok(Plan::run(examine(script, cx).await?, cx.workspace()))
}

/// Does as [`plan`] for a script that will run outside the sandbox, where `/tmp` is the machine's.
/// What is run to examine it stays inside.
pub async fn plan_unconfined<'a>(script: Script, cx: &Context) -> Result<Plan<'a>> {
    let plan = Plan::run(examine(script, cx).await?, &cx.workspace().unconfined());
    Ok(plan.and(Effect::Unconfined))
}

async fn examine(script: Script, cx: &Context) -> Result<Script> {
    let mut script = rehearsal::foresee(script, cx).await?;
    git_aliases::expand(&mut script, cx).await?;
    denied_reads::refuse(&script, cx).await?;
    inspection::mark(&mut script, cx).await?;
    Ok(script)
}

/// Programs that run without a shell, for rules, guards and people to judge.
pub fn script_of(
    commands: &[Vec<String>],
    directory: &ProjectPath,
    cx: &Context,
) -> Result<Script> {
    script(
        &wstack_toolchain::as_shell_text(commands, directory.absolute(), cx.workspace())?,
        cx,
    )
}

pub fn ending(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exit status {code}"),
        Exit::Signal(signal) => format!("killed by signal {signal}"),
        _ => "interrupted; it may have had effects".into(),
    }
}

/// `longer` says how to get more time.
pub fn report(process: &Process, finished: &Finished, longer: &str, cx: &Context) -> Output {
    let text = finished.stdout.text();
    let ending = match finished.exit {
        Exit::Code(0) => {
            return if text.is_empty() {
                "[no output]".into()
            } else {
                text.into()
            };
        }
        Exit::TimedOut => format!("stopped after {:?}; {longer}", process.timeout),
        other => ending(other),
    };
    let given = || {
        process
            .args
            .iter()
            .chain(process.env.iter().map(|(_, value)| value))
    };
    let is_named = |name: &&str| text.contains(name) || given().any(|it| it.contains(name));
    let withheld: Vec<_> = cx.env().withheld().filter(is_named).collect();
    let withheld = (!withheld.is_empty()).then(|| {
        format!(
            "{} is set, but withheld from commands as a secret; the user can name it in `env.pass`",
            withheld.join(", ")
        )
    });
    Output::from(text)
        .with_note(ending)
        .with_note(withheld)
        .failed_if(true)
}
