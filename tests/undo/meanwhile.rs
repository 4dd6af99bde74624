//! What a person saves between two of a turn's commands.

use super::*;

/// Runs a turn of two commands. Between them the person changes a file, and makes some in new and
/// old folders.
fn edit_before(world: &World, command: &str) -> String {
    fs::create_dir(world.path("src/empty")).unwrap();
    wait_for_the_clock(world);
    let gate = Gate::default();
    world
        .model
        .runs(&opaque(world, "mkdir made; echo by the turn > made/one"));
    let second = Reply::call("bash", json!({ "command": command }));
    world
        .model
        .replies(second.held_at("message_stop", &gate))
        .says("done");
    let running = world.start(&["--yolo"], "work");
    world.model.wait_for_requests(2);
    wait_for_the_clock(world);
    for name in MINE {
        world.write(name, "mine");
    }
    wait_for_the_clock(world);
    gate.open();
    running.finish().ok();
    world.latest_session()
}

const MINE: [&str; 6] = [
    "src/a",
    "src/new",
    "src/empty/new",
    "notes/deep/new",
    "made/two",
    ".env",
];

fn project() -> World {
    let world = repository(&[("src/a", "committed"), (".gitignore", ".env\n")]);
    world.git("config user.name Test");
    world.git("config user.email test@example.invalid");
    world
}

#[test]
fn undo_goes_back_to_your_edits_when_a_later_command_changed_them_without_naming_them() {
    for script in [
        "for file in src/a src/new src/empty/* notes/deep/* made/two; do echo formatted > $file; done",
        "git diff | git apply -R; git ls-files -o | xargs rm",
        "git stash -qa; git stash drop -q",
        "git stash -qu; git stash pop -q",
    ] {
        let world = project();
        let session = edit_before(&world, &opaque(&world, &format!("{script}; echo x > done")));

        undo(&world, &session).ok();

        for name in MINE {
            assert_eq!(world.read(name), "mine", "{name} after {script}");
        }
        assert!(!world.has("made/one") && !world.has("done"), "{script}");
    }
}

#[test]
fn that_holds_without_git_too() {
    let world = World::new();
    world.write("src/a", "old");
    let session = edit_before(&world, &opaque(&world, "rm -r src notes made .env"));

    undo(&world, &session).ok();

    for name in MINE {
        assert_eq!(world.read(name), "mine", "{name}");
    }
}

#[test]
fn what_you_saved_during_a_command_can_be_had_back_after_the_next_one_overwrote_it() {
    let world = project();
    overwrites(&world, "src/a", "first turn");
    let session = turn(&world, &[]);
    world.model.runs(&opaque(
        &world,
        "echo $$ > ../pid; until [ -e ../go ]; do sleep 0.02; done",
    ));
    world
        .model
        .runs(&opaque(&world, "echo formatted > src/a; rm src/new"))
        .says("done");
    let running = world.start(&["--yolo", "--continue"], "work");
    world.pid_in("../pid");
    world.write("src/a", "mine");
    world.write("src/new", "mine");
    world.write("../go", "");
    running.finish().ok();
    let undo_path = |arguments: &[&str]| {
        world
            .wstack(&[&["undo", &session, "--yes"], arguments].concat())
            .ok()
    };

    for expected in ["first turn", "committed"] {
        undo_path(&["src/a"]);
        assert_eq!(world.read("src/a"), expected);
    }
    for name in ["src/a", "src/new"] {
        undo_path(&[name, "--force"]);
        assert_eq!(world.read(name), "mine");
    }
}
