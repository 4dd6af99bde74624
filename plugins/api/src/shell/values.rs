//! The values of a script's words, found by following their [bindings](super::flow) when they are
//! needed.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::flow::{Binding, Name, Site, Source};
use super::{Command, Quoting, Rehearse, Word, WordKind, options};
use crate::{Environment, follow_links};

/// How many bindings and pipes are followed for one value.
const MAX_DEPTH: usize = 40;
/// How many of the latest bindings are searched for a name.
const MAX_SCOPE: usize = 1000;
/// The limit on all the texts and commands that are made for one script.
const MAX_BYTES: usize = 256 << 20;
/// What a text counts for beside its length.
const BYTES_PER_TEXT: usize = 64;
const MAX_BRACE_WORDS: usize = 200;
const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Programs that print the names of files under the folders which they are given.
const SEARCHERS: &[&str] = &["find", "grep", "egrep", "fgrep", "rg", "fd", "fdfind"];
/// Their usual options that take a value.
const SEARCH_VALUES: &[&str] = &[
    "-e",
    "-g",
    "-m",
    "-t",
    "-A",
    "-B",
    "-C",
    "--exclude",
    "--exclude-dir",
    "--glob",
    "--include",
    "--type",
];

/// The texts that a word, a variable or a command's output may stand for.
#[derive(Clone)]
pub(super) struct Values {
    pub texts: Rc<Vec<String>>,
    /// False if there may be other values than these, or fewer.
    pub is_certain: bool,
}

impl Values {
    fn new(texts: Vec<String>, is_certain: bool) -> Self {
        Self {
            texts: texts.into(),
            is_certain,
        }
    }

    fn only(text: impl Into<String>) -> Self {
        Self::new(vec![text.into()], true)
    }

    fn unknown() -> Self {
        Self::new(Vec::new(), false)
    }

    fn is_unknown(&self) -> bool {
        self.texts.is_empty() && !self.is_certain
    }

    fn or(&self, other: &Self) -> Self {
        let texts: BTreeSet<_> = self
            .texts
            .iter()
            .chain(other.texts.iter())
            .cloned()
            .collect();
        Self::new(
            texts.into_iter().collect(),
            self.is_certain && other.is_certain,
        )
    }

    /// Takes the texts for a program's output, in which each line is a name.
    fn lines(&self) -> Self {
        let lines = self.texts.iter().flat_map(|text| text.split(['\n', '\0']));
        Self::new(
            lines
                .filter(|line| !line.is_empty())
                .map(Into::into)
                .collect(),
            self.is_certain,
        )
    }
}

/// What one command becomes.
pub(super) struct Forms {
    pub commands: Vec<Command>,
    /// Whether the values that were found are certain.
    pub is_certain: bool,
    /// Whether values were found for every word, and for the directory.
    pub is_complete: bool,
}

