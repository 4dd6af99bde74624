//! The files that a command comes across as it walks through folders, as `grep -r` and `tar` do.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use wstack_api::shell::{Command, Word, options};
use wstack_api::{Context, Error, Result, follow_links};

use super::{denial, existing_paths};

const MAX_ENTRIES: usize = 500_000;
/// The options of `grep` and `rg` whose value is the next word, and the letters of the short ones.
const GREP_VALUES: &str =
    "-e -f -m -A -B -C -d -D --regexp --file --include --exclude --exclude-dir --max-count";
const GREP_VALUE_LETTERS: &str = "efmABCdD";
const RG_VALUES: &str = "-e -f -m -A -B -C -d -g -t -T -r -j -M -E --regexp --file --glob --iglob --type \
    --type-not --replace --max-count --max-depth --context --color --sort";
const RG_VALUE_LETTERS: &str = "efmABCdgtTrjME";

#[derive(Default)]
pub struct Sweep {
    roots: Vec<PathBuf>,
    /// As `rg -g` takes them: if any has no `!`, only files that match one are read.
    globs: Vec<String>,
    /// As `rg -t` takes them.
    types: Vec<String>,
    skips_hidden: bool,
    skips_ignored: bool,
    follows_links: bool,
    /// Only a root that is a file counts.
    stays_out_of_folders: bool,
    /// The files keep their names, so a rule about a bare name goes on holding.
    only_relocates: bool,
}

impl Sweep {
    pub fn of(command: &Command) -> Option<Self> {
        let arguments = command.arguments();
        let operands = |taking_values: &[&str]| -> Vec<Word> {
            options::operands(arguments, taking_values)
                .into_iter()
                .cloned()
                .collect()
        };
        let sources = |taking_values: &[&str]| {
            let mut operands = operands(taking_values);
            operands.pop();
            existing_paths(command, &operands)
        };
        let excluding = |names: &[&str], roots| Self {
            roots,
            globs: excluded(arguments, names),
            ..Self::default()
        };
        Some(match command.program()? {
            "grep" | "egrep" | "fgrep" => Self::of_grep(command),
            "rg" | "ag" | "ack" => Self::of_ripgrep(command),
            "diff" if !has_flag(command, "xUC", "q", &["--brief"]) => excluding(
                &["-x", "--exclude"],
                existing_paths(command, &operands(&["-x", "--exclude"])),
            ),
            "cp" | "mv" => Self {
                roots: sources(&[]),
                only_relocates: true,
                ..Self::default()
            },
            "rsync" | "scp" => excluding(&["--exclude"], sources(&["--exclude", "-e", "-i"])),
            "zip" => excluding(
                &["-x", "--exclude"],
                existing_paths(command, &operands(&["-x", "--exclude"])),
            ),
            "tar" if creates_archive(command) => {
                let mut there = command.clone();
                if let Some(folder) = options::value_of(arguments, &["-C", "--directory"]) {
                    there.directory = folder.path_from(command.directory.as_deref());
                }
                let members = operands(&["-C", "--directory", "--exclude", "-f"]);
                excluding(&["--exclude"], existing_paths(&there, &members))
            }
            _ => return None,
        })
    }

    /// For `git diff --no-index`.
    pub fn of_everything_in(roots: Vec<PathBuf>) -> Self {
        Self {
            roots,
            ..Self::default()
        }
    }

    /// What `find` may hand to another command. Of its tests, only names narrow that.
    pub fn of_find(command: &Command) -> Option<Self> {
        if command.program() != Some("find") {
            return None;
        }
        let arguments = command.arguments();
        let mut starts: Vec<_> = arguments
            .iter()
            .take_while(|word| !word.text.starts_with(['-', '(', '!']))
            .cloned()
            .collect();
        if starts.is_empty() {
            starts.push(Word::literal("."));
        }
        let mut globs = Vec::new();
        for (index, pair) in arguments
            .windows(2)
            .enumerate()
            .filter(|(_, pair)| pair[0].text == "-name")
        {
            let is_negated = index > 0 && ["!", "-not"].contains(&&*arguments[index - 1].text);
            globs.push(format!(
                "{}{}",
                if is_negated { "!" } else { "" },
                pair[1].text
            ));
        }
        if arguments.iter().any(|word| word.text == "-prune") {
            globs.clear();
        }
        Some(Self {
            roots: existing_paths(command, &starts),
            globs,
            ..Self::default()
        })
    }

