//! Which options take a value, so that the value is not mistaken for an operand.

use super::Word;

/// The options before a program's subcommand or operands whose value is the next word.
pub(super) fn taking_values(program: &str) -> &'static [&'static str] {
    match program {
        "git" => &[
            "-C",
            "-c",
            "--git-dir",
            "--work-tree",
            "--namespace",
            "--config-env",
        ],
        "cargo" => &["-C", "-Z", "--config", "--color"],
        "npm" => &["--prefix", "-w", "--workspace", "--registry", "--loglevel"],
        "pnpm" => &["-C", "--dir", "-F", "--filter"],
        "yarn" | "bun" => &["--cwd"],
        "uv" => &["--directory", "--project", "--cache-dir"],
        "go" | "make" => &["-C", "-f"],
        "docker" | "podman" => &[
            "-H",
            "--host",
            "-c",
            "--context",
            "--config",
            "-l",
            "--log-level",
        ],
        "kubectl" | "helm" => &[
            "-n",
            "--namespace",
            "--context",
            "--kube-context",
            "--kubeconfig",
        ],
        "aws" => &["--profile", "--region", "--endpoint-url", "--output"],
        "gh" => &["-R", "--repo"],
        "sudo" | "doas" => &[
            "-u", "--user", "-g", "--group", "-h", "-p", "-C", "-D", "--chdir", "-R", "-T", "-U",
        ],
        "env" => &["-u", "--unset", "-C", "--chdir"],
        "timeout" => &["-s", "--signal", "-k", "--kill-after"],
        "nice" => &["-n", "--adjustment"],
        "ionice" => &["-c", "-n"],
        "stdbuf" => &["-i", "-o", "-e"],
        "exec" => &["-a"],
        "time" => &["-f", "--format", "-o", "--output"],
        "xargs" => &[
            "-a",
            "-d",
            "-E",
            "-I",
            "-L",
            "-n",
            "-P",
            "-s",
            "--max-args",
            "--max-procs",
            "--delimiter",
        ],
        "sh" | "bash" | "zsh" | "dash" | "ksh" => &["-o", "-O", "-eo", "-euo", "-euxo", "--rcfile"],
        "sed" => &["-e", "--expression", "-f", "--file"],
        "perl" => &["-e", "-E", "-pe", "-ne"],
        "cp" | "mv" | "ln" | "install" => &["-t", "--target-directory", "-m", "-S"],
        "head" | "tail" => &["-n", "-c"],
        "truncate" => &["-s", "--size", "-r"],
        "touch" => &["-d", "-t", "-r"],
        _ => &[],
    }
}

/// Returns the words after the leading options.
pub fn skip<'a>(mut words: &'a [Word], taking_values: &[&str]) -> &'a [Word] {
    while let [first, rest @ ..] = words {
        if first.text == "--" {
            return rest;
        }
        // `+nightly` chooses a toolchain for cargo.
        if !first.is_option() && !first.text.starts_with('+') {
            break;
        }
        words = if taking_values.contains(&first.text.as_str()) {
            rest.get(1..).unwrap_or_default()
        } else {
            rest
        };
    }
    words
}

/// Returns the words that are neither options nor their values, wherever they stand.
pub fn operands<'a>(words: &'a [Word], taking_values: &[&str]) -> Vec<&'a Word> {
    let mut operands = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        match word.text.as_str() {
            "--" => operands.extend(words.by_ref()),
            option if taking_values.contains(&option) => _ = words.next(),
            _ if word.is_option() => {}
            _ => operands.push(word),
        }
    }
    operands
}

/// Returns the value of an option that is written as `-C x`, `--chdir x` or `--chdir=x`.
pub fn value_of(words: &[Word], names: &[&str]) -> Option<Word> {
    words
        .iter()
        .enumerate()
        .find_map(|(index, word)| match word.text.split_once('=') {
            Some((name, value)) if names.contains(&name) => Some(word.with_text(value)),
            _ => words
                .get(index + 1)
                .filter(|_| names.contains(&word.text.as_str()))
                .cloned(),
        })
}
