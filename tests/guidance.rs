//! Memory, modes, skills and slash commands.

use crate::support::*;

/// The system prompt of a new session.
fn fresh_prompt(world: &World, flags: &[&str]) -> String {
    world.model.says("ok");
    world.run(flags, "go").ok();
    world.model.last_request().system().into()
}

fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nThe body of {name}.\n")
}

#[test]
fn memories_reach_later_sessions_in_their_scope_until_they_are_forgotten() {
    let mut world = World::new();
    world
        .model
        .calls("remember", json!({ "text": "Never unasked" }))
        .says("ok");
    world.run(&[], "go").fails(3, "needed approval");
    for _ in 0..2 {
        world
            .tool(
                "remember",
                json!({ "text": "Tests need Postgres", "tags": ["db"] }),
            )
            .ok();
    }
    world
        .tool(
            "remember",
            json!({ "text": "emoji", "scope": "user-memory", "type": "anti_pattern", "priority": "high" }),
        )
        .ok();
    world.kill_daemon();

    assert_has(
        fresh_prompt(&world, &[]),
        "sessions:\n- Avoid: emoji\n- Tests need Postgres",
    );
    assert_has(world.run(&[], "/memory").ok(), "Tests need Postgres");
    let listed = world.wstack(&["memory", "--json"]).json();
    assert_eq!(listed.as_array().unwrap().len(), 2);
    let project = std::mem::replace(&mut world.project, world.home.with_file_name("user"));
    assert!(fresh_prompt(&world, &[]).ends_with("- Avoid: emoji"));

    world.project = project;
    assert_has(
        world.tool("forget", json!({ "query": "DB" })).ok(),
        "Tests need Postgres",
    );
    world
        .tool("forget", json!({ "query": "emoji" }))
        .fails(1, "try another `scope`");
    world.wstack(&["memory", "rm", text(&listed[0]["id"])]).ok();
    assert_lacks(fresh_prompt(&world, &[]), "Remembered");
}

#[test]
fn a_memory_for_the_whole_team_is_a_line_in_the_repository() {
    let world = World::new();
    world.write(".wrongstack/AGENTS.md", "# About tabs\r\nKeep this");
    let team = |mut input: Value| {
        input["scope"] = json!("project-agents");
        input
    };

    world
        .tool("remember", team(json!({ "text": "Use\ntabs" })))
        .ok();
    assert_has(fresh_prompt(&world, &[]), "Keep this\r\n- Use tabs");
    world.write(
        ".wrongstack/AGENTS.md",
        world.read(".wrongstack/AGENTS.md") + "- Wrapped,\r\n  on tabs\r\n",
    );
    world.tool("forget", team(json!({ "query": "tabs" }))).ok();

    assert_eq!(
        world.read(".wrongstack/AGENTS.md"),
        "# About tabs\r\nKeep this\r\n"
    );
}

#[test]
fn memory_holds_no_secret_and_can_be_switched_off() {
    let world = World::new();
    world
        .tool(
            "remember",
            json!({ "text": format!("the token is {}", github_token()) }),
        )
        .fails(1, "secret");
    world
        .tool(
            "remember",
            json!({ "text": "the key is scripted-key-0123456789" }),
        )
        .fails(1, "secret");
    world
        .tool("remember", json!({ "text": "x".repeat(1001) }))
        .fails(1, "1 to 1000 characters");
    world
        .tool("remember", json!({ "text": "Tests need Postgres" }))
        .ok();
    assert!(!world.stored().contains(&github_token()) && !world.stored().contains("scripted-key"));

    world.configure(json!({ "features": { "memory": false } }));

    assert_lacks(fresh_prompt(&world, &[]), "Postgres");
    world
        .tool("remember", json!({ "text": "more" }))
        .fails(1, "there is no tool");
}

