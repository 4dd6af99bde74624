//! Turns a task's work into a pull request, which is what `wstack land --pr` does.
//!
//! The work is replayed onto the branch as the remote has it, and not as it is here, so the
//! person's own unpushed commits are never published. No local branch moves, and the task stays, so
//! that it can be told more and published again.

use std::sync::Arc;

use wstack_api::git::Git;
use wstack_api::{Process, lock};
use wstack_protocol::text::{counted, headline, keep_ends};
use wstack_protocol::{Error, Result};

use super::Queue;
use super::candidate::Candidate;
use super::refusal::Refusal;
use crate::features::tasks::Services;
use crate::features::tasks::forge::{Description, Forge, pre_push_hook};
use crate::features::tasks::git::{History, Replay, Replayed, name_files};
use crate::features::tasks::open_task::OpenTask;
use crate::features::tasks::retirement::branch_of;
use crate::features::tasks::task::{Published, Task};

const MAX_TITLE_CHARS: usize = 200;
const MAX_QUOTED_BYTES: usize = 20_000;

/// One attempt to publish a task.
pub struct Publication<'a> {
    queue: &'a Queue,
    candidate: &'a Candidate,
    forge: Forge,
    places: Places,
}

/// The branches that a pull request is between, as they were found.
#[derive(Clone)]
struct Places {
    /// The branch that the work came from, and its name with the remote's.
    onto: String,
    remote_onto: String,
    /// That branch's commit on the remote, and here.
    base: String,
    local: String,
    /// The branch that is pushed, and its commit on the remote if it has one.
    branch: String,
    found: Option<String>,
}

/// The commit to push.
struct Proposal {
    commit: String,
    /// Where the task's own work begins in its worktree's history.
    start: String,
    /// Whether all that it adds to the branch is wstack's own, and so may be replaced later.
    is_replaceable: bool,
    /// Whether it is what a landing would make, so that the agent can see a failure for itself.
    is_like_landing: bool,
    notes: Vec<String>,
}

impl<'a> Publication<'a> {
    /// Publishes a candidate, or sends it back to its agent. An error changes nothing of its work.
    pub async fn run(queue: &'a Queue, candidate: &'a Candidate) -> Result<()> {
        let services = &queue.services;
        let open = &candidate.open;
        let Some(earlier) = earlier_tasks(open, services) else {
            return Ok(());
        };
        let (onto, local) = open
            .blocking(|open| open.branch().map(|(name, tip)| (name.to_owned(), tip)))
            .await?;
        let forge = find_forge(open, onto.clone(), services).await?;
        let branch = branch_of(open.root());
        let address = forge.find_request(&branch, &onto).await?;
        let remote = &forge.base.name;
        let base = forge.fetch(&forge.base, &onto).await?.ok_or_else(|| {
            Error::not_found(format!("{remote} has no branch {onto}"))
                .hint(format!("`git push {remote} {onto}` makes it"))
        })?;
        let places = Places {
            remote_onto: format!("{remote}/{onto}"),
            found: forge.fetch(&forge.head, &branch).await?,
            onto,
            base,
            local,
            branch,
        };
        let publication = Self {
            queue,
            candidate,
            forge,
            places,
        };
        match publication.prepare(earlier).await? {
            _ if !publication.is_current() => Ok(()),
            Ok(proposal) => publication.publish(proposal, address).await,
            Err(refusal) => refusal.apply(open, services).await,
        }
    }

