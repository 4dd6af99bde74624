//! The person's mail, as the chat announces, shows and writes it.

use wstack_protocol::text::headline;
use wstack_protocol::{Draft, Mail, MailKind};

use crate::output::{self, BOLD, DIM, PLAIN};
use crate::ui::Line;

/// The unread messages that the chat has announced.
#[derive(Default)]
pub struct Inbox {
    unread_ids: Vec<String>,
}

impl Inbox {
    /// Takes all that is unread now, and returns an announcement if any of it is new.
    pub fn update(&mut self, unread: Vec<Mail>) -> Option<String> {
        let is_new = |mail: &&Mail| !self.unread_ids.contains(&mail.id);
        let new: Vec<_> = unread.iter().filter(is_new).collect();
        self.unread_ids = unread.iter().map(|mail| mail.id.clone()).collect();
        let (latest, earlier) = new.split_last()?;
        let mut text = format!(
            "Mail from {}: {}",
            latest.from,
            headline(&latest.subject, 80)
        );
        if !earlier.is_empty() {
            text += &format!(", and {} more", earlier.len());
        }
        Some(text + " · /mail reads it")
    }

    /// Returns the lines that show these messages, after which nothing is unread.
    pub fn read(&mut self, messages: &[Mail]) -> Vec<Line> {
        self.unread_ids.clear();
        if messages.is_empty() {
            let text = "No unread mail. `/mail NAME WORDS` asks an agent.";
            return vec![Line::of(DIM, text)];
        }
        let mut lines = Vec::new();
        for mail in messages {
            let heading = Line::of(BOLD, format!("{}: {}", mail.from, mail.subject));
            lines.push(heading.and(DIM, format!(" · {}", output::age(mail.timestamp))));
            lines.extend(Line::block(&Line::of(PLAIN, "  "), PLAIN, &mail.body));
        }
        lines
    }

    /// Returns how many messages are unread.
    pub fn unread_count(&self) -> usize {
        self.unread_ids.len()
    }
}

/// Makes a message of what follows `/mail`: an agent's name or `*`, and then the words.
pub fn draft(message: &str) -> Draft {
    let (to, body) = message
        .split_once(char::is_whitespace)
        .unwrap_or((message, ""));
    let kind = match to {
        "*" => MailKind::Broadcast,
        _ => MailKind::Ask,
    };
    let subject = headline(body, 72).replace(char::is_control, " ");
    Draft::new(to, kind, subject, body.trim())
}
