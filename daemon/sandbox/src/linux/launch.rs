//! Starts a program from the keeper, without copying the keeper.
//!
//! The standard library forks as soon as a child must do anything of its own, such as entering the
//! Landlock rules, and that costs a third of a short command. Here the child borrows the keeper's
//! memory until it executes, as it would under `posix_spawn`.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::ptr;

use rustix::fs::Mode;
use rustix::process::Pid;

use super::landlock;
use super::wire::Program;

const STACK_BYTES: usize = 64 << 10;

/// A program's input, output and error output. None of them has a number below 3.
pub struct Descriptors {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
}

/// All that the child needs, made beforehand since the child must not allocate.
struct Launch<'a> {
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    directory: CString,
    umask: Option<u32>,
    descriptors: &'a Descriptors,
    rules: RawFd,
    /// The child leaves here why it could not execute the program.
    failure: Option<io::Error>,
}

/// Starts a program in a process group of its own, under these Landlock rules. The caller must have
/// no other thread, and must reap the child even if this fails.
#[allow(unsafe_code)]
pub fn start(program: Program, descriptors: &Descriptors, rules: RawFd) -> io::Result<Pid> {
    let mut arguments = vec![CString::new(program.path.into_os_string().into_vec())?];
    for argument in program.arguments {
        arguments.push(CString::new(argument)?);
    }
    let mut variables = Vec::new();
    for (name, value) in program.variables {
        variables.push(CString::new(format!("{name}={value}"))?);
    }
    let mut launch = Launch {
        arguments: pointers_to(&arguments),
        variables: pointers_to(&variables),
        directory: CString::new(program.directory.into_os_string().into_vec())?,
        umask: program.umask,
        descriptors,
        rules,
        failure: None,
    };
    // The elements are wide so that the stack is aligned.
    let mut stack = Vec::<u128>::with_capacity(STACK_BYTES / size_of::<u128>());
    let top = stack.spare_capacity_mut().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: `CLONE_VFORK` suspends this process's only thread until the child has executed or
    // exited, so the stack and the launch outlive their use, and nothing else touches them.
    let id = unsafe { libc::clone(run_child, top.cast(), flags, (&raw mut launch).cast()) };
    match launch.failure {
        Some(cause) => Err(cause),
        None => Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

fn pointers_to(texts: &[CString]) -> Vec<*const c_char> {
    let pointers = texts.iter().map(|text| text.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

#[allow(unsafe_code)]
extern "C" fn run_child(launch: *mut c_void) -> c_int {
    // SAFETY: `start` passes a launch that only this child uses while it runs.
    let launch = unsafe { &mut *launch.cast::<Launch<'_>>() };
    launch.failure = launch.execute().err();
    127
}

impl Launch<'_> {
    /// Makes only system calls, and returns only if one of them fails.
    #[allow(unsafe_code)]
    fn execute(&self) -> io::Result<()> {
        rustix::stdio::dup2_stdin(&self.descriptors.stdin)?;
        rustix::stdio::dup2_stdout(&self.descriptors.stdout)?;
        rustix::stdio::dup2_stderr(&self.descriptors.stderr)?;
        rustix::process::setpgid(None, None)?;
        rustix::process::chdir(self.directory.as_c_str())?;
        if let Some(mask) = self.umask {
            rustix::process::umask(Mode::from_bits_truncate(mask));
        }
        landlock::enter(self.rules)?;
        // SAFETY: a set of all zeroes is empty, and both lists end with a null pointer.
        unsafe {
            // The keeper blocks one signal, and ignores another as every Rust program does.
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), ptr::null_mut());
            libc::signal(libc::SIGPIPE, libc::SIG_DFL);
            let arguments = self.arguments.as_ptr();
            libc::execve(*arguments, arguments, self.variables.as_ptr());
        }
        Err(io::Error::last_os_error())
    }
}
