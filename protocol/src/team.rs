//! What the agents of one project share.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, SessionSummary};

/// The person's address.
pub const USER: &str = "user";
pub const EVERYONE: &str = "*";
pub const MAX_SUBJECT_CHARS: usize = 200;
pub const MAX_BODY_BYTES: usize = 32 << 10;

/// A message that is yet to be sent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Draft {
    /// An agent's name or address, `user`, or `*` for all.
    pub to: String,
    pub subject: String,
    pub body: String,
    /// `broadcast` to all and `note` to anyone else, if left out.
    #[serde(rename = "type")]
    pub kind: Option<MailKind>,
    #[serde(default)]
    pub priority: MailPriority,
    /// The id of the message that this answers.
    pub reply_to: Option<String>,
    /// Sending the same key again returns the first message and sends nothing.
    pub idempotency_key: Option<String>,
}

impl Draft {
    pub fn new(
        to: impl Into<String>,
        kind: MailKind,
        subject: impl Into<String>,
        body: impl Into<String>,
    ) -> Self {
        Self {
            to: to.into(),
            kind: Some(kind),
            subject: subject.into(),
            body: body.into(),
            ..Self::default()
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Mail {
    pub id: String,
    /// Counts from 1 within the project.
    pub seq: u64,
    /// An agent's address, `user`, or `plugin:<name>`.
    pub from: String,
    /// As the sender wrote it.
    pub to: String,
    /// The addresses that `to` stood for then.
    pub recipients: Vec<String>,
    #[serde(rename = "type")]
    pub kind: MailKind,
    pub subject: String,
    pub body: String,
    pub priority: MailPriority,
    #[schemars(with = "String")]
    pub timestamp: Timestamp,
    /// When each address first read it.
    #[schemars(with = "BTreeMap<String, String>")]
    pub read_by: BTreeMap<String, Timestamp>,
    pub completed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub completed_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    /// The id of the first message of its thread, if it is a reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_session_id: Option<String>,
    /// What the agent that sent it could do at the time. Left out if no agent sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender_rights: Option<Rights>,
}

/// What an agent may do, apart from the rules that hold for its whole project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rights {
    /// It is in a mode such as `plan`.
    pub read_only: bool,
    pub sandbox: bool,
    /// Its sandbox reaches the hosts that the user allows, as under `auto`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub network: bool,
    pub approvals: Approvals,
    /// The SHA-256 of each of its turn's own allow rules. A rule's text may hold a secret.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<String>,
}

/// Which calls run without asking, from the fewest to the most.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Approvals {
    #[default]
    Ask,
    AcceptEdits,
    Auto,
    Yolo,
}

impl Approvals {
    /// Returns the approvals that the keys `auto` and `yolo` of config or of a session stand for,
    /// if either is set. The narrower one wins.
    pub fn from_keys(auto: bool, yolo: bool) -> Option<Self> {
        if auto {
            Some(Self::Auto)
        } else {
            yolo.then_some(Self::Yolo)
        }
    }

    /// Fails if a request names both `auto` and `yolo`.
    pub fn check_one_of(auto: bool, yolo: bool) -> Result<()> {
        if auto && yolo {
            let error = Error::invalid("`auto` and `yolo` cannot both be true");
            return Err(error.hint("leave one of them out"));
        }
        Ok(())
    }
}

/// `ask` and `assign` wake an idle agent. `status` never enters a prompt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum MailKind {
    #[default]
    Note,
    Ask,
    Assign,
    Steer,
    Btw,
    Broadcast,
    Status,
    Result,
    Review,
}

impl MailKind {
    pub fn wakes(self) -> bool {
        matches!(self, Self::Ask | Self::Assign)
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum MailPriority {
    Low,
    #[default]
    Normal,
    High,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct MailQuery {
    /// A name or an address.
    pub to: Option<String>,
    pub from: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<MailKind>,
    /// This agent's inbox: what it has been sent and has not read.
    pub unread_by: Option<String>,
    pub incomplete_only: bool,
    pub min_priority: Option<MailPriority>,
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// The id of any message of a thread.
    pub thread: Option<String>,
    /// 50 if left out.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sent {
    #[serde(flatten)]
    pub mail: Mail,
    /// For each agent, a sentence on when it will read the message.
    pub delivery: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub address: String,
    /// `running`, `waiting` for an approval, `idle`, or `stopped` or `guest`, which mail does not
    /// wake.
    pub state: String,
    /// Messages that were sent to it by name.
    pub unread: usize,
    pub session: SessionSummary,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    /// A path or a glob, from the checkout's root.
    pub pattern: String,
    /// The holder's address.
    pub holder: String,
    pub session_id: String,
    pub reason: Option<String>,
    pub ttl_ms: u64,
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
    /// The root of the checkout in which it holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<PathBuf>,
    /// The branch of that checkout, if it is on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorktreeInfo {
    pub path: PathBuf,
    pub branch: String,
    /// Commits that are on no other branch.
    pub unmerged_commits: usize,
    pub uncommitted_files: usize,
    /// Up to 20 ignored files that nothing would bring back, such as a `.env` or a database. They
    /// keep it too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignored_files: Vec<String>,
    /// Ignored build output and logs. They do not keep it, and are moved aside when it is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
    /// Whether a turn or a background job runs in it.
    pub in_use: bool,
    /// Why git could not count, in which case it is never removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl SessionSummary {
    /// `name@tag`, where the tag is the start of the id.
    pub fn address(&self) -> String {
        format!(
            "{}@{}",
            self.base_name(),
            self.id.get(..8).unwrap_or(&self.id)
        )
    }

    /// The name as one word. A session that has none is called after its kind.
    pub fn base_name(&self) -> String {
        let usual = match self.origin {
            crate::Origin::Person => "leader",
            crate::Origin::Subagent => "subagent",
            crate::Origin::Job => "job",
            _ => "tools",
        };
        self.name
            .as_deref()
            .unwrap_or(usual)
            .replace(|letter: char| letter.is_whitespace() || letter == '@', "-")
    }
}
