//! One run of a server, or one session with a remote one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::model::{CallToolRequestParams, CallToolResult, ClientConfig, Implementation, Tool};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient, ServiceError, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::task::AbortOnDropHandle;
use wstack_api::protocol::VERSION;
use wstack_api::{Captured, Child, Context, Error, Process, Result, Started, blocking, lock};

use crate::config::Target;
use crate::{Loan, ServerConfig};

const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_PAGES_OF_TOOLS: usize = 100;
/// How long a server has to exit by itself once its input is closed.
const FAREWELL: Duration = Duration::from_millis(500);

/// An initialized connection to a server.
pub struct Connection {
    pub target: Target,
    service: RunningService<RoleClient, Client>,
    program: Option<Program>,
    startup_limit: Duration,
    request_limit: Duration,
    is_broken: AtomicBool,
}

struct Client {
    tools_changed: AtomicBool,
}

impl ClientHandler for Client {
    /// Describes the client. It offers no roots, because servers let those replace the folders that
    /// the user gave them.
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(Default::default(), Implementation::new("wstack", VERSION))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}

impl Connection {
    /// Starts or reaches the server, and completes the handshake within the startup limit.
    pub async fn open(target: Target, config: &ServerConfig, cx: &Context) -> Result<Self> {
        let [startup_limit, request_limit] =
            [config.startup_timeout_ms, config.request_timeout_ms].map(Duration::from_millis);
        let client = Client {
            tools_changed: true.into(),
        };
        let (served, program) = match &target {
            Target::Program {
                command, args, env, ..
            } => {
                let mut process = Process::new(command, args);
                process.env = env.clone();
                process.cwd = Some(cx.workspace().root.clone());
                let Started {
                    stdin,
                    stdout,
                    stderr,
                    child,
                    ..
                } = cx.start(process)?;
                let transport = AsyncRwTransport::new_client(stdout, stdin)
                    .with_max_line_length(MAX_MESSAGE_BYTES);
                let program = Program::new(child, stderr);
                (
                    tokio::time::timeout(startup_limit, client.serve(transport)).await,
                    Some(program),
                )
            }
            Target::Address { url, headers } => {
                let loan = cx.service::<Arc<dyn Loan>>()?;
                let address = url.clone();
                let http = blocking(move || loan.http_client(&address)).await?;
                let header = |(name, value): &(String, String)| {
                    let forbidden = || {
                        Error::config(format!(
                            "the header `{name}` holds a character that HTTP forbids"
                        ))
                    };
                    name.parse()
                        .ok()
                        .zip(value.parse().ok())
                        .ok_or_else(forbidden)
                };
                let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers.iter().map(header).collect::<Result<_>>()?);
                let transport = StreamableHttpClientTransport::with_client(http, settings);
                (
                    tokio::time::timeout(startup_limit, client.serve(transport)).await,
                    None,
                )
            }
        };
        let error = match served {
            Ok(Ok(service)) => {
                return Ok(Self {
                    target,
                    service,
                    program,
                    startup_limit,
                    request_limit,
                    is_broken: false.into(),
                });
            }
            Ok(Err(cause)) if cause.is_authorization_required() => {
                Error::config("it wants a login")
                    .hint("give a token in `headers`; OAuth is not supported")
            }
            Ok(Err(_)) if program.is_some() => {
                Error::failed("it did not start").hint("try its command in a terminal")
            }
            Ok(Err(cause)) => Error::failed(format!("cannot connect: {}", root_cause(&cause)))
                .hint("check its `url`"),
            Err(_) => too_slow(startup_limit, "startupTimeoutMs"),
        };
        Err(with_last_words(error, program.as_ref()).await)
    }

    /// Returns whether the connection can still carry requests.
    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !self.is_broken.load(Ordering::Relaxed)
    }

    /// Lists the server's tools on the first call, and after the server says that they changed.
    pub async fn tools_if_changed(&self) -> Result<Option<Vec<Tool>>> {
        if !self
            .service
            .service()
            .tools_changed
            .swap(false, Ordering::Relaxed)
        {
            return Ok(None);
        }
        if self
            .service
            .peer_info()
            .is_some_and(|server| server.capabilities.tools.is_none())
        {
            return Ok(Some(Vec::new()));
        }
        let listing = self
            .service
            .list_all_tools_with_max_pages(MAX_PAGES_OF_TOOLS);
        self.answer(listing, self.startup_limit, "startupTimeoutMs")
            .await
            .map(|listed| Some(listed.items))
    }

    /// Calls one of the server's tools. Giving up on a call tells the server to cancel it.
    pub async fn call(&self, tool: String, input: &Value, cx: &Context) -> Result<CallToolResult> {
        let request = CallToolRequestParams::new(tool)
            .with_arguments(input.as_object().cloned().unwrap_or_default());
        let calling = self.answer(
            self.service.call_tool(request),
            self.request_limit,
            "requestTimeoutMs",
        );
        let called = cx.cancellation().run_until_cancelled(calling).await;
        called.unwrap_or_else(|| {
            Err(Error::cancelled(
                "the call was interrupted, and may have had effects",
            ))
        })
    }

    async fn answer<T>(
        &self,
        request: impl Future<Output = Result<T, ServiceError>>,
        limit: Duration,
        key: &str,
    ) -> Result<T> {
        match tokio::time::timeout(limit, request)
            .await
            .map_err(|_| too_slow(limit, key))?
        {
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
                self.is_broken.store(true, Ordering::Relaxed);
                let error = Error::failed("it stopped before it answered")
                    .hint("the call may have had effects; the next one starts the server again");
                Err(with_last_words(error, self.program.as_ref()).await)
            }
            Err(ServiceError::McpError(error)) => Err(Error::failed(error.message)),
            answer => answer.map_err(|cause| Error::failed(root_cause(&cause))),
        }
    }
}

