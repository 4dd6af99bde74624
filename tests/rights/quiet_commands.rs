//! A command that only reads, and only in the project, needs no approval.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

const TABLE: &str = include_str!("quiet_commands.txt");
const SECRET: &str = "plum-harbor";
const PLAN: &[&str] = &["--mode", "plan"];

/// Returns a repository with links that leave it, and a program called `ls` that leaves a trace.
fn project() -> World {
    let world = World::new();
    world.configure(json!({ "plugins": { "loop-breaker": false } }));
    world.write("a.txt", "one\ntwo\n");
    world.write("with space.txt", "spaced\n");
    world.write("src/lib.rs", "fn one() {} // note\n");
    world.write("src/deep/empty", "");
    world.write("options/-omade", "");
    world.write("../outside/secret", SECRET);
    world.write("../user/secret", SECRET);
    write_tracing_program(&world, "ls");
    for (link, target) in [
        ("inner", "a.txt"),
        ("deep-link", "src/deep"),
        ("out", "../outside/secret"),
        ("outdir", "../outside"),
    ] {
        symlink(target, world.path(link)).unwrap();
    }
    world.git("init -q");
    world.git("add .");
    world.git("commit -q -m start");
    world.git("branch other");
    Running::start(&mut world.program("mkfifo", &["pipe"]))
        .finish()
        .ok();
    world
}

fn write_tracing_program(world: &World, name: &str) {
    let trace = world.path("made");
    world.write(name, format!("#!/bin/sh\ntouch {}\n", trace.display()));
    std::fs::set_permissions(world.path(name), PermissionsExt::from_mode(0o755)).unwrap();
}

/// Returns the commands under a heading of the table.
fn listed(heading: &str, world: &World) -> Vec<String> {
    let outside = world.project.with_file_name("outside");
    let lines = TABLE.lines().skip_while(|line| *line != heading).skip(1);
    lines
        .take_while(|line| *line != "[asks]")
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.replace("PROJECT", &world.project.to_string_lossy()))
        .map(|line| line.replace("OUTSIDE", &outside.to_string_lossy()))
        .collect()
}

fn has_run(result: &str) -> bool {
    !asks(result) && !result.contains("is read-only") && !result.contains("blocked by")
}

fn asks(result: &str) -> bool {
    result.contains(NEEDS_APPROVAL)
}

#[test]
fn what_only_reads_the_project_runs_unasked_in_every_mode() {
    let world = project();
    let commands = listed("[runs]", &world);
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();

    for flags in [&[], &["--accept-edits"][..], PLAN] {
        assert_each(&world, flags, &commands, has_run);
    }

    let exec = (
        "exec",
        json!({ "command": "cat", "args": ["lib.rs"], "cwd": "src" }),
    );
    let told = results(&world, PLAN, vec![bash("nl -w1 a.txt | sed -n 2p"), exec]);
    assert_eq!(told, ["2\ttwo\n", "fn one() {} // note\n"]);
    assert!(!world.has("made"));
}

#[test]
fn no_form_that_writes_runs_something_or_reads_elsewhere_does() {
    let world = project();
    let commands = listed("[asks]", &world);
    let commands: Vec<_> = commands.iter().map(String::as_str).collect();

    for flags in [&[], &["--accept-edits"][..], PLAN] {
        assert_each(&world, flags, &commands, |result| !has_run(result));
    }

    assert!(!world.has("made"));
    assert_eq!(world.read("a.txt"), "one\ntwo\n");
    assert_lacks(world.stored(), SECRET);
}

#[test]
fn a_program_that_the_path_finds_in_the_project_asks() {
    for entry in [".", "", "PROJECT", "PROJECT/../linked"] {
        let mut world = project();
        symlink(&world.project, world.path("../linked")).unwrap();
        let entry = entry.replace("PROJECT", &world.project.to_string_lossy());
        let path = format!("{entry}:{}", std::env::var("PATH").unwrap());
        world.env.push(("PATH", path));

        let told = results(&world, &[], vec![bash("ls"), bash("cat a.txt")]);

        assert_has(&told[0], NEEDS_APPROVAL);
        assert_eq!(told[1], "one\ntwo\n");
        assert!(!world.has("made"));
    }
}

