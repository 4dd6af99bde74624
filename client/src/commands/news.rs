//! Tells a person what has happened since they last heard. A script neither waits for that nor uses
//! it up.

use std::io::IsTerminal;
use std::time::Duration;

use wstack_protocol::methods::{GetJobNews, TakeAlerts};
use wstack_protocol::{Alert, Result};

use super::Context;
use crate::connection::Connection;
use crate::output::{self, Stream, YELLOW};
use crate::{alerts, launch};

/// How long a command that has done its work waits for alerts. A frozen daemon must not hold it.
const PATIENCE: Duration = Duration::from_secs(5);

/// Prints the failures of jobs and the mail that waits, apart from the runs that have been shown.
pub(super) async fn mention(connection: &Connection, cx: &Context) {
    if is_for_person(cx) {
        let except = cx.shown();
        // An older daemon has no news, and an agent's process is given none.
        let news = connection.call_promptly(GetJobNews { except }).await;
        output::warnings(&news.unwrap_or_default());
    }
}

/// Prints the alerts about sessions that the command has not shown. This comes after the command,
/// so that it leaves out what the command has dealt with.
pub(super) async fn mention_alerts(cx: &Context) -> Result<()> {
    if !is_for_person(cx) || !cx.has_connected() {
        return Ok(());
    }
    let Ok(alerts) = tokio::time::timeout(PATIENCE, take_alerts(cx)).await else {
        return Ok(());
    };
    let mut alerts = alerts?;
    let shown = cx.shown();
    alerts.retain(|alert| !alert.session_id.iter().any(|id| shown.contains(id)));
    for line in alerts::lines(&alerts) {
        Stream::Err.line(YELLOW, line);
    }
    Ok(())
}

async fn take_alerts(cx: &Context) -> Result<Vec<Alert>> {
    let Some(connection) = launch::running(&cx.home).await? else {
        return Ok(Vec::new());
    };
    connection.initialize().await?;
    connection.call(TakeAlerts {}).await
}

fn is_for_person(cx: &Context) -> bool {
    std::io::stderr().is_terminal() && !cx.json
}
