//! Undo looks at the whole tree twice in a turn whose commands change files.

use std::time::Instant;

use crate::report;
use crate::support::World;

const FILES: usize = 20_000;
const STEPS: usize = 100;
const TURNS: usize = 5;

pub fn run() {
    let repositories = [0, FILES].map(|files| {
        let world = World::new();
        (0..files).for_each(|file| {
            world.write(&format!("src/{}/{file}.txt", file / 50), file.to_string())
        });
        // No garbage collection, which would run in the background of the measurement.
        for arguments in [
            "init -q -b work",
            "add -A",
            "-c gc.auto=0 commit -q --allow-empty -m files",
        ] {
            world.git(arguments);
        }
        world.daemon();
        world
    });
    let touching = |world: &World, turn| {
        (0..STEPS).for_each(|step| _ = world.model.runs(&format!("touch new-{turn}-{step}")));
        world.model.says("ok");
        let began = Instant::now();
        world.run(&["--yolo"], "go").ok();
        began.elapsed()
    };
    let (empty, large): (Vec<_>, Vec<_>) = (0..TURNS)
        .map(|turn| {
            (
                touching(&repositories[0], turn),
                touching(&repositories[1], turn),
            )
        })
        .unzip();
    let ratio = report("100 `touch` commands, 20,000 committed files", large)
        .div_duration_f64(report("100 `touch` commands, empty repository", empty));
    println!(
        "{:<56}{ratio:>7.2} times",
        "the first of those over the second"
    );
}
