//! The methods that editors and other programs' agents need.

use wstack_protocol::methods::{Done, Guest, JoinAsGuest, OfferSecrets, RespondWithBuffer};
use wstack_protocol::{Error, Result};

use super::{Call, Table};
use crate::features::guests;

pub(super) fn register(table: &mut Table) {
    table.people(respond_with_buffer).people(offer_secrets);
    // Under a second name, an agent would be rid of its own limits.
    table.people(join);
}

async fn respond_with_buffer(Call { daemon, .. }: Call, params: RespondWithBuffer) -> Result<Done> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let id = params.request_id;
    if !session.agent.answer_for_buffer(&id, params.text) {
        let message = format!("nothing waits for the buffer request `{id}`");
        return Err(Error::conflict(message).hint("it may have timed out"));
    }
    Ok(Done {})
}

async fn offer_secrets(Call { daemon, .. }: Call, params: OfferSecrets) -> Result<Done> {
    let session = daemon.sessions.open(&params.session_id).await?;
    let config = daemon.configs.load(&session.project)?.config;
    let env = config.environment(params.env);
    daemon.setups.secrets.offer(session.id(), &env);
    Ok(Done {})
}

async fn join(Call { daemon, .. }: Call, params: JoinAsGuest) -> Result<Guest> {
    let project = daemon.projects.of(&params.cwd)?;
    let tools = daemon
        .plugins
        .first_party_tools(&project, guests::may_call)?;
    let session = guests::join(&daemon.sessions, project, params).await?;
    Ok(Guest {
        address: session.address(),
        session_id: session.id,
        tools,
    })
}
