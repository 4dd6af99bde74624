//! The `write` tool, and the checks that the other editing tools share with it.

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Access, Context, Error, Exposure, Output, Plan, Presentation, Result, Snapshot, Tool,
};
use wstack_text::round_trip::{self, Format};

use super::Files;
use crate::text;

/// Creates a file, or replaces one that you have read in full. Missing directories are created.
#[derive(Deserialize, JsonSchema)]
pub struct Write {
    path: String,
    content: String,
}

impl Tool<Write> for Files {
    const NAME: &str = "write";
    const PRESENTATION: Presentation = Presentation::EDIT;
    const ACCESS: Access = Access::CONFIRM;
    const EXPOSURE: Exposure = Exposure::Essential;

    async fn prepare(&self, Write { path, mut content }: Write, cx: &Context) -> Result<Plan<'_>> {
        let file = cx.load_as_edited(&path).await?;
        let (old, format) = file
            .bytes
            .as_deref()
            .and_then(round_trip::decode)
            .unwrap_or_default();
        let mut kept = Vec::from_iter((format.name() != "UTF-8").then(|| format.name()));
        if text::is_crlf(&old) && !content.contains('\r') {
            content = content.replace('\n', "\r\n");
            kept.push("CRLF line endings");
        }
        let content = if format.has_bom() {
            content.trim_start_matches('\u{feff}')
        } else {
            &content
        };
        let bytes = encode(&file, format, content)?;
        if file.bytes.as_deref() != Some(&bytes) {
            refuse_if_stale(&file, cx)?;
        }
        let verb = if file.bytes.is_some() {
            "Replaced"
        } else {
            "Created"
        };
        let said = format!("{verb} {} ({} bytes).", file.path, bytes.len());
        let kept = (!kept.is_empty()).then(|| {
            format!(
                "the file keeps {}; a command can convert it",
                kept.join(" and ")
            )
        });
        Ok(Plan::new()
            .and_replace(file, bytes)
            .say(Output::from(said).with_note(kept)))
    }
}

/// Fails if the file has changed since the model last saw it.
pub fn refuse_if_stale(file: &Snapshot, cx: &Context) -> Result<()> {
    match cx.last_seen(&file.path) {
        Some(seen) if file.digest().is_some_and(|now| now != seen) => Err(Error::conflict(
            format!("`{}` has changed since you read it", file.path),
        )
        .hint("read it again first")),
        _ => Ok(()),
    }
}

/// Encodes a text in the file's format, or names a character that the format lacks.
pub fn encode(file: &Snapshot, format: Format, text: &str) -> Result<Vec<u8>> {
    format.encode(text).map_err(|missing| {
        Error::invalid(format!(
            "`{}` is saved as {}, which has no `{missing}`",
            file.path,
            format.name()
        ))
        .hint("leave that character out, or convert the file with `iconv` first")
    })
}
