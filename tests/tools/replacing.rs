//! A file is replaced only by someone who has seen it.

use crate::support::*;

const NOT_SEEN: &str = "`a.txt` was not replaced: you have not seen all of it";

fn numbered(count: usize) -> String {
    (1..=count)
        .map(|number| format!("line {number}\n"))
        .collect()
}

fn with_file(content: &str) -> World {
    let world = World::new();
    world.write("a.txt", content);
    world
}

fn read(mut input: Value) -> Reply {
    input["path"] = "a.txt".into();
    Reply::call("read", input)
}

fn edit(old: &str, new: &str) -> Reply {
    Reply::call(
        "edit",
        json!({ "path": "a.txt", "old_string": old, "new_string": new }),
    )
}

fn write(content: &str) -> Reply {
    Reply::call("write", json!({ "path": "a.txt", "content": content }))
}

/// Runs a turn of these replies, and returns the last tool result.
#[track_caller]
fn turn(world: &World, flags: &[&str], replies: impl IntoIterator<Item = Reply>) -> String {
    for reply in replies {
        world.model.replies(reply);
    }
    world.model.says("Done.");
    world.run(&[flags, &["--yolo"]].concat(), "go").ok();
    world.model.last_result()
}

#[test]
fn a_file_that_was_never_read_stays_unless_nothing_would_be_lost() {
    let world = with_file(&numbered(300));
    assert_has(turn(&world, &[], [write("one line\n")]), NOT_SEEN);
    assert_eq!(world.read("a.txt"), numbered(300));

    for (old, new) in [
        ("same\r\n", "same\n"),
        ("same\n", "same"),
        ("", "new\n"),
        ("\n", "new\n"),
    ] {
        world.write("a.txt", old);
        assert_has(turn(&world, &[], [write(new)]), "Replaced a.txt");
    }
}

#[test]
fn a_person_may_replace_anything_but_an_agents_own_wstack_may_not() {
    let world = with_file(&numbered(300));
    let input = json!({ "path": "a.txt", "content": "line 7\n" });
    let command = format!(
        "{} tool call write --input '{input}'",
        world.program.display()
    );
    assert_has(
        turn(
            &world,
            &[],
            [Reply::call("bash", json!({ "command": command }))],
        ),
        NOT_SEEN,
    );

    assert_has(
        world.tool("write", input).ok(),
        "a.txt had 300 lines, of which 299 went",
    );
}

#[test]
fn every_page_must_have_been_read_and_pages_add_up_across_a_restart() {
    let world = with_file(&numbered(3000));
    let said = turn(&world, &[], [read(json!({})), write(&numbered(2000))]);
    assert_has(
        said,
        "only part of it, and not line 2001\nhint: `read` on with offset 2001",
    );
    let said = turn(
        &world,
        &["--continue"],
        [read(json!({ "offset": 2002 })), write("short\n")],
    );
    assert_has(said, "not line 2001");
    assert_eq!(world.read("a.txt"), numbered(3000));

    world.kill_daemon();
    let missing = read(json!({ "offset": 2001, "limit": 1 }));
    let said = turn(&world, &["--continue"], [missing, write(&numbered(2000))]);
    assert_has(said, "a.txt had 3000 lines, of which 1000 went");
}

#[test]
fn a_read_that_left_something_out_does_not_count() {
    let batch = |calls: Value| Reply::call("batch_tool_use", json!({ "calls": calls }));
    let whole = json!({ "tool": "read", "input": { "path": "a.txt" } });
    let wide = format!("{}\n", "word ".repeat(600)).repeat(20);
    for (content, look) in [
        (
            "fn a() {}\nbody\n".into(),
            read(json!({ "mode": "summary" })),
        ),
        (
            format!("first\n{}\n", "word ".repeat(2000)),
            read(json!({})),
        ),
        (format!("token: {}\n", github_token()), read(json!({}))),
        ("binary\0\0\0".into(), read(json!({}))),
        (wide, batch(json!([whole, whole]))),
    ] {
        let world = with_file(&content);
        assert_has(
            turn(&world, &[], [look, write("short\n")]),
            "`a.txt` was not replaced",
        );
        assert_eq!(world.read("a.txt"), content);
    }

    let world = with_file("short enough\n");
    assert_has(
        turn(&world, &[], [batch(json!([whole, whole])), write("new\n")]),
        "Replaced a.txt",
    );
}

