//! Asks which of a package's dependencies have known vulnerabilities.

use wstack_api::{Error, Result};

use crate::advisory::{self, Advisory};
use crate::invocation::Invocation;
use crate::manager::Manager;
use crate::python::PythonEnvironment;
use crate::ran::Ran;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// Audits the dependencies of one package.
pub struct Auditor<'a> {
    tools: &'a Toolchain<'a>,
    manager: Manager,
    python: Option<PythonEnvironment>,
}

impl<'a> Auditor<'a> {
    /// Makes the auditor for a package's manager.
    pub fn new(tools: &'a Toolchain<'a>) -> Result<Self> {
        Ok(Self {
            tools,
            manager: Manager::for_manifest(tools)?,
            python: PythonEnvironment::find(tools),
        })
    }

    /// Names the environment of a Python package, in place of the one that was found.
    #[must_use]
    pub fn in_environment(mut self, python: Option<PythonEnvironment>) -> Self {
        self.python = python;
        self
    }

    /// Returns the task that lists the advisories that apply, the gravest first. With `fix`, it
    /// lists those that are left after the manager's own upgrades.
    pub fn audit(&self, fix: bool) -> Result<Task<Vec<Advisory>>> {
        let fixes = if fix {
            self.fix_commands()?
        } else {
            Vec::new()
        };
        let manager = self.manager;
        let command = self.command()?.online();
        let task = Task::new(command, move |ran| read_advisories(manager, &ran));
        Ok(task.after(fixes))
    }

    fn fix_commands(&self) -> Result<Vec<Invocation>> {
        let tools = self.tools;
        match self.manager {
            Manager::Npm => {
                let fix = tools
                    .command(&["npm", "audit", "fix", "--ignore-scripts", "--no-fund"])?
                    // Without the level, it fails whenever an advisory is left.
                    .arg("--audit-level=none");
                Ok(vec![fix])
            }
            Manager::Pnpm => {
                let fix = tools.command(&["pnpm", "audit", "--fix"])?;
                let install = tools
                    .command(&["pnpm", "install"])?
                    .args(["--ignore-scripts", "--no-frozen-lockfile"]);
                Ok(vec![fix, install])
            }
            other => {
                let hint = "audit without it, then `install` the versions that it names";
                Err(other.cannot_honour("`fix`", hint))
            }
        }
    }

    fn command(&self) -> Result<Invocation> {
        let tools = self.tools;
        match self.manager {
            Manager::Npm | Manager::Pnpm | Manager::Yarn | Manager::Bun => {
                tools.command(&[self.manager.program(), "audit", "--json"])
            }
            Manager::YarnBerry => {
                let command = tools.command(&["yarn", "npm", "audit"])?;
                Ok(command.args(["--all", "--recursive", "--no-deprecations", "--json"]))
            }
            Manager::Pip | Manager::UvPip | Manager::Uv | Manager::Poetry => self.pip_audit(),
            Manager::Cargo => self.cargo_audit(),
            Manager::Go => tools.command(&["govulncheck", "-json", "./..."]),
        }
    }

    /// Aims pip-audit at the package. Left to itself, it would audit the environment that it is
    /// installed in.
    fn pip_audit(&self) -> Result<Invocation> {
        let package = &self.tools.package;
        let command = self
            .tools
            .command(&["pip-audit", "--format=json"])?
            .args(["--progress-spinner=off", "--skip-editable"]);
        if let Some(installed) = self
            .python
            .as_ref()
            .and_then(PythonEnvironment::site_packages)
        {
            return Ok(command.args(["--path", &package.operand(&installed)]));
        }
        if !package.has_file("requirements.txt") {
            let message =
                "there is neither a virtual environment nor a `requirements.txt` to audit";
            return Err(Error::not_found(message).hint("call `install` first"));
        }
        // It resolves the requirements with pip, which must not build anything.
        let command = command.env("PIP_ONLY_BINARY", ":all:");
        Ok(command.args(["-r", "requirements.txt"]))
    }

    fn cargo_audit(&self) -> Result<Invocation> {
        let workspace = self.tools.package.cargo_workspace();
        let command = self.tools.command(&["cargo-audit", "audit", "--json"])?;
        if !workspace.join("Cargo.lock").is_file() {
            let message = "there is no `Cargo.lock` to audit";
            return Err(Error::not_found(message).hint("call `install` first"));
        }
        Ok(command.in_directory(workspace))
    }
}

fn read_advisories(manager: Manager, ran: &Ran) -> Result<Vec<Advisory>> {
    let output = &ran.stdout;
    let parsed = match manager {
        Manager::Npm => advisory::npm(output),
        Manager::Pnpm => advisory::pnpm(output),
        Manager::Yarn => advisory::yarn(output),
        Manager::YarnBerry => advisory::yarn_berry(output),
        Manager::Bun => advisory::bun(output),
        Manager::Pip | Manager::UvPip | Manager::Uv | Manager::Poetry => {
            advisory::pip_audit(output)
        }
        Manager::Cargo => advisory::cargo_audit(output),
        Manager::Go => advisory::govulncheck(output),
    };
    let mut found = parsed.ok_or_else(|| ran.failure())?;
    // All but govulncheck exit with an error to say that they found something.
    if ran.status != 0 && (found.is_empty() || manager == Manager::Go) {
        return Err(ran.failure());
    }
    found.sort();
    found.dedup();
    found.sort_by_key(|advisory| std::cmp::Reverse(advisory.risk));
    Ok(found)
}
