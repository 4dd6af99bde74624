//! Checks new tasks, and queues them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use jiff::SignedDuration;
use wstack_api::{DEFAULT_MODE, ModeStore, blocking, follow_links};
use wstack_core::permission::Rule;
use wstack_protocol::framing::MAX_PROMPT_BYTES;
use wstack_protocol::methods::{CreateTasks, NewTask, TurnOptions};
use wstack_protocol::text::headline;
use wstack_protocol::{Approvals, Error, Result, TaskInfo, Timestamp};

use super::git::History;
use super::open_task::unattended;
use super::roll::Roll;
use super::task::{Dependency, Message, Order, Sender, Task};
use super::{Board, Services};
use crate::base::project::Project;
use crate::sessions::check_name;

/// How many tasks a project may have that have not landed.
const MAX_OPEN_TASKS: usize = 1000;

/// Takes in new tasks.
pub struct Intake {
    services: Arc<Services>,
    roll: Roll,
    board: Arc<Board>,
}

impl Intake {
    pub(super) fn new(services: Arc<Services>, roll: Roll, board: Arc<Board>) -> Self {
        Self {
            services,
            roll,
            board,
        }
    }

    /// Queues tasks, all of them or none. `agent` is the address of the agent that asks, unless a
    /// person does. Its caller must have cut the request down to that agent's rights.
    pub async fn create(
        &self,
        request: CreateTasks,
        agent: Option<String>,
    ) -> Result<Vec<TaskInfo>> {
        let Services {
            book,
            projects,
            configs,
            setups,
            ..
        } = &*self.services;
        let cwd = follow_links(&request.options.cwd.clone().unwrap_or_default());
        let project = projects.of(&cwd)?;
        self.check_count(request.tasks.len(), &project)?;
        let order = in_order(&request.tasks)?;
        let loaded = configs.load(&project)?;
        let env = loaded
            .config
            .environment(request.options.env.clone().unwrap_or_default());
        let mut options = self.check_options(request.options, &project).await?;
        options.env = Some(env.public().clone());
        let onto = {
            let project = project.clone();
            let env = env.clone();
            let named = request.onto.clone();
            let is_confined =
                options.approvals() == Approvals::Auto || options.sandbox == Some(true);
            blocking(move || {
                let history = History::open(&project.main, &env, false)?;
                if is_confined {
                    check_sandbox_can_commit(&history)?;
                }
                branch_of(&project, &history, named)
            })
        };
        let onto = onto.await?;
        if request.land && onto.is_none() {
            let error = Error::invalid("the head is detached, so there is no branch to land on");
            return Err(error.hint("switch to a branch, or name one with `--onto`"));
        }

        let _deciding = book.decisions.lock().await;
        let mut ids = HashMap::new();
        let mut tasks = Vec::new();
        let now = Timestamp::now();
        for (new, place) in order.into_iter().zip(0..) {
            self.board.check_name_is_free(&new.name, &cwd).await?;
            let mut after = Vec::new();
            for name in &new.after {
                after.push(self.dependency(name, &ids, &project.main).await?);
            }
            let id = wstack_core::new_id();
            ids.insert(new.name.as_str(), id.clone());
            let prompt = project.scope.scrubber().scrub(new.prompt.clone());
            let title = headline(prompt.trim().lines().next().unwrap_or_default(), 72);
            let message = match &agent {
                // This also keeps the prompt from being a slash command.
                Some(agent) => Message::new(
                    Sender::Agent,
                    format!("[A task from the agent {agent}.]\n\n{prompt}"),
                ),
                None => Message::new(Sender::Person, prompt),
            };
            tasks.push(Task {
                id,
                name: new.name.clone(),
                title,
                main: project.main.clone(),
                created_at: now + SignedDuration::from_nanos(place),
                is_handed_out: true,
                agent: agent.clone(),
                backlog_item: new.backlog_item.clone(),
                onto: onto.clone(),
                after,
                lands: request.land,
                squash: request.squash,
                first_verify: options.verify.clone(),
                secret_names: env.secrets().keys().cloned().collect(),
                order: Some(Order {
                    cwd: cwd.clone(),
                    options: options.clone(),
                }),
                messages: vec![message],
                ..Task::default()
            });
        }
        for task in &tasks {
            setups.secrets.offer(&task.id, &env);
        }
        book.add(tasks).await?;
        let entries = request
            .tasks
            .iter()
            .filter_map(|new| book.get(&ids[new.name.as_str()]));
        Ok(entries.map(|entry| self.board.describe(&entry)).collect())
    }

    fn check_count(&self, count: usize, project: &Project) -> Result<()> {
        if count == 0 {
            return Err(Error::invalid("there are no tasks").hint("give at least one in `tasks`"));
        }
        let mut open = self.services.book.all();
        open.retain(|entry| entry.task().main == project.main && entry.task().landed.is_none());
        if open.len() + count > MAX_OPEN_TASKS {
            let message = format!("a project may have {MAX_OPEN_TASKS} tasks that have not landed");
            return Err(Error::limit(message).hint("land or drop some first"));
        }
        Ok(())
    }

