//! The sandbox's loopback, and its way to other hosts.
//!
//! No name is ever looked up. A host is under `localhost`, or under `invalid` and behind an
//! upstream proxy that the test runs.

mod hosts;
mod loopback;
mod questions;

use std::os::unix::fs::symlink;
use std::path::Path;

use super::{results, user_home};
use crate::support::*;

/// `get.py WAY URL…` prints each answer, and fails unless all are a 200. `usual` heeds the
/// variables as most programs do, `proxy` ignores `NO_PROXY`, and `tunnel` uses `CONNECT`.
const GET: &str = r#"
import http.client, os, sys, urllib.parse, urllib.request
from concurrent.futures import ThreadPoolExecutor

def get(address, way=sys.argv[1]):
    url = urllib.parse.urlsplit(address)
    if way == "usual" and urllib.request.proxy_bypass(url.hostname):
        connection, target = http.client.HTTPConnection(url.netloc), url.path
    else:
        proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
        connection, target = http.client.HTTPConnection(proxy.netloc), address
    if way == "tunnel":
        connection.set_tunnel(url.hostname, url.port)
        target = url.path
    try:
        connection.request("GET", target)
        answer = connection.getresponse()
        return f"{answer.status} {answer.read().decode()}"
    except OSError as error:
        return f"failed: {error}"

answers = list(ThreadPoolExecutor(8).map(get, sys.argv[2:]))
print("\n".join(answers))
sys.exit(any(not answer.startswith("200") for answer in answers))
"#;

/// `serve.py TEXT` answers on port 3000 with that text, and redirects `/to/ADDRESS` there.
const SERVE: &str = r#"
import http.server, socketserver, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        is_redirect = self.path.startswith("/to/")
        self.send_response(302 if is_redirect else 200)
        if is_redirect:
            self.send_header("location", self.path[4:])
        self.send_header("content-type", "text/html")
        self.end_headers()
        self.wfile.write(sys.argv[1].encode())

server = socketserver.ThreadingTCPServer(("127.0.0.1", 3000), Handler)
open("/tmp/serving", "w")
server.serve_forever()
"#;

/// Returns a world with the two scripts above. Its `PATH` has no package manager, since asking
/// those for their registries is slow.
fn world() -> World {
    let mut world = World::new();
    world.write("get.py", GET);
    world.write("serve.py", SERVE);
    let folder = user_home(&world).join("tools/bin");
    std::fs::create_dir_all(&folder).unwrap();
    let find = "command -v bash env git sleep; python3 -c 'import sys; print(sys.executable)'";
    let found = Running::start(&mut world.program("bash", &["-c", find]));
    let found = found.finish().ok();
    for (program, name) in found.lines().zip(["bash", "env", "git", "sleep", "py"]) {
        symlink(Path::new(program), folder.join(name)).unwrap();
    }
    world.env.retain(|(name, _)| *name != "PATH");
    world.env.push(("PATH", folder.display().to_string()));
    world
}

/// Returns a world whose user has a proxy, and that proxy. It answers in place of every server.
fn world_behind_proxy() -> (World, Site) {
    let mut world = world();
    let upstream = Site::start(|visit| Page::of("text/plain", format!("got {}", visit.path)));
    let address = upstream.origin.replace("//", "//me:upstream-password@");
    world.env.push(("HTTP_PROXY", address.clone()));
    world.env.push(("HTTPS_PROXY", address));
    (world, upstream)
}

/// Starts a server on the machine's loopback, and returns it with its port.
fn outside_server() -> (Site, String) {
    let site = Site::start(|_| Page::of("text/plain", "from outside"));
    let (_, port) = site.origin.rsplit_once(':').unwrap();
    let port = port.to_owned();
    (site, port)
}

/// Has the model start a server on port 3000 as a background job, and wait until it listens.
fn serves(world: &World, text: &str) {
    let command = format!("py serve.py '{text}'");
    world
        .model
        .calls("bash", json!({ "command": command, "background": true }))
        .runs("until [ -e /tmp/serving ]; do sleep 0.02; done");
}

/// Waits until a session has a request that waits for an answer, and returns it.
fn next_request(world: &World, session: &str) -> Value {
    let mut rpc = world.rpc();
    eventually("the session asks", || {
        let all = rpc.call("session/activity", json!({}));
        let mut sessions = all.as_array().unwrap().iter();
        let own = sessions.find(|activity| activity["session"]["id"] == session)?;
        own["requests"].get(0).cloned()
    })
}
