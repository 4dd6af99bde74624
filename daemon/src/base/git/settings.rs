//! Git's settings, as git lists them and as a config file holds them.

use wstack_api::Environment;
use wstack_api::git::Git;
use wstack_protocol::Result;

/// One line of a config file.
#[derive(Clone)]
pub struct Setting {
    /// Where it is from, such as `global` or `local`.
    scope: String,
    /// Its name, whose first and last parts are in lower case.
    pub key: String,
    /// Its value, which is `true` if the line has none.
    pub value: String,
}

impl Setting {
    /// Asks git for all of its settings. May block.
    pub fn list(git: &Git, env: &Environment) -> Result<Vec<Self>> {
        Ok(Self::all_in(&git.run_blocking(
            &super::LIST_VALUES,
            "",
            env,
        )?))
    }

    /// Returns whether it comes from the repository's own config, and not from the user's.
    pub fn is_the_repositorys(&self) -> bool {
        ["local", "worktree"].contains(&self.scope.as_str())
    }

    /// Reads what `git config --list --show-scope -z` has printed.
    pub(super) fn all_in(printed: &[u8]) -> Vec<Self> {
        let printed = String::from_utf8_lossy(printed);
        let fields: Vec<_> = printed.split('\0').collect();
        let mut settings = Vec::new();
        for &[scope, line] in fields.as_chunks().0 {
            let (key, value) = line.split_once('\n').unwrap_or((line, "true"));
            settings.push(Self {
                scope: scope.into(),
                key: key.into(),
                value: value.into(),
            });
        }
        settings
    }

    /// Returns the first part of the key.
    pub fn section(&self) -> &str {
        self.key.split('.').next().unwrap_or_default()
    }

    /// Returns the last part of the key.
    pub fn name(&self) -> &str {
        self.key.rsplit('.').next().unwrap_or_default()
    }

    /// Returns the lines that make this setting in a config file.
    pub fn to_lines(&self) -> String {
        let group = self.key.rsplit_once('.').unwrap_or_default().0;
        let heading = match group.split_once('.') {
            Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
            None => group.into(),
        };
        format!("[{heading}]\n\t{} = {}\n", self.name(), quoted(&self.value))
    }
}

fn quoted(text: &str) -> String {
    let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", escaped.replace('\n', "\\n"))
}
