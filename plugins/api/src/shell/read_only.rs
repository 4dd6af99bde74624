//! Commands that are known to leave files as they are.

use super::{Command, Script};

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

impl Script {
    pub fn is_read_only(&self) -> bool {
        self.hidden.is_none()
            && self
                .redirections
                .iter()
                .all(|it| !it.writes || it.is_to_stream())
            && (self.only_inspects || self.commands.iter().all(Command::is_read_only))
    }
}

impl Command {
    pub fn is_read_only(&self) -> bool {
        let has = |starts: &[&str]| {
            self.arguments()
                .iter()
                .any(|it| starts.iter().any(|start| it.text.starts_with(start)))
        };
        match self.program() {
            _ if self.transparent || self.words.is_empty() => true,
            Some("git") => {
                self.subcommand()
                    .first()
                    .is_some_and(|it| GIT.contains(&&*it.text))
                    && !has(&["--output", "--open-files", "-O", "--config-env"])
                    && !self
                        .arguments()
                        .iter()
                        .rev()
                        .skip(self.subcommand().len())
                        .any(|it| it.text == "-c")
            }
            Some("find") => !has(&["-delete", "-fprint", "-fls"]),
            Some("sort") => {
                let is_output =
                    |it: &str| it.starts_with('-') && !it.starts_with("--") && it.contains('o');
                !has(&["--o", "--compress"])
                    && !self.arguments().iter().any(|it| is_output(&it.text))
            }
            Some("rg") => !has(&["--pre"]),
            program => program.is_some_and(|program| PROGRAMS.contains(&program)),
        }
    }
}
