use std::sync::Arc;

use serde_json::Value;
use wstack_protocol::Image;

use crate::{Block, BoxFuture, Result, StopReason, ToolSpec, Usage};

/// Something that answers model requests: a wire format, or a wrapper around one.
pub trait Provider: Send + Sync {
    /// Makes one attempt, passing text to `stream` as it arrives. Dropping the future cancels it.
    ///
    /// An error of kind [`Unavailable`](crate::ErrorKind::Unavailable) is retried.
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        stream: Stream<'a>,
    ) -> BoxFuture<'a, Result<Reply>>;

    /// How a request for this `provider/model` would be sent.
    fn route(&self, model: &str) -> Route {
        Route::new(model.split('/').next().unwrap_or_default())
    }

    /// How many tokens a request and its reply may have together, if the server decides that and
    /// says so.
    ///
    /// It is asked before every step, so it must be quick once it knows. The first time it may load
    /// the model.
    fn context_tokens<'a>(&'a self, _model: &'a str) -> BoxFuture<'a, Option<u64>> {
        Box::pin(std::future::ready(None))
    }
}

/// What shapes a call beside its [`Request`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Route {
    /// The same for all calls that share a rate limit: one key at one address. It reveals neither.
    pub account: String,
    /// The provider's settings that may change a reply, such as the reasoning effort.
    pub settings: Value,
    /// `None` if the provider's default holds.
    pub temperature: Option<f64>,
}

impl Route {
    pub fn new(account: impl Into<String>) -> Self {
        Self {
            account: account.into(),
            ..Self::default()
        }
    }
}

pub type Stream<'a> = &'a (dyn Fn(Delta<'_>) + Send + Sync);

#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Delta<'a> {
    Text(&'a str),
    Thinking(&'a str),
    /// The provider's count so far. It is what a reply costs that is cut or cancelled.
    Usage(Usage),
    /// Slow work that comes before the reply, such as a download.
    Progress {
        doing: &'a str,
        percent: u8,
    },
}

/// Cheap to clone: the messages and tools are shared.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// `provider/model`.
    pub model: String,
    pub system: Arc<str>,
    pub tools: Arc<[Arc<ToolSpec>]>,
    /// Each call is followed at once by its result.
    pub messages: Vec<Arc<Message>>,
    /// A question outside the conversation, such as a plugin's own or a summary.
    pub aside: bool,
}

impl Request {
    pub fn new(
        model: impl Into<String>,
        system: impl Into<Arc<str>>,
        messages: Vec<Arc<Message>>,
    ) -> Self {
        Self {
            model: model.into(),
            system: system.into(),
            messages,
            ..Self::default()
        }
    }

    /// The bytes of text in the system prompt and the messages.
    pub fn text_bytes(&self) -> usize {
        self.system.len()
            + self
                .messages
                .iter()
                .map(|message| message.text_bytes())
                .sum::<usize>()
    }

    /// The model's name as its provider knows it.
    pub fn model_id(&self) -> &str {
        self.model.split_once('/').map_or(&self.model, |(_, id)| id)
    }
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Message {
    #[non_exhaustive]
    User { text: String },
    #[non_exhaustive]
    Assistant { model: String, content: Vec<Block> },
    #[non_exhaustive]
    ToolResult {
        call_id: String,
        content: String,
        is_error: bool,
        images: Vec<Image>,
    },
}

impl Message {
    /// The bytes that a model reads, without signatures and encrypted reasoning.
    pub fn text_bytes(&self) -> usize {
        let of_block = |block: &Block| match block {
            Block::Text { text } | Block::Thinking { text, .. } => text.len(),
            Block::ToolCall(call) => call.name.len() + json_bytes(&call.input),
            _ => 0,
        };
        match self {
            Self::User { text } | Self::ToolResult { content: text, .. } => text.len(),
            Self::Assistant { content, .. } => content.iter().map(of_block).sum(),
        }
    }
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    pub fn assistant(model: impl Into<String>, content: Vec<Block>) -> Self {
        Self::Assistant {
            model: model.into(),
            content,
        }
    }

    pub fn tool_result(
        call_id: impl Into<String>,
        content: impl Into<String>,
        is_error: bool,
    ) -> Self {
        Self::ToolResult {
            call_id: call_id.into(),
            content: content.into(),
            is_error,
            images: Vec::new(),
        }
    }

    /// Only a tool's result can have any.
    #[must_use]
    pub fn with_images(mut self, attached: Vec<Image>) -> Self {
        if let Self::ToolResult { images, .. } = &mut self {
            *images = attached;
        }
        self
    }

    pub fn images(&self) -> &[Image] {
        if let Self::ToolResult { images, .. } = self {
            images
        } else {
            &[]
        }
    }

    /// The result with a remark in place of its images, if it has any.
    pub fn without_images(&self, why: &str) -> Option<Self> {
        match self {
            Self::ToolResult {
                call_id,
                content,
                is_error,
                images,
            } if !images.is_empty() => Some(Self::tool_result(
                call_id,
                format!("{content}\n[the image is not shown: {why}]"),
                *is_error,
            )),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The `provider/model` that answered.
    pub model: String,
    pub content: Vec<Block>,
    pub stop_reason: StopReason,
    pub usage: Usage,
    /// Things for the person to know, such as a server that dropped part of the request.
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn new(request: &Request, content: Vec<Block>) -> Self {
        Self {
            model: request.model.clone(),
            content,
            ..Self::default()
        }
    }

    pub fn text(&self) -> String {
        Block::text_of(&self.content)
    }
}

/// About how long a value is as JSON, without writing it out.
pub fn json_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => 2 + items.iter().map(|item| json_bytes(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            2 + fields
                .iter()
                .map(|(name, value)| name.len() + 4 + json_bytes(value))
                .sum::<usize>()
        }
        _ => 4,
    }
}

/// What one plugin that wraps the provider has done in a session, since it started.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Layer {
    pub plugin: String,
    pub calls: u64,
    /// Calls that it answered without asking the next layer.
    pub short_circuits: u64,
    /// Calls that failed in this layer, and not further in.
    pub errors: u64,
    /// Its own time, without that of the layers within.
    pub added_delay: std::time::Duration,
}
