//! Several windows of another program, and what their mail may set to work. The protocol is spoken
//! by hand.

use crate::support::*;

/// A window of Claude Code that was set up by the README's line.
struct Window {
    server: Peer,
    address: String,
}

impl Window {
    fn open(world: &World, folder: &str, flags: &[&str]) -> Self {
        let mut command = world.command(&[&["mcp", "serve"], flags].concat());
        Self::greet(Peer::start(command.current_dir(world.path(folder))))
    }

    fn greet(mut server: Peer) -> Self {
        let client = json!({ "name": "claude-code", "version": "2" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        let answer = server.call("initialize", hello);
        let address = text(&answer["result"]["instructions"])
            .rsplit(' ')
            .next()
            .unwrap()
            .trim_end_matches('.');
        Self {
            address: address.into(),
            server,
        }
    }

    fn call(&mut self, name: &str, arguments: Value) -> String {
        self.server.call(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        )["result"]
            .to_string()
    }

    fn close(mut self) {
        self.server.close_input();
        assert_eq!(self.server.exit_status(), Some(0));
    }
}

#[test]
fn two_windows_have_their_own_leases_and_mail_also_after_a_restart() {
    let world = World::new();
    world.git("init -q");
    world.write("web/page.html", "");
    let mut first = Window::open(&world, ".", &[]);
    let mut second = Window::open(&world, "web", &[]);
    assert_ne!(first.address, second.address);
    first.call("lease_claim", json!({ "paths": ["web/"] }));
    world
        .wstack(&["mail", "send", "--to", &first.address, "for the first"])
        .ok();
    world
        .wstack(&["mail", "send", "--to", "claude-code", "for both"])
        .ok();
    world.wstack(&["daemon", "restart"]).ok();

    assert_has(
        second.call("lease_claim", json!({ "paths": ["page.html"] })),
        &first.address,
    );
    let seconds_mail = second.call("mail_inbox", json!({}));
    second.call("lease_release", json!({}));
    second.call(
        "mail_send",
        json!({ "to": "claude-code", "subject": "hello", "body": "from the second" }),
    );

    assert_has(&seconds_mail, "for both");
    assert_lacks(&seconds_mail, "for the first");
    let firsts_mail = first.call("mail_inbox", json!({}));
    for body in ["for the first", "for both", "from the second"] {
        assert_has(&firsts_mail, body);
    }
    assert_has(world.wstack(&["lease", "list"]).ok(), &first.address);
}

#[test]
fn a_window_that_is_opened_again_gets_the_address_that_is_free() {
    let world = World::new();
    let first = Window::open(&world, ".", &["--name", "claude"]);
    let second = Window::open(&world, ".", &["--name", "claude"]);
    let address = first.address.clone();
    first.close();
    world
        .wstack(&["mail", "send", "--to", &address, "while you were out"])
        .ok();

    let mut again = Window::open(&world, ".", &["--name", "claude"]);

    assert!(again.address == address && second.address != address);
    assert_has(again.call("mail_inbox", json!({})), "while you were out");
}

#[test]
fn a_window_whose_server_restarts_keeps_its_address_though_an_earlier_one_is_free() {
    let world = World::new();
    let script = format!("{} mcp serve; true", world.program.display());
    let first = Window::greet(Peer::start(&mut world.program("sh", &["-c", &script])));
    let second = Window::open(&world, ".", &[]);
    let address = second.address.clone();
    first.close();
    second.close();

    assert_eq!(Window::open(&world, ".", &[]).address, address);
}

#[cfg(target_os = "linux")]
#[test]
fn a_guest_sets_an_auto_agent_to_work_only_if_the_person_has_said_that_it_may() {
    let world = World::new();
    world.model.says("Ready.").says("Done.");
    world.run(&["--name", "worker", "--auto"], "stand by").ok();
    let task = json!({ "to": "worker", "type": "assign", "subject": "task", "body": "do it" });

    let mut window = Window::open(&world, ".", &["--accept-edits"]);
    let refusal = window.call("mail_send", task.clone());
    assert_has(refusal, "the sender does not have `--auto`");
    window.close();

    let mut window = Window::open(&world, ".", &["--auto"]);
    assert_has(window.call("mail_send", task), "was woken");
    assert_eq!(world.wstack(&["wait", "worker"]).ok(), "Done.\n");
}

#[test]
fn a_guest_sets_a_yolo_agent_to_work_only_if_the_person_has_said_that_it_may() {
    let world = World::new();
    world.model.says("Ready.");
    world.run(&["--name", "worker", "--yolo"], "stand by").ok();
    let task = json!({ "to": "worker", "type": "assign", "subject": "task", "body": "do it" });

    for flags in [&[][..], &["--accept-edits"]] {
        let mut window = Window::open(&world, ".", flags);
        assert_has(
            window.call("mail_send", task.clone()),
            "the sender does not have `--yolo`",
        );
        window.close();
    }
    assert_eq!(world.model.requests().len(), 1);

    world.model.says("Done.");
    assert_has(
        Window::open(&world, ".", &["--yolo"]).call("mail_send", task),
        "was woken",
    );
    assert_eq!(world.wstack(&["wait", "worker"]).ok(), "Done.\n");
}
