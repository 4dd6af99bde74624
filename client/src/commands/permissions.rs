//! `wstack permissions`: lists and changes a project's saved rules.

use clap::{Args, Subcommand};
use wstack_protocol::methods::{ListRules, SetRule};
use wstack_protocol::{Result, RuleAction, RuleInfo};

use super::Context;
use crate::output;

#[derive(Args)]
#[command(
    after_help = "Rules look like 'bash(cargo test)', 'write(src/**)', 'read(.env)' or a tool's name."
)]
pub struct Permissions {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the rules that hold here (the default)
    List,
    /// Let what a rule covers run unasked in this project
    Allow { rule: String },
    /// Refuse what a rule covers in this project, even under --yolo
    Deny { rule: String },
    /// Remove a saved rule
    #[command(alias = "remove")]
    Rm { rule: String },
}

impl Permissions {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let connection = cx.connect().await?;
        let cwd = cx.cwd()?;
        cx.warn_about_config(&connection).await?;
        let (rule, action) = match self.action.unwrap_or(Action::List) {
            Action::List => {
                let rules = connection.call(ListRules { cwd }).await?;
                return cx.report(&rules, |rules| list(rules));
            }
            Action::Allow { rule } => (rule, Some(RuleAction::Allow)),
            Action::Deny { rule } => (rule, Some(RuleAction::Deny)),
            Action::Rm { rule } => (rule, None),
        };
        let verb = match action {
            Some(RuleAction::Allow) => "Allowed",
            Some(_) => "Denied",
            None => "Removed",
        };
        let said = format!("{verb} {rule} for this project.");
        let done = connection.call(SetRule { cwd, rule, action }).await?;
        cx.report(&done, |_| output::note(said))
    }
}

fn list(rules: &[RuleInfo]) {
    if rules.is_empty() {
        output::note("No rules yet: reads run, and writes and commands ask.");
        return;
    }
    let row = |rule: &RuleInfo| {
        [
            format!("{:?}", rule.action).to_lowercase(),
            rule.rule.clone(),
            rule.source.display().to_string(),
        ]
    };
    output::table(["ACTION", "RULE", "FROM"], rules.iter().map(row));
}
