mod changes;

use wstack_api::{Error, Result};

use crate::{Invocation, Manager, Task, Toolchain, clip};

#[derive(Debug, Default)]
pub struct Installation {
    /// In the manager's own notation. With none, what the manifest lists is installed.
    pub packages: Vec<String>,
    pub section: Option<Section>,
    pub global: bool,
    pub dry_run: bool,
    /// Whether packages may run code of their own as they are installed.
    pub scripts: bool,
}

/// Where in the manifest a package is recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Main,
    Dev,
    Optional,
}

#[derive(Debug)]
pub struct Installed {
    /// Such as `+ name 1.0`, `- name 1.0` and `~ name 1.0 -> 2.0`.
    pub changes: Vec<String>,
    /// The manager's notices of deprecated packages and of scripts that it left out.
    pub warnings: Vec<String>,
}

impl Toolchain<'_> {
    pub fn install(&self, wanted: &Installation) -> Result<Task<Installed>> {
        let manager = if wanted.global {
            self.manager()
        } else {
            self.manager_of_manifest()?
        };
        if wanted.packages.is_empty() && (wanted.global || wanted.section.is_some()) {
            return Err(Error::invalid("`save` and `global` need `packages`")
                .hint("name them, or leave these out"));
        }
        if wanted.global && wanted.section.is_some() {
            return Err(Error::invalid("a `global` package is saved in no manifest")
                .hint("leave out `save`"));
        }
        let has_dry_run = match manager {
            Manager::Pnpm | Manager::Yarn | Manager::YarnBerry | Manager::Go => false,
            Manager::Uv => wanted.packages.is_empty(),
            Manager::UvPip => !wanted.global,
            Manager::Cargo => !wanted.packages.is_empty() && !wanted.global,
            Manager::Npm | Manager::Bun | Manager::Pip | Manager::Poetry => true,
        };
        if wanted.dry_run && !has_dry_run {
            return Err(manager.lacks(
                "`dry_run` for this",
                "leave it out, and the installation happens",
            ));
        }
        let command = match manager {
            Manager::Pip | Manager::UvPip | Manager::Uv | Manager::Poetry => {
                self.for_python(manager, wanted)
            }
            Manager::Cargo => self.for_rust(wanted),
            Manager::Go => self.for_go(wanted),
            _ => self.for_javascript(manager, wanted),
        }?;
        let mut commands = vec![
            command
                .and_if(wanted.dry_run, "--dry-run")
                .and(&wanted.packages)
                .online(),
        ];
        // `cargo add` only edits the manifest, and checks run offline.
        if manager == Manager::Cargo
            && !wanted.packages.is_empty()
            && !wanted.global
            && !wanted.dry_run
        {
            commands.push(self.command(&["cargo", "fetch"])?.online());
        }
        let task = Task::of_several(commands, move |runs| {
            let mut printed = String::new();
            for ran in runs {
                let ran = ran.succeeded()?;
                printed.extend([&ran.stdout, "\n", &ran.stderr, "\n"]);
            }
            let is_warning = |line: &&str| {
                [
                    "deprecated",
                    "Ignored build scripts",
                    "Blocked ",
                    "install-scripts",
                ]
                .iter()
                .any(|it| line.contains(it))
            };
            let warnings = printed.lines().filter(is_warning).map(clip).collect();
            Ok(Installed {
                changes: changes::read(manager, &printed),
                warnings,
            })
        });
        Ok(task.labelled(manager.program()))
    }

    fn for_javascript(&self, manager: Manager, wanted: &Installation) -> Result<Invocation> {
        let verb = if wanted.packages.is_empty() {
            "install"
        } else {
            "add"
        };
        let words: &[&str] = match (manager, wanted.global) {
            // `--long` has it name each change.
            (Manager::Npm, _) => &["npm", "install", "--long", "--no-audit", "--no-fund"],
            (Manager::Pnpm, _) => &["pnpm", verb, "--reporter=append-only"],
            (Manager::Yarn, true) => &["yarn", "global", "add", "--non-interactive"],
            (Manager::Yarn, false) => &["yarn", verb, "--non-interactive"],
            (Manager::YarnBerry, true) => {
                return Err(manager.lacks("`global`", "add it to the project"));
            }
            _ => &[manager.program(), verb],
        };
        let section = match (wanted.section, manager) {
            (Some(Section::Main), Manager::Npm | Manager::Pnpm) => Some("--save-prod"),
            (Some(Section::Dev), Manager::Npm | Manager::Pnpm) => Some("--save-dev"),
            (Some(Section::Optional), Manager::Npm | Manager::Pnpm) => Some("--save-optional"),
            (Some(Section::Dev), _) => Some("--dev"),
            (Some(Section::Optional), _) => Some("--optional"),
            _ => None,
        };
        let no_scripts = if manager == Manager::YarnBerry {
            "--mode=skip-build"
        } else {
            "--ignore-scripts"
        };
        let is_pnpm_root = manager == Manager::Pnpm
            && self.package.directory.join("pnpm-workspace.yaml").is_file();
        Ok(self
            .command(words)?
            .and(section)
            .and_if(wanted.global && manager != Manager::Yarn, "--global")
            .and_if(
                is_pnpm_root && verb == "add" && !wanted.global,
                "--workspace-root",
            )
            .and_if(!wanted.scripts, no_scripts))
    }

    /// Building a source distribution runs its code, so without `scripts` only wheels will do.
    fn for_python(&self, manager: Manager, wanted: &Installation) -> Result<Invocation> {
        let (adds, is_dev) = (
            !wanted.packages.is_empty(),
            wanted.section == Some(Section::Dev),
        );
        let mut command = match (manager, wanted.section) {
            (Manager::Pip | Manager::UvPip, Some(_)) => {
                return Err(manager.lacks(
                    "`save` here, as it records nothing",
                    "leave it out, and edit the requirements",
                ));
            }
            (_, Some(Section::Optional)) => {
                return Err(manager.lacks(
                    "`save: optional` without an extra's name",
                    "add it with `bash`",
                ));
            }
            (Manager::Poetry, _) if wanted.global => {
                return Err(manager.lacks("`global`", "add it to the project"));
            }
            (Manager::Pip, _) if wanted.global => {
                self.command(&["python3", "-m", "pip", "install", "--user"])?
            }
            (_, _) if wanted.global => self.command(&["uv", "tool", "install"])?,
            (Manager::Pip | Manager::UvPip, _) if adds => self.pip(manager, "install")?,
            (Manager::Pip | Manager::UvPip, _) => self
                .pip(manager, "install")?
                .and(self.requirements(wanted)?),
            (Manager::Uv, _) if adds => self.command(&["uv", "add"])?.and_if(is_dev, "--dev"),
            // An exact sync would remove what was installed by hand.
            (Manager::Uv, _) => self.command(&["uv", "sync", "--inexact"])?,
            _ if adds => self
                .command(&["poetry", "add", "--no-interaction"])?
                .and_if(is_dev, "--group=dev"),
            _ => self.command(&["poetry", "install", "--no-interaction"])?,
        };
        match manager {
            _ if wanted.scripts => {}
            Manager::Pip => command = command.and(["--only-binary=:all:"]),
            Manager::Poetry => command
                .variables
                .push(("POETRY_INSTALLER_ONLY_BINARY", ":all:")),
            _ => command = command.and(["--no-build"]),
        }
        Ok(command)
    }

    fn requirements(&self, wanted: &Installation) -> Result<[&'static str; 2]> {
        match self.package.directory.join("requirements.txt").is_file() {
            true => Ok(["-r", "requirements.txt"]),
            false if wanted.scripts => Ok(["-e", "."]),
            false => Err(Error::invalid(
                "there is no `requirements.txt`, and installing the project itself runs its build",
            )
            .hint("allow that with `lifecycleScripts`, or name `packages`")),
        }
    }

    fn for_rust(&self, wanted: &Installation) -> Result<Invocation> {
        match (wanted.global, wanted.packages.is_empty()) {
            (true, _) if !wanted.scripts => Err(Error::invalid(
                "`cargo install` runs the packages' build scripts",
            )
            .hint("allow that with `lifecycleScripts`")),
            (true, _) => self.command(&["cargo", "install"]),
            (false, true) => self.command(&["cargo", "fetch"]),
            (false, false) => Ok(self
                .command(&["cargo", "add"])?
                .and_if(wanted.section == Some(Section::Dev), "--dev")
                .and_if(wanted.section == Some(Section::Optional), "--optional")),
        }
    }

    fn for_go(&self, wanted: &Installation) -> Result<Invocation> {
        if matches!(wanted.section, Some(Section::Dev | Section::Optional)) {
            return Err(
                Manager::Go.lacks("this `save`", "leave it out; Go has one kind of dependency")
            );
        }
        match (wanted.global, wanted.packages.is_empty()) {
            (true, _) => self.command(&["go", "install"]),
            (false, true) => self.command(&["go", "mod", "download"]),
            (false, false) => self.command(&["go", "get"]),
        }
    }
}
