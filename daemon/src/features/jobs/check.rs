//! Checks a new or edited job before it is stored.

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::{DEFAULT_MODE, Environment, ModeStore, follow_links};
use wstack_core::permission::Rule;
use wstack_protocol::methods::{AddJob, Trigger, TurnOptions, Variables};
use wstack_protocol::{Error, KeyPlace, Result, Timestamp};

use super::definition::Definition;
use super::job::{ScheduledJob, Spec};
use super::schedule::Schedule;
use crate::base::config::{Config, ConfigLoader, Loaded};
use crate::base::keys::Keys;
use crate::base::models::Models;
use crate::base::project::{Project, Projects};
use crate::base::storage::ModeFile;
use crate::sessions::Sessions;

const MAX_NAME_CHARS: usize = 64;
const MAX_PROMPT_BYTES: usize = 64 << 10;
const USUAL_TIME_ZONE: &str = "UTC";

/// Refuses a job that could never run, and warns of one that a reboot would stop.
pub(super) struct JobChecker {
    pub projects: Arc<Projects>,
    pub configs: Arc<ConfigLoader>,
    pub keys: Arc<Keys>,
    pub models: Arc<Models>,
    pub modes: Arc<ModeFile>,
    pub sessions: Arc<Sessions>,
}

/// A new job that has passed every check that does not depend on the other jobs.
pub(super) struct CheckedJob {
    /// The root of its checkout.
    pub root: PathBuf,
    /// What it does, with a resolved directory and without secrets.
    pub definition: Definition,
    /// The variables of whoever added it, with the secret ones.
    pub env: Environment,
    pub warnings: Vec<String>,
    /// The name that was asked for.
    name: Option<String>,
}

/// What sets an agent's job apart from a person's.
pub(super) struct ByAgent {
    pub address: String,
    pub enabled: bool,
    pub survives_restarts: bool,
    /// How many jobs agents may have in the checkout.
    pub at_most: usize,
}

impl JobChecker {
    /// Checks a new job.
    pub async fn check(&self, new: AddJob) -> Result<CheckedJob> {
        let mut definition = Definition {
            prompt: new.prompt,
            trigger: new.trigger,
            time_zone: new.time_zone.unwrap_or(USUAL_TIME_ZONE.into()),
            enabled: true,
            worktree: new.worktree,
            options: new.options,
        };
        let cwd = definition.options.cwd.take().unwrap_or_default();
        let project = self.projects.of(&cwd)?;
        let mut loaded = self.check_definition(&definition, &project)?;

        let variables = definition.options.env.take().unwrap_or_default();
        let env = loaded.config.environment(variables);
        let model = definition.options.model.as_deref();
        let key_warnings = self.check_keys(&loaded.config, model, &env).await?;
        loaded.warnings.extend(key_warnings);

        definition.options = TurnOptions {
            cwd: Some(follow_links(&cwd)),
            env: Some(env.public().clone()),
            for_parent: false,
            ..definition.options
        };
        Ok(CheckedJob {
            root: project.root.clone(),
            definition,
            env,
            warnings: loaded.warnings,
            name: new.name,
        })
    }

    /// Checks what an edit would make of a job, and returns the warnings.
    pub async fn check_edit(&self, job: &ScheduledJob, edited: &Definition) -> Result<Vec<String>> {
        let cwd = edited.cwd(&job.spec.project);
        if !cwd.is_dir() {
            let message = format!("the job's folder `{}` has gone", cwd.display());
            return Err(Error::not_found(message).hint("bring the folder back, or remove the job"));
        }
        let project = self.projects.at(job.spec.project.clone());
        let mut loaded = self.check_definition(edited, &project)?;

        let public = edited.options.env.clone().unwrap_or_default();
        let variables = self.sessions.secrets().restore(&job.secrets_id(), &public);
        let env = loaded.config.environment(variables);
        let model = edited.options.model.as_deref();
        let keeps_model = job.revision().definition.options.model.as_deref() == model;
        let remedy = "a job has only the variables that it was added with, and the keys that \
                      `wstack auth set` has stored";
        match self.check_keys(&loaded.config, model, &env).await {
            Ok(warnings) => loaded.warnings.extend(warnings),
            // A key that went with an earlier daemon is no reason to refuse another prompt or time.
            Err(error) if keeps_model => {
                let warning = format!("its runs will fail: {}; {remedy}", error.message);
                loaded.warnings.push(warning);
            }
            Err(error) => {
                let hint = error.hint.as_ref().map(|hint| format!("{hint}; {remedy}"));
                return Err(error.hint(hint.unwrap_or(remedy.into())));
            }
        }
        Ok(loaded.warnings)
    }

    /// Checks all but the model. Returns the project's config, with the job's warnings added.
    fn check_definition(&self, definition: &Definition, project: &Project) -> Result<Loaded> {
        check_times(definition)?;
        if definition.worktree {
            check_worktree(&definition.trigger, project)?;
        }
        let mut loaded = self.configs.load(project)?;
        check_prompt(&definition.prompt)?;
        let options = &definition.options;
        let mode = options.mode.as_deref();
        self.modes.find(mode.unwrap_or(DEFAULT_MODE))?;

        options.check_approvals()?;
        for rule in &options.allow {
            let rule: Rule = rule.parse()?;
            let warning = self.configs.validate_rule(&rule, &loaded.catalog);
            loaded.warnings.extend(warning);
        }
        Ok(loaded)
    }

