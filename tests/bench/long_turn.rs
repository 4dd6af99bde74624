//! Whether a step gets dearer as a turn goes on.

use std::time::Duration;

use crate::report;
use crate::support::{Reply, World, json};

const TURNS: usize = 7;
const STEPS: usize = 1005;

pub fn run() {
    let turns: Vec<_> = (0..TURNS).map(|_| turn()).collect();
    let steps = |range: std::ops::Range<usize>| {
        turns
            .iter()
            .flat_map(|turn| turn[range.clone()].to_vec())
            .collect()
    };
    let early = report("steps 6 to 15 in a window of 32,000 tokens", steps(5..15));
    let late = report("steps 996 to 1,005", steps(995..1005));
    // Where step 1,000 falls between two summaries is chance, so this takes the fullest stretch.
    let stretch = |start: usize| crate::median(steps(start..start + 10));
    let worst = report(
        "the dearest ten steps after step 800",
        vec![(800..995).map(stretch).max().unwrap()],
    );
    println!(
        "{:<56}{:>7.2}, {:.2}",
        "ratios to the first",
        late.div_duration_f64(early),
        worst.div_duration_f64(early)
    );
}

/// From each reply to the next step's request, with any summary in between.
fn turn() -> Vec<Duration> {
    let (world, mut steps) = (World::new(), 0..);
    world.configure(json!({ "context": { "effectiveMaxContext": 32_000 } }));
    world.model.answers_with(move |request| {
        let reply = match (!request.tools().is_empty()).then(|| steps.next().unwrap()) {
            None => Reply::text(&"What has happened so far. ".repeat(40)),
            Some(STEPS) => Reply::text("Done."),
            Some(step) => Reply::call(
                "bash",
                json!({ "command": format!("printf '%400s\\n' {step}") }),
            ),
        };
        Reply {
            tokens: Some((request.size as u64 / 4, 20)),
            ..reply
        }
    });
    world
        .wstack(&["wait", &world.detach(&["--yolo"], "go")])
        .ok();
    let mut requests = world.model.take_requests();
    assert!(requests.iter().all(|request| request.size / 4 <= 32_000));
    requests.retain(|request| !request.tools().is_empty());
    requests
        .windows(2)
        .map(|pair| pair[1].arrived - pair[0].answered)
        .collect()
}
