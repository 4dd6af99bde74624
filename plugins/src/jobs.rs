//! Plugins through which an agent schedules turns and watches files.

// The plugins, in the order in which their hooks run.
pub mod file_watcher;
pub mod cron;

use wstack_api::{Access, Permission};

/// For a tool that changes no file, but starts something that outlasts the call.
const ASKS: Access = Access {
    permission: Permission::Confirm,
    mutating: false,
};
