use super::*;

fn ids(world: &World, filter: Value) -> Vec<String> {
    let listed = world.tool("todo_tracker_list", filter).json();
    listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| text(&item["id"]).into())
        .collect()
}

#[test]
fn the_backlog_outlasts_its_session_and_the_daemon() {
    let world = World::new();
    world.model.calls(
        "todo_tracker_add",
        json!({ "content": "Tidy up", "tags": ["docs"], "notes": "see README" }),
    );
    world
        .model
        .calls(
            "todo_tracker_add",
            json!({ "content": "Fix login", "priority": "high" }),
        )
        .says("ok");
    world.run(&[], "note these").ok();
    world.kill_daemon();

    assert_eq!(ids(&world, json!({})), ["todo-2", "todo-1"]);
    assert_eq!(ids(&world, json!({ "limit": 1 })), ["todo-2"]);
    assert_eq!(ids(&world, json!({ "priority": "normal" })), ["todo-1"]);
    let item = world
        .tool("todo_tracker_list", json!({ "tag": "docs" }))
        .json()["items"][0]
        .take();
    assert_eq!(
        (text(&item["notes"]), text(&item["sourceSessionId"])),
        ("see README", &*world.latest_session())
    );
    let pulled = world.tool("todo_tracker_pull", json!({})).json();
    assert_has(
        world.tool("todo", json!({ "todos": pulled["todos"] })).ok(),
        "[ ] todo-2: Fix login",
    );

    world
        .tool("todo_tracker_complete", json!({ "id": "todo-2" }))
        .ok();
    world
        .tool("todo_tracker_drop", json!({ "id": "todo-1" }))
        .ok();
    assert_eq!(
        world.tool("todo_tracker_pull", json!({})).json()["todos"],
        json!([])
    );
    assert_eq!(ids(&world, json!({ "status": "dropped" })), ["todo-1"]);
    assert_eq!(
        world.tool("todo_tracker_status", json!({})).json()["completed"],
        1
    );
}

#[test]
fn removing_needs_approval_and_bad_items_are_refused() {
    let world = world_with(json!({ "todo-tracker": { "filePath": "backlog.json" } }));
    let add = |input| world.tool("todo_tracker_add", input);
    add(json!({ "content": " " })).fails(1, "`content` is empty");
    add(json!({ "content": "x".repeat(9000) })).fails(1, "8000 characters");
    add(json!({ "content": "Rotate", "notes": github_token() })).fails(1, "secret");
    add(json!({ "content": "Ship it" })).ok();

    world
        .model
        .calls("todo_tracker_remove", json!({ "id": "todo-1" }))
        .says("ok");
    world.run(&[], "clear it").exits(3);
    assert_has(world.read("backlog.json"), "Ship it");
    world
        .tool("todo_tracker_remove", json!({ "id": "todo-1" }))
        .ok();
    assert_lacks(world.read("backlog.json"), "Ship it");
    world
        .tool("todo_tracker_complete", json!({ "id": "todo-1" }))
        .fails(1, "no item `todo-1`");
}
