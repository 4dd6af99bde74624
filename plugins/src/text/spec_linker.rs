mod references;
mod targets;

use std::sync::Arc;

use globset::GlobSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_analysis::Index;
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{Context, Counter, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict};

use self::references::{Document, Reference};
use crate::options::globs;
use crate::outcome;
use crate::report::counted;

pub struct SpecLinker {
    config: Config,
    files: GlobSet,
    index: Arc<Index>,
    scanned: Counter,
    suggested: Counter,
    linked: Counter,
}

/// Finds names of plugins in the prose of Markdown files, and links them to their page or source in
/// the project.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The files to look at, as globs from the project's root.
    #[default(["**/*.md", "**/*.mdx"].map(String::from).into())]
    file_globs: Vec<String>,
    /// The most links to suggest for one file.
    #[default(8)]
    max_references: usize,
    /// Put the links into what `write` is about to save. Other tools only get suggestions.
    auto_fix: bool,
}

impl Plugin for SpecLinker {
    const NAME: &str = "spec-linker";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            files: globs("fileGlobs", config.file_globs.iter().cloned(), true)?,
            config,
            index: host.project_shared(),
            scanned: host.counter("scanned"),
            suggested: host.counter("suggested"),
            linked: host.counter("linked"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .status_tool("spec_linker_status");
    }
}

impl Hook<BeforeTool> for SpecLinker {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        let is_fixable = self.config.auto_fix && call.tool == "write";
        let path = call
            .effects
            .written_paths()
            .find(|path| is_fixable && self.watches(path));
        let Some((path, text)) = path.zip(call.input["content"].as_str()) else {
            return Ok(Verdict::Continue);
        };
        let document = Document::read(text, path.relative());
        // An error here would refuse the write. The hook after it meets the same one, and reports
        // it.
        let targets = targets::find(&document, path, &self.index, cx)
            .await
            .unwrap_or_default();
        let (mut fixed, mut count) = (text.to_owned(), 0);
        for Reference { name, bytes } in document.references.iter().rev() {
            if let Some(target) = targets.get(name) {
                fixed.replace_range(
                    bytes.clone(),
                    &format!("[{}]({target})", &text[bytes.clone()]),
                );
                count += 1;
            }
        }
        if count == 0 {
            return Ok(Verdict::Continue);
        }
        self.linked.add(count as u64);
        let mut input = call.input.clone();
        input["content"] = fixed.into();
        let note = format!(
            "Linked {} in {path}; read it before an edit.",
            counted(count, "plugin reference")
        );
        Ok(Verdict::Change(input, Some(note)))
    }
}

impl Hook<AfterTool> for SpecLinker {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        for write in call
            .effects
            .writes()
            .filter(|it| !call.is_error && self.watches(&it.path))
        {
            // A formatter may have moved lines since.
            let after = cx.load(write.path.absolute()).await?.bytes;
            let before = wstack_text::decode(write.before.as_deref().unwrap_or_default()).text;
            let after = wstack_text::decode(after.as_deref().unwrap_or_default()).text;
            notes.extend(self.suggest(&write.path, &before, &after, cx).await?);
        }
        Ok(outcome::verdict(notes))
    }
}

impl SpecLinker {
    fn watches(&self, path: &ProjectPath) -> bool {
        path.is_in_project() && self.files.is_match(path.relative())
    }

    async fn suggest(
        &self,
        path: &ProjectPath,
        before: &str,
        text: &str,
        cx: &Context,
    ) -> Result<Option<String>> {
        self.scanned.increment();
        let mut document = Document::read(text, path.relative());
        document.keep_newer_than(&Document::read(before, path.relative()));
        let mut targets = targets::find(&document, path, &self.index, cx).await?;
        let describe = |Reference { name, bytes }: &Reference| {
            let (target, words) = (targets.remove(name)?, &text[bytes.clone()]);
            let line = text[..bytes.start].matches('\n').count() + 1;
            Some(format!("- line {line}: `{words}` → `[{words}]({target})`"))
        };
        let lines: Vec<_> = document.references.iter().filter_map(describe).collect();
        self.suggested.add(lines.len() as u64);
        let heading = format!(
            "{} in {path}:",
            counted(lines.len(), "unlinked plugin reference")
        );
        Ok((!lines.is_empty())
            .then(|| outcome::list(&heading, lines.into_iter(), self.config.max_references)))
    }
}
