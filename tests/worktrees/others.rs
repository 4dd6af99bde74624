//! Every other checkout of the repository counts as leased.

use super::*;

fn bash(world: &World, agent: &str, command: &str) -> String {
    world.model.runs(command).says("ok");
    world.run(&["--yolo", "--session", agent], "go").ok();
    world.model.last_result()
}

#[test]
fn no_agent_changes_a_checkout_that_is_not_its_own() {
    let world = repository();
    world.configure(
        json!({ "features": { "plugins": false }, "tools": { "restrictToProjectRoot": false } }),
    );
    world.model.says("Ready.");
    world.run(&["--name", "home"], "go").ok();
    add_agent(&world, "alice");
    let bobs = add_agent(&world, "bob");
    world.write("a.txt", "the person's\n");
    fs::write(bobs.join("a.txt"), "bob's\n").unwrap();
    let name = bobs.file_name().unwrap().to_str().unwrap();

    for (agent, other) in [("alice", &world.project), ("alice", &bobs), ("home", &bobs)] {
        let place = other.display();
        let commands = [
            format!("git -C {place} reset --hard"),
            format!("git -C {place} checkout ."),
            format!("git --work-tree={place} --git-dir={place}/.git stash"),
            format!("cd {place} && ./format-everything"),
            format!("d={place}; cd \"$d\" && git restore ."),
            format!("echo > {place}/a.txt"),
            format!("find {place} -name '*.txt' -delete"),
            format!("rm -rf {}", other.parent().unwrap().display()),
            format!("make -C {place} clean"),
        ];
        let write = Reply::call(
            "write",
            json!({ "path": other.join("new.txt"), "content": "x" }),
        );
        let reply = commands.iter().fold(write, |reply, command| {
            reply.and_call("bash", json!({ "command": command }))
        });
        world.model.replies(reply).says("ok");
        world.run(&["--yolo", "--session", agent], "go").ok();
        for result in world
            .model
            .last_request()
            .results()
            .iter()
            .rev()
            .take(commands.len() + 1)
        {
            assert_has(result, "counts as leased");
        }
    }
    for command in [
        format!("git worktree remove --force {}", bobs.display()),
        format!("git worktree remove -f {name}"),
        format!("cd ../{name} && git reset --hard"),
        "git worktree list | cut -d' ' -f1 | xargs -n1 git worktree remove --force".into(),
        "git update-ref refs/heads/main HEAD".into(),
        "git switch --ignore-other-worktrees main".into(),
    ] {
        assert_has(bash(&world, "alice", &command), "counts as leased");
    }
    assert_has(
        bash(&world, "bob", "git worktree remove --force ."),
        "the worktree that you work in",
    );

    assert_eq!(world.read("a.txt"), "the person's\n");
    assert_eq!(fs::read_to_string(bobs.join("a.txt")).unwrap(), "bob's\n");
}

#[test]
fn looking_at_another_checkout_and_work_in_ones_own_worktrees_pass() {
    let world = repository();
    world.write("node_modules/x.js", "");
    world.configure(
        json!({ "worktree": { "setup": "ln -s \"$WSTACK_SOURCE_CHECKOUT/node_modules\" ." } }),
    );
    add_agent(&world, "alice");
    let main = world.project.display();

    for command in [
        format!("cd {main} && cat a.txt && sed -n 1p a.txt && git log --oneline && git branch -a"),
        format!("git -C {main} status && cp {main}/.env copied && git merge main"),
        "rm node_modules".into(),
        "git checkout -q -B mine main".into(),
        "git worktree add -q --detach trial".into(),
        "cd trial && echo two > a.txt && git stash -q".into(),
        "git worktree remove --force trial".into(),
    ] {
        assert_has(
            bash(&world, "alice", &format!("{command} && echo passed")),
            "passed\n",
        );
    }
    assert!(world.has("node_modules/x.js"));
}

#[test]
fn a_worktree_inside_the_project_is_another_checkout_too() {
    let world = repository();
    world.git("worktree add -q nested/side");
    world.write("nested/side/a.txt", "the person's\n");

    for command in [
        "rm -rf nested",
        "git clean -ffd",
        "sed -i s/a/b/ nested/side/a.txt",
    ] {
        world.bash(command).fails(1, "counts as leased");
    }
    world
        .tool(
            "write",
            json!({ "path": "nested/side/b.txt", "content": "b" }),
        )
        .fails(1, "counts as leased");
    world
        .tool("write", json!({ "path": "nested/b.txt", "content": "b" }))
        .ok();
}