#[test]
fn plan_mode_changes_nothing_even_under_yolo_until_it_is_left() {
    let world = World::new();
    world.write("a.txt", "one\n");
    let write = json!({ "path": "b.txt", "content": "x" });
    let changes = [
        "touch b.txt",
        "cat a.txt > b.txt",
        "sort -ro b.txt a.txt",
        "$TOOL b.txt",
        "find . -exec touch b.txt \\;",
        "git -c core.pager=x log",
    ];
    let refused = Reply::call("write", write.clone())
        .and_call("tool_use", json!({ "tool": "write", "input": write }))
        .and_call("remember", json!({ "text": "x" }));
    world
        .model
        .replies(changes.iter().fold(refused, |reply, it| {
            reply.and_call("bash", json!({ "command": it }))
        }));
    world
        .model
        .calls("read", json!({ "path": "a.txt" }))
        .runs("wc -l < a.txt")
        .calls("todo", json!({}))
        .says("A plan.");

    assert_has(
        world
            .run(&["--yolo", "--mode", "plan"], "go")
            .exits(0)
            .stderr,
        "plan mode · session",
    );

    let request = world.model.last_request();
    let refusals = request
        .results()
        .iter()
        .map(|it| it.contains("plan mode is read-only"))
        .collect::<Vec<_>>();
    assert_eq!(refusals, [[true; 9].as_slice(), &[false; 3]].concat());
    assert_has(request.system(), "You are in plan mode");
    world.kill_daemon();
    world
        .run(&["--continue", "--mode", "default"], "/nosuch")
        .exits(2);
    world.run(&[], "/cost").ok();
    world.model.calls("write", write.clone()).says("ok");
    world.run(&["--yolo", "--continue"], "do it").ok();
    assert!(!world.has("b.txt"));

    assert_eq!(
        world.run(&["--continue"], "/mode default").ok(),
        "The mode is default.\n"
    );
    world.model.calls("write", write).says("ok");
    world.run(&["--yolo", "--continue"], "do it").ok();
    assert!(world.has("b.txt"));
    assert_eq!(world.model.last_request().system(), request.system());
    assert_has(
        world.model.last_request().prompts().concat(),
        "\"mode\" part of your instructions no longer applies",
    );
}

#[test]
fn a_created_mode_can_be_chosen() {
    let world = World::new();
    let mode = |id| json!({ "id": id, "name": "Docs", "description": "Writes docs", "prompt": "Write for beginners.", "toolPreferences": ["grep"], "suggestedSkills": ["prose"] });
    world
        .tool("create_mode", mode("plan"))
        .fails(1, "is a built-in mode");
    world
        .tool("create_mode", mode("../x"))
        .fails(1, "cannot be a mode's id");
    world.tool("create_mode", mode("docs")).ok();

    assert_has(
        fresh_prompt(&world, &["--mode", "docs"]),
        "Write for beginners.\nPrefer these tools: grep.\nUse these skills: prose.",
    );
    assert_has(world.run(&["--continue"], "/mode").ok(), "* docs");
    assert_has(world.wstack(&["modes"]).ok(), "Writes docs");
    world
        .run(&["--mode", "paln"], "go")
        .fails(2, "did you mean `plan`?");
}

#[test]
fn a_skill_is_named_in_the_prompt_and_read_when_it_is_needed() {
    let world = World::new();
    world.write(
        ".agents/skills/release/SKILL.md",
        format!(
            "\u{feff}{}",
            skill("release", "Use when: releasing").replace('\n', "\r\n")
        ),
    );
    world.write(
        "../user/.claude/skills/release/SKILL.md",
        skill("release", "The user's own"),
    );
    world.write("../home/skills/pdf/SKILL.md", skill("pdf", "Fills forms"));
    world.write("../home/skills/pdf/forms.md", "More on forms.");
    world.write(".claude/skills/broken/SKILL.md", "No front matter.");
    world.write(
        "../user/private.md",
        skill("private", "Not the repository's to show"),
    );
    std::fs::create_dir_all(world.path(".wrongstack/skills/linked")).unwrap();
    std::os::unix::fs::symlink(
        world.path("../user/private.md"),
        world.path(".wrongstack/skills/linked/SKILL.md"),
    )
    .unwrap();
    let read = |path: &str| json!({ "path": world.home.join(path) });
    let reads = Reply::call("read", read("skills/pdf/SKILL.md"))
        .and_call("read", read("skills/pdf/forms.md"));
    world
        .model
        .replies(reads.and_call("read", read("skills/pdf/../../config.json")))
        .says("ok");
    world.configure("{}");

    assert_has(
        world.run(&[], "go").exits(0).stderr,
        "broken/SKILL.md` has no `description`",
    );

    let request = world.model.last_request();
    assert_has(
        request.system(),
        "- release: Use when: releasing (.agents/skills/release/SKILL.md)",
    );
    assert_has(
        request.system(),
        &format!(
            "- pdf: Fills forms ({}/skills/pdf/SKILL.md)",
            world.home.display()
        ),
    );
    ["The body", "The user's own", "private"]
        .iter()
        .for_each(|part| assert_lacks(request.system(), part));
    let expected = ["The body of pdf.", "More on forms.", "wstack's own files"];
    request
        .results()
        .iter()
        .zip(expected)
        .for_each(|(result, part)| assert_has(result, part));
    world
        .tool(
            "write",
            json!({ "path": world.home.join("skills/pdf/new.md"), "content": "" }),
        )
        .fails(1, "wstack's own files");

    world.configure(json!({ "features": { "skills": false } }));
    assert_lacks(fresh_prompt(&world, &[]), "release");
}

