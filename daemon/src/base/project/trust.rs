use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wstack_protocol::Result;

use super::Project;
use crate::base::storage::document;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trust {
    /// Of the config that the person was shown.
    digest: Option<String>,
    /// Apart, since other programs change `.mcp.json`, and that must not turn the repository's
    /// guards off.
    server_list: Option<String>,
}

/// A repository's settings that need trust.
#[derive(Default)]
pub struct Offered {
    pub config: Map<String, Value>,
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
    /// As a person is shown it.
    pub fn whole(&self) -> Value {
        let list = self.server_list.clone().map(|it| (".mcp.json".into(), it));
        Map::from_iter(self.config.clone().into_iter().chain(list)).into()
    }

    fn pins(&self) -> Trust {
        Trust {
            digest: Some(digest_of(&self.config.clone().into())),
            server_list: self.server_list.as_ref().map(digest_of),
        }
    }
}

/// Reformatting a file or reordering its keys does not change this.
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

    pub fn set_trust(&self, offered: Option<&Offered>) -> Result<()> {
        document::write(
            &self.trust_file(),
            &offered.map(Offered::pins).unwrap_or_default(),
        )
    }

    pub(super) fn trust_file(&self) -> PathBuf {
        self.shared_state.join("trusted.json")
    }
}
