//! Copies one folder as it was at one moment, so that nothing in the copy leads back to the
//! checkout that it is from.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use memchr::memmem;
use wstack_api::{CancellationToken, resolved};
use wstack_protocol::starter::size;

use super::folders::{Folder, Kind};
use super::listing::{Content, Listing};
use crate::base::project::Relocation;

/// How often a folder that changes meanwhile is copied.
const ATTEMPTS: usize = 3;
/// How long a folder must have been left alone. An installer pauses between its files.
const QUIET: Duration = Duration::from_secs(1);
/// No script or setting that an installer writes is larger.
const MAX_REWRITTEN_BYTES: u64 = 1 << 20;
/// The longest first line of a script that every kernel reads.
const MAX_SHEBANG_BYTES: usize = 127;

/// Why a folder is not copied.
pub enum Obstacle {
    /// The copy would take this many bytes, which is more than config allows.
    OverLimit(u64),
    /// The copy would take this many bytes, which is too much of what the disk has left.
    NoRoom(u64),
    /// A file names the checkout, in a way that cannot be put right.
    Tied,
    /// It is a link, so the checkouts would share what it leads to.
    Link,
    /// It has links, which Windows does not let every user make.
    HasLinks,
    Changing,
    Failed(io::Error),
}

/// How many more bytes the copies for one worktree may take.
#[derive(Clone, Copy)]
pub struct Allowance {
    by_config: u64,
    by_disk: u64,
}

/// Copies folders for one worktree.
pub struct Copier<'a> {
    /// The root of the checkout that has them. No link in it is followed.
    pub source: &'a Path,
    pub relocation: Relocation,
    pub allowance: Allowance,
    /// Ends a copy early.
    pub unwanted: &'a CancellationToken,
}

impl Copier<'_> {
    /// Makes `copy`, which lies where nobody else writes. A failure leaves nothing there.
    pub fn copy(&mut self, folder: &Folder, copy: &Path) -> Result<(), Obstacle> {
        if self.source.join(&folder.name).is_symlink() {
            return Err(Obstacle::Link);
        }
        let allowance = self.allowance;
        for _ in 0..ATTEMPTS {
            let Err(obstacle) = self.attempt(folder, copy) else {
                return Ok(());
            };
            self.allowance = allowance;
            _ = fs::remove_dir_all(copy);
            if !matches!(obstacle, Obstacle::Changing) {
                return Err(obstacle);
            }
        }
        Err(Obstacle::Changing)
    }

    fn attempt(&mut self, folder: &Folder, copy: &Path) -> Result<(), Obstacle> {
        let listing = Listing::of(self.source, folder)?;
        let top = self.source.join(&folder.name);
        let clones = can_clone(&listing, &top, copy);
        if !clones {
            self.allowance.check(listing.bytes())?;
        }
        for entry in &listing.entries {
            if self.unwanted.is_cancelled() {
                return Err(Obstacle::Failed(io::ErrorKind::Interrupted.into()));
            }
            let to = copy.join(&entry.name);
            match &entry.content {
                Content::Folder => fs::create_dir(&to)?,
                Content::Link(_) if cfg!(windows) => return Err(Obstacle::HasLinks),
                Content::Link(target) => {
                    let target = self.new_target(&folder.name.join(&entry.name), target);
                    resolved::symlink(&target, &to)?;
                }
                Content::File { bytes, .. } => {
                    let original = Original::open(&top.join(&entry.name), *bytes)?;
                    if folder.kind == Kind::Other && self.names_checkout(&top.join(&entry.name))? {
                        return Err(Obstacle::Tied);
                    }
                    if *bytes <= MAX_REWRITTEN_BYTES && is_installers(folder.kind, &entry.name) {
                        self.rewrite(&original, &to)?;
                    } else if !clones || original.clone_to(&to).is_err() {
                        self.allowance.take(entry.bytes_on_disk())?;
                        original.copy_to(&to)?;
                    }
                }
            }
        }
        let age = listing.last_change().and_then(|time| time.elapsed().ok());
        std::thread::sleep(QUIET.saturating_sub(age.unwrap_or(QUIET)));
        if Listing::of(self.source, folder)? != listing {
            return Err(Obstacle::Changing);
        }
        Ok(())
    }

    /// Returns what the copy of a link leads to. `name` is the link's path from the root.
    fn new_target(&self, name: &Path, target: &Path) -> PathBuf {
        let mut reached = self.source.join(name);
        reached.pop();
        let mut leaves = false;
        for part in target.components() {
            match part {
                Component::ParentDir => _ = reached.pop(),
                Component::CurDir => {}
                part => reached.push(part),
            }
            leaves |= !reached.starts_with(self.source);
        }
        if !leaves {
            return target.into();
        }
        self.relocation.path(&reached).unwrap_or(reached)
    }

    /// Copies a file that may name the checkout, with the worktree in its place.
    fn rewrite(&self, original: &Original, to: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        original.contents().read_to_end(&mut bytes)?;
        if let Ok(text) = str::from_utf8(&bytes) {
            bytes = with_usable_shebang(text, self.relocation.text(text)).into();
        }
        let mut copy = File::create_new(to)?;
        copy.write_all(&bytes)?;
        original.lend_metadata(&copy)
    }

    /// Whether the path of the checkout is anywhere in a file.
    fn names_checkout(&self, file: &Path) -> io::Result<bool> {
        const PIECE: u64 = 1 << 20;
        const OVERLAP: usize = 4096;

        let file = resolved::open(file)?;
        let mut window = Vec::new();
        while (&file).take(PIECE).read_to_end(&mut window)? > 0 {
            for root in self.relocation.origins() {
                if memmem::find(&window, root.as_os_str().as_encoded_bytes()).is_some() {
                    return Ok(true);
                }
            }
            window.drain(..window.len().saturating_sub(OVERLAP));
        }
        Ok(false)
    }
}

