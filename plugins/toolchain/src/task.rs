//! Work whose commands are known before any of them runs, so that a tool's plan can state them.

use wstack_api::Result;

use crate::invocation::Invocation;
use crate::ran::Ran;

/// Commands, and how to make a `T` of what they print.
/// [`Toolchain::perform`](crate::Toolchain::perform) runs them.
#[must_use]
pub struct Task<T> {
    /// The commands that come first. Each must succeed before the next one starts.
    pub(crate) preparations: Vec<Invocation>,
    /// The commands whose output is read.
    pub(crate) commands: Vec<Invocation>,
    pub(crate) read: Box<dyn FnOnce(Vec<Ran>) -> Result<T> + Send>,
    /// A name for what does the work, such as `cargo clippy`.
    pub label: String,
}

impl<T> Task<T> {
    /// Makes a task of one command.
    pub(crate) fn new(
        command: Invocation,
        read: impl FnOnce(Ran) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::of_several(vec![command], |mut runs| read(runs.remove(0)))
    }

    /// Makes a task of several commands, which all run whatever their exit status.
    pub(crate) fn of_several(
        commands: Vec<Invocation>,
        read: impl FnOnce(Vec<Ran>) -> Result<T> + Send + 'static,
    ) -> Self {
        Self {
            preparations: Vec::new(),
            label: commands.first().map(label_of).unwrap_or_default(),
            commands,
            read: Box::new(read),
        }
    }

    /// Sets the commands that must succeed first.
    pub(crate) fn after(mut self, preparations: Vec<Invocation>) -> Self {
        self.preparations = preparations;
        self
    }

    /// Replaces the label.
    pub(crate) fn labelled(mut self, label: &str) -> Self {
        self.label = label.into();
        self
    }

    /// Returns all commands, in the order in which they run.
    pub fn commands(&self) -> impl Iterator<Item = &Invocation> {
        self.preparations.iter().chain(&self.commands)
    }

    /// Returns the name of the last program that would run.
    pub fn program(self) -> String {
        let last = self.commands().last();
        last.map(Invocation::program_name)
            .unwrap_or_default()
            .into()
    }
}

fn label_of(command: &Invocation) -> String {
    let program = command.program_name();
    match command.words.get(1) {
        Some(action) if matches!(program, "cargo" | "go") => format!("{program} {action}"),
        _ => program.into(),
    }
}
