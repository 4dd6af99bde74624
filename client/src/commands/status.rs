//! `wstack status`: the one view of what needs a person.

use std::io::IsTerminal;

use clap::Args;
use wstack_protocol::Result;
use wstack_protocol::methods::ListTasks;

use super::{Context, news};
use crate::output::{self, Stream};
use crate::tasks::board::Board;
use crate::ui;

/// The width of what is printed to a pipe or a file.
const PIPED_WIDTH: usize = 80;

#[derive(Args)]
pub struct Status {
    /// Every project's tasks, those that landed more than a day ago too, and each in full
    #[arg(long, short)]
    all: bool,
}

impl Status {
    pub(super) async fn run(self, cx: &Context) -> Result<()> {
        let list = ListTasks {
            cwd: cx.cwd()?,
            names: Vec::new(),
            all: self.all,
        };
        let connection = cx.connect_quietly().await?;
        let tasks = connection.call(list).await?;
        cx.note_tasks_shown(&tasks);
        news::mention(&connection, cx).await;
        cx.report(&tasks, |tasks| {
            if tasks.is_empty() {
                output::note("No tasks. `wstack task NAME \"what to do\"` queues one.");
            }
            let board = Board {
                tasks,
                width: width(),
                shows_all: self.all,
            };
            for row in board.rows() {
                Stream::Out.styled(&row);
            }
        })
    }
}

fn width() -> usize {
    if std::io::stdout().is_terminal() {
        ui::size().width
    } else {
        PIPED_WIDTH
    }
}
