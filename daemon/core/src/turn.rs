//! A turn's settings, and what it offers to hooks and tools.

use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};
use wstack_api::protocol::{AgentMode, Counters, Level, ToolResult};
use wstack_api::shell::Script;
use wstack_api::{
    BoxFuture, CancellationToken, Context, ContextBackend, Effect, Effects, Environment, Error,
    EventKind, Finished, Message, ModelChoice, Process, ProjectPath, Reply, Request, Result,
    Snapshot, Spend, ToolCall, ToolSpec, Workspace,
};

use crate::permission::Policy;
use crate::process::Launch;
use crate::{
    Author, CallObserver, CallSetup, Config, Control, Model, Parts, Sandbox, Session, TurnSetup,
    new_id,
};

/// How one turn or one direct tool call runs.
#[derive(Clone)]
pub(crate) struct Setup {
    pub workspace: Workspace,
    pub env: Environment,
    pub policy: Arc<dyn Policy>,
    /// A tool call needs none.
    pub model: Option<Model>,
    /// Whether anyone could answer a permission request.
    pub may_prompt: bool,
    /// False if a model wrote the prompt, as for a subagent. Its addresses then count as composed.
    pub is_persons_prompt: bool,
    /// For a direct tool call: it comes from a command that a model ran, and not from a person.
    pub called_by_agent: bool,
    pub trusted: bool,
    /// Whether the turn outwaits an outage even while someone follows it.
    pub unattended: bool,
    pub config: Config,
    pub parts: Parts,
    pub mode: Option<AgentMode>,
    pub scope: crate::ScopeSettings,
    pub guidance: crate::Guidance,
    /// Values to keep out of the conversation beside the environment's secrets, such as keys from
    /// config.
    pub secrets: Vec<String>,
    /// For new files and commands, if it is not this process's own.
    pub umask: Option<u32>,
    /// Things to tell the person when the turn starts.
    pub warnings: Vec<String>,
    /// Confines every program that a tool or a hook runs.
    pub sandbox: Option<Arc<Sandbox>>,
    pub observers: Vec<Arc<dyn CallObserver>>,
    pub services: wstack_api::Services,
    pub inbound: Option<Arc<dyn crate::Inbound>>,
    /// The parent, then its parent.
    pub sponsors: Vec<crate::Sponsor>,
}

impl From<CallSetup> for Setup {
    fn from(call: CallSetup) -> Self {
        Self {
            scope: call.scope.clone(),
            workspace: call.scope.workspace,
            env: call.scope.env,
            policy: call.scope.policy,
            model: call.model,
            may_prompt: call.audience.may_prompt,
            is_persons_prompt: true,
            called_by_agent: false,
            trusted: call.scope.trusted,
            unattended: call.audience.unattended,
            config: call.limits,
            parts: call.parts,
            mode: call.scope.mode,
            guidance: Default::default(),
            secrets: call.scope.secrets,
            umask: call.scope.umask,
            warnings: Vec::new(),
            sandbox: call.scope.sandbox,
            observers: call.attachments.observers,
            services: call.attachments.services,
            inbound: None,
            sponsors: call.attachments.sponsors,
        }
    }
}

impl From<TurnSetup> for Setup {
    fn from(turn: TurnSetup) -> Self {
        Self {
            is_persons_prompt: turn.author == Author::Person,
            guidance: turn.guidance,
            inbound: turn.inbound,
            warnings: turn.warnings,
            ..turn.call.into()
        }
    }
}

pub(crate) struct Turn {
    pub id: String,
    pub session: Arc<Session>,
    pub setup: Setup,
    pub control: Control,
    /// The first call that needed an approval that nobody could give.
    pub unapproved: Mutex<Option<Error>>,
    pub warned: Mutex<Vec<String>>,
    /// A restart took a request away before anyone had answered it.
    pub request_withdrawn: AtomicBool,
    /// A person has refused a call of the reply that is being carried out.
    pub reply_refused: AtomicBool,
    /// The editor has let a question time out, and is asked no more.
    pub editor_is_silent: AtomicBool,
    /// Third-party hooks do not run in it, since one of them may be waiting for it.
    pub is_for_a_plugin: bool,
    /// Done once the project's scrubber has been told the secret variables.
    pub told_secrets: Once,
    idle_context: OnceLock<Arc<crate::idle_context::Rights>>,
}

