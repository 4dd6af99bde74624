//! Has the host keep a copy of what programs must use and must not be able to destroy.

use wstack_api::Result;

/// Keeps the folders that stand in for [`Access::Copy`](crate::Access::Copy) places in step with
/// those places. It is asked before a program starts, once a second while any runs, and before a
/// program's end is reported.
pub trait Mirror: Send + Sync {
    /// Carries out what programs were right to change, and brings in what others have changed. May
    /// block. What could not be carried out stays in the copy, and is tried again.
    fn sync(&self) -> Result<()>;

    /// Returns a sentence for each change that it has refused since it was last asked.
    fn take_news(&self) -> Vec<String>;
}