#[test]
fn a_parent_commits_what_its_subagent_left() {
    let world = repository();
    world
        .model
        .calls("delegate", json!({ "task": "change it", "worktree": true }));
    world
        .model
        .runs("echo two >> a.txt")
        .says("Changed.")
        .says("ok");
    world.run(&["--yolo", "--name", "parent"], "go").ok();
    let path = text(&worktrees(&world)[0]["path"]).to_owned();

    bash(
        &world,
        "parent",
        &format!("git -C {path} -c user.name=T -c user.email=t@example.invalid commit -qam two"),
    );

    assert_eq!(worktrees(&world)[0]["unmergedCommits"], 1);
}

#[test]
fn each_agent_gets_its_own_stash_back() {
    let world = repository();
    world.git("config user.name Test");
    world.git("config user.email test@example.invalid");
    let alices = add_agent(&world, "alice");
    let bobs = add_agent(&world, "bob");
    for agent in ["alice", "bob"] {
        bash(&world, agent, &format!("echo {agent} > work.txt"));
        assert_has(bash(&world, agent, "git stash -u"), "Saved");
    }

    for command in [
        "git stash pop",
        "git stash apply",
        "git stash drop stash@{0}",
        "git stash clear",
    ] {
        assert_has(bash(&world, "alice", command), "Your newest is `stash@{1}`");
    }
    // With nothing to save, the first command makes no entry.
    assert_has(
        bash(&world, "alice", "git stash -u; git stash pop"),
        "another made",
    );
    world
        .tool("git", json!({ "command": "stash", "stashAction": "pop" }))
        .fails(1, "You have no entry");
    assert_has(bash(&world, "alice", "git stash pop stash@{1}"), "Dropped");
    assert_has(
        bash(
            &world,
            "alice",
            "git stash -u && git switch -qc topic && git stash pop",
        ),
        "Dropped",
    );
    assert_has(bash(&world, "bob", "git stash pop"), "Dropped");

    assert_eq!(
        [alices, bobs].map(|path| fs::read_to_string(path.join("work.txt")).unwrap()),
        ["alice\n", "bob\n"]
    );
}

#[test]
fn nobody_stashes_between_anothers_stash_and_its_pop() {
    let world = repository();
    world.git("config user.name Test");
    world.git("config user.email test@example.invalid");
    let alices = add_agent(&world, "alice");
    add_agent(&world, "bob");
    fs::write(alices.join("a.txt"), "alice\n").unwrap();
    world
        .model
        .runs(&format!("git stash; {WAIT_FOR_GO}; git stash pop"));
    let testing = world.start(&["--yolo", "--session", "alice"], "go");
    eventually("alice has stashed", || {
        alices.join("pid").exists().then_some(())
    });

    assert_has(
        bash(&world, "bob", "echo bob > a.txt; git stash"),
        "is using it now",
    );

    world.model.says("ok");
    fs::write(alices.join("go"), "").unwrap();
    testing.finish().ok();
    assert_eq!(fs::read_to_string(alices.join("a.txt")).unwrap(), "alice\n");
    assert_has(bash(&world, "bob", "echo bob > a.txt; git stash"), "Saved");
}

#[test]
fn a_deny_rule_covers_the_same_path_in_every_checkout() {
    let world = repository();
    world.write("conf/prod.json", "canary\n");
    world.write("conf/key", "canary\n");
    world.git("add conf/key");
    world.git("commit -qm key");
    let main = world.project.display();
    let spelt_out = format!("read({main}/conf/key)");
    let all_of_main = format!("write({main}/**)");
    for rule in [
        "read(/.env)",
        "read(conf/prod.json)",
        &spelt_out,
        &all_of_main,
    ] {
        world.wstack(&["permissions", "deny", rule]).ok();
    }
    world
        .wstack(&["permissions", "allow", "read(./a.txt)"])
        .ok();
    add_agent(&world, "alice");
    let bobs = add_agent(&world, "bob");
    fs::write(bobs.join(".env"), "canary\n").unwrap();

    for command in [
        format!("cat {main}/conf/prod.json"),
        format!("cp {main}/.env ."),
        format!("grep -r canary {main}"),
        format!("cat {}/.env", bobs.display()),
        "cat \"$(git rev-parse --git-common-dir)/../.env\"".into(),
        "cat conf/key".into(),
    ] {
        assert_has(bash(&world, "alice", &command), "denied by the rule");
    }
    assert_eq!(
        bash(
            &world,
            "alice",
            &format!("cat {main}/a.txt > copy && cat copy")
        ),
        "one\n"
    );
    world
        .model
        .calls("read", json!({ "path": world.path("a.txt") }))
        .says("ok");
    world.run(&["--yolo", "--session", "alice"], "go").ok();
    assert_has(world.model.last_result(), "outside the project");
}

