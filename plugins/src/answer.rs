//! Reading what a model answers to a plugin's own question.

/// Models often put their answer in a fence.
pub fn unfenced(answer: &str) -> &str {
    let inner = answer.split_once("```").and_then(|(_, rest)| rest.split_once('\n')?.1.rsplit_once("```"));
    inner.map_or(answer, |(code, _)| code)
}
