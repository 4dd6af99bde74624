//! A sign of life on the terminal's last row, while a command has nothing else to print.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::output::{DIM, Stream};
use crate::ui::{self, Line, parts};

/// How long work must take before it gets a spinner.
const DELAY: Duration = Duration::from_millis(700);
const SPIN_TIME: Duration = Duration::from_millis(100);

static IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Runs `work`, and says what it is for as long as that takes.
pub async fn during<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = show(Some(Doing::Waiting(doing))) => match never {},
    };
    clear();
    outcome
}

/// What the row says.
pub enum Doing<'a> {
    /// Shown after a moment, with the time that it has taken.
    Waiting(&'a str),
    /// A bar, which is shown at once.
    Measured(String),
}

/// Returns whether stderr is a terminal on which a row can be redrawn.
pub fn has_a_place() -> bool {
    io::stderr().is_terminal() && std::env::var("TERM").map_or(!cfg!(unix), |name| name != "dumb")
}

/// Keeps the row up to date until the future is dropped. The next thing printed takes its place.
pub async fn show(doing: Option<Doing<'_>>) -> std::convert::Infallible {
    let Some(doing) = doing.filter(|_| has_a_place()) else {
        return std::future::pending().await;
    };
    let began = Instant::now();
    if matches!(doing, Doing::Waiting(_)) {
        sleep(DELAY).await;
    }
    loop {
        let mut row = Line::of(DIM, parts::spinner());
        match &doing {
            Doing::Waiting(doing) => {
                let elapsed = parts::duration(began.elapsed().as_secs());
                row.push(DIM, format!("{doing} · {elapsed}"));
            }
            Doing::Measured(bar) => row.push(DIM, bar),
        }
        Stream::Err.write(DIM, &row.clipped(ui::size().width - 1).text());
        IS_SHOWN.store(true, Ordering::Relaxed);
        sleep(SPIN_TIME).await;
    }
}

/// Erases the row, if it is shown.
pub fn clear() {
    if IS_SHOWN.swap(false, Ordering::Relaxed) {
        _ = anstream::AutoStream::always(io::stderr()).write_all(b"\r\x1b[K");
    }
}
