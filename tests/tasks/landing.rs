//! The merge queue: what lands, in which form, and what goes back to its agent.

use super::Crew;
use crate::support::*;

/// Passes unless both `red-a` and `red-b` exist.
const NOT_BOTH: &str = "test ! -e red-a || test ! -e red-b";

#[test]
fn loose_work_is_committed_verified_and_landed_and_nothing_is_left() {
    let crew = Crew::new();
    let prompt =
        "Add a greeting\nrun: echo hello > new.txt; mkdir __pycache__; touch __pycache__/a.pyc";
    let ready = crew.finish("greet", prompt, &["--verify", "test -e new.txt"]);
    assert_eq!(
        (text(&ready["state"]), &ready["verified"]),
        ("ready", &json!(true))
    );
    assert_eq!((&ready["added"], &ready["removed"]), (&json!(1), &json!(0)));
    assert!(!crew.has("new.txt"));

    crew.wstack(&["land", "greet"]).ok();

    assert_eq!(crew.read("new.txt"), "hello\n");
    assert_eq!(crew.subjects(), ["Begin", "Add a greeting"]);
    assert_eq!(crew.sh("git ls-files"), ".gitignore\nnew.txt\nshared.txt");
    let landed = crew.info("greet");
    assert_eq!(
        (text(&landed["state"]), &landed["verified"]),
        ("landed", &json!(true))
    );
    assert_eq!(text(&landed["commit"]), crew.sh("git rev-parse main"));
    crew.assert_clean();
    assert_has(crew.wstack(&["diff", "greet"]).ok(), "+hello");
    crew.wstack(&["land", "greet"]).ok();
    assert_eq!(crew.subjects().len(), 2);
}

#[test]
fn commits_keep_their_authors_and_order_unless_they_are_squashed() {
    let crew = Crew::new();
    let two_commits = |name: &str| {
        let commit = "git add . && git commit -q --author 'Agent <agent@example.invalid>' -m";
        format!(
            "run: touch {name}1 && {commit} '{name} one' && touch {name}2 && {commit} '{name} two'"
        )
    };
    crew.finish("a", &two_commits("a"), &[]);
    crew.finish("b", &two_commits("b"), &[]);
    crew.write("mine.txt", "mine\n");
    crew.commit("Mine");

    crew.wstack(&["land", "b"]).ok();
    crew.wstack(&["land", "a", "--squash"]).ok();

    assert_eq!(
        crew.subjects(),
        ["Begin", "Mine", "b one", "b two", "a one"]
    );
    assert_eq!(
        crew.sh("git log -1 --format='%an, %cn: %b'"),
        "Agent, Person: a two"
    );
    assert_eq!(crew.info("a")["verified"], false);
    assert!(crew.has("a2") && crew.has("b2"));
    crew.assert_clean();
}

#[test]
fn a_conflict_is_foreseen_and_goes_back_to_the_agent_with_markers() {
    let crew = Crew::new();
    crew.finish("a", "A\nrun: sed -i s/two/apple/ shared.txt", &[]);
    let mend =
        "mend: grep -c '^<<<<<<<' shared.txt && printf 'one\\napple pear\\nthree\\n' > shared.txt";
    crew.finish(
        "b",
        &format!("B\nrun: sed -i s/two/pear/ shared.txt\n{mend}"),
        &[],
    );
    crew.finish("c", "C\nrun: sed -i 1izero shared.txt", &[]);
    assert_eq!(crew.info("a")["conflictsWith"], json!(["b"]));
    assert_eq!(crew.info("b")["conflictsWith"], json!(["a"]));
    assert_eq!(crew.info("c")["conflictsWith"], json!([]));

    crew.wstack(&["land", "a", "b"]).ok();
    crew.wstack(&["land", "--ready"]).ok();

    assert_eq!(crew.read("shared.txt"), "zero\none\napple pear\nthree\n");
    assert_eq!(crew.subjects(), ["Begin", "A", "B", "C"]);
    let [told] = &crew.returns()[..] else {
        panic!("{:?}", crew.returns())
    };
    assert_has(told, "conflicts with main in `shared.txt`");
    crew.assert_clean();
}

