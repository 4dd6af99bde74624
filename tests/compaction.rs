//! Conversations that outgrow the model's context window.

use crate::support::*;

const SUMMARY: &str = "So far: files were read.";

fn is_for_summary(request: &Request) -> bool {
    request.tools().is_empty()
}

/// Counts four bytes as a token and refuses a request past `window`, in these words. Asked for a
/// summary, it gives one; otherwise `step` gets the number of the step.
fn serve(
    world: &World,
    window: usize,
    refusal: String,
    mut step: impl FnMut(usize) -> Reply + Send + 'static,
) {
    let mut steps = 0..;
    world.model.answers_with(move |request| {
        let tokens = Some((request.size as u64 / 4, 20));
        match request {
            _ if request.size / 4 > window => Reply::failure(400, &refusal),
            _ if is_for_summary(request) => Reply {
                tokens,
                ..Reply::text(SUMMARY)
            },
            _ => Reply {
                tokens,
                ..step(steps.next().unwrap())
            },
        }
    });
}

fn with_window(
    wire: Wire,
    window: usize,
    step: impl FnMut(usize) -> Reply + Send + 'static,
) -> World {
    let world = World::on(wire);
    world.configure(json!({ "context": { "effectiveMaxContext": window } }));
    serve(&world, window, "prompt is too long".into(), step);
    world
}

/// Prints about this many bytes, between two lines that name the step.
fn print(step: usize, bytes: usize) -> Value {
    json!({ "command": format!("echo begin-{step}; yes 'some text' | head -c {bytes}; echo end-{step}") })
}

fn printing(steps: usize, bytes: usize) -> impl FnMut(usize) -> Reply {
    move |step| {
        if step < steps {
            Reply::call("bash", print(step, bytes))
        } else {
            Reply::text("Done.")
        }
    }
}

fn compactions(world: &World) -> Vec<Value> {
    of_type(&world.events(&world.latest_session()), "context.compacted")
        .into_iter()
        .cloned()
        .collect()
}

#[track_caller]
fn assert_all_fit(world: &World, window: usize) {
    let largest = world
        .model
        .requests()
        .iter()
        .map(|request| request.size / 4)
        .max()
        .unwrap();
    assert!(largest <= window, "a request had {largest} tokens");
}

#[test]
fn old_output_is_elided_before_anything_is_summarised() {
    let world = with_window(Wire::Anthropic, 32_000, printing(20, 9000));

    assert_has(
        world.run(&["--yolo"], "go").exits(0).stderr,
        "cut tool output: about ",
    );

    assert_all_fit(&world, 32_000);
    assert!(!world.model.requests().iter().any(is_for_summary));
    let results = world.model.last_request().results();
    assert_eq!(results.len(), 20);
    assert!(
        results[0].len() < 500 && results[0].starts_with("begin-0") && results[0].contains("end-0")
    );
    assert!(results[19].len() > 9000);
    let events = world.events(&world.latest_session());
    assert!(
        of_type(&events, "tool.result")
            .iter()
            .all(|it| text(&it["content"]).len() > 9000)
    );
}

#[test]
fn the_task_pins_and_todos_survive_summaries_and_a_restart() {
    for wire in Wire::ALL {
        let mut rest = printing(40, 3000);
        let todos = json!({ "todos": [{ "id": "1", "content": "port the lexer", "status": "in_progress" }] });
        let world = with_window(wire, 12_000, move |step| match step {
            0 => Reply::call("todo", todos.clone())
                .and_call("pin_add", json!({ "text": "Only the v2 endpoint" })),
            _ => rest(step),
        });
        assert_eq!(
            world.run(&["--yolo"], "Keep the public API as it is").ok(),
            "Done.\n"
        );
        let before = world.model.last_request();
        world.kill_daemon();
        world.run(&["--continue"], "again").ok();

        assert_all_fit(&world, 12_000);
        assert!(
            compactions(&world)
                .iter()
                .filter(|it| it["summary"].is_string())
                .count()
                >= 2
        );
        let after = world.model.last_request();
        assert_eq!(
            (before.system(), before.results()),
            (after.system(), after.results())
        );
        assert_has(after.system(), "Only the v2 endpoint");
        for part in [
            SUMMARY,
            "Keep the public API as it is",
            "[>] 1: port the lexer",
        ] {
            assert_has(after.prompts()[0], part);
        }
        assert_has(
            world
                .wstack(&["sessions", "show", &world.latest_session()])
                .ok(),
            "end-1\n",
        );
    }
}

