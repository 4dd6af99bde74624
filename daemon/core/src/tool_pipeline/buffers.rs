//! Keeps tool calls and editors in step, so that nothing is lost that a person typed and did not
//! save.
//!
//! A write to such a file first saves the buffer, as the person might have. From there it is a
//! write like any other, so that it is atomic and undo goes back to their text. Then the buffer
//! gets the result.

use std::collections::HashMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use wstack_api::git::Git;
use wstack_api::protocol::{MAX_BUFFER_BYTES, PlannedFile, Timestamp};
use wstack_api::{
    BoxFuture, Effect, Effects, Error, FileWrite, Plan, ProjectPath, Result, Snapshot, blocking,
    lock,
};

use crate::basics::Basics;
use crate::control::Control;
use crate::editors::{BOM, BufferState, Editor, Version};
use crate::notices::Notices;
use crate::observer::{CallObserver, ObservedCall};
use crate::scope::Scope;
use crate::session::Family;

/// How long an editor may take to answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// How much text an editor is sent for all the files of one call.
const MAX_PLAN_BYTES: usize = 2 * MAX_BUFFER_BYTES;

/// The observer that shows editors each plan, and saves and updates their buffers.
pub(crate) struct Buffers {
    scope: Arc<Scope>,
    family: Family,
    notices: Arc<Notices>,
    control: Control,
    /// Set once the editor has let a question time out. It is then asked no more.
    is_editor_silent: AtomicBool,
    /// By call, the buffers that were saved for it and wait for its result.
    saved: Mutex<HashMap<String, Vec<SavedBuffer>>>,
}

/// A buffer that has been saved for a write.
struct SavedBuffer {
    editor: Weak<Editor>,
    path: ProjectPath,
    text: String,
}

/// A buffer that holds something which its file does not.
struct UnsavedBuffer {
    state: BufferState,
    /// The text as it would be saved.
    text: String,
}

impl CallObserver for Buffers {
    fn planned(&self, call: ObservedCall<'_>) {
        let editors = self.editors();
        if editors.is_empty() {
            return;
        }
        let mut files = planned_files(call.effects);
        for file in &mut files {
            // Editors keep what they show. A text with markers will not do, since one might save it
            // as the file.
            let mut texts = file.old_text.iter().chain(&file.new_text);
            if texts.any(|text| self.scope.redactor.scrub_now(text).as_ref() != Some(text)) {
                file.old_text = None;
                file.new_text = None;
            }
        }
        if !files.is_empty() {
            for editor in editors {
                editor.show_plan(call.id, files.clone());
            }
        }
    }

    fn approved<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let saved = self.save(call.effects).await?;
            if !saved.is_empty() {
                lock(&self.saved).insert(call.id.into(), saved);
            }
            Ok(())
        })
    }

    fn applied<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move {
            self.note_written(call.effects).await;
            let saved = lock(&self.saved).remove(call.id);
            for buffer in saved.unwrap_or_default() {
                self.update(&buffer).await;
            }
            None
        })
    }

    fn reviewed<'a>(&'a self, call: ObservedCall<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.note_written(call.effects))
    }
}

impl Buffers {
    pub(super) fn new(basics: &Basics) -> Self {
        Self {
            scope: basics.scope.clone(),
            family: basics.family.clone(),
            notices: basics.notices.clone(),
            control: basics.control.clone(),
            is_editor_silent: AtomicBool::new(false),
            saved: Mutex::default(),
        }
    }

    /// Returns the file as the editor has it, if that has changes which are not saved.
    pub async fn unsaved_version(&self, mut file: Snapshot) -> Option<Snapshot> {
        let editor = self.editors().pop()?;
        let buffer = self.look(&editor, &file).await?;
        if buffer.state == BufferState::Uncertain {
            self.notices.warn(format!(
                "{}; the agent sees the file until you save or reload it",
                in_doubt(&file.path)
            ));
            return None;
        }
        file.bytes = Some(buffer.text.as_bytes().into());
        Some(file)
    }

