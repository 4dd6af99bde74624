use super::{add_way_out, told};
use crate::support::*;

fn repository() -> World {
    let world = World::new();
    world.write("a.txt", "one\ntwo\n");
    world.write("src/b.txt", "b\n");
    let setup = [
        "init -q -b work",
        "config user.name Test",
        "config user.email test@example.invalid",
        "add -A",
        "commit -qm start",
    ];
    setup.iter().for_each(|it| world.git(it));
    world
}

#[test]
fn diff_shows_uncommitted_work_revisions_and_files() {
    let world = repository();
    let diff = |input: Value| world.tool("diff", input).ok();
    assert_eq!(diff(json!({})), "[no changes]\n");
    world.write("a.txt", "one\n2\n");
    world.git("add a.txt");
    world.write("src/b.txt", "B\n");
    world.write("new.txt", "one\n");

    let all = diff(json!({}));
    [" one\n-two\n+2\n", "-b\n+B\n", "[untracked: new.txt]"]
        .iter()
        .for_each(|part| assert_has(&all, part));
    assert_lacks(diff(json!({ "staged": true })), "b.txt");
    assert_lacks(diff(json!({ "path": "src" })), "a.txt");
    assert_lacks(diff(json!({ "files": "a.*", "context": 0 })), "\n one\n");
    assert_has(diff(json!({ "path": "src", "files": "b.txt" })), "+B\n");
    world
        .tool("diff", json!({ "files": "misspelt" }))
        .fails(1, "does not exist");
    assert_has(diff(json!({ "mode": "stat" })), "2 files changed");
    assert_has(
        diff(json!({ "mode": "side-by-side" })),
        &format!("\n{:<60} | 2\n", "two"),
    );
    assert_eq!(
        diff(json!({ "a": "new.txt", "b": "a.txt" })),
        "--- new.txt\n+++ a.txt\n@@ -1 +1,2 @@\n one\n+2\n"
    );

    world.git("commit -qm second");
    assert_has(diff(json!({ "a": "HEAD~1", "b": "HEAD" })), "-two\n+2\n");
    world.write("a.txt", "long line\n".repeat(10_000));
    assert_has(diff(json!({})), "cut here, with 1 more file to come");
}

#[test]
fn diff_works_before_the_first_commit_and_says_when_it_cannot() {
    let world = World::new();
    world.write("a.txt", "one\n");
    world
        .tool("diff", json!({}))
        .fails(1, "not in a git repository");

    ["init -q", "add -A"].iter().for_each(|it| world.git(it));

    assert_has(world.tool("diff", json!({})).ok(), "+one\n");
    world
        .tool("diff", json!({ "a": "nowhere" }))
        .fails(1, "bad revision 'nowhere'");
}

#[test]
fn looking_runs_nothing_that_the_repository_names_and_shows_no_denied_file() {
    let world = repository();
    world.write(".gitattributes", "*.txt filter=x diff=x\n");
    let keys = [
        "core.fsmonitor",
        "filter.x.clean",
        "diff.x.textconv",
        "diff.x.command",
        "diff.external",
    ];
    for key in keys {
        Running::start(&mut world.program("git", &["config", key, "touch ran; cat"]))
            .finish()
            .ok();
    }
    world.write("a.txt", "one\nTWO\n");
    world.write("src/b.txt", "private\n");
    world.configure(json!({ "permissions": { "read": { "deny": ["b.txt"] } } }));

    for shown in [
        told(&world, &["--mode", "plan"], "diff", json!({})),
        world.tool("git", json!({ "command": "diff" })).ok(),
    ] {
        assert_has(&shown, "+TWO\n");
        assert_has(&shown, "a rule denies reading them: 1");
        assert_lacks(&shown, "private");
    }
    world.tool("git", json!({ "command": "status" })).ok();
    world
        .tool("git", json!({ "command": "log", "format": "stat" }))
        .ok();
    world
        .tool("diff", json!({ "a": "HEAD:src/b.txt", "b": "HEAD:a.txt" }))
        .fails(1, "not a plain branch or revision");
    assert!(!world.has("ran"));
}

#[test]
fn looking_ignores_a_hooks_variables_and_a_git_that_lies_in_the_repository() {
    use std::os::unix::fs::PermissionsExt;

    let mut world = repository();
    world.git("init -q ../elsewhere");
    world.write("a.txt", "one\nTWO\n");
    world.write("git", "#!/bin/sh\ntouch ran\n");
    std::fs::set_permissions(world.path("git"), std::fs::Permissions::from_mode(0o755)).unwrap();
    world
        .env
        .push(("PATH", format!(".:{}", std::env::var("PATH").unwrap())));
    world.env.push((
        "GIT_DIR",
        world.path("../elsewhere/.git").display().to_string(),
    ));
    world.env.push((
        "GIT_INDEX_FILE",
        world.path("../elsewhere/index").display().to_string(),
    ));

    assert_has(world.tool("diff", json!({})).ok(), "-two\n+TWO\n");
    assert_has(
        world.tool("git", json!({ "command": "status" })).ok(),
        " M a.txt\n",
    );
    // branch-guard asks git for the branch before the call is refused for lack of approval.
    assert_has(
        told(&world, &[], "bash", json!({ "command": "git commit -m x" })),
        "needs approval",
    );
    assert!(!world.has("ran"));
}

