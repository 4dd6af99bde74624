//! What is released together: a folder, the manifests in it, and its tags.

use semver::Version;
use wstack_api::{Context, Error, ProjectPath, Result};
use wstack_toolchain::commits::Commit;

use super::manifest::Manifest;
use super::next::Part;
use crate::release::history::{History, Tag, UNSHALLOW, literal};
use crate::release::notes::{self, Group};
use crate::report::counted;

pub struct Package<'a> {
    pub history: History<'a>,
    pub directory: ProjectPath,
    /// Empty if only tags carry the version, as in Go.
    pub manifests: Vec<Manifest>,
    /// Those with the prefix and a version, from the highest down.
    pub tags: Vec<Tag>,
    is_shallow: bool,
}

impl<'a> Package<'a> {
    /// The nearest folder, from `cwd` up, with a manifest that states a version; else the
    /// repository.
    pub async fn around(cwd: Option<&str>, tag_prefix: &str, cx: &'a Context) -> Result<Self> {
        let start = cx.resolve(cwd.unwrap_or("."));
        if !start.absolute().is_dir() {
            return Err(Error::not_found(format!("`{start}` is not a folder"))
                .hint("give the package's folder as `cwd`"));
        }
        let history = History::around(&start, cx).await?;
        let (mut directory, mut manifests) = (start.clone(), Vec::new());
        for folder in start
            .absolute()
            .ancestors()
            .take_while(|it| it.starts_with(&history.git.root))
        {
            (directory, manifests) = (cx.resolve(folder), Manifest::all_in(folder, cx).await?);
            if !manifests.is_empty() {
                break;
            }
        }
        let mut tags = match history.find("HEAD").await? {
            Some(head) => history.tags(&head, &[tag_prefix]).await?,
            None => Vec::new(),
        };
        tags.retain(|it| it.version.is_some());
        Ok(Self {
            is_shallow: history.is_shallow().await?,
            history,
            directory,
            manifests,
            tags,
        })
    }

    pub fn version(&self) -> Result<Version> {
        let tagged = self.tags.first().and_then(|it| it.version.clone());
        match &self.manifests[..] {
            [] if self.is_shallow && tagged.is_none() => Err(Error::failed(
                "the clone is shallow, and has no tag to take the version from",
            )
            .hint(UNSHALLOW)),
            [] => Ok(tagged.unwrap_or(Version::new(0, 0, 0))),
            [first, others @ ..] => match others.iter().find(|it| it.version != first.version) {
                Some(other) => Err(Error::conflict(format!(
                    "`{}` has version {}, but `{}` has {}",
                    first.path(),
                    first.version,
                    other.path(),
                    other.version
                ))
                .hint("make them agree first")),
                // Projects that release by tag keep a placeholder such as `0.0.0-development`.
                None if (
                    first.version.major,
                    first.version.minor,
                    first.version.patch,
                ) == (0, 0, 0) =>
                {
                    Ok(tagged.unwrap_or_else(|| first.version.clone()))
                }
                None => Ok(first.version.clone()),
            },
        }
    }

    fn last_release(&self) -> Option<&Tag> {
        self.tags
            .iter()
            .find(|it| it.version.as_ref().is_some_and(|it| it.pre.is_empty()))
    }

    /// Those that touch the package since its last final version.
    pub async fn unreleased_commits(&self) -> Result<Vec<Commit>> {
        let (after, head) = (
            self.last_release().map(|it| &*it.commit),
            self.history.resolve("HEAD").await?,
        );
        self.history
            .commits(after, &head, Some(&self.directory))
            .await
    }

    /// The part that these commits call for, and why.
    pub fn infer(&self, commits: &[Commit]) -> Result<(Part, String)> {
        let since = self
            .last_release()
            .map_or("and no release tag before".into(), |it| {
                format!("since {}", it.name)
            });
        let news = notes::news(commits);
        let count = |group| news.iter().filter(|it| Group::of(it) == group).count();
        let (part, what) = match (count(Group::Breaking), count(Group::Features), news.len()) {
            (0, 0, 0) => {
                return Err(Error::invalid(format!(
                    "there is nothing to release: no changes {since}"
                ))
                .hint("name a `part` to raise the version anyway"));
            }
            (0, 0, all) => (Part::Patch, counted(all, "commit")),
            (0, features, _) => (Part::Minor, counted(features, "feature")),
            // Going to 1.0.0 is a promise that only a person makes.
            (breaking, ..) if self.version()?.major == 0 => (
                Part::Minor,
                counted(breaking, "breaking change") + " in 0.x",
            ),
            (breaking, ..) => (Part::Major, counted(breaking, "breaking change")),
        };
        Ok((part, format!("{what} {since}")))
    }
}

/// The files of a release commit, as pathspecs from the package's folder.
pub struct Committable {
    pub all: Vec<String>,
    pub new: Vec<String>,
}

/// Fails before anything is written if the tag is taken, or the commit would take in other work.
pub async fn committable(
    changed: &[String],
    changelog: &str,
    tag: &str,
    directory: &ProjectPath,
    history: &History<'_>,
    cx: &Context,
) -> Result<Committable> {
    history.resolve("HEAD").await?;
    let reference = format!("refs/tags/{tag}");
    if tag.starts_with('-')
        || history
            .git
            .look_up(&["check-ref-format", &reference], cx)
            .await?
            .is_none()
    {
        return Err(Error::config(format!("`{tag}` cannot name a tag"))
            .hint("check `extensions.semver-bump.tagPrefix`"));
    }
    if history.find(&reference).await?.is_some() {
        return Err(Error::conflict(format!("the tag `{tag}` exists already"))
            .hint("bring the manifest's version up to date, or choose another `part`"));
    }
    let mut files = Committable {
        all: Vec::new(),
        new: Vec::new(),
    };
    for name in changed {
        let path = history.pathspec(&cx.resolve(directory.absolute().join(name)));
        let asking = [
            "status",
            "--porcelain",
            "--ignored",
            "--untracked-files=all",
            "--",
            &path,
        ];
        match history.git.text(&asking, cx).await?.get(..2) {
            Some("!!") => continue,
            Some("??") if name == changelog => files.new.push(literal(name)),
            Some(_) if name != changelog => {
                return Err(Error::conflict(format!(
                    "`{name}` has changes that the release commit would take in"
                ))
                .hint("commit them first"));
            }
            _ => {}
        }
        files.all.push(literal(name));
    }
    Ok(files)
}
