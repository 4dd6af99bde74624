//! Tells whether a sandbox's programs can have written a new file.
//!
//! Linux does not say who made a file, but it counts the bytes that each process has written to
//! files, and adds those of a child to its parent's. A file that was made and filled while those
//! counts stood still is someone else's work.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;

/// A file system on which every way of filling a file is counted.
const EXT4: u32 = 0xEF53;
/// Btrfs and XFS, on which `cp` can fill a file without writing.
const CLONING: [u32; 2] = [0x9123_683E, 0x5846_5342];
/// The counts of a process cannot be read between its end and its parent's noticing that.
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(1);

/// Reads the counts of one sandbox.
#[derive(Default)]
pub struct Meter {
    /// The sandbox's own `/proc`.
    processes: PathBuf,
}

/// What a sandbox's programs had done by one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    bytes: u64,
    /// Grows whenever a process starts or ends.
    turnover: u64,
    /// A moment after both were read.
    at: SystemTime,
}

impl Meter {
    /// Returns the meter of the sandbox whose root this process has.
    pub fn of(process: u32) -> Self {
        let processes = format!("/proc/{process}/root/proc").into();
        Self { processes }
    }

    /// Reads the counts, unless a process keeps its own from being read.
    pub fn read(&self) -> Option<Reading> {
        self.read_once().ok()
    }

    /// Does as [`read`](Self::read), but waits for a process that has just ended.
    pub fn read_patiently(&self) -> Option<Reading> {
        for _ in 1..TRIES {
            if let Some(reading) = self.read() {
                return Some(reading);
            }
            std::thread::sleep(PAUSE);
        }
        self.read()
    }

    fn read_once(&self) -> io::Result<Reading> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&self.processes)? {
            let name = entry?.file_name();
            ids.extend(name.to_string_lossy().parse::<u32>());
        }
        // Children come first. One that ends meanwhile is then counted twice, and not never.
        ids.sort_unstable();
        let mut bytes = 0;
        let mut turnover = u64::from(*ids.last().ok_or(Errno::SRCH)?);
        for id in ids.iter().rev() {
            let folder = self.processes.join(id.to_string());
            let counts = written_by(&folder).and_then(|written| {
                bytes += written;
                turnover += faults_of_ended_children(&folder)?;
                Ok(())
            });
            // The first process outlives all others.
            if *id == 1 || counts.is_err() && folder.exists() {
                counts?;
            }
        }
        Ok(Reading {
            bytes,
            turnover,
            at: SystemTime::now(),
        })
    }
}

impl Reading {
    /// Whether the programs cannot have filled a file in `folder` between this reading and a later.
    pub fn shows_no_writing_until(&self, later: &Self, folder: &Path) -> bool {
        let kind = rustix::fs::statfs(folder).map_or(0, |found| found.f_type as u32);
        let is_counted = kind == EXT4 || CLONING.contains(&kind) && self.turnover == later.turnover;
        is_counted && self.bytes == later.bytes
    }

    /// Whether a file was made after this reading, and not only given a new name.
    pub fn precedes(&self, file: &Metadata) -> bool {
        file.created().is_ok_and(|born| born >= self.at)
    }

    /// Makes it say nothing of the files that exist by now.
    pub fn postdate(&mut self) {
        self.at = SystemTime::now();
    }
}

/// Returns how many bytes a process and its ended children have written to files on disks.
fn written_by(process: &Path) -> io::Result<u64> {
    let counts = fs::read_to_string(process.join("io"))?;
    let mut lines = counts.lines();
    let bytes = lines.find_map(|line| line.strip_prefix("write_bytes: ")?.parse().ok());
    Ok(bytes.ok_or(Errno::INVAL)?)
}

/// Returns how many page faults a process's ended children have had. Each has had some.
fn faults_of_ended_children(process: &Path) -> io::Result<u64> {
    const FIELDS_AFTER_NAME: usize = 8;
    let status = fs::read(process.join("stat"))?;
    let status = String::from_utf8_lossy(&status);
    let (_, fields) = status.rsplit_once(") ").ok_or(Errno::INVAL)?;
    let faults = fields.split(' ').nth(FIELDS_AFTER_NAME);
    Ok(faults
        .and_then(|text| text.parse().ok())
        .ok_or(Errno::INVAL)?)
}
