//! A plugin's own question to a model, and the answer.

use std::time::Duration;

use wstack_api::{Context, Error, ModelChoice, Result};

/// For a hook that has work to finish even if the model hangs.
pub async fn ask_within(
    limit: Duration,
    model: &ModelChoice,
    system: &str,
    prompt: &str,
    cx: &Context,
) -> Result<String> {
    let reply = tokio::time::timeout(limit, cx.ask_chosen_model(model, system, prompt)).await;
    Ok(reply
        .map_err(|_| Error::unavailable(format!("no answer came within {limit:?}")))??
        .text())
}

/// Models often put their answer in a fence.
pub fn unfenced(answer: &str) -> &str {
    let inner = answer
        .split_once("```")
        .and_then(|(_, rest)| rest.split_once('\n')?.1.rsplit_once("```"));
    inner.map_or(answer, |(code, _)| code)
}
