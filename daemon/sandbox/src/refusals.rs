//! Works out from a command's text and output what the sandbox refused, and how to allow it.
//!
//! The kernel tells only the program of a refusal, so the program's own complaint is all there is.

use std::path::{Path, PathBuf};

use wstack_api::{Workspace, follow_links};

use crate::{Access, Layout};

/// How programs word a write that a sandbox refused, in lower case.
const REFUSED_WRITE: [&str; 7] = [
    "read-only file system",
    "erofs",
    "resource busy",
    "ebusy",
    "operation not permitted",
    "packed-refs: unable to create",
    "unable to create directory for",
];
/// How git words a branch that it could not move. It does not say why.
const REFUSED_REF: [&str; 2] = ["couldn't set 'refs/", "unable to update ref"];
/// How programs word a file or a socket that they could not open.
const FAILED_OPEN: [&str; 5] = [
    "no such file",
    "enoent",
    "cannot connect",
    "connection refused",
    "permission denied",
];
/// How programs word a connection that went around the proxy.
const NO_ROUTE: [&str; 7] = [
    "network is unreachable",
    "enetunreach",
    "could not resolve host",
    "temporary failure in name resolution",
    "eai_again",
    "name or service not known",
    "nodename nor servname provided",
];
/// How package managers word a registry's wish for a credential.
const NOT_SIGNED_IN: [&str; 5] = [
    "e401",
    "eneedauth",
    "err_pnpm_fetch_401",
    "401 unauthorized",
    "invalid authentication",
];
const RUN_OUTSIDE: &str = "approve a `bash` call that has `outside_sandbox: true`";
const MAX_REFUSALS: usize = 3;
/// How many lines with a complaint are looked at. A command may have printed thousands.
const MAX_LINES: usize = 20;

/// Returns a sentence for each thing that the layout seems to have refused.
pub fn explain(command: &str, output: &str, layout: &Layout, workspace: &Workspace) -> Vec<String> {
    let mut refusals = Vec::new();
    for line in lines_with(&REFUSED_WRITE, output) {
        let paths = paths_in(line, workspace);
        let mut found = paths.filter_map(|path| refused_write(&path, layout, workspace));
        refusals.extend(found.next_back());
    }
    for line in lines_with(&REFUSED_REF, output) {
        let mut quoted = line.split('\'');
        let branch = quoted.find(|name| name.starts_with("refs/heads/"));
        let mut kept = layout.places().filter(|(_, access)| !access.is_writable());
        if let Some(branch) = branch
            && kept.any(|(place, _)| place.ends_with(branch))
        {
            refusals.push(protected(branch));
        }
    }
    for text in lines_with(&FAILED_OPEN, output).chain([command]) {
        let paths = paths_in(text, workspace);
        refusals.extend(paths.filter_map(|path| hidden(&path, layout, workspace)));
    }
    if lines_with(&NO_ROUTE, output).next().is_some() {
        refusals.push(format!(
            "the sandbox has no DNS and no route out, so only programs that use `$HTTPS_PROXY` \
             can reach a host. For others, such as ssh, the user can {RUN_OUTSIDE}"
        ));
    }
    if lines_with(&NOT_SIGNED_IN, output).next().is_some() {
        for (path, access) in layout.places() {
            if matches!(access, Access::Replaced(_)) {
                refusals.push(hidden_tokens(&short(path, workspace)));
            }
        }
    }
    let mut distinct = Vec::new();
    for refusal in refusals {
        if distinct.len() < MAX_REFUSALS && !distinct.contains(&refusal) {
            distinct.push(refusal);
        }
    }
    distinct
}

/// Does as [`explain`] for an enclosure with a shortfall, which words every refusal the same way.
pub fn of_weak_enclosure(output: &str) -> Vec<String> {
    let phrases = ["permission denied", "eacces", "invalid cross-device link"];
    let mut complaints = lines_with(&phrases, output).chain(lines_with(&NO_ROUTE, output));
    let refusal = complaints.next().map(|_| {
        format!(
            "the sandbox lets commands write only to the project and $TMPDIR, and gives them no \
             sockets. If that is the cause, the user can {RUN_OUTSIDE}"
        )
    });
    Vec::from_iter(refusal)
}

