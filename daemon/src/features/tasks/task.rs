//! What is stored of a task.
//!
//! The session's journal says what the agent has done, and git says what has landed. This record
//! holds the rest: what is yet to happen, and what a crash must not make happen twice.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wstack_protocol::methods::TurnOptions;
use wstack_protocol::{Error, Origin, Timestamp, TurnReport};

use super::git::History;

/// A task, or another session that has a worktree.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    /// The id that its session has, or will have.
    pub id: String,
    /// Its session's name, or else its id.
    pub name: String,
    /// The start of its first prompt.
    pub title: String,
    /// Who its session is for.
    pub origin: Origin,
    /// The project's main checkout.
    pub main: PathBuf,
    pub created_at: Timestamp,
    /// Whether `task/create` made it. Only such tasks count towards `tasks.maxRunning`.
    pub is_handed_out: bool,
    /// The address of the agent that handed it out, if a person did not.
    pub agent: Option<String>,
    /// The id of the backlog's item that it was made from.
    pub backlog_item: Option<String>,
    /// The branch that it lands on.
    pub onto: Option<String>,
    pub after: Vec<Dependency>,
    /// Whether it lands by itself once it is ready.
    pub lands: bool,
    /// Whether it lands as one commit.
    pub squash: bool,
    /// The `verify` that it was handed out with, which stands for its session's until that rests.
    pub first_verify: Option<String>,
    /// A check that a person has added to its session's own.
    pub added_check: Option<String>,
    /// The names of the secret variables that it was handed out with.
    pub secret_names: Vec<String>,

    /// What its session is made from, until its first turn has been accepted.
    pub order: Option<Order>,
    /// What its agent has yet to be told, oldest first.
    pub messages: Vec<Message>,
    /// Its worktree, from when that is ready until it is removed.
    pub worktree: Option<PathBuf>,
    /// The commits that are not its own work, though its history may hold them.
    pub bases: Vec<String>,
    /// What it was like when its last turn had ended.
    pub rest: Option<Rest>,
    /// Why it could not start or land.
    pub problem: Option<Problem>,

    /// A person's request to land it.
    pub request: Option<Request>,
    /// Why the queue last refused it.
    pub rejection: Option<Rejection>,
    /// The attempts to move its branch whose end is not known.
    pub attempts: Vec<Landed>,
    pub landed: Option<Landed>,
    /// Its pull request, as it was last brought up to date.
    pub published: Option<Published>,
    /// The commits that wstack has pushed for it, and that hold nobody else's work.
    pub pushed: Vec<String>,
    /// Set while it is being dropped, so that it neither starts nor lands.
    pub is_halted: bool,
    /// Set once all of its work is safe elsewhere, before its worktree is removed. What a crash
    /// leaves of that worktree must not be taken for new work.
    pub is_released: bool,
    /// The last state that people were told of, so that a restart does not tell them again.
    pub announced: Option<String>,
}

/// A task that another comes after. One that has no record any more has landed, unless it is
/// marked as dropped.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    pub id: String,
    pub name: String,
    pub was_dropped: bool,
}

/// What a task's session and first turn are made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// The directory that it was handed out in.
    pub cwd: PathBuf,
    /// The options, without secret variables.
    pub options: TurnOptions,
}

/// A prompt that waits for its turn.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// The turn's idempotency key, which makes it safe to send again after a crash.
    pub key: String,
    pub text: String,
    pub sender: Sender,
    /// Set until the branch has been merged into the worktree, for a message that needs that.
    pub catch_up: Option<CatchUp>,
}

/// Who wrote a message.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Sender {
    Person,
    Agent,
    /// The landing queue, which sends work back.
    Queue,
}

/// How far the merge of the branch into a worktree has got.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CatchUp {
    Due,
    /// It began with this commit checked out.
    Begun(String),
}

/// A task between turns.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rest {
    /// The session's last event. A later one outdates all of this.
    pub seq: u64,
    /// How the last turn ended, if there has been one.
    pub report: Option<TurnReport>,
    pub unattended: bool,
    /// The session's own `verify`. An empty one turns that of config off.
    pub verify: Option<String>,
    /// The tree that passed `verify` at the end of the last turn.
    pub verified_tree: Option<String>,
    /// What the worktree holds, or why that is not known.
    pub work: Result<Work, Error>,
}

/// The changes in a worktree, committed or not.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    /// A commit that has all of them, and its tree.
    pub commit: String,
    pub tree: String,
    pub added: u64,
    pub removed: u64,
    pub files: u64,
    /// The changed files, unless there are too many to keep.
    pub paths: Option<Vec<String>>,
    /// Changes whenever a file of the worktree does.
    pub fingerprint: u64,
}

/// A failure that holds until the session has had another turn, or a person tries again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub error: Error,
    /// The session's last turn at that time.
    pub turn: Option<String>,
}

