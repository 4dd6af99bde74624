//! From a request, the session's settings and the config to what a turn runs with.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wstack_api::{DEFAULT_MODE, Environment, ModeStore, Workspace, blocking, follow_links};
use wstack_core::commands::Overrides;
use wstack_core::permission::{Checkouts, Mode, RulePolicy};
use wstack_core::{
    Attachments, Audience, Author, CallSetup, Guidance, Parts, Sandbox, ScopeSettings, Selected,
    TurnSetup, skills,
};
use wstack_protocol::methods::{TurnOptions, Variables};
use wstack_protocol::{Error, Result};

use super::rights;
use super::{Handle, Live, Settings, Starter};
use crate::base::config::Loaded;
use crate::base::models::WithOwnPrices;
use crate::base::project::{Project, linked_worktrees};
use crate::base::storage::Journal;
use crate::daemon::Daemon;
use crate::features::mail::Screen;
use crate::features::undo::{Ledger, Owner, Tracker, UndoObserver};
use crate::features::{extensions, mail, subagents};

/// The built-in tools, the enabled plugins, the MCP servers and the shell hooks.
pub fn selection(daemon: &Daemon, loaded: &Loaded) -> Vec<Selected> {
    let enabled = loaded.catalog.iter().filter(|it| loaded.is_enabled(it));
    let select = |definition: &Arc<_>| Selected {
        options: loaded.plugins.options(definition),
        definition: Arc::clone(definition),
    };
    let built_in = daemon
        .configs
        .built_in()
        .iter()
        .filter(|it| it.name() != "memory" || loaded.config.features.memory);
    // The options of built-in tools are under `tools`, which no repository can set.
    let tools = serde_json::json!(loaded.config.tools);
    let built_in = built_in.map(|definition| {
        let selected = select(definition);
        Selected {
            options: tools
                .get(definition.name())
                .cloned()
                .unwrap_or(selected.options),
            ..selected
        }
    });
    built_in
        .chain(enabled.map(select))
        .chain(extensions::selection(loaded))
        .collect()
}

impl Live {
    /// Also returns the options with nothing left to default. The settings change only if all is
    /// well.
    pub(super) async fn set_up_turn(
        self: &Arc<Self>,
        daemon: &Daemon,
        settings: &mut Settings,
        mut options: TurnOptions,
        overrides: Overrides<'_>,
        starter: Starter,
    ) -> Result<(TurnSetup, TurnOptions)> {
        let mut loaded = daemon.configs.load(&self.project)?;
        let variables = options
            .env
            .take()
            .unwrap_or_else(|| daemon.secrets.restore(self.agent.id(), &settings.env));
        let (sent, mut key_problems) = (loaded.config.environment(variables.clone()), Vec::new());
        let env = daemon
            .keys
            .complete(sent.clone(), &mut key_problems)
            .await?;
        let requested = overrides
            .model
            .or(options.model.as_deref())
            .or(settings.model.as_deref());
        let model = match daemon.models.choose(&loaded.config, requested, &env).await {
            Ok(model) => Some(model),
            Err(_) if overrides.needs_no_model => None,
            Err(mut error) => {
                key_problems
                    .iter()
                    .for_each(|problem| error.message += &format!("; {problem}"));
                return Err(error);
            }
        };
        loaded.warnings.extend(key_problems);
        // From the turns themselves, so that one that never starts does not take a session out of a
        // read-only mode.
        let usual_mode = self
            .inbox
            .last()
            .map_or(self.agent.summary().mode, |job| job.options.mode);
        let mode = overrides
            .mode
            .or(options.mode.as_deref())
            .or(usual_mode.as_deref());
        let mode = daemon.modes.find(mode.unwrap_or(DEFAULT_MODE))?;
        options.yolo = options.yolo.or(Some(settings.yolo || loaded.config.yolo));
        // A subagent's task has only the limits that its parent gave it, and leaves none behind.
        let mut terms = settings.terms();
        if !options.for_parent {
            terms = terms.apply(&mut options, &loaded.config.limits());
        }
        let wakes = match starter {
            Starter::Mail { from_agent: true } => settings.wakes + 1,
            Starter::Restart => settings.wakes,
            _ => 0,
        };

        options.model = model
            .as_ref()
            .map(|it| it.name.clone())
            .or(settings.model.clone());
        options.mode = Some(mode.as_ref().map_or(DEFAULT_MODE, |it| &it.id).into());
        options.env = Some(variables);

        let mut setup = self.set_up(daemon, loaded, settings, env, &options)?;
        let rights = rights::of_turn(&setup);
        let screen = match starter {
            Starter::Mail { .. } => Screen::for_woken_turn(rights),
            Starter::Restart if wakes > 0 => Screen::for_woken_turn(rights),
            Starter::Caller if !options.for_parent => Screen::for_prompted_turn(rights),
            _ => Screen::for_continued_work(rights),
        };
        setup.inbound = Some(mail::inbound(daemon, self, screen.clone()));
        setup.call.attachments.services.add(screen);
        if options.for_parent {
            setup.call.attachments.sponsors = Box::pin(subagents::sponsors(daemon, self)).await?;
            self.track_changes(&mut setup);
        }
        if let Some(role) = settings.role.clone() {
            setup.call.parts.prompt = Arc::new(subagents::OwnRole(role));
        }
        let is_subagent = self.agent.summary().parent.is_some();
        let mut next = Settings {
            cwd: setup.call.scope.workspace.cwd.clone(),
            env: sent.public().clone(),
            model: options.model.clone(),
            role: settings.role.clone(),
            last_turn: TurnOptions {
                cwd: None,
                env: None,
                model: None,
                mode: None,
                ..options.clone()
            },
            wakes,
            terms: Some(terms),
            prompted_by_person: settings.prompted_by_person || is_subagent && !options.for_parent,
            yolo: settings.yolo,
            sandbox: options.sandbox.unwrap_or(settings.sandbox),
        };
        if !overrides.is_task(&setup.call.scope, &setup.guidance) {
            (next.last_turn, next.wakes) = (settings.last_turn.clone(), settings.wakes);
        }
        (setup.call.model, setup.call.scope.mode) = (model, mode);
        self.change_settings(settings, next).await?;
        daemon.secrets.keep(self.agent.id(), &sent);
        Ok((
            setup,
            TurnOptions {
                cwd: Some(settings.cwd.clone()),
                ..options
            },
        ))
    }

