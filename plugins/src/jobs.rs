//! Plugins through which an agent schedules turns and watches files.

mod cron;
mod file_watcher;

use std::sync::Arc;

use wstack_api::{Access, Permission, PluginDefinition};

/// For a tool that changes no file, but starts something that outlasts the call.
const ASKS: Access = Access {
    permission: Permission::Confirm,
    mutating: false,
};

pub fn all() -> Vec<Arc<PluginDefinition>> {
    vec![
        PluginDefinition::of::<file_watcher::FileWatcher>(),
        PluginDefinition::of::<cron::Cron>(),
    ]
}
