//! Assembles the parts for one piece of work, and offers them to plugins as their [`Context`].
//!
//! The parts call hooks, and a hook may call back into any part. So the runtime owns the parts, and
//! [`Hooks`](crate::hooks::Hooks) points back at it weakly. Whoever uses a part must hold the
//! runtime, or a context, for as long.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use serde_json::Value;
use wstack_api::hooks::{Point, SubtaskComplete};
use wstack_api::protocol::{NoticeTopic, SessionSummary, ToolResult};
use wstack_api::shell::Script;
use wstack_api::{
    AddressRules, BoxFuture, CancellationToken, Context, ContextBackend, Effect, Effects,
    Environment, Error, Finished, IdleContext, Layer, MemoryStore, Message, ModeStore, ModelChoice,
    Moment, Occasion, Process, ProjectPath, Reply, Result, SandboxNetwork, Services, Snapshot,
    Spend, Started, ToolCall, ToolSpec, Verdict, Workspace,
};

use crate::basics::Basics;
use crate::control::Control;
use crate::hooks::{Change, Hearers};
use crate::model_client::ModelClient;
use crate::new_id;
use crate::session::Session;
use crate::setup::{Author, CallSetup};
use crate::tool_pipeline::{Caller, ToolPipeline};

/// The parts that one turn, direct call or other piece of work runs on.
pub(crate) struct Runtime {
    pub basics: Basics,
    pub tools: ToolPipeline,
    pub model: ModelClient,
    pub setup: CallSetup,
    purpose: Purpose,
    idle_context: OnceLock<Arc<Idle>>,
}

/// What a runtime is assembled for.
pub(crate) enum Purpose {
    /// The turn with this id.
    Turn(String),
    /// A tool call outside the conversation.
    Call(Author),
    /// The session's own business, such as scrubbing a prompt or telling the hooks of its end.
    Upkeep,
    /// A plugin's own work, such as a timer's. Its tool calls count as this author's.
    Plugin(Author),
}

impl Runtime {
    pub fn new(
        session: &Arc<Session>,
        purpose: Purpose,
        setup: CallSetup,
        control: Control,
    ) -> Arc<Self> {
        let hearers = match purpose {
            Purpose::Plugin(_) => Hearers::FirstPartyOnly,
            _ => Hearers::All,
        };
        let caller = match &purpose {
            Purpose::Turn(id) => Caller::Turn(id.clone()),
            Purpose::Call(author) | Purpose::Plugin(author) => Caller::Direct(*author),
            // No model writes these calls, so there is none that must have read a file first.
            Purpose::Upkeep => Caller::Direct(Author::Person),
        };
        Arc::new_cyclic(|runtime: &Weak<Self>| {
            let basics = Basics::new(session, &setup, control, hearers, runtime.clone());
            Self {
                tools: ToolPipeline::new(&basics, &setup, caller),
                model: ModelClient::new(&basics, &setup),
                basics,
                setup,
                purpose,
                idle_context: OnceLock::new(),
            }
        })
    }

    /// Assembles a runtime for the session's own business, which nobody cancels.
    pub fn for_upkeep(session: &Arc<Session>, setup: CallSetup) -> Arc<Self> {
        Self::new(session, Purpose::Upkeep, setup, Control::default())
    }

    /// Returns the context that hooks and tools are given.
    pub fn context(&self) -> Context {
        self.basics.hooks.context()
    }

    /// Has scripts and servers find out what they offer, and fails as soon as one of them does.
    pub async fn wake_plugins(&self, occasion: Occasion<'_>) -> Result<()> {
        let Basics {
            session, control, ..
        } = &self.basics;
        session
            .plugins
            .wake(occasion, &self.context(), control)
            .await
    }

    /// Runs the hooks for a point that a plugin has reached, and adds their notes to the
    /// conversation.
    async fn run_hooks_for_plugin<E, C>(&self, event: E) -> Result<E>
    where
        E: Point<Verdict = Verdict<C>>,
        C: Change<E> + Send,
    {
        let passed = self.basics.hooks.run_hooks(event).await?;
        self.basics.notices.add_notes(passed.notes).await;
        Ok(passed.event)
    }
}

impl ContextBackend for Runtime {
    fn session_id(&self) -> &str {
        self.basics.session.id()
    }

    fn workspace(&self) -> &Workspace {
        &self.setup.scope.workspace
    }

    fn env(&self) -> &Environment {
        &self.setup.scope.env
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.basics.control.stopped
    }

    fn is_trusted(&self) -> bool {
        self.setup.scope.trusted
    }

    fn is_sandboxed(&self) -> bool {
        self.setup.scope.sandbox().is_some()
    }

    fn is_network_closed(&self) -> bool {
        self.setup.scope.is_network_closed()
    }

    fn sandbox_network(&self) -> Option<Arc<dyn SandboxNetwork>> {
        Some(self.setup.scope.gateway()?)
    }

    fn sandbox_may_write(&self, path: &Path) -> bool {
        let sandbox = self.setup.scope.sandbox();
        sandbox.is_some_and(|sandbox| sandbox.may_write(path))
    }

    fn is_read_only(&self) -> bool {
        self.setup.scope.is_read_only()
    }

    fn may_read(&self, path: &Path) -> bool {
        self.setup.scope.may_read(path)
    }

    fn may_read_within(&self, path: &Path, opened: &Path) -> bool {
        self.setup.scope.may_read_within(path, opened)
    }

    fn asks_about_commands(&self) -> bool {
        self.setup.scope.policy().asks_about_commands()
    }

