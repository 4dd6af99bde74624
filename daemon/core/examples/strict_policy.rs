//! A policy that runs no command and writes only under `docs`:
//! `cargo run --example strict_policy -- "…"`.

use std::sync::Arc;

use wstack_core::Agent;
use wstack_core::api::{Effects, Environment, Error, Result, ToolSpec, Workspace};
use wstack_core::permission::{Judgement, Mode, Policy, RulePolicy};
use wstack_providers::Switchboard;

struct DocsOnly(RulePolicy);

impl Policy for DocsOnly {
    /// Effects, not names, so that it also holds for tools that come later.
    fn judge(&self, tool: &ToolSpec, effects: &Effects, workspace: &Workspace) -> Judgement {
        if effects.scripts().next().is_some() || effects.is_unknown() {
            return Judgement::Deny(Error::denied("no commands run here"));
        }
        match effects
            .written_paths()
            .find(|path| !path.relative().starts_with("docs/"))
        {
            Some(path) => Judgement::Deny(Error::denied(format!("`{path}` is not under `docs`"))),
            None => self.0.judge(tool, effects, workspace),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let model = Switchboard::new(Environment::new(std::env::vars().collect()))
        .choose(None)
        .await?;
    let mut usual = RulePolicy::default();
    usual.mode = Mode::AcceptEdits;
    let agent = Agent::builder(".")
        .model(&model.name, model.provider)
        .plugins(wstack_tools::built_in())
        .permission_policy(Arc::new(DocsOnly(usual)))
        .build()
        .await?;

    let report = agent
        .run(&std::env::args().skip(1).collect::<Vec<_>>().join(" "))
        .await?;
    println!("{}", report.answer);
    report.error.map_or(Ok(()), Err)
}
