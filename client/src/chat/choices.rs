//! What the completion menu can offer, and where each kind of choice comes from.

use std::path::{Path, PathBuf};

use wstack_protocol::Result;
use wstack_protocol::methods::{GetRoster, ListCommands, ListModels, ListModes, ListSessions};

use super::requests::Daemon;
use super::slash;
use crate::output;

const MAX_FILES: usize = 100_000;
const MAX_SESSIONS: usize = 100;
const SKIPPED_FOLDERS: [&str; 3] = [".git", "node_modules", ".venv"];

/// A kind of thing that can be completed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    Commands,
    Files,
    Models,
    Modes,
    Sessions,
    Agents,
}

/// One row of the menu.
#[derive(Clone)]
pub struct Choice {
    /// What choosing it types.
    pub text: String,
    /// A few words about it, or none.
    pub about: String,
}

impl Choice {
    /// Returns a choice that types `text`.
    pub fn new(text: impl Into<String>, about: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            about: about.into(),
        }
    }
}

/// Returns all choices of a kind.
pub async fn load(source: Source, daemon: Daemon) -> Result<Vec<Choice>> {
    let Daemon { link, cwd, env } = daemon;
    let mut choices = Vec::new();
    match source {
        Source::Files => choices = files_in_background(cwd).await,
        Source::Commands => {
            let others = link.call(ListCommands { cwd, env }).await?;
            choices = slash::own_commands();
            let own_count = choices.len();
            for command in others {
                if choices[..own_count]
                    .iter()
                    .all(|own| own.text != command.name)
                {
                    choices.push(Choice::new(command.name, command.description));
                }
            }
        }
        Source::Models => {
            let list = ListModels {
                cwd,
                env,
                ..ListModels::default()
            };
            for model in link.call(list).await?.models {
                let price = model.price.map(|rates| {
                    format!("${} in, ${} out a million", rates.input.0, rates.output.0)
                });
                choices.push(Choice::new(model.id, price.unwrap_or_default()));
            }
        }
        Source::Modes => {
            for mode in link.call(ListModes {}).await? {
                choices.push(Choice::new(mode.id, mode.description));
            }
        }
        Source::Sessions => {
            let list = ListSessions {
                cwd: Some(cwd),
                limit: Some(MAX_SESSIONS),
            };
            for session in link.call(list).await? {
                let about = format!("{} · {}", output::age(session.updated_at), session.title);
                choices.push(Choice::new(session.name.unwrap_or(session.id), about));
            }
        }
        Source::Agents => {
            for agent in link.call(GetRoster { cwd }).await? {
                let about = format!("{} · {}", agent.state, agent.session.title);
                choices.push(Choice::new(agent.address, about));
            }
        }
    }
    Ok(choices)
}

/// Lists files on a plain thread, since the runtime would wait for one of its own when the person
/// leaves.
async fn files_in_background(directory: PathBuf) -> Vec<Choice> {
    let (sender, files) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(files_under(&directory)));
    files.await.unwrap_or_default()
}

/// Returns the files and folders that git would not ignore, nearest first.
fn files_under(directory: &Path) -> Vec<Choice> {
    let walk = ignore::WalkBuilder::new(directory)
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| {
            SKIPPED_FOLDERS
                .iter()
                .all(|name| entry.file_name() != *name)
        })
        .build();
    let mut found = Vec::new();
    for entry in walk.skip(1).flatten().take(MAX_FILES) {
        if let Some(name) = relative_name(&entry, directory) {
            found.push((entry.depth(), name));
        }
    }
    found.sort_unstable();
    found
        .into_iter()
        .map(|(_, name)| Choice::new(name, ""))
        .collect()
}

/// Returns an entry's path with forward slashes, and with one at the end for a folder.
fn relative_name(entry: &ignore::DirEntry, directory: &Path) -> Option<String> {
    let path = entry.path().strip_prefix(directory).ok()?;
    let mut name = path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
    if entry.file_type()?.is_dir() {
        name.push('/');
    }
    Some(name)
}
