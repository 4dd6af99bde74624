use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use wstack_api::{MemoryStore, ModeStore};

use crate::compaction::{Compactor, ElideThenSummarize};
use crate::models::{Bundled, ModelsRegistry};
use crate::prompt::{CodingPrompt, SystemPromptBuilder};
use crate::retry::{ErrorHandler, ExponentialBackoff, RetryOrCompact, RetryPolicy};
use crate::spending::TodaysTotal;
use crate::{ByteCounter, KnownSecrets, Ledger, SecretScrubber, TokenCounter};

/// The pieces of a turn that can be replaced. The defaults keep everything in memory.
#[derive(Clone)]
pub struct Parts {
    pub prompt: Arc<dyn SystemPromptBuilder>,
    pub retry: Arc<dyn RetryPolicy>,
    pub errors: Arc<dyn ErrorHandler>,
    pub tokens: Arc<dyn TokenCounter>,
    pub scrubber: Arc<dyn SecretScrubber>,
    pub compactor: Arc<dyn Compactor>,
    pub models: Arc<dyn ModelsRegistry>,
    pub memory: Arc<dyn MemoryStore>,
    pub modes: Arc<dyn ModeStore>,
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
