//! What the default guards add to a call, measured against the same call with no plugins.

use std::time::{Duration, Instant};

use crate::median;
use crate::support::*;

const GUARDS: [&str; 6] = [
    "secret-scanner",
    "path-guard",
    "branch-guard",
    "dep-guard",
    "loop-breaker",
    "injection-shield",
];
const SOURCE: &str =
    "let total = items.iter().map(|item| item.price).sum::<u64>(); // see https://example.com\n";
const STEPS: usize = 50;
const ROUNDS: usize = 21;

pub fn run() {
    let world = World::new();
    world.write("source.rs", SOURCE.repeat(100));
    let read = |step| {
        Reply::call(
            "read",
            json!({ "path": "source.rs", "offset": step + 1, "limit": 40 }),
        )
    };
    compare(&world, "a read of 3.7 KB", || steps(&world, read));
    let shell = |step| {
        Reply::call(
            "bash",
            json!({ "command": format!("cd . && echo {step} > /dev/null && printf '{SOURCE}%.0s' {{1..40}}") }),
        )
    };
    compare(&world, "three commands that print 3.6 KB", || {
        steps(&world, shell)
    });

    for kilobytes in [100, 1000, 10_000] {
        let input =
            json!({ "path": "big", "content": SOURCE.repeat(kilobytes * 1000 / SOURCE.len()) });
        let call = json!({ "cwd": world.project, "env": {}, "name": "write", "input": input });
        compare(&world, &format!("a write of {kilobytes} KB"), || {
            _ = std::fs::remove_file(world.path("big"));
            let (mut rpc, call) = (world.rpc(), call.clone());
            let began = Instant::now();
            assert_eq!(rpc.call("tool/call", call)["isError"], false);
            began.elapsed()
        });
    }
}

fn steps(world: &World, reply: impl Fn(usize) -> Reply) -> Duration {
    (0..STEPS).for_each(|step| _ = world.model.replies(reply(step)));
    world.model.says("ok");
    world.run(&["--yolo"], "go").ok();
    let requests = world.model.take_requests();
    median(
        requests
            .windows(2)
            .map(|pair| pair[1].arrived - pair[0].answered)
            .collect(),
    )
}

/// Alternates, so that the machine's drift falls on both sides.
fn compare(world: &World, what: &str, measure: impl Fn() -> Duration) {
    let plugins = world.wstack(&["plugins", "list", "--json"]).json();
    let with_guards = |on: bool| {
        let names = plugins
            .as_array()
            .unwrap()
            .iter()
            .map(|plugin| text(&plugin["name"]));
        world.configure(
            json!({ "plugins": names.map(|name| (name, on && GUARDS.contains(&name))).collect::<Value>() }),
        );
        measure()
    };
    let (off, on) = (0..ROUNDS)
        .map(|_| (with_guards(false), with_guards(true)))
        .unzip();
    let [off, on] = [off, on].map(|samples| median(samples).as_secs_f64() * 1e3);
    println!(
        "{:<56}{:>+7.2} ms, on {off:.2} ms",
        format!("guards, for {what}"),
        on - off
    );
}
