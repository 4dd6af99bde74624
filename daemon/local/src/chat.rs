//! Conversations and tool calls in the form that SmolLM2 was trained on.

use serde_json::{Value, json};
use wstack_protocol::starter::{Question, Turn};
use wstack_protocol::{Block, ToolCall};

pub const MARKS: [&str; 2] = ["<|im_start|>", "<|im_end|>"];
const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

pub struct Message {
    pub role: &'static str,
    pub text: String,
}

pub fn messages(question: &Question) -> Vec<Message> {
    let mut system = question.system.clone();
    if !question.tools.is_empty() {
        let tools = Value::from_iter(
            question
                .tools
                .iter()
                .map(|it| json!({ "type": "function", "function": it })),
        );
        let example = json!([{ "name": "tool_name", "arguments": { "input_name": "value" } }]);
        system += &format!(
            "\n\nThese are your tools:\n<tools>{}</tools>\n\nTo use one, write this and nothing else:\n{OPEN}{}{CLOSE}",
            spaced(&tools),
            spaced(&example),
        );
    }
    let mut messages = vec![Message {
        role: "system",
        text: system,
    }];
    for turn in &question.turns {
        let (role, text) = match turn {
            Turn::User(text) => ("user", text.clone()),
            Turn::Assistant(blocks) => ("assistant", written(blocks)),
            Turn::Result {
                text,
                is_error: false,
            } => (
                "user",
                format!("The tool's result:\n{text}\nTell me the outcome in one sentence."),
            ),
            Turn::Result {
                text,
                is_error: true,
            } => ("user", format!("The tool failed:\n{text}")),
        };
        match messages.last_mut().filter(|it| it.role == role) {
            Some(last) => last.text += &format!("\n\n{text}"),
            None => messages.push(Message { role, text }),
        }
    }
    messages
}

/// A reply as the model would have written it, so that the cache still holds it.
fn written(blocks: &[Block]) -> String {
    let calls = blocks
        .iter()
        .filter_map(Block::as_call)
        .map(|it| json!({ "name": it.name, "arguments": it.input }));
    let calls = Some(Value::from_iter(calls)).filter(|it| it.get(0).is_some());
    Block::text_of(blocks)
        + &calls
            .map(|it| format!("{OPEN}{}{CLOSE}", spaced(&it)))
            .unwrap_or_default()
}

/// JSON as Python writes it, which is what the model has seen.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spaced)).join(", ")),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(name, it)| format!("{}: {}", json!(name), spaced(it)));
            format!("{{{}}}", Vec::from_iter(fields).join(", "))
        }
        other => other.to_string(),
    }
}

/// The start of a reply that is surely meant for the person.
pub fn spoken(reply: &str) -> &str {
    let may_open = |at: &usize| reply[*at..].starts_with(OPEN) || OPEN.starts_with(&reply[*at..]);
    let end = reply
        .match_indices('<')
        .map(|it| it.0)
        .find(may_open)
        .unwrap_or(reply.len());
    // The last character may lack bytes that the next token brings.
    reply[..end].trim_end_matches('\u{fffd}')
}

pub fn is_complete(reply: &str) -> bool {
    reply.trim_end().ends_with(CLOSE)
}

/// A call that cannot be read stays text, so that the person sees what was tried.
pub fn blocks(reply: &str, question: &Question) -> Vec<Block> {
    let calls = |rest: &str| {
        let calls = match serde_json::Deserializer::from_str(rest)
            .into_iter()
            .next()?
            .ok()?
        {
            Value::Array(calls) => calls,
            call => vec![call],
        };
        let call = |(at, call): (usize, &Value)| {
            let (id, input) = (
                format!("call_{}_{at}", question.turns.len()),
                call.get("arguments").cloned(),
            );
            Some(Block::ToolCall(ToolCall::new(
                id,
                call["name"].as_str()?,
                input.unwrap_or(json!({})),
            )))
        };
        calls
            .iter()
            .enumerate()
            .map(call)
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())
    };
    let parts = reply
        .split_once(OPEN)
        .filter(|_| !question.tools.is_empty());
    let (text, calls) = parts
        .and_then(|(text, rest)| Some((text, calls(rest)?)))
        .unwrap_or((reply, Vec::new()));
    (!text.trim().is_empty())
        .then(|| Block::Text { text: text.into() })
        .into_iter()
        .chain(calls)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{cuts, each_mutant, nested};

    const REPLY: &str = r#"É <b> <tool_call>[{"name":"ls","arguments":{"a":[1,"é"]}}]</tool_call>"#;

    fn read(reply: &str) -> Vec<Block> {
        let (system, turns) = Default::default();
        blocks(
            reply,
            &Question {
                system,
                tools: vec![json!({})],
                turns,
                max_output_tokens: None,
            },
        )
    }

    #[test]
    fn what_was_spoken_stays_and_a_reply_reads_the_same_when_it_is_written_again() {
        each_mutant(&[REPLY], |reply| {
            assert!(cuts(reply).all(|start| spoken(reply).starts_with(spoken(start))));
            let found = read(reply);
            assert!(
                Block::text_of(&found)
                    .trim_start()
                    .starts_with(spoken(reply).trim())
            );
            assert_eq!(read(&written(&found)), found);
        });
    }

    #[test]
    fn a_call_that_is_cut_or_nested_too_deeply_stays_text() {
        let deep = REPLY.replace('1', &nested("[", "", "]"));
        for reply in cuts(REPLY.trim_end_matches(CLOSE)).skip(1).chain([&*deep]) {
            assert_eq!(read(reply), [Block::Text { text: reply.into() }]);
        }
    }
}
