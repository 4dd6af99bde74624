//! Asks a package manager what it has installed, and where.

use std::path::{Path, PathBuf};

use serde_json::Value;
use wstack_api::Result;

use crate::manager::Manager;
use crate::parse::{items, json, text, values};
use crate::python::PythonEnvironment;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// Answers questions about the installed dependencies of one package.
pub struct Inventory<'a> {
    tools: &'a Toolchain<'a>,
}

/// What a manager knows about one package.
pub struct Description {
    /// The package's name.
    pub name: String,
    /// The version that is in use.
    pub version: String,
    /// The licence that its manifest declares.
    pub license: Option<String>,
    /// The folder with its source, if the manager says.
    pub folder: Option<PathBuf>,
    /// Whether it is a member of the project's workspace.
    pub is_member: bool,
}

impl<'a> Inventory<'a> {
    /// Makes the inventory of a toolchain's package.
    pub fn new(tools: &'a Toolchain<'a>) -> Self {
        Self { tools }
    }

    /// Describes every package in use. Only Cargo and Yarn from version 2 on can do that. Either
    /// may fetch a locked package that it lacks, but runs none.
    pub async fn descriptions(&self) -> Result<Vec<Description>> {
        let tools = self.tools;
        let manager = Manager::of(tools);
        let command = match manager {
            Manager::Cargo => tools.command(&["cargo", "metadata"])?.args([
                "--format-version=1",
                "--locked",
                "--all-features",
            ]),
            Manager::YarnBerry => tools.command(&["yarn", "info"])?.args([
                "--all",
                "--recursive",
                "--manifest",
                "--json",
            ]),
            other => {
                let hint = "read the packages' own files";
                return Err(other.cannot_honour("a request for licences", hint));
            }
        };
        let task = Task::new(command.online(), move |ran| {
            let found = match manager {
                Manager::Cargo => parse_cargo_metadata(&ran.stdout),
                _ => values(&ran.stdout).filter_map(parse_yarn_info).collect(),
            };
            if ran.status != 0 || found.is_empty() {
                return Err(ran.failure());
            }
            Ok(found)
        });
        tools.perform(task).await
    }

    /// Finds a Python package's environment. If that is not in the project or active, Poetry is
    /// asked, because it keeps environments in a place that only it knows.
    pub async fn python_environment(&self) -> Option<PythonEnvironment> {
        let found = PythonEnvironment::find(self.tools);
        if found.is_some() || Manager::of(self.tools) != Manager::Poetry {
            return found;
        }
        let path = self.ask(&["poetry", "env", "info", "--path"]).await.ok()?;
        Some(PythonEnvironment::at(path.trim()))
    }

    /// Returns the directory in which Go keeps downloaded modules.
    pub async fn go_module_cache(&self) -> Result<PathBuf> {
        let path = self.ask(&["go", "env", "GOMODCACHE"]).await?;
        Ok(path.trim().into())
    }

    /// Returns the name and version of each Go module that the code imports.
    pub async fn imported_go_modules(&self) -> Result<Vec<(String, String)>> {
        let format = "{{with .Module}}{{with or .Replace .}}{{.Path}} {{.Version}}{{end}}{{end}}";
        let words = ["go", "list", "-e", "-deps", "-f", format, "./..."];
        let listing = self.ask(&words).await?;
        let modules = listing
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, version)| (name.into(), version.into()));
        Ok(modules.collect())
    }

    /// Runs a command that must succeed, and returns its standard output.
    async fn ask(&self, words: &[&str]) -> Result<String> {
        let ran = self.tools.run(words, None).await?;
        Ok(ran.succeeded()?.stdout)
    }
}

fn parse_cargo_metadata(output: &str) -> Vec<Description> {
    let report = json(output);
    let members = items(&report["workspace_members"]);
    let describe = |package: &Value| {
        let license = package["license"].as_str().map(String::from);
        let license_file = package["license_file"].as_str();
        let manifest = Path::new(text(&package["manifest_path"]));
        Description {
            name: text(&package["name"]).into(),
            version: text(&package["version"]).into(),
            license: license.or(license_file.map(|file| format!("see {file}"))),
            folder: manifest.parent().map(PathBuf::from),
            is_member: members.contains(&package["id"]),
        }
    };
    items(&report["packages"]).iter().map(describe).collect()
}

fn parse_yarn_info(entry: Value) -> Option<Description> {
    let locator = text(&entry["value"]);
    let details = &entry["children"];
    // An `@` at the start belongs to the name's scope.
    let (name_end, _) = locator
        .match_indices('@')
        .find(|(position, _)| *position > 0)?;
    let (name, reference) = locator.split_at(name_end);
    Some(Description {
        name: name.into(),
        version: text(&details["Version"]).into(),
        license: details["Manifest"]["License"].as_str().map(String::from),
        folder: None,
        is_member: reference.starts_with("@workspace:"),
    })
}
