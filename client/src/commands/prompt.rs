//! Puts a prompt together from the command line and piped input.

use std::io::{IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use wstack_protocol::framing::MAX_PROMPT_BYTES;
use wstack_protocol::{Error, Result};

use crate::output;

/// Returns the words, followed by any piped input. If there is neither, the error shows `example`.
pub fn read(words: &[String], example: &str) -> Result<String> {
    let mut parts = vec![words.join(" ")];
    if !std::io::stdin().is_terminal() {
        parts.push(String::from_utf8_lossy(&read_piped()?).into_owned());
    }
    parts.retain(|part| !part.trim().is_empty());
    if parts.is_empty() {
        return Err(Error::invalid("there is no prompt").hint(format!("say what to do: {example}")));
    }
    Ok(parts.join("\n\n"))
}

/// Reads standard input to its end, or to one byte more than a prompt may have.
pub fn read_piped() -> Result<Vec<u8>> {
    // Some callers leave a pipe open that they never write to, which would look like a hang.
    let (_reading, finished) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if finished.recv_timeout(Duration::from_secs(2)) == Err(mpsc::RecvTimeoutError::Timeout) {
            output::note(
                "Reading standard input until it ends; add `< /dev/null` if there is none.",
            );
        }
    });
    let mut piped = Vec::new();
    std::io::stdin()
        .take(MAX_PROMPT_BYTES as u64 + 1)
        .read_to_end(&mut piped)
        .map_err(|cause| Error::io("read the piped input", cause))?;
    Ok(piped)
}
