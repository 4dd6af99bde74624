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
            Action::Path => cx.report(&cx.home.config_file(), |path| {
                output::result(&path.to_string_lossy())
            }),
            Action::Show => output::json(&load(cx).await?.config),
            Action::Get { key } => {
                let config = load(cx).await?.config;
                let unknown = || {
                    Error::invalid(format!("there is no key `{key}`"))
                        .hint("`wstack config show` has every key")
                };
                match key
                    .split('.')
                    .try_fold(&config, |value, name| value.get(name))
                    .ok_or_else(unknown)?
                {
                    Value::String(text) => cx.report(text, |text| output::result(text)),
                    value => output::json(value),
                }
            }
            Action::Check => {
                let ConfigReport {
                    files, warnings, ..
                } = load(cx).await?;
                cx.report(
                    &json!({ "files": files, "warnings": warnings }),
                    |_| match &files[..] {
                        [] => output::note("There is no config file; the defaults hold."),
                        files => files.iter().for_each(|file| {
                            output::result(&format!("{} is valid.", file.display()))
                        }),
                    },
                )
            }
            Action::Set { key, value, scope } => {
                change(
                    &key,
                    Some(serde_json::from_str(&value).unwrap_or(Value::String(value))),
                    &scope,
                    cx,
                )
                .await
            }
            Action::Unset { key, scope } => change(&key, None, &scope, cx).await,
        }
    }
}

async fn load(cx: &Context) -> Result<ConfigReport> {
    let report = cx
        .connect()
        .await?
        .call(GetConfig { cwd: cx.cwd()? })
        .await?;
    report.warnings.iter().for_each(output::warning);
    Ok(report)
}

async fn change(key: &str, value: Option<Value>, scope: &ScopeFlag, cx: &Context) -> Result<()> {
    let what = format!("{} {key}", if value.is_some() { "Set" } else { "Removed" });
    let params = SetConfig {
        cwd: cx.cwd()?,
        key: key.split('.').map(String::from).collect(),
        value,
        scope: scope.scope(),
    };
    cx.report_change(&cx.connect().await?.call(params).await?, &what)
}
