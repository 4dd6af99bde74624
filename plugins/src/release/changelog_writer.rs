use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::Timestamp;
use wstack_api::{
    Access, Context, Counter, Error, Hook, Host, ModelChoice, Output, Plan, Plugin, Registry,
    Result, Store, Tool, Verdict, blocking,
};

use super::changelog::{self, Entry, Section};
use super::history::History;
use super::notes;
use super::text_file::TextFile;
use crate::answer::unfenced;

const PENDING: &str = "pending";
const MAX_ENTRY_CHARS: usize = 2000;

pub struct ChangelogWriter {
    config: Config,
    store: Store,
    written: Counter,
}

/// Collects changelog entries during a session, and writes them under Unreleased.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The changelog, from the project's root.
    #[default("CHANGELOG.md")]
    file_path: String,
    /// Make an entry of each conventional commit of the session.
    #[default(true)]
    collect_commits: bool,
    /// How many entries may wait to be written.
    #[default(200)]
    max_entries: usize,
    /// Another `provider` or `model` for `polish`.
    llm: ModelChoice,
}

#[derive(Default, Serialize, Deserialize)]
struct Pending {
    entries: Vec<Entry>,
    /// By the time of authoring and the first line, which outlast a rebase. One that is amended
    /// away drops out.
    commits: Vec<(i64, String)>,
}

impl Pending {
    fn check_room(&self, max_entries: usize) -> Result<()> {
        if self.entries.len() + self.commits.len() <= max_entries {
            return Ok(());
        }
        Err(Error::limit(format!(
            "{max_entries} changelog entries are waiting, which is `maxEntries`"
        ))
        .hint("call `changelog_write` first"))
    }
}

impl Plugin for ChangelogWriter {
    const NAME: &str = "changelog-writer";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            store: host.session_store(),
            written: host.counter("written"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .tool::<Add>()
            .tool::<Preview>()
            .tool::<Write>();
    }
}

impl Hook<AfterTool> for ChangelogWriter {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let count = call
            .effects
            .commands()
            .filter(|it| it.makes_commit())
            .count();
        let only_failed = call.is_error
            && call
                .effects
                .commands()
                .last()
                .is_some_and(|it| it.makes_commit())
            && count == 1;
        if count == 0 || only_failed || !self.config.collect_commits {
            return Ok(Verdict::Continue);
        }
        let history = History::around(&cx.resolve(&cx.workspace().root), cx).await?;
        let since = format!(
            "--since=@{}",
            Timestamp::now().as_second() - call.duration.as_secs() as i64 - 1
        );
        let mut made = history
            .log(&[&format!("-n{count}"), &since, "HEAD", "--"])
            .await?;
        made.retain(|it| it.message.header.is_some() && !it.message.is_release());
        let max_entries = self.config.max_entries;
        let collect = move |pending: &mut Pending| {
            pending.commits.extend(
                made.into_iter()
                    .map(|it| (it.authored_at, it.message.first_line)),
            );
            pending.check_room(max_entries)
        };
        match self.store.update(PENDING, collect).await {
            Err(full) if full.kind == wstack_api::ErrorKind::Limit => Ok(Verdict::Note(format!(
                "{}, so this commit has none. Call `changelog_write`.",
                full.message
            ))),
            stored => stored.map(|()| Verdict::Continue),
        }
    }
}

/// Notes one entry for the changelog. `changelog_write` puts it in the file.
#[derive(Deserialize, JsonSchema)]
struct Add {
    /// What changed for the reader, as one line of Markdown.
    text: String,
    #[serde(default)]
    section: Section,
}

impl Tool<Add> for ChangelogWriter {
    const NAME: &str = "changelog_add";
    const ACCESS: Access = Access::BOOKKEEPING;

    async fn prepare(&self, Add { text, section }: Add, cx: &Context) -> Result<Plan<'_>> {
        let text = as_entry(&text);
        if text.is_empty() || text.chars().count() > MAX_ENTRY_CHARS {
            return Err(Error::invalid(format!(
                "`text` must have 1 to {MAX_ENTRY_CHARS} characters"
            )));
        }
        cx.refuse_secrets(&text).await?;
        let (entry, max_entries) = (Entry { section, text }, self.config.max_entries);
        let add = move |pending: &mut Pending| {
            if !pending.entries.contains(&entry) {
                pending.entries.push(entry);
            }
            pending.check_room(max_entries)?;
            Ok(format!("Noted under {section:?}; `changelog_write` puts it in the file.").into())
        };
        Ok(Plan::new().then(async |_| self.store.update(PENDING, add).await))
    }
}

