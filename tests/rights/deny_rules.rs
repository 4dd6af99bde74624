//! Deny rules hold through aliases, wrappers, git's history and searches.

use super::*;

const SECRET: &str = "opensesame";

fn denying(permissions: Value) -> World {
    let world = World::new();
    world.configure(
        json!({ "permissions": permissions, "plugins": { "path-guard": false, "loop-breaker": false } }),
    );
    for command in [
        "init -q -b work",
        "config user.name Test",
        "config user.email test@example.invalid",
    ] {
        world.git(command);
    }
    world
}

/// `conf/key.txt` is denied. It changed in the second of three commits, and has changed again
/// since.
fn with_denied_file_in_history() -> World {
    let world = denying(json!({ "read": { "deny": ["conf/key.txt"] } }));
    for (file, content) in [
        ("src/a.txt", "word one\n"),
        ("conf/key.txt", "word opensesame\n"),
        ("src/a.txt", "word two\n"),
    ] {
        world.write(file, content);
        world.git("add .");
        world.git("commit -qm change");
    }
    world.write("conf/key.txt", "word opensesame again\n");
    world.write("src/a.txt", "word three\n");
    world
}

fn is_denied(result: &str) -> bool {
    result.starts_with("denied by the rule")
}

fn is_refused(result: &str) -> bool {
    is_denied(result) || result.starts_with("cannot check")
}

#[test]
fn a_leading_slash_also_means_the_projects_root() {
    let world =
        denying(json!({ "read": { "deny": ["/.env"] }, "write": { "deny": ["/gen/*.rs"] } }));
    for file in [".env", "app/.env", "gen/a.rs"] {
        world.write(file, "word\n");
    }

    world
        .tool("read", json!({ "path": ".env" }))
        .fails(1, "denied by the rule `read(/.env)`");
    world.tool("read", json!({ "path": "app/.env" })).ok();
    assert_has(
        world.tool("grep", json!({ "pattern": "word" })).ok(),
        "a rule denies reading them: 1",
    );
    assert_each(
        &world,
        &["--yolo"],
        &["cd app && cat ../.env", "touch gen/b.rs", "rm -r gen"],
        is_denied,
    );
}

#[test]
fn a_pattern_holds_when_it_leads_through_a_link_or_a_parent() {
    let world = World::new();
    world.write("../user/dotfiles/aws/config", SECRET);
    world.write("../sibling/key", SECRET);
    world.write("../absolute/key", SECRET);
    std::os::unix::fs::symlink("dotfiles/aws", world.path("../user/.aws")).unwrap();
    let absolute = format!("/{}", world.project.with_file_name("absolute").display());
    world.configure(
        json!({ "permissions": { "read": { "deny": ["~/.aws", "../sibling", absolute] } } }),
    );

    assert_each(
        &world,
        &["--yolo"],
        &[
            "cat ~/.aws/config",
            "cat ../sibling/key",
            "cat ../absolute/key",
        ],
        is_denied,
    );
}

#[test]
fn a_denied_command_is_denied_through_a_git_alias() {
    let world = denying(json!({ "bash": { "deny": ["git push"] } }));
    world.write(
        "../user/.gitconfig",
        "[alias]\np = push\nup = p origin\nship = !git status && git push\nst = status\nping = pong\npong = ping\n\
         via = \"!f() { git \\\"$@\\\"; }; f\"\n",
    );

    let denied = [
        "git p",
        "git -C . up work",
        "git ship",
        "timeout 9 git p",
        "git -c alias.send=push send",
        "git config alias.send push && git send",
    ];
    assert_each(&world, &["--yolo"], &denied, is_denied);
    let unknown = [
        "git via push",
        "git ping",
        "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=alias.st GIT_CONFIG_VALUE_0=push git st",
        "printf '[alias]\\nsend = push' >> .git/config; git send",
    ];
    assert_each(&world, &["--yolo"], &unknown, is_refused);
    world
        .tool("exec", json!({ "command": "git", "args": ["p"] }))
        .fails(1, "denied by the rule");
    assert_each(&world, &["--allow", "bash(git)"], &["git p"], is_denied);
    assert_each(
        &world,
        &["--allow", "bash(git st)"],
        &["git st"],
        |result| result.contains("No commits yet"),
    );
    assert_each(&world, &["--yolo"], &["git count-objects"], |result| {
        result.contains("0 objects")
    });
}

