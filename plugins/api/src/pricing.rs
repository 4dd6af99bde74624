//! The prices that a user sets for models.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_protocol::Rates;

/// Prices that a user has set, by `provider/model` or by model. A name may end in `*`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct PriceOverrides(pub BTreeMap<String, Rates>);

impl PriceOverrides {
    /// Returns the price of a model. An exact name comes before a pattern, and a long pattern
    /// before a short one.
    pub fn find(&self, model: &str) -> Option<Rates> {
        let model = model.to_lowercase();
        let id = model.split_once('/').map_or(&*model, |(_, id)| id);
        let names = [&*model, id, model_family(id)];
        let exact = names.iter().find_map(|name| {
            self.0
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
        });
        let covers = |(key, _): &(&String, _)| {
            key.to_lowercase()
                .strip_suffix('*')
                .is_some_and(|start| names.iter().any(|name| name.starts_with(start)))
        };
        exact
            .or_else(|| {
                self.0
                    .iter()
                    .filter(covers)
                    .max_by_key(|(key, _)| key.len())
            })
            .map(|(_, rates)| *rates)
    }
}

/// Returns a model's name without its provider, its maker and its date: `gpt-4o` for
/// `openrouter/openai/gpt-4o-2024-08-06`.
pub fn model_family(model: &str) -> &str {
    let name = model.rsplit('/').next().unwrap_or(model);
    let is_date = |text: &str| {
        text.chars().filter(char::is_ascii_digit).count() == 6
            && text
                .chars()
                .all(|character| character.is_ascii_digit() || character == '-')
    };
    name.match_indices("-20")
        .find(|(at, _)| is_date(&name[at + 3..]))
        .map_or(name, |(at, _)| &name[..at])
}
