//! The whole agent inside this program, with no daemon:
//! `cargo run --example embed -- "fix the typo"`.

use wstack_core::api::protocol::Decision;
use wstack_core::api::{Environment, EventKind, Result};
use wstack_core::{Agent, Control};
use wstack_providers::Switchboard;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let env = Environment::new(std::env::vars().collect());
    let model = Switchboard::new(env.clone()).choose(None).await?;
    let agent = Agent::builder(".")
        .model(&model.name, model.provider)
        .environment(env)
        .plugins(wstack_tools::built_in())
        .plugins(
            wstack_plugins::catalog()
                .into_iter()
                .filter(|plugin| plugin.on_by_default()),
        )
        // A change to files comes with a diff. Commands have none, and are refused.
        .approver(async |request| {
            if request.diff.is_some() {
                Decision::Once
            } else {
                Decision::Deny
            }
        })
        .build()
        .await?;

    let _listening = agent.events().listen(|event| {
        match &event.kind {
            EventKind::TextDelta { text, .. } => print!("{text}"),
            EventKind::ToolStarted { name, subject, .. } => eprintln!("{name} {subject}"),
            _ => {}
        }
        Ok(())
    });
    let control = Control::default();
    control.on_end(async { println!() });
    let on_interrupt = control.clone();
    tokio::spawn(async move {
        tokio::signal::ctrl_c()
            .await
            .map(|()| on_interrupt.cancel())
    });

    let prompt = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    agent
        .run_with(&prompt, control)
        .await?
        .error
        .map_or(Ok(()), Err)
}
