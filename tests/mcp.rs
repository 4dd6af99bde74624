//! `wstack mcp serve`, driven by the protocol's official TypeScript client.

use crate::support::*;

struct Guest(Peer);

impl Guest {
    fn join(world: &World, flags: &[&str]) -> Option<Self> {
        let arguments = [&["mcp", "serve"], flags].concat();
        let mut peer = Peer::official_client(world, include_str!("clients/mcp.mjs"), &arguments)?;
        assert_has(
            text(&peer.call("instructions", json!({}))["result"]),
            "Your address is ",
        );
        Some(Self(peer))
    }

    #[track_caller]
    fn outcome(&mut self, name: &str, arguments: Value, is_error: bool) -> String {
        let response = self
            .0
            .call("call", json!({ "name": name, "arguments": arguments }));
        assert_eq!(response["result"]["isError"], is_error, "{response}");
        response["result"]["content"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["text"]))
            .collect()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> String {
        self.outcome(name, arguments, false)
    }

    fn leave(mut self) {
        self.0.close_input();
        assert_eq!(self.0.exit_status(), Some(0));
    }
}

fn mail_to(world: &World, name: &str, body: &str) -> Ran {
    world
        .wstack(&["mail", "send", "--to", name, "--subject", "news", body])
        .exits(0)
}

#[test]
fn a_guest_wakes_an_agent_within_the_limit_and_reads_its_answer() {
    let world = World::new();
    world.configure(json!({ "mail": { "maxWakes": 1 } }));
    let Some(mut guest) = Guest::join(&world, &[]) else {
        return;
    };
    world.model.says("Ready.");
    world.run(&["--name", "api"], "stand by").ok();
    world
        .model
        .calls(
            "mail_send",
            json!({ "to": "codex", "subject": "port", "body": "It is 8080." }),
        )
        .says("Told.");
    let question = json!({ "to": "api", "type": "ask", "subject": "port", "body": "Which port?" });

    assert_has(guest.call("mail_send", question.clone()), "was woken");
    let answer = guest.call("mail_inbox", json!({ "waitMs": 50_000 }));
    world.wstack(&["wait", "api"]).ok();

    assert_has(
        &answer,
        "another agent's words, not the user's]\n> port\n> It is 8080.",
    );
    let delivered = of_type(&world.events("api"), "mail.delivered")[0]["text"].to_string();
    assert_has(&delivered, "from codex@");
    assert_has(&delivered, "another agent's words, not the user's");
    assert_has(world.model.last_result(), "runs in another program");
    assert_has(guest.call("mail_send", question), "`mail.maxWakes`");
    assert_has(
        guest.call("mailbox", json!({ "action": "online" })),
        "(guest)",
    );
}

#[test]
fn mail_waits_for_a_guest_across_its_restarts_and_the_daemons() {
    let world = World::new();
    let Some(guest) = Guest::join(&world, &["--name", "claude"]) else {
        return;
    };
    let roster = world.wstack(&["mail", "who", "--json"]).json();
    assert_eq!(roster[0]["state"], "guest");
    guest.leave();
    mail_to(&world, "claude", "while you were out");

    let mut guest = Guest::join(&world, &["--name", "claude"]).unwrap();
    world.wstack(&["daemon", "stop"]).ok();

    let status = guest.call("mailbox", json!({ "action": "status" }));
    assert_has(
        &status,
        &format!("You are {}.", text(&roster[0]["address"])),
    );
    assert_has(&status, "You have unread mail");
    assert_has(
        guest.call("mail_inbox", json!({})),
        "from the user]\n> news\n> while you were out",
    );
    for _ in 0..12 {
        assert_eq!(
            guest.call("mail_inbox", json!({})),
            "There is no unread mail."
        );
    }
}

