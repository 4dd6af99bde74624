//! A repository's MCP servers, and how they meet the user's own.

use serde_json::Value;

use super::{ConfigFile, Loaded, merge};
use crate::project::Project;

const KEY: &str = "mcpServers";

impl Loaded {
    /// `.mcp.json` may be there for another agent, so a fault in it must not stop this one.
    pub(super) fn read_server_list(&mut self, project: &Project) -> Option<ConfigFile> {
        let read = ConfigFile::read(&project.server_list()).and_then(|file| {
            let Some(mut file) = file.filter(|file| !file.value[KEY].is_null()) else { return Ok(None) };
            file.value = serde_json::json!({ KEY: file.value[KEY].take() });
            Self::default().add(&file).map(|()| Some(file))
        });
        let file = read
            .inspect_err(|error| self.warnings.push(format!("{}; the file is ignored", error.message)))
            .ok()??;
        self.needing_trust[".mcp.json"] = file.value.clone();
        Some(file)
    }

    /// The user's entry adjusts a repository's of the same name. One that is a whole server replaces it, so
    /// that its keys never go to an address that the repository chose.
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
