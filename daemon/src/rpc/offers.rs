//! What scripts and MCP servers offer is known only once they run, so listing it takes a session.

use std::path::Path;
use std::sync::Arc;

use wstack_api::{Instance, Occasion};
use wstack_protocol::Result;
use wstack_protocol::methods::Variables;

use super::Call;
use crate::sessions::selection;

impl Call {
    /// The project's scripts, servers and shell hooks, running in its standing session or in the
    /// calling agent's own.
    pub(super) async fn dynamic_plugins(
        &self,
        cwd: &Path,
        env: Option<Variables>,
        occasion: Occasion<'_>,
    ) -> Result<Vec<Arc<Instance>>> {
        let daemon = &self.daemon;
        let loaded = daemon.configs.load(&*daemon.projects.of(cwd)?)?;
        if !selection(daemon, &loaded)
            .iter()
            .any(|it| it.definition.is_dynamic())
        {
            return Ok(Vec::new());
        }
        // A server started without the user's variables would not be found, or lack its keys.
        let occasion = if env.is_none() && occasion == Occasion::Search {
            Occasion::Look
        } else {
            occasion
        };
        let (live, setup) = match &self.caller.agent {
            Some(own) => {
                match daemon
                    .sessions
                    .in_memory(own)
                    .and_then(|it| Some((it.inbox.running()?.setup.call, it)))
                {
                    Some((setup, live)) => (live, setup),
                    None => return Ok(Vec::new()),
                }
            }
            None => {
                let live = super::tools::standing_session(daemon, cwd).await?;
                let setup = live
                    .set_up_call(daemon, cwd.into(), env.unwrap_or_default(), None)
                    .await?;
                (live, setup)
            }
        };
        live.agent.wake_plugins(occasion, setup).await;
        Ok(live
            .agent
            .plugins()
            .iter()
            .filter(|it| it.is_dynamic())
            .cloned()
            .collect())
    }
}
