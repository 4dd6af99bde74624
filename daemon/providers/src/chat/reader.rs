//! From chunks to a reply.

use serde_json::{Value, json};
use wstack_api::{Block, Delta, Reply, Request, Result, StopReason, Stream, ToolCall, Usage};

use crate::http::{Endpoint, Flow};
use crate::wire::{self, count, items, text};

#[derive(Default)]
pub struct Reader {
    text: String,
    /// DeepSeek's `reasoning_content`, which it wants back.
    reasoning: String,
    /// OpenRouter's `reasoning_details`, which it wants back.
    details: Vec<Value>,
    calls: Vec<OpenCall>,
    usage: Usage,
    pub stop_reason: Option<StopReason>,
}

#[derive(Default)]
struct OpenCall {
    index: Option<u64>,
    call: ToolCall,
    arguments: String,
}

impl Reader {
    pub fn chunk(&mut self, data: &str, endpoint: &Endpoint, stream: Stream<'_>) -> Result<Flow> {
        if data.trim() == "[DONE]" {
            return Ok(Flow::Done);
        }
        let chunk = endpoint.parse(data)?;
        let (choice, error) = (&chunk["choices"][0], &chunk["error"]);
        // Moonshot and Groq have places of their own for it.
        let places = [&chunk["usage"], &choice["usage"], &chunk["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find_map(usage_of) {
            self.usage = usage;
            stream(Delta::Usage(usage));
        }
        let reason = text(&choice["finish_reason"]);
        if !error.is_null() {
            return Err(endpoint.failure(crate::refusal::status_within(error), &chunk));
        } else if matches!(
            reason,
            "error" | "network_error" | "insufficient_system_resource"
        ) {
            return Err(endpoint.failure(500, &format!("the reply ended with `{reason}`").into()));
        }
        let delta = &choice["delta"];
        let (mut said, thought) = (
            [text(&delta["content"]), text(&delta["refusal"])].concat(),
            text(&delta["reasoning_content"]),
        );
        // Mistral's reasoning models send a list of pieces.
        for piece in items(&delta["content"]) {
            items(&piece["thinking"])
                .iter()
                .for_each(|it| stream(Delta::Thinking(text(&it["text"]))));
            said += text(&piece["text"]);
        }
        stream(Delta::Thinking(if thought.is_empty() {
            text(&delta["reasoning"])
        } else {
            thought
        }));
        stream(Delta::Text(&said));
        self.text += &said;
        self.reasoning += thought;
        items(&delta["reasoning_details"])
            .iter()
            .for_each(|detail| self.grow_details(detail));
        items(&delta["tool_calls"])
            .iter()
            .for_each(|call| self.grow_call(call));
        self.stop_reason = match reason {
            "" => self.stop_reason,
            "length" | "model_length" | "model_context_window_exceeded" => {
                Some(StopReason::OutputLimit)
            }
            "content_filter" | "sensitive" => Some(StopReason::Refused),
            _ => Some(StopReason::Finished),
        };
        Ok(Flow::More)
    }

    /// Some servers leave out `index`, and some give every call the same one.
    fn grow_call(&mut self, delta: &Value) {
        let (index, id, name) = (
            delta["index"].as_u64(),
            text(&delta["id"]),
            text(&delta["function"]["name"]),
        );
        let position = self
            .calls
            .iter()
            .rposition(|open| index.is_none() || open.index == index)
            .filter(|at| {
                let open = &self.calls[*at];
                let repeats_id = !id.is_empty() && id == open.call.id;
                let is_new = !id.is_empty() && !open.call.id.is_empty() || index.is_none();
                name.is_empty() || open.call.name.is_empty() || repeats_id || !is_new
            });
        let position = position.unwrap_or_else(|| {
            self.calls.push(OpenCall {
                index,
                ..OpenCall::default()
            });
            self.calls.len() - 1
        });
        let open = &mut self.calls[position];
        for (field, value) in [(&mut open.call.id, id), (&mut open.call.name, name)] {
            if field.is_empty() {
                *field += value;
            }
        }
        match &delta["function"]["arguments"] {
            object @ Value::Object(_) => open.arguments = object.to_string(),
            piece => open.arguments += text(piece),
        }
        open.call.extra = open.call.extra.take().or(delta
            .get("extra_content")
            .filter(|it| !it.is_null())
            .cloned());
    }

    /// Pieces of one signed text arrive as separate details.
    fn grow_details(&mut self, detail: &Value) {
        let continued = |last: &&mut Value| {
            last["type"] == "reasoning.text"
                && last["type"] == detail["type"]
                && last["index"] == detail["index"]
        };
        let Some(last) = self.details.last_mut().filter(continued) else {
            return self.details.push(detail.clone());
        };
        for field in ["text", "signature"]
            .into_iter()
            .filter(|field| !text(&detail[field]).is_empty())
        {
            match &mut last[field] {
                Value::String(so_far) => *so_far += text(&detail[field]),
                missing => *missing = detail[field].clone(),
            }
        }
    }

    pub fn finish(self, request: &Request) -> Reply {
        let mut content = Vec::new();
        content.extend((!self.reasoning.is_empty()).then_some(Block::Thinking {
            text: self.reasoning,
            signature: None,
        }));
        content.extend((!self.details.is_empty()).then(|| Block::Opaque {
            data: json!({ "reasoning_details": self.details }),
        }));
        content.extend((!self.text.is_empty()).then_some(Block::Text { text: self.text }));
        content.extend(self.calls.into_iter().map(
            |OpenCall {
                 mut call,
                 arguments,
                 ..
             }| {
                call.input = wire::parse_input(arguments);
                Block::ToolCall(call)
            },
        ));
        let mut reply = Reply::new(request, content);
        (reply.stop_reason, reply.usage) = (self.stop_reason.unwrap_or_default(), self.usage);
        reply
    }
}

fn usage_of(reported: &Value) -> Option<Usage> {
    let (prompt, details) = (
        reported["prompt_tokens"].as_u64()?,
        &reported["prompt_tokens_details"],
    );
    let cached = [
        &details["cached_tokens"],
        &reported["prompt_cache_hit_tokens"],
        &reported["cached_tokens"],
    ];
    // xAI and Google count reasoning in the total only.
    let output = count(&reported["completion_tokens"])
        .max(count(&reported["total_tokens"]).saturating_sub(prompt));
    Some(wire::usage(
        prompt,
        cached.map(count).into_iter().max()?,
        count(&details["cache_write_tokens"]),
        output,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::trial;

    #[test]
    fn a_cut_stream_is_an_error_and_a_damaged_one_costs_what_it_streamed() {
        let events = r#"{"choices":[{"delta":{"content":"é","reasoning_details":[{"type":"reasoning.text","text":"a"}]}}]}
            {"choices":[{"delta":{"content":"!","reasoning_details":[{"type":"reasoning.text","signature":"s"}]}}]}
            {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"c","function":{"name":"ls","arguments":"{\"a"}}]}}]}
            {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"\":1}"}}]}}]}
            {"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":5,"cached_tokens":2,"total_tokens":8}}"#;
        trial::check(events, |endpoint, events, stream| {
            let mut reader = Reader::default();
            trial::feed(events, |data| reader.chunk(data, endpoint, stream))?;
            reader
                .stop_reason
                .map(|_| reader.finish(&Request::default()))
                .ok_or_else(|| endpoint.cut_off())
        });
    }
}