/// Works out the values in one script, within limits on depth and memory.
pub(super) struct Evaluator<'a> {
    commands: &'a [Command],
    bindings: &'a [Binding],
    env: &'a Environment,
    rehearse: Rehearse<'a>,
    /// The values of the bindings that were followed, by position.
    bound: HashMap<usize, Values>,
    /// The outputs of the commands that were followed, by position.
    outputs: HashMap<usize, Values>,
    depth: usize,
    spent_bytes: usize,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        commands: &'a [Command],
        bindings: &'a [Binding],
        env: &'a Environment,
        rehearse: Rehearse<'a>,
    ) -> Self {
        Self {
            commands,
            bindings,
            env,
            rehearse,
            bound: HashMap::new(),
            outputs: HashMap::new(),
            depth: 0,
            spent_bytes: 0,
        }
    }

    /// Returns the directory at a point in the script, if it is certain and the same each time.
    pub fn only_directory(&mut self, site: &Site) -> Option<PathBuf> {
        let directories = self.variable("PWD", site);
        match &directories.texts[..] {
            [only] if directories.is_certain => Some(only.into()),
            _ => None,
        }
    }

    /// Returns one command for each value, in each possible directory. Words with several values
    /// advance together, as in `cp "$f" "$f.bak"`. There are none if the command is plain as it is.
    pub fn forms(&mut self, command: &Command) -> Forms {
        let site = command.site();
        let mut forms = Forms {
            commands: Vec::new(),
            is_certain: true,
            is_complete: true,
        };
        let words: Vec<_> = command.words.iter().flat_map(without_braces).collect();
        let mut is_plain = words == command.words;
        let mut columns = Vec::new();
        for word in words {
            let values = self
                .is_open(&word, &site)
                .then(|| self.arguments(&word, &site));
            match values {
                Some(values) if !values.is_unknown() => {
                    is_plain = false;
                    forms.is_certain &= values.is_certain;
                    columns.push(values.texts.iter().map(Word::literal).collect());
                }
                Some(_) => {
                    forms.is_complete = false;
                    columns.push(vec![Word::unresolved(word.text)]);
                }
                // The list itself takes its place. Expanding it again for each name would take
                // quadratic time.
                None if word.is_guess => {}
                None => columns.push(vec![word]),
            }
        }
        let found = self.variable("PWD", &site);
        let mut directories: Vec<_> = found
            .texts
            .iter()
            .map(|text| Some(PathBuf::from(text)))
            .collect();
        if found.is_unknown() {
            forms.is_complete = false;
            directories.push(None);
        } else {
            is_plain &= command.directory.is_some();
            forms.is_certain &= found.is_certain;
        }
        if is_plain || columns.iter().any(Vec::is_empty) {
            return forms;
        }
        let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
        for directory in directories {
            for row in 0..rows {
                let words = columns.iter().map(|column| &column[row % column.len()]);
                let words: Vec<_> = words
                    .filter(|word| !word.text.is_empty())
                    .cloned()
                    .collect();
                if !words.iter().all(|word| self.may_spend(word.text.len())) {
                    forms.is_complete = false;
                    return forms;
                }
                let assignments = command.assignments.clone();
                forms.commands.push(Command {
                    assignments,
                    words,
                    directory: directory.clone(),
                    ..Command::default()
                });
            }
        }
        forms
    }

    /// Returns the lines that a command prints.
    pub fn names_from(&mut self, command: &Command) -> Values {
        self.output(command).lines()
    }

    fn may_spend(&mut self, bytes: usize) -> bool {
        self.spent_bytes = self.spent_bytes.saturating_add(bytes + BYTES_PER_TEXT);
        self.spent_bytes <= MAX_BYTES
    }

    /// Returns the bindings that hold at a site with their positions, the latest first.
    fn in_scope(&self, site: &Site) -> impl Iterator<Item = (usize, &'a Name)> + use<'a> {
        let bindings = self.bindings;
        let positions =
            std::iter::successors(site.scope, move |position| bindings[*position].site.scope);
        positions
            .take(MAX_SCOPE)
            .map(move |position| (position, &bindings[position].name))
    }

    fn stand_ins(&self, word: &Word, site: &Site) -> Vec<(usize, &'a str)> {
        let in_word = |(position, name): (usize, &'a Name)| match name {
            Name::StandIn(text) if !text.is_empty() && word.text.contains(text) => {
                Some((position, &**text))
            }
            _ => None,
        };
        self.in_scope(site).filter_map(in_word).collect()
    }

    /// Whether the word has a part that is replaced before its command runs.
    fn is_open(&self, word: &Word, site: &Site) -> bool {
        word.kind == WordKind::Unresolved || !self.stand_ins(word, site).is_empty()
    }

    /// Returns the arguments that a word becomes. A text that names a file is left whole, as
    /// `xargs -0` leaves it.
    fn arguments(&mut self, word: &Word, site: &Site) -> Values {
        let values = self.substitute(word, site);
        if word.quoting == Quoting::All {
            return values;
        }
        let is_splittable = word.quoting == Quoting::None && word.kind == WordKind::Unresolved;
        let directory = self.only_directory(site);
        let exists = |text: &str| {
            let path = Word::literal(text).path_from(directory.as_deref());
            path.is_some_and(|path| path.symlink_metadata().is_ok())
        };
        let mut arguments = Vec::new();
        for text in values.texts.iter() {
            if !text.contains(WILDCARDS) && !text.contains(char::is_whitespace) || exists(text) {
                arguments.push(text.clone());
            } else if is_splittable {
                arguments.extend(
                    text.split_whitespace()
                        .flat_map(|name| matches(name, directory.as_deref())),
                );
            } else {
                arguments.extend(matches(text, directory.as_deref()));
            }
        }
        Values::new(arguments, values.is_certain)
    }

    /// Returns the texts that a word has once its variables and stand-ins are replaced.
    fn substitute(&mut self, word: &Word, site: &Site) -> Values {
        let stand_ins = self.stand_ins(word, site);
        let is_unresolved = word.kind == WordKind::Unresolved;
        let mut values = Values::only("");
        let mut rest = word.text.as_str();
        while !rest.is_empty() {
            let starts = stand_ins.iter().filter_map(|(_, text)| rest.find(text));
            let start = starts
                .chain(rest.find(['$', '`']).filter(|_| is_unresolved))
                .min();
            let plain = start.unwrap_or(rest.len());
            let (part, length) = if plain > 0 {
                (Values::only(&rest[..plain]), plain)
            } else if let Some((position, text)) =
                stand_ins.iter().find(|(_, text)| rest.starts_with(text))
            {
                (self.binding(*position), text.len())
            } else {
                self.expansion(rest, site)
            };
            if part.is_unknown() {
                return part;
            }
            values = self.joined(&values, &part);
            rest = &rest[length..];
        }
        // What is left of a word such as `<(ls)` or `{1..3}` is no name.
        let is_left_as_it_was = is_unresolved && *values.texts == [word.text.as_str()];
        if is_left_as_it_was && word.text.contains(['<', '{', '~']) {
            Values::unknown()
        } else {
            values
        }
    }

    fn joined(&mut self, starts: &Values, ends: &Values) -> Values {
        let mut texts = Vec::new();
        for start in starts.texts.iter() {
            for end in ends.texts.iter() {
                if !self.may_spend(start.len() + end.len()) {
                    return Values::unknown();
                }
                texts.push(format!("{start}{end}"));
            }
        }
        Values::new(texts, starts.is_certain && ends.is_certain)
    }

    /// Returns the values and the length of the `$NAME` or `${…}` with which a text starts.
    fn expansion(&mut self, text: &str, site: &Site) -> (Values, usize) {
        let Some(rest) = text.strip_prefix('$') else {
            return (Values::unknown(), 1);
        };
        let Some((inside, _)) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
            let (name, _) = split_name(rest);
            if name.is_empty() && !rest.starts_with(['(', '{', '$', '!', '?', '#', '*']) {
                return (Values::only("$"), 1);
            }
            return (self.variable(name, site), 1 + name.len());
        };
        let (name, modifier) = split_name(inside);
        let values = self.variable(name, site);
        let values = if ["", "[@]", "[*]"].contains(&modifier) || modifier.starts_with(":?") {
            values
        } else if let Some(default) = modifier
            .strip_prefix(":-")
            .filter(|text| !text.contains('$'))
        {
            let is_unset = !self
                .in_scope(site)
                .any(|(_, bound)| is_variable(bound, name));
            if is_unset && values.is_unknown() {
                Values::only(default)
            } else {
                values
            }
        } else {
            Values::unknown()
        };
        (values, inside.len() + 3)
    }

    fn variable(&mut self, name: &str, site: &Site) -> Values {
        if let Some(directory) = site.directory.as_ref().filter(|_| name == "PWD") {
            return Values::only(directory.to_string_lossy());
        }
        match self
            .in_scope(site)
            .find(|(_, bound)| is_variable(bound, name))
        {
            Some((position, _)) => self.binding(position),
            None if name.ends_with("PWD") => Values::unknown(),
            None => self
                .env
                .get(name)
                .map_or_else(Values::unknown, Values::only),
        }
    }

    fn binding(&mut self, position: usize) -> Values {
        if let Some(values) = self.bound.get(&position) {
            return values.clone();
        }
        let Binding { source, site, .. } = &self.bindings[position];
        let values = self.source(source, site);
        // An empty variable has one value, and an empty list has none.
        let values = if *values.texts == [""] {
            values
        } else {
            values.lines()
        };
        self.bound.insert(position, values.clone());
        values
    }

    fn source(&mut self, source: &Source, site: &Site) -> Values {
        if self.depth == MAX_DEPTH {
            return Values::unknown();
        }
        self.depth += 1;
        let values = match source {
            Source::Unknown => Values::unknown(),
            Source::Words(words) => self.words(words, site),
            Source::Folder(target) => self.folders(target, site),
            Source::FolderHereOrAt(earlier) => self
                .variable("PWD", site)
                .or(&self.variable("PWD", earlier)),
            Source::Output(position) => self.output_at(*position),
            Source::Printed(command) => self.output(command),
        };
        self.depth -= 1;
        values
    }

    fn words(&mut self, words: &[Word], site: &Site) -> Values {
        let mut texts = Vec::new();
        let mut is_certain = true;
        for word in words.iter().flat_map(without_braces) {
            if word.kind == WordKind::Literal && !self.is_open(&word, site) {
                texts.push(word.text);
                continue;
            }
            let values = self.arguments(&word, site);
            texts.extend_from_slice(&values.texts);
            is_certain &= values.is_certain;
        }
        Values::new(texts, is_certain)
    }

    fn folders(&mut self, target: &Word, site: &Site) -> Values {
        let targets = self.substitute(target, site);
        let is_relative = targets.texts.iter().any(|text| !Path::new(text).has_root());
        let starts = if is_relative {
            self.variable("PWD", site)
        } else {
            Values::only("")
        };
        let mut folders = Vec::new();
        for start in starts.texts.iter().map(Path::new) {
            for name in targets
                .texts
                .iter()
                .flat_map(|text| matches(text, Some(start)))
            {
                if !self.may_spend(start.as_os_str().len() + name.len()) {
                    return Values::unknown();
                }
                let folder = Word::literal(name).path_from(Some(start));
                folders.extend(
                    folder.map(|folder| follow_links(&folder).to_string_lossy().into_owned()),
                );
            }
        }
        folders.sort();
        folders.dedup();
        Values::new(folders, starts.is_certain && targets.is_certain)
    }

    fn output_at(&mut self, position: usize) -> Values {
        if let Some(output) = self.outputs.get(&position) {
            return output.clone();
        }
        let output = self.output(&self.commands[position]);
        self.outputs.insert(position, output.clone());
        output
    }

    /// Returns all that a command prints, or else the names that it might print.
    fn output(&mut self, command: &Command) -> Values {
        let site = command.site();
        let Some(directory) = self.only_directory(&site) else {
            return Values::unknown();
        };
        match command.program() {
            Some("pwd") => return Values::only(directory.to_string_lossy()),
            // Its name makes no difference, since nothing is in it yet.
            Some("mktemp") => {
                let folder = self
                    .env
                    .get("TMPDIR")
                    .map_or_else(std::env::temp_dir, PathBuf::from);
                return Values::only(folder.join("tmp.XXXXXXXXXX").to_string_lossy());
            }
            _ => {}
        }
        let mut plain = Command {
            directory: Some(directory),
            words: Vec::new(),
            ..command.clone()
        };
        let mut is_known = true;
        let mut is_certain = true;
        for word in &command.words {
            let values = self.words(std::slice::from_ref(word), &site);
            is_known &= !values.is_unknown();
            is_certain &= values.is_certain;
            plain.words.extend(values.texts.iter().map(Word::literal));
        }
        let is_fed = command.is_piped_into || command.stdin.is_some();
        let input = command
            .input
            .as_ref()
            .filter(|_| is_fed)
            .map(|input| self.source(input, &site));
        is_certain &= input.as_ref().is_none_or(|input| input.is_certain);
        let input_text = input.as_ref().map(|input| input.texts.join("\n"));
        if is_known && let Some(printed) = (self.rehearse)(&plain, input_text.as_deref()) {
            let texts = if printed.is_empty() {
                Vec::new()
            } else {
                vec![printed]
            };
            return Values::new(texts, is_certain);
        }
        // A filter may pass on any name that it gets, and a search may find anything in its
        // folders.
        Values::new(
            input.map_or_else(|| searched(&plain), |input| input.texts.to_vec()),
            false,
        )
    }
}

