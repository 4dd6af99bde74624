//! Each scripted reply uses 1,100 tokens.

use super::*;

fn notes(world: &World) -> usize {
    world
        .model
        .last_request()
        .prompts()
        .iter()
        .filter(|it| it.contains("Wrap up"))
        .count()
}

#[test]
fn a_budget_warns_once_then_stops_and_outlives_reload_and_restart() {
    let world = world_with(
        json!({ "token-budget": { "limit": 8000, "warnPercent": 25, "stopPercent": 50 } }),
    );
    world.model.runs("echo 1").runs("echo 2").says("ok");
    world.run(&["--yolo"], "go").ok();
    assert_lacks(world.model.requests()[1].body.to_string(), "Wrap up");
    assert_eq!(notes(&world), 1);

    world.wstack(&["plugins", "reload"]).ok();
    world.kill_daemon();
    world.model.runs("echo 3");
    world
        .run(&["--yolo", "--continue"], "more")
        .fails(3, "used 4400 of 8000 tokens");
    assert_eq!(notes(&world), 1);
    let status = status(&world, "token_budget_status");
    assert_eq!(
        json!([status["state"], status["consumed"], status["remaining"]]),
        json!(["stopped", 4400, 0])
    );

    configure(&world, json!({ "token-budget": { "limit": 5000 } }));
    world.model.says("ok");
    world.run(&["--continue"], "finish").ok();
    assert_eq!(notes(&world), 2);
}

#[test]
fn without_a_limit_tokens_are_only_counted() {
    let world = World::new();
    world.model.says("ok");
    world.run(&[], "go").ok();

    let status = status(&world, "token_budget_status");
    assert_eq!(
        json!([
            status["promptTokens"],
            status["completionTokens"],
            status["remaining"]
        ]),
        json!([1000, 100, null])
    );
}

#[test]
fn a_budget_for_one_model_holds_it_however_it_is_reached_and_no_other() {
    let budget = json!({ "limit": 1000, "model": "claude-opus*" });
    let router = json!({ "dryRun": false, "rules": [{ "model": "claude-opus-4-5" }] });
    let world = world_with(json!({ "token-budget": budget, "model-router": router }));
    world.model.runs("true");
    world
        .run(&["--yolo"], "go")
        .fails(3, "extensions.token-budget.limit");

    configure(&world, json!({ "token-budget": budget }));
    world.model.runs("true").says("ok");
    world.run(&["--yolo", "--continue"], "go on").ok();
    assert_eq!(status(&world, "token_budget_status")["consumed"], 1100);
}
