//! Making a session's sandbox, and taking a step in it.

use std::time::{Duration, Instant};

use crate::support::World;
use crate::{figure, median, report};

const LAUNCHES: usize = 21;
const SIBLINGS: usize = 100;
const STEPS: usize = 100;
/// What a developer's home has that the sandbox must hide or overlay.
const IN_HOME: [&str; 10] = [
    ".ssh/config",
    ".aws/config",
    ".gnupg/pubring.kbx",
    ".config/gh/hosts.yml",
    ".docker/config.json",
    ".claude/settings.json",
    ".cache/pip/file",
    ".cargo/registry/file",
    ".npm/file",
    "go/pkg/mod/file",
];

pub fn run() {
    let world = World::new();
    for file in IN_HOME {
        world.write(&format!("../user/{file}"), "");
    }
    world.git("init -q");
    world.git("commit -qm start --allow-empty");
    world.daemon();

    let mut plain = Vec::new();
    let mut sandboxed = Vec::new();
    for _ in 0..LAUNCHES {
        plain.push(launch(&world, "--yolo"));
        sandboxed.push(launch(&world, "--auto"));
    }
    let making = median(sandboxed).saturating_sub(median(plain));
    figure(
        "making and probing a session's sandbox",
        making.as_secs_f64() * 1e3,
        "ms",
    );

    report("shell step, --yolo", steps(&world, &["--yolo"]));
    report("shell step, --auto", steps(&world, &["--auto"]));
    report(
        "shell step, --auto in a worktree",
        steps(&world, &["--auto", "--worktree"]),
    );

    for number in 0..SIBLINGS {
        world.git(&format!("worktree add -q ../{number} -b wstack/{number}"));
    }
    report(
        &format!("shell step, --auto in a worktree beside {SIBLINGS} others"),
        steps(&world, &["--auto", "--worktree"]),
    );
}

/// Returns the time from the launch of a new session to its first request.
fn launch(world: &World, flag: &str) -> Duration {
    world.model.says("ok");
    let began = Instant::now();
    world.run(&[flag], "go").ok();
    world.model.last_request().arrived - began
}

/// Returns the time from each reply to the next request.
fn steps(world: &World, flags: &[&str]) -> Vec<Duration> {
    let earlier = world.model.requests().len();
    for step in 0..STEPS {
        world.model.runs(&format!("echo {step}"));
    }
    world.model.says("ok");
    world.run(flags, "go").ok();
    let requests = world.model.requests().split_off(earlier);
    let pairs = requests.array_windows();
    pairs
        .map(|[reply, next]| next.arrived - reply.answered)
        .collect()
}
