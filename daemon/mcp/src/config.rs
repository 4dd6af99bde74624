//! A server's entry in the config, and the program or address that it names.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::{Context, Environment, Error, Permission, Result};

/// One entry of `mcpServers`, as WrongStack or Claude Code write it.
#[derive(Clone, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerConfig {
    /// Replaces the entry's key in the names of the tools.
    pub name: Option<String>,
    #[default(true)]
    enabled: bool,
    disabled: bool,
    transport: Option<Transport>,
    #[serde(rename = "type")]
    kind: Option<Transport>,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    allowed_tools: Option<Vec<String>>,
    pub(crate) permission: Option<Permission>,
    /// Enough for `npx` to download a server.
    #[default(30_000)]
    pub(crate) startup_timeout_ms: u64,
    #[default(600_000)]
    pub(crate) request_timeout_ms: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Transport {
    Stdio,
    #[serde(alias = "http")]
    StreamableHttp,
    Sse,
}

/// The program or address of a server, with the session's variables filled in.
#[derive(PartialEq)]
pub enum Target {
    Program {
        command: String,
        args: Vec<String>,
        env: Vec<(String, String)>,
        is_sandboxed: bool,
    },
    Address {
        url: reqwest::Url,
        headers: Vec<(String, String)>,
    },
}

impl ServerConfig {
    /// Returns whether the entry is enabled and names a program or an address. An entry with
    /// neither only adjusts a repository's server of its name, if there is one.
    pub fn is_wanted(&self) -> bool {
        self.enabled && !self.disabled && (self.command.is_some() || self.url.is_some())
    }

    /// Returns the program and its arguments as they are written, or nothing for a remote server.
    pub fn command_line(&self) -> Vec<String> {
        let program = self.command.iter();
        program.chain(&self.args).cloned().collect()
    }

    /// Returns the values that may be keys, to be kept out of the conversation.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let env = Environment::new(self.env.clone().into_iter().collect());
        let headers = self
            .headers
            .values()
            .filter(|value| !value.starts_with("application/"));
        let tokens = headers.map(|value| value.rsplit(' ').next().unwrap_or(value).to_owned());
        Vec::from_iter(env.secrets().values().cloned().chain(tokens))
            .into_iter()
            .filter(|secret| !secret.contains("${"))
    }

    /// Returns whether `allowedTools` lets the server offer this tool.
    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.allowed_tools
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }

    /// Returns the program to start or the address to connect to in this session.
    pub(crate) fn target(&self, cx: &Context) -> Result<Target> {
        let fill = |text: &String| expand(text, cx.env());
        let fill_all = |pairs: &BTreeMap<String, String>| -> Result<_> {
            pairs
                .iter()
                .map(|(name, value)| Ok((name.clone(), fill(value)?)))
                .collect()
        };
        match (self.transport.or(self.kind), &self.command, &self.url) {
            (Some(Transport::Sse), ..) => {
                Err(Error::config("the old `sse` transport is not supported")
                    .hint("use the server's streamable HTTP address, with `type: \"http\"`"))
            }
            (None | Some(Transport::Stdio), Some(command), _) => Ok(Target::Program {
                command: fill(command)?,
                args: self.args.iter().map(fill).collect::<Result<_>>()?,
                env: fill_all(&self.env)?,
                is_sandboxed: cx.is_sandboxed(),
            }),
            (None | Some(Transport::StreamableHttp), _, Some(url)) => {
                let url = fill(url)?
                    .parse()
                    .map_err(|cause| Error::config(format!("`url` is wrong: {cause}")))?;
                check_address(&url, cx)?;
                Ok(Target::Address {
                    url,
                    headers: fill_all(&self.headers)?,
                })
            }
            _ => Err(
                Error::config("it has no `command` for stdio and no `url` for HTTP")
                    .hint("add one in `mcpServers`"),
            ),
        }
    }
}

/// Fails if the session may not reach the address. The user named it, so it may be a private one.
fn check_address(url: &reqwest::Url, cx: &Context) -> Result<()> {
    let rules = cx.address_rules();
    let origin = url.origin().ascii_serialization();
    rules.check(url.as_str())?;
    if cx.is_network_closed() && !rules.is_approved(&origin) {
        return Err(Error::denied(format!(
            "`{origin}` is closed, because the session is sandboxed"
        ))
        .hint(format!(
            "the user can open it with `--allow 'fetch({origin}/*)'`"
        )));
    }
    Ok(())
}

/// Fills in `${NAME}` and `${NAME:-default}`.
fn expand(text: &str, env: &Environment) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, (inner, after))) = rest
        .split_once("${")
        .and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
    {
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        let value = env.get(name).or(default).ok_or_else(|| {
            Error::config(format!("its config uses `${{{name}}}`, which is not set")).hint(format!(
                "set it where wstack is run, or write `${{{name}:-default}}`"
            ))
        })?;
        expanded.extend([before, value]);
        rest = after;
    }
    Ok(expanded + rest)
}
