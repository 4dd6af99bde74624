//! All that one project has to keep secret.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::env_files::{self, EnvFiles};
use super::recent::{self, Recent};
use super::{
    Finding, KnownValues, Reach, Scanner, assignments, dotenv, encoded, invisible, named_files,
    values,
};
use crate::{Effects, Error, Result, lock};

/// Takes the secrets out of whatever a project's sessions store or send.
///
/// A value stays known after its file or its variable has changed: the old password may still work,
/// and may still be in a log. Nothing of this is ever written to disk.
#[derive(Default)]
pub struct Scrubber {
    /// Whoever learns a value holds this lock.
    files: Mutex<EnvFiles>,
    /// Replaced whole, so that scrubbing never waits for the disk.
    known: Mutex<Arc<KnownValues>>,
    /// Whether variables were learned since the last refresh, which has to judge the plain words
    /// among them.
    has_new_variables: AtomicBool,
    scanner: Mutex<Scanner>,
    /// Those of the known values that were found by their look.
    remembered: Mutex<Recent>,
    /// The values that a model made up itself.
    made_up: Mutex<Recent>,
    /// The values in `.env.example` and its like.
    examples: Mutex<Recent>,
}

impl Scrubber {
    /// Has the `.env` files of this checkout learned at the next [`refresh`](Self::refresh).
    pub fn add_checkout(&self, root: &Path) {
        lock(&self.files).add_root(root);
    }

