//! `wstack tell`: feedback for a task, whether its agent is running or not.

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::{TellTask, Told};

use super::{Context, TaskArgument, prompt};
use crate::{output, tasks};

#[derive(Args)]
pub struct Tell {
    #[command(flatten)]
    task: TaskArgument,
    /// What to say. Piped input is added to it
    text: Vec<String>,
}

impl Tell {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let name = self.task.name;
        let example = format!("wstack tell {} \"add a test\"", tasks::quoted(&name));
        let request = TellTask {
            cwd: cx.cwd()?,
            text: prompt::read(&self.text, &example)?,
            name,
            env: cx.env(),
        };
        let told = cx.call(request).await?;
        cx.report(&told, print)
    }
}

fn print(told: &Told) {
    output::note(tasks::delivery(told));
    if told.task.request.is_some() {
        let name = tasks::argument(&told.task);
        let situation = tasks::situation(&told.task).text();
        output::note(format!("It still {situation}"));
        output::note(format!(
            "It takes no step until `wstack approve {name}` or `wstack deny {name}`."
        ));
    }
}
