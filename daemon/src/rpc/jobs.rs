//! The methods for schedules, watchers and clean-up. An agent may look, but adds jobs only through
//! its tools, which hold its rights.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use wstack_api::blocking;
use wstack_protocol::methods::*;
use wstack_protocol::{Error, Result};

use super::{Call, Table, to_the_end};
use crate::daemon::Daemon;

pub(super) fn register(table: &mut Table) {
    table.anyone(list).anyone(runs);
    table.people(add).people(rehearse).people(remove);
    table.people(pause).people(resume).people(edit);
    table.people(news).people(trim);
}

async fn add(Call { daemon, .. }: Call, job: AddJob) -> Result<JobAdded> {
    to_the_end(async move { daemon.jobs.add(job).await }).await
}

async fn list(Call { daemon, .. }: Call, ListJobs { cwd }: ListJobs) -> Result<Vec<JobInfo>> {
    let root = cwd.map(|cwd| root_of(&daemon, &cwd)).transpose()?;
    let jobs = daemon.jobs.list.of(root.as_deref());
    blocking(move || Ok(jobs.iter().map(|job| job.info()).collect())).await
}

async fn rehearse(Call { daemon, .. }: Call, params: RehearseJob) -> Result<JobRun> {
    let root = root_of(&daemon, &params.cwd)?;
    let job = daemon.jobs.list.find(&root, &params.name)?;
    to_the_end(async move { daemon.jobs.rehearse(job, params.no_prompts).await }).await
}

async fn runs(Call { daemon, .. }: Call, params: ListJobRuns) -> Result<Vec<JobRun>> {
    let root = root_of(&daemon, &params.cwd)?;
    let jobs = match params.name {
        Some(name) => vec![daemon.jobs.list.find(&root, &name)?],
        None => daemon.jobs.list.of(Some(&root)),
    };
    blocking(move || {
        let mut runs = Vec::new();
        for job in jobs {
            runs.extend(job.runs()?);
        }
        runs.sort_by_key(|run| Reverse(run.started_at));
        runs.truncate(params.limit.unwrap_or(usize::MAX));
        Ok(runs)
    })
    .await
}

async fn pause(Call { daemon, .. }: Call, PauseJob { cwd, name }: PauseJob) -> Result<JobInfo> {
    let job = daemon.jobs.list.find(&root_of(&daemon, &cwd)?, &name)?;
    to_the_end(async move { daemon.jobs.set_enabled(&job, false).await }).await
}

async fn resume(Call { daemon, .. }: Call, ResumeJob { cwd, name }: ResumeJob) -> Result<JobInfo> {
    let job = daemon.jobs.list.find(&root_of(&daemon, &cwd)?, &name)?;
    to_the_end(async move { daemon.jobs.set_enabled(&job, true).await }).await
}

async fn edit(Call { daemon, .. }: Call, params: EditJob) -> Result<JobAdded> {
    let root = root_of(&daemon, &params.cwd)?;
    let job = daemon.jobs.list.find(&root, &params.name)?;
    to_the_end(async move { daemon.jobs.edit(&job, params.changes).await }).await
}

async fn remove(Call { daemon, .. }: Call, RemoveJob { cwd, name }: RemoveJob) -> Result<JobInfo> {
    let job = daemon.jobs.list.find(&root_of(&daemon, &cwd)?, &name)?;
    to_the_end(async move { daemon.jobs.remove(job, None).await }).await
}

async fn news(Call { daemon, .. }: Call, params: GetJobNews) -> Result<Vec<String>> {
    blocking(move || daemon.jobs.take_news(&params.except)).await
}

async fn trim(Call { daemon, .. }: Call, request: TrimStorage) -> Result<Vec<Pile>> {
    daemon.collector.clone().trim(request).await
}

/// Returns the root of a directory's checkout. The directory need not exist, or a job whose folder
/// has gone could never be removed.
fn root_of(daemon: &Daemon, cwd: &Path) -> Result<PathBuf> {
    if !cwd.is_absolute() {
        let message = format!("`{}` is not an absolute path", cwd.display());
        return Err(Error::invalid(message));
    }
    daemon.projects.root_of(cwd)
}
