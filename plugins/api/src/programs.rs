//! Finds the programs that no agent in a project could have put there.

use std::path::{Path, PathBuf};

use crate::git::GitFolders;
use crate::{Environment, follow_links};

const USUAL_FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// How many links in a row are followed, as in the kernel.
const MAX_LINKS: usize = 40;

/// The programs on a session's `PATH`, without those in a project.
///
/// A `PATH` often names `.venv/bin` or `node_modules/.bin`, where a sandboxed command can put a
/// `git` of its own. Whatever wstack runs unasked, or outside the sandbox, is found through this.
pub struct InstalledPrograms {
    /// The absolute entries of the `PATH`.
    folders: Vec<PathBuf>,
    /// The resolved folders in which agents work.
    workplaces: Vec<PathBuf>,
}

impl InstalledPrograms {
    /// Leaves out a directory, the checkouts around it and their repositories' other checkouts.
    pub fn apart_from(directory: &Path, env: &Environment) -> Self {
        let directory = follow_links(directory);
        let home = env.user_home().map(follow_links);
        let holds_home = |folder: &Path| home.as_ref().is_some_and(|home| home.starts_with(folder));
        let mut workplaces = Vec::new();
        for folder in directory.ancestors() {
            // A repository of dotfiles is not the project of every folder in the home.
            if folder.join(".git").exists() && !holds_home(folder) {
                workplaces.push(folder.to_owned());
                workplaces.extend(GitFolders::of(folder).checkouts());
            }
        }
        workplaces.push(directory);
        let entries = std::env::split_paths(env.get("PATH").unwrap_or_default());
        Self {
            folders: entries.filter(|folder| folder.is_absolute()).collect(),
            workplaces,
        }
    }

    /// Returns the path of the first such program with this name.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let mut found = which::which_in_global(name, Some(self.search_path())).ok()?;
        found.find(|program| self.is_apart(program, MAX_LINKS))
    }

    /// Returns a `PATH` for such a program, so that what it starts is also found apart.
    pub fn search_path(&self) -> String {
        let folders = self.folders.iter();
        let apart = folders.filter(|folder| self.is_apart(folder, MAX_LINKS));
        let path = std::env::join_paths(apart).unwrap_or_default();
        // An empty `PATH` stands for the current directory.
        if path.is_empty() {
            return USUAL_FOLDERS.join(":");
        }
        path.to_string_lossy().into()
    }

    /// Whether a path neither ends in a workplace nor leads through a link in one.
    fn is_apart(&self, path: &Path, links_left: usize) -> bool {
        let mut reached = PathBuf::new();
        for name in path.components() {
            let step = reached.join(name);
            reached = match step.read_link() {
                Ok(_) if links_left == 0 || self.is_in_workplace(&reached) => return false,
                Ok(target) if !self.is_apart(&reached.join(&target), links_left - 1) => {
                    return false;
                }
                Ok(_) => follow_links(&step),
                // A folder there that is left again could be replaced by a link.
                Err(_) if self.is_in_workplace(&step) => return false,
                Err(_) if name.as_os_str() == ".." => follow_links(&step),
                Err(_) => step,
            };
        }
        !self.is_in_workplace(&follow_links(&reached))
    }

    fn is_in_workplace(&self, path: &Path) -> bool {
        self.workplaces.iter().any(|place| path.starts_with(place))
    }
}
