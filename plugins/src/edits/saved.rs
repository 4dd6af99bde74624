//! The files that a call has just written.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use wstack_api::hooks::AfterTool;
use wstack_api::protocol::digest;
use wstack_api::{Context, ProjectPath, Result, lock};

/// The files that a successful call created or replaced.
pub fn paths(call: &AfterTool) -> impl Iterator<Item = &ProjectPath> {
    call.effects
        .writes()
        .filter(|it| !call.is_error && it.after.is_some())
        .map(|it| &it.path)
}

/// Returns a file as earlier hooks left it, with its byte order mark, for a formatter to rewrite.
/// Returns `None` if it is gone or is not UTF-8.
pub async fn text(path: &ProjectPath, cx: &Context) -> Result<Option<String>> {
    Ok(cx
        .load(path.absolute())
        .await?
        .bytes
        .and_then(|bytes| String::from_utf8(bytes.to_vec()).ok()))
}

/// What import-organizer has formatted, so that format-on-save need not start biome again.
#[derive(Default)]
pub struct Formatted(Mutex<HashMap<PathBuf, (String, Instant)>>);

impl Formatted {
    pub fn record(&self, path: &ProjectPath, text: &str) {
        lock(&self.0).insert(
            path.absolute().into(),
            (digest(text.as_bytes()), Instant::now()),
        );
    }

    pub fn take(&self, path: &ProjectPath, text: &str, within: Duration) -> bool {
        let record = lock(&self.0).remove(path.absolute());
        record.is_some_and(|(was, when)| when.elapsed() < within && was == digest(text.as_bytes()))
    }
}
