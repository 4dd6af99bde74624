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
    if may_be_another_program(command) {
        return false;
    }
    match command.program() {
        Some("git") => {
            let verb = command.subcommand().first();
            let sets_config = command
                .leading_options()
                .iter()
                .any(|word| word.text == "-c");
            verb.is_some_and(|verb| GIT.contains(&&*verb.text))
                && !has(&[
                    "--output",
                    "--open-files",
                    "-O",
                    "--config-env",
                    "--ext-diff",
                ])
                && !sets_config
        }
        Some("find") => !has(&["-delete", "-fprint", "-fls"]),
        Some("sort") => {
            let names_output = |Word { text, .. }: &Word| {
                text.starts_with('-') && !text.starts_with("--") && text.contains('o')
            };
            !has(&["--o", "--compress"]) && !arguments.iter().any(names_output)
        }
        Some("rg") => !has(&["--pre", "--hostname-bin"]),
        program => program.is_some_and(|program| PROGRAMS.contains(&program)),
    }
}

/// Returns whether a path such as `./ls`, or a variable such as `PATH`, decides what really runs.
fn may_be_another_program(command: &Command) -> bool {
    let name = command.words.first().map_or("", |word| &word.text);
    let folder = name.rsplit_once('/').map(|(folder, _)| folder);
    let chooses_code = |word: &Word| {
        let starts = ["PATH=", "LD_", "DYLD_", "GIT_"];
        starts.iter().any(|start| word.text.starts_with(start)) && word.text != "GIT_PAGER=cat"
    };
    !matches!(folder, None | Some("/bin" | "/usr/bin"))
        || command.assignments.iter().any(chooses_code)
}