    /// Replaces the settings, on disk first. The caller holds their lock.
    pub async fn change_settings(&self, settings: &mut Settings, next: Settings) -> Result<()> {
        if next != *settings {
            let (directory, stored) = (self.directory.clone(), next.clone());
            blocking(move || stored.save(&directory)).await?;
            *settings = next;
        }
        Ok(())
    }

    /// For a call that a person typed, which is its own approval, or for a guest's, which has none.
    pub async fn set_up_call(
        self: &Arc<Self>,
        daemon: &Daemon,
        cwd: PathBuf,
        env: Variables,
        umask: Option<u32>,
    ) -> Result<CallSetup> {
        let options = TurnOptions {
            cwd: Some(cwd),
            env: Some(env.clone()),
            yolo: Some(self.agent.summary().origin != wstack_protocol::Origin::Guest),
            no_prompts: true,
            umask,
            ..TurnOptions::default()
        };
        let settings = self.settings.lock().await.clone();
        let mut loaded = daemon.configs.load(&self.project)?;
        let env = daemon
            .keys
            .complete(loaded.config.environment(env), &mut loaded.warnings)
            .await?;
        // For a tool that asks a model something. The standing session has none.
        let model = match &settings.model {
            Some(name) => daemon
                .models
                .choose(&loaded.config, Some(name), &env)
                .await
                .ok(),
            None => None,
        };
        let mut setup = self.set_up(daemon, loaded, &settings, env, &options)?;
        setup.call.model = model;
        Ok(setup.call)
    }

    /// Has undo follow the calls, for this session and for the sponsors that work in the same
    /// checkout.
    fn track_changes(&self, setup: &mut TurnSetup) {
        let owner = Owner {
            session: self.agent.id().into(),
            directory: self.directory.clone(),
        };
        let sponsors = setup
            .call
            .attachments
            .sponsors
            .iter()
            .map(|sponsor| &sponsor.session);
        let sponsors =
            sponsors.filter(|session| session.summary().project == self.agent.summary().project);
        let sponsors =
            sponsors.map(|session| (session.clone(), self.directory.with_file_name(session.id())));
        let tracker = Tracker::new(
            &Ledger::of(&self.project),
            &setup.call.scope.env,
            owner,
            sponsors.collect(),
        );
        setup.call.attachments.observers = vec![Arc::new(UndoObserver::new(tracker))];
    }

