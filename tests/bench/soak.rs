//! Whether anything grows over 50,000 steps of one session.

use std::time::Instant;

use crate::support::Soak;
use crate::usage::memory;

pub fn run() {
    let (soak, began) = (Soak::start(), Instant::now());
    let (pid, mut observer) = (soak.world.daemon_pid(), soak.world.rpc());
    println!(" steps  seconds  RSS MiB  heap MiB  [tasks, descriptors, children]");
    for steps in (5000..=50_000).step_by(5000) {
        soak.take_steps(5000);
        let (rss, heap, held) = (
            memory(pid, "VmRSS"),
            memory(pid, "RssAnon"),
            soak.world.held(&mut observer),
        );
        println!(
            "{steps:>6} {:>8} {rss:>8.1} {heap:>9.1}  {held:?}",
            began.elapsed().as_secs()
        );
    }
}
