//! Origins that are closed until the user opens them by name, such as a development server's.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use wstack_api::{AddressRules, PRIVATE_ORIGINS_VARIABLE, Result, Workspace, lock};

use crate::permission::Policy;
use crate::turn::Turn;

pub(crate) struct Origins {
    policy: Arc<dyn Policy>,
    workspace: Workspace,
    listed: String,
    answered: Arc<Mutex<BTreeSet<String>>>,
}

impl Turn {
    pub fn origins(&self) -> Origins {
        Origins {
            policy: self.setup.policy.clone(),
            workspace: self.setup.workspace.clone(),
            listed: self
                .setup
                .env
                .get(PRIVATE_ORIGINS_VARIABLE)
                .unwrap_or_default()
                .to_lowercase(),
            answered: self.session.approvals.origins.clone(),
        }
    }
}

impl Origins {
    pub fn approve(&self, origin: &str) {
        lock(&self.answered).insert(origin.into());
    }
}

impl AddressRules for Origins {
    fn check(&self, address: &str) -> Result<()> {
        self.policy.check_address(address, &self.workspace)
    }

    fn is_approved(&self, origin: &str) -> bool {
        self.listed
            .split([',', ' '])
            .any(|listed| listed.trim_end_matches('/') == origin)
            || lock(&self.answered).contains(origin)
            || self.policy.opens_origin(origin)
    }
}
