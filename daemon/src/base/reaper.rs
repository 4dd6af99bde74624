//! A second process that ends the daemon's children once the daemon is gone, however it went.
//!
//! It reads `+GROUP` and `-GROUP` lines from a pipe. The kernel closes that pipe when the daemon
//! dies.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};

use wstack_core::process::table::{self, Signal};

/// The argument that makes `wstackd` run as the reaper.
pub const FLAG: &str = "--reap";

/// The daemon's handle to its reaper process.
pub struct Reaper(Child);

impl Reaper {
    /// Starts the reaper in a process group of its own.
    pub fn start() -> io::Result<Self> {
        let mut command = Command::new(crate::base::worker::own_program()?);
        command
            .arg0("wstack-reaper")
            .arg(FLAG)
            .env_clear()
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    /// Tells the reaper that a process group has started (`+`) or ended (`-`).
    pub fn tell(&mut self, sign: char, group: u32) -> io::Result<()> {
        let Some(pipe) = &mut self.0.stdin else {
            return Ok(());
        };
        pipe.write_all(format!("{sign}{group}\n").as_bytes())
    }

    /// Closes the pipe, and waits until the reaper has done its work.
    pub fn finish(&mut self) {
        _ = self.0.wait();
    }
}

/// Runs this process as the reaper.
pub fn run() -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"wstack-reaper");
    let own = table::entry(std::process::id());
    let mut groups = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        let Some((sign, Ok(group))) = line
            .split_at_checked(1)
            .map(|(sign, group)| (sign, group.parse::<u32>()))
        else {
            continue;
        };
        if sign == "+" {
            groups.insert(group);
        } else {
            groups.remove(&group);
        }
    }
    // Where the daemon led a session, the rest of that session is its children too: those started a
    // moment before it died, and those that made a group of their own and lost their parent.
    if let Some(own) = own.filter(|own| own.session == own.parent) {
        for process in table::all() {
            let is_own_group = process.group == own.group || process.group == own.session;
            if process.session == own.session && !is_own_group {
                groups.insert(process.group);
            }
        }
    }
    table::signal_groups(&table::groups_under(&Vec::from_iter(groups)), Signal::KILL);
    ExitCode::SUCCESS
}
