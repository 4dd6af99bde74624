//! A choice above the editor.
//!
//! Only Enter answers, so that no letter of a sentence can. A sentence followed by Enter refuses.

use std::time::Duration;

use tokio::time::Instant;
use wstack_protocol::text::headline;
use wstack_protocol::{Decision, PermissionRequest};

use crate::commands::undo::Direction;
use crate::output::{BOLD, CYAN, DIM, PLAIN, RED};
use crate::ui::{Line, Step, parts};

/// How long a new request waits to open, so that an Enter meant for something else goes by.
const NOTICE_TIME: Duration = Duration::from_millis(400);
/// The start of a request with this many lines may have scrolled away.
const LONG_REQUEST_LINES: usize = 15;
const AUTO_OFFER: &str = "Switch to auto: edits and commands run unasked, in a sandbox. \
                          To make that the default: `wstack config set auto true`";

/// A question with its options.
pub struct Question {
    pub topic: Topic,
    title: Line,
    /// The last option refuses.
    options: Vec<Offer>,
    /// The option that Enter alone chooses.
    default: usize,
    /// The option that the arrows have gone to. Typing takes over again.
    pointer: Option<usize>,
    /// `None` once the question is shown and takes keys.
    opens_at: Option<Instant>,
}

/// What a question is about.
pub enum Topic {
    /// The request for approval with this id.
    Request(String),
    /// Undoing or redoing the turn with this id.
    Revert(Direction, String),
}

/// The person's answer to a question.
pub struct Answer {
    pub topic: Topic,
    pub decision: Decision,
    /// What the model is told about a refusal.
    pub reason: Option<String>,
}

/// What choosing an option does.
#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// It answers the question.
    Answer(Decision),
    /// It switches the chat to auto, which lets the call through.
    Auto,
}

impl Pick {
    /// Returns the word that chooses it.
    fn word(self) -> &'static str {
        match self {
            Self::Answer(Decision::Once) => "yes",
            Self::Answer(Decision::Always) => "always",
            Self::Answer(Decision::Session) => "this session",
            Self::Answer(Decision::Everywhere) => "everywhere",
            Self::Answer(_) => "no",
            Self::Auto => "auto",
        }
    }

    /// Returns the letter that chooses it. Auto's is for "switch", since "always" has its first.
    fn letter(self) -> &'static str {
        match self {
            Self::Auto => "s",
            _ => &self.word()[..1],
        }
    }

    /// Returns whether it also holds for later calls.
    fn lasts(self) -> bool {
        !matches!(self, Self::Answer(Decision::Once | Decision::Deny))
    }
}

/// One option of a question.
struct Offer {
    pick: Pick,
    text: String,
}

impl Offer {
    fn new(decision: Decision, text: impl Into<String>) -> Self {
        Self {
            pick: Pick::Answer(decision),
            text: text.into(),
        }
    }
}

impl Question {
    /// Returns the question for a request for approval. It opens after a moment.
    pub fn of_request(request: &PermissionRequest, offers_auto: bool) -> Self {
        let yes = if parts::yes_lasts(request) {
            "Yes, for this session"
        } else {
            "Yes, once"
        };
        let mut options = vec![Offer::new(Decision::Once, yes)];
        for (decision, text) in parts::lasting_answers(request) {
            options.push(Offer::new(decision, text));
        }
        if offers_auto {
            options.push(Offer {
                pick: Pick::Auto,
                text: AUTO_OFFER.into(),
            });
        }
        options.push(Offer::new(Decision::Deny, "No; or type why not"));

        let is_blocked = request.blocked.is_some();
        let verb = if is_blocked {
            "Lift the block on"
        } else {
            "Allow"
        };
        let subject = headline(&request.subject, 100);
        let mut title = Line::of(BOLD, format!("{verb} {} {subject}?", request.tool));
        // The reason also stands above the request, but a long one scrolls it away.
        if let Some(reason) = &request.reason
            && !parts::yes_lasts(request)
        {
            let reason = headline(&reason.message, 200);
            title.push(RED, format!(" ({reason})"));
        }
        let diff = request.diff.as_deref().unwrap_or_default();
        let line_count = request.subject.lines().count() + diff.lines().count();
        if line_count >= LONG_REQUEST_LINES {
            title.push(DIM, format!(" All {line_count} lines are above."));
        }
        Self {
            topic: Topic::Request(request.request_id.clone()),
            title,
            default: if is_blocked { options.len() - 1 } else { 0 },
            options,
            pointer: None,
            opens_at: Some(Instant::now() + NOTICE_TIME),
        }
    }

