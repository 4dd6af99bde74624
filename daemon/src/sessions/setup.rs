//! Builds what a turn or a direct call runs with, from its options, its session's settings and the
//! config.
//!
//! [`SetupBuilder::for_turn`] and [`SetupBuilder::for_call`] settle the choices: variables, model,
//! mode and terms. [`SetupBuilder::build`] then makes core's values from them.

mod confinement;
mod lost_keys;
mod role;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use wstack_api::{DEFAULT_MODE, Environment, ModeStore, PluginDefinition, Workspace, follow_links};
use wstack_core::commands::Overrides;
use wstack_core::permission::{Checkouts, RulePolicy, SessionRules};
use wstack_core::{
    Attachments, Audience, Author, CallSetup, Guidance, LiveRights, Model, Parts, ScopeRights,
    ScopeSettings, Selected, TurnSetup, skills,
};
use wstack_protocol::methods::{TurnOptions, Variables};
use wstack_protocol::{AgentMode, Amount, CommandInfo, Error, Origin, Result};

pub(super) use self::confinement::Confinement;
pub use self::lost_keys::EarlierWork;
use self::role::OwnRole;
use super::turn_handle::Standing;
use super::{
    Additions, Enclosures, Features, OpenSession, Secrets, Settings, TurnHandle, Work, rights,
};
use crate::base::config::{Config, ConfigLoader, Loaded, UserRules};
use crate::base::keys::Keys;
use crate::base::models::{Models, WithOwnPrices};
use crate::base::project::{Project, Projects, linked_worktrees, variables_for_worktree};
use crate::base::sandbox::Registries;
use crate::base::spending::SpendingLog;
use crate::base::storage::ModeFile;
use crate::base::worker;

/// Sets up turns and direct calls. Config is read anew for each.
pub struct SetupBuilder {
    /// Says which project a directory belongs to.
    pub projects: Arc<Projects>,
    /// Loads config.
    pub configs: Arc<ConfigLoader>,
    /// The stored keys, which complete a session's variables.
    pub keys: Arc<Keys>,
    /// Chooses the model.
    pub models: Arc<Models>,
    /// The modes, such as `plan`.
    pub modes: Arc<ModeFile>,
    /// Where model calls are charged.
    pub spending: Arc<SpendingLog>,
    /// Each session's secret variables, for a turn that brings none.
    pub secrets: Arc<Secrets>,
    /// Each session's enclosure, for a turn that runs in the sandbox.
    pub enclosures: Arc<Enclosures>,
    /// Knows the hosts that a sandbox may reach unasked.
    pub registries: Arc<Registries>,
    /// Those who add to the set-up.
    pub features: Arc<Features>,
    /// The daemon's own umask, which need not be set again.
    pub umask: Option<u32>,
}

/// What starts a turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Initiator {
    /// A client, a parent or a person's job.
    Caller,
    /// A job that an agent scheduled.
    AgentsJob,
    /// Mail to an idle session. It starts nothing if the session has become busy meanwhile.
    Mail {
        /// Whether none of that mail is the user's.
        from_agent: bool,
    },
    /// A daemon that takes over a suspended turn.
    Restart,
}

/// What is asked of a turn.
pub(super) struct TurnRequest<'a> {
    pub options: TurnOptions,
    /// What a slash command in the prompt asks for.
    pub overrides: Overrides<'a>,
    pub initiator: Initiator,
    /// The mode that the session's last turn has.
    pub usual_mode: Option<String>,
    /// Whether an earlier set-up has settled the options. The turn then neither takes terms from
    /// the session nor leaves any, since a turn queued behind it may have changed them.
    pub is_settled: bool,
}

/// A turn that is ready to be queued.
pub(super) struct PreparedTurn {
    pub setup: TurnSetup,
    pub handle: TurnHandle,
    /// The rules that its policy is made from.
    pub rules: Arc<RulePolicy>,
    /// The options, with nothing left to a default.
    pub options: TurnOptions,
}

