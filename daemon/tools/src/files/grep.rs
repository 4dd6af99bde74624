//! The `grep` tool, which searches files for a regular expression.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Context, Error, Exposure, Output, Plan, Presentation, ProjectPath, Result, Tool, blocking,
};

use super::Files;
use crate::walk::{self, Listing, NameFilter};

const MAX_SHOWN_LINE_BYTES: usize = 500;
const MAX_SEARCHED_LINE_BYTES: usize = 64 << 20;

/// Searches files for a regular expression. Ignored and binary files are left out.
#[derive(Deserialize, JsonSchema)]
pub struct Grep {
    pattern: String,
    /// A file or directory; the project's root by default.
    path: Option<String>,
    /// Only files that match, such as `*.rs` or `!*.md`.
    glob: Option<String>,
    output_mode: Option<Mode>,
    context_lines: Option<usize>,
    case_insensitive: Option<bool>,
    /// 200 by default, 2000 at most.
    limit: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

impl Tool<Grep> for Files {
    const NAME: &str = "grep";
    const PRESENTATION: Presentation = Presentation::SEARCH;
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(&self, grep: Grep, cx: &Context) -> Result<Plan<'_>> {
        let under = walk::start(grep.path.as_deref(), cx);
        Ok(Plan::read(&under)
            .about(&grep.pattern)
            .then(|cx| blocking(move || grep.search(&under, &cx))))
    }
}

impl Grep {
    /// Counts in all files at once, then reads again only the few whose lines are shown: that keeps
    /// the order steady and the memory small.
    fn search(&self, under: &ProjectPath, cx: &Context) -> Result<Output> {
        let matcher = self.matcher()?;
        let filter = NameFilter::optional(self.glob.as_deref())?;
        let mode = self.output_mode.unwrap_or_default();
        let around = self.context_lines.unwrap_or(0).min(100);
        let [denied, unreadable, binary]: &[AtomicUsize; 3] = &Default::default();
        let searcher = || searcher(under.absolute().is_file());
        let mut files = walk::gather(under, filter.as_ref(), cx, || {
            let matcher = matcher.clone();
            let mut searcher = searcher().line_number(false).build();
            move |file: &Path| {
                let mut tally = Tally {
                    count: 0,
                    is_binary: false,
                    stops_at_first: mode == Mode::FilesWithMatches,
                };
                if !cx.may_read(file) {
                    denied.fetch_add(1, Relaxed);
                } else if search_file(&mut searcher, &matcher, file, &mut tally).is_err() {
                    unreadable.fetch_add(1, Relaxed);
                }
                binary.fetch_add(tally.is_binary.into(), Relaxed);
                Some(tally.count).filter(|count| *count > 0)
            }
        })?;

        let limit = self.limit.map_or(200, NonZeroUsize::get).min(2000);
        walk::sort_first(&mut files, limit);
        let mut listing = Listing::new(limit);
        let mut searcher = searcher()
            .before_context(around)
            .after_context(around)
            .build();
        for (file, count) in &files {
            match mode {
                Mode::FilesWithMatches => listing.add(|| walk::shown(file, cx)),
                Mode::Count => listing.add(|| format!("{}:{count}", walk::shown(file, cx))),
                Mode::Content if listing.is_full() => listing.left_out += count,
                Mode::Content => {
                    let mut lines = Lines {
                        name: walk::shown(file, cx),
                        matcher: &matcher,
                        listing: &mut listing,
                        unseen: *count,
                    };
                    _ = search_file(&mut searcher, &matcher, file, &mut lines);
                    listing.left_out += lines.unseen;
                }
            }
        }
        let total: usize = files.iter().map(|(_, count)| count).sum();
        let [denied, unreadable, binary] =
            [denied, unreadable, binary].map(|count| count.load(Relaxed));
        let has_skipped = binary > 0 && total == 0 && !under.absolute().is_file();
        let notes = [
            (total == 0).then(|| "no matches".to_owned()),
            has_skipped
                .then(|| format!("binary files not searched, unless named as `path`: {binary}")),
            (total == 0 && !self.pattern.is_ascii())
                .then(|| "in a file that is not Unicode, only ASCII can match".to_owned()),
            (total > 0 && mode == Mode::Count).then(|| format!("{total} matching lines in all")),
            (listing.left_out > 0)
                .then(|| format!("{} more left out; narrow the search", listing.left_out)),
            (denied > 0).then(|| {
                format!("files not searched because a rule denies reading them: {denied}")
            }),
            (unreadable > 0)
                .then(|| format!("files that could not be read to their end: {unreadable}")),
        ];
        Ok(notes
            .into_iter()
            .fold(Output::from(listing.text), Output::with_note))
    }