    /// Makes the commit and verifies it.
    async fn prepare(&self, earlier: Vec<Arc<Task>>) -> Result<Result<Proposal, Refusal>> {
        let open = &self.candidate.open;
        let places = self.places.clone();
        let head = self.candidate.head.clone();
        let proposing = open.blocking(move |open| places.propose(open, &head, &earlier));
        let proposal = match proposing.await? {
            Ok(proposal) => proposal,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let verifier = &self.queue.verifier;
        if let Some(report) = verifier.failure_of(&proposal.commit, open).await? {
            if proposal.is_like_landing {
                let blaming = self.queue.blame(open, &self.places.base, report);
                return blaming.await.map(Err);
            }
            let message = format!("on top of {}, {report}", self.places.remote_onto);
            return Err(Error::failed(message).hint(self.places.advice(open)));
        }
        if self.needs_push(&proposal)
            && let Some(hook) = self.hook(&proposal.commit).await?
            && let Some(report) = verifier.report_of(hook, &proposal.commit, open).await?
        {
            let message = format!("nothing was pushed, because the `pre-push` hook {report}");
            let name = open.task.reference();
            let hint = format!("mend that, and run `wstack land {name} --pr` again");
            return Err(Error::failed(message).hint(hint));
        }
        Ok(Ok(proposal))
    }

    /// Returns the `pre-push` hook, with the arguments and the input that git would give it. It may
    /// run the agent's scripts, so it is run with the task's rights, and not by the push.
    async fn hook(&self, commit: &str) -> Result<Option<Process>> {
        let open = &self.candidate.open;
        let Some(hook) = open.blocking(|open| pre_push_hook(&open.history)).await? else {
            return Ok(None);
        };
        let remote = &self.forge.head;
        // As an alias, it gets git's own shell and variables on every system.
        let mut process = Git::for_changing(open.root(), &open.history.env, false)
            .with_setting("alias.wstack-hook", "!\"$WSTACK_HOOK\"")
            .with_variable("WSTACK_HOOK", &wstack_api::with_slashes(&hook))
            .process(&["wstack-hook", &remote.name, &remote.public_url()]);
        process.cwd = None;
        let name = format!("refs/heads/{}", self.places.branch);
        let none = "0".repeat(commit.len());
        let found = self.places.found.as_ref().unwrap_or(&none);
        process.stdin = Some(format!("{name} {commit} {name} {found}\n").into_bytes());
        Ok(Some(process))
    }

    /// Pushes the commit, and opens its pull request unless the one at `address` is open.
    async fn publish(&self, mut proposal: Proposal, address: Option<String>) -> Result<()> {
        let open = &self.candidate.open;
        let book = &self.queue.services.book;
        let Places { branch, onto, .. } = &self.places;
        let checks = Vec::from_iter(open.checks().into_iter().map(|check| check.command));
        let describing = {
            let base = self.places.base.clone();
            let commit = proposal.commit.clone();
            let checks = checks.clone();
            open.blocking(move |open| describe(open, &base, &commit, &checks))
        };
        let description = describing.await?;

        let needs_push = self.needs_push(&proposal);
        if needs_push {
            // This comes first, so that the next daemon knows the commit if this one dies.
            let own = proposal.is_replaceable.then(|| proposal.commit.clone());
            book.update(&open.task.id, |task| task.pushed.extend(own))
                .await?;
            let expected = self.places.found.as_deref();
            self.forge.push(&proposal.commit, branch, expected).await?;
        }
        let address = match address {
            Some(address) => {
                // A comment leaves the description as people may have edited it.
                if needs_push
                    && let Err(error) = self.forge.comment(&address, &description.body).await
                {
                    let note = format!("It has no comment on this update: {}", error.message);
                    proposal.notes.push(note);
                }
                address
            }
            None => self.forge.open_request(branch, onto, &description).await?,
        };

        let head = self.candidate.head.clone();
        let tree = open.blocking(move |open| open.history.tree_of(&head));
        let published = Published {
            address,
            commit: proposal.commit,
            start: proposal.start,
            head: self.candidate.head.clone(),
            tree: tree.await?,
            checks,
            notes: proposal.notes,
        };
        let served = open.task.request.clone();
        let recording = book.update(&open.task.id, move |task| {
            task.published = Some(published);
            task.request
                .take_if(|request| Some(&*request) == served.as_ref());
            task.rejection = None;
        });
        recording.await?;
        lock(&open.entry.persons_variables).take();
        book.lift(&open.entry);
        Ok(())
    }

    fn needs_push(&self, proposal: &Proposal) -> bool {
        self.places.found.as_ref() != Some(&proposal.commit)
    }

    fn is_current(&self) -> bool {
        self.queue.are_current(std::slice::from_ref(self.candidate))
    }
}

impl Places {
    /// Makes the commit for the work up to `head`. No ref moves. May block.
    fn propose(
        &self,
        open: &OpenTask,
        head: &str,
        earlier: &[Arc<Task>],
    ) -> Result<Result<Proposal, Refusal>> {
        let history = &open.history;
        let start = open.start_of(head)?;
        if let Some(found) = &self.found
            && !open.task.pushed.contains(found)
        {
            return self.on_others_work(open, head, start, found).map(Ok);
        }
        let mut notes = Vec::new();
        let mut tip = self.base.clone();
        for before in earlier {
            tip = self.add_earlier(history, before, tip, &mut notes)?;
        }
        let is_like_landing = tip == self.local;
        let replay = Replay {
            history,
            start: &start,
            head,
            squash: open.task.squash,
        };
        let mut commit = match replay.onto(&tip)? {
            Replayed::At(commit) => commit,
            Replayed::Conflict(files) if is_like_landing => {
                return Ok(Err(Refusal::Conflict(files)));
            }
            Replayed::Conflict(files) => {
                let files = name_files(&files);
                let message = format!("it conflicts with {} in {files}", self.remote_onto);
                return Err(Error::conflict(message).hint(self.advice(open)));
            }
        };
        if commit == tip {
            let name = open.task.reference();
            let message = format!("it has nothing to add to {}", self.remote_onto);
            return Err(Error::conflict(message).hint(format!("`wstack drop {name}` ends it")));
        }
        // Replaying the same work again gives new commits, which are not worth a push.
        if let Some(found) = &self.found
            && history.holds(found, &self.base)?
            && history.tree_of(found)? == history.tree_of(&commit)?
            && count(history, &self.base, found)? == count(history, &self.base, &commit)?
        {
            commit.clone_from(found);
        }
        let unpushed = count(history, &self.base, &self.local)?;
        if unpushed > 0 {
            notes.push(format!(
                "It leaves out the {} on {} that you have not pushed.",
                counted(unpushed, "commit"),
                self.onto
            ));
        }
        Ok(Ok(Proposal {
            commit,
            start,
            is_replaceable: true,
            is_like_landing,
            notes,
        }))
    }

