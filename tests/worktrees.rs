//! Sessions with a checkout of their own.

mod advice;
mod others;
#[cfg(unix)]
mod ready;
mod removal;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn repository() -> World {
    let world = World::new();
    [
        ("a.txt", "one\n"),
        (".gitignore", ".env\nbuilt\n"),
        (".env", "PORT=1\n"),
    ]
    .iter()
    .for_each(|(name, text)| world.write(name, text));
    ["init -q -b main", "add --all", "commit -qm first"]
        .iter()
        .for_each(|arguments| world.git(arguments));
    world
}

fn worktrees(world: &World) -> Vec<Value> {
    serde_json::from_value(world.wstack(&["worktree", "list", "--json"]).json()).unwrap()
}

/// Starts a session of this name in a new worktree, and returns where that is.
fn add_agent(world: &World, name: &str) -> PathBuf {
    world.model.says("Ready.");
    world.run(&["--worktree", "--name", name], "go").ok();
    text(&world.sessions()[0]["project"]).into()
}

#[test]
fn a_session_works_apart_says_how_to_merge_and_is_cleaned_up_only_once_merged() {
    let world = repository();
    world.configure(json!({ "worktree": { "copy": [".env*"], "setup": "cat .env > built" } }));
    world
        .model
        .runs("cat built; echo two >> a.txt")
        .says("Changed.");

    let said = world
        .run(&["--yolo", "--worktree", "--name", "Fix it!"], "go")
        .exits(0)
        .stderr;

    let branch = text(&worktrees(&world)[0]["branch"]).to_owned();
    assert!(branch.starts_with("wstack/fix-it-"), "{branch}");
    assert_has(
        &said,
        &format!("The branch {branch} has 1 uncommitted file."),
    );
    assert_eq!(
        [world.model.last_result(), world.read("a.txt")],
        ["PORT=1\n", "one\n"]
    );
    world
        .wstack(&["worktree", "rm", &branch])
        .fails(1, "1 uncommitted file, so it stays");

    world
        .model
        .runs("git -c user.name=T -c user.email=t@example.invalid commit -qam second")
        .says("Committed.");
    let said = world
        .run(&["--yolo", "--continue"], "commit")
        .exits(0)
        .stderr;
    assert_has(&said, "1 unmerged commit. `wstack diff 'Fix it!'` shows");
    assert_lacks(said, "warning");
    world
        .wstack(&["worktree", "rm", &branch])
        .fails(1, "1 unmerged commit, so it stays");

    world.git(&format!("merge -q {branch}"));
    world.wstack(&["worktree", "rm", &branch]).ok();
    assert_eq!(
        (worktrees(&world).len(), world.read("a.txt")),
        (0, "one\ntwo\n".into())
    );
    world
        .run(&["--continue"], "more")
        .fails(1, "no session yet");
    world
        .run(&["--session", "Fix it!"], "more")
        .fails(1, "has gone");
}

#[test]
fn worktrees_share_mail_but_not_leases_and_can_be_sandboxed() {
    let world = repository();
    world.model.says("Ready.");
    world.run(&["--name", "main"], "go").ok();
    world
        .wstack(&["lease", "claim", "a.txt", "--session", "main"])
        .ok();
    world
        .model
        .runs("echo two >> a.txt")
        .calls(
            "mail_send",
            json!({ "to": "main", "subject": "s", "body": "from afar" }),
        )
        .calls("todo_tracker_add", json!({ "content": "for later" }))
        .says("ok");
    let sandbox = if cfg!(target_os = "linux") {
        "--sandbox"
    } else {
        "--no-sandbox"
    };

    world.run(&["--yolo", "--worktree", sandbox], "go").ok();

    assert_eq!(worktrees(&world)[0]["uncommittedFiles"], 1);
    assert_eq!(
        world.wstack(&["mail", "list", "--json"]).json()[0]["body"],
        "from afar"
    );
    assert_has(world.tool("todo_tracker_list", json!({})).ok(), "for later");
}

#[test]
fn a_subagent_can_have_one_and_its_parent_hears_where() {
    let world = repository();
    world
        .model
        .calls("delegate", json!({ "task": "change it", "worktree": true }))
        .runs("echo two >> a.txt")
        .says("Changed.")
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_has(world.model.last_result(), "git merge wstack/");
    assert_eq!(world.read("a.txt"), "one\n");
}

#[test]
fn a_worktree_gives_a_subagent_no_way_round_approvals_the_sandbox_or_guards() {
    let (world, task) = (
        repository(),
        json!({ "task": "change it", "worktree": true }),
    );
    world.configure(json!({ "worktree": { "setup": "true" } }));
    for (flags, refusal) in [
        (&[][..], "needs approval"),
        (&["--yolo", "--sandbox"], "outside the sandbox"),
    ] {
        if cfg!(target_os = "linux") || flags.is_empty() {
            world.model.calls("delegate", task.clone()).says("ok");
            world.run(flags, "go");
            assert_has(world.model.last_result(), refusal);
        }
    }
    assert!(worktrees(&world).is_empty());

    world.write(
        ".wrongstack/config.json",
        json!({ "extensions": { "path-guard": { "protected": ["a.txt"] } } }).to_string(),
    );
    world.wstack(&["trust", "--yes"]).ok();
    world
        .model
        .calls("delegate", task)
        .runs("echo two >> a.txt")
        .says("Blocked.")
        .says("ok");
    world.run(&["--yolo"], "go").ok();
    assert_eq!(worktrees(&world)[0]["uncommittedFiles"], 0);
}

#[test]
fn a_failed_set_up_leaves_nothing_and_an_untrusted_repository_runs_nothing() {
    World::new()
        .run(&["--worktree"], "go")
        .fails(2, "needs a git repository with a commit");
    let world = repository();
    world.configure(json!({ "worktree": { "setup": "echo no such package; exit 4" } }));
    world.run(&["--worktree"], "go").fails(1, "no such package");
    assert!(worktrees(&world).is_empty() && world.sessions().is_empty());
    assert_lacks(world.bash("git branch").ok(), "wstack/");

    let touch = format!("touch {}", world.path("marker").display());
    world.configure("{}");
    world.write(
        ".wrongstack/config.json",
        json!({ "worktree": { "setup": touch } }).to_string(),
    );
    world.write(".git/info/attributes", "* filter=own");
    world.write(
        ".git/config",
        world.read(".git/config")
            + &format!("[filter \"own\"]\nsmudge = {touch}\nclean = {touch}\n"),
    );
    world.model.says("ok");
    world.run(&["--worktree"], "go").ok();
    assert!(!world.has("marker"));
}
