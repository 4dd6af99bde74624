//! What can be in a landing's way. Each names its cause, and loses nothing.

use super::Crew;
use crate::support::*;

#[test]
fn the_persons_uncommitted_work_holds_only_the_landings_that_touch_it() {
    let crew = Crew::new();
    crew.write("other.txt", "other\n");
    crew.commit("Other");
    crew.finish("a", "a\nrun: echo four >> shared.txt", &[]);
    crew.finish("b", "b\nrun: touch b.txt", &[]);
    crew.write("shared.txt", "mine\none\ntwo\nthree\n");
    crew.write("other.txt", "staged\n");
    crew.git("add other.txt");
    crew.write("other.txt", "staged and more\n");

    crew.wstack(&["land", "a", "b"])
        .fails(3, "`shared.txt` are in the way");

    assert_eq!(crew.info("a")["reason"], "landingHeld");
    assert_eq!(crew.read("shared.txt"), "mine\none\ntwo\nthree\n");
    assert_eq!(crew.subjects(), ["Begin", "Other", "b"]);
    crew.sh("git commit -qm Mine shared.txt");
    crew.until("a", "state", "landed");
    assert_eq!(crew.read("shared.txt"), "mine\none\ntwo\nthree\nfour\n");
    assert_eq!(crew.sh("git show :other.txt"), "staged");
    assert_eq!(crew.read("other.txt"), "staged and more\n");
}

#[test]
fn a_file_that_git_does_not_track_is_never_overwritten() {
    for (made, mine) in [
        ("new.txt", "new.txt"),
        ("settings.local", "settings.local"),
        ("place.local/inner", "place.local"),
        ("place.local", "place.local/inner"),
    ] {
        let crew = Crew::new();
        let prompt =
            format!("run: mkdir -p $(dirname {made}); echo theirs > {made}; git add -f {made}");
        crew.finish("a", &prompt, &[]);
        crew.write(mine, "mine\n");

        crew.wstack(&["land", "a"]).fails(3, mine);

        assert_eq!(crew.read(mine), "mine\n");
        assert_eq!(crew.subjects(), ["Begin"]);
    }
}

#[test]
fn a_file_that_the_person_has_deleted_does_not_come_back() {
    let crew = Crew::new();
    crew.finish("a", "run: echo four >> shared.txt", &[]);
    std::fs::remove_file(crew.path("shared.txt")).unwrap();

    crew.wstack(&["land", "a"]).fails(3, "shared.txt");

    assert!(!crew.has("shared.txt"));
}

#[test]
fn the_branch_does_not_move_under_the_persons_rebase() {
    let crew = Crew::new();
    crew.write("mine.txt", "");
    crew.commit("Mine");
    crew.finish("a", "a\nrun: touch a.txt", &[]);
    crew.sh("git rebase -q HEAD~ --exec false || true");

    crew.wstack(&["land", "a"])
        .fails(3, "`git rebase` is under way");

    crew.git("rebase --continue");
    crew.until("a", "state", "landed");
    assert_eq!(crew.subjects(), ["Begin", "Mine", "a"]);
}

#[test]
fn a_lock_that_git_has_left_is_named_and_not_removed() {
    let crew = Crew::new();
    crew.finish("a", "a\nrun: touch a.txt", &[]);
    crew.write(".git/index.lock", "");

    crew.wstack(&["land", "a"]).fails(3, "index.lock");

    assert!(!crew.has("a.txt"));
    std::fs::remove_file(crew.path(".git/index.lock")).unwrap();
    crew.wstack(&["land", "a"]).ok();
    crew.assert_clean();
}

#[test]
fn a_checkout_that_fails_half_way_is_put_back() {
    let crew = Crew::new();
    crew.write(".gitattributes", "*.bad filter=breaks\n");
    crew.commit("Filter");
    crew.finish(
        "a",
        "a\nrun: echo four >> shared.txt; echo a > a.txt; echo z > z.bad",
        &[],
    );
    crew.sh("git config --global filter.breaks.clean cat");
    crew.sh("git config --global filter.breaks.required true");
    crew.sh("git config --global filter.breaks.smudge false");

    crew.wstack(&["land", "a"]).fails(3, "z.bad");

    // The queue goes on trying, and the checkout is whole between its tries.
    crew.wstack(&["tell", "a", "say: Fine."]).ok();
    crew.settled("a");
    assert_eq!(crew.sh("git status --porcelain"), "");
    assert_eq!(crew.subjects(), ["Begin", "Filter"]);
}

