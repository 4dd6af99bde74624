//! The examples under each command's help. A test parses every one.

/// Each command's name with its examples. The empty name stands for `wstack` itself.
const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "wstack",
            "wstack --continue",
            "wstack run \"fix the failing test\"",
            "wstack task parser \"accept trailing commas\"",
            "wstack status",
            "wstack top",
            "wstack doctor",
        ],
    ),
    (
        "chat",
        &[
            "wstack chat --mode plan \"how would we add caching?\"",
            "wstack chat --worktree --name search",
        ],
    ),
    (
        "run",
        &[
            "wstack run --auto \"fix the failing test\"",
            "wstack run --continue \"now add a test\"",
            "wstack run --detach --name docs --max-cost 2 \"document the parser\"",
        ],
    ),
    (
        "task",
        &[
            "wstack task parser --verify 'cargo test' \"accept trailing commas\"",
            "wstack task docs --after parser --land \"document trailing commas\"",
            "wstack task --from TODO.md --dry-run",
            "wstack task --backlog todo-3 todo-7 --max-cost 2",
        ],
    ),
    ("status", &["wstack status", "wstack status --all --json"]),
    ("diff", &["wstack diff parser", "wstack diff parser --stat"]),
    (
        "tell",
        &["wstack tell parser \"add a test for the empty list\""],
    ),
    (
        "land",
        &[
            "wstack land parser docs",
            "wstack land --ready --squash --verify 'cargo test'",
        ],
    ),
    ("drop", &["wstack drop parser"]),
    ("wait", &["wstack wait parser docs"]),
    (
        "attach",
        &["wstack attach docs", "wstack attach 3f2a --json"],
    ),
    (
        "undo",
        &["wstack undo docs --dry-run", "wstack undo docs README.md"],
    ),
    ("redo", &["wstack redo docs"]),
    (
        "forward",
        &["wstack forward docs 3000", "wstack forward docs 3000:8080"],
    ),
    ("approve", &["wstack approve docs --always"]),
    (
        "deny",
        &["wstack deny docs --reason \"use the existing helper\""],
    ),
    (
        "sessions",
        &["wstack sessions list --all", "wstack sessions show docs"],
    ),
    (
        "mail",
        &[
            "wstack mail send --to docs --type ask \"is the parser done?\"",
            "wstack mail list --unread",
        ],
    ),
    (
        "lease",
        &["wstack lease claim 'src/parser/**' --session docs"],
    ),
    (
        "cron",
        &[
            "wstack cron add triage --at '0 9 * * 1-5' \"summarise the new issues\"",
            "wstack cron runs triage",
            "wstack cron edit triage --every 1d --max-cost 2",
            "wstack cron pause triage",
        ],
    ),
    (
        "watch",
        &[
            "wstack watch add 'docs/**/*.md' --auto \"fix broken links\"",
            "wstack watch edit watch-1 --glob '**/*.md'",
        ],
    ),
    (
        "tool",
        &["wstack tool call grep --input '{\"pattern\": \"TODO\"}'"],
    ),
    (
        "plugins",
        &[
            "wstack plugins enable format-on-save --project",
            "wstack plugins info path-guard",
            "wstack plugins new audit-log",
            "wstack plugins add --link audit-log",
        ],
    ),
    (
        "permissions",
        &[
            "wstack permissions allow 'bash(cargo test)'",
            "wstack permissions deny 'read(.env)'",
        ],
    ),
    ("auth", &["wstack auth set anthropic"]),
    ("models", &["wstack models sonnet"]),
    ("cost", &["wstack cost --all --days 7"]),
    (
        "config",
        &[
            "wstack config set spending.perDay 20",
            "wstack config get model",
        ],
    ),
    (
        "daemon",
        &["wstack daemon status --json", "wstack daemon logs -n 100"],
    ),
    (
        "completions",
        &[
            "wstack completions bash > ~/.local/share/bash-completion/completions/wstack",
            "wstack completions zsh > ~/.zfunc/_wstack",
            "wstack completions fish > ~/.config/fish/completions/wstack.fish",
        ],
    ),
    ("acp", &["wstack acp", "wstack acp --auto --max-cost 2"]),
    (
        "mcp",
        &["wstack mcp serve", "wstack mcp serve --name reviewer"],
    ),
    ("man", &["wstack man --to ~/.local/share/man/man1"]),
];

/// Returns the command line with the examples under its help and its commands'.
pub fn added_to(root: clap::Command) -> clap::Command {
    with_examples(root, "").mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        with_examples(command, &name)
    })
}

fn with_examples(command: clap::Command, name: &str) -> clap::Command {
    match EXAMPLES.iter().find(|(known, _)| *known == name) {
        Some((_, lines)) => command.after_help(format!("Examples:\n  {}", lines.join("\n  "))),
        None => command,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_example_is_a_valid_use_of_its_command() {
        for (name, lines) in super::EXAMPLES {
            for line in *lines {
                let words = shlex::split(line.split(" > ").next().unwrap()).unwrap();
                let parsed = crate::commands::definition().try_get_matches_from(words);
                let parsed = parsed.unwrap_or_else(|error| panic!("{line}: {error}"));
                assert!(
                    name.is_empty() || parsed.subcommand_name() == Some(name),
                    "{line}"
                );
            }
        }
    }
}
