//! What a script's hook adds to a call, measured against the same call with the plugin off.

use std::time::Instant;

use crate::report;
use crate::support::*;

const PLUGIN: &str = "export default { hooks: {
    beforeToolCall(call: { files: string[] }) { if (call.files.includes('frozen')) throw new Error('frozen'); return call; },
} };";
const CALLS: usize = 200;
const ROUNDS: usize = 21;

pub fn run() {
    let world = World::new();
    world.write("source.rs", "fn main() {}\n".repeat(100));
    world.add_plugin("guard", json!({}), PLUGIN);
    let (mut off, mut on, mut loads) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        for (is_on, samples) in [(false, &mut off), (true, &mut on)] {
            world.configure(json!({ "plugins": { "guard": is_on } }));
            for call in 0..CALLS {
                world.model.calls(
                    "read",
                    json!({ "path": "source.rs", "offset": call % 50 + 1, "limit": 40 }),
                );
            }
            world.model.says("ok");
            let began = Instant::now();
            world.run(&["--yolo"], "go").ok();
            let requests = world.model.take_requests();
            samples.extend(
                requests
                    .windows(2)
                    .map(|pair| pair[1].arrived - pair[0].answered),
            );
            loads.push((is_on, requests[0].arrived - began));
        }
    }
    let (off, on) = (
        report("a step that reads a file", off),
        report("the same, through a script's hook", on),
    );
    println!(
        "{:<56}{:>+7.2} ms",
        "the hook adds",
        (on.as_secs_f64() - off.as_secs_f64()) * 1e3
    );
    for (wanted, what) in [
        (false, "launch to first request"),
        (true, "the same, loading a script"),
    ] {
        report(
            what,
            loads
                .iter()
                .filter(|(is_on, _)| *is_on == wanted)
                .map(|(_, took)| *took)
                .collect(),
        );
    }
}
