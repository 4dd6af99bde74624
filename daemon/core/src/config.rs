use std::sync::Mutex;
use std::time::Duration;

use wstack_api::{Result, lock};

use crate::Caps;
use crate::compaction::ContextConfig;

/// The limits of a turn.
#[derive(Debug, Clone)]
pub struct Config {
    pub max_steps: u32,
    pub max_tool_calls: Option<u32>,
    /// Input and output together.
    pub max_tokens: Option<u64>,
    /// How long a call waits for its approval.
    pub approval_timeout: Option<Duration>,
    /// For one model call.
    pub max_retries: u32,
    /// How long a turn that nobody follows goes on retrying, past `max_retries`.
    pub outage_wait: Duration,
    pub timeout: Option<Duration>,
    pub context: ContextConfig,
    pub caps: Caps,
    pub verify: Option<crate::Verify>,
}

impl Config {
    pub const DEFAULT_MAX_STEPS: u32 = 2000;
    pub const DEFAULT_MAX_RETRIES: u32 = 6;
}

impl Default for Config {
    fn default() -> Self {
        Self {
            max_steps: Self::DEFAULT_MAX_STEPS,
            max_tool_calls: None,
            max_tokens: None,
            approval_timeout: None,
            max_retries: Self::DEFAULT_MAX_RETRIES,
            outage_wait: Duration::ZERO,
            timeout: None,
            context: ContextConfig::default(),
            caps: Caps::default(),
            verify: None,
        }
    }
}

/// An [`Agent`](crate::Agent) asks it before each turn.
pub trait ConfigStore: Send + Sync {
    fn current(&self) -> Result<Config>;
}

impl ConfigStore for Config {
    fn current(&self) -> Result<Config> {
        Ok(self.clone())
    }
}

impl ConfigStore for Mutex<Config> {
    fn current(&self) -> Result<Config> {
        Ok(lock(self).clone())
    }
}
