use super::*;

#[test]
fn a_subagent_that_runs_out_of_steps_leaves_one_note_for_its_parent() {
    let world = World::new();
    let list = todos(&[
        ("Read", "completed"),
        ("Port", "in_progress"),
        ("Test", "pending"),
    ]);
    world.model.calls(
        "delegate",
        json!({ "task": "Port the parser", "maxIterations": 1 }),
    );
    world.model.replies(
        Reply::call("todo", list).and_call("write", json!({ "path": "a.txt", "content": "a" })),
    );
    world.model.says("ok");
    world.run(&["--yolo", "--name", "boss"], "go").ok();

    let notes = mail_from(&world, "agent-handoff");
    assert_eq!(notes.len(), 1);
    assert_eq!(
        (text(&notes[0]["type"]), text(&notes[0]["subject"])),
        ("status", "handoff: Port the parser")
    );
    assert_has(text(&notes[0]["to"]), "boss@");
    let note = &notes[0]["json"];
    assert_eq!(
        (&note["todos"], &note["filesChanged"]),
        (&json!(["Port", "Test"]), &json!(["a.txt"]))
    );
    assert_eq!(note["outcome"], "stopped");
    assert_lacks(world.model.last_request().body.to_string(), "handoff: ");
}

#[test]
fn options_choose_the_recipient_and_what_the_note_holds() {
    let world = World::new();
    let note_with = |options: Value| {
        world.configure(json!({ "plugins": { "agent-handoff": options } }));
        world
            .model
            .calls("delegate", json!({ "task": "Look" }))
            .says(&"long ".repeat(900))
            .says("ok");
        world.run(&["--yolo"], "go").ok();
        mail_from(&world, "agent-handoff").pop().unwrap()
    };
    let note = note_with(
        json!({ "to": "user", "subjectPrefix": "", "maxBodyChars": 600, "includeTodos": false }),
    );
    assert_eq!(
        (text(&note["to"]), text(&note["subject"])),
        ("user", "Look")
    );
    assert!(text(&note["body"]).chars().count() <= 600 && note["json"].get("todos").is_none());
    assert_has(text(&note["json"]["result"]), "long long");
    assert_eq!(
        note_with(json!({ "includeResult": false }))["json"].get("result"),
        None
    );

    note_with(json!({ "to": "nobody" }));
    assert_has(
        text(&health(&world, "agent-handoff")["message"]),
        "`nobody`",
    );
}

#[test]
fn a_written_note_reaches_its_recipients_prompt() {
    let world = World::new();
    world.model.says("ok").says("ok");
    world.run(&["--name", "next"], "go").ok();
    world
        .tool("handoff_note", json!({ "to": "next" }))
        .fails(1, "the note is empty");
    world
        .tool("handoff_note", json!({ "to": "nxet", "task": "Port" }))
        .fails(1, "did you mean `next`");
    let note =
        json!({ "to": "next", "task": "Port", "summary": "Half done", "result": { "n": 1 } });
    world.tool("handoff_note", note).ok();

    world.run(&["--continue"], "more").ok();
    assert_has(world.model.last_request().body.to_string(), "Half done");
    assert_eq!(
        world.tool("handoff_status", json!({})).json()["counters"]["sent"],
        1
    );
}