    fn of_grep(command: &Command) -> Self {
        let arguments = command.arguments();
        let has =
            |letters: &str, long: &[&str]| has_flag(command, GREP_VALUE_LETTERS, letters, long);
        let recurses = has(
            "rR",
            &[
                "--recursive",
                "--dereference-recursive",
                "--directories=recurse",
            ],
        ) || values(arguments, &["-d"]).any(|action| action == "recurse");
        let mut globs: Vec<_> = values(arguments, &["--include"]).collect();
        globs.extend(excluded(arguments, &["--exclude"]));
        globs.extend(
            values(arguments, &["--exclude-dir"])
                .map(|name| format!("!{}/", name.trim_end_matches('/'))),
        );
        Self {
            roots: searched(command, GREP_VALUES, has("ef", &["--regexp", "--file"])),
            globs,
            follows_links: has("R", &["--dereference-recursive"]),
            stays_out_of_folders: !recurses || prints_only_names(command),
            ..Self::default()
        }
    }

    fn of_ripgrep(command: &Command) -> Self {
        let arguments = command.arguments();
        let has = |letters: &str, long: &[&str]| has_flag(command, RG_VALUE_LETTERS, letters, long);
        let unrestricted = short_flags(command, RG_VALUE_LETTERS)
            .filter(|letter| *letter == 'u')
            .count();
        let is_ripgrep = command.program() == Some("rg");
        Self {
            roots: searched(
                command,
                RG_VALUES,
                has("ef", &["--regexp", "--file=", "--files"]),
            ),
            globs: values(arguments, &["-g", "--glob", "--iglob"]).collect(),
            types: values(arguments, &["-t", "--type"]).collect(),
            skips_hidden: is_ripgrep && unrestricted < 2 && !has(".", &["--hidden"]),
            skips_ignored: is_ripgrep
                && unrestricted == 0
                && !has("", &["--no-ignore", "--unrestricted"]),
            follows_links: has("L", &["--follow"]),
            stays_out_of_folders: prints_only_names(command),
            ..Self::default()
        }
    }

    /// Fails at the first file that a rule denies reading.
    pub fn check(&self, program: &str, cx: &Context) -> Result<()> {
        for root in &self.roots {
            if !root.is_dir() {
                super::check(program, root, cx)?;
            } else if !self.stays_out_of_folders {
                self.check_folder(program, &follow_links(root), cx)?;
            }
        }
        Ok(())
    }

    fn check_folder(&self, program: &str, root: &Path, cx: &Context) -> Result<()> {
        for (count, entry) in self.walker(root).build().flatten().enumerate() {
            if count == MAX_ENTRIES || cx.cancellation().is_cancelled() {
                return Err(Error::denied(format!(
                    "cannot check `{program}` against the deny rules: it would visit over {MAX_ENTRIES} files"
                ))
                .hint("name a smaller folder"));
            }
            if !entry.file_type().is_some_and(|kind| kind.is_file()) {
                continue;
            }
            let path = entry.path();
            let target = self.follows_links.then(|| follow_links(path));
            let rule = cx
                .rule_against_reading(path)
                .or_else(|| cx.rule_against_reading(&target?));
            let Some(rule) = rule else { continue };
            let relocated = cx
                .workspace()
                .root
                .join("elsewhere")
                .join(path.strip_prefix(root).unwrap_or(path));
            if !self.only_relocates || cx.rule_against_reading(&relocated).is_none() {
                return Err(denial(&rule, program, path, cx).hint(
                    "name other folders, or exclude that file; the tool `grep` skips denied files by itself",
                ));
            }
        }
        Ok(())
    }

