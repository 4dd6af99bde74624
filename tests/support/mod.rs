mod clock;
mod model;
mod optional;
mod peer;
mod plugin;
mod process;
mod rpc;
mod screen;
mod site;
mod soak;
mod wire;
mod world;

use std::time::{Duration, Instant};

pub use clock::{Timestamp, time};
pub use model::{Gate, Model, Reply};
pub use optional::{are_installed, leave_out};
pub use peer::{Peer, npm_folder};
pub use plugin::{note_after, project, rewrite};
pub use process::{Ran, Running, is_alive, signal};
pub use rpc::Rpc;
pub use rustix::process::Signal;
pub use screen::{Screen, keys};
pub use serde_json::{Value, json};
pub use site::{Page, Site};
pub use soak::Soak;
pub use wire::{Request, Wire};
pub use world::{World, files_under};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A command that runs until the test calls [`World::let_command_finish`].
pub const WAIT_FOR_GO: &str = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done";

/// How many rounds a seeded test takes: `WSTACK_TEST_SEEDS`, if that is set.
pub fn rounds(usual: u64) -> u64 {
    std::env::var("WSTACK_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Waits for something that has no event of its own.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "expected {part:?} in:\n{}",
        text.as_ref()
    );
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    assert!(
        !text.as_ref().contains(part),
        "did not expect {part:?} in:\n{}",
        text.as_ref()
    );
}

/// Compares a file of this repository with what it is made from; `UPDATE_DOCS=1` writes it.
#[track_caller]
pub fn assert_generated(name: &str, text: &str) {
    let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let stored = std::fs::read_to_string(path)
        .unwrap_or_default()
        .replace("\r\n", "\n");
    assert!(
        stored == text,
        "{name} is stale; run `UPDATE_DOCS=1 cargo e2e reference::`"
    );
}

/// Built at run time, so that this repository holds nothing that looks like a key.
pub fn github_token() -> String {
    format!("ghp_{}", "a1B2c3".repeat(6))
}

pub fn of_type<'a>(events: &'a [Value], kind: &str) -> Vec<&'a Value> {
    events
        .iter()
        .filter(|event| event["type"] == kind)
        .collect()
}

/// Journalled events must count from 1 with no gap and no repeat.
#[track_caller]
pub fn assert_numbered(events: &[Value]) {
    let numbers: Vec<_> = events
        .iter()
        .filter_map(|event| event["seq"].as_u64())
        .collect();
    assert_eq!(numbers, Vec::from_iter(1..=numbers.len() as u64));
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("not a string: {value}"))
}
