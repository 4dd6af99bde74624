//! Moves a branch forward, and the files of its checkout with it.
//!
//! `git merge --ff-only` changes the files and only then locks the branch, so a commit that the
//! person makes at that moment would leave the task's changes staged in their checkout. Here the
//! branch is locked first. That takes two gits, and a process of its own runs them, which finishes
//! even if the daemon is killed.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, ExitCode, Stdio};

use serde::{Deserialize, Serialize};
use wstack_api::Environment;
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Result};

use super::history::failure;
use super::{Destination, History};
use crate::base::storage::document;
use crate::base::worker;

/// The argument with which `wstackd` runs as that process.
pub const FLAG: &str = "--advance";
/// The room that must be left beside the new files, for git's index and logs.
const SPARE_BYTES: u64 = 16 << 20;

/// A move of one branch.
#[derive(Serialize, Deserialize)]
pub struct Advance {
    /// The repository's main checkout.
    pub main: PathBuf,
    pub env: Variables,
    pub is_trusted: bool,
    /// The folder of wstack's own worktrees.
    pub own_worktrees: PathBuf,
    pub branch: String,
    /// The commit that the branch must be at.
    pub old: String,
    /// The commit that it moves to. With `old` again, only an unfinished move is taken back.
    pub new: String,
    /// The line for the branch's reflog.
    pub why: String,
    /// The file that tells of a move while it changes files, in case the power fails.
    pub mark: PathBuf,
}

/// What has come of a move. After an error, too, the branch is where it was.
#[derive(Serialize, Deserialize)]
pub enum Advanced {
    Moved,
    /// Someone else has moved the branch first.
    Overtaken,
    /// Something in the checkout is in the way.
    Obstructed,
    /// Git has refused, usually because another git is at work.
    Refused(Error),
}

/// The content of [`Advance::mark`].
#[derive(Serialize, Deserialize)]
struct Mark {
    old: String,
    new: String,
}

/// A change to a ref that git has prepared, and holds the ref's lock for. Dropping it aborts it.
struct Transaction {
    git: Child,
    input: Option<ChildStdin>,
}

/// Runs this process as the one that makes the move on its standard input.
pub fn run() -> ExitCode {
    let Ok(advance) = serde_json::from_reader::<_, Advance>(std::io::stdin()) else {
        return ExitCode::FAILURE;
    };
    let outcome = advance.make();
    serde_json::to_writer(std::io::stdout(), &outcome)
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

impl Advance {
    /// Has the move made. The outer error means that its end is not known.
    pub fn request(&self) -> Result<Result<Advanced>> {
        let cannot_run = |cause| Error::io("run `wstackd` to move the branch", cause);
        let mut command = Command::new(worker::own_program().map_err(cannot_run)?);
        command
            .arg(FLAG)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        // Ctrl-C in the terminal of a daemon that runs in the foreground must not reach it.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(cannot_run)?;
        let request = serde_json::to_vec(self).map_err(Error::failed)?;
        let sent = child
            .stdin
            .take()
            .map(|mut input| input.write_all(&request));
        let output = child.wait_with_output().map_err(cannot_run)?;
        sent.transpose().map_err(cannot_run)?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| Error::failed(format!("moving the branch ended with {}", output.status)))
    }

    fn make(&self) -> Result<Advanced> {
        let history = History::open(
            &self.main,
            &Environment::new(self.env.clone()),
            self.is_trusted,
        )?;
        let find = || Destination::find(&history, &self.branch, &self.own_worktrees);
        let destination = find();
        if let Some(destination) = &destination
            && self.new != self.old
        {
            let paths = history.changed_paths(&self.old, &self.new, "ADMT")?;
            if destination.obstacle(&paths)?.is_some() {
                return Ok(Advanced::Obstructed);
            }
            self.check_room(&history, &destination.root)?;
            // A file whose times have changed would otherwise count as edited.
            destination.git.output(
                &["update-index", "-q", "--ignore-submodules", "--refresh"],
                b"",
            )?;
        }

        // In the branch's checkout this locks `HEAD` too, so the checkout stays on the branch.
        let git = destination
            .as_ref()
            .map_or(&history, |destination| &destination.git);
        let transaction = match Transaction::prepare(self, git) {
            Ok(transaction) => transaction,
            Err(_) if history.tip(&self.branch)?.as_ref() != Some(&self.old) => {
                return Ok(Advanced::Overtaken);
            }
            Err(error) => return Ok(Advanced::Refused(error)),
        };
        let root_of = |found: &Destination| found.root.clone();
        if find().as_ref().map(root_of) != destination.as_ref().map(root_of) {
            return Ok(Advanced::Overtaken);
        }
        let outcome = match &destination {
            Some(destination) => self.move_with_files(destination, transaction)?,
            None => transaction.commit().map(|()| Advanced::Moved)?,
        };
        _ = std::fs::remove_file(&self.mark);
        Ok(outcome)
    }

    fn move_with_files(
        &self,
        destination: &Destination,
        transaction: Transaction,
    ) -> Result<Advanced> {
        if let Some(Mark { old, new }) = document::read(&self.mark)?
            && old == self.old
        {
            destination.take_back(&old, &new)?;
        }
        if self.new == self.old {
            return Ok(Advanced::Moved);
        }
        let updating = ["read-tree", "-m", "-u", &self.old, &self.new];
        let mark = Mark {
            old: self.old.clone(),
            new: self.new.clone(),
        };
        document::write(&self.mark, &mark)?;
        let updated = destination.git.output(&updating, b"")?;
        if !updated.status.success() {
            // What a refusal has found is the person's, and must not be taken back as ours.
            if !is_refusal(&updated.stderr) {
                destination.take_back(&self.old, &self.new)?;
            }
            return Ok(Advanced::Refused(failure(&updating, &updated)));
        }
        if let Err(error) = transaction.commit() {
            destination.take_back(&self.old, &self.new)?;
            return Ok(Advanced::Refused(error));
        }
        Ok(Advanced::Moved)
    }

    /// Fails if the new files may not fit, since git would stop with half of them written.
    fn check_room(&self, history: &History, checkout: &Path) -> Result<()> {
        let range = format!("{}..{}", self.old, self.new);
        let objects =
            history.bytes(&["rev-list", "--objects", "--no-object-names", &range], b"")?;
        let sizes = history.bytes(&["cat-file", "--batch-check=%(objectsize)"], &objects)?;
        let sizes = String::from_utf8_lossy(&sizes);
        let needed: u64 = sizes.lines().flat_map(str::parse::<u64>).sum();
        check_room(checkout, needed)
    }
}

