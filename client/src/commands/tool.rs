use std::process::ExitCode;

use clap::Subcommand;
use serde_json::Value;
use wstack_protocol::methods::{CallTool, CancelTool, GetSession, ListTools};
use wstack_protocol::{Error, Result, ToolInfo};

use super::Context;
use crate::output;
use crate::signals::Interrupts;

#[derive(Subcommand)]
pub enum Tool {
    /// List the tools that a session here has
    List,
    /// Call a tool, under all guards and deny rules; typing it is the approval
    Call {
        name: String,
        /// A JSON object, or - to read it from standard input
        #[arg(long, value_name = "JSON", default_value = "{}")]
        input: String,
        /// Call it in this session, not in the project's standing one
        #[arg(long, value_name = "ID")]
        session: Option<String>,
    },
}

impl Tool {
    pub(super) async fn run(self, cx: &Context) -> Result<ExitCode> {
        match self {
            Self::List => {
                let tools = cx
                    .connect()
                    .await?
                    .call(ListTools {
                        cwd: cx.cwd()?,
                        env: Some(cx.env()),
                    })
                    .await?;
                cx.report(&tools, |tools| {
                    output::table(["NAME", "PERMISSION", "DESCRIPTION"], tools.iter().map(row))
                })?;
                Ok(ExitCode::SUCCESS)
            }
            Self::Call {
                name,
                input,
                session,
            } => call(name, parse_input(input)?, session, cx).await,
        }
    }
}

fn row(tool: &ToolInfo) -> [String; 3] {
    let summary = tool
        .description
        .split_inclusive(". ")
        .next()
        .unwrap_or_default();
    [
        tool.name.clone(),
        format!("{:?}", tool.permission).to_lowercase(),
        summary.into(),
    ]
}

fn parse_input(input: String) -> Result<Value> {
    let text = if input == "-" {
        std::io::read_to_string(std::io::stdin())
    } else {
        Ok(input)
    };
    serde_json::from_str(
        text.map_err(|cause| Error::io("read the input", cause))?
            .trim_start_matches('\u{feff}'),
    )
    .map_err(|cause| {
        Error::invalid(format!("`--input` is not JSON: {cause}"))
            .hint(r#"quote it for the shell: --input '{"path": "README.md"}'"#)
    })
}

async fn call(
    name: String,
    input: Value,
    session: Option<String>,
    cx: &Context,
) -> Result<ExitCode> {
    let (connection, call_id) = (cx.connect().await?, format!("{:016x}", fastrand::u64(..)));
    cx.warn_about_config(&connection).await?;
    let session_id = match session {
        Some(session_id) => Some(
            connection
                .call(GetSession {
                    session_id,
                    cwd: Some(cx.cwd()?),
                })
                .await?
                .id,
        ),
        None => None,
    };
    let (mut interrupts, mut interrupted) = (Interrupts::catch()?, false);
    let doing = format!("running {name}");
    let call = CallTool {
        cwd: cx.cwd()?,
        env: cx.env(),
        name,
        input,
        session_id,
        call_id: Some(call_id.clone()),
        umask: wstack_protocol::current_umask(),
    };
    let mut running = std::pin::pin!(crate::progress::during(&doing, connection.call(call)));
    let result = loop {
        tokio::select! {
            result = &mut running => break result?,
            () = interrupts.next() => interrupted |= connection.call(CancelTool { call_id: call_id.clone() }).await.is_ok(),
        }
    };
    cx.report(&result, |result| {
        if result.is_error {
            output::note(&result.content)
        } else {
            output::result(&result.content)
        }
    })?;
    Ok(if interrupted {
        130
    } else {
        u8::from(result.is_error)
    }
    .into())
}
