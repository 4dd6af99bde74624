//! Systems without a sandbox, where no rules can be made.

use std::path::Path;
use std::sync::Arc;

use tokio::process::Command;

pub enum Rules {}

impl Rules {
    pub fn new(_: &[&Path]) -> Result<Self, String> {
        Err(format!(
            "wstack has none for {} on {}",
            std::env::consts::OS,
            std::env::consts::ARCH
        ))
    }

    pub fn impose_on(self: Arc<Self>, _: &mut Command) {
        match *self {}
    }
}
