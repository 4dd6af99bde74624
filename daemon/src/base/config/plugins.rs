//! Which plugins are on and with which options, from the several ways in which config can say so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use wstack_api::{PluginDefinition, schema, suggest};
use wstack_protocol::{Error, Result};

use super::{ConfigFile, merge};

/// What the config files say about plugins, taken together.
#[derive(Default)]
pub struct Choices {
    enabled: BTreeMap<String, bool>,
    options: BTreeMap<String, Value>,
    /// The names that no plugin has. Each gets one warning, however often config names it.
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
    /// Returns whether config turns the plugin on, or leaves it on.
    pub fn is_enabled(&self, plugin: &PluginDefinition) -> bool {
        self.enabled
            .get(plugin.name())
            .copied()
            .unwrap_or(plugin.on_by_default())
    }

    /// Returns the options that config gives the plugin, without its defaults.
    pub fn options(&self, plugin: &PluginDefinition) -> Value {
        self.options
            .get(plugin.name())
            .cloned()
            .unwrap_or_else(|| Map::new().into())
    }

    /// Returns the user's own prices, which are an option of cost-tracker.
    pub fn price_overrides(&self) -> wstack_api::PriceOverrides {
        let options = self.options.get("cost-tracker");
        options
            .and_then(|options| schema::deserialize(&options["pricingOverrides"]).ok())
            .unwrap_or_default()
    }

    /// Takes in one more file, which overrides earlier ones. Within a file, `enabled: false` wins.
    pub(super) fn add(
        &mut self,
        file: &ConfigFile,
        catalog: &[Arc<PluginDefinition>],
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let mut enabled = BTreeMap::new();
        for mention in mentions(file)? {
            let name = mention.name;
            let Some(plugin) = catalog.iter().find(|plugin| plugin.name() == name) else {
                if self.unknown.insert(name.into()) {
                    let error = no_such_plugin(name, catalog);
                    let why = format!("{}; {}", error.message, error.hint.unwrap_or_default());
                    warnings.push(file.error_at(&mention.place(None), &why).message);
                }
                continue;
            };
            if let Some(on) = mention.switch(file)? {
                *enabled.entry(name.to_owned()).or_insert(true) &= on;
            }
            for (place, options) in mention.options() {
                plugin
                    .check(&options)
                    .map_err(|problem| file.error(&place, problem))?;
                for unknown in schema::unknown_keys(&options, plugin.options_schema()) {
                    warnings.push(file.describe(&place, unknown));
                }
                merge(self.options.entry(name.into()).or_default(), &options);
            }
        }
        self.enabled.extend(enabled);
        Ok(())
    }
}

impl Mention<'_> {
    /// Returns the path of the entry in its file, or of one of the entry's keys.
    fn place(&self, key: Option<&'static str>) -> Vec<&str> {
        self.place.iter().map(String::as_str).chain(key).collect()
    }

    /// Returns whether the entry turns its plugin on or off, if it does either.
    fn switch(&self, file: &ConfigFile) -> Result<Option<bool>> {
        let wrong = |key, message| Err(file.error_at(&self.place(key), message));
        match (self.entry, &self.entry["enabled"]) {
            (Value::Bool(on), _) | (_, Value::Bool(on)) => Ok(Some(*on)),
            (Value::Object(_), Value::Null) => Ok(self.listed.then_some(true)),
            (Value::Object(_), _) => wrong(Some("enabled"), "expected true or false"),
            _ => wrong(None, "expected true, false or an object of options"),
        }
    }

    /// Returns the options that stand in the entry itself and those under its `options`, each with
    /// their place.
    fn options(&self) -> Vec<(Vec<&str>, Value)> {
        let mut inline = self.entry.as_object().cloned().unwrap_or_default();
        inline.retain(|key, _| !["name", "enabled", "options"].contains(&key.as_str()));
        let mut options = vec![(self.place(None), inline.into())];
        if let Some(nested) = self.entry.get("options") {
            options.push((self.place(Some("options")), nested.clone()));
        }
        options
    }
}

/// Returns the error for a name that no plugin of the catalog has.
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
            catalog.iter().map(|plugin| plugin.name()),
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
