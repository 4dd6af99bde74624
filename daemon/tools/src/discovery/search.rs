use std::num::NonZeroUsize;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_analysis::search::bm25;
use wstack_api::{
    Context, Exposure, Output, Permission, Plan, Presentation, Result, Tool, ToolSpec,
};

use super::{Discovery, help};

/// The others get a line each.
const SHOWN_IN_FULL: usize = 5;

/// Finds more tools by keyword, with their input schemas. Call them with `tool_use`.
#[derive(Deserialize, JsonSchema)]
pub struct Search {
    query: Option<String>,
    /// Names of plugins.
    tags: Option<Vec<String>>,
    permission: Option<Permission>,
    mutating: Option<bool>,
    limit: Option<NonZeroUsize>,
}

impl Tool<Search> for Discovery {
    const NAME: &str = "tool_search";
    const PRESENTATION: Presentation = Presentation::SEARCH;
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(&self, search: Search, cx: &Context) -> Result<Plan<'_>> {
        let query = search.query.clone().unwrap_or_default();
        let absent = cx.wake_for_search().await;
        let mut found: Vec<_> = cx
            .tools()
            .into_iter()
            .filter(|tool| search.admits(tool))
            .collect();
        match query.trim() {
            "" => found.sort_by_key(|tool| tool.exposure),
            query => found = ranked(found, query),
        }
        let limit = search.limit.map_or(20, NonZeroUsize::get).min(100);
        let entry = |(at, tool): (usize, &Arc<ToolSpec>)| match at < SHOWN_IN_FULL {
            true => format!(
                "{}: {}\n  input: {}\n",
                tool.name, tool.description, tool.input_schema
            ),
            false => format!("{}: {}\n", tool.name, help::summary(tool)),
        };
        let notes = [
            found
                .is_empty()
                .then(|| "no tool matches; try other words, or none to see all".to_owned()),
            (found.len().min(limit) > SHOWN_IN_FULL)
                .then(|| "`tool_help` shows any tool's inputs".to_owned()),
            (found.len() > limit)
                .then(|| format!("{} more left out; narrow the query", found.len() - limit)),
        ];
        let listing: String = found.iter().take(limit).enumerate().map(entry).collect();
        Ok(Plan::new().about(query).say(
            notes
                .into_iter()
                .chain(absent.into_iter().map(|it| Some(it.message)))
                .fold(Output::from(listing), Output::with_note),
        ))
    }
}

impl Search {
    fn admits(&self, tool: &ToolSpec) -> bool {
        self.tags
            .as_ref()
            .is_none_or(|tags| tags.is_empty() || tags.iter().any(|tag| tool.tags.contains(tag)))
            && self
                .permission
                .is_none_or(|wanted| wanted == tool.access.permission)
            && self
                .mutating
                .is_none_or(|wanted| wanted == tool.access.mutating)
    }
}

/// Best first, without those that only share a common word with the query.
fn ranked(tools: Vec<Arc<ToolSpec>>, query: &str) -> Vec<Arc<ToolSpec>> {
    const FILLERS: &str =
        "a an and do for from how i in is it me my of on or some that the this to what with";
    let query = query.to_lowercase();
    let words: Vec<_> = query
        .split([' ', ','])
        .filter(|word| !FILLERS.split(' ').any(|it| it == *word))
        .collect();
    let scores = |text: fn(&ToolSpec) -> String| {
        bm25::scores(
            &words.join(" "),
            &Vec::from_iter(tools.iter().map(|tool| text(tool))),
        )
    };
    let by_name = scores(|tool| tool.name.clone());
    let by_purpose = scores(|tool| format!("{} {}", tool.description, tool.tags.join(" ")));
    let by_inputs = scores(|tool| tool.input_schema["properties"].to_string());
    let score = |at: usize| {
        let tool = &tools[at];
        let weight = match words.join("_").contains(&tool.name) {
            true if tool.name.contains('_') || words.len() == 1 => 3.0,
            // The model has been told about these, so it is probably looking for another.
            _ if tool.exposure > Exposure::Deferred => 0.6,
            _ => 1.0,
        };
        weight * (0.6 * by_name[at] + by_purpose[at] + 0.3 * by_inputs[at])
    };
    let mut order: Vec<_> = (0..tools.len()).map(|at| (score(at), at)).collect();
    order.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = order.first().map_or(0.0, |(best, _)| best / 5.0);
    order
        .into_iter()
        .filter(|(score, _)| *score > least)
        .map(|(_, at)| tools[at].clone())
        .collect()
}
