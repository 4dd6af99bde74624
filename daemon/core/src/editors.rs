//! The editors that have a session open: what they are told, and how they are asked.

mod lineage;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::{mpsc, oneshot};
use wstack_api::protocol::{BufferRequest, PlannedFile};
use wstack_api::{EventKind, lock};

use self::lineage::Lineage;
pub(crate) use self::lineage::{BOM, BufferState, Version};
use crate::new_id;

const QUEUED_MESSAGES: usize = 64;

/// One session's editors, in the order in which they came.
#[derive(Default)]
pub(crate) struct Editors(Mutex<Vec<Weak<Editor>>>);

/// One editor, and what is known of its buffers.
pub(crate) struct Editor {
    messages: mpsc::Sender<EventKind>,
    /// By request, those who wait for the editor's answer.
    waiting: Mutex<HashMap<String, oneshot::Sender<Option<String>>>>,
    files: Mutex<HashMap<PathBuf, Lineage>>,
}

/// An editor's place in a session. Dropping it leaves.
pub struct EditorSeat {
    messages: mpsc::Receiver<EventKind>,
    _editor: Arc<Editor>,
}

impl EditorSeat {
    /// Waits for the next event that is for this editor alone.
    pub async fn next(&mut self) -> Option<EventKind> {
        self.messages.recv().await
    }
}

impl Editors {
    /// Adds an editor, for as long as the seat is held.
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

    /// Hands an editor's answer over. Returns false if nothing waits for it.
    pub fn answer(&self, request_id: &str, text: Option<String>) -> bool {
        let editors = self.present();
        let waiter = editors
            .iter()
            .find_map(|editor| lock(&editor.waiting).remove(request_id));
        waiter.is_some_and(|waiter| waiter.send(text).is_ok())
    }

    pub fn present(&self) -> Vec<Arc<Editor>> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }
}

impl Editor {
    /// Tells the editor which files a call is about. One that is far behind does without.
    pub fn show_plan(&self, call_id: &str, files: Vec<PlannedFile>) {
        _ = self.messages.try_send(EventKind::ToolPlanned {
            call_id: call_id.into(),
            files,
        });
    }

    /// Asks what a buffer holds, after `new_text` has been put in it. Returns `None` if the editor
    /// cannot say, or has left.
    pub async fn ask(&self, path: &Path, new_text: Option<String>) -> Option<String> {
        let request_id = new_id();
        let (waiter, answer) = oneshot::channel();
        {
            let mut waiting = lock(&self.waiting);
            waiting.retain(|_, waiter| !waiter.is_closed());
            waiting.insert(request_id.clone(), waiter);
        }
        let request = BufferRequest {
            request_id,
            path: path.into(),
            new_text,
        };
        let asking = async {
            self.messages
                .send(EventKind::BufferRequested(request))
                .await
                .ok()?;
            answer.await.ok()?
        };
        tokio::select! {
            text = asking => text,
            () = self.messages.closed() => None,
        }
    }

    /// Tells how a buffer stands to its file, as [`Lineage::look`] does.
    pub fn compare(
        &self,
        path: &Path,
        buffer: &str,
        disk: &str,
        agent_was_running: bool,
    ) -> BufferState {
        self.with_lineage(path, |lineage| {
            lineage.look(buffer, disk, agent_was_running)
        })
    }

    /// Notes a text that the file has had.
    pub fn note_version(&self, path: &Path, disk: &str) {
        self.with_lineage(path, |lineage| lineage.note(disk));
    }

    /// Notes that the buffer, as it was last compared, is only an earlier version of the file.
    pub fn note_out_of_date(&self, path: &Path) {
        self.with_lineage(path, Lineage::note_out_of_date);
    }

    fn with_lineage<T>(&self, path: &Path, work: impl FnOnce(&mut Lineage) -> T) -> T {
        work(lock(&self.files).entry(path.into()).or_default())
    }
}
