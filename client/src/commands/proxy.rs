//! `wstack proxy`: the daemon's socket on standard input and output.

mod tally;

use std::io;
use std::process::ExitCode;

use futures_util::FutureExt;
use interprocess::local_socket::tokio::Stream;
use interprocess::local_socket::traits::tokio::Stream as _;
use serde_json::json;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use wstack_protocol::framing::{self, MAX_LINE_BYTES};
use wstack_protocol::methods::{Initialize, Method};
use wstack_protocol::{Error, Result};

use super::Context;
use crate::connection;

/// The exit status when nobody reads the output, which is the one that `SIGPIPE` gives.
const UNREAD: u8 = 141;

pub(super) async fn run(cx: &Context) -> Result<ExitCode> {
    super::mention_bridge("a program", "docs/extend/rpc.md");
    let _started = cx.connect().await?;
    let socket = Stream::connect(cx.home.socket_name()?)
        .await
        .map_err(|_| gone())?;
    let mut answers = BufReader::new(&socket);
    declare_agent(&socket, &mut answers)
        .await
        .map_err(|_| gone())?;
    let tally = tally::Tally::default();

    let mut is_input_open = true;
    let sending = async {
        let mut input = BufReader::new(tokio::io::stdin());
        while let Some(line) = next_line(&mut input).await {
            tally.sent(&line);
            if (&socket).write_all(&line).await.is_err() {
                // What the daemon said last is still to be passed on.
                return std::future::pending().await;
            }
        }
        is_input_open = false;
        #[cfg(unix)]
        {
            let Stream::UdSocket(socket) = &socket;
            _ = rustix::net::shutdown(socket.inner(), rustix::net::Shutdown::Write);
        }
        // A named pipe cannot be half closed.
        #[cfg(windows)]
        let _ = (&socket).write_all(b"\n").await;
        tally.settled().await;
    };
    let receiving = async {
        let mut output = tokio::io::stdout();
        while let Some(line) = next_line(&mut answers).await {
            output.write_all(&line).await?;
            output.flush().await?;
            tally.received(&line);
        }
        io::Result::Ok(())
    };
    let passed_on = tokio::select! {
        () = sending => Ok(()),
        passed_on = receiving => passed_on,
    };
    match passed_on {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(UNREAD.into()),
        Err(cause) => Err(Error::io("write the output", cause)),
        Ok(()) if is_input_open || tally.settled().now_or_never().is_none() => Err(gone()),
        Ok(()) => Ok(ExitCode::SUCCESS),
    }
}

/// Tells the daemon if this is an agent's process. The daemon knows most of those by their descent,
/// and the rest by what they say when they connect, which the program behind a proxy would not.
async fn declare_agent(
    mut socket: &Stream,
    answers: &mut (impl AsyncBufRead + Unpin),
) -> io::Result<()> {
    let hello = connection::hello();
    if hello.agent_session.is_some() {
        let request =
            json!({ "jsonrpc": "2.0", "id": 0, "method": Initialize::NAME, "params": hello });
        framing::write_line(&mut socket, request.to_string()).await?;
        framing::skip_line(answers).await?;
    }
    Ok(())
}

/// Reads a line with its line break. A line of any length is passed on, in pieces if need be.
async fn next_line(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    _ = reader
        .take(MAX_LINE_BYTES as u64 + 1)
        .read_until(b'\n', &mut line)
        .await;
    Some(line).filter(|line| !line.is_empty())
}

fn gone() -> Error {
    Error::unavailable("the daemon has closed the connection")
        .hint("run `wstack proxy` again, and subscribe with `afterSeq` to carry on")
}
