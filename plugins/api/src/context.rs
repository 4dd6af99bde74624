//! What a hook or a tool can ask of the agent that runs it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use wstack_protocol::{NoticeTopic, ToolResult};

use crate::hooks::{AfterVerification, BeforeVerification};
use crate::{
    BoxFuture, CancellationToken, Environment, Finished, Message, ModelChoice, Process,
    ProjectPath, Reach, Reply, Result, Snapshot, Spend, ToolSpec, Workspace, blocking,
};

/// The turn, or the direct call, that a hook or tool runs in. It is cheap to clone.
///
/// A plugin must not keep one: it holds that turn's environment and rights, and keeps the session
/// in memory.
#[derive(Clone)]
pub struct Context {
    backend: Arc<dyn ContextBackend>,
    reach: Arc<Reach>,
}

/// What the agent does for a [`Context`]. Only the agent implements it; each method is described
/// there.
#[doc(hidden)]
pub trait ContextBackend: Send + Sync {
    fn session_id(&self) -> &str;
    fn workspace(&self) -> &Workspace;
    fn env(&self) -> &Environment;
    fn cancellation(&self) -> &CancellationToken;
    fn is_trusted(&self) -> bool;
    fn is_sandboxed(&self) -> bool;
    fn is_network_closed(&self) -> bool;
    fn sandbox_network(&self) -> Option<Arc<dyn crate::SandboxNetwork>>;
    fn sandbox_may_write(&self, path: &Path) -> bool;
    fn last_seen(&self, path: &ProjectPath) -> Option<String>;
    fn may_read(&self, path: &Path) -> bool;
    fn may_read_within(&self, path: &Path, opened: &Path) -> bool;
    fn asks_about_commands(&self) -> bool;
    fn has_rules_against_reading(&self) -> bool;
    fn rule_against_reading(&self, path: &Path) -> Option<String>;
    fn refuse_if_denied(&self, script: crate::shell::Script) -> Result<()>;
    fn may_contact(&self, address: &str) -> bool;
    fn unsaved(&self, file: Snapshot) -> BoxFuture<'_, Option<Snapshot>>;
    fn tools(&self) -> Vec<Arc<ToolSpec>>;
    fn wake_for_search(&self) -> BoxFuture<'_, Vec<crate::Error>>;
    fn is_read_only(&self) -> bool;
    fn idle_context(&self) -> Arc<dyn crate::IdleContext>;
    fn write_private(&self, file: Snapshot, text: String) -> BoxFuture<'_, Result<()>>;
    fn messages(&self) -> Vec<Arc<Message>>;
    fn spend(&self) -> BTreeMap<String, Spend>;
    fn layers(&self) -> Vec<crate::Layer>;
    fn memory(&self) -> Arc<dyn crate::MemoryStore>;
    fn modes(&self) -> Arc<dyn crate::ModeStore>;
    fn scrub(&self, text: String) -> BoxFuture<'_, String>;
    fn services(&self) -> &crate::Services;
    fn summary(&self) -> wstack_protocol::SessionSummary;
    fn run_hooks(&self, moment: Moment) -> BoxFuture<'_, Result<String>>;
    fn notify(&self, event: crate::hooks::SubtaskComplete) -> BoxFuture<'_, ()>;
    fn inform(&self, message: String);
    fn warn(&self, message: String, topic: Option<NoticeTopic>);
    fn run(&self, process: Process) -> BoxFuture<'_, Result<Finished>>;
    fn start(&self, process: Process) -> Result<crate::Started>;
    fn address_rules(&self) -> Arc<dyn crate::AddressRules>;
    fn call_tools(&self, calls: Vec<(String, Value)>) -> BoxFuture<'_, Vec<ToolResult>>;
    fn may_go_on(&self) -> bool;
    fn ask_model(
        &self,
        model: ModelChoice,
        system: String,
        prompt: String,
    ) -> BoxFuture<'_, Result<Reply>>;
}

/// A hook point that a tool or a plugin reaches, and not the loop.
#[doc(hidden)]
pub enum Moment {
    SubtaskCreate(crate::hooks::SubtaskCreate),
    Handoff(crate::hooks::Handoff),
    BeforeVerification(BeforeVerification),
    AfterVerification(AfterVerification),
}