/// The settled choices that a set-up is built from.
struct Choices<'a> {
    session: &'a Arc<OpenSession>,
    settings: &'a Settings,
    options: &'a TurnOptions,
    loaded: Loaded,
    /// The variables, with the stored keys.
    env: Environment,
    model: Option<Model>,
    mode: Option<AgentMode>,
    /// A direct call has none.
    initiator: Option<Initiator>,
    wakes: u32,
    /// The one plugin that runs, if not all that config enables do.
    only_plugin: Option<&'a str>,
}

impl SetupBuilder {
    /// Sets up a turn. The session's settings change only if all is well.
    pub(super) async fn for_turn(
        &self,
        session: &Arc<OpenSession>,
        settings: &mut Settings,
        request: TurnRequest<'_>,
    ) -> Result<PreparedTurn> {
        let TurnRequest {
            mut options,
            overrides,
            initiator,
            usual_mode,
            is_settled,
        } = request;
        options.check_approvals()?;
        let mut loaded = self.configs.load(&session.project)?;

        let variables = options
            .env
            .get_or_insert_with(|| self.secrets.restore(session.id(), &settings.env));
        let sent_env = loaded.config.environment(variables.clone());
        let mut key_problems = Vec::new();
        let env = self
            .keys
            .complete(sent_env.clone(), &mut key_problems)
            .await?;

        let model_name = overrides.model.or(options.model.as_deref());
        let model_name = model_name.or(settings.model.as_deref());
        let model = match self.models.choose(&loaded.config, model_name, &env).await {
            Ok(model) => Some(model),
            Err(_) if overrides.needs_no_model => None,
            Err(mut error) => {
                for problem in key_problems {
                    error.message += &format!("; {problem}");
                }
                return Err(error);
            }
        };
        loaded.warnings.extend(key_problems);
        options.model = match &model {
            Some(model) => Some(model.name.clone()),
            None => settings.model.clone(),
        };

        let mode_id = overrides.mode.or(options.mode.as_deref());
        let mode_id = mode_id.or(usual_mode.as_deref()).unwrap_or(DEFAULT_MODE);
        let mode = self.modes.find(mode_id)?;
        options.mode = Some(mode.as_ref().map_or(DEFAULT_MODE, |mode| &mode.id).into());

        // A subagent's task has only the limits that its parent gave it, and leaves none behind.
        let mut terms = settings.terms();
        if !options.for_parent && !is_settled {
            terms = terms.apply(&mut options, &loaded.config.limits());
        }
        let wakes = match initiator {
            Initiator::Mail { from_agent: true } => settings.wakes + 1,
            Initiator::Restart => settings.wakes,
            _ => 0,
        };

        let choices = Choices {
            session,
            settings,
            options: &options,
            loaded,
            env,
            model,
            mode,
            initiator: Some(initiator),
            wakes,
            only_plugin: None,
        };
        let mut prepared = self.build(choices).await?;
        if is_settled {
            self.secrets.offer(session.id(), &sent_env);
            return Ok(prepared);
        }
        let PreparedTurn { setup, options, .. } = &mut prepared;

        let is_subagent = session.agent.summary().parent.is_some();
        let mut next = Settings {
            cwd: setup.call.scope.workspace.cwd.clone(),
            env: sent_env.public().clone(),
            model: options.model.clone(),
            sandbox: options.sandbox.unwrap_or(settings.sandbox),
            terms: Some(terms),
            prompted_by_person: settings.prompted_by_person || is_subagent && !options.for_parent,
            ..settings.clone()
        };
        // A command that only shows something must not change what a woken turn may do.
        if overrides.is_task(&setup.call.scope, &setup.guidance) {
            next.wakes = wakes;
            next.budget_usd.take_if(|_| initiator == Initiator::Caller);
            next.last_turn = TurnOptions {
                cwd: None,
                env: None,
                model: None,
                mode: None,
                ..options.clone()
            };
        }
        settings.replace(next, &session.directory).await?;
        self.secrets.keep(session.id(), &sent_env);

        options.cwd = Some(settings.cwd.clone());
        Ok(prepared)
    }

