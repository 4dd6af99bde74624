//! Plugins that commit, version and describe the work.
