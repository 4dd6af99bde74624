use std::num::NonZeroUsize;
use std::sync::Arc;

use globset::GlobSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use smart_default::SmartDefault;
use wstack_analysis::schemas::{self, Break, Comparison, Neighbours, Rule};
use wstack_analysis::{Gap, Text, language_of, off_thread};
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{
    Context, Counter, Effect, Effects, Hook, Host, Plugin, ProjectPath, Registry, Result, Verdict,
};
use wstack_toolchain::Repository;

use crate::code::changes::{Introduced, Reporter, Severity};
use crate::code::scope::{Selection, usual_excluded_folders};
use crate::options::globs;
use crate::report::Finding;

const MAX_BYTES: usize = 8 << 20;
const HEADING: &str =
    "This schema change can lose data or break clients. Make it compatible, or tell the user:";
const USUAL_PATTERNS: [&str; 6] = [
    "*.prisma",
    "*migration*.sql",
    "*openapi*.yaml",
    "*openapi*.yml",
    "*openapi*.json",
    "*schema*.ts",
];

pub struct SchemaGuard {
    config: Config,
    patterns: GlobSet,
    own_files: Selection,
    reporter: Reporter,
    compared: Counter,
}

/// Tells the model when a change to a SQL migration, a Prisma, Drizzle or Zod schema or an OpenAPI
/// document drops something, narrows a type or makes a field required.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `warn` tells the model after the change. `block` refuses the change before it is written.
    fail_severity: Severity,
    /// The most findings to show at once.
    #[default(NonZeroUsize::new(5).unwrap())]
    max_findings: NonZeroUsize,
    /// Globs of the files to check; one without a `/` is for the file's name. Any `.sql` under a
    /// migrations folder is checked too.
    #[default(USUAL_PATTERNS.map(String::from).into())]
    file_patterns: Vec<String>,
}

/// One file's two states.
#[derive(Clone)]
struct Edit {
    path: ProjectPath,
    before: Option<Arc<[u8]>>,
    after: Arc<[u8]>,
}

impl Plugin for SchemaGuard {
    const NAME: &str = "schema-evolution-guard";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let anywhere = |it: &String| {
            if it.contains('/') {
                it.clone()
            } else {
                format!("**/{it}")
            }
        };
        Ok(Self {
            patterns: globs(
                "filePatterns",
                config.file_patterns.iter().map(anywhere),
                true,
            )?,
            config,
            own_files: Selection::new(&[], &usual_excluded_folders()),
            reporter: Reporter::new(host),
            compared: host.counter("compared"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .status_tool("schema_evolution_status");
    }
}

impl Hook<BeforeTool> for SchemaGuard {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        match self.config.fail_severity {
            Severity::Block => {
                self.judge(self.writes(&call.effects), Severity::Block, cx)
                    .await
            }
            Severity::Warn => Ok(Verdict::Continue),
        }
    }
}

impl Hook<AfterTool> for SchemaGuard {
    async fn on(&self, call: &AfterTool, cx: &Context) -> Result<Verdict<String>> {
        let is_due = self.config.fail_severity == Severity::Warn && !call.is_error;
        let mut edits = if is_due {
            self.writes(&call.effects)
        } else {
            Vec::new()
        };
        // What a command writes is not known ahead, so it can only be held against the last commit.
        for effect in call.effects.iter() {
            if let Effect::Modify(path) = effect
                && self.watches(path)
                && path.absolute().is_file()
                && !edits.iter().any(|it| it.path == *path)
                && let Some(after) = cx.load(path.absolute()).await?.bytes
            {
                edits.push(Edit {
                    path: path.clone(),
                    before: committed(path, cx).await,
                    after,
                });
            }
        }
        self.judge(edits, Severity::Warn, cx).await
    }
}

impl SchemaGuard {
    fn watches(&self, file: &ProjectPath) -> bool {
        let path = file.relative();
        (self.patterns.is_match(path) || schemas::is_migration(path))
            && file.is_in_project()
            && self.own_files.admits(path)
            && !language_of(path).is_some_and(|it| it.is_test_file(path))
    }

    fn writes(&self, effects: &Effects) -> Vec<Edit> {
        let writes = effects
            .writes()
            .filter(|it| self.watches(&it.path) && it.before != it.after);
        writes
            .filter_map(|it| {
                Some(Edit {
                    path: it.path.clone(),
                    before: it.before.clone(),
                    after: it.after.clone()?,
                })
            })
            .collect()
    }

