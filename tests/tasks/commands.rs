//! What the commands for tasks print, and how they exit.

use vt100::Color;

use super::Crew;
use crate::support::*;

const PACKAGE: &str = r#"{ "scripts": { "test": "node test.js" } }"#;

const STATUS: &str = r#"Needs you (2)
  unsure  asks: Tabs or spaces?
          wstack tell unsure "…"
  bold    needs approval: bash touch far
          this command would run outside the sandbox
          wstack approve bold · wstack deny bold · wstack attach bold

Failed (1)
  red     verification failed 1 times: `exit 7` exited with status 7.
          › Done.
          wstack diff red · wstack tell red "…" · wstack drop red

Ready (3)
  short   +0 -2 in 1 file · verified · $0.0060
          conflicts with other
          › I kept \u{1b}[2Jone line.
          wstack diff short · wstack land short
  other   +1 -3 in 1 file · not verified · $0.0060
          conflicts with short
          › Done.
          wstack diff other · wstack land other
  next    +0 -0 in 1 file · not verified · $0.0060
          › Done.
          wstack diff next · wstack land other next
  wstack land --ready

Queued (1)
  stuck   it comes after red, which has failed

Landed (1)
  done    landed on main as COMMIT · verified
"#;

/// Returns a crew that runs one task at a time, and whose task `first` runs until it is released.
fn busy_crew() -> Crew {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "maxRunning": 1 } }));
    crew.hand_out("first", &format!("run: {WAIT_FOR_GO}"), &[]);
    eventually("its command runs", || {
        let worktree = crew.info("first")["worktree"].as_str()?.to_owned();
        std::path::Path::new(&worktree)
            .join("pid")
            .exists()
            .then_some(())
    });
    crew
}

fn release_first(crew: &Crew) {
    std::fs::write(crew.worktree_of("first").join("go"), "").unwrap();
}

/// Returns a check that waits for the file `.git/go`.
fn slow_landing(crew: &Crew) -> String {
    format!(
        "until [ -e '{}' ]; do sleep 0.02; done",
        crew.path(".git/go").display()
    )
}

#[test]
fn a_task_takes_piped_input_and_the_approvals_that_it_is_given() {
    let crew = Crew::new();
    let program = crew.program.display();

    let said = crew.sh(&format!(
        "echo 'run: touch made' | '{program}' task piped 'Do this:' --json"
    ));
    crew.hand_out("careful", "run: touch made", &["--no-auto"]);

    let task: Value = serde_json::from_str(&said).unwrap();
    assert_eq!(task["name"], "piped");
    let ended = crew.settled("piped");
    assert_eq!(task["sessionId"], ended["sessionId"]);
    assert_eq!(ended["files"], 1);
    assert_eq!(ended["unattended"], true);
    crew.until("careful", "reason", "approval");
    crew.wstack(&["task", "mend the parser"])
        .fails(2, "needs a name before its prompt");
    crew.wstack(&["task", "parser"])
        .fails(2, "there is no prompt");
}

#[test]
fn status_groups_the_tasks_and_gives_the_next_command_for_each() {
    let crew = Crew::new();
    crew.set(json!({ "verify": { "maxAttempts": 1 } }));
    crew.finish("done", "run: touch done", &["--land", "--verify", "true"]);
    let edit = "run: echo one > shared.txt\nsay: I kept \x1b[2Jone line.";
    crew.finish("short", edit, &["--verify", "true"]);
    crew.finish("other", "run: echo other > shared.txt", &[]);
    crew.finish("next", "run: touch next", &["--after", "other"]);
    crew.finish("red", "run: touch red", &["--verify", "exit 7"]);
    crew.finish("stuck", "say: Never.", &["--after", "red"]);
    crew.finish("unsure", "say: Tabs or spaces?", &[]);
    crew.hand_out("bold", "outside: touch far", &[]);
    crew.until("bold", "reason", "approval");

    let shown = crew.wstack(&["status"]).ok();

    let commit = crew.sh("git rev-parse main");
    assert_eq!(shown.replace(&commit[..10], "COMMIT"), STATUS);
}

#[test]
fn status_stays_short_and_narrow_with_a_hundred_tasks() {
    let crew = busy_crew();
    let item = |number| format!("- [ ] Rewrite part {number} of the 日本語 manual\n");
    crew.write("todo.local", String::from_iter((1..100).map(item)));
    crew.wstack(&["task", "--from", "todo.local"]).ok();

    let shown = crew.wstack(&["status"]).ok();

    assert_has(&shown, "Queued (99)");
    assert_has(&shown, "and 94 more: rewrite-part-6, ");
    assert_has(&shown, "rewrite-part-99");
    assert!(shown.lines().count() < 40, "{shown}");
    assert!(
        shown.lines().all(|row| row.chars().count() <= 80),
        "{shown}"
    );
    let all = crew.wstack(&["status", "--all"]).ok();
    assert_eq!(all.matches("waits for a free slot").count(), 99);
}

