//! The project as it is in git's last commit.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use wstack_analysis::modules::Project;
use wstack_analysis::outline::Outline;
use wstack_analysis::{Facet, IndexSettings, Input, Source, Text, language_of, off_thread};
use wstack_api::git::{Filters, Git};
use wstack_api::{Context, Error, Exit, Process, Result};

const MAX_OUTPUT_BYTES: usize = 128 << 20;

/// `None` without a repository, or if no commit holds anything of the project. `edited` may differ
/// from the disk.
pub async fn project(
    current: &Project,
    edited: Vec<Arc<str>>,
    cx: &Context,
) -> Result<Option<Project>> {
    let root = &cx.workspace().root;
    let Some(top) = root.ancestors().find(|folder| folder.join(".git").exists()) else {
        return Ok(None);
    };
    let git = Git::for_looking(root, cx.env(), false).with_work_tree(top);
    let listing = run(
        git.process(&["ls-tree", "-r", "-z", "--name-only", "HEAD"]),
        cx,
    )
    .await?;
    let committed: HashSet<_> = listing.iter().flat_map(|it| names(it)).collect();
    if committed.is_empty() {
        return Ok(None);
    }
    let mut changed = changed_files(git.clone(), cx).await?;
    changed.extend(edited);
    changed.sort();
    changed.dedup();
    let is_readable =
        |path: &str| !path.contains('\n') && cx.may_read(&cx.workspace().root.join(path));
    changed.retain(|it| language_of(it).is_some() && committed.contains(it) && is_readable(it));

    let mut reading = git.process(&["cat-file", "--batch"]);
    reading.stdin = Some(
        changed
            .iter()
            .flat_map(|it| format!("HEAD:./{it}\n").into_bytes())
            .collect(),
    );
    let blobs = run(reading, cx)
        .await?
        .ok_or_else(|| Error::failed("`git cat-file` failed"))?;
    let (mut head, limit) = (current.clone(), IndexSettings::of(cx).max_file_bytes);
    off_thread(move || {
        head.outlines
            .found
            .retain(|(path, _)| committed.contains(path));
        let mut rest = &blobs[..];
        for path in changed {
            let blob = next_blob(&mut rest)
                .ok_or_else(|| Error::failed(format!("git cannot show `{path}`")))?;
            let text = Text::decode(path.clone(), blob)
                .ok()
                .filter(|_| blob.len() as u64 <= limit);
            let source = text.and_then(|it| Source::from_text(it).ok());
            head.outlines
                .set(&path, source.map(|it| Arc::new(Outline::of(&it))));
        }
        Ok(Some(head))
    })
    .await
}

/// To compare a file, git would run the filters that the repository names. They are switched off.
async fn changed_files(git: Git, cx: &Context) -> Result<Vec<Arc<str>>> {
    let git = git.without_filters(Filters::All, cx).await?;
    let comparing = git.process(&[
        "diff-index",
        "-z",
        "--name-only",
        "--relative",
        "--ignore-submodules",
        "HEAD",
        "--",
    ]);
    Ok(names(
        &run(comparing, cx)
            .await?
            .ok_or_else(|| Error::failed("`git diff-index` failed"))?,
    )
    .collect())
}

/// `None` where git has no answer.
async fn run(mut process: Process, cx: &Context) -> Result<Option<Vec<u8>>> {
    process.timeout = Duration::from_secs(20);
    process.keep_bytes = MAX_OUTPUT_BYTES;
    let finished = cx.run(process).await?;
    match finished.exit {
        Exit::Code(0) => finished
            .stdout
            .whole()
            .map(Some)
            .ok_or_else(|| Error::failed("git's output is too large")),
        Exit::Code(_) => Ok(None),
        exit => Err(Error::failed(format!("git {exit}"))),
    }
}

fn names(output: &[u8]) -> impl Iterator<Item = Arc<str>> {
    output
        .split(|it| *it == 0)
        .filter(|it| !it.is_empty())
        .map(|it| String::from_utf8_lossy(it).into())
}

/// Each comes after a line that ends in its size, and before a line break.
fn next_blob<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (header, body) = rest.split_at(rest.iter().position(|it| *it == b'\n')? + 1);
    let size = str::from_utf8(header)
        .ok()?
        .trim_end()
        .rsplit(' ')
        .next()?
        .parse()
        .ok()?;
    let (blob, after) = body.split_at_checked(size)?;
    *rest = after.get(1..)?;
    Some(blob)
}
