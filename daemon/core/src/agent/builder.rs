//! Builds an [`Agent`] from defaults that can each be replaced.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value};
use tokio::sync::mpsc;
use wstack_api::protocol::{Decision, PermissionRequest, SessionHeader};
use wstack_api::{
    BoxFuture, Environment, Error, Event, MemoryStore, ModeStore, Plugin, PluginDefinition,
    Profile, ProjectScope, Provider, Reply, Request, Result, Route, Storage, Store, Stream,
    Workspace,
};

use super::{Agent, Approver};
use crate::compaction::Compactor;
use crate::models::ModelsRegistry;
use crate::permission::{Policy, RulePolicy};
use crate::prompt::SystemPromptBuilder;
use crate::retry::{ErrorHandler, RetryPolicy};
use crate::{
    Attachments, Audience, Author, CallSetup, Config, ConfigStore, EventBus, Guidance, Ledger,
    LiveRights, Model, Parts, Pipeline, Resources, ScopeRights, ScopeSettings, SecretScrubber,
    Selected, Session, SessionStore, TokenCounter, TurnSetup, new_id,
};

/// Builds an [`Agent`]. Only the model has no default. The agent starts with no tools and no
/// variables, keeps its state in memory, and refuses what would need an approval.
#[must_use]
pub struct AgentBuilder {
    setup: TurnSetup,
    policy: Option<Arc<dyn Policy>>,
    config: Arc<dyn ConfigStore>,
    plugins: Vec<Selected>,
    journal: Option<Arc<dyn SessionStore>>,
    past: Vec<Event>,
    session_storage: Store,
    project_storage: Store,
    middleware: Option<Pipeline<Request, Reply>>,
    approver: Option<Box<Approver>>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $part:ident => $($field:ident).+;)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self, $name: Arc<dyn $part>) -> Self {
            self.$($field).+ = $name.into();
            self
        }
    )*};
}

impl AgentBuilder {
    pub(super) fn new(project: &Path) -> Self {
        let workspace = Workspace::new(project, project, None);
        Self {
            setup: TurnSetup {
                call: CallSetup {
                    scope: ScopeSettings {
                        workspace,
                        env: Environment::default(),
                        secrets: Vec::new(),
                        umask: None,
                        trusted: false,
                        rights: LiveRights::new(ScopeRights::of(Arc::new(RulePolicy::default()))),
                    },
                    model: None,
                    limits: Config::default(),
                    audience: Audience::default(),
                    parts: Parts::default(),
                    attachments: Attachments::default(),
                },
                author: Author::Person,
                guidance: Guidance::default(),
                inbound: None,
                warnings: Vec::new(),
            },
            policy: None,
            config: Arc::new(Config::default()),
            plugins: Vec::new(),
            journal: None,
            past: Vec::new(),
            session_storage: Store::in_memory(),
            project_storage: Store::in_memory(),
            middleware: None,
            approver: None,
        }
    }

    /// Sets the model, by its `provider/model` name, and its provider.
    pub fn model(mut self, name: &str, provider: Arc<dyn Provider>) -> Self {
        self.setup.call.model = Some(Model::new(name, provider, Profile::Full));
        self
    }

    /// Sets the variables, which commands inherit less the secrets.
    pub fn environment(mut self, env: Environment) -> Self {
        self.setup.call.scope.env = env;
        self
    }

    /// Adds plugins or tools with their default options. Hooks run in the order of adding.
    pub fn plugins(mut self, plugins: impl IntoIterator<Item = Arc<PluginDefinition>>) -> Self {
        self.plugins
            .extend(plugins.into_iter().map(|definition| Selected {
                definition,
                options: Map::new().into(),
            }));
        self
    }

    /// Adds one plugin by its type, with its default options.
    pub fn plugin<P: Plugin>(self) -> Self {
        self.plugins([PluginDefinition::of::<P>()])
    }

    /// Adds one plugin with these options.
    pub fn plugin_with(mut self, definition: Arc<PluginDefinition>, options: Value) -> Self {
        self.plugins.push(Selected {
            definition,
            options,
        });
        self
    }

    /// Sets where plugins keep their documents for this conversation, and for the project.
    pub fn plugin_storage(self, session: Arc<dyn Storage>, project: Arc<dyn Storage>) -> Self {
        Self {
            session_storage: Store::new(session),
            project_storage: Store::new(project),
            ..self
        }
    }

    /// Continues the conversation that a [`SessionStore`] was given these events of.
    pub fn resume(self, past: Vec<Event>) -> Self {
        Self { past, ..self }
    }

    /// Wraps the provider, inside the plugins that do. Spending counts the one reply that it
    /// returns.
    pub fn middleware(self, pipeline: Pipeline<Request, Reply>) -> Self {
        Self {
            middleware: Some(pipeline),
            ..self
        }
    }