#[test]
fn git_asks_while_an_untrusted_repository_names_a_program() {
    let world = project();
    let looks = ["git status", "git diff", "git log -p"];
    for key in [
        "core.fsmonitor",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "gpg.program",
        "remote.x.uploadpack",
    ] {
        world.git(&format!("config {key} ./ls"));
        assert_each(&world, &[], &looks, asks);
        world.git(&format!("config --unset {key}"));
    }
    world.write("included", "[core]\nfsmonitor = ./ls\n");
    world.git("config include.path ../included");
    assert_each(&world, &[], &looks, asks);
    world.git("config --unset include.path");
    assert_each(&world, &[], &looks, has_run);

    write_tracing_program(&world, ".git/hooks/post-index-change");
    assert_each(&world, &[], &looks, asks);
    assert!(!world.has("made"));

    world.wstack(&["trust", "--yes"]).ok();
    assert_each(&world, &[], &looks, has_run);
}

#[test]
fn git_asks_where_a_repository_inside_the_project_names_a_program() {
    let world = project();
    world.git("init -q sub");
    world.git("-C sub commit -q --allow-empty -m start");
    world.git("update-index --add sub");
    let looks = ["git status", "git -C sub status", "cd sub && git log"];
    assert_each(&world, &[], &looks, has_run);

    world.git("-C sub config core.fsmonitor ../ls");
    assert_each(&world, &[], &looks, asks);

    // Trust is for the project's own repository, and not for one that an edit has made.
    world.git("rm -q -f --cached sub");
    world.git("init -q --bare bare");
    world.git("init -q ../outside");
    world.write("away/.git", "gitdir: ../../outside/.git");
    world.wstack(&["trust", "--yes"]).ok();
    let looks = ["git -C sub status", "cd bare && git log", "git -C away log"];
    assert_each(&world, &[], &looks, asks);
}

#[test]
fn deny_rules_still_hold() {
    let world = project();
    world.write(".env", SECRET);
    for rule in ["read(.env)", "bash(git log)", "bash(head a.txt)"] {
        world.wstack(&["permissions", "deny", rule]).ok();
    }

    let denied = [
        "cat .env",
        "sed -n p .env",
        "grep -r plum .",
        "git log",
        "head a.txt",
    ];
    assert_each(&world, &[], &denied, |result| result.contains("the rule"));
    let doubtful = ["grep -rc plum .", "wc .env", "md5sum .env", "head a.tx*"];
    assert_each(&world, &[], &doubtful, asks);
    assert_each(&world, &[], &["cat a.txt", "grep -r one src"], |result| {
        result.contains("one")
    });
}

#[test]
fn nothing_runs_unasked_in_a_project_that_holds_the_wstack_home() {
    let world = World::new();
    world.model.runs("grep -r session .").says("ok");

    let mut turn = world.turn(&[], "go");
    Running::start(turn.current_dir(world.path("..")))
        .finish()
        .exits(3);

    assert_has(world.model.last_result(), NEEDS_APPROVAL);
}

#[test]
fn the_parts_of_a_pipeline_that_only_read_need_no_rule() {
    let world = project();
    let allowed = ["--allow", "bash(touch)"];

    let commands = [
        "cd src && touch new 2>&1 | tail -5",
        "touch new && git status -s | wc -l",
    ];
    assert_each(&world, &allowed, &commands, has_run);
    assert_each(&world, &allowed, &["touch new | cat - out"], asks);
    world.model.runs("mkdir x | head -3").says("ok");
    let ran = world.run(&[], "go").exits(3);
    assert_has(ran.stderr, "pass `--auto` or `--allow 'bash(mkdir)'`");
}

#[test]
fn arithmetic_in_disguise_asks() {
    let world = project();
    let disguises = [
        "(\\\n( echo '$(touch made)' ))",
        "[[ 'a[$(touch made)]' -eq 0 ]]",
    ];
    for command in disguises {
        world.model.runs(command).says("done");
        world.run(&["--allow", "bash(test $)"], "look").exits(3);
    }
    assert!(!world.has("made"));
}

#[test]
fn git_asks_where_it_would_read_another_repository_or_folder() {
    let set_ups = [
        "mkdir -p bare/objects bare/refs && ln -s refs/heads/none bare/HEAD && cd bare",
        "git config lfs.extension.own.clean true",
        "git add src && mv src ../moved && ln -s ../moved src",
        "git init -q ../other && rm -rf .git && echo gitdir: ../other/.git > .git",
    ];
    for set_up in set_ups {
        let world = project();
        Running::start(&mut world.program("sh", &["-c", set_up]))
            .finish()
            .ok();
        let folder = if world.has("bare") { "bare" } else { "." };
        world.model.runs(&format!("git -C {folder} status"));
        world.model.says("done");
        world.run(&[], "look").exits(3);
    }
}
