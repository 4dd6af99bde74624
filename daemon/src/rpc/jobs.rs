//! Schedules, watchers and clean-up. An agent may look; it adds jobs only through its tools, which
//! hold its rights.

use std::path::{Path, PathBuf};

use wstack_api::blocking;
use wstack_protocol::methods::*;
use wstack_protocol::{Error, Result};

use super::{Call, Table};
use crate::daemon::Daemon;
use crate::features::jobs;

pub(super) fn register(table: &mut Table) {
    table.anyone(list).anyone(runs);
    table
        .people(add)
        .people(rehearse)
        .people(remove)
        .people(news)
        .people(trim);
}

/// The folder need not exist, or a job whose folder has gone could never be removed.
fn root_of(daemon: &Daemon, cwd: &Path) -> Result<PathBuf> {
    if !cwd.is_absolute() {
        return Err(Error::invalid(format!(
            "`{}` is not an absolute path",
            cwd.display()
        )));
    }
    daemon.projects.root_of(cwd)
}

/// A client that leaves must not stop the work half-way.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work)
        .await
        .map_err(|cause| Error::failed(format!("internal error: {cause}")))?
}

async fn add(Call { daemon, .. }: Call, job: AddJob) -> Result<JobAdded> {
    to_the_end(async move { jobs::add(&daemon, job, None).await }).await
}

async fn list(Call { daemon, .. }: Call, ListJobs { cwd }: ListJobs) -> Result<Vec<JobInfo>> {
    let root = cwd
        .as_deref()
        .map(|cwd| root_of(&daemon, cwd))
        .transpose()?;
    blocking(move || {
        Ok(daemon
            .jobs
            .of(root.as_deref())
            .iter()
            .map(|job| job.info())
            .collect())
    })
    .await
}

async fn rehearse(
    Call { daemon, .. }: Call,
    RehearseJob {
        cwd,
        name,
        no_prompts,
    }: RehearseJob,
) -> Result<JobRun> {
    let job = daemon.jobs.find(&root_of(&daemon, &cwd)?, &name)?;
    to_the_end(jobs::rehearse(daemon, job, no_prompts)).await
}

async fn runs(
    Call { daemon, .. }: Call,
    ListJobRuns { cwd, name, limit }: ListJobRuns,
) -> Result<Vec<JobRun>> {
    let jobs = match name {
        Some(name) => vec![daemon.jobs.find(&root_of(&daemon, &cwd)?, &name)?],
        None => daemon.jobs.of(Some(&root_of(&daemon, &cwd)?)),
    };
    let mut runs = blocking(move || {
        jobs.iter()
            .map(|job| job.runs())
            .collect::<Result<Vec<_>>>()
    })
    .await?
    .concat();
    runs.sort_by_key(|run| std::cmp::Reverse(run.started_at));
    runs.truncate(limit.unwrap_or(usize::MAX));
    Ok(runs)
}

async fn remove(Call { daemon, .. }: Call, RemoveJob { cwd, name }: RemoveJob) -> Result<JobInfo> {
    let job = daemon.jobs.find(&root_of(&daemon, &cwd)?, &name)?;
    to_the_end(async move { daemon.jobs.remove(&daemon, job, None).await }).await
}

async fn news(Call { daemon, .. }: Call, _: GetJobNews) -> Result<Vec<String>> {
    blocking(move || daemon.jobs.take_news()).await
}

async fn trim(Call { daemon, .. }: Call, request: TrimStorage) -> Result<Vec<Pile>> {
    jobs::gc::trim(daemon, request).await
}
