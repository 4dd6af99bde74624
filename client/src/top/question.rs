//! The questions that `top` asks on its last row, and the requests that their answers make.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyModifiers};
use wstack_protocol::TaskInfo;

use super::actions::Actions;
use super::details;
use crate::output::{CYAN, PLAIN, YELLOW};
use crate::ui::{Editor, Frame, Line};

/// A question on the last row.
pub enum Question {
    Cancel {
        session_id: String,
        name: String,
    },
    StopJob {
        session_id: String,
        /// The ids of the session's jobs, in the order shown.
        job_ids: Vec<u32>,
    },
    Land {
        task: Box<TaskInfo>,
        /// The project's test command, for a task that has no check.
        offer: Option<String>,
    },
    Tell {
        session_id: String,
        name: String,
        project: PathBuf,
        editor: Editor,
    },
}

impl Question {
    /// Returns the question's row, with a cursor if it takes a text.
    pub fn frame(&self, width: usize) -> Frame {
        let text = match self {
            Self::Cancel { name, .. } => format!("Cancel the turn of {name}? y or n"),
            Self::StopJob { job_ids, .. } => match job_ids[..] {
                [id] => format!("Stop job {id}? y or n"),
                _ => "Stop which job? Its key in brackets, or n".into(),
            },
            Self::Land { task, offer } => landing_question(task, offer.as_deref()),
            Self::Tell { name, editor, .. } => {
                let prompt = Line::of(CYAN.bold(), format!("Tell {name}")).clipped(width / 2);
                return editor.frame(&prompt.and(PLAIN, ": "), width, 1);
            }
        };
        Frame {
            rows: Line::of(YELLOW.bold(), text).wrapped(width),
            cursor: None,
        }
    }

    /// Takes a key or a paste. Returns the question if it is still open.
    pub fn answer(mut self, input: &Event, actions: &Actions) -> Option<Self> {
        let key = match (input, &mut self) {
            (Event::Key(key), _) => *key,
            (Event::Paste(text), Self::Tell { editor, .. }) => {
                editor.paste(text);
                return Some(self);
            }
            _ => return Some(self),
        };
        let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
        if key.code == KeyCode::Esc || (is_control && key.code == KeyCode::Char('c')) {
            return None;
        }
        if let Self::Tell { editor, .. } = &mut self
            && (editor.press(key) || key.code != KeyCode::Enter)
        {
            return Some(self);
        }
        let typed = key.code.as_char().filter(|_| !is_control);
        self.conclude(typed, actions);
        None
    }

    fn conclude(self, typed: Option<char>, actions: &Actions) {
        match (self, typed) {
            (Self::Cancel { session_id, .. }, Some('y')) => actions.cancel(session_id),
            (
                Self::StopJob {
                    session_id,
                    job_ids,
                },
                Some(typed),
            ) => {
                let index = match typed {
                    'y' if job_ids.len() == 1 => Some(0),
                    _ => details::JOB_KEYS.find(typed),
                };
                if let Some(&id) = index.and_then(|index| job_ids.get(index)) {
                    actions.stop_job(session_id, id);
                }
            }
            (Self::Land { task, offer }, Some('y')) => actions.land(&task, offer),
            (Self::Land { task, offer }, Some('u')) if offer.is_some() => actions.land(&task, None),
            (
                Self::Tell {
                    session_id,
                    project,
                    editor,
                    ..
                },
                _,
            ) if !editor.text().trim().is_empty() => {
                actions.tell(session_id, project, editor.text());
            }
            _ => {}
        }
    }
}

fn landing_question(task: &TaskInfo, offer: Option<&str>) -> String {
    let onto = task.onto.as_deref().unwrap_or("its branch");
    let land = format!("Land {} on {onto}", task.name);
    match (&task.verify, offer) {
        (Some(_), _) => format!("{land}? y or n"),
        (None, Some(command)) => {
            format!("{land} if `{command}` passes? y, u to land it unverified, or n")
        }
        (None, None) => format!("{land}, although nothing verifies it? y or n"),
    }
}
