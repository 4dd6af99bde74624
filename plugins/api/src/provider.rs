//! Requests to a model and its replies, in a form that no wire format shapes.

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

    /// Returns how a request for this `provider/model` would be sent.
    fn route(&self, model: &str) -> Route {
        Route::new(model.split('/').next().unwrap_or_default())
    }

    /// Returns how many tokens a request and its reply may have together, if the server decides
    /// that and says so.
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
    /// A name for one key at one address, which reveals neither. Calls that have the same one share
    /// a rate limit.
    pub account: String,
    /// The provider's settings that may change a reply, such as the reasoning effort.
    pub settings: Value,
    /// The temperature, or `None` if the provider's default holds.
    pub temperature: Option<f64>,
}

impl Route {
    /// Returns a route with no settings.
    pub fn new(account: impl Into<String>) -> Self {
        Self {
            account: account.into(),
            ..Self::default()
        }
    }
}

/// The function that takes the pieces of a reply as they arrive.
pub type Stream<'a> = &'a (dyn Fn(Delta<'_>) + Send + Sync);

/// A piece of a reply that is still arriving.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the model's reasoning.
    Thinking(&'a str),
    /// The provider's count so far. It is what a reply costs that is cut or cancelled.
    Usage(Usage),
    /// Slow work that comes before the reply, such as a download.
    Progress {
        /// What is being done.
        doing: &'a str,
        /// How much of it is done.
        percent: u8,
    },
}

/// One call to a model. It is cheap to clone, since the messages and tools are shared.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Request {
    /// The model, as `provider/model`.
    pub model: String,
    /// The system prompt.
    pub system: Arc<str>,
    /// The tools that the model is told about.
    pub tools: Arc<[Arc<ToolSpec>]>,
    /// The conversation. Each call in it is followed at once by its result.
    pub messages: Vec<Arc<Message>>,
    /// Whether this is a question outside the conversation, such as a plugin's own or a summary.
    pub aside: bool,
}

impl Request {
    /// Returns a request without tools.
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

    /// Returns how many bytes of text the system prompt and the messages have.
    pub fn text_bytes(&self) -> usize {
        self.system.len()
            + self
                .messages
                .iter()
                .map(|message| message.text_bytes())
                .sum::<usize>()
    }

    /// Returns the model's name as its provider knows it.
    pub fn model_id(&self) -> &str {
        self.model.split_once('/').map_or(&self.model, |(_, id)| id)
    }
}

/// One message of a conversation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Message {
    /// What the person, or wstack, tells the model.
    #[non_exhaustive]
    User {
        /// The words.
        text: String,
    },
    /// What a model has answered.
    #[non_exhaustive]
    Assistant {
        /// The `provider/model` that answered.
        model: String,
        /// The text, reasoning and tool calls, in order.
        content: Vec<Block>,
    },
    /// The result of one of the model's tool calls.
    #[non_exhaustive]
    ToolResult {
        /// The id of the call.
        call_id: String,
        /// What the tool said.
        content: String,
        /// Whether the call failed.
        is_error: bool,
        /// The pictures that the tool attached.
        images: Vec<Image>,
    },
}

impl Message {
    /// Returns how many bytes a model reads of it, without signatures and encrypted reasoning.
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

    /// Returns a message to the model.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }

    /// Returns a message from this `provider/model`.
    pub fn assistant(model: impl Into<String>, content: Vec<Block>) -> Self {
        Self::Assistant {
            model: model.into(),
            content,
        }
    }

    /// Returns the result of a call, without images.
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

    /// Attaches images to a tool's result. Any other message stays as it is.
    #[must_use]
    pub fn with_images(mut self, attached: Vec<Image>) -> Self {
        if let Self::ToolResult { images, .. } = &mut self {
            *images = attached;
        }
        self
    }

    /// Returns the images of a tool's result.
    pub fn images(&self) -> &[Image] {
        if let Self::ToolResult { images, .. } = self {
            images
        } else {
            &[]
        }
    }

    /// Returns a tool's result with a remark in place of its images, or `None` if it has none.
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

/// A model's whole answer to a [`Request`].
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The `provider/model` that answered.
    pub model: String,
    /// The text, reasoning and tool calls, in order.
    pub content: Vec<Block>,
    /// The reason why the model stopped.
    pub stop_reason: StopReason,
    /// The tokens that the provider counted.
    pub usage: Usage,
    /// Things for the person to know, such as a server that dropped part of the request.
    pub warnings: Vec<String>,
}

impl Reply {
    /// Returns a reply from the requested model, which has used no tokens.
    pub fn new(request: &Request, content: Vec<Block>) -> Self {
        Self {
            model: request.model.clone(),
            content,
            ..Self::default()
        }
    }

    /// Returns the text of the reply, without its reasoning and its calls.
    pub fn text(&self) -> String {
        Block::text_of(&self.content)
    }
}

/// Returns about how long a value is as JSON, without writing it out.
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
    /// The plugin's name.
    pub plugin: String,
    /// The calls that have passed through it.
    pub calls: u64,
    /// Calls that it answered without asking the next layer.
    pub short_circuits: u64,
    /// Calls that failed in this layer, and not further in.
    pub errors: u64,
    /// Its own time, without that of the layers within.
    pub added_delay: std::time::Duration,
}
