//! Starting a turn, and taking a step.

use std::time::Instant;

use crate::report;
use crate::support::World;

const LAUNCHES: usize = 21;
const STEPS: usize = 100;

pub fn run() {
    let world = World::new();
    let launch = |cold: bool| {
        world
            .wstack(&["daemon", if cold { "stop" } else { "start" }])
            .ok();
        world.model.says("ok");
        let began = Instant::now();
        world.run(&[], "go").ok();
        world.model.last_request().arrived - began
    };
    report(
        "launch to first request, daemon not running",
        (0..LAUNCHES).map(|_| launch(true)).collect(),
    );
    report(
        "launch to first request, daemon running",
        (0..LAUNCHES).map(|_| launch(false)).collect(),
    );
    println!(
        "{:<56}{:>7} bytes",
        "first request",
        world.model.last_request().size
    );

    (0..STEPS).for_each(|step| _ = world.model.runs(&format!("echo {step}")));
    world.model.says("ok");
    world.run(&["--yolo"], "go").ok();
    let requests = world.model.requests().split_off(2 * LAUNCHES);
    report(
        "shell step, from a reply to the next request",
        requests
            .windows(2)
            .map(|pair| pair[1].arrived - pair[0].answered)
            .collect(),
    );

    let bare_shell = |_| {
        let began = Instant::now();
        world
            .program("/bin/bash", &["-c", "echo 1"])
            .output()
            .unwrap();
        began.elapsed()
    };
    report("starting bash alone", (0..STEPS).map(bare_shell).collect());
}