    /// Fails if the job has no model even now, and warns of each key that only this daemon has.
    async fn check_keys(
        &self,
        config: &Arc<Config>,
        model: Option<&str>,
        env: &Environment,
    ) -> Result<Vec<String>> {
        let stored = self.keys.list()?;
        let place_of = |variable: &str| {
            let key = stored.iter().find(|key| key.variable == variable);
            key.map(|key| key.place)
        };
        let mut warnings = Vec::new();
        let env = self.keys.complete(env.clone(), &mut warnings).await?;
        let switchboard = self.models.switchboard(config, &env);
        let model = switchboard.choose(model).await?.name;

        let mut lasting = env.public().clone();
        let mut lost = Variables::new();
        for (variable, value) in env.secrets().clone() {
            if place_of(&variable) == Some(KeyPlace::Vault) {
                lasting.insert(variable, value);
            } else {
                lost.insert(variable, value);
            }
        }

        let provider = model.split('/').next().unwrap_or_default();
        let usual_variable = wstack_providers::key_variable(provider);
        let lacks_key = !self.reaches(config, &model, lasting.clone()).await;
        for (variable, value) in lost {
            let is_usual = variable == usual_variable;
            let mut with_it = lasting.clone();
            with_it.insert(variable.clone(), value);
            let is_the_key = is_usual || lacks_key && self.reaches(config, &model, with_it).await;
            // A secret that commands never get, and that is not the key, will not be missed.
            if !is_the_key && env.withheld().any(|name| *name == variable) {
                continue;
            }
            let why = if place_of(&variable).is_some() {
                "is in the system keyring, which stays locked after a reboot until you log in"
            } else {
                "is only in this terminal's environment, so the job loses it when the daemon \
                 stops"
            };
            let name = if is_usual { provider } else { &variable };
            warnings.push(format!(
                "{variable} {why}; `wstack auth set {name} --vault` keeps it within reach"
            ));
        }
        Ok(warnings)
    }

    /// Returns whether the model can be chosen with these variables alone.
    async fn reaches(&self, config: &Arc<Config>, model: &str, variables: Variables) -> bool {
        let env = config.environment(variables);
        let switchboard = self.models.switchboard(config, &env);
        switchboard.choose(Some(model)).await.is_ok()
    }
}

impl CheckedJob {
    /// Returns the job's fixed part, if there is room for it and its name beside `others`.
    pub fn spec_beside(
        &self,
        others: &[Arc<ScheduledJob>],
        agent: Option<ByAgent>,
    ) -> Result<Spec> {
        let by_agents = others.iter().filter(|job| job.spec.agent.is_some()).count();
        if let Some(agent) = &agent
            && by_agents >= agent.at_most
        {
            let message = format!("agents have {by_agents} jobs here, and may have no more");
            return Err(Error::limit(message)
                .hint("cancel one; the user can raise `extensions.cron.maxConcurrentJobs`"));
        }
        Ok(Spec {
            name: choose_name(self.name.clone(), &self.definition.trigger, others)?,
            project: self.root.clone(),
            survives_restarts: agent.as_ref().is_none_or(|agent| agent.survives_restarts),
            agent: agent.map(|agent| agent.address),
        })
    }
}

fn check_times(definition: &Definition) -> Result<()> {
    let schedule = Schedule::of(&definition.trigger, &definition.time_zone)?;
    if schedule.is_some_and(|schedule| schedule.after(Timestamp::now()).is_none()) {
        let message = format!("`{}` never comes", definition.trigger);
        return Err(Error::invalid(message).hint("check its day and its month"));
    }
    Ok(())
}

fn check_worktree(trigger: &Trigger, project: &Project) -> Result<()> {
    let objection = if trigger.is_watcher() {
        "a worktree starts from the last commit, so it would lack the changes that were seen"
    } else if !project.root.join(".git").exists() {
        "a worktree needs a git repository"
    } else {
        return Ok(());
    };
    Err(Error::invalid(objection).hint("leave out `--worktree`"))
}

fn check_prompt(prompt: &str) -> Result<()> {
    if prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what each run should do"));
    }
    if prompt.len() > MAX_PROMPT_BYTES {
        let message = format!("a job's prompt may have {} KiB", MAX_PROMPT_BYTES >> 10);
        return Err(Error::invalid(message)
            .hint("save the text in a file, and name the file in the prompt"));
    }
    Ok(())
}

/// Checks the name that was asked for, or else returns the first free one with a number.
fn choose_name(
    asked: Option<String>,
    trigger: &Trigger,
    others: &[Arc<ScheduledJob>],
) -> Result<String> {
    let is_taken = |name: &String| others.iter().any(|job| job.spec.name == *name);
    let Some(name) = asked else {
        let stem = if trigger.is_watcher() { "watch" } else { "job" };
        let mut numbered = (1..).map(|number| format!("{stem}-{number}"));
        return Ok(numbered.find(|name| !is_taken(name)).unwrap_or_default());
    };
    if name.trim().is_empty()
        || name.chars().count() > MAX_NAME_CHARS
        || name.contains(char::is_control)
    {
        return Err(Error::invalid(format!(
            "a job's name must be one line of 1 to {MAX_NAME_CHARS} characters"
        )));
    }
    if is_taken(&name) {
        let message = format!("this project already has a job `{name}`");
        return Err(Error::conflict(message).hint("choose another name, or remove that job first"));
    }
    Ok(name)
}
