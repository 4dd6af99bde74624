use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::markup::Markup;
use wstack_analysis::markup::locales::{Key, Keys, Locale};
use wstack_analysis::markup::phrases::{Phrase, untranslated};
use wstack_analysis::{Files, Gaps};
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Counter, Hook, Host, Plan, Plugin, Registry, Result, Tool, Verdict};

use super::views::Views;
use crate::code::changes::{Change, Introduced, Reporter, Severity};
use crate::code::scope::Scope;
use crate::report::{self, Finding};

const MAX_LISTED_BY_TOOL: usize = 200;
const MAX_QUOTED_CHARS: usize = 240;

pub struct I18nExtractor {
    config: Arc<Config>,
    views: Views,
    reporter: Reporter,
    extractions: Counter,
}

/// Catches interface text that skipped translation, and proposes keys for it.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to read. Add `.js` if such files hold JSX, and `.html` for pages.
    #[default([".tsx", ".jsx", ".vue"].map(String::from).into())]
    file_extensions: Vec<String>,
    /// Text with fewer characters is left alone.
    #[default(2)]
    min_length: usize,
    /// The most texts to show after a change.
    #[default(NonZeroUsize::new(10).unwrap())]
    max_context_strings: NonZeroUsize,
    /// Attributes and props whose values are never reported.
    #[default(
        ["className", "class", "testId", "data-testid", "aria-labelledby", "key", "id", "name", "htmlFor"]
            .map(String::from)
            .into()
    )]
    exclude_attributes: Vec<String>,
}

impl Plugin for I18nExtractor {
    const NAME: &str = "auto-i18n-extractor";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            views: Views::new(&config.file_extensions, "fileExtensions", host)?,
            config: config.into(),
            reporter: Reporter::new(host),
            extractions: host.counter("extractions"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Extract>()
            .status_tool("i18n_status");
    }
}

impl I18nExtractor {
    fn finder(&self) -> impl Fn(&Markup) -> Vec<Finding> + Send + Sync + use<> {
        let config = self.config.clone();
        move |markup| {
            let phrases = untranslated(markup, config.min_length, &config.exclude_attributes);
            phrases.iter().map(|it| finding(&markup.path, it)).collect()
        }
    }

    /// Adds a key to each of these messages. Returns the locale files that could not be read.
    async fn add_keys(&self, findings: &mut [Finding], limit: usize, cx: &Context) -> Result<Gaps> {
        if findings.is_empty() {
            return Ok(Gaps::default());
        }
        let locales = self.views.index().files::<Locale>(cx, |_| true).await?;
        let mut keys = Keys::new(&locales);
        for finding in findings.iter_mut().take(limit) {
            finding.message += &match keys.key_for(&finding.subject, &finding.path) {
                Key::New(key) => format!("; add the key `{key}`"),
                Key::Existing { key, message, file } => {
                    let wording = (message != finding.subject)
                        .then(|| format!(", which reads \"{message}\""));
                    format!(
                        "; reuse the key `{key}` of {}{}",
                        report::shown(file, cx),
                        wording.unwrap_or_default()
                    )
                }
            };
        }
        Ok(locales.gaps)
    }
}

impl Hook<AfterTool> for I18nExtractor {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let changes = Change::made(call, cx, |path| self.views.is_watched(path)).await?;
        let (mut introduced, limit) = (
            Introduced::by(changes, self.finder()).await?,
            self.config.max_context_strings.get(),
        );
        introduced
            .gaps
            .extend(self.add_keys(&mut introduced.findings, limit, cx).await?);
        Ok(self.reporter.verdict(
            "This change brings in text that is not translated:",
            &introduced,
            limit,
            Severity::Warn,
            cx,
        ))
    }
}

/// Lists the untranslated text in JSX and Vue templates, with placeholders for the values in it.
/// Each gets the key that a locale file has for it, or a new one. It changes no file.
#[derive(Deserialize, JsonSchema)]
struct Extract {
    /// A file or a folder.
    path: String,
}

impl Tool<Extract> for I18nExtractor {
    const NAME: &str = "i18n_extract";

    async fn prepare(&self, Extract { path }: Extract, cx: &Context) -> Result<Plan<'_>> {
        let scope = Scope::new(Some(&path), cx)?;
        Ok(scope.plan().then(async move |cx| {
            let (Files { found, mut gaps }, left_out) =
                self.views.scan(&scope, &cx, self.finder()).await?;
            self.extractions.increment();
            let analysed = found.len();
            let mut findings = Vec::from_iter(found.into_iter().flat_map(|(_, it)| it));
            gaps.extend(
                self.add_keys(&mut findings, MAX_LISTED_BY_TOOL, &cx)
                    .await?,
            );
            Ok(
                report::output(&findings, MAX_LISTED_BY_TOOL, analysed, &gaps, &cx)
                    .with_note(left_out),
            )
        }))
    }
}

/// Its subject is the phrase's text.
fn finding(path: &str, phrase: &Phrase) -> Finding {
    let mut message = format!("\"{}\"", headline(&phrase.text, MAX_QUOTED_CHARS));
    if let Some(name) = &phrase.attribute {
        message += &format!(" in `{name}`");
    }
    let renamed = phrase
        .placeholders
        .iter()
        .filter(|(name, expression)| name != expression);
    let values = Vec::from_iter(
        renamed
            .take(4)
            .map(|(name, expression)| format!("{name} = `{expression}`")),
    );
    if !values.is_empty() {
        message += &format!(" ({})", values.join(", "));
    }
    Finding::new(path, phrase.line, "untranslated-text", message).about(&phrase.text)
}
