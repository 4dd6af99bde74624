//! Work whose commands are known before any of them runs, so that a tool's plan can state them.

use std::path::{Path, PathBuf};

use wstack_api::shell::Script;
use wstack_api::{Error, Result, Workspace, with_slashes};

use crate::{Ran, Toolchain};

/// Commands, and how to make a `T` of what they print.
#[must_use]
pub struct Task<T> {
    /// Each of these must succeed before the next one starts.
    preparations: Vec<Invocation>,
    commands: Vec<Invocation>,
    read: Box<dyn FnOnce(Vec<Ran>) -> Result<T> + Send>,
    /// What does the work, such as `cargo clippy`.
    pub label: String,
}

/// A program that has been found, with its arguments.
#[derive(Debug, Clone)]
pub struct Invocation {
    pub(crate) program: PathBuf,
    /// The first is a path if the program is the project's own, so that it cannot pass for the
    /// system's.
    pub(crate) words: Vec<String>,
    pub(crate) directory: PathBuf,
    pub(crate) variables: Vec<(&'static str, &'static str)>,
    pub(crate) is_online: bool,
    input: Option<PathBuf>,
}

impl<T> Task<T> {
    pub(crate) fn new(
        command: Invocation,
        read: impl FnOnce(Ran) -> Result<T> + Send + 'static,
    ) -> Self {
        Self::of_several(vec![command], |mut runs| read(runs.remove(0)))
    }

    pub(crate) fn of_several(
        commands: Vec<Invocation>,
        read: impl FnOnce(Vec<Ran>) -> Result<T> + Send + 'static,
    ) -> Self {
        let label = commands.first().map(Invocation::label).unwrap_or_default();
        Self {
            preparations: Vec::new(),
            commands,
            read: Box::new(read),
            label,
        }
    }

    pub(crate) fn after(self, preparations: impl IntoIterator<Item = Invocation>) -> Self {
        Self {
            preparations: preparations.into_iter().collect(),
            ..self
        }
    }

    pub(crate) fn labelled(self, label: &str) -> Self {
        Self {
            label: label.into(),
            ..self
        }
    }

    /// In the order in which they run.
    pub fn commands(&self) -> impl Iterator<Item = &Invocation> {
        self.preparations.iter().chain(&self.commands)
    }
}

impl Invocation {
    pub(crate) fn and(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    pub(crate) fn and_if(self, is_wanted: bool, word: &str) -> Self {
        self.and(is_wanted.then_some(word))
    }

    pub(crate) fn within(mut self, directory: &Path) -> Self {
        if self.words[0].contains('/') && directory != self.directory {
            self.words[0] = with_slashes(&self.program);
        }
        Self {
            directory: directory.into(),
            ..self
        }
    }

    /// Gives the program this file as its standard input.
    pub(crate) fn reading(self, file: &Path) -> Self {
        Self {
            input: Some(file.into()),
            ..self
        }
    }

    /// Lets Cargo and Go reach their registries.
    pub(crate) fn online(self) -> Self {
        Self {
            is_online: true,
            ..self
        }
    }

    /// What rules and guards judge. Its text is what a person would type in the session's
    /// directory.
    pub fn script(&self, workspace: &Workspace) -> Script {
        let mut there = workspace.clone();
        there.cwd.clone_from(&self.directory);
        let mut script = Script::of_arguments(&self.words, &there);
        script.text = Vec::from_iter(self.words.iter().map(|word| quoted(word))).join(" ");
        if let Some(file) = &self.input {
            script.text += &format!(" < {}", quoted(&there.resolve(file).to_string()));
        }
        if self.directory != workspace.cwd {
            let directory = quoted(&workspace.resolve(&self.directory).to_string());
            script.text = format!("(cd {directory} && {})", script.text);
        }
        script
    }

    fn label(&self) -> String {
        match (crate::run::name_of(&self.words[0]), self.words.get(1)) {
            (program @ ("cargo" | "go"), Some(action)) => format!("{program} {action}"),
            (program, _) => program.into(),
        }
    }
}

impl Toolchain<'_> {
    pub async fn perform<T>(&self, task: Task<T>) -> Result<T> {
        for command in &task.preparations {
            self.invoke(command, None).await?.succeeded()?;
        }
        let mut runs = Vec::new();
        for command in &task.commands {
            let input = match &command.input {
                Some(file) => self.cx.load(file).await?.bytes.map(|bytes| bytes.to_vec()),
                None => None,
            };
            runs.push(self.invoke(command, input).await?);
        }
        (task.read)(runs)
    }

    /// A command that starts in the package's directory. Fails if its program is not installed.
    pub(crate) fn command(&self, words: &[impl AsRef<str>]) -> Result<Invocation> {
        let mut words: Vec<String> = words.iter().map(|word| word.as_ref().into()).collect();
        let name = words
            .first_mut()
            .ok_or_else(|| Error::config("the command is empty"))?;
        let (program, directory) = (self.find(name)?, self.package.directory.clone());
        if program.starts_with(&self.cx.workspace().root) {
            *name = with_slashes(program.strip_prefix(&directory).unwrap_or(&program));
        }
        Ok(Invocation {
            program,
            words,
            directory,
            variables: Vec::new(),
            is_online: false,
            input: None,
        })
    }

    /// `paths` from the package's directory, spelt so that none is taken for an option; `.` if
    /// there are none.
    pub(crate) fn operands(&self, paths: &[PathBuf]) -> Vec<String> {
        let operand = |path: &PathBuf| match with_slashes(
            path.strip_prefix(&self.package.directory).unwrap_or(path),
        ) {
            name if name.starts_with(['-', '@', '!']) => format!("./{name}"),
            name => name,
        };
        if paths.is_empty() {
            vec![".".into()]
        } else {
            paths.iter().map(operand).collect()
        }
    }

    /// The Go packages that hold `paths`.
    pub(crate) fn go_packages(&self, paths: &[PathBuf]) -> Vec<String> {
        let pattern = |path: &PathBuf| {
            let relative =
                Path::new(".").join(path.strip_prefix(&self.package.directory).unwrap_or(path));
            with_slashes(&if path.is_dir() {
                relative.join("...")
            } else {
                relative.with_file_name("")
            })
        };
        let patterns: std::collections::BTreeSet<_> = paths.iter().map(pattern).collect();
        if paths.is_empty() {
            vec!["./...".into()]
        } else {
            patterns.into_iter().collect()
        }
    }
}

/// shlex alone would also quote every `--name=value`.
fn quoted(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|it| it.is_alphanumeric() || "-_./=:@,+".contains(it));
    match shlex::try_quote(word) {
        Ok(quoted) if !is_plain || word.is_empty() => quoted.into_owned(),
        _ => word.into(),
    }
}

/// The shell text that would run these commands in `directory`, and stop at the first that fails.
pub fn as_shell_text(
    commands: &[Vec<String>],
    directory: &Path,
    workspace: &Workspace,
) -> Result<String> {
    let cd = vec!["cd".into(), directory.display().to_string()];
    let all = (directory != workspace.cwd)
        .then_some(&cd)
        .into_iter()
        .chain(commands);
    let texts: Result<Vec<_>, _> = all
        .map(|words| shlex::try_join(words.iter().map(String::as_str)))
        .collect();
    Ok(texts
        .map_err(|_| Error::invalid("an argument holds a NUL character").hint("leave it out"))?
        .join(" && "))
}
