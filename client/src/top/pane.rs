//! The scrolling pane with the selected session's details.

use std::time::Duration;

use tokio::time::Instant;
use wstack_protocol::{Decision, PermissionRequest};

use crate::output::YELLOW;
use crate::ui::Line;

/// How long a request must have been on the screen before a key answers it. One that has only just
/// taken another's place is not the one that the person has read.
const READING_TIME: Duration = Duration::from_millis(400);

/// Where the pane is scrolled to, and how much of a request the person has had before their eyes.
#[derive(Default)]
pub struct Pane {
    /// The first row that is shown.
    scroll: usize,
    /// How many rows fit.
    height: usize,
    request: Option<ShownRequest>,
}

struct ShownRequest {
    id: String,
    since: Instant,
    /// Whether its last row has been on the screen.
    is_seen_whole: bool,
}

impl Pane {
    /// Notes which request the details hold, and goes back to the top if it is another one.
    pub fn show_request(&mut self, request: Option<&PermissionRequest>) {
        let id = request.map(|request| &request.request_id);
        if id != self.request.as_ref().map(|shown| &shown.id) {
            self.scroll = 0;
            self.request = id.map(|id| ShownRequest {
                id: id.clone(),
                since: Instant::now(),
                is_seen_whole: false,
            });
        }
    }

    /// Returns those of the rows that fit in `height`, and says how many more follow.
    pub fn visible_rows(&mut self, rows: &[Line], height: usize) -> Vec<Line> {
        self.height = height;
        self.scroll = self.scroll.min(rows.len().saturating_sub(height));
        let end = rows.len().min(self.scroll + height);
        let mut visible = rows[self.scroll..end].to_vec();
        let below = rows.len() - end;
        if below == 0 {
            if let Some(request) = &mut self.request {
                request.is_seen_whole = true;
            }
        } else if let Some(last) = visible.last_mut() {
            *last = Line::of(
                YELLOW,
                format!("  … {} more rows; space scrolls", below + 1),
            );
        }
        visible
    }

    /// Goes to the first row.
    pub fn scroll_to_top(&mut self) {
        self.scroll = 0;
    }

    /// Scrolls on by all but one row of the pane.
    pub fn page_down(&mut self) {
        self.scroll += self.height.saturating_sub(1);
    }

    /// Scrolls back as far.
    pub fn page_up(&mut self) {
        self.scroll = self.scroll.saturating_sub(self.height.saturating_sub(1));
    }

    /// Returns whether a key may give this answer to the request on the screen. Refusing needs only
    /// a moment's look, and allowing needs all of it to have been shown.
    pub fn permits(&self, decision: Decision, request: &PermissionRequest) -> bool {
        let Some(shown) = self.settled_request() else {
            return false;
        };
        match decision {
            Decision::Deny => true,
            _ => shown.is_seen_whole && request.offers(decision),
        }
    }

    /// Returns whether there is more of the request, which the person can scroll to.
    pub fn has_more_to_read(&self) -> bool {
        let shown = self.settled_request();
        self.height > 1 && shown.is_some_and(|shown| !shown.is_seen_whole)
    }

    fn settled_request(&self) -> Option<&ShownRequest> {
        let shown = self.request.as_ref()?;
        (shown.since.elapsed() >= READING_TIME).then_some(shown)
    }
}
