//! Finds a project's `.env` files and other files of secrets, and notices when they change.
//!
//! A watcher could be late for a file that a command wrote a moment ago, so this compares `stat`
//! results. The files and the top folders are looked at after every call, and the other folders
//! when a call mentions such a file, or else every few seconds.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use wstack_text::round_trip;

use super::{KnownValues, dotenv, secret_files, vocabulary};

/// Files in other folders are learned when a call names them.
const MAX_FOLDERS: usize = 2000;
const TOP_FOLDERS: usize = 16;
/// A larger folder is not listed again after each write to it.
const MAX_TOP_ENTRIES: usize = 1000;
const BETWEEN_SWEEPS: Duration = Duration::from_secs(5);
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A larger file of JSON or the like is data, and no settings.
const MAX_SETTINGS_BYTES: u64 = 128 << 10;
const MAX_SETTINGS_FILES: usize = 1000;
/// Each file is looked at after every call, so a folder full of secrets is left until a call names
/// them.
const MAX_SOUGHT_FILES: usize = 100;
/// A file system's clock moves in steps, so a change this soon after another may have the same
/// time.
const CLOCK_STEP: Duration = Duration::from_millis(20);
const SKIPPED_FOLDERS: &[&str] = &[
    "node_modules",
    "target",
    "vendor",
    "venv",
    "dist",
    "site-packages",
    "__pycache__",
    "Library",
    "AppData",
];
const HIDDEN_FOLDERS: &[&str] = &[".devcontainer", ".docker", ".vercel", ".secrets", ".envs"];

#[derive(Default)]
pub struct EnvFiles {
    /// The shallowest come first.
    folders: Vec<Folder>,
    listed: HashSet<Arc<Path>>,
    files: BTreeMap<PathBuf, Stamp>,
    swept: Option<Instant>,
    /// The names of the checkouts' folders. A project's name is all over its text.
    names: String,
    /// The files of settings that calls have named.
    settings: BTreeMap<PathBuf, Stamp>,
    /// The plain words that have been looked for in the project.
    judged: HashSet<String>,
}

struct Folder {
    path: Arc<Path>,
    stamp: Stamp,
    entries: usize,
}

/// How a file or a folder was when it was last read. `None` if it has to be read again anyway.
#[derive(Default)]
struct Stamp(Option<(SystemTime, u64)>);

impl Stamp {
    /// Takes the present state, and says whether it may be another one.
    fn renew(&mut self, path: &Path) -> bool {
        let Ok((modified, length)) =
            fs::metadata(path).and_then(|found| Ok((found.modified()?, found.len())))
        else {
            self.0 = None;
            return false;
        };
        let has_changed = self.0 != Some((modified, length));
        let is_fresh = modified.elapsed().is_ok_and(|age| age < CLOCK_STEP);
        self.0 = (!is_fresh).then_some((modified, length));
        has_changed
    }
}

impl EnvFiles {
    /// Adds a checkout to look through.
    pub fn add_root(&mut self, root: &Path) {
        self.names += &format!("\n{}", root.file_name().unwrap_or_default().display());
        self.add_folder(root.into());
    }

    /// Adds a file that a call names, wherever it is, if its name is that of a `.env` file or
    /// another file of secrets.
    pub fn add_file(&mut self, path: &Path) {
        let holds_secrets = dotenv::is_env_file(path)
            || secret_files::is_sought(path)
            || secret_files::is_key_file(path);
        if holds_secrets && path.is_file() {
            self.files.entry(path.into()).or_default();
        }
    }

    /// The files that are new or have changed. `thorough` looks at every folder, however lately
    /// that was done.
    pub fn changed(&mut self, thorough: bool) -> Vec<PathBuf> {
        let sweeps = thorough
            || self
                .swept
                .is_none_or(|swept| swept.elapsed() > BETWEEN_SWEEPS);
        let old_folders = self.folders.len();
        let mut at = 0;
        while let Some(folder) = self.folders.get_mut(at) {
            let is_top = at < TOP_FOLDERS && folder.entries <= MAX_TOP_ENTRIES;
            if (sweeps || is_top || at >= old_folders) && folder.stamp.renew(&folder.path) {
                let path = folder.path.clone();
                self.folders[at].entries = self.list(&path);
            }
            at += 1;
        }
        if sweeps {
            self.swept = Some(Instant::now());
        }
        let changed = self
            .files
            .iter_mut()
            .filter_map(|(path, stamp)| stamp.renew(path).then(|| path.clone()));
        changed.collect()
    }

