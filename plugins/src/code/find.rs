//! Searching code and documentation, in one index.

// The plugins, in the order in which their hooks run.
pub mod semantic_search;
pub mod rag;

use wstack_analysis::search::{Passage, Query};
use wstack_analysis::{Gap, Gaps};
use wstack_api::{Context, Error, Result, Snapshot};
use wstack_text::round_trip;

const MAX_LIMIT: usize = 100;

fn query(text: &str, shortest: usize) -> Result<Query> {
    Query::new(text, shortest).ok_or_else(|| {
        Error::invalid(format!(
            "the query has no word of {shortest} letters or more"
        ))
        .hint("`grep` finds punctuation and exact text")
    })
}

/// Returns a file as `read` shows it, so that an edit can match a passage. The text is empty if the
/// file has just gone. This blocks.
fn text_of(path: &str, cx: &Context) -> String {
    let file = Snapshot::take(cx.resolve(cx.workspace().root.join(path)))
        .ok()
        .and_then(|it| it.bytes);
    file.and_then(|bytes| round_trip::decode(&bytes))
        .map(|(text, _)| round_trip::printable(&text))
        .unwrap_or_default()
}

/// With their numbers.
fn lines_of<'a>(
    passage: &Passage,
    text: &'a str,
) -> impl Iterator<Item = (u32, &'a str)> + use<'a> {
    (1..)
        .zip(text.lines())
        .take(passage.last_line as usize)
        .skip(passage.first_line as usize - 1)
}

/// A search that found something needs only the number of files that it could not read.
fn unsearched(gaps: &Gaps, is_empty: bool, cx: &Context) -> Vec<String> {
    let count = gaps
        .iter()
        .filter(|(_, gap)| !matches!(gap, Gap::Binary | Gap::NotUtf8))
        .count();
    match count {
        _ if is_empty => crate::report::gap_lines(gaps, cx),
        0 => Vec::new(),
        _ => vec![format!(
            "[{} not searched, as generated, too large or unreadable]",
            crate::report::counted(count, "file")
        )],
    }
}
