//! `plugins new`, `add`, `reload` and `remove`.

use super::*;

#[test]
fn a_new_plugin_type_checks_and_works_as_it_is() {
    let world = World::new();
    world.wstack(&["plugins", "new", "my-hello"]).ok();
    world
        .wstack(&["plugins", "new", "my-hello"])
        .fails(2, "is not empty");
    world
        .wstack(&["plugins", "new", "My Hello"])
        .fails(2, "lower-case letters");
    if are_installed(&["tsc"], &std::env::var("PATH").unwrap()) {
        Running::start(&mut world.program("tsc", &["-p", "my-hello"]))
            .finish()
            .ok();
    }

    world.wstack(&["plugins", "add", "--yes", "my-hello"]).ok();
    std::fs::remove_dir_all(world.path("my-hello")).unwrap();
    world.kill_daemon();

    assert_eq!(
        world.tool("my_hello_greet", json!({ "name": "you" })).ok(),
        "Hello, you!\n"
    );
    assert_has(world.wstack(&["tool", "list"]).ok(), "my_hello_greet");
}

#[test]
fn adding_shows_the_permissions_and_asks() {
    let world = World::new();
    let manifest = json!({ "version": "1.0.0", "permissions": { "write": ["out/**"], "network": ["api.example.com:443"] } });
    let folder = world.write_plugin("hello", manifest, &probing("return 'hi'"));
    let answering = |answer: &str, meanwhile: &dyn Fn()| {
        let mut client = Running::on_terminal(world.command(&["plugins", "add", &folder]));
        let shown = client.wait_for("Add hello?");
        [
            "hello 1.0.0 may:",
            "write          out/**",
            "connect to     api.example.com:443",
        ]
        .into_iter()
        .for_each(|it| assert_has(&shown, it));
        meanwhile();
        client.type_line(answer);
        client.finish()
    };

    world.wstack(&["plugins", "add", &folder]).fails(3, "--yes");
    answering("n", &|| {}).exits(1);
    assert!(!world.home.join("plugins/hello").exists());
    answering("y", &|| {}).ok();
    assert_eq!(world.tool("probe", json!({})).ok(), "hi\n");
    let widen = || {
        drop(world.write_plugin(
            "hello",
            json!({ "permissions": { "write": ["**"] } }),
            &probing(""),
        ))
    };
    assert_has(
        answering("y", &widen).exits(1).stdout,
        "the manifest changed",
    );
}

#[test]
fn a_reload_applies_an_edit_to_a_running_turn_and_keeps_the_old_code_if_it_is_broken() {
    let version = |number: u32| {
        format!(
            "let carried;
            export default {{
                async setup(api) {{ carried = await api.session.state.get('carried'); }},
                teardown: (api) => api.session.state.set('carried', {number}),
                hooks: {{ afterToolCall: () => `version {number} after ${{carried}}` }},
            }}"
        )
    };
    let (world, gates) = (World::new(), [Gate::default(), Gate::default()]);
    world.add_plugin("live", json!({}), &version(1));
    let held = |gate, word: &str| {
        Reply::call("bash", json!({ "command": format!(": {word}") })).held_at("message_stop", gate)
    };
    world
        .model
        .replies(held(&gates[0], "a"))
        .replies(held(&gates[1], "b"))
        .says("Done.");
    let client = world.start(&["--yolo"], "go");

    world.model.wait_for_requests(1);
    world.write("../live/index.ts", "export default {");
    world
        .wstack(&["plugins", "reload", "live"])
        .fails(2, "live was not reloaded: index.ts:1:");
    gates[0].open();
    world.model.wait_for_requests(2);
    world.write("../live/index.ts", version(2));
    world.wstack(&["plugins", "reload"]).ok();
    gates[1].open();

    client.finish().ok();
    let results = world.model.last_request().results();
    assert_has(&results[0], "[live] version 1 after undefined");
    assert_has(&results[1], "[live] version 2 after 1");
}

#[test]
fn editing_a_linked_manifest_widens_nothing() {
    let world = World::new();
    let source = probing("return api.writeFile('made', '')");
    world.add_plugin("linked", json!({}), &source);
    world.write_plugin(
        "linked",
        json!({ "permissions": { "write": ["**"] } }),
        &source,
    );

    assert_has(
        world
            .wstack(&["plugins", "reload", "linked"])
            .exits(0)
            .stderr,
        "linked's manifest has changed",
    );

    assert_eq!(world.tool("probe", json!({})).ok(), "false\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_runs_only_for_an_enabled_plugin_and_none_is_left_behind() {
    let world = World::new();
    world.write(
        "../home/plugins/placed/plugin.json",
        r#"{ "name": "placed" }"#,
    );
    world.write("../home/plugins/placed/index.js", probing("return 'here'"));
    let count = |wanted| {
        eventually("the processes have ended", || {
            (world.children("wstack-script").len() == wanted).then_some(())
        })
    };

    assert_has(world.wstack(&["plugins", "list"]).ok(), "placed");
    world.bash("true").ok();
    assert!(world.children("wstack-script").is_empty());
    world.wstack(&["plugins", "enable", "placed"]).ok();
    (0..10).for_each(|_| drop(world.wstack(&["plugins", "reload", "placed"]).ok()));
    assert_eq!(world.tool("probe", json!({})).ok(), "here\n");
    count(1);
    world.wstack(&["plugins", "disable", "placed"]).ok();
    count(0);

    world.wstack(&["plugins", "remove", "--yes", "placed"]).ok();
    assert_lacks(world.wstack(&["config", "check"]).exits(0).stderr, "placed");
    world
        .wstack(&["plugins", "remove", "--yes", "cron"])
        .fails(2, "part of wstack");
}

#[test]
fn a_reload_during_the_plugins_own_call_lets_it_finish_and_tear_down_first() {
    let source = "export default {
        async setup(api) {
            const found = await api.session.state.get('left');
            api.registerHook('afterToolCall', () => `found ${found}`);
            api.registerTool({ name: 'wait', async execute() {
                await api.writeFile('began', '');
                while (await api.readFile('go') === undefined) await new Promise((on) => setTimeout(on, 10));
            } });
        },
        teardown: (api) => api.session.state.set('left', 'a note'),
    }";
    let world = World::new();
    world.add_plugin(
        "slow",
        json!({ "permissions": { "read": ["go"], "write": ["began"] } }),
        source,
    );
    world.model.calls("wait", json!({})).says("Done.");
    let client = world.start(&["--yolo"], "go");
    eventually("the tool runs", || world.has("began").then_some(()));

    world.wstack(&["plugins", "reload", "slow"]).ok();
    world.let_command_finish();

    client.finish().ok();
    assert_eq!(world.model.last_result(), "Done.\n\n[slow] found a note");
}
