//! Making a session, for a person, an agent or a job.

use std::path::PathBuf;
use std::sync::Arc;

use wstack_api::follow_links;
use wstack_protocol::methods::Variables;
use wstack_protocol::{Error, Origin, Result, SessionHeader};

use super::{Live, Settings};
use crate::base::project::Project;
use crate::daemon::Daemon;

const MAX_NAME_CHARS: usize = 100;

#[derive(Default)]
pub struct NewSession {
    pub cwd: PathBuf,
    pub env: Variables,
    pub name: Option<String>,
    pub origin: Origin,
    pub parent: Option<String>,
    pub model: Option<String>,
    pub yolo: bool,
    /// Work in a new git worktree.
    pub worktree: bool,
    /// Replaces the first part of the system prompt.
    pub role: Option<String>,
}

impl Daemon {
    /// A session for tool calls alone, which is made the first time that its id is asked for.
    pub async fn standing_session(
        &self,
        id: String,
        project: Arc<Project>,
        header: SessionHeader,
    ) -> Result<Arc<Live>> {
        let only_creator = self.sessions.loading.lock().await;
        if self.sessions.in_memory(&id).is_none() && !Live::exists(&project, &id) {
            let settings = Settings {
                cwd: project.root.clone(),
                ..Settings::default()
            };
            return Live::create(self, id, project, header, settings).await;
        }
        drop(only_creator);
        self.session(&id).await
    }

    pub async fn create_session(&self, new: NewSession) -> Result<Arc<Live>> {
        let NewSession {
            mut cwd,
            env,
            name,
            origin,
            parent,
            model,
            yolo,
            worktree,
            role,
        } = new;
        let is_bad = |name: &String| {
            name.trim().is_empty()
                || name.chars().count() > MAX_NAME_CHARS
                || name.contains(char::is_control)
        };
        if name.as_ref().is_some_and(is_bad) {
            return Err(Error::invalid(format!(
                "a session's name must be one line of 1 to {MAX_NAME_CHARS} characters"
            )));
        }
        let (id, mut project, mut branch) = (wstack_core::new_id(), self.projects.of(&cwd)?, None);
        let config = self.configs.load(&project)?.config;
        let env = config.environment(env);
        if worktree {
            let made = crate::features::worktrees::create(
                self,
                &project,
                config.section(),
                name.as_deref(),
                &id,
                &env,
            )
            .await?;
            let inside = made.path.join(
                follow_links(&cwd)
                    .strip_prefix(&project.root)
                    .unwrap_or("".as_ref()),
            );
            cwd = if inside.is_dir() { inside } else { made.path };
            (project, branch) = (self.projects.of(&cwd)?, Some(made.branch));
        }
        let _admitted = self.sessions.admit().await?;
        let settings = Settings {
            cwd: follow_links(&cwd),
            env: env.public().clone(),
            model,
            yolo,
            role,
            ..Settings::default()
        };
        let header = SessionHeader {
            name,
            origin,
            parent,
            branch,
            ..SessionHeader::default()
        };
        let live = Live::create(self, id.clone(), project, header, settings).await?;
        self.secrets.keep(&id, &env);
        Ok(live)
    }
}
