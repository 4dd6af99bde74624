//! What the system keeps for one session's sandbox.

use std::any::Any;
use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::net::TcpSocket;
use tokio::process::Command;
use wstack_api::protocol::create_private_dir;
use wstack_api::{Error, Result, blocking};

use crate::inspection::Inspection;
use crate::system::System;
use crate::{Access, Child, Layout, Mirror, Streams, probe};

/// What an enclosure needs from its host.
#[derive(Clone)]
pub struct Site {
    /// A program that calls [`run_as_helper`](crate::run_as_helper).
    pub program: PathBuf,
    /// The resolved path of a folder for the session's temporary files and its changes to caches.
    pub folder: PathBuf,
    /// A socket that something listens on, and that programs must not reach.
    pub guarded_socket: PathBuf,
}

impl Site {
    /// Returns the session's own temporary folder.
    pub fn temporary_folder(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// Deletes a site's folder, also where programs have made parts of it read-only. May block.
    pub fn remove(folder: &Path) -> io::Result<()> {
        #[cfg(unix)]
        open_up(folder);
        match fs::remove_dir_all(folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }
}

/// What a person can do to get a whole sandbox.
pub struct Remedy {
    /// What to change, in a sentence.
    pub advice: String,
    /// The shell commands that make the change, if any can.
    pub commands: Vec<String>,
}

/// One session's private files, processes and loopback.
///
/// It lasts while it is held, and while any program runs in it.
pub struct Enclosure {
    system: System,
    site: Site,
    attachment: OnceLock<Arc<dyn Any + Send + Sync>>,
    pub(crate) inspection: Mutex<Inspection>,
    /// The mirror of the latest program that had one.
    pub(crate) mirror: Mutex<Option<Arc<dyn Mirror>>>,
}

impl Enclosure {
    /// Builds an enclosure, and has a probe show that it confines programs as `layout` says.
    ///
    /// Where the system allows only a weaker kind, that is built, and has a
    /// [`shortfall`](Self::shortfall).
    pub async fn open(
        site: Site,
        layout: impl Future<Output = Result<Layout>>,
    ) -> Result<Arc<Self>> {
        let enclosure = blocking(move || {
            create_private_dir(&site.temporary_folder())?;
            probe::lay_bait(&site).map_err(|cause| Error::io("prepare the sandbox", cause))?;
            let system = System::open(&site)?;
            Ok(Self {
                system,
                site,
                attachment: OnceLock::new(),
                inspection: Mutex::default(),
                mirror: Mutex::default(),
            })
        });
        // Each takes some milliseconds, and neither needs the other.
        let (enclosure, layout) = tokio::join!(enclosure, layout);
        let enclosure = enclosure?;
        probe::try_out(&enclosure, layout?).await?;
        Ok(Arc::new(enclosure))
    }

    /// Says why this enclosure only limits writing and takes sockets away. Such an enclosure hides
    /// and protects nothing, and has no loopback.
    pub fn shortfall(&self) -> Option<&Error> {
        self.system.shortfall()
    }

    /// Works out how to remove the [`shortfall`](Self::shortfall), if there is one. May block.
    pub fn remedy(&self) -> Option<Remedy> {
        self.system.remedy(&self.site)
    }

    /// Whether programs can still be started in it.
    pub fn is_alive(&self) -> bool {
        self.system.is_alive()
    }

    /// Whether `/tmp` and the loopback are the session's own, and not the machine's.
    pub fn is_separate(&self) -> bool {
        self.system.is_separate()
    }

    /// Returns the places that it was built with.
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Listens on the loopback that its programs see.
    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        self.system.listen(address)
    }

    /// Returns a socket with which to connect to `address` on the loopback that its programs see.
    pub fn socket_for(&self, address: SocketAddr) -> io::Result<TcpSocket> {
        self.system.socket_for(address)
    }

    /// Returns the TCP ports that are listened on in a separate enclosure, while programs run in
    /// it.
    pub fn listening_ports(&self) -> BTreeSet<u16> {
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        return self.system.listening_ports();
        #[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
        BTreeSet::new()
    }

    /// Returns the one value that its host keeps for as long as it lasts, such as its proxies. The
    /// value must not hold the enclosure.
    ///
    /// # Panics
    ///
    /// If a value of another type is attached.
    pub fn attached<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let attachment = self.attachment.get_or_init(|| Arc::new(T::default()));
        let typed = attachment.clone().downcast();
        typed.expect("an enclosure has only one attachment")
    }

    /// Ends every program in it, and waits until they are gone. May block.
    pub fn close(&self) {
        self.system.close();
        wstack_api::lock(&self.inspection).end();
        self.sync_mirror();
    }

    /// Carries over the changes of programs that nobody waits for. May block.
    pub(crate) fn sync_mirror(&self) {
        let mirror = wstack_api::lock(&self.mirror).clone();
        if let Some(Err(error)) = mirror.map(|mirror| mirror.sync()) {
            tracing::debug!("{error}");
        }
    }

    pub(crate) fn system(&self) -> &System {
        &self.system
    }

    /// Adds the enclosure's own places and variables to a host's layout.
    pub(crate) fn complete(&self, mut layout: Layout) -> Layout {
        let temporary = self.site.temporary_folder();
        layout.set(&temporary, Access::Writable);
        probe::add_bait(&self.site, &mut layout);
        let is_at_tmp = *layout.access_to("/tmp".as_ref()) == Access::Temporary;
        let known_as = if is_at_tmp && self.is_separate() {
            "/tmp".into()
        } else {
            temporary.to_string_lossy()
        };
        for name in ["TMPDIR", "TMP", "TEMP", "XDG_RUNTIME_DIR"] {
            layout.set_variable(name, known_as.clone());
        }
        layout
    }

    /// Starts a program under a completed layout.
    pub(crate) fn spawn(
        &self,
        mut command: Command,
        umask: Option<u32>,
        streams: Streams,
        layout: &Layout,
    ) -> io::Result<Child> {
        command.envs(layout.variables());
        self.system.spawn(command, umask, streams, layout)
    }
}

/// Lets the owner into a folder and all those under it. Go's module cache, for one, is read-only.
#[cfg(unix)]
fn open_up(top: &Path) {
    use std::os::unix::fs::PermissionsExt;

    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
}