    fn set_up(
        self: &Arc<Self>,
        daemon: &Daemon,
        loaded: Loaded,
        settings: &Settings,
        env: Environment,
        options: &TurnOptions,
    ) -> Result<TurnSetup> {
        let (plugins, sandbox) = (
            selection(daemon, &loaded),
            settings.sandbox || loaded.config.sandbox,
        );
        if !self.project.root.is_dir() {
            return Err(Error::not_found(format!(
                "the session's folder `{}` has gone",
                self.project.root.display()
            ))
            .hint("start a new session"));
        }
        let provider_keys = loaded.config.provider_keys(&env);
        let lend = extensions::loans(
            daemon,
            &loaded,
            &env,
            Journal::path_in(&self.directory),
            options,
        );
        let mut setup = setup_for(daemon, &self.project, loaded, settings, env, options)?;
        lend(&mut setup.call.attachments.services);
        setup
            .call
            .attachments
            .services
            .add(wstack_tools::BrowserLoan {
                folder: self.directory.join("browser"),
                provider_keys,
            });
        self.agent.use_plugins(&plugins, |_| false)?;
        if options.sandbox.unwrap_or(sandbox) {
            // Our worktrees are in the home, but hold nothing else of it.
            let is_ours = self.project.is_own_worktree;
            let own_files = [
                if is_ours {
                    &self.directory
                } else {
                    daemon.home.path()
                },
                &daemon.home.socket(),
            ];
            setup.call.scope.sandbox =
                Some(Arc::new(Sandbox::new(&self.project.root, &own_files)?));
        }
        self.track_changes(&mut setup);
        setup
            .call
            .attachments
            .services
            .add(Ledger::of(&self.project).file_copies());
        let (cwd, sandbox) = (
            Some(setup.call.scope.workspace.cwd.clone()),
            Some(setup.call.scope.sandbox.is_some()),
        );
        let options = Arc::new(TurnOptions {
            cwd,
            sandbox,
            ..options.clone()
        });
        let rights = if self.agent.summary().origin == wstack_protocol::Origin::Guest {
            rights::of(&settings.last_turn, false, false)
        } else {
            let mode = daemon
                .modes
                .find(options.mode.as_deref().unwrap_or(DEFAULT_MODE))?;
            rights::of(
                &options,
                mode.is_some_and(|mode| mode.read_only),
                setup.call.scope.sandbox.is_some(),
            )
        };
        let handle = Handle {
            daemon: self.daemon.clone(),
            live: Arc::downgrade(self),
            options,
            rights,
        };
        mail::lend(
            &mut setup.call.attachments.services,
            daemon,
            self,
            &handle.rights,
        );
        crate::features::jobs::lend(&mut setup.call.attachments.services, &handle);
        setup.call.attachments.services.add(handle);
        let program = crate::base::worker::own_program()
            .map_err(|cause| Error::io("find `wstackd`", cause))?;
        setup
            .call
            .attachments
            .services
            .add(wstack_tools::Worker(program));
        setup
            .call
            .attachments
            .services
            .add(daemon.models.connections.for_plugins(&setup.call.scope.env));
        Ok(setup)
    }
}

