//! Questions to a repository's commits and tags. None of them changes it.

use semver::Version;
use wstack_api::{Context, Error, ProjectPath, Result};
use wstack_toolchain::Repository;
use wstack_toolchain::commits::{Commit, Message};

pub const UNSHALLOW: &str = "`git fetch --unshallow --tags` gets the rest";

pub struct History<'a> {
    pub git: Repository,
    cx: &'a Context,
}

pub struct Tag {
    pub name: String,
    /// What follows the prefix, if that is one.
    pub version: Option<Version>,
    pub commit: String,
}

/// The commits after one and up to another, each before its parents.
pub struct Range {
    /// `None` from the first commit on.
    pub from: Option<String>,
    pub to: String,
    pub commits: Vec<Commit>,
}

impl<'a> History<'a> {
    pub async fn around(path: &ProjectPath, cx: &'a Context) -> Result<Self> {
        Ok(Self {
            git: Repository::around(path, cx)?
                .at_root()
                .for_looking(cx)
                .await?,
            cx,
        })
    }

    /// The hash of the commit that a branch, a tag or any other revision names.
    pub async fn find(&self, revision: &str) -> Result<Option<String>> {
        let peeled = format!("{revision}^{{commit}}");
        self.git
            .look_up(
                &[
                    "rev-parse",
                    "--verify",
                    "--quiet",
                    "--end-of-options",
                    &peeled,
                ],
                self.cx,
            )
            .await
    }

    pub async fn resolve(&self, revision: &str) -> Result<String> {
        if let Some(hash) = self.find(revision).await? {
            return Ok(hash);
        }
        let unknown = Error::not_found(format!("`{revision}` names no commit in this repository"));
        Err(match revision {
            "HEAD" => {
                Error::not_found("this branch has no commits yet").hint("commit something first")
            }
            _ if self.is_shallow().await? => {
                unknown.hint(format!("the clone is shallow; {UNSHALLOW}"))
            }
            _ => unknown.hint("give one tag, branch or hash; `git tag` lists the tags"),
        })
    }

    pub async fn is_shallow(&self) -> Result<bool> {
        Ok(self
            .git
            .text(&["rev-parse", "--is-shallow-repository"], self.cx)
            .await?
            == "true")
    }

    /// `None` on a detached head.
    pub async fn branch(&self) -> Result<Option<String>> {
        self.git
            .look_up(&["symbolic-ref", "--quiet", "--short", "HEAD"], self.cx)
            .await
    }

    /// A commit to compare with, or before the first one the empty tree.
    pub async fn or_empty_tree(&self, commit: Option<String>) -> Result<String> {
        match commit {
            Some(commit) => Ok(commit),
            None => {
                self.git
                    .text(&["hash-object", "-t", "tree", "--stdin"], self.cx)
                    .await
            }
        }
    }

    /// Those on this commit and before it: versions from the highest down, and then others from the
    /// newest.
    pub async fn tags(&self, commit: &str, prefixes: &[&str]) -> Result<Vec<Tag>> {
        let format = "--format=%(refname:strip=2) %(objectname) %(*objectname)";
        let asking = [
            "for-each-ref",
            "--sort=-creatordate",
            format,
            "--merged",
            commit,
            "refs/tags",
        ];
        let tag = |line: &str| {
            let (name, objects) = line.split_once(' ')?;
            let version = prefixes
                .iter()
                .find_map(|it| Version::parse(name.strip_prefix(it)?).ok());
            Some(Tag {
                name: name.into(),
                version,
                commit: objects.split_whitespace().last()?.into(),
            })
        };
        let mut tags = Vec::from_iter(
            self.git
                .text(&asking, self.cx)
                .await?
                .lines()
                .filter_map(tag),
        );
        tags.sort_by(|a, b| b.version.cmp(&a.version));
        Ok(tags)
    }

