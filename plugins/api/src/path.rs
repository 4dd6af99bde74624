//! Paths from models and people, resolved to the files that they really name.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Whether this system's usual disks ignore case, so that `.ENV` is `.env`.
pub const FILE_NAMES_IGNORE_CASE: bool = cfg!(any(windows, target_os = "macos"));

const TEMPORARY: &str = "/tmp";
/// Only Linux can mount a session's temporary folder there. Elsewhere it has just its own path.
const IS_TEMPORARY_MOUNTED: bool = cfg!(target_os = "linux");

/// Where a session works.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Workspace {
    /// The project's root, with links resolved.
    pub root: PathBuf,
    /// Where commands start, and what relative paths are relative to.
    pub cwd: PathBuf,
    /// What `~` stands for.
    pub user_home: Option<PathBuf>,
    /// The temporary folder of the session's commands, once they have one of their own. On Linux
    /// they see it at `/tmp`.
    pub own_temporary: Arc<OnceLock<PathBuf>>,
}

impl Workspace {
    /// Returns a workspace with the links in these folders resolved.
    pub fn new(root: &Path, cwd: &Path, user_home: Option<&Path>) -> Self {
        Self {
            root: follow_links(root),
            cwd: follow_links(cwd),
            user_home: user_home.map(follow_links),
            own_temporary: Arc::default(),
        }
    }

    /// Returns the workspace as a command outside the sandbox sees it, with the machine's `/tmp`.
    #[must_use]
    pub fn unconfined(&self) -> Self {
        Self {
            own_temporary: Arc::default(),
            ..self.clone()
        }
    }

    /// Returns the file that a path from a model or a person really names. It need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> ProjectPath {
        let path = native(path.as_ref());
        let written = match (path.strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.as_commands_see(self.cwd.join(path)),
        };
        let absolute = follow_links(&written);
        let temporary = self.own_temporary.get();
        let in_temporary = temporary.and_then(|folder| absolute.strip_prefix(folder).ok());
        let shown = match in_temporary {
            Some(rest) if IS_TEMPORARY_MOUNTED => with_slashes(&Path::new(TEMPORARY).join(rest)),
            _ => with_slashes(absolute.strip_prefix(&self.cwd).unwrap_or(&absolute)),
        };
        let within_root = |path: &Path| path.strip_prefix(&self.root).ok().map(with_slashes);
        let relative = within_root(&absolute);
        ProjectPath {
            link: within_root(&written)
                .filter(|link| Some(link) != relative.as_ref() && !link.contains("..")),
            shown,
            is_temporary: in_temporary.is_some(),
            inside: relative.is_some(),
            relative: relative.unwrap_or_else(|| with_slashes(&absolute)),
            absolute,
        }
    }

    /// Moves a path under `/tmp` into the session's own temporary folder, so that file tools find
    /// what commands wrote there. What only the machine's `/tmp` has, such as a project, stays.
    fn as_commands_see(&self, path: PathBuf) -> PathBuf {
        let mounted = self.own_temporary.get().filter(|_| IS_TEMPORARY_MOUNTED);
        let (Some(own), Ok(rest)) = (mounted, path.strip_prefix(TEMPORARY)) else {
            return path;
        };
        let first = Path::new(rest.iter().next().unwrap_or_default());
        // An empty folder is also what the sandbox leaves where it shows one of the machine's.
        let is_in_use = match own.join(first).read_dir() {
            Ok(mut entries) => first == "" || entries.next().is_some(),
            Err(cause) => cause.kind() != NotFound,
        };
        if is_in_use || !Path::new(TEMPORARY).join(first).exists() {
            own.join(rest)
        } else {
            path
        }
    }
}

/// A path with every link and `..` resolved, so that rules judge the file that is really touched.
///
/// It displays as a model can use it again: relative to the working directory, or absolute.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectPath {
    absolute: PathBuf,
    relative: String,
    link: Option<String>,
    shown: String,
    inside: bool,
    is_temporary: bool,
}

impl ProjectPath {
    /// Returns the path from the root of the file system.
    pub fn absolute(&self) -> &Path {
        &self.absolute
    }

    /// Returns the path from the project's root, with `/` between names. It is absolute if it lies
    /// outside.
    pub fn relative(&self) -> &str {
        &self.relative
    }

    /// Returns the name from the project's root that led here through a link, if one did.
    pub fn link(&self) -> Option<&str> {
        self.link.as_deref()
    }

