use std::io::IsTerminal;

use wstack_protocol::methods::GetJobNews;

use super::Context;
use crate::connection::Connection;
use crate::output;

/// Tells a person about runs that have failed since they last heard. A script neither waits for
/// this nor uses it up.
pub(super) async fn mention(connection: &Connection, cx: &Context) {
    if std::io::stderr().is_terminal() && !cx.json {
        // An older daemon has no news, and an agent's process is given none.
        connection
            .call_promptly(GetJobNews {})
            .await
            .unwrap_or_default()
            .iter()
            .for_each(output::warning);
    }
}
