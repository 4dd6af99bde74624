//! The task of a job that watches files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use wstack_api::lock;
use wstack_protocol::methods::Trigger;
use wstack_protocol::{Origin, Result};

use super::JobsConfig;
use super::changes::{self, Blame, Changes, blame};
use super::job::{Job, Turn};
use super::pattern::Pattern;
use super::run::{self, Cause};
use super::seen;
use super::tree::Problem;
use crate::daemon::Daemon;
use crate::features::undo::Ledger;
use crate::features::undo::Span;

const RETRY_AFTER: Duration = Duration::from_secs(60);
/// Runs in a row that only other jobs' edits may start: two watchers could keep each other going
/// for ever.
const MAX_CHAIN: u32 = 5;

/// What a run leaves in the background writes outside any call. So this many runs in a row that
/// each follow the last so closely are taken for a loop, whoever seems to have written.
const MAX_ECHOES: u32 = 10;
const ECHO_WITHIN: Duration = Duration::from_secs(5);

/// `None` for a job that has a schedule. What a job watches may go missing later, but not while it
/// `is_new`.
pub async fn subscribe(
    daemon: &Arc<Daemon>,
    job: &Arc<Job>,
    is_new: bool,
) -> Result<Option<Changes>> {
    let Trigger::OnChange(glob) = &job.spec.trigger else {
        return Ok(None);
    };
    let pattern = || Pattern::new(glob, &job.cwd(), &job.spec.project, true);
    let mut changes = daemon
        .jobs
        .trees
        .subscribe(&job.spec.project, vec![pattern()?], is_new)
        .await?;
    let present = changes.tree.list(pattern()?).await;
    // What changed during a run that a daemon left open may be that run's own work.
    match job
        .last_stored()
        .filter(|_| !is_new && job.running().is_none())
    {
        Some(since) => changes.missed = seen::missed(job, present, since).await?,
        None => seen::reset(job, present).await?,
    }
    *lock(&job.problem) = changes.problem();
    Ok(Some(changes))
}

/// For a stored job, whose checkout may be on a disk that is not there yet.
pub async fn resume(daemon: Arc<Daemon>, job: Arc<Job>, mut open: Option<Turn>) {
    // From now on, since a resumed run need not wait for the tree to be read.
    let calls = open
        .as_ref()
        .map(|_| Ledger::of(&daemon.projects.at(job.spec.project.clone())).calls());
    loop {
        match subscribe(&daemon, &job, false).await {
            Ok(Some(changes)) => {
                let mut own = None;
                if let Some((_turn, calls)) = open.zip(calls) {
                    run::conclude(&daemon, &job).await;
                    own = Some(calls.so_far());
                }
                return keep(daemon, job, changes, own).await;
            }
            Ok(None) => return,
            Err(error) => *lock(&job.problem) = Problem::of(error.message),
        }
        if let Some(_turn) = open.take() {
            run::conclude(&daemon, &job).await;
        }
        if job
            .removed
            .run_until_cancelled(tokio::time::sleep(RETRY_AFTER))
            .await
            .is_none()
        {
            return;
        }
    }
}

/// `during_run` has the calls that were made in the checkout while the last run went on.
pub async fn keep(
    daemon: Arc<Daemon>,
    job: Arc<Job>,
    mut changes: Changes,
    during_run: Option<Vec<Arc<Span>>>,
) {
    let (ledger, mut during_run) = (
        Ledger::of(&daemon.projects.at(job.spec.project.clone())),
        during_run.unwrap_or_default(),
    );
    // `held` has changes that started no run. The next run is told of them.
    let (mut chain, mut ran_on_a_doubt, mut held) = (0, false, BTreeMap::new());
    let (mut echoes, mut last_end) = (0, std::time::UNIX_EPOCH);
    while let Some(Some(first)) = job.removed.run_until_cancelled(changes.next()).await {
        let (calls, config) = (
            ledger.calls(),
            JobsConfig::of(&daemon, &job.spec.project).unwrap_or_default(),
        );
        let mut batch = changes
            .settle(first, Duration::from_millis(config.debounce_ms))
            .await;
        let _turn = job.turn.lock().await;
        run::log(daemon.projects.check_folder(&job.spec.project));
        if job.removed.is_cancelled() {
            return;
        }
        let calls = [calls.so_far(), during_run.clone()].concat();
        let by_jobs = changes::made_by(&daemon, &calls, |it| it.origin == Origin::Job);
        let own = changes::made_by(&daemon, &by_jobs, |it| {
            it.origin == Origin::Job && it.name.as_ref() == Some(&job.spec.name)
        });
        let own_changes: Vec<_> = batch
            .extract_if(.., |change| blame(change, &own) == Blame::Theirs)
            .collect();
        run::log(seen::note(&job, changes::net(&own_changes)).await);
        let files = changes::net(&batch);
        if files.is_empty() {
            continue;
        }
        held.extend(files);
        let only_by = |calls: &[Arc<Span>]| {
            batch
                .iter()
                .all(|change| blame(change, calls) != Blame::NotTheirs)
        };
        // A doubt is worth one run. If that raises another, the job's own command is the likely
        // cause.
        if ran_on_a_doubt && only_by(&own) {
            continue;
        }
        (chain, ran_on_a_doubt) = (if only_by(&by_jobs) { chain + 1 } else { 0 }, only_by(&own));
        if chain > MAX_CHAIN {
            let text = format!(
                "other jobs' edits have set it off {MAX_CHAIN} times in a row; it waits for yours"
            );
            *lock(&job.problem) = Problem::of(text);
            continue;
        }
        echoes = if batch
            .iter()
            .all(|change| change.at < last_end + ECHO_WITHIN)
        {
            echoes + 1
        } else {
            0
        };
        if echoes >= MAX_ECHOES {
            let text = format!(
                "files changed right after each of its last {MAX_ECHOES} runs; it waits for a later change"
            );
            *lock(&job.problem) = Problem::of(text);
            continue;
        }
        *lock(&job.problem) = changes.problem();
        let calls = ledger.calls();
        let files = std::mem::take(&mut held);
        if run::begin(&daemon, &job, Cause::Changed(changes::describe(&files)))
            .await
            .is_ok()
        {
            run::log(seen::note(&job, files).await);
            run::conclude(&daemon, &job).await;
        }
        (during_run, last_end) = (calls.so_far(), std::time::SystemTime::now());
    }
}
