//! Asking which of a package's dependencies have known vulnerabilities.

use wstack_api::{Error, Result};

use crate::{Advisory, Invocation, Manager, Task, Toolchain, advisory};

type Reader = fn(&str) -> Option<Vec<Advisory>>;

impl Toolchain<'_> {
    /// The advisories that apply, gravest first; with `fix`, those left after the manager's own
    /// upgrades.
    pub fn audit(&self, fix: bool) -> Result<Task<Vec<Advisory>>> {
        let manager = self.manager_of_manifest()?;
        let fixes: &[&[&str]] = match manager {
            _ if !fix => &[],
            // Without the level, it fails whenever an advisory is left.
            Manager::Npm => &[&[
                "npm",
                "audit",
                "fix",
                "--ignore-scripts",
                "--no-fund",
                "--audit-level=none",
            ]],
            Manager::Pnpm => &[
                &["pnpm", "audit", "--fix"],
                &[
                    "pnpm",
                    "install",
                    "--ignore-scripts",
                    "--no-frozen-lockfile",
                ],
            ],
            _ => {
                return Err(manager.lacks(
                    "`fix`",
                    "audit without it, then `install` the versions that it names",
                ));
            }
        };
        let fixes: Vec<_> = fixes
            .iter()
            .map(|words| self.command(words))
            .collect::<Result<_>>()?;
        let (command, read): (_, Reader) = match manager {
            Manager::Npm => (self.command(&["npm", "audit", "--json"])?, advisory::npm),
            Manager::Pnpm => (self.command(&["pnpm", "audit", "--json"])?, advisory::pnpm),
            Manager::Yarn => (self.command(&["yarn", "audit", "--json"])?, advisory::yarn),
            Manager::YarnBerry => {
                let words = [
                    "yarn",
                    "npm",
                    "audit",
                    "--all",
                    "--recursive",
                    "--no-deprecations",
                    "--json",
                ];
                (self.command(&words)?, advisory::yarn_berry)
            }
            Manager::Bun => (self.command(&["bun", "audit", "--json"])?, advisory::bun),
            Manager::Pip | Manager::UvPip | Manager::Uv | Manager::Poetry => {
                (self.pip_audit()?, advisory::pip_audit)
            }
            Manager::Cargo => (self.cargo_audit()?, advisory::cargo_audit),
            Manager::Go => (
                self.command(&["govulncheck", "-json", "./..."])?,
                advisory::govulncheck,
            ),
        };
        let task = Task::new(command.online(), move |ran| {
            // All but govulncheck exit with an error to say that they found something.
            let is_whole =
                |found: &Vec<_>| ran.status == 0 || !found.is_empty() && manager != Manager::Go;
            let mut found = read(&ran.stdout)
                .filter(is_whole)
                .ok_or_else(|| ran.failure())?;
            found.sort_by(|a, b| b.risk.cmp(&a.risk).then_with(|| a.cmp(b)));
            found.dedup();
            Ok(found)
        });
        Ok(task.after(fixes))
    }

    /// Left to itself, pip-audit would audit the environment that it is installed in.
    fn pip_audit(&self) -> Result<Invocation> {
        let mut command = self.command(&[
            "pip-audit",
            "--format=json",
            "--progress-spinner=off",
            "--skip-editable",
        ])?;
        if let Some(installed) = self.site_packages() {
            return Ok(command.and(["--path"]).and(self.operands(&[installed])));
        }
        if !self.package.directory.join("requirements.txt").is_file() {
            return Err(Error::not_found(
                "there is neither a virtual environment nor a `requirements.txt` to audit",
            )
            .hint("call `install` first"));
        }
        // It resolves them with pip, which must not build anything.
        command.variables.push(("PIP_ONLY_BINARY", ":all:"));
        Ok(command.and(["-r", "requirements.txt"]))
    }

    fn cargo_audit(&self) -> Result<Invocation> {
        let workspace = self.package.cargo_workspace();
        let command = self
            .command(&["cargo-audit", "audit", "--json"])?
            .within(workspace);
        if !workspace.join("Cargo.lock").is_file() {
            return Err(
                Error::not_found("there is no `Cargo.lock` to audit").hint("call `install` first")
            );
        }
        Ok(command)
    }
}
