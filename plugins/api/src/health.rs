//! A plugin's counters and problems, as `wstack plugins health` shows them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use wstack_protocol::PluginHealth;

use crate::lock;

/// A plugin's counters and problems, in one session or summed over a project.
#[derive(Debug, Default)]
pub struct Health {
    counters: Mutex<BTreeMap<String, Arc<AtomicU64>>>,
    /// By the part of the plugin that has them.
    problems: Mutex<BTreeMap<String, String>>,
    /// What a healthy plugin says of itself.
    remark: Mutex<Option<String>>,
    total: Option<Arc<Health>>,
}

impl Health {
    /// Returns health that also counts towards `total`.
    pub fn within(total: Arc<Self>) -> Self {
        Self {
            total: Some(total),
            ..Self::default()
        }
    }

    /// Returns the counter with this name, which starts at 0.
    pub fn counter(&self, name: &str) -> Counter {
        let mut counter = self
            .total
            .as_ref()
            .map_or_else(Counter::default, |total| total.counter(name));
        counter
            .0
            .push(lock(&self.counters).entry(name.into()).or_default().clone());
        counter
    }

    /// Marks `part` as broken until [`recovered`](Self::recovered) is called for it.
    pub fn failed(&self, part: &str, problem: &str) {
        lock(&self.problems).insert(part.into(), problem.into());
        if let Some(total) = &self.total {
            total.failed(part, problem);
        }
    }

    /// Marks `part` as working again.
    pub fn recovered(&self, part: &str) {
        lock(&self.problems).remove(part);
        if let Some(total) = &self.total {
            total.recovered(part);
        }
    }

    /// Marks `part` as broken or as recovered.
    pub fn note<T>(&self, part: &str, outcome: &crate::Result<T>) {
        match outcome {
            Ok(_) => self.recovered(part),
            Err(error) => self.failed(part, &error.message),
        }
    }

    /// Sets the words that stand in for "healthy" while there is no problem.
    pub fn remark(&self, remark: Option<&str>) {
        *lock(&self.remark) = remark.map(String::from);
        if let Some(total) = &self.total {
            total.remark(remark);
        }
    }

    /// Marks every part as working again.
    pub fn forget_problems(&self) {
        lock(&self.problems).clear();
    }

    /// Returns the present state, for the plugin with this name.
    pub fn report(&self, name: &str) -> PluginHealth {
        let problems: Vec<_> = lock(&self.problems)
            .iter()
            .map(|(part, what)| format!("{part}: {what}"))
            .collect();
        let message = if problems.is_empty() {
            let remark = lock(&self.remark).clone();
            remark.unwrap_or_else(|| "healthy".into())
        } else {
            problems.join("; ")
        };
        PluginHealth {
            name: name.into(),
            ok: problems.is_empty(),
            message,
            counters: lock(&self.counters)
                .iter()
                .map(|(name, count)| (name.clone(), count.load(Ordering::Relaxed)))
                .collect(),
        }
    }
}

/// A number that shows in `wstack plugins health` and in the plugin's status tool.
#[derive(Debug, Clone, Default)]
pub struct Counter(Vec<Arc<AtomicU64>>);

impl Counter {
    /// Adds 1.
    pub fn increment(&self) {
        self.add(1);
    }

    /// Adds an amount.
    pub fn add(&self, amount: u64) {
        for count in &self.0 {
            count.fetch_add(amount, Ordering::Relaxed);
        }
    }
}
