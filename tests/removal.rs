//! What is left of a session once it has been removed: none of its words, anywhere in the home.

use std::fs;

use crate::support::*;

const MARKER: &str = "quince-marmalade";

/// The files in the home that hold the marker.
fn traces(world: &World) -> Vec<String> {
    let holds_marker = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).contains(MARKER);
    let files = files_under(&world.home)
        .into_iter()
        .filter(|file| fs::read(file).is_ok_and(holds_marker));
    files.map(|file| file.display().to_string()).collect()
}

#[track_caller]
fn assert_no_trace(world: &World) {
    assert_eq!(traces(world), [""; 0]);
    // The database writes what it holds only now.
    world.wstack(&["daemon", "stop"]).ok();
    assert_eq!(traces(world), [""; 0]);
}

fn titles(world: &World) -> Vec<String> {
    let sessions = world
        .wstack(&["sessions", "list", "--all", "--json"])
        .json();
    sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|session| text(&session["title"]).to_owned())
        .collect()
}

fn delegate(task: &str) -> Value {
    json!({ "task": format!("{MARKER}: {task}") })
}

#[test]
fn a_session_goes_with_its_title_its_subagents_and_the_notes_about_them() {
    let world = World::new();
    world.model.says("Kept.");
    world.run(&[], "another session").ok();
    world
        .model
        .calls("delegate", delegate("child"))
        .calls("delegate", delegate("grandchild"));
    world
        .model
        .says(&format!("{MARKER} below"))
        .says(&format!("{MARKER} between"))
        .says("Done.");
    world
        .run(
            &["--name", "doomed", "--yolo"],
            &format!("{MARKER} is the plan"),
        )
        .ok();
    world
        .wstack(&["mail", "send", "--to", "user", "unrelated"])
        .ok();
    world.wstack(&["daemon", "stop"]).ok();
    assert_eq!(
        titles(&world)
            .iter()
            .filter(|title| title.starts_with(MARKER))
            .count(),
        3
    );
    assert_has(world.wstack(&["mail", "list", "--json"]).ok(), MARKER);

    world.wstack(&["sessions", "rm", "doomed"]).ok();

    assert_no_trace(&world);
    assert_eq!(titles(&world), ["another session"]);
    let mail = world.wstack(&["mail", "list", "--json"]).json();
    assert_eq!(mail[0]["subject"], "(erased with its session)");
    assert_eq!(
        mail.as_array().unwrap().last().unwrap()["body"],
        "unrelated"
    );
    world.wstack(&["daemon", "stop"]).ok();
    fs::remove_dir_all(world.home.join("index")).unwrap();
    assert_eq!(world.wstack(&["mail", "list", "--json"]).json(), mail);
}

#[test]
fn an_error_that_quotes_the_prompt_does_not_stay_in_the_log() {
    let world = World::new();
    world
        .model
        .replies(Reply::failure(400, &format!("cannot take `{MARKER}`")));
    world.run(&["--name", "doomed"], MARKER).fails(1, MARKER);

    world.wstack(&["sessions", "rm", "doomed"]).ok();

    assert_no_trace(&world);
}

#[test]
fn the_chats_history_loses_that_sessions_prompts_and_keeps_the_others() {
    let world = World::new();
    for (name, prompt) in [
        ("kept", "first words"),
        ("doomed", MARKER),
        ("also-kept", "last words"),
    ] {
        world.model.says("Heard you.");
        let mut chat = world.screen(&[
            "chat",
            "--model",
            world.wire.model(),
            "--name",
            name,
            prompt,
        ]);
        chat.shows("Heard you.");
        world.wstack(&["wait", name]).ok();
        chat.enter("/quit");
        chat.finish();
    }
    assert!(
        traces(&world)
            .iter()
            .any(|file| file.ends_with("chat-history.jsonl"))
    );

    world.wstack(&["sessions", "rm", "doomed"]).ok();

    assert_no_trace(&world);
    let history = fs::read_to_string(world.home.join("chat-history.jsonl")).unwrap();
    let prompts: Vec<String> = history.lines().flat_map(serde_json::from_str).collect();
    assert_eq!(prompts, ["first words", "last words"]);
}

#[test]
fn nothing_goes_while_a_subagent_is_running() {
    let world = World::new();
    world
        .model
        .calls("delegate", json!({ "task": "look", "name": "helper" }))
        .says("Seen.")
        .says("Done.");
    world.run(&["--name", "parent", "--yolo"], "go").ok();
    world.model.runs(WAIT_FOR_GO).says("Finished.");
    let helper = world.start(&["--session", "helper", "--yolo"], "one more thing");
    world.pid_in("pid");

    world
        .wstack(&["sessions", "rm", "parent"])
        .fails(1, "is running");

    assert_eq!(titles(&world).len(), 2);
    world.let_command_finish();
    helper.finish().ok();
}

#[test]
fn gc_leaves_no_trace_of_a_run_or_of_a_subagent_that_had_several_tasks() {
    let world = World::new();
    world
        .wstack(&["cron", "add", "tidy", "--every", "1h", "--yolo", "Tidy."])
        .ok();
    world
        .model
        .calls("delegate", json!({ "task": MARKER, "name": "helper" }))
        .says("One.");
    world.model.calls(
        "assign_task",
        json!({ "subagentId": "helper", "description": MARKER }),
    );
    world.model.answers_with(|_| Reply::text("Done."));
    world.wstack(&["cron", "run", "tidy"]).ok();
    assert_eq!(of_type(&world.events("helper"), "turn.queued").len(), 2);
    eventually("the run is recorded", || {
        world
            .wstack(&["cron", "runs"])
            .ok()
            .contains("completed")
            .then_some(())
    });

    world.wstack(&["gc", "--yes", "--keep-days", "0"]).ok();

    assert_no_trace(&world);
}

#[test]
fn an_index_of_the_first_release_goes_with_the_titles_that_it_held() {
    let world = World::new();
    world.model.says("Kept.");
    world.run(&[], "another session").ok();
    world.wstack(&["daemon", "stop"]).ok();
    fs::remove_dir_all(world.home.join("index/titles")).unwrap();
    fs::create_dir(world.home.join("index.broken")).unwrap();
    for file in ["index/db", "index.broken/db"] {
        fs::write(world.home.join(file), MARKER).unwrap();
    }

    assert_eq!(titles(&world), ["another session"]);

    assert_no_trace(&world);
}

#[test]
fn a_title_that_a_crash_lost_or_left_behind_is_put_right() {
    let world = World::new();
    world.model.says("Kept.");
    world.run(&[], "another session").ok();
    let title = world.home.join("index/titles").join(world.latest_session());
    world.wstack(&["daemon", "restart"]).ok();
    world.kill_daemon();
    fs::write(&title, "").unwrap();
    fs::write(title.with_file_name("0123456789ab"), MARKER).unwrap();

    assert_eq!(titles(&world), ["another session"]);

    assert_no_trace(&world);
}
