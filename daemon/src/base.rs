//! The lowest layer: config, storage, keys, projects and git. It knows nothing of sessions.

pub mod children;
pub mod config;
pub mod gateway;
pub mod git;
pub mod keys;
pub mod logs;
pub mod models;
#[cfg_attr(unix, path = "base/platform/unix.rs")]
#[cfg_attr(windows, path = "base/platform/windows.rs")]
pub mod platform;
pub mod project;
#[cfg(unix)]
pub mod reaper;
pub mod rebuilt;
pub mod sandbox;
pub mod scripts;
pub mod spending;
pub mod starter;
pub mod storage;
pub mod worker;
