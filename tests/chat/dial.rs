//! Shift-Tab, and the offer of auto.

use super::{chat, ends_with};
use crate::auto::{WHERE, world};
use crate::support::keys::*;
use crate::support::*;

/// Waits until the status line has this part, and returns the line.
#[track_caller]
fn status_with(screen: &Screen, part: &str) -> String {
    let status = |text: &str| {
        text.trim_end()
            .lines()
            .last()
            .unwrap_or_default()
            .to_owned()
    };
    let what = format!("the status line has {part:?}");
    status(&screen.until(&what, |text| status(text).contains(part)))
}

#[test]
fn shift_tab_goes_round_from_where_config_puts_it() {
    let world = world();
    world.configure(json!({ "auto": true }));
    let screen = chat(&world, &[]);
    status_with(&screen, " · auto · ");

    assert_lacks(status_with(screen.press(SHIFT_TAB), "plan mode"), "auto");
    assert_lacks(status_with(screen.press(SHIFT_TAB), "asks first"), "mode");
    world.model.runs(WHERE).says("Finished.");
    screen.enter("work").shows("y  Yes, once");
    ends_with(screen.press(ENTER), "Finished.");
    assert_eq!(world.model.last_result(), "unconfined\n");

    status_with(screen.press(SHIFT_TAB), "accepts edits");
    status_with(screen.press(SHIFT_TAB), " · auto · ");
    world.model.runs(WHERE).says("Again.");
    ends_with(screen.enter("more"), "Again.");
    assert_eq!(world.model.last_result(), "sandboxed\n");
}

#[test]
fn shift_tab_lets_a_waiting_edit_and_then_a_command_through() {
    let world = world();
    let write = json!({ "path": "a.txt", "content": "new\n" });
    world
        .model
        .calls("write", write)
        .runs(WHERE)
        .says("Finished.");
    let screen = chat(&world, &[]);

    screen.enter("work").shows("Allow write a.txt?");
    screen.press(SHIFT_TAB).shows("Allow bash sh where.sh?");
    ends_with(screen.press(SHIFT_TAB), "Finished.");

    assert_eq!(world.read("a.txt"), "new\n");
    assert_eq!(world.model.last_result(), "sandboxed\n");
}

#[test]
fn the_way_to_plan_mode_lets_no_waiting_call_through() {
    let world = world();
    world.model.runs("touch made").says("Finished.");
    let screen = chat(&world, &[]);
    screen.enter("work").shows("y  Yes, once");

    ends_with(screen.press(&SHIFT_TAB.repeat(3)), "Finished.");

    assert_has(world.model.last_result(), "plan mode is read-only");
    assert!(!world.has("made"));
    status_with(&screen, "plan mode");
}

#[test]
fn the_first_request_that_auto_would_allow_offers_it() {
    let world = world();
    world
        .model
        .calls("remember", json!({ "text": "Tests are slow." }))
        .runs(WHERE)
        .runs(WHERE)
        .says("Finished.");
    let screen = chat(&world, &[]);

    assert_lacks(screen.enter("work").shows("n  No"), "Switch to auto");
    let offer = screen.press(ENTER).shows("s  Switch to auto");
    assert_has(offer, "config set auto true");
    ends_with(screen.enter("s"), "Finished.");

    assert_eq!(
        world.model.last_request().results()[1..],
        ["sandboxed\n"; 2]
    );
    status_with(&screen, " · auto · ");
}

#[test]
fn an_offer_that_was_passed_over_is_not_made_again() {
    let world = world();
    world.model.runs("touch a").runs("rm a").says("Finished.");
    let screen = chat(&world, &[]);

    screen.enter("work").shows("s  Switch to auto");
    screen.press(ENTER).shows("Allow bash rm a?");

    assert_lacks(screen.shows("n  No"), "Switch to auto");
    ends_with(screen.press(ENTER), "Finished.");
}

#[test]
fn without_a_sandbox_auto_says_why_and_goes_on_asking_about_commands() {
    let mut world = world();
    let home = world.project.to_string_lossy().into_owned();
    world.env.push(("HOME", home));
    world.model.runs("touch made").says("Finished.");
    let screen = chat(&world, &[]);
    assert_lacks(screen.enter("work").shows("n  No"), "Switch to auto");

    screen.press(&SHIFT_TAB.repeat(2));

    screen.shows("`--auto` accepts edits and asks about commands");
    assert!(!world.has("made"));
    ends_with(screen.press(ENTER), "Finished.");
    assert!(world.has("made"));
}
