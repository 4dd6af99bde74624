//! Lets sandboxed programs use the user's caches, without changing what other programs find there.
//!
//! A cache is overlaid where it lies, so it is warm and keeps its path. If that cannot be done, its
//! program is pointed at a *stand-in*, which is an empty folder of the session's.

mod known;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use wstack_api::follow_links;
use wstack_protocol::create_private_dir;
use wstack_sandbox::{Access, Layout, Network, steps_of};

use self::known::{Cache, Contents, Pointer};
use super::managers::{Settings, text_of};
use crate::base::project::Project;
use crate::base::storage;

/// Only Linux can give one session its own changes to a folder.
const HAS_OVERLAYS: bool = cfg!(target_os = "linux");

/// The user's caches, as they were at the start of a turn.
#[derive(Default)]
pub struct Caches {
    found: Vec<Found>,
    /// The folder that holds the stand-ins. Programs cannot write to it.
    stand_ins: PathBuf,
    is_offline: bool,
    /// Whether pnpm 10 must be told of its store, in a variable that npm warns about.
    must_tell_old_pnpm: bool,
}

/// A cache, with what the disk says about it.
struct Found {
    cache: Cache,
    /// The resolved paths of the links on the way to it.
    links: Vec<PathBuf>,
    resolved: PathBuf,
    exists: bool,
    can_be_overlaid: bool,
}

impl Caches {
    /// Looks the caches up, without running a program. `folder` is the sandbox's own. May block.
    pub fn of(settings: Settings<'_>, project: &Project, folder: &Path, network: Network) -> Self {
        // The kernel overlays no folder that has a mount in it.
        let mounts = mount_points();
        let whole = [
            settings.home,
            project.home.path(),
            &project.root,
            &project.main,
        ];
        let whole = whole.map(follow_links);
        let look_at = |cache: Cache| {
            let mut links = steps_of(&cache.folder);
            let resolved = links.pop().unwrap_or_default();
            let exists = resolved.is_dir();
            let is_inside = |path: &PathBuf| path.starts_with(&resolved);
            let can_be_overlaid = HAS_OVERLAYS
                && exists
                && !whole.iter().any(is_inside)
                && !mounts
                    .iter()
                    .any(|point| *point != resolved && is_inside(point))
                && !links.iter().any(|link| link.starts_with(&project.main));
            Found {
                cache,
                links,
                resolved,
                exists,
                can_be_overlaid,
            }
        };
        Self {
            found: known::all(settings).into_iter().map(look_at).collect(),
            stand_ins: folder.join("stand-ins"),
            is_offline: network == Network::Closed,
            must_tell_old_pnpm: settings.installed("pnpm").is_some()
                && may_use_pnpm_in_subfolder(&project.root),
        }
    }

    /// Adds the caches to a layout that already says what is hidden and what the user has opened.
    pub fn lay_out(&self, layout: &mut Layout) {
        // A cache and the project are on different mounts, so uv would warn at each hard link. A
        // symbolic one would lead nowhere outside the sandbox.
        layout.set_variable("UV_LINK_MODE", "copy");
        for found in &self.found {
            let place = self.place(found, layout);
            if let Some(place) = &place {
                found.cache.point_to(place, layout);
            }
            if found.cache.name == known::PNPM_HOME {
                let store = place.as_ref().unwrap_or(&found.cache.folder).join("store");
                self.tell_pnpm(&store, layout);
            }
        }
    }

    /// Makes one cache usable, and returns the folder that its program must be told of, if any.
    fn place(&self, found: &Found, layout: &mut Layout) -> Option<PathBuf> {
        let is_programs_own = |link: &PathBuf| {
            let folder = link.parent().unwrap_or(link);
            *layout.access_to(folder) == Access::Writable
        };
        let is_chosen_by_programs = found.links.iter().any(is_programs_own);
        let may_be_seen = match layout.place_around(&found.resolved) {
            Some((_, Access::Writable | Access::Cache)) => return None,
            Some((top, Access::Temporary)) => top != found.resolved,
            Some((_, Access::ReadOnly)) => !lies_in_writable_place(&found.resolved, layout),
            Some(_) => false,
            None => true,
        };
        let cache = &found.cache;
        if may_be_seen && !is_chosen_by_programs && found.exists {
            let is_enough_to_read = match cache.contents {
                Contents::Programs => true,
                Contents::Sources => self.is_offline,
                Contents::Other => false,
            };
            if found.can_be_overlaid || is_enough_to_read {
                layout.show(&cache.folder);
                if found.can_be_overlaid {
                    layout.set(&found.resolved, Access::Cache);
                }
                // The cache around it may have a stand-in, where the program would then look.
                return cache.is_inner.then(|| cache.folder.clone());
            }
        }
        if cache.pointer == Pointer::None {
            return None;
        }
        self.stand_in(cache, layout).ok()
    }

    /// Returns a writable folder for a cache. Its program makes the folder, unless it has to hold
    /// the user's settings.
    fn stand_in(&self, cache: &Cache, layout: &mut Layout) -> io::Result<PathBuf> {
        let files = cache.settings.iter().map(|name| cache.folder.join(name));
        let settings = Vec::from_iter(files.filter(|file| file.exists()));
        let name = if settings.is_empty() {
            "all"
        } else {
            cache.name
        };
        let folder = self.stand_ins.join(name);
        if folder.symlink_metadata().is_err() {
            create_private_dir(&self.stand_ins).map_err(io::Error::other)?;
            // It is filled where no program can lay a link in the way.
            let staged = tempfile::tempdir_in(&self.stand_ins)?;
            for file in &settings {
                link_into(staged.path(), file)?;
            }
            fs::rename(&staged, &folder)?;
        }
        layout.set(&folder, Access::Writable);
        Ok(if settings.is_empty() {
            folder.join(cache.name)
        } else {
            folder
        })
    }

    /// Names pnpm's store. pnpm would otherwise make one in the project, to which it can link.
    fn tell_pnpm(&self, store: &Path, layout: &mut Layout) {
        let mut names = self.found.iter().map(|found| found.cache.name);
        if names.any(|name| name == known::PNPM_STORE) {
            return;
        }
        layout.set_variable("pnpm_config_store_dir", store.to_string_lossy());
        if self.must_tell_old_pnpm {
            layout.set_variable("npm_config_store_dir", store.to_string_lossy());
        }
    }
}

/// Whether a place is kept read-only inside a writable one, as another checkout in the project is.
fn lies_in_writable_place(path: &Path, layout: &Layout) -> bool {
    let mut folders = path.ancestors();
    folders.any(|folder| *layout.access_to(folder) == Access::Writable)
}

/// Whether pnpm may be run for a package that is not at the project's top. For one at the top,
/// pnpm 10 keeps to its usual store unasked.
fn may_use_pnpm_in_subfolder(root: &Path) -> bool {
    let has_own_lockfile = |entry: fs::DirEntry| entry.path().join("pnpm-lock.yaml").exists();
    !root.join("package.json").exists() || storage::entries(root).any(has_own_lockfile)
}

fn mount_points() -> Vec<PathBuf> {
    let table = text_of("/proc/self/mounts".as_ref());
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    points
        .map(|point| point.replace("\\040", " ").into())
        .collect()
}

#[cfg(unix)]
fn link_into(folder: &Path, target: &Path) -> io::Result<()> {
    let name = target.file_name().unwrap_or_default();
    std::os::unix::fs::symlink(target, folder.join(name))
}

#[cfg(windows)]
fn link_into(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
