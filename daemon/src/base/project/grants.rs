//! Trust and allow rules were given to one folder. While another is in its place, they are put
//! aside.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_core::permission::Rule;
use wstack_protocol::{Result, RuleAction};

use super::Project;
use super::trust::Trust;
use crate::base::storage::{Identity, document};

#[derive(Serialize, Deserialize)]
struct Grants {
    trust: Trust,
    allow: Vec<String>,
}

impl Project {
    /// Keeps the grants for `owner`, in case that folder turns up again.
    pub(super) fn withhold_grants(&self, owner: Identity) -> Result<()> {
        let allowed = self.saved_rules.reload()?.allow.clone();
        let trust: Option<Trust> = document::read(&self.trust_file())?;
        if allowed.is_empty() && trust.is_none() {
            return Ok(());
        }
        let file = withheld_file(&self.shared_state, owner);
        // It is there if a crash came between this and the rest.
        if !file.exists() {
            let grants = Grants {
                trust: trust.unwrap_or_default(),
                allow: allowed.iter().map(Rule::to_string).collect(),
            };
            document::write(&file, &grants)?;
        }
        self.set_trust(None)?;
        self.saved_rules.set(&allowed, None).map(drop)
    }

    /// Takes up the grants that were put aside for `owner` in the state folder `from`.
    pub(super) fn restore_grants(&self, owner: Identity, from: &Path) -> Result<()> {
        let file = withheld_file(from, owner);
        let Some(Grants { trust, allow }) = document::read(&file)? else {
            return Ok(());
        };
        let mut allowed = allow
            .iter()
            .map(|rule| rule.parse())
            .collect::<Result<Vec<Rule>>>()?;
        let current = self.saved_rules.reload()?;
        allowed.retain(|rule| !current.deny.contains(rule));
        self.saved_rules.set(&allowed, Some(RuleAction::Allow))?;
        document::write(&self.trust_file(), &trust)?;
        _ = std::fs::remove_file(file);
        Ok(())
    }

    /// Adds another project's deny rules, which can only narrow what is allowed here.
    pub(super) fn copy_deny_rules(&self, other: &Self) -> Result<()> {
        self.deny(&other.saved_rules.reload()?.deny)
    }

    /// For each deny rule that spells out the root `from`, adds one that spells out `to`.
    pub(super) fn repeat_deny_rules(&self, from: &Path, to: &Path) -> Result<()> {
        let old = format!("{}/", from.display());
        let new = format!("{}/", to.display());
        let rules = self.saved_rules.reload()?;
        let moved: Vec<Rule> = rules
            .deny
            .iter()
            .map(Rule::to_string)
            .filter(|text| text.contains(&old))
            .filter_map(|text| text.replace(&old, &new).parse().ok())
            .collect();
        self.deny(&moved)
    }

    fn deny(&self, rules: &[Rule]) -> Result<()> {
        if !rules.is_empty() {
            self.saved_rules.set(rules, Some(RuleAction::Deny))?;
        }
        Ok(())
    }
}

fn withheld_file(state: &Path, owner: Identity) -> PathBuf {
    state.join(format!("withheld-{}-{}.json", owner.inode, owner.created))
}
