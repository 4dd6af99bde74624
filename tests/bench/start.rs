//! How quickly a command comes and goes.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::report;
use crate::support::World;

const ROUNDS: usize = 501;

pub fn run() {
    let world = World::new();
    world.write("empty.rs", "fn main() {}");
    assert!(
        Command::new("rustc")
            .args(["-O", "empty.rs"])
            .current_dir(&world.project)
            .status()
            .unwrap()
            .success()
    );
    world.daemon();
    let (mut status, mut empty) = (
        world.command(&["daemon", "status"]),
        world.program(world.path("empty"), &[]),
    );
    let (status, empty) = (0..ROUNDS)
        .map(|_| (timed(&mut status), timed(&mut empty)))
        .unzip();
    let ratio = report("`wstack daemon status`", status)
        .div_duration_f64(report("An empty Rust program", empty));
    println!(
        "{:<56}{ratio:>7.2} times",
        "the first of those over the second"
    );
}

fn timed(command: &mut Command) -> Duration {
    let began = Instant::now();
    assert!(command.output().unwrap().status.success());
    began.elapsed()
}
