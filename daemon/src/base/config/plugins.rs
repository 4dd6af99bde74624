//! Which plugins are on and with which options, from the several ways in which config can say so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use wstack_api::{PluginDefinition, schema, suggest};
use wstack_protocol::{Error, Result};

use super::{ConfigFile, merge};

#[derive(Default)]
pub struct Choices {
    enabled: BTreeMap<String, bool>,
    options: BTreeMap<String, Value>,
    /// Each gets one warning, however often config names it.
    unknown: BTreeSet<String>,
}

/// One place in a file that speaks of a plugin.
struct Mention<'a> {
    name: &'a str,
    place: Vec<String>,
    /// `true`, `false`, or an object of options that may hold `name`, `enabled` and `options`.
    entry: &'a Value,
    /// Listing a plugin turns it on; giving it options under `extensions` does not.
    listed: bool,
}

impl Choices {
    pub fn is_enabled(&self, plugin: &PluginDefinition) -> bool {
        self.enabled
            .get(plugin.name())
            .copied()
            .unwrap_or(plugin.on_by_default())
    }

    pub fn options(&self, plugin: &PluginDefinition) -> Value {
        self.options
            .get(plugin.name())
            .cloned()
            .unwrap_or_else(|| Map::new().into())
    }

    pub fn price_overrides(&self) -> wstack_api::PriceOverrides {
        let options = self.options.get("cost-tracker");
        options
            .and_then(|it| schema::deserialize(&it["pricingOverrides"]).ok())
            .unwrap_or_default()
    }

    /// A later file overrides an earlier one. Within a file, `enabled: false` wins.
    pub(super) fn add(
        &mut self,
        file: &ConfigFile,
        catalog: &[Arc<PluginDefinition>],
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let mut enabled = BTreeMap::new();
        for Mention {
            name,
            place,
            entry,
            listed,
        } in mentions(file)?
        {
            let place: Vec<_> = place.iter().map(String::as_str).collect();
            let Some(plugin) = catalog.iter().find(|plugin| plugin.name() == name) else {
                if self.unknown.insert(name.into()) {
                    let Error { message, hint, .. } = no_such_plugin(name, catalog);
                    warnings.push(
                        file.error_at(&place, &format!("{message}; {}", hint.unwrap_or_default()))
                            .message,
                    );
                }
                continue;
            };
            let switch = match (entry, &entry["enabled"]) {
                (Value::Bool(on), _) | (_, Value::Bool(on)) => Some(*on),
                (Value::Object(_), Value::Null) => listed.then_some(true),
                (Value::Object(_), _) => {
                    return Err(file.error_at(
                        &[&place[..], &["enabled"]].concat(),
                        "expected true or false",
                    ));
                }
                _ => {
                    return Err(
                        file.error_at(&place, "expected true, false or an object of options")
                    );
                }
            };
            if let Some(on) = switch {
                *enabled.entry(name.to_owned()).or_insert(true) &= on;
            }
            let mut inline = entry.as_object().cloned().unwrap_or_default();
            inline.retain(|key, _| !["name", "enabled", "options"].contains(&key.as_str()));
            let nested = entry
                .get("options")
                .map(|options| ([&place[..], &["options"]].concat(), options.clone()));
            for (place, options) in [(place.clone(), inline.into())].into_iter().chain(nested) {
                plugin
                    .check(&options)
                    .map_err(|problem| file.error(&place, problem))?;
                warnings.extend(
                    schema::unknown_keys(&options, plugin.options_schema())
                        .into_iter()
                        .map(|it| file.describe(&place, it)),
                );
                merge(self.options.entry(name.into()).or_default(), &options);
            }
        }
        self.enabled.extend(enabled);
        Ok(())
    }
}

pub fn no_such_plugin(name: &str, catalog: &[Arc<PluginDefinition>]) -> Error {
    let removed = |tools| {
        Error::invalid(format!("the plugin `{name}` was removed"))
            .hint(format!("use the built-in {tools}"))
    };
    match name {
        "web-search" => removed("tools `search` and `fetch`"),
        "json-path" => removed("tool `json`"),
        _ => Error::invalid(format!("there is no plugin `{name}`")).hint(suggest(
            name,
            catalog.iter().map(|it| it.name()),
            "`wstack plugins list` has the names",
        )),
    }
}

fn mentions(file: &ConfigFile) -> Result<Vec<Mention<'_>>> {
    let keyed = |key: &'static str| {
        let entries = file.value[key].as_object().into_iter().flatten();
        entries.map(move |(name, entry)| Mention {
            name,
            place: vec![key.into(), name.clone()],
            entry,
            listed: key == "plugins",
        })
    };
    let mut mentions = Vec::new();
    match &file.value["plugins"] {
        Value::Null | Value::Object(_) => mentions.extend(keyed("plugins")),
        Value::Array(entries) => {
            for (index, entry) in entries.iter().enumerate() {
                let name = entry.as_str().or(entry["name"].as_str());
                let name = name.ok_or_else(|| {
                    file.error_at(
                        &["plugins", &index.to_string()],
                        "expected a name, or an object with `name`",
                    )
                })?;
                let entry = if entry.is_string() {
                    &Value::Bool(true)
                } else {
                    entry
                };
                mentions.push(Mention {
                    name,
                    place: vec!["plugins".into(), index.to_string()],
                    entry,
                    listed: true,
                });
            }
        }
        _ => return Err(file.error_at(&["plugins"], "expected a list or an object")),
    }
    mentions.extend(keyed("extensions"));
    Ok(mentions)
}