    /// Sets who answers when the policy asks.
    pub fn approver<F>(
        mut self,
        approver: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        self.setup.call.audience.may_prompt = true;
        self.approver = Some(Box::new(move |request| Box::pin(approver(request))));
        self
    }

    /// Changes what has no method of its own, such as the sandbox or the user's skills.
    pub fn adjust(mut self, change: impl FnOnce(&mut TurnSetup)) -> Self {
        change(&mut self.setup);
        self
    }

    setters! {
        /// Replaces [`RulePolicy`], which lets reads in the project pass and asks about the rest.
        /// With another policy, [`Decision::Session`] approves a call only once.
        permission_policy: Policy => policy;
        /// Keeps the conversation's events, which are otherwise only in memory.
        session_store: SessionStore => journal;
        /// Supplies the limits for each turn.
        config_store: ConfigStore => config;
        /// Keeps memories.
        memory_store: MemoryStore => setup.call.parts.memory;
        /// Keeps modes.
        mode_store: ModeStore => setup.call.parts.modes;
        /// Writes the system prompt.
        system_prompt_builder: SystemPromptBuilder => setup.call.parts.prompt;
        /// Chooses the wait before a retry.
        retry_policy: RetryPolicy => setup.call.parts.retry;
        /// Chooses the remedy for a failed model call.
        error_handler: ErrorHandler => setup.call.parts.errors;
        /// Estimates the size of a request.
        token_counter: TokenCounter => setup.call.parts.tokens;
        /// Hides the known secrets.
        secret_scrubber: SecretScrubber => setup.call.parts.scrubber;
        /// Decides what to cut from a full conversation.
        compactor: Compactor => setup.call.parts.compactor;
        /// Knows context sizes and prices.
        models_registry: ModelsRegistry => setup.call.parts.models;
        /// Counts the spending. Agents that share one have one daily cap.
        ledger: Ledger => setup.call.parts.ledger;
    }

    /// Checks the settings, opens the session and starts the plugins.
    pub async fn build(self) -> Result<Agent> {
        let mut setup = self.setup;
        let root = setup.call.scope.workspace.root.clone();
        if !root.is_dir() {
            let message = format!("`{}` is not a directory", root.display());
            return Err(Error::invalid(message));
        }
        let Some(model) = &mut setup.call.model else {
            return Err(Error::config("the agent has no model").hint("call `model`"));
        };
        if let Some(pipeline) = self.middleware {
            let provider = model.provider.clone();
            model.provider = Arc::new(Layered { pipeline, provider });
        }
        for plugin in &self.plugins {
            check_options(plugin)?;
        }

        let project = ProjectScope::new(root.clone(), self.project_storage, Arc::default());
        let (sender, tap) = mpsc::unbounded_channel();
        let mut resources = Resources::new(Arc::new(project));
        resources.journal = self.journal.unwrap_or(resources.journal);
        resources.plugin_store = self.session_storage;
        resources.tap = Some(sender);
        let session = match self.past.first() {
            Some(first) => Session::open(first.session_id.clone(), &self.past, resources),
            None => {
                let header = SessionHeader {
                    format: 1,
                    project: root,
                    ..SessionHeader::default()
                };
                Session::create(new_id(), header, resources).await?
            }
        };
        session.use_plugins(&self.plugins, |_| false)?;
        let policy = self.policy.unwrap_or_else(|| {
            Arc::new(RulePolicy {
                for_session: vec![session.rules()],
                ..RulePolicy::default()
            })
        });
        let scope = &mut setup.call.scope;
        scope.change_rights(|rights| rights.policy = policy);
        if let Some(id) = session.summary().mode {
            let mode = setup.call.parts.modes.find(&id)?;
            scope.change_rights(|rights| rights.mode = mode);
        }
        Ok(Agent {
            session,
            setup: setup.into(),
            config: self.config,
            approver: self.approver,
            events: EventBus::default(),
            tap: tap.into(),
        })
    }
}

fn check_options(
    Selected {
        definition,
        options,
    }: &Selected,
) -> Result<()> {
    let name = definition.name();
    let wrong = |problem| Error::config(format!("the options of {name} are wrong: {problem}"));
    definition.check(options).map_err(wrong)?;
    Ok(())
}

/// A provider inside the host's middleware.
struct Layered {
    pipeline: Pipeline<Request, Reply>,
    provider: Arc<dyn Provider>,
}

impl Provider for Layered {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>> {
        let send = move |request| async move { self.provider.complete(&request, stream).await };
        Box::pin(self.pipeline.run(request.clone(), send))
    }

    fn route(&self, model: &str) -> Route {
        self.provider.route(model)
    }

    fn context_tokens<'a>(&'a self, model: &'a str) -> BoxFuture<'a, Option<u64>> {
        self.provider.context_tokens(model)
    }
}
