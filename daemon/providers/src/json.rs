//! Lenient access to JSON from a server. Servers leave out fields freely, so a value that is
//! missing or has another type reads as empty.

use serde_json::Value;

/// Returns the string in `value`, or an empty one.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the array in `value`, or an empty one.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the whole number in `value`, or zero.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
