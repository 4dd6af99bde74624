//! What the daemon asks git outside a turn. No program that the repository names runs. Every call
//! blocks.

use std::path::Path;

use wstack_api::Environment;
use wstack_api::git::{self, Filters, LIST_SETTINGS};
use wstack_protocol::Result;

/// Runs git in one checkout, for questions that change nothing.
pub struct Git {
    runner: git::Git,
    env: Environment,
}

impl Git {
    /// Returns git for the checkout at `root`, or `None` if that is no checkout.
    pub fn at(root: &Path, env: &Environment) -> Option<Self> {
        if !root.join(".git").exists() {
            return None;
        }
        Some(Self {
            runner: git::Git::for_looking(root, env, false).with_work_tree(root),
            env: env.clone(),
        })
    }

    /// Returns the commit that is checked out, or `None` if there is none yet.
    pub fn head(&self) -> Option<String> {
        let printed = self
            .run_with_input(&["rev-parse", "--verify", "--quiet", "HEAD"], "")
            .ok()?;
        Some(String::from_utf8_lossy(&printed).trim().into())
    }

    /// Returns what a command prints. Files do not pass through their filters.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.unfiltered(arguments)?).into())
    }

    /// Counts the files that are changed or new, and not ignored.
    pub fn count_changes(&self) -> Result<usize> {
        let status = self.text(&["status", "--porcelain", "-uall", "--ignore-submodules=none"])?;
        Ok(status.lines().count())
    }

    /// Runs a command as [`text`](Self::text) does, for output that need not be UTF-8.
    pub fn unfiltered(&self, arguments: &[&str]) -> Result<Vec<u8>> {
        let settings = self.run_with_input(&LIST_SETTINGS, "")?;
        self.run(arguments, &Filters::All.keys_in(&settings)?, "")
    }

    /// Runs a command that reads none of the checkout's files, and so would run no filter.
    pub fn run_with_input(&self, arguments: &[&str], input: &str) -> Result<Vec<u8>> {
        self.run(arguments, &[], input)
    }

    fn run(&self, arguments: &[&str], blanked: &[&str], input: &str) -> Result<Vec<u8>> {
        self.runner
            .clone()
            .with_blank_settings(blanked)
            .run_blocking(arguments, input, &self.env)
    }
}
