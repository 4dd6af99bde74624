//! Has the kernel refuse everything but computing and using the pipes, in case the engine has a
//! fault.

use std::error::Error;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub fn enter(_memory_bytes: usize) -> Result<(), Box<dyn Error>> {
    Ok(())
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub fn enter(memory_bytes: usize) -> Result<(), Box<dyn Error>> {
    use rustix::process::{Resource, Rlimit, setrlimit};

    // Room beside the engine's own heap for the compiler and for messages on their way.
    let data = (memory_bytes as u64)
        .saturating_mul(2)
        .saturating_add(256 << 20);
    for (resource, most) in [(Resource::Data, data), (Resource::Core, 0)] {
        // It fails only if the limit is lower already.
        _ = setrlimit(
            resource,
            Rlimit {
                current: Some(most),
                maximum: Some(most),
            },
        );
    }
    Ok(seccompiler::apply_filter_all_threads(&call_filter()?)?)
}

/// With no way to get a descriptor, there is nothing left for Landlock to limit.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn call_filter() -> Result<seccompiler::BpfProgram, Box<dyn Error>> {
    use libc::*;
    use seccompiler::{SeccompAction, SeccompFilter};

    let pipes = [SYS_read, SYS_write, SYS_writev];
    let memory = [
        SYS_brk,
        SYS_mmap,
        SYS_munmap,
        SYS_mremap,
        SYS_mprotect,
        SYS_madvise,
    ];
    let time = [
        SYS_clock_gettime,
        SYS_gettimeofday,
        SYS_futex,
        SYS_sched_yield,
        SYS_restart_syscall,
    ];
    let life = [
        SYS_getrandom,
        SYS_gettid,
        SYS_sigaltstack,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_exit_group,
    ];
    let allowed = [&pipes[..], &memory, &time, &life]
        .concat()
        .into_iter()
        .map(|call| (call, Vec::new()));
    let (refuse, architecture) = (
        SeccompAction::Errno(EACCES as u32),
        std::env::consts::ARCH.try_into()?,
    );
    Ok(SeccompFilter::new(
        allowed.collect(),
        refuse,
        SeccompAction::Allow,
        architecture,
    )?
    .try_into()?)
}

#[cfg(all(test, target_os = "linux", target_pointer_width = "64"))]
mod tests {
    use std::io::ErrorKind;

    #[test]
    fn the_kernel_refuses_files_sockets_and_programs() {
        let (filter, (report, reported)) =
            (super::call_filter().unwrap(), std::sync::mpsc::channel());
        // The filter binds only this thread, which can then not even end.
        std::thread::spawn(move || {
            seccompiler::apply_filter(&filter).unwrap();
            let attempts = [
                std::fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml")).err(),
                std::os::unix::net::UnixDatagram::unbound().err(),
                std::net::TcpListener::bind("127.0.0.1:0").err(),
                std::process::Command::new("true").spawn().err(),
            ];
            report
                .send(attempts.map(|error| error.map(|it| it.kind())))
                .unwrap();
            loop {
                std::thread::park();
            }
        });
        assert_eq!(
            reported.recv().unwrap(),
            [Some(ErrorKind::PermissionDenied); 4]
        );
    }
}
