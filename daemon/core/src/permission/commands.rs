//! Command patterns. Allowing is strict and denying is generous, so that doubt never means "run".

use wstack_api::shell::{Command, Word, WordKind};

/// Programs for which "always" covers any arguments.
pub(super) const PLAIN_PROGRAMS: &[&str] = &[
    "ls", "cat", "head", "tail", "wc", "grep", "echo", "pwd", "which", "diff", "mkdir", "touch",
    "true", "sleep",
];
/// Further programs that start no command which is among their arguments.
const NO_WRAPPERS: &[&str] = &["printf", "test", "date", "pytest", "tsc", "mypy"];
/// Programs whose first argument names what they do.
const WITH_SUBCOMMANDS: &[&str] = &[
    "git", "cargo", "go", "npm", "pnpm", "yarn", "bun", "npx", "uv", "pip", "make", "just",
    "docker", "ruff",
];

/// Programs that are given another command's name in order to look it up.
const LOOKING_UP: &[&str] = &[
    "man", "tldr", "help", "info", "type", "command", "rg", "pgrep",
];
/// How many mentions of a denied program are tried in one command's arguments.
const MAX_INNER_STARTS: usize = 8;

/// As a pattern's last word, this says that an allowed command has no further words.
pub(super) const END: &str = "$";

/// The words that a command starts with. `*` in a word stands for any text.
#[derive(Debug)]
pub(super) struct CommandPattern {
    whole: String,
    words: Vec<String>,
    /// Whether the pattern ends in [`END`]. A deny rule pays no heed to that.
    is_closed: bool,
}

impl CommandPattern {
    pub fn parse(pattern: &str) -> Option<Self> {
        let closed = pattern
            .strip_suffix(END)
            .and_then(|rest| rest.strip_suffix(' '));
        if let Some(whole) = closed {
            return Some(Self {
                whole: whole.into(),
                words: shlex::split(whole)?,
                is_closed: true,
            });
        }
        let mut words = shlex::split(pattern.strip_suffix(":*").unwrap_or(pattern))?;
        words.pop_if(|last| last == "*");
        Some(Self {
            whole: pattern.into(),
            words,
            is_closed: false,
        })
    }

    /// Whether an allow rule with this pattern covers the command.
    pub fn allows(&self, command: &Command) -> bool {
        self.starts(command) && (!self.is_closed || self.ends(command))
    }

    /// Whether the command has no more words than the pattern. A `*` must not stand for a glob,
    /// which may become several.
    fn ends(&self, command: &Command) -> bool {
        let given = command.assignments.iter().chain(&command.words);
        let is_one_word = |(word, pattern): (&Word, &String)| {
            word.kind == WordKind::Literal
                || word.text == pattern.replace("[*]", "*") && pattern != "*"
        };
        given.clone().count() == self.words.len() && given.zip(&self.words).all(is_one_word)
    }

    /// Whether the command fits word for word from the start, so that neither `X=1 git status` nor
    /// `git -c … status` passes for `git status`.
    fn starts(&self, command: &Command) -> bool {
        let mut given = command.assignments.iter().chain(&command.words);
        // A rule for `A=1` alone says nothing about `A=1 anything`.
        let reaches_program =
            self.words.len() > command.assignments.len() || command.words.is_empty();
        (reaches_program || self.words.is_empty())
            && self.words.iter().all(|pattern| {
                given
                    .next()
                    .is_some_and(|word| wildcard_match(pattern, &word.text))
            })
    }

    /// Whether the command fits in any of the ways that a deny rule is read.
    pub fn denies(&self, command: &Command) -> bool {
        let texts: Vec<_> = command
            .words
            .iter()
            .map(|word| word.text.as_str())
            .collect();
        wildcard_match(&self.whole, &texts.join(" "))
            || self.starts(command)
            || self.fits(command, |_, _| false)
            || self.is_among_arguments_of(command)
    }

