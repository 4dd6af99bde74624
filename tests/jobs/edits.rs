//! Pausing, resuming and editing jobs.

use super::*;

fn the_job(world: &World, command: &str) -> Value {
    list(world, &[command, "list"]).remove(0)
}

fn edit(world: &World, arguments: &[&str]) -> Ran {
    world.wstack(&[&["cron", "edit", "tidy"], arguments].concat())
}

#[test]
fn a_paused_schedule_stays_paused_and_resumes_without_a_backlog() {
    let world = World::new();
    let gate = Gate::default();
    let held = Reply::text("Tidied.").held_at("Tidied", &gate);
    world.model.replies(held);
    add(&world, "cron", &["tidy", "--every", "1s", "Tidy up."]).ok();
    world.model.wait_for_requests(1);

    let paused = world.wstack(&["cron", "pause", "tidy"]).exits(0);
    assert_has(paused.stderr, "The run that is under way goes on.");
    gate.open();
    assert_eq!(ended(&world, "tidy", 1)["outcome"], "completed");
    world.kill_daemon();
    assert_has(world.wstack(&["cron"]).ok(), "paused");
    let two_times_later = Timestamp::now() + Duration::from_secs(2);
    eventually("two of its times have come", || {
        (Timestamp::now() > two_times_later).then_some(())
    });
    let job = world.wstack(&["cron", "pause", "tidy", "--json"]).json();
    assert!(job["enabled"] == false && job["nextAt"].is_null());
    assert_eq!(job["lastRun"]["number"], 1);

    world.model.answers_with(|_| Reply::text("Tidied again."));
    let before = Timestamp::now();
    let job = world.wstack(&["cron", "resume", "tidy", "--json"]).json();

    assert!(time(&job["nextAt"]) >= before + Duration::from_secs(1));
    world.model.wait_for_requests(2);
    let runs = list(&world, &["cron", "runs"]);
    let second = &runs[runs.len() - 2];
    assert!(time(&second["startedAt"]) >= before + Duration::from_secs(1));
}

#[test]
fn a_paused_watcher_ignores_changes_and_resumes_without_a_backlog() {
    let world = watching("src");
    world.model.answers_with(|_| Reply::text("Checked."));
    world.wstack(&["watch", "pause", "watch-1"]).ok();
    world.write("src/a.rs", "while paused");
    world.wstack(&["daemon", "restart"]).ok();
    world.write("src/b.rs", "while paused");
    assert_has(world.wstack(&["watch"]).ok(), "paused");

    world.wstack(&["watch", "resume", "src"]).ok();
    world.kill_daemon();
    world.write("src/c.rs", "x");

    assert_eq!(files_of(&world, 1), "added: src/c.rs");
    assert_has(world.wstack(&["watch"]).ok(), "watching");
}

#[test]
fn an_edit_changes_only_what_is_given_and_keeps_the_history() {
    let world = World::new();
    let flags = ["--yolo", "--max-cost", "2", "--allow", "bash(ls)"];
    let schedule = ["tidy", "--at", "0 9 * * *", "--tz", "Asia/Tokyo", "Tidy."];
    add(&world, "cron", &[&schedule[..], &flags].concat()).ok();
    world.model.says("One.").says("Two.");
    world.make_due("tidy");
    ended(&world, "tidy", 1);
    let mut expected = the_job(&world, "cron");

    edit(&world, &["--prompt", "Sweep.", "--timeout", "1d"]).ok();
    world.kill_daemon();

    expected["prompt"] = json!("Sweep.");
    expected["options"]["timeoutMs"] = json!(86_400_000);
    assert_eq!(the_job(&world, "cron"), expected);
    let job = edit(&world, &["--tz", "Europe/Paris", "--json"]).json();
    assert_has(text(&job["nextLocal"]), "09:00:00 CE");
    let narrower = ["--accept-edits", "--no-allow", "--no-limits", "--json"];
    let options = edit(&world, &narrower).json()["options"].take();
    assert!(options["yolo"] == false && options["acceptEdits"] == true);
    assert!(options["allow"] == json!([]) && options["maxCostUsd"].is_null());

    edit(&world, &["--every", "1s"]).ok();
    world.model.wait_for_requests(2);
    assert_has(world.model.requests()[1].prompts().concat(), "Sweep.");
    let runs = list(&world, &["cron", "runs"]);
    assert_eq!(runs[runs.len() - 1], expected["lastRun"]);
}

