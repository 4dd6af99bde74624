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

/// The process groups that are running, all of which end when the daemon does.
pub struct Children {
    agents_by_group: Mutex<HashMap<u32, Agent>>,
    /// The process that ends them if the daemon dies. Windows needs none, since it ends a job when
    /// the daemon's handle to it closes.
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
    /// Starts the reaper.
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

        let parent_of = |process: &table::Entry| table::entry(process.parent);
        let lineage: Vec<_> = std::iter::successors(table::entry(pid), parent_of)
            .take(64)
            .collect();
        let agents = lock(&self.agents_by_group);
        if let Some(agent) = lineage
            .iter()
            .find_map(|process| agents.get(&process.group))
        {
            return Some(agent.clone());
        }
        let daemon = std::process::id();
        let is_the_daemons = lineage
            .iter()
            .any(|process| process.parent == daemon || process.session == daemon);
        is_the_daemons.then_some(Agent::Unknown)
    }

    /// Ends every group, and waits until that is done.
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
            for group in lock(&self.agents_by_group).keys() {
                _ = reaper.tell('+', *group);
            }
        }
    }
}

#[cfg(windows)]
impl Children {
    /// Creates the list, which is empty.
    pub fn start() -> Result<Self> {
        Ok(Self {
            agents_by_group: Mutex::default(),
            jobs: Mutex::default(),
        })
    }

    /// Returns the agent whose command's job this process is in, if any.
    pub fn agent_of(&self, pid: u32) -> Option<Agent> {
        let group = *lock(&self.jobs)
            .iter()
            .find(|(_, members)| members.pids().contains(&pid))?
            .0;
        lock(&self.agents_by_group).get(&group).cloned()
    }

    /// Does nothing, since the jobs end with the daemon's process.
    pub fn end_all(&self) {}
}
