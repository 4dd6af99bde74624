use super::*;

const CRASH: &str = "cat trace; exit 1";

fn with_trace() -> World {
    let world = World::new();
    let stack = "TypeError: user is undefined\n    at load (src/user.js:12:5)\n    at run (node_modules/x/index.js:1:1)\n    at main (src/main.js:3:1)\n";
    world.write("trace", "starting\n".repeat(30) + stack);
    world
}

#[test]
fn a_long_failure_is_digested_and_counted() {
    let world = with_trace();
    let digest =
        "[error-lens] TypeError: user is undefined\n  at src/user.js:12\n  at src/main.js:3";

    world.bash(CRASH).fails(1, digest);
    world.bash(CRASH).fails(1, "happened 2 times");

    let history = world.tool("error_lens_history", json!({})).json();
    assert_eq!(
        json!([history[0]["command"], history[0]["count"]]),
        json!([CRASH, 2])
    );
    assert_eq!(
        world
            .tool("error_lens_history", json!({ "limit": 0 }))
            .json(),
        json!([])
    );
}

#[test]
fn short_or_successful_output_is_left_alone() {
    let world = with_trace();
    for command in ["cat trace", "echo 'Error: no'; exit 1", "seq 200; exit 1"] {
        let ran = world.bash(command);
        assert_lacks(ran.stdout + &ran.stderr, "error-lens");
    }
}

#[test]
fn a_python_traceback_is_read_from_its_end() {
    let options = json!({ "maxFrames": 1, "minOutputChars": 0, "historyLimit": 1 });
    let Some(world) = project(&["python3"], json!({ "error-lens": options })) else {
        return;
    };
    world.write("app.py", "def inner():\n    return {}['id']\n\ninner()\n");
    world
        .bash("echo 'Error: no'; exit 1")
        .fails(1, "[error-lens] Error: no");

    world.bash("python3 app.py").exits(1);

    let history = world.tool("error_lens_history", json!({})).json();
    assert_eq!(history.as_array().unwrap().len(), 1);
    assert_eq!(history[0]["error"], "KeyError: 'id'");
    assert_eq!(
        history[0]["frames"],
        json!([format!("{}:2", world.path("app.py").display())])
    );
}

#[test]
fn the_model_is_asked_for_a_hint_once() {
    let world = with_trace();
    enable(&world, json!({ "error-lens": { "aiHints": true } }));
    world
        .model
        .runs(CRASH)
        .says("Load the user first.")
        .runs(CRASH)
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    let results = world.model.last_request().results();
    assert_has(&results[0], "Hint: Load the user first.");
    assert_lacks(&results[1], "Hint");
}

#[test]
fn error_lens_can_ask_another_provider_for_its_hints() {
    let world = World::new();
    let llm = json!({ "provider": "openai-compatible", "model": "gpt-4o-mini" });
    world.configure(
        json!({ "extensions": { "error-lens": { "aiHints": true, "llm": llm, "minOutputChars": 0 } } }),
    );
    world
        .model
        .runs("cat missing")
        .says("Create it.")
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    let hint = &world.model.requests()[1];
    assert_eq!(
        (hint.wire, text(&hint.body["model"])),
        (Wire::Chat, "gpt-4o-mini")
    );
    assert_has(world.model.last_result(), "Hint: Create it.");
    assert_has(
        world.wstack(&["cost"]).ok(),
        "openai-compatible/gpt-4o-mini",
    );
}