fn too_slow(limit: Duration, key: &str) -> Error {
    Error::failed(format!("no answer came within {} ms", limit.as_millis()))
        .hint(format!("its `{key}` allows longer"))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    // An address may hold a key anywhere.
    Vec::from_iter(cause.split(' ').map(|word| {
        if word.contains("://") {
            "[its address]"
        } else {
            word
        }
    }))
    .join(" ")
}

/// A server's process, and what it has written to its standard error.
struct Program {
    child: Option<Box<dyn Child>>,
    stderr: Arc<Mutex<Captured>>,
    reading: AbortOnDropHandle<()>,
}

impl Program {
    fn new(child: Box<dyn Child>, mut pipe: Box<dyn AsyncRead + Send + Unpin>) -> Self {
        let stderr = Arc::new(Mutex::new(Captured::keeping(1500)));
        let kept = stderr.clone();
        let mut buffer = [0; 4096];
        let reading = tokio::spawn(async move {
            while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
                lock(&kept).push(&buffer[..count]);
            }
        });
        Self {
            child: Some(child),
            stderr,
            reading: AbortOnDropHandle::new(reading),
        }
    }
}

/// Stops the server in the order that the protocol asks for: closed input, a signal, then a kill.
impl Drop for Program {
    fn drop(&mut self) {
        let Some((mut child, runtime)) = self
            .child
            .take()
            .zip(tokio::runtime::Handle::try_current().ok())
        else {
            return;
        };
        runtime.spawn(async move {
            _ = tokio::time::timeout(FAREWELL, child.wait()).await;
            child.stop().await;
        });
    }
}

/// Adds what the server wrote to its standard error to an error's message.
async fn with_last_words(mut error: Error, program: Option<&Program>) -> Error {
    let Some(program) = program else { return error };
    // They may still be in the pipe.
    for _ in (0..20).take_while(|_| !program.reading.is_finished()) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let words = lock(&program.stderr).text();
    if !words.trim().is_empty() {
        error.message += &format!("; it said: {}", words.trim());
    }
    error
}