/// Shows the changelog's Unreleased part as `changelog_write` would leave it.
#[derive(Deserialize, JsonSchema)]
struct Preview {
    /// Have a model reword the new entries.
    #[serde(default)]
    polish: bool,
}

impl Tool<Preview> for ChangelogWriter {
    const NAME: &str = "changelog_preview";

    async fn prepare(&self, Preview { polish }: Preview, cx: &Context) -> Result<Plan<'_>> {
        let Draft {
            file, text, remark, ..
        } = self.draft(polish, cx).await?;
        let shown = changelog::unreleased(&text)
            .unwrap_or("Nothing is unreleased.")
            .replace("\r\n", "\n");
        Ok(Plan::read(&file.file.path).say(Output::from(shown).with_note(remark)))
    }
}

/// Writes the entries that are waiting under the changelog's Unreleased heading.
#[derive(Deserialize, JsonSchema)]
struct Write {
    /// Have a model reword the new entries.
    #[serde(default)]
    polish: bool,
}

impl Tool<Write> for ChangelogWriter {
    const NAME: &str = "changelog_write";
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, Write { polish }: Write, cx: &Context) -> Result<Plan<'_>> {
        let Draft { file, text, remark } = self.draft(polish, cx).await?;
        let (path, is_changed) = (file.file.path.clone(), text != file.text);
        let plan = if is_changed {
            file.replace(&text, Plan::new())?
        } else {
            Plan::new().unasked()
        };
        Ok(plan.then(async move |_| {
            self.store.remove(PENDING).await?;
            self.written.add(is_changed.into());
            let said = match is_changed {
                true => format!("Wrote the new entries under Unreleased in {path}."),
                false => format!("Nothing new for {path}; `changelog_add` notes an entry."),
            };
            Ok(Output::from(said).with_note(remark))
        }))
    }
}

struct Draft {
    file: TextFile,
    text: String,
    remark: Option<String>,
}

impl ChangelogWriter {
    async fn draft(&self, polish: bool, cx: &Context) -> Result<Draft> {
        let file = TextFile::load(cx.workspace().root.join(&self.config.file_path), cx).await?;
        let (mut entries, mut remark) = (self.entries(cx).await?, None);
        if polish && !entries.is_empty() {
            remark = self
                .polish(&mut entries, cx)
                .await
                .err()
                .map(|it| format!("not polished: {}", it.message));
        }
        blocking(move || {
            Ok(Draft {
                text: changelog::with_entries(&file.text, &entries),
                file,
                remark,
            })
        })
        .await
    }

    async fn entries(&self, cx: &Context) -> Result<Vec<Entry>> {
        let Pending {
            mut entries,
            commits,
        } = self.store.get(PENDING).await?.unwrap_or_default();
        if let Some(earliest) = commits.iter().map(|it| it.0).min() {
            let history = History::around(&cx.resolve(&cx.workspace().root), cx).await?;
            let recent = history
                .log(&[&format!("--since=@{earliest}"), "HEAD", "--"])
                .await?;
            let mut own = notes::news(&recent);
            own.retain(|it| commits.contains(&(it.authored_at, it.message.first_line.clone())));
            entries.extend(own.into_iter().map(Entry::of));
        }
        Ok(entries)
    }

    async fn polish(&self, entries: &mut [Entry], cx: &Context) -> Result<()> {
        let system = "Reword these changelog entries for the people who use the software. Add no fact. Answer \
                      with one line for each, in the same order, and nothing else.";
        let lines = Vec::from_iter(entries.iter().map(|it| it.text.as_str())).join("\n");
        let answer = cx
            .ask_chosen_model(&self.config.llm, system, &lines)
            .await?
            .text();
        let lines = Vec::from_iter(
            unfenced(&answer)
                .lines()
                .map(as_entry)
                .filter(|it| !it.is_empty()),
        );
        if lines.len() != entries.len() {
            return Err(Error::failed(format!(
                "the model gave {} lines for {}",
                lines.len(),
                entries.len()
            )));
        }
        entries
            .iter_mut()
            .zip(lines)
            .for_each(|(entry, line)| entry.text = line);
        Ok(())
    }
}

fn as_entry(text: &str) -> String {
    let text = text.trim();
    notes::as_text(
        text.strip_prefix("- ")
            .or(text.strip_prefix("* "))
            .unwrap_or(text),
    )
}
