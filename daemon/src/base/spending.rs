//! Every model call of the daemon, in a file for each day. Removing a session takes nothing out of
//! it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jiff::ZonedDateTime;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_core::Ledger;
use wstack_protocol::{CostReport, Error, Home, Result, Spend, Timestamp};

use crate::base::storage::{self, Folder, Folders};

const FORMAT: u32 = 1;

pub struct SpendingLog {
    folder: PathBuf,
    today: Mutex<Day>,
}

#[derive(Default)]
struct Day {
    date: Date,
    file: Option<Arc<File>>,
    /// What the file holds. It is read only when a cap asks.
    stored: Option<f64>,
    /// What could not be written to it.
    unstored: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    format: u32,
    at: Timestamp,
    pub session_id: String,
    pub project: String,
    model: String,
    spend: Spend,
}

impl Charge {
    /// It belongs to the first project that left its root after it was made.
    fn following(mut self, moved: &[Folder]) -> Self {
        let departures = moved
            .iter()
            .flat_map(|folder| folder.former.iter().map(move |former| (folder, former)));
        let later = departures
            .filter(|(_, former)| former.was == Path::new(&self.project) && former.until > self.at);
        if let Some((folder, _)) = later.min_by_key(|(_, former)| former.until) {
            self.project = folder.root.to_string_lossy().into();
        }
        self
    }
}

impl SpendingLog {
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.path().join("spending"),
            today: Mutex::default(),
        }
    }

    pub fn of_project(self: &Arc<Self>, root: &Path) -> Arc<dyn Ledger> {
        Arc::new(ProjectLedger {
            books: self.clone(),
            project: root.to_string_lossy().into(),
        })
    }

    /// A charge counts for its project's present root, whatever that was when it was made.
    pub fn report(
        &self,
        days: Option<u32>,
        folders: &Folders,
        wanted: impl Fn(&Charge) -> bool,
    ) -> Result<CostReport> {
        let moved = folders.matching(|folder| !folder.former.is_empty());
        let today = ZonedDateTime::now().date();
        let is_recent = |date: &Date| {
            days.is_none_or(|days| today.duration_since(*date).as_hours() < i64::from(days) * 24)
        };
        let names = std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.file_name());
        let dates = names.filter_map(|name| name.to_str()?.strip_suffix(".jsonl")?.parse().ok());
        let (mut report, mut sessions) = (CostReport::default(), HashSet::new());
        for date in dates.filter(is_recent) {
            let charges = self
                .read(date)?
                .into_iter()
                .map(|charge| charge.following(&moved));
            for Charge {
                session_id,
                project,
                model,
                spend,
                ..
            } in charges.filter(&wanted)
            {
                sessions.insert(session_id);
                report.total += spend;
                *report.by_day.entry(date.to_string()).or_default() += spend;
                *report.by_project.entry(project).or_default() += spend;
                *report.by_model.entry(model).or_default() += spend;
            }
        }
        Ok(CostReport {
            sessions: sessions.len(),
            ..report
        })
    }

    fn day(&self) -> std::sync::MutexGuard<'_, Day> {
        let (mut day, date) = (lock(&self.today), ZonedDateTime::now().date());
        if day.date != date {
            *day = Day {
                date,
                ..Day::default()
            };
        }
        day
    }

    fn path(&self, date: Date) -> PathBuf {
        self.folder.join(format!("{date}.jsonl"))
    }

    /// A line that a crash or a full disk cut short is left out.
    fn read(&self, date: Date) -> Result<Vec<Charge>> {
        let path = self.path(date);
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
            bytes => {
                bytes.map_err(|cause| Error::io(format!("read `{}`", path.display()), cause))?
            }
        };
        let charge = |line| match serde_json::from_slice(line) {
            Ok(
                charge @ Charge {
                    format: ..=FORMAT, ..
                },
            ) => Some(Ok(charge)),
            _ => storage::is_later(line, FORMAT).then(|| Err(storage::too_new(&path))),
        };
        bytes
            .split(|byte| *byte == b'\n')
            .filter_map(charge)
            .collect()
    }

    fn append(&self, day: &mut Day, charge: &Charge) -> Result<()> {
        let path = self.path(day.date);
        let failed = |cause| Error::io(format!("write `{}`", path.display()), cause);
        let mut line = serde_json::to_string(charge).map_err(Error::failed)? + "\n";
        let file = match day.file.take() {
            Some(file) => file,
            None => {
                storage::create_directory(&self.folder)?;
                let file = storage::private_file()
                    .read(true)
                    .append(true)
                    .open(&path)
                    .map_err(failed)?;
                match file.metadata().map_err(failed)?.len() {
                    0 => storage::sync_parent(&path)?,
                    length if ends_in_a_later_format(&file, length) => {
                        return Err(storage::too_new(&path));
                    }
                    // The last line may have been cut short.
                    _ => line.insert(0, '\n'),
                }
                Arc::new(file)
            }
        };
        (&*file).write_all(line.as_bytes()).map_err(failed)?;
        day.file = Some(file);
        Ok(())
    }
}

fn ends_in_a_later_format(mut file: &File, length: u64) -> bool {
    let mut tail = Vec::new();
    _ = file
        .seek(SeekFrom::Start(length.saturating_sub(8192)))
        .and_then(|_| file.read_to_end(&mut tail));
    tail.split(|byte| *byte == b'\n')
        .any(|line| storage::is_later(line, FORMAT))
}

struct ProjectLedger {
    books: Arc<SpendingLog>,
    project: String,
}

impl Ledger for ProjectLedger {
    fn charge(&self, session_id: &str, model: &str, spend: &Spend) -> Result<()> {
        let (session_id, project, model) = (session_id.into(), self.project.clone(), model.into());
        let charge = Charge {
            format: FORMAT,
            at: Timestamp::now(),
            session_id,
            project,
            model,
            spend: *spend,
        };
        let (mut day, cost) = (self.books.day(), spend.cost_usd.unwrap_or_default());
        let written = self.books.append(&mut day, &charge);
        match written {
            Ok(()) => day.stored = day.stored.map(|total| total + cost),
            Err(_) => day.unstored += cost,
        }
        written
    }

    fn today(&self) -> Result<f64> {
        let mut day = self.books.day();
        if day.stored.is_none() {
            day.stored = Some(
                self.books
                    .read(day.date)?
                    .iter()
                    .filter_map(|it| it.spend.cost_usd)
                    .sum(),
            );
        }
        Ok(day.stored.unwrap_or_default() + day.unstored)
    }

    fn sync(&self) -> Result<()> {
        let file = lock(&self.books.today).file.clone();
        file.map_or(Ok(()), |file| file.sync_data())
            .map_err(|cause| Error::io("sync today's spending", cause))
    }
}
