//! Installs dependencies with a package's own manager.

mod changes;

use wstack_api::{Error, Result};

use crate::diagnostic::clip;
use crate::invocation::Invocation;
use crate::manager::Manager;
use crate::ran::Ran;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// The words by which a manager's notices of deprecated packages and skipped scripts are known.
const WARNING_SIGNS: [&str; 4] = [
    "deprecated",
    "Ignored build scripts",
    "Blocked ",
    "install-scripts",
];

/// A request to install packages.
#[derive(Debug, Default)]
pub struct Installation {
    /// The packages to add, in the manager's own notation. If there are none, those that the
    /// manifest lists are installed.
    pub packages: Vec<String>,
    /// Where in the manifest the packages are recorded, if not where the manager would put them.
    pub section: Option<Section>,
    /// Whether the packages are installed for the user, and not for the project.
    pub global: bool,
    /// Whether the manager only says what it would do.
    pub dry_run: bool,
    /// Whether packages may run code of their own as they are installed.
    pub scripts: bool,
}

/// A manifest's list of dependencies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Main,
    Dev,
    Optional,
}

/// What a manager has said about an installation.
#[derive(Debug)]
pub struct Installed {
    /// Lines such as `+ name 1.0`, `- name 1.0` and `~ name 1.0 -> 2.0`.
    pub changes: Vec<String>,
    /// The manager's notices of deprecated packages, and of scripts that it left out.
    pub warnings: Vec<String>,
}

impl Installation {
    /// Returns the task that carries out the request. Fails if the package's manager cannot honour
    /// all of it.
    pub fn task(&self, tools: &Toolchain<'_>) -> Result<Task<Installed>> {
        let manager = if self.global {
            Manager::of(tools)
        } else {
            Manager::for_manifest(tools)?
        };
        self.validate(manager)?;
        let command = match manager {
            Manager::Npm | Manager::Pnpm | Manager::Yarn | Manager::YarnBerry | Manager::Bun => {
                self.javascript_command(tools, manager)?
            }
            Manager::Pip | Manager::UvPip | Manager::Uv | Manager::Poetry => {
                let command = self.python_command(tools, manager)?;
                if self.scripts {
                    command
                } else {
                    only_wheels(command, manager)
                }
            }
            Manager::Cargo => self.cargo_command(tools)?,
            Manager::Go => self.go_command(tools)?,
        };
        let command = command
            .arg_if(self.dry_run, "--dry-run")
            .args(&self.packages);
        let mut commands = vec![command.online()];
        // `cargo add` only edits the manifest, and checks run offline.
        if manager == Manager::Cargo && self.adds_packages() && !self.global && !self.dry_run {
            commands.push(tools.command(&["cargo", "fetch"])?.online());
        }
        let task = Task::of_several(commands, move |runs| read_outcome(manager, runs));
        Ok(task.labelled(manager.program()))
    }

    fn adds_packages(&self) -> bool {
        !self.packages.is_empty()
    }

    fn validate(&self, manager: Manager) -> Result<()> {
        if !self.adds_packages() && (self.global || self.section.is_some()) {
            return Err(Error::invalid("`save` and `global` need `packages`")
                .hint("name them, or leave these out"));
        }
        if self.global && self.section.is_some() {
            return Err(Error::invalid("a `global` package is saved in no manifest")
                .hint("leave out `save`"));
        }
        let has_dry_run = match manager {
            Manager::Pnpm | Manager::Yarn | Manager::YarnBerry | Manager::Go => false,
            Manager::Uv => !self.adds_packages(),
            Manager::UvPip => !self.global,
            Manager::Cargo => self.adds_packages() && !self.global,
            Manager::Npm | Manager::Bun | Manager::Pip | Manager::Poetry => true,
        };
        if self.dry_run && !has_dry_run {
            let hint = "leave it out, and the installation happens";
            return Err(manager.cannot_honour("`dry_run` for this", hint));
        }
        Ok(())
    }

    fn javascript_command(&self, tools: &Toolchain<'_>, manager: Manager) -> Result<Invocation> {
        let verb = if self.adds_packages() {
            "add"
        } else {
            "install"
        };
        let words: &[&str] = match manager {
            // `--long` has it name each change.
            Manager::Npm => &["npm", "install", "--long", "--no-audit", "--no-fund"],
            Manager::Pnpm => &["pnpm", verb, "--reporter=append-only"],
            Manager::Yarn if self.global => &["yarn", "global", "add", "--non-interactive"],
            Manager::Yarn => &["yarn", verb, "--non-interactive"],
            Manager::YarnBerry if self.global => {
                return Err(manager.cannot_honour("`global`", "add it to the project"));
            }
            _ => &[manager.program(), verb],
        };
        let has_save_options = matches!(manager, Manager::Npm | Manager::Pnpm);
        let section = match self.section {
            Some(Section::Main) if has_save_options => Some("--save-prod"),
            Some(Section::Dev) if has_save_options => Some("--save-dev"),
            Some(Section::Optional) if has_save_options => Some("--save-optional"),
            Some(Section::Dev) => Some("--dev"),
            Some(Section::Optional) => Some("--optional"),
            Some(Section::Main) | None => None,
        };
        let no_scripts = match manager {
            Manager::YarnBerry => "--mode=skip-build",
            _ => "--ignore-scripts",
        };
        let is_pnpm_root =
            manager == Manager::Pnpm && tools.package.has_file("pnpm-workspace.yaml");
        let adds_to_root = is_pnpm_root && self.adds_packages() && !self.global;
        let command = tools
            .command(words)?
            .args(section)
            .arg_if(self.global && manager != Manager::Yarn, "--global")
            .arg_if(adds_to_root, "--workspace-root")
            .arg_if(!self.scripts, no_scripts);
        Ok(command)
    }