    /// Sets up a call that a person typed, which is its own approval, or a guest's, which has none.
    pub async fn for_call(
        &self,
        session: &Arc<OpenSession>,
        cwd: PathBuf,
        variables: Variables,
        umask: Option<u32>,
    ) -> Result<CallSetup> {
        self.for_direct_call(session, cwd, variables, umask, None)
            .await
    }

    /// Sets up a call that the daemon makes to one plugin, in a session that it keeps for that. No
    /// other plugin runs, and so no hook or formatter runs any of the project's code.
    pub async fn for_bookkeeping(
        &self,
        session: &Arc<OpenSession>,
        plugin: &str,
        variables: Variables,
    ) -> Result<CallSetup> {
        let cwd = session.project.root.clone();
        self.for_direct_call(session, cwd, variables, None, Some(plugin))
            .await
    }

    async fn for_direct_call(
        &self,
        session: &Arc<OpenSession>,
        cwd: PathBuf,
        variables: Variables,
        umask: Option<u32>,
        only_plugin: Option<&str>,
    ) -> Result<CallSetup> {
        let options = TurnOptions {
            cwd: Some(cwd),
            env: Some(variables.clone()),
            yolo: Some(session.agent.summary().origin != Origin::Guest),
            auto: Some(false),
            no_prompts: true,
            umask,
            ..TurnOptions::default()
        };
        let settings = session.settings().await;
        let mut loaded = self.configs.load(&session.project)?;
        let sent_env = loaded.config.environment(variables);
        let env = self.keys.complete(sent_env, &mut loaded.warnings).await?;
        // The model is for a tool that asks one something. Most calls can do without.
        let model = match settings.model.as_deref() {
            name @ Some(_) => self.models.choose(&loaded.config, name, &env).await.ok(),
            None => None,
        };
        let choices = Choices {
            session,
            settings: &settings,
            options: &options,
            loaded,
            env,
            model,
            mode: None,
            initiator: None,
            wakes: 0,
            only_plugin,
        };
        Ok(self.build(choices).await?.setup.call)
    }

    /// Returns the full name of the model that a turn with these variables would get.
    pub async fn choose_model(
        &self,
        project: &Project,
        name: Option<&str>,
        variables: Variables,
    ) -> Result<String> {
        let config = self.configs.load(project)?.config;
        let env = self
            .keys
            .complete(config.environment(variables), &mut Vec::new())
            .await?;
        Ok(self.models.choose(&config, name, &env).await?.name)
    }

    /// Returns the plugins that run under this config: the built-in tools, the enabled plugins, and
    /// then those that features add.
    pub fn plugins(&self, loaded: &Loaded) -> Vec<Selected> {
        let select = |definition: &Arc<PluginDefinition>, options: Option<_>| Selected {
            options: options.unwrap_or_else(|| loaded.plugins.options(definition)),
            definition: definition.clone(),
        };
        let mut plugins = Vec::new();
        // The options of built-in tools are under `tools`, which no repository can set.
        let tool_options = serde_json::json!(loaded.config.tools);
        for tool in self.configs.built_in() {
            if tool.name() != "memory" || loaded.config.features.memory {
                plugins.push(select(tool, tool_options.get(tool.name()).cloned()));
            }
        }
        for plugin in &loaded.catalog {
            if loaded.is_enabled(plugin) {
                plugins.push(select(plugin, None));
            }
        }
        for feature in self.features.all() {
            plugins.extend(feature.plugins(loaded));
        }
        plugins
    }

