//! What the daemon and `wstack-local` say to each other, one JSON value a line. They are installed
//! together, so this may change.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Block, Error, StopReason, Usage};

/// Half of what the model was trained for, since each token takes 0.4 MB of memory.
pub const CONTEXT_TOKENS: usize = 4096;
pub const WEIGHTS: &str = "model.safetensors";
pub const SHAPE: &str = "config.json";
pub const TOKENIZER: &str = "tokenizer.json";

/// Each gets any number of [`News`], up to `Done`, `Answered` or `Failed`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Fails if the machine could not fetch, convert or run weights of this size.
    CheckRoom {
        folder: PathBuf,
        weight_bytes: u64,
        download_bytes: u64,
    },
    /// A file that has a checksum, and does not match it, is removed.
    Quantise {
        source: PathBuf,
        sha256: BTreeMap<String, String>,
        target: PathBuf,
    },
    Load {
        file: PathBuf,
    },
    /// Shows that the process has not died while it was idle.
    Ping,
    Answer(Question),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Question {
    pub system: String,
    /// Each has `name`, `description` and `parameters`.
    pub tools: Vec<Value>,
    pub turns: Vec<Turn>,
    pub max_output_tokens: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Turn {
    User(String),
    Assistant(Vec<Block>),
    Result { text: String, is_error: bool },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Progress {
        doing: String,
        percent: u8,
    },
    Text(String),
    Done,
    Answered {
        content: Vec<Block>,
        stop_reason: StopReason,
        usage: Usage,
    },
    Failed(Error),
}

/// Formats a number of bytes, such as `3.4 GB`.
pub fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000_000 => format!("{} MB", bytes.div_ceil(1_000_000)),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