impl Context {
    #[doc(hidden)]
    pub fn new(backend: Arc<dyn ContextBackend>) -> Self {
        Self {
            backend,
            reach: Arc::default(),
        }
    }

    /// Returns what a person has opened for this context and its clones.
    #[doc(hidden)]
    pub fn reach(&self) -> &Reach {
        &self.reach
    }

    /// Returns the session's id.
    pub fn session_id(&self) -> &str {
        self.backend.session_id()
    }

    /// Returns the project and the working directory.
    pub fn workspace(&self) -> &Workspace {
        self.backend.workspace()
    }

    /// Returns the session's variables.
    pub fn env(&self) -> &Environment {
        self.backend.env()
    }

    /// Fires when the turn is cancelled. Work that ignores it is dropped shortly after.
    pub fn cancellation(&self) -> &CancellationToken {
        self.backend.cancellation()
    }

    /// Whether programs that the repository chooses, such as its formatter, may run unasked.
    pub fn is_trusted(&self) -> bool {
        self.backend.is_trusted()
    }

    /// Whether programs from [`run`](Self::run) are confined by the session's sandbox.
    pub fn is_sandboxed(&self) -> bool {
        self.backend.is_sandboxed()
    }

    /// Whether the session reaches no origin that the user has not opened, as under `--sandbox`.
    pub fn is_network_closed(&self) -> bool {
        self.backend.is_network_closed()
    }

    /// Returns the network of the session's sandbox, if it has a sandbox with sockets.
    pub fn sandbox_network(&self) -> Option<Arc<dyn crate::SandboxNetwork>> {
        self.backend.sandbox_network()
    }

    /// Whether the session has a sandbox whose programs could change what this path leads to.
    /// Nothing there may be run outside that sandbox.
    pub fn sandbox_may_write(&self, path: &Path) -> bool {
        self.backend.sandbox_may_write(path)
    }

    /// Resolves a path from the working directory.
    pub fn resolve(&self, path: impl AsRef<Path>) -> ProjectPath {
        self.workspace().resolve(path)
    }

    /// Loads a file in order to change it. A missing file is not an error; a denied one is.
    pub async fn load(&self, path: impl AsRef<Path>) -> Result<Snapshot> {
        let path = self.resolve(path);
        if path.absolute().exists() {
            self.require_readable(&path)?;
        }
        blocking(move || Snapshot::take(path)).await
    }

    /// Fails unless the model may see this path. If a tool's plan then fails too, a person may be
    /// asked to open the path, and the call is planned again.
    pub fn require_readable(&self, path: &ProjectPath) -> Result<()> {
        if self.may_read(path.absolute()) {
            return Ok(());
        }
        self.reach.want(path);
        let message = format!("`{path}` is outside the project or denied by a rule");
        Err(crate::Error::denied(message).hint("the user can check with `wstack permissions`"))
    }

    /// Loads a file as [`load`](Self::load) does, but with what the person has typed in their
    /// editor and not saved.
    ///
    /// A write that starts from this keeps those changes. Any other write to such a file is
    /// refused.
    pub async fn load_as_edited(&self, path: impl AsRef<Path>) -> Result<Snapshot> {
        let file = self.load(path).await?;
        Ok(self.unsaved(&file).await.unwrap_or(file))
    }

    /// Returns the file as the person's editor has it, if that has changes which are not saved.
    pub async fn unsaved(&self, file: &Snapshot) -> Option<Snapshot> {
        self.backend.unsaved(file.clone()).await
    }

    /// Returns the digest of a file when this session last read or wrote it.
    pub fn last_seen(&self, path: &ProjectPath) -> Option<String> {
        self.backend.last_seen(path)
    }

    /// Whether the rules let the model see this resolved path. Tools that walk a tree ask for each
    /// file.
    pub fn may_read(&self, path: &Path) -> bool {
        match self.reach.opened_around(path) {
            Some(opened) => self.backend.may_read_within(path, &opened),
            None => self.backend.may_read(path),
        }
    }

