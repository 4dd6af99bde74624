//! A home that is shared with the npm WrongStack, which moves the settings into a profile.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// Writes a profile's file, makes it the active one, and returns its path.
fn use_profile(world: &World, name: &str, settings: Value) -> PathBuf {
    let file = world.home.join("profiles").join(name).join("config.json");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, format!("{settings:#}")).unwrap();
    world.configure(json!({ "version": 1, "activeProfile": name }));
    file
}

/// The settings, with defaults of the kinds that WrongStack adds at its start.
fn filled_in(mut settings: Value) -> Value {
    let defaults = json!({
        "version": 1,
        "yolo": true,
        "autonomy": { "defaultMode": "auto", "yolo": true },
        "tools": { "maxIterations": 0, "restrictToProjectRoot": false, "iterationTimeoutMs": 300_000 },
        "context": { "mode": "balanced", "softThreshold": 0.75, "strategy": "hybrid" },
        "modelRuntime": { "reasoning": { "mode": "auto", "effort": "medium" }, "cache": { "ttl": "1h" } },
        "features": { "mcp": true, "allowOutsideProjectRoot": true },
        "indexing": { "onEdit": true },
        "hints": true,
    });
    for (key, value) in defaults.as_object().unwrap() {
        settings
            .as_object_mut()
            .unwrap()
            .entry(key)
            .or_insert(value.clone());
    }
    settings
}

fn get(world: &World, key: &str) -> Value {
    world.wstack(&["config", "get", key, "--json"]).json()
}

fn denies_touch() -> Value {
    json!({ "permissions": { "bash": { "deny": ["touch"] } }, "spending": { "perDay": 20 } })
}

#[test]
fn deny_rules_and_caps_hold_after_the_move_also_in_a_running_daemon() {
    let world = World::new();
    world.configure(denies_touch());
    world.bash("touch made").fails(1, "denied by the rule");

    let file = use_profile(&world, "default", filled_in(denies_touch()));

    world.bash("touch made").fails(1, "denied by the rule");
    assert_eq!(get(&world, "spending.perDay"), 20.0);
    assert_eq!(
        world.wstack(&["config", "path"]).ok().trim(),
        file.to_str().unwrap()
    );
    use_profile(&world, "work", json!({}));
    world.bash("touch made").ok();
}

#[test]
fn the_active_profile_is_found_in_a_config_that_was_saved_as_utf_16() {
    let world = World::new();
    use_profile(&world, "work", denies_touch());
    let config = "\u{feff}{ \"activeProfile\": \"work\" }";
    let bytes: Vec<u8> = config.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(world.home.join("config.json"), bytes).unwrap();

    world.bash("touch made").fails(1, "denied by the rule");
}

#[test]
fn what_wrongstack_writes_unasked_changes_no_setting() {
    let world = World::new();
    let usual = world.wstack(&["config", "show"]).json();
    use_profile(&world, "default", filled_in(json!({})));
    world.model.runs("touch made").says("Refused.");

    let ran = world
        .run(&[], "go")
        .fails(3, "`yolo`: ignored, because WrongStack writes it unasked");

    assert!(!world.has("made"));
    assert_lacks(ran.stderr, "unknown key");
    assert_eq!(world.wstack(&["config", "show"]).json(), usual);
}

#[test]
fn changes_go_to_the_profile_and_hold_though_wrongstack_has_the_same_default() {
    let world = World::new();
    let file = use_profile(&world, "default", filled_in(json!({})));
    let pointer = fs::read(world.home.join("config.json")).unwrap();

    for [key, value] in [
        ["yolo", "true"],
        ["tools.restrictToProjectRoot", "false"],
        ["spending.perDay", "5.5"],
    ] {
        world.wstack(&["config", "set", key, value]).ok();
        assert_eq!(get(&world, key).to_string(), value);
    }
    world.wstack(&["plugins", "enable", "knowledge-graph"]).ok();

    assert_eq!(world.wstack(&["config", "check"]).exits(0).stderr, "");
    assert_has(fs::read_to_string(file).unwrap(), "knowledge-graph");
    assert_eq!(fs::read(world.home.join("config.json")).unwrap(), pointer);
    world.wstack(&["config", "unset", "yolo"]).ok();
    assert_eq!(get(&world, "yolo"), false);
}

#[test]
fn a_profile_that_wrongstack_has_not_filled_in_counts_as_it_is() {
    let world = World::new();
    use_profile(&world, "default", json!({ "yolo": true, "colour": 1 }));

    assert_eq!(get(&world, "yolo"), true);
    assert_has(
        world.wstack(&["config", "check"]).stderr,
        "`colour`: unknown key",
    );
    world.wstack(&["config", "unset", "yolo"]).ok();
    assert_eq!(get(&world, "yolo"), false);
}

#[test]
fn a_slip_in_a_rule_or_a_cap_is_still_pointed_out() {
    let world = World::new();
    use_profile(
        &world,
        "default",
        filled_in(json!({ "permisions": {}, "spending": { "perday": 1 } })),
    );

    let warnings = world.wstack(&["config", "check"]).stderr;

    assert_has(&warnings, "did you mean `permissions`?");
    assert_has(&warnings, "did you mean `perDay`?");
}

#[test]
fn settings_beside_the_pointer_hold_with_a_warning() {
    let world = World::new();
    use_profile(&world, "default", json!({ "spending": { "perDay": 20 } }));
    world.configure(
        "{ // Mine.\n activeProfile: 'default', permissions: { bash: { deny: ['touch'] } } }",
    );

    world.bash("touch made").fails(1, "denied by the rule");

    assert_eq!(get(&world, "spending.perDay"), 20.0);
    assert_has(
        world.wstack(&["config", "check"]).stderr,
        "WrongStack drops this",
    );
}

#[test]
fn a_profiles_name_is_one_folder_and_a_missing_or_broken_file_is_named() {
    let world = World::new();
    world.configure(json!({ "version": 1, "activeProfile": "../a/b" }));
    let file = world.home.join("profiles/__a_b/config.json");
    assert_has(
        world.wstack(&["config", "check"]).stderr,
        &format!("has no file `{}`", file.display()),
    );

    world
        .wstack(&["config", "set", "spending.perDay", "1"])
        .ok();
    assert_has(fs::read_to_string(&file).unwrap(), "perDay");

    fs::write(&file, "{ permissions: ").unwrap();
    world.bash("true").fails(2, file.to_str().unwrap());
}

#[test]
fn a_key_that_wrongstack_has_encrypted_is_named_as_the_cause() {
    let mut world = World::new();
    world
        .env
        .retain(|(name, _)| !name.starts_with("ANTHROPIC_"));
    use_profile(
        &world,
        "default",
        filled_in(json!({ "providers": { "anthropic": { "apiKey": "enc:v1:abc" } } })),
    );

    world
        .run(&[], "go")
        .fails(2, "WrongStack has encrypted the API key")
        .fails(2, "wstack auth set anthropic");
}

#[test]
fn wrongstacks_saved_answers_allow_nothing() {
    let world = World::new();
    world.wstack(&["permissions", "deny", "bash(rm)"]).ok();
    let saved = files_under(&world.home)
        .into_iter()
        .find(|file| file.ends_with("permissions.json"))
        .unwrap();
    fs::write(
        saved.with_file_name("trust.json"),
        json!({ "bash": { "auto": true } }).to_string(),
    )
    .unwrap();
    world.model.runs("touch made").says("Refused.");

    world.run(&[], "go").exits(3);

    assert!(!world.has("made"));
}