#[test]
fn forty_huge_results_fit_whether_they_come_one_by_one_or_all_at_once() {
    let read = |step: usize| json!({ "path": format!("{step}.txt") });
    for (wire, at_once) in Wire::ALL
        .into_iter()
        .flat_map(|wire| [(wire, false), (wire, true)])
    {
        let world = with_window(wire, 32_000, move |step| match (step, at_once) {
            (0, true) => (0..40).fold(Reply::default(), |reply, file| {
                reply.and_call("read", read(file))
            }),
            (0..40, false) => Reply::call("read", read(step)),
            _ => Reply::text("Done."),
        });
        (0..40).for_each(|it| {
            world.write(
                &format!("{it}.txt"),
                format!("file {it:02} {}\n", "x ".repeat(45)).repeat(808),
            )
        });

        assert_eq!(world.run(&[], "read them all").ok(), "Done.\n");

        assert_all_fit(&world, 32_000);
        assert_has(world.model.last_result(), "file 39");
    }
}

#[test]
fn an_overflow_gets_one_compaction_and_teaches_the_real_window() {
    let stated = "prompt is too long: 99999 tokens > 20000 maximum";
    for (wire, refusal) in Wire::ALL
        .into_iter()
        .flat_map(|wire| [(wire, stated), (wire, "context length exceeded")])
    {
        let world = World::on(wire);
        serve(&world, 20_000, refusal.into(), printing(45, 5000));

        assert_eq!(world.run(&["--yolo"], "go").ok(), "Done.\n");

        let refused = world
            .model
            .requests()
            .iter()
            .filter(|request| request.size / 4 > 20_000)
            .count();
        assert_eq!(refused, 1, "{wire:?}: {refusal}");
    }
}

#[test]
fn a_stray_refusal_teaches_no_window() {
    let world = World::new();
    world.model.replies(Reply::failure(413, "too large"));
    world.run(&[], "go").exits(3);

    assert_has(
        world.run(&["--continue"], "/context").ok(),
        " of 175000 tokens",
    );
}

#[test]
fn the_request_outlasts_a_continue_and_a_cut_summary_is_not_used() {
    let world = World::new();
    world.configure(json!({ "tools": { "maxIterations": 1 } }));
    world.model.replies(Reply {
        tokens: Some((170_000, 9)),
        ..Reply::call("todo", json!({}))
    });
    world.run(&[], "Keep the public API").exits(3);
    world
        .model
        .replies(Reply {
            hit_output_limit: true,
            ..Reply::text("The user asked to")
        })
        .says("ok");

    assert_has(
        world.run(&["--continue"], "continue").exits(0).stderr,
        "its answer was cut",
    );

    let summary = world.model.last_request().prompts()[0].to_owned();
    assert!(
        summary.contains("request:]\nKeep the public API") && !summary.contains("asked to"),
        "{summary}"
    );
}

#[test]
fn a_second_overflow_stops_the_turn() {
    let (world, too_long) = (World::new(), Reply::failure(400, "prompt is too long"));
    (0..3).for_each(|step| _ = world.model.calls("bash", print(step, 3000)));
    world
        .model
        .replies(too_long.clone())
        .says(SUMMARY)
        .replies(too_long);

    world
        .run(&["--yolo"], "go")
        .fails(3, "context.effectiveMaxContext");
}

#[test]
fn a_prompt_that_cannot_fit_is_refused_whole_and_the_session_goes_on() {
    let world = with_window(Wire::Anthropic, 8000, |_| Reply::text("ok"));

    world
        .run(&[], &"word ".repeat(20_000))
        .fails(3, "send a shorter prompt");
    assert_eq!(world.model.take_requests().len(), 0);

    assert_eq!(world.run(&["--continue"], "something short").ok(), "ok\n");
    assert_all_fit(&world, 8000);
    assert_eq!(
        world.model.last_request().prompts().last(),
        Some(&"something short")
    );
}

