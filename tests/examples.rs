//! The programs that embed the agent.

use crate::support::*;

#[track_caller]
fn run(world: &World, example: &str, prompt: &str) -> String {
    let program = world.program.with_file_name("examples").join(example);
    assert!(
        program.exists(),
        "only a plain `cargo test` builds the examples; run `cargo build --examples`"
    );
    let said = Running::start(&mut world.program(program, &[prompt]))
        .finish()
        .ok();
    assert_eq!(world.stored(), "", "no daemon may have run");
    said
}

fn write(path: &str) -> Value {
    json!({ "path": path, "content": "text" })
}

#[test]
fn the_embedded_agent_streams_asks_and_is_guarded() {
    let world = World::new();
    world
        .model
        .calls("write", write("a.txt"))
        .runs("touch b.txt")
        .calls("write", write("Cargo.lock"))
        .says("All done.");

    assert_eq!(run(&world, "embed", "go"), "All done.\n");

    assert_eq!(
        ["a.txt", "b.txt", "Cargo.lock"].map(|name| world.has(name)),
        [true, false, false]
    );
    assert_has(world.model.last_result(), "blocked by path-guard");
}

#[test]
fn a_stricter_policy_decides() {
    let world = World::new();
    world
        .model
        .calls("write", write("docs/a.md"))
        .calls("write", write("docs/../b.md"))
        .runs("true")
        .says("ok");

    run(&world, "strict_policy", "go");

    assert!(world.has("docs/a.md"));
    assert_eq!(
        world.model.last_request().results()[1..],
        ["`b.md` is not under `docs`", "no commands run here"]
    );
}

#[test]
fn a_custom_tool_is_offered_and_confined() {
    let world = World::new();
    world.write("a.txt", "one two three");
    world
        .model
        .calls("count_words", json!({ "path": "a.txt" }))
        .calls("count_words", json!({ "path": "../a" }))
        .says("ok");

    run(&world, "custom_tool", "go");

    let request = world.model.last_request();
    assert_eq!(
        (request.tools(), &*request.results()[0]),
        (vec!["count_words"], "3 words")
    );
    assert_has(&request.results()[1], "outside the project");
}

#[test]
fn a_custom_provider_drives_the_loop() {
    let world = World::new();
    world.write("a.txt", "one two three");

    assert_has(run(&world, "custom_provider", "a.txt"), "one two three");
}
