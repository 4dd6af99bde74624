//! Commands that change a repository. A plan states them, so guards and rules judge them as if they
//! were typed.

use std::sync::Arc;

use wstack_api::protocol::text::keep_ends;
use wstack_api::shell::Script;
use wstack_api::{Context, Effect, Error, Exit, Process, ProjectPath, Result};
use wstack_toolchain::{Repository, as_shell_text};

pub struct Steps {
    directory: ProjectPath,
    commands: Vec<Vec<String>>,
}

impl Steps {
    pub fn within(directory: ProjectPath) -> Self {
        Self {
            directory,
            commands: Vec::new(),
        }
    }

    pub fn add(&mut self, words: &[&str], paths: &[String]) {
        let paths = (!paths.is_empty())
            .then_some("--")
            .into_iter()
            .chain(paths.iter().map(String::as_str));
        self.commands.push(
            words
                .iter()
                .copied()
                .chain(paths)
                .map(String::from)
                .collect(),
        );
    }

    pub fn text(&self, cx: &Context) -> Result<String> {
        as_shell_text(&self.commands, self.directory.absolute(), cx.workspace())
    }

    /// `None` if there is nothing to run.
    pub fn effect(&self, cx: &Context) -> Result<Option<Effect>> {
        let script = Script::parse(&self.text(cx)?, cx.workspace());
        Ok((!self.commands.is_empty()).then(|| Effect::Run(Arc::new(script))))
    }

    /// Stops at the first that fails. The error's hint has those that are left.
    pub async fn run(&self, cx: &Context) -> Result<()> {
        for (at, words) in self.commands.iter().enumerate() {
            let mut process = match &*words[0] {
                "git" => Repository::around(&self.directory, cx)?.process(&words[1..]),
                program => Process::new(program, &words[1..]),
            };
            (process.cwd, process.merge_output) = (Some(self.directory.absolute().into()), true);
            let finished = cx.run(process).await?;
            if finished.exit != Exit::Code(0) {
                let said = keep_ends(finished.stdout.text(), 8000);
                let left = as_shell_text(
                    &self.commands[at..],
                    self.directory.absolute(),
                    cx.workspace(),
                )?;
                let problem = format!(
                    "`{}` {}:\n{}",
                    words[..2].join(" "),
                    finished.exit,
                    said.trim_end()
                );
                return Err(Error::failed(problem)
                    .hint(format!("mend that; what is left to do is: {left}")));
            }
        }
        Ok(())
    }
}
