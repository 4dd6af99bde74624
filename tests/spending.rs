//! Caps, and the record of what was spent. A scripted step of Sonnet 4.5 costs $0.0045.

use crate::support::*;

fn endless() -> World {
    let (world, mut steps) = (World::new(), 0..);
    world.model.answers_with(move |_| {
        Reply::call(
            "bash",
            json!({ "command": format!("echo {}", steps.next().unwrap()) }),
        )
    });
    world
}

fn calls(world: &World) -> usize {
    world.model.take_requests().len()
}

#[test]
fn a_turn_stops_at_its_cap_and_can_be_continued() {
    let world = endless();
    world.configure(json!({ "spending": { "perTurn": 0.005 }, "features": { "plugins": false } }));

    world
        .run(&["--yolo", "--max-cost", "0.0135"], "go")
        .fails(3, "the turn has spent $0.0135, and the cap is $0.0135");
    assert_eq!(calls(&world), 3);
    world
        .run(&["--yolo", "--continue"], "more")
        .fails(3, "spending.perTurn");
    assert_eq!(calls(&world), 2);

    world.run(&["--max-cost", "0"], "go").exits(3);
    for flag in ["--max-cost=-1", "--max-cost=NaN", "--max-cost=a"] {
        world.run(&[flag], "go").fails(2, "expected US dollars");
    }
    world.configure(json!({ "spending": { "perDay": -1 } }));
    world.run(&[], "go").fails(2, "must not be negative");
    assert_eq!(calls(&world), 0);
}

#[test]
fn a_sessions_cap_outlasts_the_daemon_and_covers_summaries() {
    let world = endless();
    world.configure(json!({ "spending": { "perSession": 0.008 } }));
    world.run(&["--yolo"], "go").fails(3, "spending.perSession");
    world.kill_daemon();

    world
        .run(&["--continue", "--max-cost", "9"], "more")
        .fails(3, "the session has spent $0.0090");
    world
        .run(&["--continue"], "/compact")
        .fails(3, "spending.perSession");

    assert_eq!(calls(&world), 2);
    assert_has(world.run(&["--continue"], "/cost").ok(), "$0.0090");
}

#[test]
fn the_daily_cap_holds_across_projects_restarts_and_removed_sessions() {
    let mut world = endless();
    world.configure(json!({ "spending": { "perDay": 0.02 } }));
    world
        .run(&["--yolo", "--max-cost", "0.01"], "go")
        .fails(3, "--max-cost");
    world
        .wstack(&["sessions", "rm", "--yes", &world.latest_session()])
        .ok();
    world.kill_daemon();
    let first = std::mem::replace(&mut world.project, world.home.with_file_name("user"));

    world
        .run(&["--yolo"], "go")
        .fails(3, "today's sessions have spent $0.0225");

    assert_eq!(calls(&world), 5);
    let report = world.wstack(&["cost", "--all", "--json"]).json();
    assert_eq!(
        [
            &report["sessions"],
            &report["byProject"][first.to_str().unwrap()]["calls"]
        ],
        [2, 3]
    );
    assert_eq!(
        world.wstack(&["cost", "--json"]).json()["total"]["calls"],
        2
    );
    let tables = world.wstack(&["cost", "--all"]).ok();
    ["DAY", "PROJECT", "MODEL", "$0.0225"]
        .iter()
        .for_each(|part| assert_has(&tables, part));
    assert_lacks(world.wstack(&["cost", "--by", "project"]).ok(), "MODEL");
}

#[test]
fn earlier_days_are_reported_but_do_not_count_and_a_cut_line_harms_no_other() {
    let world = World::new();
    world.model.says("ok").says("ok");
    world.run(&[], "go").ok();
    world.wstack(&["daemon", "stop"]).ok();
    let today = std::fs::read_dir(world.home.join("spending"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    std::fs::rename(&today, today.with_file_name("2020-01-02.jsonl")).unwrap();
    std::fs::write(today, r#"{"format":1,"at":"#).unwrap();
    world.configure(json!({ "spending": { "perDay": 0.001 } }));

    world.run(&[], "go").ok();

    let report = world.wstack(&["cost", "--json"]).json();
    assert_eq!(
        [
            &report["total"]["calls"],
            &report["byDay"]["2020-01-02"]["calls"]
        ],
        [2, 1]
    );
    assert_eq!(
        world.wstack(&["cost", "--days", "1", "--json"]).json()["total"]["calls"],
        1
    );
}

#[test]
fn a_cap_refuses_a_model_without_a_price_until_it_has_one() {
    let world = World::new();
    let run = || {
        world.wstack(&[
            "run",
            "--model",
            "openai-compatible/home-made",
            "--max-cost",
            "1",
            "go",
        ])
    };
    run().fails(2, "openai-compatible/home-made has no known price");

    let free = json!({ "openai-compatible/*": { "input": 0, "output": 0 } });
    world.configure(json!({ "features": { "plugins": false }, "extensions": { "cost-tracker": { "pricingOverrides": free } } }));
    world.model.says("ok");
    assert_has(run().exits(0).stderr, "cost $0.0000");
}

#[test]
fn a_plugins_own_call_is_capped_too() {
    let world = World::new();
    world.configure(
        json!({ "extensions": { "error-lens": { "aiHints": true, "minOutputChars": 0 } } }),
    );
    world
        .model
        .runs("echo 'error: it broke'; exit 1")
        .says("A hint.")
        .says("ok");
    world.run(&["--yolo"], "go").ok();
    assert_eq!(
        (
            calls(&world),
            &world.wstack(&["cost", "--json"]).json()["total"]["calls"]
        ),
        (3, &json!(3))
    );

    world.model.runs("echo 'error: it broke'; exit 1");
    world.run(&["--yolo", "--max-cost", "0.001"], "go").exits(3);
    assert_eq!(calls(&world), 1);
}

#[test]
fn a_cut_reply_is_paid_for_and_a_cached_one_is_not() {
    let world = World::new();
    world.configure(json!({ "plugins": ["llm-cache"] }));
    world
        .model
        .replies(Reply {
            break_at: Some(("chunk", None)),
            ..Reply::text("One chunk")
        })
        .says("ok");

    assert_has(world.run(&[], "go").exits(0).stderr, "cost $0.0075");
    assert_has(world.run(&[], "go").exits(0).stderr, "cost $0.0000");

    assert_eq!(
        world.wstack(&["cost", "--json"]).json()["total"]["calls"],
        2
    );
}

#[test]
fn replies_that_the_provider_did_not_count_are_estimated_and_reach_the_cap() {
    let (world, long) = (World::on(Wire::Chat), Reply::text(&"word ".repeat(4000)));
    world.configure(json!({ "spending": { "perSession": 0.04 } }));
    world.model.replies(Reply {
        usage: Some(Value::Null),
        ..long.clone()
    });
    assert_has(
        world.run(&[], "go").exits(0).stderr,
        "reported no token counts",
    );
    world
        .run(&["--continue"], "more")
        .fails(3, "spending.perSession");

    world.model.replies(Reply {
        break_at: Some(("\"stop\"", None)),
        ..long
    });
    world.run(&[], "go").fails(3, "spending.perSession");

    assert_eq!(
        world.wstack(&["cost", "--json"]).json()["total"]["calls"],
        2
    );
}
