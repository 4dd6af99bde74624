//! Rate limits that sessions share, and outages that nobody is there to see.

use crate::support::*;

fn rate_limited(seconds: u32) -> Reply {
    Reply {
        headers: vec![("retry-after", seconds.to_string())],
        ..Reply::failure(429, "slow down")
    }
}

#[test]
fn sessions_on_one_key_wait_together_and_another_key_does_not() {
    let world = World::new();
    world
        .model
        .replies(rate_limited(300))
        .says("With another key.");
    let first = world.start(&[], "first");
    first.wait_for("trying again in 300");

    let second = world.start(&[], "second");
    second.wait_for("another session on this key is waiting, because anthropic answered 429");
    let other = Running::start(
        world
            .turn(&[], "third")
            .env("ANTHROPIC_API_KEY", "another-key-0123456789"),
    );

    assert_eq!(other.finish().ok(), "With another key.\n");
    assert_eq!(world.model.requests().len(), 2);
}

#[test]
fn those_who_waited_go_on_afterwards() {
    let world = World::new();
    world.model.replies(rate_limited(2)).says("ok").says("ok");
    let first = world.start(&[], "first");
    first.wait_for("trying again in 2");

    world.run(&[], "second").ok();
    first.finish().ok();

    let requests = world.model.requests();
    assert!(
        requests[1..]
            .iter()
            .all(|it| (it.arrived - requests[0].answered).as_secs() >= 2)
    );
}

#[test]
fn only_an_unattended_turn_outwaits_an_outage() {
    let (world, down) = (World::new(), Reply::failure(503, "down"));
    world.configure(json!({ "modelRuntime": { "maxRetries": 0 } }));
    world
        .model
        .replies(down.clone())
        .replies(down.clone())
        .says("Back.");
    assert_eq!(
        world.wstack(&["wait", &world.detach(&[], "go")]).ok(),
        "Back.\n"
    );

    world.model.replies(Reply {
        headers: vec![("retry-after", "1800".into())],
        ..down.clone()
    });
    let session = world.detach(&[], "go");
    assert_eq!(
        world
            .subscribe(&session)
            .events_until("provider.retry")
            .pop()
            .unwrap()["delayMs"],
        1_800_000
    );
    world.wstack(&["cancel", &session]).ok();

    world.model.replies(down.clone());
    world.run(&[], "go").fails(1, "(attempts: 1)");

    world.configure(json!({ "modelRuntime": { "maxRetries": 0 }, "outageWaitMs": 1000 }));
    world.model.answers_with(move |_| down.clone());
    world
        .wstack(&["wait", &world.detach(&[], "go")])
        .fails(1, "answered 503: down (attempts: ");
}
