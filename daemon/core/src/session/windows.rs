//! What a session has found out about its models' context windows.

use std::collections::HashMap;
use std::sync::Mutex;

use wstack_api::lock;

/// The context windows that servers have stated and refusals have shown, in tokens.
#[derive(Default)]
pub(crate) struct KnownWindows {
    learnt: Mutex<HashMap<Lesson, u64>>,
    /// By model, the window that its server last said it has.
    served: Mutex<HashMap<String, u64>>,
}

/// What a refusal was about. It holds only while config gives the same size as it did then.
#[derive(PartialEq, Eq, Hash)]
struct Lesson {
    model: String,
    configured: Option<u64>,
}

impl KnownWindows {
    /// Returns the smallest window that is known. A refusal overrules the size in config.
    pub fn smallest(&self, model: &str, configured: Option<u64>) -> Option<u64> {
        let lesson = Lesson {
            model: model.into(),
            configured,
        };
        let learnt = lock(&self.learnt).get(&lesson).copied();
        let served = lock(&self.served).get(model).copied();
        learnt.or(configured).into_iter().chain(served).min()
    }

    /// Notes the window that a refusal has shown.
    pub fn note_learnt(&self, model: &str, configured: Option<u64>, window: u64) {
        let lesson = Lesson {
            model: model.into(),
            configured,
        };
        lock(&self.learnt).insert(lesson, window);
    }

    /// Notes the window that a server has stated. If it has been given another size, what its
    /// refusals showed is forgotten.
    pub fn note_served(&self, model: &str, window: u64) {
        let before = lock(&self.served).insert(model.into(), window);
        if before != Some(window) {
            lock(&self.learnt).retain(|lesson, _| lesson.model != model);
        }
    }
}
