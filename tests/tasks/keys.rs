//! Tasks whose key was only in the environment of the terminal that handed them out.

use super::Crew;
use crate::support::*;

const KEY: &str = "scripted-key-0123456789";

/// Returns a crew with no key in its config, in which `first` runs and `second` is queued.
fn with_two_tasks(is_second_dependent: bool) -> Crew {
    let crew = Crew::new();
    let max_running = if is_second_dependent { 2 } else { 1 };
    crew.configure(json!({ "tasks": { "maxRunning": max_running } }));
    let waiting = "run: touch begun.local; until [ -e go.local ]; do sleep 0.02; done";
    crew.hand_out("first", waiting, &[]);
    let flags: &[&str] = if is_second_dependent {
        &["--after", "first"]
    } else {
        &[]
    };
    crew.hand_out("second", "run: touch second.txt", flags);
    eventually("the first task's command runs", || {
        let worktree = crew.info("first")["worktree"].as_str()?.to_owned();
        std::fs::metadata(format!("{worktree}/begun.local")).ok()
    });
    crew
}

/// Kills the daemon, and lets the first task's command succeed when the model repeats it.
fn crash(crew: &Crew) {
    let release = crew.worktree_of("first").join("go.local");
    crew.kill_daemon();
    std::fs::write(release, "").unwrap();
}

fn assert_key_was_sent_and_not_stored(crew: &Crew) {
    for request in crew.model.requests() {
        assert_eq!(request.headers["x-api-key"], KEY);
    }
    assert_lacks(crew.stored(), KEY);
}

#[test]
fn resume_reaches_a_running_task_and_one_that_is_queued_behind_it() {
    let crew = with_two_tasks(true);
    crash(&crew);
    crew.until("first", "reason", "key");

    let said = crew.wstack(&["resume"]).ok();

    assert_has(&said, "first goes on.");
    assert_has(&said, "second goes on.");
    assert_eq!(crew.settled("second")["state"], "ready");
    assert_key_was_sent_and_not_stored(&crew);
}

#[test]
fn a_queued_task_waits_for_its_key_and_starts_once_that_is_stored() {
    let crew = with_two_tasks(false);
    crash(&crew);
    crew.wstack(&["resume", "first"]).ok();
    let waiting = crew.until("second", "reason", "key");
    assert_has(text(&waiting["detail"]["message"]), "ANTHROPIC_API_KEY");

    crew.write("../key", KEY);
    let key = std::fs::File::open(crew.path("../key")).unwrap();
    let mut storing = crew.command(&["auth", "set", "anthropic", "--vault"]);
    Running::start(storing.stdin(key)).finish().ok();

    assert_eq!(crew.settled("second")["state"], "ready");
    assert_key_was_sent_and_not_stored(&crew);
}

#[test]
fn a_restart_hands_on_the_key_of_a_queued_task() {
    let crew = with_two_tasks(false);
    let release = crew.worktree_of("first").join("go.local");
    let mut restart = crew.command(&["daemon", "restart"]);
    let restart = Running::start(restart.env_remove("ANTHROPIC_API_KEY"));
    restart.wait_for("Waiting for the step");

    std::fs::write(release, "").unwrap();
    restart.finish().ok();

    assert_eq!(crew.settled("second")["state"], "ready");
    assert_key_was_sent_and_not_stored(&crew);
}
