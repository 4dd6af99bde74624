//! What a sandboxed program may do in each place.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use crate::Network;

/// How many links one path may lead through, as in the kernel.
const MAX_LINKS: usize = 40;
/// Where programs on Linux can read all of an [`Access::SharedGit`] folder as it really is.
pub const REAL_GIT_FOLDER: &str = "/run/wstack/git";

/// What a sandboxed program finds in one place, and in all that lies under it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    /// It can be read and changed.
    Writable,
    /// It can only be read, like every place that the layout does not name.
    ReadOnly,
    /// It lies in a writable folder, but cannot be changed, replaced or created.
    Protected,
    /// It looks empty.
    Hidden,
    /// It looks empty, and no rule of the user's shows it.
    Sealed,
    /// This file seems to hold other text.
    Replaced(String),
    /// It can be read and changed, but only this session sees the changes.
    Cache,
    /// The session's own temporary folder stands in for it.
    Temporary,
    /// This git folder of another checkout can only be read, but git can take its lock there.
    SharedGit,
    /// Programs find this other folder there, and can change it. A [`Mirror`](crate::Mirror)
    /// decides what becomes of their changes. Where nothing can stand in, the place is read-only.
    Copy(PathBuf),
    /// Programs find this other folder there, and can only read it.
    View(PathBuf),
    /// This link lies in a hidden folder, and still leads to its target.
    Link(PathBuf),
}

impl Access {
    /// Whether what is really there cannot be seen.
    pub fn conceals(&self) -> bool {
        matches!(
            self,
            Self::Hidden | Self::Sealed | Self::Replaced(_) | Self::Temporary
        )
    }

    /// Whether a program can write there, other than into a copy that the host checks.
    pub fn is_writable(&self) -> bool {
        matches!(self, Self::Writable | Self::Cache | Self::Temporary)
    }
}

/// The places that a sandbox treats specially, and the variables that tell programs of them.
///
/// The nearest place around a path decides about it. No place's path may lead through a link.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Layout {
    /// The keys are tidy paths as bytes, which compare many times quicker than paths do.
    places: BTreeMap<OsString, Access>,
    variables: BTreeMap<String, String>,
    network: Network,
}

impl Layout {
    /// Says what programs may do in a place, instead of what was said of it before.
    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        let path: PathBuf = path.into();
        self.places.insert(tidy(&path).into_owned().into(), access);
    }

    /// Gives programs a variable, instead of the session's of that name.
    pub fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.variables.insert(name.into(), value.into());
    }

    /// Keeps programs from changing what a path leads to. That also covers each link on the way.
    pub fn protect(&mut self, path: &Path) {
        for step in self.route_of(path).steps() {
            if *self.access_to(&step) == Access::Writable {
                self.set(step, Access::Protected);
            }
        }
    }

    /// Lets programs read what a path leads to, even if it lies in a hidden folder.
    ///
    /// Nothing is shown if programs could have made a link on the way, since they would then choose
    /// what they see.
    pub fn show(&mut self, path: &Path) {
        let Route { links, end } = self.route_of(path);
        let is_programs_own = |link: &Link| {
            let folder = link.path.parent().unwrap_or(&link.path);
            *self.access_to(folder) == Access::Writable
        };
        if links.iter().any(is_programs_own) || !end.exists() {
            return;
        }
        for link in links {
            if self.access_to(&link.path).conceals() {
                self.set(link.path, Access::Link(link.target));
            }
        }
        if self.access_to(&end).conceals() {
            self.set(end, Access::ReadOnly);
        }
    }

    /// Whether programs could change what a path leads to outside the sandbox, also by way of a
    /// link.
    pub fn can_change(&self, path: &Path) -> bool {
        let mut steps = steps_of(path).into_iter();
        steps.any(|step| *self.access_to(&step) == Access::Writable)
    }

    /// Follows a path. The way to a writable place has no link, and so is not looked at again.
    fn route_of(&self, path: &Path) -> Route {
        let folder = match path.parent().and_then(|folder| self.place_around(folder)) {
            Some((place, Access::Writable)) => place,
            _ => Path::new(""),
        };
        Route::from(folder, path.strip_prefix(folder).unwrap_or(path))
    }

    /// Returns the nearest place around a resolved path, which may be the path itself.
    pub fn place_around(&self, path: &Path) -> Option<(&Path, &Access)> {
        let path = tidy(path);
        let mut folders = path.ancestors().map(Path::as_os_str);
        let (place, access) = folders.find_map(|folder| self.places.get_key_value(folder))?;
        Some((place.as_ref(), access))
    }

    /// Returns what programs may do at a resolved path.
    pub fn access_to(&self, path: &Path) -> &Access {
        match self.place_around(path) {
            Some((_, access)) => access,
            None => &Access::ReadOnly,
        }
    }

    /// Returns the places, each before those that lie in it.
    pub fn places(&self) -> impl Iterator<Item = (&Path, &Access)> {
        let all = self.places.iter();
        all.map(|(path, access)| (Path::new(path), access))
    }

    /// Returns how much of the network programs may reach. A system that shares its loopback with
    /// the sandbox keeps them off it unless they may reach hosts.
    pub fn network(&self) -> Network {
        self.network
    }

    pub(crate) fn set_network(&mut self, network: Network) {
        self.network = network;
    }

    pub(crate) fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }
}

/// Returns the resolved path of each link that a path leads through, and last of all its end.
pub fn steps_of(path: &Path) -> Vec<PathBuf> {
    Route::from(Path::new(""), path).steps()
}

/// Returns a path without doubled or final separators, and without `.` among its names.
fn tidy(path: &Path) -> Cow<'_, Path> {
    let bytes = path.as_os_str().as_encoded_bytes();
    let mut names = bytes.split(|byte| *byte == b'/').skip(1);
    if names.any(|name| matches!(name, b"" | b".")) {
        Cow::Owned(path.components().collect())
    } else {
        Cow::Borrowed(path)
    }
}

/// The links that a path leads through, and where it ends.
struct Route {
    links: Vec<Link>,
    end: PathBuf,
}

struct Link {
    path: PathBuf,
    target: PathBuf,
}

impl Route {
    /// Follows a path from a folder that is itself resolved.
    fn from(folder: &Path, path: &Path) -> Self {
        let mut route = Self {
            links: Vec::new(),
            end: folder.into(),
        };
        route.follow(path);
        route
    }

    fn steps(self) -> Vec<PathBuf> {
        let steps = self.links.into_iter().map(|link| link.path);
        steps.chain([self.end]).collect()
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.end.pop(),
                name => {
                    self.end.push(name);
                    if self.links.len() < MAX_LINKS
                        && let Ok(target) = self.end.read_link()
                    {
                        self.links.push(Link {
                            path: self.end.clone(),
                            target: target.clone(),
                        });
                        self.end.pop();
                        self.follow(&target);
                    }
                }
            }
        }
    }
}
