//! dep-guard's warning comes before the install.

use std::os::unix::fs::PermissionsExt;

use super::*;

const WARNING: &str = "looks like a misspelling of";

/// Its package managers only note that they ran.
fn world() -> World {
    let mut world = World::new();
    for program in [
        "npm", "pnpm", "yarn", "bun", "npx", "pip", "pipx", "uv", "poetry", "cargo", "go",
    ] {
        let file = format!("../bin/{program}");
        world.write(&file, "#!/bin/sh\necho \"$@\" >> installed\n");
        std::fs::set_permissions(world.path(&file), std::fs::Permissions::from_mode(0o755))
            .unwrap();
    }
    let path = format!(
        "{}:{}",
        world.path("../bin").display(),
        std::env::var("PATH").unwrap()
    );
    world.env.retain(|(name, _)| *name != "PATH");
    world.env.push(("PATH", path));
    world
}

#[test]
fn the_first_try_is_stopped_and_the_same_command_then_passes() {
    let world = world();
    world
        .model
        .replies(reply_of([
            bash("npm install expresss"),
            bash("npm install expresss"),
        ]))
        .says("ok");
    world.run(&["--yolo"], "go").ok();

    let told = world.model.last_request().results();
    assert!(
        told.iter()
            .all(|result| result.contains("`expresss` looks like a misspelling of `express`"))
    );
    assert!(
        !world.has("installed"),
        "a repeat in the same reply was made without knowing of the warning"
    );

    world.kill_daemon();
    results(
        &world,
        &["--yolo", "--continue"],
        vec![bash("npm install expresss")],
    );
    assert_eq!(world.read("installed"), "install expresss\n");
    assert_has(
        &results(&world, &["--yolo"], vec![bash("npm install expresss")])[0],
        "blocked by dep-guard",
    );
}

#[test]
fn every_manager_and_the_install_tool_are_stopped_once() {
    let world = world();
    for command in [
        "pnpm add lodahs",
        "yarn workspace web add axois",
        "bun add chalkk",
        "npx -y -p typescrpt tsc",
        "pip install reqeusts",
        "pipx run djnago",
        "uv add pandsa",
        "uv run --with numpi app.py",
        "poetry add flaks",
        "cargo add tokoi",
        "go get github.com/spf13/cobar",
        "flock lock npm i webpakc",
    ] {
        world.bash(command).fails(1, WARNING);
        assert!(!world.has("installed"), "{command}");
        if !command.starts_with("flock") {
            world.bash(command).ok();
            std::fs::remove_file(world.path("installed")).unwrap();
        }
    }
    world
        .bash("npm i github:someone/thing")
        .fails(1, "does not come from the usual registry");

    world.write("package.json", "{}");
    world
        .tool("install", json!({ "packages": ["expresss"] }))
        .fails(1, WARNING);
    assert!(!world.has("installed"));
    world.tool("install", json!({ "packages": ["expresss"] }));
    assert_has(world.read("installed"), "expresss");
}

#[test]
fn ordinary_installs_are_not_stopped_and_warn_mode_stops_none() {
    let world = world();
    let ordinary = [
        "npm install",
        "npm install express",
        "npx tsc -p .",
        "uv run pytest",
        "pip install requests==2",
    ];
    assert_each(&world, &["--yolo"], &ordinary, |result| {
        !result.contains("blocked")
    });

    world.configure(json!({ "extensions": { "dep-guard": { "mode": "warn" } } }));
    assert_has(world.bash("npm install expresss").ok(), WARNING);
}

#[test]
fn a_try_that_the_person_refused_does_not_open_the_way() {
    let world = world();
    world.model.runs("npm install expresss").says("ok");
    let mut terminal = Running::on_terminal(world.turn(&["--yolo"], "go"));
    terminal.wait_for("Lift the block?");
    terminal.type_line("n");
    terminal.finish().ok();

    assert_has(
        &results(
            &world,
            &["--yolo", "--continue"],
            vec![bash("npm install expresss")],
        )[0],
        WARNING,
    );
    assert!(!world.has("installed"));
}

#[test]
fn a_lookalike_that_an_edit_adds_to_a_manifest_is_stopped_once() {
    let world = world();
    let write = |path: &str, content: &str| {
        world.tool("write", json!({ "path": path, "content": content }))
    };

    for (path, content) in [
        ("package.json", r#"{"dependencies": {"expresss": "4"}}"#),
        ("api/requirements.txt", "reqeusts==2\n"),
        ("Cargo.toml", "[dependencies]\ntokoi = '1'\n"),
    ] {
        write(path, content).fails(1, WARNING);
        write(path, content).ok();
    }
    assert_lacks(
        write(
            "package.json",
            r#"{"dependencies": {"expresss": "5", "zod": "4"}}"#,
        )
        .ok(),
        "dep-guard",
    );
}
