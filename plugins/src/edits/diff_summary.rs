use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};
use smart_default::SmartDefault;
use wstack_api::hooks::AfterTool;
use wstack_api::protocol::digest;
use wstack_api::{Context, Counter, Hook, Host, Plugin, Registry, Result, Verdict, blocking, lock};
use wstack_toolchain::clip;

use crate::outcome;

pub struct DiffSummary {
    config: Config,
    /// For each file, the digest of the last diff shown and when that was.
    last: Mutex<HashMap<String, (String, Instant)>>,
    shown: Counter,
}

/// Shows the model what each write did to the file, after formatting.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `diff` shows the diff, `stat` only the counts as `+N -M`, and `off` nothing.
    mode: Mode,
    /// The most lines of a diff to show.
    #[default(50)]
    max_lines: usize,
    /// Put the counts of added and removed lines above a diff.
    #[default(true)]
    show_stat: bool,
    /// Unchanged lines around each change.
    #[default(3)]
    include_context: usize,
    /// Within this time of a file's last diff, only the counts are shown.
    #[default(1_000)]
    min_interval_ms: u64,
    /// Do not show the same diff of a file twice in a row.
    #[default(true)]
    enable_content_hash_cache: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Diff,
    Stat,
    Off,
}

impl Plugin for DiffSummary {
    const NAME: &str = "diff-summary";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            last: Mutex::default(),
            shown: host.counter("shown"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<AfterTool>()
            .status_tool("diff_summary_status");
    }
}

impl Hook<AfterTool> for DiffSummary {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let mut notes = Vec::new();
        if call.is_error || self.config.mode == Mode::Off {
            return Ok(Verdict::Continue);
        }
        for write in call.effects.writes() {
            // From the disk, since a formatter may have run.
            let (before, after) = (
                write.before.clone(),
                cx.load(write.path.absolute()).await?.bytes,
            );
            let (before, after, context) = (
                before.unwrap_or_default(),
                after.unwrap_or_default(),
                self.config.include_context,
            );
            if before != after && !before.contains(&0) && !after.contains(&0) {
                let diff = blocking(move || Ok(Diff::of(&before, &after, context))).await?;
                notes.extend(self.describe(write.path.to_string(), &diff));
            }
        }
        self.shown.add(notes.len() as u64);
        Ok(outcome::verdict(notes))
    }
}

impl DiffSummary {
    fn describe(&self, path: String, diff: &Diff) -> Option<String> {
        let (config, hash, mut last) = (
            &self.config,
            digest(diff.hunks.as_bytes()),
            lock(&self.last),
        );
        let stat = format!("{path}: +{} -{}", diff.added, diff.removed);
        match last.get(&path) {
            Some((was, _)) if config.enable_content_hash_cache && *was == hash => return None,
            Some((_, when)) if when.elapsed() < Duration::from_millis(config.min_interval_ms) => {
                return Some(stat);
            }
            _ => last.insert(path.clone(), (hash, Instant::now())),
        };
        if config.mode == Mode::Stat {
            return Some(stat);
        }
        let lines: Vec<_> = diff.hunks.lines().collect();
        let lines = lines.into_iter().map(|line| {
            if line.len() > 500 {
                clip(line)
            } else {
                line.into()
            }
        });
        Some(outcome::list(
            if config.show_stat { &stat } else { &path },
            lines,
            config.max_lines,
        ))
    }
}

struct Diff {
    added: usize,
    removed: usize,
    hunks: String,
}

impl Diff {
    fn of(before: &[u8], after: &[u8], context: usize) -> Self {
        let [before, after] = [before, after].map(|bytes| wstack_text::decode(bytes).text);
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(500))
            .diff_lines(&before, &after);
        let count = |tag| diff.iter_all_changes().filter(|it| it.tag() == tag).count();
        let hunks = diff.unified_diff().context_radius(context).to_string();
        Self {
            added: count(ChangeTag::Insert),
            removed: count(ChangeTag::Delete),
            hunks,
        }
    }
}
