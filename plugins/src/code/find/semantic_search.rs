use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smart_default::SmartDefault;
use wstack_analysis::search::{Hit, Passages, Query, rank};
use wstack_analysis::{Gap, Index, IndexSettings, off_thread};
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Counter, Error, Host, Output, Plan, Plugin, Registry, Result, Tool};

use crate::code::scope::{Scope, Selection};
use crate::report;
use crate::status::Status;

const EXTENSIONS: &str = ".ts .tsx .mts .cts .js .jsx .mjs .cjs .vue .py .java .go .rs .rb .php .cpp .c .h .cs .swift .kt .scala .sh \
    .md .json .yaml .yml .css .scss .html";
const EXCLUDED: &str = r"(^|/)(node_modules|\.git|\.wrongstack|\.temp_files|coverage|dist)/";
/// A file's other passages are shown if they score this share of its best.
const NEARLY_AS_GOOD: f64 = 0.8;

pub struct SemanticSearch {
    config: Arc<Config>,
    /// Shared, since a clone would build its automaton anew.
    excluded: Arc<regex::RegexSet>,
    index: Arc<Index>,
    status: Status,
    searches: Counter,
}

/// Finds the code for an idea without its exact spelling, by ranking functions and types by their
/// words.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files to search. An empty list means all.
    #[default(EXTENSIONS.split_whitespace().map(String::from).collect())]
    include_extensions: Vec<String>,
    /// Regexes for paths to leave out.
    #[default(vec![EXCLUDED.into()])]
    exclude_patterns: Vec<String>,
    /// Larger files are not searched. Without it, `index.maxFileBytes` holds.
    max_file_bytes: Option<u64>,
    /// Files past this many are not searched, and the answer says how many they are.
    #[default(5000)]
    max_files: usize,
    /// How many files a search returns if it is given no `limit`; at most 100.
    #[default(NonZeroUsize::new(10).unwrap())]
    default_limit: NonZeroUsize,
    /// Shorter words of a query are ignored.
    #[default(2)]
    min_token_length: usize,
    /// The matching lines shown for each file.
    #[default(10)]
    max_matches_per_file: usize,
}

impl Plugin for SemanticSearch {
    const NAME: &str = "semantic-search-indexer";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        let excluded = regex::RegexSet::new(&config.exclude_patterns)
            .map_err(|it| Error::config(format!("`excludePatterns`: {it}")))?;
        let (index, status, searches) = (
            host.project_shared(),
            Status::of::<Self>(host),
            host.counter("searches"),
        );
        Ok(Self {
            config: config.into(),
            excluded: excluded.into(),
            index,
            status,
            searches,
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Search>().tool::<ShowStatus>();
    }
}

/// Finds the functions and types that best match some words, however their names are spelt:
/// `retry backoff` finds `retryWithBackoff`. It matches words, not meanings, so give synonyms too.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    /// How many files to return.
    limit: Option<NonZeroUsize>,
    /// A folder or a file; the whole project by default.
    path: Option<String>,
}

impl Tool<Search> for SemanticSearch {
    const NAME: &str = "semantic_search";
    const TAGS: &[&str] = &["code", "find"];

    async fn prepare(&self, search: Search, cx: &Context) -> Result<Plan<'_>> {
        let (query, scope) = (
            super::query(&search.query, self.config.min_token_length)?,
            Scope::new(search.path.as_deref(), cx)?,
        );
        let limit = search
            .limit
            .unwrap_or(self.config.default_limit)
            .get()
            .min(super::MAX_LIMIT);
        Ok(scope
            .plan()
            .about(search.query)
            .then(move |cx| self.search(query, scope, limit, cx)))
    }
}

