//! Decides from a call's effects whether it runs, asks first, or is refused.

mod always;
mod checkouts;
mod commands;
mod hosts;
mod outside;
mod paths;
mod policy;
mod rule;
mod rule_policy;
mod session_rules;

pub use self::checkouts::Checkouts;
pub use self::commands::wildcard_match;
pub use self::outside::Outside;
pub use self::policy::{HostAccess, Judgement, Policy};
pub use self::rule::Rule;
pub use self::rule_policy::{Mode, RulePolicy, Rules, SavedRules};
pub use self::session_rules::SessionRules;
