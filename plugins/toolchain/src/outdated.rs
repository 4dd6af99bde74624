//! Asks a package manager which dependencies have newer versions.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wstack_api::{Error, Result};

use crate::diagnostic::clip;
use crate::invocation::Invocation;
use crate::manager::Manager;
use crate::package::json_at;
use crate::parse::{entries, items, json, text, values};
use crate::ran::Ran;
use crate::task::Task;
use crate::toolchain::Toolchain;

/// The dependencies of a package that could be updated.
#[derive(Debug)]
pub struct Updates {
    /// The dependencies, with the direct ones first.
    pub packages: Vec<Outdated>,
    /// Whether some may be missing. pip and bun take a package for up to date when the registry
    /// fails to answer for it.
    pub may_be_incomplete: bool,
}

/// A dependency that has a newer version, or is deprecated.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outdated {
    /// Whether only other dependencies need it. That is known only for Go.
    pub is_indirect: bool,
    /// The package's name.
    pub name: String,
    /// The installed version, which is empty if there is none.
    pub current: String,
    /// The newest version that the manifest allows, which is empty if the manager does not say.
    pub wanted: String,
    /// The newest version, which is empty if the package is listed only for being deprecated.
    pub latest: String,
    /// The maintainer's reason for deprecating it, which may be empty.
    pub deprecated: Option<String>,
}

impl Updates {
    /// Returns the task that lists a package's updates. With `include_deprecated`, it also lists
    /// dependencies that are up to date but deprecated.
    pub fn task(tools: &Toolchain<'_>, include_deprecated: bool) -> Result<Task<Self>> {
        let manager = Manager::for_manifest(tools)?;
        if include_deprecated && !matches!(manager, Manager::Npm | Manager::Pnpm | Manager::Go) {
            let hint = "leave it out; only npm, pnpm and go report that";
            return Err(manager.cannot_honour("`include_deprecated`", hint));
        }
        let command = command(tools, manager)?.online();
        let lockfile_name = match manager {
            Manager::Cargo => "Cargo.lock",
            _ => "package-lock.json",
        };
        let lockfile = tools
            .package
            .directories()
            .map(|directory| directory.join(lockfile_name))
            .find(|file| file.is_file());
        let task = Task::new(command, move |ran| {
            let mut packages = read(manager, &ran, lockfile.is_some())?;
            if !include_deprecated {
                packages.retain(|package| !package.latest.is_empty());
            } else if manager == Manager::Npm {
                let Some(lockfile) = lockfile else {
                    let input = "`include_deprecated` without a lockfile";
                    return Err(manager.cannot_honour(input, "call `install` first"));
                };
                add_deprecated(&mut packages, &json_at(&lockfile));
            }
            packages.sort();
            packages.dedup();
            Ok(Self {
                packages,
                may_be_incomplete: matches!(manager, Manager::Pip | Manager::Bun),
            })
        });
        Ok(task.labelled(manager.program()))
    }
}

fn command(tools: &Toolchain<'_>, manager: Manager) -> Result<Invocation> {
    match manager {
        Manager::Npm => tools.command(&["npm", "outdated", "--json"]),
        Manager::Pnpm => tools.command(&["pnpm", "outdated", "--format=json"]),
        Manager::Yarn => tools.command(&["yarn", "outdated", "--json"]),
        Manager::YarnBerry => {
            let message = "yarn has had no report of outdated packages since version 2";
            let hint = "ask about one package with `yarn npm info <name> --fields version`";
            Err(Error::invalid(message).hint(hint))
        }
        Manager::Bun => tools.command(&["bun", "outdated"]),
        Manager::Poetry => tools.command(&["poetry", "show", "--outdated", "--no-interaction"]),
        Manager::Pip | Manager::UvPip | Manager::Uv => {
            let command = manager.pip(tools, "list")?;
            Ok(command.args(["--outdated", "--exclude-editable", "--format=json"]))
        }
        Manager::Cargo => tools.command(&["cargo", "update", "--dry-run", "--verbose"]),
        Manager::Go => tools.command(&["go", "list", "-mod=readonly", "-m", "-u", "-json", "all"]),
    }
}