/// Fails unless a folder's disk has room for this many bytes, and some to spare.
pub fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    if fs4::available_space(folder).is_ok_and(|free| free < bytes + SPARE_BYTES) {
        let message = format!("the disk that holds `{}` is full", folder.display());
        return Err(Error::failed(message).hint("free some space, and land it again"));
    }
    Ok(())
}

/// Returns whether `git read-tree` has stopped before it changed anything. It gets no variable that
/// would translate its messages.
fn is_refusal(complaint: &[u8]) -> bool {
    let complaint = String::from_utf8_lossy(complaint);
    let signs = [
        "index.lock': File exists",
        "Cannot merge",
        "would be overwritten",
        "would be removed",
        "would lose",
        "resolve your current index",
    ];
    signs.iter().any(|sign| complaint.contains(sign))
}

impl Transaction {
    fn prepare(advance: &Advance, git: &History) -> Result<Self> {
        let cannot_run = |cause| Error::io("run `git update-ref`", cause);
        let mut command = git.command(&["update-ref", "-m", &advance.why, "--stdin"]);
        let mut git = command.spawn().map_err(cannot_run)?;
        let mut transaction = Self {
            input: git.stdin.take(),
            git,
        };
        let Advance {
            branch, old, new, ..
        } = advance;
        transaction.send(
            &format!("start\nupdate refs/heads/{branch} {new} {old}\nprepare"),
            "prepare",
        )?;
        Ok(transaction)
    }

    fn commit(mut self) -> Result<()> {
        self.send("commit", "commit")
    }

    /// Sends commands, and waits until git has confirmed the last.
    fn send(&mut self, commands: &str, last: &str) -> Result<()> {
        if let Some(input) = &mut self.input {
            _ = writeln!(input, "{commands}");
        }
        let confirmation = format!("{last}: ok");
        if let Some(output) = &mut self.git.stdout {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            if lines.any(|line| line == confirmation) {
                return Ok(());
            }
        }
        let complaint = self.git.stderr.take().map(std::io::read_to_string);
        let complaint = complaint.and_then(Result::ok).unwrap_or_default();
        Err(Error::failed(format!(
            "`git update-ref` failed: {}",
            complaint.trim()
        )))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.input = None;
        _ = self.git.wait();
    }
}
