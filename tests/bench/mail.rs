//! How soon mail arrives, and whether a full mailbox is slower.

use std::time::Instant;

use crate::report;
use crate::support::{Rpc, Value, World, json};

const SAMPLES: usize = 501;

pub fn run() {
    let world = World::new();
    for name in ["reader", "other"] {
        world.model.says("ok");
        world.run(&["--name", name], "go").ok();
    }
    let (mut rpc, mut subscriber, mut sent) = (world.rpc(), world.rpc(), 0..);
    let mut letter = || {
        let number = sent.next().unwrap();
        let (to, kind) = [
            ("reader", "note"),
            ("other", "note"),
            ("*", "broadcast"),
            ("*", "status"),
        ][number % 4];
        json!({ "cwd": world.project, "to": to, "type": kind, "subject": format!("message {number}"), "body": "words ".repeat(40) })
    };
    subscriber.call("mail/subscribe", json!({ "cwd": world.project }));
    let arrival = |_| {
        let began = Instant::now();
        rpc.send(request(letter()).to_string());
        subscriber.event();
        (began.elapsed(), rpc.receive()).0
    };
    report(
        "from sending mail to a subscriber having it",
        (0..1000).map(arrival).collect(),
    );
    drop(subscriber);

    let inbox = |rpc: &mut Rpc, size: &str| {
        let query = |_| {
            let began = Instant::now();
            let found = rpc.call(
                "mail/list",
                json!({ "cwd": world.project, "unreadBy": "reader", "limit": 20 }),
            );
            assert_eq!(found.as_array().unwrap().len(), 20);
            began.elapsed()
        };
        report(
            &format!("an inbox query among {size} messages"),
            (0..SAMPLES).map(query).collect(),
        )
    };
    let small = inbox(&mut rpc, "1,000");
    for _ in 0..198 {
        rpc.send(Value::from_iter((0..500).map(|_| request(letter()))).to_string());
        assert!(
            rpc.receive()
                .as_array()
                .unwrap()
                .iter()
                .all(|answer| answer["result"].is_object())
        );
    }
    println!(
        "{:<56}{:>7.2}",
        "ratio",
        inbox(&mut rpc, "100,000").div_duration_f64(small)
    );

    world.wstack(&["daemon", "stop"]).ok();
    let began = Instant::now();
    world.daemon();
    report(
        "starting the daemon with that mailbox",
        vec![began.elapsed()],
    );
}

fn request(params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": "send", "method": "mail/send", "params": params })
}
