//! `wstackd`: one process for each wstack home, which owns its sessions and serves them over
//! JSON-RPC.

mod children;
mod config;
mod daemon;
mod extensions;
mod git;
mod jobs;
mod keys;
mod lifecycle;
mod logs;
mod models;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
mod mutation;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod project;
#[cfg(unix)]
mod reaper;
mod rebuilt;
mod rpc;
mod sessions;
mod spending;
mod starter;
mod storage;
mod team;
mod undo;
mod worker;
mod worktrees;

use std::process::ExitCode;

use wstack_protocol::VERSION;

const USAGE: &str = "\
The wstack daemon. `wstack` starts it when it is needed.

Usage: wstackd [--background]

      --background  Leave the terminal's session, and say nothing once ready
  -V, --version     Print the version
  -h, --help        Print this help";

pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os()
        .skip(1)
        .map(|it| it.to_string_lossy().into_owned())
        .collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => lifecycle::run(false),
        ["--background"] => lifecycle::run(true),
        #[cfg(unix)]
        [reaper::FLAG] => return reaper::run(),
        [wstack_tools::Worker::FLAG] => return worker::run(),
        ["--version" | "-V"] => return print(&format!("wstackd {VERSION}")),
        ["--help" | "-h"] => return print(USAGE),
        _ => Err(wstack_protocol::Error::invalid("unknown arguments").hint("see `wstackd --help`")),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            error.kind.exit_status().into()
        },
        |()| ExitCode::SUCCESS,
    )
}

fn print(text: &str) -> ExitCode {
    println!("{text}");
    ExitCode::SUCCESS
}
