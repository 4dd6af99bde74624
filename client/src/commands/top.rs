//! `wstack top`, which goes back and forth between the overview and a chat.

use wstack_protocol::methods::{GetSession, TurnOptions};
use wstack_protocol::{Error, Result};

use super::Context;
use super::turn_flags::TurnFlags;
use crate::chat::{self, Opening};
use crate::link::Link;
use crate::output;
use crate::signals::Interrupts;
use crate::top::{self, Overview, Top};
use crate::ui::Keyboard;

/// The width of the table that is printed when there is no terminal.
const PIPED_WIDTH: usize = 200;

pub(super) async fn run(cx: &Context) -> Result<()> {
    // Wherever `top` was started, a session stays in its own directory.
    let options = TurnOptions {
        cwd: None,
        ..TurnFlags::default().options(cx)?
    };
    let link = Link::new(&cx.home, cx.connect().await?);
    let overview = Overview::first(&link, cx.cwd()?).await?;
    if cx.json || !Keyboard::is_available() {
        return cx.report(&overview, |overview| {
            for row in top::table(&overview.rows, None, PIPED_WIDTH) {
                output::result(&row.text());
            }
        });
    }
    let mut top = Top::new(link.clone(), cx.env(), overview);
    loop {
        let chosen = top.run(Keyboard::take()?, Interrupts::catch()?).await;
        let chosen = chosen.map_err(|cause| Error::io("write to the terminal", cause))?;
        let Some(session_id) = chosen else {
            return Ok(());
        };
        if let Err(error) = attach(session_id, options.clone(), &link, cx).await {
            top.show_error(&error.message);
        }
    }
}

async fn attach(session_id: String, options: TurnOptions, link: &Link, cx: &Context) -> Result<()> {
    let get = GetSession {
        session_id,
        cwd: None,
    };
    let opening = Opening {
        session: Some(link.call(get).await?),
        options,
        ..Opening::default()
    };
    chat::open(&cx.home, link.clone(), opening).await
}
