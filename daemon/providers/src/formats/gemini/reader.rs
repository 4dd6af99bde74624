//! Reads a reply from the chunks of the Gemini API.

use serde_json::{Value, json};
use wstack_api::{Block, Delta, Reply, Request, StopReason, Stream, ToolCall};

use crate::json::{count, items, text};
use crate::wire::reply::{TokenCounts, is_done_marker};
use crate::wire::thought_signature::FIELD as SIGNATURE;
use crate::wire::{Fault, Flow, Reader};

/// The endings of a `finishReason` that say that a filter has blocked the reply.
const FILTERS: &[&str] = &[
    "SAFETY",
    "RECITATION",
    "LANGUAGE",
    "BLOCKLIST",
    "PROHIBITED_CONTENT",
    "SPII",
];

/// A reply that is being read.
///
/// It reads a response to its end, because no event marks the end, and the last count may follow
/// the reason for stopping.
pub(super) struct ChunkReader<'a> {
    stream: Stream<'a>,
    /// The reply, whose content is only the thoughts until it is finished.
    reply: Reply,
    /// The text in one piece, so that a secret that spans chunks can be found.
    text: String,
    /// The signatures that came with text, each with its place in the text.
    marks: Vec<Block>,
    calls: Vec<Block>,
    has_stopped: bool,
}

impl<'a> ChunkReader<'a> {
    /// Starts an empty reply to `request`.
    pub fn new(request: &Request, stream: Stream<'a>) -> Self {
        Self {
            stream,
            reply: Reply::new(request, Vec::new()),
            text: String::new(),
            marks: Vec::new(),
            calls: Vec::new(),
            has_stopped: false,
        }
    }

    fn add_part(&mut self, part: &Value) {
        let signature = part[SIGNATURE]
            .as_str()
            .filter(|signature| !signature.is_empty());
        if let Some(function) = part.get("functionCall") {
            self.add_call(function, signature);
        } else if part["thought"] == true {
            self.add_thinking(text(&part["text"]), signature);
        } else {
            self.add_text(text(&part["text"]), signature);
        }
    }

    fn add_call(&mut self, function: &Value, signature: Option<&str>) {
        let input = match &function["args"] {
            Value::Null => json!({}),
            args => args.clone(),
        };
        let mut call = ToolCall::new(text(&function["id"]), text(&function["name"]), input);
        // The session gives an id to a call that has none, but only the model's own goes back.
        call.extra = Some(json!({ "id": function["id"], SIGNATURE: signature }));
        self.calls.push(Block::ToolCall(call));
    }

    fn add_thinking(&mut self, piece: &str, signature: Option<&str>) {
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
    }

    fn add_text(&mut self, piece: &str, signature: Option<&str>) {
        (self.stream)(Delta::Text(piece));
        let start = self.text.len();
        self.text += piece;
        if let Some(signature) = signature {
            let data = json!({ SIGNATURE: signature, "start": start, "end": self.text.len() });
            self.marks.push(Block::Opaque { data });
        }
    }

    /// Takes in token counts. Thoughts are counted apart, and billed as output.
    fn update_usage(&mut self, reported: &Value) {
        let Some(prompt) = reported["promptTokenCount"].as_u64() else {
            return;
        };
        let thoughts = count(&reported["thoughtsTokenCount"]);
        let counts = TokenCounts {
            prompt: prompt.saturating_add(count(&reported["toolUsePromptTokenCount"])),
            cache_read: count(&reported["cachedContentTokenCount"]),
            cache_write: 0,
            output: count(&reported["candidatesTokenCount"]).saturating_add(thoughts),
        };
        self.reply.usage = counts.usage();
        (self.stream)(Delta::Usage(self.reply.usage));
    }

    fn stop(&mut self, reason: StopReason) {
        self.has_stopped = true;
        self.reply.stop_reason = reason;
    }

    fn stop_as_blocked(&mut self, what: &str, reason: &str) {
        self.stop(StopReason::Refused);
        let warning = format!("Gemini blocked the {what}: {reason}");
        self.reply.warnings.push(warning);
    }
}

impl Reader for ChunkReader<'_> {
    fn read(&mut self, data: &str) -> Result<Flow, Fault> {
        if is_done_marker(data) {
            return Ok(Flow::Done);
        }
        let chunk: Value = serde_json::from_str(data)?;
        self.update_usage(&chunk["usageMetadata"]);
        if !chunk["error"].is_null() {
            return Err(Fault::reported(&chunk["error"], &chunk));
        }
        if let Some(reason) = chunk["promptFeedback"]["blockReason"].as_str() {
            self.stop_as_blocked("prompt", reason);
        }
        let candidate = &chunk["candidates"][0];
        for part in items(&candidate["content"]["parts"]) {
            self.add_part(part);
        }
        match text(&candidate["finishReason"]) {
            "" | "FINISH_REASON_UNSPECIFIED" => {}
            "STOP" => self.has_stopped = true,
            "MAX_TOKENS" => self.stop(StopReason::OutputLimit),
            reason if FILTERS.iter().any(|filter| reason.ends_with(filter)) => {
                self.stop_as_blocked("reply", reason);
            }
            // After a reason such as `MALFORMED_FUNCTION_CALL` the call is withheld, so all that
            // helps is another attempt.
            reason => return Err(Fault::ended_with(reason)),
        }
        Ok(Flow::More)
    }

    fn finish(self: Box<Self>, _flow: Flow) -> Option<Reply> {
        if !self.has_stopped {
            return None;
        }
        let mut reply = self.reply;
        if !self.text.is_empty() || !self.marks.is_empty() {
            reply.content.extend(self.marks);
            reply.content.push(Block::Text { text: self.text });
        }
        reply.content.extend(self.calls);
        Some(reply)
    }
}
