//! Where a page may connect.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

#[test]
fn every_kind_of_request_to_a_closed_origin_is_blocked_and_reported() {
    let closed = Site::start(|_| Page::html("<title>Other</title>"));
    let other = closed.origin.clone();
    let site = Site::start(move |visit| {
        match visit.path.as_str() {
        "/away" => Page::redirect(&format!("{other}/redirected")),
        "/worker.js" => {
            Page::of("text/javascript", format!("self.asked = fetch('{other}/' + self.constructor.name)"))
        }
        _ => Page::html(format!(
            "<link rel=preconnect href={other}><img src={other}/image><iframe src={other}/frame></iframe>
            <a href={other}/popup target=_blank>Popup</a>"
        )),
    }
    });
    let Some(visitor) = Visitor::on(site) else {
        return;
    };
    let denied = visitor.site.url("/admin/*");
    visitor
        .world
        .configure(json!({ "permissions": { "fetch": { "deny": [denied] } } }));
    let reason = format!(
        "`{}` is closed: 127.0.0.1 is a private address",
        closed.origin
    );

    visitor
        .world
        .tool("browser_open", json!({ "url": closed.origin }))
        .fails(1, &reason);
    let opened = visitor.open("/");
    assert_has(&opened, &format!("blocked a request: {reason}"));
    assert_has(
        &opened,
        &format!("wstack permissions allow '{}'", closed.rule()),
    );

    let socket = |origin: &str| {
        format!(
            "await new Promise(done => new WebSocket('ws{}/socket').onclose = done), 0",
            &origin[4..]
        )
    };
    visitor.evaluate(&socket(&closed.origin));
    visitor.evaluate(&socket(&visitor.site.origin));
    visitor.evaluate("new Worker('/worker.js'); new SharedWorker('/worker.js'); navigator.serviceWorker.register('/worker.js')");
    let tried = visitor.evaluate(&format!(
        "Promise.allSettled(['/away', '/admin/users', '{}/tls'].map(it => fetch(it, {{ mode: 'no-cors' }})))",
        closed.origin.replace("http", "https")
    ));
    assert_lacks(&tried, "fulfilled");
    assert_has(&tried, &format!("is denied by the rule `fetch({denied})`"));
    let blocked = ["image", "frame", "socket", "redirected", "tls"]
        .into_iter()
        .chain([
            "DedicatedWorkerGlobalScope",
            "SharedWorkerGlobalScope",
            "ServiceWorkerGlobalScope",
        ]);
    for path in blocked {
        eventually(&format!("/{path} is blocked"), || {
            visitor
                .snapshot()
                .contains(&format!("/{path}: `http"))
                .then_some(())
        });
    }
    visitor.on_element("click", "text=Popup").fails(1, &reason);
    visitor
        .call("navigate", json!({ "url": visitor.site.url("/away") }))
        .fails(1, &reason);

    assert_eq!(closed.visits().len(), 0);
    let visits = visitor.site.visits();
    assert!(visits.iter().any(|it| it.headers["upgrade"] == "websocket"));
    assert!(visits.iter().all(|it| !it.path.starts_with("/admin")));

    visitor
        .world
        .wstack(&["permissions", "allow", &closed.rule()])
        .ok();
    assert_has(
        visitor
            .call("navigate", json!({ "url": visitor.site.url("/away") }))
            .ok(),
        "/redirected \"Other\"",
    );

    let stopped = format!(
        "http://{}",
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
    );
    visitor
        .world
        .wstack(&["permissions", "allow", &format!("fetch({stopped}/*)")])
        .ok();
    visitor
        .world
        .tool("browser_open", json!({ "url": stopped }))
        .fails(1, "connection refused\nhint: check that the server");
    assert_lacks(visitor.world.tool("browser_list", json!({})).ok(), "b2");
}

#[test]
fn only_the_proxy_listens_and_it_serves_nobody_else() {
    let Some(mut visitor) = Visitor::of(&[("/", "")]) else {
        return;
    };
    visitor
        .world
        .env
        .push(("NPM_TOKEN", "passed-to-commands".into()));
    let script = format!(
        "#!/bin/sh\nenv > {}\nexec chromium \"$@\"\n",
        visitor.world.path("environment").display()
    );
    visitor.world.write("bin/browser", script);
    visitor.world.bash("chmod +x bin/browser").ok();
    let browser = json!({ "executable": visitor.world.path("bin/browser") });
    visitor
        .world
        .configure(json!({ "env": { "pass": ["NPM_TOKEN"] }, "tools": { "browser": browser } }));
    visitor.open("/");

    assert_has(visitor.world.read("environment"), "PATH=");
    ["TOKEN", "API_KEY", "WRONGSTACK"]
        .iter()
        .for_each(|name| assert_lacks(visitor.world.read("environment"), name));
    assert_eq!(listening(Chromium::of(&visitor.world).pid), [0; 0]);
    let daemon = visitor.world.daemon_pid();
    let [port] = listening(daemon)[..] else {
        panic!("expected one port")
    };
    for login in ["", "proxy-authorization: Basic d3N0YWNrOg==\r\n"] {
        let (mut proxy, mut answer) = (
            TcpStream::connect(("127.0.0.1", port)).unwrap(),
            String::new(),
        );
        write!(
            proxy,
            "GET {} HTTP/1.1\r\n{login}\r\n",
            visitor.site.url("/stranger")
        )
        .unwrap();
        proxy.read_to_string(&mut answer).unwrap();
        assert_has(answer, "HTTP/1.1 407 ");
    }
    assert!(
        visitor
            .site
            .visits()
            .iter()
            .all(|it| it.path != "/stranger")
    );

    visitor.call("close", json!({})).ok();
    eventually("the port is closed", || {
        listening(daemon).is_empty().then_some(())
    });
}

/// The TCP ports of a process.
fn listening(pid: u32) -> Vec<u16> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .flatten();
    let open: Vec<_> = descriptors
        .filter_map(|it| it.path().read_link().ok())
        .collect();
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", _, _, _, _, _, inode, ..]
            if open.contains(&format!("socket:[{inode}]").into()) =>
        {
            u16::from_str_radix(local.split_once(':')?.1, 16).ok()
        }
        _ => None,
    };
    std::fs::read_to_string("/proc/net/tcp")
        .unwrap()
        .lines()
        .filter_map(port)
        .collect()
}