#[test]
fn a_guard_sees_through_a_git_alias() {
    let world = World::new();
    world.write("Cargo.lock", "");
    world.git("init -q");
    world.git("config alias.drop rm");

    world
        .bash("git drop Cargo.lock")
        .fails(1, "blocked by path-guard");
}

#[test]
fn a_denied_command_is_denied_through_any_wrapper() {
    let world = denying(json!({ "bash": { "deny": ["git push", "curl"] } }));

    let denied = [
        "flock x git push",
        "flock -w 5 x -c 'git push'",
        "flock x curl",
        "watch -n 1 'git push'",
        "strace -o log taskset 1 curl",
        "script -qc 'git push' /dev/null",
        "uv run --with a curl",
        "npx -c 'git push'",
        "bundle exec curl",
        "git submodule foreach --recursive 'git push'",
        "git rebase -x 'git push' main",
        "git bisect run curl",
        "/usr/lib/git-core/git-push",
        "alias p='git push'",
        "./retry.sh --times 3 git push origin",
    ];
    assert_each(&world, &["--yolo"], &denied, is_denied);
    let harmless = [
        "flock x true",
        "echo git push",
        "timeout 9 echo git push",
        "false install curl",
        "which curl",
    ];
    assert_each(&world, &["--yolo"], &harmless, |result| !is_refused(result));
    let as_before = ["--allow", "bash(flock x true)"];
    assert_each(&world, &as_before, &["flock x true"], |result| {
        !result.contains(NEEDS_APPROVAL)
    });
}

#[test]
fn git_does_not_show_a_denied_file() {
    let world = with_denied_file_in_history();
    world.git("config alias.s show");
    let blob = Running::start(&mut world.program("git", &["rev-parse", "HEAD:conf/key.txt"]))
        .finish()
        .ok();
    let by_id = format!("git cat-file -p {}", blob.trim());

    let denied = [
        "git show HEAD:conf/key.txt",
        "git s HEAD~1:conf/key.txt",
        "cd conf && git show HEAD:./key.txt",
        "git -C src show :0:conf/key.txt",
        "git cat-file blob HEAD:conf/key.txt",
        &by_id,
        "echo HEAD:conf/key.txt | git cat-file --batch",
        "git show HEAD~1",
        "git show HEAD:src/a.txt HEAD~1",
        "git diff",
        "git diff --stat -p",
        "git diff -- 'conf/*'",
        "cd src && git diff HEAD~2 HEAD",
        "git diff $(git rev-parse HEAD)",
        "git diff --no-index /dev/null conf/key.txt",
        "git add . && git diff --cached",
        "git log -p",
        "git log -p -n 2",
        "git log -L 1,1:conf/key.txt",
        "git diff-tree -p HEAD~1",
        "git format-patch --stdout HEAD~2",
        "git status -vv",
        "git grep -n word",
        "git grep -e word HEAD -- conf",
        "git blame conf/key.txt",
        "git archive HEAD",
    ];
    assert_each(&world, &["--yolo"], &denied, is_denied);
    world.git("stash -q");
    assert_each(
        &world,
        &["--yolo"],
        &["git stash show -p", "git stash list -p"],
        is_denied,
    );
    assert_lacks(world.stored(), SECRET);
}

#[test]
fn git_shows_everything_else() {
    let world = with_denied_file_in_history();

    let harmless = [
        "git status",
        "git log --stat",
        "git diff --stat",
        "git diff --cached",
        "git diff src",
        "git diff -- ':(top,exclude)conf/key.txt'",
        "git show",
        "git show --stat HEAD~1",
        "git show HEAD:src/a.txt",
        "git show HEAD:conf",
        "git log -p -1",
        "git log -p -- src",
        "git format-patch --stdout -1",
        "git grep -n word -- src",
        "git grep -l word",
        "git blame src/a.txt",
    ];
    assert_each(&world, &["--yolo"], &harmless, |result| {
        !is_refused(result) && !result.contains("[exit status")
    });
    assert_lacks(world.stored(), SECRET);
}

