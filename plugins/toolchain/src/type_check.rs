//! Chooses a package's type checker, and runs it.

use wstack_api::{Error, Result};

use crate::diagnostic::Diagnostic;
use crate::invocation::split_command;
use crate::package::Language;
use crate::parse;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// A type checker that wstack can run.
#[derive(Debug, Clone, Copy)]
pub enum TypeChecker<'a> {
    /// tsc, with the path of its config from the package's directory.
    Tsc {
        config: &'a str,
    },
    Mypy,
    Pyright,
    CargoCheck,
    GoVet,
    /// A command from config.
    Custom {
        command: &'a str,
    },
}

impl<'a> TypeChecker<'a> {
    /// Returns the package's type checker. `ts_config` matters only for JavaScript.
    pub fn of(tools: &Toolchain<'_>, ts_config: &'a str) -> Result<Self> {
        let checker = match tools.package.language {
            Language::JavaScript => Self::Tsc { config: ts_config },
            Language::Python => match tools.choose(&["mypy", "pyright"])? {
                "mypy" => Self::Mypy,
                _ => Self::Pyright,
            },
            Language::Rust => Self::CargoCheck,
            Language::Go => Self::GoVet,
        };
        Ok(checker)
    }

    /// Returns the task that checks the whole package, which should be a
    /// [type scope](crate::Package::type_scope).
    ///
    /// `strict` asks nothing more of Rust, Go or a custom command, since they have only one mode.
    pub fn check(self, tools: &Toolchain<'_>, strict: bool) -> Result<Task<Vec<Diagnostic>>> {
        let command = match self {
            Self::Tsc { config } => return tsc(tools, config, strict),
            Self::CargoCheck => return cargo_check(tools),
            Self::GoVet => tools.command(&["go", "vet", "./..."])?,
            Self::Mypy => tools
                .command(&["mypy"])?
                .args(["--show-column-numbers", "--no-pretty", "--no-color-output"])
                .arg_if(strict, "--strict")
                .arg("."),
            Self::Pyright if strict => {
                return Err(Error::invalid("pyright has no option for `strict`")
                    .hint("set `typeCheckingMode` to `strict` in its config"));
            }
            Self::Pyright => {
                // Without Node, pyright's Python wrapper would download one.
                tools.find("node")?;
                tools.command(&["pyright", "--outputjson"])?
            }
            Self::Custom { command } => tools.command(&split_command(command)?)?,
        };
        let base = tools.package.directory.clone();
        Ok(Task::new(command, move |ran| {
            ran.findings(parse::any(&ran.stdout, &ran.stderr, &base))
        }))
    }
}

fn cargo_check(tools: &Toolchain<'_>) -> Result<Task<Vec<Diagnostic>>> {
    let command = tools
        .command(&["cargo", "check"])?
        .args(["--all-targets", "--keep-going", "--message-format=json"])
        .arg_if(tools.package.is_cargo_workspace(), "--workspace");
    let base = tools.package.cargo_workspace().to_owned();
    Ok(Task::new(command, move |ran| {
        ran.findings(parse::cargo(&ran.stdout, &base))
    }))
}

fn tsc(tools: &Toolchain<'_>, config: &str, strict: bool) -> Result<Task<Vec<Diagnostic>>> {
    let base = tools.package.directory.clone();
    let config_text = wstack_text::read(base.join(config)).unwrap_or_default();
    // With `--project`, a config that only refers to others checks nothing and succeeds.
    let needs_build = only_refers_to_others(&config_text);
    if needs_build && strict {
        let message =
            format!("`{config}` only refers to other configs, and tsc cannot make those `strict`");
        return Err(Error::invalid(message).hint("name one of them as `project`"));
    }
    let mode = if needs_build { "--build" } else { "--project" };
    let command = tools
        .command(&["tsc", mode, config, "--noEmit", "--pretty", "false"])?
        .arg_if(strict, "--strict");
    let config = config.to_owned();
    Ok(Task::new(command, move |ran| {
        let found = ran.findings(parse::any(&ran.stdout, &ran.stderr, &base))?;
        // An error in its config can keep tsc from looking at the code.
        if let Some(error) = found.iter().find(|error| error.file.ends_with(&config)) {
            let Diagnostic { line, message, .. } = error;
            let message = format!("tsc rejects line {line} of `{config}`: {message}");
            return Err(Error::config(message).hint("fix that first"));
        }
        Ok(found)
    }))
}

fn only_refers_to_others(ts_config: &str) -> bool {
    let text: String = ts_config.split_whitespace().collect();
    text.contains(r#""references""#)
        && text.contains(r#""files":[]"#)
        && !text.contains(r#""include""#)
}
