//! The limits of a turn.

use std::sync::Mutex;
use std::time::Duration;

use wstack_api::{Result, lock};

use crate::compaction::ContextConfig;
use crate::spending::Caps;

/// The limits of a turn.
#[derive(Debug, Clone)]
pub struct Config {
    /// How many steps a turn may take.
    pub max_steps: u32,
    /// How many tool calls the model may make in a turn.
    pub max_tool_calls: Option<u32>,
    /// How many tokens a turn may use, input and output together.
    pub max_tokens: Option<u64>,
    /// How long a call waits for its approval.
    pub approval_timeout: Option<Duration>,
    /// How often one model call is retried.
    pub max_retries: u32,
    /// How long a turn that nobody follows goes on retrying, past `max_retries`.
    pub outage_wait: Duration,
    /// How long a turn may take.
    pub timeout: Option<Duration>,
    /// When the conversation is compacted.
    pub context: ContextConfig,
    /// How much may be spent.
    pub caps: Caps,
    /// The command that must pass before a turn may end.
    pub verify: Option<Verify>,
}

impl Config {
    /// The default of `max_steps`.
    pub const DEFAULT_MAX_STEPS: u32 = 2000;
    /// The default of `max_retries`.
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

/// A command that must pass before a turn may end.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Verify {
    /// The shell command, which runs at the project's root.
    pub command: String,
    /// How long one run of it may take.
    pub timeout: Duration,
    /// How often it may fail in one turn.
    pub max_attempts: u32,
}

impl Verify {
    /// Describes a verification by its command and its limits.
    pub fn new(command: impl Into<String>, timeout: Duration, max_attempts: u32) -> Self {
        Self {
            command: command.into(),
            timeout,
            max_attempts,
        }
    }
}

/// Supplies the limits. An [`Agent`](crate::Agent) asks it before each turn.
pub trait ConfigStore: Send + Sync {
    /// Returns the limits for the next turn. May block.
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
