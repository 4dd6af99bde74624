//! One task for each package of a call: stated in a plan, run in turn, and reported together.

use std::time::Duration;

use wstack_api::{Context, Error, ErrorKind, Output, Plan, Result};
use wstack_toolchain::{Package, Task, Toolchain};

use super::scope::Target;
use crate::walk::{self, Listing};

/// For each program. Only one that hangs should meet it.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MAX_ENTRIES: usize = 100;
const MIN_ENTRIES_A_PACKAGE: usize = 10;

pub struct Jobs<T> {
    jobs: Vec<(Package, Result<Task<T>>)>,
    timeout: Duration,
    timeout_hint: &'static str,
}

pub struct Outcome<T> {
    /// The program, or the language if none could be chosen.
    pub label: String,
    /// From the session's directory.
    pub directory: String,
    pub result: Result<T>,
}

/// What is said about one package.
#[derive(Default)]
pub struct Section {
    pub summary: String,
    /// Most important first. The last may be left out.
    pub entries: Vec<String>,
    pub failed: bool,
}

impl<T> Jobs<T> {
    /// A package whose task cannot be made is reported with the others. If none can, the call is
    /// refused.
    pub fn new(
        targets: &[Target],
        cx: &Context,
        task: impl Fn(&Toolchain<'_>, &Target) -> Result<Task<T>>,
    ) -> Result<Self> {
        let job = |it: &Target| {
            (
                it.package.clone(),
                task(&Toolchain::new(cx, it.package.clone(), DEFAULT_TIMEOUT), it),
            )
        };
        let jobs: Vec<_> = targets.iter().map(job).collect();
        let refusals: Vec<_> = jobs
            .iter()
            .filter_map(|(package, task)| Some((package, task.as_ref().err()?)))
            .collect();
        match refusals[..] {
            _ if refusals.len() < jobs.len() => {}
            [(_, only)] => return Err(only.clone()),
            _ => {
                let describe = |(package, error): &(&Package, &Error)| {
                    format!(
                        "{}: {error}",
                        heading(
                            package.language.name(),
                            &walk::shown(&package.directory, cx)
                        )
                    )
                };
                return Err(Error::failed(
                    Vec::from_iter(refusals.iter().map(describe)).join("\n"),
                ));
            }
        }
        Ok(Self {
            jobs,
            timeout: DEFAULT_TIMEOUT,
            timeout_hint: "run it with `bash` and `background`",
        })
    }

    pub fn within(self, timeout: Duration, timeout_hint: &'static str) -> Self {
        Self {
            timeout,
            timeout_hint,
            ..self
        }
    }

    /// Adds every command to the plan. `inspects` says that they are not meant to change anything,
    /// which can be relied on only where the programs and their config are trusted.
    pub fn state<'a>(&self, plan: Plan<'a>, inspects: bool, cx: &Context) -> Plan<'a> {
        let (mut plan, mut texts) = (plan, Vec::new());
        for command in self
            .jobs
            .iter()
            .flat_map(|(_, task)| task)
            .flat_map(Task::commands)
        {
            let mut script = command.script(cx.workspace());
            script.only_inspects = inspects && cx.is_trusted();
            texts.push(script.text.clone());
            plan.effects
                .extend(Plan::run(script, cx.workspace()).effects);
        }
        plan.about(texts.join("; "))
    }

    /// Only for a plan that asks while the project is untrusted.
    pub async fn run(self, cx: &Context) -> Result<Vec<Outcome<T>>> {
        let mut outcomes = Vec::new();
        for (package, task) in self.jobs {
            let label = task
                .as_ref()
                .map_or(package.language.name(), |it| &it.label)
                .to_owned();
            let directory = walk::shown(&package.directory, cx);
            let result = match task {
                Ok(task) => {
                    Toolchain::new(cx, package, self.timeout)
                        .approved()
                        .perform(task)
                        .await
                }
                Err(error) => Err(error),
            };
            let result = match result {
                Err(error) if error.kind == ErrorKind::Cancelled => return Err(error),
                Err(error) if error.kind == ErrorKind::Limit => Err(error.hint(self.timeout_hint)),
                result => result,
            };
            outcomes.push(Outcome {
                label,
                directory,
                result,
            });
        }
        Ok(outcomes)
    }
}

/// Takes out the packages for which `choose` finds no program, and returns a note that names them.
///
/// If that is all of them, they stay, so that the call is refused with the reason.
pub fn pass_over<T>(
    targets: &mut Vec<Target>,
    cx: &Context,
    choose: impl Fn(&Toolchain<'_>) -> Result<T>,
) -> Option<String> {
    let problem = |target: &Target| {
        choose(&Toolchain::new(cx, target.package.clone(), DEFAULT_TIMEOUT)).err()
    };
    if targets.iter().all(|target| problem(target).is_some()) {
        return None;
    }
    let mut notes = Vec::new();
    targets.retain(|target| {
        let Some(error) = problem(target) else {
            return true;
        };
        notes.push(format!(
            "`{}` was passed over: {}",
            walk::shown(&target.package.directory, cx),
            error.message
        ));
        false
    });
    (!notes.is_empty()).then(|| notes.join("; "))
}

/// How a tool words what its packages have in common.
pub struct Wording {
    /// Such as `not checked`.
    pub not_done: &'static str,
    /// How to get entries that were left out.
    pub more: &'static str,
}

pub fn report<T>(
    outcomes: Vec<Outcome<T>>,
    wording: &Wording,
    cx: &Context,
    section: impl Fn(T) -> Section,
) -> Output {
    let room = (MAX_ENTRIES / outcomes.len().max(1)).max(MIN_ENTRIES_A_PACKAGE);
    let (mut parts, mut failed, mut broke) = (Vec::new(), false, false);
    for Outcome {
        label,
        directory,
        result,
    } in outcomes
    {
        broke |= result.is_err();
        let section = result.map_or_else(
            |error| Section {
                summary: format!("{}: {error}", wording.not_done),
                ..Section::default()
            },
            &section,
        );
        let mut listing = Listing::new(room);
        listing.add_uncounted(&format!(
            "{}: {}",
            heading(&label, &directory),
            section.summary
        ));
        section
            .entries
            .into_iter()
            .for_each(|entry| listing.add(|| entry));
        if listing.left_out > 0 {
            listing.add_uncounted(&format!(
                "[{} more left out; {}]",
                listing.left_out, wording.more
            ));
        }
        failed |= section.failed;
        parts.push(listing.text);
    }
    let text = parts.join("\n");
    let withheld: Vec<_> = cx
        .env()
        .withheld()
        .filter(|name| text.contains(name))
        .collect();
    let withheld = (!withheld.is_empty()).then(|| {
        format!(
            "{} is withheld from commands as a secret; the user can name it in `env.pass`",
            withheld.join(", ")
        )
    });
    Output::from(text.trim_end())
        .with_note(withheld)
        .failed_if(failed || broke)
}

fn heading(label: &str, directory: &str) -> String {
    if directory == "." {
        label.into()
    } else {
        format!("{label} in {directory}")
    }
}
