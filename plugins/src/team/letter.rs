//! Mail whose body is JSON: without secrets, within a size, and still JSON once it is shortened.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wstack_api::Context;
use wstack_api::protocol::{Draft, MAX_BODY_BYTES, MAX_SUBJECT_CHARS, MailKind};

/// Ids and times are no longer than this, and stay whole.
const SHORTEST_TEXT: usize = 48;

/// How many characters a body may have.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "usize")]
pub struct BodyChars(pub usize);

impl TryFrom<usize> for BodyChars {
    type Error = &'static str;

    fn try_from(chars: usize) -> Result<Self, Self::Error> {
        if chars < 100 {
            Err("must be at least 100")
        } else {
            Ok(Self(chars))
        }
    }
}

/// A `status` message. The fields of `body` that matter most come first.
pub async fn compose(
    to: &str,
    subject: String,
    body: Value,
    limit: BodyChars,
    cx: &Context,
) -> Draft {
    // This comes before any cut, since half of a secret would not be recognised.
    let body = cx.scrub_value(body).await;
    let subject = cx.scrub(subject).await.replace(char::is_control, " ");
    Draft::new(
        to,
        MailKind::Status,
        cut(subject.trim(), MAX_SUBJECT_CHARS),
        fit(body, limit.0),
    )
}

/// Shortens the longest texts and lists first, and as a last resort leaves out fields from the end.
fn fit(mut body: Value, max_chars: usize) -> String {
    let mut length = max_chars.min(MAX_BODY_BYTES);
    let mut text = body.to_string();
    while text.len() > MAX_BODY_BYTES || text.chars().count() > max_chars {
        let Some(fields) = body.as_object_mut() else {
            break;
        };
        fields.shift_remove("truncated");
        if length == 0 {
            let Some(last) = fields.keys().next_back().cloned() else {
                break;
            };
            fields.shift_remove(&last);
        }
        length = length * 3 / 4;
        shorten(&mut body, length.max(SHORTEST_TEXT), (length / 4).max(1));
        body["truncated"] = true.into();
        text = body.to_string();
    }
    text
}

fn shorten(value: &mut Value, max_chars: usize, max_items: usize) {
    match value {
        Value::String(text) => *text = cut(text, max_chars),
        Value::Array(items) => {
            // A short row of plain values is a record, such as a name and its count.
            let is_pair = matches!(items[..], [Value::String(_), Value::Number(_)]);
            items.truncate(if is_pair { 2 } else { max_items });
            for item in items {
                shorten(item, max_chars, max_items);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shorten(field, max_chars, max_items);
            }
        }
        _ => {}
    }
}

/// At most `max_chars`, the last of which is `…` if there were more.
pub fn cut(text: &str, max_chars: usize) -> String {
    match text.chars().nth(max_chars) {
        Some(_) => text
            .chars()
            .take(max_chars.saturating_sub(1))
            .chain(['…'])
            .collect(),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_body_of_any_size_stays_json() {
        let body = json!({ "id": "a", "text": "\"日".repeat(30_000), "list": vec!["item"; 9000] });
        for limit in [100, 101, 500, 4000, usize::MAX] {
            let text = fit(body.clone(), limit);
            assert!(text.chars().count() <= limit && text.len() <= MAX_BODY_BYTES);
            let read: Value = serde_json::from_str(&text).unwrap();
            assert_eq!(
                (&read["id"], &read["truncated"]),
                (&json!("a"), &json!(true))
            );
        }
        assert_eq!(fit(json!({ "id": "a" }), 100), r#"{"id":"a"}"#);
    }
}
