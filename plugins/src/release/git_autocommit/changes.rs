//! Which files a commit will hold, and what changes in them.

use std::io::Read;
use std::path::Path;

use wstack_api::{Context, Error, Result, blocking, with_slashes};

use crate::release::history::{History, literal};
use crate::report::capped;

/// They all go on one command line.
const MAX_FILES: usize = 1000;
const MAX_FILES_SHOWN: usize = 30;
/// Of all new files together.
const MAX_BYTES_READ: u64 = 8 << 20;

pub struct Changes {
    pub files: Vec<File>,
    /// The commit is the index as it stands, where a file may be staged in part.
    pub is_staged_only: bool,
    pub diff: String,
    is_diff_whole: bool,
}

pub struct File {
    /// From the repository's root.
    pub path: String,
    pub verb: &'static str,
    pub is_untracked: bool,
    is_staged: bool,
}

impl Changes {
    pub async fn choose(
        named: Option<&[String]>,
        auto_stage: bool,
        history: &History<'_>,
        cx: &Context,
    ) -> Result<Self> {
        let mut files = status(history, cx).await?;
        if files.is_empty() {
            return Err(Error::invalid(
                "there is nothing to commit; the working tree is clean",
            ));
        }
        let is_staged_only = named.is_none() && files.iter().any(|it| it.is_staged);
        match named {
            None if is_staged_only => files.retain(|it| it.is_staged),
            None if !auto_stage => {
                return Err(Error::invalid(format!(
                    "nothing is staged. These have changed:\n{}",
                    listing(&files)
                ))
                .hint("name yours in `files`; an empty list takes all"));
            }
            None | Some([]) => {}
            Some(named) => files = only(named, files, &history.git.root, cx)?,
        }
        if files.len() > MAX_FILES {
            return Err(Error::limit(format!(
                "{} files have changed, and this takes {MAX_FILES}",
                files.len()
            ))
            .hint("if a build made them, add them to `.gitignore`; otherwise use `git`"));
        }
        if let Some(File { path, .. }) = files
            .iter()
            .find(|it| !cx.may_read(&history.git.root.join(&it.path)))
        {
            return Err(Error::denied(format!("a rule denies reading `{path}`"))
                .hint("leave it out of the commit"));
        }
        let mut changes = Self {
            files,
            is_staged_only,
            diff: String::new(),
            is_diff_whole: true,
        };
        (changes.diff, changes.is_diff_whole) = changes.current_diff(history, cx).await?;
        changes.refuse_secrets(cx).await?;
        Ok(changes)
    }

    /// Another agent may write or stage while this call waits for approval.
    pub async fn check_unchanged(&self, history: &History<'_>, cx: &Context) -> Result<()> {
        if self.current_diff(history, cx).await?.0 == self.diff {
            return Ok(());
        }
        Err(
            Error::conflict("the files changed after this commit was planned")
                .hint("nothing was committed; call it again"),
        )
    }

    pub fn pathspecs(&self, is_wanted: impl Fn(&File) -> bool) -> Vec<String> {
        self.files
            .iter()
            .filter(|it| is_wanted(it))
            .map(|it| literal(&it.path))
            .collect()
    }

    pub fn listing(&self) -> String {
        listing(&self.files)
    }

    pub fn remark(&self) -> Option<String> {
        (!self.is_diff_whole)
            .then(|| "the diff is over 8 MiB, so not all of it was checked for secrets".into())
    }

    /// The text, and whether that is all of it.
    async fn current_diff(&self, history: &History<'_>, cx: &Context) -> Result<(String, bool)> {
        let head = history.or_empty_tree(history.find("HEAD").await?).await?;
        let tracked = self.pathspecs(|it| !it.is_untracked && !self.is_staged_only);
        let (mut diff, mut is_whole) = (String::new(), true);
        if self.is_staged_only || !tracked.is_empty() {
            let options = [
                "diff",
                "--no-ext-diff",
                "--no-textconv",
                "--no-prefix",
                "--no-color",
                "--find-renames",
            ];
            let sides = self
                .is_staged_only
                .then_some("--cached")
                .into_iter()
                .chain([&*head, "--"]);
            let asking = Vec::from_iter(
                options
                    .into_iter()
                    .chain(sides)
                    .chain(tracked.iter().map(String::as_str)),
            );
            let printed = history.git.output(&asking, cx).await?;
            (diff, is_whole) = (printed.text(), printed.whole().is_some());
        }
        let new = Vec::from_iter(
            self.files
                .iter()
                .filter(|it| it.is_untracked)
                .map(|it| it.path.clone()),
        );
        let root = history.git.root.clone();
        blocking(move || {
            let mut room = MAX_BYTES_READ;
            for path in new {
                diff += &format!("diff --git {path} {path}\nnew file\n+++ {path}\n");
                let text = text_of(&root.join(&path), room)
                    .map_err(|cause| Error::io(format!("read `{path}`"), cause))?;
                room = room.saturating_sub(text.len() as u64);
                diff.extend(text.lines().flat_map(|line| ["+", line, "\n"]));
            }
            Ok((diff, is_whole && room > 0))
        })
        .await
    }

