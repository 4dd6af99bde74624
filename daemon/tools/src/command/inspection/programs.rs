//! The programs that only read, each with the [options](super::options) that keep it so.
//!
//! An option is left out if it writes, starts a program, follows links in folders, reads a list of
//! files, or never ends, in the GNU or the BSD version.

use super::options::Arguments;
use super::place::Place;
use super::syntax::Argument;
use super::{find, sed};
use crate::command::denied_reads::is_one_of;

const GREP: &str = "-N -a -b -c -E -F -G -H -h -I -i -L -l -n -o -P -q -r -s -v -w -x -A# -B# -C# \
    -m# -e= -f< --after-context# --before-context# --max-count# --regexp= --file< --include= \
    --exclude= --exclude-dir= --binary-files= --context? --color? --colour? --count \
    --extended-regexp --fixed-strings --perl-regexp --ignore-case --invert-match --line-number \
    --line-regexp --word-regexp --only-matching --quiet --recursive --no-filename --with-filename \
    --no-messages --files-with-matches --files-without-match --text --null --line-buffered";
const RIPGREP: &str = "-0 -a -b -c -F -H -I -i -l -N -n -o -P -p -q -S -s -U -u -v -w -x -A# -B# \
    -C# -d# -M# -m# -e= -g= -r= -T= -t= -f< --after-context# --before-context# --context# \
    --max-columns# --max-count# --max-depth# --max-filesize# --regexp= --glob= --iglob= --type= \
    --type-not= --replace= --color= --sort= --sortr= --file< --case-sensitive --column --count \
    --count-matches --files --files-with-matches --files-without-match --fixed-strings --heading \
    --hidden --ignore-case --invert-match --json --line-number --line-regexp --multiline \
    --multiline-dotall --no-filename --no-heading --no-ignore --no-ignore-vcs --no-line-number \
    --no-messages --null --only-matching --pcre2 --quiet --smart-case --stats --text --trim \
    --vimgrep --with-filename --word-regexp --max-columns-preview";
/// The options with which a search says whether a file matches, and shows none of it.
const COUNTING: &str = "-c -L -l -q --count --count-matches --files-with-matches \
    --files-without-match --quiet";
const DIFF: &str = "-a -B -b -c -i -N -p -q -s -u -w -y -U# --unified? --color? --brief \
    --ignore-all-space --ignore-blank-lines --ignore-space-change --side-by-side \
    --strip-trailing-cr --suppress-common-lines";
const JQ: &str = "-a -C -c -e -j -M -n -R -r -S -s --compact-output --raw-output --slurp \
    --sort-keys --tab";

/// Returns the options of a program whose operands are all files to read.
fn options_of_reader(program: &str) -> Option<&'static str> {
    Some(match program {
        "cat" => "-A -b -E -e -n -s -T -t -v --number",
        "cmp" => "-l -s",
        "comm" => "-1 -2 -3",
        "cut" => "-s -b= -c= -d= -f=",
        "du" => "-a -c -h -k -m -s -x -d# --max-depth#",
        "file" => "-b --brief --mime --mime-type",
        "head" | "tail" => "-N -q -v -c# -n# --bytes# --lines#",
        "ls" => {
            "-1 -A -a -d -F -G -g -h -i -l -n -p -R -r -S -s -t --all --almost-all --color? \
             --group-directories-first --human-readable --recursive"
        }
        "md5sum" | "sha1sum" | "sha256sum" | "realpath" | "tac" => "",
        "nl" => "-b= -n= -s= -v# -w#",
        "od" => "-a -b -c -x -A= -t= -j# -N#",
        "readlink" => "-f",
        "sort" => {
            "-b -d -f -g -h -n -r -s -u -V -z -k= -t= --numeric-sort --reverse --unique \
             --version-sort"
        }
        "stat" => "-c= --format=",
        "tree" => "-a -d -F -f -h -i -s -L# --dirsfirst --gitignore --noreport -I= -P=",
        "wc" => "-c -L -l -m -w --bytes --chars --lines --words",
        _ => return None,
    })
}

