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
    // The file may have become a link since it was indexed.
    let path = cx.resolve(cx.workspace().root.join(path));
    if !cx.may_read(path.absolute()) {
        return String::new();
    }
    let file = Snapshot::take(path).ok().and_then(|file| file.bytes);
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
    if is_empty {
        return crate::report::gap_lines(gaps, cx);
    }
    let mut misread = 0;
    let mut skipped = 0;
    for (_, gap) in gaps.iter() {
        match gap {
            Gap::Binary => {}
            Gap::NotUtf8 => misread += 1,
            _ => skipped += 1,
        }
    }
    let mut lines = Vec::new();
    if skipped > 0 {
        let files = crate::report::counted(skipped, "file");
        lines.push(format!(
            "[{files} not searched, as generated, too large or unreadable]"
        ));
    }
    if misread > 0 {
        let files = crate::report::counted(misread, "file");
        lines.push(format!("[{files} searched in part, as not saved as UTF-8]"));
    }
    lines
}
