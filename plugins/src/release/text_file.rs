//! A file that is changed as text and written back in its own encoding.

use std::path::Path;

use wstack_api::{Context, Error, Plan, Result, Snapshot};
use wstack_text::round_trip::{self, Format};

pub struct TextFile {
    pub file: Snapshot,
    /// Empty if there is no such file.
    pub text: String,
    format: Format,
}

impl TextFile {
    pub async fn load(path: impl AsRef<Path>, cx: &Context) -> Result<Self> {
        let file = cx.load(path).await?;
        let (text, format) = round_trip::decode(file.bytes.as_deref().unwrap_or_default())
            .ok_or_else(|| Error::invalid(format!("`{}` is not a text file", file.path)))?;
        Ok(Self { file, text, format })
    }

    pub fn exists(&self) -> bool {
        self.file.bytes.is_some()
    }

    pub fn replace<'a>(self, text: &str, plan: Plan<'a>) -> Result<Plan<'a>> {
        let bytes = self.format.encode(text).map_err(|character| {
            Error::invalid(format!(
                "`{}` is in {}, which has no `{character}`",
                self.file.path,
                self.format.name()
            ))
            .hint("save the file as UTF-8")
        })?;
        Ok(plan.and_write(self.file, bytes))
    }
}
