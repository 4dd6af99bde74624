//! Tells each observer of a call's stages.

use std::sync::Arc;

use wstack_api::{Context, Output, Result};

use super::call::Call;
use crate::observer::{CallObserver, ObservedCall};

/// The observers of one pipeline. Each method stands for that of [`CallObserver`].
pub(crate) struct Observers {
    all: Vec<Arc<dyn CallObserver>>,
    turn_id: Option<String>,
}

impl Observers {
    pub(super) fn new(all: Vec<Arc<dyn CallObserver>>, turn_id: Option<String>) -> Self {
        Self { all, turn_id }
    }

    pub(super) fn planned(&self, call: &Call<'_>) {
        for observer in &self.all {
            observer.planned(self.view(call));
        }
    }

    pub(super) async fn approved(&self, call: &Call<'_>) -> Result<()> {
        for observer in &self.all {
            observer.approved(self.view(call)).await?;
        }
        Ok(())
    }

    pub(super) async fn starting(&self, call: &Call<'_>) -> Result<()> {
        for observer in &self.all {
            observer.starting(self.view(call)).await?;
        }
        Ok(())
    }

    /// Returns the output with the observers' notes.
    pub(super) async fn applied(&self, call: &Call<'_>, mut output: Output) -> Output {
        for observer in &self.all {
            output = output.with_note(observer.applied(self.view(call)).await);
        }
        output
    }

    /// Goes in reverse, so that the first observer to see what a call did is also the last.
    pub(super) async fn reviewed(&self, call: &Call<'_>) {
        for observer in self.all.iter().rev() {
            observer.reviewed(self.view(call)).await;
        }
    }

    pub async fn turn_ended(&self, turn_id: &str, cx: &Context) {
        for observer in &self.all {
            observer.turn_ended(turn_id, cx).await;
        }
    }

    fn view<'a>(&'a self, call: &'a Call<'_>) -> ObservedCall<'a> {
        ObservedCall {
            turn_id: self.turn_id.as_deref(),
            id: call.id,
            effects: &call.effects,
            cx: &call.cx,
        }
    }
}
