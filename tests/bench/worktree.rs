//! How long a task in a large repository takes to reach its first request, beside the time that git
//! takes to add a worktree.

use std::time::{Duration, Instant};

use crate::support::World;
use crate::{figure, report};

const FILES: usize = 20_000;
/// The files in `node_modules`, which the first request must not wait for.
const PACKAGE_FILES: usize = 10_000;
const ROUNDS: usize = 9;

pub fn run() {
    let world = World::new();
    let text = |file| format!("line {file}\n").repeat(40);
    for file in 0..FILES {
        world.write(&format!("src/{}/{file}.txt", file / 50), text(file));
    }
    world.write(".gitignore", "node_modules\n");
    world.git("init -q -b work");
    world.git("add -A");
    world.git("-c gc.auto=0 commit -q -m files");
    world.git("repack -adq");
    world.daemon();
    compare(&world, "plain", "20,000 files");

    for file in 0..PACKAGE_FILES {
        world.write(&format!("node_modules/{}/{file}.js", file / 50), text(file));
    }
    compare(&world, "installed", "with 10,000 more in `node_modules`");
}

fn compare(world: &World, prefix: &str, what: &str) {
    let mut bare = Vec::new();
    let mut tasks = Vec::new();
    for round in 0..ROUNDS {
        let name = format!("{prefix}-{round}");
        settle(world);
        let began = Instant::now();
        world.git(&format!("worktree add -q -b {name} ../{name}"));
        bare.push(began.elapsed());
        settle(world);
        tasks.push(time_to_first_request(world, &name));
    }
    let bare = report("`git worktree add`, 20,000 files", bare);
    let task = report(&format!("`wstack task`, {what}"), tasks);
    figure(
        "the second over the first",
        task.div_duration_f64(bare),
        "times",
    );
}

fn time_to_first_request(world: &World, name: &str) -> Duration {
    world.model.says("Done.");
    let began = Instant::now();
    let task = ["task", name, "go", "--model", world.wire.model()];
    world.wstack(&task).ok();
    world.wstack(&["wait", name]).exits(0);
    world.model.take_requests()[0].arrived - began
}

/// Waits for the disk, so that no measurement pays for what the last one wrote.
fn settle(world: &World) {
    let synced = world.program("sync", &["--file-system", "."]).status();
    assert!(synced.unwrap().success());
}
