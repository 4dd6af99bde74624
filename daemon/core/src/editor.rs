//! The editors that have a session open: what they are told, and how they are asked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use wstack_api::protocol::{BufferRequest, MAX_BUFFER_BYTES, PlannedFile};
use wstack_api::{ContextBackend, Effect, Effects, EventKind, FileWrite, lock};

use crate::buffers::Lineage;
use crate::new_id;
use crate::turn::Turn;

const PATIENCE: Duration = Duration::from_secs(10);
const QUEUED_MESSAGES: usize = 64;
/// For all the files of one call.
const MAX_PLAN_BYTES: usize = 2 * MAX_BUFFER_BYTES;

/// The one that came last is last.
#[derive(Default)]
pub(crate) struct Editors(Mutex<Vec<Weak<Editor>>>);

pub(crate) struct Editor {
    messages: mpsc::Sender<EventKind>,
    waiting: Mutex<HashMap<String, oneshot::Sender<Option<String>>>>,
    pub files: Mutex<HashMap<PathBuf, Lineage>>,
}

/// An editor's place in a session. Dropping it leaves.
pub struct EditorSeat {
    messages: mpsc::Receiver<EventKind>,
    _editor: Arc<Editor>,
}

impl EditorSeat {
    /// The next event that is for this editor alone.
    pub async fn next(&mut self) -> Option<EventKind> {
        self.messages.recv().await
    }
}

impl Editors {
    pub fn seat(&self) -> EditorSeat {
        let (sender, messages) = mpsc::channel(QUEUED_MESSAGES);
        let editor = Arc::new(Editor {
            messages: sender,
            waiting: Mutex::default(),
            files: Mutex::default(),
        });
        let mut all = lock(&self.0);
        all.retain(|editor| editor.strong_count() > 0);
        all.push(Arc::downgrade(&editor));
        EditorSeat {
            messages,
            _editor: editor,
        }
    }

    pub fn answer(&self, request_id: &str, text: Option<String>) -> bool {
        let waiter = self
            .present()
            .iter()
            .find_map(|editor| lock(&editor.waiting).remove(request_id));
        waiter.is_some_and(|waiter| waiter.send(text).is_ok())
    }

    fn present(&self) -> Vec<Arc<Editor>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Turn {
    /// A subagent works in the same files as its parent. The last one is asked for buffers.
    pub fn editors(&self) -> Vec<Arc<Editor>> {
        let parents = self
            .setup
            .sponsors
            .iter()
            .rev()
            .map(|sponsor| &sponsor.session);
        parents
            .chain([&self.session])
            .flat_map(|session| session.editors.present())
            .collect()
    }

    pub fn show_plan(self: &Arc<Self>, call_id: &str, effects: &Effects) {
        for editor in self.editors() {
            let mut files = planned_files(effects);
            for file in &mut files {
                // Editors keep what they show. A text with markers will not do, since one might
                // save it as the file.
                let mut texts = file.old_text.iter().chain(&file.new_text);
                if texts.any(|text| self.scrub_now(text).as_ref() != Some(text)) {
                    file.old_text = None;
                    file.new_text = None;
                }
            }
            if !files.is_empty() {
                // An editor that is this far behind does without.
                _ = editor.messages.try_send(EventKind::ToolPlanned {
                    call_id: call_id.into(),
                    files,
                });
            }
        }
    }

    /// What the buffer holds, after `new_text` has been put in it. `None` if the editor cannot or
    /// does not say.
    pub async fn ask_editor(
        &self,
        editor: &Editor,
        path: &Path,
        new_text: Option<String>,
    ) -> Option<String> {
        if self.editor_is_silent.load(Ordering::Relaxed) {
            return None;
        }
        let (request_id, (waiter, answer)) = (new_id(), oneshot::channel());
        lock(&editor.waiting).insert(request_id.clone(), waiter);
        let request = BufferRequest {
            request_id: request_id.clone(),
            path: path.into(),
            new_text,
        };
        let asking = async {
            editor
                .messages
                .send(EventKind::BufferRequested(request))
                .await
                .ok()?;
            answer.await.ok()?
        };
        let text = tokio::select! {
            text = asking => text,
            () = editor.messages.closed() => None,
            () = self.control.stopped.cancelled() => None,
            () = tokio::time::sleep(PATIENCE) => {
                self.editor_is_silent.store(true, Ordering::Relaxed);
                self.warn(format!("the editor has not answered for {PATIENCE:?}; this turn goes on with the saved files"));
                None
            }
        };
        lock(&editor.waiting).remove(&request_id);
        text
    }
}

fn planned_files(effects: &Effects) -> Vec<PlannedFile> {
    let mut room = MAX_PLAN_BYTES;
    let planned = |effect: &Effect| {
        let (path, texts) = match effect {
            Effect::Read(path) | Effect::Modify(path) => (path, None),
            Effect::Write(write) => (&write.path, texts_of(write, &mut room)),
            _ => return None,
        };
        let [old_text, new_text] = texts.unwrap_or_default();
        Some(PlannedFile {
            path: path.absolute().into(),
            old_text,
            new_text,
        })
    };
    effects.iter().filter_map(planned).collect()
}

fn texts_of(write: &FileWrite, room: &mut usize) -> Option<[Option<String>; 2]> {
    let sides = [write.before.as_deref(), write.after.as_deref()];
    *room = room.checked_sub(sides.iter().flatten().map(|bytes| bytes.len()).sum())?;
    let [old, new] = sides.map(|side| side.map(str::from_utf8).transpose().ok());
    Some([old?, new?].map(|text| text.map(String::from)))
}
