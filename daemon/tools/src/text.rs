//! Text as tools show it.

pub use wstack_api::protocol::text::counted;
use wstack_api::secrets::broken_word;
use wstack_text::round_trip::printable;

/// The start of a line that was cut, without its broken last word: part of a key would not be
/// recognised.
pub fn before_cut(line: &str) -> &str {
    let line = line.trim_end_matches('\u{fffd}');
    &line[..line.len() - broken_word(line.bytes().rev())]
}

/// A line of at most about `max_bytes`, for a model to read.
pub fn shortened(line: &str, max_bytes: usize) -> String {
    match line.len() > max_bytes {
        true => printable(before_cut(&line[..line.floor_char_boundary(max_bytes)])) + "…",
        false => printable(line),
    }
}

/// The first `max_bytes` at most, up to a line's end unless that loses much.
pub fn first_part(text: &str, max_bytes: usize) -> &str {
    if text.len() <= max_bytes {
        return text;
    }
    let part = &text[..text.floor_char_boundary(max_bytes)];
    part.rfind('\n')
        .filter(|end| *end > max_bytes / 2)
        .map_or_else(|| before_cut(part), |end| &part[..=end])
}

/// Whether every line break is CRLF, and there is one.
pub fn is_crlf(text: &str) -> bool {
    text.contains("\r\n") && text.matches('\n').count() == text.matches("\r\n").count()
}
