//! Checks what comes back from the model, as it streams and then as a whole.

use std::sync::Mutex;

use serde_json::Value;
use wstack_api::protocol::digest;
use wstack_api::{Block, Context, Delta, Error, Provider, Reply, Request, Result, Stream, lock};

use super::detector::Kinds;
use super::valve::Valve;
use super::{EXEMPT, Mode, PromptFirewall, names};

impl PromptFirewall {
    /// Makes the call with a valve on its text and another on its reasoning.
    pub(super) async fn filter(
        &self,
        request: &Request,
        stream: Stream<'_>,
        next: &dyn Provider,
        cx: &Context,
    ) -> Result<Reply> {
        let valve = || {
            Mutex::new(Valve::new(
                &self.prefixes,
                &self.detector,
                self.mode == Mode::Block,
            ))
        };
        let (said, thought) = (valve(), valve());
        let filtered = |delta: Delta<'_>| match delta {
            Delta::Text(text) => stream(Delta::Text(&lock(&said).push(text))),
            Delta::Thinking(text) => stream(Delta::Thinking(&lock(&thought).push(text))),
            other => stream(other),
        };
        // After a failure, what is held may be the first half of a secret, and is dropped.
        let reply = self.check_reply(next.complete(request, &filtered).await?, cx)?;
        stream(Delta::Thinking(&lock(&thought).finish()));
        stream(Delta::Text(&lock(&said).finish()));
        Ok(reply)
    }

    pub(super) fn check_reply(&self, mut reply: Reply, cx: &Context) -> Result<Reply> {
        let (mut content, mut kinds, mut sealed) =
            (reply.content.clone(), Kinds::new(), Vec::new());
        // The answer is all text blocks joined, so a secret may lie across two of them.
        let mut answer = reply.text();
        self.detector.redact(&mut answer, &mut kinds);
        let mut answer = (!kinds.is_empty()).then_some(Some(answer));
        content.retain_mut(|block| match (block, &mut answer) {
            (Block::Text { text }, Some(answer)) => {
                answer.take().map(|clean| *text = clean).is_some()
            }
            _ => true,
        });
        for block in &mut content {
            let (mut text, mut found) = (sealed_text(block), Kinds::new());
            self.detector.redact(&mut text, &mut found);
            self.redact_block(block, &mut kinds);
            if !found.is_empty() {
                // The digest tells apart two blocks that differ only in what was hidden.
                text += &format!(
                    "\n[reasoning {}]",
                    &digest(format!("{block:?}").as_bytes())[..8]
                );
                sealed.push((
                    text.clone(),
                    std::mem::replace(
                        block,
                        Block::Thinking {
                            text,
                            signature: None,
                        },
                    ),
                ));
                kinds.append(&mut found);
            }
        }
        self.response_findings.add((!kinds.is_empty()).into());

        let mut memory = lock(&self.memory);
        match self.mode {
            Mode::Block if !kinds.is_empty() => {
                self.blocked.increment();
                return Err(Error::denied(format!(
                    "blocked by prompt-firewall: the reply holds {}",
                    names(&kinds)
                ))
                .hint(format!(
                    "the reply was dropped; continue the session with another prompt, or {EXEMPT}"
                )));
            }
            Mode::Redact => {
                memory.sealed.extend(sealed);
                reply.content = content;
            }
            _ => {}
        }
        self.report("reply", kinds, &mut memory.hidden, cx);
        Ok(reply)
    }
}

/// The readable part of reasoning that may not be changed. Encrypted parts could match a pattern by
/// chance.
fn sealed_text(block: &Block) -> String {
    fn readable(value: &Value) -> String {
        match value {
            Value::Array(items) => items.iter().map(readable).collect(),
            Value::Object(fields) => (fields.iter())
                .map(|(name, value)| match value {
                    Value::String(text) if name == "text" || name == "summary" => text.clone(),
                    other => readable(other),
                })
                .collect(),
            _ => String::new(),
        }
    }
    match block {
        Block::Thinking {
            text,
            signature: Some(_),
        } => text.clone(),
        Block::Opaque { data } => readable(data),
        _ => String::new(),
    }
}
