//! Unattended turns that pause until a provider's usage limit resets.

use std::time::Duration;

use super::*;

const FIVE_HOURS: i64 = 5 * 3600;

fn limited(headers: &[(&'static str, &str)]) -> Reply {
    let owned = headers
        .iter()
        .map(|(name, value)| (*name, (*value).to_owned()));
    Reply {
        headers: owned.collect(),
        ..Reply::failure(429, "slow down")
    }
}

fn limited_for(seconds: i64) -> Reply {
    limited(&[("retry-after", &seconds.to_string())])
}

fn refused(status: u16, error: Value) -> Reply {
    Reply {
        failure_body: Some(json!({ "error": error })),
        ..Reply::failure(status, "")
    }
}

/// Has a turn meet a refusal, and returns the time that it pauses until. It is then cancelled.
fn paused_until(world: &World, refusal: Reply) -> Timestamp {
    world.model.replies(refusal);
    let session = world.detach(&[], "go");
    let pause = pause_of(world, &session);
    world.wstack(&["cancel", &session]).ok();
    world.wstack(&["wait", &session]).exits(130);
    time(&pause["until"])
}

#[test]
fn each_providers_form_of_a_reset_time_is_read() {
    let world = World::new();
    let reset = Timestamp::now() + Duration::from_hours(5);
    let second = reset.as_second().to_string();
    let in_words = reset.strftime("You will regain access on %Y-%m-%d at %H:%M UTC.");
    let tomorrow = (reset + Duration::from_hours(24)).to_string();
    let refusals = [
        limited_for(FIVE_HOURS),
        limited(&[
            ("anthropic-ratelimit-unified-status", "rejected"),
            ("anthropic-ratelimit-unified-reset", &second),
        ]),
        limited(&[
            ("anthropic-ratelimit-input-tokens-remaining", "0"),
            ("anthropic-ratelimit-input-tokens-reset", &reset.to_string()),
            ("anthropic-ratelimit-requests-remaining", "7"),
            ("anthropic-ratelimit-requests-reset", &tomorrow),
        ]),
        refused(400, json!({ "message": in_words.to_string() })),
        limited(&[
            ("x-ratelimit-remaining-requests", "0"),
            ("x-ratelimit-reset-requests", "4h59m59.5s"),
        ]),
        refused(
            429,
            json!({ "message": "Rate limit reached. Please try again in 5h0m1.2s." }),
        ),
        refused(
            429,
            json!({ "type": "usage_limit_reached", "resets_at": reset.as_second() }),
        ),
        refused(429, json!({ "details": [{ "retryDelay": "18000.5s" }] })),
    ];

    for (index, refusal) in refusals.into_iter().enumerate() {
        let until = paused_until(&world, refusal);
        let off_by = until.duration_since(reset).as_secs().abs();
        assert!(
            off_by < 600,
            "form {index} was read as {until}, not as {reset}"
        );
    }
}

#[test]
fn googles_daily_quota_resets_at_midnight_pacific_time() {
    let world = World::on(Wire::Gemini);
    let quota = json!({ "quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier" });
    let details = json!([{ "violations": [quota] }, { "retryDelay": "41s" }]);

    let until = paused_until(&world, refused(429, json!({ "details": details })));

    let time_of_day = until.strftime("%H:%M:%S").to_string();
    assert!(["07:00:00", "08:00:00"].contains(&&*time_of_day), "{until}");
    assert!(until.duration_since(Timestamp::now()).as_hours() <= 25);
}

#[test]
fn a_reset_that_is_weeks_away_stops_the_turn() {
    let world = World::new();
    world.model.replies(limited_for(20 * 86_400));

    let session = world.detach(&[], "go");

    world
        .wstack(&["wait", &session])
        .fails(3, "the limit resets at 20");
}

#[cfg(target_os = "linux")]
#[test]
fn a_pause_goes_by_the_wall_clock_and_is_announced_at_both_ends() {
    let world = World::new();
    let _daemon = world.daemon_with_clock_that_jumps(FIVE_HOURS + 60);
    let mut states = world.rpc();
    states.call("daemon/subscribe", json!({}));
    let gate = Gate::default();
    world.model.replies(limited_for(FIVE_HOURS));
    world
        .model
        .replies(Reply::text("Done.").held_at("message_stop", &gate));
    let session = world.detach(&[], "go");
    let mut events = world.subscribe(&session);
    let mut expect_state_after = |kind: &str| {
        let seq = events.events_until(kind).pop().unwrap()["seq"].as_u64();
        while states.event()["session"]["lastSeq"].as_u64() < seq {}
    };
    expect_state_after("turn.paused");
    assert_has(
        text(&pause_of(&world, &session)["message"]),
        "paused until 20",
    );

    world.let_clock_jump();

    expect_state_after("turn.unpaused");
    gate.open();
    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_pause_survives_restarts_and_uses_up_no_timeout_not_even_a_parents() {
    let world = with_lasting_key();
    let mut is_limited = true;
    world.model.answers_with(move |request| {
        let is_parent = request.prompts()[0] == "parent";
        match request.results().len() {
            0 if is_parent => Reply::call("delegate", json!({ "task": "child" })),
            1 if is_parent => Reply::call("await_tasks", json!({})),
            _ if is_parent && request.results().concat().contains("> Finished.") => {
                Reply::text("Done.")
            }
            _ if is_parent => Reply::call("await_tasks", json!({})),
            _ if std::mem::take(&mut is_limited) => limited_for(FIVE_HOURS),
            _ => Reply::text("Finished."),
        }
    });
    let turn =
        json!({ "prompt": "parent", "unattended": true, "durable": true, "timeoutMs": 600_000 });
    let session = start_turn(&world, turn);
    let until = pause_of(&world, &session)["until"].take();

    world.wstack(&["daemon", "restart"]).ok();
    assert_eq!(pause_of(&world, &session)["until"], until);
    let _daemon = world.daemon_with_clock_that_jumps(FIVE_HOURS + 60);
    assert_eq!(pause_of(&world, &session)["until"], until);
    world.let_clock_jump();
    let mut events = world.subscribe(&session);

    let end = events.events_until("turn.completed").pop().unwrap();
    assert_eq!(end["answer"], "Done.", "{end}");
}

#[test]
fn a_pause_that_is_longer_than_the_timeout_and_the_outage_wait_does_not_end_the_turn() {
    let world = World::new();
    world.configure(json!({ "outageWaitMs": 1000, "modelRuntime": { "maxRetries": 0 } }));
    world.model.replies(limited_for(10)).says("Done.");

    let turn = json!({ "prompt": "go", "unattended": true, "timeoutMs": 8000 });
    let session = start_turn(&world, turn);

    assert_eq!(world.wstack(&["wait", &session]).ok(), "Done.\n");
}