    /// Learns secret variables, or the keys in config, each with its name.
    pub fn learn<'a>(&self, secrets: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let _only_learner = lock(&self.files);
        let mut known = KnownValues::clone(&self.known());
        for (name, value) in secrets {
            known.add_variable(name, value);
        }
        self.has_new_variables.store(true, Ordering::Relaxed);
        *lock(&self.known) = known.into();
    }

    /// Sets the kinds of secret that [`scrub`](Self::scrub) knows by their look.
    pub fn use_scanner(&self, scanner: Scanner) {
        *lock(&self.scanner) = scanner;
    }

    /// Learns what has changed in the `.env` files. It may block, the first time for some
    /// milliseconds.
    pub fn refresh(&self) {
        self.read_files(&[], false);
    }

    /// Does as [`refresh`](Self::refresh) after a call, which may have made such a file or read one
    /// that is outside the project.
    pub fn refresh_after(&self, effects: &Effects, output: &str) {
        let mut named: Vec<PathBuf> = effects
            .written_paths()
            .map(|path| path.absolute().into())
            .collect();
        named.extend(named_files::read_by(effects));
        let mut texts = effects
            .scripts()
            .map(|script| script.text.as_str())
            .chain([output]);
        self.read_files(&named, texts.any(env_files::is_mentioned));
    }

    fn read_files(&self, named: &[PathBuf], thorough: bool) {
        // Held to the end, so that nobody goes on while a change has been noticed but not yet
        // learned.
        let mut files = lock(&self.files);
        for path in named {
            files.add_file(path);
        }
        let changed = files.changed(thorough);
        let has_new_variables = self.has_new_variables.swap(false, Ordering::Relaxed);
        if changed.is_empty() && !has_new_variables {
            return;
        }
        let mut known = KnownValues::clone(&self.known());
        for path in changed {
            if dotenv::is_example(&path) {
                self.learn_examples(&path);
            } else {
                files.learn(&path, &mut known);
            }
        }
        files.judge_words(&mut known);
        *lock(&self.known) = known.into();
    }

    fn learn_examples(&self, path: &Path) {
        for text in env_files::readings(path) {
            for value in dotenv::values_in(&text) {
                lock(&self.examples).insert(value);
            }
        }
    }

    /// Takes the passwords in the input of a model's call as that model's own, and leaves them
    /// unhidden from now on.
    ///
    /// The model never saw a value that was hidden, so it has made this one up, as for a test, and
    /// its provider has it already. Known values and the tokens of services stay hidden all the
    /// same.
    pub fn note_made_up(&self, input: &Value) {
        match input {
            Value::String(text) => {
                let known = self.known();
                for finding in assignments::find(text).chain(known.find_other_values(text)) {
                    lock(&self.made_up).insert(&text[finding.range]);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.note_made_up(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values() {
                    self.note_made_up(field);
                }
            }
            _ => {}
        }
    }

    /// Returns the text without the secrets that are known by their look, or `None` if there is
    /// nothing to hide.
    pub fn redact_by_look(&self, text: &str, scanner: &Scanner) -> Option<String> {
        super::redact(text, self.find_by_look(text, scanner, &self.known()))
    }

    /// Does as [`redact_by_look`](Self::redact_by_look) for the output of a call.
    ///
    /// What is found there, or in a file of settings that the call names, stays hidden from then
    /// on, also where nothing would give it away, as in the result of a query for one field.
    pub fn redact_output(
        &self,
        output: &str,
        effects: &Effects,
        scanner: &Scanner,
    ) -> Option<String> {
        let known = self.known();
        let found = self.find_by_look(output, scanner, &known);
        let mut distinct = distinct_values(output, &found);
        // The output may be a test, whose `Secret2024` must not be hidden in all other code.
        distinct.retain(|(_, value)| value.len() >= 12 || values::is_random(value));
        let mut settings = named_files::read_by(effects);
        settings.retain(|path| named_files::is_settings_file(path));
        let clean = super::redact(output, found);
        if distinct.is_empty() && settings.is_empty() {
            return clean;
        }

        // Held to the end, since a call beside this one may query the same file.
        let mut files = lock(&self.files);
        self.remember(distinct, &mut files);
        for path in settings {
            for text in files.changed_settings(&path) {
                self.remember(
                    distinct_values(&text, &self.find_by_look(&text, scanner, &known)),
                    &mut files,
                );
            }
        }
        self.known()
            .redact(clean.as_deref().unwrap_or(output))
            .or(clean)
    }

    fn find_by_look<'a>(
        &self,
        text: &str,
        scanner: &'a Scanner,
        known: &'a KnownValues,
    ) -> Vec<Finding<'a>> {
        let is_made_up =
            |finding: &Finding<'_>| lock(&self.made_up).contains(&text[finding.range.clone()]);
        let is_example =
            |finding: &Finding<'_>| lock(&self.examples).contains(&text[finding.range.clone()]);
        let mut found = scanner.find(text);
        found.retain(|finding| !(finding.is_by_name_only() && is_made_up(finding)));
        for (range, decoded) in encoded::texts(text) {
            let inner = scanner
                .find(&decoded)
                .into_iter()
                .find(|finding| !finding.is_by_name_only());
            found.extend(inner.map(|inner| Finding::new(inner.kind, range)));
        }
        let other_values = known.find_other_values(text).into_iter();
        found.extend(other_values.filter(|finding| !is_made_up(finding) && !is_example(finding)));
        super::merged(found)
    }

    /// Adds values that were found by their look, each with its kind, to the known ones.
    fn remember(&self, found: Vec<(&str, String)>, files: &mut EnvFiles) {
        let mut known = KnownValues::clone(&self.known());
        for (kind, value) in found {
            if known.contains(&value) {
                continue;
            }
            known.remember(kind, &value);
            if let Some(oldest) = lock(&self.remembered).insert(&value) {
                known.forget(&oldest);
                files.forget_settings();
            }
        }
        *lock(&self.known) = known.into();
    }

    /// Stops hiding the values that are only known because they were once found by their look.
    pub fn forget_found_values(&self) {
        let mut files = lock(&self.files);
        let mut known = KnownValues::clone(&self.known());
        known.forget_remembered();
        files.forget_settings();
        *lock(&self.remembered) = Recent::default();
        *lock(&self.known) = known.into();
    }

    /// Returns the values that are known at this moment.
    pub fn known(&self) -> Arc<KnownValues> {
        lock(&self.known).clone()
    }

    /// Returns the text with a marker in the place of each secret.
    pub fn scrub(&self, text: String) -> String {
        let text = self.known().redact(&text).unwrap_or(text);
        let scanner = lock(&self.scanner).clone();
        self.redact_by_look(&text, &scanner).unwrap_or(text)
    }

    /// Scrubs every text in a document.
    pub fn scrub_value(&self, document: &mut Value) {
        super::visit_strings(document, &mut |text| {
            *text = self.scrub(std::mem::take(text))
        });
    }

    /// Fails if the text holds a secret. This is for a text that would not work with a marker in
    /// it, such as a name or a command; `what` names it in the error.
    pub fn refuse(&self, what: &str, text: &str) -> Result<()> {
        if self.scrub(text.into()) == text {
            return Ok(());
        }
        Err(Error::invalid(format!("{what} holds a secret, and would be stored as it is"))
            .hint("leave it out; a secret can be stored with `wstack auth set`, and named by its variable"))
    }
}

/// The kind and the value of each finding that is unlike any ordinary text.
fn distinct_values<'a>(text: &str, found: &[Finding<'a>]) -> Vec<(&'a str, String)> {
    let mut distinct = Vec::new();
    for finding in found {
        let value = invisible::stripped(&text[finding.range.clone()]);
        let is_one_word = value.len() <= recent::LONGEST && !value.contains(char::is_whitespace);
        if is_one_word && Reach::of(&value) == Reach::Anywhere && !values::is_plain_word(&value) {
            distinct.push((finding.kind, value));
        }
    }
    distinct
}
