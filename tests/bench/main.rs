//! What wstack itself adds to a turn: `cargo bench --bench overhead`.
#![cfg_attr(not(target_os = "linux"), no_main)]
#![cfg(target_os = "linux")]

mod fleet;
mod guards;
mod index;
mod long_turn;
mod mail;
mod sandbox;
mod scripts;
mod search;
mod soak;
mod start;
mod stored;
#[allow(unused, reason = "the tests use the rest of it")]
#[path = "../support/mod.rs"]
mod support;
mod tasks;
mod turn;
mod undo;
mod usage;
mod worktree;

use std::time::Duration;

fn main() {
    let wanted = std::env::args()
        .skip(1)
        .find(|argument| !argument.starts_with('-'));
    let groups: [(_, fn()); _] = [
        ("turn", turn::run),
        ("sandbox", sandbox::run),
        ("fleet", fleet::run),
        ("stored", stored::run),
        ("soak", soak::run),
        ("long", long_turn::run),
        ("mail", mail::run),
        ("guards", guards::run),
        ("scripts", scripts::run),
        ("index", index::run),
        ("undo", undo::run),
        ("search", search::run),
        ("start", start::run),
        ("tasks", tasks::run),
        ("worktree", worktree::run),
    ];
    groups
        .iter()
        .filter(|(name, _)| wanted.as_deref().is_none_or(|it| it == *name))
        .for_each(|(_, run)| run());
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

fn report(what: &str, samples: Vec<Duration>) -> Duration {
    let median = median(samples);
    figure(what, median.as_secs_f64() * 1e3, "ms");
    median
}

fn figure(what: &str, value: f64, unit: &str) {
    println!("{what:<56}{value:>7.2} {unit}");
}
