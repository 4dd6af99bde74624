//! Finds secrets that have colour codes or the zero bytes of UTF-16 between their characters. A
//! reader skips both.

use super::Finding;

const ESCAPE: u8 = 0x1b;
const LONGEST_COLOUR_CODE: usize = 40;
/// A zero byte as it is, and as `cat -v` shows it.
const ZEROS: [&str; 2] = ["\0", "^@"];

/// What `search` finds in the text as it is, and in the text as a reader sees it.
pub fn find<'a>(text: &str, search: impl Fn(&str) -> Vec<Finding<'a>>) -> Vec<Finding<'a>> {
    let mut found = search(text);
    if let Some(visible) = Visible::of(text) {
        for mut finding in search(&visible.text) {
            finding.range =
                visible.origin(finding.range.start)..visible.origin(finding.range.end - 1) + 1;
            found.push(finding);
        }
    }
    found
}

/// The text without its invisible parts.
pub fn stripped(text: &str) -> String {
    Visible::of(text).map_or_else(|| text.into(), |visible| visible.text)
}

struct Visible {
    text: String,
    /// For each part that was left out, its place in `text`, and how many bytes were left out up to
    /// its end.
    gaps: Vec<(usize, usize)>,
}

impl Visible {
    /// `None` if all of the text is visible.
    fn of(text: &str) -> Option<Self> {
        let mut visible = Self {
            text: String::new(),
            gaps: Vec::new(),
        };
        let mut copied_to = 0;
        for at in memchr::memchr3_iter(0, ESCAPE, b'^', text.as_bytes()) {
            let Some(length) = colour_code(&text[at..]).or_else(|| padding(text, at)) else {
                continue;
            };
            visible.text += &text[copied_to..at];
            copied_to = at + length;
            visible
                .gaps
                .push((visible.text.len(), copied_to - visible.text.len()));
        }
        if visible.gaps.is_empty() {
            return None;
        }
        visible.text += &text[copied_to..];
        Some(visible)
    }

    /// Where a visible byte is in the whole text.
    fn origin(&self, at: usize) -> usize {
        let passed = self.gaps.partition_point(|(place, _)| *place <= at);
        at + self.gaps[..passed]
            .last()
            .map_or(0, |(_, left_out)| *left_out)
    }
}

/// The length of the colour code that starts the text.
fn colour_code(text: &str) -> Option<usize> {
    let code = text.strip_prefix("\x1b[")?.as_bytes();
    let is_parameter = |byte: &&u8| byte.is_ascii_digit() || b";:".contains(byte);
    let parameters = code
        .iter()
        .take(LONGEST_COLOUR_CODE)
        .take_while(is_parameter)
        .count();
    code.get(parameters)?
        .is_ascii_alphabetic()
        .then_some(parameters + "\x1b[m".len())
}

/// The length of the zero at `at`, if another is one character away. A single one separates, as in
/// `env -0`.
fn padding(text: &str, at: usize) -> Option<usize> {
    let zero = ZEROS
        .into_iter()
        .find(|zero| text[at..].starts_with(zero))?;
    let mut before = text[..at].chars();
    before.next_back();
    let mut after = text[at + zero.len()..].chars();
    after.next();
    (before.as_str().ends_with(zero) || after.as_str().starts_with(zero)).then_some(zero.len())
}
