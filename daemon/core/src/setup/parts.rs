//! The pieces that a host can replace.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use wstack_api::{MemoryStore, ModeStore};

use crate::compaction::tokens::{ByteCounter, TokenCounter};
use crate::compaction::{Compactor, ElideThenSummarize};
use crate::models::{Bundled, ModelsRegistry};
use crate::prompt::{CodingPrompt, SystemPromptBuilder};
use crate::retry::{ErrorHandler, ExponentialBackoff, RetryOrCompact, RetryPolicy};
use crate::scope::{KnownSecrets, SecretScrubber};
use crate::spending::{Ledger, TodaysTotal};

/// The pieces of a turn that can be replaced. The defaults keep everything in memory.
#[derive(Clone)]
pub struct Parts {
    /// Writes the system prompt.
    pub prompt: Arc<dyn SystemPromptBuilder>,
    /// Chooses the wait before a retry.
    pub retry: Arc<dyn RetryPolicy>,
    /// Chooses the remedy for a failed model call.
    pub errors: Arc<dyn ErrorHandler>,
    /// Estimates the size of a request.
    pub tokens: Arc<dyn TokenCounter>,
    /// Hides the known secrets.
    pub scrubber: Arc<dyn SecretScrubber>,
    /// Decides what to cut from a full conversation.
    pub compactor: Arc<dyn Compactor>,
    /// Knows context sizes and prices.
    pub models: Arc<dyn ModelsRegistry>,
    /// Keeps memories.
    pub memory: Arc<dyn MemoryStore>,
    /// Keeps modes.
    pub modes: Arc<dyn ModeStore>,
    /// Counts what sessions spend together.
    pub ledger: Arc<dyn Ledger>,
}

impl Default for Parts {
    fn default() -> Self {
        Self {
            prompt: Arc::new(CodingPrompt),
            retry: Arc::new(ExponentialBackoff),
            errors: Arc::new(RetryOrCompact),
            tokens: Arc::new(ByteCounter),
            scrubber: Arc::new(KnownSecrets),
            compactor: Arc::new(ElideThenSummarize),
            models: Arc::new(Bundled),
            memory: Arc::new(Mutex::new(HashMap::new())),
            modes: Arc::new(Mutex::new(Vec::new())),
            ledger: Arc::new(TodaysTotal::default()),
        }
    }
}
