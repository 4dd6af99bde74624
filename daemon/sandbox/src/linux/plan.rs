//! Turns a layout into the mounts that enforce it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_api::follow_links;
use wstack_api::protocol::path_digest;

use super::Doing;
use crate::{Access, Layout, REAL_GIT_FOLDER, Site};

/// Where the sandbox keeps what a shared git folder's links lead to.
const GIT_BACKSTAGE: &str = "/run/wstack";
/// The files of a shared git folder that others replace while programs read them.
const LIVE_GIT_FILES: [&str; 3] = ["config", "index", "shallow"];
/// How many links git follows from a file before it takes the lock beside the one that it is at.
const LINKS_THAT_GIT_FOLLOWS: usize = 5;

/// What the keeper lays over the read-only root.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// What covers each path. A folder comes before what lies in it.
    pub covers: BTreeMap<PathBuf, Cover>,
    /// Writable folders that cannot be renamed or removed, because something in them is protected.
    pub anchors: BTreeSet<PathBuf>,
}

/// What a program finds at a path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Cover {
    /// The machine's file or folder at this path, to read.
    ReadOnly(PathBuf),
    /// The machine's file or folder at this path, to read and write.
    Writable(PathBuf),
    /// A read-only folder, with nothing but the covers that lie in it.
    Empty,
    /// A writable folder in memory.
    Scratch,
    /// A read-only file with this text.
    Text(String),
    /// A link to this path.
    Link(PathBuf),
    /// The machine's folder, with the changes to it kept in this other folder.
    Overlay(PathBuf),
}

impl Cover {
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Writable(_) | Self::Scratch | Self::Overlay(_))
    }
}

impl Plan {
    /// Fails if a place in a writable folder cannot be looked at. A program could have closed the
    /// folder so that the place is left uncovered, and could then open it again.
    pub fn of(layout: &Layout, site: &Site) -> io::Result<Self> {
        let mut plan = Self::default();
        for (path, access) in layout.places() {
            plan.add(path, access, layout, site)?;
        }
        plan.hide_sockets(layout);
        Ok(plan)
    }

    /// Goes on protecting what an earlier plan protected, and `layout` would leave writable.
    pub fn keep_protections_of(&mut self, earlier: &Self, layout: &Layout) {
        for (path, cover) in &earlier.covers {
            if matches!(cover, Cover::ReadOnly(_)) && *layout.access_to(path) == Access::Writable {
                self.covers.entry(path.clone()).or_insert(cover.clone());
            }
        }
        self.anchors.extend(earlier.anchors.iter().cloned());
    }

    /// Adds the covers for one place, after those for the places around it.
    fn add(
        &mut self,
        path: &Path,
        access: &Access,
        layout: &Layout,
        site: &Site,
    ) -> io::Result<()> {
        let found = match access {
            Access::Copy(source) | Access::View(source) => source.symlink_metadata(),
            _ => path.symlink_metadata(),
        };
        if matches!(&found, Err(cause) if cause.kind() == io::ErrorKind::NotFound) {
            return Ok(());
        }
        let around = path.parent().and_then(|folder| layout.place_around(folder));
        let found = match found {
            Ok(found) => found,
            Err(cause)
                if cause.kind() == io::ErrorKind::PermissionDenied
                    && matches!(around, Some((_, Access::Writable))) =>
            {
                let path = path.display();
                return Err(cause).doing(format_args!(
                    "protect `{path}` until its folder is opened again with `chmod`"
                ));
            }
            Err(_missing) => return Ok(()),
        };
        let is_covered = around.is_some_and(|(_, access)| access.conceals());
        let cover = match access {
            _ if is_covered && access.conceals() => return Ok(()),
            Access::Writable => Cover::Writable(path.into()),
            Access::ReadOnly | Access::Protected => Cover::ReadOnly(path.into()),
            Access::Hidden | Access::Sealed if found.is_dir() => Cover::Empty,
            Access::Hidden | Access::Sealed => Cover::Text(String::new()),
            Access::Replaced(text) => Cover::Text(text.clone()),
            Access::Cache => Cover::Overlay(site.folder.join("caches").join(path_digest(path))),
            Access::Temporary => Cover::Writable(site.temporary_folder()),
            Access::Copy(source) => Cover::Writable(source.clone()),
            Access::View(source) => Cover::ReadOnly(source.clone()),
            Access::Link(target) => Cover::Link(target.clone()),
            Access::SharedGit => {
                self.share_git_folder(path);
                Cover::Empty
            }
        };
        self.covers.insert(path.into(), cover);
        self.cover_way_through_temporary(path, layout);
        if let Some((top, Access::Writable)) = around
            && *access != Access::Writable
        {
            let between = path.ancestors().skip(1).take_while(|folder| *folder != top);
            self.anchors.extend(between.map(Path::to_owned));
        }
        Ok(())
    }

