//! The wire formats.
//!
//! To add one, write a module that implements [`Wire`], and return it from [`for_family`] for a new
//! variant of [`Family`]. Its test calls `trial::check`.

mod anthropic;
pub(crate) mod chat;
mod gemini;
pub(crate) mod ollama;
mod responses;
#[cfg(test)]
mod trial;

use self::chat::dialect::Dialect;
use crate::settings::Family;
use crate::wire::Wire;

/// Returns the format that a family of providers speaks.
///
/// Ollama's own format has no family, because it is chosen by asking the server.
pub(crate) fn for_family(family: Family, dialect: Dialect) -> Box<dyn Wire> {
    match family {
        Family::Anthropic => Box::new(anthropic::Anthropic),
        Family::Openai => Box::new(responses::Responses),
        Family::OpenaiCompatible => Box::new(chat::ChatCompletions { dialect }),
        Family::Google => Box::new(gemini::Gemini),
    }
}
