//! What holds for all of the plugins that ship with wstack.

use crate::support::*;

fn with_every_plugin() -> World {
    let world = World::new();
    let plugins: Value = wstack_plugins::catalog()
        .iter()
        .map(|it| it.name().to_owned())
        .collect();
    world.configure(json!({ "plugins": plugins }));
    world
}

/// `catalog/names.txt` has the released plugins in the order of their hooks, each with its tools.
/// A new plugin may stand anywhere between them, and needs no line there.
#[test]
fn every_released_plugin_is_there_in_its_order_with_its_tools() {
    let world = with_every_plugin();
    let plugins = world.wstack(&["plugins", "list", "--json"]).json();
    let tools = world.wstack(&["tool", "list", "--json"]).json();
    let named = |list: &Value, name: &str| -> Value {
        let entries = list.as_array().unwrap().iter();
        let found: Vec<_> = entries.filter(|entry| entry["name"] == name).collect();
        assert_eq!(found.len(), 1, "`{name}` must be listed once");
        found[0].clone()
    };

    let mut released = Vec::new();
    for line in include_str!("catalog/names.txt").lines() {
        let (plugin, its_tools) = line.split_once(": ").unwrap();
        let listed = named(&plugins, plugin);
        for tool in its_tools.split(' ') {
            let is_listed = listed["tools"].as_array().unwrap().contains(&tool.into());
            assert!(is_listed, "{plugin} lacks {tool}");
            named(&tools, tool);
        }
        released.push(plugin);
    }

    let catalog = wstack_plugins::catalog();
    let mut in_order: Vec<_> = catalog.iter().map(|plugin| plugin.name()).collect();
    assert_eq!(plugins.as_array().unwrap().len(), in_order.len());
    in_order.retain(|name| released.contains(name));
    assert_eq!(in_order, released);
}

#[test]
fn the_plugins_accept_wrongstacks_config() {
    let world = with_every_plugin();
    for config in include_str!("catalog/options.jsonl").lines() {
        world.configure(config);
        assert_lacks(
            world.wstack(&["config", "check"]).exits(0).stderr,
            "warning",
        );
        let config: Value = serde_json::from_str(config).unwrap();
        // Some options are only checked when their plugin starts.
        for (plugin, _) in config["extensions"].as_object().into_iter().flatten() {
            world.wstack(&["plugins", "enable", plugin]).ok();
            assert_lacks(world.bash("true").exits(0).stderr, "did not start");
            assert_eq!(world.health_of(plugin)["ok"], true, "{config}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn with_all_of_them_on_a_turn_works_and_reloads_leave_nothing_behind() {
    let world = with_every_plugin();
    world.git("init -q -b work");
    world.write("docs/guide.md", "# Guide\n");
    let mut rpc = world.rpc();
    let session = world.create_session(&mut rpc);
    rpc.call("session/subscribe", json!({ "sessionId": session }));
    let mut turn = |name: &str| {
        world
            .model
            .calls("write", json!({ "path": name, "content": "Some notes.\n" }));
        world
            .model
            .calls("semantic_search", json!({ "query": "notes" }))
            .runs(&format!("cat {name}"))
            .says("Done.");
        rpc.call(
            "turn/start",
            json!({ "sessionId": session, "prompt": "go" }),
        );
        let events = rpc.events_until("turn.completed");
        assert_eq!(events.last().unwrap()["outcome"], "completed");
        assert_eq!(
            of_type(&events, "tool.result")
                .iter()
                .filter(|it| it["isError"] != true)
                .count(),
            3
        );
        assert_has(world.model.last_result(), "Some notes.");
    };
    let mut observer = world.rpc();
    let mut held = || world.held(&mut observer);
    let mut reloader = world.rpc();
    turn("before.md");
    let before = held();

    for _ in 0..100 {
        reloader.call("plugins/reload", json!({ "cwd": world.project }));
    }
    turn("after.md");

    eventually(
        &format!("tasks, descriptors and children are back at {before:?}"),
        || {
            held()
                .iter()
                .zip(before)
                .all(|(now, before)| *now <= before)
                .then_some(())
        },
    );
    world.wstack(&["plugins", "health"]).ok();
}
