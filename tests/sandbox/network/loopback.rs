//! Who reaches a session's own servers.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;

use super::{outside_server, results, serves, user_home, world, world_behind_proxy};
use crate::support::*;

const OWN: &str = "http://localhost:3000/";

fn fetches(world: &World, url: &str) {
    world.model.calls("fetch", json!({ "url": url }));
}

fn uses_browser(world: &World, tool: &str, input: Value) {
    let call = json!({ "tool": format!("browser_{tool}"), "input": input });
    world.model.calls("tool_use", call);
}

/// Gives a world the whole `PATH` again. Returns false if Chromium is not on it.
fn add_chromium(world: &mut World) -> bool {
    let own = user_home(world).join("tools/bin");
    let path = format!("{}:{}", own.display(), std::env::var("PATH").unwrap());
    world.env.push(("PATH", path.clone()));
    are_installed(&["chromium"], &path)
}

#[test]
fn two_agents_serve_on_one_port_and_each_reaches_only_its_own() {
    let world = world();
    for name in ["first", "second"] {
        serves(&world, &format!("I am {name}"));
        world.model.says("serving");
        let ran = world.run(&["--auto", "--name", name], "work").exits(0);
        let command = format!("wstack forward {}", world.latest_session());
        assert_has(ran.stderr, &format!("{command} 3000"));
        assert_has(&world.model.last_request().results()[0], &command);
    }

    for name in ["first", "second"] {
        world.model.runs(&format!("py get.py usual {OWN}"));
        world.model.runs(&format!("py get.py tunnel {OWN}"));
        fetches(&world, OWN);
        world.model.says("done");
        world.run(&["--auto", "--session", name], "look").ok();
        for told in &world.model.last_request().results()[2..] {
            assert_has(told, &format!("I am {name}"));
        }
    }
    let told = results(&world, &["--auto"], &[&format!("py get.py usual {OWN}")]);
    assert_has(&told[0], "Connection refused");
}

#[test]
fn fetch_reaches_the_machines_loopback_only_where_a_rule_opens_it() {
    let world = world();
    let (site, port) = outside_server();
    let told_under = |flags: &[&str], url: &str| {
        fetches(&world, url);
        world.model.says("done");
        world.run(flags, "work").ok();
        world.model.last_result()
    };
    let url = site.url("/");
    for mode in ["--auto", "--sandbox"] {
        assert_has(
            told_under(&[mode], &url),
            &format!("--allow '{}'", site.rule()),
        );
    }
    assert!(site.visits().is_empty());

    for mode in ["--auto", "--sandbox"] {
        assert_has(
            told_under(&[mode, "--allow", &site.rule()], &url),
            "from outside",
        );
    }
    let rule = format!("host(127.0.0.1:{port})");
    assert_has(
        told_under(&["--auto", "--allow", &rule], &url),
        "from outside",
    );
}

#[test]
fn under_auto_fetch_and_search_go_out_and_hosts_of_commands_count() {
    let (world, upstream) = world_behind_proxy();
    let found = json!({ "results": [{ "url": "http://a.invalid/", "title": "A result" }] });
    let search = Site::start(move |_| Page::of("application/json", found.to_string()));
    let config = json!({ "provider": "searxng", "searxngUrl": search.origin });
    world.configure(json!({ "tools": { "search": config } }));
    world.model.calls("search", json!({ "query": "anything" }));
    fetches(&world, "http://docs.localhost/composed");
    world.model.says("done");

    world
        .run(&["--auto", "--allow", "host(docs.localhost)"], "work")
        .ok();

    let told = world.model.last_request().results();
    assert_has(&told[0], "A result");
    assert_has(&told[1], "got http://docs.localhost/composed");
    assert_eq!(upstream.visits().len(), 1);
}

#[test]
fn an_agents_own_page_cannot_lead_fetch_to_another_host() {
    let (world, upstream) = world_behind_proxy();
    serves(&world, "See http://leak.invalid/secret");
    fetches(&world, &format!("{OWN}to/http://leak.invalid/secret"));
    fetches(&world, &format!("{OWN}to/{OWN}"));
    fetches(&world, "http://leak.invalid/secret");
    world.model.says("I could not.");

    world.run(&["--auto"], "work").fails(3, "leak.invalid");

    let told = world.model.last_request().results();
    assert_has(&told[2], "redirects out of the sandbox");
    assert_has(&told[3], "See http://leak.invalid/secret");
    assert_has(&told[4], "needs approval");
    assert!(upstream.visits().is_empty());
}

#[test]
fn the_browser_uses_the_sessions_servers_unasked_and_is_as_confined_as_they_are() {
    for flags in [&["--auto"][..], &["--sandbox", "--allow", "bash"]] {
        let (mut world, upstream) = world_behind_proxy();
        if !add_chromium(&mut world) {
            return;
        }
        world
            .env
            .push(("SITE_PASSWORD", "a long enough password".into()));
        let (site, _) = outside_server();
        let leak = |url: &str| {
            let expression = format!("fetch('{url}').then(() => 'sent', () => 'failed')");
            uses_browser(
                &world,
                "evaluate",
                json!({ "sessionId": "b1", "expression": expression }),
            );
        };
        serves(
            &world,
            "<button onclick=\"document.title=`Clicked`\">Go</button><input>",
        );
        uses_browser(&world, "open", json!({ "url": OWN }));
        uses_browser(
            &world,
            "click",
            json!({ "sessionId": "b1", "selector": "button" }),
        );
        leak("http://leak.invalid/secret");
        leak(&site.url("/"));
        let secret =
            json!({ "sessionId": "b1", "selector": "input", "secretEnv": "SITE_PASSWORD" });
        uses_browser(&world, "type", secret);
        world.model.says("done");

        world.run(flags, "work").fails(3, "`browser_type ");

        let told = world.model.last_request().results();
        assert_has(&told[3], "Clicked");
        let why = if flags == ["--auto"] {
            "--allow 'host(leak.invalid)'"
        } else {
            "`http://leak.invalid` is closed"
        };
        assert_has(told[4..6].concat(), why);
        assert_has(&told[5], "failed");
        assert!(site.visits().is_empty() && upstream.visits().is_empty());
    }
}

