//! The projects that the daemon has met, and how a directory leads to one of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use wstack_api::{Shared, lock};
use wstack_protocol::{Error, Home, Result, Timestamp};

use super::Project;
use super::layout::main_of;
use super::moves::FolderCheck;
use super::roots::Roots;
use super::saved_rules::{self, RuleFile, RuleFiles};
use crate::base::storage::{Folder, Folders, Identity};

/// Every project, by its root.
pub struct Projects {
    home: Home,
    shared: Arc<Shared>,
    roots: Roots,
    folders: Folders,
    /// Held while `folders` is compared with the disk, and while a project moves.
    checking: Mutex<()>,
    open: Mutex<HashMap<PathBuf, Arc<Project>>>,
    listeners: Mutex<Vec<Weak<dyn ProjectListener>>>,
}

/// Something that keeps records by a project's root, and so must hear when that root changes.
///
/// Its methods run while folders are being checked, so they must not call [`Projects::of`],
/// [`Projects::root_of`] or [`Projects::check_folder`].
pub trait ProjectListener: Send + Sync {
    /// Makes the listener's records follow a project to its new root. After a crash or an error
    /// the move is noticed again, so this must be safe to repeat.
    fn project_moved(&self, from: &Path, to: &Path) -> Result<()>;

    /// Returns whether a person has worked in this main checkout or its worktrees since `time`.
    /// That decides who keeps the history when a folder that was replaced turns up again.
    fn has_work_since(&self, _main: &Path, _time: Timestamp) -> bool {
        false
    }
}

impl Projects {
    /// Reads the home's records of folders.
    pub fn open(home: &Home, shared: Arc<Shared>) -> Result<Self> {
        Ok(Self {
            home: home.clone(),
            shared,
            roots: Roots::new(home),
            folders: Folders::open(home)?,
            checking: Mutex::default(),
            open: Mutex::default(),
            listeners: Mutex::default(),
        })
    }

    /// Adds a listener. Listeners hear of a move in the order in which they were added.
    pub fn listen(&self, listener: Weak<dyn ProjectListener>) {
        lock(&self.listeners).push(listener);
    }

    /// Returns the wstack home in which the projects' state is kept.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Returns the records of which state belongs to which folder.
    pub fn folders(&self) -> &Folders {
        &self.folders
    }

    /// Returns the project of a client's working directory, which must exist.
    pub fn of(&self, cwd: &Path) -> Result<Arc<Project>> {
        if !cwd.is_absolute() || !cwd.is_dir() {
            let message = format!(
                "`{}` is not the absolute path of a directory",
                cwd.display()
            );
            return Err(Error::invalid(message).hint("give the directory to work in as `cwd`"));
        }
        Ok(self.at(self.root_of(cwd)?))
    }

    /// Returns the root of a directory's project, whose state has followed it if it was renamed.
    /// The directory need not exist.
    pub fn root_of(&self, directory: &Path) -> Result<PathBuf> {
        let root = self.roots.of(directory);
        self.check_folder(&root)?;
        Ok(root)
    }

    /// Returns the project with this root, without checking whether its folder has moved.
    pub fn at(&self, root: PathBuf) -> Arc<Project> {
        let folder = self.folders.get_or_new(&root);
        let main_root = folder.main.clone().unwrap_or_else(|| main_of(&root));
        let main = self.folders.get_or_new(&main_root);

        let mut open = lock(&self.open);
        let known = open
            .get(&root)
            .filter(|known| known.origin == folder.origin);
        if let Some(known) = known
            && known.main == main.root
        {
            return known.clone();
        }
        let mut project = Project::new(&folder, &main, &self.home, &self.shared);
        // Only the main checkout has moved, and a turn may be running here.
        if let Some(known) = known {
            project.attachments = known.attachments.clone();
        }
        let project = Arc::new(project);
        open.insert(root, project.clone());
        project
    }

    /// Brings the records of this root, and of its main checkout, in line with the disk.
    ///
    /// It costs a few `stat` calls unless something has changed.
    pub fn check_folder(&self, root: &Path) -> Result<()> {
        let _one_at_a_time = lock(&self.checking);
        let checked = FolderCheck::new(self).check(root);
        self.folders.save();
        checked
    }

    /// Records a folder that was used before there were records of folders, so that it is known
    /// when it is renamed. The caller saves [`Self::folders`] after the last one.
    pub fn record_earlier_folder(&self, root: &Path, main: Option<PathBuf>) {
        let _one_at_a_time = lock(&self.checking);
        if self.folders.get(root).is_none() {
            self.folders.put(Folder {
                identity: Identity::of(root),
                main,
                ..self.folders.get_or_new(root)
            });
        }
    }

    /// Returns each folder above `root` whose deny rules hold there too, with its rules.
    ///
    /// Without git, nothing marks the top of a project, so each subfolder in which wstack starts is
    /// a project of its own. That must not be a way round the deny rules saved further up.
    pub fn enclosing_rules(&self, root: &Path) -> Vec<(PathBuf, Arc<RuleFile>)> {
        let outside_git = root
            .ancestors()
            .take_while(|folder| !folder.join(".git").exists());
        let mut enclosing = Vec::new();
        for above in outside_git.skip(1) {
            let identity = Identity::of(above);
            // If it was renamed, its record still has the old name.
            let is_its_record = |folder: &Folder| {
                folder.root == above || identity.is_some() && folder.identity == identity
            };
            for folder in self.folders.matching(is_its_record) {
                let file = folder.state(&self.home).join(saved_rules::FILE_NAME);
                enclosing.push((above.into(), self.shared.get::<RuleFiles>().at(file)));
            }
        }
        enclosing
    }

    /// Returns the listeners that are still alive.
    pub(super) fn listeners(&self) -> Vec<Arc<dyn ProjectListener>> {
        lock(&self.listeners)
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Drops what is held in memory for a root that its project has left.
    pub(super) fn forget(&self, root: &Path) {
        lock(&self.open).remove(root);
    }
}
