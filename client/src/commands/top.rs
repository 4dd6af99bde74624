use wstack_protocol::methods::GetSession;
use wstack_protocol::{Error, Result};

use super::Context;
use super::turn_flags::TurnFlags;
use crate::chat::{self, Opening};
use crate::link::Link;
use crate::output;
use crate::signals::Interrupts;
use crate::top::{self, Overview, Top};
use crate::ui::Keyboard;

pub(super) async fn run(cx: &Context) -> Result<()> {
    let (options, cwd) = (TurnFlags::default().options(cx)?, cx.cwd()?);
    let link = Link::new(&cx.home, cx.connect().await?);
    let overview = Overview::default().renewed(&link, cwd.clone()).await?;
    if cx.json || !Keyboard::is_there() {
        return cx.report(&overview, |overview| {
            top::table(&overview.sessions, None, 200)
                .iter()
                .for_each(|row| output::result(&row.text()));
        });
    }
    let mut top = Top::new(link.clone(), cwd, overview);
    loop {
        let chosen = top.run(Keyboard::take()?, Interrupts::catch()?).await;
        let Some(session_id) = chosen.map_err(|cause| Error::io("write to the terminal", cause))?
        else {
            return Ok(());
        };
        let attaching = async {
            let session = Some(
                link.call(GetSession {
                    session_id,
                    cwd: None,
                })
                .await?,
            );
            // Wherever `top` was started, the session stays in its own directory.
            let options = wstack_protocol::methods::TurnOptions {
                cwd: None,
                ..options.clone()
            };
            chat::open(
                &cx.home,
                link.clone(),
                Opening {
                    session,
                    options,
                    ..Opening::default()
                },
            )
            .await
        };
        attaching
            .await
            .unwrap_or_else(|error| top.complain(&error.message));
    }
}
