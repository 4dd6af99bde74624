//! Models, their keys and what they have cost.

use std::path::PathBuf;

use super::Variables;
use crate::{CostReport, KeyInfo, ModelList, StarterOffer};

table! {
    methods {
        "cost/report": GetCost => CostReport,
        "models/list": ListModels => ModelList,
        "models/choose": ChooseModel => ChosenModel,
        "models/offer": OfferModel => Option<StarterOffer>,
        "auth/list": ListKeys => Vec<KeyInfo>,
        "auth/set": SetKey => KeyInfo,
    }
    subscriptions {}
}

wire_structs! {
    /// Adds up what one session, one project or everything has cost.
    pub struct GetCost {
        pub cwd: Option<PathBuf>,
        pub session_id: Option<String>,
        /// Only this many days, of which today is the last.
        pub days: Option<u32>,
    }

    /// Lists models with their context sizes and prices. Fetches the list first if it is over a day
    /// old.
    pub struct ListModels {
        pub cwd: PathBuf,
        pub env: Variables,
        /// Only models with this text in their name, whether or not their provider has a key.
        pub filter: Option<String>,
        /// Fetch the list however new it is, and fail if that fails.
        #[serde(default)]
        pub refresh: bool,
    }

    /// Says which model a turn in this directory would use, or fails as that turn would. It calls
    /// no model.
    pub struct ChooseModel {
        pub cwd: PathBuf,
        pub env: Variables,
        pub model: Option<String>,
    }

    /// Offers the starter model if a turn that names none would find no other. It downloads
    /// nothing.
    pub struct OfferModel {
        pub cwd: PathBuf,
        pub env: Variables,
    }

    pub struct ChosenModel {
        /// `provider/model`.
        pub model: String,
        /// The largest request, if that is known.
        pub window_tokens: Option<u64>,
    }

    /// Lists the stored keys, without their values.
    pub struct ListKeys {}

    /// Stores a key for all sessions, or without `value` removes it.
    pub struct SetKey {
        pub cwd: PathBuf,
        /// Says where the system keyring is.
        pub env: Variables,
        /// A provider, or a variable such as `NPM_TOKEN`.
        pub name: String,
        pub value: Option<String>,
        /// Use the vault even if there is a keyring.
        #[serde(default)]
        pub vault: bool,
    }
}