    /// Returns the question for an undo or a redo whose plan has been shown. It is open at once.
    pub fn of_revert(direction: Direction, turn_id: String) -> Self {
        Self {
            topic: Topic::Revert(direction, turn_id),
            title: Line::of(BOLD, format!("{} this?", direction.title())),
            options: vec![
                Offer::new(Decision::Once, "Yes"),
                Offer::new(Decision::Deny, "No"),
            ],
            default: 1,
            pointer: None,
            opens_at: None,
        }
    }

    /// Returns whether the question is shown and takes keys.
    pub fn is_open(&self) -> bool {
        self.opens_at.is_none()
    }

    /// Opens the question if its time has come. The caller then draws it.
    pub fn open_if_due(&mut self) {
        self.opens_at
            .take_if(|opens_at| *opens_at <= Instant::now());
    }

    /// Hides the question while a switch to auto lets its call through. If that fails, as it does
    /// without a sandbox, the question opens again with its other options.
    pub fn wait_for_auto(&mut self) {
        self.options.retain(|option| option.pick != Pick::Auto);
        self.pointer = None;
        self.opens_at = Some(Instant::now() + NOTICE_TIME);
    }

    /// Returns whether the arrows have selected an option.
    pub fn has_pointer(&self) -> bool {
        self.pointer.is_some()
    }

    /// Lets the draft select the option again.
    pub fn drop_pointer(&mut self) {
        self.pointer = None;
    }

    /// Returns whether the draft is no more than an option's word, letter or number.
    pub fn is_named_by(&self, draft: &str) -> bool {
        self.named_by(draft).is_some()
    }

    /// Returns what Enter would do.
    pub fn pick(&self, draft: &str) -> Pick {
        self.options[self.selected(draft)].pick
    }

    /// Selects the neighbouring option. With a sentence typed it passes over those that last,
    /// since a slip of one key must not turn a refusal into a saved rule.
    pub fn step(&mut self, step: Step, draft: &str) {
        self.pointer = Some(step.around(self.selected(draft), self.options.len()));
        let is_sentence = !draft.trim().is_empty() && !self.is_named_by(draft);
        if is_sentence && self.pick(draft).lasts() {
            self.step(step, draft);
        }
    }

    /// Returns the rows of the title and the options.
    pub fn rows(&self, draft: &str, width: usize) -> Vec<Line> {
        let selected = self.selected(draft);
        let indent = Line::of(PLAIN, "     ");
        let mut rows = self.title.wrapped(width);
        for (index, option) in self.options.iter().enumerate() {
            let mark = if index == selected { '❯' } else { ' ' };
            let style = if index == selected { CYAN } else { PLAIN };
            let key = Line::of(style.bold(), format!("{mark} {}  ", option.pick.letter()));
            rows.extend(
                Line::of(style, &option.text)
                    .under(&key, &indent)
                    .wrapped(width),
            );
        }
        rows
    }

    fn selected(&self, draft: &str) -> usize {
        match self.pointer.or(self.named_by(draft)) {
            Some(index) => index,
            None if draft.trim().is_empty() => self.default,
            None => self.options.len() - 1,
        }
    }

    fn named_by(&self, draft: &str) -> Option<usize> {
        let typed = draft.trim().to_lowercase();
        let mut number = 0;
        self.options.iter().position(|option| {
            // Only yes, always and no have numbers, so that the number of a refusal never approves.
            let is_numbered = !option.pick.lasts() || option.pick == Pick::Answer(Decision::Always);
            number += u32::from(is_numbered);
            typed == option.pick.word()
                || typed == option.pick.letter()
                || is_numbered && typed == number.to_string()
        })
    }
}