/// An open file that is being copied.
struct Original {
    file: File,
    metadata: Metadata,
    /// The size that was allowed for. The file may have grown since.
    bytes: u64,
}

impl Original {
    fn open(path: &Path, bytes: u64) -> io::Result<Self> {
        let file = resolved::open(path)?;
        Ok(Self {
            metadata: file.metadata()?,
            file,
            bytes,
        })
    }

    fn contents(&self) -> io::Take<&File> {
        (&self.file).take(self.bytes)
    }

    fn copy_to(&self, to: &Path) -> io::Result<()> {
        let mut copy = File::create(to)?;
        io::copy(&mut self.contents(), &mut copy)?;
        self.lend_metadata(&copy)
    }

    /// Makes a file that shares this one's blocks until either is changed.
    fn clone_to(&self, to: &Path) -> io::Result<()> {
        self.lend_metadata(&clone_file(&self.file, to)?)
    }

    /// Gives a copy the time that build tools compare, and the permissions without set-user-ID.
    fn lend_metadata(&self, copy: &File) -> io::Result<()> {
        copy.set_modified(self.metadata.modified()?)?;
        let permissions = self.metadata.permissions();
        #[cfg(unix)]
        let permissions = {
            use std::os::unix::fs::PermissionsExt;

            fs::Permissions::from_mode(permissions.mode() & 0o777)
        };
        copy.set_permissions(permissions)
    }
}

impl Allowance {
    pub fn new(by_config: u64, by_disk: u64) -> Self {
        Self { by_config, by_disk }
    }

    fn check(&self, bytes: u64) -> Result<(), Obstacle> {
        if bytes > self.by_config {
            return Err(Obstacle::OverLimit(bytes));
        }
        if bytes > self.by_disk {
            return Err(Obstacle::NoRoom(bytes));
        }
        Ok(())
    }

    fn take(&mut self, bytes: u64) -> Result<(), Obstacle> {
        self.check(bytes)?;
        self.by_config -= bytes;
        self.by_disk -= bytes;
        Ok(())
    }
}

impl From<io::Error> for Obstacle {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::NotFound {
            return Self::Changing;
        }
        Self::Failed(cause)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverLimit(bytes) => {
                write!(f, "its {} would exceed `worktree.maxCopyMb`", size(*bytes))
            }
            Self::NoRoom(bytes) => {
                write!(f, "the disk has too little room for its {}", size(*bytes))
            }
            Self::Tied => f.write_str("its files name the checkout that they were made in"),
            Self::Link => f.write_str("it is a link"),
            Self::HasLinks => f.write_str("it has links"),
            Self::Changing => f.write_str("something kept changing it"),
            Self::Failed(cause) => cause.fmt(f),
        }
    }
}

/// Whether an installer has written this file for the checkout. The packages' own files are left as
/// they are, since a root like `/app` is an ordinary word in them.
fn is_installers(kind: Kind, name: &Path) -> bool {
    let file = name.file_name().unwrap_or_default().to_string_lossy();
    let folder = name.parent().unwrap_or(name);
    let is_at_top = folder.as_os_str().is_empty();
    match kind {
        Kind::NodeModules => {
            is_at_top || folder.ends_with(".bin") || folder.ends_with(".prisma/client")
        }
        Kind::Virtualenv => {
            let adds_imports =
                file.ends_with(".pth") || file.ends_with(".egg-link") || file.contains("editable");
            is_at_top
                || folder == Path::new("bin")
                || folder.ends_with("site-packages") && adds_imports
                || file == "direct_url.json"
        }
        Kind::Other | Kind::Cargo => false,
    }
}

/// Has a shell start a Python whose new path cannot stand in a script's first line, as pip does.
fn with_usable_shebang(old: &str, new: String) -> String {
    let Some((first, rest)) = new.split_once('\n') else {
        return new;
    };
    let old_first = old.lines().next().unwrap_or_default();
    let is_usable = first.len() <= MAX_SHEBANG_BYTES && !first.contains(' ');
    match first.strip_prefix("#!") {
        Some(python) if !is_usable && !old_first.contains(' ') && python.contains("/python") => {
            format!("#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n{rest}")
        }
        _ => new,
    }
}

/// Whether the file system clones this folder's files, which is found out at `trial`.
fn can_clone(listing: &Listing, top: &Path, trial: &Path) -> bool {
    let mut entries = listing.entries.iter();
    let file = entries.find(|entry| matches!(entry.content, Content::File { bytes: 1.., .. }));
    let cloned = file.map(|file| clone_file(&resolved::open(&top.join(&file.name))?, trial));
    _ = fs::remove_file(trial);
    matches!(cloned, Some(Ok(_)))
}

#[cfg(target_os = "linux")]
fn clone_file(original: &File, to: &Path) -> io::Result<File> {
    let copy = File::create_new(to)?;
    rustix::fs::ioctl_ficlone(&copy, original)?;
    Ok(copy)
}

#[cfg(target_os = "macos")]
fn clone_file(original: &File, to: &Path) -> io::Result<File> {
    use rustix::fs::{CWD, CloneFlags};

    rustix::fs::fclonefileat(original, CWD, to, CloneFlags::NOFOLLOW)?;
    File::open(to)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn clone_file(_: &File, _: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
