//! `wstackd`: one process for each wstack home, which owns its sessions and serves them over
//! JSON-RPC.

mod base;
mod daemon;
mod features;
mod lifecycle;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
mod mutation;
mod rpc;
mod sessions;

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
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    if let Some(status) = wstack_sandbox::run_as_helper(&arguments) {
        return status;
    }
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => lifecycle::run(false),
        ["--background"] => lifecycle::run(true),
        #[cfg(unix)]
        [base::reaper::FLAG] => return base::reaper::run(),
        [wstack_tools::Worker::FLAG] => return base::worker::run(),
        [features::tasks::advance::FLAG] => return features::tasks::advance::run(),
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