    /// Lists the slash commands that a new session in `cwd` would have. `of_scripts` has those of
    /// the plugins that must run to be asked. May block.
    pub fn commands(
        &self,
        cwd: &Path,
        variables: Variables,
        of_scripts: Vec<CommandInfo>,
    ) -> Result<Vec<CommandInfo>> {
        let project = self.projects.of(cwd)?;
        let mut loaded = self.configs.load(&project)?;
        let plugins = self.plugins(&loaded);
        let first_party = plugins
            .iter()
            .flat_map(|plugin| plugin.definition.commands());
        let of_plugins = first_party.chain(of_scripts).collect();
        let env = loaded.config.environment(variables);
        let options = TurnOptions::default();
        let (scope, _) = self.scope(&project, cwd, env, &options, Vec::new(), &mut loaded)?;
        let guidance = guidance(&project, &loaded.config, &scope.env);
        Ok(wstack_core::commands::list(&scope, &guidance, of_plugins))
    }

    /// Makes core's values, and starts the session's plugins.
    async fn build(&self, choices: Choices<'_>) -> Result<PreparedTurn> {
        let Choices {
            session,
            settings,
            options,
            mut loaded,
            env,
            model,
            mode,
            initiator,
            wakes,
            only_plugin,
        } = choices;
        let project = &session.project;
        let config = loaded.config.clone();

        let cwd = self.working_directory(project, settings, options, &mut loaded.warnings)?;
        let features = self.features.all();
        let mut sponsors = Vec::new();
        if options.for_parent {
            for feature in &features {
                sponsors.extend(feature.sponsors(session).await?);
            }
        }
        let mut for_session = vec![session.agent.rules()];
        for_session.extend(sponsors.iter().map(|sponsor| sponsor.session.rules()));
        let (unconfined, rules) =
            self.scope(project, &cwd, env, options, for_session, &mut loaded)?;
        let mut plugins = self.plugins(&loaded);
        plugins.retain(|plugin| only_plugin.is_none_or(|only| plugin.definition.name() == only));
        session.agent.use_plugins(&plugins, |_| false)?;

        let mut complete = settings.complete(options, &config);
        let asked_for = complete.approvals();
        let confinement = Confinement {
            enclosures: &self.enclosures,
            registries: &self.registries,
            session,
            scratch: None,
            sponsors: &sponsors,
            scope: &unconfined,
            rules: &rules,
            is_required: complete.sandbox == Some(true),
        };
        let confined = confinement.apply(asked_for, mode).await?;
        // An agent that is confined must not get work done outside a sandbox through another.
        let is_for_agent = options.for_parent || initiator == Some(Initiator::AgentsJob);
        if let Some(why) = &confined.shortfall
            && is_for_agent
            && options.auto == Some(true)
            && confined.scope.sandbox().is_none()
        {
            return Err(why.clone());
        }
        loaded.warnings.extend(confined.warning(asked_for));
        complete.set_approvals(confined.approvals);
        let scope = confined.scope;
        complete.cwd = Some(scope.workspace.cwd.clone());

        let handle = turn_handle(session, settings, complete, &scope);
        let mut additions = self.tool_services(session, &config, &scope.env)?;
        additions.services.add(handle.clone());
        let work = Work {
            session,
            config: &loaded,
            env: &scope.env,
            handle: &handle,
            sponsors: &sponsors,
            initiator,
            wakes,
        };
        for feature in features {
            feature.equip(&work, &mut additions);
        }

        // A restart may resume a person's queued slash command, which is expanded only then.
        let may_be_person = matches!(initiator, Some(Initiator::Caller | Initiator::Restart));
        let is_persons_prompt = may_be_person && !options.for_parent;
        let budget = settings
            .budget_usd
            .filter(|_| initiator != Some(Initiator::Caller));
        let setup = TurnSetup {
            author: if is_persons_prompt {
                Author::Person
            } else {
                Author::Agent
            },
            guidance: guidance(project, &config, &scope.env),
            inbound: additions.inbound,
            call: CallSetup {
                scope,
                model,
                limits: limits(&config, options, budget),
                audience: Audience {
                    may_prompt: !options.no_prompts,
                    unattended: options.unattended,
                    is_typing: initiator.is_none() && options.yolo == Some(true),
                },
                parts: self.parts(project, settings, &loaded),
                attachments: Attachments {
                    services: additions.services,
                    observers: additions.observers,
                    sponsors,
                },
            },
            warnings: loaded.warnings,
        };
        let mut options = options.clone();
        options.set_approvals(confined.approvals);
        Ok(PreparedTurn {
            setup,
            handle,
            rules,
            options,
        })
    }