impl Turn {
    pub fn new(session: &Arc<Session>, id: String, setup: Setup, control: Control) -> Arc<Self> {
        Arc::new(Self::unshared(session, id, setup, control))
    }

    pub fn unshared(session: &Arc<Session>, id: String, setup: Setup, control: Control) -> Self {
        let (unapproved, warned, request_withdrawn, editor_is_silent) = Default::default();
        Self {
            id,
            session: session.clone(),
            setup,
            control,
            unapproved,
            warned,
            request_withdrawn,
            reply_refused: AtomicBool::new(false),
            editor_is_silent,
            is_for_a_plugin: false,
            told_secrets: Once::new(),
            idle_context: OnceLock::new(),
        }
    }

    pub fn count(&self, add: impl FnOnce(&mut Counters)) {
        add(&mut wstack_api::lock(&self.session.counters));
    }

    pub fn context(self: &Arc<Self>) -> Context {
        Context::new(self.clone())
    }

    /// This turn's session, then those that it works for.
    pub fn sessions(&self) -> impl Iterator<Item = &Arc<Session>> {
        std::iter::once(&self.session)
            .chain(self.setup.sponsors.iter().map(|sponsor| &sponsor.session))
    }

    pub fn record(&self, kind: EventKind) {
        self.session.recorder.record(kind);
    }

    /// Each notice is given once a turn.
    fn notify_once(&self, level: Level, message: String) {
        let mut warned = wstack_api::lock(&self.warned);
        if !warned.contains(&message) {
            warned.push(message.clone());
            self.record(EventKind::Notice {
                level,
                message: self.scrubber().scrub(message),
            });
        }
    }

    fn launch(&self) -> Launch<'_> {
        let mut launch = Launch::new(&self.setup.workspace.cwd, self.env(), self.cancellation());
        (launch.session_id, launch.umask, launch.sandbox) = (
            self.session_id(),
            self.setup.umask,
            self.setup.sandbox.as_ref(),
        );
        launch
    }

    pub fn model(&self) -> Result<&Model> {
        self.setup.model.as_ref().ok_or_else(|| {
            Error::config("this session has no model").hint("name one with `--model`")
        })
    }
}

impl ContextBackend for Turn {
    fn session_id(&self) -> &str {
        self.session.id()
    }

    fn workspace(&self) -> &Workspace {
        &self.setup.workspace
    }

    fn env(&self) -> &Environment {
        &self.setup.env
    }

    fn cancellation(&self) -> &CancellationToken {
        &self.control.stopped
    }

    fn is_trusted(&self) -> bool {
        self.setup.trusted
    }

    fn is_sandboxed(&self) -> bool {
        self.setup.sandbox.is_some()
    }

    fn last_seen(&self, path: &ProjectPath) -> Option<String> {
        self.session
            .recorder
            .read(|state| state.seen.get(path.relative()).cloned())
    }

    fn may_read(&self, path: &Path) -> bool {
        self.setup.policy.may_read(path, &self.setup.workspace)
    }

    fn has_rules_against_reading(&self) -> bool {
        self.setup.policy.has_rules_against_reading()
    }

    fn rule_against_reading(&self, path: &Path) -> Option<String> {
        self.setup
            .policy
            .rule_against_reading(path, &self.setup.workspace)
            .map(|rule| rule.to_string())
    }

    fn refuse_if_denied(&self, script: Script) -> Result<()> {
        let effects = Effects::from(vec![Effect::Run(Arc::new(script))]);
        let tool = ToolSpec::new("bash", "", Value::Null);
        self.setup
            .policy
            .judge_approved(&tool, &effects, &self.setup.workspace)
    }

    fn may_contact(&self, address: &str) -> bool {
        self.may_contact_unasked(address)
    }

