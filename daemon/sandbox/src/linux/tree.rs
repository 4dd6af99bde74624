//! Keeps the sandbox's mounts as the plan says.
//!
//! The kernel drops a mount when a program outside replaces the file under it, as git does with its
//! config and its branches. So the mounts are checked before each program, and whenever one goes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, StatxAttributes, StatxFlags};
use rustix::io::Errno;
use rustix::mount::UnmountFlags;

use super::plan::{Cover, Plan};
use super::root::{
    Backstage, Permit, attach, copy_of, name_of, new_file_system, open_named, open_place,
};
use super::{Doing, landlock};

/// The sandbox's mounts, and the Landlock rules that go with them.
pub struct Tree {
    backstage: Backstage,
    placed: BTreeMap<PathBuf, Placed>,
    anchors: BTreeMap<PathBuf, Anchor>,
    /// The rules are made again after any change.
    rules: Option<OwnedFd>,
}

/// A cover that has been laid.
struct Placed {
    cover: Cover,
    /// What [`mount_at`] said then. A link has none.
    mount: Option<u64>,
    /// The machine's file that it shows.
    source: Option<FileId>,
    /// The writable name of an empty folder, through which it gets mount points.
    backing: Option<PathBuf>,
}

/// A mount on a folder, made backstage. The kernel then refuses to rename the folder, and programs
/// meet no edge between mounts, across which they could not move files.
struct Anchor {
    name: PathBuf,
    folder: FileId,
}

#[derive(Clone, Copy, PartialEq)]
struct FileId {
    device: u64,
    inode: u64,
}

/// What a mount point has to be.
enum Shape<'a> {
    Folder,
    File,
    Link(&'a Path),
}

impl Tree {
    pub fn new(backstage: Backstage) -> Self {
        Self {
            backstage,
            placed: BTreeMap::new(),
            anchors: BTreeMap::new(),
            rules: None,
        }
    }

    pub fn backstage(&self) -> &Backstage {
        &self.backstage
    }

    /// Brings the mounts into line with a plan.
    pub fn arrange(&mut self, plan: &Plan) -> io::Result<()> {
        let placed = self.placed.keys();
        let unwanted = placed.filter(|path| !plan.covers.contains_key(*path));
        for path in Vec::from_iter(unwanted.cloned()) {
            self.lift(&path)?;
        }
        for (path, cover) in &plan.covers {
            if !self.is_in_place(path, cover) {
                self.lift(path)?;
                let laid = unless_gone(self.lay(path, cover));
                laid.doing(format_args!("cover `{}`", path.display()))?;
            }
        }
        self.arrange_anchors(plan)
    }

    /// Returns the Landlock rules for the present mounts.
    pub fn rules(&mut self) -> io::Result<RawFd> {
        if let Some(rules) = &self.rules {
            return Ok(rules.as_raw_fd());
        }
        let writable = self
            .placed
            .iter()
            .filter(|(_, placed)| placed.cover.is_writable())
            .map(|(path, _)| path.as_path());
        let rules = landlock::rules(writable.chain([Path::new("/dev/shm")]), &["/dev"])?;
        Ok(self.rules.insert(rules).as_raw_fd())
    }

    fn is_in_place(&self, path: &Path, cover: &Cover) -> bool {
        self.placed.get(path).is_some_and(|placed| {
            placed.cover == *cover
                && placed.mount == mount_at(path)
                && placed.source == self.source_of(cover)
        })
    }

    fn source_of(&self, cover: &Cover) -> Option<FileId> {
        match cover {
            Cover::ReadOnly(source) | Cover::Writable(source) => self.file_on_machine(source),
            _ => None,
        }
    }

    fn file_on_machine(&self, path: &Path) -> Option<FileId> {
        let found = rustix::fs::fstat(self.backstage.open_on_machine(path).ok()?).ok()?;
        Some(FileId {
            device: found.st_dev,
            inode: found.st_ino,
        })
    }

    /// Takes away the covers at a path and under it.
    fn lift(&mut self, top: &Path) -> io::Result<()> {
        let under = self.placed.extract_if(.., |path, _| path.starts_with(top));
        for (path, placed) in Vec::from_iter(under) {
            self.rules = None;
            if placed.mount.is_some() && placed.mount == mount_at(&path) {
                let flags = UnmountFlags::DETACH | UnmountFlags::NOFOLLOW;
                match rustix::mount::unmount(&path, flags) {
                    // The kernel has just dropped it.
                    Err(Errno::INVAL | Errno::NOENT) => {}
                    lifted => lifted.doing(format_args!("uncover `{}`", path.display()))?,
                }
            }
        }
        Ok(())
    }

    fn lay(&mut self, path: &Path, cover: &Cover) -> io::Result<()> {
        let source = self.source_of(cover);
        let mut backing = None;
        let mount = match cover {
            Cover::ReadOnly(source) => Some(self.copy_from_machine(source, Permit::Reading)?),
            Cover::Writable(source) => Some(self.copy_from_machine(source, Permit::Writing)?),
            Cover::Empty => {
                let folder = backing.insert(self.new_folder()?);
                Some(copy_of(&open_named(folder)?, Permit::Reading)?)
            }
            Cover::Scratch => Some(copy_of(&open_named(&self.new_folder()?)?, Permit::Writing)?),
            Cover::Text(text) => {
                let file = self.backstage.new_name();
                fs::write(&file, text)?;
                Some(copy_of(&open_named(&file)?, Permit::Reading)?)
            }
            Cover::Overlay(changes) => Some(self.overlay(path, changes)?),
            Cover::Link(target) => {
                self.make_mount_point(path, &Shape::Link(target))?;
                None
            }
        };
        if let Some(mount) = &mount {
            let kind = FileType::from_raw_mode(rustix::fs::fstat(mount)?.st_mode);
            let shape = if kind.is_dir() {
                Shape::Folder
            } else {
                Shape::File
            };
            self.make_mount_point(path, &shape)?;
            attach(mount, &open_place(CWD, path)?)?;
        }
        let placed = Placed {
            cover: cover.clone(),
            // The mount is asked, and not the path, since it may have been dropped already.
            mount: mount.as_ref().map(id_of_mount).transpose()?,
            source,
            backing,
        };
        self.placed.insert(path.into(), placed);
        self.rules = None;
        Ok(())
    }