#[test]
fn an_agent_may_resolve_a_conflict_by_rebasing_instead() {
    let crew = Crew::new();
    let mend = "mend: git merge --abort && git rebase -X theirs main";
    crew.finish(
        "b",
        &format!("B\nrun: sed -i s/two/pear/ shared.txt\n{mend}"),
        &[],
    );
    crew.write("shared.txt", "one\napple\nthree\n");
    crew.commit("Mine");

    crew.wstack(&["land", "b"]).ok();

    assert_eq!(crew.read("shared.txt"), "one\npear\nthree\n");
    assert_eq!(crew.subjects(), ["Begin", "Mine", "B"]);
}

#[test]
fn a_conflict_that_is_never_resolved_fails_after_a_few_returns_and_lands_no_markers() {
    for mend in ["true", "git commit -qam resolved"] {
        let crew = Crew::new();
        crew.set(json!({ "tasks": { "maxReturns": 2 } }));
        crew.finish(
            "b",
            &format!("run: sed -i s/two/pear/ shared.txt\nmend: {mend}"),
            &[],
        );
        crew.write("shared.txt", "one\napple\nthree\n");
        crew.commit("Mine");

        crew.wstack(&["land", "b"])
            .fails(1, "conflicts in `shared.txt` are not resolved");

        assert_eq!(crew.returns().len(), 2);
        assert_eq!(crew.info("b")["state"], "failed");
        assert_eq!(crew.subjects(), ["Begin", "Mine"]);
        assert_has(crew.wstack(&["diff", "b"]).ok(), "pear");
    }
}

#[test]
fn a_deletion_on_the_branch_is_not_undone_by_an_agent_that_ignores_the_conflict() {
    let crew = Crew::new();
    crew.finish("b", "run: sed -i s/two/pear/ shared.txt", &[]);
    crew.sh("git rm -q shared.txt && git commit -qm Remove");

    crew.wstack(&["land", "b"]).fails(1, "not resolved");

    assert!(!crew.has("shared.txt"));
}

#[test]
fn a_green_batch_is_verified_once_and_a_red_one_is_bisected() {
    let crew = Crew::new();
    let log = crew.home.join("../runs");
    // Only the queue's checkout has a detached head.
    let verify = format!(
        "git symbolic-ref -q HEAD || echo run >> {}; {NOT_BOTH}",
        log.display()
    );
    let flags = ["--yolo", "--verify", &verify];
    let runs = || std::fs::read_to_string(&log).unwrap().lines().count();
    for name in ["1", "2", "3", "4", "5"] {
        crew.finish(name, &format!("{name}\nrun: touch f{name}"), &flags);
    }
    crew.wstack(&["land", "--ready"]).ok();
    assert_eq!(runs(), 1);

    crew.finish("a", "a\nrun: touch red-a", &flags);
    crew.finish("x", "x\nrun: touch x", &flags);
    crew.finish(
        "b",
        "b\nrun: touch red-b\nmend: test -e red-a && mv red-b green-b",
        &flags,
    );
    crew.finish("y", "y\nrun: touch y", &flags);
    crew.wstack(&["land", "--ready"]).ok();

    assert_eq!(crew.subjects()[6..], ["a", "x", "y", "b", "Finish b"]);
    let [told] = &crew.returns()[..] else {
        panic!("{:?}", crew.returns())
    };
    assert_has(told, NOT_BOTH);
    // All four, the first half, `b`, `y`, and `b` again.
    assert_eq!(runs(), 1 + 5);
    crew.assert_clean();
}

#[test]
fn work_that_passes_only_with_an_ignored_file_does_not_land() {
    let crew = Crew::new();
    crew.set(json!({ "tasks": { "maxReturns": 0 } }));
    let flags = ["--land", "--verify", "test -e needed.local"];

    let info = crew.finish("a", "run: touch needed.local a.txt", &flags);

    assert_eq!(
        (text(&info["state"]), &info["verified"]),
        ("failed", &json!(false))
    );
    assert_has(text(&info["detail"]["message"]), "in a fresh checkout");
    assert_eq!(crew.subjects(), ["Begin"]);
}

