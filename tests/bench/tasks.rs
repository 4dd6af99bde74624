//! What landing and listing many tasks costs.

#[allow(unused, reason = "the tests use the rest of it")]
#[path = "../tasks/crew.rs"]
mod crew;

use std::time::Instant;

use self::crew::Crew;
use crate::support::*;
use crate::{figure, report};

const LANDED_TASKS: usize = 20;
const LISTED_TASKS: usize = 100;
const ROUNDS: usize = 21;

pub fn run() {
    land(&[], "`land --ready`");
    land(&["--land"], "`--land`");
    list();
}

/// Counts the queue's runs of `verify`. Each task also runs it once, at the end of its own turn.
fn land(flags: &[&str], how: &str) {
    let crew = Crew::new();
    let log = crew.home.join("../runs");
    // Only the queue's checkout has a detached head. Without a sandbox, it can write to the log.
    let verify = format!("git symbolic-ref -q HEAD || echo >> {}", log.display());
    let flags = [flags, &["--yolo", "--verify", &verify]].concat();
    let names = hand_out(&crew, LANDED_TASKS, &flags);
    let names = Vec::from_iter(names.iter().map(String::as_str));
    crew.wstack(&[&["wait"], &names[..]].concat()).ok();
    let began = Instant::now();
    crew.wstack(&["land", "--ready"]).ok();
    let took = began.elapsed();

    assert_eq!(crew.subjects().len(), 1 + LANDED_TASKS);
    let runs = std::fs::read_to_string(log).unwrap().lines().count();
    figure(
        &format!("{LANDED_TASKS} green tasks, {how}: runs of `verify`"),
        runs as f64,
        "",
    );
    if !flags.contains(&"--land") {
        report("  the whole command, once", vec![took]);
    }
}

fn list() {
    let crew = Crew::new();
    for number in 0..200 {
        crew.write(&format!("src/{}/{number}.txt", number % 10), "text\n");
    }
    crew.commit("Add files");
    let names = hand_out(&crew, LISTED_TASKS, &["--verify", "true"]);
    for name in &names {
        crew.settled(name);
    }
    let time = |_| {
        let began = Instant::now();
        let output = crew.command(&["status", "--json"]).output().unwrap();
        let took = began.elapsed();
        let all: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            all.iter().filter(|info| info["state"] == "ready").count(),
            LISTED_TASKS
        );
        took
    };
    let what = format!("`status` with {LISTED_TASKS} ready tasks of 200 files");
    report(&what, (0..ROUNDS).map(time).collect());
    crew.wstack(&["daemon", "restart"]).ok();
    report("  the first after a restart, once", vec![time(0)]);
}

/// Hands out tasks that each add a file, and returns their names.
fn hand_out(crew: &Crew, count: usize, flags: &[&str]) -> Vec<String> {
    let names = Vec::from_iter((0..count).map(|number| format!("t{number}")));
    for name in &names {
        crew.hand_out(
            name,
            &format!("{name}\nrun: echo {name} > {name}.txt"),
            flags,
        );
    }
    names
}