#[test]
fn no_work_is_thrown_away_in_a_folder_that_the_command_works_out() {
    let world = repository();
    let alices = add_agent(&world, "alice");
    world.write("a.txt", "the person's\n");
    fs::create_dir(alices.join("src")).unwrap();
    fs::write(
        alices.join("where"),
        format!("echo {}", world.project.display()),
    )
    .unwrap();
    world.configure(json!({ "plugins": { "path-guard": false } }));

    for command in [
        "cd \"$(git rev-parse --git-common-dir)/..\" && git reset --hard",
        "git -C \"$(dirname \"$(git rev-parse --git-common-dir)\")\" checkout .",
        "main=$(git worktree list | head -1 | cut -d' ' -f1); cd $main && sed -i s/the/a/ a.txt",
        "for w in $(git worktree list | awk '{print $1}'); do git -C $w stash; done",
    ] {
        assert_has(bash(&world, "alice", command), "counts as leased");
    }
    for command in [
        "cd \"$(sh where)\" && git reset --hard",
        "git -C `sh where` restore a.txt",
        "cd $(sh where); rm -r *",
    ] {
        assert_has(bash(&world, "alice", command), "only known when it runs");
    }
    assert_eq!(world.read("a.txt"), "the person's\n");

    for command in [
        "cd src && cd \"$(git rev-parse --show-toplevel)\" && git reset -q --hard",
        "root=$(git rev-parse --show-toplevel); git -C \"$root\" checkout -q -- a.txt",
        "cd src && cd - && git checkout -q .",
        "if [ -d src ]; then cd src; fi; git reset -q --hard",
        "for d in */; do cd \"$d\"; ls; cd ..; done; git checkout -q .",
        "pushd src && popd && git restore a.txt",
        "cd \"$(mktemp -d)\" && git init -q && git clean -fd && rm -rf \"$PWD\"",
        "git submodule foreach 'git reset --hard'",
        "cd \"$(sh where)\" && git status",
    ] {
        assert_has(
            bash(&world, "alice", &format!("{command} && echo passed")),
            "passed\n",
        );
    }
}

#[test]
fn a_worktree_is_not_removed_with_uncommitted_files() {
    let world = repository();
    world
        .model
        .calls("delegate", json!({ "task": "add it", "worktree": true }));
    world
        .model
        .runs("echo work > new.py")
        .says("Added.")
        .says("ok");
    world.run(&["--yolo", "--name", "parent"], "go").ok();
    let subagents = text(&worktrees(&world)[0]["path"]).to_owned();
    bash(&world, "parent", "git worktree add -q ../side");
    world.write("../side/notes/mine.txt", "the person's\n");
    world.write("../side/a.txt", "changed\n");

    let removal = format!("git worktree remove --force {subagents}");
    assert_has(
        bash(&world, "parent", &removal),
        "uncommitted files: `new.py`. ",
    );
    for command in [
        "git worktree remove -f side",
        "rm -rf ../side",
        "side=../side; rm -r \"$side\"",
    ] {
        assert_has(
            bash(&world, "parent", command),
            "uncommitted files: `a.txt`, `notes/mine.txt`. ",
        );
    }
    assert!(world.has("../side/notes/mine.txt"));
    bash(&world, "parent", "git worktree add -q ../clean");
    world.write("../clean/built", "ignored\n");
    assert_has(
        bash(&world, "parent", "git worktree remove ../clean"),
        "uncommitted files: `built`. ",
    );
    bash(&world, "parent", "git worktree add -q inner");
    world.write("inner/mine.txt", "the person's\n");
    assert_has(
        bash(&world, "parent", "git worktree remove -f inner"),
        "uncommitted files: `mine.txt`. ",
    );
    bash(&world, "parent", "rm -rf inner");
    world.wstack(&["undo", "--yes", "parent"]);
    assert_eq!(world.read("inner/mine.txt"), "the person's\n");

    let commit = "git -c user.name=T -c user.email=t@example.invalid commit -qm work";
    for command in [
        &format!("cd {subagents} && git add . && {commit}"),
        &removal,
        "rm ../side/notes/mine.txt ../side/a.txt",
        "git worktree remove --force ../side",
    ] {
        assert_has(
            bash(&world, "parent", &format!("{command} && echo passed")),
            "passed\n",
        );
    }
}
