//! A set of texts that forgets its oldest ones.

use std::collections::VecDeque;

const CAPACITY: usize = 256;
/// A longer text is not kept.
pub const LONGEST: usize = 2 << 10;

#[derive(Default)]
pub struct Recent(VecDeque<String>);

impl Recent {
    pub fn contains(&self, text: &str) -> bool {
        self.0.iter().any(|kept| kept == text)
    }

    /// Adds a text, and returns the one that had to make room for it.
    pub fn insert(&mut self, text: &str) -> Option<String> {
        if text.len() > LONGEST || self.contains(text) {
            return None;
        }
        self.0.push_back(text.into());
        if self.0.len() > CAPACITY {
            self.0.pop_front()
        } else {
            None
        }
    }
}
