//! Clients that stop halfway.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use super::*;

#[test]
fn stalled_clients_hold_up_neither_work_nor_a_stop() {
    let world = World::new();
    let daemon = world.daemon();
    let connect = || UnixStream::connect(text(&daemon["socket"])).unwrap();
    let _silent: Vec<_> = (0..100).map(|_| connect()).collect();
    let mut halfway = connect();
    halfway
        .write_all(br#"{"jsonrpc": "2.0", "id": 1, "meth"#)
        .unwrap();
    let mut never_reads = connect();
    never_reads
        .set_write_timeout(Some(std::time::Duration::from_millis(200)))
        .unwrap();
    let request = format!(
        "{}\n",
        json!({ "jsonrpc": "2.0", "id": 1, "method": "daemon/status" })
    );
    let pushed_back = (0..1_000_000).find_map(|_| never_reads.write_all(request.as_bytes()).err());
    assert_eq!(pushed_back.unwrap().kind(), ErrorKind::WouldBlock);

    world
        .model
        .runs(WAIT_FOR_GO)
        .says(&"incomprehensibility ".repeat(25_000));
    let frozen = world.start(&["--yolo", "--json"], "go");
    world.pid_in("pid");
    frozen.signal(Signal::STOP);
    world.let_command_finish();

    assert_eq!(
        world
            .wstack(&["wait", &world.latest_session()])
            .ok()
            .trim()
            .len(),
        499_999
    );
    world.wstack(&["daemon", "stop"]).ok();
    eventually("the daemon has gone", || {
        (!is_alive(daemon["pid"].as_u64().unwrap() as u32)).then_some(())
    });
}
