//! When Chromium starts and ends, and whose its sessions are.

use super::*;

#[test]
fn sessions_share_one_chromium_and_nothing_else() {
    let Some(visitor) = Visitor::of(&[("/", "")]) else {
        return;
    };
    let world = &visitor.world;
    world.configure(json!({ "tools": { "browser": { "maxSessions": 2 } } }));
    assert_has(world.tool("browser_status", json!({})).ok(), "Not running");
    visitor.open("/");
    let chromium = Chromium::of(world);
    visitor.evaluate("document.cookie = 'who=first'; localStorage.who = 'first'");

    world
        .tool(
            "browser_open",
            json!({ "url": visitor.site.origin, "width": 400, "trace": false }),
        )
        .ok();
    let stored = json!({ "sessionId": "b2", "expression": "[document.cookie, localStorage.who, innerWidth]" });
    assert_eq!(visitor.call("evaluate", stored).ok(), "[\"\",null,400]\n");
    let listed = world
        .tool("browser_list", json!({}))
        .ok()
        .replace(&visitor.site.origin, "");
    assert_eq!(listed, "b1 1440x900 /\nb2 400x900 /\n");
    world
        .tool("browser_open", json!({}))
        .fails(1, "`tools.browser.maxSessions` allows no more than 2");
    assert_eq!(
        visitor.call("close", json!({ "sessionId": "b2" })).ok(),
        "Closed browser session b2.\n"
    );

    world
        .model
        .calls("browser_snapshot", json!({ "sessionId": "b1" }))
        .calls("browser_open", json!({}));
    world.model.calls("browser_status", json!({})).says("Done.");
    world.run(&["--yolo"], "Look around.").ok();
    let results = world.model.last_request().results();
    assert_has(&results[0], "there is no browser session `b1`");
    assert_eq!(Chromium::named_in(&results[2]).pid, chromium.pid);

    visitor.call("close", json!({})).ok();
    assert!(is_alive(chromium.pid));
    world
        .wstack(&["sessions", "rm", &world.latest_session()])
        .ok();
    chromium.wait_until_gone();
}

#[test]
fn a_crash_is_reported_and_nothing_outlives_the_daemon() {
    let Some(visitor) = Visitor::of(&[("/", "")]) else {
        return;
    };
    let world = &visitor.world;
    visitor.open("/");
    let crashed = Chromium::of(world);

    let is_renderer = |pid: &u32| {
        std::fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|it| it.contains("--type=renderer"))
    };
    crashed
        .processes()
        .into_iter()
        .filter(is_renderer)
        .for_each(|pid| signal(pid, Signal::KILL));
    eventually("the tab has closed", || {
        world
            .tool("browser_list", json!({}))
            .ok()
            .contains("no page")
            .then_some(())
    });
    visitor
        .call("snapshot", json!({}))
        .fails(1, "its tab has crashed");
    visitor
        .call("navigate", json!({ "url": visitor.site.origin }))
        .ok();

    signal(crashed.pid, Signal::KILL);
    crashed.wait_until_gone();
    visitor
        .call("snapshot", json!({}))
        .fails(1, "the browser was killed by signal 9");

    assert_has(visitor.open("/"), "Opened browser session b2.");
    let orphan = Chromium::of(world);
    world.kill_daemon();
    eventually("the browser is gone", || {
        orphan.processes().is_empty().then_some(())
    });

    visitor.open("/");
    let last = Chromium::of(world);
    orphan.wait_until_gone();
    world.wstack(&["daemon", "stop"]).ok();
    last.wait_until_gone();
}

#[test]
fn an_idle_session_is_closed() {
    let Some(visitor) = Visitor::of(&[("/", "")]) else {
        return;
    };
    visitor
        .world
        .configure(json!({ "tools": { "browser": { "idleSeconds": 1 } } }));

    visitor.open("/");

    let status = || visitor.world.tool("browser_status", json!({})).ok();
    eventually("the browser has ended", || {
        status().contains("Not running").then_some(())
    });
    visitor
        .call("snapshot", json!({}))
        .fails(1, "was closed after 1s without a call");
}

#[test]
fn a_browser_that_is_missing_broken_or_within_the_sandboxs_reach_is_explained() {
    let mut world = World::new();
    world.write("broken", "#!/bin/sh\necho 'libnss3.so: cannot open' >&2\n");
    world.bash("chmod +x broken").ok();
    world
        .env
        .push(("PATH", world.project.display().to_string()));
    let open = || world.tool("browser_open", json!({}));

    assert_has(
        world.tool("browser_status", json!({})).ok(),
        "Not available: no browser is installed",
    );
    open().fails(1, "set `tools.browser.executable`");
    world.configure(json!({ "tools": { "browser": { "executable": "./broken" } } }));
    open().fails(1, "`./broken`, which is not a program");
    world.configure(json!({ "tools": { "browser": { "executable": "broken" } } }));
    open().fails(1, "did not start: libnss3.so: cannot open");

    world.configure(json!({ "sandbox": true }));
    open().fails(1, "no browser is installed");
}
