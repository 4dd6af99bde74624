//! What the person has typed and not saved.

use super::*;

#[test]
fn an_edit_keeps_unsaved_changes_reaches_the_buffer_and_is_undone_alone() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--accept-edits"]) else {
        return;
    };
    world.write("a.txt", "\u{feff}one\r\n");
    editor.type_into(&world, "a.txt", "one\ntyped\n");
    reads(&world, "a.txt");
    world.model.says("Read.");
    editor.prompt("read it");
    assert_has(
        world.model.last_result(),
        "2\ttyped\n[this has unsaved changes",
    );
    assert_eq!(world.read("a.txt"), "\u{feff}one\r\n");

    edits(&world, "a.txt", "one", "1");
    edits(&world, "a.txt", "1", "uno");
    world.model.says("Edited.");
    editor.prompt("edit it");

    assert_eq!(
        world.read("a.txt"),
        "\u{feff}uno\r\ntyped\r\n",
        "the second edit found a buffer that is only behind"
    );
    assert_eq!(editor.buffer(&world, "a.txt"), "1\ntyped\n");
    world.wstack(&["undo", &editor.session, "--yes"]).ok();
    assert_eq!(world.read("a.txt"), "\u{feff}one\r\ntyped\r\n");
}

#[test]
fn a_refusal_saves_nothing_and_typing_during_the_question_stops_the_write() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &[]) else {
        return;
    };
    world.write("a.txt", "one\n");
    editor.type_into(&world, "a.txt", "one\ntyped\n");
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    edits(&world, "a.txt", "one", "uno");
    world.model.says("No luck.");

    let turn = editor.begin("edit it");
    let first = editor.question();
    assert_eq!(
        first["params"]["toolCall"]["content"][0]["oldText"],
        "one\ntyped\n"
    );
    editor.choose(&first, "reject_once");
    let second = editor.question();
    editor.type_into(&world, "a.txt", "one\ntyped more\n");
    editor.choose(&second, "allow_once");
    editor.finish(turn);

    assert_has(world.model.last_result(), "which this call would lose");
    assert_eq!(
        (&*world.read("a.txt"), editor.buffer(&world, "a.txt")),
        ("one\n", "one\ntyped more\n")
    );
}

#[test]
fn neither_side_wins_when_both_have_changed_and_guards_still_hold() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    world.write("a.txt", "one\n");
    editor.type_into(&world, "a.txt", "one\ntyped\n");
    reads(&world, "a.txt");
    world.model.runs("echo appended >> a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.says("Please reload.");
    editor.prompt("edit it");
    assert_has(world.model.last_result(), "has also changed on disk");
    editor.type_into(&world, "a.txt", "one\ntyped on\n");
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.says("Please do reload.");
    editor.prompt("again");
    assert_eq!(world.read("a.txt"), "one\nappended\n");

    world.write("b.txt", "key\n");
    editor.type_into(&world, "b.txt", "key\ntyped\n");
    reads(&world, "b.txt");
    edits(&world, "b.txt", "key", &github_token());
    world.model.says("Blocked.");
    let turn = editor.begin("add the key");
    let appeal = editor.question();
    assert_has(
        appeal["params"]["toolCall"]["content"][0].to_string(),
        "Blocked: ",
    );
    editor.choose(&appeal, "reject_once");
    editor.finish(turn);
    assert_eq!(world.read("b.txt"), "key\n");
}

#[test]
fn a_subagent_gets_its_parents_buffers_and_asks_in_its_parents_editor() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--allow", "delegate"]) else {
        return;
    };
    world.write("a.txt", "one\n");
    editor.type_into(&world, "a.txt", "one\ntyped\n");
    world.model.calls(
        "delegate",
        json!({ "task": "use digits", "name": "helper" }),
    );
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.says("Edited.").says("It is done.");

    let turn = editor.begin("have it edited");
    let question = editor.question();
    assert_has(
        text(&question["params"]["toolCall"]["title"]),
        "(for helper@",
    );
    editor.choose(&question, "allow_once");
    editor.finish(turn);

    assert_eq!(
        (&*world.read("a.txt"), editor.buffer(&world, "a.txt")),
        ("1\ntyped\n", "1\ntyped\n")
    );
    assert!(
        editor
            .calls()
            .iter()
            .all(|call| call["status"] == "completed"),
        "{:#?}",
        editor.calls()
    );
}

