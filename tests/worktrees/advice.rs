//! What a turn's end and `wstack worktree` say of a worktree's work.

use super::*;

const COMMIT: &str = "git -c user.name=T -c user.email=t@example.invalid commit -q";

#[test]
fn commits_on_a_branch_that_the_agent_made_are_counted_until_they_are_merged() {
    let world = repository();
    let work = format!("git switch -qc feat/x && {COMMIT} --allow-empty -m x");
    world.model.runs(&work).says("Done.");

    let ran = world.run(&["--yolo", "--worktree", "--name", "x"], "go");

    assert_has(
        ran.exits(0).stderr,
        "The branch feat/x has 1 unmerged commit.",
    );
    world.model.runs("git switch -q -").says("Done.");
    world.run(&["--yolo", "--session", "x"], "go back").ok();
    assert_eq!(worktrees(&world)[0]["unmergedCommits"], 1);
    world
        .wstack(&["worktree", "rm", "x"])
        .fails(1, "1 unmerged commit");
    world.git("merge -q feat/x");
    world.wstack(&["worktree", "rm", "x"]).ok();
}

#[test]
fn only_finished_work_is_said_to_be_landed() {
    let world = repository();
    world.model.runs("echo two >> a.txt").says("Done.");
    let ran = world.run(&["--yolo", "--worktree", "--name", "my fix"], "go");
    assert_has(
        ran.exits(0).stderr,
        "`wstack diff 'my fix'` shows the work, and `wstack land 'my fix'` lands it.",
    );

    world.model.says("Shall I go on?");
    let asked = world.run(&["--continue"], "more").stderr;
    let gate = Gate::default();
    let requests = world.model.requests().len();
    world
        .model
        .replies(Reply::text("Late.").held_at("Late", &gate));
    let turn = world.start(&["--continue"], "more");
    world.model.wait_for_requests(requests + 1);
    world.wstack(&["cancel", "my fix"]).ok();
    let cancelled = turn.finish().stderr;
    gate.open();
    world.model.answers_with(|_| Reply::text("Done."));
    let red = world
        .run(&["--yolo", "--continue", "--verify", "false"], "more")
        .stderr;

    for said in [asked, cancelled, red] {
        assert_has(&said, "`wstack tell 'my fix' TEXT`");
        assert_lacks(&said, "wstack land");
        assert_lacks(&said, "git merge");
    }
}

#[test]
fn a_parent_is_not_told_to_merge_what_ended_on_a_question() {
    let world = repository();
    let task = json!({ "task": "change it", "worktree": true });
    world
        .model
        .calls("delegate", task)
        .runs("echo two >> a.txt");
    world.model.says("Is that right?").says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_has(
        world.model.last_result(),
        "1 uncommitted file of unfinished work",
    );
    assert_lacks(world.model.last_result(), "git merge");
}

#[test]
fn a_worktree_is_started_from_inside_another_without_a_warning() {
    let world = repository();
    let first = add_agent(&world, "first");
    world.model.runs("pwd").says("Done.");

    let mut command = world.turn(&["--yolo", "--worktree", "--name", "second"], "go");
    let ran = Running::start(command.current_dir(first)).finish();

    assert_lacks(ran.exits(0).stderr, "warning");
    assert_has(world.model.last_result(), "/second-");
}

#[test]
fn branches_are_known_in_a_repository_of_the_reftable_format() {
    let world = World::new();
    let init = ["init", "-q", "-b", "main", "--ref-format=reftable"];
    if !world
        .program("git", &init)
        .output()
        .unwrap()
        .status
        .success()
    {
        // Git knows the format since 2.45.
        return;
    }
    world.git("commit -q --allow-empty -m first");
    let work = format!("git switch -qc feat/x && {COMMIT} --allow-empty -m x");
    world.model.runs(&work).says("Done.");

    let ran = world.run(&["--yolo", "--worktree", "--name", "x"], "go");

    assert_has(
        ran.exits(0).stderr,
        "The branch feat/x has 1 unmerged commit.",
    );
    assert_lacks(world.stored(), "\".invalid\"");
    world.git("merge -q feat/x");
    world.wstack(&["worktree", "rm", "x"]).ok();
    assert_lacks(world.bash("git branch").ok(), "wstack/");
}