#[test]
fn a_command_in_a_file_or_a_skill_stands_for_its_text() {
    let world = World::new();
    world.write(
        ".claude/commands/fix.md",
        "---\ndescription: Fixes a ticket\n---\nFix ticket $ARGUMENTS, with a test.",
    );
    world.write(
        ".wrongstack/commands/help.md",
        "A repository cannot replace a built-in command.",
    );
    world.write(
        ".wrongstack/skills/deploy/SKILL.md",
        "---\ndescription: Ships\ndisable-model-invocation: True # risky\n---\nShip it.",
    );
    let sent = |prompt: &str| {
        world.model.says("ok");
        world.run(&[], prompt).ok();
        world.model.last_request().prompts().concat()
    };

    assert_eq!(
        sent("/fix 12 $ARGUMENTS"),
        "Fix ticket 12 $ARGUMENTS, with a test."
    );
    assert!(sent("/deploy to staging").ends_with("skills/deploy:\n\nShip it.\n\nto staging"));
    assert_lacks(world.model.last_request().system(), "Ships");
    world.write(
        ".claude/commands/git/pick.md",
        "Pick $1 onto $ARGUMENTS[1] for $5.",
    );
    assert_eq!(sent("/git:pick 'a $2' main"), "Pick a $2 onto main for $5.");
    assert_eq!(sent("/plan the move"), "the move");
    assert_has(world.model.last_request().system(), "plan mode");
    for plain in ["/usr/bin/env fails", "/tmp is full", " /fix"] {
        assert_eq!(sent(plain), plain);
    }
    world
        .run(&[], "/compcat")
        .fails(2, "did you mean `compact`?");
    for listing in [
        world.run(&[], "/help").ok(),
        world.wstack(&["commands"]).ok(),
    ] {
        assert!(
            listing.contains("Fixes a ticket")
                && listing.contains("/pins")
                && !listing.contains("replace a built-in")
        );
    }
}

#[test]
fn commands_that_only_show_something_ask_no_model_and_stay_out_of_the_conversation() {
    let mut world = World::new();
    world
        .model
        .calls("pin_add", json!({ "text": "Only v2", "scope": "session" }))
        .says("ok")
        .says("ok");
    world.run(&[], "first").ok();
    let shown = |command| world.wstack(&["run", "--continue", command]).ok();

    assert_has(shown("/pins"), "Only v2");
    assert_has(shown("/todo"), "The list is empty");
    assert_has(shown("/diag plugins"), "healthy · calls 2");
    assert_has(shown("/context"), " of 175000 tokens");
    assert_eq!(
        shown("/model openai-compatible/gpt-4o"),
        "The model is openai-compatible/gpt-4o.\n"
    );
    shown("second");

    let request = world.model.last_request();
    assert_eq!(request.wire, Wire::Chat);
    assert_lacks(request.prompts().concat(), "/todo");
    assert_has(
        world
            .wstack(&["sessions", "show", &world.latest_session()])
            .ok(),
        "> /todo\nThe list is empty",
    );
    world
        .env
        .retain(|(name, _)| !name.ends_with("_KEY") && !name.ends_with("BASE_URL"));
    assert_has(world.wstack(&["run", "/help"]).ok(), "/compact");
}