    /// Whether a program that may be a wrapper is handed the command, as in `retry 3 git push`. A
    /// pattern of one word is not looked for, since `apt install curl` does not run `curl`.
    fn is_among_arguments_of(&self, command: &Command) -> bool {
        let [program, _, ..] = &self.words[..] else {
            return false;
        };
        let outer = command.program().unwrap_or_default();
        let is_no_wrapper = [PLAIN_PROGRAMS, NO_WRAPPERS, WITH_SUBCOMMANDS, LOOKING_UP]
            .iter()
            .any(|list| list.contains(&outer));
        if command.transparent || is_no_wrapper {
            return false;
        }
        let arguments = command.arguments();
        let starts = (0..arguments.len())
            .filter(|at| arguments[*at].text.rsplit('/').next() == Some(program));
        starts.take(MAX_INNER_STARTS).any(|start| {
            let mut inner = Command::default();
            inner.words = arguments[start..].to_vec();
            self.fits(&inner, |_, _| false)
        })
    }

    /// Whether the command would be denied for some value of its unresolved words.
    pub fn might_deny(&self, command: &Command) -> bool {
        self.fits(command, |word, wanted| match word.kind {
            WordKind::Literal => false,
            WordKind::Glob => {
                wanted.starts_with(word.text.split(['*', '?', '[']).next().unwrap_or_default())
                    && wanted.contains('/') == word.text.contains('/')
            }
            _ => true,
        })
    }

    /// Whether the command has the pattern's program, options and operands. Options may stand
    /// anywhere; its other words must be the first operands.
    fn fits(&self, command: &Command, could_become: fn(&Word, &str) -> bool) -> bool {
        let Some((program, arguments)) = self.words.split_first() else {
            return true;
        };
        let mut operands = command.subcommand().iter().filter(|word| !word.is_option());
        let is_option = |text: &str| text.len() > 1 && text.starts_with('-');
        // A rule may name `gradlew.bat` with its ending.
        let file = command
            .words
            .first()
            .and_then(Word::value)
            .and_then(|path| path.rsplit('/').next());
        let mut names = command.program().into_iter().chain(file);
        if !names.any(|name| wildcard_match(program, name)) {
            return false;
        }
        arguments.iter().all(|pattern| {
            if is_option(pattern) {
                return has_option(command, pattern);
            }
            operands.next().is_some_and(|word| {
                could_become(word, pattern) || wildcard_match(pattern, &word.text)
            })
        })
    }
}

/// Whether the command has an option. `-rf` is also there in `-fr` and in `-r -f`.
fn has_option(command: &Command, pattern: &str) -> bool {
    let options = || {
        command
            .arguments()
            .iter()
            .filter(|word| word.is_option())
            .map(|word| word.text.as_str())
    };
    let has_letter =
        |letter| options().any(|option| !option.starts_with("--") && option.contains(letter));
    let is_named =
        |option: &str| wildcard_match(pattern, option) || option.split('=').next() == Some(pattern);
    if options().any(is_named) {
        return true;
    }
    let mut letters = pattern.trim_end_matches('*').chars().skip(1);
    !pattern.starts_with("--") && letters.all(has_letter)
}

/// Whether a text fits a pattern, in which `*` stands for any text and `[*]` for a star.
pub fn wildcard_match(pattern: &str, text: &str) -> bool {
    if !pattern.contains('*') {
        return pattern == text;
    }
    let pattern = pattern.replace("[*]", "\0");
    let mut pieces = pattern.split('*').map(|piece| piece.replace('\0', "*"));
    let first = pieces.next().unwrap_or_default();
    let Some(last) = pieces.next_back() else {
        return first == text;
    };
    let Some(middle) = text
        .strip_prefix(&first)
        .and_then(|rest| rest.strip_suffix(&last))
    else {
        return false;
    };
    pieces
        .try_fold(middle, |rest, piece| Some(rest.split_once(&piece)?.1))
        .is_some()
}
