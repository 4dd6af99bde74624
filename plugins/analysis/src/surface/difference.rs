//! One way in which a change fails a package's consumers.

use std::sync::Arc;

use crate::outline::Signature;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Break {
    Removed,
    Narrowed,
    Signature,
    /// Consumers must supply or handle something new.
    Obligation,
}

#[derive(Debug, Clone)]
pub struct Difference {
    pub kind: Break,
    /// What consumers call it.
    pub name: String,
    /// The type that it is a member of.
    pub owner: Option<String>,
    /// Worded to follow its title.
    pub detail: String,
    /// What might still provide it, and cannot be seen into.
    pub doubt: Option<String>,
    /// Where it is now, or else where it was.
    pub path: Arc<str>,
    pub line: u32,
    /// The same for one break in any two comparisons with the same old state.
    pub subject: String,
    pub(super) old_path: Arc<str>,
    pub(super) renamed_to: Option<String>,
    /// The words that may stand before its name: those of the package and of the modules.
    pub(super) qualifiers: Vec<String>,
    /// The old ones and the new ones.
    pub(super) signatures: [Vec<Signature>; 2],
}

impl Difference {
    pub fn title(&self) -> String {
        self.owner.as_ref().map_or_else(
            || self.name.clone(),
            |owner| format!("{owner}.{}", self.name),
        )
    }

    pub fn describe(&self) -> String {
        let doubt = self
            .doubt
            .as_ref()
            .map(|it| format!(", unless `{it}` provides it"));
        format!(
            "`{}` {}{}",
            self.title(),
            self.detail,
            doubt.unwrap_or_default()
        )
    }
}