    /// Puts a read-only folder between the session's `/tmp` and a place that lies deep in the
    /// machine's. Programs then cannot move that place, or lay links on the way to it.
    fn cover_way_through_temporary(&mut self, path: &Path, layout: &Layout) {
        let is_temporary = |folder: &Path| {
            let place = layout.place_around(folder);
            place == Some((folder, &Access::Temporary))
        };
        let mut steps = path.ancestors();
        if let Some(first) = steps.find(|step| step.parent().is_some_and(is_temporary)) {
            self.covers.entry(first.into()).or_insert(Cover::Empty);
        }
    }

    /// Fills a stand-in for a git folder whose own files must stay out of reach.
    ///
    /// To delete any ref, as a rebase or a cherry-pick does, git creates `packed-refs.lock`. That
    /// would need the whole folder to be writable. So `packed-refs` is a chain of links, which the
    /// kernel follows to the real file, and git only as far as a folder of the sandbox's own.
    fn share_git_folder(&mut self, folder: &Path) {
        let backstage = Path::new(GIT_BACKSTAGE);
        let real = PathBuf::from(REAL_GIT_FOLDER);
        let locks = backstage.join("locks");
        self.covers.insert(backstage.into(), Cover::Empty);
        self.covers
            .insert(real.clone(), Cover::ReadOnly(folder.into()));
        self.covers.insert(locks.clone(), Cover::Scratch);
        // Git then refuses to rewrite the file. It would otherwise delete the refs that it had
        // packed into a copy which nobody else sees.
        self.covers
            .insert(locks.join("packed-refs.new"), Cover::Empty);

        let mut chain = vec![folder.join("packed-refs")];
        for number in 1..LINKS_THAT_GIT_FOLLOWS {
            chain.push(backstage.join(format!("packed-refs-{number}")));
        }
        chain.extend([locks.join("packed-refs"), real.join("packed-refs")]);
        for [link, target] in chain.array_windows() {
            self.covers
                .insert(link.clone(), Cover::Link(target.clone()));
        }

        for name in LIVE_GIT_FILES {
            self.covers
                .insert(folder.join(name), Cover::Link(real.join(name)));
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_folder = entry.file_type().is_ok_and(|kind| !kind.is_file());
            // Git takes a folder whose `HEAD` is a link for no repository.
            if path.to_str().is_some() && (is_folder || entry.file_name() == "HEAD") {
                let cover = Cover::ReadOnly(path.clone());
                self.covers.entry(path).or_insert(cover);
            }
        }
    }

    /// Covers the sockets that programs outside listen on. A read-only mount does not keep anyone
    /// from connecting, and only the latest Landlock does.
    fn hide_sockets(&mut self, layout: &Layout) {
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let named = table
            .lines()
            .filter_map(|line| line.find(" /").map(|at| &line[at + 1..]));
        for name in BTreeSet::from_iter(named) {
            let name = Path::new(name);
            if layout.access_to(name).conceals() {
                continue;
            }
            let path = follow_links(name);
            let found = path.symlink_metadata();
            let is_socket = found.is_ok_and(|found| found.file_type().is_socket());
            if is_socket && path.to_str().is_some() && !layout.access_to(&path).conceals() {
                // A socket that the layout names is one that the user has allowed.
                let cover = Cover::Text(String::new());
                self.covers.entry(path).or_insert(cover);
            }
        }
    }
}
