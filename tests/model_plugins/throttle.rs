use super::*;

const WAITING: &str = "token-throttle: waiting";

#[test]
fn sessions_wait_for_one_window_which_reported_usage_corrects() {
    // Each request is judged to be far larger than the budget, and then reports 1,100 tokens.
    let options = json!({ "tokensPerMinute": 5000, "charsPerToken": 0.1, "maxDelayMs": 600_000 });
    let (mut world, gate) = (
        world_with(json!({ "token-throttle": options })),
        Gate::default(),
    );
    world
        .model
        .replies(Reply::text("one").held_at("message_stop", &gate))
        .says("two");
    let first = world.start(&[], "go");
    world.model.wait_for_requests(1);

    let small = json!({ "tokensPerMinute": 5000, "charsPerToken": 1000, "maxDelayMs": 600_000 });
    configure(&world, json!({ "token-throttle": small }));
    let second = elsewhere(&mut world, |it| it.start(&[], "go"));
    second.wait_for(WAITING);
    assert_eq!(world.model.requests().len(), 1);
    gate.open();

    assert_lacks(first.finish().exits(0).stderr, WAITING);
    assert_has(second.finish().ok(), "two");
    assert_eq!(
        elsewhere(&mut world, |it| status(it, "token_throttle_status"))["tokensInWindow"],
        2200
    );
}

#[test]
fn a_wait_can_be_cancelled_and_ends_at_the_longest_delay() {
    let world =
        world_with(json!({ "token-throttle": { "tokensPerMinute": 1000, "maxDelayMs": 600_000 } }));
    world.model.runs("true");
    let client = world.start(&["--yolo"], "go");
    client.wait_for(WAITING);
    world.wstack(&["cancel", &world.latest_session()]).ok();
    client.finish().exits(130);

    configure(
        &world,
        json!({ "token-throttle": { "tokensPerMinute": 1000, "maxDelayMs": 1 } }),
    );
    world.model.says("ok");
    assert_has(world.run(&[], "go").exits(0).stderr, "going over the rate");
    assert_eq!(
        status(&world, "token_throttle_status")["counters"]["overruns"],
        1
    );
}

#[test]
fn neither_a_refused_call_nor_a_cache_hit_is_counted() {
    let world =
        world_with(json!({ "token-throttle": { "tokensPerMinute": 1000 }, "llm-cache": true }));
    world.model.replies(Reply::failure(400, "no")).says("ok");
    world.run(&[], "go").exits(1);

    for _ in 0..2 {
        assert_lacks(world.run(&[], "go").exits(0).stderr, WAITING);
    }
}
