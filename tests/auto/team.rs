//! Subagents and mail under `--auto`.

use super::{WHERE, bash, commit_all, fate_of_last_call, world};
use crate::support::*;

/// Returns what the subagent was told of its first call.
fn childs_result(world: &World) -> String {
    let requests = world.model.requests();
    let is_childs = |request: &&Request| request.prompts()[0].starts_with("child");
    let last = requests.iter().rfind(is_childs).unwrap();
    last.results().remove(0)
}

#[test]
fn a_subagent_shares_its_parents_sandbox_unless_it_has_a_worktree() {
    for (has_worktree, expected) in [(false, "sandboxed\nparent\n"), (true, "sandboxed\napart\n")] {
        let world = world();
        commit_all(&world);
        world
            .model
            .runs("echo parent > /tmp/left-behind")
            .calls(
                "delegate",
                json!({ "task": "child", "worktree": has_worktree }),
            )
            .runs("sh where.sh; cat /tmp/left-behind 2> /dev/null || echo apart")
            .says("Looked.")
            .says("Done.");

        world.run(&["--auto"], "parent").ok();

        assert_has(childs_result(&world), expected);
    }
}

#[test]
fn a_subagent_keeps_no_sandbox_from_a_task() {
    let world = world();
    let task = json!({ "task": "child", "name": "helper" });
    world
        .model
        .calls("delegate", task)
        .says("Ok.")
        .says("Done.");
    world.run(&["--auto"], "parent").ok();

    world.model.runs(WHERE).says("Done.");
    world.run(&["--session", "helper", "--yolo"], "look").ok();

    assert_eq!(fate_of_last_call(&world), "unconfined");
}

#[test]
fn where_there_is_no_sandbox_a_subagent_asks_about_commands_as_its_parent_does() {
    let mut world = world();
    let home = world.project.to_string_lossy().into_owned();
    world.env.push(("HOME", home));
    world
        .model
        .calls("delegate", json!({ "task": "child" }))
        .runs(WHERE)
        .calls("write", json!({ "path": "edited", "content": "x" }))
        .says("Tried.")
        .says("Done.");

    let ran = world.run(&["--auto"], "parent").exits(3);

    assert_has(childs_result(&world), "needs approval");
    assert!(world.has("edited"));
    assert_lacks(ran.stderr, "pass `--auto`");
}

#[test]
fn the_set_up_of_a_subagents_worktree_needs_a_person() {
    let world = world();
    commit_all(&world);
    world.configure(json!({ "worktree": { "setup": "touch prepared" } }));
    world
        .model
        .calls("delegate", json!({ "task": "child", "worktree": true }))
        .runs("ls prepared")
        .says("Looked.")
        .says("Done.");
    let session = world.detach(&["--auto"], "parent");

    let mut events = world
        .subscribe(&session)
        .events_until("permission.requested");
    let request = events.pop().unwrap();
    assert_has(text(&request["subject"]), "`touch prepared`");
    assert_eq!(request["reason"]["kind"], "outsideSandbox");
    world.wstack(&["approve", &session]).ok();
    world.wstack(&["wait", &session]).ok();

    assert_eq!(childs_result(&world).trim(), "prepared");
}

#[test]
fn mail_wakes_only_an_agent_that_has_no_more_than_its_sender() {
    let closed: &[&str] = &["--auto", "--sandbox"];
    let cases: [(&[&str], &[&str], Option<&str>); 8] = [
        (&["--auto"], &["--auto"], None),
        (&["--yolo"], &["--auto"], None),
        (&["--auto"], closed, None),
        (&["--auto"], &["--yolo"], Some("the sender is in a sandbox")),
        (
            &["--auto"],
            &["--accept-edits"],
            Some("the sender is in a sandbox"),
        ),
        (
            &["--auto"],
            &["--yolo", "--sandbox"],
            Some("does not have `--yolo`"),
        ),
        (
            closed,
            &["--auto"],
            Some("the sender's sandbox has no network"),
        ),
        (
            &["--accept-edits"],
            &["--auto"],
            Some("does not have `--auto`"),
        ),
    ];
    let world = world();
    world.model.answers_with(|request| {
        let prompts = request.prompts();
        let is_woken = prompts
            .iter()
            .any(|prompt| prompt.contains("woken by mail"));
        match prompts[0].strip_prefix("ask ") {
            _ if !request.results().is_empty() => Reply::text("Done."),
            Some(name) => {
                let mail = json!({ "to": name, "type": "ask", "subject": "a", "body": "well?" });
                Reply::call("mail_send", mail)
            }
            None if is_woken => bash(WHERE),
            None => Reply::text("Ready."),
        }
    });
    for (number, (sender, reader, refusal)) in cases.into_iter().enumerate() {
        let name = format!("reader{number}");
        world
            .run(&[&["--name", &name], reader].concat(), "stand by")
            .ok();

        let said = world.run(sender, &format!("ask {name}")).exits(0).stderr;

        world.wstack(&["wait", &name]).ok();
        let events = world.events(&name);
        let results = of_type(&events, "tool.result");
        match refusal {
            Some(refusal) => {
                assert_has(said, refusal);
                assert!(results.is_empty(), "{sender:?} to {reader:?}");
            }
            None => assert_eq!(results[0]["content"], "sandboxed\n"),
        }
    }
}
