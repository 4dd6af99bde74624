use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::text::headline;
use wstack_api::{
    Context, Effect, Error, Output, Plan, Presentation, ProjectPath, Result, Tool, blocking,
    with_slashes,
};

use super::arguments::{pathspecs, revision};
use super::{Git, side_by_side};
use crate::input::List;
use crate::{text, walk};
use wstack_text::round_trip;
use wstack_toolchain::Repository;

const MAX_SHOWN_BYTES: usize = 40_000;
/// A submodule has a config of its own, and a look into it would go by that.
const PLAIN_DIFF: [&str; 8] = [
    "diff",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=dirty",
    "--submodule=short",
    "--no-relative",
    "--src-prefix=a/",
    "--dst-prefix=b/",
];

/// Shows what has changed: uncommitted work against git's HEAD by default, or the differences
/// between two revisions or two files.
#[derive(Default, Deserialize, JsonSchema)]
pub struct Diff {
    /// Only what is under this; the project's root by default.
    path: Option<String>,
    /// Only these files or globs.
    files: Option<List>,
    /// The older side: a revision, a range such as `main...HEAD`, or a file.
    a: Option<String>,
    /// The newer side; the working tree by default.
    b: Option<String>,
    /// Only what is staged.
    staged: Option<bool>,
    mode: Option<Mode>,
    /// Unchanged lines around each change; 3 by default.
    context: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    Unified,
    SideBySide,
    Stat,
}

impl Tool<Diff> for Git {
    const NAME: &str = "diff";
    const PRESENTATION: Presentation = Presentation::READ.with_report();
    const TAGS: &[&str] = &["compare", "changes", "commit", "review"];

    async fn prepare(&self, diff: Diff, cx: &Context) -> Result<Plan<'_>> {
        let file = |side: &Option<String>| {
            Some(cx.resolve(side.as_ref()?)).filter(|it| it.absolute().is_file())
        };
        if let Some((a, b)) = file(&diff.a).zip(file(&diff.b)) {
            let plan = Plan::read(&a).and(Effect::Read(b.clone()));
            return Ok(plan.then(async move |cx| diff.compare(&a, &b, &cx).await));
        }
        let under = walk::start(diff.path.as_deref(), cx);
        Ok(Plan::read(&under).then(async move |cx| diff.show(&under, &cx).await))
    }
}

impl Diff {
    pub fn of(a: Option<String>, files: Option<List>, is_stat: bool) -> Self {
        Self {
            a,
            files,
            mode: is_stat.then_some(Mode::Stat),
            ..Self::default()
        }
    }

    pub async fn show(&self, under: &ProjectPath, cx: &Context) -> Result<Output> {
        let repository = Repository::around(under, cx)?
            .at_root()
            .for_looking(cx)
            .await?;
        let (sides, mut paths) = (
            self.sides(&repository, cx).await?,
            self.paths(under, &repository, cx)?,
        );
        let command = |options: &[&str], paths: &[String]| -> Vec<String> {
            let options = PLAIN_DIFF.iter().chain(options).map(|it| (*it).to_owned());
            options
                .chain(sides.clone())
                .chain(["--".into()])
                .chain(paths.iter().cloned())
                .collect()
        };
        let names = repository
            .fields(&command(&["--name-only", "--no-renames", "-z"], &paths), cx)
            .await;
        let names =
            names.map_err(|error| error.hint("`a` and `b` are both revisions or both files"))?;
        let is_missing = |path: &&String| {
            !path.contains(['*', '?', '[']) && !repository.root.join(path).exists()
        };
        if let Some(path) = paths.iter().find(is_missing).filter(|_| names.is_empty()) {
            return Err(Error::not_found(format!("`{path}` does not exist"))
                .hint("look for it with `glob`"));
        }
        let denied: Vec<_> = names
            .iter()
            .filter(|name| !cx.may_read(&repository.root.join(name)))
            .collect();
        paths.extend(
            denied
                .iter()
                .map(|name| format!(":(exclude,literal){name}")),
        );

        let form = match self.mode {
            Some(Mode::Stat) => "--stat=160".into(),
            _ => format!("--unified={}", self.context()),
        };
        let printed = repository
            .output(&command(&[&form], &paths), cx)
            .await?
            .text();
        let untracked =
            match self.b.is_none() && self.staged != Some(true) && !sides.concat().contains("..") {
                true => {
                    let listing = [
                        "ls-files",
                        "--others",
                        "--exclude-standard",
                        "--directory",
                        "--no-empty-directory",
                        "-z",
                        "--",
                    ];
                    repository
                        .fields(&[&listing.map(String::from)[..], &paths].concat(), cx)
                        .await?
                }
                false => Vec::new(),
            };
        let untracked = (!untracked.is_empty())
            .then(|| format!("untracked: {}", headline(&untracked.join(", "), 1000)));
        let denied = (!denied.is_empty()).then(|| {
            format!(
                "files left out because a rule denies reading them: {}",
                denied.len()
            )
        });
        Ok(self
            .bounded(&printed)
            .with_note(untracked)
            .with_note(denied)
            .with_note(repository.note_on_submodules()))
    }

