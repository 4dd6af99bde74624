//! Checks what goes to the model. Each message is scanned once.

use std::collections::HashMap;
use std::sync::Arc;

use wstack_api::{Block, Context, Error, Message, Request, Result, lock};

use super::detector::Kinds;
use super::{Checked, EXEMPT, Memory, Mode, PromptFirewall, names};

impl PromptFirewall {
    /// The request with its findings redacted.
    pub(super) fn check_request(&self, request: &Request, cx: &Context) -> Result<Request> {
        let (mut clean, mut all, mut new) = (request.clone(), Kinds::new(), Kinds::new());
        let Memory {
            system,
            messages,
            sealed,
            hidden,
        } = &mut *lock(&self.memory);
        let mut note = |kinds: &Kinds| {
            self.request_findings.add((!kinds.is_empty()).into());
            new.extend(kinds.iter().cloned());
        };

        system.take_if(|(text, _)| *text != request.system);
        let (_, checked) = system.get_or_insert_with(|| {
            let (mut text, mut kinds) = (request.system.to_string(), Kinds::new());
            self.detector.redact(&mut text, &mut kinds);
            note(&kinds);
            (
                request.system.clone(),
                Checked {
                    clean: (!kinds.is_empty()).then(|| text.into()),
                    kinds,
                },
            )
        });
        all.extend(checked.kinds.iter().cloned());
        clean.system = checked.clean.clone().unwrap_or(clean.system);

        messages.retain(|_, (message, _)| message.strong_count() > 0);
        for message in &mut clean.messages {
            let (_, checked) = messages
                .entry(Arc::as_ptr(message).addr())
                .or_insert_with(|| {
                    let checked = self.check_message(message, sealed);
                    note(&checked.kinds);
                    (Arc::downgrade(message), checked)
                });
            all.extend(checked.kinds.iter().cloned());
            checked
                .clean
                .iter()
                .for_each(|clean| *message = clean.clone());
        }

        if self.mode == Mode::Block && !all.is_empty() {
            self.blocked.increment();
            return Err(Error::denied(format!("blocked by prompt-firewall: the request holds {}", names(&all)))
                .hint(format!(
                    "it stays in this conversation: to go on, set `extensions.prompt-firewall.mode` to `redact` or {EXEMPT}; \
                     or remove it at its source and start a new session"
                )));
        }
        self.report("request", new, hidden, cx);
        Ok(clean)
    }

    fn check_message(
        &self,
        message: &Message,
        sealed: &HashMap<String, Block>,
    ) -> Checked<Message> {
        self.scanned_messages.increment();
        let (mut clean, mut kinds) = (message.clone(), Kinds::new());
        match &mut clean {
            Message::User { text, .. } | Message::ToolResult { content: text, .. } => {
                self.detector.redact(text, &mut kinds);
            }
            Message::Assistant { content, .. } => {
                for block in content {
                    match block {
                        Block::Thinking {
                            text,
                            signature: None,
                        } if sealed.contains_key(text) => {
                            *block = sealed[text].clone();
                        }
                        _ => self.redact_block(block, &mut kinds),
                    }
                }
            }
            _ => {}
        }
        Checked {
            kinds,
            clean: (clean != *message).then(|| Arc::new(clean)),
        }
    }
}
