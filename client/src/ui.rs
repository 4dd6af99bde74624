//! What the screens that take single keys are made of.

mod editor;
mod full_screen;
mod inline;
mod keyboard;
mod line;
pub mod parts;

use crossterm::event::KeyCode;

pub use self::editor::Editor;
pub use self::full_screen::FullScreen;
pub use self::inline::{Frame, Inline, Position};
pub use self::keyboard::Keyboard;
pub use self::line::{Line, width_of};

/// A screen's size, in columns and rows.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

/// Returns the terminal's size, or 80 by 24 for one that reports none, such as a serial console.
pub fn size() -> Size {
    match crossterm::terminal::size() {
        Ok((width @ 2.., height @ 2..)) => Size {
            width: width.into(),
            height: height.into(),
        },
        _ => Size {
            width: 80,
            height: 24,
        },
    }
}

/// A move by one through a list.
#[derive(Clone, Copy)]
pub enum Step {
    Back,
    Forward,
}

impl Step {
    /// Returns the step for the Up or the Down key.
    pub fn of_arrow(key: KeyCode) -> Self {
        match key {
            KeyCode::Down => Self::Forward,
            _ => Self::Back,
        }
    }

    /// Returns where the step leads from `index`, in a list of `count` whose ends are joined.
    pub fn around(self, index: usize, count: usize) -> usize {
        match self {
            Self::Back => (index + count - 1) % count,
            Self::Forward => (index + 1) % count,
        }
    }
}
