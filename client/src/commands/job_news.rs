//! Tells a person about jobs' runs that have failed since they last heard.

use std::io::IsTerminal;

use wstack_protocol::methods::GetJobNews;

use super::Context;
use crate::connection::Connection;
use crate::output;

/// Prints the news on a terminal. A script neither waits for it nor uses it up.
pub(super) async fn mention(connection: &Connection, cx: &Context) {
    if std::io::stderr().is_terminal() && !cx.json {
        // An older daemon has no news, and an agent's process is given none.
        let news = connection.call_promptly(GetJobNews {}).await;
        output::warnings(&news.unwrap_or_default());
    }
}
