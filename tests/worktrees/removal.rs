//! What keeps a worktree from being removed, beside unmerged work.

use super::*;

fn collect_garbage(world: &World) {
    world.wstack(&["gc", "--keep-days", "0", "--yes"]).ok();
}

#[test]
fn a_worktree_stays_while_a_background_job_runs_in_it() {
    let world = repository();
    let waiting = format!(
        "until [ -e {} ]; do sleep 0.02; done",
        world.path("go").display()
    );
    world
        .model
        .calls("bash", json!({ "command": waiting, "background": true }))
        .says("Serving.");
    world.run(&["--yolo", "--worktree"], "go").ok();
    if cfg!(target_os = "linux") {
        world
            .model
            .runs(&format!("nohup sh -c '{waiting}' > /dev/null 2>&1 &"))
            .says("Serving.");
        world.run(&["--yolo", "--worktree"], "go").ok();
    }
    let before = worktrees(&world);

    collect_garbage(&world);

    assert_eq!(worktrees(&world), before);
    world
        .wstack(&["worktree", "rm", text(&before[0]["branch"])])
        .fails(1, "background job");
    world.let_command_finish();
    eventually("the jobs have ended", || {
        worktrees(&world)
            .iter()
            .all(|each| each["inUse"] == false)
            .then_some(())
    });
    collect_garbage(&world);
    assert!(worktrees(&world).is_empty());
}

#[test]
fn ignored_files_that_exist_nowhere_else_keep_a_worktree_and_are_named() {
    let world = repository();
    world.write(
        ".gitignore",
        ".env\n*.sqlite\ndata/\nnode_modules/\n__pycache__/\n",
    );
    world.git("commit -qam ignore");
    world.configure(json!({
        "plugins": { "path-guard": false },
        "worktree": { "copy": [".env"], "setup": "echo seeded > seed.sqlite" },
    }));
    let build = "mkdir -p data node_modules/x pkg/__pycache__; echo x | tee node_modules/x/a.js pkg/__pycache__/a.pyc";
    let unwatched = "git update-index --skip-worktree a.txt; echo two > a.txt";
    world
        .model
        .runs(&format!(
            "{build}; echo DEBUG=1 >> .env; echo rows > data/shop.db; {unwatched}"
        ))
        .says("ok");

    let said = world.run(&["--yolo", "--worktree"], "go").exits(0).stderr;

    let files = "ignored files that exist nowhere else (`.env`, `a.txt`, `data/shop.db`)";
    assert_has(said, files);
    let worktree = worktrees(&world).remove(0);
    collect_garbage(&world);
    world
        .wstack(&["worktree", "rm", text(&worktree["branch"])])
        .fails(1, files);
    assert_has(world.wstack(&["worktree"]).exits(0).stderr, "data/shop.db");

    let path = Path::new(text(&worktree["path"]));
    for name in [".env", "a.txt"] {
        fs::copy(path.join(name), world.path(name)).unwrap();
    }
    fs::remove_file(path.join("data/shop.db")).unwrap();
    world
        .wstack(&["worktree", "rm", text(&worktree["branch"])])
        .ok();
}

/// Has an agent leave results among its build output, and returns its worktree.
fn worktree_with_output(world: &World) -> Value {
    world.write(".gitignore", "out/\n*.log\nnode_modules/\n.env\n");
    world.git("commit -qam ignore");
    let files = "out/results.csv logs/night.log node_modules/x.js";
    world
        .model
        .runs(&format!(
            "mkdir out logs node_modules; echo rows | tee {files}"
        ))
        .says("ok");
    world.run(&["--yolo", "--worktree"], "go").ok();
    worktrees(world).remove(0)
}

#[test]
fn output_and_logs_outlast_their_worktree_until_gc() {
    let world = repository();
    let worktree = worktree_with_output(&world);

    let removed = world
        .wstack(&["worktree", "rm", text(&worktree["branch"]), "--json"])
        .json();

    assert!(worktrees(&world).is_empty());
    let leftovers = Path::new(text(&removed["leftovers"]));
    let expected = ["logs/night.log", "out/results.csv"].map(|name| leftovers.join(name));
    let mut kept = files_under(leftovers);
    kept.sort();
    assert_eq!(kept, expected);
    world.wstack(&["gc", "--yes"]).ok();
    assert_eq!(fs::read_to_string(&expected[1]).unwrap(), "rows\n");
    collect_garbage(&world);
    assert!(!leftovers.exists());
}

#[test]
fn a_worktree_that_git_does_not_remove_keeps_its_output() {
    let world = repository();
    let worktree = worktree_with_output(&world);
    let path = Path::new(text(&worktree["path"]));
    world.git(&format!("worktree lock {}", path.display()));

    world
        .wstack(&["worktree", "rm", text(&worktree["branch"])])
        .fails(1, "locked");

    assert_eq!(
        fs::read_to_string(path.join("out/results.csv")).unwrap(),
        "rows\n"
    );
}

#[test]
fn a_jobs_old_run_keeps_its_database() {
    let world = repository();
    world.configure(json!({ "jobs": { "keepRuns": 1 } }));
    let add = [
        "cron",
        "add",
        "tidy",
        "--every",
        "1h",
        "--model",
        world.wire.model(),
        "--worktree",
        "--yolo",
        "Go.",
    ];
    world.wstack(&add).ok();

    for command in ["echo rows > built", "true", "true"] {
        world.model.runs(command).says("Done.");
        world.wstack(&["cron", "run", "tidy"]).ok();
    }

    let left = eventually("the second run's worktree goes", || {
        Some(worktrees(&world)).filter(|all| all.len() == 2)
    });
    assert!(
        left.iter()
            .any(|worktree| worktree["ignoredFiles"] == json!(["built"])),
        "{left:?}"
    );
}