/// The part of a turn's setup that does not depend on its session or its model.
pub fn setup_for(
    daemon: &Daemon,
    project: &Project,
    mut loaded: Loaded,
    settings: &Settings,
    env: Environment,
    options: &TurnOptions,
) -> Result<TurnSetup> {
    let (root, usual_cwd) = (&project.root, &settings.cwd);
    // A chat or an editor that was open when the folder was renamed still sends the old path.
    let asked = options.cwd.clone().map(|cwd| project.present_place(cwd));
    let cwd = match &asked {
        // A session in a worktree is continued from the main checkout.
        Some(cwd) if *root != project.main && daemon.projects.of(cwd)?.root == project.main => {
            usual_cwd
        }
        Some(cwd)
            if daemon.projects.of(cwd)?.root == *root || follow_links(cwd).starts_with(root) =>
        {
            cwd
        }
        Some(_) => {
            let place = usual_cwd.display();
            loaded.warnings.push(format!(
                "this session belongs to another project, and works in `{place}`"
            ));
            usual_cwd
        }
        None => usual_cwd,
    };
    if !cwd.is_dir() {
        return Err(
            Error::not_found(format!("the session's folder `{}` has gone", cwd.display()))
                .hint("bring the folder back, or start a new session"),
        );
    }
    let user_home = env.user_home();
    let others = user_home
        .iter()
        .flat_map(|home| skills::FOLDERS[1..].iter().map(|name| home.join(name)));
    let user_folders: Vec<_> = [daemon.home.path().to_owned()]
        .into_iter()
        .chain(others)
        .collect();
    let (workspace, config) = (Workspace::new(root, cwd, user_home), loaded.config.clone());

    let mut policy = policy_for(daemon, project, &mut loaded, options)?;
    policy.hook_scripts = loaded
        .config
        .section::<extensions::shell_hooks::HooksConfig>()
        .hooks
        .iter()
        .flat_map(|hook| hook.scripts(&workspace))
        .collect();
    policy.skill_folders = user_folders
        .iter()
        .filter(|_| config.features.skills)
        .map(|it| it.join("skills"))
        .collect();
    let mut limits = config.limits();
    // A subagent does a part of the work, and the whole is verified when its parent is done.
    limits.verify = config
        .verify(options.verify.as_deref())
        .filter(|_| !options.for_parent);
    limits.timeout = options.timeout_ms.map(Duration::from_millis);
    limits.approval_timeout = options.approval_timeout_ms.map(Duration::from_millis);
    limits.max_steps = options.max_steps.unwrap_or(limits.max_steps);
    limits.max_tool_calls = options.max_tool_calls;
    limits.max_tokens = options.max_tokens;
    limits.caps.per_turn = options.max_cost_usd.or(limits.caps.per_turn);
    let mut parts = Parts {
        ledger: daemon.spending.of_project(&project.main),
        modes: daemon.modes.clone(),
        ..Parts::default()
    };
    if config.features.memory {
        parts.memory = project.memory.clone();
    }
    parts.models = Arc::new(WithOwnPrices {
        prices: loaded.plugins.price_overrides(),
        registry: daemon.models.registry(&config),
    });
    let scope = ScopeSettings {
        workspace,
        env,
        secrets: loaded.secrets(),
        umask: options.umask.filter(|_| options.umask != daemon.umask),
        policy: Arc::new(policy),
        trusted: loaded.trusted,
        mode: None,
        sandbox: None,
    };
    project.scope.scrubber().use_scanner(loaded.scanner());
    let mut attachments = Attachments::default();
    attachments.services.add(config.index);
    Ok(TurnSetup {
        call: CallSetup {
            scope,
            model: None,
            limits,
            audience: Audience {
                may_prompt: !options.no_prompts,
                unattended: options.unattended,
            },
            parts,
            attachments,
        },
        author: Author::Person,
        guidance: Guidance {
            skills: config.features.skills,
            user_folders,
            user_instructions: Some(daemon.home.path().join("AGENTS.md")),
        },
        inbound: None,
        warnings: loaded.warnings,
    })
}

fn policy_for(
    daemon: &Daemon,
    project: &Project,
    loaded: &mut Loaded,
    options: &TurnOptions,
) -> Result<RulePolicy> {
    let mut policy = RulePolicy::default();
    policy.mode = match (options.yolo, options.accept_edits) {
        (Some(true), _) => Mode::Yolo,
        (_, true) => Mode::AcceptEdits,
        _ => Mode::Ask,
    };
    policy.rules = loaded.rule_set();
    for rule in &options.allow {
        let rule = rule.parse()?;
        loaded
            .warnings
            .extend(daemon.configs.validate_rule(&rule, &loaded.catalog));
        policy.rules.allow.push(rule);
    }
    project.saved_rules.reload()?;
    policy.saved = project.saved_rules.clone();
    for (folder, rules) in daemon.projects.enclosing_rules(&project.root) {
        rules.reload()?;
        policy.enclosing.push((folder, rules));
    }
    if project.root.join(".git").exists() {
        let main = project.main.clone();
        policy.checkouts =
            Checkouts::found_by(move || [vec![main.clone()], linked_worktrees(&main)].concat());
    }
    policy.confined = loaded.config.tools.restrict_to_project_root;
    policy.own_files = Some(follow_links(daemon.home.path()));
    Ok(policy)
}
