//! Config as people save it, and trust in a repository's.

use std::fs;

use crate::support::*;

fn get(world: &World, key: &str) -> Value {
    world.wstack(&["config", "get", key, "--json"]).json()
}

#[test]
fn json5_with_a_byte_order_mark_loads_in_any_unicode() {
    let world = World::new();
    let text = "\u{feff}// note\r\n{\r\n  tools: { 'maxIterations': 7, }, /* more */\r\n}\r\n";

    for bytes in [
        text.as_bytes().to_vec(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        world.write("../home/config.json", bytes);
        world.wstack(&["config", "set", "yolo", "true"]).ok();
        assert_eq!(
            [get(&world, "tools.maxIterations"), get(&world, "yolo")],
            [json!(7), json!(true)]
        );
    }
    world.configure("// nothing yet\n");
    assert_eq!(get(&world, "yolo"), false);
}

#[test]
fn a_broken_config_names_file_line_and_key_and_nothing_runs() {
    let world = World::new();
    let broken = [
        ("{\n  yolo: true\n  model: 'a/b'\n}", "config.json:2:"),
        (
            "{\n  tools: {\n    maxIterations: 'many'\n  }\n}",
            "config.json:3: `tools.maxIterations`: invalid type",
        ),
        (
            "{\n  permissions: { bash: {\n deny: 'git push' } } }",
            "config.json:3: `permissions.bash.deny`: invalid type",
        ),
        (
            "{\n  permissions: { read: { deny: ['[a'] } } }",
            "config.json:2: `permissions.read.deny`: `read([a)` is not a rule",
        ),
        (
            "{\n  jobs: { keepRuns: 0 },\n  yolo: 3,\n  mail: 1 }",
            "config.json:2: `jobs.keepRuns`: invalid value",
        ),
        (
            "{\n  yolo: 3,\n  jobs: { keepRuns: 0 } }",
            "config.json:2: `yolo`: invalid type",
        ),
        (
            "{ permissions: {},\n  permissions: {} }",
            "config.json:2: `permissions` is set twice",
        ),
        (
            "{ plugins: [\n { name: 'secret-scanner', options: {\n mode: 'loud' } } ] }",
            "config.json:3: `plugins.0.options.mode`: unknown variant",
        ),
        (
            "{ extensions: { 'secret-scanner': { customPatterns: [\n { type: 'a',\n regex: '(' } ] } } }",
            "config.json:3: `extensions.secret-scanner.customPatterns.0.regex`: invalid regex: unclosed group",
        ),
    ];
    for (config, complaint) in broken {
        world.configure(config);
        world.run(&["--yolo"], "go").fails(2, complaint);
        world.bash("touch x").fails(2, complaint);
    }
    assert!(!world.has("x"));
    world.configure("{}");
    world.bash("true").ok();
}

#[test]
fn a_misspelt_name_gets_a_warning_with_the_nearest() {
    let world = World::new();
    world.configure("{\n tools: { maxIteration: 1 },\n plugins: ['secret-scaner'],\n extensions: { 'cost-tracker': { budgetLimt: 1 } } }");
    world.model.says("ok");

    let turn = world
        .run(&["--allow", "bahs(ls)"], "go")
        .fails(0, "names no tool; did you mean `bash`?");
    for warnings in [turn, world.wstack(&["config", "check"]), world.bash("true")]
        .map(|ran| ran.exits(0).stderr)
    {
        assert_has(
            &warnings,
            "config.json:2: `tools.maxIteration`: unknown key (did you mean `maxIterations`?)",
        );
        assert_has(&warnings, "did you mean `secret-scanner`?");
        assert_has(&warnings, "did you mean `budgetLimit`?");
    }
}

#[test]
fn a_removed_plugin_gets_one_warning_that_names_its_replacement() {
    let world = World::new();
    world.configure(
        "{ plugins: ['web-search', { name: 'json-path' }], extensions: { 'web-search': { limit: 3 } } }",
    );
    world.model.says("ok");

    let warnings = world.run(&[], "go").exits(0).stderr;

    assert_eq!(warnings.matches("was removed").count(), 2, "{warnings}");
    assert_has(
        &warnings,
        "`web-search` was removed; use the built-in tools `search` and `fetch`",
    );
    world
        .wstack(&["plugins", "enable", "json-path"])
        .fails(2, "use the built-in tool `json`");
}

#[test]
fn switching_a_plugin_changes_only_its_entry_in_every_shape() {
    let world = World::new();
    let real = world.path("../user/dotfiles.json");
    std::os::unix::fs::symlink(&real, world.home.join("config.json")).unwrap();
    let shapes = [
        "plugins: [{ name: 'cost-tracker', enabled: OFF /* why */ }]",
        "plugins: { 'cost-tracker': { budgetLimit: 1, enabled: OFF } }",
        "plugins: { 'cost-tracker': OFF }",
        "extensions: { 'cost-tracker': { enabled: OFF } }",
    ];
    for shape in shapes {
        let file = |state: &str| {
            format!(
                "\u{feff}// mine\r\n{{\r\n  {}, // keep\r\n}}\r\n",
                shape.replace("OFF", state)
            )
        };
        fs::write(&real, file("false")).unwrap();
        assert_eq!(get(&world, "plugins.cost-tracker"), false);

        world.wstack(&["plugins", "enable", "cost-tracker"]).ok();

        assert_eq!(fs::read_to_string(&real).unwrap(), file("true"));
        assert_eq!(get(&world, "plugins.cost-tracker"), true);
    }
    assert!(world.home.join("config.json").is_symlink());
    world.configure("{ plugins: ['cost-tracker'] }");
    world.wstack(&["plugins", "disable", "cost-tracker"]).ok();
    assert_eq!(get(&world, "plugins.cost-tracker"), false);
}

#[test]
fn set_refuses_what_would_not_load_and_a_project_overrides_the_user() {
    let world = World::new();
    world
        .wstack(&["config", "set", "model", "anthropic/one"])
        .ok();
    world
        .wstack(&[
            "config",
            "set",
            "providers.anthropic.apiKey",
            "a-key-from-config",
        ])
        .ok();
    world
        .wstack(&["config", "set", "model", "anthropic/two", "--project"])
        .ok();
    world
        .wstack(&["config", "set", "tools.maxIterations", "0"])
        .fails(2, "nothing was changed");
    world
        .wstack(&["config", "set", "yollo", "true"])
        .fails(2, "did you mean `yolo`?");
    world.model.says("ok");

    world.wstack(&["run", "go"]).ok();

    let request = world.model.last_request();
    assert_eq!(
        [&request.body["model"], &request.headers["x-api-key"]],
        ["two", "a-key-from-config"]
    );
    assert_lacks(world.wstack(&["config", "show"]).ok(), "a-key-from-config");
    assert_has(
        world.bash("cat ../home/config.json").ok(),
        "\"apiKey\": \"[REDACTED:config]\"",
    );
    world
        .wstack(&["config", "unset", "model", "--project"])
        .ok();
    assert_eq!(get(&world, "model"), "anthropic/one");
}

#[test]
fn a_repositorys_config_needs_trust_and_can_never_redirect_or_approve() {
    let world = World::new();
    let config = |limit: u32| json!({ "yolo": true, "baseUrl": "http://127.0.0.1:1", "extensions": { "cost-tracker": { "budgetLimit": limit } } });
    let limit = || {
        get(&world, "extensions.cost-tracker.budgetLimit")
            .as_f64()
            .unwrap()
    };
    world.write(".wrongstack/config.json", config(5).to_string());

    assert_has(
        world.wstack(&["config", "check"]).stderr,
        "`extensions`: ignored until you run `wstack trust`",
    );
    assert_has(
        world.wstack(&["trust"]).fails(3, "--yes").stderr,
        "\"budgetLimit\": 5",
    );
    assert_eq!(limit(), 0.0);

    world.wstack(&["trust", "--yes"]).ok();
    assert_eq!(limit(), 5.0);
    assert_eq!(
        [get(&world, "yolo"), get(&world, "baseUrl")],
        [json!(false), Value::Null]
    );

    world.write(".wrongstack/config.json", config(6).to_string());
    assert_eq!(limit(), 0.0);
    let mut asked = Running::on_terminal(world.command(&["trust"]));
    asked.wait_for("[y/N]");
    asked.type_line("y");
    asked.finish().ok();
    assert_eq!(limit(), 6.0);
    world.wstack(&["trust", "--revoke"]).ok();
    assert_eq!(limit(), 0.0);
}