    /// Whether a command that no rule allows needs approval.
    pub fn asks_about_commands(&self) -> bool {
        self.backend.asks_about_commands()
    }

    /// Whether any deny rule is about reading. Without one, a tool need not work out what a command
    /// would show.
    pub fn has_rules_against_reading(&self) -> bool {
        self.backend.has_rules_against_reading()
    }

    /// Returns the deny rule, as it is written, that forbids reading this resolved path.
    pub fn rule_against_reading(&self, path: &Path) -> Option<String> {
        self.backend.rule_against_reading(path)
    }

    /// Fails if a rule denies one of these commands. It is for those that a plugin runs outside any
    /// call's plan.
    pub fn refuse_if_denied(&self, script: crate::shell::Script) -> Result<()> {
        self.backend.refuse_if_denied(script)
    }

    /// Whether an address may be contacted. It may not be one that the model composed and that
    /// still needs approval. Even a look-up of its name would tell the name's owner what the model
    /// put into it.
    pub fn may_contact(&self, address: &str) -> bool {
        self.backend.may_contact(address)
    }

    /// Returns all the tools that the session has.
    pub fn tools(&self) -> Vec<Arc<ToolSpec>> {
        self.backend.tools()
    }

    /// Starts what has tools and waits for its first use, such as an MCP server. Returns what did
    /// not start.
    pub async fn wake_for_search(&self) -> Vec<crate::Error> {
        self.backend.wake_for_search().await
    }

    /// Whether the turn is in a mode such as `plan`.
    pub fn is_read_only(&self) -> bool {
        self.backend.is_read_only()
    }

    /// Returns these rights in a form that a plugin may keep, for its timers.
    pub fn idle_context(&self) -> Arc<dyn crate::IdleContext> {
        self.backend.idle_context()
    }

    /// Writes a plugin's own file, for its owner only. Nobody is asked; the mode, deny rules and
    /// guards hold.
    pub async fn write_private(&self, file: Snapshot, text: String) -> Result<()> {
        self.backend.write_private(file, text).await
    }

    /// Runs a quality gate's check between the two verification hooks. It answers with its
    /// findings, or with `None` if it passed. A hook's block counts as a finding.
    pub async fn verify(
        &self,
        gate: &str,
        check: impl Future<Output = Result<Option<String>>>,
    ) -> Result<Option<String>> {
        let objection = async |moment| match self.run_hooks(moment).await {
            Err(block) if block.kind == crate::ErrorKind::Denied => Ok(Some(block.message)),
            announced => announced.map(|_| None),
        };
        let before = Moment::BeforeVerification(BeforeVerification { gate: gate.into() });
        if let Some(block) = objection(before).await? {
            return Ok(Some(block));
        }
        let found = check.await;
        let report = found.clone().unwrap_or_else(|error| Some(error.message));
        let passed = report.is_none();
        let report = self.scrub(report.unwrap_or_default()).await;
        let after = Moment::AfterVerification(AfterVerification {
            gate: gate.into(),
            passed,
            report,
        });
        let block = objection(after).await?;
        let findings: Vec<_> = found?.into_iter().chain(block).collect();
        Ok((!findings.is_empty()).then(|| findings.join("\n")))
    }

    /// Returns the conversation so far.
    pub fn messages(&self) -> Vec<Arc<Message>> {
        self.backend.messages()
    }

    /// Returns what the session has spent, by model.
    pub fn spend(&self) -> BTreeMap<String, Spend> {
        self.backend.spend()
    }

    /// Returns the plugins that wrap the session's model calls, outermost first.
    pub fn layers(&self) -> Vec<crate::Layer> {
        self.backend.layers()
    }

    /// Returns the store of memories.
    pub fn memory(&self) -> Arc<dyn crate::MemoryStore> {
        self.backend.memory()
    }

    /// Returns the store of modes.
    pub fn modes(&self) -> Arc<dyn crate::ModeStore> {
        self.backend.modes()
    }

