//! The daemon's log: one file of bounded size, and a few before it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use wstack_api::lock;
use wstack_api::secrets::{Scanner, Scrubber};
use wstack_protocol::{Error, Home, Result, create_private_dir};

const MAX_FILE_BYTES: u64 = 4 << 20;
const OLD_FILES: u32 = 3;

/// The secrets of every project. The log belongs to the process, so it has to know them all.
static SCRUBBERS: Mutex<Vec<Weak<Scrubber>>> = Mutex::new(Vec::new());

/// Keeps a project's secret values out of the log.
pub fn scrub_with(scrubber: &Arc<Scrubber>) {
    let mut scrubbers = lock(&SCRUBBERS);
    scrubbers.retain(|other| other.strong_count() > 0);
    scrubbers.push(Arc::downgrade(scrubber));
}

fn scrubbed(line: &[u8]) -> String {
    let mut line = String::from_utf8_lossy(line).into_owned();
    for scrubber in lock(&SCRUBBERS).iter().filter_map(Weak::upgrade) {
        line = scrubber.known().redact(&line).unwrap_or(line);
    }
    Scanner::default().redact(&line).unwrap_or(line)
}

/// Sends everything that the process logs, and every panic, to the home's log file.
pub fn start(home: &Home, level: Level) -> Result<()> {
    let path = home.log_file();
    if let Some(folder) = path.parent() {
        create_private_dir(folder)?;
    }
    let log = RotatingFile::open(path.clone())
        .map_err(|cause| Error::io(format!("open `{}`", path.display()), cause))?;
    // Libraries stay quiet: at their verbose levels they print requests, keys included.
    let only_ours = Targets::new()
        .with_target("wstack", level)
        .with_default(Level::ERROR);
    // Its errors hold whole addresses, and reach health anyway.
    let only_ours = only_ours.with_target("rmcp", LevelFilter::OFF);
    let format = tracing_subscriber::fmt()
        .with_writer(Mutex::new(log))
        .with_max_level(level)
        .log_internal_errors(false);
    format.finish().with(only_ours).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    Ok(())
}

/// The log file, which is moved aside when it is full.
struct RotatingFile {
    path: PathBuf,
    file: File,
    bytes: u64,
}

impl RotatingFile {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = crate::base::storage::private_file()
            .append(true)
            .open(&path)?;
        Ok(Self {
            bytes: file.metadata()?.len(),
            path,
            file,
        })
    }

    fn rotate(&mut self) -> io::Result<()> {
        let old = |age: u32| self.path.with_extension(format!("log.{age}"));
        for age in (1..OLD_FILES).rev() {
            _ = fs::rename(old(age), old(age + 1));
        }
        _ = fs::rename(&self.path, old(1));
        *self = Self::open(self.path.clone())?;
        Ok(())
    }
}

impl Write for RotatingFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.bytes >= MAX_FILE_BYTES {
            self.rotate()?;
        }
        let clean = scrubbed(line);
        self.file.write_all(clean.as_bytes())?;
        self.bytes += clean.len() as u64;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_written_without_secrets() {
        let folder = tempfile::tempdir().unwrap();
        let scrubber = Arc::<Scrubber>::default();
        scrubber.learn([("DB_PASSWORD", "plum-Harbor-7741")]);
        scrub_with(&scrubber);
        let mut log = RotatingFile::open(folder.path().join("log")).unwrap();

        log.write_all(b"plum-Harbor-7741 failed at amqp://app:marmalade@mq\n")
            .unwrap();

        let written = fs::read_to_string(&log.path).unwrap();
        assert_eq!(
            written,
            "[REDACTED:DB_PASSWORD] failed at amqp://app:[REDACTED:url_password]@mq\n"
        );
    }
}
