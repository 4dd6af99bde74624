//! Lays out what `wstack status` prints: the tasks in groups, each with its next commands.

use anstyle::Style;
use wstack_protocol::{TaskInfo, TaskState};

use crate::output::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW};
use crate::tasks;
use crate::ui::{Line, width_of};

/// A longer name has a row of its own.
const MAX_NAME_COLUMNS: usize = 24;
/// A group of more tasks than this is shown in short.
const LONG_GROUP: usize = 10;
/// How many of a long group of queued or landed tasks get a row each. The others are only named.
const ROWS_OF_A_LONG_GROUP: usize = 5;
/// How many rows a reason may take.
const MAX_REASON_ROWS: usize = 3;

/// A heading, and the state of the tasks under it.
struct Group {
    state: TaskState,
    heading: &'static str,
    style: Style,
}

const GROUPS: [Group; 6] = [
    Group::new(TaskState::Waiting, "Needs you", YELLOW),
    Group::new(TaskState::Failed, "Failed", RED),
    Group::new(TaskState::Ready, "Ready", GREEN),
    Group::new(TaskState::Running, "Running", PLAIN),
    Group::new(TaskState::Queued, "Queued", PLAIN),
    Group::new(TaskState::Landed, "Landed", PLAIN),
];

impl Group {
    const fn new(state: TaskState, heading: &'static str, style: Style) -> Self {
        Self {
            state,
            heading,
            style,
        }
    }
}

/// The tasks that are shown, and the room that they have.
pub struct Board<'a> {
    pub tasks: &'a [TaskInfo],
    pub width: usize,
    /// Whether the tasks are those of every project, and each is shown in full.
    pub shows_all: bool,
}

