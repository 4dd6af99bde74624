mod syntax;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::hooks::AfterTool;
use wstack_api::{
    Context, Counter, Error, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict, blocking,
};

use self::syntax::Format;
use crate::outcome;

pub struct ConfigValidator {
    formats: Vec<(String, Format)>,
    max_file_bytes: u64,
    checked: Counter,
    invalid: Counter,
    skipped: Counter,
}

/// Parses each JSON, YAML or TOML file that a call changes, and tells the model where it is broken.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to check. `.json5`, `.geojson` and `.webmanifest` are known too.
    #[default([".json", ".jsonc", ".yaml", ".yml", ".toml"].map(String::from).into())]
    extensions: Vec<String>,
    /// Larger files are not checked.
    #[default(1 << 20)]
    max_file_bytes: u64,
}

impl Plugin for ConfigValidator {
    const NAME: &str = "config-validator";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let with_format = |ending: String| match Format::of(&ending) {
            Some(format) => Ok((ending.to_lowercase(), format)),
            None => Err(
                Error::config(format!("config-validator has no parser for `{ending}`"))
                    .hint("take it out of `extensions`"),
            ),
        };
        Ok(Self {
            formats: config
                .extensions
                .into_iter()
                .map(with_format)
                .collect::<Result<_>>()?,
            max_file_bytes: config.max_file_bytes,
            checked: host.counter("checked"),
            invalid: host.counter("invalid"),
            skipped: host.counter("skipped"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .status_tool("config_validator_status");
    }
}

impl Hook<AfterTool> for ConfigValidator {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        if call.is_error {
            return Ok(Verdict::Continue);
        }
        for path in call.effects.written_paths() {
            let name = path.relative().to_lowercase();
            let Some(&(_, format)) = self
                .formats
                .iter()
                .find(|(ending, _)| name.ends_with(ending))
            else {
                continue;
            };
            let Some(file) = path.absolute().metadata().ok().filter(|it| it.is_file()) else {
                continue;
            };
            let readable = file.len() <= self.max_file_bytes && cx.may_read(path.absolute());
            let text = if readable {
                text_of(path, cx).await?
            } else {
                None
            };
            let Some(text) = text else {
                self.skipped.increment();
                continue;
            };
            self.checked.increment();
            if let Err(problem) = blocking(move || Ok(format.check(&name, &text))).await? {
                self.invalid.increment();
                notes.push(format!(
                    "{path} is not valid {}: {problem}. Fix it before you go on.",
                    format.name()
                ));
            }
        }
        Ok(outcome::verdict(notes))
    }
}

/// Returns a file as earlier hooks left it, or `None` if it is gone or is not saved as Unicode.
async fn text_of(path: &ProjectPath, cx: &Context) -> Result<Option<String>> {
    let Some(bytes) = cx.load(path.absolute()).await?.bytes else {
        return Ok(None);
    };
    let decoded = wstack_text::decode(&bytes);
    Ok((!decoded.is_lossy).then_some(decoded.text))
}