fn is_variable(name: &Name, wanted: &str) -> bool {
    matches!(name, Name::Variable(name) if name == wanted)
}

/// Splits a variable's name from the start of a text.
fn split_name(text: &str) -> (&str, &str) {
    if text.starts_with(|first: char| first == '@' || first.is_ascii_digit()) {
        return text.split_at(1);
    }
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    text.split_at(
        text.find(|letter| !is_in_name(letter))
            .unwrap_or(text.len()),
    )
}

/// Returns the words that braces such as those of `a/{b,c}` make.
fn without_braces(word: &Word) -> Vec<Word> {
    let mut words = Vec::new();
    let mut pending = vec![word.clone()];
    while let Some(next) = pending.pop() {
        let may_split = next.kind == WordKind::Unresolved
            && next.quoting != Quoting::All
            && !next.text.contains("$(");
        match braced_list(&next.text).filter(|_| may_split) {
            Some(_) if words.len() + pending.len() > MAX_BRACE_WORDS => return vec![word.clone()],
            Some((before, list, after)) => {
                let items = list
                    .split(',')
                    .take(MAX_BRACE_WORDS + 1)
                    .collect::<Vec<_>>()
                    .into_iter()
                    .rev();
                pending.extend(items.map(|item| next.with_text(&format!("{before}{item}{after}"))));
            }
            None => words.push(next),
        }
    }
    words
}