    /// Saves the buffers of the files that a call will write. Fails, with nothing saved, if a write
    /// would lose something that the person has typed, or newer work in the file.
    async fn save(&self, effects: &Effects) -> Result<Vec<SavedBuffer>> {
        let Some(editor) = self.editors().pop() else {
            return Ok(Vec::new());
        };
        let mut saving = Plan::new();
        let mut saved = Vec::new();
        for write in effects.writes() {
            let file = on_disk(&write.path).await?;
            let Some(buffer) = self.look(&editor, &file).await else {
                continue;
            };
            buffer.check_kept_by(write)?;
            saving = saving.and_write(file, buffer.text.clone());
            saved.push(SavedBuffer {
                editor: Arc::downgrade(&editor),
                path: write.path.clone(),
                text: buffer.text,
            });
        }
        if !saved.is_empty() {
            self.control.check()?;
            let effects = Effects::from(saving.effects);
            let locks = self.family.own.locks.clone();
            blocking(move || locks.write(&effects, None)).await?;
        }
        for buffer in &saved {
            editor.note_version(buffer.path.absolute(), &buffer.text);
        }
        Ok(saved)
    }

    /// Notes what a call has left in its files. A buffer that later has one of these versions is
    /// only behind.
    async fn note_written(&self, effects: &Effects) {
        let Some(editor) = self.editors().pop() else {
            return;
        };
        for write in effects.writes() {
            if let Ok(file) = on_disk(&write.path).await
                && let Some(text) = text_of(&file)
            {
                editor.note_version(write.path.absolute(), text);
            }
        }
    }

    /// Gives a saved buffer what its file holds. An editor reloads a file by itself, but not into a
    /// buffer that it takes for modified.
    async fn update(&self, buffer: &SavedBuffer) {
        let path = &buffer.path;
        let Ok(file) = on_disk(path).await else {
            return;
        };
        if let Some(written) = text_of(&file)
            && written != buffer.text
            && !self.replace_text(buffer, written).await
        {
            self.notices.warn(format!(
                "the editor's buffer for `{path}` lacks the agent's change, which is on disk; \
                 reload it"
            ));
        }
    }

    /// Puts `written` in the buffer, and returns whether it is there.
    async fn replace_text(&self, buffer: &SavedBuffer, written: &str) -> bool {
        let Some(editor) = buffer.editor.upgrade() else {
            return false;
        };
        let path = buffer.path.absolute();
        let Some(present) = self.ask(&editor, path, None).await else {
            return false;
        };
        let present = Version::of(&present);
        if present == Version::of(written) {
            return true;
        }
        // If the person has typed meanwhile, the next look will find that the two have diverged.
        present == Version::of(&buffer.text)
            && self
                .ask(&editor, path, Some(plain(written)))
                .await
                .is_some()
    }

    /// Returns the file's buffer, unless the file has all of it.
    async fn look(&self, editor: &Editor, file: &Snapshot) -> Option<UnsavedBuffer> {
        let disk = text_of(file)?;
        let path = file.path.absolute();
        let buffer = self.ask(editor, path, None).await?;
        let state = editor.compare(path, &buffer, disk, self.was_written_during_turn(path));
        if state == BufferState::Saved {
            return None;
        }
        let text = in_style_of(disk, &buffer);
        if self.git_has_stored(&text).await {
            editor.note_out_of_date(path);
            return None;
        }
        Some(UnsavedBuffer { state, text })
    }

    /// Whether git has this text. Such a text is no typing: the file has moved on from it, as in a
    /// pull or a change of branch.
    async fn git_has_stored(&self, text: &str) -> bool {
        let settings = self.scope.settings.clone();
        let git = Git::for_looking(&settings.workspace.root, &settings.env, false);
        let text = text.to_owned();
        let look_up = move || {
            let env = &settings.env;
            let id = git.run_blocking(&["hash-object", "--no-filters", "--stdin"], &text, env)?;
            let id = String::from_utf8_lossy(&id);
            git.run_blocking(&["cat-file", "-e", id.trim()], "", env)
        };
        blocking(look_up).await.is_ok()
    }

    /// Whether a turn of this family was running when the file was last written.
    fn was_written_during_turn(&self, path: &Path) -> bool {
        let modified = path.metadata().and_then(|metadata| metadata.modified());
        let Some(at) = modified.ok().and_then(|at| Timestamp::try_from(at).ok()) else {
            return false;
        };
        let mut sessions = self.family.sessions();
        sessions.any(|session| session.recorder.read(|state| state.was_running(at)))
    }

