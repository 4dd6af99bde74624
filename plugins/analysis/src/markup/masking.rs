//! Hides from the HTML grammar what it would trip over and a browser or a template engine would
//! not.
//!
//! Bytes and lines keep their places, so a node's text can be read from the original.

use std::ops::Range;

/// The marks around the code of common template languages. Vue has only the first.
const DELIMITERS: [(&str, &str); 5] = [
    ("{{", "}}"),
    ("{%", "%}"),
    ("{#", "#}"),
    ("<%", "%>"),
    ("<?", "?>"),
];
const RAW_ELEMENTS: [&str; 3] = ["script", "style", "textarea"];

pub struct Masked {
    pub text: String,
    /// Template code with its marks, in order.
    pub code: Vec<Range<usize>>,
}

pub fn mask(text: &str, is_vue: bool) -> Masked {
    let (mut bytes, mut code) = (text.as_bytes().to_vec(), Vec::new());
    let mut delimiters = DELIMITERS[..if is_vue { 1 } else { DELIMITERS.len() }].to_vec();
    let (mut at, mut tag_start, mut quote) = (0, None, None);
    while let Some(&byte) = text.as_bytes().get(at) {
        let rest = text.get(at..).unwrap_or_default();
        let opened = delimiters
            .iter()
            .position(|(open, _)| rest.starts_with(open));
        if let Some(which) = opened.filter(|_| !is_vue || tag_start.is_none()) {
            if let Some(length) = rest[2..].find(delimiters[which].1).map(|it| it + 4) {
                cover(&mut bytes[at..at + length]);
                code.push(at..at + length);
                at += length;
                continue;
            }
            // It closes nowhere below, so there is no need to search again.
            delimiters.remove(which);
        }
        match (byte, tag_start, quote) {
            (_, _, Some(open)) => quote = (byte != open).then_some(open),
            (b'"' | b'\'', Some(_), _) if text[..at].trim_end().ends_with('=') => {
                quote = Some(byte)
            }
            (b'>', Some(start), _) => {
                at += cover_raw_text(text, start..at + 1, &mut bytes);
                tag_start = None;
            }
            (b'=', Some(_), _) if !rest[1..].trim_start().starts_with(['"', '\'', '{', '<']) => {
                let value = rest
                    .find(|it: char| it.is_whitespace() || "><{".contains(it))
                    .unwrap_or(rest.len());
                bytes[at + 1..at + value]
                    .iter_mut()
                    .filter(|it| b"='\"".contains(it))
                    .for_each(|it| *it = b'_');
                at += value - 1;
            }
            (_, Some(_), _) => {}
            (b'<', ..) if rest.starts_with("<!--") => {
                at += rest.find("-->").unwrap_or(rest.len()) + 2
            }
            (b'<', ..)
                if rest[1..]
                    .starts_with(|it: char| it.is_ascii_alphabetic() || "/!".contains(it)) =>
            {
                tag_start = Some(at);
                let name = at + if rest.starts_with("</") { 2 } else { 1 };
                // The grammar ignores case, and would take the component `<Input>` for an element
                // without an end.
                if let Some(first) = bytes
                    .get_mut(name)
                    .filter(|it| is_vue && it.is_ascii_uppercase())
                {
                    *first = b'X';
                }
            }
            (b'<' | b'>' | b'&', ..) => bytes[at] = b'_',
            _ => {}
        }
        at += 1;
    }
    Masked {
        text: String::from_utf8_lossy(&bytes).into_owned(),
        code,
    }
}

/// If this tag opens an element whose content is not markup. Returns the content's length.
fn cover_raw_text(text: &str, tag: Range<usize>, bytes: &mut [u8]) -> usize {
    let (written, rest) = (&text[tag.clone()], &text[tag.end..]);
    let name = written[1..]
        .split(|it: char| it.is_whitespace() || it == '>')
        .next()
        .unwrap_or_default();
    if !RAW_ELEMENTS
        .iter()
        .any(|it| name == *it || name == it.to_uppercase())
        || written.ends_with("/>")
    {
        return 0;
    }
    let length = rest.find(&format!("</{name}")).unwrap_or(rest.len());
    cover(&mut bytes[tag.end..tag.end + length]);
    length
}

fn cover(bytes: &mut [u8]) {
    bytes
        .iter_mut()
        .filter(|it| **it != b'\n')
        .for_each(|it| *it = b'_');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_and_lines_keep_their_places() {
        let sample = "<!-- é --><Input a=b='é' c=\"{{ d }}\">\n1 < 2 & {% if é %}<script>\n'<é'</script><?php ?>";
        crate::mutation::each_mutant(&[sample], |text| {
            let shape = |text: &str| Vec::from_iter(text.split('\n').map(str::len));
            for masked in [mask(text, false), mask(text, true)] {
                assert_eq!(shape(&masked.text), shape(text));
                assert!(masked.code.into_iter().all(|it| text.get(it).is_some()));
            }
        });
    }
}
