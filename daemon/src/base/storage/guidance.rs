//! Memories and modes on disk.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use wstack_api::{MemoryStore, ModeStore, lock};
use wstack_protocol::{AgentMode, Home, Memory, MemoryScope, Result};

use super::document;

pub struct MemoryFiles {
    user: PathBuf,
    project: PathBuf,
    changing: Arc<MemoryLock>,
}

/// One for the whole daemon, since projects share the user's file.
#[derive(Default)]
pub struct MemoryLock(Mutex<()>);

#[derive(Default, Serialize, Deserialize)]
struct Memories {
    memories: Vec<Memory>,
}

impl MemoryFiles {
    pub fn new(home: &Home, project_state: &Path, changing: Arc<MemoryLock>) -> Self {
        let [user, project] =
            [home.path(), project_state].map(|folder| folder.join("memories.json"));
        Self {
            user,
            project,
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
        Ok(document::read::<Memories>(self.path(scope))?
            .unwrap_or_default()
            .memories)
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

pub struct ModeFile {
    path: PathBuf,
    changing: Mutex<()>,
}

#[derive(Default, Serialize, Deserialize)]
struct Modes {
    modes: Vec<AgentMode>,
}

impl ModeFile {
    pub fn new(home: &Home) -> Self {
        Self {
            path: home.path().join("agent-modes.json"),
            changing: Mutex::default(),
        }
    }
}

impl ModeStore for ModeFile {
    fn load(&self) -> Result<Vec<AgentMode>> {
        Ok(document::read::<Modes>(&self.path)?
            .unwrap_or_default()
            .modes)
    }

    fn save(&self, mode: AgentMode) -> Result<()> {
        let _alone = lock(&self.changing);
        let mut modes = self.load()?;
        modes.retain(|other| other.id != mode.id);
        modes.push(mode);
        document::write(&self.path, &Modes { modes })
    }
}
