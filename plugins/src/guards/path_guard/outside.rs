//! Which places outside the project a command may remove files from.

use std::path::{Path, PathBuf};

use wstack_api::protocol::HOME_VARIABLE;
use wstack_api::shell::Removal;
use wstack_api::{Context, follow_links};

const TEMPORARY: &[&str] = &["/tmp", "/var/tmp", "/dev/shm"];
const TEMPORARY_VARIABLES: &[&str] = &["TMPDIR", "TEMP", "TMP"];
const CACHE_VARIABLES: &[&str] = &["XDG_CACHE_HOME", "CARGO_TARGET_DIR", "GOCACHE"];
/// From the user's home.
const CACHES: &[&str] = &[
    ".cache",
    ".npm",
    ".pnpm-store",
    ".local/share/pnpm/store",
    ".yarn/berry/cache",
    ".bun/install/cache",
    ".cargo/registry",
    ".cargo/git",
    ".gradle/caches",
    ".m2/repository",
    "go/pkg/mod",
    "Library/Caches",
    "Library/Developer/Xcode/DerivedData",
];

/// The folders that decide. They may lie in each other, as a home does in `/tmp`, and then the
/// innermost counts.
pub struct Surroundings {
    project: PathBuf,
    /// The user's home and wstack's.
    homes: Vec<PathBuf>,
    /// Shared with other programs, so they are never emptied as a whole.
    temporary: Vec<PathBuf>,
    /// Caches, and what the option `removable` names.
    disposable: Vec<PathBuf>,
}

impl Surroundings {
    pub fn of(cx: &Context, removable: &[String]) -> Self {
        let user_home = cx.workspace().user_home.as_deref();
        let variable = |name: &&str| {
            cx.env()
                .get(name)
                .map(Path::new)
                .filter(|path| path.is_absolute())
        };
        let homes = user_home.into_iter().chain(variable(&HOME_VARIABLE));
        let temporary = TEMPORARY
            .iter()
            .map(Path::new)
            .chain(TEMPORARY_VARIABLES.iter().filter_map(variable));

        let mut disposable: Vec<_> = CACHE_VARIABLES
            .iter()
            .filter_map(variable)
            .map(follow_links)
            .collect();
        disposable.extend(
            CACHES
                .iter()
                .filter_map(|cache| Some(follow_links(&user_home?.join(cache)))),
        );
        for folder in removable {
            let folder = if folder.starts_with('~') {
                PathBuf::from(folder)
            } else {
                cx.workspace().root.join(folder)
            };
            disposable.push(cx.resolve(folder).absolute().into());
        }
        Self {
            project: cx.workspace().root.clone(),
            homes: homes.map(follow_links).collect(),
            temporary: temporary.map(follow_links).collect(),
            disposable,
        }
    }

    pub fn may_lose(&self, removal: &Removal) -> bool {
        let path = &removal.path;
        let innermost = |folders: &[PathBuf]| {
            let around = folders.iter().filter(|folder| path.starts_with(folder));
            around.map(|folder| folder.components().count()).max()
        };
        let home = innermost(&self.homes);
        let is_temporary = innermost(&self.temporary) > home;
        let is_disposable = innermost(&self.disposable).is_some_and(|depth| Some(depth) >= home);
        if is_temporary && self.temporary.contains(path) {
            return !removal.is_whole;
        }
        let holds_a_home = self.homes.iter().any(|home| home.starts_with(path));
        let takes_the_project = removal.is_whole && self.project.starts_with(path);
        (is_temporary || is_disposable) && !holds_a_home && !takes_the_project
    }
}
