//! The error type that all crates share, and its form in JSON-RPC.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use jiff::Timestamp;
use jsonrpsee::types::ErrorObjectOwned;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A result whose error is an [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed and what to do next. The same value goes to the model, the wire and the terminal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// How long the other side asked us to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
    /// When the usage limit ends that a provider refused for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub resets_at: Option<Timestamp>,
    /// The HTTP status with which a provider refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// With `overflow`: how many tokens the provider said that the model takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window_tokens: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A parameter, flag or tool input is wrong.
    Invalid,
    Config,
    NotFound,
    /// A rule, a guard or a person said no.
    Denied,
    /// The thing changed, or is in use.
    Conflict,
    /// A cap was reached; the work can be continued.
    Limit,
    /// Trying again later may work.
    Unavailable,
    Cancelled,
    /// `initialize` is missing, or names a protocol version that is not served.
    Handshake,
    /// The events after this cursor are no longer the ones that the client saw.
    StaleCursor,
    /// The request does not fit the model's context window.
    Overflow,
    #[serde(other)]
    Failed,
}

impl ErrorKind {
    /// The JSON-RPC error code.
    pub fn code(self) -> i32 {
        match self {
            Self::Invalid => -32602,
            Self::Failed => -32000,
            Self::Config => -32001,
            Self::NotFound => -32002,
            Self::Denied => -32003,
            Self::Conflict => -32004,
            Self::Limit => -32005,
            Self::Unavailable => -32006,
            Self::Cancelled => -32007,
            Self::Handshake => -32008,
            Self::StaleCursor => -32009,
            Self::Overflow => -32010,
        }
    }

    /// Returns the status with which a command exits after an error of this kind.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Invalid | Self::Config => 2,
            Self::Limit | Self::Overflow => 3,
            Self::Cancelled => 130,
            _ => 1,
        }
    }
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),*) => {
        $(pub fn $name(message: impl Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        })*
    };
}

impl Error {
    /// Makes an error without a hint.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self {
            kind,
            message,
            hint: None,
            retry_after_ms: None,
            resets_at: None,
            status: None,
            window_tokens: None,
        }
    }

    constructors!(
        invalid => Invalid, config => Config, not_found => NotFound, denied => Denied, conflict => Conflict,
        limit => Limit, unavailable => Unavailable, cancelled => Cancelled, failed => Failed
    );

    /// Makes the error for a request that does not fit the model's context window.
    pub fn overflow(message: impl Display, window_tokens: Option<u32>) -> Self {
        Self {
            window_tokens,
            ..Self::new(ErrorKind::Overflow, message)
        }
    }

    /// Makes an error from a failed I/O call. `doing` completes "cannot …", as in "read `a.txt`".
    pub fn io(doing: impl Display, cause: io::Error) -> Self {
        let error = Self::failed(format!("cannot {doing}: {cause}"));
        match cause.kind() {
            io::ErrorKind::NotFound => Self {
                kind: ErrorKind::NotFound,
                ..error
            },
            io::ErrorKind::StorageFull => error.hint("free some disk space, then try again"),
            _ => error,
        }
    }

    /// Sets the advice on what to do next.
    #[must_use]
    pub fn hint(self, hint: impl Display) -> Self {
        Self {
            hint: Some(hint.to_string()),
            ..self
        }
    }

    /// Sets the HTTP status with which a provider refused.
    #[must_use]
    pub fn with_status(self, status: u16) -> Self {
        Self {
            status: Some(status),
            ..self
        }
    }

    /// Sets how long to wait before trying again.
    #[must_use]
    pub fn retry_after(self, wait: Option<Duration>) -> Self {
        Self {
            retry_after_ms: wait.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX)),
            ..self
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "\nhint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<Error> for ErrorObjectOwned {
    fn from(error: Error) -> Self {
        Self::owned(error.kind.code(), error.message.clone(), Some(error))
    }
}

impl From<ErrorObjectOwned> for Error {
    fn from(object: ErrorObjectOwned) -> Self {
        let ours = object
            .data()
            .and_then(|data| serde_json::from_str(data.get()).ok());
        ours.unwrap_or_else(|| Self::failed(object.message()))
    }
}
