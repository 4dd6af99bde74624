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
use super::session::{Session, Wish};
use super::{Defaults, translate};
use crate::link::Link;

const PAGE: usize = 100;

pub struct Bridge {
    link: Link,
    defaults: Defaults,
    capabilities: OnceLock<Arc<ClientCapabilities>>,
    sessions: Mutex<Sessions>,
    has_mentioned_servers: AtomicBool,
}

#[derive(Default)]
struct Sessions {
    open: HashMap<SessionId, mpsc::UnboundedSender<Wish>>,
    created: Vec<String>,
}

impl Bridge {
    pub fn new(link: Link, defaults: Defaults) -> Self {
        let (capabilities, sessions, has_mentioned_servers) = Default::default();
        Self {
            link,
            defaults,
            capabilities,
            sessions,
            has_mentioned_servers,
        }
    }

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

    pub async fn create(
        self: Arc<Self>,
        request: NewSessionRequest,
        responder: Responder<NewSessionResponse>,
        connection: ConnectionTo<Client>,
    ) {
        let opening = async {
            let id = self.create_session(&request.cwd).await?;
            self.open(
                id.into(),
                request.cwd,
                self.defaults.options.clone(),
                connection,
            )
            .await
        };
        match opening.await {
            Ok(session) => {
                _ = responder.respond(
                    NewSessionResponse::new(session.editor.session.clone()).modes(session.modes()),
                );
                self.run(session, &request.mcp_servers).await;
            }
            Err(error) => _ = responder.respond_with_error(translate(error)),
        }
    }

    pub async fn load(
        self: Arc<Self>,
        request: LoadSessionRequest,
        responder: Responder<LoadSessionResponse>,
        connection: ConnectionTo<Client>,
    ) {
        // It keeps its own model and mode.
        let options = TurnOptions {
            model: None,
            mode: None,
            ..self.defaults.options.clone()
        };
        match self
            .open(request.session_id, request.cwd, options, connection)
            .await
        {
            Ok(session) => {
                _ = responder.respond(LoadSessionResponse::new().modes(session.modes()));
                self.run(session, &request.mcp_servers).await;
            }
            Err(error) => _ = responder.respond_with_error(translate(error)),
        }
    }

    async fn create_session(&self, cwd: &Path) -> Result<String> {
        let Defaults {
            options,
            env,
            worktree,
        } = &self.defaults;
        let (cwd, model) = (cwd.to_owned(), options.model.clone());
        // A missing key is said before the person has typed a prompt in vain.
        self.link
            .insist(ChooseModel {
                cwd: cwd.clone(),
                env: env.clone(),
                model: model.clone(),
            })
            .await?;
        let create = CreateSession {
            cwd,
            env: env.clone(),
            model,
            worktree: *worktree,
            ..CreateSession::default()
        };
        let id = self.link.call(create).await?.session_id;
        self.sessions().created.push(id.clone());
        Ok(id)
    }

    /// Replays what the session has so far.
    async fn open(
        &self,
        id: SessionId,
        cwd: PathBuf,
        options: TurnOptions,
        connection: ConnectionTo<Client>,
    ) -> Result<Session> {
        let summary = self
            .link
            .insist(GetSession {
                session_id: id.to_string(),
                cwd: Some(cwd),
            })
            .await?;
        let capabilities = self.capabilities.get().cloned().unwrap_or_default();
        let (editor, (sender, wishes)) = (
            Editor::new(connection, id.clone(), capabilities),
            mpsc::unbounded_channel(),
        );
        // If it was open already, that ends here, so that nothing is shown twice.
        self.sessions().open.insert(id, sender);
        Session::open(
            self.link.clone(),
            editor,
            summary,
            options,
            self.defaults.env.clone(),
            wishes,
        )
        .await
    }

    async fn run(&self, mut session: Session, servers: &[McpServer]) {
        if !servers.is_empty() && !self.has_mentioned_servers.swap(true, Ordering::Relaxed) {
            session.editor.notice(
                Level::Warning,
                "wstack does not use the MCP servers that the editor offers.",
            );
        }
        session.run().await;
    }

    pub fn pass_on(&self, id: &SessionId, wish: Wish) {
        let unheard = match self.sessions().open.get(id) {
            Some(session) => session.send(wish).err().map(|failure| failure.0),
            None => Some(wish),
        };
        if let Some(wish) = unheard {
            wish.refuse(
                Error::not_found(format!("session `{id}` is not open"))
                    .hint("load it, or start a new one"),
            );
        }
    }

    pub async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let start = request
            .cursor
            .as_deref()
            .map_or(Ok(0), str::parse::<usize>)
            .map_err(|_| {
                Error::invalid("this is not a cursor of wstack's")
                    .hint("leave it out, to list from the start")
            })?;
        let mut all = self
            .link
            .insist(ListSessions {
                cwd: request.cwd.clone(),
                limit: None,
            })
            .await?;
        all.retain(|session| session.origin == Origin::Person && !is_unused(session));
        let next = Some(start.saturating_add(PAGE))
            .filter(|next| *next < all.len())
            .map(|next| next.to_string());
        let describe = |session: SessionSummary| {
            SessionInfo::new(session.id, request.cwd.clone().unwrap_or(session.project))
                .title(session.name.unwrap_or(session.title))
                .updated_at(session.updated_at.to_string())
        };
        Ok(ListSessionsResponse::new(
            all.into_iter()
                .skip(start)
                .take(PAGE)
                .map(describe)
                .collect(),
        )
        .next_cursor(next))
    }

    /// An editor makes a session whenever its panel opens.
    pub async fn remove_unused_sessions(&self) {
        let created = std::mem::take(&mut self.sessions().created);
        for session_id in created {
            let session = self
                .link
                .look(GetSession {
                    session_id: session_id.clone(),
                    cwd: None,
                })
                .await;
            let Some(session) = session.ok().filter(is_unused) else {
                continue;
            };
            if self.link.look(RemoveSession { session_id }).await.is_ok()
                && let Some(name) = session.branch
            {
                // Refused if someone has worked there.
                let env = self.defaults.env.clone();
                _ = self
                    .link
                    .look(RemoveWorktree {
                        cwd: session.project,
                        env,
                        name,
                    })
                    .await;
            }
        }
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_unused(session: &SessionSummary) -> bool {
    session.last_seq <= 1
}
