//! Commands that are known to leave files as they are.

use super::{Command, Word};

const PROGRAMS: &[&str] = &[
    "cd", "pwd", "ls", "cat", "head", "tail", "wc", "grep", "egrep", "fgrep", "echo", "printf",
    "true", "false", "test", "sleep", "which", "type", "stat", "du", "df", "diff", "cmp", "cut",
    "tr", "nl", "jq", "basename", "dirname", "realpath", "readlink", "date", "whoami", "id",
    "uname", "ps", "pgrep", "printenv", "seq",
];
const GIT: &[&str] = &[
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "grep",
    "rev-parse",
    "ls-files",
    "describe",
    "shortlog",
];

/// Returns whether this is a program that only reads, without any option that makes it write.
pub(super) fn is_known_reader(command: &Command) -> bool {
    let arguments = command.arguments();
    let has = |starts: &[&str]| {
        let matches = |word: &Word| starts.iter().any(|start| word.text.starts_with(start));
        arguments.iter().any(matches)
    };
    match command.program() {
        Some("git") => {
            let verb = command.subcommand().first();
            let sets_config = command
                .leading_options()
                .iter()
                .any(|word| word.text == "-c");
            verb.is_some_and(|verb| GIT.contains(&&*verb.text))
                && !has(&["--output", "--open-files", "-O", "--config-env"])
                && !sets_config
        }
        Some("find") => !has(&["-delete", "-fprint", "-fls"]),
        Some("sort") => {
            let names_output = |Word { text, .. }: &Word| {
                text.starts_with('-') && !text.starts_with("--") && text.contains('o')
            };
            !has(&["--o", "--compress"]) && !arguments.iter().any(names_output)
        }
        Some("rg") => !has(&["--pre"]),
        program => program.is_some_and(|program| PROGRAMS.contains(&program)),
    }
}
