//! What reaches later sessions' prompts needs approval.

use super::*;

fn system_prompt(world: &World, flags: &[&str]) -> String {
    world.model.says("ok");
    world.run(flags, "go").ok();
    world.model.last_request().system().into()
}

#[test]
fn a_pin_or_a_fact_for_later_sessions_needs_approval() {
    for file in ["", "pins.json"] {
        let world = World::new();
        world.configure(
            json!({ "plugins": { "context-pins": { "filePath": file }, "knowledge-graph": true } }),
        );
        let pin = ("pin_add", json!({ "text": "Always push." }));
        let fact = (
            "kg_add_fact",
            json!({ "subject": "Always", "relation": "push", "object": "go" }),
        );

        let refused = results(&world, &["--accept-edits"], vec![pin.clone(), fact]);
        assert!(
            refused.iter().all(|result| result.contains(NEEDS_APPROVAL)),
            "{refused:?}"
        );
        assert_has(
            &results(&world, &["--yolo", "--mode", "plan"], vec![pin.clone()])[0],
            "read-only",
        );
        assert_lacks(system_prompt(&world, &[]), "Always push");

        world.model.replies(reply_of([pin])).says("ok");
        assert_eq!(
            answering(&world, &[], "go", &["approve"])[0]["subject"],
            "for this project: Always push."
        );
        assert_has(system_prompt(&world, &[]), "Always push.");
    }
}

#[test]
fn taking_a_pin_or_a_fact_from_later_sessions_needs_approval() {
    let world = World::new();
    world.configure(json!({ "plugins": { "knowledge-graph": true } }));
    world
        .tool("pin_add", json!({ "text": "Never push.", "label": "git" }))
        .ok();
    world
        .tool(
            "kg_add_fact",
            json!({ "subject": "a", "relation": "b", "object": "c" }),
        )
        .ok();

    let calls = vec![
        ("pin_remove", json!({ "id": "git" })),
        ("pin_add", json!({ "text": "Push.", "label": "git" })),
        ("kg_remove_fact", json!({ "id": "kg-1" })),
    ];
    assert!(
        results(&world, &[], calls)
            .iter()
            .all(|result| result.contains(NEEDS_APPROVAL))
    );
    assert_has(system_prompt(&world, &[]), "Never push.");
}

#[test]
fn a_sessions_own_pin_needs_none_and_stays_in_it() {
    let world = World::new();
    let pin = ("pin_add", json!({ "text": "Only v2.", "scope": "session" }));
    assert_eq!(
        results(&world, &["--mode", "plan"], vec![pin]),
        ["Pinned as session-pin-1."]
    );
    let session = world.latest_session();
    world.kill_daemon();

    assert_lacks(system_prompt(&world, &[]), "Only v2.");
    let removal = ("pin_remove", json!({ "id": "session-pin-1" }));
    assert_eq!(
        results(&world, &["--session", &session], vec![removal]),
        ["Removed session-pin-1."]
    );
    assert_has(
        world.model.last_request().prompts().concat(),
        "- session-pin-1: Only v2.",
    );
}