impl Board<'_> {
    /// Returns the rows to print.
    pub fn rows(&self) -> Vec<Line> {
        let mut rows = Vec::new();
        for group in &GROUPS {
            let members = self.tasks.iter().filter(|task| task.state == group.state);
            let members: Vec<_> = members.collect();
            if members.is_empty() {
                continue;
            }
            if !rows.is_empty() {
                rows.push(Line::default());
            }
            let count = format!(" ({})", members.len());
            rows.push(Line::of(group.style.bold(), group.heading).and(DIM, count));
            rows.extend(self.group(group.state, &members));
        }
        rows
    }

    fn group(&self, state: TaskState, members: &[&TaskInfo]) -> Vec<Line> {
        let is_short = members.len() > LONG_GROUP && !self.shows_all;
        let can_wait = matches!(state, TaskState::Queued | TaskState::Landed);
        let mut rows = Vec::new();
        let mut only_named = Vec::new();
        for (index, task) in members.iter().enumerate() {
            let has_news = tasks::is_held_up(task) || !task.notes.is_empty();
            if is_short && can_wait && index >= ROWS_OF_A_LONG_GROUP && !has_news {
                only_named.push(task.name.as_str());
            } else if is_short && state == TaskState::Ready {
                rows.extend(self.beside_name(task, self.in_short(task)));
            } else {
                rows.extend(self.beside_name(task, self.in_full(task)));
            }
        }

        let margin = Line::of(PLAIN, "  ");
        if !only_named.is_empty() {
            let names = format!("and {} more: {}", only_named.len(), only_named.join(", "));
            let names = Line::of(DIM, names).under(&margin, &margin);
            rows.extend(names.wrapped(self.width));
        }
        let landable = members.iter().filter(|task| tasks::has_work(task)).count();
        if state == TaskState::Ready && landable > 1 && !self.shows_all {
            let mut commands = vec!["wstack land --ready".to_owned()];
            if is_short {
                commands.insert(0, "wstack diff NAME".into());
            }
            for row in command_rows(&commands, self.width.saturating_sub(margin.width())) {
                rows.push(margin.clone().then(&row));
            }
        }
        rows
    }

    /// Returns a ready task's facts and as much of its answer as fits, on one row if it can.
    fn in_short(&self, task: &TaskInfo) -> Vec<Line> {
        let answer = Line::of(DIM, format!(" · {}", tasks::answer(task)));
        let mut rows = vec![self.facts(task).then(&answer).clipped(self.room())];
        rows.extend(tasks::conflicts(task).map(|line| line.clipped(self.room())));
        rows
    }

    fn in_full(&self, task: &TaskInfo) -> Vec<Line> {
        let room = self.room();
        let mut rows = match task.detail {
            None if task.state == TaskState::Running => vec![self.facts(task).clipped(room)],
            _ => limited(self.facts(task).wrapped(room)),
        };
        let request = task.request.as_ref();
        if let Some(blocked) = request.and_then(|request| request.blocked.as_ref()) {
            rows.extend(limited(Line::of(RED, blocked).wrapped(room)));
        }
        if let Some(reason) = request.and_then(|request| request.reason.as_ref()) {
            rows.extend(limited(Line::of(RED, &reason.message).wrapped(room)));
        }
        if let Some(conflicts) = tasks::conflicts(task) {
            rows.extend(limited(conflicts.wrapped(room)));
        }
        let has_ended = matches!(task.state, TaskState::Ready | TaskState::Failed);
        if has_ended && !task.answer.trim().is_empty() {
            rows.push(Line::of(DIM, format!("› {}", tasks::answer(task))).clipped(room));
        }
        for note in &task.notes {
            rows.extend(limited(Line::of(YELLOW, note).wrapped(room)));
        }
        if let Some(hint) = tasks::advice(task) {
            rows.extend(Line::of(PLAIN, hint).wrapped(room));
        }
        let mut commands = tasks::next_commands(task, &self.argument(task));
        if task.state == TaskState::Ready
            && task.files > 0
            && !tasks::is_under_review(task)
            && let Some(land) = commands.last_mut()
        {
            let mut names = Vec::new();
            self.add_in_landing_order(task, &mut names);
            *land = format!("wstack land {}", names.join(" "));
            if task.pull_request.is_some() {
                *land += " --pr";
            }
        }
        rows.extend(command_rows(&commands, room));
        rows
    }

    fn facts(&self, task: &TaskInfo) -> Line {
        let mut facts = Vec::new();
        if self.shows_all {
            facts.push(Line::of(DIM, tasks::project_name(&task.project)));
        }
        facts.push(tasks::situation(task));
        if task.state == TaskState::Ready {
            facts.push(Line::of(PLAIN, task.spend.cost_text()));
        }
        Line::listed(facts)
    }

    /// Adds a task to `names`, after the ready tasks that it cannot land without.
    fn add_in_landing_order(&self, task: &TaskInfo, names: &mut Vec<String>) {
        let name = self.argument(task);
        if names.contains(&name) {
            return;
        }
        // The name goes in first, so that tasks whose names lead in a circle come to an end.
        names.push(name.clone());
        for other in self.tasks {
            let is_before = other.project == task.project && task.after.contains(&other.name);
            if is_before && other.state == TaskState::Ready {
                self.add_in_landing_order(other, names);
            }
        }
        names.retain(|other| *other != name);
        names.push(name);
    }

    /// Returns a task's name for a command, or its id where the name could mean another.
    fn argument(&self, task: &TaskInfo) -> String {
        let is_namesake = |other: &TaskInfo| {
            let has_given_it_up = other.state == TaskState::Landed && other.project == task.project;
            other.name == task.name && other.session_id != task.session_id && !has_given_it_up
        };
        if self.tasks.iter().any(is_namesake) {
            return task.session_id.clone();
        }
        tasks::argument(task)
    }

    /// Puts a task's name before the first of its rows, and indents the others as far.
    fn beside_name(&self, task: &TaskInfo, rows: Vec<Line>) -> Vec<Line> {
        let indent = self.indent();
        let mut named = Vec::new();
        let mut margin = Line::of(PLAIN, "  ").and(BOLD, &task.name);
        if margin.width() + 2 > indent {
            named.push(std::mem::take(&mut margin).clipped(self.width));
        }
        for row in rows {
            let padding = " ".repeat(indent - margin.width());
            named.push(std::mem::take(&mut margin).and(PLAIN, padding).then(&row));
        }
        named
    }

    fn indent(&self) -> usize {
        let most = MAX_NAME_COLUMNS.min(self.width / 4);
        let names = self.tasks.iter().map(|task| width_of(&task.name));
        names.filter(|width| *width <= most).max().unwrap_or(0) + 4
    }

    fn room(&self) -> usize {
        self.width.saturating_sub(self.indent()).max(2)
    }
}

/// Returns the first few rows, and marks the last one if others are left out.
fn limited(mut rows: Vec<Line>) -> Vec<Line> {
    if rows.len() > MAX_REASON_ROWS {
        let last = &rows[MAX_REASON_ROWS - 1];
        rows[MAX_REASON_ROWS - 1] = last.clone().and(DIM, " …").clipped(last.width());
        rows.truncate(MAX_REASON_ROWS);
    }
    rows
}

/// Returns the commands side by side, as far as they fit. None is cut, so each can be copied.
fn command_rows(commands: &[String], room: usize) -> Vec<Line> {
    let mut rows: Vec<Line> = Vec::new();
    for command in commands {
        let command = Line::of(CYAN, command);
        match rows.last_mut() {
            Some(row) if row.width() + 3 + command.width() <= room => {
                *row = Line::listed([std::mem::take(row), command]);
            }
            _ => rows.push(command),
        }
    }
    rows
}