    /// Returns the options for a first turn, or fails if no turn could start with them.
    async fn check_options(
        &self,
        mut options: TurnOptions,
        project: &Project,
    ) -> Result<TurnOptions> {
        let setups = &self.services.setups;
        options.check_approvals()?;
        options.set_approvals(options.approvals_or(Approvals::Auto));
        for rule in &options.allow {
            rule.parse::<Rule>()?;
        }
        setups
            .modes
            .find(options.mode.as_deref().unwrap_or(DEFAULT_MODE))?;
        let variables = options.env.take().unwrap_or_default();
        let model = setups.choose_model(project, options.model.as_deref(), variables);
        options.model = Some(model.await?);
        Ok(unattended(options))
    }

    /// Finds the task that `--after` names, among the new ones first.
    async fn dependency(
        &self,
        name: &str,
        new_ids: &HashMap<&str, String>,
        main: &Path,
    ) -> Result<Dependency> {
        let mut dependency = Dependency {
            id: new_ids.get(name).cloned().unwrap_or_default(),
            name: name.into(),
            was_dropped: false,
        };
        if !new_ids.contains_key(name) {
            let task = self
                .roll
                .find_task(name, main)
                .await
                .map_err(|error| {
                    Error::new(
                        error.kind,
                        format!("no task can come after {name}: {}", error.message),
                    )
                    .hint("`wstack status` lists the tasks; hand out the earlier one first")
                })?
                .task();
            if task.main != main {
                let message = format!("{name} is a task of `{}`", task.main.display());
                return Err(Error::invalid(message).hint("`--after` takes a task of this project"));
            }
            dependency.id.clone_from(&task.id);
            dependency.name.clone_from(&task.name);
        }
        Ok(dependency)
    }
}

/// Returns the branch that tasks from this checkout land on, unless its head is detached.
fn branch_of(
    project: &Project,
    history: &History,
    named: Option<String>,
) -> Result<Option<String>> {
    let no_commit = || {
        Error::invalid("a task needs a git repository with a commit")
            .hint("commit first, or use `wstack run --detach`")
    };
    if !project.root.join(".git").exists() {
        return Err(no_commit());
    }
    let Some(branch) = named.clone().or_else(|| history.branch_in(&project.root)) else {
        return Ok(None);
    };
    match history.tip(&branch)? {
        Some(_) => Ok(Some(branch)),
        None if named.is_some() => Err(no_such_branch(&branch)),
        None => Err(no_commit()),
    }
}

/// Fails if the repository keeps all of its refs in one table, which no sandbox may write to.
fn check_sandbox_can_commit(history: &History) -> Result<()> {
    let mut settings = history.settings.iter();
    if settings.any(|setting| setting.key == "extensions.refstorage" && setting.value == "reftable")
    {
        let message = "a task cannot commit from its sandbox in a repository that uses reftable";
        let hint = "convert it with `git refs migrate --ref-format=files`, or use `--accept-edits`";
        return Err(Error::invalid(message).hint(hint));
    }
    Ok(())
}

/// Returns the error for an `--onto` that names no branch.
pub fn no_such_branch(branch: &str) -> Error {
    Error::not_found(format!("there is no branch {branch}")).hint("`--onto` takes a local branch")
}

/// Fails if a text cannot be a prompt.
pub fn check_prompt(text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty").hint("say what the agent should do"));
    }
    // Some is left for what is added to it.
    let most = MAX_PROMPT_BYTES / 2;
    if text.len() > most {
        let error = Error::invalid(format!("the prompt is longer than {} MiB", most >> 20));
        return Err(error.hint("commit the text as a file, and name the file in the prompt"));
    }
    Ok(())
}

/// Checks the tasks of one request, and returns each after those that it comes after.
fn in_order(tasks: &[NewTask]) -> Result<Vec<&NewTask>> {
    let mut by_name = HashMap::new();
    for task in tasks {
        check_name(&task.name)?;
        check_prompt(&task.prompt)?;
        if by_name.insert(task.name.as_str(), task).is_some() {
            let error = Error::invalid(format!("two tasks are called {}", task.name));
            return Err(error.hint("give each a name of its own"));
        }
    }
    let mut ordered = Vec::new();
    for task in tasks {
        visit(task, &by_name, &mut Vec::new(), &mut ordered)?;
    }
    Ok(ordered)
}

/// Adds a task to `ordered`, after those before it. `path` holds the tasks that led here.
fn visit<'a>(
    task: &'a NewTask,
    by_name: &HashMap<&str, &'a NewTask>,
    path: &mut Vec<&'a str>,
    ordered: &mut Vec<&'a NewTask>,
) -> Result<()> {
    if ordered.iter().any(|other| other.name == task.name) {
        return Ok(());
    }
    if let Some(start) = path.iter().position(|name| *name == task.name) {
        let cycle = path[start..].join(" after ");
        let message = format!("the tasks form a cycle: {cycle} after {}", task.name);
        return Err(Error::invalid(message).hint("take one `after` out, so that one can start"));
    }
    path.push(&task.name);
    for before in task
        .after
        .iter()
        .filter_map(|name| by_name.get(name.as_str()))
    {
        visit(before, by_name, path, ordered)?;
    }
    path.pop();
    ordered.push(task);
    Ok(())
}