    fn unsaved(self: Arc<Self>, file: Snapshot) -> BoxFuture<'static, Option<Snapshot>> {
        Box::pin(async move { self.unsaved_version(file).await })
    }

    fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.session.plugins.tools()
    }

    fn wake_for_search(self: Arc<Self>) -> BoxFuture<'static, Vec<Error>> {
        Box::pin(async move { self.wake_together(wstack_api::Occasion::Search).await })
    }

    fn is_read_only(&self) -> bool {
        self.setup.mode.as_ref().is_some_and(|mode| mode.read_only)
    }

    fn idle_context(&self) -> Arc<dyn wstack_api::IdleContext> {
        self.idle_context
            .get_or_init(|| Arc::new(self.rights()))
            .clone()
    }

    fn write_private(
        self: Arc<Self>,
        file: Snapshot,
        text: String,
    ) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move { self.write_for_plugin(file, text).await })
    }

    fn messages(&self) -> Vec<Arc<Message>> {
        self.session.recorder.read(|state| state.messages.clone())
    }

    fn spend(&self) -> BTreeMap<String, Spend> {
        self.session.recorder.read(|state| state.spend().clone())
    }

    fn layers(&self) -> Vec<wstack_api::Layer> {
        self.session
            .plugins
            .all()
            .iter()
            .filter_map(|plugin| plugin.layer())
            .collect()
    }

    fn memory(&self) -> Arc<dyn wstack_api::MemoryStore> {
        self.setup.parts.memory.clone()
    }

    fn modes(&self) -> Arc<dyn wstack_api::ModeStore> {
        self.setup.parts.modes.clone()
    }

    fn scrubbed(self: Arc<Self>, text: String) -> BoxFuture<'static, String> {
        Box::pin(async move { self.scrub(text).await })
    }

    fn services(&self) -> &wstack_api::Services {
        &self.setup.services
    }

    fn summary(&self) -> wstack_api::protocol::SessionSummary {
        self.session.summary()
    }

    fn run_hooks(
        self: Arc<Self>,
        moment: wstack_api::Moment,
    ) -> BoxFuture<'static, Result<String>> {
        Box::pin(async move { self.reach(moment).await })
    }

    fn notify(
        self: Arc<Self>,
        event: wstack_api::hooks::SubtaskComplete,
    ) -> BoxFuture<'static, ()> {
        Box::pin(async move { self.tell(&event).await })
    }

    fn inform(&self, message: String) {
        self.notify_once(Level::Info, message);
    }

    fn warn(&self, message: String) {
        self.notify_once(Level::Warning, message);
    }

    fn run(&self, process: Process) -> BoxFuture<'_, Result<Finished>> {
        Box::pin(async move { self.session.processes.launch(process, &self.launch()).await })
    }

    fn start(&self, process: Process) -> Result<wstack_api::Started> {
        self.session.processes.start(&process, &self.launch())
    }

    fn address_rules(&self) -> Arc<dyn wstack_api::AddressRules> {
        Arc::new(self.origins())
    }

    fn call_tools(
        self: Arc<Self>,
        calls: Vec<(String, Value)>,
    ) -> BoxFuture<'static, Vec<ToolResult>> {
        let calls: Vec<_> = calls
            .into_iter()
            .map(|(name, input)| ToolCall::new(new_id(), name, input))
            .collect();
        Box::pin(async move { self.call_together(&Vec::from_iter(&calls)).await })
    }

    fn may_go_on(&self) -> bool {
        self.control.check().is_ok()
            && !self.request_withdrawn.load(Ordering::Relaxed)
            && !self.reply_refused.load(Ordering::Relaxed)
    }

    fn ask_model(
        self: Arc<Self>,
        model: ModelChoice,
        system: String,
        prompt: String,
    ) -> BoxFuture<'static, Result<Reply>> {
        Box::pin(async move {
            let question = Arc::new(Message::user(self.scrub(prompt).await));
            let mut request = Request::new(
                model.instead_of(&self.model()?.name),
                system,
                vec![question],
            );
            request.aside = true;
            self.ask_aside(request).await
        })
    }
}
