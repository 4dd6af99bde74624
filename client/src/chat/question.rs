//! A choice above the editor. Only Enter answers, so no letter of a sentence can; and a sentence
//! refuses.

use std::time::Duration;

use tokio::time::Instant;
use wstack_protocol::text::headline;
use wstack_protocol::{Decision, PermissionRequest};

use crate::commands::undo::Direction;
use crate::output::{BOLD, CYAN, DIM, PLAIN};
use crate::ui::Line;

/// Long enough for an Enter that was meant for something else to go by.
const NOTICE_TIME: Duration = Duration::from_millis(400);

pub struct Question {
    pub about: About,
    title: Line,
    /// The word that chooses each, which its first letter and its number do too. The last one
    /// refuses.
    options: Vec<(&'static str, String, Decision)>,
    /// What Enter alone chooses.
    usual: usize,
    /// Where the arrows have gone. Typing takes over again.
    pub pointed_at: Option<usize>,
    /// `None` once it takes keys.
    pub opens_at: Option<Instant>,
}

#[derive(Clone, PartialEq)]
pub enum About {
    Request(String),
    /// The turn to undo or redo.
    Undo(Direction, String),
}

impl Question {
    pub fn of_request(request: &PermissionRequest) -> Self {
        let always = (!request.always.is_empty()).then(|| {
            (
                "always",
                format!("Always allow {} in this project", request.always.join(", ")),
                Decision::Always,
            )
        });
        let refusal = ("no", "No; or type why not".into(), Decision::Deny);
        let options: Vec<_> = [
            Some(("yes", "Yes, once".into(), Decision::Once)),
            always,
            Some(refusal),
        ]
        .into_iter()
        .flatten()
        .collect();
        let (verb, usual) = if request.blocked.is_some() {
            ("Lift the block on", options.len() - 1)
        } else {
            ("Allow", 0)
        };
        // The start of a long request has scrolled away.
        let length = match request.subject.lines().count()
            + request.diff.iter().flat_map(|it| it.lines()).count()
        {
            ..15 => String::new(),
            count => format!(" All {count} lines are above."),
        };
        let title = Line::of(
            BOLD,
            format!(
                "{verb} {} {}?",
                request.tool,
                headline(&request.subject, 100)
            ),
        )
        .and(DIM, length);
        let about = About::Request(request.request_id.clone());
        Self {
            about,
            title,
            options,
            usual,
            pointed_at: None,
            opens_at: Some(Instant::now() + NOTICE_TIME),
        }
    }

    pub fn of_undo(direction: Direction, turn_id: String) -> Self {
        let options = vec![
            ("yes", "Yes".into(), Decision::Once),
            ("no", "No".into(), Decision::Deny),
        ];
        Self {
            about: About::Undo(direction, turn_id),
            title: Line::of(BOLD, format!("{} this?", direction.title())),
            options,
            usual: 1,
            pointed_at: None,
            opens_at: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.opens_at.is_none()
    }

    /// The option that the draft names, if it is no more than that.
    pub fn named_by(&self, draft: &str) -> Option<usize> {
        let typed = draft.trim().to_lowercase();
        let names = |(at, (word, ..)): (usize, &(&str, _, _))| {
            [word, &word[..1], &(at + 1).to_string()].contains(&&*typed)
        };
        self.options.iter().enumerate().position(names)
    }

    fn selected(&self, draft: &str) -> usize {
        let unnamed = if draft.trim().is_empty() {
            self.usual
        } else {
            self.options.len() - 1
        };
        self.pointed_at.or(self.named_by(draft)).unwrap_or(unnamed)
    }

    pub fn decision(&self, draft: &str) -> Decision {
        self.options[self.selected(draft)].2
    }

    /// A slip of one key must not turn a typed refusal into a saved rule, so a sentence passes over
    /// that.
    pub fn step(&mut self, is_forward: bool, draft: &str) {
        let count = self.options.len();
        self.pointed_at =
            Some((self.selected(draft) + if is_forward { 1 } else { count - 1 }) % count);
        let is_sentence = !draft.trim().is_empty() && self.named_by(draft).is_none();
        if is_sentence && self.decision(draft) == Decision::Always {
            self.step(is_forward, draft);
        }
    }

    pub fn rows(&self, draft: &str, width: usize) -> Vec<Line> {
        let option = |(at, (word, text, _)): (usize, &(&str, String, Decision))| {
            let (mark, style) = if at == self.selected(draft) {
                ('❯', CYAN)
            } else {
                (' ', PLAIN)
            };
            let first = Line::of(style.bold(), format!("{mark} {}  ", &word[..1]));
            Line::of(style, text)
                .under(&first, &Line::of(PLAIN, "     "))
                .wrapped(width)
        };
        self.title
            .wrapped(width)
            .into_iter()
            .chain(self.options.iter().enumerate().flat_map(option))
            .collect()
    }
}
