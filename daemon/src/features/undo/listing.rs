//! The questions that undo asks git. Names that are not UTF-8 are left out of the answers.

use std::collections::HashSet;

use wstack_protocol::Result;

use crate::base::git::{Git, stays_inside};

const SUBMODULE_MODE: &str = "160000";

/// Everything in a checkout, by name from its root.
#[derive(Default)]
pub struct Listing {
    /// The tracked files, each with the id of its blob if the index has it as it is.
    pub tracked: Vec<(String, Option<String>)>,
    /// The files that are neither tracked nor ignored.
    pub untracked: Vec<String>,
    /// The files and folders that an ignore rule matches.
    pub ignored: Vec<String>,
    pub submodules: Vec<String>,
    /// The other repositories inside this one.
    pub repositories: Vec<String>,
}

/// Asks git for the files of a checkout, and for which of them it has unchanged.
pub fn list(git: &Git) -> Result<Listing> {
    let status = status(git, &["-uall", "--ignored=matching"])?;
    let mut listing = Listing::default();
    let mut differing = HashSet::new();
    for (state, name) in fields(&status).filter_map(|line| line.split_at_checked(3)) {
        match (state, name.strip_suffix('/')) {
            ("!! ", folder) => listing.ignored.push(folder.unwrap_or(name).into()),
            (_, Some(folder)) => listing.repositories.push(folder.into()),
            ("?? ", None) => listing.untracked.push(name.into()),
            _ if !state.ends_with("  ") => _ = differing.insert(name),
            _ => {}
        }
    }
    let index = git.run_with_input(&["ls-files", "--stage", "-v", "-z"], "")?;
    for (about, name) in fields(&index).filter_map(|line| line.split_once('\t')) {
        let words: Vec<_> = about.split(' ').collect();
        match words[..] {
            _ if !stays_inside(name.as_ref()) => {}
            [_, SUBMODULE_MODE, ..] => listing.submodules.push(name.into()),
            // Any other tag means that git was told not to look at the file.
            ["H", _, blob, ..] if !differing.contains(name) => {
                listing.tracked.push((name.into(), Some(blob.into())));
            }
            _ => listing.tracked.push((name.into(), None)),
        }
    }
    Ok(listing)
}

/// Returns the files that are neither ignored nor in another repository.
pub fn names(git: &Git) -> Result<Vec<String>> {
    let printed = git.run_with_input(
        &[
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
            "-z",
        ],
        "",
    )?;
    Ok(fields(&printed).map(Into::into).collect())
}

/// Returns the tracked files that differ from the last commit, staged or not.
pub fn uncommitted(git: &Git) -> Result<Vec<String>> {
    let status = status(git, &["-uno"])?;
    Ok(fields(&status)
        .filter_map(|line| line.get(3..))
        .map(Into::into)
        .collect())
}

/// Returns the untracked files and folders that `selection` picks, which is more arguments of
/// `git ls-files`.
pub fn untracked(git: &Git, selection: &[String]) -> Result<Vec<String>> {
    let mut arguments = vec!["ls-files", "--others", "--directory", "-z"];
    arguments.extend(selection.iter().map(String::as_str));
    let printed = git.run_with_input(&arguments, "")?;
    Ok(fields(&printed).map(Into::into).collect())
}

/// Returns those of the files whose bytes differ from their blobs in more than line endings.
pub fn converted<'a>(git: &Git, names: impl Iterator<Item = &'a str>) -> Result<HashSet<String>> {
    let input: String = names.flat_map(|name| [name, "\0"]).collect();
    let arguments = [
        "check-attr",
        "--stdin",
        "-z",
        "filter",
        "ident",
        "working-tree-encoding",
    ];
    let printed = git.run_with_input(&arguments, &input)?;
    let printed = String::from_utf8_lossy(&printed);
    let words: Vec<_> = printed.split('\0').collect();
    // Each answer is a name, an attribute and its value.
    let set = words
        .chunks_exact(3)
        .filter(|answer| !["unspecified", "unset"].contains(&answer[2]));
    Ok(set.map(|answer| answer[0].into()).collect())
}

/// Returns the blobs in the order asked, with `None` for one that is gone.
pub fn blobs<'a>(git: &Git, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Option<Vec<u8>>>> {
    let input: String = ids.flat_map(|id| [id, "\n"]).collect();
    let printed = git.run_with_input(&["cat-file", "--batch"], &input)?;
    let mut rest = &printed[..];
    let mut blobs = Vec::new();
    while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
        let header = String::from_utf8_lossy(&rest[..end]);
        let size: Option<usize> = header.split(' ').nth(2).and_then(|size| size.parse().ok());
        rest = &rest[end + 1..];
        blobs.push(size.and_then(|size| rest.get(..size)).map(Vec::from));
        if let Some(size) = size {
            rest = rest.get(size + 1..).unwrap_or_default();
        }
    }
    Ok(blobs)
}

fn status(git: &Git, options: &[&str]) -> Result<Vec<u8>> {
    git.status(&[&["--ignore-submodules"], options].concat())
}

fn fields(printed: &[u8]) -> impl Iterator<Item = &str> {
    let fields = printed
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty());
    fields.filter_map(|field| str::from_utf8(field).ok())
}