    /// A glob or a type that cannot be understood narrows nothing.
    fn walker(&self, root: &Path) -> WalkBuilder {
        let mut walker = WalkBuilder::new(root);
        walker
            .standard_filters(self.skips_ignored)
            .hidden(self.skips_hidden)
            .follow_links(self.follows_links);
        let mut overrides = OverrideBuilder::new(root);
        let is_understood = self.globs.iter().all(|glob| {
            !glob.contains('$')
                && wstack_text::glob::builder(glob).is_ok()
                && overrides.add(glob).is_ok()
        });
        if is_understood && let Ok(overrides) = overrides.build() {
            walker.overrides(overrides);
        }
        if !self.types.is_empty() {
            let mut types = TypesBuilder::new();
            types.add_defaults();
            for name in &self.types {
                types.select(name);
            }
            if let Ok(types) = types.build() {
                walker.types(types);
            }
        }
        walker
    }
}

/// Whether a search prints no line of the files, but only their names, counts, or nothing.
pub fn prints_only_names(command: &Command) -> bool {
    let long = ["--files-with", "--count", "--quiet"];
    match command.program() {
        Some("grep" | "egrep" | "fgrep") => has_flag(command, GREP_VALUE_LETTERS, "lLcq", &long),
        Some("rg") => has_flag(
            command,
            RG_VALUE_LETTERS,
            "lcq",
            &["--files", "--count", "--quiet"],
        ),
        _ => false,
    }
}

/// Where a search looks, with the files that it takes its patterns from.
fn searched(command: &Command, taking_values: &str, has_pattern_option: bool) -> Vec<PathBuf> {
    let taking_values: Vec<_> = taking_values.split_whitespace().collect();
    let operands = options::operands(command.arguments(), &taking_values);
    let mut places: Vec<_> = operands
        .into_iter()
        .skip(usize::from(!has_pattern_option))
        .cloned()
        .collect();
    // With no operand `rg` reads a pipe, if it has one.
    let is_fed = command.is_piped_into && command.program() == Some("rg");
    if places.is_empty() && !is_fed {
        places.push(Word::literal("."));
    }
    places.extend(options::value_of(command.arguments(), &["-f", "--file"]));
    existing_paths(command, &places)
}

fn creates_archive(tar: &Command) -> bool {
    let old_style = tar.arguments().first().filter(|first| !first.is_option());
    has_flag(tar, "fC", "cru", &["--create"])
        || old_style.is_some_and(|letters| letters.text.contains(['c', 'r', 'u']))
}

/// Whether one of these short options is given, or a long one that starts with one of these texts.
fn has_flag(command: &Command, value_letters: &str, letters: &str, long: &[&str]) -> bool {
    short_flags(command, value_letters).any(|letter| letters.contains(letter))
        || command
            .arguments()
            .iter()
            .any(|word| long.iter().any(|start| word.text.starts_with(start)))
}

/// The letters of the short options. What follows one of `value_letters` in the same word is its
/// value.
fn short_flags<'a>(
    command: &'a Command,
    value_letters: &'a str,
) -> impl Iterator<Item = char> + 'a {
    let words = command
        .arguments()
        .iter()
        .take_while(|word| word.text != "--");
    let short = words.filter(|word| word.is_option() && !word.text.starts_with("--"));
    short.flat_map(move |word| {
        let end = word
            .text
            .find(|letter| value_letters.contains(letter))
            .map_or(word.text.len(), |at| at + 1);
        word.text[1..end].chars()
    })
}

/// Every value of an option that is written as `--name value` or `--name=value`.
fn values<'a>(arguments: &'a [Word], names: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    (0..arguments.len()).filter_map(move |index| {
        let name = arguments[index].text.split('=').next()?;
        names
            .contains(&name)
            .then(|| options::value_of(&arguments[index..], names))?
            .map(|value| value.text)
    })
}

fn excluded(arguments: &[Word], names: &[&str]) -> Vec<String> {
    values(arguments, names)
        .map(|glob| format!("!{}", glob.trim_start_matches("./")))
        .collect()
}
