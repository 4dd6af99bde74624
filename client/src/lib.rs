//! The `wstack` command: a short-lived client of the daemon.

mod acp;
mod chat;
mod commands;
mod connection;
mod follow;
mod launch;
mod link;
mod mcp;
mod meter;
mod output;
#[cfg_attr(unix, path = "platform/unix.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
mod platform;
mod progress;
mod service;
mod signals;
mod terminal;
mod top;
mod ui;
mod view;

use std::process::ExitCode;

use wstack_protocol::Error;

pub fn main() -> ExitCode {
    let cli = commands::Cli::read();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|cause| Error::io("start", cause));
    let run = |runtime: tokio::runtime::Runtime| {
        let outcome = runtime.block_on(cli.run());
        // A bridge may leave a thread that waits for standard input.
        runtime.shutdown_background();
        outcome
    };
    runtime.and_then(run).unwrap_or_else(|error| {
        output::error(&error);
        error.kind.exit_status().into()
    })
}
