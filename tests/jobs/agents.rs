//! The cron and file-watcher plugins.

use super::*;

fn schedule(name: &str) -> Value {
    json!({ "name": name, "intervalMs": 3_600_000, "action": "Look around." })
}

fn mail(world: &World, count: usize) -> Vec<Value> {
    eventually("mail arrives", || {
        Some(list(world, &["mail", "list"])).filter(|mail| mail.len() >= count)
    })
}

fn configure_watcher(world: &World, options: Value) {
    world.configure(json!({ "extensions": { "file-watcher": options } }));
}

#[test]
fn an_agents_job_has_only_that_turns_rights() {
    let world = World::new();
    world
        .model
        .calls("cron_schedule", schedule("look"))
        .says("Scheduled.");
    world
        .run(
            &[
                "--allow",
                "cron_schedule",
                "--allow",
                "bash(touch allowed)",
                "--max-cost",
                "2",
            ],
            "go",
        )
        .ok();
    assert!(
        world
            .model
            .last_request()
            .tools()
            .iter()
            .all(|it| !it.starts_with("cron") && !it.starts_with("watch"))
    );
    world.configure(json!({ "yolo": true }));
    world
        .model
        .runs("touch allowed")
        .runs("touch other")
        .says("Looked.");

    world.make_due("look");

    assert_eq!(ended(&world, "look", 1)["outcome"], "stopped");
    assert!(world.has("allowed") && !world.has("other"));
    assert_eq!(
        list(&world, &["cron", "list"])[0]["options"]["maxCostUsd"],
        2.0
    );
    assert_has(
        world.wstack(&["plugins", "health", "--json"]).ok(),
        r#""job_fired": 1"#,
    );
}

#[test]
fn scheduling_and_watching_ask_first_and_plan_mode_schedules_nothing() {
    let world = World::new();
    for (tool, input) in [
        ("cron_schedule", schedule("look")),
        ("watch_start", json!({ "paths": ["."] })),
    ] {
        world.model.calls(tool, input).says("Refused.");
        world.run(&[], "go").fails(3, "needed approval");
    }

    world
        .model
        .calls("cron_schedule", schedule("look"))
        .says("Refused.");
    world.run(&["--yolo", "--mode", "plan"], "go").ok();

    assert_has(world.model.last_result(), "read-only");
    assert_eq!(list(&world, &["cron", "list"]).len(), 0);
}

#[test]
fn an_agent_cannot_touch_a_persons_job() {
    let world = World::new();
    add(&world, "cron", &["mine", "--every", "1h", "Look."]).ok();

    world
        .tool("cron_cancel", json!({ "name": "mine" }))
        .fails(1, "the user's job");
    world
        .tool("cron_schedule", schedule("mine"))
        .fails(1, "already has a job");
    for command in [
        "cron rm mine",
        "cron add x --every 1h --yolo Go",
        "cron run mine",
        "gc --yes",
    ] {
        world
            .bash(&format!("{} {command}", world.program.display()))
            .fails(1, "only a person can");
    }

    assert_has(world.tool("cron_list", json!({})).ok(), "made by the user");
}

#[test]
fn the_cron_plugins_options_hold() {
    let world = World::new();
    world
        .tool(
            "cron_schedule",
            json!({ "name": "kept", "intervalMs": 1000, "action": "Go.", "enabled": false }),
        )
        .ok();
    let options =
        json!({ "maxConcurrentJobs": 2, "timezone": "Asia/Tokyo", "persistSchedules": false });
    world.configure(json!({ "extensions": { "cron": options } }));

    let before = Timestamp::now();
    let answer = world.tool("cron_schedule", schedule("brief")).ok();
    let next = time(&list(&world, &["cron", "list"])[0]["nextAt"]);
    assert!((before..=Timestamp::now()).contains(&(next - Duration::from_hours(1))));
    let in_tokyo = next + Duration::from_hours(9);
    assert_has(answer, &in_tokyo.strftime("%T JST").to_string());
    world
        .tool("cron_schedule", schedule("third"))
        .fails(1, "maxConcurrentJobs");
    world.wstack(&["daemon", "restart"]).ok();

    let [kept] = &list(&world, &["cron", "list"])[..] else {
        panic!("expected one job")
    };
    assert!(
        kept["name"] == "kept" && kept["nextAt"].is_null() && kept["options"]["yolo"].is_null()
    );
    world.tool("cron_cancel", json!({ "name": "kept" })).ok();
    assert_has(
        world.tool("cron_list", json!({})).ok(),
        "Nothing is scheduled",
    );
}

