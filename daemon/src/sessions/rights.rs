//! Comparing what two agents may do, so that mail gives neither a way round its own approvals.

use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Approvals, Mail, Rights, digest};

/// Marks the digest of a rule that allows what `--yolo` does not.
const BEYOND_YOLO: char = '+';

/// Returns the rights of a turn with these options, which leave nothing to config.
pub fn of(options: &TurnOptions, read_only: bool) -> Rights {
    let approvals = options.approvals();
    let is_closed = options.sandbox == Some(true);
    let mut rights = Rights::default();
    rights.read_only = read_only;
    rights.network = approvals == Approvals::Auto && !is_closed;
    rights.sandbox = is_closed || rights.network;
    if approvals == Approvals::Yolo || !read_only {
        rights.approvals = approvals;
    }
    rights.allow = options.allow.iter().map(|rule| fingerprint(rule)).collect();
    rights
}

/// Returns the narrowest rights, which stand in for rights that are not known.
pub fn least() -> Rights {
    let mut rights = Rights::default();
    rights.read_only = true;
    rights.sandbox = true;
    rights
}

/// Returns the rights of another program's agent, which said when it joined whom it may direct.
pub fn of_guest(approvals: Approvals) -> Rights {
    let mut rights = Rights::default();
    rights.approvals = approvals;
    rights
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
    /// The reader's sandbox has a network.
    Network,
    /// The reader needs no approvals.
    Yolo,
    /// The reader needs no approval for commands in its sandbox.
    Auto,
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
        } else if sender.sandbox && !sender.network && reader.network {
            Some(Self::Network)
        } else if sender.approvals < reader.approvals {
            Some(match reader.approvals {
                Approvals::AcceptEdits => Self::AcceptEdits,
                Approvals::Auto => Self::Auto,
                _ => Self::Yolo,
            })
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
            Self::Network => "the sender's sandbox has no network",
            Self::Yolo => "the sender does not have `--yolo`",
            Self::Auto => "the sender does not have `--auto`",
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
