//! What a change to a database schema or an API description loses or breaks.

mod data_types;
mod openapi;
mod prisma;
mod records;
mod sql;
mod typescript;

use std::collections::HashMap;

use wstack_api::{Context, with_slashes};

use crate::modules::folder_of;

pub use self::sql::is_migration;
use crate::{Gap, Text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    Dropped,
    Renamed,
    Narrowed,
    Required,
    /// A response promises less than it did.
    Loosened,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Break {
    /// In the new text, counting from 1. For something that is gone, the line of what held it.
    pub line: u32,
    pub rule: Rule,
    /// It names no line, so it is the same wherever the text moves.
    pub message: String,
}

#[derive(Default)]
pub struct Comparison {
    pub breaks: Vec<Break>,
    /// What could not be judged.
    pub doubts: Vec<Doubt>,
}

pub struct Doubt {
    pub line: u32,
    pub why: String,
}

/// The files around a schema. Paths are from the project's root.
pub struct Neighbours(pub Context);

/// `before` is `None` for a new file. It parses and reads other files, so call it within
/// `off_thread`.
pub fn compare(
    before: Option<&Text>,
    after: &Text,
    neighbours: &Neighbours,
) -> Result<Comparison, Gap> {
    let extension = after
        .path
        .rsplit('.')
        .next()
        .unwrap_or_default()
        .to_lowercase();
    let mut comparison = match (extension.as_str(), before) {
        ("sql", _) => sql::compare(before, after, neighbours),
        (_, None) => Comparison::default(),
        ("prisma", Some(before)) => prisma::compare(before, after, neighbours)?,
        ("json" | "yaml" | "yml", Some(before)) => openapi::compare(before, after, neighbours)?,
        ("ts" | "mts" | "cts" | "js" | "mjs", Some(before)) => {
            typescript::compare(before, after, neighbours)?
        }
        _ => return Err(Gap::Unsupported),
    };
    comparison.breaks.sort();
    comparison.breaks.dedup();
    Ok(comparison)
}

impl Break {
    /// The rule and the first name in the message, which stay the same whatever a type changes
    /// from.
    pub fn subject(&self) -> (Rule, Option<&str>) {
        (self.rule, self.message.split('`').nth(1))
    }
}

impl Comparison {
    fn add(&mut self, line: u32, rule: Rule, message: String) {
        self.breaks.push(Break {
            line,
            rule,
            message,
        });
    }

    /// Leaves out what `earlier` has as often.
    fn without(mut self, earlier: Self) -> Self {
        let mut old = HashMap::<_, usize>::new();
        let texts = earlier.breaks.into_iter().map(|it| it.message);
        texts
            .chain(earlier.doubts.into_iter().map(|it| it.why))
            .for_each(|it| *old.entry(it).or_default() += 1);
        let mut is_new = |text: &String| {
            old.get_mut(text)
                .filter(|left| **left > 0)
                .map(|left| *left -= 1)
                .is_none()
        };
        self.breaks.retain(|it| is_new(&it.message));
        self.doubts.retain(|it| is_new(&it.why));
        self
    }
}

impl Neighbours {
    /// `None` if it is missing, outside the project, denied or not text.
    fn read(&self, path: &str) -> Option<Text> {
        let file = self.0.resolve(self.0.workspace().root.join(path));
        let file = Some(file).filter(|it| it.is_in_project() && self.0.may_read(it.absolute()))?;
        let name = file.relative().to_owned();
        Text::decode(name, &wstack_api::Snapshot::take(file).ok()?.bytes?).ok()
    }

    /// The files and folders in a folder.
    fn list(&self, folder: &str) -> Vec<String> {
        let root = &self.0.workspace().root;
        let entries = root.join(folder).read_dir().into_iter().flatten().flatten();
        entries
            .filter_map(|it| it.path().strip_prefix(root).ok().map(with_slashes))
            .collect()
    }

    /// The other files of its kind in a file's folder.
    fn siblings(&self, path: &str) -> impl Iterator<Item = Text> {
        let is_alike =
            move |it: &String| it != path && it.rsplit('.').next() == path.rsplit('.').next();
        self.list(folder_of(path))
            .into_iter()
            .filter(is_alike)
            .filter_map(|it| self.read(&it))
    }
}

/// For a previous text that cannot be understood.
fn incomparable(_: Gap) -> Gap {
    Gap::Other("not compared, since its previous text does not parse".into())
}
