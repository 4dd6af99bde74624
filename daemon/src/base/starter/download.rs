//! Fetches what a checkpoint still lacks. A file's length says where to go on.

use std::io::SeekFrom;
use std::path::Path;

use tokio::fs::File;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};
use wstack_api::{Delta, Environment, Stream};
use wstack_protocol::starter::size;
use wstack_protocol::{Error, Result};
use wstack_providers::{Connections, Download};

use super::config::Source;

const BYTES_AT_ONCE: usize = 1 << 20;

/// Downloads the missing parts of a checkpoint, and reports the progress to `stream`.
pub async fn fetch(
    source: &Source,
    env: &Environment,
    connections: &Connections,
    stream: Stream<'_>,
) -> Result<()> {
    let total: u64 = source.downloads.iter().map(|(_, file)| file.bytes).sum();
    let doing = format!("Downloading {} ({})", source.title, size(total));
    let mut shown = None;
    let mut report = || {
        let percent = ((total - source.missing_bytes()) * 100 / total.max(1)) as u8;
        if shown.replace(percent) != Some(percent) {
            stream(Delta::Progress {
                doing: &doing,
                percent,
            });
        }
    };
    for (name, file) in &source.downloads {
        while let before = source.present_bytes(name)
            && before < file.bytes
        {
            report();
            let address = format!("{}/{name}", source.address);
            let cut = match Download::start(&address, before, env, connections).await {
                Ok(download) => {
                    save(download, &source.folder, name, file.bytes, &mut report).await?
                }
                Err(error) => error,
            };
            // A connection that brought something is worth another.
            if source.present_bytes(name) <= before {
                let remaining = size(source.missing_bytes());
                let message = format!("cannot download {address}: {}", cut.message);
                return Err(Error::failed(message).hint(format!(
                    "check the network and try again, which fetches the remaining {remaining}. \
                     HTTPS_PROXY and HF_ENDPOINT are heeded, and `localModel.folder` takes weights \
                     that you have"
                )));
            }
        }
    }
    Ok(())
}

/// Writes a response to a file of `expected` bytes. Returns why the response ended, and fails if
/// the disk does.
async fn save(
    mut download: Download,
    folder: &Path,
    name: &str,
    expected: u64,
    report: &mut (impl FnMut() + Send),
) -> Result<Error> {
    let path = folder.join(name);
    let saving = async {
        tokio::fs::create_dir_all(folder).await?;
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .await?;
        let mut position = file.seek(SeekFrom::Start(download.offset)).await?;
        let mut buffer = Vec::new();
        loop {
            let more = download.read(&mut buffer).await;
            if more == Ok(true) && buffer.len() < BYTES_AT_ONCE {
                continue;
            }
            buffer.truncate(expected.saturating_sub(position).min(buffer.len() as u64) as usize);
            file.write_all(&buffer).await?;
            file.flush().await?;
            position += std::mem::take(&mut buffer).len() as u64;
            report();
            if more != Ok(true) || position >= expected {
                return std::io::Result::Ok(
                    more.err()
                        .unwrap_or_else(|| Error::failed("the file ends early")),
                );
            }
        }
    };
    saving.await.map_err(|cause| {
        Error::failed(format!("cannot write `{}`: {cause}", path.display())).hint(
            "if the disk is full, free some space and try again; what has been downloaded is kept",
        )
    })
}
