//! What editors and other programs' agents need.

use std::path::PathBuf;

use super::{Done, Variables};
use crate::{Approvals, ToolInfo};

table! {
    methods {
        "buffer/respond": RespondWithBuffer => Done,
        "secrets/offer": OfferSecrets => Done,
        "guest/join": JoinAsGuest => Guest,
    }
    subscriptions {}
}

wire_structs! {
    /// Answers a `buffer.requested`.
    pub struct RespondWithBuffer {
        pub session_id: String,
        pub request_id: String,
        /// What the buffer now holds. Left out if the editor cannot say, or could not change it.
        pub text: Option<String>,
    }

    /// Gives a session the secrets among these variables if it has none of its own, as after a
    /// crash. The rest of its environment stays.
    pub struct OfferSecrets {
        pub session_id: String,
        pub env: Variables,
    }

    /// Puts another program's agent on a project's roster. The same name and seat get the same
    /// address again.
    pub struct JoinAsGuest {
        pub cwd: PathBuf,
        /// Up to 40 letters, digits, `-`, `_` and `.`.
        pub name: String,
        /// Tells apart copies of a program that run at the same time.
        #[serde(default)]
        pub seat: u32,
        /// The most that an agent which it sets to work by mail may have.
        #[serde(default)]
        pub approvals: Approvals,
    }

    pub struct Guest {
        /// For `tool/call`.
        pub session_id: String,
        pub address: String,
        /// All that it may call.
        pub tools: Vec<ToolInfo>,
    }
}