    /// Returns whether the path is the project's root or lies under it.
    pub fn is_in_project(&self) -> bool {
        self.inside
    }

    /// Returns whether the path lies in the session's [own `/tmp`](Workspace::own_temporary).
    pub fn is_in_own_temporary(&self) -> bool {
        self.is_temporary
    }
}

impl Display for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// Returns a path as text, written the same way on every system.
pub fn with_slashes(path: &Path) -> String {
    let parts: PathBuf = path.components().collect();
    match parts.to_string_lossy() {
        text if text.is_empty() => ".".into(),
        text if cfg!(windows) => text.replace('\\', "/"),
        text => text.into_owned(),
    }
}

/// Turns `/c/src` into `C:/src` on Windows, where bash writes paths that way and a model repeats
/// them.
pub(crate) fn native(path: &Path) -> Cow<'_, Path> {
    let with_drive = path
        .to_str()
        .filter(|_| cfg!(windows))
        .and_then(with_drive_letter);
    with_drive.map_or(path.into(), |path| PathBuf::from(path).into())
}

fn with_drive_letter(path: &str) -> Option<String> {
    let path = path.strip_prefix('/')?;
    let (drive, rest) = path.split_once('/').unwrap_or((path, ""));
    matches!(drive.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z'])
        .then(|| format!("{}:/{rest}", drive.to_uppercase()))
}

/// Resolves links and `..` as `canonicalize` does, but also for a file that does not exist yet or a
/// link to one.
pub fn follow_links(path: &Path) -> PathBuf {
    let mut links_left = 40;
    dunce::canonicalize(path).unwrap_or_else(|_| {
        let resolved = walk(PathBuf::new(), path, &mut links_left);
        if FILE_NAMES_IGNORE_CASE {
            spelt_as_on_disk(&resolved).unwrap_or(resolved)
        } else {
            resolved
        }
    })
}

/// Spells the folders that exist as the disk does. Otherwise a new file in `c:/users/RUNNER~1/app`
/// would not be in the project `C:/Users/runneradmin/app`.
fn spelt_as_on_disk(path: &Path) -> Option<PathBuf> {
    let mut folders = path.ancestors().skip(1);
    folders.find_map(|folder| {
        Some(
            dunce::canonicalize(folder)
                .ok()?
                .join(path.strip_prefix(folder).ok()?),
        )
    })
}

fn walk(mut resolved: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
    // How many of the last names do not exist. No link lies under those, so the disk is not asked.
    let mut missing = 0_usize;
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
                missing = missing.saturating_sub(1);
            }
            other if missing > 0 => {
                resolved.push(other);
                missing += 1;
            }
            other => {
                resolved.push(other);
                match resolved.read_link().map_err(|cause| cause.kind()) {
                    Ok(target) if *links_left > 0 => {
                        *links_left -= 1;
                        resolved.pop();
                        resolved = walk(resolved, &target, links_left);
                    }
                    Err(NotFound | NotADirectory | InvalidFilename)
                        if matches!(other, Component::Normal(_)) =>
                    {
                        missing = 1
                    }
                    _ => {}
                }
            }
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_first_name_of_one_letter_is_a_drive() {
        assert_eq!(
            with_drive_letter("/c/src/a.rs").as_deref(),
            Some("C:/src/a.rs")
        );
        assert_eq!(with_drive_letter("/d").as_deref(), Some("D:/"));
        assert_eq!(
            ["/tmp/a", "c/src", "//c/share", "/1/a"].map(with_drive_letter),
            [None, None, None, None]
        );
    }

    #[test]
    fn a_new_file_is_in_the_project_however_the_disk_lets_its_folder_be_spelt() {
        let disk = tempfile::tempdir().unwrap();
        let root = disk.path().join("app");
        let shouted = disk.path().join("APP");
        std::fs::create_dir(&root).unwrap();
        let file = Workspace::new(&root, &root, None).resolve(shouted.join("src/new.rs"));
        assert_eq!(file.relative() == "src/new.rs", shouted.exists());
    }

    #[cfg(unix)]
    #[test]
    fn a_link_is_followed_after_any_way_through_folders_that_do_not_exist() {
        let disk = tempfile::tempdir().unwrap();
        let root = follow_links(disk.path());
        std::os::unix::fs::symlink("target", root.join("link")).unwrap();
        for way in [
            "no/../".into(),
            crate::mutation::nested("no/", "link/../", "../"),
        ] {
            assert_eq!(
                follow_links(&root.join(way + "link/new")),
                root.join("target/new")
            );
        }
    }
}