    fn copy_from_machine(&self, source: &Path, permit: Permit) -> io::Result<OwnedFd> {
        copy_of(&self.backstage.open_on_machine(source)?, permit)
    }

    fn new_folder(&mut self) -> io::Result<PathBuf> {
        let folder = self.backstage.new_name();
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    /// Returns a mount of a cache whose changes go elsewhere. Some file systems cannot take such
    /// changes, which then stay in memory. A cache that cannot be overlaid at all is only read.
    fn overlay(&mut self, cache: &Path, changes: &Path) -> io::Result<OwnedFd> {
        let lower = self.backstage.open_on_machine(cache)?;
        overlay(&lower, &self.backstage.name_on_machine(changes))
            .or_else(|_| overlay(&lower, &self.backstage.new_name()))
            .or_else(|_| copy_of(&lower, Permit::Reading))
    }

    /// Creates a path that lies in a folder of the sandbox's own, where the machine's is not seen.
    fn make_mount_point(&self, path: &Path, shape: &Shape<'_>) -> io::Result<()> {
        let mut folders = path.ancestors().skip(1);
        let Some((top, around)) = folders.find_map(|folder| self.placed.get_key_value(folder))
        else {
            return Ok(());
        };
        let spot = match (&around.cover, &around.backing) {
            (_, Some(backing)) => {
                let spot = backing.join(path.strip_prefix(top).unwrap_or(path));
                fs::create_dir_all(spot.parent().unwrap_or(backing))?;
                spot
            }
            (Cover::Scratch, _) => path.into(),
            (Cover::Writable(source), _) if source != top => path.into(),
            _ => return Ok(()),
        };
        let found = spot.symlink_metadata();
        if matches!(shape, Shape::Folder) && found.as_ref().is_ok_and(fs::Metadata::is_dir) {
            return Ok(());
        }
        _ = fs::remove_file(&spot).or_else(|_| fs::remove_dir(&spot));
        match shape {
            Shape::Folder => fs::create_dir(spot),
            Shape::File => File::create_new(spot).map(drop),
            Shape::Link(target) => symlink(target, spot),
        }
    }

    fn arrange_anchors(&mut self, plan: &Plan) -> io::Result<()> {
        for (path, anchor) in std::mem::take(&mut self.anchors) {
            if plan.anchors.contains(&path) && self.file_on_machine(&path) == Some(anchor.folder) {
                self.anchors.insert(path, anchor);
            } else {
                rustix::mount::unmount(&anchor.name, UnmountFlags::DETACH)?;
            }
        }
        for path in &plan.anchors {
            if !self.anchors.contains_key(path) {
                let anchored = unless_gone(self.anchor(path));
                anchored.doing(format_args!("anchor `{}`", path.display()))?;
            }
        }
        Ok(())
    }

    fn anchor(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.file_on_machine(path).ok_or(Errno::NOENT)?;
        let (Some(parent), Some(own_name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        let name = self.new_folder()?;
        let parent = self.copy_from_machine(parent, Permit::Reading)?;
        attach(&parent, &open_named(&name)?)?;
        self.anchors.insert(path.into(), Anchor { name, folder });
        let place = open_place(&parent, own_name.as_ref())?;
        attach(&copy_of(&place, Permit::Reading)?, &place)
    }
}

/// Mounts `lower` so that changes to it go into the folder `changes`.
fn overlay(lower: &OwnedFd, changes: &Path) -> io::Result<OwnedFd> {
    let upper = changes.join("files");
    let work = changes.join("work");
    // The kernel refuses the work folder of an earlier volatile mount.
    _ = fs::remove_dir_all(&work);
    fs::create_dir_all(&upper)?;
    fs::create_dir(&work)?;
    // Descriptors stand in for the paths, in which a comma or a colon would need escaping.
    let folders = [lower, &open_named(&upper)?, &open_named(&work)?];
    let [lower, upper, work] = folders.map(|folder| name_of(folder).display().to_string());
    let options = [
        ("lowerdir", lower.as_str()),
        ("upperdir", &upper),
        ("workdir", &work),
        ("userxattr", ""),
        // Otherwise the end of each sandbox would sync the whole disk.
        ("volatile", ""),
    ];
    new_file_system("overlay", &options)
}

/// Returns the id of the mount whose top is at this path, if there is one.
fn mount_at(path: &Path) -> Option<u64> {
    let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
    let found = rustix::fs::statx(CWD, path, flags, StatxFlags::MNT_ID).ok()?;
    let is_top = found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
    is_top.then_some(found.stx_mnt_id)
}

fn id_of_mount(mount: &OwnedFd) -> io::Result<u64> {
    let found = rustix::fs::statx(mount, "", AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?;
    Ok(found.stx_mnt_id)
}

/// Takes it for no failure that a path has gone since the plan was made, or now leads through a
/// link. There is nothing there to cover.
fn unless_gone(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(cause) if Errno::from_io_error(&cause) == Some(Errno::LOOP) => Ok(()),
        outcome => outcome,
    }
}
