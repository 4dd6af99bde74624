use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::{Instant, sleep};
use wstack_api::{
    Context, Error, Output, ProjectPath, Result, blocking, cannot_read, open_regular,
};

use super::FOLLOW_TIME;
use super::tail::{Query, Tail};
use crate::text::counted;

const POLL_TIME: Duration = Duration::from_millis(200);
/// Following ends early once new lines have come and then stopped for this long.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub async fn show(path: ProjectPath, query: Query, stream: bool, cx: Context) -> Result<Output> {
    let zone = cx
        .env()
        .get("TZ")
        .and_then(|it| TimeZone::get(it).or_else(|_| TimeZone::posix(it)).ok());
    let zone = zone.unwrap_or_else(TimeZone::system);
    let (tail, end) = read(&path, &query, 0, &zone).await?;
    if query.age.is_some() && !tail.has_timestamps && !tail.is_of_empty_log() {
        return Err(Error::invalid(format!(
            "`since` needs timestamps, and none was recognised in `{path}`"
        ))
        .hint("leave it out, and use `lines` or `filter`"));
    }
    let mut output = tail.into_output();
    if stream {
        let new = follow(&path, &Query { age: None, ..query }, end, &zone, &cx).await?;
        output = match new.lines.len() {
            0 => output.with_note(format!(
                "nothing new came within {} seconds",
                FOLLOW_TIME.as_secs()
            )),
            number => {
                let before = output
                    .with_note(format!("then came {}", counted(number, "line")))
                    .text;
                format!("{before}\n{}", new.into_output().text).into()
            }
        };
    }
    Ok(output)
}

async fn follow(
    path: &ProjectPath,
    query: &Query,
    mut start: u64,
    zone: &TimeZone,
    cx: &Context,
) -> Result<Tail> {
    let (began, mut last_news) = (Instant::now(), Instant::now());
    let (mut new, mut end) = (Tail::default(), start);
    while began.elapsed() < FOLLOW_TIME
        && (new.lines.is_empty() || last_news.elapsed() < QUIET_TIME)
    {
        if cx
            .cancellation()
            .run_until_cancelled(sleep(POLL_TIME))
            .await
            .is_none()
        {
            return Err(Error::cancelled("following the log was interrupted"));
        }
        // While it is rotated, the file may be missing for a moment.
        let Some(size) = path
            .absolute()
            .metadata()
            .ok()
            .map(|it| it.len())
            .filter(|it| *it != end)
        else {
            continue;
        };
        start = if size < end { 0 } else { start };
        let (latest, size) = read(path, query, start, zone).await?;
        if latest.lines != new.lines {
            last_news = Instant::now();
        }
        (new, end) = (latest, size);
    }
    Ok(new)
}

/// The lines after the offset `start`, and the file's size.
async fn read(
    path: &ProjectPath,
    query: &Query,
    start: u64,
    zone: &TimeZone,
) -> Result<(Tail, u64)> {
    let (path, query, now) = (
        path.clone(),
        query.clone(),
        Timestamp::now().to_zoned_datetime(zone.clone()),
    );
    blocking(move || {
        let (mut file, mut last_bytes) = (open_regular(&path)?, Vec::new());
        let failed = |cause| cannot_read(&path, cause);
        let size = file.metadata().map_err(failed)?.len();
        // A log that was truncated under its writer starts with zeros, so it is the end that tells.
        file.seek(SeekFrom::Start(size.saturating_sub(64)))
            .map_err(failed)?;
        file.by_ref()
            .take(64)
            .read_to_end(&mut last_bytes)
            .map_err(failed)?;
        if wstack_text::is_binary(&last_bytes) {
            return Err(Error::invalid(format!("`{path}` is not UTF-8 text"))
                .hint("unpack or convert it with `bash`"));
        }
        Ok((query.tail(file, start..size, &now).map_err(failed)?, size))
    })
    .await
}
