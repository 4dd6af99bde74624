//! The requests that are not about one open session: the handshake, and making, loading and listing
//! sessions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use agent_client_protocol::Client;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, ClientCapabilities, Implementation, InitializeRequest, InitializeResponse,
    ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpServer,
    NewSessionRequest, NewSessionResponse, PromptCapabilities, SessionCapabilities, SessionId,
    SessionInfo, SessionListCapabilities,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use tokio::sync::mpsc;
use wstack_protocol::methods::{
    ChooseModel, CreateSession, GetSession, ListSessions, RemoveSession, RemoveWorktree,
    TurnOptions,
};
use wstack_protocol::{Error, Level, Origin, Result, SessionSummary, VERSION};

use super::editor::Editor;
use super::session::{Opening, Request, Session};
use super::{Defaults, translate};
use crate::link::Link;

const PAGE: usize = 100;

/// What the handlers of one editor's requests share.
pub struct Bridge {
    link: Link,
    defaults: Defaults,
    capabilities: OnceLock<Arc<ClientCapabilities>>,
    sessions: Mutex<Sessions>,
    has_mentioned_servers: AtomicBool,
}

#[derive(Default)]
struct Sessions {
    /// The way to each open session's task.
    open: HashMap<SessionId, mpsc::UnboundedSender<Request>>,
    /// The ids of the sessions that this bridge has made.
    created: Vec<String>,
}

impl Bridge {
    /// Returns a bridge with no session open.
    pub fn new(link: Link, defaults: Defaults) -> Self {
        Self {
            link,
            defaults,
            capabilities: OnceLock::new(),
            sessions: Mutex::default(),
            has_mentioned_servers: AtomicBool::new(false),
        }
    }

