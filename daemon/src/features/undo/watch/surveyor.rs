//! Saves the files that a command could change without naming them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use wstack_protocol::Result;

use super::budget::Budget;
use super::comparer::{Comparer, Writer};
use super::notes::Notes;
use crate::features::undo::Site;
use crate::features::undo::activity::Author;
use crate::features::undo::baseline::{Content, Seen};
use crate::features::undo::copies::Hold;
use crate::features::undo::folders::write_ahead_log_of;
use crate::features::undo::interim::Interim;
use crate::features::undo::lookout::Lookout;
use crate::features::undo::record::{Aside, Finding};
use crate::features::undo::survey::{Coverage, Found, Survey};
use crate::features::undo::targets::Targets;
use crate::features::undo::trail::Entry;
use crate::features::undo::version::{Stamp, Version, ancestors};

/// Keeps a turn's notes of the whole checkout up to date, from its first command on.
pub struct Surveyor {
    site: Arc<Site>,
    hold: Arc<Hold>,
    /// `None` until the project has been surveyed.
    lookout: Option<Lookout>,
    interim: Interim,
    /// What is left for the ignored files that others make during the turn.
    for_new_ignored: Budget,
}

impl Surveyor {
    /// Creates a surveyor whose copies are kept as long as `hold` is.
    pub fn new(site: Arc<Site>, hold: Arc<Hold>) -> Self {
        Self {
            site,
            hold,
            lookout: None,
            interim: Interim::default(),
            for_new_ignored: Budget::FULL,
        }
    }

    /// Surveys the project before the turn's first command, and catches up before each later one.
    /// A nested repository is surveyed once a command goes into it.
    pub fn before_command(
        &mut self,
        notes: &mut Notes,
        comparer: &Comparer,
        targets: &Targets,
    ) -> Result<()> {
        if self.lookout.is_some() {
            self.save_others_work(notes, comparer)?;
        } else {
            self.lookout = Some(Lookout::new(notes.clock));
            notes.learn(Finding::RanCommands);
            // Others may have changed what earlier calls named.
            let known: Vec<_> = notes.baseline.names().cloned().collect();
            self.survey(notes, comparer, Coverage::survey, &known)?;
        }
        for name in &targets.visited {
            if let Some(repository) = notes.coverage.unseen_repository(&self.site, name) {
                let find = |coverage: &mut Coverage, site: &Site| {
                    coverage.survey_repository(site, repository)
                };
                self.survey(notes, comparer, find, &[])?;
            }
        }
        Ok(())
    }

    /// Takes the versions that were saved between commands, and that no later command has
    /// replaced, out of a record's entries.
    pub fn drop_unreplaced(&self, asides: &mut Vec<Aside>) {
        self.interim.drop_present(asides, &self.site.root);
    }

    /// Saves the files that `find` returns, after comparing the `known` ones.
    fn survey(
        &mut self,
        notes: &mut Notes,
        comparer: &Comparer,
        find: impl FnOnce(&mut Coverage, &Site) -> Survey,
        known: &[String],
    ) -> Result<()> {
        let at = SystemTime::now();
        let mut coverage = notes.coverage.clone();
        let survey = find(&mut coverage, &self.site);
        if let Some(cause) = &survey.gap {
            notes.learn(Finding::Gap(format!(
                "of what commands changed, only the files that they name are known: {cause}"
            )));
        }
        comparer.compare(notes, known, Writer::Unknown)?;
        self.add_folders(notes, &survey);
        self.save_found(notes, survey.files, at)?;
        // This comes last, or after a failure the files that were not reached would pass for new.
        notes.add(Entry::Covered(coverage));
        Ok(())
    }

    fn add_folders(&mut self, notes: &mut Notes, survey: &Survey) {
        let mut folders: BTreeSet<_> = survey.folders.iter().map(String::as_str).collect();
        for found in &survey.files {
            folders.extend(ancestors(&found.name).skip(1));
        }
        for folder in folders {
            notes.add_folder(&self.site.root, folder);
            if let Some(lookout) = &mut self.lookout {
                lookout.add_folder(folder);
            }
        }
    }

