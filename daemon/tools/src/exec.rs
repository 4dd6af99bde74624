use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::protocol::text::headline;
use wstack_api::{
    Access, Context, Error, Host, Plan, Plugin, Presentation, Registry, Result, Tool,
};

use crate::{command, input};

const MAX_ARGUMENTS: usize = 20;
const USUAL_PROGRAMS: &str = "biome bun cargo cat cmake cp deno diff echo eslint find git go gofmt grep head jest \
    jq just ls make mkdir mv mypy node npm npx pip pip3 pnpm prettier pwd pyright pytest python python3 rg ruff rustc \
    rustfmt sort tail touch tsc uniq uv vitest wc which yarn";

pub struct Programs(ExecConfig);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ExecConfig {
    /// Programs that `exec` may run beside the usual ones.
    allow: Vec<String>,
    /// Programs that it may not run.
    deny: Vec<String>,
}

impl Plugin for Programs {
    const NAME: &str = "exec";
    type Config = ExecConfig;

    fn start(config: ExecConfig, _: &Host) -> Result<Self> {
        Ok(Self(config))
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Exec>();
    }
}

/// Runs one program from a list of development tools, without a shell: each argument reaches it
/// exactly as given.
#[derive(Deserialize, JsonSchema)]
struct Exec {
    /// The program's name alone, such as `cargo`.
    command: String,
    /// 20 at most.
    args: Option<Vec<String>>,
    /// A directory in the project.
    cwd: Option<String>,
    /// In milliseconds; ten minutes by default, an hour at most.
    timeout: Option<NonZeroU64>,
}

impl Tool<Exec> for Programs {
    const NAME: &str = "exec";
    const PRESENTATION: Presentation = Presentation::RUN;
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(
        &self,
        Exec {
            command: program,
            args,
            cwd,
            timeout,
        }: Exec,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        self.check(&program)?;
        let arguments = args.unwrap_or_default();
        if arguments.len() > MAX_ARGUMENTS {
            return Err(
                Error::invalid(format!("`args` has more than {MAX_ARGUMENTS} entries"))
                    .hint("use `bash`"),
            );
        }
        let directory = input::directory(cwd.as_deref(), cx)?;
        let mut process = command::process(&program, &arguments, timeout);
        process.cwd = Some(directory.absolute().into());
        let script = command::script_of(&[[vec![program], arguments].concat()], &directory, cx)?;
        Ok(command::plan(script, cx).await?.then(async move |cx| {
            Ok(command::report(
                &process,
                &cx.run(process.clone()).await?,
                "`timeout` allows longer",
                &cx,
            ))
        }))
    }
}

impl Programs {
    fn check(&self, program: &str) -> Result<()> {
        let ExecConfig { allow, deny } = &self.0;
        let mut allowed: Vec<_> = USUAL_PROGRAMS
            .split(' ')
            .chain(allow.iter().map(String::as_str))
            .collect();
        allowed.retain(|name| !deny.iter().any(|denied| denied == name));
        if allowed.contains(&program) {
            return Ok(());
        }
        let hint = match program.contains(' ') {
            true => "give the program alone as `command`, and the rest as `args`".into(),
            false => format!(
                "the user can change `tools.exec`; it runs {}",
                allowed.join(", ")
            ),
        };
        Err(Error::denied(format!(
            "`{}` is not a program that `exec` runs",
            headline(program, 100)
        ))
        .hint(hint))
    }
}
