//! The list of models: bundled, fetched and overridden.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use crate::support::*;

/// Serves each text that the test sends as the answer to one request, and until then keeps it
/// waiting.
fn serve_list(world: &mut World) -> mpsc::Sender<String> {
    let (listener, (sender, texts)) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        mpsc::channel::<String>(),
    );
    world.env.push((
        "WRONGSTACK_MODELS_URL",
        format!("http://{}/api.json", listener.local_addr().unwrap()),
    ));
    std::thread::spawn(move || {
        for (text, mut stream) in texts.into_iter().zip(listener.incoming().flatten()) {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{text}",
                text.len()
            );
        }
    });
    sender
}

fn list() -> String {
    let limit = json!({ "context": 64_000, "output": 4000 });
    let tiers = json!([{ "tier": { "type": "context", "size": 500 }, "input": 20, "output": 40 }]);
    let models = json!({
        "claude-next": { "tool_call": true, "limit": limit, "cost": { "input": 10, "output": 20, "cache_read": 1, "tiers": tiers } },
        "claude-unpriced": { "tool_call": true, "limit": { "context": 0, "output": 0 } },
        "claude-embed": { "tool_call": false, "limit": limit },
        "claude-odd": { "tool_call": true, "cost": "a lot" },
    });
    json!({ "anthropic": { "id": "anthropic", "models": models }, "../out": { "models": models }, "odd": 7 })
        .to_string()
}

fn run_next(world: &World) -> String {
    world.model.says("ok");
    world
        .wstack(&["run", "--model", "anthropic/claude-next", "go"])
        .exits(0)
        .stderr
}

#[test]
fn offline_the_bundled_table_is_listed_with_overrides_on_top() {
    let world = World::new();
    let overrides = json!({ "claude-haiku-4-5": { "input": 7, "output": 21 } });
    world.configure(json!({ "extensions": { "cost-tracker": { "pricingOverrides": overrides } } }));

    let ran = world.wstack(&["models"]).exits(0);

    let row = |name| {
        ran.stdout
            .lines()
            .find(|line| line.contains(name))
            .unwrap()
            .split_whitespace()
            .skip(1)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [row("sonnet-4-5"), row("haiku-4-5")],
        [
            ["200000", "$3", "$0.3", "$15"],
            ["200000", "$7", "$7", "$21"]
        ]
    );
    assert_has(&ran.stderr, "the bundled table");
    assert_lacks(&ran.stdout, "deepseek");
    assert_eq!(
        world.wstack(&["models", "V4-PRO", "--json"]).json()[0]["id"],
        "deepseek/deepseek-v4-pro"
    );
    world
        .wstack(&["models", "--refresh"])
        .fails(2, "switched off");
}

#[test]
fn a_turn_never_waits_for_the_list_and_later_turns_use_it() {
    let mut world = World::new();
    let server = serve_list(&mut world);
    assert_has(run_next(&world), "cost unknown");

    server.send(list()).unwrap();
    eventually("the list is stored", || {
        world
            .home
            .join("model-list/fetched.json")
            .exists()
            .then_some(())
    });

    assert_has(run_next(&world), "cost $0.0240");
    world.kill_daemon();
    assert_has(
        world.wstack(&["run", "--continue", "/context"]).ok(),
        " of 60000 tokens",
    );
    world.configure(json!({ "features": { "modelsRegistry": false } }));
    assert_has(run_next(&world), "cost unknown");
}

#[test]
fn an_unknown_price_is_not_zero_and_a_bad_list_leaves_the_last_good_one() {
    let mut world = World::new();
    let server = serve_list(&mut world);
    [list(), "<html>Sign in</html>".into(), "{}".into()]
        .into_iter()
        .for_each(|text| server.send(text).unwrap());
    let shown = world.wstack(&["models"]).ok();

    world
        .wstack(&["models", "--refresh"])
        .fails(1, "the list of models is unreadable");
    world
        .wstack(&["models", "--refresh"])
        .fails(1, "it names none");

    assert_eq!(world.wstack(&["models"]).ok(), shown);
    assert_eq!(
        shown
            .lines()
            .find(|line| line.contains("unpriced"))
            .unwrap()
            .matches("unknown")
            .count(),
        4
    );
    assert!(
        shown.contains("claude-next") && shown.contains("sonnet-4-5") && !shown.contains("embed")
    );
}