#[test]
fn an_agent_hears_by_mail_of_others_changes_but_not_of_its_own() {
    let (world, gate) = (World::new(), Gate::default());
    configure_watcher(&world, json!({ "debounceMs": 100 }));
    world.write("src/old.rs", "");
    let watch = json!({ "paths": ["src"], "events": ["add"], "recursive": false });
    world
        .model
        .calls("watch_start", watch)
        .calls("write", json!({ "path": "src/own.rs", "content": "x" }));
    world.model.replies(
        Reply::call("watch_stop", json!({ "watch_id": "w1" })).held_at("message_stop", &gate),
    );
    world.model.calls("watch_list", json!({})).says("Seen.");
    let client = world.start(&["--yolo"], "go");
    world.model.wait_for_requests(3);

    ["src/old.rs", "src/below/x.rs", "src/new.rs"]
        .iter()
        .for_each(|it| world.write(it, "x"));

    assert_eq!(mail(&world, 1)[0]["body"], "added: src/new.rs");
    gate.open();
    client.finish().ok();
    assert_has(
        world.model.last_request().body.to_string(),
        "added: src/new.rs",
    );
    assert_has(world.model.last_result(), "[]");
    world
        .tool("watch_start", json!({ "paths": ["missing"] }))
        .fails(1, "there is no `missing`");
    world
        .tool("watch_stop", json!({ "watch_id": "w9" }))
        .fails(1, "no watch `w9`");
}

#[test]
fn configured_watches_begin_with_the_first_turn_and_end_with_the_plugin() {
    let world = World::new();
    ["docs/a.md", "src/a.rs"]
        .iter()
        .for_each(|it| world.write(it, ""));
    let options = json!({ "debounceMs": 20, "watchOnStartup": ["docs"], "autoIndex": true, "indexProjectRoot": "src" });
    configure_watcher(&world, options);
    world.model.says("Hello.");
    world.run(&[], "hi").ok();
    let session = world.latest_session();
    let listed = || {
        world
            .wstack(&["tool", "call", "watch_list", "--session", &session])
            .ok()
    };

    ["src/a.rs", "docs/a.md"]
        .iter()
        .for_each(|it| world.write(it, "x"));

    assert_eq!(mail(&world, 1)[0]["body"], "changed: docs/a.md");
    eventually("it is in the index", || {
        listed().contains(r#""src/a.rs": "change""#).then_some(())
    });
    world.wstack(&["plugins", "reload", "file-watcher"]).ok();
    assert_lacks(listed(), "watch_id");
}

#[test]
fn a_changed_manifest_reaches_its_agent_or_else_the_user() {
    let world = World::new();
    configure_watcher(
        &world,
        json!({ "depWatcher": { "enabled": true, "debounceMs": 100 } }),
    );
    world.model.says("Hello.").says("Ready.").says("Audited.");
    world.run(&[], "hi").ok();

    ["notes.md", "package.json"]
        .iter()
        .for_each(|it| world.write(it, "{}"));
    let first = mail(&world, 1).remove(0);
    assert_eq!(first["to"], "user");
    assert_has(
        text(&first["body"]),
        "added: package.json\nThis comes to you because",
    );

    world.run(&["--name", "tech-stack"], "wait for work").ok();
    world.write("api/go.mod", "module api");
    world.model.wait_for_requests(3);
    assert_has(
        world.model.last_request().body.to_string(),
        "added: api/go.mod",
    );
}

#[test]
fn a_subagent_cannot_leave_a_job_behind() {
    let world = World::new();
    world
        .model
        .calls("delegate", json!({ "task": "look" }))
        .calls("cron_schedule", schedule("look"))
        .says("No.")
        .says("ok");

    world.run(&["--yolo", "--max-cost", "1"], "go").ok();

    assert_has(
        &world.model.requests()[2].results()[0],
        "neither a subagent",
    );
    assert!(list(&world, &["cron", "list", "--all"]).is_empty());
}