#[test]
fn a_piped_diff_is_exact_enough_for_git_apply() {
    let crew = Crew::new();
    let files = "printf 'caf\\351\\r\\n' > latin; printf '\\0\\1' > bytes; printf x > shared.txt";
    crew.finish("odd", &format!("run: {files}"), &[]);

    let program = crew.program.display();
    crew.sh(&format!("PAGER=false '{program}' diff odd | git apply"));

    let read = |name| std::fs::read(crew.path(name)).unwrap();
    assert_eq!(read("latin"), b"caf\xe9\r\n");
    assert_eq!(read("bytes"), b"\0\x01");
    assert_eq!(read("shared.txt"), b"x");
    assert_eq!(
        crew.wstack(&["diff", "odd", "--stat"]).ok(),
        " bytes      | binary\n latin      | 1 +\n shared.txt | 4 +---\n \
         3 files changed, 2 insertions(+), 3 deletions(-)\n"
    );
}

#[test]
fn a_diff_on_a_terminal_goes_in_colour_and_harmless_through_the_users_pager() {
    let mut crew = Crew::new();
    crew.git("config core.pager false");
    crew.finish("loud", "run: printf 'new\\033]0;x\\007\\n' > a.txt", &[]);
    crew.env.push(("PAGER", "echo wrong".into()));
    crew.env
        .push(("GIT_PAGER", "echo \"paged with $LESS\"; cat".into()));

    let mut screen = crew.screen(&["diff", "loud"]);

    assert_has(screen.shows(r"+new\u{1b}]0;x\u{7}"), "paged with FRX");
    assert_eq!(screen.colour_of("+new"), Color::Idx(2));
    assert_eq!(screen.finish(), Some(0));

    crew.env.push(("GIT_PAGER", "no-such-pager".into()));
    crew.screen(&["diff", "loud"]).shows("+new");
}

#[test]
fn tell_says_what_became_of_the_text_and_drop_says_how_to_get_the_work_back() {
    let crew = Crew::new();
    crew.finish("notes", "run: echo kept > notes.txt", &[]);

    let told = crew.wstack(&["tell", "notes", "outside: touch far"]);
    assert_eq!(
        told.stderr,
        "Told notes, which reads it in its next turn.\n"
    );
    crew.until("notes", "reason", "approval");
    let steered = crew.wstack(&["tell", "notes", "be", "quick"]).stderr;
    assert_has(&steered, "Steered notes");
    assert_has(&steered, "It still needs approval: bash touch far");

    let dropped = crew.wstack(&["drop", "notes"]).exits(0);
    assert_has(&dropped.stdout, "is kept in refs/wstack/kept/notes");
    let (_, command) = dropped.stderr.split_once("To get it back: ").unwrap();
    crew.sh(command);
    let branch = command.split(' ').nth(2).unwrap();
    assert_eq!(crew.sh(&format!("git show {branch}:notes.txt")), "kept");
}

#[test]
fn wait_follows_queued_tasks_and_exits_by_how_they_have_ended() {
    let crew = busy_crew();
    crew.set(json!({ "tasks": { "maxRunning": 1 }, "verify": { "maxAttempts": 1 } }));
    crew.hand_out("good", "run: touch good\nsay: All is well.", &["--land"]);
    crew.hand_out("unsure", "say: Which one?", &[]);
    let waiting = crew.spawn(&["wait", "good"]);
    waiting.wait_for("good: waits for a free slot");

    release_first(&crew);

    assert_eq!(waiting.finish().ok(), "All is well.\n");
    let report = crew.wstack(&["wait", "good", "--json"]).json();
    assert_eq!(report["outcome"], "completed");
    assert_eq!(report["task"]["state"], "landed");
    let both = crew.wstack(&["wait", "first", "good"]).ok();
    assert_has(both, "first: ready · +1 -0 in 2 files · not verified\n");
    crew.wstack(&["wait", "unsure"])
        .fails(3, "wstack tell unsure");
    let both = crew.wstack(&["wait", "good", "unsure"]).exits(3);
    assert_has(both.stdout, "\nunsure: asks: Which one?\n");
    crew.hand_out("red", "say: Done.", &["--verify", "false"]);
    crew.hand_out("stuck", "say: Never.", &["--after", "red"]);
    crew.wstack(&["wait", "stuck"])
        .fails(3, "after red, which has failed");
    crew.wstack(&["wait", "red"])
        .fails(3, "verification failed");
    crew.wstack(&["wait", "good", "nobody"]).fails(1, "nobody");
}

#[test]
fn wait_reports_a_session_that_is_no_task_as_its_turn_has_ended() {
    let crew = Crew::new();
    let id = crew.detach(&["--worktree"], "say: Anything else?");

    assert_eq!(crew.wstack(&["wait", &id]).ok(), "Anything else?\n");
    let report = crew.wstack(&["wait", &id, "--json"]).json();
    assert_eq!(report["outcome"], "completed");
    assert!(report.get("task").is_none());

    crew.wstack(&["tell", &id, "say: Later."]).ok();
    assert_eq!(crew.wstack(&["wait", &id]).ok(), "Later.\n");
}