    /// Returns the directory that the options ask for if it is the session's to work in, and
    /// otherwise the usual one.
    fn working_directory(
        &self,
        project: &Project,
        settings: &Settings,
        options: &TurnOptions,
        warnings: &mut Vec<String>,
    ) -> Result<PathBuf> {
        let root = &project.root;
        if !root.is_dir() {
            return Err(folder_has_gone(root).hint("start a new session"));
        }
        let Some(asked) = options.cwd.clone() else {
            return Ok(settings.cwd.clone());
        };
        // A chat or an editor that was open when the folder was renamed still sends the old path.
        let asked = project.present_place(asked);
        let asked_project = self.projects.of(&asked)?;
        let asked_root = &asked_project.root;
        // A session in a worktree is continued from the main checkout. One in a worktree of ours is
        // also started from any other.
        let is_from_beside = project.is_own_worktree && asked_project.main == project.main;
        if asked_root != root && (*asked_root == project.main || is_from_beside) {
            return Ok(settings.cwd.clone());
        }
        if asked_root == root || follow_links(&asked).starts_with(root) {
            return Ok(asked);
        }
        let usual = settings.cwd.display();
        warnings.push(format!(
            "this session belongs to another project, and works in `{usual}`"
        ));
        Ok(settings.cwd.clone())
    }

    /// Returns the scope of work in `cwd`, which asks for approvals and has neither a mode nor a
    /// sandbox, and its policy.
    pub(super) fn scope(
        &self,
        project: &Project,
        cwd: &Path,
        env: Environment,
        options: &TurnOptions,
        for_session: Vec<SessionRules>,
        loaded: &mut Loaded,
    ) -> Result<(ScopeSettings, Arc<RulePolicy>)> {
        if !cwd.is_dir() {
            return Err(folder_has_gone(cwd).hint("bring the folder back, or start a new session"));
        }
        let env = if project.is_own_worktree {
            variables_for_worktree(env, &project.root, &project.main)
        } else {
            env
        };
        let workspace = Workspace::new(&project.root, cwd, env.user_home());
        let mut policy = self.rules(project, options, loaded)?;
        policy.for_session = for_session;
        for feature in self.features.all() {
            let scripts = feature.hook_scripts(loaded, &workspace);
            policy.hook_scripts.extend(scripts);
        }
        if loaded.config.features.skills {
            let folders = user_folders(project, &env);
            policy.skill_folders = folders.iter().map(|folder| folder.join("skills")).collect();
        }
        project.scope.scrubber().use_scanner(loaded.scanner());
        let policy = Arc::new(policy);
        let scope = ScopeSettings {
            workspace,
            env,
            secrets: loaded.secrets(),
            umask: options.umask.filter(|_| options.umask != self.umask),
            trusted: loaded.trusted,
            rights: LiveRights::new(ScopeRights::of(policy.clone())),
        };
        Ok((scope, policy))
    }

    /// Gathers the rules from the options, from config and from what was saved.
    fn rules(
        &self,
        project: &Project,
        options: &TurnOptions,
        loaded: &mut Loaded,
    ) -> Result<RulePolicy> {
        let mut policy = RulePolicy::default();
        policy.rules = loaded.rule_set();
        for rule in &options.allow {
            let rule = rule.parse()?;
            let warning = self.configs.validate_rule(&rule, &loaded.catalog);
            loaded.warnings.extend(warning);
            policy.rules.allow.push(rule);
        }
        project.saved_rules.reload()?;
        policy.saved = project.saved_rules.clone();
        let users_config = project.home.config_file();
        policy.everywhere = Arc::new(UserRules::new(users_config, self.configs.clone()));
        for (folder, rules) in self.projects.enclosing_rules(&project.root) {
            rules.reload()?;
            policy.enclosing.push((folder, rules));
        }
        if project.root.join(".git").exists() {
            let main = project.main.clone();
            policy.checkouts =
                Checkouts::found_by(move || [vec![main.clone()], linked_worktrees(&main)].concat());
        }
        policy.confined = loaded.config.tools.restrict_to_project_root;
        policy.own_files = Some(follow_links(project.home.path()));
        Ok(policy)
    }

