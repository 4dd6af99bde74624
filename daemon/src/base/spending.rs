//! Every model call of the daemon, in a file for each day. Removing a session takes nothing out of
//! it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::ZonedDateTime;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use wstack_api::lock;
use wstack_core::Ledger;
use wstack_protocol::{CostReport, Error, Home, Result, Spend, Timestamp};

use crate::base::storage::{self, Folder, Folders};

const FORMAT: u32 = 1;

/// The record of what every model call has cost.
pub struct SpendingLog {
    folder: PathBuf,
    today: Mutex<Day>,
}

/// What is known about the day that is being written.
#[derive(Default)]
struct Day {
    date: Date,
    file: Option<Arc<File>>,
    /// What the file holds. It is read only when a cap asks.
    stored: Option<f64>,
    /// What could not be written to it.
    unstored: f64,
}

/// One model call, which is one line of a day's file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    format: u32,
    at: Timestamp,
    /// The session that made the call.
    pub session_id: String,
    /// The root of that session's main checkout.
    pub project: String,
    model: String,
    spend: Spend,
}

impl Charge {
    /// Gives the charge its project's present root. It belongs to the first project that left its
    /// root after the charge was made.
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
    /// Creates the handle. It reads nothing yet.
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.path().join("spending"),
            today: Mutex::default(),
        }
    }

    /// Returns the ledger to which a project's turns charge their calls.
    pub fn of_project(self: &Arc<Self>, root: &Path) -> Arc<dyn Ledger> {
        Arc::new(ProjectLedger {
            log: self.clone(),
            project: root.to_string_lossy().into(),
        })
    }

    /// Adds up the `wanted` charges of the last few days, or of all. A charge counts for its
    /// project's present root, whatever that was when it was made.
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
        let mut report = CostReport::default();
        let mut sessions = HashSet::new();
        for date in self.dates().filter(is_recent) {
            for charge in self.read(date)? {
                let charge = charge.following(&moved);
                if !wanted(&charge) {
                    continue;
                }
                sessions.insert(charge.session_id);
                report.total += charge.spend;
                *report.by_day.entry(date.to_string()).or_default() += charge.spend;
                *report.by_project.entry(charge.project).or_default() += charge.spend;
                *report.by_model.entry(charge.model).or_default() += charge.spend;
            }
        }
        report.sessions = sessions.len();
        Ok(report)
    }

    /// Returns the days that have a file.
    fn dates(&self) -> impl Iterator<Item = Date> + use<> {
        storage::entries(&self.folder).filter_map(|entry| {
            let name = entry.file_name();
            name.to_str()?.strip_suffix(".jsonl")?.parse().ok()
        })
    }

    /// Locks the present day, which is begun anew after midnight.
    fn day(&self) -> MutexGuard<'_, Day> {
        let mut day = lock(&self.today);
        let date = ZonedDateTime::now().date();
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

    /// Reads a day's charges. A line that a crash or a full disk cut short is left out.
    fn read(&self, date: Date) -> Result<Vec<Charge>> {
        let path = self.path(date);
        let bytes = storage::read_if_present(&path)?.unwrap_or_default();
        let mut charges = Vec::new();
        for line in bytes.split(|byte| *byte == b'\n') {
            match serde_json::from_slice::<Charge>(line) {
                Ok(charge) if charge.format <= FORMAT => charges.push(charge),
                _ if storage::is_later(line, FORMAT) => return Err(storage::too_new(&path)),
                _ => {}
            }
        }
        Ok(charges)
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

/// The log, as one project's turns write to it.
struct ProjectLedger {
    log: Arc<SpendingLog>,
    project: String,
}

impl Ledger for ProjectLedger {
    fn charge(&self, session_id: &str, model: &str, spend: &Spend) -> Result<()> {
        let charge = Charge {
            format: FORMAT,
            at: Timestamp::now(),
            session_id: session_id.into(),
            project: self.project.clone(),
            model: model.into(),
            spend: *spend,
        };
        let cost = spend.cost_usd.unwrap_or_default();
        let mut day = self.log.day();
        let written = self.log.append(&mut day, &charge);
        match written {
            Ok(()) => day.stored = day.stored.map(|total| total + cost),
            Err(_) => day.unstored += cost,
        }
        written
    }

    fn today(&self) -> Result<f64> {
        let mut day = self.log.day();
        if day.stored.is_none() {
            let charges = self.log.read(day.date)?;
            let costs = charges.iter().filter_map(|charge| charge.spend.cost_usd);
            day.stored = Some(costs.sum());
        }
        Ok(day.stored.unwrap_or_default() + day.unstored)
    }

    fn sync(&self) -> Result<()> {
        let Some(file) = lock(&self.log.today).file.clone() else {
            return Ok(());
        };
        file.sync_data()
            .map_err(|cause| Error::io("sync today's spending", cause))
    }
}
