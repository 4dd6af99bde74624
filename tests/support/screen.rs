//! A client on a pseudo-terminal of its own, seen through a terminal emulator.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pty_process::Size;
use pty_process::blocking::{Command, Pty};

use super::{PATIENCE, World, eventually};

pub mod keys {
    pub const ENTER: &str = "\r";
    /// As terminals send it once asked to; a bare one could be taken for Alt with the next key.
    pub const ESC: &str = "\x1b[27u";
    pub const UP: &str = "\x1b[A";
    pub const DOWN: &str = "\x1b[B";
    pub const LEFT: &str = "\x1b[D";
    pub const SHIFT_TAB: &str = "\x1b[Z";
    pub const CTRL_C: &str = "\x03";
    pub const CTRL_D: &str = "\x04";
}

/// Dropping it kills the client.
pub struct Screen {
    child: Child,
    pty: Arc<Pty>,
    /// With every byte that it was sent.
    terminal: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
}

impl World {
    /// Runs `wstack` at 80 by 24.
    pub fn screen(&self, arguments: &[&str]) -> Screen {
        let (pty, other_end) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let command = Command::new(&self.program)
            .args(arguments)
            .current_dir(&self.project)
            .env_clear();
        let command = command
            .env("TERM", "xterm-256color")
            .envs(self.env.iter().cloned());
        let child = command
            .env("WRONGSTACK_HOME", &self.home)
            .spawn(other_end)
            .unwrap();
        let (pty, terminal) = (
            Arc::new(pty),
            Arc::new(Mutex::new((
                vt100::Parser::new(count(24), count(80), 10_000),
                Vec::new(),
            ))),
        );
        let (reader, shared) = (pty.clone(), terminal.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 14];
            while let Ok(count @ 1..) = (&*reader).read(&mut buffer) {
                let (parser, sent) = &mut *shared.lock().unwrap();
                parser.process(&buffer[..count]);
                sent.extend(&buffer[..count]);
            }
        });
        Screen {
            child,
            pty,
            terminal,
        }
    }
}

impl Screen {
    pub fn press(&self, keys: &str) -> &Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.press(line).press(keys::ENTER)
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.terminal
            .lock()
            .unwrap()
            .0
            .screen_mut()
            .set_size(count(rows), count(columns));
        self.pty.resize(Size::new(rows, columns)).unwrap();
    }

    /// The scrollback and the screen, a row to a line.
    pub fn text(&self) -> String {
        self.look(|screen| {
            let (mut screen, mut rows) = (screen.clone(), Vec::new());
            screen.set_scrollback(usize::MAX);
            for back in (1..=screen.scrollback()).rev() {
                screen.set_scrollback(back);
                rows.extend(screen.rows(0, u16::MAX).next());
            }
            screen.set_scrollback(0);
            rows.extend(screen.rows(0, u16::MAX));
            rows.iter()
                .map(|row| format!("{}\n", row.trim_end()))
                .collect()
        })
    }

    pub fn look<T>(&self, at: impl FnOnce(&vt100::Screen) -> T) -> T {
        at(self.terminal.lock().unwrap().0.screen())
    }

    /// The colour of the first cell where this is on the screen.
    pub fn colour_of(&self, text: &str) -> vt100::Color {
        self.look(|screen| {
            let mut rows = screen.rows(0, u16::MAX).zip(0..);
            let (row, column) = rows
                .find_map(|(shown, row)| Some((row, shown[..shown.find(text)?].chars().count())))
                .unwrap();
            screen.cell(row, column as u16).unwrap().fgcolor()
        })
    }

    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.terminal.lock().unwrap().1).into()
    }

    /// Returns the text once it has this in it.
    #[track_caller]
    pub fn shows(&self, part: &str) -> String {
        self.until(&format!("{part:?} shows"), |text| text.contains(part))
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let began = Instant::now();
        loop {
            let text = self.text();
            if holds(&text) {
                return text;
            }
            assert!(
                began.elapsed() < PATIENCE,
                "gave up waiting until {what}:\n{text}"
            );
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The exit status, once the client has given the terminal back as it found it.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let status = eventually("the client exits", || self.child.try_wait().unwrap());
        let is_restored = |it: &vt100::Screen| {
            !it.hide_cursor() && !it.bracketed_paste() && !it.alternate_screen()
        };
        eventually("the screen is restored", || {
            self.look(is_restored).then_some(())
        });
        let modes = rustix::termios::tcgetattr(&*self.pty).unwrap().local_modes;
        assert!(
            modes.contains(rustix::termios::LocalModes::ECHO),
            "the terminal is still raw"
        );
        status.code()
    }
}

fn count(cells: u16) -> std::num::NonZeroU16 {
    cells.try_into().unwrap()
}

impl Drop for Screen {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
