//! The version in `package.json`, `Cargo.toml` and `pyproject.toml`. Setting it changes no other
//! byte.

use std::ops::Range;
use std::path::Path;

use jsonc_parser::ast;
use semver::{Prerelease, Version};
use toml_edit::{Document, Item};
use wstack_api::{Context, Error, Plan, ProjectPath, Result};

use crate::release::steps::Steps;
use crate::release::text_file::TextFile;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Npm,
    Cargo,
    Python,
}

pub struct Manifest {
    kind: Kind,
    file: TextFile,
    pub version: Version,
    /// The version with its quotes.
    bytes: Range<usize>,
}

impl Manifest {
    /// Those that state a version, and do not inherit it or leave it to the build.
    pub async fn all_in(folder: &Path, cx: &Context) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for kind in [Kind::Npm, Kind::Cargo, Kind::Python] {
            let file = TextFile::load(folder.join(kind.name()), cx).await?;
            let broken = |problem: String| {
                Error::invalid(format!(
                    "cannot read the version in `{}`: {problem}",
                    file.file.path
                ))
                .hint("correct the file")
            };
            let Some((written, bytes)) = kind.find(&file.text).map_err(broken)? else {
                continue;
            };
            let version = match kind {
                Kind::Python => from_python(&written),
                _ => Version::parse(&written).ok(),
            };
            let version =
                version.ok_or_else(|| broken(format!("`{written}` is not a semantic version")))?;
            all.push(Self {
                kind,
                file,
                version,
                bytes,
            });
        }
        Ok(all)
    }

    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    pub fn path(&self) -> &ProjectPath {
        &self.file.file.path
    }

    /// A lockfile repeats the version, and only its package manager may change it. Returns its
    /// name.
    pub fn refresh_lockfile(&self, steps: &mut Steps, cx: &Context) -> Result<Option<String>> {
        let (name, command): (_, &[&str]) = match self.kind {
            Kind::Npm => (
                "package-lock.json",
                &[
                    "npm",
                    "install",
                    "--package-lock-only",
                    "--ignore-scripts",
                    "--no-audit",
                    "--no-fund",
                ],
            ),
            Kind::Cargo => ("Cargo.lock", &["cargo", "update", "--workspace"]),
            Kind::Python => ("uv.lock", &["uv", "lock"]),
        };
        let folders = self
            .path()
            .absolute()
            .ancestors()
            .skip(1)
            .take_while(|it| it.starts_with(&cx.workspace().root));
        let Some(depth) = folders.into_iter().position(|it| it.join(name).is_file()) else {
            return Ok(None);
        };
        wstack_toolchain::on_path(command[0], cx)?;
        steps.add(command, &[]);
        Ok(Some("../".repeat(depth) + name))
    }

    pub async fn set<'a>(
        self,
        version: &Version,
        plan: Plan<'a>,
        cx: &Context,
    ) -> Result<Plan<'a>> {
        let written = if self.kind == Kind::Python {
            for_python(version)?
        } else {
            version.to_string()
        };
        let mut places = vec![self.bytes.clone()];
        if self.kind == Kind::Cargo {
            places.extend(self.requirements_on_members(cx).await?);
        }
        places.sort_by_key(|it| std::cmp::Reverse(it.start));
        let mut text = self.file.text.clone();
        for place in places {
            // Quotes, and an operator such as `=`, stay.
            let quoted = &text[place.clone()];
            let start = quoted.find(|it: char| it.is_ascii_digit()).unwrap_or(1);
            text.replace_range(
                place.start + start..place.start + quoted.trim_end_matches(['"', '\'']).len(),
                &written,
            );
        }
        self.file.replace(&text, plan)
    }

    /// The versions that this manifest asks of crates which inherit the workspace's.
    async fn requirements_on_members(&self, cx: &Context) -> Result<Vec<Range<usize>>> {
        let document = Document::parse(&*self.file.text).map_err(Error::invalid)?;
        let tables = [
            &["workspace", "dependencies"][..],
            &["dependencies"],
            &["dev-dependencies"],
            &["build-dependencies"],
        ];
        let tables = tables
            .into_iter()
            .filter_map(|keys| at(document.as_item(), keys)?.as_table_like());
        let on_path = |(_, it): (_, &Item)| {
            let version = it
                .get("version")
                .filter(|it| it.as_str().is_some_and(|it| !it.contains([',', '*'])))?;
            Some((it.get("path")?.as_str()?.to_owned(), version.span()?))
        };
        let mut places = Vec::new();
        for (path, place) in Vec::from_iter(tables.flat_map(|it| it.iter()).filter_map(on_path)) {
            let member = self
                .path()
                .absolute()
                .with_file_name(path)
                .join("Cargo.toml");
            let Ok(member) = TextFile::load(member, cx).await else {
                continue;
            };
            let member = Document::parse(member.text).ok();
            if member
                .is_some_and(|it| at(it.as_item(), &["package", "version", "workspace"]).is_some())
            {
                places.push(place);
            }
        }
        Ok(places)
    }
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Npm => "package.json",
            Self::Cargo => "Cargo.toml",
            Self::Python => "pyproject.toml",
        }
    }

    fn find(self, text: &str) -> Result<Option<(String, Range<usize>)>, String> {
        let places: [&[&str]; 2] = match self {
            Self::Cargo => [
                &["package", "version"],
                &["workspace", "package", "version"],
            ],
            Self::Python => [&["project", "version"], &["tool", "poetry", "version"]],
            Self::Npm => {
                let parsed =
                    jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
                let Some(ast::Value::Object(fields)) = parsed.map_err(|it| it.to_string())?.value
                else {
                    return Ok(None);
                };
                return Ok(fields
                    .get_string("version")
                    .map(|it| (it.value.to_string(), it.range.start..it.range.end)));
            }
        };
        let document = Document::parse(text).map_err(|it| it.to_string())?;
        let stated = |keys| {
            at(document.as_item(), keys).and_then(|it| Some((it.as_str()?.into(), it.span()?)))
        };
        Ok(places.into_iter().find_map(stated))
    }
}

