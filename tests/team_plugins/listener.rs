use super::*;

fn subjects(world: &World) -> Vec<String> {
    mail_from(world, "todo-listener")
        .iter()
        .map(|mail| text(&mail["subject"]).into())
        .collect()
}

fn working_on(content: &str) -> Value {
    todos(&[
        ("Plan", "completed"),
        (content, "in_progress"),
        ("Test", "pending"),
    ])
}

#[test]
fn a_change_is_broadcast_and_a_repeat_a_look_or_a_failure_is_not() {
    let world =
        world_with(json!({ "todo-listener": { "cooldownMs": 0, "subjectPrefix": "now: " } }));
    let twice = json!({ "id": "a", "content": "Twice", "status": "pending" });
    world
        .model
        .calls("todo", working_on("Build\nit"))
        .calls("todo", working_on("Build\nit"))
        .calls("todo", json!({}));
    world
        .model
        .calls("todo", json!({ "todos": [twice, twice] }))
        .says("ok");
    world.run(&[], "go").ok();

    assert_eq!(subjects(&world), ["now: Build it"]);
    let mail = &mail_from(&world, "todo-listener")[0];
    assert_eq!((text(&mail["type"]), text(&mail["to"])), ("status", "*"));
    assert_eq!(
        ["count", "pending", "completed"].map(|key| &mail["json"][key]),
        [3, 1, 1]
    );
    assert_lacks(world.model.last_request().body.to_string(), "now: Build");
}

#[test]
fn repeats_go_out_on_request_and_secrets_never() {
    let world =
        world_with(json!({ "todo-listener": { "cooldownMs": 0, "broadcastOnChange": false } }));
    let list = working_on(&format!("{} {}", "x".repeat(180), github_token()));
    (0..2).for_each(|_| _ = world.tool("todo", list.clone()).ok());
    assert_eq!(subjects(&world).len(), 2);
    assert_lacks(
        json!(mail_from(&world, "todo-listener")).to_string(),
        "ghp_",
    );
}

#[test]
fn the_last_change_of_a_turn_survives_the_cooldown() {
    let world = world_with(json!({ "todo-listener": { "cooldownMs": 3_600_000 } }));
    ["one", "two", "three"]
        .iter()
        .for_each(|step| _ = world.model.calls("todo", working_on(step)));
    world.model.says("ok");
    world.run(&[], "go").ok();
    assert_eq!(subjects(&world), ["todo: one", "todo: three"]);
}

#[test]
fn a_waiting_change_goes_out_when_the_cooldown_ends() {
    let world = world_with(json!({ "todo-listener": { "cooldownMs": 500 } }));
    world
        .model
        .calls("todo", working_on("one"))
        .calls("todo", working_on("two"))
        .runs(WAIT_FOR_GO);
    world.detach(&["--yolo"], "go");
    world.pid_in("pid");
    eventually("both are out", || {
        (subjects(&world) == ["todo: one", "todo: two"]).then_some(())
    });
}

#[test]
fn a_waiting_change_goes_out_when_the_plugin_is_unloaded() {
    let world = world_with(json!({ "todo-listener": { "cooldownMs": 3_600_000 } }));
    ["one", "two"]
        .iter()
        .for_each(|step| _ = world.tool("todo", working_on(step)).ok());
    assert_eq!(
        world.tool("todo_listener_status", json!({})).json()["counters"]["delayed"],
        1
    );
    world.wstack(&["plugins", "reload"]).ok();
    eventually("both are out", || {
        (subjects(&world) == ["todo: one", "todo: two"]).then_some(())
    });
}
