//! Many agents at once, and none.

use std::time::{Duration, Instant};

use crate::figure;
use crate::support::*;
use crate::usage::{cpu_seconds, memory, proportional_memory};

const STEPS: usize = 10;
const IDLE: Duration = Duration::from_secs(30);
const THREADS_END: Duration = Duration::from_secs(15);
const CONNECTIONS_END: Duration = Duration::from_secs(180);

pub fn run() {
    let world = World::new();
    world.daemon();
    idle(&world, "that has just started", THREADS_END);
    for count in [10, 200] {
        let world = World::new();
        at_once(&world, count);
        idle(&world, &format!("after those {count}"), CONNECTIONS_END);
    }
}

/// Each is a `wstack run` of ten shell steps. The model answers no one until all have asked.
fn at_once(world: &World, count: usize) {
    let (pid, all_began) = (world.daemon_pid(), Gate::default());
    let gate = all_began.clone();
    world.git("init -q");
    world.model.answers_with(move |request| {
        let reply = match request.results().len() {
            STEPS => Reply::text("Done."),
            step => Reply::call("bash", json!({ "command": format!("echo {step}") })),
        };
        Reply {
            delay: Duration::from_millis(200),
            ..reply.held_at("message_start", &gate)
        }
    });
    let clients: Vec<_> = (0..count).map(|_| world.start(&["--yolo"], "go")).collect();
    world.model.wait_for_requests(count);
    let pids: Vec<_> = clients
        .iter()
        .map(Running::pid)
        .chain([pid])
        .chain(world.children(""))
        .collect();
    let (began, mut peak) = (Instant::now(), 0.0_f64);
    all_began.open();
    while clients.iter().any(|it| is_alive(it.pid())) {
        peak = peak.max(pids.iter().map(|it| proportional_memory(*it)).sum());
        std::thread::sleep(Duration::from_millis(250));
    }
    println!("{count} agents at once:");
    figure(
        "  all have finished after",
        began.elapsed().as_secs_f64(),
        "s",
    );
    figure("  the daemon's peak (RSS)", memory(pid, "VmHWM"), "MiB");
    figure("  with the clients (PSS)", peak, "MiB");
    clients
        .into_iter()
        .for_each(|client| assert_eq!(client.finish().ok(), "Done.\n"));
}

fn idle(world: &World, when: &str, settling: Duration) {
    let pid = world.daemon_pid();
    std::thread::sleep(settling);
    let before = cpu_seconds(pid);
    std::thread::sleep(IDLE);
    println!("An idle daemon {when}:");
    figure("  memory (RSS)", memory(pid, "VmRSS"), "MiB");
    figure(
        "  of that, its own and not the program's file",
        memory(pid, "RssAnon"),
        "MiB",
    );
    figure(
        "  thousandths of a core",
        (cpu_seconds(pid) - before) / IDLE.as_secs_f64() * 1e3,
        "",
    );
}
