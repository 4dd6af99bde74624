use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_api::{
    Context, Counter, Error, Host, ModelChoice, Output, Plan, Plugin, Registry, Result, Tool,
};

use super::history::History;
use super::notes::{self, Audience, Notes};
use crate::answer::unfenced;
use crate::report::counted;

const LATEST_TAG: &str = "latest-tag";
const MAX_BYTES_FOR_A_MODEL: usize = 40_000;

pub struct ReleaseNotes {
    config: Config,
    drafts: Counter,
    refused_rewrites: Counter,
}

/// Drafts release notes from the commits between two refs.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Start each line with its commit's scope.
    #[default(true)]
    include_scope: bool,
    /// Where the notes start if a call does not say: a ref, or `latest-tag` for the release before.
    #[default(LATEST_TAG.into())]
    default_from: String,
    /// Have a model reword the notes. The session pays for the call.
    use_llm: bool,
    /// `users` get no build or maintenance commits, `operators` get the first kind, and
    /// `developers` both.
    audience: Audience,
    /// Another `provider` or `model` for the rewording.
    llm: ModelChoice,
}

impl Plugin for ReleaseNotes {
    const NAME: &str = "release-notes-generator";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            drafts: host.counter("drafts"),
            refused_rewrites: host.counter("refusedRewrites"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Generate>();
    }
}

/// Drafts release notes in Markdown from commit messages, breaking changes first. Writes nothing.
#[derive(Deserialize, JsonSchema)]
struct Generate {
    /// The tag, branch or hash after which to start. By default the release before `to`.
    from: Option<String>,
    /// The last commit to include; `HEAD` by default.
    to: Option<String>,
    /// Have a model reword the notes.
    use_llm: Option<bool>,
    /// Who will read them.
    audience: Option<Audience>,
}

impl Tool<Generate> for ReleaseNotes {
    const NAME: &str = "generate_release_notes";
    const TAGS: &[&str] = &["git", "release"];

    async fn prepare(&self, input: Generate, _: &Context) -> Result<Plan<'_>> {
        Ok(Plan::new().then(async move |cx| {
            let from = input
                .from
                .as_deref()
                .filter(|it| !it.is_empty())
                .unwrap_or(&self.config.default_from);
            let (from, to) = (
                (from != LATEST_TAG).then_some(from),
                input.to.as_deref().unwrap_or("HEAD"),
            );
            let range = History::around(&cx.resolve("."), &cx)
                .await?
                .range(from, to, &["v", ""], None)
                .await?;
            let audience = input.audience.unwrap_or(self.config.audience);
            let notes = notes::write(&range, audience, self.config.include_scope);
            self.drafts.increment();
            let mut output = Output::from(&*notes.text);
            if input.use_llm.unwrap_or(self.config.use_llm) && !notes.hashes.is_empty() {
                output = match self.reword(&notes, audience, &cx).await {
                    Ok(text) => text.into(),
                    Err(error) => output.with_note(format!("not reworded: {}", error.message)),
                };
            }
            let left_out = format!(
                "{} left out; the audience `developers` gets all",
                counted(notes.left_out, "internal commit")
            );
            Ok(output.with_note((notes.left_out > 0).then_some(left_out)))
        }))
    }
}

impl ReleaseNotes {
    async fn reword(&self, notes: &Notes, audience: Audience, cx: &Context) -> Result<String> {
        if notes.text.len() > MAX_BYTES_FOR_A_MODEL {
            return Err(Error::limit(format!(
                "the notes are longer than {MAX_BYTES_FOR_A_MODEL} bytes"
            )));
        }
        let system = format!(
            "Reword these release notes for {audience:?}, in Markdown. Add no fact. Keep breaking changes first, \
             and each commit hash exactly once. Answer with the notes alone."
        );
        let answer = cx
            .ask_chosen_model(&self.config.llm, &system, &notes.text)
            .await?
            .text();
        let text = if answer.trim_start().starts_with("```") {
            unfenced(&answer)
        } else {
            &answer
        };
        let Some(hash) = notes
            .hashes
            .iter()
            .find(|it| text.matches(it.as_str()).count() != 1)
        else {
            return Ok(text.into());
        };
        self.refused_rewrites.increment();
        Err(Error::failed(format!(
            "the model's version did not name {hash} exactly once"
        )))
    }
}
