//! Counts how many of a list of commands need approval in each mode. None of them is run.
//!
//! ```sh
//! WSTACK_TEST_COMMANDS=list.json cargo e2e recorded:: -- --ignored --nocapture
//! ```
//!
//! The file holds `{"cwd": "/where/they/ran", "commands": ["ls", …]}`. That folder is mapped to a
//! scratch project.

use std::collections::BTreeMap;

use super::*;

const MODES: [(&str, &[&str]); 4] = [
    ("ask", &[]),
    ("accept-edits", &["--accept-edits"]),
    ("auto", &["--auto"]),
    ("plan", &["--mode", "plan"]),
];

#[test]
#[ignore = "it measures a list that `WSTACK_TEST_COMMANDS` names"]
fn count_the_commands_that_ask() {
    let file = std::env::var("WSTACK_TEST_COMMANDS").expect("WSTACK_TEST_COMMANDS names a file");
    let list: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let mut world = World::new();
    // The work between the commands is missing, so their repeats would look like a loop.
    world.configure(json!({ "plugins": { "loop-breaker": false } }));
    world.git("init -q -b work");
    world.git("commit -q --allow-empty -m start");
    run_no_command(&mut world);
    let project = world.project.to_string_lossy();
    let recorded = list["commands"].as_array().unwrap().iter();
    let commands: Vec<_> = recorded
        .map(|command| text(command).replace(text(&list["cwd"]), &project))
        .collect();

    for (mode, flags) in MODES {
        let mut by_verdict: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let mut position = 0;
        for some in commands.chunks(50) {
            let calls = some.iter().map(|command| bash(command)).collect();
            for result in results(&world, flags, calls) {
                by_verdict
                    .entry(verdict(&result))
                    .or_default()
                    .push(position);
                position += 1;
            }
        }
        assert_eq!(position, commands.len());
        for (verdict, positions) in by_verdict {
            println!(
                "{mode}: {} of {position} {verdict}: {positions:?}",
                positions.len()
            );
        }
    }
}

fn verdict(result: &str) -> &'static str {
    if result.starts_with(NOT_RUN) {
        "run"
    } else if result.contains(NEEDS_APPROVAL) {
        "ask"
    } else if result.contains("is read-only") {
        "are refused by the mode"
    } else if result.contains("blocked by") {
        "are blocked by a guard"
    } else {
        panic!("this result is no verdict: {result}")
    }
}
