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

const INBOX: &str = "mail_inbox";
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(200);

pub struct Server {
    link: Link,
    home: Home,
    cwd: PathBuf,
    env: Variables,
    /// The client's own, unless one was given.
    name: OnceLock<String>,
    approvals: Approvals,
    seat: OnceCell<Seat>,
    input: Input,
}

impl Server {
    pub fn new(
        link: Link,
        home: Home,
        cwd: PathBuf,
        env: Variables,
        name: Option<String>,
        approvals: Approvals,
    ) -> Self {
        let name = name.map(OnceLock::from).unwrap_or_default();
        Self {
            link,
            home,
            cwd,
            env,
            name,
            approvals,
            seat: OnceCell::new(),
            input: Input::default(),
        }
    }

    pub async fn run(self) -> Result<()> {
        // A bad name is said at once, where the person who typed it will see it.
        if self.name.get().is_some() {
            self.join(None).await?;
        }
        let input = self.input.reader();
        match self.serve((input, tokio::io::stdout())).await {
            Ok(service) => service.waiting().await.map(drop).map_err(Error::failed),
            Err(
                ServerInitializeError::ConnectionClosed(_)
                | ServerInitializeError::TransportError { .. },
            ) => Ok(()),
            Err(ServerInitializeError::InitializeFailed(error)) => {
                Err(Error::failed(error.message))
            }
            Err(_) => Err(
                Error::invalid("the client did not begin with `initialize`").hint(
                    "this speaks the Model Context Protocol; `wstack proxy` speaks wstack's own",
                ),
            ),
        }
    }

    /// Done for every request, since plugins come and go and the session may have been removed.
    async fn join(&self, client: Option<Implementation>) -> Result<Guest> {
        let name = self
            .name
            .get_or_init(|| describe::name_for(&client.map(|it| it.name).unwrap_or_default()));
        let seat = self
            .seat
            .get_or_try_init(|| self.take_seat(name))
            .await?
            .number;
        let request = JoinAsGuest {
            cwd: self.cwd.clone(),
            name: name.clone(),
            seat,
            approvals: self.approvals,
        };
        self.link.call_retrying(request).await
    }

    /// Windows in different folders of a checkout share its seats, and only the daemon knows where
    /// its root is.
    async fn take_seat(&self, name: &str) -> Result<Seat> {
        let checkout = self
            .link
            .call_retrying(GetTrust {
                cwd: self.cwd.clone(),
            })
            .await?
            .project;
        Seat::take(&self.home, &checkout, name)
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        client: Option<Implementation>,
    ) -> Result<CallToolResult> {
        let (guest, mut input) = (
            self.join(client).await?,
            request.arguments.unwrap_or_default(),
        );
        if let Some(wait_ms) = input
            .get("waitMs")
            .and_then(Value::as_u64)
            .filter(|_| request.name == INBOX)
        {
            input.remove("waitMs");
            self.wait_for_mail(&guest, Duration::from_millis(wait_ms).min(LONGEST_WAIT))
                .await?;
        }
        let call = CallTool {
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            name: request.name.into(),
            input: input.into(),
            session_id: Some(guest.session_id.clone()),
            call_id: None,
            umask: wstack_protocol::current_umask(),
        };
        let result = self.link.call(call).await?;
        let mut content = vec![ContentBlock::text(result.content)];
        content.extend(
            result
                .images
                .iter()
                .map(|image| ContentBlock::image(&*image.data, &image.media_type)),
        );
        // Nothing else can bring mail to this agent's notice.
        if result.name != INBOX && self.has_mail(&guest).await {
            content.push(ContentBlock::text(format!(
                "[You have unread mail; `{INBOX}` reads it.]"
            )));
        }
        Ok(if result.is_error {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        })
    }

    /// A wait in the daemon would outlast a client that gave up, and mark mail as read that nobody
    /// got.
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
        let unread = self
            .link
            .call_if_running(ListMail {
                cwd: self.cwd.clone(),
                query,
            })
            .await;
        unread
            .unwrap_or_default()
            .iter()
            .any(|mail| mail.kind != MailKind::Status)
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
        let guest = self
            .join(Some(request.client_info.clone()))
            .await
            .map_err(translate)?;
        let instructions = format!(
            "{}\n\nYour address is {}.",
            describe::INSTRUCTIONS,
            guest.address
        );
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
        Ok(ListToolsResult::with_all_items(
            guest.tools.into_iter().map(describe::tool).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = context
            .ct
            .run_until_cancelled(self.call(request, context.client_info()))
            .await;
        match outcome.unwrap_or_else(|| Err(Error::cancelled("cancelled"))) {
            Ok(result) => Ok(result.into()),
            Err(error) if error.kind == ErrorKind::Denied => Err(translate(error)),
            // As a result, the model gets to read it.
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
