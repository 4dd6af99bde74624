//! Whether a long history slows anything down.

use std::time::Instant;

use crate::support::*;
use crate::{figure, report};

const ROUNDS: usize = 21;

pub fn run() {
    let worlds = [100, 10_000].map(with_sessions);
    for (what, before, command) in [
        ("daemon start", "stop", &["daemon", "start"][..]),
        ("sessions list", "start", &["sessions", "list"]),
        (
            "sessions list --all",
            "start",
            &["sessions", "list", "--all"],
        ),
        ("run --continue", "start", &["run", "--continue", "go"]),
    ] {
        let time = |world: &World| {
            world.wstack(&["daemon", before]).ok();
            let began = Instant::now();
            assert!(world.command(command).output().unwrap().status.success());
            began.elapsed()
        };
        let (few, many) = (0..ROUNDS)
            .map(|_| (time(&worlds[0]), time(&worlds[1])))
            .unzip();
        let few = report(&format!("`{what}` with 100 sessions"), few);
        figure(
            "  ratio",
            report("  with 10,000", many).div_duration_f64(few),
            "",
        );
    }
    worlds[1].kill_daemon();
    let began = Instant::now();
    worlds[1].daemon();
    report(
        "a start with 10,000 after a crash, once",
        vec![began.elapsed()],
    );
}

/// Each has had one turn, in the same project.
fn with_sessions(count: usize) -> World {
    let world = World::new();
    world.model.answers_with(|_| Reply::text("ok"));
    for _ in 0..count / 50 {
        let mut rpc = world.rpc();
        for _ in 0..50 {
            let session = world.create_session(&mut rpc);
            rpc.call("session/subscribe", json!({ "sessionId": session }));
            rpc.call(
                "turn/start",
                json!({ "sessionId": session, "prompt": "A prompt of an ordinary length, or so." }),
            );
            rpc.events_until("turn.completed");
        }
        world.model.take_requests();
    }
    world
}
