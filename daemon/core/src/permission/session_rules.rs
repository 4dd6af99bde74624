//! The allow rules that hold for one session only.

use std::sync::{Arc, Mutex};

use wstack_api::lock;

use super::rule::Rule;

/// A live view of the rules that a session's journal allows. It does not hold the session in
/// memory.
#[derive(Clone, Default)]
pub struct SessionRules(Arc<Mutex<Vec<Rule>>>);

impl SessionRules {
    /// Returns the rules as they are at this moment.
    pub fn current(&self) -> Vec<Rule> {
        lock(&self.0).clone()
    }

    /// Takes in the rules of an event. One that cannot be read allows nothing.
    pub(crate) fn add(&self, texts: &[String]) {
        let rules = texts.iter().filter_map(|text| text.parse::<Rule>().ok());
        lock(&self.0).extend(rules);
    }
}