    /// Returns the [`readings`] of a file of settings, unless it is as it was when it was last asked
    /// for.
    pub fn changed_settings(&mut self, path: &Path) -> Vec<String> {
        if self.settings.len() >= MAX_SETTINGS_FILES {
            self.forget_settings();
        }
        let has_changed = self.settings.entry(path.into()).or_default().renew(path);
        if has_changed {
            readings_up_to(path, MAX_SETTINGS_BYTES)
        } else {
            Vec::new()
        }
    }

    /// Has each file of settings read again when it is next asked for.
    pub fn forget_settings(&mut self) {
        self.settings.clear();
    }

    /// Has those known values that are ordinary words in this project hidden only after their
    /// names. Each word is judged once.
    pub fn judge_words(&mut self, known: &mut KnownValues) {
        let new_words: Vec<_> = known
            .plain_words()
            .filter(|word| self.judged.insert((*word).into()))
            .map(String::from)
            .collect();
        let new_words: Vec<_> = new_words.iter().map(String::as_str).collect();
        for word in vocabulary::ordinary(&new_words, self.folders.iter().map(|folder| &folder.path))
        {
            known.take_as_ordinary(word);
        }
    }

    /// Adds the secrets that a file now holds.
    pub fn learn(&self, path: &Path, known: &mut KnownValues) {
        for text in readings(path) {
            self.learn_text(path, &text, known);
        }
    }

    fn learn_text(&self, path: &Path, text: &str, known: &mut KnownValues) {
        if dotenv::is_env_file(path) {
            let examples = self
                .files
                .keys()
                .filter(|other| dotenv::is_example(other) && other.parent() == path.parent());
            let mut public: Vec<_> = examples.flat_map(|example| readings(example)).collect();
            public.push(self.names.clone());
            dotenv::learn(text, &public.join("\n"), known);
        } else {
            secret_files::learn(path, text, known);
        }
    }

    fn add_folder(&mut self, path: Arc<Path>) {
        if self.folders.len() < MAX_FOLDERS && self.listed.insert(path.clone()) {
            self.folders.push(Folder {
                path,
                stamp: Stamp::default(),
                entries: 0,
            });
        }
    }

    /// Adds what a folder holds, and counts it. Ignore files are not heeded, since what they ignore
    /// is where the secrets are.
    fn list(&mut self, folder: &Path) -> usize {
        let mut entries = 0;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            entries += 1;
            let path = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                if folder.ends_with(".envs") || is_worth_entering(dotenv::file_name(&path)) {
                    self.add_folder(path.into());
                }
            } else if dotenv::is_env_file(&path)
                || self.files.len() < MAX_SOUGHT_FILES && secret_files::is_sought(&path)
            {
                self.add_file(&path);
            }
        }
        entries
    }
}

fn is_worth_entering(name: &str) -> bool {
    if name.starts_with('.') {
        HIDDEN_FOLDERS.contains(&name)
    } else {
        !SKIPPED_FOLDERS.contains(&name)
    }
}

/// Returns each text as which a file of secrets can reach a model.
pub fn readings(path: &Path) -> Vec<String> {
    readings_up_to(path, MAX_FILE_BYTES)
}

/// Returns one text, or two for a file that is not saved as Unicode. The `read` tool shows such a
/// file in its own encoding, while commands and searches show U+FFFD for what is not UTF-8.
fn readings_up_to(path: &Path, max_bytes: u64) -> Vec<String> {
    // A password manager may serve `.env` through a pipe, where reading would wait.
    if !fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() <= max_bytes) {
        return Vec::new();
    }
    let Ok(bytes) = crate::resolved::read(&crate::follow_links(path)) else {
        return Vec::new();
    };
    let Some(decoded) = wstack_text::decode(&bytes).unless_binary() else {
        return Vec::new();
    };
    let mut readings = vec![decoded.text];
    if decoded.is_lossy
        && let Some((exact, _)) = round_trip::decode(&bytes)
    {
        readings.push(exact);
    }
    readings
}

/// Whether a command or its output speaks of a `.env` file, as opposed to `process.env`.
pub fn is_mentioned(text: &str) -> bool {
    let starts_a_name = |at: usize| {
        !text[..at].ends_with(|letter: char| letter.is_ascii_alphanumeric() || letter == ')')
    };
    memchr::memmem::find_iter(text.as_bytes(), ".env").any(starts_a_name)
}