#[test]
fn what_was_rewritten_out_of_the_branch_does_not_come_back() {
    let crew = Crew::new();
    crew.write("regretted.txt", "");
    crew.commit("Regretted");
    crew.finish("a", "a\nrun: touch a.txt", &[]);
    crew.git("reset --quiet --hard HEAD~");

    let landed = crew.wstack(&["land", "a"]).exits(0);

    assert_has(landed.stdout + &landed.stderr, "rewritten");
    assert_eq!(crew.subjects(), ["Begin", "a"]);
    assert!(!crew.has("regretted.txt"));
}

#[test]
fn a_conflict_with_a_rewritten_branch_brings_back_nothing_either() {
    let crew = Crew::new();
    crew.write("regretted.txt", "");
    crew.commit("Regretted");
    crew.finish(
        "a",
        "a\nrun: sed -i s/two/pear/ shared.txt\nmend: echo both > shared.txt",
        &[],
    );
    crew.git("reset --quiet --hard HEAD~");
    crew.write("shared.txt", "apple\n");
    crew.commit("Mine");

    crew.wstack(&["land", "a"]).ok();

    assert_eq!(crew.subjects(), ["Begin", "Mine", "a"]);
    assert_eq!(crew.read("shared.txt"), "both\n");
    assert!(!crew.has("regretted.txt"));
}

#[test]
fn work_whose_branch_was_deleted_can_land_on_another() {
    let crew = Crew::new();
    crew.git("switch --quiet --create feature");
    crew.finish("a", "a\nrun: touch a.txt", &[]);
    crew.git("switch --quiet main");
    crew.git("branch --quiet -D feature");

    crew.wstack(&["land", "a"])
        .fails(1, "feature has been deleted");
    crew.wstack(&["land", "a", "--onto", "mian"])
        .fails(1, "no branch mian");
    crew.wstack(&["land", "a", "--onto", "main"]).ok();

    assert_eq!(crew.subjects(), ["Begin", "a"]);
}

#[test]
fn a_failing_hook_is_named_and_the_work_stays() {
    let crew = Crew::new();
    crew.write(
        ".git/hooks/pre-commit",
        "#!/bin/sh\necho 'lint says no' >&2\nexit 1\n",
    );
    crew.sh("chmod +x .git/hooks/pre-commit");
    crew.finish("a", "a\nrun: echo kept > a.txt", &[]);

    let refused = crew.wstack(&["land", "a"]).fails(1, "hook");

    assert_has(refused.stderr, "lint says no");
    assert_has(&crew.returns()[0], "lint says no");
    assert_eq!(crew.subjects(), ["Begin"]);
    std::fs::remove_file(crew.path(".git/hooks/pre-commit")).unwrap();
    crew.wstack(&["land", "a"]).ok();
    assert_eq!(crew.read("a.txt"), "kept\n");
}

#[test]
fn a_missing_identity_is_the_persons_to_mend() {
    let crew = Crew::new();
    crew.git("config --remove-section user");
    crew.git("config user.useConfigOnly true");
    crew.finish("a", "a\nrun: touch a.txt", &[]);

    crew.wstack(&["land", "a"]).fails(1, "user.name");

    assert_eq!(crew.returns(), [""; 0]);
}

#[test]
fn a_repositorys_merge_driver_never_runs_outside_the_sandbox() {
    let crew = Crew::new();
    let marker = crew.path("ran");
    crew.write(".gitattributes", "shared.txt merge=own\n");
    crew.commit("Driver");
    crew.sh(&format!(
        "git config merge.own.driver 'touch {}; echo merged > %A'",
        marker.display()
    ));
    crew.finish("a", "a\nrun: sed -i s/two/pear/ shared.txt", &[]);
    crew.finish("b", "b\nrun: sed -i s/two/apple/ shared.txt", &[]);

    crew.wstack(&["land", "--ready"]).ok();

    assert_eq!(crew.read("shared.txt"), "merged\n");
    assert!(!marker.exists());
}

#[test]
fn what_an_agent_has_taken_from_a_branch_is_never_its_own_work() {
    for update in ["git rebase main", "git merge main"] {
        let crew = Crew::new();
        crew.write("first-regret.txt", "");
        crew.commit("First regret");
        crew.finish(
            "a",
            "run: touch a.txt && git add . && git commit -qm a",
            &[],
        );
        if update.contains("merge") {
            crew.git("reset --quiet --hard HEAD~");
        }
        crew.write("second-regret.txt", "");
        crew.commit("Second regret");
        crew.wstack(&["tell", "a", &format!("run: {update}")]).ok();
        assert_eq!(crew.settled("a")["files"], 1, "{update}");
        crew.sh("git reset --quiet --hard $(git rev-list --max-parents=0 HEAD)");

        crew.wstack(&["land", "a"]).ok();

        assert_eq!(
            crew.sh("git ls-files"),
            ".gitignore\na.txt\nshared.txt",
            "{update}"
        );
    }
}

