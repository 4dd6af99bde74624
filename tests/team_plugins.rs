//! The plugins that keep other agents and people informed.

mod backlog;
mod handoff;
mod listener;
mod notify;
mod recap;

use crate::support::*;

/// `plugins` has the options of each plugin to turn on.
fn world_with(plugins: Value) -> World {
    let world = World::new();
    world.configure(json!({ "plugins": plugins }));
    world
}

/// A plugin's messages, oldest first, each with its body read as JSON under `json`.
fn mail_from(world: &World, plugin: &str) -> Vec<Value> {
    let mut all: Vec<Value> =
        serde_json::from_value(world.wstack(&["mail", "list", "--json"]).json()).unwrap();
    all.retain(|mail| mail["from"] == format!("plugin:{plugin}"));
    all.sort_by_key(|mail| mail["seq"].as_u64());
    all.iter_mut()
        .for_each(|mail| mail["json"] = serde_json::from_str(text(&mail["body"])).unwrap());
    all
}

fn health(world: &World, plugin: &str) -> Value {
    let all = world.wstack(&["plugins", "health", "--json"]).stdout;
    serde_json::from_str::<Vec<Value>>(&all)
        .unwrap()
        .into_iter()
        .find(|it| it["name"] == plugin)
        .unwrap()
}

/// An input for the `todo` tool, from contents and their states.
fn todos(items: &[(&str, &str)]) -> Value {
    let item = |(id, (content, status)): (usize, &(&str, &str))| json!({ "id": id.to_string(), "content": content, "status": status });
    json!({ "todos": items.iter().enumerate().map(item).collect::<Value>() })
}

#[test]
fn unused_default_plugins_leave_the_request_and_the_mailbox_as_they_are() {
    let world = World::new();
    world.model.says("ok").says("ok");
    world.run(&[], "go").ok();
    world.configure(json!({ "plugins": { "todo-tracker": false, "agent-handoff": false } }));
    world.run(&[], "go").ok();

    let requests = world.model.requests();
    assert_eq!(requests[0].body, requests[1].body);
    assert_eq!(world.wstack(&["mail", "list", "--json"]).json(), json!([]));
}

#[tokio::test]
async fn in_an_embedded_agent_a_plugin_warns_once_and_does_nothing() {
    let world = World::new();
    let env = wstack_core::api::Environment::new(
        world
            .env
            .iter()
            .map(|(name, it)| (name.to_string(), it.clone()))
            .collect(),
    );
    let chosen = wstack_providers::Switchboard::new(env)
        .choose(Some(world.wire.model()))
        .await
        .unwrap();
    let ours = wstack_plugins::catalog()
        .into_iter()
        .filter(|it| ["todo-listener", "session-recap"].contains(&it.name()));
    let builder = wstack_core::Agent::builder(&world.project).model(&chosen.name, chosen.provider);
    let agent = builder
        .plugins(wstack_tools::built_in())
        .plugins(ours)
        .build()
        .await
        .unwrap();
    let mut events = agent.session().feed().events;

    for step in ["one", "two"] {
        world
            .model
            .calls("todo", todos(&[(step, "pending")]))
            .says("ok");
        assert_eq!(agent.run("go").await.unwrap().answer, "ok");
    }
    let seen: String = std::iter::from_fn(|| events.try_recv().ok())
        .map(|event| json!(event).to_string())
        .collect();
    assert_eq!(
        ["todo-listener does nothing", "session-recap does nothing"]
            .map(|it| seen.matches(it).count()),
        [1, 1]
    );
}

#[test]
fn bad_options_are_named() {
    for (plugins, complaint) in [
        (
            json!({ "notify-hub": { "events": ["session.end"] } }),
            "session.stop",
        ),
        (json!({ "notify-hub": { "timeoutMs": 0 } }), "timeoutMs"),
        (
            json!({ "agent-handoff": { "maxBodyChars": 5 } }),
            "at least 100",
        ),
    ] {
        world_with(plugins).run(&[], "go").fails(2, complaint);
    }
}
