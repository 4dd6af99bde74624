//! Memories and modes on disk.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wstack_api::{MemoryStore, ModeStore, lock};
use wstack_protocol::{AgentMode, Home, Memory, MemoryScope, Result};

use super::document;

const MEMORIES: &str = "memories.json";

/// The memories of the user and of one project, each in a file.
pub struct MemoryFiles {
    user: PathBuf,
    project: PathBuf,
    changing: Arc<MemoryLock>,
}

/// Held while memories change. There is one for the whole daemon, since projects share the user's
/// file.
#[derive(Default)]
pub struct MemoryLock(Mutex<()>);

#[derive(Default, Serialize, Deserialize)]
struct Memories {
    memories: Vec<Memory>,
}

impl MemoryFiles {
    /// Creates the store of the project whose state is in `project_state`.
    pub fn new(home: &Home, project_state: &Path, changing: Arc<MemoryLock>) -> Self {
        Self {
            user: home.path().join(MEMORIES),
            project: project_state.join(MEMORIES),
            changing,
        }
    }

    fn path(&self, scope: MemoryScope) -> &Path {
        if scope == MemoryScope::User {
            &self.user
        } else {
            &self.project
        }
    }
}

impl MemoryStore for MemoryFiles {
    fn load(&self, scope: MemoryScope) -> Result<Vec<Memory>> {
        let stored: Memories = document::read(self.path(scope))?.unwrap_or_default();
        Ok(stored.memories)
    }

    fn update(
        &self,
        scope: MemoryScope,
        change: &mut dyn FnMut(&mut Vec<Memory>) -> Result<()>,
    ) -> Result<()> {
        let _alone = lock(&self.changing.0);
        let mut memories = self.load(scope)?;
        change(&mut memories)?;
        document::write(self.path(scope), &Memories { memories })
    }
}

/// The modes that the user has defined.
pub struct ModeFile {
    path: PathBuf,
    changing: Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Modes {
    modes: Vec<AgentMode>,
}

impl ModeFile {
    /// Creates the store. It reads nothing yet.
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.path().join("agent-modes.json"),
            changing: Mutex::default(),
        }
    }
}

impl ModeStore for ModeFile {
    fn load(&self) -> Result<Vec<AgentMode>> {
        let stored: Modes = document::read(&self.path)?.unwrap_or_default();
        Ok(stored.modes)
    }

    fn save(&self, mode: AgentMode) -> Result<()> {
        let _alone = lock(&self.changing);
        let mut modes = self.load()?;
        modes.retain(|other| other.id != mode.id);
        modes.push(mode);
        document::write(&self.path, &Modes { modes })
    }
}