fn read(manager: Manager, ran: &Ran, is_locked: bool) -> Result<Vec<Outdated>> {
    let found = match manager {
        Manager::Npm | Manager::Pnpm => npm(&json(&ran.stdout)),
        Manager::Yarn | Manager::YarnBerry => yarn(&ran.stdout),
        Manager::Bun => bun(&ran.stdout),
        Manager::Poetry => poetry(&ran.stdout),
        Manager::Pip | Manager::UvPip | Manager::Uv => pip(ran)?,
        Manager::Cargo => cargo(&ran.stderr, is_locked),
        Manager::Go => values(&ran.stdout)
            .filter_map(|module| go(&module))
            .collect(),
    };
    // These exit with 1 to say that they found something.
    let may_fail =
        matches!(manager, Manager::Npm | Manager::Pnpm | Manager::Yarn) && !found.is_empty();
    if ran.status != 0 && !may_fail {
        return Err(ran.failure());
    }
    Ok(found)
}

/// Makes an entry from the columns of a manager's table.
fn row(name: &str, current: &str, wanted: &str, latest: &str) -> Outdated {
    Outdated {
        name: name.into(),
        current: current.into(),
        wanted: wanted.into(),
        latest: latest.into(),
        ..Outdated::default()
    }
}

/// Reads npm's and pnpm's report. In a workspace, a name has a list with an entry for each
/// dependent.
fn npm(report: &Value) -> Vec<Outdated> {
    let mut found = Vec::new();
    for (name, value) in entries(report) {
        let uses = match value {
            Value::Array(uses) => uses,
            only => std::slice::from_ref(only),
        };
        for versions in uses {
            let Some(latest) = versions["latest"].as_str() else {
                continue;
            };
            let current = text(&versions["current"]);
            let mut package = if current == latest && versions["wanted"] == latest {
                row(name, current, "", "")
            } else {
                row(name, current, text(&versions["wanted"]), latest)
            };
            if versions["isDeprecated"] == true {
                package.deprecated = Some(String::new());
            }
            found.push(package);
        }
    }
    found
}

/// Adds the notices from npm's lockfile, which are those that packages had when they were resolved.
fn add_deprecated(found: &mut Vec<Outdated>, lockfile: &Value) {
    for (path, package) in entries(&lockfile["packages"]) {
        let Some(reason) = package["deprecated"].as_str() else {
            continue;
        };
        let name = path.rsplit("node_modules/").next().unwrap_or(path);
        let version = text(&package["version"]);
        let deprecated = Some(clip(reason));
        let listed = found
            .iter_mut()
            .find(|listed| listed.name == name && listed.current == version);
        match listed {
            Some(listed) => listed.deprecated = deprecated,
            None => found.push(Outdated {
                deprecated,
                ..row(name, version, "", "")
            }),
        }
    }
}

fn yarn(output: &str) -> Vec<Outdated> {
    let table = values(output)
        .find(|message| message["type"] == "table")
        .unwrap_or_default();
    let mut found = Vec::new();
    for cells in items(&table["data"]["body"]) {
        let cell = |index: usize| text(&cells[index]);
        found.push(row(cell(0), cell(1), cell(2), cell(3)));
    }
    found
}

fn bun(output: &str) -> Vec<Outdated> {
    let mut found = Vec::new();
    for line in output.lines() {
        // A name may be followed by a remark such as `(dev)`.
        let cells: Vec<_> = line
            .split(['|', '│'])
            .filter_map(|cell| cell.split_whitespace().next())
            .collect();
        if let [name, current, wanted, latest, ..] = cells[..]
            && current.starts_with(char::is_numeric)
        {
            found.push(row(name, current, wanted, latest));
        }
    }
    found
}

fn poetry(output: &str) -> Vec<Outdated> {
    let mut found = Vec::new();
    for line in output.lines() {
        let cells: Vec<_> = line
            .split_whitespace()
            .filter(|cell| *cell != "(!)")
            .collect();
        if let [name, current, latest, ..] = cells[..]
            && current.starts_with(char::is_numeric)
        {
            found.push(row(name, current, "", latest));
        }
    }
    found
}

