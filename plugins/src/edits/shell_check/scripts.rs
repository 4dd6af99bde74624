use std::sync::Arc;

use wstack_api::git::Overlooked;
use wstack_api::{Context, Error, ProjectPath, Result};

/// The files that match `pattern` and that git tracks or does not ignore. Finding none is an error,
/// not a clean result.
pub fn under(directory: &ProjectPath, pattern: &str, cx: &Context) -> Result<Vec<ProjectPath>> {
    let glob = wstack_text::glob::builder(pattern)
        .map_err(Error::limit)?
        .build();
    let glob = glob.map_err(|cause| Error::invalid(cause).hint("use a glob such as `*.sh`"))?;
    let (glob, root) = (glob.compile_matcher(), directory.absolute());
    if !cx.may_read(root) {
        return Err(Error::denied(format!(
            "`{directory}` is outside the project or denied by a rule"
        ))
        .hint("the user can check with `wstack permissions`"));
    }
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false)
        .require_git(false)
        .sort_by_file_name(Ord::cmp);
    let overlooked = Arc::new(Overlooked::default());
    let follower = overlooked.clone();
    walk.filter_entry(move |entry| {
        follower.meet(entry.path());
        entry.file_name() != ".git" && entry.file_name() != "node_modules"
    });
    let entries = walk
        .build()
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()));
    let mut files: Vec<_> = entries.map(ignore::DirEntry::into_path).collect();
    files.extend(overlooked.files(root, cx));
    files.retain(|file| {
        let matches = file.file_name().is_some_and(|name| glob.is_match(name))
            || file
                .strip_prefix(root)
                .is_ok_and(|inner| glob.is_match(inner));
        matches && cx.may_read(file)
    });
    let found: Vec<_> = files.iter().map(|file| cx.resolve(file)).collect();
    if found.is_empty() {
        return Err(
            Error::not_found(format!("no file under `{directory}` matches `{pattern}`"))
                .hint("give another `pattern`, or name the `files`"),
        );
    }
    Ok(found)
}

/// The dialect that ShellCheck would take from the name of a script without a `#!` line.
pub fn shell_of<'a>(path: &'a ProjectPath, source: &[u8]) -> Option<&'a str> {
    let extension = path.absolute().extension()?.to_str()?;
    (!source.starts_with(b"#!") && ["bash", "dash", "ksh"].contains(&extension))
        .then_some(extension)
}
