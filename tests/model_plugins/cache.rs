use super::*;

#[test]
fn a_repeated_request_is_streamed_from_the_cache_of_its_project() {
    let mut world = world_with(json!({ "llm-cache": { "zeroUsageOnHit": true } }));
    world.model.says("first answer").says("other answer");
    world.run(&[], "go").ok();

    // Subscribed beforehand, since a hit is over before a client could join.
    let session = world.create_session(&mut world.rpc());
    let mut rpc = world.subscribe(text(&session));
    rpc.call(
        "turn/start",
        json!({ "sessionId": session, "prompt": "go" }),
    );
    let events = rpc.events_until("turn.completed");
    assert_eq!(of_type(&events, "text.delta")[0]["text"], "first answer");
    assert_eq!(
        of_type(&events, "provider.response")[0]["usage"]["outputTokens"],
        0
    );
    assert_eq!(status(&world, "llm_cache_status")["counters"]["hits"], 1);

    assert_has(world.run(&[], "go elsewhere").ok(), "other answer");
    assert_eq!(
        world.tool("llm_cache_status", json!({})).json()["entries"],
        2
    );
    assert_eq!(
        elsewhere(&mut world, |it| it
            .tool("llm_cache_status", json!({}))
            .json())["entries"],
        0
    );

    assert_has(world.tool("llm_cache_clear", json!({})).ok(), "removed: 2");
    world.model.says("fresh answer");
    assert_has(world.run(&[], "go").ok(), "fresh answer");
}

#[test]
fn failed_cut_and_secret_replies_are_not_kept() {
    let world = world_with(json!({ "llm-cache": true }));
    let cut = Reply {
        hit_output_limit: true,
        ..Reply::text("half")
    };
    world
        .model
        .replies(Reply::failure(400, "no"))
        .replies(cut)
        .says(&format!("it is {}", github_token()));

    world.run(&[], "go").fails(1, "answered 400");
    world.run(&[], "go").ok();

    let status = status(&world, "llm_cache_status");
    assert_eq!(
        json!([status["entries"], status["counters"]["misses"]]),
        json!([0, 2])
    );
}