/// Whether a program other than git only reads the project when it is given these words.
pub fn only_reads(program: &str, words: &[Argument], place: &Place<'_>) -> bool {
    let are_literal = || words.iter().all(|word| place.is_passed_as_written(word));
    let texts: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
    let checked = match program {
        "grep" => search(words, GREP, place),
        // These are scripts that start `grep`.
        "egrep" | "fgrep" => search(words, GREP, place).filter(|_| place.is_installed("grep")),
        "rg" => search(words, RIPGREP, place),
        "find" => find::only_reads(words, place),
        "sed" => sed::only_reads(words, place),
        "diff" => diff(words, place),
        "jq" => jq(words, place),
        "tree" => {
            // It takes an option's value from the next word, and reads the rest of this one too.
            let ends_at_value = |text: &&str| {
                let letters = text.strip_prefix('-').unwrap_or_default();
                letters
                    .find(['I', 'L', 'P'])
                    .is_none_or(|at| at + 1 == letters.len())
            };
            reader(program, words, place).filter(|_| texts.iter().all(ends_at_value))
        }
        "uniq" => uniq(words, place),
        "test" => test(words, place),
        "[" => match words {
            [inside @ .., last] if last.text == "]" => test(inside, place),
            _ => None,
        },
        "echo" => Some(words.iter().all(|word| !word.is_glob || place.holds(word))),
        "printf" => Some(are_literal() && texts.first().is_some_and(|text| is_plain_format(text))),
        "basename" | "dirname" | "false" | "pwd" | "sleep" | "tr" | "true" => Some(are_literal()),
        "date" => {
            let only_shows = |text: &&str| text.starts_with('+') || *text == "-u";
            Some(are_literal() && texts.iter().all(only_shows))
        }
        "which" => Some(are_literal() && !texts.iter().any(|text| text.contains(['/', '\\']))),
        _ => reader(program, words, place),
    };
    checked == Some(true)
}

fn reader(program: &str, words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let arguments = Arguments::read(words, options_of_reader(program)?, place)?;
    Some(arguments.operands.iter().all(|file| place.holds(file)))
}

fn search(words: &[Argument], options: &str, place: &Place<'_>) -> Option<bool> {
    let arguments = Arguments::read(words, options, place)?;
    let mut files = arguments.operands.as_slice();
    if !arguments.has("-e -f --regexp --file --files") {
        let (pattern, rest) = files.split_first()?;
        files = rest;
        if !place.is_passed_as_written(pattern) {
            return None;
        }
    }
    // Repeated counts would spell out a denied file, which such a search is allowed to reach.
    if arguments.has(COUNTING) && place.cx.has_rules_against_reading() {
        return None;
    }
    Some(files.iter().all(|file| place.holds(file)))
}

fn diff(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    for operand in Arguments::read(words, DIFF, place)?.operands {
        // `diff` follows the links in a folder.
        if place.named_by(operand)?.iter().any(|path| path.is_dir()) {
            return None;
        }
    }
    Some(true)
}

fn jq(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let arguments = Arguments::read(words, JQ, place)?;
    let (filter, files) = arguments.operands.split_first()?;
    let mut names = filter.text.split(|letter: char| !letter.is_alphabetic());
    let looks_elsewhere = names.any(|name| is_one_of("env ENV import include modulemeta", name));
    let are_held = files.iter().all(|file| place.holds(file));
    Some(!looks_elsewhere && place.is_passed_as_written(filter) && are_held)
}

/// `uniq` writes to its second operand, and BSD's takes a later option for one.
fn uniq(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let arguments = Arguments::read(words, "-c -d -i -u -f# -s# --count", place)?;
    Some(match arguments.operands[..] {
        [] => true,
        [file] => std::ptr::eq(file, words.last()?) && !file.is_glob && place.holds(file),
        _ => false,
    })
}

/// Only tests of one file pass. Others, such as `-v`, can run a substitution in their operand.
fn test(words: &[Argument], place: &Place<'_>) -> Option<bool> {
    let is_negated = words.first()?.text == "!";
    let [operator, file] = &words[usize::from(is_negated)..] else {
        return None;
    };
    let is_about_file = is_one_of("-d -e -f -L -r -s -w -x", &operator.text);
    Some(is_about_file && !file.is_glob && place.holds(file))
}

/// Whether a format of `printf` only prints. Both `-v` and `%n` set a variable.
fn is_plain_format(format: &str) -> bool {
    let without_signs = format.replace("%%", "");
    let mut conversions = without_signs.split('%').skip(1);
    let is_width = |letter: char| letter.is_ascii_digit() || "-.".contains(letter);
    !format.starts_with('-')
        && conversions.all(|rest| rest.trim_start_matches(is_width).starts_with(['s', 'd']))
}
