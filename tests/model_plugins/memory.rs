//! context-pins and knowledge-graph.

use super::*;

fn system_prompt(world: &World, task: &str) -> String {
    world.model.says("ok");
    world.run(&[], task).ok();
    world.model.last_request().system().into()
}

fn pin(world: &World, text: &str) -> Ran {
    world.tool("pin_add", json!({ "text": text }))
}

fn fact(world: &World, triple: &str, confidence: Option<&str>) -> Ran {
    let words: Vec<_> = triple.split(' ').collect();
    let input = json!({ "subject": words[0], "relation": words[1], "object": words[2], "confidence": confidence });
    world.tool("kg_add_fact", input)
}

#[test]
fn an_approved_pin_reaches_later_sessions_of_its_project() {
    let mut world = World::new();
    world
        .model
        .calls(
            "pin_add",
            json!({ "label": "api", "text": "Invoices go\nthrough v2." }),
        )
        .says("ok");
    world.run(&["--allow", "pin_add"], "remember").ok();
    world.kill_daemon();

    assert_has(
        system_prompt(&world, "go"),
        "- pin-1 (api): Invoices go through v2.",
    );
    assert_lacks(
        elsewhere(&mut world, |it| system_prompt(it, "go")),
        "Invoices",
    );
    assert_eq!(std::fs::read_dir(&world.project).unwrap().count(), 0);

    world
        .tool("pin_add", json!({ "label": "api", "text": "Use v3." }))
        .ok();
    assert_eq!(
        world.tool("pin_list", json!({})).ok().trim(),
        "- pin-1 (api): Use v3."
    );
    world.tool("pin_remove", json!({ "id": "api" })).ok();
    assert_lacks(system_prompt(&world, "go"), "pinned");
}

#[test]
fn pins_have_limits_and_ids_that_are_never_used_again() {
    let world = world_with(json!({ "context-pins": { "maxPins": 1, "maxPinChars": 3 } }));
    pin(&world, "four").fails(1, "context-pins.maxPinChars");
    pin(&world, " ").fails(1, "`text` is empty");
    pin(&world, "été").ok();
    pin(&world, "two").fails(1, "context-pins.maxPins");

    world.tool("pin_remove", json!({ "id": "pin-1" })).ok();
    world
        .tool("pin_remove", json!({ "id": "pin-1" }))
        .fails(1, "there is no pin `pin-1`");
    assert_has(pin(&world, "two").ok(), "pin-2");
}

#[test]
fn sessions_that_add_at_once_lose_nothing() {
    for file in ["", "facts.json"] {
        let world = world_with(json!({ "knowledge-graph": { "filePath": file } }));
        world.daemon();
        std::thread::scope(|scope| {
            for number in 0..8 {
                let world = &world;
                scope.spawn(move || fact(world, &format!("a is {number}"), None).ok());
            }
        });

        let found = world.tool("kg_query", json!({})).json();
        assert_eq!(
            json!([found["total"], found["facts"][0]["id"]]),
            json!([8, "kg-8"])
        );
    }
}

#[test]
fn a_named_file_holds_the_pins_without_a_rule_for_writing_it() {
    let world = world_with(json!({ "context-pins": { "filePath": "notes/pins.json" } }));
    world
        .model
        .calls("pin_add", json!({ "text": "Tabs, not spaces." }))
        .says("ok");

    world.run(&["--allow", "pin_add"], "remember").ok();

    assert_has(world.read("notes/pins.json"), "Tabs, not spaces.");
    assert_has(system_prompt(&world, "go"), "Tabs, not spaces.");
}

#[test]
fn a_named_file_is_subject_to_rules_and_guards_and_never_replaces_another() {
    let world = World::new();
    let outside = world.project.with_file_name("outside.json");
    std::os::unix::fs::symlink(&outside, world.path("link.json")).unwrap();
    world.write("package.json", "{}");

    for (path, refusal) in [
        ("../outside.json", "outside the project"),
        ("link.json", "outside the project"),
        (".git/pins.json", "blocked by path-guard"),
        ("package.json", "is not a file that context-pins can use"),
    ] {
        configure(&world, json!({ "context-pins": { "filePath": path } }));
        pin(&world, "text").fails(1, refusal);
    }

    assert!(!outside.exists() && !world.has(".git"));
    assert_eq!(world.read("package.json"), "{}");
    world.model.says("ok");
    assert_has(world.run(&[], "go").exits(0).stderr, "pins are left out");
}

#[test]
fn facts_are_merged_and_outlive_the_daemon_in_their_project() {
    let mut world = world_with(json!({ "knowledge-graph": { "maxFacts": 2, "maxFactChars": 12 } }));
    fact(&world, "billing depends_on ledger", Some("high")).ok();
    assert_has(
        fact(&world, "Billing depends_on LEDGER", None).ok(),
        "Merged with kg-1",
    );
    fact(&world, "billing perhaps_depends_on cron", None).fails(1, "knowledge-graph.maxFactChars");
    fact(&world, "billing needs cron", Some("low")).ok();
    fact(&world, "one too many", None).fails(1, "knowledge-graph.maxFacts");
    world.kill_daemon();

    let query = |filters| world.tool("kg_query", filters).json()["facts"].take();
    let kept = json!({ "id": "kg-1", "subject": "billing", "relation": "depends_on", "object": "ledger", "confidence": "high" });
    assert_eq!(
        query(json!({ "subject": "BILL", "object": "ledg" })),
        json!([kept])
    );
    assert_eq!(query(json!({ "confidence": "high" })), json!([kept]));
    assert_eq!(query(json!({ "limit": 1 })).as_array().unwrap().len(), 1);
    let prompt = system_prompt(&world, "does billing need cron?");
    assert_has(&prompt, "billing depends_on ledger");
    assert_lacks(&prompt, "needs cron");
    assert_eq!(
        elsewhere(&mut world, |it| it.tool("kg_status", json!({})).json())["facts"],
        0
    );

    world.tool("kg_remove_fact", json!({ "id": "kg-2" })).ok();
    assert_has(fact(&world, "billing needs mail", None).ok(), "kg-3");
}

#[test]
fn the_task_chooses_the_facts_and_only_another_choice_changes_the_prompt() {
    let world = world_with(json!({ "knowledge-graph": { "contributeMaxChars": 105 } }));
    [
        "billing uses ledger",
        "search uses lucene",
        "mailer uses postfix",
    ]
    .iter()
    .for_each(|it| _ = fact(&world, it, None).ok());

    let prompt = system_prompt(&world, "fix the ledger");
    assert!(
        prompt.ends_with(":\n- billing uses ledger\n- mailer uses postfix"),
        "{prompt}"
    );

    for (task, changes) in [("mailer, postfix and billing", 0), ("now search", 1)] {
        world.model.says("ok");
        world.run(&["--continue"], task).ok();
        assert_eq!(
            of_type(&world.events(&world.latest_session()), "prompt.changed").len(),
            changes
        );
    }

    configure(
        &world,
        json!({ "knowledge-graph": { "contributeToSystemPrompt": false } }),
    );
    assert_lacks(system_prompt(&world, "fix the ledger"), "ledger");
}