impl SemanticSearch {
    async fn search(
        &self,
        query: Query,
        scope: Scope,
        limit: usize,
        cx: Context,
    ) -> Result<Output> {
        self.searches.increment();
        let (config, excluded, wanted) = (
            self.config.clone(),
            self.excluded.clone(),
            Arc::new(AtomicUsize::new(0)),
        );
        let (selected, counter, most) = (
            scope.filter(&Selection::new(&config.include_extensions, &[])),
            wanted.clone(),
            config.max_files,
        );
        let admits = move |path: &str| {
            selected(path)
                && !excluded.is_match(path)
                && counter.fetch_add(1, Ordering::Relaxed) < most
        };
        let max_bytes = config
            .max_file_bytes
            .unwrap_or(IndexSettings::of(&cx).max_file_bytes);
        let files = self
            .index
            .files_up_to::<Passages>(max_bytes, &cx, admits)
            .await?;
        scope.expect_files(files.found.len(), &files.gaps)?;
        off_thread(move || {
            let hits = rank(&files, &query, limit);
            let mut paths = Vec::new();
            for hit in &hits {
                paths.extend((!paths.contains(&hit.path)).then_some(hit.path));
            }
            let describe = |path: &&Arc<str>| {
                describe(
                    hits.iter().filter(|it| Arc::ptr_eq(it.path, path)),
                    &query,
                    &config,
                    &cx,
                )
            };
            let mut lines: Vec<_> = paths.iter().flat_map(describe).collect();
            lines.extend(hits.is_empty().then(|| {
                format!(
                    "Nothing matches in {}.",
                    report::counted(files.found.len(), "file")
                )
            }));
            lines.extend(super::unsearched(&files.gaps, hits.is_empty(), &cx));
            let left_out = wanted.load(Ordering::Relaxed).saturating_sub(most);
            let advice = format!(
                "{} not searched; give a `path`, or raise `maxFiles`",
                report::counted(left_out, "more file")
            );
            Ok(Output::from(lines.join("\n")).with_note((left_out > 0).then_some(advice)))
        })
        .await
    }
}

/// One file's hits, the best first: a line for each, and under it the lines that hold most of the
/// query.
fn describe<'a>(
    hits: impl Iterator<Item = &'a Hit<'a>>,
    query: &Query,
    config: &Config,
    cx: &Context,
) -> Vec<String> {
    let mut hits = hits.peekable();
    let Some(&best) = hits.peek() else {
        return Vec::new();
    };
    let (text, mut lines, mut room) = (
        super::text_of(best.path, cx),
        Vec::new(),
        config.max_matches_per_file,
    );
    for Hit {
        path,
        passage,
        score,
    } in hits
        .take_while(|it| it.score >= best.score * NEARLY_AS_GOOD)
        .take(3)
    {
        let title = if passage.title.is_empty() {
            String::new()
        } else {
            format!("{} ", passage.title)
        };
        lines.push(format!(
            "{}: {title}(score {score:.1})",
            report::place(path, passage.line, cx)
        ));
        let mut matching: Vec<_> = super::lines_of(passage, &text)
            .map(|(number, it)| (query.overlap(it), number, it))
            .collect();
        let most = matching
            .iter()
            .map(|it| it.0)
            .max()
            .unwrap_or_default()
            .max(1);
        matching.retain(|(overlap, number, _)| {
            *overlap == most || *overlap > 0 && *number == passage.line
        });
        lines.extend(
            matching
                .iter()
                .take(room)
                .map(|(_, number, it)| format!("  {number}: {}", headline(it.trim(), 160))),
        );
        room = room.saturating_sub(matching.len());
    }
    lines
}

/// Shows how many files the search index holds in memory, and the plugin's options.
#[derive(Deserialize, JsonSchema)]
struct ShowStatus {}

impl Tool<ShowStatus> for SemanticSearch {
    const NAME: &str = "semantic_index_status";

    async fn prepare(&self, _: ShowStatus, cx: &Context) -> Result<Plan<'_>> {
        let held = self.index.held::<Passages>();
        let skipped = held
            .iter()
            .flat_map(|(_, gaps)| gaps.iter())
            .filter(|(path, gap)| {
                **gap != Gap::Binary && cx.may_read(&cx.workspace().root.join(path))
            });
        let skipped: Vec<_> = skipped
            .take(100)
            .map(|(path, gap)| format!("{path}: {gap}"))
            .collect();
        let figures = json!({ "indexing": held.is_none(), "files": held.as_ref().map(|it| it.0), "skipped": skipped });
        self.status.show(&self.config, figures)
    }
}
