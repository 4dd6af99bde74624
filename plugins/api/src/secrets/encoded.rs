//! Finds the text that Base64 hides, as in a `Basic` header, a Kubernetes secret or the output of
//! `base64`.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// Shorter runs are nearly always words.
const SHORTEST_RUN: usize = 12;
/// Encoders break their lines at 60, 64 or 76 characters.
const SHORTEST_FULL_LINE: usize = 60;
const SHORTEST_TEXT: usize = 8;

/// Returns each stretch of Base64 that stands for text, and that text.
pub fn texts(text: &str) -> Vec<(Range<usize>, String)> {
    let mut found = Vec::new();
    let mut start = 0;
    while let Some(window) = text.as_bytes().get(start..start + SHORTEST_RUN) {
        // Looking from the window's end, one other character rules out all that is before it.
        if let Some(last) = window.iter().rposition(|byte| !is_digit(*byte)) {
            start += last + 1;
            continue;
        }
        let end = end_of_block(text, start);
        if let Some(decoded) = decode(&text[start..end]) {
            found.push((start..end, decoded));
        }
        start = end;
    }
    found
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

/// Returns where the digits from `start` end, on that line or on the last of those that continue
/// it.
fn end_of_block(text: &str, start: usize) -> usize {
    let mut line = start;
    loop {
        let length = text[line..]
            .bytes()
            .take_while(|byte| is_digit(*byte))
            .count();
        let end = line + length;
        let is_full = length >= SHORTEST_FULL_LINE && length % 4 == 0;
        let next_line = text[end..]
            .strip_prefix('\n')
            .or_else(|| text[end..].strip_prefix("\r\n"));
        let Some(next_line) = next_line.filter(|_| is_full) else {
            return end;
        };
        let rest = without_margin(next_line);
        if !rest.bytes().next().is_some_and(is_digit) {
            return end;
        }
        line = text.len() - rest.len();
    }
}

/// Takes off a line's indentation, and the number that `read` puts before it.
fn without_margin(line: &str) -> &str {
    let after_number = line.trim_start_matches(|next: char| next.is_ascii_digit() || next == ' ');
    after_number
        .strip_prefix('\t')
        .unwrap_or(line)
        .trim_start_matches([' ', '\t'])
}

/// Decodes as much of a block as is text. The block may have been cut off anywhere.
fn decode(block: &str) -> Option<String> {
    // Nearly every block is a long name, whose start already decodes to no text.
    let mut start = [0; SHORTEST_RUN];
    BASE64_STANDARD_NO_PAD
        .decode_slice(&block[..SHORTEST_RUN], &mut start)
        .ok()?;
    if start.utf8_chunks().next()?.valid().len() < SHORTEST_TEXT {
        return None;
    }
    let mut digits: String = block.lines().map(without_margin).collect();
    let length = digits.len() * 3 / 4;
    while !digits.len().is_multiple_of(4) {
        digits.push('A');
    }
    let bytes = BASE64_STANDARD_NO_PAD.decode(digits).ok()?;
    let text = bytes[..length].utf8_chunks().next()?.valid();
    (text.len() >= SHORTEST_TEXT).then(|| text.to_owned())
}
