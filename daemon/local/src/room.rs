//! Whether the machine has the memory and the disk space, asked before the work that would find
//! out.

use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use wstack_protocol::starter::size;
use wstack_protocol::{Error, Result};

pub fn check(folder: &Path, weight_bytes: u64, download_bytes: u64) -> Result<()> {
    // Each 32 weights of two bytes become 34 bytes.
    let quantised_bytes = weight_bytes / 64 * 34;
    check_memory(quantised_bytes)?;
    let needed = quantised_bytes.saturating_add(download_bytes);
    match fs4::available_space(folder) {
        Ok(free) if free < needed => Err(Error::failed(format!(
            "the starter model needs {} more of the disk that holds `{}`, which has {} free",
            size(needed),
            folder.display(),
            size(free)
        ))
        .hint("free some space and try again; what has been downloaded is kept")),
        _ => Ok(()),
    }
}

pub fn check_memory(quantised_bytes: u64) -> Result<()> {
    // On newer processors, candle keeps a second copy in the order that its instructions want.
    let needed = (quantised_bytes / 10).saturating_mul(23);
    match free_memory() {
        Some(free) if free < needed => Err(Error::failed(format!(
            "the starter model needs {} of memory, and {} is free",
            size(needed),
            size(free)
        ))
        .hint(
            "close other programs and try again, or use a hosted model: `wstack auth set PROVIDER`",
        )),
        _ => Ok(()),
    }
}

fn free_memory() -> Option<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()),
    )
    .ok()?;
    // macOS keeps memory full, and makes room when it is asked for.
    let free = if cfg!(target_os = "macos") {
        system.total_memory()
    } else {
        system.available_memory()
    };
    let in_container = system
        .cgroup_limits()
        .map_or(u64::MAX, |it| it.total_memory.saturating_sub(it.rss));
    (free > 0).then(|| free.min(in_container) + system.free_swap())
}