    async fn judge<T: Send>(
        &self,
        edits: Vec<Edit>,
        severity: Severity,
        cx: &Context,
    ) -> Result<Verdict<T>> {
        if edits.is_empty() {
            return Ok(Verdict::Continue);
        }
        let (mut verdict, mut own) = (Verdict::Continue, None);
        let check = async {
            let introduced = self.compare(edits, cx).await?;
            verdict = self.reporter.verdict(
                HEADING,
                &introduced,
                self.config.max_findings.get(),
                severity,
                cx,
            );
            if let Verdict::Note(text) | Verdict::Block(text) = &verdict {
                own = Some(text.clone());
            }
            Ok(own.clone())
        };
        Ok(match cx.verify(Self::NAME, check).await? {
            // A verification hook has objected.
            Some(report) if Some(&report) != own.as_ref() => match severity {
                Severity::Block => Verdict::Block(report),
                Severity::Warn => Verdict::Note(report),
            },
            _ => verdict,
        })
    }

    async fn compare(&self, edits: Vec<Edit>, cx: &Context) -> Result<Introduced> {
        let mut introduced = Introduced::default();
        for edit in edits {
            self.compared.increment();
            let (path, mut compared) = (edit.path.relative(), edit.clone().compare(cx).await?);
            let is_clean = compared.as_ref().is_ok_and(|it| it.breaks.is_empty());
            if !is_clean
                && let Some(head) = committed(&edit.path, cx)
                    .await
                    .filter(|it| Some(it) != edit.before.as_ref())
                && let Ok(since_head) = (Edit {
                    before: Some(head),
                    ..edit.clone()
                })
                .compare(cx)
                .await?
            {
                match &mut compared {
                    // To take back what was never committed breaks nothing.
                    Ok(own) => own.breaks.retain(|it| {
                        since_head
                            .breaks
                            .iter()
                            .any(|other| other.subject() == it.subject())
                    }),
                    Err(_) => compared = Ok(since_head),
                }
            }
            let mut versions = edit.before.iter().chain([&edit.after]);
            if versions.any(|bytes| wstack_text::decode(bytes).is_lossy) {
                introduced.gaps.add(path, Gap::NotUtf8);
            }
            let Comparison { breaks, doubts } = compared.unwrap_or_else(|gap| {
                introduced.gaps.add(path, gap);
                Comparison::default()
            });
            introduced
                .findings
                .extend(breaks.into_iter().map(|it| finding(path, it)));
            if let [first, others @ ..] = &doubts[..] {
                let more = if others.is_empty() {
                    String::new()
                } else {
                    format!(" (and {} more)", others.len())
                };
                let why = format!(
                    "at line {}, {}{more}; check that by hand",
                    first.line, first.why
                );
                introduced.gaps.add(path, Gap::Other(why));
            }
        }
        Ok(introduced)
    }
}

impl Edit {
    async fn compare(self, cx: &Context) -> Result<Result<Comparison, Gap>> {
        let neighbours = Neighbours(cx.clone());
        let compare = move || {
            let before = self.before.as_deref().map(|it| self.text(it)).transpose()?;
            schemas::compare(before.as_ref(), &self.text(&self.after)?, &neighbours)
        };
        off_thread(move || Ok(compare())).await
    }

    /// A schema counts even if it is generated, or all on one line.
    fn text(&self, bytes: &[u8]) -> Result<Text, Gap> {
        if bytes.len() > MAX_BYTES {
            return Err(Gap::Other(format!(
                "skipped as larger than {} MiB",
                MAX_BYTES >> 20
            )));
        }
        let decoded = wstack_text::decode(bytes)
            .unless_binary()
            .ok_or(Gap::Binary)?;
        Ok(Text {
            path: self.path.relative().into(),
            text: decoded.text,
            is_generated: false,
            is_lossy: decoded.is_lossy,
        })
    }
}

/// The file in git's `HEAD`, if it is there.
async fn committed(file: &ProjectPath, cx: &Context) -> Option<Arc<[u8]>> {
    let repository = Repository::around(file, cx)
        .ok()?
        .at_root()
        .for_looking(cx)
        .await
        .ok()?;
    let name = wstack_api::with_slashes(file.absolute().strip_prefix(&repository.root).ok()?);
    Some(
        repository
            .output(&["cat-file", "blob", &format!("HEAD:{name}")], cx)
            .await
            .ok()?
            .whole()?
            .into(),
    )
}

fn finding(
    path: &str,
    Break {
        line,
        rule,
        message,
    }: Break,
) -> Finding {
    let rule = match rule {
        Rule::Dropped => "schema-dropped",
        Rule::Renamed => "schema-renamed",
        Rule::Narrowed => "schema-narrowed",
        Rule::Required => "schema-required",
        Rule::Loosened => "schema-loosened",
    };
    Finding::new(path, line, rule, message)
}