    fn python_command(&self, tools: &Toolchain<'_>, manager: Manager) -> Result<Invocation> {
        let is_pip = matches!(manager, Manager::Pip | Manager::UvPip);
        if is_pip && self.section.is_some() {
            let hint = "leave it out, and edit the requirements";
            return Err(manager.cannot_honour("`save` here, as it records nothing", hint));
        }
        if self.section == Some(Section::Optional) {
            let input = "`save: optional` without an extra's name";
            return Err(manager.cannot_honour(input, "add it with `bash`"));
        }
        if self.global {
            return match manager {
                Manager::Poetry => Err(manager.cannot_honour("`global`", "add it to the project")),
                Manager::Pip => tools.command(&["python3", "-m", "pip", "install", "--user"]),
                _ => tools.command(&["uv", "tool", "install"]),
            };
        }
        let is_dev = self.section == Some(Section::Dev);
        match manager {
            _ if is_pip => self.pip_command(tools, manager),
            Manager::Uv if self.adds_packages() => {
                Ok(tools.command(&["uv", "add"])?.arg_if(is_dev, "--dev"))
            }
            // An exact sync would remove what was installed by hand.
            Manager::Uv => tools.command(&["uv", "sync", "--inexact"]),
            _ if self.adds_packages() => {
                let command = tools.command(&["poetry", "add", "--no-interaction"])?;
                Ok(command.arg_if(is_dev, "--group=dev"))
            }
            _ => tools.command(&["poetry", "install", "--no-interaction"]),
        }
    }

    fn pip_command(&self, tools: &Toolchain<'_>, manager: Manager) -> Result<Invocation> {
        let command = manager.pip(tools, "install")?;
        if self.adds_packages() {
            Ok(command)
        } else if tools.package.has_file("requirements.txt") {
            Ok(command.args(["-r", "requirements.txt"]))
        } else if self.scripts {
            Ok(command.args(["-e", "."]))
        } else {
            let message =
                "there is no `requirements.txt`, and installing the project itself runs its build";
            let hint = "allow that with `lifecycleScripts`, or name `packages`";
            Err(Error::invalid(message).hint(hint))
        }
    }

    fn cargo_command(&self, tools: &Toolchain<'_>) -> Result<Invocation> {
        if self.global && !self.scripts {
            return Err(
                Error::invalid("`cargo install` runs the packages' build scripts")
                    .hint("allow that with `lifecycleScripts`"),
            );
        }
        if self.global {
            return tools.command(&["cargo", "install"]);
        }
        if !self.adds_packages() {
            return tools.command(&["cargo", "fetch"]);
        }
        let command = tools
            .command(&["cargo", "add"])?
            .arg_if(self.section == Some(Section::Dev), "--dev")
            .arg_if(self.section == Some(Section::Optional), "--optional");
        Ok(command)
    }

    fn go_command(&self, tools: &Toolchain<'_>) -> Result<Invocation> {
        if matches!(self.section, Some(Section::Dev | Section::Optional)) {
            let hint = "leave it out; Go has one kind of dependency";
            Err(Manager::Go.cannot_honour("this `save`", hint))
        } else if self.global {
            tools.command(&["go", "install"])
        } else if self.adds_packages() {
            tools.command(&["go", "get"])
        } else {
            tools.command(&["go", "mod", "download"])
        }
    }
}

/// Keeps a Python manager from building a source distribution, which would run its code.
fn only_wheels(command: Invocation, manager: Manager) -> Invocation {
    match manager {
        Manager::Pip => command.arg("--only-binary=:all:"),
        Manager::Poetry => command.env("POETRY_INSTALLER_ONLY_BINARY", ":all:"),
        _ => command.arg("--no-build"),
    }
}

fn read_outcome(manager: Manager, runs: Vec<Ran>) -> Result<Installed> {
    let mut printed = String::new();
    for ran in runs {
        let ran = ran.succeeded()?;
        printed.extend([&ran.stdout, "\n", &ran.stderr, "\n"]);
    }
    let warnings = printed
        .lines()
        .filter(|line| WARNING_SIGNS.iter().any(|sign| line.contains(sign)))
        .map(clip)
        .collect();
    Ok(Installed {
        changes: changes::read(manager, &printed),
        warnings,
    })
}
