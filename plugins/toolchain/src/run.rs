//! Finding a program, and running it without letting it download anything.

use std::path::{Path, PathBuf};
use std::time::Duration;

use wstack_api::{Context, Error, Exit, Process, ProjectPath, Result};

use crate::diagnostic::clip_to;
use crate::{Diagnostic, Invocation, Language, Package, clip};

/// Where package managers put a project's own programs.
const PROGRAM_FOLDERS: [&str; 5] = [
    "node_modules/.bin",
    ".venv/bin",
    "venv/bin",
    ".venv/Scripts",
    "venv/Scripts",
];

/// These fetch a program that is not installed, so what they would launch is looked up instead.
const LAUNCHERS: [&[&str]; 7] = [
    &["npx"],
    &["bunx"],
    &["pnpx"],
    &["uvx"],
    &["npm", "exec"],
    &["pnpm", "dlx"],
    &["yarn", "dlx"],
];

const OFFLINE: [(&str, &str); 2] = [("CARGO_NET_OFFLINE", "true"), ("GOPROXY", "off")];

const VARIABLES: [(&str, &str); 10] = [
    // No program fetches a compiler, an interpreter or another version of itself.
    ("RUSTUP_AUTO_INSTALL", "0"),
    ("GOTOOLCHAIN", "local"),
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("UV_PYTHON_DOWNLOADS", "never"),
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    // Otherwise pyright's Python wrapper looks for a newer version.
    ("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1"),
    // Python trusts cached bytecode over a file of the same size that changed within a second.
    ("PYTHONDONTWRITEBYTECODE", "1"),
    // pytest cuts its summary to the terminal's width.
    ("COLUMNS", "500"),
    ("CARGO_TERM_COLOR", "never"),
];

/// A package's tools, for the length of one hook or tool call.
pub struct Toolchain<'a> {
    pub package: Package,
    pub(crate) cx: &'a Context,
    /// A Python environment that a package manager has named.
    pub(crate) environment: Option<PathBuf>,
    timeout: Duration,
    is_approved: bool,
}

impl<'a> Toolchain<'a> {
    /// `timeout` is for each program that is run.
    pub fn new(cx: &'a Context, package: Package, timeout: Duration) -> Self {
        Self {
            package,
            cx,
            environment: None,
            timeout,
            is_approved: false,
        }
    }

    /// For a call whose commands the user has approved, which therefore run in an untrusted project
    /// too.
    #[must_use]
    pub fn approved(self) -> Self {
        Self {
            is_approved: true,
            ..self
        }
    }

    /// `None` unless this is source code inside the project.
    pub fn for_source(cx: &'a Context, file: &ProjectPath, timeout: Duration) -> Option<Self> {
        let language = Language::of(file.absolute()).filter(|_| file.is_in_project())?;
        Some(Self::new(
            cx,
            Package::around(file.absolute(), language, &cx.workspace().root),
            timeout,
        ))
    }

    /// The project's own copy of a program, or else the one on the session's `PATH`.
    pub fn find(&self, program: &str) -> Result<PathBuf> {
        let directory = &self.package.directory;
        let own = self
            .package
            .directories()
            .flat_map(|it| PROGRAM_FOLDERS.map(|folder| it.join(folder)));
        own.filter_map(|folder| which::which_in(program, Some(folder), directory).ok())
            .next()
            .or_else(|| which::which_in(program, self.cx.env().get("PATH"), directory).ok())
            .ok_or_else(|| missing(&[program]))
    }

