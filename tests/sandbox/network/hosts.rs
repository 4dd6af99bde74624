//! Which hosts a sandboxed command reaches when nobody is asked.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

use super::{outside_server, results, world, world_behind_proxy};
use crate::support::*;

#[test]
fn a_host_is_blocked_and_named_until_a_rule_allows_it() {
    let world = world();
    let (site, port) = outside_server();
    let plain = format!("py get.py proxy http://app.localhost:{port}/plain");
    let tunnel = format!("py get.py tunnel http://app.localhost:{port}/tunnel");
    let rule = format!("host(app.localhost:{port})");
    let flag = format!("--allow '{rule}'");

    world.model.runs(&plain).runs(&tunnel).says("I could not.");
    let ran = world.run(&["--auto"], "work").fails(3, &flag);
    assert_has(
        ran.stderr,
        "the sandbox blocked a connection to `app.localhost",
    );
    let told = world.model.last_request().results();
    assert_has(&told[0], "403 wstack: the sandbox blocked");
    assert_has(&told[1], "403 Forbidden");
    assert_has(&told[1], &flag);
    assert!(site.visits().is_empty());

    for told in results(&world, &["--auto", "--allow", &rule], &[&plain, &tunnel]) {
        assert_has(told, "200 from outside");
    }
    let visits = site.visits();
    assert_eq!(visits[0].path, "/plain");
    assert_eq!(visits[0].headers["host"], format!("app.localhost:{port}"));
    assert_eq!(visits[1].path, "/tunnel");
}

#[test]
fn a_wildcard_opens_no_private_address() {
    let world = world();
    let (site, port) = outside_server();
    let command = format!("py get.py proxy http://app.localhost:{port}/");
    world.model.runs(&command).says("I could not.");

    let flags = [
        "--auto",
        "--allow",
        "host(*)",
        "--allow",
        "host(*.localhost)",
    ];
    let ran = world.run(&flags, "work");

    ran.fails(3, &format!("--allow 'host(app.localhost:{port})'"));
    assert!(site.visits().is_empty());
}

#[test]
fn a_refusal_that_the_work_did_not_notice_is_reported_and_fails_nothing() {
    let (world, upstream) = world_behind_proxy();
    let quiet = "py get.py usual http://telemetry.invalid/ > /dev/null; echo built";
    world.model.runs(quiet).says("done");

    let ran = world.run(&["--auto"], "work").exits(0);

    assert_has(ran.stderr, "--allow 'host(telemetry.invalid)'");
    assert_has(world.model.last_result(), "`telemetry.invalid:80`");
    let status_hidden = "py get.py tunnel http://needed.invalid:443/ || true";
    world.model.runs(status_hidden).says("I could not.");
    let ran = world.run(&["--auto"], "work");
    ran.fails(3, "pass `--allow 'host(needed.invalid)'`");
    assert!(upstream.visits().is_empty());
}

#[test]
fn deny_rules_for_hosts_and_for_whole_sites_outrank_allow_rules() {
    let (world, upstream) = world_behind_proxy();
    for rule in [
        "host(*.ads.invalid)",
        "fetch(https://secret.invalid/*)",
        "fetch(http://docs.invalid/private/*)",
    ] {
        world.wstack(&["permissions", "deny", rule]).ok();
    }
    let commands = [
        "py get.py usual http://A.Ads.invalid./",
        "py get.py tunnel http://secret.invalid:8443/",
        "py get.py usual http://docs.invalid/guide",
    ];

    let told = results(&world, &["--auto", "--allow", "host(*)"], &commands);

    assert_has(&told[0], "the rule `host(*.ads.invalid)` denies it");
    assert_has(
        &told[1],
        "the rule `fetch(https://secret.invalid/*)` denies it",
    );
    assert_has(&told[2], "200 got http://docs.invalid/guide");
    assert_eq!(upstream.visits().len(), 1);
    let fetch = world.tool("fetch", json!({ "url": "http://a.ads.invalid/" }));
    fetch.fails(1, "denied by the rule `host(*.ads.invalid)`");
}

#[test]
fn a_rule_that_names_no_host_is_refused() {
    let world = world();
    for rule in [
        "host",
        "host(https://a.invalid/)",
        "host(a*.invalid)",
        "host(a.invalid:x)",
    ] {
        let ran = world.wstack(&["permissions", "allow", rule]);
        ran.fails(2, "`host(*.example.com)`");
    }
    let ran = world.wstack(&["permissions", "allow", "host(a.invalid)"]);
    assert_lacks(ran.exits(0).stderr, "names no tool");
}