/// A person's request to land the work that one turn has left.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// Decides its place in the queue.
    pub at: Timestamp,
    /// That turn. The request passes on to a turn that the queue starts, but to no other.
    pub turn: Option<String>,
    /// Whether the person asked after that turn, and so accepts it however it ended.
    pub is_accepted: bool,
    /// Whether the work is to become a pull request, and not to land here.
    #[serde(default)]
    pub is_for_review: bool,
}

/// Why the queue has sent work back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    /// The reason, as a clause such as "it conflicts with main in `a.txt`".
    pub reason: String,
    /// The files that conflict.
    pub conflicts: Vec<String>,
    /// How often the work has been refused since a person last had a say.
    pub count: u32,
}

/// A task's work on its branch.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Landed {
    /// The commit that it was put on.
    pub after: String,
    /// Its last commit there, unless it had nothing to add.
    pub commit: Option<String>,
    /// The commit in its worktree that the work was taken from.
    pub head: String,
    /// The commands that the branch passed with it.
    pub checks: Vec<String>,
    pub notes: Vec<String>,
    pub at: Timestamp,
}

/// A task's work as a pull request has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Published {
    pub address: String,
    /// The commit that was pushed.
    pub commit: String,
    /// The commits in its worktree that the work began after and ended at, and the latter's tree.
    pub start: String,
    pub head: String,
    pub tree: String,
    /// The commands that the pushed commit has passed.
    pub checks: Vec<String>,
    pub notes: Vec<String>,
}

impl Task {
    /// Returns how its last turn ended, as far as is known.
    pub fn report(&self) -> Option<&TurnReport> {
        self.rest.as_ref()?.report.as_ref()
    }

    /// Returns the id of that turn.
    pub fn last_turn(&self) -> Option<String> {
        self.report().map(|report| report.turn_id.clone())
    }

    /// Returns its changes as they were last measured.
    pub fn work(&self) -> Option<&Work> {
        self.rest.as_ref()?.work.as_ref().ok()
    }

    /// Returns the request to land it, unless a turn has changed the work since.
    pub fn valid_request(&self) -> Option<&Request> {
        let request = self.request.as_ref()?;
        (request.turn == self.last_turn()).then_some(request)
    }

    /// Returns whether a person has asked for a pull request of its present work.
    pub fn is_for_review(&self) -> bool {
        self.valid_request()
            .is_some_and(|request| request.is_for_review)
    }

    /// Returns its pull request, if that has the work as it is.
    pub fn current_publication(&self) -> Option<&Published> {
        let published = self.published.as_ref()?;
        (self.work()?.tree == published.tree).then_some(published)
    }

    /// Returns why the queue has sent it back, unless a person has had a say since.
    pub fn open_rejection(&self) -> Option<&Rejection> {
        self.rejection
            .as_ref()
            .filter(|rejection| rejection.count > 0)
    }

    /// Gives it a fresh start, because a person has told it something or asked to land it.
    pub fn forgive(&mut self) {
        self.problem = None;
        self.is_halted = false;
        self.after.retain(|dependency| !dependency.was_dropped);
        if let Some(rejection) = &mut self.rejection {
            rejection.count = 0;
        }
    }

    /// Returns whether a person or an agent has told it something that it has yet to read.
    pub fn has_unread_words(&self) -> bool {
        self.messages
            .iter()
            .any(|message| message.sender != Sender::Queue)
    }

    /// Returns the word that stands for it in a command. A job's runs all have the job's name.
    pub fn reference(&self) -> String {
        match shlex::try_quote(&self.name) {
            Ok(name) if self.origin == Origin::Person => name.into(),
            _ => self.id.clone(),
        }
    }

    /// Notes that its work is on its branch.
    pub fn land(&mut self, landed: Landed) {
        self.landed = Some(landed);
        self.attempts.clear();
        self.request = None;
        self.rejection = None;
    }

    /// Returns the attempt that has brought its work to the branch at `tip`, if one has. May block.
    pub fn successful_attempt(
        &self,
        tip: &str,
        history: &History,
    ) -> Result<Option<Landed>, Error> {
        for attempt in &self.attempts {
            if let Some(commit) = &attempt.commit
                && history.holds(tip, commit)?
            {
                return Ok(Some(attempt.clone()));
            }
        }
        Ok(None)
    }

    /// Notes that it could not start or land.
    pub fn fail(&mut self, error: Error) {
        self.request = None;
        self.problem = Some(Problem {
            error,
            turn: self.last_turn(),
        });
    }
}

impl Message {
    /// Returns a message that needs nothing done before it is sent.
    pub fn new(sender: Sender, text: String) -> Self {
        Self {
            key: format!("task-{}", wstack_core::new_id()),
            text,
            sender,
            catch_up: None,
        }
    }
}
