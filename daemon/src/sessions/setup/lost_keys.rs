//! Finds out whether work has lost a secret variable that its model needs.

use wstack_protocol::Result;
use wstack_protocol::methods::{Pause, Variables};

use super::SetupBuilder;
use crate::base::project::Project;

/// Work whose secret variables an earlier daemon may have taken with it.
pub struct EarlierWork<'a> {
    /// The project that it is in.
    pub project: &'a Project,
    /// Its model's full name.
    pub model: Option<&'a str>,
    /// The variables that it has now.
    pub variables: Variables,
    /// The names of the secret variables that it began with.
    pub secret_names: &'a [String],
}

impl SetupBuilder {
    /// Returns the pause for work that had a variable which its model needs, and has lost it.
    ///
    /// Choosing the model does not show that, since a provider at an address of the user's own may
    /// need no key.
    pub async fn missing_key(&self, work: EarlierWork<'_>) -> Result<Option<Pause>> {
        let config = self.configs.load(work.project)?.config;
        let sent = config.environment(work.variables);
        let mut problems = Vec::new();
        let env = self.keys.complete(sent, &mut problems).await?;
        let model = work.model.unwrap_or_default();
        let switchboard = self.models.switchboard(&config, &env);
        let Some(variable) = switchboard.missing_variable(model, work.secret_names) else {
            return Ok(None);
        };
        let why = match problems.iter().find(|problem| problem.contains(variable)) {
            Some(problem) => problem,
            None => "it was lost when the daemon stopped",
        };
        let provider = model.split('/').next().unwrap_or_default();
        let is_usual_key = wstack_providers::key_variable(provider) == variable;
        let stored_as = if is_usual_key { provider } else { variable };
        Ok(Some(Pause {
            message: format!("waiting for {variable}: {why}"),
            hint: Some(format!(
                "run `wstack resume` in a terminal that has it, or store it with `wstack auth set \
                 {stored_as}`"
            )),
            until: None,
        }))
    }
}
