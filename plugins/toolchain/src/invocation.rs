//! Commands as lists of words, and their conversion from and to shell text.

use std::path::{Path, PathBuf};

use wstack_api::shell::Script;
use wstack_api::{Error, Result, Workspace, with_slashes};

/// The commands that fetch a program if it is not installed. The program that they would launch is
/// looked up instead.
const LAUNCHERS: [&[&str]; 7] = [
    &["npx"],
    &["bunx"],
    &["pnpx"],
    &["uvx"],
    &["npm", "exec"],
    &["pnpm", "dlx"],
    &["yarn", "dlx"],
];

/// A program that has been found, with its arguments.
#[derive(Debug, Clone)]
pub struct Invocation {
    pub(crate) program: PathBuf,
    /// The command as rules see it. The first word is a path if the program is the project's own,
    /// so that it cannot pass for the system's.
    pub(crate) words: Vec<String>,
    pub(crate) directory: PathBuf,
    pub(crate) variables: Vec<(&'static str, &'static str)>,
    pub(crate) is_online: bool,
    /// The file that is the program's standard input.
    pub(crate) input: Option<PathBuf>,
}

impl Invocation {
    /// Makes a command that starts in `directory`, and is kept from registries.
    pub(crate) fn new(program: PathBuf, words: Vec<String>, directory: &Path) -> Self {
        Self {
            program,
            words,
            directory: directory.into(),
            variables: Vec::new(),
            is_online: false,
            input: None,
        }
    }

    /// Appends an argument.
    pub(crate) fn arg(self, word: &str) -> Self {
        self.args([word])
    }

    /// Appends an argument if it is wanted.
    pub(crate) fn arg_if(self, is_wanted: bool, word: &str) -> Self {
        self.args_if(is_wanted, &[word])
    }

    /// Appends arguments.
    pub(crate) fn args(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    /// Appends arguments if they are wanted.
    pub(crate) fn args_if(self, are_wanted: bool, words: &[&str]) -> Self {
        if !are_wanted {
            return self;
        }
        self.args(words.iter().copied())
    }

    /// Sets a variable for the program.
    pub(crate) fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    /// Has the program start in another directory.
    pub(crate) fn in_directory(mut self, directory: &Path) -> Self {
        if self.words[0].contains('/') && directory != self.directory {
            self.words[0] = with_slashes(&self.program);
        }
        self.directory = directory.into();
        self
    }

    /// Gives the program this file as its standard input.
    pub(crate) fn with_input(mut self, file: &Path) -> Self {
        self.input = Some(file.into());
        self
    }

    /// Lets Cargo and Go reach their registries.
    pub(crate) fn online(mut self) -> Self {
        self.is_online = true;
        self
    }

    /// Returns the program's name, without its directory or extension.
    pub(crate) fn program_name(&self) -> &str {
        program_name(&self.words[0])
    }

    /// Returns the script that rules and guards judge. Its text is what a person would type in the
    /// session's directory.
    pub fn script(&self, workspace: &Workspace) -> Script {
        let mut there = workspace.clone();
        there.cwd.clone_from(&self.directory);
        let mut script = Script::of_arguments(&self.words, &there);
        let words: Vec<_> = self.words.iter().map(|word| quoted(word)).collect();
        script.text = words.join(" ");
        if let Some(file) = &self.input {
            script.text += &format!(" < {}", quoted(&there.resolve(file).to_string()));
        }
        if self.directory != workspace.cwd {
            let directory = quoted(&workspace.resolve(&self.directory).to_string());
            script.text = format!("(cd {directory} && {})", script.text);
        }
        script
    }
}

/// Quotes a word for a shell. shlex alone would also quote every `--name=value`.
fn quoted(word: &str) -> String {
    let is_plain = word
        .chars()
        .all(|letter| letter.is_alphanumeric() || "-_./=:@,+".contains(letter));
    match shlex::try_quote(word) {
        Ok(quoted) if !is_plain || word.is_empty() => quoted.into_owned(),
        _ => word.into(),
    }
}

/// Returns the shell text that runs `commands` in `directory`, and stops at the first that fails.
pub fn as_shell_text(
    commands: &[Vec<String>],
    directory: &Path,
    workspace: &Workspace,
) -> Result<String> {
    let join = |words: &[String]| {
        shlex::try_join(words.iter().map(String::as_str))
            .map_err(|_| Error::invalid("an argument holds a NUL character").hint("leave it out"))
    };
    let mut texts = Vec::new();
    if directory != workspace.cwd {
        texts.push(join(&["cd".into(), directory.display().to_string()])?);
    }
    for words in commands {
        texts.push(join(words)?);
    }
    Ok(texts.join(" && "))
}

/// Splits a command from config into words, and takes a launcher such as `npx` off its front.
pub(crate) fn split_command(command: &str) -> Result<Vec<String>> {
    let mut words = shlex::split(command).unwrap_or_default();
    let launcher = LAUNCHERS.into_iter().find(|launcher| {
        let start = words.get(..launcher.len());
        start.is_some_and(|start| start == *launcher)
    });
    if let Some(launcher) = launcher {
        let rest = words.into_iter().skip(launcher.len());
        words = rest.skip_while(|word| word.starts_with('-')).collect();
        if let Some(package) = words.first_mut() {
            *package = program_of_package(package).into();
        }
    }
    if words.is_empty() {
        return Err(Error::config(format!("`{command}` is not a command")).hint("check its quotes"));
    }
    Ok(words)
}

/// Returns `biome` for `@biomejs/biome@2`.
fn program_of_package(package: &str) -> &str {
    let unscoped = package.rsplit_once('/').map_or(package, |(_, name)| name);
    unscoped.split_once('@').map_or(unscoped, |(name, _)| name)
}

/// Returns `biome` for `./node_modules/.bin/biome`.
pub(crate) fn program_name(program: &str) -> &str {
    let stem = Path::new(program).file_stem();
    stem.and_then(|stem| stem.to_str()).unwrap_or(program)
}

#[cfg(test)]
mod tests {
    use super::split_command;

    #[test]
    fn launchers_that_download_are_taken_off() {
        assert_eq!(
            split_command("npx -y @biomejs/biome@2 check 'a b'").unwrap(),
            ["biome", "check", "a b"]
        );
        assert_eq!(
            split_command("pnpm dlx eslint --fix").unwrap(),
            ["eslint", "--fix"]
        );
        assert_eq!(split_command("npm test").unwrap(), ["npm", "test"]);
        assert!(split_command("npx").is_err());
        assert!(split_command("tsc 'open").is_err());
    }
}
