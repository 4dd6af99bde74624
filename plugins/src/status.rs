//! For a status tool that has more to show than `Registry::status_tool` does.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use wstack_api::{Health, Host, Output, Plan, Plugin, Result};

pub struct Status {
    plugin: &'static str,
    health: Arc<Health>,
}

impl Status {
    pub fn of<P: Plugin>(host: &Host) -> Self {
        Self {
            plugin: P::NAME,
            health: host.health().clone(),
        }
    }

    /// Health, counters and options, and then the fields of `figures`.
    pub fn show(&self, options: &impl Serialize, figures: Value) -> Result<Plan<'_>> {
        let mut report = json!(self.health.report(self.plugin));
        report["options"] = json!(options);
        figures
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| report[name] = value.clone());
        Ok(Plan::new().say(Output::json(&report)?))
    }
}