    /// Puts the work of a task that this one comes after on `tip`, unless the remote has it.
    fn add_earlier(
        &self,
        history: &History,
        before: &Task,
        tip: String,
        notes: &mut Vec<String>,
    ) -> Result<String> {
        let name = &before.name;
        if let Some(landed) = &before.landed {
            return match &landed.commit {
                Some(commit) if !history.holds(&self.base, commit)? => {
                    let message = format!("it comes after {name}, which has not been pushed");
                    Err(Error::conflict(message).hint(format!("push {} first", self.onto)))
                }
                _ => Ok(tip),
            };
        }
        let Some(published) = &before.published else {
            return Ok(tip);
        };
        let replay = Replay {
            history,
            start: &published.start,
            head: &published.head,
            squash: before.squash,
        };
        let Replayed::At(next) = replay.onto(&tip)? else {
            let message = format!("it comes after {name}, which conflicts with its base");
            let hint = format!("run `wstack land {} --pr` first", before.reference());
            return Err(Error::conflict(message).hint(hint));
        };
        if next != tip {
            notes.push(format!("It includes the work of {name}."));
        }
        Ok(next)
    }

    /// Puts what is new since the last publication on top of a branch that somebody else has pushed
    /// to, so that the push replaces nothing.
    fn on_others_work(
        &self,
        open: &OpenTask,
        head: &str,
        start: String,
        found: &str,
    ) -> Result<Proposal> {
        let history = &open.history;
        let branch = &self.branch;
        let refusal = |why: String| {
            let message = format!("somebody else has pushed to {branch}, and {why}");
            Error::conflict(message).hint(
                "nothing was pushed; combine the two with git, or delete that branch from the \
                 remote to start the pull request afresh",
            )
        };
        let published = open.task.published.as_ref();
        let Some(published) = published.filter(|published| published.start == start) else {
            return Err(refusal("the work cannot be put on top of theirs".into()));
        };
        if !history.holds(head, &published.head)? {
            return Err(refusal("the agent has rewritten its commits".into()));
        }
        let replay = Replay {
            history,
            start: &published.head,
            head,
            squash: open.task.squash,
        };
        match replay.onto(found)? {
            Replayed::At(commit) => Ok(Proposal {
                commit,
                start,
                is_replaceable: false,
                is_like_landing: false,
                notes: vec!["It keeps the commits that somebody else has pushed to it.".into()],
            }),
            Replayed::Conflict(files) => {
                let files = name_files(&files);
                Err(refusal(format!("their work conflicts with it in {files}")))
            }
        }
    }