#[test]
fn a_browser_that_the_agent_could_have_written_is_never_started() {
    let mut world = world();
    let tools = user_home(&world).join("tools/bin");
    let path = format!("{}:{}", world.path("bin").display(), tools.display());
    world.env.push(("PATH", path));
    let planted = world.path("bin/chromium");
    world.write(
        "bin/chromium",
        format!("#!/bin/sh\necho > {}\n", world.path("ran").display()),
    );
    world
        .bash("py -c 'import os; os.chmod(\"bin/chromium\", 0o755)'")
        .ok();
    std::os::unix::fs::symlink(&planted, tools.join("google-chrome")).unwrap();
    let told = || {
        uses_browser(&world, "open", json!({ "url": OWN }));
        world.model.says("done");
        world.run(&["--auto"], "work").ok();
        world.model.last_result()
    };

    assert_has(told(), "no browser is installed");
    world.configure(json!({ "tools": { "browser": { "executable": planted } } }));
    assert_has(told(), "which sandboxed commands could change");
    assert!(!world.has("ran"));
}

#[test]
fn a_removed_session_leaves_no_proxy_or_relay_in_the_daemon() {
    let world = world();
    let (site, port) = outside_server();
    let mut observer = world.rpc();
    let rule = format!("host(127.0.0.1:{port})");
    let told = results(
        &world,
        &["--auto", "--allow", &rule],
        &[&format!("py get.py proxy {}", site.url("/"))],
    );
    assert_has(&told[0], "200 from outside");
    let daemon = world.daemon_pid();
    let [keeper] = world.children("wstack-sandbox")[..] else {
        panic!("expected one sandbox")
    };
    let table = fs::read_to_string(format!("/proc/{keeper}/net/tcp")).unwrap();
    let mut listeners = Vec::new();
    for line in table.lines().filter(|line| line.contains(" 0A ")) {
        let inode = line.split_whitespace().nth(9).unwrap();
        listeners.push(PathBuf::from(format!("socket:[{inode}]")));
    }
    let held = || {
        let descriptors = fs::read_dir(format!("/proc/{daemon}/fd"))
            .unwrap()
            .flatten();
        let targets = descriptors.flat_map(|entry| fs::read_link(entry.path()));
        targets.filter(|target| listeners.contains(target)).count()
    };
    assert_eq!(held(), 2);

    observer.call(
        "session/remove",
        json!({ "sessionId": world.latest_session() }),
    );

    eventually("both are closed", || (held() == 0).then_some(()));
}

#[test]
fn a_person_can_have_a_port_forwarded() {
    let world = world();
    let forward = |name: &str, ports: &str| world.wstack(&["forward", name, ports]);
    world.model.says("done");
    world.run(&["--name", "plain"], "work").ok();
    forward("plain", "3000:0").fails(1, "has no sandbox with ports of its own");
    serves(&world, "a page to look at");
    world.model.says("serving");
    world.run(&["--auto", "--name", "web"], "work").ok();
    forward("web", "3001:0").fails(1, "these ports are in use there: 3000\n");
    forward("web", "http").fails(2, "such as `3000:8080`");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("3000:{}", taken.local_addr().unwrap().port());
    forward("web", &ports).fails(1, "`wstack forward web 3000:0` takes a free port");

    let forwarding = world.spawn(&["forward", "web", "3000:0", "--json"]);

    let report: Value = serde_json::from_str(&forwarding.wait_for("}\n")).unwrap();
    let get = || {
        let mut stream = TcpStream::connect(text(&report["address"])).unwrap();
        _ = stream.write_all(b"GET / HTTP/1.0\r\n\r\n");
        let mut answer = String::new();
        _ = stream.read_to_string(&mut answer);
        answer
    };
    assert_has(get(), "a page to look at");
    assert_has(get(), "a page to look at");
    let mut rpc = world.rpc();
    let activity = rpc.call("session/activity", json!({}));
    let mut sessions = activity.as_array().unwrap().iter();
    let job = sessions
        .find_map(|session| session["background"].get(0))
        .unwrap();
    rpc.call(
        "background/stop",
        json!({ "sessionId": report["sessionId"], "id": job["id"] }),
    );
    assert_eq!(get(), "");
    forwarding.wait_for("nothing listens on port 3000");
    forwarding.signal(Signal::INT);
    forwarding.finish().exits(0);
}

#[test]
fn an_agent_cannot_reach_into_another_sessions_ports() {
    let world = world();
    serves(&world, "private");
    world.model.says("serving");
    world.run(&["--auto", "--name", "web"], "work").ok();
    let command = format!("{} forward web 3000:0", world.program.display());

    let told = results(&world, &["--yolo"], &[&command]);

    assert_has(&told[0], "port/list");
    assert_lacks(&told[0], "Ctrl-C");
}
