//! The tests that a session has run, and how each command last ended.

use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::text::headline;
use wstack_api::shell::Command;
use wstack_api::{Context, Result, Store};

const RUNS: &str = "test-runs";
const MAX_RUNS: usize = 20;

pub struct TestRuns {
    store: Store,
    /// False once the store knows that every run is stale, which spares later edits a write.
    may_be_fresh: AtomicBool,
}

#[derive(Serialize, Deserialize)]
struct Run {
    command: String,
    result: String,
    is_stale: bool,
}

impl TestRuns {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            may_be_fresh: true.into(),
        }
    }

    /// Whether the call ran tests.
    pub async fn follow(&self, call: &AfterTool, cx: &Context) -> Result<bool> {
        let tests = Vec::from_iter(
            call.effects
                .commands()
                .filter(|it| !it.transparent && (call.tool == "test" || runs_tests(it))),
        );
        if tests.is_empty() || call.input["background"] == true {
            let edits = !call.is_error && call.effects.writes().next().is_some();
            if edits && self.may_be_fresh.swap(false, Ordering::Relaxed) {
                let outdate =
                    |runs: &mut Vec<Run>| Ok(runs.iter_mut().map(|it| it.is_stale = true).count());
                self.store.update(RUNS, outdate).await?;
            }
            return Ok(false);
        }
        let typed =
            |it: &&Command| Vec::from_iter(it.words.iter().map(|it| it.text.as_str())).join(" ");
        let command = match call.tool == "test" {
            // Its commands are full of options for reports.
            true => {
                Vec::from_iter(tests.iter().map(|it| runner_of(it))).join(", ")
                    + &selection(&call.input)
            }
            false => Vec::from_iter(tests.iter().map(typed)).join(" && "),
        };
        let command = cx.scrub(headline(&command, 200)).await;
        let run = Run {
            command,
            result: result(call, tests.len()).into(),
            is_stale: false,
        };
        self.may_be_fresh.store(true, Ordering::Relaxed);
        self.store
            .update(RUNS, |runs: &mut Vec<Run>| {
                runs.retain(|it| it.command != run.command);
                runs.drain(..runs.len().saturating_sub(MAX_RUNS - 1));
                runs.push(run);
                Ok(true)
            })
            .await
    }

    /// A list item for each.
    pub async fn lines(&self) -> Result<Vec<String>> {
        let line = |Run {
                        command,
                        result,
                        is_stale,
                    }| {
            let when = if is_stale { ", before later edits" } else { "" };
            format!("- {}: {result}{when}", super::page::code(&command))
        };
        Ok(self
            .store
            .get::<Vec<Run>>(RUNS)
            .await?
            .into_iter()
            .flatten()
            .map(line)
            .collect())
    }
}

/// In `cargo test | tail`, the call's status is not that of the tests.
fn result(call: &AfterTool, tests: usize) -> &'static str {
    let hides_status = |text: &str| {
        text.trim()
            .replace("&&", "")
            .replace(">&", "")
            .contains(['|', ';', '\n', '&', '!'])
    };
    let is_alone = call.effects.commands().filter(|it| !it.transparent).count() == tests;
    match call.is_error {
        _ if call.tool != "test" && call.effects.scripts().any(|it| hides_status(&it.text)) => {
            "run, but in a command that hides the result"
        }
        false => "passed",
        true if is_alone => "failed",
        true => "failed, or a command beside it did",
    }
}

fn runner_of(command: &Command) -> String {
    let verb = command
        .subcommand()
        .first()
        .filter(|it| it.text == "test")
        .map_or("", |_| " test");
    format!("{}{verb}", command.program().unwrap_or_default())
}

fn selection(input: &serde_json::Value) -> String {
    let given = ["files", "grep"]
        .into_iter()
        .filter(|it| !input[it].is_null());
    given.map(|it| format!(" ({it}: {})", input[it])).collect()
}

fn runs_tests(command: &Command) -> bool {
    const RUNNERS: [&str; 8] = [
        "vitest", "jest", "mocha", "pytest", "tox", "nox", "ctest", "unittest",
    ];
    let words = Vec::from_iter(command.arguments().iter().map(|it| it.text.as_str()));
    let operands = Vec::from_iter(
        words
            .iter()
            .copied()
            .filter(|it| !it.starts_with(['-', '+'])),
    );
    let names_tests = |word: &str| word == "test" || word.starts_with("test:");
    if words.iter().any(|it| {
        [
            "--help",
            "--version",
            "--no-run",
            "--list",
            "--collect-only",
        ]
        .contains(it)
    }) {
        return false;
    }
    match (command.program().unwrap_or_default(), &operands[..]) {
        (program, _) if RUNNERS.contains(&program) => true,
        ("node", _) => words.contains(&"--test"),
        ("cargo", ["nextest", "run", ..]) => true,
        ("npm" | "pnpm" | "yarn" | "bun" | "uv" | "poetry", ["run" | "exec", what, ..])
        | ("npx" | "bunx" | "pnpm" | "yarn" | "python" | "python3", [what, ..]) => {
            names_tests(what) || RUNNERS.contains(what)
        }
        (
            "npm" | "bun" | "deno" | "cargo" | "go" | "make" | "just" | "mvn" | "gradle" | "dotnet",
            [verb, ..],
        ) => names_tests(verb),
        _ => false,
    }
}