#[test]
fn commands_for_sessions_know_a_task_that_has_not_started() {
    let crew = busy_crew();
    crew.hand_out("second", "say: My turn.", &[]);
    crew.hand_out("third", "say: Never.", &[]);

    for command in ["approve", "undo"] {
        crew.wstack(&[command, "second"])
            .fails(1, "`second` has not started: waits for a free slot");
    }
    crew.run(&["--session", "second"], "more")
        .fails(1, "wstack tell second");
    crew.wstack(&["cancel", "third"])
        .fails(0, "Dropped third, which had not started.");
    let attached = crew.spawn(&["attach", "second"]);
    attached.wait_for("waits for a free slot");
    release_first(&crew);

    assert_has(attached.finish().ok(), "\nMy turn.\n");
    assert_lacks(crew.wstack(&["status"]).ok(), "third");
}

#[test]
fn land_shows_that_an_agent_was_sent_back_and_exits_by_the_result() {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "maxReturns": 1 } }));
    crew.finish("one", "run: echo 1 > shared.txt", &["--verify", "true"]);
    crew.finish("two", "run: echo 2 > shared.txt", &["--verify", "true"]);
    crew.write("shared.txt", "mine\n");

    let held = crew.wstack(&["land", "one"]).fails(3, "stays in the queue");
    assert_eq!(held.stdout, "one: held\n");
    assert_has(held.stderr, "`shared.txt` are in the way");
    crew.git("checkout shared.txt");
    let landed = crew.wstack(&["land", "one"]).ok();
    let commit = crew.sh("git rev-parse main");
    let expected = format!("one: landed on main as {commit:.10} · verified\n");
    assert_eq!(landed, expected);

    crew.wstack(&["land", "--ready"])
        .fails(1, "two: it was sent back because it conflicts");
    crew.wstack(&["land", "--ready"])
        .fails(0, "Nothing is ready");
    crew.wstack(&["land"]).exits(2);
}

#[test]
fn work_without_a_check_is_offered_the_test_command_and_never_called_verified() {
    let mut crew = Crew::new();
    crew.write("package.json", PACKAGE);
    crew.write("test.js", "");
    crew.commit("Add tests");
    let warning = "is not verified before it lands; `--verify 'npm run test'` would check it";

    crew.wstack(&["task", "early", "run: touch early", "--land"])
        .fails(0, warning);
    assert_eq!(crew.settled("early")["verified"], false);
    crew.finish("bare", "run: touch bare", &[]);
    let bare = crew.wstack(&["land", "bare"]).fails(0, warning);
    assert_has(bare.stdout, " · not verified\n");

    if !crew.use_programs(&["npm", "node"]) {
        return;
    }
    crew.env
        .push(("npm_config_update_notifier", "false".into()));
    crew.finish("taken", "run: touch taken", &[]);
    let taken = crew.wstack(&["land", "taken", "--yes", "--json"]).json();
    assert_eq!(taken[0]["verify"], "npm run test");
    assert_eq!(taken[0]["verified"], true);

    crew.finish("asked", "run: touch asked", &[]);
    let mut screen = crew.screen(&["land", "asked"]);
    screen.shows("Land it only if `npm run test` passes? [Y/n]");
    screen.enter("").shows(" · verified");
    assert_eq!(screen.finish(), Some(0));
}

#[test]
fn the_test_command_comes_from_the_projects_manifests() {
    let crew = Crew::new();
    let found = || {
        let params = json!({ "cwd": crew.project });
        crew.rpc().call("tool/testCommand", params)["command"].clone()
    };
    crew.write(
        "package.json",
        r#"{ "scripts": { "test": "no test specified" } }"#,
    );
    crew.write("requirements.txt", "flask\n");
    assert_eq!(found(), Value::Null);

    crew.write("tests/test_a.py", "");
    assert_eq!(found(), "python3 -m pytest");
    crew.write("uv.lock", "");
    crew.write("package.json", PACKAGE);
    crew.write("pnpm-lock.yaml", "");
    crew.write("Cargo.toml", "[workspace]\n");
    crew.write("go.mod", "module a\n");
    assert_eq!(
        found(),
        "pnpm run test && uv run pytest && cargo test --workspace && go test ./..."
    );
}

#[test]
fn a_landing_outlasts_ctrl_c_and_is_followed_across_a_killed_daemon() {
    let crew = Crew::new();
    crew.finish("slow", "run: touch slow", &["--yolo"]);
    let check = slow_landing(&crew);
    let landing = crew.spawn(&["land", "slow", "--verify", &check]);
    landing.wait_for("slow: landing on main");

    landing.signal(Signal::INT);
    landing.finish().fails(130, "the landing goes on");

    let followers = [["land", "slow"], ["wait", "slow"]].map(|command| crew.spawn(&command));
    for follower in &followers {
        follower.wait_for("slow: landing on main");
    }
    crew.kill_daemon();
    crew.write(".git/go", "");

    for follower in followers {
        follower.finish().exits(0);
    }
    assert!(crew.has("slow"));
}