    /// Saves those of the files that are not known yet and that git cannot give back.
    fn save_found(&self, notes: &mut Notes, mut files: Vec<Found>, at: SystemTime) -> Result<()> {
        files.retain(|found| notes.baseline.get(&found.name).is_none());
        files.sort_by_key(|found| found.stamp.map(|stamp| stamp.size));

        // Ignored data must not crowd out uncommitted work, nor the other way round.
        let mut for_ignored = Budget::FULL;
        let mut for_others = Budget::FULL;
        for found in files {
            let budget = if found.is_ignored {
                &mut for_ignored
            } else {
                &mut for_others
            };
            let is_regular = found.stamp.is_some_and(|stamp| !stamp.is_link);
            let content = match found.blob {
                Some(blob) if is_regular => Content::InGit(blob),
                _ => budget.save(&notes.baseline, &self.site.root, &found.name, found.stamp)?,
            };
            if found.is_ignored {
                self.expect_log_of(notes, &found.name, at);
            }
            let seen = Seen {
                stamp: found.stamp,
                at,
                content,
                is_ignored: found.is_ignored,
            };
            notes.add_file(found.name, seen);
        }
        Ok(())
    }

    /// Has a database's log compared too. A change may stay in the log, which is new and ignored.
    fn expect_log_of(&self, notes: &mut Notes, database: &str, at: SystemTime) {
        if let Some(log) = write_ahead_log_of(database)
            && !self.site.root.join(&log).exists()
        {
            let seen = Seen {
                stamp: None,
                at,
                content: Content::Known(Version::Absent),
                is_ignored: true,
            };
            notes.add_file(log, seen);
        }
    }

    /// Saves the files that others have written since the turn last looked, so that undo goes back
    /// no further.
    fn save_others_work(&mut self, notes: &mut Notes, comparer: &Comparer) -> Result<()> {
        let root = &self.site.root;
        let Some(lookout) = &mut self.lookout else {
            return Ok(());
        };
        let Some(mut written) = lookout.look(root, &notes.baseline, &notes.coverage) else {
            return Ok(());
        };
        let attribution = comparer.attribution(notes);
        let may_be_ours = |(name, stamp): &mut (String, Stamp)| {
            attribution.author(name, Some(*stamp)) != Author::Others
        };
        let mut during_commands: Vec<_> = written.known.extract_if(.., may_be_ours).collect();
        during_commands.extend(written.new.extract_if(.., may_be_ours));
        let asides = self
            .interim
            .save(during_commands, root, &self.hold, notes.clock)?;
        for aside in asides {
            notes.learn(Finding::Aside(aside));
        }

        let mut names: Vec<_> = written.known.into_iter().map(|(name, _)| name).collect();
        if !written.new.is_empty() {
            names.extend(self.save_new_ignored(notes, written.new)?);
        }
        comparer.compare(notes, &names, Writer::Unknown)?;
        Ok(())
    }

    /// Saves those of others' new files that git ignores, and returns the names of the rest.
    fn save_new_ignored(
        &mut self,
        notes: &mut Notes,
        new: Vec<(String, Stamp)>,
    ) -> Result<Vec<String>> {
        let at = SystemTime::now();
        let not_ignored = notes.coverage.names_now(&self.site)?;
        let mut budget = self.for_new_ignored;
        let mut rest = Vec::new();
        for (name, stamp) in new {
            if not_ignored.contains(&name) {
                rest.push(name);
                continue;
            }
            let seen = Seen {
                stamp: Some(stamp),
                at,
                content: budget.save(&notes.baseline, &self.site.root, &name, Some(stamp))?,
                is_ignored: true,
            };
            notes.add_file(name, seen);
        }
        self.for_new_ignored = budget;
        Ok(rest)
    }
}
