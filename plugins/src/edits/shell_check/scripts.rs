use wstack_api::{Context, Error, ProjectPath, Result, bounded};

/// The files that match `pattern` and that git does not ignore. Finding none is an error, not a clean result.
pub fn under(directory: &ProjectPath, pattern: &str, cx: &Context) -> Result<Vec<ProjectPath>> {
    let glob = bounded::glob(pattern).map_err(Error::limit)?.build();
    let glob = glob.map_err(|cause| Error::invalid(cause).hint("use a glob such as `*.sh`"))?;
    let (glob, root) = (glob.compile_matcher(), directory.absolute());
    if !cx.may_read(root) {
        return Err(Error::denied(format!("`{directory}` is outside the project or denied by a rule"))
            .hint("the user can check with `wstack permissions`"));
    }
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|it| it.file_name() != ".git" && it.file_name() != "node_modules");
    let files = walk.build().flatten().filter(|it| it.file_type().is_some_and(|kind| kind.is_file()));
    let found: Vec<_> = files
        .filter(|it| {
            glob.is_match(it.file_name()) || it.path().strip_prefix(root).is_ok_and(|it| glob.is_match(it))
        })
        .filter(|it| cx.may_read(it.path()))
        .map(|it| cx.resolve(it.path()))
        .collect();
    if found.is_empty() {
        return Err(Error::not_found(format!("no file under `{directory}` matches `{pattern}`"))
            .hint("give another `pattern`, or name the `files`"));
    }
    Ok(found)
}

/// The dialect that ShellCheck would take from the name of a script without a `#!` line.
pub fn shell_of<'a>(path: &'a ProjectPath, source: &[u8]) -> Option<&'a str> {
    let extension = path.absolute().extension()?.to_str()?;
    (!source.starts_with(b"#!") && ["bash", "dash", "ksh"].contains(&extension)).then_some(extension)
}
