//! Parses unified diffs as models write them. Libraries go by the counts after `@@`, which models
//! get wrong; here a hunk ends where the next header begins.

use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result};

use super::unwritten;

const NO_FILE: &str = "/dev/null";
/// Lines that end a hunk without being a mistake in it.
const CLOSINGS: [&str; 6] = [
    "```",
    "*** End Patch",
    "diff ",
    "Index: ",
    "index ",
    "Only in ",
];
const SHAPE: &str = "a patch has `--- a/path`, `+++ b/path`, then hunks: `@@`, and lines that start with a space, \
                     `-` or `+`";

/// The part of a patch that concerns one file.
#[derive(Default)]
pub struct FilePatch {
    /// The file's old name, or `None` if the patch creates it.
    pub old: Option<String>,
    /// The file's new name, or `None` if the patch deletes it.
    pub new: Option<String>,
    /// The names before and after a rename, without prefixes.
    pub rename: Option<(String, String)>,
    pub is_executable: Option<bool>,
    pub hunks: Vec<Hunk>,
}

/// A run of changed lines, with the unchanged lines around them.
#[derive(Default)]
pub struct Hunk {
    /// The first old line as the header has it, counting from 1.
    pub start: Option<usize>,
    /// What follows the numbers: the start of the function that the hunk is in.
    pub heading: String,
    pub lines: Vec<Line>,
}

/// One line of a hunk.
pub struct Line {
    pub sign: Sign,
    pub text: String,
    /// The line's ending, which is empty before `\ No newline at end of file`.
    pub ending: &'static str,
}

/// What a hunk does with a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    Same,
    Removed,
    Added,
}

impl FilePatch {
    /// Returns the old and the new name. Each stands in for the other where that is missing.
    pub fn names(&self) -> (&str, &str) {
        let old = self.old.as_deref();
        let new = self.new.as_deref();
        (
            old.or(new).unwrap_or_default(),
            new.or(old).unwrap_or_default(),
        )
    }

    /// Returns whether the patch applies to a file that does not exist.
    pub fn can_create(&self) -> bool {
        let only_adds = |hunk: &Hunk| {
            hunk.start == Some(0) && hunk.lines.iter().all(|line| line.sign == Sign::Added)
        };
        self.old.is_none()
            || self.new.is_some() && matches!(&self.hunks[..], [only] if only_adds(only))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Between,
    /// After `diff --git`, where `---` names the same file again.
    GitHeader,
    Hunk,
    /// After this line has closed a code block. Remarks may follow, but no more changes to the same
    /// file.
    Closed(usize),
}

/// Splits a patch into its files and their hunks.
pub fn parse(text: &str) -> Result<Vec<FilePatch>> {
    // A patch that is CRLF throughout says nothing about its files' endings.
    let text = if crate::text::is_crlf(text) {
        text.replace("\r\n", "\n")
    } else {
        text.into()
    };
    let lines: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .trim_end_matches('\n')
        .split('\n')
        .collect();
    let mut files = Vec::<FilePatch>::new();
    let mut place = Place::Between;
    let mut at = 0;
    while let [line, rest @ ..] = &lines[at..] {
        at += 1;
        if let Some(names) = line.strip_prefix("diff --git ") {
            let (old, new) = git_names(names.trim_end());
            files.push(FilePatch {
                old: Some(old),
                new: Some(new),
                ..FilePatch::default()
            });
            place = Place::GitHeader;
        } else if let Some((old, new)) = header(line, rest, place == Place::Hunk) {
            let mut file = files
                .pop_if(|_| place == Place::GitHeader)
                .unwrap_or_default();
            file.old = old;
            file.new = new;
            // For lines that come with no `@@` before them.
            file.hunks.push(Hunk::default());
            files.push(file);
            place = Place::Hunk;
            at += 1;
        } else if let Place::Closed(fence) = place
            && (line.starts_with("@@") || line.starts_with(['+', '-']) && !line.starts_with("- "))
        {
            return Err(unsigned(fence, &lines));
        } else if line.starts_with("@@") {
            let file = files
                .last_mut()
                .ok_or_else(|| unwritten(format!("the hunk at line {at} names no file"), SHAPE))?;
            file.hunks.push(Hunk {
                start: start_of(line),
                heading: heading_of(line).into(),
                lines: Vec::new(),
            });
            place = Place::Hunk;
        } else if line.starts_with("Binary files ") || line.starts_with("GIT binary patch") {
            return Err(unwritten(
                format!("line {at} of the patch is about a binary file"),
                "use `git apply`",
            ));
        } else if *line == "-- "
            && rest
                .first()
                .is_some_and(|next| next.starts_with(|first: char| first.is_ascii_digit()))
        {
            // The signature of `git format-patch`.
            place = Place::Between;
        } else if let Some(file) = files.last_mut() {
            place = match (place, file.hunks.last_mut()) {
                (Place::GitHeader, _) => read_git_header(file, line.trim_end()).map(|()| place)?,
                (Place::Hunk, Some(hunk)) => {
                    if hunk.take(line) {
                        place
                    } else if CLOSINGS.iter().any(|closing| line.starts_with(closing)) {
                        Place::Closed(at)
                    } else {
                        return Err(unsigned(at, &lines));
                    }
                }
                _ => place,
            };
        }
    }
    for file in &mut files {
        let is_new = file.old.is_none();
        for hunk in &mut file.hunks {
            hunk.settle_blanks(is_new);
        }
        file.hunks
            .retain(|hunk| hunk.lines.iter().any(|line| line.sign != Sign::Same));
        let does_nothing = file.hunks.is_empty()
            && file.old.is_some() == file.new.is_some()
            && file.rename.is_none()
            && file.is_executable.is_none();
        if does_nothing || file.names().0.is_empty() {
            return Err(unwritten(
                format!("the patch has no change for `{}`", file.names().1),
                SHAPE,
            ));
        }
    }
    if files.is_empty() {
        Err(unwritten("this is not a unified diff".into(), SHAPE))
    } else {
        Ok(files)
    }
}

impl Hunk {
    /// Adds a line to the hunk, or returns false if no hunk can hold such a line.
    fn take(&mut self, line: &str) -> bool {
        let (line, ending) = line
            .strip_suffix('\r')
            .map_or((line, "\n"), |line| (line, "\r\n"));
        let sign = match line.chars().next() {
            Some('+') => Sign::Added,
            Some('-') => Sign::Removed,
            // Editors and models drop the space of an empty line.
            Some(' ') | None => Sign::Same,
            Some('\\') if line.starts_with("\\ ") => {
                if let Some(last) = self.lines.last_mut() {
                    last.ending = "";
                }
                return true;
            }
            _ => return false,
        };
        self.lines.push(Line {
            sign,
            text: line.get(1..).unwrap_or_default().into(),
            ending,
        });
        true
    }

