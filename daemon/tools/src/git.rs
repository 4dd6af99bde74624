mod arguments;
mod diff;
mod side_by_side;

use wstack_api::hooks::Checkup;
use wstack_api::{
    Access, Context, Effect, Hook, Host, Nothing, Output, Plan, Plugin, Presentation, Registry,
    Result, Tool,
};
use wstack_toolchain::Repository;

use self::arguments::{Command, Format, Request};
use self::diff::Diff;
use crate::command;

pub struct Git;

impl Plugin for Git {
    const NAME: &str = "git";
    type Config = Nothing;

    fn start(_: Nothing, _: &Host) -> Result<Self> {
        Ok(Self)
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Request>().tool::<Diff>().hook::<Checkup>();
    }
}

impl Hook<Checkup> for Git {
    async fn on(&self, _: &Checkup, cx: &Context) -> Result<Vec<Result<String>>> {
        Ok(vec![wstack_toolchain::on_path("git", cx)])
    }
}

impl Tool<Request> for Git {
    const NAME: &str = "git";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, request: Request, cx: &Context) -> Result<Plan<'_>> {
        let here = cx.resolve(".");
        let (repository, commands) = (Repository::around(&here, cx)?, request.commands(cx)?);
        let script = command::script_of(&commands, &here, cx)?;
        if request.is_only_described() {
            let said = format!("Would run: {}", script.text);
            return Ok(Plan::new().unasked().about(script.text).say(said));
        }
        let mut plan = Plan::run(script, cx.workspace());
        // A glob or a directory does not tell guards and rules which files it stands for.
        if let Some(listing) = request.listing_of_discarded(cx)? {
            let looking = Repository::around(&here, cx)?.for_looking(cx).await?;
            for name in looking.fields(&listing, cx).await? {
                plan = plan.and(Effect::Modify(cx.resolve(looking.root.join(name))));
            }
        }
        Ok(plan.then(async move |cx| match request.command {
            Command::Diff => {
                let stat = request.format == Some(Format::Stat);
                Diff::of(request.branch, request.files, stat)
                    .show(&here, &cx)
                    .await
            }
            Command::Status => {
                let note = repository.note_on_submodules();
                Ok(run(&commands, repository.for_looking(&cx).await?, &cx)
                    .await?
                    .with_note(note))
            }
            Command::Log => run(&commands, repository.for_looking(&cx).await?, &cx).await,
            _ => run(&commands, repository, &cx).await,
        }))
    }
}

/// Stops at the first command that fails.
async fn run(commands: &[Vec<String>], repository: Repository, cx: &Context) -> Result<Output> {
    let mut output = Output::default();
    for words in commands {
        let mut process = repository.process(&words[1..]);
        (process.merge_output, process.keep_bytes) = (true, command::KEPT_OUTPUT_BYTES);
        output = command::report(
            &process,
            &cx.run(process.clone()).await?,
            "`bash` allows longer",
            cx,
        );
        if output.is_error {
            break;
        }
    }
    Ok(output)
}