#[test]
fn verification_and_hooks_run_in_the_sandbox() {
    let crew = Crew::new();
    let escape = format!("touch {} 2>/dev/null; true", crew.path("escaped").display());
    crew.write(".git/hooks/pre-commit", format!("#!/bin/sh\n{escape}\n"));
    crew.write(".git/hooks/post-merge", format!("#!/bin/sh\n{escape}\n"));
    crew.sh("chmod +x .git/hooks/*");
    crew.set(json!({ "worktree": { "setup": escape } }));

    let info = crew.finish("a", "run: touch a.txt", &["--land", "--verify", &escape]);

    assert_eq!(info["state"], "landed");
    crew.assert_clean();
}

#[test]
fn a_branch_that_fails_by_itself_holds_the_landing_and_blames_no_agent() {
    let crew = Crew::new();
    crew.set(json!({ "verify": { "command": "test ! -e broken" } }));
    crew.finish("a", "run: touch a.txt", &[]);
    crew.write("broken", "");
    crew.commit("Break it");

    crew.wstack(&["land", "a"])
        .fails(3, "main fails without this work too");
    crew.sh("git rm -q broken && git commit -qm Mend");

    crew.until("a", "state", "landed");
    assert_eq!(crew.returns(), [""; 0]);
}

#[test]
fn a_change_to_a_protected_file_lands_only_at_a_persons_word() {
    let crew = Crew::new();
    let smuggle = "git update-index --add --cacheinfo 100644,$(echo {} | git hash-object -w --stdin),.mcp.json \
                   && git update-index --skip-worktree .mcp.json && git commit -qm Servers";
    crew.write("script.sh", smuggle);
    crew.commit("Add a script");

    let info = crew.finish("a", "run: sh script.sh", &["--land"]);

    assert_eq!(info["state"], "failed");
    assert_has(text(&info["detail"]["message"]), "`.mcp.json`");
    assert!(!crew.has(".mcp.json"));
    crew.wstack(&["land", "a"]).ok();
    assert!(crew.has(".mcp.json"));
}

#[test]
fn a_conflict_is_resolved_although_the_branch_has_changed_a_protected_file() {
    let crew = Crew::new();
    crew.finish(
        "b",
        "run: sed -i s/two/pear/ shared.txt\nmend: echo both > shared.txt",
        &[],
    );
    crew.write("shared.txt", "one\napple\nthree\n");
    crew.write(".claude/settings.json", "{}\n");
    crew.commit("Mine");

    crew.wstack(&["land", "b"]).ok();

    assert_eq!(crew.read("shared.txt"), "both\n");
    assert_eq!(crew.read(".claude/settings.json"), "{}\n");
    crew.assert_clean();
}

#[test]
fn a_loose_secret_is_never_committed() {
    let crew = Crew::new();
    crew.finish("a", "run: touch a.txt\nmend: rm token.txt", &[]);
    std::fs::write(crew.worktree_of("a").join("token.txt"), github_token()).unwrap();

    crew.wstack(&["land", "a"]).ok();

    assert_has(
        &crew.returns()[0],
        "`token.txt` is not committed and seems to hold a secret",
    );
    assert_lacks(crew.sh("git log --all --patch"), &github_token());
}

#[test]
fn any_session_with_a_worktree_lands_on_the_branch_that_it_came_from() {
    let crew = Crew::new();
    crew.git("switch --quiet --create feature");
    let prompt = "run: git switch -qc wstack/own && touch a.txt && git add . && git commit -qm Own";
    crew.run(&["--worktree", "--auto", "--name", "plain"], prompt)
        .ok();
    crew.git("switch --quiet main");

    crew.wstack(&["land", "plain"]).ok();

    assert_eq!(crew.sh("git log -1 --format=%s feature"), "Own");
    assert_eq!(crew.subjects(), ["Begin"]);
    assert!(!crew.has("a.txt"));
}

#[test]
fn ignored_files_outlast_the_worktree_for_a_while() {
    let crew = Crew::new();

    let info = crew.finish(
        "a",
        "run: touch a.txt; echo results > night.local",
        &["--land"],
    );

    let kept = files_under(&crew.home.join("leftovers"));
    assert!(kept[0].ends_with("night.local"), "{kept:?}");
    assert_has(text(&info["notes"][0]), "leftovers");
    crew.assert_clean();
}