/// Returns an innermost `{a,b}` without its braces, between the texts before and after it.
fn braced_list(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(start, _)| {
        let before = &text[..start];
        let rest = &text[start + 1..];
        let end = rest.find(['{', '}'])?;
        let after = rest[end..].strip_prefix('}')?;
        (!before.ends_with('$') && rest[..end].contains(',')).then_some((
            before,
            &rest[..end],
            after,
        ))
    })
}

/// Returns the names that a glob stands for, as the shell writes them. With no match, that is the
/// glob itself.
fn matches(text: &str, directory: Option<&Path>) -> Vec<String> {
    let mut paths = Vec::new();
    if text.contains(WILDCARDS) {
        let there = Command {
            directory: directory.map(Into::into),
            ..Command::default()
        };
        paths = there
            .expand(&[&Word::new(text, WordKind::Glob)])
            .unwrap_or_default();
    }
    if paths.is_empty() {
        return vec![text.into()];
    }
    let base = directory.filter(|_| !Path::new(text).has_root());
    let ending = if text.ends_with('/') { "/" } else { "" };
    let as_written = |path: &PathBuf| {
        let name = base
            .and_then(|base| path.strip_prefix(base).ok())
            .unwrap_or(path);
        format!("{}{ending}", name.display())
    };
    paths.iter().map(as_written).collect()
}

/// Returns the files and folders that a search looks in. Any other command has none.
fn searched(command: &Command) -> Vec<String> {
    if !command
        .program()
        .is_some_and(|program| SEARCHERS.contains(&program))
    {
        return Vec::new();
    }
    let exists = |word: &&Word| {
        word.path_from(command.directory.as_deref())
            .is_some_and(|path| path.exists())
    };
    let arguments = command.arguments();
    let operands = options::operands(arguments, SEARCH_VALUES);
    let mut places: Vec<_> = operands.iter().copied().filter(exists).collect();
    // An earlier part of the script may be about to make the folder.
    if places.is_empty() && command.program() == Some("find") {
        let is_start = |word: &&Word| !word.is_option() && word.text != "(" && word.text != "!";
        places.extend(arguments.iter().take_while(is_start));
    } else if places.is_empty() {
        places.extend(operands.iter().skip(1));
    }
    if places.is_empty() {
        vec![".".into()]
    } else {
        places.iter().map(|word| word.text.clone()).collect()
    }
}
