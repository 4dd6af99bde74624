//! What config tells the scrubber.

use wstack_api::schema;
use wstack_api::secrets::Scanner;

use super::Loaded;

impl Loaded {
    /// The keys that config holds, for providers, MCP servers and plugins.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = self.config.secrets();
        secrets.extend(
            self.config
                .mcp_servers
                .values()
                .flat_map(|server| server.secrets()),
        );
        secrets.extend(
            self.catalog
                .iter()
                .flat_map(|plugin| plugin.secrets(&self.plugins.options(plugin))),
        );
        secrets
    }

    /// The built-in kinds of secret, and secret-scanner's `customPatterns`. A wrong one is reported
    /// when that plugin starts.
    pub fn scanner(&self) -> Scanner {
        let plugin = self
            .catalog
            .iter()
            .find(|plugin| plugin.name() == "secret-scanner");
        let options = plugin
            .map(|plugin| self.plugins.options(plugin))
            .unwrap_or_default();
        let patterns = options
            .get("customPatterns")
            .and_then(|patterns| schema::deserialize(patterns).ok());
        Scanner::with(patterns.unwrap_or_default())
    }
}
