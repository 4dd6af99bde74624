//! Paths that one agent has reserved.

use std::collections::HashMap;

use crate::support::*;

fn two_agents() -> World {
    let world = World::new();
    world.write("src/a.rs", "a\n");
    for name in ["alice", "bob"] {
        world.model.says("Ready.");
        world.run(&["--name", name], "go").ok();
    }
    world
}

fn call(world: &World, agent: &str, tool: &str, input: Value) -> Ran {
    world.wstack(&[
        "tool",
        "call",
        tool,
        "--session",
        agent,
        "--input",
        &input.to_string(),
    ])
}

fn write(world: &World, agent: &str, path: &str) -> Ran {
    call(
        world,
        agent,
        "write",
        json!({ "path": path, "content": agent }),
    )
}

fn claim(world: &World, agent: &str, glob: &str) -> Ran {
    world.wstack(&["lease", "claim", glob, "--session", agent])
}

#[test]
fn anothers_claim_or_write_is_refused_with_the_holder_and_the_expiry() {
    let world = two_agents();
    world.configure(json!({ "features": { "plugins": false } }));
    std::os::unix::fs::symlink("src", world.path("link")).unwrap();
    call(
        &world,
        "alice",
        "lease_claim",
        json!({ "paths": ["src/**"], "reason": "the parser" }),
    )
    .ok();
    world.kill_daemon();

    let mut refusals = vec![
        claim(&world, "bob", "./src/a.rs"),
        claim(&world, "bob", "**/*.rs"),
    ];
    refusals.extend(
        ["src/a.rs", "link/new.rs", "docs/../src/b/c.rs"].map(|path| write(&world, "bob", path)),
    );
    refusals.extend(
        [
            "cd src && sed -i s/a/b/ a.rs",
            "echo >> src/a.rs",
            "rm -r .",
        ]
        .map(|it| call(&world, "bob", "bash", json!({ "command": it }))),
    );
    for ran in refusals {
        let said = ran
            .fails(1, "holds `src/**` (\"the parser\") until ")
            .stderr;
        assert!(
            said.contains("30 min from now") && said.contains("mail alice@"),
            "{said}"
        );
    }

    assert_eq!(world.read("src/a.rs"), "a\n");
    [
        write(&world, "alice", "src/b.rs"),
        write(&world, "bob", "src2/a.rs"),
        call(&world, "bob", "bash", json!({ "command": "cp src/a.rs ." })),
    ]
    .into_iter()
    .for_each(|ran| _ = ran.ok());
}

#[test]
fn a_claim_is_whole_and_only_its_holder_or_a_person_ends_it() {
    let world = two_agents();
    world.write("app/[id]/page.tsx", "");
    claim(&world, "alice", "src").ok();
    claim(&world, "alice", "app/[id]/page.tsx").ok();
    write(&world, "bob", "app/[id]/page.tsx").fails(1, "is taken");
    call(
        &world,
        "bob",
        "lease_claim",
        json!({ "paths": ["docs/**", "src/a.rs"] }),
    )
    .fails(1, "nothing was claimed");
    call(&world, "bob", "lease_release", json!({ "paths": ["src"] })).fails(1, "no such lease");
    world
        .model
        .runs(&format!(
            "{} lease release --session alice",
            world.program.display()
        ))
        .says("ok");
    world.run(&["--yolo", "--session", "bob"], "go").ok();
    assert_has(world.model.last_result(), "only its own leases");
    claim(&world, "bob", "../elsewhere").fails(2, "not in the project");
    claim(&world, "bob", "a}{").fails(2, "is not a glob");
    assert_eq!(
        world
            .wstack(&["lease", "list", "--json"])
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );

    world.wstack(&["lease", "release", "src"]).ok();

    write(&world, "bob", "src/b.rs").ok();
}