    fn matcher(&self) -> Result<RegexMatcher> {
        crate::input::refuse_long_pattern(&self.pattern)?;
        let mut builder = RegexMatcherBuilder::new();
        builder
            .case_insensitive(self.case_insensitive == Some(true))
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'));
        builder.build(&self.pattern).map_err(|cause| {
            Error::invalid(format!("the pattern is not valid: {cause}"))
                .hint("put a backslash before a literal ( [ { or other special character; a match cannot span lines")
        })
    }
}

/// Searches a file that the walk has found, unless a link has since been put in its way.
fn search_file(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    file: &Path,
    sink: impl Sink<Error = io::Error>,
) -> io::Result<()> {
    searcher.search_file(matcher, &wstack_api::resolved::open(file)?, sink)
}

/// Returns a searcher that stops at binary data, unless the file was asked for by name. A log with
/// one NUL byte in it is still worth searching.
fn searcher(is_named: bool) -> SearcherBuilder {
    let mut builder = SearcherBuilder::new();
    builder.binary_detection(if is_named {
        BinaryDetection::none()
    } else {
        BinaryDetection::quit(0)
    });
    builder.heap_limit(Some(MAX_SEARCHED_LINE_BYTES));
    builder
}

/// A sink that counts one file's matching lines.
struct Tally {
    count: usize,
    is_binary: bool,
    stops_at_first: bool,
}

impl Sink for Tally {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, _: &SinkMatch<'_>) -> io::Result<bool> {
        self.count += 1;
        Ok(!self.stops_at_first)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.is_binary = true;
        Ok(false)
    }
}

/// A sink that adds one file's matching lines to the listing.
struct Lines<'a> {
    name: String,
    matcher: &'a RegexMatcher,
    listing: &'a mut Listing,
    unseen: usize,
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.unseen = self.unseen.saturating_sub(1);
        let start = self
            .matcher
            .find(found.bytes())
            .ok()
            .flatten()
            .map_or(0, |first| first.start());
        self.listing
            .add(|| line(&self.name, ':', found.line_number(), found.bytes(), start));
        Ok(!self.listing.is_full())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext<'_>) -> io::Result<bool> {
        if !self.listing.is_full() {
            self.listing
                .add_uncounted(&line(&self.name, '-', near.line_number(), near.bytes(), 0));
        }
        Ok(true)
    }
}

/// Formats one line of the results. A long line is cut to the part around `focus`.
fn line(name: &str, separator: char, number: Option<u64>, bytes: &[u8], focus: usize) -> String {
    // It starts at a word, because the end of a key would not be recognised.
    let is_word =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte) || !byte.is_ascii();
    let wanted = if focus > MAX_SHOWN_LINE_BYTES * 4 / 5 {
        focus - MAX_SHOWN_LINE_BYTES / 5
    } else {
        0
    };
    let start = wanted
        - bytes[..wanted]
            .iter()
            .rev()
            .take(MAX_SHOWN_LINE_BYTES / 2)
            .take_while(|byte| is_word(byte))
            .count();
    let mark = if start > 0 { "…" } else { "" };
    let bytes = &bytes[start..];
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_SHOWN_LINE_BYTES)]);
    let text = if bytes.len() > MAX_SHOWN_LINE_BYTES {
        format!("{} [line cut]", crate::text::before_cut(&text))
    } else {
        text.trim_end_matches(['\r', '\n']).to_owned()
    };
    format!(
        "{name}{separator}{}{separator}{mark}{}",
        number.unwrap_or_default(),
        text.replace('\0', "\u{fffd}")
    )
}
