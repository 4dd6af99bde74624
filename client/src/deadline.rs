//! Waiting for a moment that may not have been set.

use tokio::time::{Instant, sleep_until};

/// Returns at the deadline, or never if there is none.
pub async fn reached(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
