use super::*;

const USUAL: &str = "claude-sonnet-4-5";

fn models(world: &World) -> Vec<String> {
    world
        .model
        .take_requests()
        .iter()
        .map(|it| text(&it.body["model"]).into())
        .collect()
}

fn failure(status: u16, message: &str) -> Reply {
    Reply {
        headers: vec![("retry-after", "0".into())],
        ..Reply::failure(status, message)
    }
}

#[test]
fn the_first_fitting_rule_chooses_the_model_unless_it_is_a_dry_run() {
    let rules = json!([
        { "model": "never", "hasTools": false },
        { "model": "openai-compatible/large", "minChars": 9000 },
        { "model": "small", "maxChars": 5000, "hasTools": true },
    ]);
    let world = world_with(json!({ "model-router": { "rules": rules } }));
    world.model.says("ok").says("ok").says("ok").says("ok");

    assert_has(
        world.run(&[], "go").exits(0).stderr,
        "would send this call to anthropic/small",
    );
    configure(
        &world,
        json!({ "model-router": { "rules": rules, "dryRun": false } }),
    );
    [1, 6000, 9000]
        .iter()
        .for_each(|length| _ = world.run(&[], &"x".repeat(*length)).ok());

    assert_eq!(models(&world), [USUAL, "small", USUAL, "large"]);
    assert_eq!(
        status(&world, "model_router_status")["counters"]["routed"],
        1
    );
}

#[test]
fn each_model_of_the_ladder_is_tried_once_and_then_the_usual_retries_go_on() {
    let ladder = json!([USUAL, "openai-compatible/second", "third", "third"]);
    let world = world_with(json!({ "auto-escalate": { "escalation": ladder } }));
    let hangs_up = Reply {
        break_at: Some(("message_stop", None)),
        ..Reply::text("half")
    };
    world
        .model
        .replies(hangs_up)
        .replies(failure(429, "slow down"))
        .replies(failure(503, "no"))
        .runs("true");
    world.model.replies(failure(529, "busy")).says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_eq!(world.model.requests()[2].wire, Wire::Anthropic);
    assert_eq!(
        models(&world),
        [USUAL, "second", "third", "third", USUAL, "second"]
    );
    let counters = &status(&world, "auto_escalate_status")["counters"];
    assert_eq!(
        json!([counters["escalated"], counters["exhausted"]]),
        json!([3, 1])
    );
}

#[test]
fn only_errors_that_match_a_pattern_escalate() {
    let world = world_with(json!({ "auto-escalate": { "escalation": ["second"] } }));
    world.model.replies(failure(400, "at most 500 items"));
    world.run(&[], "go").fails(1, "answered 400");

    configure(
        &world,
        json!({ "auto-escalate": { "escalation": ["second"], "retryablePatterns": ["RETIRED"] } }),
    );
    world
        .model
        .replies(failure(503, "busy"))
        .replies(failure(404, "the model is retired"))
        .says("ok");
    world.run(&[], "go").ok();

    assert_eq!(models(&world), [USUAL, USUAL, USUAL, "second"]);
}

#[test]
fn the_router_does_not_undo_an_escalation() {
    let router = json!({ "dryRun": false, "rules": [{ "model": "small" }] });
    let world =
        world_with(json!({ "model-router": router, "auto-escalate": { "escalation": ["large"] } }));
    world
        .model
        .replies(failure(503, "busy"))
        .replies(failure(503, "busy"))
        .runs("true")
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_eq!(models(&world), ["small", "large", "large", "small"]);
}
