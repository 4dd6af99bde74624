//! The forms of `find` that only list.

use super::place::Place;
use super::syntax::Argument;
use crate::command::denied_reads::is_one_of;

const WITHOUT_VALUE: &str = "( ) ! -a -and -o -or -not -depth -empty -executable -false -ls -print \
    -print0 -prune -quit -readable -true -xdev";
const WITH_TEXT: &str = "-iname -ipath -iregex -maxdepth -mindepth -mmin -mtime -name -path -perm \
    -printf -regex -regextype -size -type -wholename";

/// Whether `find` starts in the project, and has only tests and actions that print.
pub fn only_reads(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let is_start = |word: &&Argument| !word.text.starts_with(['-', '(', '!']);
    let (starts, expression) = words.split_at(words.iter().take_while(is_start).count());
    let mut rest = expression.iter();
    while let Some(word) = rest.next() {
        let is_harmless = if is_one_of(WITH_TEXT, &word.text) {
            place.is_passed_as_written(rest.next()?)
        } else if word.text == "-newer" {
            rest.next()
                .is_some_and(|file| !file.is_glob && place.holds(file))
        } else {
            is_one_of(WITHOUT_VALUE, &word.text)
        };
        if !is_harmless {
            return None;
        }
    }
    Some(starts.iter().all(|start| place.holds(start)))
}