fn pip(ran: &Ran) -> Result<Vec<Outdated>> {
    // When its retries run out, pip takes the package for up to date and succeeds.
    for line in ran.stderr.lines() {
        if line.contains("Retry(total=0") || line.contains("Could not fetch") {
            let cause = line.split_once(" after ").map_or(line, |(_, cause)| cause);
            let message = format!("pip could not reach its index: {}", clip(cause));
            return Err(Error::failed(message).hint("check the network and pip's config"));
        }
    }
    let Value::Array(packages) = json(&ran.stdout) else {
        return Err(ran.failure());
    };
    let mut found = Vec::new();
    for package in &packages {
        let field = |name: &str| text(&package[name]);
        found.push(row(
            field("name"),
            field("version"),
            "",
            field("latest_version"),
        ));
    }
    Ok(found)
}

/// Reads the output of `cargo update --dry-run`. Without a lockfile it is "adding" every crate, and
/// with one, the crates that it is adding are not in use yet.
fn cargo(output: &str, is_locked: bool) -> Vec<Outdated> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?m)^ +(?<verb>Updating|Unchanged|Adding) (?<name>\S+) v(?<current>\S+)",
            r"(?: \(registry `[^`]*`\))?(?: -> v(?<wanted>\S+))?",
            r"(?: \((?:[^)]*, )?(?:available|latest): v(?<latest>[^\s,)]+))?",
        ))
        .expect("a valid pattern")
    });
    let mut found = Vec::new();
    for line in LINE.captures_iter(output) {
        if is_locked && &line["verb"] == "Adding" {
            continue;
        }
        let wanted = line.name("wanted");
        let Some(latest) = line.name("latest").or(wanted) else {
            continue;
        };
        let current = &line["current"];
        let wanted = wanted.map_or(current, |wanted| wanted.as_str());
        found.push(row(&line["name"], current, wanted, latest.as_str()));
    }
    found
}

fn go(module: &Value) -> Option<Outdated> {
    let latest = text(&module["Update"]["Version"]);
    let deprecated = module["Deprecated"].as_str().map(clip);
    if module["Main"] == true || (latest.is_empty() && deprecated.is_none()) {
        return None;
    }
    Some(Outdated {
        is_indirect: module["Indirect"] == true,
        deprecated,
        ..row(text(&module["Path"]), text(&module["Version"]), "", latest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_of_bun_and_poetry_are_understood() {
        let table = "| Package | Current | Update | Latest |\n|---|---|---|---|\n| a (dev) | 2.0.0 | 2.1.0 | 3.0.1 |";
        assert_eq!(bun(table), [row("a", "2.0.0", "2.1.0", "3.0.1")]);
        assert_eq!(
            poetry("six (!) 1.15.0 1.17.0 Python 2 and 3 utilities"),
            [row("six", "1.15.0", "", "1.17.0")]
        );
    }

    #[test]
    fn a_damaged_list_is_read_the_same_with_either_line_ending() {
        for (manager, sample) in [
            (
                Manager::Npm,
                "{\n\"a\":[{\"current\":\"1.0\",\"wanted\":\"1.1\",\"latest\":\"2.0\"}]}",
            ),
            (
                Manager::Yarn,
                "{\"type\":\"table\",\n\"data\":{\"body\":[[\"a\",\"1.0\",\"1.1\",\"2.0\"]]}}",
            ),
            (Manager::Bun, "│ a (dev) │ 1.0 │ 1.1 │ 2.0 │\n"),
            (Manager::Poetry, "a (!) 1.0 2.0 Its purpose\n"),
            (
                Manager::Pip,
                "[{\"name\":\"a\",\n\"version\":\"1.0\",\"latest_version\":\"2.0\"}]",
            ),
            (
                Manager::Cargo,
                "    Updating a v1.0 -> v1.1 (available: v2.0)\n",
            ),
            (
                Manager::Go,
                "{\"Path\":\"a\",\"Version\":\"1.0\",\n\"Update\":{\"Version\":\"2.0\"}}",
            ),
        ] {
            let listed = |text: &str| {
                let ran = Ran {
                    program: String::new(),
                    status: 0,
                    stdout: text.into(),
                    stderr: text.into(),
                };
                read(manager, &ran, true).ok()
            };
            assert!(
                matches!(&listed(sample).unwrap()[..], [only] if [&only.name, &only.current, &only.latest] == ["a", "1.0", "2.0"])
            );
            crate::mutation::each_mutant(&[sample], |text| {
                assert_eq!(listed(text), listed(&text.replace('\n', "\r\n")))
            });
        }
    }
}
