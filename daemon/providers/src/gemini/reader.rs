//! From chunks to a reply.

use serde_json::{Value, json};
use wstack_api::{Block, Delta, Reply, Request, Result, StopReason, Stream, ToolCall};

use super::SIGNATURE;
use crate::http::{Endpoint, Flow};
use crate::refusal::status_within;
use crate::wire::{self, count, items, text};

const BLOCKS: &[&str] = &[
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
];

pub struct Reader<'a> {
    endpoint: &'a Endpoint,
    stream: Stream<'a>,
    /// Its content is the thoughts, until the end.
    reply: Reply,
    /// In one piece, so that a secret that spans chunks can be found.
    text: String,
    /// The signatures that came with text, and where in it.
    marks: Vec<Block>,
    calls: Vec<Block>,
    has_ended: bool,
}

impl<'a> Reader<'a> {
    pub fn new(endpoint: &'a Endpoint, request: &Request, stream: Stream<'a>) -> Self {
        let reply = Reply::new(request, Vec::new());
        Self {
            endpoint,
            stream,
            reply,
            text: String::new(),
            marks: Vec::new(),
            calls: Vec::new(),
            has_ended: false,
        }
    }

    pub fn chunk(&mut self, data: &str) -> Result<Flow> {
        if data.trim() == "[DONE]" {
            return Ok(Flow::Done);
        }
        let chunk = self.endpoint.parse(data)?;
        self.count(&chunk["usageMetadata"]);
        if let Some(error) = chunk.get("error").filter(|error| !error.is_null()) {
            return Err(self.endpoint.failure(status_within(error), &chunk));
        }
        if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
            self.refuse("prompt", reason);
        }
        let candidate = &chunk["candidates"][0];
        items(&candidate["content"]["parts"])
            .iter()
            .for_each(|part| self.grow(part));
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => self.has_ended = true,
            "MAX_TOKENS" => {
                (self.has_ended, self.reply.stop_reason) = (true, StopReason::OutputLimit)
            }
            reason if BLOCKS.iter().any(|block| reason.ends_with(block)) => {
                self.refuse("reply", reason)
            }
            // Such as `MALFORMED_FUNCTION_CALL`. The call is withheld, so all that helps is another
            // attempt.
            reason => {
                return Err(self
                    .endpoint
                    .failure(500, &format!("the reply ended with `{reason}`").into()));
            }
        }
        Ok(Flow::More)
    }

    fn grow(&mut self, part: &Value) {
        let (piece, signature) = (
            text(&part["text"]),
            part[SIGNATURE].as_str().filter(|it| !it.is_empty()),
        );
        if let Some(function) = part.get("functionCall") {
            let input = match &function["args"] {
                Value::Null => json!({}),
                args => args.clone(),
            };
            let mut call = ToolCall::new(text(&function["id"]), text(&function["name"]), input);
            // The session gives an id to a call that has none, but only the model's own goes back.
            call.extra = Some(json!({ "id": function["id"], SIGNATURE: signature }));
            self.calls.push(Block::ToolCall(call));
        } else if part["thought"] == true {
            (self.stream)(Delta::Thinking(piece));
            match self.reply.content.last_mut() {
                Some(Block::Thinking {
                    text,
                    signature: None,
                }) if signature.is_none() => *text += piece,
                _ => self.reply.content.push(Block::Thinking {
                    text: piece.into(),
                    signature: signature.map(String::from),
                }),
            }
        } else {
            (self.stream)(Delta::Text(piece));
            let (start, end) = (self.text.len(), self.text.len() + piece.len());
            self.text += piece;
            self.marks.extend(signature.map(|it| Block::Opaque {
                data: json!({ SIGNATURE: it, "start": start, "end": end }),
            }));
        }
    }

    /// Thoughts are counted apart, and billed as output.
    fn count(&mut self, reported: &Value) {
        let Some(prompt) = reported["promptTokenCount"].as_u64() else {
            return;
        };
        let prompt = prompt.saturating_add(count(&reported["toolUsePromptTokenCount"]));
        let output = count(&reported["candidatesTokenCount"])
            .saturating_add(count(&reported["thoughtsTokenCount"]));
        self.reply.usage = wire::usage(
            prompt,
            count(&reported["cachedContentTokenCount"]),
            0,
            output,
        );
        (self.stream)(Delta::Usage(self.reply.usage));
    }

    fn refuse(&mut self, what: &str, reason: &str) {
        (self.has_ended, self.reply.stop_reason) = (true, StopReason::Refused);
        self.reply
            .warnings
            .push(format!("Gemini blocked the {what}: {reason}"));
    }

    pub fn finish(mut self) -> Result<Reply> {
        if !self.has_ended {
            return Err(self.endpoint.cut_off());
        }
        let text = (!self.text.is_empty() || !self.marks.is_empty())
            .then_some(Block::Text { text: self.text });
        self.reply
            .content
            .extend(self.marks.into_iter().chain(text).chain(self.calls));
        Ok(self.reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"candidates":[{"content":{"parts":[{"text":"a","thought":true},{"text":"é"}]}}]}
            {"candidates":[{"content":{"parts":[{"text":"!","thoughtSignature":"s"}]}}]}
            {"candidates":[{"content":{"parts":[{"functionCall":{"name":"ls","args":{"a":1}}}]}}]}
            {"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":5,"thoughtsTokenCount":2}}"#;
        trial::check(events, |endpoint, events, stream| {
            let mut reader = Reader::new(endpoint, &Request::default(), stream);
            trial::feed(events, |data| reader.chunk(data))?;
            reader.finish()
        });
    }
}
