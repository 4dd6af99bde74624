//! Connects a session to the MCP servers in config.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use wstack_api::{BoxFuture, Context, Environment, Error, Output, Result, Workspace};
use wstack_core::Selected;
use wstack_mcp::Loan;
use wstack_providers::Connections;

use crate::base::config::Config;
use crate::base::scripts::sources_run_by;

/// Returns a plugin for each server that is switched on.
pub fn servers(config: &Config) -> impl Iterator<Item = Selected> {
    config
        .mcp_servers
        .iter()
        .filter(|(_, server)| server.is_wanted() && config.features.mcp)
        .map(|(key, server)| Selected {
            definition: wstack_mcp::definition(server.name.as_ref().unwrap_or(key)),
            options: serde_json::json!(server),
        })
}

/// Returns the project's files that are started as servers.
pub fn scripts(config: &Config, workspace: &Workspace) -> Vec<PathBuf> {
    let mut scripts = Vec::new();
    for server in config.mcp_servers.values() {
        if server.is_wanted() && config.features.mcp {
            scripts.extend(sources_run_by(&server.command_line(), workspace));
        }
    }
    scripts
}

/// Returns what the servers' plugins need from the daemon: HTTP clients, and a way to attach
/// pictures.
pub fn loan(connections: &Connections, env: &Environment) -> Arc<dyn Loan> {
    Arc::new(ForServers {
        connections: connections.clone(),
        env: env.clone(),
    })
}

struct ForServers {
    connections: Connections,
    env: Environment,
}

impl Loan for ForServers {
    fn http_client(&self, url: &url::Url) -> Result<wstack_providers::HttpClient> {
        self.connections.client(url, &self.env)
    }

    fn attach<'a>(
        &'a self,
        output: Output,
        base64: &'a str,
        cx: &'a Context,
    ) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let bytes = BASE64_STANDARD
                .decode(base64)
                .map_err(|_| Error::invalid("an image is not valid base64"))?;
            wstack_tools::attach_picture(output, bytes, cx).await
        })
    }
}
