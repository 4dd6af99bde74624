//! The status line, which is the chat's last row.

use wstack_protocol::Approvals;

use crate::output::{CYAN, DIM, GREEN, RED, YELLOW};
use crate::transcript::Meter;
use crate::ui::Line;

/// From this width on, a model is shown with its provider.
const WIDE: usize = 100;
/// From this percentage on, the context's size is shown as a warning.
const NEARLY_FULL: u64 = 75;

/// The model that the next turn will use.
#[derive(Default)]
pub struct Model {
    /// `provider/model`, once it has been looked up.
    pub name: Option<String>,
    pub window_tokens: Option<u64>,
}

/// What the status line says.
pub struct Status<'a> {
    pub hint: Option<&'a str>,
    pub model: &'a Model,
    pub mode: Option<&'a str>,
    pub approvals: Approvals,
    pub meter: &'a Meter,
    pub unread_mail: usize,
    /// The session's label.
    pub session: Option<&'a str>,
}

impl Status<'_> {
    /// Returns the line. On a narrow screen, the session's label is the first thing to go.
    pub fn line(&self, width: usize) -> Line {
        let mut parts = Vec::new();
        parts.extend(self.hint.map(|hint| Line::of(YELLOW, hint)));
        parts.push(self.model(width));
        parts.extend(self.mode.map(|mode| Line::of(CYAN, format!("{mode} mode"))));
        match self.approvals {
            Approvals::AcceptEdits => parts.push(Line::of(YELLOW, "accepts edits")),
            Approvals::Auto => parts.push(Line::of(GREEN, "auto")),
            Approvals::Yolo => parts.push(Line::of(RED, "yolo")),
            _ => {}
        }
        parts.push(self.context());
        parts.push(self.cost());
        if self.unread_mail > 0 {
            parts.push(Line::of(YELLOW, format!("{} unread", self.unread_mail)));
        }
        let short = Line::of(DIM, "  ").then(&Line::listed(parts));
        let whole = match self.session {
            Some(label) => short.clone().and(DIM, format!(" · {label}")),
            None => short.clone(),
        };
        if whole.width() <= width {
            return whole;
        }
        short.clipped(width)
    }

    fn model(&self, width: usize) -> Line {
        let name = self.model.name.as_deref().unwrap_or("no model");
        match name.split_once('/') {
            Some((_provider, id)) if width < WIDE => Line::of(DIM, id),
            _ => Line::of(DIM, name),
        }
    }

    fn context(&self) -> Line {
        let tokens = self.meter.context_tokens;
        let Some(window) = self.model.window_tokens else {
            return Line::of(DIM, format!("{}k tokens", tokens.div_ceil(1000)));
        };
        let percent = (tokens * 100).div_ceil(window.max(1));
        let style = if percent >= NEARLY_FULL { YELLOW } else { DIM };
        Line::of(style, format!("{percent}% context"))
    }

    fn cost(&self) -> Line {
        let spend = &self.meter.spend;
        if spend.cost_usd.is_none() && spend.calls > 0 {
            return Line::of(DIM, "cost unknown");
        }
        Line::of(DIM, spend.cost_text())
    }
}
