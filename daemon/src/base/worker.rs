//! The daemon's own program, run again for a tool's risky work.

use std::path::PathBuf;
use std::process::ExitCode;

/// Returns a path by which the running program can be started again.
pub fn own_program() -> std::io::Result<PathBuf> {
    // This name still leads to the running program after an upgrade has replaced the file.
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}

/// Runs this process as a worker, with a limit on its memory.
pub fn run() -> ExitCode {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(c"wstack-worker");
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, setrlimit};

        // A core file would land in the project.
        for (resource, bytes) in [(Resource::Data, 1 << 30), (Resource::Core, 0)] {
            let limit = Rlimit {
                current: Some(bytes),
                maximum: Some(bytes),
            };
            _ = setrlimit(resource, limit);
        }
    }
    wstack_tools::Worker::main()
}
