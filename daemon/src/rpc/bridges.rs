//! What editors and other programs' agents need.

use wstack_protocol::methods::{Done, Guest, JoinAsGuest, OfferSecrets, RespondWithBuffer};
use wstack_protocol::{Error, Result};

use super::{Call, Table, tools};
use crate::features::guests;

pub(super) fn register(table: &mut Table) {
    // Under a second name, an agent would be rid of its own limits.
    table
        .people(respond_with_buffer)
        .people(offer_secrets)
        .people(join);
}

async fn respond_with_buffer(Call { daemon, .. }: Call, params: RespondWithBuffer) -> Result<Done> {
    if !daemon
        .session(&params.session_id)
        .await?
        .agent
        .answer_for_buffer(&params.request_id, params.text)
    {
        return Err(Error::conflict(format!(
            "nothing waits for the buffer request `{}`",
            params.request_id
        ))
        .hint("it may have timed out"));
    }
    Ok(Done {})
}

async fn offer_secrets(Call { daemon, .. }: Call, params: OfferSecrets) -> Result<Done> {
    let live = daemon.session(&params.session_id).await?;
    let env = daemon
        .configs
        .load(&live.project)?
        .config
        .environment(params.env);
    daemon.secrets.offer(live.agent.id(), &env);
    Ok(Done {})
}

async fn join(Call { daemon, .. }: Call, params: JoinAsGuest) -> Result<Guest> {
    let project = daemon.projects.of(&params.cwd)?;
    let tools = tools::tools_in(&daemon, &project, guests::may_call)?;
    let session = guests::join(&daemon, project, params).await?;
    Ok(Guest {
        address: session.address(),
        session_id: session.id,
        tools,
    })
}