    /// Says what to do about work that fails on a base which its agent cannot see.
    fn advice(&self, open: &OpenTask) -> String {
        let name = open.task.reference();
        let Self {
            onto, remote_onto, ..
        } = self;
        if self.base == self.local {
            return format!("`wstack tell {name} TEXT` says what to do");
        }
        format!(
            "{onto} differs from {remote_onto}; pull or push it, and run `wstack land {name} --pr` \
             again, which has the agent mend what is left"
        )
    }
}

/// Returns the tasks that this one comes after, oldest first, or `None` if one of them has yet to
/// land or be published.
fn earlier_tasks(open: &OpenTask, services: &Services) -> Option<Vec<Arc<Task>>> {
    let all = services
        .book
        .with_dependencies(std::slice::from_ref(&open.entry));
    let mut earlier = Vec::from_iter(all.iter().map(|entry| entry.task()));
    earlier.retain(|task| task.id != open.task.id);
    let is_out = |task: &Arc<Task>| task.landed.is_some() || task.published.is_some();
    earlier.iter().all(is_out).then_some(earlier)
}

/// Returns the forge, with the variables of the person who asked, or else with the session's.
async fn find_forge(open: &Arc<OpenTask>, onto: String, services: &Services) -> Result<Forge> {
    let lent = lock(&open.entry.persons_variables).clone();
    let secrets = &services.setups.secrets;
    let variables = lent.unwrap_or_else(|| secrets.restore(&open.task.id, &open.settings.env));
    let processes = services.processes.clone();
    open.blocking(move |open| Forge::find(open, &onto, variables, processes))
        .await
}

/// Returns how many commits `to` has that `from` lacks.
fn count(history: &History, from: &str, to: &str) -> Result<usize> {
    let printed = history.text(&["rev-list", "--count", &format!("{from}..{to}")])?;
    printed.parse().map_err(Error::failed)
}

/// Returns the words for a pull request. What an agent has written is quoted as code, so that it
/// mentions nobody, closes nothing and loads no picture.
fn describe(open: &OpenTask, base: &str, commit: &str, checks: &[String]) -> Result<Description> {
    let task = &open.task;
    let commits = open.history.commits(base, commit)?;
    let subjects = commits.iter().map(|commit| commit.message.lines().next());
    let subjects = Vec::from_iter(subjects.flatten());
    let title = match subjects[..] {
        [only] => only,
        _ if task.title.is_empty() => &task.name,
        _ => &task.title,
    };

    let mut body = if checks.is_empty() {
        format!("**Not verified.** No check has been run on {commit}.\n")
    } else {
        let checks = quoted(&checks.join("\n"));
        format!("**Verified.** {commit} has passed this in a fresh checkout:\n\n{checks}")
    };
    body += &format!("\nThe commits:\n\n{}", quoted(&subjects.join("\n")));
    if let Some(report) = task.report().filter(|report| !report.answer.is_empty()) {
        body += &format!("\nThe agent's last answer:\n\n{}", quoted(&report.answer));
    }
    let scrubber = open.session.project.scope.scrubber();
    let title = scrubber.scrub(title.replace(char::is_control, " "));
    Ok(Description {
        title: headline(&title, MAX_TITLE_CHARS),
        body,
    })
}

/// Returns a text as a Markdown block of code, whose fence is longer than any in the text.
fn quoted(text: &str) -> String {
    let text = keep_ends(text.trim().into(), MAX_QUOTED_BYTES);
    let runs = text.split(|letter| letter != '`');
    let longest = runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
