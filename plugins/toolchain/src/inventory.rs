//! Asking a package manager what it has installed, and where.

use std::path::PathBuf;

use serde_json::Value;
use wstack_api::Result;

use crate::parse::{items, json, text, values};
use crate::{Manager, Task, Toolchain};

pub struct Description {
    pub name: String,
    pub version: String,
    pub license: Option<String>,
    pub folder: Option<PathBuf>,
    /// Of the project's workspace.
    pub is_member: bool,
}

impl Toolchain<'_> {
    /// For Cargo and for Yarn 2 and later. Either may fetch a locked package that it lacks, and
    /// runs none.
    pub fn descriptions(&self) -> Result<Task<Vec<Description>>> {
        let (words, read): (&[_], fn(&str) -> _) = match self.manager() {
            Manager::Cargo => (
                &[
                    "cargo",
                    "metadata",
                    "--format-version=1",
                    "--locked",
                    "--all-features",
                ],
                cargo,
            ),
            Manager::YarnBerry => (
                &[
                    "yarn",
                    "info",
                    "--all",
                    "--recursive",
                    "--manifest",
                    "--json",
                ],
                yarn,
            ),
            other => {
                return Err(other.lacks("a request for licences", "read the packages' own files"));
            }
        };
        Ok(Task::new(self.command(words)?.online(), move |ran| {
            Some(read(&ran.stdout))
                .filter(|it| ran.status == 0 && !it.is_empty())
                .ok_or_else(|| ran.failure())
        }))
    }

    /// Where the project's Python packages are installed.
    pub fn site_packages(&self) -> Option<PathBuf> {
        let environment = self.python_environment()?;
        let versions = environment
            .join("lib")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path());
        versions
            .chain([environment.join("Lib")])
            .map(|it| it.join("site-packages"))
            .find(|it| it.is_dir())
    }

    /// Poetry keeps environments outside the project, and only it knows where.
    pub async fn in_poetrys_environment(mut self) -> Self {
        if self.manager() == Manager::Poetry && self.python_environment().is_none() {
            let told = self
                .run(&["poetry", "env", "info", "--path"], None)
                .await
                .and_then(|it| it.succeeded());
            self.environment = told.ok().map(|it| it.stdout.trim().into());
        }
        self
    }

    pub async fn go_module_cache(&self) -> Result<PathBuf> {
        Ok(self
            .run(&["go", "env", "GOMODCACHE"], None)
            .await?
            .succeeded()?
            .stdout
            .trim()
            .into())
    }

    /// Each with its version.
    pub async fn imported_go_modules(&self) -> Result<Vec<(String, String)>> {
        let format = "{{with .Module}}{{with or .Replace .}}{{.Path}} {{.Version}}{{end}}{{end}}";
        let listed = self
            .run(&["go", "list", "-e", "-deps", "-f", format, "./..."], None)
            .await?
            .succeeded()?;
        let modules = listed.stdout.lines().filter_map(|it| it.split_once(' '));
        Ok(modules
            .map(|(name, version)| (name.into(), version.into()))
            .collect())
    }
}

fn cargo(output: &str) -> Vec<Description> {
    let report = json(output);
    let describe = |it: &Value| Description {
        name: text(&it["name"]).into(),
        version: text(&it["version"]).into(),
        license: it["license"]
            .as_str()
            .map(Into::into)
            .or(it["license_file"].as_str().map(|it| format!("see {it}"))),
        folder: PathBuf::from(text(&it["manifest_path"]))
            .parent()
            .map(Into::into),
        is_member: items(&report["workspace_members"]).contains(&it["id"]),
    };
    items(&report["packages"]).iter().map(describe).collect()
}

fn yarn(output: &str) -> Vec<Description> {
    let describe = |it: Value| {
        let (locator, details) = (text(&it["value"]), &it["children"]);
        let (end, _) = locator.match_indices('@').find(|(at, _)| *at > 0)?;
        Some(Description {
            name: locator[..end].into(),
            version: text(&details["Version"]).into(),
            license: details["Manifest"]["License"].as_str().map(Into::into),
            folder: None,
            is_member: locator[end..].starts_with("@workspace:"),
        })
    };
    values(output).filter_map(describe).collect()
}
