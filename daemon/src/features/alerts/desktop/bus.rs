//! The freedesktop.org notification service, on a session's bus.

use std::collections::HashMap;

use wstack_protocol::{Error, Result};
use zbus::Variant;
use zbus::connection::Builder;

const SERVICE: &str = "org.freedesktop.Notifications";
const OBJECT: &str = "/org/freedesktop/Notifications";
/// The id of the notification to replace that stands for none.
const NEW: u32 = 0;
/// The time to show a notification for that leaves the choice to the desktop.
const USUAL_TIME: i32 = -1;

/// Shows a notification on the desktop whose bus has this address.
pub async fn notify(address: &str, title: &str, body: &str) -> Result<()> {
    // Other kinds of address start a program or leave the machine.
    let Some(address) = address.split(';').find(|part| part.starts_with("unix:")) else {
        return Err(Error::unavailable("the bus is not on a Unix socket"));
    };
    call(address, title, body).await.map_err(Error::failed)
}

async fn call(address: &str, title: &str, body: &str) -> zbus::Result<()> {
    let bus = Builder::address(address).build().await?;
    let asking = bus.call_method(Some(SERVICE), OBJECT, Some(SERVICE), "GetCapabilities", &());
    let capabilities: Vec<String> = asking.await?.body().deserialize()?;
    // A title is never markup, and a body is only where the desktop says so.
    let mut body = body.to_owned();
    if capabilities.iter().any(|name| name == "body-markup") {
        body = body.replace('&', "&amp;");
        body = body.replace('<', "&lt;").replace('>', "&gt;");
    }

    let icon = "";
    let actions = Vec::<&str>::new();
    let hints = HashMap::<&str, Variant<'_>>::new();
    let arguments = ("wstack", NEW, icon, title, body, actions, hints, USUAL_TIME);
    bus.call_method(Some(SERVICE), OBJECT, Some(SERVICE), "Notify", &arguments)
        .await?;
    Ok(())
}
