//! Finds a project's programs, and runs them without letting them download anything.

use std::path::PathBuf;
use std::time::Duration;

use wstack_api::{Context, Error, Process, ProjectPath, Result, with_slashes};

use crate::invocation::{Invocation, split_command};
use crate::package::Package;
use crate::ran::Ran;
use crate::task::Task;

/// The folders in which package managers put a project's own programs.
const PROGRAM_FOLDERS: [&str; 5] = [
    "node_modules/.bin",
    ".venv/bin",
    "venv/bin",
    ".venv/Scripts",
    "venv/Scripts",
];

/// The variables that keep Cargo and Go from their registries.
const OFFLINE: [(&str, &str); 2] = [("CARGO_NET_OFFLINE", "true"), ("GOPROXY", "off")];

/// The variables that every program is given.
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

const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// Finds and runs the programs of one package, for the length of one hook or tool call.
///
/// It knows nothing about any one program's options or output. Those belong to the parts that use
/// it, such as [`Linter`](crate::Linter) and [`Tests`](crate::Tests).
pub struct Toolchain<'a> {
    /// The package in whose directory the programs start.
    pub package: Package,
    cx: &'a Context,
    timeout: Duration,
    is_approved: bool,
}

impl<'a> Toolchain<'a> {
    /// Makes a toolchain that gives each program `timeout` to finish.
    pub fn new(cx: &'a Context, package: Package, timeout: Duration) -> Self {
        Self {
            package,
            cx,
            timeout,
            is_approved: false,
        }
    }

    /// Makes the toolchain of a file's package. Returns `None` unless the file is source code
    /// inside the project.
    pub fn for_source(cx: &'a Context, file: &ProjectPath, timeout: Duration) -> Option<Self> {
        let package = Package::of_source(file, &cx.workspace().root)?;
        Some(Self::new(cx, package, timeout))
    }

    /// Marks the commands as approved by the user, so that they run in an untrusted project too.
    #[must_use]
    pub fn approved(mut self) -> Self {
        self.is_approved = true;
        self
    }

    /// Returns the context of the hook or tool call.
    pub(crate) fn cx(&self) -> &'a Context {
        self.cx
    }

    /// Finds the project's own copy of a program, or else the one on the session's `PATH`.
    pub fn find(&self, program: &str) -> Result<PathBuf> {
        let start = &self.package.directory;
        for directory in self.package.directories() {
            for folder in PROGRAM_FOLDERS {
                if let Ok(path) = which::which_in(program, Some(directory.join(folder)), start) {
                    return Ok(path);
                }
            }
        }
        which::which_in(program, self.cx.env().get("PATH"), start).map_err(|_| missing(&[program]))
    }

    /// Returns the first of `programs` that the project names, or else the first that is installed.
    /// This suits only a check that was asked for, since a dependency may have installed a program.
    pub(crate) fn choose(&self, programs: &[&'static str]) -> Result<&'static str> {
        if let Some(declared) = self.package.first_declared(programs) {
            return Ok(declared);
        }
        let installed = programs.iter().find(|program| self.find(program).is_ok());
        installed.copied().ok_or_else(|| missing(programs))
    }

    /// Returns the name of the program that a command from config starts, if that is installed.
    pub fn program_of(&self, command: &str) -> Result<String> {
        let command = self.command(&split_command(command)?)?;
        Ok(command.program_name().into())
    }

    /// Prepares a command that starts in the package's directory. Fails if its program is not
    /// installed.
    pub(crate) fn command(&self, words: &[impl AsRef<str>]) -> Result<Invocation> {
        let mut words: Vec<String> = words.iter().map(|word| word.as_ref().into()).collect();
        let Some(name) = words.first_mut() else {
            return Err(Error::config("the command is empty"));
        };
        let program = self.find(name)?;
        if program.starts_with(&self.cx.workspace().root) {
            *name = with_slashes(self.package.relative(&program));
        }
        Ok(Invocation::new(program, words, &self.package.directory))
    }

    /// Fails unless the project is trusted or the call is approved. Even a program from `PATH`
    /// loads code that the repository's config names.
    pub(crate) fn require_trust(&self, program: &str) -> Result<()> {
        if self.is_approved || self.cx.is_trusted() {
            return Ok(());
        }
        let message = format!("`{program}` was not run, because the project is not trusted");
        Err(Error::denied(message).hint("the user can run `wstack trust`"))
    }

    /// Runs a task's commands in order, and returns what the task makes of their output.
    pub async fn perform<T>(&self, task: Task<T>) -> Result<T> {
        for command in &task.preparations {
            self.invoke(command, None).await?.succeeded()?;
        }
        let mut runs = Vec::new();
        for command in &task.commands {
            let input = match &command.input {
                Some(file) => self.cx.load(file).await?.bytes.map(|bytes| bytes.to_vec()),
                None => None,
            };
            runs.push(self.invoke(command, input).await?);
        }
        (task.read)(runs)
    }

    /// Finds a program and runs it in the package's directory.
    pub(crate) async fn run(&self, words: &[&str], stdin: Option<&str>) -> Result<Ran> {
        self.require_trust(words.first().unwrap_or(&""))?;
        let command = self.command(words)?;
        self.invoke(&command, stdin.map(Vec::from)).await
    }

    /// Runs a prepared command, if the project is trusted and no rule denies it.
    pub(crate) async fn invoke(&self, command: &Invocation, stdin: Option<Vec<u8>>) -> Result<Ran> {
        self.require_trust(command.program_name())?;
        if !self.is_approved {
            let script = command.script(self.cx.workspace());
            self.cx.refuse_if_denied(script)?;
        }
        let mut variables = VARIABLES.to_vec();
        if !command.is_online {
            variables.extend(OFFLINE);
        }
        variables.extend(&command.variables);

        let mut process = Process::new(&command.program, &command.words[1..]);
        process.cwd = Some(command.directory.clone());
        process.timeout = self.timeout;
        process.env = variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        process.stdin = stdin;
        process.keep_bytes = MAX_OUTPUT_BYTES;
        Ran::of(self.cx, process).await
    }
}

/// Returns the path of a program that is the machine's, and never the project's own.
pub fn on_path(program: &str, cx: &Context) -> Result<String> {
    match which::which_in(program, cx.env().get("PATH"), &cx.workspace().cwd) {
        Ok(path) => Ok(path.display().to_string()),
        Err(_) => Err(missing(&[program])),
    }
}

/// Returns the error for when none of `programs` is installed. It says how to install the first.
fn missing(programs: &[&str]) -> Error {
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
    let names = programs.join("` or `");
    Error::not_found(format!(
        "found no `{names}` in the project or on the session's PATH"
    ))
    .hint(format!(
        "install it with {how}; wstack downloads nothing unasked"
    ))
}
