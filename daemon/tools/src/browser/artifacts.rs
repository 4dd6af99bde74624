//! The screenshots and traces that an agent session keeps.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use wstack_api::protocol::create_private_dir;
use wstack_api::{Context, Error, Result, blocking};

use super::BrowserLoan;

const MAX_FILES: usize = 50;
const MAX_FOLDER_BYTES: u64 = 64 << 20;
const MAX_TRACE_BYTES: u64 = 2 << 20;

/// A name for a new file. `None` if the program around the agent has lent no folder.
pub fn name(session_id: &str, extension: &str, cx: &Context) -> Option<PathBuf> {
    let time = Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f");
    Some(
        cx.service::<BrowserLoan>()
            .ok()?
            .folder
            .join(format!("{time}-{session_id}.{extension}")),
    )
}

pub async fn save(path: PathBuf, bytes: Vec<u8>) -> Result<()> {
    write(path, move |file| file.write_all(&bytes)).await
}

pub async fn extend_trace(path: PathBuf, lines: String) -> Result<()> {
    write(path, move |file| match file.metadata()?.len() {
        MAX_TRACE_BYTES.. => Ok(()),
        size if size + lines.len() as u64 >= MAX_TRACE_BYTES => {
            writeln!(file, "{lines}[the trace is full]")
        }
        _ => file.write_all(lines.as_bytes()),
    })
    .await
}

async fn write(
    path: PathBuf,
    add: impl FnOnce(&mut File) -> io::Result<()> + Send + 'static,
) -> Result<()> {
    blocking(move || {
        if let Some(folder) = path.parent().filter(|_| !path.exists()) {
            create_private_dir(folder)?;
            make_room(folder);
        }
        let written = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| add(&mut file));
        written.map_err(|cause| Error::io(format!("write `{}`", path.display()), cause))
    })
    .await
}

/// Removes the files that were written longest ago.
fn make_room(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let describe = |entry: fs::DirEntry| {
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, entry.path(), metadata.len()))
    };
    let (mut files, mut total) = (entries.filter_map(describe).collect::<Vec<_>>(), 0);
    files.sort();
    for (newer, (_, path, size)) in files.iter().rev().enumerate() {
        total += size;
        if newer + 1 >= MAX_FILES || total > MAX_FOLDER_BYTES {
            _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_latest_files_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: usize| folder.path().join(format!("{number:02}.png"));
        for number in 0..MAX_FILES + 3 {
            save(path(number), vec![1]).await.unwrap();
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), MAX_FILES);
        assert!(!path(2).exists() && path(3).exists());
    }
}
