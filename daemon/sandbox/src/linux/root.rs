//! Builds the sandbox's root file system: a read-only copy of the machine's, with a `/proc` and a
//! `/dev` of its own.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags,
};

use super::Doing;

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

/// What the keeper mounts from. Both parts lie under the sandbox's `/dev`, which covers them, so
/// only these descriptors lead there.
pub struct Backstage {
    /// The machine's own root, as writable as it is outside.
    machine: OwnedFd,
    /// A file system in memory, for empty folders and stand-in files.
    store: OwnedFd,
    names_given: usize,
}

impl Backstage {
    /// Gives this process the sandbox's root. It must be the first of a new process namespace.
    pub fn enter() -> io::Result<Self> {
        // A disk that is unmounted outside is let go of here too, and nothing travels the other way.
        let propagation = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        rustix::mount::mount_change("/", propagation).doing("take over the mounts")?;
        let machine = open_place(CWD, "/".as_ref())?;
        let root = copy_of(&machine, Permit::Reading)?;
        // The copy has to be mounted somewhere before it can become the root.
        attach(&root, &open_place(CWD, "/dev".as_ref())?).doing("mount the root")?;

        let store = new_file_system("tmpfs", &[("mode", "700")])?;
        attach(&store, &open_place(&root, "dev".as_ref())?).doing("cover `/dev`")?;
        let processes = new_file_system("proc", &[])?;
        attach(&processes, &open_place(&root, "proc".as_ref())?).doing("cover `/proc`")?;
        rustix::fs::mkdirat(&store, "machine", Mode::RWXU)?;
        rustix::process::fchdir(&root)?;
        rustix::process::pivot_root(".", "dev/machine").doing("change the root")?;
        rustix::process::chdir("/")?;

        // Nested namespaces are a wide way into the kernel, and of no use without mounts.
        fs::write("/proc/sys/user/max_user_namespaces", "0").doing("forbid nested namespaces")?;
        restrict(&processes, Permit::Reading)?;

        let mut backstage = Self {
            machine,
            store,
            names_given: 0,
        };
        backstage.mount_devices().doing("make `/dev`")?;
        Ok(backstage)
    }

    /// Opens one of the machine's files or folders, whatever covers it in the sandbox.
    pub fn open_on_machine(&self, path: &Path) -> io::Result<OwnedFd> {
        let relative = path.strip_prefix("/").unwrap_or(path);
        open_place(&self.machine, &Path::new(".").join(relative))
    }

    /// Returns a name by which the keeper reaches a resolved path of the machine's.
    pub fn name_on_machine(&self, path: &Path) -> PathBuf {
        name_of(&self.machine).join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Returns a name in the store that nothing has yet.
    pub fn new_name(&mut self) -> PathBuf {
        self.names_given += 1;
        name_of(&self.store).join(self.names_given.to_string())
    }

    /// Returns the id that a process of the sandbox has outside it.
    pub fn outer_id(&self, process: rustix::process::Pid) -> io::Result<u32> {
        let handle = rustix::process::pidfd_open(process, rustix::process::PidfdFlags::empty())?;
        let description = format!("/proc/self/fdinfo/{}", handle.as_raw_fd());
        let description = fs::read_to_string(self.name_on_machine(description.as_ref()))?;
        let mut lines = description.lines();
        let id = lines.find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok());
        id.ok_or_else(|| io::Error::other("the kernel does not say which process was started"))
    }

    fn mount_devices(&mut self) -> io::Result<()> {
        let folder = self.new_name();
        fs::create_dir(&folder)?;
        for name in DEVICES {
            File::create(folder.join(name))?;
        }
        for (name, target) in DEVICE_LINKS {
            symlink(target, folder.join(name))?;
        }
        fs::create_dir(folder.join("pts"))?;
        fs::create_dir(folder.join("shm"))?;
        let devices = copy_of(&open_named(&folder)?, Permit::Reading)?;
        attach(&devices, &self.store)?;

        let place = |name: &str| open_place(&devices, name.as_ref());
        for name in DEVICES {
            if let Ok(device) = self.open_on_machine(&Path::new("/dev").join(name)) {
                attach(&copy_of(&device, Permit::Reading)?, &place(name)?)?;
            }
        }
        let terminals = new_file_system("devpts", &[("ptmxmode", "0666"), ("mode", "620")])?;
        attach(&terminals, &place("pts")?)?;
        let shared_memory = new_file_system("tmpfs", &[("mode", "1777")])?;
        attach(&shared_memory, &place("shm")?)
    }
}

/// What a mount lets programs do.
#[derive(Clone, Copy, PartialEq)]
pub enum Permit {
    Reading,
    Writing,
}

/// Returns a name that leads to what a descriptor stands for.
pub fn name_of(descriptor: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

/// Opens a place without following any link, since a program may have laid it.
pub fn open_place(from: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let resolve = ResolveFlags::NO_SYMLINKS;
    Ok(rustix::fs::openat2(
        from,
        path,
        flags,
        Mode::empty(),
        resolve,
    )?)
}

/// Opens a place by a name that the backstage gave.
pub fn open_named(name: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(name, flags, Mode::empty())?)
}

/// Returns a mount of a place and of all that is mounted under it, which is not attached yet.
pub fn copy_of(place: &OwnedFd, permit: Permit) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let copy = rustix::mount::open_tree(place, "", flags).doing("copy a mount")?;
    restrict(&copy, permit)?;
    Ok(copy)
}

/// Returns a mount of a new file system, which is not attached yet. An option with an empty value
/// is a flag.
pub fn new_file_system(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let create = || {
        let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        for (name, value) in options {
            if value.is_empty() {
                rustix::mount::fsconfig_set_flag(&context, *name)?;
            } else {
                rustix::mount::fsconfig_set_string(&context, *name, *value)?;
            }
        }
        rustix::mount::fsconfig_create(&context)?;
        let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
        rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)
    };
    create().doing(format_args!("mount {kind}"))
}

/// Lays a mount over a place.
pub fn attach(mount: &OwnedFd, place: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(mount, "", place, "", flags)?)
}

#[allow(unsafe_code)]
fn restrict(mount: &OwnedFd, permit: Permit) -> io::Result<()> {
    let read_only = match permit {
        Permit::Reading => libc::MOUNT_ATTR_RDONLY,
        Permit::Writing => 0,
    };
    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_NOSUID | read_only,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    // SAFETY: the path and the attributes outlive the call, which only reads them.
    let outcome = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    };
    match outcome {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()).doing("restrict a mount"),
    }
}
