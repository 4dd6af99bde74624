//! Hearing of work that nobody is following.

use crate::Alert;

table! {
    methods {
        "alert/take": TakeAlerts => Vec<Alert>,
    }
    subscriptions {
        "alert/subscribe", "alert/event", "alert/unsubscribe": SubscribeToAlerts => Vec<Alert>,
    }
}

wire_structs! {
    /// Reports, once, the alerts that no terminal has shown and that still hold. Those that need a
    /// person most come first.
    pub struct TakeAlerts {}

    /// Reports what `alert/take` would, and then new alerts, in groups. An alert that a subscriber
    /// has got is not kept for `alert/take`.
    pub struct SubscribeToAlerts {}
}
