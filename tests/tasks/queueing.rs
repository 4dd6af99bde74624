//! Handing tasks out: the limit, the order, and what is refused.

use super::Crew;
use crate::support::*;

#[test]
fn no_more_run_than_the_limit_and_the_rest_follow_in_order() {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "maxRunning": 1 } }));
    let gate = Gate::default();
    crew.model
        .replies(Reply::text("One is done.").held_at("done", &gate));
    for name in ["one", "two", "three"] {
        crew.hand_out(name, &format!("say: {name}"), &[]);
    }
    crew.model.wait_for_requests(1);

    let all = crew.wstack(&["status", "--json"]).json();
    let states = all
        .as_array()
        .unwrap()
        .iter()
        .map(|info| text(&info["state"]));
    assert_eq!(Vec::from_iter(states), ["running", "queued", "queued"]);
    crew.wstack(&["land", "two"]).fails(1, "has not finished");
    crew.wstack(&["tell", "three", "Be brief."]).ok();
    gate.open();

    crew.wstack(&["wait", "one", "two", "three"]).ok();
    let requests = crew.model.requests();
    let prompts = requests.iter().map(|request| request.prompts()[0]);
    assert_eq!(
        Vec::from_iter(prompts),
        ["say: one", "say: two", "say: three\n\nBe brief."]
    );
}

#[test]
fn a_dependent_task_starts_from_all_the_work_before_it_and_lands_after_it() {
    let crew = Crew::new();
    crew.hand_out("a", "a\nrun: echo a > a.txt", &[]);
    crew.hand_out("b", "b\nrun: echo b > b.txt", &[]);
    let both = ["--after", "a", "--after", "b"];
    crew.hand_out("c", "c\nrun: cat a.txt b.txt > c.txt", &both);

    let last = crew.finish(
        "d",
        "d\nrun: cat a.txt c.txt > d.txt",
        &["--after", "c", "--land"],
    );

    assert_has(text(&last["detail"]["message"]), "lands after c");
    assert_eq!(crew.info("c")["files"], 1);
    crew.wstack(&["land", "c"]).fails(1, "comes after a");
    assert_eq!(crew.subjects(), ["Begin"]);
    crew.wstack(&["land", "c", "b", "a"]).ok();
    crew.until("d", "state", "landed");
    assert_eq!(crew.subjects(), ["Begin", "a", "b", "c", "d"]);
    assert_eq!(crew.read("d.txt"), "a\na\nb\n");
    crew.assert_clean();
}

#[test]
fn a_dependent_task_waits_while_the_one_before_it_has_failed() {
    let crew = Crew::new();
    crew.hand_out("a", "run: true", &["--verify", "test -e a.txt", "--land"]);

    let waiting = crew.finish("b", "run: cp a.txt b.txt", &["--after", "a", "--land"]);

    assert_eq!(crew.info("a")["state"], "failed");
    assert_eq!(waiting["state"], "queued");
    assert_has(text(&waiting["detail"]["message"]), "a, which has failed");
    crew.wstack(&["tell", "a", "run: touch a.txt"]).ok();
    crew.wstack(&["wait", "a", "b"]).ok();
    assert!(crew.has("b.txt"));
    assert_eq!(crew.info("a")["verified"], true);
}

#[test]
fn a_task_after_a_dropped_one_starts_only_when_it_is_told_to() {
    let crew = Crew::new();
    crew.hand_out("a", "say: Which one?", &[]);
    crew.hand_out("b", "run: touch b.txt", &["--after", "a"]);

    crew.wstack(&["drop", "a"]).ok();

    assert_has(text(&crew.settled("b")["detail"]["message"]), "dropped");
    crew.wstack(&["tell", "b", "Do without."]).ok();
    assert_eq!(crew.settled("b")["state"], "ready");
}

#[test]
fn a_request_that_cannot_work_queues_nothing() {
    let crew = Crew::new();
    let task = |arguments: &[&str]| crew.wstack(&[&["task", "a", "go"], arguments].concat());
    task(&["--after", "a"]).fails(2, "cycle: a after a");
    task(&["--after", "nobody"]).fails(1, "no task can come after nobody");
    task(&["--onto", "nowhere"]).fails(1, "no branch nowhere");
    task(&["--verify", &format!("TOKEN={} make", github_token())]).fails(2, "holds a secret");
    let after =
        |name: &str, before: &str| json!({ "name": name, "prompt": "go", "after": [before] });
    let tasks = [
        json!({ "name": "ok", "prompt": "go" }),
        after("x", "y"),
        after("y", "z"),
        after("z", "x"),
    ];
    let params = json!({ "cwd": crew.project, "env": crew.variables(), "tasks": tasks });

    let error = crew.rpc().try_call("task/create", params).unwrap_err();

    assert_has(text(&error["message"]), "x after y after z after x");
    assert_eq!(crew.wstack(&["status", "--json"]).json(), json!([]));
    let world = World::new();
    world
        .wstack(&["task", "a", "go"])
        .fails(2, "git repository");
}

#[test]
fn a_name_is_refused_while_it_stands_for_work_that_has_not_landed() {
    let crew = Crew::new();
    let flags = ["--worktree", "--auto", "--name", "a"];
    crew.run(&flags, "run: touch a.txt").ok();

    crew.run(&flags, "again").fails(1, "has not landed");
    crew.run(&["--name", "a"], "again")
        .fails(1, "has not landed");
    crew.wstack(&["task", "a", "again"])
        .fails(1, "has not landed");

    crew.wstack(&["land", "a"]).ok();
    assert_eq!(crew.finish("a", "run: touch b.txt", &[])["state"], "ready");
}

#[test]
fn a_secret_in_a_queued_prompt_does_not_reach_the_disk() {
    let crew = Crew::new();
    crew.finish("a", "say: Which one?", &[]);

    crew.hand_out("b", &format!("Use {}", github_token()), &["--after", "a"]);
    crew.wstack(&["tell", "b", &format!("I said {}", github_token())])
        .ok();

    assert_has(crew.stored(), "I said");
    assert_lacks(crew.stored(), &github_token());
}

#[test]
fn a_set_up_that_fails_is_shown_and_tried_again_on_request() {
    let crew = Crew::new();
    crew.set(json!({ "worktree": { "setup": "echo no packages; false" } }));

    let failed = crew.finish("a", "run: cp ready.local a.txt", &[]);

    assert_has(text(&failed["detail"]["message"]), "no packages");
    crew.set(json!({ "worktree": { "setup": "echo ready > ready.local" } }));
    crew.wstack(&["tell", "a", "Try again."]).ok();
    assert_eq!(crew.settled("a")["added"], 1);
}
