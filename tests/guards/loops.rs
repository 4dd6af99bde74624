//! loop-breaker.

use super::configure;
use crate::support::*;

/// One letter a call: `.` ran, `w` ran with a warning, `B` was blocked.
fn outcomes(world: &World, calls: &[(&str, Value)]) -> String {
    calls
        .iter()
        .for_each(|(name, input)| _ = world.model.calls(name, input.clone()));
    world.model.says("ok");
    world.run(&["--yolo"], "go").ok();
    let letter = |result: String| match result {
        _ if result.starts_with("blocked by loop-breaker") => 'B',
        _ if result.contains("[loop-breaker]") => 'w',
        _ => '.',
    };
    world
        .model
        .last_request()
        .results()
        .into_iter()
        .map(letter)
        .collect()
}

fn commands(world: &World, commands: &[&str]) -> String {
    outcomes(
        world,
        &commands
            .iter()
            .map(|command| ("bash", json!({ "command": command })))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn repeats_and_circles_are_blocked() {
    let world = World::new();

    assert_eq!(
        commands(&world, &["echo a", "echo a", "echo a", "echo b", "echo a"]),
        "..B.."
    );
    assert_eq!(
        commands(&world, &["echo a", "echo b", "echo a", "echo b", "echo a"]),
        "....B"
    );
    assert_eq!(
        commands(&world, &["cat no", "cat  no", "cat   no", "cat no", "ls"]),
        ".wwB."
    );
}

#[test]
fn healthy_work_is_left_alone() {
    let world = World::new();
    let reads: Vec<_> = (0..50)
        .map(|line| {
            (
                "read",
                json!({ "path": "long", "offset": line + 1, "limit": 1 }),
            )
        })
        .collect();
    world.write("long", "line\n".repeat(50));
    assert_eq!(outcomes(&world, &reads), ".".repeat(50));

    let edit_and_test = |round| {
        [
            (
                "write",
                json!({ "path": "a", "content": format!("{round}") }),
            ),
            ("bash", json!({ "command": "cat no" })),
        ]
    };
    assert_eq!(
        outcomes(&world, &(0..6).flat_map(edit_and_test).collect::<Vec<_>>()),
        ".".repeat(12)
    );
    assert_eq!(commands(&world, &["sleep 0; echo building"; 6]), "......");
    assert_eq!(
        commands(&world, &["sleep 0", "echo building"].repeat(4)),
        "........"
    );
    assert_eq!(commands(&world, &["echo x >> log; wc -l log"; 5]), ".....");
    assert_eq!(
        commands(
            &world,
            &["grep x long", "grep y long", "grep z long", "grep q long"]
        ),
        "...."
    );
    (0..4).for_each(|_| assert_eq!(world.bash("echo typed").ok(), "typed\n"));
}

#[test]
fn a_model_that_ignores_the_block_loses_its_turn() {
    let world = World::new();
    (0..7).for_each(|_| _ = world.model.runs("echo a"));

    world
        .run(&["--yolo"], "go")
        .fails(3, "loop-breaker ended the turn");
}

#[test]
fn a_model_that_repeats_a_refused_call_is_warned_and_then_loses_its_turn() {
    let world = World::new();
    let asks =
        |name: &str, times| (0..times).for_each(|_| _ = world.model.runs(&format!("touch {name}")));
    asks("unapproved", 7);
    world.model.calls("glob", json!({ "pattern": "*" }));
    asks("unapproved", 7);
    (0..10).for_each(|other| asks(&format!("other{other}"), 1));
    world.model.says("ok");
    world
        .run(&[], "go")
        .fails(3, "`bash touch unapproved` needed approval");
    assert!(
        world
            .model
            .last_request()
            .body
            .to_string()
            .contains("the same call was refused 2 times")
    );

    (0..8).for_each(|_| _ = world.model.calls("read", json!({ "path": 1 })));
    world.run(&[], "go").fails(
        3,
        "loop-breaker ended the turn: the same call was refused 8 times",
    );
}

#[test]
fn every_option_does_what_it_says() {
    let world = World::new();
    let with = |options: Value| configure(&world, "loop-breaker", options);
    let circle = ["echo a", "echo b"].repeat(4);

    with(json!({ "mode": "warn", "repeatThreshold": 4 }));
    assert_eq!(commands(&world, &["echo a"; 5]), "...ww");
    with(json!({ "ignoreTools": ["bash"] }));
    assert_eq!(commands(&world, &["echo a"; 4]), "....");
    with(json!({ "oscillationThreshold": 3 }));
    assert_eq!(commands(&world, &circle[..7]), "......B");
    with(json!({ "oscillationWindow": 3 }));
    assert_eq!(commands(&world, &circle), "........");
    with(json!({ "repeatedErrorWarnAfter": 0, "repeatedErrorBlockAfter": 2 }));
    assert_eq!(commands(&world, &["cat no", "cat  no", "cat no"]), "..B");

    with(json!({ "noDiffWarnAfter": 2, "noDiffBlockAfter": 3 }));
    let same = ["a", "b", "c", "d"].map(|name| ("write", json!({ "path": name, "content": "" })));
    assert_eq!(outcomes(&world, &[same.clone(), same].concat()), ".....wwB");

    with(json!({ "maxSteps": 2 }));
    world.model.runs("echo 1").runs("echo 2").runs("echo 3");
    world
        .run(&["--yolo"], "go")
        .fails(3, "extensions.loop-breaker.maxSteps");
}
