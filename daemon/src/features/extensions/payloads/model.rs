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
enum Said {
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

/// By id, since JavaScript does not return every number of an input as it came.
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

impl Said {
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
        .map(|it| Call {
            id: it.id.clone(),
            name: it.name.clone(),
            input: it.input.clone(),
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
        let messages: Vec<_> = messages.iter().filter_map(|it| Said::of(it)).collect();
        let tools: Vec<_> = tools.iter().map(|it| &it.name).collect();
        json!({ "provider": provider(model), "model": model, "system": system, "messages": messages, "tools": tools })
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
                .filter(|it| kept.contains(&it.name))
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

/// A message that is unchanged keeps its signed reasoning and its images.
fn rebuilt(wanted: Vec<Said>, original: &[Arc<Message>]) -> Result<Vec<Arc<Message>>, String> {
    const APART: &str =
        "`messages`: each tool call must be followed by its result, and no result stand alone";
    let known: HashMap<_, _> = original
        .iter()
        .filter_map(|it| Some((Said::of(it)?, it)))
        .collect();
    let (mut messages, mut unanswered) = (Vec::new(), Vec::new());
    for said in wanted {
        match &said {
            Said::Tool { tool_call_id, .. } => {
                unanswered.remove(
                    unanswered
                        .iter()
                        .position(|it| it == tool_call_id)
                        .ok_or(APART)?,
                );
            }
            _ if !unanswered.is_empty() => return Err(APART.into()),
            Said::Assistant { tool_calls, .. } => {
                unanswered.extend(tool_calls.iter().map(|it| it.id.clone()))
            }
            Said::User { .. } => {}
        }
        messages.push(match (known.get(&said), said) {
            (Some(&same), _) => same.clone(),
            (_, Said::User { content }) => Message::user(content).into(),
            (
                _,
                Said::Tool {
                    content,
                    tool_call_id,
                    is_error,
                },
            ) => Message::tool_result(tool_call_id, content, is_error).into(),
            (
                _,
                Said::Assistant {
                    content,
                    tool_calls,
                },
            ) => {
                let source = original.iter().find_map(|message| match &**message {
                    Message::Assistant { model, content, .. }
                        if calls(content).iter().any(|it| tool_calls.contains(it)) =>
                    {
                        Some((model.as_str(), &content[..]))
                    }
                    _ => None,
                });
                let (model, blocks) = source.unwrap_or_default();
                Message::assistant(model, reworded(blocks, content, &tool_calls)?).into()
            }
        });
    }
    if unanswered.is_empty() {
        Ok(messages)
    } else {
        Err(APART.into())
    }
}

fn reworded(blocks: &[Block], text: String, kept: &[Call]) -> Result<Vec<Block>, String> {
    if !kept.iter().all(|call| calls(blocks).contains(call)) {
        return Err("`toolCalls`: a call can be left out, but none can be added".into());
    }
    let reasoning = blocks
        .iter()
        .filter(|it| !matches!(it, Block::Text { .. } | Block::ToolCall(_)));
    let kept = blocks.iter().filter(|it| {
        it.as_call()
            .is_some_and(|call| kept.iter().any(|it| it.id == call.id))
    });
    Ok(reasoning
        .cloned()
        .chain((!text.is_empty()).then_some(Block::Text { text }))
        .chain(kept.cloned())
        .collect())
}

impl Shown for AfterModel {
    fn fields(&self) -> Value {
        let Reply {
            model,
            content,
            usage,
            ..
        } = &self.reply;
        let (text, calls) = (self.reply.text(), calls(content));
        json!({ "provider": provider(model), "model": model, "content": text, "toolCalls": calls, "usage": usage })
    }

    fn changed(&self, fields: &Fields) -> Result<Option<Self>, String> {
        let (text, kept) = (
            field(fields, "content")?,
            field::<Vec<Call>>(fields, "toolCalls")?,
        );
        if text.is_none() && kept.is_none() {
            return Ok(None);
        }
        let (blocks, mut changed) = (&self.reply.content, self.clone());
        changed.reply.content = reworded(
            blocks,
            text.unwrap_or_else(|| self.reply.text()),
            &kept.unwrap_or_else(|| calls(blocks)),
        )?;
        Ok(Some(changed))
    }

    fn into_change(self) -> Option<Reply> {
        Some(self.reply)
    }
}
