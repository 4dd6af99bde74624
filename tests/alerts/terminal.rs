//! Alerts after a command, in the chat and in `top`.

use super::*;

fn on_terminal(world: &World, arguments: &[&str]) -> String {
    Running::on_terminal(world.command(arguments)).finish().ok()
}

#[test]
fn the_next_command_on_a_terminal_tells_once_even_after_a_restart() {
    let world = World::new();
    world.model.says("Which one?");
    let id = world.detach(&["--name", "asks"], "go");
    wait_until(&world, &id, "idle");
    world.wstack(&["daemon", "restart"]).ok();

    assert_lacks(world.wstack(&["modes"]).stderr, "asks");
    assert_lacks(on_terminal(&world, &["modes", "--json"]), "asks has");
    assert_has(
        on_terminal(&world, &["modes"]),
        "asks has a question: Which one? · `wstack tell asks \"…\"` answers it",
    );
    assert_lacks(on_terminal(&world, &["modes"]), "asks has");
}

#[test]
fn what_has_been_dealt_with_or_shown_is_not_told() {
    let world = World::new();
    let start = |name: &str, status: &str| {
        let id = world.detach(&["--name", name], "go");
        wait_until(&world, &id, status);
        id
    };
    world.model.says("Which one?").says("Done.");
    start("answered", "idle");
    world.run(&["--session", "answered"], "The first.").ok();
    world.model.says("Some private words.");
    start("removed", "idle");
    world.wstack(&["sessions", "rm", "removed"]).ok();
    assert_lacks(world.stored(), "private words");
    world.model.runs("touch one");
    let cancelled = start("cancelled", "waiting");
    world.wstack(&["cancel", &cancelled]).ok();
    wait_until(&world, &cancelled, "idle");
    world.model.says("Done.").runs("touch two");
    start("shown", "idle");
    start("waits", "waiting");

    let printed = on_terminal(&world, &["attach", "shown"]);

    assert_has(&printed, "waits needs approval: bash touch two");
    for name in ["answered", "removed", "cancelled", "shown has"] {
        assert_lacks(&printed, name);
    }
}

#[test]
fn many_alerts_take_few_lines() {
    let world = World::new();
    finish_together(&world, 8);

    let printed = on_terminal(&world, &["modes"]);

    assert_eq!(printed.matches("has finished").count(), 5);
    assert_has(printed, "and 3 more · `wstack status --all` shows them");
}

#[test]
fn an_open_chat_and_top_ring_and_show_an_alert() {
    let world = World::new();
    let chat = world.screen(&["--model", world.wire.model()]);
    let top = world.screen(&["top"]);
    chat.shows("wstack");
    top.shows("q quit");
    world.model.runs("touch one");

    world.detach(&["--name", "tidy"], "go");

    chat.shows("tidy needs approval: bash touch one");
    top.shows("tidy needs approval.");
    assert_has(chat.raw(), "\x07");
    assert_has(top.raw(), "\x07");
}

#[test]
fn an_agent_cannot_use_up_the_persons_alerts() {
    let world = World::new();
    world.model.says("Which one?");
    let id = world.detach(&["--name", "asks"], "go");
    wait_until(&world, &id, "idle");
    let hello =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": Rpc::hello() });
    let take = json!({ "jsonrpc": "2.0", "id": 2, "method": "alert/take" });
    world.write("requests", format!("{hello}\n{take}\n"));
    let program = world.program.display();
    world
        .model
        .runs(&format!("{program} proxy < requests"))
        .says("Refused.");

    world.run(&["--yolo"], "go").ok();

    assert_has(world.model.last_result(), "may not use `alert/take`");
    let alerts = world.rpc().call("alert/take", json!({}));
    assert_eq!(alerts[0]["title"], "asks has a question");
}
