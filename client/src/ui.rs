//! What the screens that take single keys are made of.

mod full_screen;
mod inline;
mod keyboard;
mod line;
pub mod parts;

pub use self::full_screen::FullScreen;
pub use self::inline::{Frame, Inline};
pub use self::keyboard::Keyboard;
pub use self::line::{Line, width_of};

/// The columns and rows of the terminal. Some, such as a serial console, report none.
pub fn size() -> (usize, usize) {
    let known = crossterm::terminal::size()
        .ok()
        .filter(|(width, height)| *width > 1 && *height > 1);
    known.map_or((80, 24), |(width, height)| (width.into(), height.into()))
}
