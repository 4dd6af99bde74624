//! Coming back to tasks: their states, their changes, feedback and dropping them.

use super::Crew;
use crate::support::*;

#[test]
fn an_approval_a_question_and_a_failure_each_show_and_none_lands() {
    let crew = Crew::new();
    crew.hand_out("approval", "outside: touch a.txt", &["--land"]);
    let question = crew.finish(
        "question",
        "run: touch q.txt\nsay: Tabs or spaces?",
        &["--land"],
    );
    let flags = ["--land", "--verify", "echo 2 failed; false"];
    let failure = crew.finish("failure", "run: touch f.txt", &flags);

    assert_eq!(
        crew.until("approval", "reason", "approval")["state"],
        "waiting"
    );
    assert_eq!(
        (text(&question["state"]), text(&question["answer"])),
        ("waiting", "Tabs or spaces?")
    );
    assert_eq!(
        (text(&failure["state"]), &failure["verified"]),
        ("failed", &json!(false))
    );
    assert_has(text(&failure["detail"]["message"]), "2 failed");
    // A command that only shows something completes, but mends nothing.
    crew.wstack(&["run", "--session", "failure", "/help"]).ok();
    assert_eq!(crew.settled("failure")["state"], "failed");
    assert_eq!(crew.subjects(), ["Begin"]);

    crew.wstack(&["approve", "approval"]).ok();
    crew.wstack(&["tell", "question", "say: Tabs, then."]).ok();
    crew.wstack(&["wait", "approval", "question"]).ok();
    assert!(crew.has("a.txt") && crew.has("q.txt") && !crew.has("f.txt"));
}

#[test]
fn feedback_reaches_a_cancelled_task_and_keeps_its_terms() {
    let crew = Crew::new();
    crew.hand_out("a", "run: sleep 600", &["--verify", "test -e a.txt"]);
    crew.until("a", "doing", "bash sleep 600");
    crew.wstack(&["cancel", "a"]).ok();
    assert_eq!(crew.settled("a")["outcome"], "cancelled");
    crew.wstack(&["daemon", "stop"]).ok();

    let escape = crew.path("escaped").display().to_string();
    crew.write("script.sh", format!("touch a.txt {escape}"));
    let script = crew.path("script.sh").display().to_string();
    crew.wstack(&["tell", "a", &format!("run: sh {script}")])
        .ok();

    let info = crew.settled("a");
    assert_eq!(
        (text(&info["state"]), &info["verified"]),
        ("ready", &json!(true))
    );
    assert!(!crew.has("escaped"));
}

#[test]
fn work_that_is_changed_by_hand_is_no_longer_called_verified() {
    let crew = Crew::new();
    crew.finish("a", "run: echo 1 > a.txt", &["--verify", "true"]);

    std::fs::write(crew.worktree_of("a").join("a.txt"), "1\n2\n").unwrap();

    let info = crew.info("a");
    assert_eq!(
        (&info["added"], &info["verified"]),
        (&json!(2), &json!(false))
    );
}

#[test]
fn a_diff_has_committed_and_loose_work_and_nothing_of_the_branch() {
    let crew = Crew::new();
    let prompt = "run: echo c > committed.txt; git add .; git commit -qm c; echo l > loose.txt; rm shared.txt";
    crew.finish("a", prompt, &[]);
    crew.write("mine.txt", "mine\n");
    crew.commit("Mine");

    let patch = crew.wstack(&["diff", "a"]).ok();

    let files = patch
        .lines()
        .filter_map(|line| line.strip_prefix("diff --git a/")?.split(' ').next());
    assert_eq!(
        Vec::from_iter(files),
        ["committed.txt", "loose.txt", "shared.txt"]
    );
    let status = crew.sh(&format!(
        "git -C {} status --short",
        crew.worktree_of("a").display()
    ));
    assert_eq!(status, " D shared.txt\n?? loose.txt");
}

#[test]
fn a_dropped_task_is_stopped_and_a_ref_keeps_all_of_its_work() {
    let crew = Crew::new();
    let work = "echo c > committed.txt; git add .; git commit -qm c; echo l > loose.txt";
    crew.hand_out("a", &format!("run: {work}; sleep 600"), &["--land"]);
    let worktree = eventually("it has worked", || {
        let worktree = std::path::PathBuf::from(crew.info("a")["worktree"].as_str()?);
        let loose = std::fs::read(worktree.join("loose.txt")).ok()?;
        (!loose.is_empty()).then_some(worktree)
    });

    let dropped = crew.wstack(&["drop", "a", "--json"]).json();

    let kept = text(&dropped["keptIn"]);
    assert_eq!(
        crew.sh(&format!("git show {kept}:committed.txt {kept}:loose.txt")),
        "c\nl"
    );
    assert!(!worktree.exists());
    assert_eq!(crew.wstack(&["status", "--json"]).json(), json!([]));
    assert_eq!(crew.subjects(), ["Begin"]);
    crew.assert_clean();
}

#[test]
fn a_task_that_has_gone_silent_is_flagged() {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "silentAfterMs": 200 } }));

    crew.hand_out("a", "run: sleep 600", &[]);

    assert_eq!(crew.until("a", "reason", "silent")["state"], "running");
}

#[test]
fn jobs_runs_and_detached_sessions_are_listed_and_a_run_can_land() {
    let crew = Crew::new();
    let add = [
        "cron",
        "add",
        "nightly",
        "--every",
        "24h",
        "--auto",
        "--worktree",
        "run: touch n.txt",
    ];
    crew.wstack(&add).ok();
    crew.wstack(&["cron", "run", "nightly"]).ok();
    crew.detach(&["--name", "asker"], "say: Shall I?");
    crew.settled("asker");
    crew.run(&[], "say: Someone was watching?").ok();

    let all = crew.wstack(&["status", "--json"]).json();

    let all = all.as_array().unwrap().iter();
    let states = Vec::from_iter(all.map(|info| (text(&info["name"]), text(&info["state"]))));
    assert_eq!(states, [("asker", "waiting"), ("nightly", "ready")]);
    crew.wstack(&["diff", "asker"]).fails(2, "no worktree");
    crew.wstack(&["land", "--ready"]).ok();
    assert!(crew.has("n.txt"));
}

#[test]
fn a_task_follows_its_projects_new_name() {
    let mut crew = Crew::new();
    crew.finish("a", "run: touch a.txt", &[]);
    let renamed = crew.project.with_file_name("renamed");
    std::fs::rename(&crew.project, &renamed).unwrap();
    crew.project = renamed;

    crew.wstack(&["land", "a"]).ok();

    assert!(crew.has("a.txt"));
}

#[test]
fn what_an_agent_has_stashed_outlasts_its_worktree() {
    let crew = Crew::new();
    let popped = "echo popped >> shared.txt; git stash -q; git stash pop -q; git checkout -q .";
    crew.finish("a", &format!("run: {popped}"), &[]);
    crew.finish("b", "run: echo stashed >> shared.txt; git stash -q", &[]);

    let nothing = crew.wstack(&["drop", "a", "--json"]).json();
    let dropped = crew.wstack(&["drop", "b", "--json"]).json();

    assert_eq!(nothing["keptIn"], Value::Null);
    let kept = text(&dropped["keptIn"]);
    assert_has(crew.sh(&format!("git show {kept}^2:shared.txt")), "stashed");
}
