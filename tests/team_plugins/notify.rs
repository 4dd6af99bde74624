use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

const SECRET_PATH: &str = "/hooks/only-we-know-this";
const SECRET_HEADER: &str = "a-long-shared-phrase";

/// A webhook that answers only when the test says so.
struct Receiver(TcpListener);

struct Post {
    head: String,
    body: Value,
    stream: TcpStream,
}

impl Receiver {
    fn start(mut options: Value) -> (World, Self) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        if options["webhookUrl"].is_null() {
            options["webhookUrl"] =
                format!("http://{}{SECRET_PATH}", listener.local_addr().unwrap()).into();
        }
        options["headers"] = json!({ "X-Sign": SECRET_HEADER });
        (world_with(json!({ "notify-hub": options })), Self(listener))
    }

    fn next(&self) -> Post {
        let (stream, _) = eventually("the webhook is called", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let (mut reader, mut head) = (BufReader::new(&stream), String::new());
        while reader.read_line(&mut head).unwrap() > 2 {}
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .unwrap();
        let body = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
        Post { head, body, stream }
    }

    fn is_quiet(&self) -> bool {
        self.0.accept().is_err()
    }
}

impl Post {
    fn answer(mut self, status: u16) -> Value {
        let headers = "location: /elsewhere\r\nconnection: close\r\ncontent-length: 0";
        write!(self.stream, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n").unwrap();
        self.body
    }
}

fn health_once(world: &World, counter: &str, count: u64) -> Value {
    let look = || Some(health(world, "notify-hub")).filter(|it| it["counters"][counter] == count);
    eventually(&format!("{counter} is {count}"), look)
}

#[test]
fn a_webhook_that_hangs_holds_up_no_turn_and_still_hears_of_its_end() {
    let (world, receiver) = Receiver::start(json!({ "timeoutMs": 3_600_000 }));
    world
        .model
        .calls("read", json!({ "path": "missing" }))
        .calls("todo", json!({}));
    world
        .model
        .calls(
            "notify_send",
            json!({ "message": "Look", "title": "Hi", "level": "critical" }),
        )
        .says("Done.");
    world.run(&[], "go").ok();
    assert_has(world.model.last_result(), "has not answered yet");
    world.wstack(&["plugins", "reload"]).ok();

    let mut posts = [(); 3].map(|()| receiver.next());
    posts.sort_by_key(|post| post.body["event"].to_string());
    assert_has(&posts[0].head, &format!("POST {SECRET_PATH} "));
    assert_has(&posts[0].head, &format!("x-sign: {SECRET_HEADER}"));
    let [manual, stop, error] = posts.map(|post| post.answer(204));
    assert_eq!(
        ["title", "message", "level"].map(|key| &manual[key]),
        ["Hi", "Look", "critical"]
    );
    assert_eq!(
        ["event", "message", "outcome"].map(|key| &stop[key]),
        ["session.stop", "Done.", "completed"]
    );
    assert_eq!(
        ["event", "tool", "source"].map(|key| &error[key]),
        ["tool.error", "read", "wstack"]
    );
    assert_eq!(health_once(&world, "sent", 3)["ok"], true);
    assert!(receiver.is_quiet());
}

#[test]
fn a_turn_that_ends_with_the_daemon_is_reported() {
    let (world, receiver) = Receiver::start(json!({ "events": ["session.stop"] }));
    world.model.runs(WAIT_FOR_GO);
    world.detach(&["--yolo"], "go");
    world.pid_in("pid");
    let stop = world.spawn(&["daemon", "stop"]);
    assert_eq!(receiver.next().answer(200)["outcome"], "interrupted");
    stop.finish().ok();
}

#[test]
fn failures_show_in_health_and_pause_all_but_a_turns_end() {
    let (world, receiver) = Receiver::start(json!({ "maxConsecutiveFailures": 1 }));
    world.model.says("ok");
    world.run(&[], "go").ok();
    receiver.next().answer(307);
    assert_has(
        text(&health_once(&world, "failed", 1)["message"]),
        "redirects are not followed",
    );

    world
        .model
        .calls("read", json!({ "path": "missing" }))
        .says("ok");
    world.run(&["--continue"], "go").ok();
    health_once(&world, "suppressed", 1);
    assert_eq!(receiver.next().answer(200)["event"], "session.stop");
    assert_eq!(health_once(&world, "sent", 1)["ok"], true);
    assert!(receiver.is_quiet());
}

#[test]
fn a_slow_or_dead_webhook_is_reported_without_its_secrets() {
    let (world, receiver) = Receiver::start(json!({ "timeoutMs": 50, "events": [] }));
    let send = || world.tool("notify_send", json!({ "message": "Look" }));
    let mut shown = send().stderr;
    assert_has(
        text(&health_once(&world, "failed", 1)["message"]),
        "within 50 ms",
    );
    drop(receiver);
    shown += &send().stderr;
    assert_has(
        text(&health_once(&world, "failed", 2)["message"]),
        "not delivered",
    );

    shown += &world.tool("notify_hub_status", json!({})).ok();
    for command in [
        "plugins health --json",
        "plugins list --json",
        "plugins info notify-hub",
        "config show",
    ] {
        shown += &world.wstack(&Vec::from_iter(command.split(' '))).stdout;
    }
    std::fs::copy(world.home.join("config.json"), world.path("copy.json")).unwrap();
    shown += &world.tool("read", json!({ "path": "copy.json" })).ok();
    std::fs::remove_file(world.home.join("config.json")).unwrap();
    shown += &world.stored();
    [SECRET_PATH, SECRET_HEADER]
        .iter()
        .for_each(|secret| assert_lacks(&shown, secret));
}

#[test]
fn budget_warnings_go_through_the_sessions_proxy() {
    let options = json!({ "webhookUrl": "http://hooks.invalid/x", "events": ["budget.threshold"] });
    let (mut world, proxy) = Receiver::start(options.clone());
    world.env.push((
        "HTTP_PROXY",
        format!("http://{}", proxy.0.local_addr().unwrap()),
    ));
    let prices = json!({ world.wire.model(): { "input": 1000, "output": 0 } });
    world.configure(json!({ "plugins": {
        "notify-hub": options,
        "token-budget": { "limit": 1000 },
        "cost-tracker": { "budgetLimit": 1, "pricingOverrides": prices },
    } }));
    world.model.replies(Reply {
        tokens: Some((900, 1)),
        ..Reply::call("read", json!({ "path": "missing" }))
    });
    world.model.says("ok");
    world.run(&[], "go").ok();

    let mut posts = [(); 2].map(|()| proxy.next());
    posts.sort_by_key(|post| post.body["budget"].to_string());
    assert_has(&posts[0].head, "POST http://hooks.invalid/x ");
    assert_eq!(
        posts.map(|post| post.answer(200)["budget"].take()),
        ["cost", "tokens"]
    );
    health_once(&world, "sent", 2);
    assert!(proxy.is_quiet());
}

#[test]
fn without_an_address_it_idles_and_with_a_wrong_one_it_is_unhealthy() {
    let world = world_with(json!({ "notify-hub": true }));
    world
        .tool("notify_send", json!({ "message": "Look" }))
        .fails(1, "notify-hub.webhookUrl");
    assert_eq!(health(&world, "notify-hub")["ok"], true);
    let world = world_with(json!({ "notify-hub": { "webhookUrl": "hooks.invalid/x" } }));
    assert_has(
        text(&health(&world, "notify-hub")["message"]),
        "must start with https://",
    );
}
