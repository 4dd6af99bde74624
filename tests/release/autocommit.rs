use std::os::unix::fs::PermissionsExt;

use super::*;

const PLUGIN: &str = "git-autocommit";

fn started(options: Value) -> World {
    let world = repository(PLUGIN, options);
    ["a.rs", "b.rs"]
        .iter()
        .for_each(|it| world.write(it, "fn old() {}\n"));
    commit(&world, "chore: start");
    world.git("switch -q -c work");
    ["a.rs", "b.rs"]
        .iter()
        .for_each(|it| world.write(it, "fn new() {}\n"));
    world
}

fn autocommit(world: &World, input: Value) -> Ran {
    world.tool("git_autocommit", input)
}

fn last_commit(world: &World) -> String {
    git(world, &["show", "--name-only", "--format=%B"]).replace("\n\n\n", "\n--\n")
}

#[test]
fn the_sessions_model_writes_the_message_from_the_diff_of_the_named_files() {
    let world = started(json!({}));
    world.write("new [1].rs", "fn fresh() {}\n");
    world.write("new 1.rs", "not asked for\n");
    world.git("add b.rs");
    world.model.calls(
        "git_autocommit",
        json!({ "files": ["a.rs", "new [1].rs"], "scope": "core" }),
    );
    world
        .model
        .says("```\nrefactor: rename `old` to $(new).\n\nIt's clearer.\n```")
        .says("Done.");

    world.run(&["--yolo"], "commit").ok();

    let asked = world.model.requests()[1].body.to_string();
    ["-fn old() {}", "+fn new() {}", "+fn fresh() {}"]
        .iter()
        .for_each(|it| assert_has(&asked, it));
    assert_lacks(asked, "b.rs");
    assert_eq!(
        last_commit(&world),
        "refactor(core): rename `old` to $(new)\n\nIt's clearer.\n--\na.rs\nnew [1].rs"
    );
    assert_eq!(
        git(&world, &["status", "--short"]),
        "M  b.rs\n?? \"new 1.rs\""
    );
    assert_has(world.model.last_result(), " on work:");
}

#[test]
fn without_a_usable_answer_the_paths_give_the_message() {
    let world = started(json!({ "defaultType": "fix" }));
    assert_has(
        autocommit(&world, json!({ "files": [], "dry_run": true })).ok(),
        "this session has no model",
    );
    let call = with_model(&world);
    world.model.says("Sure, here you go!");
    assert_has(
        call("git_autocommit", json!({ "files": [] })).ok(),
        "its answer was not a commit message",
    );
    assert_has(last_commit(&world), "fix: update a.rs and b.rs\n");

    configure(&world, PLUGIN, json!({ "useLlm": false }));
    (1..=4).for_each(|it| world.write(&format!("docs/{it}.md"), "text"));
    autocommit(&world, json!({ "files": ["docs"] })).ok();
    assert_has(last_commit(&world), "docs: add 4 files in docs\n");

    configure(
        &world,
        PLUGIN,
        json!({ "useLlm": false, "conventionalCommits": false, "autoStage": true }),
    );
    std::fs::remove_file(world.path("a.rs")).unwrap();
    autocommit(&world, json!({})).ok();
    assert_eq!(last_commit(&world), "remove a.rs\n--\na.rs");
}

#[test]
fn naming_no_files_commits_exactly_what_is_staged() {
    let world = started(json!({}));
    let input =
        json!({ "type": "fix", "scope": "session", "message": "fix: keep it", "body": "Why." });
    autocommit(&world, input.clone()).fails(1, "nothing is staged");
    autocommit(&world, json!({ "files": ["c.rs"] })).fails(1, "git sees no change in `c.rs`");

    world.git("add a.rs");
    world.write("a.rs", "not staged\n");
    assert_has(
        autocommit(&world, json!({ "message": "try", "dry_run": true })).ok(),
        "feat: try\n\n  update a.rs",
    );
    autocommit(&world, input).ok();

    assert_eq!(
        last_commit(&world),
        "fix(session): keep it\n\nWhy.\n--\na.rs"
    );
    assert_eq!(git(&world, &["show", "HEAD:a.rs"]), "fn new() {}");
}

#[test]
fn guards_and_rules_judge_the_commit() {
    let world = started(json!({}));
    let all = |message: &str| json!({ "files": [], "message": message });
    world
        .wstack(&["plugins", "enable", "commit-validator"])
        .ok();
    autocommit(&world, all("ends in a full stop.")).fails(1, "blocked by commit-validator");

    world.write("settings.js", format!("token = '{}'\n", github_token()));
    autocommit(&world, all("fine")).fails(1, "the change to `settings.js` holds a secret");
    std::fs::remove_file(world.path("settings.js")).unwrap();

    world.git("switch -q main");
    autocommit(&world, all("fine")).fails(1, "blocked by branch-guard");

    world.git("switch -q work");
    world
        .wstack(&["permissions", "deny", "bash(git commit)"])
        .ok();
    autocommit(&world, all("fine")).fails(1, "git commit");

    assert_eq!(git(&world, &["rev-list", "--count", "--all"]), "1");
    assert_eq!(git(&world, &["diff", "--cached"]), "");
}

#[test]
fn a_failing_hook_is_quoted_and_leaves_nothing_staged() {
    let world = started(json!({}));
    world.write("c.rs", "new\n");
    world.write(
        ".git/hooks/pre-commit",
        "#!/bin/sh\necho 'too ugly'; exit 1\n",
    );
    std::fs::set_permissions(
        world.path(".git/hooks/pre-commit"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();

    autocommit(&world, json!({ "files": [], "message": "try" })).fails(1, "too ugly");

    assert_eq!(git(&world, &["diff", "--cached", "--name-only"]), "");
}

#[test]
fn what_changes_while_approval_is_awaited_is_not_committed() {
    let world = started(json!({}));
    world
        .model
        .calls(
            "git_autocommit",
            json!({ "files": ["a.rs"], "message": "try" }),
        )
        .says("Oh.");
    let session = world.detach(&[], "commit");
    world
        .subscribe(&session)
        .events_until("permission.requested");

    world.write("a.rs", "another agent's work\n");
    world.wstack(&["approve", &session]).ok();
    world.wstack(&["wait", &session]).ok();

    assert_has(
        world.model.last_result(),
        "the files changed after this commit was planned",
    );
    assert_eq!(git(&world, &["rev-list", "--count", "HEAD"]), "1");
}

#[test]
fn a_first_commit_a_detached_head_other_worktrees_and_conflicts_are_handled() {
    let world = repository(PLUGIN, json!({ "useLlm": false }));
    let all = || autocommit(&world, json!({ "files": [] }));
    all().fails(1, "nothing to commit");
    world.write("a.rs", "1\n");
    assert_lacks(all().ok(), "worktree");

    world.git("worktree add -q ../other");
    world.git("switch -q --detach");
    world.write("a.rs", "2\n");
    let said = all().ok();
    assert_has(&said, "HEAD is detached");
    assert_has(&said, "1 other worktree");

    world.write("../other/a.rs", "3\n");
    world.git("-C ../other commit -qam three");
    Running::start(&mut world.program("git", &["merge", "other"]))
        .finish()
        .exits(1);
    all().fails(1, "`a.rs` has an unresolved conflict");
}