    /// The first tool that the project names, or else the first that is installed. For checks that
    /// were asked for.
    pub(crate) fn choose(&self, tools: &[&'static str]) -> Result<&'static str> {
        let installed = || tools.iter().copied().find(|tool| self.find(tool).is_ok());
        self.package
            .first_declared(tools)
            .or_else(installed)
            .ok_or_else(|| missing(tools))
    }

    /// Even a program from `PATH` loads code that the repository's config names.
    pub(crate) fn require_trust(&self, program: &str) -> Result<()> {
        if self.is_approved || self.cx.is_trusted() {
            return Ok(());
        }
        Err(Error::denied(format!(
            "`{program}` was not run, because the project is not trusted"
        ))
        .hint("the user can run `wstack trust`"))
    }

    pub(crate) async fn run(&self, words: &[&str], stdin: Option<&str>) -> Result<Ran> {
        self.run_in(&self.package.directory, words, stdin).await
    }

    pub(crate) async fn run_in(
        &self,
        directory: &Path,
        words: &[&str],
        stdin: Option<&str>,
    ) -> Result<Ran> {
        self.require_trust(words.first().unwrap_or(&""))?;
        self.invoke(
            &self.command(words)?.within(directory),
            stdin.map(|text| text.as_bytes().into()),
        )
        .await
    }

    pub(crate) async fn invoke(&self, command: &Invocation, stdin: Option<Vec<u8>>) -> Result<Ran> {
        self.require_trust(name_of(&command.words[0]))?;
        if !self.is_approved {
            self.cx
                .refuse_if_denied(command.script(self.cx.workspace()))?;
        }
        let mut process = Process::new(&command.program, &command.words[1..]);
        (process.cwd, process.timeout) = (Some(command.directory.clone()), self.timeout);
        let offline = OFFLINE.iter().filter(|_| !command.is_online);
        let variables = VARIABLES.iter().chain(offline).chain(&command.variables);
        process.env = variables
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        (process.stdin, process.keep_bytes) = (stdin, 64 << 20);
        Ran::of(self.cx, process).await
    }
}

pub(crate) fn missing(programs: &[&str]) -> Error {
    let how = match programs[0] {
        "biome" => "`npm install --save-dev @biomejs/biome`".into(),
        "tsc" => "`npm install --save-dev typescript`".into(),
        name @ ("eslint" | "tslint" | "prettier" | "vitest" | "jest" | "mocha") => {
            format!("`npm install --save-dev {name}`")
        }
        name @ ("pnpm" | "yarn" | "bun") => format!("`npm install --global {name}`"),
        name @ ("ruff" | "mypy" | "pyright" | "pytest" | "pip-audit" | "uv" | "poetry") => {
            format!("`pip install {name}`")
        }
        "node" | "npm" => "Node.js".into(),
        "go" | "gofmt" => "Go".into(),
        "cargo" | "rustfmt" => "rustup".into(),
        "cargo-audit" => "`cargo install --locked cargo-audit`".into(),
        "govulncheck" => "`go install golang.org/x/vuln/cmd/govulncheck@latest`".into(),
        _ => "the system's package manager".into(),
    };
    Error::not_found(format!(
        "found no `{}` in the project or on the session's PATH",
        programs.join("` or `")
    ))
    .hint(format!(
        "install it with {how}; wstack downloads nothing unasked"
    ))
}

/// A program that ran to its end.
pub struct Ran {
    pub program: String,
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs a program; anything but an exit with whole output is an error.
    pub async fn of(cx: &Context, process: Process) -> Result<Self> {
        let program = process
            .program
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let limit = process.timeout.as_millis();
        let finished = cx.run(process).await?;
        let status = match finished.exit {
            Exit::Code(status) => status,
            Exit::TimedOut => {
                let printed = finished.stderr.text() + &finished.stdout.text();
                let last = printed
                    .trim_end()
                    .lines()
                    .last()
                    .map(|it| format!("; it last printed: {}", clip(it)));
                let problem = format!(
                    "`{program}` did not finish within {limit} ms{}",
                    last.unwrap_or_default()
                );
                return Err(Error::limit(problem).hint("raise the plugin's `timeoutMs`"));
            }
            Exit::Signal(signal) => {
                return Err(Error::failed(format!(
                    "`{program}` was killed by signal {signal}"
                )));
            }
            _ => return Err(Error::cancelled(format!("`{program}` was interrupted"))),
        };
        let whole = finished.stdout.whole();
        let stdout =
            whole.ok_or_else(|| Error::failed(format!("`{program}` printed too much to read")))?;
        Ok(Self {
            program,
            status,
            stdout: String::from_utf8_lossy(&stdout).into(),
            stderr: finished.stderr.text(),
        })
    }

    pub fn failure(&self) -> Error {
        let said = format!("{}\n{}", self.stderr, self.stdout);
        let hint = match ["--offline", "GOPROXY=off"]
            .iter()
            .any(|sign| said.contains(sign))
        {
            true => "a dependency has not been downloaded; call `install` first",
            false => "run it by hand to see all that it says",
        };
        // Progress and warnings come before the reason.
        let is_preamble = |line: &&str| {
            let line = line.trim_start().to_lowercase();
            let starts = [
                "compiling ",
                "checking ",
                "updating ",
                "download",
                "warn",
                "npm warn",
                "progress:",
            ];
            starts.iter().any(|start| line.starts_with(start))
        };
        let reason = Vec::from_iter(said.lines().filter(|it| !is_preamble(it)).take(100)).join(" ");
        let said = clip_to(
            if reason.trim().is_empty() {
                &said
            } else {
                &reason
            },
            800,
        );
        Error::failed(format!(
            "`{}` exited with status {}: {said}",
            self.program, self.status
        ))
        .hint(hint)
    }

    pub(crate) fn succeeded(self) -> Result<Self> {
        if self.status == 0 {
            Ok(self)
        } else {
            Err(self.failure())
        }
    }

    /// A failure that yields no finding must not pass for a clean result.
    pub(crate) fn findings(&self, mut found: Vec<Diagnostic>) -> Result<Vec<Diagnostic>> {
        found.sort();
        found.dedup();
        if found.is_empty() && self.status != 0 {
            Err(self.failure())
        } else {
            Ok(found)
        }
    }

    /// What a filter made of `input`. Some print nothing for a file that their config excludes.
    pub(crate) fn rewritten(self, input: &str) -> Result<String> {
        match self.status {
            0 if self.stdout.is_empty() => Ok(input.into()),
            0 => Ok(self.stdout),
            _ => Err(self.failure()),
        }
    }
}

/// A command from config as words, with a launcher such as `npx` taken off its front.
pub(crate) fn words_of(command: &str) -> Result<Vec<String>> {
    let mut words = shlex::split(command).unwrap_or_default();
    let launches = |launcher: &&&[&str]| {
        words
            .get(..launcher.len())
            .is_some_and(|start| start == **launcher)
    };
    if let Some(launcher) = LAUNCHERS.iter().find(launches) {
        words = words
            .into_iter()
            .skip(launcher.len())
            .skip_while(|it| it.starts_with('-'))
            .collect();
        if let Some(package) = words.first_mut() {
            *package = package
                .rsplit('/')
                .next()
                .and_then(|it| it.split('@').next())
                .unwrap_or_default()
                .into();
        }
    }
    if words.is_empty() {
        return Err(Error::config(format!("`{command}` is not a command")).hint("check its quotes"));
    }
    Ok(words)
}

/// `biome` for `./node_modules/.bin/biome`.
pub(crate) fn name_of(program: &str) -> &str {
    Path::new(program)
        .file_stem()
        .and_then(|it| it.to_str())
        .unwrap_or(program)
}

#[cfg(test)]
mod tests {
    use super::words_of;

    #[test]
    fn launchers_that_download_are_taken_off() {
        assert_eq!(
            words_of("npx -y @biomejs/biome@2 check 'a b'").unwrap(),
            ["biome", "check", "a b"]
        );
        assert_eq!(
            words_of("pnpm dlx eslint --fix").unwrap(),
            ["eslint", "--fix"]
        );
        assert_eq!(words_of("npm test").unwrap(), ["npm", "test"]);
        assert!(words_of("npx").is_err() && words_of("tsc 'open").is_err());
    }
}
