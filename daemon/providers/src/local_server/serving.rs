//! What a local server says about one model.

use crate::formats::ollama::Ollama;

/// How a server runs a model.
#[derive(Clone)]
pub(crate) enum Serving {
    /// Ollama has loaded the model, and is spoken to through its own API.
    Ollama(Ollama),
    /// A request and its reply may have this many tokens together.
    Context(u64),
    /// The server will know once the first request has loaded the model.
    NotLoaded,
    /// The server does not say.
    Unknown,
}

impl Serving {
    /// Returns the size of the context, if the server has named it.
    pub fn context_tokens(&self) -> Option<u64> {
        match self {
            Self::Ollama(ollama) => Some(ollama.context_tokens),
            Self::Context(tokens) => Some(*tokens),
            Self::NotLoaded | Self::Unknown => None,
        }
    }
}