#[test]
fn an_editor_that_does_not_answer_is_waited_for_once() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--accept-edits"]) else {
        return;
    };
    editor.answers_reads = false;
    world.write("a.txt", "one\n");
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.says("Edited.");

    editor.prompt("edit it");

    assert_eq!(world.read("a.txt"), "1\n");
    assert_has(
        editor.said("agent_message_chunk"),
        "the editor has not answered",
    );
    assert_eq!(
        editor
            .heard
            .iter()
            .filter(|it| it["method"] == "read")
            .count(),
        1
    );
}

#[test]
fn a_buffer_that_the_editor_has_not_reloaded_is_not_saved_over_newer_work() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    let change = |editor: &mut Editor, old, new| {
        reads(&world, "a.txt");
        edits(&world, "a.txt", old, new);
        world.model.says("Edited.");
        editor.prompt("edit it");
    };
    world.write("a.txt", "one\ntwo\nthree\n");
    editor.type_into(&world, "a.txt", "one\ntwo\nthree\n");
    world.model.runs("echo first >> a.txt");
    change(&mut editor, "one", "1");

    editor.type_into(&world, "a.txt", &world.read("a.txt"));
    world.model.runs("echo second >> a.txt");
    change(&mut editor, "two", "2");
    world.wstack(&["daemon", "stop"]).ok();
    change(&mut editor, "three", "3");

    assert_eq!(world.read("a.txt"), "1\n2\n3\nfirst\nsecond\n");
}

#[test]
fn a_buffer_that_was_out_of_date_before_the_session_neither_wins_nor_loses() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    let change = |editor: &mut Editor| {
        reads(&world, "a.txt");
        edits(&world, "a.txt", "one", "1");
        world.model.says("Tried.");
        editor.prompt("edit it");
    };
    world.write("a.txt", "one\npulled\n");
    editor.type_into(&world, "a.txt", "one\nold, or typed\n");

    change(&mut editor);

    let results = world.model.last_request().results();
    assert_has(&results[0], "2\tpulled");
    assert_has(&results[1], "either may be the newer");
    assert_has(
        editor.said("agent_message_chunk"),
        "until you save or reload it",
    );
    assert_eq!(world.read("a.txt"), "one\npulled\n");
    assert_eq!(editor.buffer(&world, "a.txt"), "one\nold, or typed\n");

    // Once the two have been seen to agree, any change in the buffer is typing.
    editor.type_into(&world, "a.txt", "one\npulled\n");
    reads(&world, "a.txt");
    world.model.says("Read.");
    editor.prompt("I have reloaded it");
    editor.type_into(&world, "a.txt", "one\nretyped\n");
    change(&mut editor);
    assert_eq!(world.read("a.txt"), "1\nretyped\n");
}

#[test]
fn a_buffer_from_before_a_pull_does_not_bring_deleted_lines_back() {
    let world = World::new();
    let Some(mut editor) = Editor::with_session(&world, &["--yolo"]) else {
        return;
    };
    world.write("a.txt", "one\ndebug\n");
    world.git("init -q");
    world.git("add -A");
    world.git("commit -q -m first");
    editor.type_into(&world, "a.txt", "one\ndebug\n");
    world.write("a.txt", "one\n");
    reads(&world, "a.txt");
    edits(&world, "a.txt", "one", "1");
    world.model.says("Edited.");

    editor.prompt("edit it");

    assert_eq!(world.read("a.txt"), "1\n");
    assert_eq!(editor.buffer(&world, "a.txt"), "one\ndebug\n");
}
