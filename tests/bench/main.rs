//! What wstack itself adds to a turn: `cargo bench --bench overhead`.
#![cfg_attr(not(unix), no_main)]
#![cfg(unix)]

mod guards;
mod index;
mod long_turn;
mod mail;
mod scripts;
mod search;
mod start;
#[allow(unused, reason = "the tests use the rest of it")]
#[path = "../support/mod.rs"]
mod support;
mod turn;
mod undo;

use std::time::Duration;

fn main() {
    let wanted = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let groups: [(_, fn()); _] = [
        ("turn", turn::run),
        ("long", long_turn::run),
        ("mail", mail::run),
        ("guards", guards::run),
        ("scripts", scripts::run),
        ("index", index::run),
        ("undo", undo::run),
        ("search", search::run),
        ("start", start::run),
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
    println!("{what:<56}{:>7.2} ms", median.as_secs_f64() * 1e3);
    median
}
