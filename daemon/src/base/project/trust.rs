//! Which of a repository's settings a person has agreed to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wstack_protocol::Result;

use super::Project;
use crate::base::storage::document;

/// The digests of the settings that were trusted.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trust {
    /// The digest of the config that the person was shown.
    digest: Option<String>,
    /// The digest of `.mcp.json`. It is kept apart since other programs change that file, which
    /// must not turn the repository's guards off.
    server_list: Option<String>,
}

/// A repository's settings that need trust.
#[derive(Default)]
pub struct Offered {
    /// Those of `.wrongstack/config.json`.
    pub config: Map<String, Value>,
    /// The servers of `.mcp.json`.
    pub server_list: Option<Value>,
}

/// Which parts of an [`Offered`] are trusted.
pub struct Trusted {
    /// Whether `.wrongstack/config.json` is.
    pub config: bool,
    /// Whether `.mcp.json` is.
    pub server_list: bool,
}

impl Offered {
    /// Returns the settings as a person is shown them.
    pub fn whole(&self) -> Value {
        let mut whole = self.config.clone();
        if let Some(servers) = &self.server_list {
            whole.insert(".mcp.json".into(), servers.clone());
        }
        whole.into()
    }

    fn pins(&self) -> Trust {
        Trust {
            digest: Some(digest_of(&self.config.clone().into())),
            server_list: self.server_list.as_ref().map(digest_of),
        }
    }
}

/// Returns a digest that reformatting a file or reordering its keys does not change.
pub fn digest_of(config: &Value) -> String {
    let mut config = config.clone();
    config.sort_all_objects();
    wstack_protocol::digest(config.to_string().as_bytes())
}

impl Project {
    /// Returns which of the offered settings a person has trusted as they are.
    pub fn trusts(&self, offered: &Offered) -> Result<Trusted> {
        let stored: Trust = document::read(&self.trust_file())?.unwrap_or_default();
        let present = offered.pins();
        Ok(Trusted {
            config: stored.digest == present.digest,
            server_list: present.server_list.is_none() || stored.server_list == present.server_list,
        })
    }

    /// Trusts these settings in place of any others. `None` withdraws all trust.
    pub fn set_trust(&self, offered: Option<&Offered>) -> Result<()> {
        let trust = offered.map(Offered::pins).unwrap_or_default();
        document::write(&self.trust_file(), &trust)
    }

    /// Returns the file that says what is trusted.
    pub(super) fn trust_file(&self) -> PathBuf {
        self.shared_state.join("trusted.json")
    }
}
