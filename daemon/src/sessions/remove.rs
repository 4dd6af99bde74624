//! Removing a session, with every copy of its words that wstack made.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use wstack_api::{blocking, lock};
use wstack_protocol::methods::DaemonEvent;
use wstack_protocol::{Error, Event, EventKind, Result, SessionSummary};

use super::live;
use crate::base::storage::Journal;
use crate::daemon::Daemon;
use crate::features::leases::Leases;
use crate::features::undo::Ledger;

impl Daemon {
    /// Removes a session and its subagents of every generation, or nothing if one of them is
    /// running.
    pub async fn remove_with_subagents(self: &Arc<Self>, reference: &str) -> Result<()> {
        let family = self.with_subagents(self.sessions.find(reference, None)?)?;
        for member in &family {
            if let Some(live) = self.sessions.in_memory(&member.id) {
                live.check_idle()?;
            }
        }
        // The parent goes last, so that repeating the command finishes what a crash cut short.
        for member in family.iter().rev() {
            self.remove_session(&member.id).await?;
        }
        Ok(())
    }

    /// The session and all that descend from it, each before its own subagents.
    fn with_subagents(&self, session: SessionSummary) -> Result<Vec<SessionSummary>> {
        let mut family = vec![session];
        let mut visited = 0;
        while let Some(parent) = family.get(visited) {
            for child in self.sessions.index.children(&parent.id) {
                family.push(child?);
            }
            visited += 1;
        }
        Ok(family)
    }

    /// Removes one idle session, and leaves its subagents.
    pub async fn remove_session(self: &Arc<Self>, reference: &str) -> Result<()> {
        let (sessions, summary) = (&self.sessions, self.sessions.find(reference, None)?);
        let _no_loading = sessions.loading.lock().await;
        if let Some(live) = sessions.in_memory(&summary.id) {
            live.retire().await?;
        }
        lock(&sessions.warm).retain(|live| live.agent.id() != summary.id);
        lock(&sessions.loaded).remove(&summary.id);
        self.secrets.forget(&summary.id);
        self.background().end_with(&summary.id).await;
        let project = self.projects.at(summary.project);
        Leases::of(&project).end_with(&summary.id).await;
        let directory = live::directory(&project, &summary.id);
        let postbox = self.postbox(&project);
        let history = self.home.chat_history();
        let id = summary.id.clone();
        let had_copies = blocking(move || {
            let had_copies = crate::features::undo::may_have_copies(&directory);
            postbox.erase_statuses_of(&id)?;
            erase_prompts(&history, &Journal::path_in(&directory))
                .map_err(|cause| Error::io(format!("change `{}`", history.display()), cause))?;
            match fs::remove_dir_all(&directory) {
                Err(cause) if directory.exists() => Err(Error::io(
                    format!("remove `{}`", directory.display()),
                    cause,
                )),
                _ => Ok(had_copies),
            }
        })
        .await?;
        sessions.index.remove(&summary.id)?;
        _ = sessions.changes.send(DaemonEvent::SessionRemoved {
            session_id: summary.id,
        });
        if had_copies {
            blocking(move || Ledger::of(&project).remove_unneeded_copies()).await?;
        }
        Ok(())
    }
}

/// Blanks the lines of the chat's history that hold one of the journal's prompts.
///
/// They are overwritten where they stand, because an open chat may append to the file at any
/// moment.
fn erase_prompts(history: &Path, journal: &Path) -> io::Result<()> {
    let mut file = match File::options().read(true).write(true).open(history) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let prompts = prompts_in(journal);
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let mut position = 0;
    for line in bytes.split(|byte| *byte == b'\n') {
        if serde_json::from_slice::<String>(line).is_ok_and(|prompt| prompts.contains(&prompt)) {
            file.seek(SeekFrom::Start(position))?;
            file.write_all(&vec![b' '; line.len()])?;
        }
        position += line.len() as u64 + 1;
    }
    Ok(())
}

/// The prompts in as much of a journal as can be read. One that is damaged must still be removable.
fn prompts_in(journal: &Path) -> HashSet<String> {
    let Ok(file) = File::open(journal) else {
        return HashSet::new();
    };
    let lines = BufReader::new(file).split(b'\n').map_while(io::Result::ok);
    let prompt_of = |line: Vec<u8>| match serde_json::from_slice::<Event>(&line).ok()?.kind {
        EventKind::TurnQueued { prompt, .. } | EventKind::TurnSteered { prompt, .. } => {
            Some(prompt)
        }
        _ => None,
    };
    lines.filter_map(prompt_of).collect()
}