#[test]
fn a_change_to_a_smaller_model_compacts_first() {
    let world = World::on(Wire::Chat);
    serve(&world, usize::MAX, String::new(), printing(20, 5000));
    world.run(&["--yolo"], "go").ok();
    assert_eq!(
        (compactions(&world).len(), world.model.take_requests().len()),
        (0, 21)
    );

    world
        .wstack(&[
            "run",
            "--continue",
            "--model",
            "openai-compatible/gpt-4",
            "and now?",
        ])
        .ok();

    assert_all_fit(&world, 8192);
}

#[test]
fn a_person_can_compact_and_excerpts_stand_in_for_an_empty_summary() {
    let world = World::new();
    world
        .model
        .runs("echo the-output")
        .says("First.")
        .says(SUMMARY)
        .says("Second.")
        .says(" ")
        .says("Third.");
    world.run(&["--yolo"], "first").ok();

    assert_has(
        world.run(&["--continue"], "/compact the parser").ok(),
        SUMMARY,
    );
    let asked = world.model.last_request().prompts().concat();
    ["User: first", "> the-output", "matters most: the parser"]
        .iter()
        .for_each(|part| assert_has(&asked, part));
    world.run(&["--continue"], "second").ok();
    assert_eq!(world.model.last_request().prompts().len(), 2);
    assert_lacks(world.model.last_request().body.to_string(), "/compact");

    assert_has(
        world.run(&["--continue"], "/compact").exits(0).stderr,
        "the model wrote no summary",
    );
    world.run(&["--continue"], "third").ok();
    assert_has(world.model.last_request().prompts()[0], "Agent: Second.");
    assert_eq!(
        world.wstack(&["cost", "--json"]).json()["total"]["calls"],
        6
    );
}

#[test]
fn the_context_keys_decide_when_and_how_much() {
    let first_compaction = |mut context: Value| {
        let world = with_window(Wire::Anthropic, 40_000, printing(16, 8000));
        context["effectiveMaxContext"] = json!(40_000);
        world.configure(json!({ "context": context }));
        let ran = world.run(&["--yolo"], "go").exits(0);
        (
            compactions(&world).into_iter().next().unwrap_or_default(),
            ran.stderr,
        )
    };
    let size = |context| {
        first_compaction(context).0["tokensBefore"]
            .as_u64()
            .unwrap()
            / 4000
    };
    let elided = |context| {
        first_compaction(context).0["elided"]
            .as_object()
            .map_or(0, |it| it.len())
    };

    assert_eq!(
        [
            json!({}),
            json!({ "mode": "frugal" }),
            json!({ "softThreshold": 0.5 })
        ]
        .map(size),
        [7, 4, 5]
    );
    assert!(elided(json!({ "preserveK": 2 })) > elided(json!({})));
    let summarised = first_compaction(json!({ "eliseThreshold": 9000, "hardThreshold": 0.8 })).0;
    assert!(
        summarised["summary"].is_string() && summarised["tokensBefore"].as_u64() < Some(36_000)
    );
    let (none, said) = first_compaction(json!({ "autoCompact": false, "warnThreshold": 0.3 }));
    assert!(
        none.is_null() && said.contains("fills over 30% of the context"),
        "{said}"
    );
}

#[test]
fn a_thousand_steps_finish_in_a_window_of_32_000_tokens() {
    let world = with_window(Wire::Anthropic, 32_000, |step| match step {
        ..1000 => Reply::call(
            "read",
            json!({ "path": "notes.txt", "offset": step + 1, "limit": 20 }),
        ),
        _ => Reply::text("Done."),
    });
    world.write(
        "notes.txt",
        (0..1100)
            .map(|line| format!("line {line} of the notes, with some words\n"))
            .collect::<String>(),
    );
    let session = world.detach(&[], "go");

    let events = world.subscribe(&session).events_until("turn.completed");

    assert_eq!(events[events.len() - 1]["answer"], "Done.");
    assert_eq!(
        of_type(&events, "tool.result")
            .iter()
            .filter(|it| it["isError"] == false)
            .count(),
        1000
    );
    assert_all_fit(&world, 32_000);
    assert_numbered(&events);
}
