//! Two ways to have time pass for the daemon, which knows only the system's clock.

use std::fs;

pub use wstack_core::api::protocol::Timestamp;

use super::{Value, World, files_under, text};

/// Reads a time in a JSON report.
#[track_caller]
pub fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

impl World {
    /// Changes the stored time at which a job is next due. No daemon may be running.
    pub fn reschedule(&self, name: &str, change: impl FnOnce(Timestamp) -> Timestamp) {
        for file in files_under(&self.home.join("jobs")) {
            if !file.ends_with("job.json") {
                continue;
            }
            let mut job: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            if job["name"] == name {
                let next = &mut job["state"]["nextAt"];
                *next = change(time(next)).to_string().into();
                fs::write(file, job.to_string()).unwrap();
                return;
            }
        }
        panic!("there is no job `{name}`");
    }

    /// Restarts the daemon, which finds that the job's time has just come.
    pub fn make_due(&self, name: &str) {
        self.wstack(&["daemon", "stop"]).ok();
        self.reschedule(name, |_| Timestamp::now());
        self.daemon();
    }

    /// Replaces the daemon with one whose wall clock has just passed `time`.
    #[cfg(target_os = "linux")]
    pub fn daemon_at(&self, time: Timestamp) -> super::Running {
        let shift = time.duration_since(Timestamp::now());
        self.daemon_with_clock_ahead(shift.as_secs() + 1)
    }

    /// Replaces the daemon with one whose wall clock is this many seconds ahead of the system's.
    #[cfg(target_os = "linux")]
    pub fn daemon_with_clock_ahead(&self, seconds: i64) -> super::Running {
        self.wstack(&["daemon", "stop"]).ok();
        self.let_clock_jump();
        self.daemon_with_clock_that_jumps(seconds)
    }

    /// Moves the clock of a [daemon that expects it](Self::daemon_with_clock_that_jumps).
    #[cfg(target_os = "linux")]
    pub fn let_clock_jump(&self) {
        self.write("../jumped", "");
    }

    /// Replaces the daemon with one whose wall clock will jump ahead, as after a machine's sleep.
    #[cfg(target_os = "linux")]
    pub fn daemon_with_clock_that_jumps(&self, seconds: i64) -> super::Running {
        const SOURCE: &str = "#define _GNU_SOURCE
            #include <sys/syscall.h>
            #include <time.h>
            #include <unistd.h>
            int clock_gettime(clockid_t clock, struct timespec *time) {
                int result = syscall(SYS_clock_gettime, clock, time);
                if (clock == CLOCK_REALTIME && access(SIGNAL, F_OK) == 0) time->tv_sec += SHIFT;
                return result;
            }";
        self.wstack(&["daemon", "stop"]).ok();
        self.write("../shift.c", SOURCE);
        let library = self.project.with_file_name(format!("shift{seconds}.so"));
        let mut compiler = self.program("cc", &["-shared", "-fPIC", "../shift.c"]);
        compiler.arg(format!("-DSHIFT={seconds}"));
        compiler.arg(format!(
            "-DSIGNAL={:?}",
            self.project.with_file_name("jumped")
        ));
        compiler.arg("-o").arg(&library);
        super::Running::start(&mut compiler).finish().ok();
        self.daemon_under("env", &[&format!("LD_PRELOAD={}", library.display())])
    }
}
