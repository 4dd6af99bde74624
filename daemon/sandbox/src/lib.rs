//! Confines the programs that a session runs.
//!
//! | Type | Job |
//! |---|---|
//! | [`Layout`] | Says which places are writable, protected or hidden, on any system |
//! | [`Enclosure`] | Is what the system keeps for one session, such as its namespaces |
//! | [`Sandbox`] | Runs one turn's programs in the enclosure, under that turn's layout |
//! | [`Gateway`] | Is the host's way from those programs to other hosts |
//! | [`Mirror`] | Is the host's way of keeping the programs' copy of a folder in step |
//!
//! This crate knows how to confine, and its host decides what to confine.

mod child;
mod enclosure;
mod gateway;
mod inspection;
mod layout;
mod mirror;
mod probe;
mod refusals;
mod sandbox;
#[cfg(any(target_os = "macos", all(test, unix)))]
mod seatbelt;
#[cfg_attr(
    all(target_os = "linux", target_pointer_width = "64"),
    path = "linux/mod.rs"
)]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(
    not(any(
        all(target_os = "linux", target_pointer_width = "64"),
        target_os = "macos"
    )),
    path = "elsewhere.rs"
)]
mod system;

use std::process::ExitCode;

pub use self::child::{Child, Streams};
pub use self::enclosure::{Enclosure, Remedy, Site};
pub use self::gateway::{Blocked, Gateway};
pub use self::inspection::{Inspector, Provenance};
pub use self::layout::{Access, Layout, REAL_GIT_FOLDER, steps_of};
pub use self::mirror::Mirror;
pub use self::sandbox::{Network, Sandbox, Surveyor};

/// Runs this process as a part of a sandbox, if its arguments ask for that.
///
/// The program that [`Site::program`] names must call this before it starts any thread.
pub fn run_as_helper(arguments: &[String]) -> Option<ExitCode> {
    match arguments {
        [flag, checks] if flag == probe::FLAG => Some(probe::run(checks)),
        _ => system::run_as_helper(arguments),
    }
}
