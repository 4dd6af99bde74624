use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Once};
use std::thread::JoinHandle;

use rustix::process::{Pid, Signal};
use rustix::pty;
use serde_json::Value;

use super::{assert_has, eventually};

/// A client that is still running. Dropping it kills it.
pub struct Running {
    child: Child,
    streams: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<JoinHandle<()>>,
    keyboard: Option<File>,
}

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let streams: [Arc<_>; 2] = Default::default();
        Self {
            child,
            readers: vec![collect(stdout, &streams[0]), collect(stderr, &streams[1])],
            streams,
            keyboard: None,
        }
    }

    /// All that the terminal shows counts as stdout.
    pub fn on_terminal(mut command: Command) -> Self {
        let master = File::options()
            .read(true)
            .write(true)
            .open("/dev/ptmx")
            .unwrap();
        pty::grantpt(&master)
            .and_then(|()| pty::unlockpt(&master))
            .unwrap();
        let flags =
            rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(
            pty::ptsname(&master, Vec::new()).unwrap(),
            flags,
            rustix::fs::Mode::empty(),
        )
        .unwrap();
        let end = || terminal.try_clone().unwrap();
        let child = command
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .process_group(0)
            .spawn()
            .unwrap();
        let streams: [Arc<_>; 2] = Default::default();
        Self {
            child,
            readers: vec![collect(master.try_clone().unwrap(), &streams[0])],
            streams,
            keyboard: Some(master),
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let seen = || {
            Some(self.streams.iter().map(read).collect::<String>())
                .filter(|seen| seen.contains(text))
        };
        eventually(&format!("{text:?} is printed"), seen)
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.keyboard.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let status = eventually("the client exits", || self.child.try_wait().unwrap()).code();
        self.readers
            .drain(..)
            .for_each(|reader| reader.join().unwrap());
        Ran {
            status,
            stdout: read(&self.streams[0]),
            stderr: read(&self.streams[1]),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn collect(mut stream: impl Read + Send + 'static, into: &Arc<Mutex<Vec<u8>>>) -> JoinHandle<()> {
    let into = into.clone();
    std::thread::spawn(move || {
        let mut buffer = [0; 1 << 14];
        while let Ok(count @ 1..) = stream.read(&mut buffer) {
            into.lock().unwrap().extend(&buffer[..count]);
        }
    })
}

fn read(stream: &Arc<Mutex<Vec<u8>>>) -> String {
    String::from_utf8_lossy(&stream.lock().unwrap()).into_owned()
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Stdout, after a success.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn fails(self, status: i32, saying: &str) -> Self {
        assert_has(&self.stderr, saying);
        self.exits(status)
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    pub fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// Gives child processes the default action for the signals that `nohup` and a shell's `&` set to
/// be ignored.
///
/// A child inherits an ignored signal, but not a handler, so a handler that does nothing takes its
/// place.
pub(super) fn let_children_hear_signals() {
    static DONE: Once = Once::new();
    extern "C" fn do_nothing(_: libc::c_int) {}

    DONE.call_once(|| {
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
            #[allow(unsafe_code)]
            // SAFETY: the handler does nothing, and any other that was there is put back.
            unsafe {
                let before = libc::signal(signal, do_nothing as *const () as libc::sighandler_t);
                if before != libc::SIG_IGN {
                    libc::signal(signal, before);
                }
            }
        }
    });
}

pub fn signal(pid: u32, which: Signal) {
    _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), which);
}

/// A zombie has ended; whether anyone collects it is up to the system.
pub fn is_alive(pid: u32) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => {
            !stat.contains(") Z ")
                || std::fs::read_dir(format!("/proc/{pid}/task")).is_ok_and(|it| it.count() > 1)
        }
        Err(_) => rustix::process::test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok(),
    }
}
