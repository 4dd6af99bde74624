//! An editor and a terminal on one session, and daemons that come and go.

use super::*;

#[test]
fn a_terminals_session_is_listed_replayed_and_continued_in_its_own_environment() {
    let mut world = World::new();
    world.env.push(("WHOSE", "the terminal's".into()));
    world.write("a.txt", "one\n");
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.replies(Reply {
        thinking: Some("Easy.".into()),
        ..Reply::text("Changed.")
    });
    world.run(&["--yolo"], "use digits").ok();
    // The session's key goes with this daemon.
    world.wstack(&["daemon", "stop"]).ok();
    world.env.push(("WHOSE", "the editor's".into()));
    let Some(mut editor) = Editor::start(&world, &["--yolo"]) else {
        return;
    };

    let listed = editor.call("session/list", json!({ "cwd": world.project }))["result"]["sessions"]
        [0]
    .take();
    assert_eq!(listed["title"], "use digits");
    let loaded = editor.load(&world, text(&listed["sessionId"]));

    assert_eq!(loaded["result"]["modes"]["currentModeId"], "default");
    let said = [
        "user_message_chunk",
        "agent_thought_chunk",
        "agent_message_chunk",
    ]
    .map(|kind| editor.said(kind));
    assert_eq!(said, ["use digits", "Easy.", "Changed."]);
    let diff =
        json!({ "type": "diff", "path": world.path("a.txt"), "oldText": "one", "newText": "1" });
    assert_eq!(editor.calls()[1]["content"][0], diff);
    world.model.runs("echo $WHOSE").says("Yours.");
    editor.prompt("whose environment?");
    assert_has(world.model.last_result(), "the terminal's");
}

#[test]
fn either_side_answers_an_approval_of_a_turn_that_the_terminal_started() {
    let world = World::new();
    world
        .model
        .calls("write", json!({ "path": "a.txt", "content": "new\n" }))
        .runs("touch b.txt")
        .says("Both made.");
    let session = world.detach(&[], "make two files");
    world
        .subscribe(&session)
        .events_until("permission.requested");
    let Some(mut editor) = Editor::start(&world, &[]) else {
        return;
    };
    editor.load(&world, &session);

    let first = editor.question();
    assert_has(first["params"]["toolCall"]["content"].to_string(), "+new");
    world.wstack(&["approve", &session]).ok();
    assert_eq!(
        editor.until(|it| it["method"] == "withdrawn")["asked"],
        first["asked"]
    );
    let second = editor.question();
    editor.choose(&second, "allow_once");
    editor.hear("Both made.");
    assert!(world.has("a.txt") && world.has("b.txt"));

    world.model.says("Hello again.");
    world.run(&["--session", &session], " and hello").ok();
    editor.hear("Hello again.");
    assert_eq!(
        editor.said("user_message_chunk"),
        "make two files and hello"
    );
}

#[test]
fn continue_passes_over_a_session_that_an_open_panel_has_made() {
    let world = World::new();
    world.model.says("First.");
    world.run(&[], "remember me").ok();
    let Some(_editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.model.says("Second.");

    world.run(&["--continue"], "again").ok();

    assert_eq!(
        of_type(&world.events(&world.latest_session()), "turn.started").len(),
        2
    );
}

#[test]
fn closing_the_editor_stops_no_turn() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.model.runs("touch made").says("Made.");
    editor.begin("make it");
    editor.question();
    let session = editor.session.clone();

    editor.close();
    world.wstack(&["approve", &session]).ok();

    assert_has(world.wstack(&["wait", &session]).ok(), "Made.");
    assert!(world.has("made"));
}

#[test]
fn a_turn_outlasts_a_restart_and_the_session_a_crash() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.write("a.txt", "saved\n");
    world
        .model
        .runs("touch made")
        .runs("touch made")
        .says("Made.")
        .runs("touch other");

    let turn = editor.begin("make it");
    editor.question();
    world.wstack(&["daemon", "restart"]).ok();
    let again = editor.question();
    editor.choose(&again, "allow_once");
    editor.finish(turn);
    assert_eq!(editor.said("agent_message_chunk"), "Made.");

    let turn = editor.begin("and another");
    editor.question();
    world.kill_daemon();
    assert_has(
        text(&editor.response(turn)["error"]["message"]),
        "the daemon stopped",
    );
    editor.type_into(&world, "a.txt", "saved\ntyped\n");
    reads(&world, "a.txt");
    world.model.says("Back.");
    editor.prompt("continue");
    assert_has(world.model.last_result(), "typed");
}

#[test]
fn a_prompt_fails_if_no_daemon_takes_up_its_paused_turn() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.model.runs("touch made").says("Back.");
    let turn = editor.begin("make it");
    editor.question();

    world
        .rpc()
        .call("daemon/stop", json!({ "mode": "suspend" }));

    assert_has(
        text(&editor.response(turn)["error"]["message"]),
        "the daemon stopped",
    );
    editor.prompt("continue");
    assert_has(editor.said("agent_message_chunk"), "Back.");
}
