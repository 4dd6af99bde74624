//! Changes that the person has typed in an editor and not saved.
//!
//! A write to such a file first saves the buffer, as the person might have. From there it is a
//! write like any other, so that it is atomic and undo goes back to their text. Then the buffer
//! gets the result.

mod lineage;

use std::sync::Arc;

use wstack_api::git::Git;
use wstack_api::protocol::{MAX_BUFFER_BYTES, Timestamp};
use wstack_api::{
    ContextBackend, Effects, Error, Plan, ProjectPath, Result, Snapshot, blocking, lock,
};

pub(crate) use self::lineage::Lineage;
use self::lineage::{State, Version};
use crate::editor::Editor;
use crate::turn::Turn;
use crate::writes;

const BOM: char = '\u{feff}';

/// A buffer that has been saved for a write.
pub(crate) struct SavedBuffer {
    editor: Arc<Editor>,
    path: ProjectPath,
    text: String,
}

impl Turn {
    pub async fn unsaved_version(&self, mut file: Snapshot) -> Option<Snapshot> {
        let (state, text) = self.look(&*self.editors().pop()?, &file).await?;
        if state == State::Uncertain {
            self.warn(format!(
                "{}; the agent sees the file until you save or reload it",
                in_doubt(&file.path)
            ));
            return None;
        }
        file.bytes = Some(text.as_bytes().into());
        Some(file)
    }

    /// Fails, with nothing saved, if a write would lose something that the person has typed, or
    /// newer work in the file.
    pub async fn save_buffers(&self, effects: &Effects) -> Result<Vec<SavedBuffer>> {
        let Some(editor) = self.editors().pop() else {
            return Ok(Vec::new());
        };
        let (mut saving, mut saved) = (Plan::new(), Vec::new());
        for write in effects.writes() {
            let (path, file) = (write.path.clone(), on_disk(&write.path).await?);
            let Some((state, text)) = self.look(&editor, &file).await else {
                continue;
            };
            if state == State::Uncertain {
                let hint = "nothing was written; ask the user to save or reload it";
                return Err(Error::conflict(in_doubt(&path)).hint(hint));
            }
            if state == State::Diverged {
                return Err(Error::conflict(format!(
                    "`{path}` has unsaved changes in the user's editor, and has also changed on disk"
                ))
                .hint("nothing was written; ask the user to save or reload it"));
            }
            if write.before.as_deref() != Some(text.as_bytes()) {
                return Err(Error::conflict(format!(
                    "`{path}` has unsaved changes in the user's editor, which this call would lose"
                ))
                .hint("nothing was written; `read` it again, then use `edit`"));
            }
            saving = saving.and_write(file, text.clone());
            saved.push(SavedBuffer {
                editor: editor.clone(),
                path,
                text,
            });
        }
        if !saved.is_empty() {
            self.control.check()?;
            let (effects, locks) = (Effects::from(saving.effects), self.session.locks.clone());
            blocking(move || writes::apply(&effects, &locks, None)).await?;
        }
        saved
            .iter()
            .for_each(|buffer| buffer.editor.note(&buffer.path, &buffer.text));
        Ok(saved)
    }

    /// A buffer that later has one of these versions is only behind.
    pub async fn note_written(&self, effects: &Effects) {
        let Some(editor) = self.editors().pop() else {
            return;
        };
        for write in effects.writes() {
            if let Ok(file) = on_disk(&write.path).await {
                text_of(&file)
                    .into_iter()
                    .for_each(|text| editor.note(&write.path, text));
            }
        }
    }

    /// An editor reloads a file by itself, but not into a buffer that it takes for modified.
    pub async fn update_buffers(&self, saved: Vec<SavedBuffer>) {
        for buffer in saved {
            let Ok(file) = on_disk(&buffer.path).await else {
                continue;
            };
            let Some(new) = text_of(&file).filter(|new| *new != buffer.text) else {
                continue;
            };
            if !self.update(&buffer, new).await {
                let path = &buffer.path;
                self.warn(format!(
                    "the editor's buffer for `{path}` lacks the agent's change, which is on disk; reload it"
                ));
            }
        }
    }

    async fn update(&self, buffer: &SavedBuffer, new: &str) -> bool {
        let (editor, path) = (&buffer.editor, buffer.path.absolute());
        let Some(now) = self.ask_editor(editor, path, None).await else {
            return false;
        };
        // If the person has typed meanwhile, the next look will find that the two have diverged.
        let now = Version::of(&now);
        now == Version::of(new)
            || now == Version::of(&buffer.text)
                && self
                    .ask_editor(editor, path, Some(plain(new)))
                    .await
                    .is_some()
    }

    /// The buffer's text as it would be saved, unless the file has all of it.
    async fn look(&self, editor: &Editor, file: &Snapshot) -> Option<(State, String)> {
        let (disk, path) = (text_of(file)?, file.path.absolute());
        let buffer = self.ask_editor(editor, path, None).await?;
        let written_at = path.metadata().and_then(|it| it.modified()).ok();
        let was_running = written_at
            .and_then(|at| at.try_into().ok())
            .is_some_and(|at| self.was_running(at));
        let state =
            lock(&editor.files)
                .entry(path.into())
                .or_default()
                .look(&buffer, disk, was_running);
        if state == State::Saved {
            return None;
        }
        let text = in_style_of(disk, &buffer);
        if self.git_has_stored(&text).await {
            lock(&editor.files)
                .entry(path.into())
                .or_default()
                .note_out_of_date();
            return None;
        }
        Some((state, text))
    }

    /// A text that git has is no typing. The file has moved on from it, as in a pull or a change of
    /// branch.
    async fn git_has_stored(&self, text: &str) -> bool {
        let git = Git::for_looking(&self.setup.workspace.root, &self.setup.env, false);
        let env = self.setup.env.clone();
        let text = text.to_owned();
        let look_up = move || {
            let id = git.run_blocking(&["hash-object", "--no-filters", "--stdin"], &text, &env)?;
            git.run_blocking(
                &["cat-file", "-e", String::from_utf8_lossy(&id).trim()],
                "",
                &env,
            )
        };
        blocking(look_up).await.is_ok()
    }

    fn was_running(&self, at: Timestamp) -> bool {
        let parents = self.setup.sponsors.iter().map(|sponsor| &sponsor.session);
        parents
            .chain([&self.session])
            .any(|session| session.recorder.read(|state| state.was_running(at)))
    }
}

impl Editor {
    fn note(&self, path: &ProjectPath, disk: &str) {
        lock(&self.files)
            .entry(path.absolute().into())
            .or_default()
            .note(disk);
    }
}

fn in_doubt(path: &ProjectPath) -> String {
    format!(
        "the editor's buffer for `{path}` lacks lines that the file has, and either may be the newer"
    )
}

async fn on_disk(path: &ProjectPath) -> Result<Snapshot> {
    let path = path.clone();
    blocking(move || Snapshot::take(path)).await
}

fn text_of(file: &Snapshot) -> Option<&str> {
    let bytes = file
        .bytes
        .as_deref()
        .filter(|bytes| bytes.len() <= MAX_BUFFER_BYTES && !bytes.contains(&0))?;
    str::from_utf8(bytes).ok()
}

/// As editors hold text.
fn plain(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n")
}

/// Some editors leave out the last line break.
fn in_style_of(disk: &str, buffer: &str) -> String {
    let mut text = plain(buffer);
    if disk.ends_with('\n') && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    if disk.matches("\r\n").count() * 2 > disk.matches('\n').count() {
        text = text.replace('\n', "\r\n");
    }
    if disk.starts_with(BOM) {
        text.insert(0, BOM);
    }
    text
}
