//! Records of which parts of a file a model has seen.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a tool call has let the model know of one version of a file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sighting {
    pub path: String,
    /// The SHA-256 of that version.
    pub digest: String,
    pub extent: Extent,
}

/// How much of a file a [`Sighting`] covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Extent {
    /// The result shows these lines, counting from 1. Without `last`, it shows them to the file's
    /// end.
    Lines { first: usize, last: Option<usize> },
    /// The call supplied the whole content.
    Written,
    /// The call changed the version with this digest. Whoever knew all of that one knows this one.
    Changed { from: String },
}