#[test]
fn a_lease_expires_and_ends_with_its_session() {
    let world = two_agents();
    world
        .wstack(&[
            "lease",
            "claim",
            "src",
            "--session",
            "alice",
            "--ttl",
            "0.2",
        ])
        .ok();
    eventually("the lease expires", || {
        (write(&world, "bob", "src/b.rs").status == Some(0)).then_some(())
    });

    for ending in [
        &["cancel", "alice"][..],
        &["sessions", "rm", "--yes", "alice"],
    ] {
        claim(&world, "alice", "src").ok();
        world.wstack(ending).ok();
        write(&world, "bob", "src/b.rs").ok();
    }
}

#[test]
fn three_agents_split_a_task_through_mail_and_leases() {
    let world = World::new();
    let mail = |to: &str, kind: &str, body: &str| {
        Reply::call(
            "mail_send",
            json!({ "to": to, "type": kind, "subject": "split", "body": body }),
        )
    };
    let write = |path: &str, by: &str| Reply::call("write", json!({ "path": path, "content": by }));
    let mut steps = HashMap::new();
    world.model.answers_with(move |request| {
        let (name, heard) = (
            request.prompts()[0].to_owned(),
            request.prompts().concat() + &request.results().concat(),
        );
        let (own, other) = if name == "front" {
            ("web", "api")
        } else {
            ("api", "web")
        };
        // Each step, with what the agent must have heard before it.
        let script = match &*name {
            "lead" => vec![
                (
                    vec!["> front here", "> back here"],
                    mail("front", "assign", "take web"),
                ),
                (vec![], mail("back", "assign", "take api")),
                (
                    vec!["> web claimed", "> api claimed"],
                    mail("*", "broadcast", "start"),
                ),
                (
                    vec!["> web done", "> api done"],
                    Reply::text("Both halves are done."),
                ),
            ],
            _ => vec![
                (vec![], mail("lead", "note", &format!("{name} here"))),
                (
                    vec!["> take "],
                    Reply::call("lease_claim", json!({ "paths": [format!("{own}/**")] })),
                ),
                (vec![], mail("lead", "note", &format!("{own} claimed"))),
                (vec!["> start"], write(&format!("{other}/main.txt"), &name)),
                (vec![], write(&format!("{own}/main.txt"), &name)),
                (vec![], mail("lead", "result", &format!("{own} done"))),
                (
                    vec![],
                    Reply::text(&format!("refused: {}", heard.contains("is taken"))),
                ),
            ],
        };
        let step = steps.entry(name.clone()).or_insert(0);
        let (needed, reply) = script[*step].clone();
        if !needed.iter().all(|part| heard.contains(part)) {
            return Reply::call(
                "mail_inbox",
                json!({ "waitMs": 50_000 + request.results().len() }),
            );
        }
        *step += 1;
        reply
    });

    let lead = world.start(&["--name", "lead"], "lead");
    world.model.wait_for_requests(1);
    let workers =
        ["front", "back"].map(|name| world.start(&["--accept-edits", "--name", name], name));

    assert_eq!(workers.map(|it| it.finish().ok()), ["refused: true\n"; 2]);
    assert_eq!(lead.finish().ok(), "Both halves are done.\n");
    assert_eq!(
        [world.read("web/main.txt"), world.read("api/main.txt")],
        ["front", "back"]
    );
}

#[test]
fn git_undo_and_other_checkouts_respect_a_lease_too() {
    let world = two_agents();
    world.write("docs/x.md", "x");
    ["init -q -b main", "add --all", "commit -qm first"]
        .iter()
        .for_each(|arguments| world.git(arguments));
    world
        .model
        .calls("write", json!({ "path": "src/b.rs", "content": "b" }))
        .says("ok");
    world.run(&["--yolo", "--session", "bob"], "go").ok();
    call(
        &world,
        "alice",
        "lease_claim",
        json!({ "paths": ["src", "**/*.md", "new/[id]/a.ts", "api"] }),
    )
    .ok();
    let bash = |command: &str| call(&world, "bob", "bash", json!({ "command": command }));

    for command in [
        "git reset --hard",
        "git clean -fd",
        "cd docs && git stash",
        "rm -r docs",
        "touch 'new/[id]/a.ts'",
    ] {
        bash(command).fails(1, "is taken");
    }
    bash("git stash list && git clean -n && git reset && mkdir -p api tmp && rm -r tmp").ok();
    assert_has(
        format!("{:?}", world.wstack(&["undo", "bob", "--yes"]).exits(1)),
        "alice@",
    );
    world
        .model
        .runs(&format!("echo > {}", world.path("src/b.rs").display()))
        .says("ok");
    world.run(&["--yolo", "--worktree"], "go").ok();

    assert_eq!(world.read("src/b.rs"), "b");
    call(
        &world,
        "alice",
        "lease_release",
        json!({ "paths": ["api"] }),
    )
    .ok();
}

