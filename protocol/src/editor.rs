//! What only an editor is told and asked.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// With neither text, the file is only read, or is binary or too large to show.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlannedFile {
    pub path: PathBuf,
    /// Absent if the call creates the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_text: Option<String>,
    /// Absent if the call removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_text: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BufferRequest {
    pub request_id: String,
    pub path: PathBuf,
    /// First put this in the buffer. The file has it already.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_text: Option<String>,
}

/// The largest file that is exchanged with an editor. Larger files are read from the disk, and
/// shown without a diff.
pub const MAX_BUFFER_BYTES: usize = 2 << 20;
