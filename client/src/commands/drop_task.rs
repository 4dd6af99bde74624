//! `wstack drop`, which ends a task and says where its work is kept.

use wstack_protocol::Result;
use wstack_protocol::methods::{DropTask, TaskDropped};

use super::Context;
use crate::{output, progress, tasks};

pub(super) async fn run(name: String, cx: &Context) -> Result<()> {
    let request = DropTask {
        cwd: cx.cwd()?,
        name,
    };
    let dropped = progress::during("dropping the task", cx.call(request)).await?;
    cx.report(&dropped, print)
}

fn print(dropped: &TaskDropped) {
    let name = &dropped.name;
    match &dropped.kept_in {
        Some(kept_in) => {
            output::result(&format!("Dropped {name}. Its work is kept in {kept_in}."));
            let last_part = kept_in.rsplit('/').next().unwrap_or(kept_in);
            let branch = tasks::quoted(last_part);
            let kept_in = tasks::quoted(kept_in);
            output::note(format!("To get it back: git branch {branch} {kept_in}"));
        }
        None => output::result(&format!("Dropped {name}, which had no work to keep.")),
    }
    if let Some(folder) = &dropped.leftovers {
        let folder = folder.display();
        output::note(format!("Its ignored files stay for a while in {folder}."));
    }
}
