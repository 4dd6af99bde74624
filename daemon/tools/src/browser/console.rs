//! Turns a page's log messages and exceptions into text.

use serde_json::Value;

use super::cdp::{Event, text};

/// One message of a page's console.
pub struct Message<'a> {
    /// The protocol's word for its kind, such as `warning`, or `uncaught` for an exception.
    pub level: &'a str,
    pub text: String,
}

impl<'a> Message<'a> {
    /// Reads the message in an event of the protocol's `Runtime` or `Log` domain, if it has one.
    pub fn in_event(event: &'a Event) -> Option<Self> {
        let params = &event.params;
        let entry = &params["entry"];
        match event.method.as_str() {
            "Runtime.consoleAPICalled" => {
                let arguments = params["args"].as_array().into_iter().flatten();
                Some(Self {
                    level: text(&params["type"]),
                    text: arguments.map(printed).collect::<Vec<_>>().join(" "),
                })
            }
            "Runtime.exceptionThrown" => Some(Self {
                level: "uncaught",
                text: thrown(&params["exceptionDetails"]),
            }),
            // Failed requests have a list of their own.
            "Log.entryAdded" if entry["source"] != "network" && entry["level"] != "verbose" => {
                Some(Self {
                    level: text(&entry["level"]),
                    text: text(&entry["text"]).into(),
                })
            }
            _ => None,
        }
    }

    /// Whether the message reports an error.
    pub fn is_error(&self) -> bool {
        matches!(self.level, "error" | "assert" | "uncaught")
    }
}

/// Describes an exception from the protocol's details of it.
pub fn thrown(details: &Value) -> String {
    match details.get("exception") {
        Some(exception) => printed(exception),
        None => text(&details["text"]).into(),
    }
}

/// Shows a value of the page much as a console does.
fn printed(object: &Value) -> String {
    match object.get("value") {
        Some(Value::String(value)) => return value.clone(),
        Some(value) => return value.to_string(),
        None => {}
    }
    match object["preview"]["properties"].as_array() {
        Some(items) if object["subtype"] == "array" => {
            let items: Vec<_> = items.iter().map(previewed).collect();
            format!("[{}]", items.join(", "))
        }
        Some(fields) if object["subtype"].is_null() => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}: {}", text(&field["name"]), previewed(field)))
                .collect();
            format!("{{{}}}", fields.join(", "))
        }
        _ => text(object.get("description").unwrap_or(&object["type"])).into(),
    }
}

/// Returns a property's value from a preview. A string that Chromium has cut is left out, because
/// part of a secret would not be recognised.
fn previewed(property: &Value) -> &str {
    let value = text(&property["value"]);
    if value.contains('…') { "…" } else { value }
}
