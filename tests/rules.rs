//! Allow and deny rules, and the limits on what an agent can reach.

use crate::support::*;

/// Has the model make the calls, and says of each whether it `ran`, would have `asked`, or was
/// `denied`.
fn verdicts(world: &World, flags: &[&str], calls: Vec<(&str, Value)>) -> Vec<&'static str> {
    world
        .model
        .replies(
            calls
                .into_iter()
                .fold(Reply::default(), |reply, (name, input)| {
                    reply.and_call(name, input)
                }),
        )
        .says("ok");
    let events = world.run(&[flags, &["--json"]].concat(), "go").events();
    let verdict = |result: &&Value| match of_type(&events, "tool.started")
        .iter()
        .any(|it| it["callId"] == result["callId"])
    {
        true => "ran",
        false if text(&result["content"]).contains("needs approval") => "asked",
        false => "denied",
    };
    of_type(&events, "tool.result")
        .iter()
        .map(verdict)
        .collect()
}

#[track_caller]
fn assert_commands(world: &World, flags: &[&str], expected: &str, commands: &[&str]) {
    let verdicts = verdicts(
        world,
        flags,
        commands
            .iter()
            .map(|it| ("bash", json!({ "command": it })))
            .collect(),
    );
    let expected: Vec<_> = commands.iter().map(|command| (command, expected)).collect();
    assert_eq!(commands.iter().zip(verdicts).collect::<Vec<_>>(), expected);
}

#[test]
fn a_deny_rule_holds_however_the_command_is_spelt() {
    let world = World::new();
    world
        .configure(json!({ "permissions": { "bash": { "deny": ["git push", " rm\u{a0}-rf "] } } }));

    let denied = [
        "git -C repo push",
        "cd repo && git push",
        "X=1 git push",
        "timeout 9 git push",
        "/usr/bin/git --no-pager -c a=b push origin main",
        "echo \"$(sh -c 'git push')\"",
        "echo push | xargs git",
        "echo 'git push' | sh",
        "$GIT push",
        "git $WHAT",
        "rm -f -r nothing",
    ];
    assert_commands(&world, &["--yolo"], "denied", &denied);
    let heredoc = "git commit -m \"$(cat <<'EOF'\ndocs: git push\nEOF\n)\"";
    let fine = [
        "git commit -m \"docs: why git push; matters\"",
        heredoc,
        "git stash push",
        "git log $RANGE",
        "rm -f nothing",
    ];
    assert_commands(&world, &["--yolo"], "ran", &fine);
    assert_commands(&world, &[], "asked", &["$GIT push"]);
}

#[test]
fn an_allow_rule_covers_only_what_it_names() {
    let (world, flags) = (
        World::new(),
        [
            "--allow",
            "bash(git status)",
            "--allow",
            "bash(cat:*)",
            "--allow",
            "write(out/**)",
        ],
    );

    let covered = [
        "git status -s 2>/dev/null",
        "cd . && timeout 9 git status | cat",
        "git status > out/log",
        "cat *.txt",
    ];
    assert_commands(&world, &flags, "ran", &covered);
    let not_covered = [
        "git status && touch x",
        "git status $(touch x)",
        "git status > log",
        "git statusx",
        "git -c core.pager=x status",
        "GIT_DIR=x git status",
        "PATH=.; git status",
        "./git status",
        "sudo git status",
        "git status $X",
        "git status 'unclosed",
        "cd .. && git status",
        "cat ../user/private",
        "cat ~/priv*",
        "OUT=build touch x",
    ];
    world.write("../user/private", "");
    world
        .wstack(&["permissions", "allow", "bash(OUT=build)"])
        .ok();
    assert_commands(&world, &flags, "asked", &not_covered);
    world
        .run(&["--allow", "bash(oops"], "go")
        .fails(2, "is not a rule");
}

#[test]
fn a_denied_path_is_safe_from_wildcards_and_from_removing_its_parent() {
    let world = World::new();
    ["src/gen/a.rs", "src/b.rs", "build/c"]
        .iter()
        .for_each(|name| world.write(name, ""));
    world.configure(
        json!({ "permissions": { "write": { "deny": ["src/gen/**"] }, "bash": { "deny": ["rm -rf /"] } } }),
    );

    let denied = [
        "sed -i s/a/b/ src/*/*.rs",
        "rm -r src",
        "mv src old",
        "cp src/b.rs src/gen",
    ];
    assert_commands(&world, &["--yolo"], "denied", &denied);
    let piped_heredoc = "cat <<'EOF' 2>&1 | tail -1\nit's text\nEOF";
    let fine = [
        "cp build/c src",
        "rm -rf build/*",
        "$HOME/bin/tool",
        "time (echo a)",
        piped_heredoc,
    ];
    assert_commands(&world, &["--yolo"], "ran", &fine);
}