#[test]
fn the_sandbox_flag_closes_every_host_also_those_of_an_earlier_turn() {
    let world = world();
    let (site, port) = outside_server();
    let rule = format!("host(localhost:{port})");
    world.wstack(&["permissions", "allow", &rule]).ok();
    world
        .wstack(&["permissions", "allow", "host(app.localhost)"])
        .ok();
    let direct = format!("py get.py usual http://localhost:{port}/");
    let proxied = format!("py get.py proxy http://app.localhost:{port}/");
    for told in results(&world, &["--auto"], &[&direct, &proxied]) {
        assert_has(told, "200 from outside");
    }

    let flags = ["--continue", "--sandbox", "--yolo"];
    let told = results(&world, &flags, &[&direct, &proxied]);

    assert_has(&told[0], "Connection refused");
    assert_has(&told[1], "`--sandbox` closes the network");
    let url = format!("http://localhost:{port}/");
    world
        .model
        .calls("fetch", json!({ "url": url }))
        .says("done");
    world.run(&flags, "work").ok();
    assert_has(world.model.last_result(), "nothing listens");
    assert_eq!(site.visits().len(), 2);
}

#[test]
fn a_registry_on_the_machines_loopback_is_open_and_its_neighbour_is_not() {
    let mut world = world();
    let (registry, _) = outside_server();
    let (neighbour, _) = outside_server();
    world
        .env
        .push(("UV_DEFAULT_INDEX", registry.url("/simple")));
    let get = |way: &str, site: &Site| format!("py get.py {way} {}", site.url("/"));
    let commands = [
        get("usual", &registry),
        get("proxy", &registry),
        get("usual", &neighbour),
        get("proxy", &neighbour),
    ];

    let told = results(
        &world,
        &["--auto"],
        &commands.each_ref().map(String::as_str),
    );

    assert_has(&told[0], "200 from outside");
    assert_has(&told[1], "200 from outside");
    assert_has(&told[2], "Connection refused");
    assert_has(&told[3], "502 wstack: cannot connect");
    assert!(neighbour.visits().is_empty());
}

#[test]
fn the_users_proxy_is_used_with_its_password_which_commands_never_see() {
    let (mut world, upstream) = world_behind_proxy();
    let (site, port) = outside_server();
    world.env.push(("NO_PROXY", "near.localhost".into()));
    world.configure(json!({ "env": { "pass": ["HTTP_PROXY", "HTTPS_PROXY"] } }));
    let near = format!("py get.py proxy http://near.localhost:{port}/");
    let commands = [
        "py get.py usual http://far.invalid/a?b",
        &near,
        "env > seen",
    ];
    let flags = [
        "--auto",
        "--allow",
        "host(far.invalid)",
        "--allow",
        "host(near.localhost)",
    ];

    let told = results(&world, &flags, &commands);

    assert_has(&told[0], "200 got http://far.invalid/a?b");
    assert_has(&told[1], "200 from outside");
    let [visit] = &upstream.visits()[..] else {
        panic!("expected one request")
    };
    assert_eq!(
        visit.headers["proxy-authorization"],
        "Basic bWU6dXBzdHJlYW0tcGFzc3dvcmQ="
    );
    assert_eq!(site.visits()[0].headers["proxy-authorization"], Value::Null);
    let seen = world.read("seen");
    assert_lacks(&seen, "upstream-password");
    for name in ["HTTPS_PROXY", "https_proxy", "YARN_HTTPS_PROXY"] {
        assert_has(&seen, &format!("{name}=http://127.0.0.1:"));
    }
}

/// Starts a proxy that joins one tunnel to `site`. Returns its address, and the tunnel's request.
fn tunnel_to(site: &Site) -> (String, std::thread::JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://me:pw@{}", listener.local_addr().unwrap());
    let target = site.origin.replace("http://", "");
    let serving = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let mut reader = BufReader::new(client.try_clone().unwrap());
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(reader.read_line(&mut head).unwrap(), 0);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let mut server = TcpStream::connect(target).unwrap();
        let mut to_server = server.try_clone().unwrap();
        std::thread::spawn(move || io::copy(&mut reader, &mut to_server));
        io::copy(&mut server, &mut client).unwrap();
        head
    });
    (address, serving)
}

#[test]
fn a_tunnel_leads_through_the_users_proxy() {
    let mut world = world();
    let (site, _) = outside_server();
    let (address, serving) = tunnel_to(&site);
    world.env.push(("https_proxy", address));
    let flags = ["--auto", "--allow", "host(far.invalid:443)"];

    let told = results(
        &world,
        &flags,
        &["py get.py tunnel http://far.invalid:443/"],
    );

    assert_has(&told[0], "200 from outside");
    let head = serving.join().unwrap();
    assert_has(&head, "CONNECT far.invalid:443 HTTP/1.1");
    assert_has(&head, "Proxy-Authorization: Basic bWU6cHc=");
}

#[test]
fn a_fault_of_the_users_proxy_is_told_without_its_password() {
    let mut world = world();
    let upstream = Site::start(|_| Page::status(407));
    let address = upstream.origin.replace("//", "//me:upstream-password@");
    world.env.push(("http_proxy", address.clone()));
    world
        .env
        .push(("https_proxy", address.replace("http:", "socks5:")));
    let commands = [
        "py get.py usual http://far.invalid/",
        "py get.py tunnel http://far.invalid:443/",
    ];

    let told = results(&world, &["--auto", "--allow", "host(*)"], &commands);

    assert_has(&told[0], "wants another login");
    assert_has(&told[1], "cannot use a `socks5://` proxy");
    assert_lacks(told.concat(), "upstream-password");
}
