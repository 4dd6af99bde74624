//! Tells the program around the agent when files may change, so that it can keep a way back.

use wstack_api::{ContextBackend, Effects, Error, ErrorKind, Result, blocking};

use crate::turn::Turn;

/// Hears only of calls that may change files. The methods may block.
///
/// Unlike a hook, it runs after approval and also when a turn is cancelled or suspended.
pub trait ChangeLog: Send + Sync {
    /// The call is about to run. `turn_id` is empty outside a turn.
    ///
    /// An error of the kind `Denied` stops the call. Any other failure, here or below, is only a
    /// warning.
    fn before(&self, turn_id: &str, call_id: &str, effects: &Effects) -> Result<()>;

    /// The call has run. Said again once its after-hooks have, since they may format what it wrote.
    ///
    /// Returns what the person and the model should be told of the change, if anything.
    fn after(&self, call_id: &str) -> Result<Option<String>>;

    /// The turn has ended or is suspended.
    fn close(&self, turn_id: &str) -> Result<()>;
}

impl Turn {
    /// Fails if the call must not run, because what it would destroy could not be saved.
    pub async fn before_change(&self, call_id: &str, effects: &Effects) -> Result<()> {
        let Some(log) = self
            .setup
            .changes
            .clone()
            .filter(|_| effects.may_change_files())
        else {
            return Ok(());
        };
        let turn_id = self.id.clone();
        let call_id = call_id.to_owned();
        let effects = effects.clone();
        match blocking(move || log.before(&turn_id, &call_id, &effects)).await {
            Err(error) if error.kind == ErrorKind::Denied => return Err(error),
            Err(error) => self.warn_of_gap(&error),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Returns a note for the model, which the person has been shown too.
    pub async fn after_change(&self, call_id: &str, effects: &Effects) -> Option<String> {
        let log = self
            .setup
            .changes
            .clone()
            .filter(|_| effects.may_change_files())?;
        let call_id = call_id.to_owned();
        let logged = blocking(move || log.after(&call_id)).await;
        let note = logged.inspect_err(|error| self.warn_of_gap(error)).ok()??;
        self.warn(note.clone());
        Some(note)
    }

    pub async fn close_changes(&self) {
        let Some(log) = self.setup.changes.clone() else {
            return;
        };
        let turn_id = self.id.clone();
        if let Err(error) = blocking(move || log.close(&turn_id)).await {
            self.warn_of_gap(&error);
        }
    }

    fn warn_of_gap(&self, error: &Error) {
        self.warn(format!(
            "this turn cannot be fully undone: {}",
            error.message
        ));
    }
}
