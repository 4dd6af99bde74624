//! Whatever happens to a turn, the next request is one that the provider accepts. The scripted
//! model is the judge.
//!
//! `WSTACK_TEST_SEEDS=200 cargo e2e upheaval` tries more seeds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;

use crate::support::*;

const TURNS: usize = 30;

fn any_reply(request: &Request, rng: &mut Rng) -> Reply {
    let mut reply = Reply::text(
        rng.choice(["", "Größer, 日本語.", "Some more words, in pieces."])
            .unwrap(),
    );
    reply.thinking = rng
        .bool()
        .then(|| format!("Thought number {}.", rng.u32(..)));
    for _ in 0..if request.tools().is_empty() {
        0
    } else {
        rng.usize(0..4)
    } {
        reply = match rng.u8(..4) {
            0 => reply.and_call(
                "bash",
                json!({ "command": format!("seq {}", rng.u32(..3000)) }),
            ),
            1 => reply.and_call("no_such_tool", json!({ "n": rng.u32(..) })),
            _ => reply.and_call(
                "read",
                json!({ "path": "notes.txt", "limit": rng.u32(1..400) }),
            ),
        };
    }
    match rng.u8(..20) {
        0..3 => Reply {
            cut_at_byte: Some(rng.usize(..2500)),
            ..reply
        },
        3 => Reply {
            hit_output_limit: true,
            ..reply
        },
        4 => Reply::failure(400, "prompt is too long: 9000 tokens > 8000 maximum"),
        _ => reply,
    }
}

fn try_seed(seed: u64, seen: &mut BTreeMap<String, usize>) {
    println!("seed {seed}");
    let (world, mut rng, calm) = (
        World::new(),
        Rng::with_seed(seed),
        Arc::new(AtomicBool::new(false)),
    );
    let (mut models_rng, is_calm) = (rng.fork(), calm.clone());
    world
        .model
        .answers_with(move |request| match is_calm.load(Ordering::Relaxed) {
            true => Reply::text("Calm."),
            false => any_reply(request, &mut models_rng),
        });
    world.write(
        "notes.txt",
        "a line of notes with a few words in it\n".repeat(400),
    );
    let (env, mut rpc): (Value, _) = (world.env.iter().cloned().collect(), world.rpc());
    let session = world.create_session(&mut rpc);

    for turn in 0..TURNS {
        let context = json!({ "effectiveMaxContext": rng.u32(4000..16_000), "preserveK": rng.u8(..12), "eliseThreshold": rng.u32(100..3000) });
        world.configure(json!({ "context": context, "modelRuntime": { "maxRetries": 0 }, "tools": { "maxIterations": 6 } }));
        let prompt = if rng.u8(..8) == 0 {
            "/compact".into()
        } else {
            format!("turn {turn}")
        };
        let (mut rpc, model) = (world.rpc(), rng.choice(Wire::ALL).unwrap().model());
        let started = rpc.call(
            "turn/start",
            json!({ "sessionId": session, "prompt": prompt, "model": model, "env": env }),
        );
        rpc.call(
            "session/subscribe",
            json!({ "sessionId": session, "afterSeq": started["afterSeq"] }),
        );
        let (upset_at, upset) = (rng.usize(..40), rng.u8(..8));
        for count in 0.. {
            let event = rpc.event();
            if event["type"] == "turn.completed" && event["turnId"] == started["turnId"] {
                break;
            }
            match upset {
                _ if count != upset_at => {}
                0 => {
                    world.kill_daemon();
                    break;
                }
                1..5 => _ = rpc.call("turn/cancel", json!({ "sessionId": session })),
                _ => {
                    _ = rpc.call(
                        "turn/start",
                        json!({ "sessionId": session, "prompt": "also this", "steer": true }),
                    )
                }
            }
        }
    }

    world.wstack(&["wait", text(&session)]);
    calm.store(true, Ordering::Relaxed);
    for wire in Wire::ALL {
        assert_eq!(
            world
                .wstack(&["run", "--continue", "--model", wire.model(), "last"])
                .ok(),
            "Calm.\n"
        );
    }
    let events = world.events(text(&session));
    assert_numbered(&events);
    for event in events {
        assert_lacks(event["error"].to_string(), "internal error");
        let what = [&event["outcome"], &event["type"]]
            .into_iter()
            .find_map(Value::as_str)
            .unwrap();
        *seen
            .entry(
                if event["summary"].is_string() {
                    "summary"
                } else {
                    what
                }
                .into(),
            )
            .or_default() += 1;
    }
}

#[test]
fn cuts_cancels_crashes_and_compactions_leave_a_valid_conversation() {
    let mut seen = BTreeMap::new();

    (0..rounds(5)).for_each(|seed| try_seed(seed, &mut seen));

    for what in [
        "cancelled",
        "failed",
        "completed",
        "summary",
        "context.compacted",
    ] {
        assert!(seen.contains_key(what), "no turn met `{what}`: {seen:?}");
    }
}