    /// Returns the family's editors, since a subagent works in the same files as its parent. The
    /// last one is asked for buffers.
    fn editors(&self) -> Vec<Arc<Editor>> {
        let sessions = self.family.sessions().rev();
        sessions
            .flat_map(|session| session.editors.present())
            .collect()
    }

    /// Returns what a buffer holds, after `new_text` has been put in it. Returns `None` if the
    /// editor cannot or does not say.
    async fn ask(&self, editor: &Editor, path: &Path, new_text: Option<String>) -> Option<String> {
        if self.is_editor_silent.load(Ordering::Relaxed) {
            return None;
        }
        tokio::select! {
            text = editor.ask(path, new_text) => text,
            () = self.control.stopped.cancelled() => None,
            () = tokio::time::sleep(PATIENCE) => {
                self.is_editor_silent.store(true, Ordering::Relaxed);
                self.notices.warn(format!(
                    "the editor has not answered for {PATIENCE:?}; \
                     this turn goes on with the saved files"
                ));
                None
            }
        }
    }
}

impl UnsavedBuffer {
    /// Fails unless the write builds on this buffer, and the buffer on the file.
    fn check_kept_by(&self, write: &FileWrite) -> Result<()> {
        const ASK_USER: &str = "nothing was written; ask the user to save or reload it";
        let path = &write.path;
        let unsaved = format!("`{path}` has unsaved changes in the user's editor");
        match self.state {
            BufferState::Uncertain => Err(Error::conflict(in_doubt(path)).hint(ASK_USER)),
            BufferState::Diverged => {
                let message = format!("{unsaved}, and has also changed on disk");
                Err(Error::conflict(message).hint(ASK_USER))
            }
            _ if write.before.as_deref() != Some(self.text.as_bytes()) => {
                let error = Error::conflict(format!("{unsaved}, which this call would lose"));
                Err(error.hint("nothing was written; `read` it again, then use `edit`"))
            }
            _ => Ok(()),
        }
    }
}

/// Lists the files of a plan. A written one comes with its texts, as long as there is room.
fn planned_files(effects: &Effects) -> Vec<PlannedFile> {
    let mut room = MAX_PLAN_BYTES;
    let mut files = Vec::new();
    for effect in effects.iter() {
        match effect {
            Effect::Read(path) | Effect::Modify(path) => files.push(without_texts(path)),
            Effect::Write(write) => {
                let file = with_texts(write, &mut room);
                files.push(file.unwrap_or_else(|| without_texts(&write.path)));
            }
            _ => {}
        }
    }
    files
}

fn without_texts(path: &ProjectPath) -> PlannedFile {
    PlannedFile {
        path: path.absolute().into(),
        old_text: None,
        new_text: None,
    }
}

/// Takes the write's size from `room`. Returns `None` if it does not fit, or is not text.
fn with_texts(write: &FileWrite, room: &mut usize) -> Option<PlannedFile> {
    let before = write.before.as_deref();
    let after = write.after.as_deref();
    let size = before.unwrap_or_default().len() + after.unwrap_or_default().len();
    *room = room.checked_sub(size)?;
    let old_text = before.map(str::from_utf8).transpose().ok()?;
    let new_text = after.map(str::from_utf8).transpose().ok()?;
    Some(PlannedFile {
        path: write.path.absolute().into(),
        old_text: old_text.map(String::from),
        new_text: new_text.map(String::from),
    })
}

fn in_doubt(path: &ProjectPath) -> String {
    format!(
        "the editor's buffer for `{path}` lacks lines that the file has, \
         and either may be the newer"
    )
}

async fn on_disk(path: &ProjectPath) -> Result<Snapshot> {
    let path = path.clone();
    blocking(move || Snapshot::take(path)).await
}

/// Returns the file's text, if it is one that an editor could be asked about.
fn text_of(file: &Snapshot) -> Option<&str> {
    let bytes = file.bytes.as_deref()?;
    if bytes.len() > MAX_BUFFER_BYTES || bytes.contains(&0) {
        return None;
    }
    str::from_utf8(bytes).ok()
}

/// Returns a text as editors hold it: with no byte order mark, and plain line breaks.
fn plain(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n")
}

/// Returns a buffer's text with the file's line breaks and byte order mark. Some editors also leave
/// out the last line break.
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
