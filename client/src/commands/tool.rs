//! `wstack tool`: lists tools, and calls one without a model.

use std::process::ExitCode;

use clap::Subcommand;
use serde_json::Value;
use wstack_protocol::methods::{CallTool, CancelTool, GetSession, ListTools};
use wstack_protocol::{Error, Result, ToolInfo};

use super::Context;
use crate::signals::Interrupts;
use crate::{output, progress};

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
                let list = ListTools {
                    cwd: cx.cwd()?,
                    env: Some(cx.env()),
                };
                let tools = cx.call(list).await?;
                let header = ["NAME", "PERMISSION", "DESCRIPTION"];
                cx.report(&tools, |tools| output::table(header, tools.iter().map(row)))?;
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
    let first_sentence = tool.description.split_inclusive(". ").next();
    [
        tool.name.clone(),
        format!("{:?}", tool.permission).to_lowercase(),
        first_sentence.unwrap_or_default().into(),
    ]
}

fn parse_input(mut input: String) -> Result<Value> {
    if input == "-" {
        input = std::io::read_to_string(std::io::stdin())
            .map_err(|cause| Error::io("read the input", cause))?;
    }
    serde_json::from_str(input.trim_start_matches('\u{feff}')).map_err(|cause| {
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
    let connection = cx.connect().await?;
    cx.warn_about_config(&connection).await?;
    let mut session_id = None;
    if let Some(reference) = session {
        let get = GetSession {
            session_id: reference,
            cwd: Some(cx.cwd()?),
        };
        session_id = Some(connection.call(get).await?.id);
    }
    let mut interrupts = Interrupts::catch()?;
    let doing = format!("running {name}");
    let call_id = format!("{:016x}", fastrand::u64(..));
    let call = CallTool {
        cwd: cx.cwd()?,
        env: cx.env(),
        name,
        input,
        session_id,
        call_id: Some(call_id.clone()),
        umask: wstack_protocol::current_umask(),
    };
    let mut running = std::pin::pin!(progress::during(&doing, connection.call(call)));
    let mut is_cancelled = false;
    let result = loop {
        tokio::select! {
            result = &mut running => break result?,
            () = interrupts.next() => {
                let cancel = CancelTool { call_id: call_id.clone() };
                is_cancelled |= connection.call(cancel).await.is_ok();
            }
        }
    };
    cx.report(&result, |result| {
        if result.is_error {
            output::note(&result.content);
        } else {
            output::result(&result.content);
        }
    })?;
    if is_cancelled {
        return Ok(130.into());
    }
    Ok(super::failure_if(result.is_error))
}
