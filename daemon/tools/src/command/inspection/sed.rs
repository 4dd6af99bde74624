//! The forms of `sed` that only print.

use std::sync::LazyLock;

use regex::Regex;

use super::options::Arguments;
use super::place::Place;
use super::syntax::Argument;

const OPTIONS: &str = "-E -n -r -e= --expression= --quiet --regexp-extended --silent";

/// Matches a program whose commands only choose, change and print lines. It has no `w`, `r` or `e`,
/// whether as a command or as a flag of `s`.
static PRINTING: LazyLock<Regex> = LazyLock::new(|| {
    let address = format!(r"(?:[0-9]+(?:~[0-9]+)?|\+[0-9]+|\$|/{}/I?)", pattern("/"));
    let substitutions = ["/", r"\|", "#"].map(|mark| {
        let replacement = format!(r"(?:[^\\\n{mark}]|\\[^\n])*");
        format!("s{mark}{}{mark}{replacement}{mark}[gpI0-9]*", pattern(mark))
    });
    let range = format!("(?:{address}(?:, *{address})? *!? *)?");
    let action = format!("(?:[pdqn=]|{})", substitutions.join("|"));
    let command = format!(r" *(?:{range}\{{ *)*(?:{range}{action})?[ }}]*");
    Regex::new(&format!(r"\A{command}(?:;{command})*\z")).expect("the grammar is valid")
});

/// Returns the grammar of a regular expression that ends at `mark`. Versions of `sed` disagree on
/// whether a mark between brackets ends it, so none may stand there.
fn pattern(mark: &str) -> String {
    let member = format!(r"(?:[^\[\]\\\n^{mark}]|\[:[a-z]+:\])");
    format!(r"(?:[^\[\\\n{mark}]|\\[^\n]|\[\^?{member}+\])*")
}

/// Whether `sed` only prints, and only from files in the project.
pub fn only_reads(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let arguments = Arguments::read(words, OPTIONS, place)?;
    let mut programs = arguments.values("-e --expression");
    let mut files = arguments.operands.as_slice();
    if programs.is_empty() {
        let (program, rest) = files.split_first()?;
        programs.push(&program.text);
        files = rest;
        if !place.is_passed_as_written(program) {
            return None;
        }
    } else if let Some(first) = files.first() {
        // BSD's `sed` takes an operand before `-e` for the program.
        let mut later = words.iter().skip_while(|word| !std::ptr::eq(*word, *first));
        if later.any(|word| word.text.starts_with('-')) {
            return None;
        }
    }
    let only_prints = programs.iter().all(|program| PRINTING.is_match(program));
    Some(only_prints && files.iter().all(|file| place.holds(file)))
}
