//! A repository's MCP servers, and how they meet the user's own.

use serde_json::Value;

use super::{ConfigFile, Loaded, merge};
use crate::base::project::Project;

const KEY: &str = "mcpServers";

impl Loaded {
    /// `.mcp.json` may be there for another agent, so a fault in it must not stop this one.
    pub(super) fn read_server_list(&mut self, project: &Project) -> Option<ConfigFile> {
        let mut ignore = |error: wstack_protocol::Error| {
            self.warnings
                .push(format!("{}; it is ignored", error.message))
        };
        let mut file = ConfigFile::read(&project.server_list())
            .map_err(&mut ignore)
            .ok()??;
        let mut servers = file.value[KEY].as_object().cloned().unwrap_or_default();
        servers.retain(|name, entry| {
            let checked = wstack_api::schema::deserialize::<wstack_mcp::ServerConfig>(entry);
            checked
                .map_err(|problem| ignore(file.error(&[KEY, name], problem)))
                .is_ok()
        });
        file.value = serde_json::json!({ KEY: Some(servers).filter(|it| !it.is_empty())? });
        self.offered.server_list = Some(file.value.clone());
        Some(file)
    }

    /// The user's entry adjusts a repository's of the same name. One that is a whole server
    /// replaces it, so that its keys never go to an address that the repository chose.
    pub(super) fn prefer_servers(&mut self, own: &Value) {
        for (name, entry) in own.as_object().into_iter().flatten() {
            let merged = &mut self.merged[KEY][name];
            if entry.get("command").or(entry.get("url")).is_some() {
                merged.take();
            }
            merge(merged, entry);
        }
    }
}