#[test]
fn a_lease_on_a_kind_of_file_covers_ignored_ones_but_not_a_cache() {
    let world = two_agents();
    world.write(".gitignore", "lib/\nnode_modules/\n");
    world.write("pkg/lib/notes.md", "x");
    world.write("node_modules/kit/README.md", "x");
    ["init -q", "add --force pkg", "commit -qm first"]
        .iter()
        .for_each(|arguments| world.git(arguments));
    claim(&world, "alice", "**/*.md").ok();

    call(&world, "bob", "bash", json!({ "command": "rm -r pkg" })).fails(1, "is taken");
    call(
        &world,
        "bob",
        "bash",
        json!({ "command": "rm -r node_modules" }),
    )
    .ok();
}

#[test]
fn a_subagent_that_died_with_the_daemon_holds_nothing() {
    let world = World::new();
    world
        .model
        .calls("delegate", json!({ "task": "work" }))
        .calls("lease_claim", json!({ "paths": ["src"] }))
        .runs(WAIT_FOR_GO);
    let client = world.start(&["--yolo", "--name", "parent"], "go");
    world.pid_in("pid");
    drop(client);
    write(&world, "parent", "src/a.rs").fails(1, "is taken");

    world.kill_daemon();

    write(&world, "parent", "src/a.rs").ok();
}

#[test]
fn the_leases_in_worktrees_are_listed_and_a_person_can_release_them() {
    let world = two_agents();
    for arguments in ["init -q -b main", "add --all", "commit -qm first"] {
        world.git(arguments);
    }
    claim(&world, "alice", "README.md").ok();
    for name in ["api", "web"] {
        let paths = json!({ "paths": ["src/a.rs", format!("{name}.md")] });
        world.model.calls("lease_claim", paths).says("Claimed.");
        world.run(&["--worktree", "--name", name], "go").ok();
    }
    world.wstack(&["daemon", "restart"]).ok();
    let patterns = || {
        let leases = world.wstack(&["lease", "list", "--json"]).json();
        let leases = leases.as_array().unwrap().iter();
        leases
            .map(|lease| text(&lease["pattern"]).to_owned())
            .collect::<Vec<_>>()
    };

    assert_eq!(
        patterns(),
        ["README.md", "src/a.rs", "api.md", "src/a.rs", "web.md"]
    );
    let listed = world.wstack(&["lease"]).ok();
    let row_of = |path| listed.lines().find(|row| row.starts_with(path)).unwrap();
    assert_has(row_of("README.md"), " main ");
    assert_has(row_of("web.md"), " wstack/web-");

    let release = |arguments: &[&str]| world.wstack(&[&["lease", "release"], arguments].concat());
    release(&["src/a.rs"]).fails(2, "add `--session`");
    let by_agent = format!("{} lease release web.md", world.program.display());
    call(&world, "bob", "bash", json!({ "command": by_agent })).fails(1, "no such lease");
    release(&["web.md"]).ok();
    release(&["src/a.rs", "--session", "api"]).ok();
    assert_eq!(patterns(), ["README.md", "api.md", "src/a.rs"]);
    release(&["--session", "web"]).ok();
    assert_eq!(patterns(), ["README.md", "api.md"]);
}
