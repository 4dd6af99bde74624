//! The pattern that "always" saves for a command.
//!
//! A pattern is left open only where no further words make the command destructive. Every other one
//! ends in `$`, since `git branch new` as a mere start would also cover `git branch new -D`.

use wstack_api::shell::Command;

use super::commands::{END, PLAIN_PROGRAMS};

/// Test runners, checkers and formatters, which do the same kind of work with any arguments.
const TOOLS: &str = "ava biome black clang-format eslint flake8 gofmt golangci-lint isort jest mocha \
    mypy phpunit prettier pylint pyright pytest rspec rubocop ruff rustfmt shellcheck tsc tsgo \
    unittest vitest";
/// Programs whose first operand names one of the project's own tasks.
const TASK_RUNNERS: &str = "gradle gradlew just make mvn mvnw rake";
/// The starts of commands that are followed by the program which they launch.
const LAUNCHERS: &str = "npx, bunx, bun x, npm exec, pnpm exec, yarn exec, uv run, poetry run, \
    bundle exec, python -m";
/// The starts of commands that stay of one kind, whatever follows them. `_` stands for a name,
/// which the pattern keeps.
const OPEN_ENDED: &str = "cargo add, cargo bench, cargo build, cargo check, cargo clippy, cargo doc, \
    cargo fmt, cargo metadata, cargo nextest, cargo run _, cargo test, cargo tree, \
    docker images, docker inspect, docker logs, docker ps, docker compose build, \
    docker compose logs, docker compose ps, dotnet build, dotnet test, git add, \
    git commit, git stash apply, git stash pop, git stash push, git status, \
    go build, go fmt, go get, go list, go mod tidy, go run _, go test, go vet, npm add, npm build, \
    npm ci, npm i, npm install, npm lint, npm ls, npm run _, npm test, pip install, pip list, \
    pip show, uv add, uv lock, uv pip install, uv sync";
/// Commands whose last word is a new name, for which any other may stand.
const NAMING: &str = "git branch, git checkout -b, git switch -c, git tag";
/// Options that make a rehearsal of a command. A pattern without them would cover the real thing.
const REHEARSING: [&str; 3] = ["--dry-run", "--dryrun", "--just-print"];

/// Returns the pattern that "always" saves: `cargo test` for `cargo test --lib`, but
/// `rm -r build $` for `rm -r build`.
pub(super) fn pattern_for(command: &Command) -> String {
    let words: Vec<_> = command.words.iter().map(|word| &*word.text).collect();
    let assignments = command.assignments.iter();
    let mut pattern: Vec<_> = assignments.map(|word| quoted(&word.text)).collect();
    let is_rehearsal = words.iter().any(|word| REHEARSING.contains(word));
    if let Some(length) = open_length(&words).filter(|_| !is_rehearsal) {
        pattern.extend(words[..length].iter().map(|word| quoted(word)));
        return pattern.join(" ");
    }
    pattern.extend(words.iter().map(|word| quoted(word)));
    if start_among(NAMING, &words).is_some_and(|length| length + 1 == words.len())
        && is_name(words[words.len() - 1])
    {
        pattern.pop();
        pattern.push("*".into());
    }
    pattern.push(END.into());
    pattern.join(" ")
}

/// Whether a command's input may be what says what it does, as with `python3 -`. No pattern sees
/// the input.
pub(super) fn depends_on_input(command: &Command) -> bool {
    let words: Vec<_> = command.words.iter().map(|word| &*word.text).collect();
    command.stdin.is_some() && open_length(&words).is_none()
}

/// Returns how many words say what kind of command this is, if the rest cannot change that.
fn open_length(words: &[&str]) -> Option<usize> {
    let launcher = start_among(LAUNCHERS, words).unwrap_or(0);
    let words = &words[launcher..];
    let program = family_of(words.first()?);
    let is_listed = |list: &str| list.split(' ').any(|name| name == program);
    let length = match words {
        _ if is_listed(TOOLS) || PLAIN_PROGRAMS.contains(&words[0]) => 1,
        // With `-n`, make only shows what it would do. A task without options stays closed, since a
        // further word would be a further task.
        [_, task, option, ..]
            if is_listed(TASK_RUNNERS)
                && is_name(task)
                && !is_name(option)
                && !words.contains(&"-n") =>
        {
            2
        }
        _ => start_among(OPEN_ENDED, words)?,
    };
    Some(launcher + length)
}

/// Returns the length of the entry of a list with which the words start.
fn start_among(list: &str, words: &[&str]) -> Option<usize> {
    let (program, arguments) = words.split_first()?;
    list.split(", ").find_map(|entry| {
        let wanted: Vec<_> = entry.split(' ').collect();
        let given = arguments.get(..wanted.len() - 1)?;
        let mut pairs = wanted[1..].iter().zip(given);
        let fits = (wanted[0] == *program || wanted[0] == family_of(program))
            && pairs.all(|(wanted, given)| wanted == given || *wanted == "_" && is_name(given));
        fits.then_some(wanted.len())
    })
}

/// Returns the name under which a program is listed, wherever it is installed.
fn family_of(program: &str) -> &str {
    let name = program.rsplit('/').next().unwrap_or(program);
    let without_version = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    match (name, without_version) {
        (_, "python" | "pip") => without_version,
        ("pnpm" | "yarn" | "bun", _) => "npm",
        _ => name,
    }
}

fn is_name(word: &str) -> bool {
    !word.starts_with(['-', '+']) && !word.contains('=')
}

/// Writes a word so that a pattern reads it as exactly that word.
fn quoted(word: &str) -> String {
    let word = word.replace('*', "[*]");
    let is_special = |letter: char| letter.is_whitespace() || "'\"\\#".contains(letter);
    if word.is_empty() || word == END || word.contains(is_special) {
        format!("'{}'", word.replace('\'', r"'\''"))
    } else {
        word
    }
}
