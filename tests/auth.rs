//! Stored keys.

use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const KEY: &str = "stored-key-9876543210-abcdef";

fn keyless() -> World {
    let mut world = World::new();
    world.env.retain(|(name, _)| !name.ends_with("_KEY"));
    world
}

fn input(text: &str) -> std::fs::File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(text.as_bytes())
        .and_then(|()| file.rewind())
        .unwrap();
    file
}

fn store(world: &World, name: &str, typed: &str) -> Ran {
    Running::start(
        world
            .command(&["auth", "set", name, "--vault"])
            .stdin(input(typed)),
    )
    .finish()
}

#[track_caller]
fn key_sent(world: &World) -> Value {
    world.model.says("ok");
    world.run(&[], "go").ok();
    world.model.last_request().headers["x-api-key"].take()
}

#[test]
fn a_stored_key_reaches_the_provider_and_nothing_else() {
    let world = keyless();
    world.configure(json!({ "env": { "pass": ["*"] }, "log": { "level": "trace" } }));
    assert_has(
        store(&world, "anthropic", &format!("\u{feff}{KEY}\r\n"))
            .exits(0)
            .stderr,
        "in the encrypted vault",
    );
    world.kill_daemon();
    world.write("leaked.txt", KEY);
    world.model.runs("env > env.txt; cat leaked.txt").says("ok");

    world.wstack(&["run", "--yolo", "go"]).ok();

    assert_eq!(world.model.last_request().headers["x-api-key"], KEY);
    assert_has(world.model.last_result(), "[REDACTED:ANTHROPIC_API_KEY]");
    let listed = world.wstack(&["auth", "list", "--json"]).ok();
    assert_has(&listed, "ANTHROPIC_API_KEY");
    [world.stored(), world.read("env.txt"), listed]
        .iter()
        .for_each(|place| assert_lacks(place, KEY));
    for file in std::fs::read_dir(world.home.join("keys")).unwrap() {
        assert_eq!(
            file.unwrap().metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

#[test]
fn the_terminals_key_comes_first_and_a_removed_one_is_gone_at_once() {
    let mut world = World::new();
    assert_has(
        store(&world, "anthropic", KEY).exits(0).stderr,
        "also set in this terminal",
    );
    assert_eq!(key_sent(&world), "scripted-key-0123456789");

    world.env.retain(|(name, _)| !name.ends_with("_KEY"));
    assert_eq!(key_sent(&world), KEY);
    world.wstack(&["auth", "rm", "anthropic"]).ok();

    assert_eq!(key_sent(&world), Value::Null);
    world
        .wstack(&["auth", "rm", "anthropic"])
        .fails(1, "no ANTHROPIC_API_KEY is stored");
}

#[test]
fn a_stored_key_that_is_refused_is_not_blamed_on_a_variable() {
    let world = keyless();
    store(&world, "anthropic", KEY).exits(0);
    world.model.replies(Reply::failure(401, "invalid key"));

    let advice = "check the stored key, which `wstack auth set anthropic` replaces";
    world.run(&[], "go").fails(1, advice);
}

#[test]
fn another_secret_reaches_commands_only_when_it_is_passed() {
    let world = World::new();
    store(&world, "DEPLOY_LOGIN", KEY).ok();
    assert_eq!(world.bash("echo ${#DEPLOY_LOGIN}").ok(), "0\n");

    world.configure(json!({ "env": { "pass": ["DEPLOY_LOGIN"] } }));

    assert_eq!(
        world.bash("echo ${#DEPLOY_LOGIN}").ok(),
        format!("{}\n", KEY.len())
    );
}

#[test]
fn bad_input_stores_nothing_and_never_repeats_the_key() {
    let world = keyless();
    let refusals = [
        store(&world, "antropic", KEY).fails(2, "did you mean `anthropic`?"),
        store(&world, KEY, KEY).fails(2, "neither a provider nor"),
        store(&world, "anthropic", "\n").fails(2, "nothing was stored"),
        store(&world, "anthropic", &format!("export KEY={KEY}")).fails(2, "give the key alone"),
        world
            .wstack(&["auth", "set", "anthropic", KEY])
            .fails(2, "the shell's history"),
        world
            .bash(&format!("{} auth list", world.program.display()))
            .fails(1, "only a person can"),
    ];

    refusals
        .iter()
        .for_each(|ran| assert_lacks(&ran.stderr, KEY));
    assert_eq!(world.wstack(&["auth", "--json"]).json(), json!([]));
}

#[test]
fn a_vault_that_does_not_open_is_named_and_can_be_filled_again() {
    let world = keyless();
    store(&world, "anthropic", KEY).ok();
    std::fs::remove_file(world.home.join("keys/vault-key.json")).unwrap();

    world.model.says("ok");
    assert_has(
        world.run(&[], "go").stderr,
        "cannot read the stored ANTHROPIC_API_KEY",
    );

    store(&world, "anthropic", KEY).ok();
    assert_eq!(key_sent(&world), KEY);
}

/// Elsewhere the keyring is the machine's own.
#[cfg(target_os = "linux")]
#[test]
fn the_system_keyring_is_used_where_there_is_one() {
    let mut world = keyless();
    let set = |world: &World| {
        Running::start(
            world
                .command(&["auth", "set", "anthropic"])
                .stdin(input(KEY)),
        )
        .finish()
    };
    assert_has(
        set(&world).exits(0).stderr,
        "vault, because this session has no system keyring",
    );
    if !are_installed(
        &["dbus-daemon", "dbus-send", "gnome-keyring-daemon"],
        &std::env::var("PATH").unwrap(),
    ) {
        return;
    }
    let address = format!("unix:path={}", world.path("bus").display());
    let policy = r#"<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>"#;
    world.write(
        "bus.conf",
        format!("<busconfig><listen>{address}</listen>{policy}</busconfig>"),
    );
    let bus = Running::start(&mut world.program(
        "dbus-daemon",
        &["--config-file=bus.conf", "--nofork", "--print-address"],
    ));
    bus.wait_for("unix:");
    world.env.push(("DBUS_SESSION_BUS_ADDRESS", address));
    let arguments = ["--foreground", "--unlock", "--components=secrets"];
    let _keyring = Running::start(
        world
            .program("gnome-keyring-daemon", &arguments)
            .stdin(input("password")),
    );
    let items = |world: &World| {
        let target = [
            "--session",
            "--print-reply",
            "--dest=org.freedesktop.secrets",
            "/org/freedesktop/secrets/aliases/default",
        ];
        let search = [
            "org.freedesktop.Secret.Collection.SearchItems",
            "dict:string:string:service,wstack",
        ];
        let answer = Running::start(world.program("dbus-send", &target).args(search)).finish();
        (answer.status == Some(0)).then(|| answer.stdout.matches("object path").count())
    };
    eventually("the keyring is up", || items(&world));

    assert_has(set(&world).exits(0).stderr, "in the system keyring");

    assert_eq!(items(&world), Some(1));
    assert_lacks(
        std::fs::read_to_string(world.home.join("keys/keys.json")).unwrap(),
        "encrypted",
    );
    world.kill_daemon();
    let bus_variable = world.env.pop().unwrap();
    assert_eq!(key_sent(&world), KEY);
    assert_lacks(world.stored(), KEY);
    world.wstack(&["auth", "rm", "anthropic"]).ok();
    world.env.push(bus_variable);
    assert_eq!(items(&world), Some(0));
}
