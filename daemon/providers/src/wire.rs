//! What the wire formats have in common.

#[cfg(test)]
pub(crate) mod trial;

use std::borrow::Cow;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use wstack_api::{Error, Result, Usage};

/// A request body. The conversation is written straight from its messages, because it is sent at
/// every step.
///
/// The user's `parameters` replace fields of the same name; a null removes one.
pub(crate) fn encode(
    fields: Value,
    parameters: &Map<String, Value>,
    (key, conversation): (&str, impl Serialize),
) -> Result<Vec<u8>> {
    use serde::ser::SerializeMap;

    let Value::Object(mut fields) = fields else {
        return Err(Error::failed("a request must be an object"));
    };
    fields.extend(parameters.clone());
    fields.retain(|name, value| !value.is_null() && name != key);
    let mut body = serde_json::Serializer::new(Vec::new());
    let written = body.serialize_map(None).and_then(|mut map| {
        fields
            .iter()
            .try_for_each(|(name, value)| map.serialize_entry(name, value))?;
        map.serialize_entry(key, &conversation)?;
        map.end()
    });
    written.map(|()| body.into_inner()).map_err(Error::failed)
}

/// A string where there are no images, since that is all that some servers take.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Content<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<Value>),
}

impl<'a> Content<'a> {
    pub fn new(
        text: &'a str,
        text_type: &str,
        images: impl ExactSizeIterator<Item = Value>,
    ) -> Self {
        match images.len() {
            0 => Self::Text(text.into()),
            _ => Self::Parts(
                [json!({ "type": text_type, "text": text })]
                    .into_iter()
                    .chain(images)
                    .collect(),
            ),
        }
    }
}

/// Introduces images on a wire whose results cannot hold them.
pub(crate) const IMAGES_FOLLOW: &str = "[The images of the tool results above, in their order:]";

/// A call's input from its streamed text. What is not JSON stays a string, for the model to hear
/// about.
pub(crate) fn parse_input(arguments: String) -> Value {
    match serde_json::from_str(&arguments) {
        _ if arguments.trim().is_empty() => Map::new().into(),
        Ok(Value::Null) => Map::new().into(),
        // Some models encode their arguments twice.
        Ok(Value::String(inner)) => {
            serde_json::from_str(&inner).unwrap_or(Value::String(arguments))
        }
        Ok(input) => input,
        Err(_) => Value::String(arguments),
    }
}

/// Servers parse replayed inputs, and reject the whole request over one that is not an object.
pub(crate) fn replayable(input: &Value) -> &Value {
    static EMPTY: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Map::new().into());
    if input.is_object() { input } else { &EMPTY }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Some servers reject an empty result.
pub(crate) fn output(content: &str) -> &str {
    if content.trim().is_empty() {
        "(no output)"
    } else {
        content
    }
}

/// Another provider's id may be too long for this one, or have characters that it rejects.
pub(crate) fn portable_id(id: &str) -> Cow<'_, str> {
    let is_plain = id
        .bytes()
        .all(|it| it.is_ascii_alphanumeric() || it == b'_' || it == b'-');
    if is_plain && (1..=40).contains(&id.len()) {
        id.into()
    } else {
        format!("call_{}", digest(&[id], 24)).into()
    }
}

/// Up to 32 letters and digits that depend only on `parts`.
pub(crate) fn digest(parts: &[&str], length: usize) -> String {
    let hash = parts
        .iter()
        .fold(Sha256::new(), |hash, part| {
            hash.chain_update(part).chain_update([0])
        })
        .finalize();
    hash.iter()
        .take(length)
        .filter_map(|byte| char::from_digit(u32::from(*byte) % 36, 36))
        .collect()
}

/// Usage from a provider that counts cached tokens as part of the `prompt`.
pub(crate) fn usage(prompt: u64, cache_read: u64, cache_write: u64, output: u64) -> Usage {
    let mut usage = Usage::default();
    usage.cache_read_tokens = cache_read.min(prompt);
    usage.cache_write_tokens = cache_write.min(prompt - usage.cache_read_tokens);
    usage.input_tokens = prompt - usage.cache_read_tokens - usage.cache_write_tokens;
    usage.output_tokens = output;
    usage
}

/// The major and minor version in a name such as `gpt-5.4-mini`, whose `series` is `gpt-`.
pub(crate) fn version(model: &str, series: &str) -> Option<(u32, u32)> {
    let number = model
        .strip_prefix(series)?
        .split(|it: char| !it.is_ascii_digit() && it != '.')
        .next()?;
    let (major, minor) = number.split_once('.').unwrap_or((number, "0"));
    major.parse().ok().zip(minor.parse().ok())
}
