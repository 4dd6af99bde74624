//! Dependencies that have newer versions, as each package manager reports them.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use wstack_api::{Error, Result};

use crate::package::json_at;
use crate::parse::{entries, items, json, text, values};
use crate::{Manager, Ran, Task, Toolchain, clip};

#[derive(Debug)]
pub struct Updates {
    pub packages: Vec<Outdated>,
    /// pip and bun take a package for up to date when the registry fails to answer for it.
    pub may_be_incomplete: bool,
}

#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outdated {
    /// Known only for Go.
    pub is_indirect: bool,
    pub name: String,
    /// Empty if it is not installed.
    pub current: String,
    /// The newest version that the manifest allows; empty if the manager does not say.
    pub wanted: String,
    /// Empty if the package is listed only for being deprecated.
    pub latest: String,
    /// The maintainer's reason, which may be empty.
    pub deprecated: Option<String>,
}

impl Toolchain<'_> {
    /// With `deprecated`, also packages that are up to date but deprecated.
    pub fn outdated(&self, deprecated: bool) -> Result<Task<Updates>> {
        let manager = self.manager_of_manifest()?;
        if deprecated && !matches!(manager, Manager::Npm | Manager::Pnpm | Manager::Go) {
            return Err(manager.lacks(
                "`include_deprecated`",
                "leave it out; only npm, pnpm and go report that",
            ));
        }
        let command = match manager {
            Manager::Npm => self.command(&["npm", "outdated", "--json"]),
            Manager::Pnpm => self.command(&["pnpm", "outdated", "--format=json"]),
            Manager::Yarn => self.command(&["yarn", "outdated", "--json"]),
            Manager::YarnBerry => Err(Error::invalid(
                "yarn has had no report of outdated packages since version 2",
            )
            .hint("ask about one package with `yarn npm info <name> --fields version`")),
            Manager::Bun => self.command(&["bun", "outdated"]),
            Manager::Poetry => self.command(&["poetry", "show", "--outdated", "--no-interaction"]),
            Manager::Pip | Manager::UvPip | Manager::Uv => self
                .pip(manager, "list")
                .map(|it| it.and(["--outdated", "--exclude-editable", "--format=json"])),
            Manager::Cargo => self.command(&["cargo", "update", "--dry-run", "--verbose"]),
            Manager::Go => {
                self.command(&["go", "list", "-mod=readonly", "-m", "-u", "-json", "all"])
            }
        }?;
        let lockfile = if manager == Manager::Cargo {
            "Cargo.lock"
        } else {
            "package-lock.json"
        };
        let lockfile = self
            .package
            .directories()
            .map(|it| it.join(lockfile))
            .find(|it| it.is_file());
        let task = Task::new(command.online(), move |ran| {
            let mut found = read(manager, &ran, lockfile.is_some())?;
            if deprecated && manager == Manager::Npm {
                let lockfile = lockfile.ok_or_else(|| {
                    manager.lacks(
                        "`include_deprecated` without a lockfile",
                        "call `install` first",
                    )
                })?;
                add_deprecated(&mut found, &json_at(&lockfile));
            }
            found.retain(|it| deprecated || !it.latest.is_empty());
            found.sort();
            found.dedup();
            Ok(Updates {
                packages: found,
                may_be_incomplete: matches!(manager, Manager::Pip | Manager::Bun),
            })
        });
        Ok(task.labelled(manager.program()))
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
        Manager::Go => values(&ran.stdout).filter_map(|it| go(&it)).collect(),
    };
    // These exit with 1 to say that they found something.
    let may_fail =
        matches!(manager, Manager::Npm | Manager::Pnpm | Manager::Yarn) && !found.is_empty();
    if ran.status == 0 || may_fail {
        Ok(found)
    } else {
        Err(ran.failure())
    }
}

fn row(name: &str, current: &str, wanted: &str, latest: &str) -> Outdated {
    let [name, current, wanted, latest] = [name, current, wanted, latest].map(String::from);
    Outdated {
        name,
        current,
        wanted,
        latest,
        ..Outdated::default()
    }
}

/// In a workspace, a name has a list with an entry for each dependent.
fn npm(report: &Value) -> Vec<Outdated> {
    let mut found = Vec::new();
    for (name, value) in entries(report) {
        let versions = value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice);
        found.extend(
            versions
                .iter()
                .filter(|it| it["latest"].is_string())
                .map(|it| {
                    let (current, latest) = (text(&it["current"]), text(&it["latest"]));
                    let is_newest = current == latest && it["wanted"] == latest;
                    let row = if is_newest {
                        row(name, current, "", "")
                    } else {
                        row(name, current, text(&it["wanted"]), latest)
                    };
                    Outdated {
                        deprecated: (it["isDeprecated"] == true).then(String::new),
                        ..row
                    }
                }),
        );
    }
    found
}

