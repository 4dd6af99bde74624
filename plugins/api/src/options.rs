//! Types for the options that many plugins have.

use std::borrow::Cow;
use std::ops::Deref;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize};

use crate::Effects;

/// `*`, or tool names joined by `|`. `write` and `edit` stand for any call that writes files,
/// `bash` for any that runs commands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Matcher(String);

impl Matcher {
    /// Returns the matcher for `*`, or for tool names joined by `|`.
    pub fn new(names: &str) -> Self {
        Self(names.into())
    }

    /// Returns whether `*` is among its names.
    pub fn matches_everything(&self) -> bool {
        self.0.split('|').any(|name| name.trim() == "*")
    }

    /// Returns whether it matches a call of this tool with these effects.
    pub fn matches(&self, tool: &str, effects: &Effects) -> bool {
        let writes = effects.written_paths().next().is_some();
        let runs = effects.scripts().next().is_some();
        self.0.split('|').map(str::trim).any(|name| {
            let is = |other: &str| name.eq_ignore_ascii_case(other);
            is("*") || is(tool) || (writes && (is("write") || is("edit"))) || (runs && is("bash"))
        })
    }
}

/// A model for a plugin's own questions. What is left out is the session's.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ModelChoice {
    /// Without it, the session's provider.
    provider: Option<String>,
    /// Without it, the usual model of `provider`, or the session's if that is left out too.
    model: Option<String>,
}

impl ModelChoice {
    /// Returns the chosen `provider/model`, with the session's for what is left out. A provider
    /// without a model stands for its usual one.
    pub fn instead_of(&self, sessions: &str) -> String {
        match (&self.provider, &self.model) {
            (None, None) => sessions.into(),
            (None, Some(model)) => {
                format!("{}/{model}", sessions.split('/').next().unwrap_or_default())
            }
            (Some(provider), model) => {
                format!("{provider}/{}", model.as_deref().unwrap_or_default())
            }
        }
    }
}

/// A regular expression in config. A bad one fails loading, with its file, line and key.
#[derive(Debug, Clone)]
pub struct Pattern(Regex);

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?)
            .map(Self)
            .map_err(|cause| {
                let cause = cause.to_string();
                let reason = cause
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                serde::de::Error::custom(format!("invalid regex: {reason}"))
            })
    }
}

impl JsonSchema for Pattern {
    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