    /// Without `from`, since the release before `to`. `under` keeps the commits that touch that
    /// folder.
    pub async fn range(
        &self,
        from: Option<&str>,
        to: &str,
        prefixes: &[&str],
        under: Option<&ProjectPath>,
    ) -> Result<Range> {
        let end = self.resolve(to).await?;
        let (from, start) = match from {
            Some(from) => (Some(from.to_owned()), Some(self.resolve(from).await?)),
            None => {
                let tags = self.tags(&end, prefixes).await?;
                let has_versions = tags.iter().any(|it| it.version.is_some());
                let own = tags
                    .iter()
                    .filter(|it| it.commit == end)
                    .find_map(|it| it.version.as_ref());
                // A release sums up its pre-releases.
                let is_final = own.is_some_and(|it| it.pre.is_empty());
                let counts = |tag: &&Tag| match &tag.version {
                    Some(version) => !is_final || version.pre.is_empty(),
                    None => !has_versions,
                };
                let before = tags.iter().filter(counts).find(|it| it.commit != end);
                before
                    .map(|it| (it.name.clone(), it.commit.clone()))
                    .unzip()
            }
        };
        let commits = self.commits(start.as_deref(), &end, under).await?;
        if let (Some(from), Some(start)) = (&from, &start)
            && commits.is_empty()
            && !self.commits(Some(&end), start, under).await?.is_empty()
        {
            return Err(
                Error::invalid(format!("`{from}` comes after `{to}`")).hint("swap `from` and `to`")
            );
        }
        Ok(Range {
            from,
            to: to.into(),
            commits,
        })
    }

    /// Fails if a shallow clone lacks some of them. Both ends are hashes.
    pub async fn commits(
        &self,
        after: Option<&str>,
        to: &str,
        under: Option<&ProjectPath>,
    ) -> Result<Vec<Commit>> {
        let excluded = after.map(|it| format!("^{it}"));
        let folder = under
            .filter(|it| it.absolute() != self.git.root)
            .map(|it| self.pathspec(it));
        let arguments = [to]
            .into_iter()
            .chain(excluded.as_deref())
            .chain(["--"])
            .chain(folder.as_deref());
        let commits = self.log(&Vec::from_iter(arguments)).await?;
        for first in commits.iter().filter(|it| it.parents.is_empty()) {
            let stored = self
                .git
                .text(&["cat-file", "commit", &first.hash], self.cx)
                .await?;
            if stored
                .lines()
                .nth(1)
                .is_some_and(|it| it.starts_with("parent "))
            {
                let problem = format!(
                    "the clone is shallow, and lacks the commits before {}",
                    first.short_hash
                );
                return Err(Error::failed(problem).hint(UNSHALLOW));
            }
        }
        Ok(commits)
    }

    pub async fn log(&self, arguments: &[&str]) -> Result<Vec<Commit>> {
        let asking = [
            "log",
            "-z",
            "--date-order",
            "--encoding=UTF-8",
            "--format=%H%n%h%n%P%n%at%n%B",
        ];
        let commit = |record: &String| {
            let mut lines = record.splitn(5, '\n');
            Some(Commit {
                hash: lines.next()?.into(),
                short_hash: lines.next()?.into(),
                parents: lines.next()?.split_whitespace().map(String::from).collect(),
                authored_at: lines.next()?.parse().unwrap_or_default(),
                message: Message::parse(lines.next().unwrap_or_default()),
            })
        };
        Ok(self
            .git
            .fields(&[&asking, arguments].concat(), self.cx)
            .await?
            .iter()
            .filter_map(commit)
            .collect())
    }

    /// What git takes, at the repository's root, for this path and no other.
    pub fn pathspec(&self, path: &ProjectPath) -> String {
        literal(&wstack_api::with_slashes(
            path.absolute()
                .strip_prefix(&self.git.root)
                .unwrap_or(path.absolute()),
        ))
    }
}

/// A path that git will not read as a pattern.
pub fn literal(path: &str) -> String {
    match path {
        "" => ".".into(),
        _ if path.starts_with(':') || path.contains(['*', '?', '[', '\\']) => {
            format!(":(literal){path}")
        }
        _ => path.into(),
    }
}