    /// Returns the services that the built-in tools and the first-party plugins need.
    fn tool_services(
        &self,
        session: &OpenSession,
        config: &Config,
        env: &Environment,
    ) -> Result<Additions> {
        let program = worker::own_program().map_err(|cause| Error::io("find `wstackd`", cause))?;
        let mut additions = Additions::default();
        let services = &mut additions.services;
        services.add(config.index);
        services.add(wstack_tools::Worker(program));
        services.add(wstack_tools::BrowserLoan {
            folder: session.directory.join("browser"),
            provider_keys: config.provider_keys(env),
        });
        services.add(self.models.connections.for_plugins(env));
        Ok(additions)
    }

    fn parts(&self, project: &Project, settings: &Settings, loaded: &Loaded) -> Parts {
        let usual = Parts::default();
        Parts {
            ledger: self.spending.of_project(&project.main),
            modes: self.modes.clone(),
            models: Arc::new(WithOwnPrices {
                prices: loaded.plugins.price_overrides(),
                registry: self.models.registry(&loaded.config),
            }),
            memory: if loaded.config.features.memory {
                project.memory.clone()
            } else {
                usual.memory
            },
            prompt: match &settings.role {
                Some(role) => Arc::new(OwnRole(role.clone())),
                None => usual.prompt,
            },
            ..usual
        }
    }
}

fn turn_handle(
    session: &Arc<OpenSession>,
    settings: &Settings,
    options: TurnOptions,
    scope: &ScopeSettings,
) -> TurnHandle {
    let rights = if session.agent.summary().origin == Origin::Guest {
        rights::of_guest(settings.last_turn.approvals())
    } else {
        rights::of(&options, scope.is_read_only())
    };
    let options = Arc::new(options);
    TurnHandle::new(session, Standing { options, rights })
}

fn limits(config: &Config, options: &TurnOptions, budget: Option<Amount>) -> wstack_core::Config {
    let mut usual = config.limits();
    let in_session = usual.caps.per_session.into_iter().chain(budget);
    usual.caps.per_session = in_session.min_by(|a, b| a.0.total_cmp(&b.0));
    usual.caps.per_turn = options.max_cost_usd.or(usual.caps.per_turn);
    let verify = config.verify(options.verify.as_deref());
    wstack_core::Config {
        // A subagent does a part of the work, and the whole is verified when its parent is done.
        verify: verify.filter(|_| !options.for_parent),
        timeout: options.timeout_ms.map(Duration::from_millis),
        approval_timeout: options.approval_timeout_ms.map(Duration::from_millis),
        max_steps: options.max_steps.unwrap_or(usual.max_steps),
        max_tool_calls: options.max_tool_calls,
        max_tokens: options.max_tokens,
        ..usual
    }
}

fn guidance(project: &Project, config: &Config, env: &Environment) -> Guidance {
    Guidance {
        skills: config.features.skills,
        user_folders: user_folders(project, env),
        user_instructions: Some(project.home.path().join("AGENTS.md")),
    }
}

/// Returns the folders that may hold the user's skills and commands: our home, then other agents'.
fn user_folders(project: &Project, env: &Environment) -> Vec<PathBuf> {
    let mut folders = vec![project.home.path().to_owned()];
    if let Some(home) = env.user_home() {
        folders.extend(skills::FOLDERS[1..].iter().map(|name| home.join(name)));
    }
    folders
}

fn folder_has_gone(folder: &Path) -> Error {
    Error::not_found(format!(
        "the session's folder `{}` has gone",
        folder.display()
    ))
}