    async fn sides(&self, repository: &Repository, cx: &Context) -> Result<Vec<String>> {
        let side = |field, name: &Option<String>| {
            name.as_deref()
                .filter(|it| !it.is_empty())
                .map(|it| revision(field, it))
        };
        let (a, b) = (
            side("a", &self.a).transpose()?,
            side("b", &self.b).transpose()?,
        );
        if b.is_some() && self.staged == Some(true) {
            return Err(
                Error::invalid("`staged` and `b` both name the newer side").hint("leave one out")
            );
        }
        let a = match a {
            Some(a) => a,
            None if repository
                .output(&["rev-parse", "--verify", "--quiet", "HEAD"], cx)
                .await
                .is_ok() =>
            {
                "HEAD".into()
            }
            // Before the first commit, everything is new.
            None => repository
                .output(&["hash-object", "-t", "tree", "--stdin"], cx)
                .await?
                .text()
                .trim()
                .into(),
        };
        Ok((self.staged == Some(true))
            .then(|| "--cached".into())
            .into_iter()
            .chain([a])
            .chain(b)
            .collect())
    }

    /// From the repository's root.
    fn paths(
        &self,
        under: &ProjectPath,
        repository: &Repository,
        cx: &Context,
    ) -> Result<Vec<String>> {
        let resolve = |file: &String| {
            let is_under_path =
                self.path.is_some() && !cx.resolve(file).absolute().starts_with(under.absolute());
            if is_under_path {
                cx.resolve(under.absolute().join(file))
            } else {
                cx.resolve(file)
            }
        };
        let mut paths: Vec<_> = pathspecs(self.files.clone(), "files", cx)?
            .iter()
            .map(resolve)
            .collect();
        paths.extend(paths.is_empty().then(|| under.clone()));
        let within = |path: &ProjectPath| {
            let rest = path
                .absolute()
                .strip_prefix(&repository.root)
                .map_err(|_| {
                    Error::invalid(format!("`{path}` is not in the repository of `{under}`"))
                        .hint("change `path`")
                })?;
            Ok(format!("./{}", with_slashes(rest)))
        };
        paths.iter().map(within).collect()
    }

    async fn compare(self, a: &ProjectPath, b: &ProjectPath, cx: &Context) -> Result<Output> {
        let files = [cx.load(a.absolute()).await?, cx.load(b.absolute()).await?];
        let (a, b) = (a.to_string(), b.to_string());
        blocking(move || {
            let [Some((old, _)), Some((new, _))] = files
                .each_ref()
                .map(|it| round_trip::decode(it.bytes.as_deref()?))
            else {
                let are_same = files[0].bytes == files[1].bytes;
                return Ok(self.bounded(if are_same {
                    ""
                } else {
                    "The binary files differ."
                }));
            };
            let diff = similar::TextDiff::configure()
                .timeout(Duration::from_secs(5))
                .diff_lines(&old, &new);
            let count = |tag| diff.iter_all_changes().filter(|it| it.tag() == tag).count();
            Ok(self.bounded(&round_trip::printable(&match self.mode {
                Some(Mode::Stat) => format!(
                    "{a} => {b}: +{} -{}",
                    count(similar::ChangeTag::Insert),
                    count(similar::ChangeTag::Delete)
                ),
                _ => diff
                    .unified_diff()
                    .context_radius(self.context())
                    .header(&a, &b)
                    .to_string(),
            })))
        })
        .await
    }

    fn context(&self) -> usize {
        self.context.unwrap_or(3).min(10_000)
    }

    fn bounded(&self, printed: &str) -> Output {
        let shown = text::first_part(printed, MAX_SHOWN_BYTES);
        let note = match printed[shown.len()..].matches("diff --git a/").count() {
            _ if printed.is_empty() => Some("no changes".into()),
            _ if shown.len() == printed.len() => None,
            0 => Some("the rest is left out; narrow `files` or `path`, or `read` the file".into()),
            count => Some(format!(
                "cut here, with {} to come; `mode: stat` lists them, and `files` shows some",
                text::counted(count, "more file")
            )),
        };
        Output::from(if self.mode == Some(Mode::SideBySide) {
            side_by_side::of(shown)
        } else {
            shown.into()
        })
        .with_note(note)
    }
}
