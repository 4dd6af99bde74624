//! The methods through which a terminal hears alerts. Hearing one uses it up, so they are only for
//! people.

use std::sync::Arc;

use jsonrpsee::{PendingSubscriptionSink, SubscriptionSink};
use tokio::sync::broadcast::error::RecvError;
use wstack_protocol::methods::{SubscribeToAlerts, TakeAlerts};
use wstack_protocol::{Alert, Result};

use super::follow::notify;
use super::{Call, Table};
use crate::daemon::Daemon;
use crate::features::alerts::Alerts;

pub(super) fn register(table: &mut Table) {
    table.people(take).guarded_subscription(subscribe, |_| true);
}

async fn take(Call { daemon, .. }: Call, _: TakeAlerts) -> Result<Vec<Alert>> {
    Ok(daemon.alerts.take().await)
}

async fn subscribe(daemon: Arc<Daemon>, _: SubscribeToAlerts, pending: PendingSubscriptionSink) {
    let Ok(sink) = pending.accept().await else {
        return;
    };
    tokio::select! {
        _ = forward(&daemon.alerts, &sink) => {}
        () = sink.closed() => {}
        () = daemon.stopped.cancelled() => {}
    }
}

async fn forward(alerts: &Alerts, sink: &SubscriptionSink) -> Result<()> {
    let mut live = alerts.subscribe();
    let mut earlier = alerts.take().await;
    if !earlier.is_empty() {
        notify(sink, &earlier).await?;
    }
    loop {
        let mut group = match live.recv().await {
            Ok(group) => group,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return Ok(()),
        };
        // The first group may hold alerts that were taken while they settled.
        group.retain(|alert| !earlier.contains(alert));
        earlier.clear();
        if !group.is_empty() {
            notify(sink, &group).await?;
        }
    }
}