    fn has_rules_against_reading(&self) -> bool {
        self.setup.scope.policy().has_rules_against_reading()
    }

    fn rule_against_reading(&self, path: &Path) -> Option<String> {
        let policy = self.setup.scope.policy();
        let rule = policy.rule_against_reading(path, self.workspace())?;
        Some(rule.to_string())
    }

    fn refuse_if_denied(&self, script: Script) -> Result<()> {
        let effects = Effects::from(vec![Effect::Run(Arc::new(script))]);
        let tool = ToolSpec::new("bash", "", Value::Null);
        self.setup.scope.judge_approved(&tool, &effects)
    }

    fn may_contact(&self, address: &str) -> bool {
        self.basics.scope.addresses.may_contact_unasked(address)
    }

    fn address_rules(&self) -> Arc<dyn AddressRules> {
        Arc::new(self.basics.scope.addresses.origins())
    }

    fn run(&self, process: Process) -> BoxFuture<'_, Result<Finished>> {
        Box::pin(self.basics.scope.run(process))
    }

    fn start(&self, process: Process) -> Result<Started> {
        self.basics.scope.start(&process)
    }

    fn scrub(&self, text: String) -> BoxFuture<'_, String> {
        Box::pin(self.basics.scope.redactor.scrub(text))
    }

    fn summary(&self) -> SessionSummary {
        self.basics.session.summary()
    }

    fn messages(&self) -> Vec<Arc<Message>> {
        self.basics.session.recorder.messages()
    }

    fn spend(&self) -> BTreeMap<String, Spend> {
        self.basics
            .session
            .recorder
            .read(|state| state.spend().clone())
    }

    fn last_seen(&self, path: &ProjectPath) -> Option<String> {
        let recorder = &self.basics.session.recorder;
        recorder.read(|state| state.seen.get(path.relative()).cloned())
    }

    fn inform(&self, message: String) {
        self.basics.notices.inform(message);
    }

    fn warn(&self, message: String, topic: Option<NoticeTopic>) {
        self.basics.notices.warn_of(topic, message);
    }

    fn memory(&self) -> Arc<dyn MemoryStore> {
        self.setup.parts.memory.clone()
    }

    fn modes(&self) -> Arc<dyn ModeStore> {
        self.setup.parts.modes.clone()
    }

    fn services(&self) -> &Services {
        &self.setup.attachments.services
    }

    fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.basics.session.plugins.tools()
    }

    fn layers(&self) -> Vec<Layer> {
        let plugins = self.basics.session.plugins.all();
        plugins.iter().filter_map(|plugin| plugin.layer()).collect()
    }

    fn wake_for_search(&self) -> BoxFuture<'_, Vec<Error>> {
        Box::pin(async move {
            let plugins = &self.basics.session.plugins;
            plugins
                .wake_together(Occasion::Search, &self.context())
                .await
        })
    }

    fn run_hooks(&self, moment: Moment) -> BoxFuture<'_, Result<String>> {
        Box::pin(async move {
            Ok(match moment {
                Moment::SubtaskCreate(event) => self.run_hooks_for_plugin(event).await?.task,
                Moment::Handoff(event) => self.run_hooks_for_plugin(event).await?.message,
                Moment::BeforeVerification(event) => self.run_hooks_for_plugin(event).await?.gate,
                Moment::AfterVerification(event) => self.run_hooks_for_plugin(event).await?.gate,
            })
        })
    }

    fn notify(&self, event: SubtaskComplete) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.basics.hooks.notify(&event).await;
        })
    }

    fn call_tools(&self, calls: Vec<(String, Value)>) -> BoxFuture<'_, Vec<ToolResult>> {
        let calls: Vec<_> = calls
            .into_iter()
            .map(|(name, input)| ToolCall::new(new_id(), name, input))
            .collect();
        Box::pin(async move { self.tools.call_together(&Vec::from_iter(&calls)).await })
    }

    fn write_private(&self, file: Snapshot, text: String) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.tools.write_private(file, text))
    }

    fn unsaved(&self, file: Snapshot) -> BoxFuture<'_, Option<Snapshot>> {
        Box::pin(self.tools.buffers.unsaved_version(file))
    }

    fn may_go_on(&self) -> bool {
        let Basics {
            control, refusals, ..
        } = &self.basics;
        control.check().is_ok() && !refusals.was_withdrawn() && !refusals.is_reply_refused()
    }

    fn ask_model(
        &self,
        model: ModelChoice,
        system: String,
        prompt: String,
    ) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.model.ask_aside(model, system, prompt))
    }

    fn idle_context(&self) -> Arc<dyn IdleContext> {
        let idle = self.idle_context.get_or_init(|| {
            let author = match self.purpose {
                Purpose::Call(author) | Purpose::Plugin(author) => author,
                // A plugin's own work is no model's, even if a turn started it.
                Purpose::Turn(_) | Purpose::Upkeep => Author::Person,
            };
            Arc::new(Idle {
                session: Arc::downgrade(&self.basics.session),
                setup: self.setup.detached(),
                author,
            })
        });
        idle.clone()
    }
}

/// The rights that a plugin may keep for its own work. They do not hold the session in memory.
struct Idle {
    session: Weak<Session>,
    setup: CallSetup,
    author: Author,
}

impl IdleContext for Idle {
    fn context(&self) -> Option<Context> {
        let session = self.session.upgrade()?;
        let purpose = Purpose::Plugin(self.author);
        let runtime = Runtime::new(&session, purpose, self.setup.clone(), Control::default());
        Some(Context::new(runtime))
    }
}
