//! Runs a model's JavaScript in the page, as a console would.

use serde_json::{Value, json};
use wstack_api::{Error, ErrorKind, Output, Result};

use super::cdp::text;
use super::frame::Frame;
use super::secrets::Secrets;

const MAX_RESULT_BYTES: usize = 20_000;

/// Calls a function and awaits a promise. JSON alone would show an element, a map or an error as
/// `{}`.
const PRINT: &str = "async function (most) {
    const value = await (typeof this === 'function' ? this() : this);
    const plain = (_, it) => it instanceof Node ? it.outerHTML ?? it.textContent
        : it instanceof Error || typeof it === 'bigint' ? String(it)
        : it && typeof it === 'object' && !Array.isArray(it) && it[Symbol.iterator] ? [...it] : it;
    const whole = plain('', value);
    const text = typeof whole === 'string' ? whole : JSON.stringify(whole, plain) ?? 'undefined';
    return { text: text.slice(0, most), length: text.length };
}";

pub async fn run(expression: &str, frame: &Frame, secrets: &Secrets) -> Result<Output> {
    let (printed, length) = match print(expression, frame).await {
        Ok(printed) => printed,
        Err(error) if error.kind == ErrorKind::Invalid => {
            return Err(Error::failed(format!(
                "the script threw {}",
                secrets.line(&error.message, 1000)
            )));
        }
        // `window.close()` may take effect before its answer is sent.
        Err(error) if error.kind == ErrorKind::Conflict => return Ok("undefined".into()),
        Err(error) => return Err(error),
    };
    let printed = secrets.hide(&printed);
    let shown = &printed[..printed.floor_char_boundary(MAX_RESULT_BYTES)];
    let cut = (shown.len() < printed.len()).then(|| {
        format!(
            "the result has {length} characters, and the rest is left out; use `.slice()` to see it"
        )
    });
    Ok(Output::from(if shown.is_empty() { "\"\"" } else { shown }).with_note(cut))
}

/// The start of the result, and the length of all of it.
async fn print(expression: &str, frame: &Frame) -> Result<(String, u64)> {
    let evaluate = |expression: String| {
        frame.script(
            "Runtime.evaluate",
            json!({ "expression": expression, "replMode": true, "userGesture": true }),
        )
    };
    let result = match evaluate(expression.into()).await {
        Err(error) if error.message.starts_with("SyntaxError: Illegal return") => {
            evaluate(format!("async () => {{ {expression}\n}}")).await
        }
        // As a statement, `{ a: 1, b: 2 }` is a block.
        Err(error)
            if error
                .message
                .starts_with("SyntaxError: Unexpected token ':'")
                && expression.trim().starts_with('{') =>
        {
            evaluate(format!("({expression}\n)")).await
        }
        result => result,
    }?;
    let printed = match (result.get("objectId"), result.get("value")) {
        (Some(object), _) => {
            // Enough beyond the cut to recognise a secret that spans it.
            let printed = frame
                .call_on(object, PRINT, (5 * MAX_RESULT_BYTES).into())
                .await?;
            return Ok((
                text(&printed["text"]).into(),
                printed["length"].as_u64().unwrap_or_default(),
            ));
        }
        (_, Some(Value::String(value))) => value.clone(),
        (_, Some(value)) => value.to_string(),
        _ => text(result.get("description").unwrap_or(&result["type"])).into(),
    };
    let length = printed.encode_utf16().count() as u64;
    Ok((printed, length))
}
