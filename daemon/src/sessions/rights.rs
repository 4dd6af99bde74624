//! Comparing what two agents may do, so that mail gives neither a way round its own approvals.

use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Approvals, Mail, Rights, digest};

/// Marks the digest of a rule that allows what `--yolo` does not.
const BEYOND_YOLO: char = '+';

/// Returns the rights of a turn with these options.
pub fn of(options: &TurnOptions, read_only: bool, sandbox: bool) -> Rights {
    let mut rights = Rights::default();
    rights.read_only = read_only;
    rights.sandbox = sandbox;
    if options.yolo == Some(true) {
        rights.approvals = Approvals::Yolo;
    } else if options.accept_edits && !read_only {
        rights.approvals = Approvals::AcceptEdits;
    }
    rights.allow = options.allow.iter().map(|rule| fingerprint(rule)).collect();
    rights
}

/// Returns the narrowest rights, which stand in for rights that are not known.
pub fn least() -> Rights {
    of(&TurnOptions::default(), true, true)
}

/// Something that the reader of a message may do, and its sender may not.
#[derive(Clone, Copy)]
pub enum Gap {
    /// The message was stored before rights went with mail.
    Unknown,
    /// The reader is not in a read-only mode.
    ReadOnly,
    /// The reader is not in a sandbox.
    Sandbox,
    /// The reader needs no approvals.
    Yolo,
    /// The reader needs no approval for edits.
    AcceptEdits,
    /// The reader has allow rules that the sender lacks.
    Rules,
}

impl Gap {
    /// Returns the widest gap between a message's sender and its reader, if there is any.
    ///
    /// Mail that no agent sent is the user's, or that of a watcher which the user set up.
    pub fn of(mail: &Mail, reader: &Rights) -> Option<Self> {
        mail.sender_session_id.as_ref()?;
        let Some(sender) = &mail.sender_rights else {
            return (*reader != least()).then_some(Self::Unknown);
        };
        let is_yolo = sender.approvals == Approvals::Yolo;
        let has_rule = |rule: &String| {
            sender.allow.contains(rule) || is_yolo && !rule.starts_with(BEYOND_YOLO)
        };
        if sender.read_only && !reader.read_only {
            Some(Self::ReadOnly)
        } else if sender.sandbox && !reader.sandbox {
            Some(Self::Sandbox)
        } else if !is_yolo && reader.approvals == Approvals::Yolo {
            Some(Self::Yolo)
        } else if sender.approvals < reader.approvals {
            Some(Self::AcceptEdits)
        } else if !reader.allow.iter().all(has_rule) {
            Some(Self::Rules)
        } else {
            None
        }
    }

    /// Returns whether the reader has no more than edits, which can be undone, or calls that the
    /// person has named.
    pub fn is_narrow(self) -> bool {
        matches!(self, Self::AcceptEdits | Self::Rules)
    }

    /// Returns the gap as a clause for the person or the model.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unknown => "the sender's rights are not known",
            Self::ReadOnly => "the sender is in a read-only mode",
            Self::Sandbox => "the sender is in a sandbox",
            Self::Yolo => "the sender does not have `--yolo`",
            Self::AcceptEdits => "the sender does not have `--accept-edits`",
            Self::Rules => "the sender does not have the same `--allow` rules",
        }
    }
}

/// Returns a rule's digest, marked if the rule names a place. Even `--yolo` opens neither a path
/// outside the project nor a private address; only a rule does.
fn fingerprint(rule: &str) -> String {
    let (tool, pattern) = rule.split_once('(').unwrap_or((rule, ""));
    let names_a_place = pattern.trim_start().starts_with(['/', '~']) || pattern.contains(':');
    let digest = digest(rule.trim().as_bytes());
    if names_a_place && tool.trim() != "bash" {
        format!("{BEYOND_YOLO}{digest}")
    } else {
        digest
    }
}
