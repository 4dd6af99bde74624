//! Comments that waive a finding.

use std::collections::HashMap;

use super::{Hotspot, Place};
use crate::Source;
use crate::syntax::{is_comment, last_line, line, visit};

const MARK: &str = "hotspot-ignore";
/// Those of other scanners, which record the same decision.
const OTHER_MARKS: [&str; 3] = ["nosec", "nosemgrep", "NOSONAR"];

pub fn apply(source: &Source, found: &mut Vec<Hotspot>) {
    if found.is_empty() {
        return;
    }
    let mut by_line = HashMap::<u32, Vec<&str>>::new();
    visit(source.root(), |node| {
        if is_comment(node) {
            let before = source.text[..node.start_byte()]
                .rsplit('\n')
                .next()
                .unwrap_or_default();
            // In JSX, a comment on a line of its own stands in braces.
            let is_alone = matches!(before.trim(), "" | "{");
            let about = if is_alone {
                last_line(node) + 1
            } else {
                line(node)
            };
            by_line.entry(about).or_default().push(source.text_of(node));
        }
        !is_comment(node)
    });
    found.retain(|hotspot| {
        let Place {
            first_line,
            line,
            last_line,
        } = hotspot.place;
        let mut comments = [first_line, line, last_line]
            .into_iter()
            .filter_map(|it| by_line.get(&it))
            .flatten();
        !comments.any(|it| waives(it, hotspot.rule.id()))
    });
}

fn waives(comment: &str, rule: &str) -> bool {
    match comment.split_once(MARK) {
        Some((_, rest)) => rest.strip_prefix('[').is_none_or(|listed| {
            listed
                .split(']')
                .next()
                .unwrap_or_default()
                .split(',')
                .any(|it| it.trim() == rule)
        }),
        None => comment
            .split(|it: char| !it.is_alphanumeric())
            .any(|word| OTHER_MARKS.contains(&word)),
    }
}
