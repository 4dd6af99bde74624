//! HTTP: connection pools, one provider's address, streamed responses and the errors of all these.
//!
//! Nothing here knows what a request or a reply of any wire format looks like.

pub(crate) mod connections;
pub(crate) mod download;
pub(crate) mod endpoint;
mod events;
pub(crate) mod failures;
mod overflow;
mod plugin_http;
mod resets;
mod response;
