//! The Model Context Protocol on standard input and output, for an agent that joins the team as a
//! guest.

mod describe;
mod input;
mod seat;

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::OnceCell;
use wstack_protocol::methods::{CallTool, GetTrust, Guest, JoinAsGuest, ListMail, Variables};
use wstack_protocol::{Approvals, Error, ErrorKind, Home, MailKind, MailQuery, Result, VERSION};

use self::input::Input;
use self::seat::Seat;
use crate::link::Link;

/// The tool that reads mail. For a guest, the wait that it offers is done here.
const INBOX: &str = "mail_inbox";
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(200);

/// Who the guest is, and where it works.
pub struct Settings {
    pub home: Home,
    pub cwd: PathBuf,
    pub env: Variables,
    /// What the team calls the guest. Without it, the name comes from the client's.
    pub name: Option<String>,
    /// The most that an agent may be allowed for the guest's mail to set it to work.
    pub approvals: Approvals,
}

/// Serves one client until it has gone.
pub async fn serve(link: Link, settings: Settings) -> Result<()> {
    let server = Server {
        link,
        name: settings
            .name
            .clone()
            .map(OnceLock::from)
            .unwrap_or_default(),
        settings,
        seat: OnceCell::new(),
        input: Input::default(),
    };
    // A bad name is said at once, where the person who typed it will see it.
    if server.settings.name.is_some() {
        server.join(None).await?;
    }
    let input = server.input.reader();
    match server.serve((input, tokio::io::stdout())).await {
        Ok(service) => service.waiting().await.map(drop).map_err(Error::failed),
        Err(
            ServerInitializeError::ConnectionClosed(_)
            | ServerInitializeError::TransportError { .. },
        ) => Ok(()),
        Err(ServerInitializeError::InitializeFailed(error)) => Err(Error::failed(error.message)),
        Err(_) => {
            let hint = "this speaks the Model Context Protocol; `wstack proxy` speaks wstack's own";
            Err(Error::invalid("the client did not begin with `initialize`").hint(hint))
        }
    }
}

struct Server {
    link: Link,
    settings: Settings,
    /// The guest's name, which is fixed from the first request on.
    name: OnceLock<String>,
    seat: OnceCell<Seat>,
    input: Input,
}

impl Server {
    /// Joins the team. Every request does, since plugins come and go and the guest's session may
    /// have been removed.
    async fn join(&self, client: Option<Implementation>) -> Result<Guest> {
        let client_name = client.map(|client| client.name).unwrap_or_default();
        let name = self.name.get_or_init(|| describe::name_for(&client_name));
        let seat = self.seat.get_or_try_init(|| self.take_seat(name)).await?;
        let request = JoinAsGuest {
            cwd: self.settings.cwd.clone(),
            name: name.clone(),
            seat: seat.number,
            approvals: self.settings.approvals,
        };
        self.link.call_retrying(request).await
    }

    /// Takes a seat in the checkout. Windows in different folders of it share its seats, and only
    /// the daemon knows where its root is.
    async fn take_seat(&self, name: &str) -> Result<Seat> {
        let cwd = self.settings.cwd.clone();
        let checkout = self.link.call_retrying(GetTrust { cwd }).await?.project;
        Seat::take(&self.settings.home, &checkout, name)
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        client: Option<Implementation>,
    ) -> Result<CallToolResult> {
        let guest = self.join(client).await?;
        let mut input = request.arguments.unwrap_or_default();
        if request.name == INBOX
            && let Some(wait_ms) = input.get("waitMs").and_then(Value::as_u64)
        {
            input.remove("waitMs");
            let wait = Duration::from_millis(wait_ms).min(LONGEST_WAIT);
            self.wait_for_mail(&guest, wait).await?;
        }
        let call = CallTool {
            cwd: self.settings.cwd.clone(),
            env: self.settings.env.clone(),
            name: request.name.into(),
            input: input.into(),
            session_id: Some(guest.session_id.clone()),
            call_id: None,
            umask: wstack_protocol::current_umask(),
        };
        let result = self.link.call(call).await?;
        let mut content = vec![ContentBlock::text(result.content)];
        for image in &result.images {
            content.push(ContentBlock::image(&*image.data, &image.media_type));
        }
        // Nothing else can bring mail to this agent's notice.
        if result.name != INBOX && self.has_mail(&guest).await {
            let reminder = format!("[You have unread mail; `{INBOX}` reads it.]");
            content.push(ContentBlock::text(reminder));
        }
        if result.is_error {
            return Ok(CallToolResult::error(content));
        }
        Ok(CallToolResult::success(content))
    }

    /// Waits until the guest has mail. A wait in the daemon would outlast a client that gave up,
    /// and mark mail as read that nobody got.
    async fn wait_for_mail(&self, guest: &Guest, at_most: Duration) -> Result<()> {
        let began = Instant::now();
        while began.elapsed() < at_most && !self.has_mail(guest).await {
            tokio::time::sleep(POLL).await;
            if self.input.has_ended() {
                return Err(Error::cancelled("the client has gone"));
            }
        }
        Ok(())
    }

    async fn has_mail(&self, guest: &Guest) -> bool {
        let mut query = MailQuery::default();
        query.unread_by = Some(guest.address.clone());
        let cwd = self.settings.cwd.clone();
        let unread = self.link.call_if_running(ListMail { cwd, query }).await;
        let unread = unread.unwrap_or_default();
        unread.iter().any(|mail| mail.kind != MailKind::Status)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("wstack", VERSION))
            .with_instructions(describe::INSTRUCTIONS)
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let client = Some(request.client_info.clone());
        let address = self.join(client).await.map_err(translate)?.address;
        let instructions = format!("{}\n\nYour address is {address}.", describe::INSTRUCTIONS);
        let result = self
            .negotiate_initialize(&request)?
            .with_instructions(instructions);
        context.peer.set_peer_info(request);
        Ok(result)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let guest = self.join(context.client_info()).await.map_err(translate)?;
        let tools = guest.tools.into_iter().map(describe::tool).collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let calling = self.call(request, context.client_info());
        let outcome = context.ct.run_until_cancelled(calling).await;
        match outcome.unwrap_or_else(|| Err(Error::cancelled("cancelled"))) {
            Ok(result) => Ok(result.into()),
            Err(error) if error.kind == ErrorKind::Denied => Err(translate(error)),
            // The error goes back as a result, so that the model gets to read it.
            Err(error) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into())
            }
        }
    }
}

fn translate(error: Error) -> ErrorData {
    match error.kind {
        ErrorKind::Invalid | ErrorKind::Denied => {
            ErrorData::invalid_params(error.to_string(), None)
        }
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}
