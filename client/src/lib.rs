//! The `wstack` command: a short-lived client of the daemon.
//!
//! `commands` parses the command line and has a file for each command. A session's events are
//! folded in `transcript`, and drawn by `printer` for `run` and `attach`, by `chat`, and by `acp`.

mod acp;
mod alerts;
mod chat;
mod commands;
mod connection;
mod deadline;
mod follow;
mod launch;
mod link;
mod mcp;
#[cfg(test)]
#[path = "../../tests/support/mutation.rs"]
mod mutation;
mod output;
mod pager;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod printer;
mod progress;
mod service;
mod signals;
mod tasks;
mod terminal;
mod top;
mod transcript;
mod ui;

use std::process::ExitCode;

use wstack_protocol::{Error, Result};

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    run(commands::Cli::read()).unwrap_or_else(|error| {
        output::error(&error);
        error.kind.exit_status().into()
    })
}

fn run(cli: commands::Cli) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| Error::io("start", cause))?;
    let outcome = runtime.block_on(cli.run());
    // A bridge may leave a thread that waits for standard input.
    runtime.shutdown_background();
    outcome
}
