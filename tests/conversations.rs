//! Cancelling, crashing, steering and switching models, with a conversation that stays valid.

use crate::support::*;

#[test]
fn every_call_gets_one_result_and_none_runs_again() {
    for (wire, crashes) in Wire::ALL
        .into_iter()
        .flat_map(|wire| [(wire, true), (wire, false)])
    {
        let world = World::on(wire);
        let command =
            |name: &str, then: &str| json!({ "command": format!("echo {name} >> ran; {then}") });
        let calls = Reply::call("bash", command("one", "echo done"))
            .and_call("bash", command("two", WAIT_FOR_GO));
        world
            .model
            .replies(calls.and_call("bash", command("three", "")))
            .says("Resumed.");
        let client = world.start(&["--yolo"], "go");
        world.pid_in("pid");
        let session = world.latest_session();

        if crashes {
            drop(client);
            world.kill_daemon();
            assert_eq!(world.sessions()[0]["status"], "interrupted");
        } else {
            world.wstack(&["cancel", &session]).ok();
        }
        assert_eq!(
            world.run(&["--yolo", "--continue"], "carry on").ok(),
            "Resumed.\n"
        );

        let results = world.model.last_request().results();
        assert_eq!(results[0], "done\n");
        assert!(
            results[1].contains("interrupted") && results[1].contains("may have had effects"),
            "{}",
            results[1]
        );
        assert_has(&results[2], "did not run");
        assert_eq!(world.read("ran"), "one\ntwo\n");
        assert_numbered(&world.events(&session));
    }
}

#[test]
fn a_client_whose_daemon_is_killed_says_how_to_carry_on() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO).says("ok");
    let client = world.start(&["--yolo"], "first");
    world.pid_in("pid");
    let queued = json!({ "sessionId": world.latest_session(), "prompt": "queued" });
    world.rpc().call("turn/start", queued);

    signal(world.daemon_pid(), Signal::KILL);

    client.finish().fails(1, "wstack run --session");
    assert_has(
        world
            .wstack(&["sessions", "show", &world.latest_session()])
            .ok(),
        "> queued\n[never started",
    );
    world.run(&["--continue"], "last").ok();
    assert_eq!(
        world.model.last_request().prompts(),
        ["first", "queued", "last"]
    );
}

#[test]
fn looking_at_a_crashed_session_does_not_make_it_the_latest() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO).says("ok");
    let client = world.start(&["--yolo", "--name", "old"], "go");
    world.pid_in("pid");
    drop(client);
    world.kill_daemon();
    world.run(&["--name", "new"], "go").ok();

    world.wstack(&["sessions", "show", "old"]).ok();

    assert_eq!(world.sessions()[0]["name"], "new");
}

#[test]
fn signed_thinking_goes_back_unchanged_and_only_to_its_model() {
    let thought = format!("The key {} must stay as it is.", github_token());
    for (wire, sibling, signature_arrives) in [
        (
            Wire::Anthropic,
            "anthropic/claude-opus-4-8",
            "signature_delta",
        ),
        (
            Wire::Responses,
            "openai/gpt-5.4",
            "response.output_item.done",
        ),
        (
            Wire::Gemini,
            "google/gemini-3.1-pro-preview",
            "thoughtSignature",
        ),
    ] {
        let (world, gate) = (World::on(wire), Gate::default());
        world.model.replies(Reply {
            thinking: Some(thought.clone()),
            ..Reply::call("todo", json!({}))
        });
        let unsigned = Reply {
            thinking: Some("Never signed.".into()),
            ..Reply::call("todo", json!({}))
        };
        world
            .model
            .replies(unsigned.held_at(signature_arrives, &gate));
        let client = world.start(&["--json"], "go");
        client.wait_for("\"signed.\"");
        client.signal(Signal::INT);
        client.finish().exits(130);
        gate.open();
        world.kill_daemon();
        let signature = world.model.last_request().sign(if wire == Wire::Gemini {
            "todo"
        } else {
            &thought
        });

        for model in [wire.model(), sibling, Wire::Chat.model(), wire.model()] {
            world.model.calls("todo", json!({})).says("ok");
            world
                .wstack(&["run", "--continue", "--model", model, "more"])
                .ok();

            let (sent, is_own) = (
                world.model.last_request().body.to_string(),
                model == wire.model(),
            );
            assert_eq!(sent.contains(&signature), is_own, "{model}");
            assert_eq!(
                sent.contains(&github_token()),
                is_own && wire == Wire::Anthropic,
                "{model}"
            );
            assert_lacks(&sent, "Never signed");
            assert_lacks(&sent, &world.model.last_request().sign("Never signed."));
        }
        assert_eq!(
            world.stored().contains(&github_token()),
            wire == Wire::Anthropic
        );
    }
}

