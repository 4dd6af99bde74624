use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use wstack_api::{BoxFuture, Context, Environment, Error, Output, Result};
use wstack_core::Selected;
use wstack_mcp::Loan;
use wstack_providers::Connections;

use crate::base::config::Config;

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

pub fn loan(connections: &Connections, env: &Environment) -> Arc<dyn Loan> {
    Arc::new(ForServers(connections.clone(), env.clone()))
}

struct ForServers(Connections, Environment);

impl Loan for ForServers {
    fn http_client(&self, url: &url::Url) -> Result<wstack_providers::HttpClient> {
        self.0.client(url, &self.1)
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
