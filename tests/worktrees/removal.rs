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

#[test]
fn a_worktree_goes_by_its_sessions_name_once_its_work_is_squashed_or_picked() {
    for merge in ["merge -q --squash BRANCH", "cherry-pick BRANCH~1 BRANCH"] {
        let world = repository();
        let lines = "1\n2\n3\n4\n5\n6\n7\n8\n";
        world.write("a.txt", lines);
        world.git("commit -qam lines");
        let worktree = add_agent(&world, "Fix it");
        let in_worktree = |arguments| world.git(&format!("-C {} {arguments}", worktree.display()));
        fs::write(worktree.join("a.txt"), lines.replace('8', "eight")).unwrap();
        in_worktree("commit -qam one");
        fs::write(worktree.join("b.bin"), b"\0b").unwrap();
        in_worktree("add b.bin");
        in_worktree("commit -qm two");
        world.write("a.txt", format!("0\n{lines}"));
        world.git("commit -qam meanwhile");
        let remove = || world.wstack(&["worktree", "rm", "Fix it"]);
        remove().fails(1, "2 unmerged commits");

        let branch = text(&worktrees(&world)[0]["branch"]).to_owned();
        world.git(&merge.replace("BRANCH", &branch));
        world.git("commit -q --allow-empty -m merged");
        world.write("a.txt", "rewritten\n");
        world.git("commit -qam later");
        fs::write(worktree.join("b.bin"), b"\0c").unwrap();
        in_worktree("commit -qam three");
        remove().fails(1, "unmerged commit");
        in_worktree("reset -q --hard HEAD~1");

        remove().ok();
        assert!(!worktree.exists());
        assert_lacks(world.bash("git branch; git worktree list").ok(), "fix-it");
        remove().fails(1, "there is no worktree");
    }
}

/// Returns a repository with the submodule `lib`, and a worktree in which that is checked out.
pub fn worktree_with_submodule() -> (World, PathBuf) {
    let world = repository();
    world.write("../lib/lib.txt", "lib\n");
    for arguments in ["init -q", "add --all", "commit -qm lib"] {
        world.git(&format!("-C ../lib {arguments}"));
    }
    world.git("-c protocol.file.allow=always submodule add -q ../lib");
    world.git("commit -qm submodule");
    let worktree = add_agent(&world, "one");
    let update = "-c protocol.file.allow=always submodule update -q --init";
    world.git(&format!("-C {} {update}", worktree.display()));
    (world, worktree)
}

#[test]
fn a_submodule_keeps_its_worktree_only_while_it_has_commits_of_its_own() {
    let (world, worktree) = worktree_with_submodule();
    let in_submodule = |arguments| world.git(&format!("-C {}/lib {arguments}", worktree.display()));
    in_submodule("switch -qc mine");
    in_submodule("commit -q --allow-empty -m mine");
    in_submodule("switch -q --detach HEAD~1");

    world
        .wstack(&["worktree", "rm", "one"])
        .fails(1, "1 unmerged commit");

    in_submodule("push -q origin mine");
    world.wstack(&["worktree", "rm", "one"]).ok();
    assert!(!worktree.exists() && world.has("lib/lib.txt"));
}

#[test]
fn many_are_made_and_removed_at_once_beside_one_that_a_crash_left_half_made() {
    let world = repository();
    let broken = add_agent(&world, "broken");
    let entry = world
        .path(".git/worktrees")
        .join(broken.file_name().unwrap());
    fs::write(entry.join("commondir"), "").unwrap();
    world.model.answers_with(|_| Reply::text("Done."));

    std::thread::scope(|scope| {
        for number in 0..8 {
            let world = &world;
            scope.spawn(move || {
                for round in 0..3 {
                    let name = format!("task-{number}-{round}");
                    world.run(&["--worktree", "--name", &name], "go").ok();
                    world.wstack(&["worktree", "rm", &name]).ok();
                }
            });
        }
    });

    assert_lacks(world.bash("git branch; git worktree list").ok(), "task-");
}
