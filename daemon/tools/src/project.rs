//! Tools that drive a project's own linters, checkers, test runners and package managers.

mod audit;
mod changes;
mod diagnostics;
mod document;
mod format;
mod install;
mod jobs;
mod lint;
mod logs;
mod outdated;
mod scaffold;
mod scope;
mod testing;
mod typecheck;

use wstack_api::{
    Access, Action, Context, Host, Nothing, Permission, Plan, Plugin, Registry, Result, blocking,
};

/// For a tool that runs the project's code or reaches a service, and is not meant to change
/// anything.
const ASKS_ONLY: Access = Access {
    permission: Permission::Confirm,
    mutating: false,
};

pub struct Project;

impl Plugin for Project {
    const NAME: &str = "project";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .tool::<lint::Lint>()
            .tool::<format::Format>()
            .tool::<typecheck::Typecheck>()
            .tool::<testing::Test>()
            .tool::<install::Install>()
            .tool::<audit::Audit>()
            .tool::<outdated::Outdated>()
            .tool::<scaffold::Scaffold>()
            .tool::<document::Document>()
            .tool::<logs::Logs>();
    }
}

/// Makes a plan away from the async threads, since finding packages and programs walks the tree.
async fn off_thread<'a, I: Send + 'static>(
    make: fn(I, &Context) -> Result<Plan<'static>>,
    input: I,
    cx: &Context,
) -> Result<Plan<'a>> {
    let cx = cx.clone();
    let made = blocking(move || make(input, &cx)).await?;
    // A plan's lifetime does not shorten by itself.
    let mut plan = match made.action {
        Action::Run(action) => Plan::new().then(action),
        Action::Say(output) => Plan::new().say(output),
        _ => Plan::new(),
    };
    (plan.effects, plan.subject, plan.access) = (made.effects, made.subject, made.access);
    Ok(plan)
}
