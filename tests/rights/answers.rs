//! How far each answer to a request reaches, and the requests that only a person can answer.

use super::*;

/// Starts a detached turn, and returns its session once it waits for approval.
fn waiting(world: &World, flags: &[&str], prompt: &str) -> String {
    let session = world.detach(flags, prompt);
    world
        .subscribe(&session)
        .events_until("permission.requested");
    session
}

#[test]
fn an_answer_for_the_session_outlasts_the_daemon_and_reaches_no_other_session() {
    let world = World::new();
    world.model.runs("touch a").runs("touch b").says("ok");
    let session = waiting(&world, &[], "go");

    let ran = world
        .wstack(&["approve", "--this-session", &session])
        .exits(0);
    assert_has(ran.stderr, "Allowed in this session: bash(touch)");
    world.wstack(&["wait", &session]).ok();
    world.kill_daemon();
    results(&world, &["--session", &session], vec![bash("touch c")]);
    let elsewhere = results(&world, &[], vec![bash("touch d")]);

    assert!(world.has("a") && world.has("b") && world.has("c"));
    assert_has(&elsewhere[0], NEEDS_APPROVAL);
    assert_eq!(
        world.wstack(&["permissions", "list", "--json"]).json(),
        json!([])
    );
}

#[test]
fn an_answer_for_the_session_holds_for_its_subagents_whoever_asked() {
    let world = World::new();
    let parent = reply_of([
        bash("touch by-parent"),
        ("delegate", json!({ "task": "child works" })),
        bash("mkdir by-parent-too"),
    ]);
    let child = reply_of([bash("touch by-child"), bash("mkdir by-child-too")]);
    let done = Reply::text("ok");
    script_agents(
        &world,
        [
            ("parent", vec![parent, done.clone()]),
            ("child", vec![child, done]),
        ],
    );

    let mut client = Running::on_terminal(world.turn(&[], "parent"));
    client.wait_for("Allow? [y]es, [a]lways, [t]his session, [n]o and why: ");
    client.type_line("t");
    client.wait_for("bash(mkdir) in this project\r\nAllow?");
    client.type_line("this session");
    client.finish().ok();

    assert!(world.has("by-child") && world.has("by-child-too") && world.has("by-parent-too"));
}

#[test]
fn the_chat_and_top_take_an_answer_for_the_session() {
    let world = World::new();
    world
        .model
        .runs("touch a")
        .runs("touch b")
        .runs("mkdir c")
        .runs("mkdir d")
        .runs("rm a");
    world.model.says("Finished.");
    let chat = world.screen(&[]);

    chat.shows("›");
    chat.enter("work")
        .shows("t  Allow that for this session only");
    chat.enter("t")
        .shows("bash(touch) is allowed in this session.");
    chat.shows("Allow bash mkdir c?");
    let top = world.screen(&["top"]);
    top.shows("t this session");
    top.press("t");
    chat.shows("Allow bash rm a?");
    chat.press("3").shows("❯ n  No");
    chat.enter("").shows("Finished.");

    assert!(world.has("a") && world.has("b") && world.has("d"));
}

#[test]
fn only_a_host_can_be_allowed_everywhere_and_that_is_saved_in_the_users_config() {
    let (world, internet) = addresses::with_internet();
    world.configure("{\n  // mine\n}\n");
    let calls = [addresses::fetch("other", "/one"), bash("touch a")];
    world.model.replies(reply_of(calls)).says("ok");
    let session = world.detach(&[], "go");
    let mut watcher = world.subscribe(&session);

    let request = watcher.events_until("permission.requested").pop().unwrap();
    assert_eq!(request["reason"]["kind"], "host");
    assert_eq!(request["offersEverywhere"], true);
    world.wstack(&["approve", "--everywhere", &session]).ok();
    watcher.events_until("permission.requested");
    let refused = world.wstack(&["approve", "--everywhere", &session]);
    refused.fails(2, "only a request about a host");
    world.wstack(&["deny", &session]).ok();
    world.wstack(&["wait", &session]).ok();

    assert_has(world.read("../home/config.json"), "// mine");
    world.write("../another/file", "");
    let call = addresses::fetch("other", "/two");
    world.model.replies(reply_of([call])).says("ok");
    let mut turn = world.turn(&[], "go");
    Running::start(turn.current_dir(world.path("../another")))
        .finish()
        .ok();
    assert_eq!(internet.visits().len(), 2);
}

#[cfg(target_os = "linux")]
fn outside_sandbox(command: &str) -> (&'static str, Value) {
    (
        "bash",
        json!({ "command": command, "outside_sandbox": true }),
    )
}

#[cfg(target_os = "linux")]
#[test]
fn each_request_to_leave_the_sandbox_says_so_and_no_answer_outlasts_it() {
    const REASON: &str = "this command would run outside the sandbox";
    let world = World::new();
    let calls = ["pwd", "touch a", "touch b"].map(outside_sandbox);
    world.model.replies(reply_of(calls)).says("Finished.");
    let session = waiting(&world, &["--auto"], "go");

    let ran = world
        .wstack(&["approve", "--this-session", &session])
        .exits(0);
    assert_has(ran.stderr, "approved only once");
    let terminal = Running::on_terminal(world.command(&["attach", &session]));
    terminal.wait_for(&format!(
        "touch a\r\n  {REASON}\r\nAllow? [y]es, [n]o and why"
    ));
    world.wstack(&["approve", "--always", &session]).ok();
    terminal.wait_for(&format!(
        "touch b\r\n  {REASON}\r\nAllow? [y]es, [n]o and why"
    ));
    world.screen(&["top"]).shows(REASON);
    let chat = world.screen(&["--session", &session]);
    let shown = chat.shows(&format!("Allow bash touch b? ({REASON})"));
    assert_lacks(shown, "Always allow");
    chat.enter("n").shows("Finished.");

    assert!(world.has("a") && !world.has("b"));
}

#[cfg(target_os = "linux")]
#[test]
fn no_hook_rule_or_flag_answers_for_a_person() {
    let world = World::new();
    let answer = |output: Value| {
        let command = format!("echo '{}'", json!({ "hookSpecificOutput": output }));
        json!([{ "matcher": "", "hooks": [{ "type": "command", "command": command }] }])
    };
    world.configure(json!({ "hooks": {
        "PreToolUse": answer(json!({ "hookEventName": "PreToolUse", "permissionDecision": "allow" })),
        "PermissionRequest": answer(json!({
            "hookEventName": "PermissionRequest",
            "decision": { "behavior": "allow" },
        })),
    } }));
    let protected = ("write", json!({ "path": ".mcp.json", "content": "{}" }));

    for (call, name) in [
        (outside_sandbox("touch a"), "`bash touch a`"),
        (protected, "`write .mcp.json`"),
    ] {
        for flags in [&["--auto", "--allow", "*"][..], &["--yolo", "--sandbox"]] {
            world.model.replies(reply_of([call.clone()])).says("ok");
            let ran = world.run(flags, "go").fails(3, name);
            assert_has(&ran.stderr, "no flag answers for a person");
        }
        world.model.replies(reply_of([call])).says("ok");
        let mut rpc = world.rpc();
        let session = world.create_session(&mut rpc);
        let turn = json!({ "sessionId": session, "prompt": "go", "sandbox": true, "approvalTimeoutMs": 50 });
        rpc.call("turn/start", turn);
        let ran = world.wstack(&["wait", text(&session)]).fails(3, name);
        assert_lacks(ran.stderr, "--yolo");
    }

    assert!(!world.has("a") && !world.has(".mcp.json"));
}
