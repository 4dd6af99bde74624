use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{Access, Context, Error, Plan, Presentation, Result, Tool};
use wstack_toolchain::{Installation, Installed, Language, Package, Section as Saved};

use super::Project;
use super::changes::Watch;
use super::jobs::{self, Jobs, Section, Wording};
use super::scope::{Scope, Target};
use crate::input::{self, List};
use crate::text::counted;
use crate::walk;

const PREFIXES: [(&str, Language); 4] = [
    ("npm:", Language::JavaScript),
    ("pip:", Language::Python),
    ("cargo:", Language::Rust),
    ("go:", Language::Go),
];
const MAX_WARNINGS: usize = 5;
const WORDING: Wording = Wording {
    not_done: "not installed",
    more: "the lockfile or the manager's list has all",
};

/// Installs the project's dependencies, or adds packages to them, and says what changed. Uses npm,
/// pnpm, yarn, bun, pip, uv, poetry, cargo or go, as the lockfile asks.
#[derive(Deserialize, JsonSchema)]
pub struct Install {
    /// As the manager spells them: `zod@4`, `httpx==0.28`. Where several languages share a
    /// directory, put `npm:`, `pip:`, `cargo:` or `go:` in front. By default, what the manifests
    /// list.
    packages: Option<List>,
    /// Where the manifest records them.
    save: Option<Save>,
    /// Install them for the user, outside the project.
    #[serde(default)]
    global: bool,
    /// Change nothing, and say what would change.
    #[serde(default)]
    dry_run: bool,
    /// Let packages run their install scripts, and Python packages be built from source.
    #[serde(default, rename = "lifecycleScripts")]
    lifecycle_scripts: bool,
    /// The package's directory.
    cwd: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Save {
    Dependency,
    Dev,
    Optional,
}

impl Tool<Install> for Project {
    const NAME: &str = "install";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["dependency", "package", "library"];

    async fn prepare(&self, input: Install, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(input: Install, cx: &Context) -> Result<Plan<'static>> {
    let Install {
        global,
        dry_run,
        lifecycle_scripts: scripts,
        ..
    } = input;
    let scope = Scope::new(input.cwd.as_deref(), None, cx)?;
    let mut added = BTreeMap::<Package, Vec<String>>::new();
    let (specs, present) = (
        specs(input.packages),
        scope.packages_at(&scope.directory, false)?,
    );
    for spec in &specs {
        let prefixed = PREFIXES
            .iter()
            .find_map(|(prefix, language)| Some((Some(*language), spec.strip_prefix(prefix)?)));
        let (language, spec) = prefixed.unwrap_or((None, spec));
        let spec = input::operand("packages", spec)?;
        let package = match language {
            Some(language) if global => {
                Package::at(scope.directory.absolute(), language, &cx.workspace().root)
            }
            _ => receiver(spec, language, &present, &scope, cx)?,
        };
        added.entry(package).or_default().push(spec.into());
    }
    let targets = match specs.is_empty() {
        true => scope.whole_packages()?,
        false => added
            .keys()
            .map(|it| Target {
                package: it.clone(),
                paths: Vec::new(),
            })
            .collect(),
    };
    let section = input.save.map(|save| match save {
        Save::Dependency => Saved::Main,
        Save::Dev => Saved::Dev,
        Save::Optional => Saved::Optional,
    });
    let jobs = Jobs::new(&targets, cx, |tools, target| {
        let packages = added.get(&target.package).cloned().unwrap_or_default();
        let installation = Installation {
            packages,
            section,
            global,
            dry_run,
            scripts,
        };
        installation.task(tools)
    })?;
    Ok(jobs.state(Plan::new(), false, cx).then(async move |cx| {
        let watch = Watch::dependencies(targets, &cx).await?;
        let output = jobs::report(jobs.run(&cx).await?, &WORDING, &cx, |it| {
            summary(it, dry_run)
        });
        let note = (!scripts && !dry_run).then(|| {
            "install scripts and source builds were off; `lifecycleScripts` allows them".to_owned()
        });
        let matters = added.is_empty()
            || added
                .keys()
                .any(|it| matches!(it.language, Language::JavaScript | Language::Python));
        Ok(watch
            .report(output, &cx)
            .await?
            .with_note(note.filter(|_| matters)))
    }))
}

/// A comma also joins the parts of one Python requirement, as in `a[x,y]>=1,<2`, and a space also
/// parts plain names.
fn specs(packages: Option<List>) -> Vec<String> {
    let is_joined = matches!(packages, Some(List::Joined(_)));
    let mut specs = Vec::<String>::new();
    for part in List::entries(packages) {
        let continues = |last: &&mut String| {
            part.starts_with(['<', '>', '=', '!', '~'])
                || last.matches('[').count() > last.matches(']').count()
        };
        match specs.last_mut().filter(|_| is_joined).filter(continues) {
            Some(last) => last.extend([",", &part]),
            None if is_joined && !part.contains(['<', '>', '=', '[', ';', ':', '|']) => {
                specs.extend(part.split_whitespace().map(String::from));
            }
            None => specs.push(part),
        }
    }
    specs
}

/// The one package that `spec` is added to: that of the directory itself, or else the only one
/// below it.
fn receiver(
    spec: &str,
    language: Option<Language>,
    present: &[Package],
    scope: &Scope<'_>,
    cx: &Context,
) -> Result<Package> {
    let mut fitting: Vec<_> = present
        .iter()
        .filter(|it| language.is_none_or(|language| it.language == language))
        .collect();
    let around = fitting
        .iter()
        .map(|it| &it.directory)
        .filter(|it| scope.directory.absolute().starts_with(it));
    if let Some(nearest) = around.max().cloned() {
        fitting.retain(|it| it.directory == nearest);
    }
    match fitting[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::not_found(format!("found no manifest in `{}` to add `{spec}` to", scope.directory))
            .hint("name its directory with `cwd`, or make one with `scaffold`; a `global` package needs a prefix such as `npm:`")),
        _ => {
            let describe = |it: &&Package| format!("{} in `{}`", it.language.name(), walk::shown(&it.directory, cx));
            Err(Error::invalid(format!("`{spec}` could be for {}", Vec::from_iter(fitting.iter().map(describe)).join(" or ")))
                .hint("name the directory with `cwd`, or put `npm:`, `pip:`, `cargo:` or `go:` in front of it"))
        }
    }
}

fn summary(
    Installed {
        changes,
        mut warnings,
    }: Installed,
    dry_run: bool,
) -> Section {
    let summary = match (changes.len(), dry_run) {
        (0, true) => "would change nothing".into(),
        (0, false) => "done; it named no changes".into(),
        (number, true) => format!("would make {}", counted(number, "change")),
        (number, false) => counted(number, "change"),
    };
    if warnings.len() > MAX_WARNINGS {
        let rest = warnings.split_off(MAX_WARNINGS).len();
        warnings.push(format!("[{rest} more such warnings]"));
    }
    Section {
        summary,
        entries: [warnings, changes].concat(),
        failed: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_string_is_split_between_packages_and_not_within_them() {
        let split = |text: &str| specs(Some(List::Joined(text.into())));
        assert_eq!(
            split("react @types/react@18, zod"),
            ["react", "@types/react@18", "zod"]
        );
        assert_eq!(split("a[x, y] >= 1, <2, b"), ["a[x,y] >= 1,<2", "b"]);
    }
}