fn at<'a>(item: &'a Item, keys: &[&str]) -> Option<&'a Item> {
    keys.iter().try_fold(item, |item, key| item.get(key))
}

/// `1.2rc1` is `1.2.0-rc.1`. Epochs, post-releases and a fourth number have no such spelling.
fn from_python(written: &str) -> Option<Version> {
    use pep440_rs::PrereleaseKind::{Alpha, Beta, Rc};

    let parsed = written.parse::<pep440_rs::Version>().ok();
    let parsed = parsed.filter(|it| it.epoch() == 0 && !it.is_post() && it.release().len() <= 3)?;
    let [major, minor, patch] = [0, 1, 2].map(|at| parsed.release().get(at).copied().unwrap_or(0));
    let pre = match (parsed.pre().map(|it| (it.kind, it.number)), parsed.dev()) {
        (Some((Alpha, number)), _) => format!("alpha.{number}"),
        (Some((Beta, number)), _) => format!("beta.{number}"),
        (Some((Rc, number)), _) => format!("rc.{number}"),
        // A number sorts before any name, as a development release does.
        (None, Some(number)) => format!("0.dev.{number}"),
        (None, None) => String::new(),
    };
    Some(Version {
        pre: Prerelease::new(&pre).ok()?,
        ..Version::new(major, minor, patch)
    })
}

fn for_python(version: &Version) -> Result<String> {
    let written = version.to_string().parse::<pep440_rs::Version>().ok();
    written
        .map(|it| it.to_string())
        .filter(|it| from_python(it).as_ref() == Some(version))
        .ok_or_else(|| {
            Error::invalid(format!("Python has no version like {version}"))
                .hint("name the pre-release `alpha`, `beta` or `rc`")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_found_with_its_quotes() {
        for (kind, sample) in [
            (
                Kind::Npm,
                "{\"é\":{\"version\":\"0\"},\n\"version\":\"1.2.3\"}",
            ),
            (Kind::Cargo, "# é\n[workspace.package]\nversion = '1.2.3'\n"),
            (
                Kind::Python,
                "tool.poetry = { name = \"é\", version = \"1.2rc3\" }\n",
            ),
        ] {
            assert!(matches!(kind.find(sample), Ok(Some(_))));
            crate::mutation::each_mutant(&[sample], |text| {
                let Ok(Some((written, bytes))) = kind.find(text) else {
                    return;
                };
                assert!(
                    text[bytes.clone()].starts_with(['"', '\''])
                        && text[bytes].ends_with(['"', '\''])
                );
                assert!(from_python(&written).is_none_or(|it| for_python(&it).is_ok()));
            });
        }
    }
}
