use super::{chat, ends_with};
use crate::support::keys::*;
use crate::support::*;

#[test]
fn the_daemons_commands_are_completed_and_run() {
    let world = World::new();
    world.write(".wrongstack/commands/review.md", "Review $ARGUMENTS");
    world
        .model
        .says("Reviewed.")
        .says("The summary.")
        .says("Changed.");
    let screen = chat(&world, &[]);

    screen.press("/revi").shows("❯ review");
    ends_with(screen.enter("\tthe parser"), "Reviewed.");
    assert_eq!(world.model.last_request().prompts(), ["Review the parser"]);
    screen.press("/cos").shows("❯ cost");
    ends_with(screen.press(ENTER), "1000 tokens in");
    ends_with(screen.enter("/diag plugins"), "path-guard");
    ends_with(screen.enter("/compact"), "The summary.");

    screen
        .press("/model haiku45")
        .shows("❯ anthropic/claude-haiku-4-5");
    ends_with(
        screen.press(ENTER),
        "The model is anthropic/claude-haiku-4-5.",
    );
    assert_has(
        ends_with(screen.enter("go on"), "Changed."),
        "  claude-haiku-4-5 · ",
    );
    assert_eq!(world.model.last_request().model(), "claude-haiku-4-5");
    assert_has(screen.enter("/help").shows("Clears the screen"), "/review");
    screen
        .enter("/nothing")
        .shows("there is no command `/nothing`");
}

#[test]
fn undo_shows_what_it_will_do_and_asks() {
    let world = World::new();
    world.write("a.txt", "keep\nold\n");
    world.model.calls("read", json!({ "path": "a.txt" }));
    world
        .model
        .calls(
            "edit",
            json!({ "path": "a.txt", "old_string": "keep\nold", "new_string": "keep\nnew" }),
        )
        .says("Finished.");
    let screen = chat(&world, &[]);
    screen.press(SHIFT_TAB).shows("accepts edits");
    assert_has(
        ends_with(screen.enter("work"), "Finished."),
        "● edit a.txt\n  -old\n  +new\n",
    );

    assert_has(
        screen.enter("/undo").shows("Undo this?"),
        "restore     a.txt",
    );
    screen.press(ENTER).shows("Nothing was undone.");
    screen.enter("/undo").shows("Undo this?");
    screen.enter("y").shows("restored    a.txt");

    assert_eq!(world.read("a.txt"), "keep\nold\n");

    screen.enter("/redo").shows("Redo this?");
    screen.enter("y");
    eventually("the edit is back", || {
        (world.read("a.txt") == "keep\nnew\n").then_some(())
    });
}

#[test]
fn mail_is_counted_read_and_sent() {
    let world = World::new();
    world
        .model
        .calls(
            "mail_send",
            json!({ "to": "user", "subject": "Review", "body": "Please look." }),
        )
        .says("Sent.");
    let screen = chat(&world, &[]);

    world.run(&["--name", "worker"], "work").ok();
    assert_has(screen.shows("1 unread"), "Mail from worker@");
    assert_lacks(screen.enter("/mail").shows("  Please look."), "1 unread");

    world.model.says("Will do.");
    screen.enter("/mail worker add tests").shows("Sent.");
    world.model.wait_for_requests(3);
    assert_has(world.model.last_request().prompts().concat(), "add tests");
}

#[test]
fn sessions_are_left_and_resumed() {
    let world = World::new();
    world
        .model
        .says("First answer.")
        .says("Second answer.")
        .says("Third answer.");
    let screen = chat(&world, &["--name", "first"]);
    ends_with(screen.enter("one"), "First answer.");

    screen.enter("/new").shows("Session first is kept");
    ends_with(screen.enter("two"), "Second answer.");
    assert_eq!(world.model.last_request().prompts(), ["two"]);
    screen
        .enter("/resume first")
        .until("it is replayed", |text| {
            text.matches("First answer.").count() == 2
        });
    ends_with(screen.enter("three"), "Third answer.");
    assert_eq!(world.model.last_request().prompts(), ["one", "three"]);

    world.wstack(&["sessions", "rm", "first", "--yes"]).ok();
    screen.shows("your next prompt starts a new one");
}
