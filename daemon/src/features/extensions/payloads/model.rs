//! Requests and replies. A hook can reword and leave out, but cannot put a tool call in the model's
//! mouth.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wstack_api::hooks::{AfterModel, BeforeModel};
use wstack_api::{Block, Message, Reply, Request};

use super::{Fields, Shown, field};

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(
    tag = "role",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
/// A message as a hook sees it and returns it.
enum ShownMessage {
    User {
        content: String,
    },
    Assistant {
        content: String,
        #[serde(default)]
        tool_calls: Vec<Call>,
    },
    Tool {
        content: String,
        tool_call_id: String,
        #[serde(default)]
        is_error: bool,
    },
}

#[derive(Eq, Serialize, Deserialize)]
struct Call {
    id: String,
    name: String,
    input: Value,
}

/// Calls are compared by id, since JavaScript does not return every number of an input as it came.
impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl std::hash::Hash for Call {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl ShownMessage {
    fn of(message: &Message) -> Option<Self> {
        Some(match message {
            Message::User { text, .. } => Self::User {
                content: text.clone(),
            },
            Message::Assistant { content, .. } => Self::Assistant {
                content: Block::text_of(content),
                tool_calls: calls(content),
            },
            Message::ToolResult {
                call_id,
                content,
                is_error,
                ..
            } => Self::Tool {
                content: content.clone(),
                tool_call_id: call_id.clone(),
                is_error: *is_error,
            },
            _ => return None,
        })
    }
}

fn calls(content: &[Block]) -> Vec<Call> {
    let calls = content.iter().filter_map(Block::as_call);
    calls
        .map(|call| Call {
            id: call.id.clone(),
            name: call.name.clone(),
            input: call.input.clone(),
        })
        .collect()
}

fn provider(model: &str) -> &str {
    model.split('/').next().unwrap_or_default()
}

impl Shown for BeforeModel {
    fn fields(&self) -> Value {
        let Request {
            model,
            system,
            tools,
            messages,
            ..
        } = &self.request;
        let messages: Vec<_> = messages
            .iter()
            .filter_map(|message| ShownMessage::of(message))
            .collect();
        let tools: Vec<_> = tools.iter().map(|tool| &tool.name).collect();
        json!({
            "provider": provider(model),
            "model": model,
            "system": system,
            "messages": messages,
            "tools": tools,
        })
    }

    fn changed(&self, fields: &Fields) -> Result<Option<Self>, String> {
        if !["model", "system", "tools", "messages"]
            .iter()
            .any(|key| fields.contains_key(*key))
        {
            return Ok(None);
        }
        let mut changed = self.clone();
        let request = &mut changed.request;
        if let Some(model) = field(fields, "model")? {
            request.model = model;
        }
        if let Some(system) = field(fields, "system")? {
            request.system = system;
        }
        if let Some(kept) = field::<Vec<String>>(fields, "tools")? {
            request.tools = request
                .tools
                .iter()
                .filter(|tool| kept.contains(&tool.name))
                .cloned()
                .collect();
        }
        if let Some(messages) = field(fields, "messages")? {
            request.messages = rebuilt(messages, &request.messages)?;
        }
        Ok(Some(changed))
    }

    fn into_change(self) -> Option<Request> {
        Some(self.request)
    }
}

/// Builds the messages that a hook wants. One that is unchanged keeps its signed reasoning and its
/// images.
fn rebuilt(
    wanted: Vec<ShownMessage>,
    original: &[Arc<Message>],
) -> Result<Vec<Arc<Message>>, String> {
    const APART: &str =
        "`messages`: each tool call must be followed by its result, and no result stand alone";
    let known: HashMap<_, _> = original
        .iter()
        .filter_map(|message| Some((ShownMessage::of(message)?, message)))
        .collect();
    let mut messages = Vec::new();
    let mut unanswered = Vec::new();
    for shown in wanted {
        match &shown {
            ShownMessage::Tool { tool_call_id, .. } => {
                let position = unanswered.iter().position(|id| id == tool_call_id);
                unanswered.remove(position.ok_or(APART)?);
            }
            _ if !unanswered.is_empty() => return Err(APART.into()),
            ShownMessage::Assistant { tool_calls, .. } => {
                unanswered.extend(tool_calls.iter().map(|call| call.id.clone()));
            }
            ShownMessage::User { .. } => {}
        }
        match known.get(&shown) {
            Some(&same) => messages.push(same.clone()),
            None => messages.push(new_message(shown, original)?.into()),
        }
    }
    if !unanswered.is_empty() {
        return Err(APART.into());
    }
    Ok(messages)
}

/// Builds a message that a hook has changed or added. Its tool calls come from `original`.
fn new_message(shown: ShownMessage, original: &[Arc<Message>]) -> Result<Message, String> {
    match shown {
        ShownMessage::User { content } => Ok(Message::user(content)),
        ShownMessage::Tool {
            content,
            tool_call_id,
            is_error,
        } => Ok(Message::tool_result(tool_call_id, content, is_error)),
        ShownMessage::Assistant {
            content,
            tool_calls,
        } => {
            let source = original.iter().find_map(|message| match &**message {
                Message::Assistant { model, content, .. }
                    if calls(content).iter().any(|call| tool_calls.contains(call)) =>
                {
                    Some((model.as_str(), &content[..]))
                }
                _ => None,
            });
            let (model, blocks) = source.unwrap_or_default();
            Ok(Message::assistant(
                model,
                reworded(blocks, content, &tool_calls)?,
            ))
        }
    }
}

/// Returns an answer's reasoning, then `text`, then those of its calls that are `kept`.
fn reworded(blocks: &[Block], text: String, kept: &[Call]) -> Result<Vec<Block>, String> {
    if !kept.iter().all(|call| calls(blocks).contains(call)) {
        return Err("`toolCalls`: a call can be left out, but none can be added".into());
    }
    let mut reworded = blocks.to_vec();
    reworded.retain(|block| !matches!(block, Block::Text { .. } | Block::ToolCall(_)));
    if !text.is_empty() {
        reworded.push(Block::Text { text });
    }
    for block in blocks {
        if let Some(call) = block.as_call()
            && kept.iter().any(|wanted| wanted.id == call.id)
        {
            reworded.push(block.clone());
        }
    }
    Ok(reworded)
}

impl Shown for AfterModel {
    fn fields(&self) -> Value {
        let Reply {
            model,
            content,
            usage,
            ..
        } = &self.reply;
        json!({
            "provider": provider(model),
            "model": model,
            "content": self.reply.text(),
            "toolCalls": calls(content),
            "usage": usage,
        })
    }

    fn changed(&self, fields: &Fields) -> Result<Option<Self>, String> {
        let text = field(fields, "content")?;
        let kept = field::<Vec<Call>>(fields, "toolCalls")?;
        if text.is_none() && kept.is_none() {
            return Ok(None);
        }
        let blocks = &self.reply.content;
        let text = text.unwrap_or_else(|| self.reply.text());
        let kept = kept.unwrap_or_else(|| calls(blocks));
        let mut changed = self.clone();
        changed.reply.content = reworded(blocks, text, &kept)?;
        Ok(Some(changed))
    }

    fn into_change(self) -> Option<Reply> {
        Some(self.reply)
    }
}
