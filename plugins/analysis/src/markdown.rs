//! The sections of a Markdown text.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

pub struct Heading {
    /// Counts from 1.
    pub line: u32,
    /// With those that it stands under, such as `Install › Linux`.
    pub trail: String,
}

pub fn headings(text: &str) -> Vec<Heading> {
    let (mut open, mut found) = (Vec::<(HeadingLevel, String)>::new(), Vec::new());
    let (mut is_inside, mut line, mut counted) = (false, 1, 0);
    for (event, bytes) in
        Parser::new_ext(text, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter()
    {
        match (event, open.last_mut()) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                open.retain(|(outer, _)| *outer < level);
                open.push((level, String::new()));
                line += text[counted..bytes.start].matches('\n').count() as u32;
                (is_inside, counted) = (true, bytes.start);
            }
            (Event::Text(words) | Event::Code(words), Some((_, title))) if is_inside => {
                *title += &words
            }
            (Event::End(TagEnd::Heading(_)), _) => {
                is_inside = false;
                found.push(Heading {
                    line,
                    trail: Vec::from_iter(open.iter().map(|it| it.1.as_str())).join(" › "),
                });
            }
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn headings_are_in_order_and_within_the_text() {
        each_mutant(
            &["---\na: 1\n---\n# É `b`\n\ntext\n\nTwo\n---\n> ### c\n```\n# no\n```\n"],
            |text| {
                let lines = Vec::from_iter(headings(text).iter().map(|it| it.line as usize));
                assert!(
                    lines.is_sorted()
                        && lines
                            .iter()
                            .all(|it| (1..=text.lines().count()).contains(it))
                );
            },
        );
        assert_eq!(headings(&nested("> ", "# a", ""))[0].trail, "a");
    }
}