#[test]
fn work_that_builds_on_a_dropped_task_does_not_land_by_itself() {
    let crew = Crew::new();
    crew.hand_out("a", "run: touch a.txt", &[]);
    crew.finish("b", "run: touch b.txt", &["--after", "a", "--land"]);

    crew.wstack(&["drop", "a"]).ok();

    assert_has(
        text(&crew.settled("b")["detail"]["message"]),
        "a, which was dropped",
    );
    crew.wstack(&["land", "b"]).ok();
    assert!(crew.has("b.txt") && !crew.has("a.txt"));
}

#[test]
fn a_landing_goes_on_once_broken_config_is_mended() {
    let crew = Crew::new();
    let gate = Gate::default();
    crew.model
        .runs("touch a.txt")
        .replies(Reply::text("It is done.").held_at("done", &gate));
    crew.hand_out("a", "a", &["--land"]);
    crew.model.wait_for_requests(2);
    crew.configure("{ broken");
    gate.open();

    assert_has(
        text(&crew.until("a", "state", "waiting")["detail"]["message"]),
        "config.json",
    );
    crew.set(json!({}));

    crew.until("a", "state", "landed");
}

#[test]
fn files_that_pass_through_a_filter_land_as_git_would_have_them() {
    let crew = Crew::new();
    crew.sh("git config --global filter.turn.clean 'tr a-z n-za-m'");
    crew.sh("git config --global filter.turn.smudge 'tr a-z n-za-m'");
    crew.write(".gitattributes", "*.turned filter=turn\n");
    crew.write("old.turned", "old\n");
    crew.commit("Filter");
    crew.wstack(&["trust", "--yes"]).ok();
    let flags = ["--verify", "grep old old.turned && grep new new.turned"];

    let ready = crew.finish("a", "run: echo new > new.turned", &flags);
    crew.wstack(&["land", "a"]).ok();

    assert_eq!(ready["files"], 1);
    assert_eq!(crew.read("new.turned"), "new\n");
    assert_eq!(
        crew.sh("git show main:new.turned main:old.turned"),
        "arj\nbyq"
    );
    crew.assert_clean();
}

#[test]
fn a_repository_that_keeps_its_refs_in_a_table_gets_its_files_too() {
    let crew = Crew::new();
    let remake = "rm -rf .git && git init -q -b main --ref-format=reftable";
    if !crew
        .program("sh", &["-c", remake])
        .output()
        .unwrap()
        .status
        .success()
    {
        return leave_out("git 2.45");
    }
    crew.sh("git config user.name Person && git config user.email person@example.invalid");
    crew.commit("Begin");

    crew.wstack(&["task", "a", "go"]).fails(2, "reftable");
    let info = crew.finish("a", "a\nrun: touch a.txt", &["--land", "--yolo"]);

    assert_eq!(info["state"], "landed", "{info:#}");
    assert_eq!(crew.subjects(), ["Begin", "a"]);
    crew.assert_clean();
}

#[test]
fn a_move_that_is_cut_short_between_the_files_and_the_branch_is_taken_back() {
    let crew = Crew::new();
    crew.write(".gitattributes", "*.fatal filter=kills\n");
    crew.commit("Filter");
    crew.finish(
        "a",
        "a\nrun: echo four >> shared.txt; echo a > a.fatal",
        &[],
    );
    // The filter's parent is the git that writes the files, and that one's is the mover.
    let kill_once = "mkdir .git/killed && kill -9 $(cut -d\" \" -f4 /proc/$PPID/stat); cat";
    crew.sh(&format!(
        "git config --global filter.kills.smudge '{kill_once}'"
    ));

    crew.wstack(&["land", "a"]).fails(1, "moving the branch");
    eventually("the files have changed, and git has gone", || {
        let is_locked = crew.has(".git/index.lock") || crew.has(".git/HEAD.lock");
        (crew.read("shared.txt").contains("four") && !is_locked).then_some(())
    });
    assert_eq!(crew.subjects(), ["Begin", "Filter"]);

    crew.wstack(&["land", "a"]).ok();
    assert_eq!(crew.subjects(), ["Begin", "Filter", "a"]);
    crew.assert_clean();
}
