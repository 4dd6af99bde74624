//! What a command's words name from the folder that it runs in.

use std::path::{Path, PathBuf};

use wstack_api::{Context, follow_links};

use super::syntax::Argument;

const MAX_MATCHES: usize = 5000;

/// A folder of the project in which a command runs.
pub struct Place<'a> {
    pub folder: &'a Path,
    pub cx: &'a Context,
}

impl<'a> Place<'a> {
    pub fn new(folder: &'a Path, cx: &'a Context) -> Self {
        Self { folder, cx }
    }

    /// Returns the file that a path really names, if that is in the project and may be read.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let written = self.folder.join(path);
        // What these lead to depends on the process that looks.
        if written.starts_with("/proc") || written.starts_with("/dev") {
            return None;
        }
        let resolved = self.cx.resolve(written);
        let is_open = resolved.is_in_project() && self.cx.may_read(resolved.absolute());
        is_open.then(|| resolved.absolute().to_owned())
    }

    /// Whether all that a word may name is in the project.
    pub fn holds(&self, word: &Argument) -> bool {
        self.named_by(word).is_some()
    }

    /// Returns the files and folders that a word may name, if they are all in the project. A device
    /// or a named pipe does not count, since reading one can change it.
    pub fn named_by(&self, word: &Argument) -> Option<Vec<PathBuf>> {
        if word.text == "/dev/null" {
            return Some(Vec::new());
        }
        let mut paths = self.matches(word)?;
        // The program would take a file such as `--output=x` for an option.
        let is_option = |path: &PathBuf| path.as_os_str().as_encoded_bytes().starts_with(b"-");
        if paths.iter().any(is_option) {
            return None;
        }
        // A pattern that matches nothing is passed on as it is.
        paths.push(word.text.clone().into());
        let mut named = Vec::new();
        for path in paths {
            let path = self.resolve(&path)?;
            let kind = path.metadata();
            if kind.is_ok_and(|kind| !kind.is_file() && !kind.is_dir()) {
                return None;
            }
            named.push(path);
        }
        Some(named)
    }

    /// Whether the program gets the word as it is written, and as one argument.
    pub fn is_passed_as_written(&self, word: &Argument) -> bool {
        self.matches(word).is_some_and(|paths| paths.is_empty())
    }

    /// Returns at least the paths that the shell would put in a pattern's place, or `None` if it
    /// would look outside the project for them.
    fn matches(&self, word: &Argument) -> Option<Vec<PathBuf>> {
        if !word.is_glob {
            return Some(Vec::new());
        }
        let mut paths = vec![PathBuf::new()];
        for part in Path::new(&word.text) {
            let pattern = part.to_str()?;
            let mut longer = Vec::new();
            for path in paths {
                if pattern.contains(['*', '?']) {
                    let names = names_in(&self.resolve(&path)?, pattern)?;
                    longer.extend(names.into_iter().map(|name| path.join(name)));
                } else {
                    longer.push(path.join(part));
                }
                if longer.len() > MAX_MATCHES {
                    return None;
                }
            }
            paths = longer;
        }
        Some(paths)
    }

    /// Whether a name stands for a program of the system's, and not for one of the project's or for
    /// a function.
    pub fn is_installed(&self, program: &str) -> bool {
        let env = self.cx.env();
        if env.get(&format!("BASH_FUNC_{program}%%")).is_some() {
            return false;
        }
        let mut folders = Vec::new();
        for entry in std::env::split_paths(env.get("PATH").unwrap_or_default()) {
            // Bash expands this by itself.
            folders.push(match (entry.strip_prefix("~"), env.user_home()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => self.folder.join(entry),
            });
        }
        let Ok(search_path) = std::env::join_paths(folders) else {
            return false;
        };
        let found = which::which_in(program, Some(search_path), self.folder);
        found.ok().is_none_or(|path| !self.is_of_project(&path))
    }

    /// Whether bash starts as it usually does, and runs nothing of the project's first.
    pub fn has_usual_shell(&self) -> bool {
        let env = self.cx.env();
        let is_of_project = |file: &str| self.is_of_project(&self.folder.join(file));
        let changing = ["BASHOPTS", "SHELLOPTS", "BASH_FUNC_cd%%"];
        changing.iter().all(|name| env.get(name).is_none())
            && !env.get("BASH_ENV").is_some_and(is_of_project)
            && self.is_installed("bash")
    }

    /// Whether a path lies in the project, or leads through it.
    fn is_of_project(&self, path: &Path) -> bool {
        let root = &self.cx.workspace().root;
        path.ancestors()
            .any(|step| follow_links(step).starts_with(root))
    }
}

/// Returns the names in a folder that may fit a pattern, or `None` if one cannot be told.
fn names_in(folder: &Path, pattern: &str) -> Option<Vec<String>> {
    // Older versions of bash also match these.
    let mut names = vec![".".to_owned(), "..".to_owned()];
    for entry in folder.read_dir().into_iter().flatten() {
        names.push(entry.ok()?.file_name().into_string().ok()?);
    }
    names.retain(|name| may_fit(pattern, name));
    Some(names)
}

/// Whether a name may fit a pattern. A `?` is read as a `*`, since its length depends on the
/// locale.
fn may_fit(pattern: &str, name: &str) -> bool {
    let pieces: Vec<_> = pattern.split(['*', '?']).collect();
    (pattern.starts_with('.') || !name.starts_with('.'))
        && name.starts_with(pieces[0])
        && name.ends_with(pieces[pieces.len() - 1])
        && pieces.iter().all(|piece| name.contains(piece))
}
