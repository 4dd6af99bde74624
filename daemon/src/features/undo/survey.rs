//! Finds a project's files before a turn's first command, and the new ones at its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use wstack_protocol::{Error, Result};

use super::Site;
use super::folders::{self, is_cache, is_repository};
use super::listing::{self, Listing};
use super::version::{Disk, Stamp, ancestors, is_within};
use crate::base::rebuilt::{has_cache_name, has_output_name};

/// How many entries are listed in one folder that git does not list, and in all of them together.
pub const MAX_FOLDER_ENTRIES: usize = 10_000;
const MAX_ENTRIES: usize = 30_000;
/// How many entries are listed in search of new files.
pub const MAX_FINAL_ENTRIES: usize = 200_000;

/// Which parts of the project are known whole, so that a file that appears there must be new.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    /// When git listed the project, if it did.
    listed: Option<SystemTime>,
    head: Option<String>,
    /// The folders that were walked, and when.
    walked: BTreeMap<String, Walked>,
    /// The files and folders that git ignores.
    ignored: BTreeSet<String>,
    /// The folders that nobody looked into.
    unseen: BTreeMap<String, Unseen>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Walked {
    at: SystemTime,
    /// A call named it, so the repositories in it were walked too.
    is_named: bool,
}

/// Why a folder was not looked into.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Unseen {
    /// It holds build output, installed packages or a cache.
    Disposable,
    Repository,
    TooLarge,
}

/// A file that was there before the turn's first command.
pub struct Found {
    pub name: String,
    pub stamp: Option<Stamp>,
    /// The id of its blob, if git has it as it is.
    pub blob: Option<String>,
    pub is_ignored: bool,
}

/// What one listing of a project or a nested repository has found.
#[derive(Default)]
pub struct Survey {
    pub files: Vec<Found>,
    /// The folders that were walked. Those of the files that git listed are not among them.
    pub folders: Vec<String>,
    /// Why the project's files are known only as far as commands name them, if that is so.
    pub gap: Option<String>,
    entries: usize,
}

impl Coverage {
    /// Finds every file but those in disposable folders and other repositories.
    pub fn survey(&mut self, site: &Site) -> Survey {
        let mut survey = Survey::default();
        let at = SystemTime::now();
        let Some(git) = &site.git else {
            if !self.walk_unlisted(site, "", false, &mut survey) {
                survey.gap =
                    Some("this is not a git repository, and too large to look through".into());
            }
            return survey;
        };
        match listing::list(git) {
            Ok(listing) => {
                self.listed = Some(at);
                self.head = git.head();
                self.take_listing(site, listing, &mut survey);
            }
            Err(error) => survey.gap = Some(error.message),
        }
        survey
    }

    fn take_listing(&mut self, site: &Site, listing: Listing, survey: &mut Survey) {
        let mut disk = Disk::new(&site.root);
        for (name, blob) in listing.tracked {
            survey.files.push(Found {
                stamp: disk.stamp(&name),
                name,
                blob,
                is_ignored: false,
            });
        }
        for name in listing.untracked {
            match ancestors(&name)
                .skip(1)
                .filter(|folder| has_cache_name(folder))
                .last()
            {
                Some(cache) => _ = self.unseen.insert(cache.into(), Unseen::Disposable),
                None => survey.files.push(Found {
                    stamp: disk.stamp(&name),
                    name,
                    blob: None,
                    is_ignored: false,
                }),
            }
        }
        for name in listing.repositories {
            self.unseen.insert(name, Unseen::Repository);
        }
        for name in listing.ignored {
            if let Some(stamp) = disk.stamp(&name) {
                survey.files.push(Found {
                    name: name.clone(),
                    stamp: Some(stamp),
                    blob: None,
                    is_ignored: true,
                });
            } else if has_output_name(&name) {
                self.unseen.insert(name.clone(), Unseen::Disposable);
            } else {
                self.walk_unlisted(site, &name, true, survey);
            }
            self.ignored.insert(name);
        }
        for name in listing.submodules {
            self.walk_unlisted(site, &name, false, survey);
        }
    }