#[test]
fn accept_edits_covers_files_but_not_commands_or_git_hooks() {
    let write = |path: &str| json!({ "path": path, "content": "" });
    let calls = vec![
        ("write", write("a")),
        ("tool_use", json!({ "tool": "write", "input": write("b") })),
        ("write", write(".git/hooks/pre-commit")),
        (
            "tool_use",
            json!({ "tool": "bash", "input": { "command": "touch x" } }),
        ),
    ];

    let world = World::new();
    world.configure(json!({ "plugins": { "path-guard": false } }));

    assert_eq!(
        verdicts(&world, &["--accept-edits"], calls),
        ["ran", "ran", "asked", "asked"]
    );
}

#[test]
fn no_line_of_a_denied_file_comes_back() {
    let world = World::new();
    world.write("app/.env", "PASSWORD=opensesame\n");
    world.write("notes", "PASSWORD is in .env\n");
    std::os::unix::fs::symlink("app/.env", world.path("alias")).unwrap();
    world.wstack(&["permissions", "deny", "read(.env)"]).ok();

    assert_eq!(
        world.tool("grep", json!({ "pattern": "PASSWORD" })).ok(),
        "notes:1:PASSWORD is in .env\n[files not searched because a rule denies reading them: 1]\n"
    );
    world
        .tool("read", json!({ "path": "alias" }))
        .fails(1, "denied by the rule `read(.env)`");
    world
        .tool(
            "tool_use",
            json!({ "tool": "read", "input": { "path": "app/.env" } }),
        )
        .fails(1, "denied by the rule");
    world
        .tool(
            "edit",
            json!({ "path": "app/.env", "old_string": "PASSWORD=open ", "new_string": "" }),
        )
        .fails(1, "denied");
    world
        .bash("cd app && cat .env")
        .fails(1, "denied by the rule");
    assert_lacks(world.stored(), "opensesame");
}

#[test]
fn file_tools_stay_in_the_project_until_the_user_allows_more() {
    let world = World::new();
    world.write("../user/notes", "outside");
    std::os::unix::fs::symlink(world.path("../user/new"), world.path("dangling")).unwrap();
    let calls = || {
        let read = |path: &str| ("read", json!({ "path": path }));
        vec![
            read("~/notes"),
            read("missing/../../user/notes"),
            ("write", json!({ "path": "dangling", "content": "" })),
        ]
    };

    assert_eq!(verdicts(&world, &["--yolo"], calls()), ["denied"; 3]);
    assert_eq!(
        verdicts(
            &world,
            &["--allow", "read(~/**)", "--allow", "write(**)"],
            calls()
        ),
        ["ran", "ran", "denied"]
    );
    world.configure(json!({ "tools": { "restrictToProjectRoot": false } }));
    assert_eq!(verdicts(&world, &["--accept-edits"], calls()), ["asked"; 3]);
    assert_eq!(verdicts(&world, &["--yolo"], calls()), ["ran"; 3]);
    assert_commands(
        &world,
        &["--yolo"],
        "denied",
        &["echo '{}' > ../home/config.json"],
    );
}

#[test]
fn an_agents_own_wstack_cannot_gain_rights() {
    let world = World::new();
    let wstack = world.program.display().to_string();
    let attempts = [
        "plugins disable secret-scanner",
        "approve $WSTACK_SESSION_ID",
        "trust --yes",
        "config set yolo true",
        "permissions allow bash",
        "run --yolo hi",
        "daemon stop",
    ];

    for attempt in attempts {
        world
            .bash(&format!("{wstack} {attempt}"))
            .fails(1, "a process that an agent started may not");
    }
    world
        .bash(&format!("env -u WSTACK_SESSION_ID {wstack} trust --yes"))
        .fails(1, "may not use `trust/set`");
    assert_has(
        world.bash(&format!("{wstack} plugins list")).ok(),
        "secret-scanner",
    );

    let write = format!(r#"{wstack} tool call write --input '{{"path":"x","content":""}}'"#);
    world.model.runs(&write).says("ok");
    world
        .run(&["--allow", &format!("bash({wstack})")], "go")
        .ok();
    assert_has(world.model.last_result(), "needs approval");
    assert!(!world.has("x"));
}
