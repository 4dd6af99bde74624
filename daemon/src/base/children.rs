//! The process groups that agents have started, and whose they are.

use std::collections::HashMap;
use std::sync::Mutex;

use wstack_api::lock;
use wstack_core::process::GroupWatcher;
use wstack_protocol::Result;

/// The agent that a process belongs to.
#[derive(Clone, PartialEq)]
pub enum Agent {
    /// The session with this id started it.
    Session(String),
    /// It descends from the daemon, but from no session's command that is known.
    Unknown,
}

impl Agent {
    /// Returns the id of the agent's session, if that is known.
    pub fn session_id(&self) -> Option<&str> {
        match self {
            Self::Session(id) => Some(id),
            Self::Unknown => None,
        }
    }
}

pub struct Children {
    agents_by_group: Mutex<HashMap<u32, Agent>>,
    /// Windows needs none: it ends a job when the daemon's handle to it closes.
    #[cfg(unix)]
    reaper: Mutex<crate::base::reaper::Reaper>,
    #[cfg(windows)]
    jobs: Mutex<HashMap<u32, wstack_core::process::JobMembers>>,
}

impl GroupWatcher for Children {
    fn started(&self, group: u32, session_id: &str) {
        // A command that the daemon runs for itself, such as a worktree's set-up, has no session.
        let agent = match session_id {
            "" => Agent::Unknown,
            id => Agent::Session(id.into()),
        };
        lock(&self.agents_by_group).insert(group, agent);
        #[cfg(unix)]
        self.tell_reaper('+', group);
    }

    fn ended(&self, group: u32) {
        lock(&self.agents_by_group).remove(&group);
        #[cfg(unix)]
        self.tell_reaper('-', group);
        #[cfg(windows)]
        lock(&self.jobs).remove(&group);
    }

    #[cfg(windows)]
    fn has_job(&self, group: u32, members: wstack_core::process::JobMembers) {
        lock(&self.jobs).insert(group, members);
    }
}

#[cfg(unix)]
impl Children {
    pub fn start() -> Result<Self> {
        let reaper = crate::base::reaper::Reaper::start()
            .map_err(|cause| wstack_protocol::Error::io("start the reaper", cause))?;
        Ok(Self {
            agents_by_group: Mutex::default(),
            reaper: Mutex::new(reaper),
        })
    }

    /// Returns the agent whose command this process descends from, if any.
    pub fn agent_of(&self, pid: u32) -> Option<Agent> {
        use wstack_core::process::table;

        let (process, daemon) = (table::entry(pid)?, std::process::id());
        let lineage: Vec<_> = std::iter::successors(Some(process), |it| table::entry(it.parent))
            .take(64)
            .collect();
        let sessions = lock(&self.agents_by_group);
        let known = lineage
            .iter()
            .find_map(|it| sessions.get(&it.group).cloned());
        known.or_else(|| {
            lineage
                .iter()
                .any(|it| it.parent == daemon || it.session == daemon)
                .then_some(Agent::Unknown)
        })
    }

    pub fn end_all(&self) {
        lock(&self.reaper).finish();
    }

    fn tell_reaper(&self, sign: char, group: u32) {
        let mut reaper = lock(&self.reaper);
        if reaper.tell(sign, group).is_ok() {
            return;
        }
        tracing::warn!("the reaper was killed; starting another");
        if let Ok(next) = crate::base::reaper::Reaper::start() {
            std::mem::replace(&mut *reaper, next).finish();
            lock(&self.agents_by_group)
                .keys()
                .for_each(|group| _ = reaper.tell('+', *group));
        }
    }
}

#[cfg(windows)]
impl Children {
    pub fn start() -> Result<Self> {
        Ok(Self {
            agents_by_group: Mutex::default(),
            jobs: Mutex::default(),
        })
    }

    /// The session whose command's job this process is in.
    pub fn agent_of(&self, pid: u32) -> Option<Agent> {
        let group = *lock(&self.jobs)
            .iter()
            .find(|(_, members)| members.pids().contains(&pid))?
            .0;
        lock(&self.agents_by_group).get(&group).cloned()
    }

    pub fn end_all(&self) {}
}
