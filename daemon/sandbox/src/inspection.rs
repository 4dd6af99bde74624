//! Has the host undo what no layout can forbid, such as the settings of a new repository.

use std::path::PathBuf;

/// Knows the content of files that are the user's own, whoever has put them in place.
pub trait Provenance: Send + Sync {
    /// Whether each of these files or links, which have appeared at protected paths, has content
    /// that the user chose for its path. May block.
    fn are_users_own(&self, files: &[PathBuf]) -> bool;
}

/// Compares the files that programs can write with how they were when it was made.
pub trait Inspector: Send {
    /// Undoes what programs must not have done, and returns a sentence for each thing. May block.
    fn inspect(&mut self) -> Vec<String>;
}

/// An enclosure's inspector, which it has only while its programs run. What changes at any other
/// time is the user's own work.
#[derive(Default)]
pub(crate) struct Inspection {
    inspector: Option<Box<dyn Inspector>>,
    /// Whether programs run, but an approved change is being made from outside.
    is_paused: bool,
    news: Vec<String>,
}

impl Inspection {
    /// Makes sure that there is an inspector, before a program starts.
    pub fn begin(&mut self, make: impl FnOnce() -> Box<dyn Inspector>) {
        self.inspect();
        self.inspector.get_or_insert_with(make);
        self.is_paused = false;
    }

    /// Has the inspector look, if there is one.
    pub fn inspect(&mut self) {
        let Some(inspector) = &mut self.inspector else {
            return;
        };
        for sentence in inspector.inspect() {
            if !self.news.contains(&sentence) {
                tracing::warn!("{sentence}");
                self.news.push(sentence);
            }
        }
    }

    /// Inspects for the last time.
    pub fn end(&mut self) {
        self.inspect();
        self.inspector = None;
        self.is_paused = false;
    }

    /// Inspects, and then lets what changes until the next [`take_news`](Self::take_news) pass.
    pub fn pause(&mut self) {
        self.inspect();
        self.is_paused |= self.inspector.take().is_some();
    }

    /// Inspects, and returns what has been undone since the last call. `make` ends a pause.
    pub fn take_news(&mut self, make: impl FnOnce() -> Box<dyn Inspector>) -> Vec<String> {
        if self.is_paused {
            self.begin(make);
        } else {
            self.inspect();
        }
        std::mem::take(&mut self.news)
    }
}