    async fn refuse_secrets(&self, cx: &Context) -> Result<()> {
        for part in self.diff.split("\ndiff --git ") {
            let mut added = part.lines().filter_map(|it| it.strip_prefix('+'));
            let (path, added) = (
                added.next().unwrap_or_default().trim_start_matches("++ "),
                Vec::from_iter(added).join("\n"),
            );
            if cx.scrub(&*added).await != added {
                return Err(Error::denied(format!(
                    "the change to `{}` holds a secret",
                    path.trim_end()
                ))
                .hint("take it out, or leave the file out of the commit"));
            }
        }
        Ok(())
    }
}

async fn status(history: &History<'_>, cx: &Context) -> Result<Vec<File>> {
    let asking = [
        "status",
        "--porcelain",
        "-z",
        "--untracked-files=all",
        "--no-renames",
        "--ignore-submodules=dirty",
    ];
    let mut files = Vec::new();
    for line in history.git.fields(&asking, cx).await? {
        let Some((state, path)) = line.split_at_checked(3) else {
            continue;
        };
        let verb = match state.trim_end() {
            conflict if conflict.contains('U') || conflict == "AA" || conflict == "DD" => {
                return Err(
                    Error::conflict(format!("`{path}` has an unresolved conflict"))
                        .hint("resolve it, and `git add` it"),
                );
            }
            "??" | "A" | " A" | "AM" => "add",
            gone if gone.contains('D') => "remove",
            _ => "update",
        };
        // A name that ends in `/` is another repository, which must not become a submodule by
        // accident.
        if !path.ends_with('/') {
            files.push(File {
                path: path.into(),
                verb,
                is_untracked: state == "?? ",
                is_staged: !state.starts_with([' ', '?']),
            });
        }
    }
    Ok(files)
}

fn only(named: &[String], mut files: Vec<File>, root: &Path, cx: &Context) -> Result<Vec<File>> {
    let mut places = Vec::new();
    for name in named {
        // Git commits a link itself, not what it leads to.
        let given = cx.workspace().cwd.join(name);
        let place = match (given.parent(), given.file_name()) {
            (Some(folder), Some(file)) => cx.resolve(folder).absolute().join(file),
            _ => cx.resolve(name).absolute().into(),
        };
        let place = place
            .strip_prefix(root)
            .map(with_slashes)
            .ok()
            .filter(|_| !name.is_empty());
        match place.filter(|place| {
            files
                .iter()
                .any(|it| Path::new(&it.path).starts_with(place))
        }) {
            Some(place) => places.push(place),
            None => {
                return Err(Error::invalid(format!(
                    "git sees no change in `{name}`. These have changed:\n{}",
                    listing(&files)
                ))
                .hint("name some of those; an ignored file is never committed"));
            }
        }
    }
    files.retain(|it| {
        places
            .iter()
            .any(|place| Path::new(&it.path).starts_with(place))
    });
    Ok(files)
}

fn listing(files: &[File]) -> String {
    let lines = files.iter().map(|it| format!("  {} {}", it.verb, it.path));
    capped(lines, MAX_FILES_SHOWN, "  … ").join("\n")
}

/// Empty for a link or a binary file.
fn text_of(file: &Path, max_bytes: u64) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if file.symlink_metadata()?.is_file() {
        wstack_api::resolved::open(file)?
            .take(max_bytes)
            .read_to_end(&mut bytes)?;
    }
    let decoded = wstack_text::decode(&bytes).unless_binary();
    Ok(decoded.map(|file| file.text).unwrap_or_default())
}
