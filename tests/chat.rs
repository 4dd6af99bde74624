//! The chat, on a real pseudo-terminal.

mod commands;
#[cfg(target_os = "linux")]
mod dial;
mod editing;
mod turns;

use crate::support::*;

const IDLE: &str = "Describe a task";

fn chat(world: &World, flags: &[&str]) -> Screen {
    let screen = world.screen(&[&["--model", world.wire.model()], flags].concat());
    screen.shows("% context");
    screen
}

/// Waits until this has been printed and its turn has ended.
#[track_caller]
fn ends_with(screen: &Screen, part: &str) -> String {
    screen.until(&format!("the turn has ended after {part:?}"), |text| {
        text.rsplit_once(part)
            .is_some_and(|(_, rest)| rest.contains(IDLE))
    })
}
