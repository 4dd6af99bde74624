//! `wstack proxy`.

use std::io::Write;
use std::process::Stdio;

use crate::support::*;

fn line(id: u64, method: &str, params: Value) -> String {
    format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    )
}

fn proxy_on(world: &World, input: &str) -> std::process::Command {
    world.write("input", input);
    let mut command = world.command(&["proxy"]);
    command.stdin(std::fs::File::open(world.path("input")).unwrap());
    command
}

#[test]
fn it_starts_the_daemon_and_answers_all_that_came_before_the_input_closed() {
    let world = World::new();
    let env: Value = world.env.iter().cloned().collect();
    let slow = json!({ "cwd": world.project, "env": env, "name": "bash", "input": { "command": WAIT_FOR_GO } });
    let input = [
        line(1, "session/list", json!({})),
        line(2, "initialize", Rpc::hello()),
        "oops\n".into(),
        line(3, "tool/call", slow),
    ];

    let proxy = Running::start(&mut proxy_on(&world, input.concat().trim_end()));
    world.pid_in("pid");
    world.let_command_finish();

    let answers = proxy.finish().exits(0).events();
    assert_eq!(
        Vec::from_iter(answers.iter().map(|it| it["id"].as_u64())),
        [Some(1), Some(2), None, Some(3)]
    );
    assert_eq!(
        answers[0]["error"]["data"]["kind"], "handshake",
        "the proxy adds nothing of its own"
    );
    assert_eq!(answers[3]["result"]["isError"], false);
}

#[test]
fn it_fails_if_the_daemon_dies_owing_an_answer() {
    let world = World::new();
    let env: Value = world.env.iter().cloned().collect();
    let slow = json!({ "cwd": world.project, "env": env, "name": "bash", "input": { "command": WAIT_FOR_GO } });
    let input = line(1, "initialize", Rpc::hello()) + &line(2, "tool/call", slow);

    let proxy = Running::start(&mut proxy_on(&world, &input));
    world.pid_in("pid");
    world.kill_daemon();

    assert_has(
        proxy.finish().exits(1).stderr,
        "the daemon has closed the connection",
    );
}

#[test]
fn it_streams_a_turn_and_ends_with_the_daemon() {
    let world = World::new();
    world.model.says("Hello.");
    let session = world.create_session(&mut world.rpc());
    let mut proxy = Peer::start(world.command(&["proxy"]).stderr(Stdio::null()));
    proxy.call("initialize", Rpc::hello());
    proxy.call("session/subscribe", json!({ "sessionId": session }));

    proxy.request(
        "turn/start",
        json!({ "sessionId": session, "prompt": "hi" }),
    );
    while proxy.receive()["params"]["result"]["answer"] != "Hello." {}
    world.wstack(&["daemon", "stop"]).ok();

    assert_eq!(proxy.exit_status(), Some(1));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let world = World::new();
    let mut command = world.command(&["proxy"]);
    let mut proxy = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = proxy.stdin.take().unwrap();
    proxy.stdout = None;

    input
        .write_all(line(1, "rpc.discover", json!({})).as_bytes())
        .unwrap();

    eventually("the proxy exits", || proxy.try_wait().unwrap());
    let ended = proxy.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(141), Vec::new()));
}

#[test]
fn a_proxy_that_an_agent_started_is_that_agent() {
    let world = World::new();
    let session = world.create_session(&mut world.rpc());
    let input = [
        line(1, "initialize", Rpc::hello()),
        line(
            2,
            "permission/respond",
            json!({ "sessionId": session, "decision": "once" }),
        ),
        line(
            3,
            "session/subscribe",
            json!({ "sessionId": session, "editor": true }),
        ),
    ];

    // Known by its variable alone, and then by its descent alone.
    let by_variable =
        Running::start(proxy_on(&world, &input.concat()).env("WSTACK_SESSION_ID", text(&session)))
            .finish();
    let by_descent = world.bash(&format!(
        "env -u WSTACK_SESSION_ID {} proxy < input",
        world.program.display()
    ));

    for answers in [by_variable.ok(), by_descent.ok()] {
        assert_eq!(answers.matches("protocolVersion").count(), 1, "{answers}");
        assert_has(&answers, "may not use `permission/respond`");
        assert_has(&answers, "may not use `session/subscribe`");
    }
}
