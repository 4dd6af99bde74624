//! The process table on macOS, which has no `/proc`.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;

use super::Entry;

/// Looks a process up.
pub fn entry(pid: u32) -> Option<Entry> {
    let known = super::to_pid(pid)?;
    let mut info = MaybeUninit::<libc::proc_bsdshortinfo>::uninit();
    let size = size_of_val(&info) as libc::c_int;
    // SAFETY: the call writes at most `size` bytes, and `info` is read only if it wrote them all.
    let info = unsafe {
        let written = libc::proc_pidinfo(
            known.as_raw_pid(),
            libc::PROC_PIDT_SHORTBSDINFO,
            0,
            info.as_mut_ptr().cast(),
            size,
        );
        (written == size).then(|| info.assume_init())?
    };
    let session = rustix::process::getsid(Some(known))
        .ok()?
        .as_raw_pid()
        .try_into()
        .ok()?;
    Some(Entry {
        pid,
        parent: info.pbsi_ppid,
        group: info.pbsi_pgid,
        session,
    })
}

/// Lists every process.
pub fn all() -> Vec<Entry> {
    /// For processes that start between the two calls.
    const SPARE: usize = 256;
    // SAFETY: without a buffer, the call only counts.
    let expected = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids = vec![0_u32; usize::try_from(expected).unwrap_or(0) + SPARE];
    let size = size_of_val(&pids[..]) as libc::c_int;
    // SAFETY: the call writes at most `size` bytes.
    let listed = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size) };
    pids.into_iter()
        .take(usize::try_from(listed).unwrap_or(0))
        .filter_map(entry)
        .collect()
}