#[test]
fn a_session_can_move_between_any_two_wires_in_the_middle_of_its_calls() {
    for from in Wire::ALL {
        for to in Wire::ALL.into_iter().filter(|to| *to != from) {
            let world = World::on(from);
            world.configure(json!({ "modelRuntime": { "reasoning": { "mode": "on" } } }));
            let step = |word: &str| {
                let reply = Reply {
                    thinking: Some(format!("Private {word}.")),
                    ..Reply::text("Looking.")
                };
                reply
                    .and_call("bash", json!({ "command": format!("echo {word}") }))
                    .and_call("read", json!({ "path": "nil" }))
            };
            world
                .model
                .replies(step("one"))
                .replies(Reply::failure(401, "no"));
            world.run(&["--yolo"], "first").exits(1);

            world.model.replies(step("two")).says("Done.").says("ok");
            world
                .wstack(&[
                    "run",
                    "--continue",
                    "--yolo",
                    "--model",
                    to.model(),
                    "second",
                ])
                .ok();
            let there = world.model.last_request();
            world.run(&["--continue"], "third").ok();
            let back = world.model.last_request();

            assert_eq!((there.wire, back.wire), (to, from));
            assert_eq!(there.results(), back.results());
            assert_eq!(
                [&there.results()[0], &there.results()[2]],
                ["one\n", "two\n"]
            );
            assert_eq!(back.prompts(), ["first", "second", "third"]);
            assert_eq!(back.answers(), ["Looking.", "Looking.", "Done."]);
            assert_eq!(
                (there.system(), there.tools()),
                (back.system(), back.tools())
            );
            assert_lacks(there.body.to_string(), "Private one");
            assert_lacks(back.body.to_string(), "Private two");
        }
    }
}

#[test]
fn a_cut_journal_resumes_with_a_valid_request() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world.model.replies(Reply {
            thinking: Some("Hm.".into()),
            ..Reply::call("todo", json!({}))
        });
        world.model.says("One.").says("Two.").says("Three.");
        world.run(&[], "first").ok();
        let journal = world.journal(&world.latest_session());
        world.kill_daemon();
        let bytes = std::fs::read(&journal).unwrap();
        std::fs::write(&journal, &bytes[..bytes.len() - 10]).unwrap();

        assert_has(
            world.run(&["--continue"], "second").exits(0).stderr,
            "journal",
        );
        world.kill_daemon();
        world.run(&["--continue"], "third").ok();

        assert_eq!(
            world.model.last_request().prompts(),
            ["first", "second", "third"]
        );
        assert_eq!(world.model.last_request().answers(), ["One.", "Two."]);
    }
}

#[test]
fn text_that_was_shown_before_a_cancel_stays_in_the_conversation() {
    for wire in Wire::ALL {
        let (world, gate) = (World::on(wire), Gate::default());
        world
            .model
            .replies(Reply::text("Half a notion").held_at("notion", &gate))
            .says("ok");
        let client = world.start(&["--json"], "go");
        client.wait_for("\"a \"");

        client.signal(Signal::INT);
        client.finish().exits(130);
        gate.open();

        world.run(&["--continue"], "and?").ok();
        assert_eq!(world.model.last_request().answers(), ["Half a "]);
    }
}

#[test]
fn a_second_prompt_queues_or_steers_and_there_is_one_loop() {
    for wire in Wire::ALL {
        let world = World::on(wire);
        world
            .model
            .runs(WAIT_FOR_GO)
            .says("First done.")
            .says("Second done.");
        let first = world.start(&["--yolo"], "first");
        world.pid_in("pid");
        let mut watcher = world.subscribe(&world.latest_session());

        let queued = world.start(&["--continue"], "second");
        queued.wait_for("Queued behind the running turn");
        let dropped = world.start(&["--continue"], "never mind");
        dropped.wait_for("Queued behind the running turn");
        dropped.signal(Signal::INT);
        dropped.finish().exits(130);
        let steering = world.start(&["--continue", "--steer"], "use tabs");
        watcher.events_until("turn.steered");
        world.let_command_finish();

        assert_eq!(
            [first, steering, queued].map(|it| it.finish().ok()),
            ["First done.\n", "First done.\n", "Second done.\n"]
        );
        let requests = world.model.requests();
        assert_eq!(requests[1].prompts(), ["first", "use tabs"]);
        assert_eq!(requests[2].prompts(), ["first", "use tabs", "second"]);
    }
}

#[test]
fn steering_that_arrives_during_the_last_reply_is_still_answered() {
    let (world, gate) = (World::new(), Gate::default());
    world
        .model
        .replies(Reply::text("All done").held_at("done", &gate))
        .says("That too.");
    let session = world.detach(&[], "first");
    world.model.wait_for_requests(1);

    world.detach(&["--continue", "--steer"], "one more thing");
    gate.open();

    assert_eq!(world.wstack(&["wait", &session]).ok(), "That too.\n");
    assert_eq!(of_type(&world.events(&session), "turn.completed").len(), 1);
}