#[test]
fn a_refused_edit_loses_nothing() {
    let world = watching("src");
    let token = github_token();
    add(&world, "cron", &["tidy", "--every", "1h", "Tidy up."]).ok();
    let schedule = the_job(&world, "cron");
    let watcher = the_job(&world, "watch");

    for (arguments, reason) in [
        (&[][..], "changes nothing"),
        (&["--prompt", "New.", "--at", "0 0 30 2 *"], "never comes"),
        (&["--every", "10ms"], "from one second"),
        (&["--tz", "Mars/Base"], "no time zone"),
        (&["--every", "2h", "--prompt", " "], "the prompt is empty"),
        (&["--prompt", &token], "holds a secret"),
        (
            &["--verify", "echo scripted-key-0123456789"],
            "holds a secret",
        ),
        (&["--worktree"], "git repository"),
    ] {
        edit(&world, arguments).fails(2, reason);
    }
    assert_ne!(edit(&world, &["--mode", "nonesuch"]).status, Some(0));
    assert_has(edit(&world, &["--model", "no/such"]).stderr, "auth set");
    let watch = |arguments: &[&str]| world.wstack(&[&["watch", "edit"], arguments].concat());
    watch(&["tidy", "--glob", "src"]).fails(2, "cannot become a watcher");
    watch(&["watch-1", "--glob", "missing/*.rs"]).fails(1, "there is no `missing`");
    watch(&["watch-2", "--yolo"]).fails(1, "`watch-1`");

    world.model.says("Checked.");
    assert_eq!(the_job(&world, "watch"), watcher);
    world.write("src/a.rs", "x");
    assert_eq!(files_of(&world, 1), "changed: src/a.rs");
    world.wstack(&["daemon", "restart"]).ok();
    assert_eq!(the_job(&world, "cron"), schedule);
}

#[test]
fn an_edit_during_a_watchers_run_leaves_the_run_alone_and_loses_no_change() {
    let world = watching("src");
    let gate = Gate::default();
    world.write("docs/old.rs", "x");
    let own_edit = json!({ "path": "src/own.rs", "content": "x" });
    let held = Reply::text("Done.").held_at("Done", &gate);
    world
        .model
        .calls("write", own_edit)
        .replies(held)
        .says("Ok.");
    world.write("src/a.rs", "x");
    world.model.wait_for_requests(2);
    world.write("src/meanwhile.rs", "x");
    world.write("src/notes.md", "x");

    let edit = [
        "watch", "edit", "src", "--glob", "*.rs", "--prompt", "Lint.",
    ];
    world.wstack(&edit).ok();
    world.write("docs/new.rs", "x");
    gate.open();

    let files = files_of(&world, 2);
    assert_eq!(files, "added: docs/new.rs\nadded: src/meanwhile.rs");
    assert_has(world.model.last_request().prompts().concat(), "Lint.");
    assert_eq!(list(&world, &["cron", "runs"])[1]["outcome"], "completed");
}

#[test]
fn an_agent_can_neither_pause_nor_resume_nor_edit_even_its_own_job() {
    let world = World::new();
    let schedule = json!({ "name": "own", "intervalMs": 3_600_000, "action": "Look." });
    world.tool("cron_schedule", schedule).ok();
    world.wstack(&["cron", "pause", "own"]).ok();

    for command in ["pause own", "resume own", "edit own --yolo"] {
        let line = format!("{} cron {command}", world.program.display());
        world.bash(&line).fails(1, "only a person can");
    }

    assert_has(world.tool("cron_list", json!({})).ok(), "paused");
    let edit = ["cron", "edit", "own", "--every", "2h", "--json"];
    let job = world.wstack(&edit).json();
    assert!(job["agent"].is_string() && job["enabled"] == false && job["nextAt"].is_null());
}

#[test]
fn a_length_of_time_may_have_days_and_weeks() {
    let world = World::new();
    add(&world, "cron", &["tidy", "--every", "1d", "Tidy up."]).ok();
    assert_eq!(the_job(&world, "cron")["trigger"]["everyMs"], 86_400_000);

    for (given, shown) in [("2w", "every 14d "), ("1d12h", "every 1d 12h ")] {
        edit(&world, &["--every", given]).ok();
        assert_has(world.wstack(&["cron"]).ok(), shown);
    }
    edit(&world, &["--every", "1mo"]).fails(2, "1d or 2w");
}