    /// Notes what the editor can do, and says what wstack can.
    pub fn initialize(&self, request: InitializeRequest) -> InitializeResponse {
        _ = self.capabilities.set(request.client_capabilities.into());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
            .session_capabilities(SessionCapabilities::new().list(SessionListCapabilities::new()));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("wstack", VERSION))
    }

    /// Makes a session, answers, and then serves the session for as long as it is open.
    pub async fn create(
        self: Arc<Self>,
        request: NewSessionRequest,
        responder: Responder<NewSessionResponse>,
        connection: ConnectionTo<Client>,
    ) {
        let opening = async {
            let id = self.create_session(&request.cwd).await?;
            let options = self.defaults.options.clone();
            self.open(id.into(), request.cwd, options, connection).await
        };
        match opening.await {
            Ok(session) => {
                let response = NewSessionResponse::new(session.editor.session.clone());
                _ = responder.respond(response.modes(session.modes()));
                self.run(session, &request.mcp_servers).await;
            }
            Err(error) => _ = responder.respond_with_error(translate(error)),
        }
    }

    /// Replays a session, answers, and then serves the session for as long as it is open.
    pub async fn load(
        self: Arc<Self>,
        request: LoadSessionRequest,
        responder: Responder<LoadSessionResponse>,
        connection: ConnectionTo<Client>,
    ) {
        // The session keeps its own model and mode.
        let options = TurnOptions {
            model: None,
            mode: None,
            ..self.defaults.options.clone()
        };
        let opening = self.open(request.session_id, request.cwd, options, connection);
        match opening.await {
            Ok(session) => {
                _ = responder.respond(LoadSessionResponse::new().modes(session.modes()));
                self.run(session, &request.mcp_servers).await;
            }
            Err(error) => _ = responder.respond_with_error(translate(error)),
        }
    }

    async fn create_session(&self, cwd: &Path) -> Result<String> {
        let choose = ChooseModel {
            cwd: cwd.to_owned(),
            env: self.defaults.env.clone(),
            model: self.defaults.options.model.clone(),
        };
        // A missing key is said before the person has typed a prompt in vain.
        self.link.call_retrying(choose.clone()).await?;
        let create = CreateSession {
            cwd: choose.cwd,
            env: choose.env,
            model: choose.model,
            worktree: self.defaults.worktree,
            ..CreateSession::default()
        };
        let id = self.link.call(create).await?.session_id;
        self.sessions().created.push(id.clone());
        Ok(id)
    }

    /// Opens a session, which replays what it has so far.
    async fn open(
        &self,
        id: SessionId,
        cwd: PathBuf,
        options: TurnOptions,
        connection: ConnectionTo<Client>,
    ) -> Result<Session> {
        let get = GetSession {
            session_id: id.to_string(),
            cwd: Some(cwd),
        };
        let summary = self.link.call_retrying(get).await?;
        let capabilities = self.capabilities.get().cloned().unwrap_or_default();
        let (sender, requests) = mpsc::unbounded_channel();
        // If the session was open already, that ends here, so that nothing is shown twice.
        self.sessions().open.insert(id.clone(), sender);
        let opening = Opening {
            link: self.link.clone(),
            editor: Editor::new(connection, id, capabilities),
            summary,
            options,
            env: self.defaults.env.clone(),
            requests,
        };
        Session::open(opening).await
    }

    async fn run(&self, mut session: Session, servers: &[McpServer]) {
        if !servers.is_empty() && !self.has_mentioned_servers.swap(true, Ordering::Relaxed) {
            let message = "wstack does not use the MCP servers that the editor offers.";
            session.editor.notice(Level::Warning, message);
        }
        session.run().await;
    }

    /// Hands a request to its session, or refuses it if that is not open.
    pub fn pass_on(&self, id: &SessionId, request: Request) {
        let undelivered = match self.sessions().open.get(id) {
            Some(session) => session.send(request).err().map(|failure| failure.0),
            None => Some(request),
        };
        if let Some(request) = undelivered {
            let error = Error::not_found(format!("session `{id}` is not open"));
            request.refuse(error.hint("load it, or start a new one"));
        }
    }

    /// Returns one page of the sessions that a person has used.
    pub async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let cursor = request.cursor.as_deref().unwrap_or("0");
        let start: usize = cursor.parse().map_err(|_| {
            Error::invalid("this is not a cursor of wstack's")
                .hint("leave it out, to list from the start")
        })?;
        let list = ListSessions {
            cwd: request.cwd.clone(),
            limit: None,
        };
        let mut all = self.link.call_retrying(list).await?;
        all.retain(|session| session.origin == Origin::Person && !is_unused(session));
        let end = start.saturating_add(PAGE);
        let next_cursor = (end < all.len()).then(|| end.to_string());
        let describe = |session: SessionSummary| {
            SessionInfo::new(session.id, request.cwd.clone().unwrap_or(session.project))
                .title(session.name.unwrap_or(session.title))
                .updated_at(session.updated_at.to_string())
        };
        let page = all.into_iter().skip(start).take(PAGE).map(describe);
        Ok(ListSessionsResponse::new(page.collect()).next_cursor(next_cursor))
    }

    /// Removes the sessions that were made here and never prompted. An editor makes one whenever
    /// its panel opens.
    pub async fn remove_unused_sessions(&self) {
        let created = std::mem::take(&mut self.sessions().created);
        for session_id in created {
            _ = self.remove_if_unused(session_id).await;
        }
    }

    async fn remove_if_unused(&self, session_id: String) -> Result<()> {
        let get = GetSession {
            session_id: session_id.clone(),
            cwd: None,
        };
        let session = self.link.call_if_running(get).await?;
        if !is_unused(&session) {
            return Ok(());
        }
        self.link
            .call_if_running(RemoveSession { session_id })
            .await?;
        if let Some(name) = session.branch {
            let remove = RemoveWorktree {
                cwd: session.project,
                env: self.defaults.env.clone(),
                name,
            };
            // The daemon refuses this if someone has worked there.
            self.link.call_if_running(remove).await?;
        }
        Ok(())
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_unused(session: &SessionSummary) -> bool {
    session.last_seq <= 1
}
