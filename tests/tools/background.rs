use crate::support::*;

fn start(world: &World, command: &str) -> u32 {
    let said = world
        .tool("bash", json!({ "command": command, "background": true }))
        .ok();
    said.split([' ', '.']).nth(2).unwrap().parse().unwrap()
}

#[test]
fn a_job_outlives_its_turn_and_its_session_leaving_memory() {
    let world = World::new();
    let command = format!("echo ready; {WAIT_FOR_GO}; echo bye >&2; exit 3");
    world
        .model
        .calls("bash", json!({ "command": command, "background": true }))
        .says("started");
    world.run(&["--yolo"], "serve").ok();
    let (session, pid) = (world.latest_session(), world.pid_in("pid"));
    for _ in 0..5 {
        world.model.says("ok");
        world.run(&[], "another").ok();
    }
    assert_eq!(world.tool("bash_jobs", json!({})).ok(), "[no jobs]\n");
    world
        .tool("bash_jobs", json!({ "action": "stop", "id": pid }))
        .fails(1, "no such job");

    world.model.calls(
        "bash_jobs",
        json!({ "action": "read", "id": pid, "until": "^ready$" }),
    );
    world
        .model
        .calls("bash_jobs", json!({ "action": "list" }))
        .calls("write", json!({ "path": "go", "content": "" }));
    world
        .model
        .calls("bash_jobs", json!({ "action": "read", "wait_ms": 60_000 }))
        .says("done");
    world
        .run(&["--accept-edits", "--session", &session], "check")
        .ok();

    let results = world.model.last_request().results();
    assert_has(&results[1], &format!("ready\n[job {pid}: running for "));
    assert_has(&results[2], &format!("{pid}: echo ready; "));
    assert_eq!(results[4], format!("bye\n[job {pid}: exit status 3]"));
}

#[test]
fn a_job_and_its_children_end_on_stop_at_its_limit_and_with_the_daemon() {
    let world = World::new();
    let id = start(&world, "sleep 600 & echo $! > child");
    let child = world.pid_in("child");
    assert_has(
        world
            .tool("bash_jobs", json!({ "action": "stop", "id": id }))
            .ok(),
        ": stopped",
    );
    assert!(!is_alive(child));

    world
        .tool(
            "bash",
            json!({ "command": "sleep 600", "background": true, "timeout_ms": 50 }),
        )
        .ok();
    assert_has(
        world.tool("bash_jobs", json!({ "wait_ms": 60_000 })).ok(),
        "stopped at its `timeout_ms`",
    );

    let id = start(&world, "sleep 600");
    let refusal = world
        .rpc()
        .try_call("daemon/stop", json!({ "mode": "ifIdle" }))
        .unwrap_err();
    assert_has(refusal.to_string(), "a background command is running");
    world.kill_daemon();
    eventually("the job has ended", || (!is_alive(id)).then_some(()));
}

#[test]
fn removing_a_session_ends_its_jobs() {
    let world = World::new();
    world
        .model
        .calls(
            "bash",
            json!({ "command": WAIT_FOR_GO, "background": true }),
        )
        .says("started");
    world.run(&["--yolo"], "serve").ok();
    let pid = world.pid_in("pid");

    world
        .wstack(&["sessions", "rm", &world.latest_session()])
        .ok();

    assert!(!is_alive(pid));
}

#[test]
fn the_end_of_a_job_is_told_once_and_its_flood_is_bounded() {
    let world = World::new();
    let id = start(&world, &format!("{WAIT_FOR_GO}; seq 500000; exit 1"));
    world.let_command_finish();

    let news = format!("Job {id} (`echo $$");
    eventually("the end is told", || {
        world.bash("true").ok().contains(&news).then_some(())
    });
    assert_lacks(world.bash("true").ok(), &news);

    let output = world.tool("bash_jobs", json!({ "id": id })).ok();
    assert!(output.len() < 31_000);
    assert_has(&output, "\n500000\n[");
    assert_has(&output, "earlier bytes were dropped");
}
