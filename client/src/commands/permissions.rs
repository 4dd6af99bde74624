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
        let (connection, cwd) = (cx.connect().await?, cx.cwd()?);
        cx.warn_about_config(&connection).await?;
        let (rule, action, verb) = match self.action.unwrap_or(Action::List) {
            Action::List => {
                return cx.report(&connection.call(ListRules { cwd }).await?, |rules| {
                    list(rules)
                });
            }
            Action::Allow { rule } => (rule, Some(RuleAction::Allow), "Allowed"),
            Action::Deny { rule } => (rule, Some(RuleAction::Deny), "Denied"),
            Action::Rm { rule } => (rule, None, "Removed"),
        };
        let done = connection
            .call(SetRule {
                cwd,
                rule: rule.clone(),
                action,
            })
            .await?;
        cx.report(&done, |_| {
            output::note(format!("{verb} {rule} for this project."))
        })
    }
}

fn list(rules: &[RuleInfo]) {
    if rules.is_empty() {
        return output::note("No rules yet: reads run, and writes and commands ask.");
    }
    let row = |it: &RuleInfo| {
        [
            format!("{:?}", it.action).to_lowercase(),
            it.rule.clone(),
            it.source.display().to_string(),
        ]
    };
    output::table(["ACTION", "RULE", "FROM"], rules.iter().map(row));
}
