//! One line from a client, as the requests that it holds.

use jsonrpsee::MethodResponse;
use jsonrpsee::types::error::{INVALID_REQUEST_CODE, PARSE_ERROR_CODE};
use jsonrpsee::types::{ErrorObject, Id, TwoPointZero};
use serde::Deserialize;
use serde_json::value::RawValue;
use wstack_protocol::Error;

const MAX_BATCH: usize = 1000;
const SHAPE: &str =
    r#"send one object a line, such as {"jsonrpc":"2.0","id":1,"method":"rpc.discover"}"#;

/// The content of one line.
pub struct Message {
    /// Each entry as a request, or as the refusal that it gets.
    pub requests: Vec<Result<Request, MethodResponse>>,
    /// Whether the responses go back in an array.
    pub is_batch: bool,
}

/// A call or a notification.
pub struct Request {
    /// A notification has none, and gets no response.
    pub id: Option<Id<'static>>,
    /// The method's name.
    pub method: String,
    /// The parameters, not yet parsed.
    pub params: Option<Box<RawValue>>,
}

impl Message {
    /// Reads a line. What is wrong with it becomes a refusal among the requests.
    pub fn parse(line: &[u8]) -> Self {
        let single = |request| Self {
            requests: vec![request],
            is_batch: false,
        };
        let json: &RawValue = match serde_json::from_slice(line) {
            Ok(json) => json,
            Err(cause) => {
                return single(Err(refusal(
                    Id::Null,
                    PARSE_ERROR_CODE,
                    malformed("the line is not JSON", cause),
                )));
            }
        };
        match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
            Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => Self {
                requests: batch.into_iter().map(Request::parse).collect(),
                is_batch: true,
            },
            Ok(_) => single(Err(invalid_request(Error::invalid(format!(
                "a batch must hold 1 to {MAX_BATCH} requests"
            ))))),
            Err(_) => single(Request::parse(json)),
        }
    }
}

impl Request {
    fn parse(json: &RawValue) -> Result<Self, MethodResponse> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            /// Tells `"id": null` from no id.
            #[serde(borrow, default, deserialize_with = "present")]
            id: Option<Id<'a>>,
        }

        #[derive(Deserialize)]
        struct Body {
            #[serde(rename = "jsonrpc")]
            _version: TwoPointZero,
            method: String,
            params: Option<Box<RawValue>>,
        }

        let invalid = |id, cause| {
            refusal(
                id,
                INVALID_REQUEST_CODE,
                malformed("not a JSON-RPC 2.0 request", cause),
            )
        };
        let envelope: Envelope<'_> =
            serde_json::from_str(json.get()).map_err(|cause| invalid(Id::Null, cause))?;
        let id = envelope.id.map(Id::into_owned);
        match serde_json::from_str(json.get()) {
            Ok(Body { method, params, .. }) => Ok(Self { id, method, params }),
            Err(cause) => Err(invalid(id.unwrap_or(Id::Null), cause)),
        }
    }
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Id<'de>>, D::Error> {
    Id::deserialize(deserializer).map(Some)
}

fn malformed(what: &str, cause: serde_json::Error) -> Error {
    Error::invalid(format!("{what}: {cause}")).hint(SHAPE)
}

/// Returns the response to something that is no request.
pub fn invalid_request(error: Error) -> MethodResponse {
    refusal(Id::Null, INVALID_REQUEST_CODE, error)
}

/// Returns an error under one of the codes that JSON-RPC itself defines.
pub fn refusal(id: Id<'_>, code: i32, error: Error) -> MethodResponse {
    MethodResponse::error(
        id,
        ErrorObject::owned(code, error.message.clone(), Some(error)),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{cuts, each_mutant, nested};

    const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"é","params":{"a":[2]}}"#;

    #[test]
    fn each_entry_of_a_line_is_a_request_or_gets_an_error() {
        let batch = format!(r#"[{CALL},{{"jsonrpc":"2.0","method":"b"}},{{"id":"c"}},3]"#);
        each_mutant(&[CALL, &batch], |line| {
            let Message { requests, is_batch } = Message::parse(line.as_bytes());
            let entries = serde_json::from_str::<Vec<&RawValue>>(line).map_or(0, |all| all.len());
            assert_eq!((requests.len(), is_batch), (entries.max(1), entries > 0));
            for refusal in requests.iter().filter_map(|entry| entry.as_ref().err()) {
                assert!(matches!(
                    refusal.as_error_code(),
                    Some(PARSE_ERROR_CODE | INVALID_REQUEST_CODE)
                ));
            }
        });
    }

    #[test]
    fn a_line_that_is_cut_or_nested_too_deeply_is_refused() {
        let deep = [
            nested("[", "", "]"),
            CALL.replace(":1", &format!(":{}", nested("[", "", "]"))),
        ];
        for line in cuts(CALL).chain(deep.iter().map(String::as_str)) {
            assert!(
                matches!(Message::parse(line.as_bytes()).requests[..], [Err(_)]),
                "{line:.80}"
            );
        }
    }
}