#[test]
fn a_read_counts_only_once_the_model_has_had_its_result() {
    let world = with_file("old\n");
    let both = read(json!({})).and_call("write", json!({ "path": "a.txt", "content": "new\n" }));
    assert_has(turn(&world, &[], [both]), NOT_SEEN);
    assert_has(
        turn(&world, &["--continue"], [write("new\n")]),
        "Replaced a.txt",
    );

    world.write("a.txt", "the person's\n");
    let session = world.latest_session();
    world
        .wstack(&[
            "tool",
            "call",
            "read",
            "--session",
            &session,
            "--input",
            r#"{"path":"a.txt"}"#,
        ])
        .ok();
    assert_has(
        turn(&world, &["--continue"], [write("newer\n")]),
        "changed since you read it",
    );
    assert_eq!(world.read("a.txt"), "the person's\n");
}

#[test]
fn the_models_own_changes_keep_what_it_knew_and_add_nothing() {
    let world = with_file(&numbered(30));
    let first_line = || read(json!({ "limit": 1 }));
    assert_has(
        turn(
            &world,
            &[],
            [first_line(), edit("line 1\n", "1\n"), write("x\n")],
        ),
        "was not replaced",
    );
    let rename =
        json!({ "pattern": "line", "replacement": "row", "files": "a.txt", "dry_run": false });
    assert_has(
        turn(&world, &[], [Reply::call("replace", rename), write("x\n")]),
        NOT_SEEN,
    );

    let replies = [
        read(json!({})),
        edit("row 2\n", "2\n"),
        first_line(),
        write("x\n"),
        edit("x", "y"),
    ];
    turn(&world, &[], replies.into_iter().chain([write("z\n")]));
    assert_eq!(world.read("a.txt"), "z\n");
}

#[test]
fn a_patch_shows_a_file_that_it_creates_but_not_one_that_it_renames() {
    let world = World::new();
    world.write("b.txt", "unseen\n");
    let patch = |text: &str| Reply::call("patch", json!({ "patch": text }));
    let rename = patch("diff --git a/b.txt b/a.txt\nrename from b.txt\nrename to a.txt\n");
    assert_has(turn(&world, &[], [rename, write("new\n")]), NOT_SEEN);

    std::fs::remove_file(world.path("a.txt")).unwrap();
    let create = patch("--- /dev/null\n+++ b/a.txt\n@@ -0,0 +1 @@\n+made\n");
    assert_has(
        turn(&world, &[], [create, write("new\n")]),
        "Replaced a.txt",
    );
}

#[test]
fn what_compaction_has_dropped_must_be_read_again() {
    let world = with_file(&numbered(1500));
    turn(&world, &[], [read(json!({}))]);
    world.model.says("The file was read.");
    world.run(&["--continue"], "/compact").ok();

    assert_has(
        turn(&world, &["--continue"], [write("from memory\n")]),
        NOT_SEEN,
    );
    assert_has(
        turn(&world, &["--continue"], [read(json!({})), write("new\n")]),
        "Replaced a.txt",
    );
}

#[test]
fn a_template_replaces_no_unseen_file_either() {
    let world = with_file("unseen\n");
    world.configure(json!({ "plugins": { "template-engine": true } }));
    let input =
        json!({ "template": "{{word}}", "variables": { "word": "new" }, "output_path": "a.txt" });
    let fill = || Reply::call("template_expand", input.clone());
    assert_has(turn(&world, &[], [fill()]), NOT_SEEN);
    assert_has(
        turn(&world, &[], [read(json!({})), fill()]),
        "a.txt had 1 line, of which 1 went",
    );
}
