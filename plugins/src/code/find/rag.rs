use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::search::{Hit, Passages, Query, rank};
use wstack_analysis::{Index, off_thread};
use wstack_api::{
    Context, Counter, Effect, Error, ErrorKind, Host, Output, Plan, Plugin, Registry, Result, Tool,
};

use crate::code::scope::{Scope, Selection};
use crate::report;

pub struct Rag {
    config: Config,
    index: Arc<Index>,
    searches: Counter,
}

/// Searches the project's documentation, and answers with sections that cite their file and
/// heading.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// Folders and files, from the project's root. Without it: `docs`, `doc` and `README.md`, as
    /// far as they exist.
    folders: Option<Vec<String>>,
    /// The endings of the files to search. In all of them, headings are Markdown's, which include
    /// underlined ones.
    #[default([".md", ".mdx", ".markdown", ".rst", ".txt"].map(String::from).into())]
    extensions: Vec<String>,
    /// How many sections a search returns if it is given no `limit`; at most 100.
    #[default(NonZeroUsize::new(5).unwrap())]
    default_limit: NonZeroUsize,
    /// Of a longer section, the part around its best line is shown.
    #[default(1500)]
    max_section_chars: usize,
}

impl Plugin for Rag {
    const NAME: &str = "builtin-rag";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config,
            index: host.project_shared(),
            searches: host.counter("searches"),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Search>();
    }
}

/// Searches the project's documentation and knowledge base by words. Returns the best sections,
/// each with its file and heading.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    /// How many sections to return.
    limit: Option<NonZeroUsize>,
}

impl Tool<Search> for Rag {
    const NAME: &str = "rag_search";
    const TAGS: &[&str] = &["docs", "find"];

    async fn prepare(&self, search: Search, cx: &Context) -> Result<Plan<'_>> {
        let (query, scopes) = (super::query(&search.query, 1)?, self.scopes(cx)?);
        let limit = search
            .limit
            .unwrap_or(self.config.default_limit)
            .get()
            .min(super::MAX_LIMIT);
        let plan = scopes.iter().fold(Plan::new(), |plan, it| {
            plan.and(Effect::Read((*it.path).clone()))
        });
        Ok(plan
            .about(search.query)
            .then(move |cx| self.search(query, scopes, limit, cx)))
    }
}

impl Rag {
    fn scopes(&self, cx: &Context) -> Result<Vec<Scope>> {
        let scope = |folder: &str| {
            Scope::new(
                Some(&cx.workspace().root.join(folder).to_string_lossy()),
                cx,
            )
        };
        let scopes: Result<Vec<_>> = match &self.config.folders {
            Some(folders) => folders.iter().map(|it| scope(it)).collect(),
            None => Ok(["docs", "doc", "README.md"]
                .into_iter()
                .filter_map(|it| scope(it).ok())
                .collect()),
        };
        let some = |all: Vec<_>| {
            Some(all)
                .filter(|it| !it.is_empty())
                .ok_or_else(|| Error::new(ErrorKind::NotFound, "there is no documentation folder"))
        };
        scopes
            .and_then(some)
            .map_err(|error| error.hint("name the folders in `extensions.builtin-rag.folders`"))
    }

    async fn search(
        &self,
        query: Query,
        scopes: Vec<Scope>,
        limit: usize,
        cx: Context,
    ) -> Result<Output> {
        self.searches.increment();
        let (selection, room) = (
            Selection::new(&self.config.extensions, &[]),
            self.config.max_section_chars,
        );
        let filters: Vec<_> = scopes.iter().map(|it| it.filter(&selection)).collect();
        let files = self
            .index
            .files::<Passages>(&cx, move |path| filters.iter().any(|admits| admits(path)))
            .await?;
        scopes[0].expect_files(files.found.len(), &files.gaps)?;
        off_thread(move || {
            let hits = rank(&files, &query, limit);
            let mut parts: Vec<_> = hits
                .iter()
                .take(limit)
                .map(|hit| quote(hit, &query, room, &cx))
                .collect();
            parts.extend(hits.is_empty().then(|| {
                format!(
                    "Nothing matches in {}.",
                    report::counted(files.found.len(), "file")
                )
            }));
            parts.extend(super::unsearched(&files.gaps, hits.is_empty(), &cx));
            Ok(parts.join("\n").into())
        })
        .await
    }
}

fn quote(Hit { path, passage, .. }: &Hit<'_>, query: &Query, room: usize, cx: &Context) -> String {
    let text = super::text_of(path, cx);
    let lines: Vec<_> = super::lines_of(passage, &text)
        .map(|(_, line)| line)
        .collect();
    let best = (0..lines.len())
        .rev()
        .max_by_key(|at| query.overlap(lines[*at]))
        .unwrap_or_default();
    let size = |lines: &[&str]| lines.iter().map(|it| it.chars().count() + 1).sum::<usize>();
    let start = (0..best)
        .find(|at| size(&lines[*at..]) <= room || size(&lines[*at..best]) <= room / 3)
        .unwrap_or(best);
    let whole = lines[start..].join("\n");
    let shown: String = whole.trim().chars().take(room).collect();
    let [before, after] = [(start > 0, "…\n"), (shown.len() < whole.trim().len(), " …")]
        .map(|(is_cut, mark)| if is_cut { mark } else { "" });
    let heading = if passage.title.is_empty() {
        "(no heading)"
    } else {
        &passage.title
    };
    format!(
        "{}: {heading}\n{before}{shown}{after}\n",
        report::place(path, passage.line, cx)
    )
}