#[test]
fn searches_archives_and_copies_do_not_reach_a_denied_file() {
    let world = denying(json!({ "read": { "deny": [".env", "conf/key.txt"] } }));
    world.write("app/.env", format!("word {SECRET}\n"));
    world.write("conf/key.txt", format!("word {SECRET}\n"));
    world.write("app/main.rs", "word .env\n");
    world.write("src/lib.rs", "word\n");
    world.write(".gitignore", ".env\nconf\n");
    world.git("add .");

    let denied = [
        "grep -r word .",
        "grep -rn word",
        "grep -R --include='.*' word app",
        "grep -eword app/.env",
        "grep -f app/.env src/lib.rs",
        "rg --hidden --no-ignore word",
        "rg -uu word app",
        "diff -r app src",
        "find . -type f -exec cat {} +",
        "find app | xargs grep word",
        "f=app/.env; cat $f",
        "for f in app/.e*; do head \"$f\"; done",
        "tar cf - app",
        "tar -C app -cf - .",
        "cp -r conf copy",
        "mv app/.env plain",
        "ln -s app/.env link && cat link",
        "dd if=app/.env",
        "hexdump -C app/.env",
        "python3 -c 'print(open(\"app/.env\").read())'",
        "git grep --no-index word",
        "git add -f app/.env && git diff --cached",
    ];
    assert_each(&world, &["--yolo"], &denied, is_denied);
    let harmless = [
        "grep -r word src",
        "grep -r --include='*.rs' word .",
        "grep -r --exclude=.env --exclude-dir=conf word .",
        "grep -rl word .",
        "grep .env app/main.rs",
        "echo word | grep word",
        "rg word",
        "echo word | rg -uu word",
        "find . -name '*.rs' -exec cat {} +",
        "ls -a app; test -f app/.env",
        "tar cf /dev/null --exclude=.env app",
        "cp -r app backup",
        "python3 -c 'import os; os.environ'",
        "git diff --cached",
        "git grep word",
    ];
    assert_each(&world, &["--yolo"], &harmless, |result| !is_refused(result));
    assert_lacks(world.model.last_request().results().concat(), SECRET);
}

#[test]
fn a_plugin_does_not_run_a_denied_program_after_an_edit() {
    use std::os::unix::fs::PermissionsExt;

    let world = World::new();
    world.configure(json!({ "plugins": { "format-on-save": true } }));
    world.write("package.json", r#"{"devDependencies": {"prettier": "3"}}"#);
    world.write("node_modules/.bin/prettier", "#!/bin/sh\ntouch ran; cat\n");
    std::fs::set_permissions(
        world.path("node_modules/.bin/prettier"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    world.wstack(&["trust", "--yes"]).ok();
    let write = |path: &str| {
        world
            .tool("write", json!({ "path": path, "content": "a;\n" }))
            .exits(0)
            .stdout
    };
    write("a.js");
    std::fs::remove_file(world.path("ran")).unwrap();

    world
        .wstack(&["permissions", "deny", "bash(prettier)"])
        .ok();

    assert_has(write("b.js"), "denied by the rule `bash(prettier)`");
    assert!(!world.has("ran"));
}

#[test]
fn a_saved_deny_rule_holds_in_the_subfolders_of_a_folder_without_git() {
    let world = World::new();
    for file in ["conf/prod.json", "conf/dev.json", "conf/conf/prod.json"] {
        world.write(file, "word\n");
    }
    let below = |arguments: &[&str]| {
        Running::start(world.command(arguments).current_dir(world.path("conf"))).finish()
    };
    let cat = |file: &str| {
        world.model.runs(&format!("cat {file}")).says("ok");
        Running::start(
            world
                .turn(&["--yolo"], "go")
                .current_dir(world.path("conf")),
        )
        .finish()
        .ok();
        world.model.last_result()
    };
    assert_eq!(cat("prod.json"), "word\n");

    world
        .wstack(&["permissions", "deny", "read(conf/prod.json)"])
        .ok();
    world.wstack(&["permissions", "allow", "bash(touch)"]).ok();

    assert!(is_denied(&cat("prod.json")));
    assert_eq!(cat("dev.json conf/prod.json"), "word\nword\n");
    let listed = below(&["permissions", "list"]).ok();
    assert_has(&listed, "read(conf/prod.json)");
    assert_lacks(&listed, "bash(touch)");
    world
        .wstack(&["permissions", "rm", "read(conf/prod.json)"])
        .ok();
    assert_eq!(cat("prod.json"), "word\n");
}
