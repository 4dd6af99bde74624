//! How findings are shown, to the model and to a person alike.

use wstack_analysis::{Gap, Gaps};
pub use wstack_api::protocol::text::counted;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Output, with_slashes};

const MAX_GAPS_SHOWN: usize = 10;

#[derive(Debug, Clone)]
pub struct Finding {
    /// From the project's root.
    pub path: String,
    /// Counts from 1.
    pub line: u32,
    pub rule: &'static str,
    pub message: String,
    /// What it is about, in words that do not change when lines move. With the rule, this tells an
    /// old finding from a new one.
    pub subject: String,
}

impl Finding {
    /// The message is also its subject, until [`about`](Self::about) gives another.
    pub fn new(path: &str, line: u32, rule: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self {
            path: path.into(),
            line,
            rule,
            subject: message.clone(),
            message,
        }
    }

    #[must_use]
    pub fn about(self, subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            ..self
        }
    }

    fn describe(&self, cx: &Context) -> String {
        format!(
            "{}: {} [{}]",
            place(&self.path, self.line, cx),
            headline(&self.message, 600),
            self.rule
        )
    }
}

/// A path from the project's root, as it can be used from the session's directory.
pub fn shown(path: &str, cx: &Context) -> String {
    let file = cx.workspace().root.join(path);
    with_slashes(file.strip_prefix(&cx.workspace().cwd).unwrap_or(&file))
}

/// `file:line`.
pub fn place(path: &str, line: u32, cx: &Context) -> String {
    format!("{}:{line}", shown(path, cx))
}

/// The first `limit`. If there are others, a last item counts them, after `lead`.
pub fn capped(
    items: impl ExactSizeIterator<Item = String>,
    limit: usize,
    lead: &str,
) -> Vec<String> {
    let more = (items.len() > limit).then(|| format!("{lead}and {} more", items.len() - limit));
    items.take(limit).chain(more).collect()
}

/// A line for each of the first `limit`, in the order given.
pub fn lines(findings: &[Finding], limit: usize, cx: &Context) -> Vec<String> {
    capped(findings.iter().map(|it| it.describe(cx)), limit, "… ")
}

/// What could not be analysed, under a heading; nothing if all could.
pub fn gap_lines(gaps: &Gaps, cx: &Context) -> Vec<String> {
    let mut all: Vec<_> = gaps.iter().collect();
    // Generated files are expected, and would crowd out the others.
    all.sort_by_key(|(_, gap)| **gap == Gap::Generated);
    let describe = |(path, gap): &(&str, &Gap)| match gap {
        Gap::Syntax(line) => format!("  {}: {gap}", place(path, *line, cx)),
        _ => format!("  {}: {gap}", shown(path, cx)),
    };
    let heading =
        (!all.is_empty()).then(|| format!("Not fully analysed, {}:", counted(all.len(), "file")));
    heading
        .into_iter()
        .chain(capped(all.iter().map(describe), MAX_GAPS_SHOWN, "  … "))
        .collect()
}

/// A tool's whole answer: the findings, their count, and the gaps.
pub fn output(
    findings: &[Finding],
    limit: usize,
    analysed: usize,
    gaps: &Gaps,
    cx: &Context,
) -> Output {
    let (found, files) = (
        counted(findings.len(), "finding"),
        counted(analysed, "file"),
    );
    let total = match (findings.is_empty(), gaps.is_empty()) {
        (true, true) => format!("Nothing found in {files}."),
        (true, false) => {
            format!("Nothing found in what could be analysed ({files}), which is not all.")
        }
        (false, _) => format!("{found} in {files}."),
    };
    [lines(findings, limit, cx), vec![total], gap_lines(gaps, cx)]
        .concat()
        .join("\n")
        .into()
}
