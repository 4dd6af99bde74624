//! How a person is asked about a host while a command waits.

use super::{next_request, results, world_behind_proxy};
use crate::support::*;

const GET: &str = "py get.py usual http://pkg.invalid/a";

/// Starts a turn that runs `command`, and returns its session once that asks.
fn asking(world: &World, command: &str) -> String {
    world.model.runs(command).says("done");
    let session = world.detach(&["--auto"], "work");
    next_request(world, &session);
    session
}

fn answer(world: &World, arguments: &[&str], session: &str) {
    world.wstack(&[arguments, &[session]].concat()).ok();
    world.wstack(&["wait", session]).ok();
}

fn times_asked(world: &World, session: &str) -> usize {
    of_type(&world.events(session), "permission.requested").len()
}

/// Whether a turn that can ask nobody reaches the host.
fn is_open(world: &World, flags: &[&str]) -> bool {
    world.model.runs(GET).says("done");
    let ran = world.run(&[&["--auto"], flags].concat(), "work");
    let is_open = world.model.last_result().contains("200 got");
    ran.exits(if is_open { 0 } else { 3 });
    is_open
}

#[test]
fn many_connections_share_one_question_whose_yes_holds_for_the_session() {
    let (world, upstream) = world_behind_proxy();
    let session = asking(
        &world,
        &format!("{GET} http://pkg.invalid/b http://pkg.invalid:81/c"),
    );
    let request = next_request(&world, &session);
    assert_eq!(request["subject"], "pkg.invalid");
    assert_eq!(request["always"], json!(["host(pkg.invalid)"]));
    assert!(upstream.visits().is_empty());

    answer(&world, &["approve"], &session);

    assert_eq!(world.model.last_result().matches("200 got").count(), 3);
    assert_eq!(times_asked(&world, &session), 1);
    world.kill_daemon();
    assert!(is_open(&world, &["--continue"]));
    assert!(!is_open(&world, &[]));
}

#[test]
fn one_question_about_https_also_covers_a_private_address_on_that_port() {
    let (world, upstream) = world_behind_proxy();
    let session = asking(&world, "py get.py tunnel http://pkg.invalid:443/");

    let request = next_request(&world, &session);
    answer(&world, &["approve"], &session);

    assert_has(text(&request["reason"]["message"]), "a private one");
    let rules = json!(["host(pkg.invalid)", "host(pkg.invalid:443)"]);
    assert_eq!(request["always"], rules);
    assert_eq!(upstream.visits()[0].path, "pkg.invalid:443");
    assert_eq!(times_asked(&world, &session), 1);
}

#[test]
fn a_host_can_be_allowed_for_the_project_or_everywhere() {
    for (flag, is_open_elsewhere) in [("--always", false), ("--everywhere", true)] {
        let (mut world, _upstream) = world_behind_proxy();
        let session = asking(&world, GET);

        answer(&world, &["approve", flag], &session);

        assert!(is_open(&world, &[]));
        world.write("../other/get.py", world.read("get.py"));
        world.project = world.project.with_file_name("other");
        assert_eq!(is_open(&world, &[]), is_open_elsewhere, "{flag}");
    }
}

#[test]
fn a_refusal_at_a_terminal_holds_for_the_turn_and_reaches_the_model() {
    let (world, upstream) = world_behind_proxy();
    world.model.runs(GET).runs(GET).says("I could not.");
    let mut run = Running::on_terminal(world.turn(&["--auto"], "work"));

    assert_has(run.wait_for("[e]verywhere"), "connect pkg.invalid");
    run.type_line("n use the vendored copy");

    run.finish().exits(0);
    for told in world.model.last_request().results() {
        assert_has(told, "the user refused it (use the vendored copy)");
    }
    assert_eq!(times_asked(&world, &world.latest_session()), 1);
    assert!(upstream.visits().is_empty());
}

/// Leaves a connection waiting, and ends with this status once the test makes the file `go`.
fn giving_up(status: u8) -> String {
    format!(
        "{GET} > /dev/null & until [ -e go ]; do sleep 0.02; done; kill $!; echo > gone; \
         exit {status}"
    )
}

#[test]
fn a_question_outlasts_a_command_that_has_failed_for_want_of_the_answer() {
    let (world, _upstream) = world_behind_proxy();
    let session = asking(&world, &giving_up(1));
    world.write("go", "");
    eventually("the command has given up", || {
        world.has("gone").then_some(())
    });

    answer(&world, &["approve"], &session);

    let told = world.model.last_result();
    assert_has(told, "the user has allowed `pkg.invalid`");
    assert!(is_open(&world, &["--continue"]));
}

#[test]
fn a_question_holds_up_no_work_that_has_succeeded() {
    let (world, _upstream) = world_behind_proxy();
    let session = asking(&world, &giving_up(0));

    world.write("go", "");

    world.wstack(&["wait", &session]).ok();
    assert_has(world.model.last_result(), "has not yet answered");
    let events = world.events(&session);
    assert_eq!(of_type(&events, "permission.resolved").len(), 1);
    let notices = format!("{:?}", of_type(&events, "notice"));
    assert_has(
        notices,
        "the turn ended before you answered about `pkg.invalid`",
    );
}

#[test]
fn a_subagents_question_goes_to_its_parent() {
    let (world, _upstream) = world_behind_proxy();
    world
        .model
        .calls("delegate", json!({ "task": "get it" }))
        .runs(GET)
        .says("got it")
        .says("done");
    let parent = world.detach(&["--auto", "--allow", "delegate"], "work");
    let request = next_request(&world, &parent);
    assert_eq!(request["tool"], "connect");
    assert!(request["agent"].is_string());

    answer(&world, &["approve"], &parent);

    assert_has(&world.model.requests()[2].results()[0], "200 got");
    let again = results(&world, &["--auto", "--session", &parent], &[GET]);
    assert_has(&again[0], "200 got");
}

#[test]
fn a_background_job_keeps_its_hosts_between_turns_and_gains_none() {
    let (world, _upstream) = world_behind_proxy();
    let job = format!(
        "until [ -e go ]; do sleep 0.02; done; {GET} http://new.invalid/ > got; echo > gone"
    );
    let input = json!({ "command": job, "background": true });
    world.model.calls("bash", input).says("started");
    let flags = ["--auto", "--allow", "host(pkg.invalid)"];
    world.run(&flags, "work").ok();

    world.write("go", "");

    eventually("the job is done", || world.has("gone").then_some(()));
    assert_has(world.read("got"), "200 got http://pkg.invalid/a\n403 ");
    let told = results(&world, &["--auto", "--continue"], &["echo hello"]);
    assert_has(&told[0], "blocked a connection to `new.invalid:80`");
}
