use wstack_protocol::Result;
use wstack_protocol::methods::CancelTurn;

use super::Context;
use crate::follow::{Follower, Until};
use crate::output;
use crate::signals::Interrupts;
use crate::view::{Mode, View};

/// Returns once the turn has ended, so that a script can rely on its commands being gone.
pub(super) async fn run(reference: &str, cx: &Context) -> Result<()> {
    let (connection, session) = cx.session(reference).await?;
    let cancelled = connection
        .call(CancelTurn {
            session_id: session.id.clone(),
            turn_id: None,
        })
        .await?;
    if let Some(id) = cancelled
        .turn_ids
        .first()
        .filter(|_| session.status.is_active())
        .cloned()
    {
        let (session_id, view) = (session.id, View::new(Mode::Silent));
        let mut follower = Follower {
            home: &cx.home,
            connection,
            session_id,
            view,
            terminal: None,
            seq: 0,
            live_from: u64::MAX,
        };
        follower
            .follow(Until::Turn { id, cancels: false }, Interrupts::catch()?)
            .await?;
    }
    cx.report(&cancelled, |it| {
        output::note(if it.turn_ids.is_empty() {
            "Nothing was running."
        } else {
            "Cancelled."
        })
    })
}
