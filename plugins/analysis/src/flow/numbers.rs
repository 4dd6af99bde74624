//! Which numbers need a name. Most do not: a variable, a key, a unit or custom already explains
//! them.

use tree_sitter::Node;

use super::{Role, is_constant_name, words_of};
use crate::Source;
use crate::syntax::{children, is_comment, visit};

/// Sizes of words and bytes, percent, and parts of a clock, a year and a circle.
const CUSTOMARY: [f64; 22] = [
    0.25, 0.5, 0.75, 12.0, 15.0, 16.0, 23.0, 24.0, 31.0, 32.0, 59.0, 60.0, 63.0, 64.0, 100.0,
    127.0, 128.0, 180.0, 255.0, 256.0, 360.0, 365.0,
];
const UNITS: [&str; 9] = [
    "nanosecond",
    "microsecond",
    "millisecond",
    "second",
    "minute",
    "hour",
    "day",
    "kb",
    "mb",
];

/// The comparison, the arithmetic or the delay that uses this number without saying what it is.
pub fn magic_use<'s>(
    number: Node<'s>,
    above: &[(Node<'s>, Role)],
    source: &'s Source,
) -> Option<Node<'s>> {
    let value = decimal(source.text_of(number))?;
    let mut within_function = above.iter().rev().take_while(|it| it.1 != Role::Function);
    if value.fract() == 0.0 && value <= 10.0 || within_function.any(|it| it.1 == Role::Definition) {
        return None;
    }
    match *above {
        [.., (operation, Role::Operation)] => {
            is_magic_in(operation, number, value, source)?.then_some(operation)
        }
        [.., (call, Role::Call), _] => {
            let (callee, _) = source.language.callee_and_arguments(call, source)?;
            source
                .language
                .known_calls()
                .delays
                .contains(&callee)
                .then_some(call)
        }
        _ => None,
    }
}

/// Other bases are for masks, modes and code points, which read best as they are.
fn decimal(text: &str) -> Option<f64> {
    let is_other_base = text.starts_with('0') && text.len() > 1 && !text.starts_with("0.");
    let digits = text
        .split(['i', 'u', 'f', 'n'])
        .next()
        .filter(|_| !is_other_base)?;
    digits.replace('_', "").parse().ok()
}

fn is_magic_in(operation: Node<'_>, number: Node<'_>, value: f64, source: &Source) -> Option<bool> {
    let all: Vec<_> = children(operation).filter(|it| !is_comment(*it)).collect();
    let (operator, other) = match all.iter().position(|it| *it == number)? {
        0 => (*all.get(1)?, *all.get(2)?),
        at => (all[at - 1], all[at.checked_sub(2)?]),
    };
    if CUSTOMARY.contains(&value) || !varies(other, operation, source) {
        return Some(false);
    }
    let words = words_of(source.text_of(other));
    let speaks_of = |some: &[&str]| words.iter().any(|it| some.contains(&it.as_str()));
    Some(match source.text_of(operator) {
        "<" | "<=" | ">" | ">=" | "==" | "!=" | "===" | "!==" => {
            let is_status = (100.0..=600.0).contains(&value) && speaks_of(&["status", "code"]);
            !is_status && !speaks_of(&["version", "major", "minor"])
        }
        "*" | "/" | "//" | "%" | "*=" | "/=" | "%=" => {
            let is_scale = [value.log10(), value.log2() / 10.0]
                .iter()
                .any(|it| (it - it.round()).abs() < 1e-9);
            let is_text = source.language.flow_role(other, operation, source) == Role::Text;
            !is_scale && !is_text && !words.last().is_some_and(|it| UNITS.contains(&it.as_str()))
        }
        _ => false,
    })
}

/// Whether it has a name in it that is not a constant's.
fn varies(operand: Node<'_>, operation: Node<'_>, source: &Source) -> bool {
    let mut found = false;
    visit(operand, |node| {
        found |= source.language.flow_role(node, operation, source) == Role::Name
            && !is_constant_name(source.text_of(node));
        !found
    });
    found
}