    /// Returns the other repository that a path lies in, if nobody has looked into it yet.
    pub fn unseen_repository<'a>(&self, site: &Site, name: &'a str) -> Option<&'a str> {
        let repository = ancestors(name).find(|folder| is_repository(&site.root, folder))?;
        let was_tried = self
            .unseen
            .get(repository)
            .is_some_and(|why| *why != Unseen::Repository);
        let is_known = self.absent_since(repository).is_some();
        let is_ours = site.root.join(repository).starts_with(&site.own_files)
            && !site.root.starts_with(&site.own_files);
        (!was_tried && !is_known && !is_ours).then_some(repository)
    }

    /// Returns the other repositories in the project that nobody has looked into.
    pub fn unseen_repositories(&self) -> Vec<String> {
        let repositories = self
            .unseen
            .iter()
            .filter(|(_, why)| **why == Unseen::Repository);
        let names = repositories.map(|(name, _)| name.clone());
        names
            .filter(|name| folders::last_part(name) != ".git")
            .collect()
    }

    /// Finds the files of another repository inside the project, once a command works in it.
    pub fn survey_repository(&mut self, site: &Site, repository: &str) -> Survey {
        let mut survey = Survey::default();
        self.unseen.remove(repository);
        if !self.walk(site, repository, false, MAX_FOLDER_ENTRIES, &mut survey) {
            survey.gap = Some(format!(
                "the repository `{repository}` is too large to look through"
            ));
        }
        survey
    }

    /// Adds the files of an ignored folder, a submodule or a project with no git. False if there
    /// are too many.
    fn walk_unlisted(
        &mut self,
        site: &Site,
        folder: &str,
        is_ignored: bool,
        survey: &mut Survey,
    ) -> bool {
        let limit = if site.is_home {
            0
        } else {
            MAX_FOLDER_ENTRIES.min(MAX_ENTRIES.saturating_sub(survey.entries))
        };
        self.walk(site, folder, is_ignored, limit, survey)
    }

    fn walk(
        &mut self,
        site: &Site,
        folder: &str,
        is_ignored: bool,
        limit: usize,
        survey: &mut Survey,
    ) -> bool {
        let at = SystemTime::now();
        let mut unseen = BTreeMap::new();
        let enter = |name: &str| {
            let is_submodule = name == folder && !is_ignored;
            let reason = reason_to_skip(site, name, is_submodule);
            unseen.extend(reason.map(|reason| (name.to_owned(), reason)));
            reason.is_none()
        };
        let Some(contents) = folders::walk(&site.root, folder, limit, enter) else {
            survey.entries += limit;
            self.unseen.insert(folder.into(), Unseen::TooLarge);
            return false;
        };
        survey.entries += contents.files.len();
        survey.folders.extend(contents.folders);
        let files = contents.files.into_iter();
        survey.files.extend(files.map(|(name, stamp)| Found {
            name,
            stamp: Some(stamp),
            blob: None,
            is_ignored,
        }));
        self.unseen.extend(unseen);
        // What appears in an ignored folder is mostly written by programs that outlast the turn.
        if !is_ignored {
            self.walked.entry(folder.into()).or_insert(Walked {
                at,
                is_named: false,
            });
        }
        true
    }

    /// Notes that all of a folder that a call names is known, but for the folders in `skipped`.
    pub fn add_named(&mut self, folder: &str, at: SystemTime, skipped: &[String]) {
        self.unseen.retain(|name, _| !is_within(name, folder));
        self.unseen.extend(
            skipped
                .iter()
                .map(|name| (name.clone(), Unseen::Disposable)),
        );
        self.walked
            .entry(folder.into())
            .or_insert(Walked { at, is_named: true })
            .is_named = true;
    }

    /// Returns when a name that is not among the known files was last known to be absent.
    pub fn absent_since(&self, name: &str) -> Option<SystemTime> {
        for folder in ancestors(name) {
            if self.unseen.contains_key(folder) {
                return None;
            }
            if let Some(walked) = self.walked.get(folder) {
                return Some(walked.at);
            }
            // A file that was ignored and no longer is must not pass for a new one.
            if self.ignored.contains(folder) {
                return None;
            }
        }
        self.listed
            .filter(|_| std::path::Path::new(name).is_relative())
    }

    /// Whether a name is that of a folder that nobody has looked into.
    pub fn is_unseen(&self, name: &str) -> bool {
        self.unseen.contains_key(name)
    }

    /// Whether a folder holds build output, as far as its name and git's ignore rules tell.
    pub fn is_output(&self, name: &str) -> bool {
        has_output_name(name) && (self.listed.is_none() || self.ignored.contains(name))
    }

    /// Returns the names in the parts that are known whole, as they are now.
    pub fn names_now(&self, site: &Site) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        if let (Some(git), Some(_)) = (&site.git, self.listed) {
            names.extend(listing::names(git)?);
        }
        let mut disk = Disk::new(&site.root);
        for (folder, walked) in self
            .walked
            .iter()
            .filter(|(folder, _)| disk.has_folder(folder))
        {
            let enter = |name: &str| {
                let is_wanted = match reason_to_skip(site, name, name == folder) {
                    Some(Unseen::Repository) => walked.is_named,
                    reason => reason.is_none(),
                };
                is_wanted && !self.unseen.contains_key(name)
            };
            let contents =
                folders::walk(&site.root, folder, MAX_FINAL_ENTRIES, enter).ok_or_else(|| {
                    Error::limit(format!(
                        "`{folder}/` has more than {MAX_FINAL_ENTRIES} entries"
                    ))
                })?;
            names.extend(contents.files.into_iter().map(|(name, _)| name));
        }
        Ok(names)
    }

    /// Returns the folders that nobody looked into and that are no longer there.
    pub fn vanished(&self, site: &Site) -> Vec<(String, Unseen)> {
        let mut disk = Disk::new(&site.root);
        let vanished = self
            .unseen
            .iter()
            .filter(|(name, _)| !disk.has_folder(name));
        vanished.map(|(name, why)| (name.clone(), *why)).collect()
    }

    /// Returns the commit that was checked out at the survey, if another is now.
    pub fn former_head(&self, site: &Site) -> Option<&str> {
        let git = site.git.as_ref().filter(|_| self.listed.is_some())?;
        (git.head() != self.head).then(|| self.head.as_deref().unwrap_or("no commit"))
    }
}

fn reason_to_skip(site: &Site, name: &str, may_be_repository: bool) -> Option<Unseen> {
    if is_cache(&site.root, name) {
        return Some(Unseen::Disposable);
    }
    let is_foreign = folders::last_part(name) == ".git" || site.root.join(name) == site.own_files;
    (is_foreign || !may_be_repository && is_repository(&site.root, name))
        .then_some(Unseen::Repository)
}