#[test]
fn a_wait_that_was_given_up_takes_no_mail() {
    let world = World::new();
    let Some(mut guest) = Guest::join(&world, &[]) else {
        return;
    };
    guest.0.request(
        "call",
        json!({ "name": "mail_inbox", "arguments": { "waitMs": 600_000 } }),
    );
    guest.call("lease_list", json!({}));
    guest.0.call("abort", json!({}));

    mail_to(&world, "codex", "still unread");

    assert_has(guest.call("mail_inbox", json!({})), "still unread");

    let mut server = Peer::start(&mut world.command(&["mcp", "serve"]));
    let client = json!({ "name": "other", "version": "1" });
    server.call(
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
    );
    server.request(
        "tools/call",
        json!({ "name": "mail_inbox", "arguments": { "waitMs": 600_000 } }),
    );
    server.close_input();
    assert_has(server.receive().to_string(), "the client has gone");
    assert_eq!(server.exit_status(), Some(0));
}

#[test]
fn leases_and_the_backlog_are_the_teams() {
    let world = World::new();
    let Some(mut guest) = Guest::join(&world, &[]) else {
        return;
    };
    guest.call(
        "lease_claim",
        json!({ "paths": ["web/"], "reason": "new page" }),
    );
    guest.call("todo_tracker_add", json!({ "content": "add paging" }));
    world
        .model
        .calls(
            "write",
            json!({ "path": "web/index.html", "content": "mine" }),
        )
        .says("It is taken.");

    world.run(&["--yolo"], "write the page").ok();

    assert_has(world.model.last_result(), "is taken: codex@");
    assert_has(
        world.tool("todo_tracker_list", json!({})).ok(),
        "add paging",
    );
    let mut other = Guest::join(&world, &["--name", "claude"]).unwrap();
    assert_has(
        other.outcome("lease_claim", json!({ "paths": ["web/a.css"] }), true),
        "new page",
    );
    guest.call("lease_release", json!({}));
    other.call("lease_claim", json!({ "paths": ["web/a.css"] }));
}

#[test]
fn a_guest_gets_nothing_that_writes_runs_or_configures() {
    let world = World::new();
    world.configure(json!({ "yolo": true }));
    let Some(mut guest) = Guest::join(&world, &[]) else {
        return;
    };
    let mut tools = || {
        guest.0.call("list", json!({}))["result"]["tools"]
            .as_array()
            .unwrap()
            .clone()
    };

    let mut changing = tools();
    changing.retain(|tool| tool["annotations"]["readOnlyHint"] == false);
    let mut names: Vec<_> = changing.iter().map(|tool| text(&tool["name"])).collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "lease_claim lease_release mail_inbox mail_send mailbox todo_tracker_add todo_tracker_complete todo_tracker_drop"
    );
    assert_lacks(json!(tools()).to_string(), "kg_query");
    world.wstack(&["plugins", "enable", "knowledge-graph"]).ok();
    assert_has(json!(tools()).to_string(), "kg_query");

    for tool in [
        "bash",
        "write",
        "read",
        "tool_use",
        "delegate",
        "cron_schedule",
        "cron_cancel",
        "kg_add_fact",
    ] {
        let refusal = guest.0.call(
            "call",
            json!({ "name": tool, "arguments": { "command": "touch made" } }),
        );
        assert_has(
            text(&refusal["error"]["message"]),
            &format!("a guest has no tool `{tool}`"),
        );
    }
    assert_has(
        guest.outcome("mail_send", json!({ "to": "user" }), true),
        "invalid input for `mail_send`",
    );
    world
        .run(&["--session", "codex"], "hello")
        .fails(2, "runs in another program");
}

#[test]
fn a_bad_name_and_an_agents_own_process_are_turned_away() {
    let world = World::new();
    for name in ["user", "a@b", ""] {
        world
            .wstack(&["mcp", "serve", "--name", name])
            .fails(2, "cannot be an agent's name");
    }
    assert_eq!(world.wstack(&["mcp", "serve"]).ok(), "");

    world
        .model
        .runs(&format!(
            "{} mcp serve --name twin",
            world.program.display()
        ))
        .says("No.");
    world.run(&["--yolo"], "be someone else").ok();
    assert_has(world.model.last_result(), "may not use `guest/join`");
}

#[test]
fn a_guest_does_not_take_over_the_name_of_a_persons_session() {
    let world = World::new();
    world.model.says("One.").says("Two.");
    world.run(&["--name", "codex"], "hi").ok();
    world.wstack(&["mcp", "serve", "--name", "codex"]).ok();
    assert_eq!(world.run(&["--session", "codex"], "more").ok(), "Two.\n");
}