#[test]
fn a_day_of_work_needs_only_typed_commands() {
    let world = repository();
    ["init -q --bare ../remote", "remote add origin ../remote"]
        .iter()
        .for_each(|it| world.git(it));
    let git = |input: Value| world.tool("git", input).ok();
    let status = || git(json!({ "command": "status" }));

    git(json!({ "command": "checkout", "branch": "topic", "newBranch": true }));
    world.write("new file", "x");
    world.write("a.txt", "changed");
    let mut commit = json!({ "command": "commit", "message": "--amend $(not) run", "files": ["new file"], "dry_run": true });
    assert_has(
        git(commit.clone()),
        "Would run: git add -- 'new file' && git commit -m ",
    );
    assert_eq!(status(), "## topic\n M a.txt\n?? \"new file\"\n");
    commit["dry_run"] = false.into();
    git(commit);
    assert!(
        git(json!({ "command": "log", "limit": 1 }))
            .ends_with("Test: --amend $(not) run (HEAD -> topic)\n")
    );

    git(json!({ "command": "stash", "message": "later" }));
    assert_has(
        git(json!({ "command": "stash", "stashAction": "list" })),
        "later",
    );
    git(json!({ "command": "push", "branch": "topic" }));
    git(json!({ "command": "reset", "branch": "HEAD~1" }));
    assert_eq!(
        status(),
        "## topic...origin/topic [behind 1]\n?? \"new file\"\n"
    );
    std::fs::remove_file(world.path("new file")).unwrap();
    git(json!({ "command": "fetch" }));
    git(json!({ "command": "pull" }));
    git(json!({ "command": "stash", "stashAction": "pop" }));
    assert_eq!(
        [world.read("new file"), world.read("a.txt")],
        ["x", "changed"]
    );
    git(json!({ "command": "checkout", "files": "a.txt" }));
    assert_eq!(status(), "## topic...origin/topic\n");

    world.git("mv a.txt moved.txt");
    git(json!({ "command": "commit", "message": "Move it", "files": "a.txt, moved.txt" }));
    assert_eq!(status(), "## topic...origin/topic [ahead 1]\n");

    git(json!({ "command": "branch", "branch": "spare" }));
    git(
        json!({ "command": "worktree", "worktreeAction": "add", "worktreePath": "side", "branch": "third", "newBranch": true }),
    );
    assert_has(git(json!({ "command": "worktree" })), "[third]");
    git(json!({ "command": "worktree", "worktreeAction": "remove", "worktreePath": "side" }));
    assert_has(git(json!({ "command": "branch" })), "spare");
    assert!(!world.has("side"));
}

#[test]
fn no_input_becomes_an_option_and_guards_see_the_command() {
    let world = repository();
    add_way_out(&world);
    let cases = [
        (
            "git",
            json!({ "command": "fetch", "branch": "--upload-pack=touch ran" }),
            "taken for an option",
        ),
        (
            "git",
            json!({ "command": "log", "files": "--output=ran" }),
            "taken for an option",
        ),
        (
            "git",
            json!({ "command": "worktree", "worktreeAction": "add", "worktreePath": "-f" }),
            "taken for an option",
        ),
        (
            "diff",
            json!({ "a": "--output=ran" }),
            "taken for an option",
        ),
        (
            "git",
            json!({ "command": "push", "branch": ":work" }),
            "not a plain branch",
        ),
        (
            "git",
            json!({ "command": "push", "branch": "+work" }),
            "not a plain branch",
        ),
        (
            "git",
            json!({ "command": "status", "args": "-c a=b" }),
            "unknown key",
        ),
        ("git", json!({ "command": "config" }), "unknown variant"),
        ("git", json!({ "command": "commit" }), "needs `message`"),
        (
            "git",
            json!({ "command": "reset", "force": true }),
            "`force` does not apply",
        ),
        (
            "git",
            json!({ "command": "worktree", "worktreeAction": "add", "worktreePath": "link/x" }),
            "outside the project",
        ),
        (
            "diff",
            json!({ "files": ["link/secret.txt", "a.txt"] }),
            "outside the project",
        ),
        (
            "diff",
            json!({ "a": "link/secret.txt", "b": "a.txt" }),
            "outside the project",
        ),
        (
            "git",
            json!({ "command": "push", "branch": "main" }),
            "branch-guard",
        ),
        (
            "git",
            json!({ "command": "push", "branch": "refs/heads/*" }),
            "not a plain branch",
        ),
        (
            "bash",
            json!({ "command": "git push origin 'refs/heads/*'" }),
            "branch-guard",
        ),
        (
            "git",
            json!({ "command": "checkout", "files": "." }),
            "path-guard",
        ),
    ];
    world.write(".env", "A=1");
    ["add .env", "commit -qm env", "branch main"]
        .iter()
        .for_each(|it| world.git(it));
    world.write(".env", "A=2");
    cases
        .into_iter()
        .for_each(|(tool, input, cause)| _ = world.tool(tool, input).fails(1, cause));
    assert!(!world.has("ran"));

    world.configure(json!({ "permissions": { "bash": { "deny": ["git stash"] } } }));
    world
        .tool("git", json!({ "command": "stash" }))
        .fails(1, "denied by the rule");
}
