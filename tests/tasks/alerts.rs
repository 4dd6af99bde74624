//! The alerts about tasks, as the webhook and the terminal hear them.

use super::crew::Crew;
use crate::alerts::Hook;
use crate::support::*;

/// Returns a crew with this config, and its webhook.
fn with_hook(mut config: Value) -> (Crew, Hook) {
    let crew = Crew::new();
    let hook = Hook::start(&crew);
    config["plugins"] = json!({ "notify-hub": { "webhookUrl": hook.url() } });
    crew.set(config);
    (crew, hook)
}

#[test]
fn each_state_that_needs_a_person_is_told_once_even_across_a_restart() {
    let (crew, hook) = with_hook(json!({}));

    crew.hand_out("ready", "run: echo a > a.txt", &["--verify", "true"]);
    let ready = hook.alert(1);
    crew.hand_out("asks", "say: Which one?", &[]);
    hook.alert(2);
    crew.hand_out("red", "run: echo b > b.txt", &["--verify", "false"]);
    hook.alert(3);
    crew.wstack(&["daemon", "restart"]).ok();
    crew.hand_out("bold", "outside: true", &[]);
    hook.alert(4);

    assert_eq!(ready["message"], "+1 -0 in 1 file, verified. Done.");
    assert_has(text(&ready["next"]), "`wstack land ready`");
    let titles = hook.all_titles(&crew);
    assert_eq!(titles[..2], ["ready is ready", "asks has a question"]);
    assert_has(&titles[2], "red has ");
    assert_eq!(titles[3..], ["bold needs approval"]);
}

#[test]
fn a_task_that_lands_by_itself_is_told_as_held_and_landed_but_never_as_ready() {
    let (crew, hook) = with_hook(json!({}));
    crew.write("shared.txt", "mine\n");

    crew.hand_out("edit", "run: echo four >> shared.txt", &["--land"]);

    assert_has(text(&hook.alert(1)["message"]), "`shared.txt`");
    crew.git("checkout --quiet shared.txt");
    hook.alert(2);
    assert_eq!(
        hook.all_titles(&crew),
        ["edit is held up", "edit has landed on main"]
    );
}

#[test]
fn a_silent_task_and_one_that_fails_before_it_has_a_session_are_told() {
    let (crew, hook) = with_hook(json!({ "tasks": { "maxRunning": 1, "silentAfterMs": 500 } }));
    crew.git("branch side");
    crew.hand_out("slow", &format!("run: {WAIT_FOR_GO}"), &[]);
    crew.hand_out("late", "say: Hello.", &["--onto", "side"]);
    crew.git("branch --quiet --delete side");

    assert_eq!(hook.alert(1)["title"], "slow has gone silent");
    crew.wstack(&["cancel", "slow"]).ok();

    crew.until("late", "state", "failed");
    let mut titles = eventually("the failure is told", || {
        Some(hook.titles()).filter(|titles| titles.iter().any(|title| title.starts_with("late")))
    });
    titles.dedup();
    assert_eq!(titles, ["slow has gone silent", "late has failed"]);
}

#[test]
fn a_task_that_lost_its_key_in_a_crash_is_told() {
    let crew = Crew::new();
    let hook = Hook::start(&crew);
    crew.hand_out("night", &format!("run: {WAIT_FOR_GO}"), &[]);
    crew.model.wait_for_requests(1);

    crew.kill_daemon();
    crew.daemon();

    hook.alert(1);
    assert_eq!(hook.all_titles(&crew), ["night needs a key"]);
}

#[test]
fn the_terminal_leaves_out_what_status_has_shown_and_what_was_dropped() {
    let crew = Crew::new();
    let on_terminal = |arguments| Running::on_terminal(crew.command(arguments)).finish().ok();
    crew.finish("shown", "run: echo a > a.txt", &[]);
    assert_lacks(on_terminal(&["status"]), "shown is ready");

    crew.finish("dropped", "run: echo b > b.txt", &[]);
    crew.wstack(&["drop", "dropped"]).ok();
    crew.finish("fresh", "run: echo c > c.txt", &[]);

    let mut printed = String::new();
    eventually("the terminal is told", || {
        printed += &on_terminal(&["modes"]);
        printed.contains("fresh is ready").then_some(())
    });
    assert_lacks(&printed, "dropped");
    assert_lacks(&printed, "shown");
}
