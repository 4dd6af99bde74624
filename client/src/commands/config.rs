//! `wstack config`: shows, changes and checks the config.

use clap::{Args, Subcommand};
use serde_json::{Value, json};
use wstack_protocol::methods::{GetConfig, SetConfig};
use wstack_protocol::{ConfigReport, Error, Result};

use super::{Context, ScopeFlag};
use crate::output;

#[derive(Args)]
pub struct Config {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print the config that holds here, defaults included (the default)
    Show,
    /// Print one value, such as tools.maxIterations
    Get { key: String },
    /// Set one value, and keep the file's comments
    Set {
        key: String,
        /// JSON, or else plain text
        #[arg(allow_negative_numbers = true)]
        value: String,
        #[command(flatten)]
        scope: ScopeFlag,
    },
    /// Remove one value
    Unset {
        key: String,
        #[command(flatten)]
        scope: ScopeFlag,
    },
    /// Check the files that apply here, and list them
    Check,
    /// Print where your config file is
    Path,
}

impl Config {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        match self.action.unwrap_or(Action::Show) {
            Action::Path => {
                let path = cx.home.config_file();
                cx.report(&path, |path| output::result(&path.to_string_lossy()))
            }
            Action::Show => output::json(&load(cx).await?.config),
            Action::Get { key } => get(&key, cx).await,
            Action::Check => check(cx).await,
            Action::Set { key, value, scope } => {
                let value = serde_json::from_str(&value).unwrap_or(Value::String(value));
                change(&key, Some(value), &scope, cx).await
            }
            Action::Unset { key, scope } => change(&key, None, &scope, cx).await,
        }
    }
}

/// Gets the config that holds here, and prints its warnings.
async fn load(cx: &Context) -> Result<ConfigReport> {
    let report = cx.call(GetConfig { cwd: cx.cwd()? }).await?;
    output::warnings(&report.warnings);
    Ok(report)
}

async fn get(key: &str, cx: &Context) -> Result<()> {
    let config = load(cx).await?.config;
    let value = key
        .split('.')
        .try_fold(&config, |value, name| value.get(name));
    match value {
        Some(Value::String(text)) => cx.report(text, |text| output::result(text)),
        Some(value) => output::json(value),
        None => Err(Error::invalid(format!("there is no key `{key}`"))
            .hint("`wstack config show` has every key")),
    }
}

async fn check(cx: &Context) -> Result<()> {
    let report = load(cx).await?;
    let summary = json!({ "files": report.files, "warnings": report.warnings });
    cx.report(&summary, |_| {
        if report.files.is_empty() {
            output::note("There is no config file; the defaults hold.");
        }
        for file in &report.files {
            output::result(&format!("{} is valid.", file.display()));
        }
    })
}

/// Sets a key, or without a value removes it.
async fn change(key: &str, value: Option<Value>, scope: &ScopeFlag, cx: &Context) -> Result<()> {
    let what = format!("{} {key}", if value.is_some() { "Set" } else { "Removed" });
    let params = SetConfig {
        cwd: cx.cwd()?,
        key: key.split('.').map(String::from).collect(),
        value,
        scope: scope.scope(),
    };
    cx.report_change(&cx.call(params).await?, &what)
}