    /// Returns something that the program around the agent lends, such as an `Arc<dyn Mailbox>`.
    pub fn service<T: Clone + 'static>(&self) -> Result<T> {
        self.backend.services().get().ok_or_else(|| {
            crate::Error::failed("this needs the wstack daemon, and the agent runs without it")
        })
    }

    /// Returns the session's summary.
    pub fn summary(&self) -> wstack_protocol::SessionSummary {
        self.backend.summary()
    }

    /// Passes a moment to its hooks. Returns its text as they have left it, or their block as an
    /// error.
    #[doc(hidden)]
    pub async fn run_hooks(&self, moment: Moment) -> Result<String> {
        self.backend.run_hooks(moment).await
    }

    /// Tells the hooks that a subagent's task has ended.
    #[doc(hidden)]
    pub async fn notify(&self, event: crate::hooks::SubtaskComplete) {
        self.backend.notify(event).await;
    }

    /// Returns the text without its secrets.
    pub async fn scrub(&self, text: impl Into<String>) -> String {
        self.backend.scrub(text.into()).await
    }

    /// Returns a JSON value without its secrets. Each text in it is scrubbed by itself, since
    /// escaping could hide a secret.
    pub async fn scrub_value(&self, value: Value) -> Value {
        crate::secrets::scrub_strings(value, |text| self.scrub(text)).await
    }

    /// Tells the person, and not the model, of something that is no problem.
    pub fn inform(&self, message: impl Into<String>) {
        self.backend.inform(message.into());
    }

    /// Fails if a text that is about to be stored holds what the journal would not be given.
    pub async fn refuse_secrets(&self, text: &str) -> Result<()> {
        if self.scrub(text).await == text {
            return Ok(());
        }
        Err(
            crate::Error::denied("this holds a secret, and would be stored as it is")
                .hint("say where the secret is kept instead"),
        )
    }

    /// Tells the person, and not the model, of a problem.
    pub fn warn(&self, message: impl Into<String>) {
        self.backend.warn(message.into(), None);
    }

    /// Like [`warn`](Self::warn), with a topic by which other plugins and clients can know it.
    pub fn warn_of(&self, topic: NoticeTopic, message: impl Into<String>) {
        self.backend.warn(message.into(), Some(topic));
    }

    /// Runs a program. It and its children end on timeout, on cancel and with the daemon.
    pub async fn run(&self, process: Process) -> Result<Finished> {
        self.backend.run(process).await
    }

    /// Starts a program that may outlive the turn, but not the daemon. `stdin`, `timeout` and
    /// `keep_bytes` do not apply.
    pub fn start(&self, process: Process) -> Result<crate::Started> {
        self.backend.start(process)
    }

    /// Returns where the session may connect. A plugin may keep them; they do not hold the session
    /// in memory.
    pub fn address_rules(&self) -> Arc<dyn crate::AddressRules> {
        self.backend.address_rules()
    }

    /// Calls a tool through the whole pipeline, with the turn's permissions.
    pub async fn call_tool(&self, name: &str, input: Value) -> Result<String> {
        let result = self
            .call_tools(vec![(name.into(), input)])
            .await
            .pop()
            .unwrap_or_default();
        if result.is_error {
            Err(crate::Error::failed(result.content))
        } else {
            Ok(result.content)
        }
    }

    /// Calls several tools that need no order, with a result for each. Those that only read run
    /// together.
    pub async fn call_tools(&self, calls: Vec<(String, Value)>) -> Vec<ToolResult> {
        self.backend.call_tools(calls).await
    }

    /// Whether more calls may be made. That ends once the turn is cancelled, a person has refused a
    /// call of this reply, or a restart has taken away a request for approval.
    pub fn may_go_on(&self) -> bool {
        self.backend.may_go_on()
    }

    /// Asks the session's model one question, outside the conversation. The session pays for it.
    pub async fn ask_model(&self, system: &str, prompt: &str) -> Result<Reply> {
        self.ask_chosen_model(&ModelChoice::default(), system, prompt)
            .await
    }

    /// Asks one question of the model that a plugin's `llm` option names.
    pub async fn ask_chosen_model(
        &self,
        model: &ModelChoice,
        system: &str,
        prompt: &str,
    ) -> Result<Reply> {
        self.backend
            .ask_model(model.clone(), system.into(), prompt.into())
            .await
    }
}