/// npm's lockfile has the notices that packages had when they were resolved.
fn add_deprecated(found: &mut Vec<Outdated>, lockfile: &Value) {
    for (path, package) in entries(&lockfile["packages"]) {
        let Some(reason) = package["deprecated"].as_str() else {
            continue;
        };
        let (name, version) = (
            path.rsplit("node_modules/").next().unwrap_or(path),
            text(&package["version"]),
        );
        let deprecated = Some(clip(reason));
        match found
            .iter_mut()
            .find(|it| it.name == name && it.current == version)
        {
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
        .find(|it| it["type"] == "table")
        .unwrap_or_default();
    items(&table["data"]["body"])
        .iter()
        .map(|it| row(text(&it[0]), text(&it[1]), text(&it[2]), text(&it[3])))
        .collect()
}

fn bun(output: &str) -> Vec<Outdated> {
    let of_line = |line: &str| {
        // A name may be followed by a remark such as `(dev)`.
        let cells = line
            .split(['|', '│'])
            .filter_map(|it| it.split_whitespace().next());
        match Vec::from_iter(cells)[..] {
            [name, current, wanted, latest, ..] if current.starts_with(char::is_numeric) => {
                Some(row(name, current, wanted, latest))
            }
            _ => None,
        }
    };
    output.lines().filter_map(of_line).collect()
}

fn poetry(output: &str) -> Vec<Outdated> {
    let of_line =
        |line: &str| match Vec::from_iter(line.split_whitespace().filter(|it| *it != "(!)"))[..] {
            [name, current, latest, ..] if current.starts_with(char::is_numeric) => {
                Some(row(name, current, "", latest))
            }
            _ => None,
        };
    output.lines().filter_map(of_line).collect()
}

fn pip(ran: &Ran) -> Result<Vec<Outdated>> {
    // When its retries run out, pip takes the package for up to date and succeeds.
    if let Some(last) = ran
        .stderr
        .lines()
        .find(|it| it.contains("Retry(total=0") || it.contains("Could not fetch"))
    {
        let cause = last.split_once(" after ").map_or(last, |(_, cause)| cause);
        return Err(
            Error::failed(format!("pip could not reach its index: {}", clip(cause)))
                .hint("check the network and pip's config"),
        );
    }
    let of_entry = |it: &Value| {
        row(
            text(&it["name"]),
            text(&it["version"]),
            "",
            text(&it["latest_version"]),
        )
    };
    Ok(json(&ran.stdout)
        .as_array()
        .ok_or_else(|| ran.failure())?
        .iter()
        .map(of_entry)
        .collect())
}

/// Without a lockfile every crate is being added; with one, those are not in use yet.
fn cargo(output: &str, is_locked: bool) -> Vec<Outdated> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?m)^ +(?<verb>Updating|Unchanged|Adding) (?<name>\S+) v(?<current>\S+)(?: \(registry `[^`]*`\))?",
            r"(?: -> v(?<wanted>\S+))?(?: \((?:[^)]*, )?(?:available|latest): v(?<latest>[^\s,)]+))?",
        ))
        .expect("a valid pattern")
    });
    let of_line = |found: regex::Captures<'_>| {
        let [wanted, latest] =
            ["wanted", "latest"].map(|name| found.name(name).map(|it| it.as_str()));
        Some(row(
            &found["name"],
            &found["current"],
            wanted.unwrap_or(&found["current"]),
            latest.or(wanted)?,
        ))
    };
    LINE.captures_iter(output)
        .filter(|it| !is_locked || &it["verb"] != "Adding")
        .filter_map(of_line)
        .collect()
}

fn go(module: &Value) -> Option<Outdated> {
    let (latest, deprecated) = (
        text(&module["Update"]["Version"]),
        module["Deprecated"].as_str().map(clip),
    );
    let is_listed = module["Main"] != true && (!latest.is_empty() || deprecated.is_some());
    let row = row(text(&module["Path"]), text(&module["Version"]), "", latest);
    is_listed.then(|| Outdated {
        is_indirect: module["Indirect"] == true,
        deprecated,
        ..row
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
                matches!(&listed(sample).unwrap()[..], [it] if [&it.name, &it.current, &it.latest] == ["a", "1.0", "2.0"])
            );
            crate::mutation::each_mutant(&[sample], |text| {
                assert_eq!(listed(text), listed(&text.replace('\n', "\r\n")))
            });
        }
    }
}
