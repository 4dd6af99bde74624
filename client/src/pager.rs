//! Shows long output through the person's pager.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal, Write};
use std::process::{Command, ExitStatus, Stdio};

use wstack_protocol::Result;

use crate::output::{self, Stream};
use crate::signals::Interrupts;
use crate::ui::Line;

/// The status with which a shell says that it found no such program.
const NOT_FOUND: i32 = 127;

/// Prints the lines, through the pager if stdout is a terminal.
pub fn show(lines: &[Line]) -> Result<()> {
    if let Some(command) = pager() {
        // Ctrl-C is the pager's. Leaving before it would hand the shell a terminal in raw mode.
        let _interrupts = Interrupts::catch()?;
        match page(command, lines) {
            Ok(status) if status.code() != Some(NOT_FOUND) => return Ok(()),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                output::warning(format!("cannot start the pager: {cause}"));
            }
            _ => {}
        }
    }
    for line in lines {
        Stream::Out.styled(line);
    }
    Ok(())
}

/// Returns the pager that the environment names, or else `less`. Git's config is not read, since a
/// repository could name a program there.
fn pager() -> Option<Command> {
    if !io::stdout().is_terminal() {
        return None;
    }
    let chosen = std::env::var_os("GIT_PAGER").or_else(|| std::env::var_os("PAGER"));
    let mut command = match chosen {
        Some(chosen) if chosen.is_empty() || chosen == "cat" => return None,
        Some(chosen) => in_shell(&chosen),
        None => {
            let mut less = Command::new("less");
            less.arg("-R");
            less
        }
    };
    let options = std::env::var_os("LESS").unwrap_or_else(|| OsString::from("FRX"));
    command.env("LESS", options);
    Some(command)
}

fn in_shell(script: &OsStr) -> Command {
    let mut shell = Command::new(if cfg!(windows) { "cmd" } else { "/bin/sh" });
    if cfg!(windows) {
        // Without this, cmd looks for the program in the project's folder first.
        shell.env("NoDefaultCurrentDirectoryInExePath", "1");
        shell.arg("/C");
    } else {
        shell.arg("-c");
    }
    shell.arg(script);
    shell
}

fn page(mut command: Command, lines: &[Line]) -> io::Result<ExitStatus> {
    let mut pager = command.stdin(Stdio::piped()).spawn()?;
    if let Some(input) = pager.stdin.take() {
        let mut input = io::BufWriter::new(input);
        for line in lines {
            // The person may quit before the end.
            if writeln!(input, "{}", line.painted()).is_err() {
                break;
            }
        }
    }
    pager.wait()
}
