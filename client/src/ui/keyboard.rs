//! Reads single keys from the terminal.

use std::io::{self, IsTerminal};

use crossterm::event::{
    DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyEventKind,
    KeyboardEnhancementFlags, PopKeyboardEnhancementFlags, PushKeyboardEnhancementFlags,
};
use crossterm::{cursor, execute, terminal};
use futures_util::StreamExt;
use wstack_protocol::{Error, Result};

/// The terminal in raw mode, until this is dropped.
pub struct Keyboard(EventStream);

impl Keyboard {
    /// Returns whether standard input and output are a terminal that can be drawn on.
    pub fn is_available() -> bool {
        io::stdin().is_terminal()
            && io::stdout().is_terminal()
            && std::env::var("TERM").as_deref() != Ok("dumb")
    }

    /// Puts the terminal in raw mode.
    pub fn take() -> Result<Self> {
        enter().map_err(|cause| Error::io("take over the terminal", cause))?;
        Ok(Self(EventStream::new()))
    }

    /// Waits for input, and returns `None` once the terminal has gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            match self.0.next().await?.ok()? {
                Event::Key(key) if key.kind == KeyEventKind::Release => {}
                event => return Some(event),
            }
        }
    }

    /// Does what Ctrl-Z does outside raw mode, and returns after `fg`.
    pub fn suspend(&self) {
        #[cfg(unix)]
        {
            leave();
            _ = rustix::process::kill_current_process_group(rustix::process::Signal::TSTP);
            _ = enter();
        }
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    // A terminal that lacks these ignores them. The second tells Shift-Enter from Enter.
    _ = execute!(io::stdout(), EnableBracketedPaste);
    _ = execute!(
        io::stdout(),
        PushKeyboardEnhancementFlags(KeyboardEnhancementFlags::DISAMBIGUATE_ESCAPE_CODES)
    );
    Ok(())
}

fn leave() {
    _ = execute!(io::stdout(), PopKeyboardEnhancementFlags);
    _ = execute!(io::stdout(), DisableBracketedPaste, cursor::Show);
    _ = terminal::disable_raw_mode();
}
