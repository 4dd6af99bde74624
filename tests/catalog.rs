//! What holds for all of the plugins that ship with wstack.

use std::collections::BTreeMap;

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

#[test]
fn all_64_are_there_with_their_tools_and_accept_wrongstacks_config() {
    let world = with_every_plugin();
    let expected = include_str!("catalog/names.txt")
        .lines()
        .filter_map(|it| it.split_once(": "));
    let expected = BTreeMap::from_iter(
        expected.map(|(plugin, tools)| (plugin, Vec::from_iter(tools.split(' ')))),
    );
    assert_eq!(expected.len(), 64);

    let (plugins, tools) = (
        world.wstack(&["plugins", "list", "--json"]).json(),
        world.wstack(&["tool", "list", "--json"]).json(),
    );
    let listed = BTreeMap::from_iter(
        plugins
            .as_array()
            .unwrap()
            .iter()
            .map(|it| (text(&it["name"]), &it["tools"])),
    );
    assert_eq!(
        Vec::from_iter(listed.keys()),
        Vec::from_iter(expected.keys())
    );
    for (plugin, tool) in expected
        .iter()
        .flat_map(|(plugin, tools)| tools.iter().map(move |it| (plugin, *it)))
    {
        assert!(
            listed[plugin].as_array().unwrap().contains(&tool.into()),
            "{plugin} lacks {tool}"
        );
        assert_eq!(
            tools
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["name"] == tool)
                .count(),
            1,
            "{tool}"
        );
    }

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
