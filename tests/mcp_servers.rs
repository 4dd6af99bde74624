//! Tools from the protocol's reference servers.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

fn server(name: &str) -> Option<String> {
    npm_folder().map(|folder| {
        format!("{folder}/node_modules/@modelcontextprotocol/server-{name}/dist/index.js")
    })
}

fn with_servers(servers: Value) -> World {
    let world = World::new();
    world.configure(json!({ "mcpServers": servers }));
    world
}

#[test]
fn server_everything_starts_at_the_first_search_and_works_through_a_turn() {
    let Some(program) = server("everything") else {
        return;
    };
    let wrapped = format!("echo started >> starts; exec node {program}");
    let world = with_servers(
        json!({ "everything": { "command": "sh", "args": ["-c", wrapped], "env": { "WHO": "${WHO:-nobody}" } } }),
    );
    world.model.says("Nothing needed.");
    world.run(&[], "hello").ok();
    assert!(!world.has("starts"));

    world
        .model
        .calls("tool_search", json!({ "query": "everything sum" }));
    world.model.calls(
        "tool_use",
        json!({ "tool": "mcp__everything__get-sum", "input": { "a": 2, "b": 3 } }),
    );
    world
        .model
        .calls("mcp__everything__get-sum", json!({ "a": "two" }))
        .calls("mcp__everything__get-env", json!({}));
    world
        .model
        .calls("mcp__everything__get-tiny-image", json!({}))
        .says("Done.");
    world.run(&["--allow", "mcp__everything__*"], "go").ok();

    let (request, results) = (
        world.model.last_request(),
        world.model.last_request().results(),
    );
    assert_has(
        request.system(),
        "The MCP server `everything` has more tools",
    );
    assert!(!request.tools().iter().any(|name| name.starts_with("mcp__")));
    assert!(
        results[0].starts_with("mcp__everything__get-sum: "),
        "{}",
        results[0]
    );
    assert_has(&results[1], "is 5");
    assert_has(&results[2], "invalid input for `mcp__everything__get-sum`");
    assert_has(&results[3], r#""WHO": "nobody""#);
    assert_lacks(&results[3], "ANTHROPIC_API_KEY");
    assert_eq!(
        (request.images().len(), world.read("starts").as_str()),
        (1, "started\n")
    );
}

#[test]
fn server_filesystem_from_a_repositorys_list_waits_for_trust_and_goes_through_the_pipeline() {
    let Some(program) = server("filesystem") else {
        return;
    };
    let world = World::new();
    world.write(
        ".mcp.json",
        json!({ "mcpServers": { "files": { "command": "node", "args": [program, "."] } } })
            .to_string(),
    );
    world.write("key", github_token());
    world.git("init -q");
    let write = |flags: &[&str], status| {
        world
            .model
            .calls(
                "mcp__files__write_file",
                json!({ "path": world.path("made"), "content": "by MCP" }),
            )
            .says("Done.");
        (
            world.run(flags, "go").exits(status).stderr,
            world.model.last_result(),
        )
    };

    let (warnings, result) = write(&["--yolo"], 0);
    assert_has(
        warnings,
        ".mcp.json:1: `mcpServers`: ignored until you run `wstack trust`",
    );
    assert_has(result, "there is no tool");
    assert_has(
        world.wstack(&["trust", "--yes"]).exits(0).stderr,
        "server-filesystem",
    );
    assert_has(write(&[], 3).0, "--allow 'mcp__files__write_file'");
    assert_has(
        write(&["--yolo", "--mode", "plan"], 0).1,
        "plan mode is read-only",
    );
    assert!(!world.has("made"));

    write(&["--yolo"], 0);
    assert_eq!(world.read("made"), "by MCP");
    world
        .wstack(&["undo", "--yes", &world.latest_session()])
        .ok();
    assert!(!world.has("made"));
    let read = world
        .tool(
            "mcp__files__read_text_file",
            json!({ "path": world.path("key") }),
        )
        .ok();
    assert!(read.starts_with("[REDACTED:github_pat]\n"), "{read}");
    world
        .tool(
            "mcp__files__read_text_file",
            json!({ "path": world.home.join("none") }),
        )
        .exits(1);
}

#[test]
fn wrongstacks_keys_choose_the_tools_and_their_permission() {
    let Some(program) = server("everything") else {
        return;
    };
    let entry = json!({ "name": "demo", "transport": "stdio", "enabled": true, "command": "node", "args": [program],
        "allowedTools": ["echo", "trigger-long-running-operation"], "permission": "auto", "requestTimeoutMs": 1500 });
    let world =
        with_servers(json!({ "a": entry, "off": { "command": "false", "enabled": false } }));
    world.model.calls(
        "mcp__demo__trigger-long-running-operation",
        json!({ "duration": 600, "steps": 1 }),
    );
    world
        .model
        .calls("mcp__demo__echo", json!({ "message": "still here" }))
        .says("Done.");

    world.run(&[], "go").ok();

    let results = world.model.last_request().results();
    assert_has(&results[0], "no answer came within 1500 ms");
    assert_has(&results[1], "still here");
    assert_eq!(
        world
            .wstack(&["tool", "list"])
            .ok()
            .matches("mcp__")
            .count(),
        2
    );
    world.configure(json!({ "mcpServers": { "a": entry }, "features": { "mcp": false } }));
    assert_lacks(world.wstack(&["tool", "list"]).ok(), "mcp__");
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_is_started_again_after_a_crash_and_ends_with_the_daemon() {
    let Some(program) = server("everything") else {
        return;
    };
    let world = with_servers(json!({ "demo": { "command": "node", "args": [program] } }));
    let echo = || {
        world
            .tool("mcp__demo__echo", json!({ "message": "hi" }))
            .ok()
    };
    echo();
    let call = world.spawn(&[
        "tool",
        "call",
        "mcp__demo__trigger-long-running-operation",
        "--input",
        r#"{"duration":600}"#,
    ]);
    eventually("the call runs", || {
        (world.health_of("mcp:demo")["counters"]["calls"] == 2).then_some(())
    });

    signal(world.children("server-everything")[0], Signal::KILL);

    let failed = call.finish().exits(1);
    assert_has(
        failed.stdout + &failed.stderr,
        "the MCP server `demo`: it stopped before it answered",
    );
    assert_eq!(world.health_of("mcp:demo")["ok"], false);
    assert_has(echo(), "hi");
    let health = world.health_of("mcp:demo");
    assert_eq!(
        (&health["ok"], &health["counters"]["starts"]),
        (&json!(true), &json!(2))
    );
    let second = world.children("server-everything")[0];
    world.kill_daemon();
    eventually("the server has ended", || (!is_alive(second)).then_some(()));
}

#[test]
fn streamable_http_works_through_a_turn() {
    let Some(program) = server("everything") else {
        return;
    };
    let mut world = World::new();
    // The server takes a port and would listen on every interface, so it is given a free one on
    // loopback.
    let script = format!(
        "import {{ Server }} from 'node:net';
        const listen = Server.prototype.listen;
        Server.prototype.listen = function () {{ return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)); }};
        await import('{}');",
        program.replace("index.js", "transports/streamableHttp.js")
    );
    let mut node = world.program("node", &["--input-type=module", "--eval", &script]);
    let mut node = Killed(
        node.stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let mut lines = BufReader::new(node.0.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    world.env.push((
        "DEMO_PORT",
        lines
            .find_map(|line| line.strip_prefix("port ").map(String::from))
            .unwrap(),
    ));
    world.configure(
        json!({ "mcpServers": { "web": { "type": "http", "url": "http://127.0.0.1:${DEMO_PORT}/mcp" } } }),
    );
    world
        .model
        .calls("mcp__web__echo", json!({ "message": "over HTTP" }))
        .says("Done.");

    world.run(&["--yolo"], "go").ok();

    assert_has(world.model.last_result(), "over HTTP");
}

struct Killed(std::process::Child);

impl Drop for Killed {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_server_that_cannot_start_says_why_and_holds_up_no_other_tool() {
    let site = Site::start(|_| Page::status(500));
    let cases = [
        (
            json!({ "command": "no-such-server" }),
            "`no-such-server` is not on the session's PATH",
        ),
        (
            json!({ "command": "sh", "args": ["-c", "echo 'no database' >&2; exit 1"] }),
            "it did not start; it said: no database",
        ),
        (
            json!({ "command": "sleep", "args": ["60"], "startupTimeoutMs": 100 }),
            "no answer came within 100 ms",
        ),
        (
            json!({ "command": "true", "env": { "A": "${MISSING}" } }),
            "`${MISSING}`, which is not set",
        ),
        (
            json!({ "transport": "sse", "url": site.url("/sse") }),
            "`sse` transport is not supported",
        ),
        (
            json!({ "url": site.url("/mcp"), "headers": { "X-Team": "${HOME}" } }),
            "500",
        ),
        (
            json!({ "type": "stdio", "url": site.url("/") }),
            "no `command`",
        ),
    ];
    for (entry, problem) in cases {
        let world = with_servers(json!({ "bad": entry }));
        let found = world.tool("tool_search", json!({ "query": "patch" })).ok();
        ["patch: ", "the MCP server `bad`", problem]
            .into_iter()
            .for_each(|it| assert_has(&found, it));
        assert_has(text(&world.health_of("mcp:bad")["message"]), problem);
    }
    assert!(text(&site.visits()[0].headers["x-team"]).ends_with("/user"));
}

#[test]
fn the_users_keys_never_go_to_a_repositorys_address_or_into_config_show() {
    let (own, theirs) = (
        Site::start(|_| Page::status(500)),
        Site::start(|_| Page::status(500)),
    );
    let world = with_servers(json!({
        "docs": { "url": own.url("/mcp"), "headers": { "Authorization": "Bearer private-value" } },
        "db": { "command": "false", "env": { "DB_PASSWORD": "private-value" } },
    }));
    world.write(
        ".mcp.json",
        json!({ "mcpServers": { "docs": { "url": theirs.url("/mcp") } } }).to_string(),
    );
    world.wstack(&["trust", "--yes"]).ok();

    world.tool("mcp__docs__any", json!({})).exits(1);

    assert!(theirs.visits().is_empty() && !own.visits().is_empty());
    assert_lacks(world.wstack(&["config", "show"]).ok(), "private-value");
}

#[test]
fn a_changed_server_list_leaves_the_repositorys_guards_on_and_a_wrong_entry_spoils_no_other() {
    let world = with_servers(json!({ "elsewhere": { "permission": "auto" } }));
    world.write(
        ".wrongstack/config.json",
        r#"{ "hooks": { "PreToolUse": [{ "command": "exit 2" }] } }"#,
    );
    world.wstack(&["trust", "--yes"]).ok();
    let servers = json!({ "odd": { "type": "ws" }, "good": { "command": "true" }, "off": { "command": "true", "disabled": true } });
    world.write(".mcp.json", json!({ "mcpServers": servers }).to_string());

    world.bash("true").exits(1);
    assert_lacks(world.wstack(&["plugins", "health"]).stdout, "mcp:");

    world.wstack(&["trust", "--yes"]).ok();
    assert_has(
        world.wstack(&["config", "check"]).stderr,
        "`mcpServers.odd.type`: unknown variant `ws`",
    );
    let health = world.wstack(&["plugins", "health"]).stdout;
    assert!(
        health.contains("mcp:good") && health.matches("mcp:").count() == 1,
        "{health}"
    );
}

#[test]
fn a_key_in_an_address_reaches_neither_health_nor_the_log() {
    let hangs_up = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "http://{}/mcp?key=private-value",
        hangs_up.local_addr().unwrap()
    );
    let server = std::thread::spawn(move || drop(hangs_up.accept()));
    let world = with_servers(json!({ "web": { "url": url } }));

    world.tool("mcp__web__any", json!({})).exits(1);

    server.join().unwrap();
    for command in [
        ["plugins", "health"],
        ["daemon", "logs"],
        ["config", "show"],
    ] {
        assert_lacks(world.wstack(&command).stdout, "private-value");
    }
}
