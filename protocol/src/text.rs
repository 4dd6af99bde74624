//! Decoding text, shortening it without splitting a character, and putting counts into words.

pub use wstack_text::decode;

/// The first line, with `…` if it is longer than `max_chars` or more lines follow.
pub fn headline(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    let line: String = text
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(max_chars)
        .collect();
    if line.len() < text.len() {
        line + "…"
    } else {
        line
    }
}

/// At most about `max_bytes` of the text: both ends, and a note on what lay between.
pub fn keep_ends(text: String, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text;
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!(
        "{}\n[{} bytes left out]\n{}",
        &text[..head],
        tail - head,
        &text[tail..]
    )
}

/// Puts a count into words, such as `1 file`, `2 matches` or `3 advisories`.
pub fn counted(count: usize, noun: &str) -> String {
    match noun
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']))
    {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ies"),
        None if noun.ends_with("ch") => format!("{count} {noun}es"),
        None => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_fall_between_characters() {
        assert_eq!(headline("日日日\nmore", 2), "日日…");
        assert_eq!(headline(" short\n", 9), "short");
        assert_eq!(keep_ends("日".repeat(10), 8), "日\n[24 bytes left out]\n日");
    }

    #[test]
    fn nouns_take_their_plurals() {
        let all = [
            (1, "advisory"),
            (2, "advisory"),
            (2, "key"),
            (2, "match"),
            (0, "file"),
        ];
        let words = all.map(|(count, noun)| counted(count, noun));
        assert_eq!(
            words,
            [
                "1 advisory",
                "2 advisories",
                "2 keys",
                "2 matches",
                "0 files"
            ]
        );
    }
}