fn refused_write(path: &Path, layout: &Layout, workspace: &Workspace) -> Option<String> {
    let place = layout.place_around(path);
    let holds_protected = || {
        let mut places = layout.places();
        places.any(|(place, access)| *access == Access::Protected && place.starts_with(path))
    };
    // Git writes a file by way of a lock beside it, and names only the lock.
    let is_locked_file = || !layout.access_to(&path.with_extension("")).is_writable();
    let name = short(path, workspace);
    let is_in_shared_git = layout
        .places()
        .any(|(place, access)| *access == Access::SharedGit && path.starts_with(place));
    let protected = || protected(&name);
    match place.map(|(_, access)| access) {
        Some(Access::Protected | Access::SharedGit) => Some(protected()),
        Some(Access::ReadOnly) if is_in_shared_git => {
            let mut open = layout.places().filter(|(inner, access)| {
                matches!(access, Access::Writable | Access::Copy(_))
                    && inner.parent() == place.map(|(place, _)| place)
            });
            let advice = open.next().and_then(|(inner, _)| inner.file_name());
            let advice = advice.map(|start| {
                let start = start.display();
                format!(". A branch whose name starts with `{start}/` needs no approval")
            });
            Some(protected() + &advice.unwrap_or_default())
        }
        Some(Access::ReadOnly) if path.starts_with(&workspace.root) => Some(protected()),
        Some(Access::Writable) => {
            let is_root = place.is_some_and(|(place, _)| place == path);
            (is_locked_file() || !is_root && holds_protected()).then(protected)
        }
        Some(Access::Temporary) if cfg!(target_os = "macos") => Some(format!(
            "the sandbox closes `{name}`, which is among the machine's temporary files. Commands \
             can use `$TMPDIR`"
        )),
        Some(Access::Cache) if !cfg!(target_os = "macos") => None,
        Some(Access::Replaced(_)) if cfg!(target_os = "macos") => Some(hidden_tokens(&name)),
        Some(Access::Hidden | Access::Sealed) if !path.starts_with("/run/wstack") => {
            hidden(path, layout, workspace)
        }
        _ if is_in_shared_git || path.starts_with("/run/wstack") => Some(protected()),
        // What exists only in the machine's own temporary folder is covered by a read-only one.
        Some(Access::Temporary) if !path.parent()?.exists() || path.parent()? == "/tmp" => None,
        _ => {
            let folder = if path.is_dir() { path } else { path.parent()? };
            let is_too_wide = workspace.root.starts_with(folder)
                || workspace.user_home.as_deref() == Some(folder);
            let by_rule = if is_too_wide {
                String::new()
            } else {
                let folder = short(folder, workspace);
                format!("allow it with `--allow 'write({folder}/**)'`, or ")
            };
            Some(format!(
                "the sandbox blocked a write to `{name}`, which is outside the project. The user \
                 can {by_rule}{RUN_OUTSIDE}"
            ))
        }
    }
}

fn protected(name: &str) -> String {
    format!(
        "the sandbox protects `{name}`, which is another checkout's or decides what runs outside \
         the sandbox. The user can {RUN_OUTSIDE}"
    )
}

fn hidden_tokens(name: &str) -> String {
    format!(
        "the sandbox hides the tokens in `{name}` for registries that the file does not name. The \
         user can show them with `--allow 'read({name})'`"
    )
}

fn hidden(path: &Path, layout: &Layout, workspace: &Workspace) -> Option<String> {
    let (place, access) = layout.place_around(path)?;
    let name = short(path, workspace);
    match access {
        _ if !path.exists() && !place.exists() => None,
        _ if is_socket(path) && !access.is_writable() => Some(format!(
            "the sandbox hides the socket `{name}`. The user can {RUN_OUTSIDE}"
        )),
        Access::Hidden if place != "/run" || path.exists() => Some(format!(
            "the sandbox hides `{name}`, which may hold credentials. The user can show it with \
             `--allow 'read({name})'`, or {RUN_OUTSIDE}"
        )),
        Access::Sealed => Some(format!(
            "the sandbox hides `{name}`, which is one of wstack's own files"
        )),
        _ => None,
    }
}

#[cfg(unix)]
fn is_socket(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;

    path.metadata()
        .is_ok_and(|found| found.file_type().is_socket())
}

#[cfg(windows)]
fn is_socket(_: &Path) -> bool {
    false
}

fn lines_with<'a>(phrases: &'a [&str], output: &'a str) -> impl Iterator<Item = &'a str> {
    let has_phrase = |line: &&str| {
        let line = line.to_lowercase();
        phrases.iter().any(|phrase| line.contains(phrase))
    };
    output.lines().filter(has_phrase).take(MAX_LINES)
}

/// Returns the resolved paths that the words of a line may be.
fn paths_in(line: &str, workspace: &Workspace) -> impl DoubleEndedIterator<Item = PathBuf> {
    const MAX_WORDS: usize = 50;
    let is_separator = |letter: char| letter.is_whitespace() || "'\"`‘’:;,=<>|()".contains(letter);
    let words = line.split(is_separator);
    let names = words.filter(|word| word.contains('/') || word.starts_with('.'));
    let resolve = |name: &str| {
        let in_home = ["~/", "$HOME/", "${HOME}/"]
            .iter()
            .find_map(|start| name.strip_prefix(start));
        let path = match (in_home, &workspace.user_home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => workspace.cwd.join(name),
        };
        follow_links(&path)
    };
    Vec::from_iter(names.take(MAX_WORDS).map(resolve)).into_iter()
}

/// Writes a path as a rule would: from the project, from `~`, or in full.
fn short(path: &Path, workspace: &Workspace) -> String {
    if let Ok(inside) = path.strip_prefix(&workspace.root) {
        return inside.display().to_string();
    }
    let home = workspace.user_home.as_ref();
    match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(inside) => format!("~/{}", inside.display()),
        None => path.display().to_string(),
    }
}
