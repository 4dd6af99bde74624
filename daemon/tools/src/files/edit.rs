//! The `edit` tool, which replaces exact text in one file.

mod near_match;
mod splice;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Access, Context, Error, Exposure, MAX_FILE_BYTES, Plan, Presentation, Result, Snapshot, Tool,
    blocking,
};
use wstack_text::round_trip;

use self::splice::Document;
use super::{Files, write};
use crate::text;

/// Replaces text in a file that you have read. `old_string` must match exactly, and in one place
/// only.
#[derive(Deserialize, JsonSchema)]
pub struct Edit {
    path: String,
    old_string: String,
    new_string: String,
    /// Replace every match.
    replace_all: Option<bool>,
}

impl Tool<Edit> for Files {
    const NAME: &str = "edit";
    const PRESENTATION: Presentation = Presentation::EDIT;
    const ACCESS: Access = Access::CONFIRM;
    const EXPOSURE: Exposure = Exposure::Essential;

    async fn prepare(&self, edit: Edit, cx: &Context) -> Result<Plan<'_>> {
        if edit.old_string.is_empty() {
            return Err(Error::invalid("`old_string` is empty")
                .hint("use `write` to create or replace a file"));
        }
        if edit.old_string == edit.new_string {
            return Err(Error::invalid("`old_string` and `new_string` are the same")
                .hint("there is nothing to change"));
        }
        let file = cx.load_as_edited(&edit.path).await?;
        if file.bytes.is_none() {
            return Err(Error::not_found(format!("`{}` does not exist", file.path))
                .hint("use `write` to create it"));
        }
        if cx.last_seen(&file.path).is_none() {
            return Err(
                Error::conflict(format!("you have not read `{}`", file.path))
                    .hint("`read` it first"),
            );
        }
        write::refuse_if_stale(&file, cx)?;
        let original = file.clone();
        let (bytes, said) = blocking(move || edit.apply_to(&original)).await?;
        Ok(Plan::write(file, bytes).say(said))
    }
}

impl Edit {
    /// Returns the file's new bytes, and what to tell the model.
    fn apply_to(&self, file: &Snapshot) -> Result<(Vec<u8>, String)> {
        let path = &file.path;
        let (text, format) = (file.bytes.as_deref().and_then(round_trip::decode))
            .ok_or_else(|| Error::invalid(format!("`{path}` is a binary file")))?;
        let document = Document::new(&text);
        let [old, new] = [&self.old_string, &self.new_string]
            .map(|given| given.trim_start_matches('\u{feff}').replace("\r\n", "\n"));
        let places = document.find(&old);
        let lines = || {
            let lines: Vec<_> = places
                .iter()
                .take(20)
                .map(|at| document.line_of(*at).to_string())
                .collect();
            lines.join(", ")
                + if places.len() > lines.len() {
                    ", …"
                } else {
                    ""
                }
        };
        let said = match places.len() {
            0 => return Err(near_match::explain(path, document.plain(), &old)),
            1 => format!("Edited {path} at line {}.", lines()),
            count if self.replace_all == Some(true) => {
                format!("Edited {path} in {count} places, at lines {}.", lines())
            }
            count => {
                return Err(Error::conflict(format!(
                    "`old_string` occurs {count} times in `{path}`, at lines {}",
                    lines()
                ))
                .hint("include more of the text around it, or set `replace_all`"));
            }
        };
        let growth = new
            .len()
            .saturating_sub(old.len())
            .saturating_mul(places.len());
        if growth > 0 && text.len().saturating_add(growth) as u64 > MAX_FILE_BYTES {
            let matches = text::counted(places.len(), "match");
            let limit = MAX_FILE_BYTES >> 20;
            return Err(Error::limit(format!(
                "`{path}` would grow beyond {limit} MiB, with {matches}"
            ))
            .hint("nothing was written; make `old_string` match in fewer places"));
        }
        Ok((
            write::encode(file, format, &document.replace(&places, &old, &new))?,
            said,
        ))
    }
}
