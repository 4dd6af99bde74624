//! Checking a new job, storing it and setting it going.

use std::sync::Arc;

use wstack_api::{DEFAULT_MODE, Environment, ModeStore, follow_links, lock};
use wstack_core::permission::Rule;
use wstack_protocol::methods::{AddJob, JobAdded, Trigger, TurnOptions, Variables};
use wstack_protocol::{Error, KeyPlace, Result, Timestamp};

use super::job::{Job, Spec};
use super::schedule::Schedule;
use super::{on_change, on_time};
use crate::base::config::{Config, Loaded};
use crate::daemon::Daemon;

const MAX_NAME_CHARS: usize = 64;
const MAX_PROMPT_BYTES: usize = 64 << 10;

/// What sets an agent's job apart from a person's.
pub struct ByAgent {
    pub address: String,
    pub enabled: bool,
    pub survives_restarts: bool,
    pub at_most: usize,
}

pub async fn add(daemon: &Arc<Daemon>, new: AddJob, agent: Option<ByAgent>) -> Result<JobAdded> {
    let AddJob {
        name,
        prompt,
        trigger,
        time_zone,
        worktree,
        mut options,
    } = new;
    let (jobs, cwd) = (&daemon.jobs, options.cwd.take().unwrap_or_default());
    let (project, time_zone) = (daemon.projects.of(&cwd)?, time_zone.unwrap_or("UTC".into()));
    let first =
        Schedule::of(&trigger, &time_zone)?.map(|schedule| schedule.after(Timestamp::now()));
    if first == Some(None) {
        return Err(
            Error::invalid(format!("`{trigger}` never comes")).hint("check its day and its month")
        );
    }
    if worktree && trigger.is_watcher() {
        return Err(Error::invalid(
            "a worktree starts from the last commit, so it would lack the changes that were seen",
        )
        .hint("leave out `--worktree`"));
    }
    if worktree && !project.root.join(".git").exists() {
        return Err(
            Error::invalid("a worktree needs a git repository").hint("leave out `--worktree`")
        );
    }
    let Loaded {
        config,
        catalog,
        mut warnings,
        ..
    } = daemon.configs.load(&project)?;
    let env = config.environment(options.env.take().unwrap_or_default());
    check_prompt(&prompt)?;
    daemon
        .modes
        .find(options.mode.as_deref().unwrap_or(DEFAULT_MODE))?;
    for rule in &options.allow {
        warnings.extend(
            daemon
                .configs
                .validate_rule(&rule.parse::<Rule>()?, &catalog),
        );
    }
    warnings.extend(keys_after_a_reboot(daemon, &config, options.model.as_deref(), &env).await?);

    let _one_at_a_time = jobs.adding.lock().await;
    let others = jobs.of(Some(&project.root));
    let agents_jobs = others.iter().filter(|job| job.spec.agent.is_some()).count();
    if agent
        .as_ref()
        .is_some_and(|agent| agents_jobs >= agent.at_most)
    {
        return Err(Error::limit(format!(
            "agents have {agents_jobs} jobs here, and may have no more"
        ))
        .hint("cancel one; the user can raise `extensions.cron.maxConcurrentJobs`"));
    }
    let spec = Spec {
        name: choose_name(name, &trigger, &others)?,
        project: project.root.clone(),
        prompt,
        trigger,
        time_zone,
        enabled: agent.as_ref().is_none_or(|agent| agent.enabled),
        survives_restarts: agent.as_ref().is_none_or(|agent| agent.survives_restarts),
        agent: agent.map(|agent| agent.address),
        worktree,
        options: TurnOptions {
            cwd: Some(follow_links(&cwd)),
            env: Some(env.public().clone()),
            for_parent: false,
            ..options
        },
    };
    let next_at = first.flatten().filter(|_| spec.enabled);
    let job = Job::new(
        jobs.folder.join(wstack_core::new_id()),
        spec,
        Default::default(),
        env.secrets().clone(),
    )?;
    let changes = on_change::subscribe(daemon, &job, true).await?;
    job.update(move |state| state.next_at = next_at).await?;
    lock(&jobs.all).push(job.clone());
    match changes {
        Some(changes) => tokio::spawn(on_change::keep(daemon.clone(), job.clone(), changes, None)),
        None => tokio::spawn(on_time::keep(daemon.clone(), job.clone(), None)),
    };
    warnings.extend(job.untold_problem());
    Ok(JobAdded {
        job: job.info(),
        warnings,
    })
}

fn choose_name(name: Option<String>, trigger: &Trigger, others: &[Arc<Job>]) -> Result<String> {
    let is_taken = |name: &String| others.iter().any(|job| job.spec.name == *name);
    let stem = if trigger.is_watcher() { "watch" } else { "job" };
    let free = || {
        (1..)
            .map(|number| format!("{stem}-{number}"))
            .find(|name| !is_taken(name))
    };
    let name = name.or_else(free).unwrap_or_default();
    if name.trim().is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || name.contains(char::is_control)
    {
        return Err(Error::invalid(format!(
            "a job's name must be one line of 1 to {MAX_NAME_CHARS} characters"
        )));
    }
    if is_taken(&name) {
        return Err(
            Error::conflict(format!("this project already has a job `{name}`"))
                .hint("choose another name, or remove that job first"),
        );
    }
    Ok(name)
}

fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what each run should do"));
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        return Err(Error::invalid(format!(
            "a job's prompt may have {} KiB",
            MAX_PROMPT_BYTES >> 10
        ))
        .hint("save the text in a file, and name the file in the prompt"));
    }
    Ok(())
}

/// Fails if the job has no model even now, and warns of each key that only this daemon would have.
async fn keys_after_a_reboot(
    daemon: &Daemon,
    config: &Arc<Config>,
    model: Option<&str>,
    env: &Environment,
) -> Result<Vec<String>> {
    let (mut warnings, stored) = (Vec::new(), daemon.keys.list()?);
    let choose = async |model: Option<&str>, env: &Environment| {
        daemon.models.switchboard(config, env).choose(model).await
    };
    let now = daemon.keys.complete(env.clone(), &mut warnings).await?;
    let model = choose(model, &now).await?.name;
    let provider = model.split('/').next().unwrap_or_default();
    let place = |variable: &str| {
        stored
            .iter()
            .find(|key| key.variable == variable)
            .map(|key| key.place)
    };
    let mut lasting: Variables = now.public().clone();
    let (lost, kept): (Variables, Variables) = now
        .secrets()
        .clone()
        .into_iter()
        .partition(|(variable, _)| place(variable) != Some(KeyPlace::Vault));
    lasting.extend(kept);

    let usual = wstack_providers::key_variable(provider);
    let has_no_key = choose(Some(&model), &config.environment(lasting.clone()))
        .await
        .is_err();
    for (variable, value) in &lost {
        let mut with_it = lasting.clone();
        with_it.insert(variable.clone(), value.clone());
        let is_the_key = *variable == usual
            || has_no_key
                && choose(Some(&model), &config.environment(with_it))
                    .await
                    .is_ok();
        if !is_the_key && now.withheld().any(|name| name == variable) {
            continue;
        }
        let why = match place(variable) {
            Some(_) => {
                "is in the system keyring, which stays locked after a reboot until you log in"
            }
            None => {
                "is only in this terminal's environment, so the job loses it when the daemon restarts"
            }
        };
        let name = if *variable == usual {
            provider
        } else {
            variable
        };
        warnings.push(format!(
            "{variable} {why}; `wstack auth set {name} --vault` keeps it within reach"
        ));
    }
    Ok(warnings)
}