    /// Drops the blank lines at the end, which may only part one file's patch from the next. In a
    /// new file, it gives the others the `+` that they lack.
    fn settle_blanks(&mut self, is_new: bool) {
        let is_blank = |line: &Line| line.sign == Sign::Same && line.text.is_empty();
        let is_new = is_new || self.start == Some(0);
        let has_other_place = is_new
            || self
                .lines
                .iter()
                .any(|line| line.sign != Sign::Added && !is_blank(line));
        while has_other_place && self.lines.pop_if(|last| is_blank(last)).is_some() {}
        for line in &mut self.lines {
            if is_new && is_blank(line) {
                line.sign = Sign::Added;
            }
        }
    }
}

fn unsigned(number: usize, lines: &[&str]) -> Error {
    let line = headline(lines[number - 1], 80);
    unwritten(
        format!("line {number} of the patch starts with no space, `-` or `+`: `{line}`"),
        SHAPE,
    )
}

/// Reads the names from a `---` line and a `+++` line. Within a hunk, `--- x` and `+++ y` may also
/// be a changed line that starts with two dashes.
fn header(line: &str, rest: &[&str], is_in_hunk: bool) -> Option<(Option<String>, Option<String>)> {
    let name = |text: &str| unquoted(text.split('\t').next().unwrap_or_default().trim());
    let old = name(line.strip_prefix("--- ")?);
    let new = name(rest.first()?.strip_prefix("+++ ")?);
    let are_files = old == NO_FILE
        || new == NO_FILE
        || rest.get(1).is_some_and(|next| next.starts_with("@@"))
            && (old.starts_with("a/")
                || old.rsplit('/').next() == new.rsplit('/').next()
                || old.starts_with(&new));
    let file = |name: String| Some(name).filter(|name| name != NO_FILE);
    (are_files || !is_in_hunk).then(|| (file(old), file(new)))
}

fn read_git_header(file: &mut FilePatch, line: &str) -> Result<()> {
    if line.ends_with(" 120000") || line.ends_with(" 160000") || line.starts_with("copy from ") {
        let problem = format!("`{}` is a link, a submodule or a copy", file.names().1);
        return Err(unwritten(problem, "use `git apply`"));
    }
    if let Some(name) = line.strip_prefix("rename from ") {
        file.rename.get_or_insert_default().0 = unquoted(name);
    } else if let Some(name) = line.strip_prefix("rename to ") {
        file.rename.get_or_insert_default().1 = unquoted(name);
    } else if let Some(mode) = line.strip_prefix("new file mode ") {
        file.old = None;
        file.is_executable = mode.ends_with("755").then_some(true);
    } else if let Some(mode) = line.strip_prefix("new mode ") {
        file.is_executable = Some(mode.ends_with("755"));
    } else if line.starts_with("deleted file mode ") {
        file.new = None;
    }
    Ok(())
}

/// Splits the names after `diff --git`. They are equally long, except for a rename, which states
/// them again.
fn git_names(both: &str) -> (String, String) {
    let (old, new) = both.split_at(both.floor_char_boundary(both.len() / 2));
    (unquoted(old), unquoted(new.trim_start()))
}

fn heading_of(header: &str) -> &str {
    let rest = header.trim_start_matches('@');
    rest.split_once("@@")
        .map_or(
            if start_of(header).is_some() { "" } else { rest },
            |(_, heading)| heading,
        )
        .trim()
}

fn start_of(header: &str) -> Option<usize> {
    let numbers = header.trim_start_matches(['@', ' ']).strip_prefix('-')?;
    numbers
        .split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse::<u32>()
        .ok()
        .map(|number| number as usize)
}

/// Decodes a name that git wrote as a C string, as it does with unusual names.
fn unquoted(name: &str) -> String {
    let Some(quoted) = name
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    else {
        return name.into();
    };
    let mut bytes = Vec::new();
    let mut rest = quoted.as_bytes();
    loop {
        let (byte, after) = match rest {
            [
                b'\\',
                a @ b'0'..=b'3',
                b @ b'0'..=b'7',
                c @ b'0'..=b'7',
                after @ ..,
            ] => ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after),
            [b'\\', b't', after @ ..] => (b'\t', after),
            [b'\\', b'n', after @ ..] => (b'\n', after),
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
        rest = after;
    }
}
