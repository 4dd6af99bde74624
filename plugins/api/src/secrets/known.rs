//! Hides the very values that variables, config and `.env` files hold.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem;
use regex::Regex;

use super::index::{self, Hit, Index};
use super::names::{self, Naming};
use super::{Finding, connections, dotenv, encoded, invisible, values};

/// From this length on, a value is no part of ordinary text.
const DISTINCT_LENGTH: usize = 16;
/// A longer value is not looked for in its escaped spellings.
const LONGEST_ESCAPED: usize = 8 << 10;
/// How much of a value counts as that value, where it is cut off after its name.
const SHORTEST_START: usize = 4;
/// Parts of a value are recognised only within this many bytes from its start.
const LONGEST_IN_PARTS: usize = 256;

/// Where a value is hidden. The more it is like ordinary text, the fewer the places, since a marker
/// in the middle of a sentence would both spoil the sentence and give the value away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// Wherever it occurs.
    Anywhere,
    /// Where it is a word by itself.
    Word,
    /// After its name, and where it is a line by itself.
    Line,
    /// After its name, and where it is all that a command printed.
    Name,
    /// After its name, and nowhere else.
    Assignment,
}

impl Reach {
    /// Returns how far a value can be hidden, as far as the value itself tells.
    pub fn of(value: &str) -> Self {
        let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
        let is_word = value.chars().all(char::is_alphabetic);
        match value.chars().count() {
            _ if value.len() >= 2 * DISTINCT_LENGTH => Self::Anywhere,
            _ if values::is_product(value) => Self::Assignment,
            _ if values::is_common(value) => Self::Name,
            _ if values::is_stock(value) => Self::Word,
            DISTINCT_LENGTH.. => Self::Anywhere,
            8.. if !is_number && !is_word => Self::Anywhere,
            4.. => Self::Word,
            3 if !is_number && !is_word => Self::Word,
            _ => Self::Line,
        }
    }

    /// The same for a variable, whose name may give the value away, as `GRAFANA_PASSWORD=grafana`
    /// does.
    pub(super) fn of_variable(name: &str, value: &str) -> Self {
        let is_in_name = values::pieces(name).any(|word| word.eq_ignore_ascii_case(value));
        if is_in_name && !values::is_common(value) {
            Self::Assignment
        } else {
            Self::of(value)
        }
    }

    fn is_distinct(self) -> bool {
        matches!(self, Self::Anywhere | Self::Word)
    }
}

/// Secret values with their names. Clones share what they hold.
#[derive(Clone, Default)]
pub struct KnownValues {
    values: BTreeMap<Arc<str>, Arc<Known>>,
    /// Made at the first search after a change.
    lookup: Arc<OnceLock<Lookup>>,
}

/// Spares a search for each value in each text.
struct Lookup {
    /// In the order of the values. The index knows each by its place here.
    values: Vec<Arc<Known>>,
    index: Index,
    /// For each value, whether it has to be looked for whatever the index says.
    is_unindexed: Vec<bool>,
    names: BTreeSet<String>,
}

struct Known {
    value: Arc<str>,
    /// The first one is in its marker.
    names: Vec<String>,
    reach: Reach,
    /// Whether it is only known because it was once found by its look. Its one name is then its
    /// kind.
    is_remembered: bool,
    /// The part of its Base64 that does not depend on what follows it.
    base64: Option<String>,
    /// Its longest run of letters and digits, which no escaping changes. `None` if nothing in it is
    /// ever escaped.
    clue: Option<String>,
    escaped: OnceLock<Option<Regex>>,
}

impl KnownValues {
    /// Adds a value. Each line of a value is also added by itself, since tools number and indent
    /// lines.
    pub fn add(&mut self, name: &str, value: &str, reach: Reach) {
        let value = value.trim();
        if value.contains('\n') {
            let lines = value
                .lines()
                .filter(|line| line.trim().len() >= DISTINCT_LENGTH && !line.contains(' '));
            for line in lines {
                self.add(name, line, Reach::Anywhere);
            }
        }
        let old = self.values.get(value).filter(|known| !known.is_remembered);
        let mut names = old.map(|known| known.names.clone()).unwrap_or_default();
        if value.is_empty() || names.iter().any(|known| known == name) {
            return;
        }
        names.push(name.into());
        let is_ordinary = old.is_some_and(|known| known.reach == Reach::Assignment);
        self.insert(Known::new(
            value,
            names,
            if is_ordinary {
                Reach::Assignment
            } else {
                reach
            },
        ));
    }

    fn insert(&mut self, known: Known) {
        self.values.insert(known.value.clone(), Arc::new(known));
        self.lookup = Arc::default();
    }

    pub(super) fn contains(&self, value: &str) -> bool {
        self.values.contains_key(value)
    }

    /// Adds a value that was found by its look.
    pub(super) fn remember(&mut self, kind: &str, value: &str) {
        self.insert(Known {
            is_remembered: true,
            ..Known::new(value, vec![kind.into()], Reach::Anywhere)
        });
    }

    /// Removes a value that was found by its look, unless a variable or a file has turned out to
    /// hold it.
    pub(super) fn forget(&mut self, value: &str) {
        if self
            .values
            .get(value)
            .is_some_and(|known| known.is_remembered)
        {
            self.values.remove(value);
            self.lookup = Arc::default();
        }
    }

    /// Removes all the values that were found by their look.
    pub(super) fn forget_remembered(&mut self) {
        self.values.retain(|_, known| !known.is_remembered);
        self.lookup = Arc::default();
    }

    /// The values that are hidden without their names although they could be ordinary words.
    pub(super) fn plain_words(&self) -> impl Iterator<Item = &str> {
        self.distinct()
            .map(|(_, value)| value)
            .filter(|value| values::is_plain_word(value))
    }

    /// Has a value hidden only after its names from now on.
    pub(super) fn take_as_ordinary(&mut self, value: &str) {
        if let Some(known) = self.values.get(value) {
            self.insert(Known::new(value, known.names.clone(), Reach::Assignment));
        }
    }

    /// Adds a variable that was set apart as secret, unless it only says where a secret is or how
    /// it is used.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        let is_about_a_secret =
            names::is_setting(name, value) || values::is_reference(value) || names_a_file(value);
        if is_about_a_secret {
            return;
        }
        for part in connections::secrets_in(name, value) {
            self.add(name, part, Reach::of(part));
        }
        let naming = names::judge(name);
        let is_secret = match naming {
            Naming::Credential | Naming::Password => {
                value.len() >= DISTINCT_LENGTH || !values::is_placeholder(value)
            }
            Naming::Hint => value.len() >= DISTINCT_LENGTH || !values::is_slug(value),
            Naming::Nothing => value.len() >= DISTINCT_LENGTH || values::is_random(value),
            Naming::Harmless => value.len() >= DISTINCT_LENGTH && !values::is_slug(value),
        };
        if is_secret {
            self.add(name, value, Reach::of_variable(name, value));
        }
    }

    /// Returns each value with its name, but for those that are too much like ordinary text to be
    /// replaced everywhere.
    pub fn distinct(&self) -> impl Iterator<Item = (&str, &str)> {
        let distinct = self
            .values
            .values()
            .filter(|known| known.reach.is_distinct());
        distinct.map(|known| (known.names[0].as_str(), &*known.value))
    }

    /// Returns where the values are in a text, in no order.
    pub fn find(&self, text: &str) -> Vec<Finding<'_>> {
        if self.values.is_empty() {
            return Vec::new();
        }
        invisible::find(text, |text| self.search(text))
    }

    /// Where other values than the known ones are given to the known names.
    pub(super) fn find_other_values(&self, text: &str) -> Vec<Finding<'_>> {
        let names = &self.lookup().names;
        if names.is_empty() {
            return Vec::new();
        }
        invisible::find(text, |text| {
            dotenv::other_values(text, |name| names.get(name).map(String::as_str))
        })
    }

    fn lookup(&self) -> &Lookup {
        self.lookup
            .get_or_init(|| Lookup::new(self.values.values().cloned().collect()))
    }

    fn search(&self, text: &str) -> Vec<Finding<'_>> {
        let mut found = self.find_whole(text);
        for (range, decoded) in encoded::texts(text) {
            if let Some(inner) = self.find_whole(&decoded).first() {
                found.push(Finding::new(inner.kind, range));
            }
        }
        for cut in memmem::find_iter(text.as_bytes(), "…") {
            let starts = self
                .starts_at_end(&text[..cut])
                .filter(|(start, _)| cut - start >= 2 * SHORTEST_START);
            found.extend(starts.map(|(start, name)| Finding::new(name, start..cut)));
        }
        if !found.is_empty() {
            let markers: Vec<_> = super::marker_ranges(text).collect();
            found.retain(|finding| {
                let next = markers.partition_point(|marker| marker.end < finding.range.end);
                markers
                    .get(next)
                    .is_none_or(|marker| marker.start > finding.range.start)
            });
        }
        found
    }

    /// Where the values are in a text as they are, in part, escaped, or encoded by themselves.
    fn find_whole(&self, text: &str) -> Vec<Finding<'_>> {
        let lookup = self.lookup();
        let mut may_occur = lookup.is_unindexed.clone();
        let mut parts = Vec::new();
        lookup.index.search(text.as_bytes(), |hit| {
            may_occur[hit.owner] = true;
            let known = &lookup.values[hit.owner];
            if let Some(part) = known.part_at(&hit, text) {
                parts.push(Finding::new(&known.names[0], part));
            }
        });
        let mut found = Vec::new();
        // Of two values that start alike, the longer one comes first and so gives the name.
        for (known, _) in lookup
            .values
            .iter()
            .zip(may_occur)
            .rev()
            .filter(|(_, may_occur)| *may_occur)
        {
            found.extend(known.after_names(text));
            let name = &known.names[0];
            found.extend(
                known
                    .by_itself(text)
                    .into_iter()
                    .map(|range| Finding::new(name, range)),
            );
        }
        found.extend(parts);
        found
    }

    /// Returns the text without the values, or `None` if there is nothing to hide.
    pub fn redact(&self, text: &str) -> Option<String> {
        super::redact(text, self.find(text))
    }

    /// Where the text's end starts to be like the start of a value, if it does.
    pub(super) fn unfinished(&self, text: &str) -> Option<usize> {
        self.starts_at_end(text).map(|(start, _)| start).min()
    }

    /// For each value whose start the text ends in, where that is and the value's name.
    fn starts_at_end<'a>(&'a self, text: &str) -> impl Iterator<Item = (usize, &'a str)> {
        self.values.values().filter_map(|known| {
            let from = text.len().saturating_sub(known.value.len());
            let first_byte = known.value.as_bytes()[0];
            let mut starts =
                memchr::memchr_iter(first_byte, &text.as_bytes()[from..]).map(|at| from + at);
            let start = starts
                .find(|at| known.value.starts_with(&text[*at..]) && !ends_in_word(&text[..*at]))?;
            Some((start, known.names[0].as_str()))
        })
    }
}

impl Lookup {
    fn new(values: Vec<Arc<Known>>) -> Self {
        let mut needles = Vec::new();
        let mut is_unindexed = vec![false; values.len()];
        for (owner, known) in values.iter().enumerate() {
            let others = known
                .variables()
                .iter()
                .chain(&known.base64)
                .chain(&known.clue);
            let starts = others.map(|other| (other.as_str(), index::SHORTEST_MATCH));
            for (needle, length) in starts.chain([(&*known.value, LONGEST_IN_PARTS)]) {
                is_unindexed[owner] |= needle.len() < index::SHORTEST_MATCH;
                needles.push((owner, &needle.as_bytes()[..length.min(needle.len())]));
            }
        }
        let index = Index::new(&needles);
        let names = values
            .iter()
            .flat_map(|known| known.variables())
            .filter(|name| !name.is_empty());
        let names = names.cloned().collect();
        Self {
            values,
            index,
            is_unindexed,
            names,
        }
    }
}

impl Known {
    fn new(value: &str, names: Vec<String>, reach: Reach) -> Self {
        let mut base64 = BASE64_STANDARD_NO_PAD.encode(value);
        if value.len() >= 6 {
            base64.truncate(value.len() / 3 * 4);
        }
        let is_ever_escaped = value
            .contains(|letter: char| !letter.is_ascii_alphanumeric() && !"-_.".contains(letter));
        let longest_run = value
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .max_by_key(|run| run.len());
        Self {
            value: value.into(),
            names,
            reach,
            is_remembered: false,
            base64: (reach.is_distinct() && base64.len() >= 6).then_some(base64),
            clue: longest_run
                .filter(|_| is_ever_escaped && value.len() <= LONGEST_ESCAPED)
                .map(String::from),
            escaped: OnceLock::new(),
        }
    }

    /// The names that a text may give the value to.
    fn variables(&self) -> &[String] {
        if self.is_remembered { &[] } else { &self.names }
    }

    /// The part of the value around a hit, if it is a word by itself that no ordinary text has, as
    /// the output of `echo ${KEY:0:20}` is. A word that goes on is another key of the same kind,
    /// which must be hidden as a whole.
    fn part_at(&self, hit: &Hit, text: &str) -> Option<Range<usize>> {
        let (value_before, value_after) = self.value.as_bytes().split_at_checked(hit.in_needle)?;
        let (text_before, text_after) = text.as_bytes().split_at(hit.in_text);
        let is_same = |(one, other): &(&u8, &u8)| one == other && one.is_ascii_graphic();
        let back = value_before
            .iter()
            .rev()
            .zip(text_before.iter().rev())
            .take_while(is_same)
            .count();
        if back >= index::STEP {
            // An earlier hit was in the same part.
            return None;
        }
        let ahead = value_after
            .iter()
            .zip(text_after)
            .take(LONGEST_IN_PARTS)
            .take_while(is_same)
            .count();
        let length = back + ahead;
        if self.reach != Reach::Anywhere
            || length < index::SHORTEST_MATCH
            || length == self.value.len()
        {
            return None;
        }
        let range = hit.in_text - back..hit.in_text + ahead;
        let part = text.get(range.clone())?;
        let is_joint = |letter: char| "-_+/.".contains(letter);
        let is_in_longer_word = ends_in_word(&text[..range.start])
            || starts_in_word(text[range.end..].trim_start_matches(is_joint));
        let is_telling = values::is_random(part) || part.len() >= 12 && values::is_mixed(part);
        // A value with these is a document or an address, and much of it is public.
        let is_one_word = !self.value.contains(['"', ' ']) && !self.value.contains("://");
        (!is_in_longer_word && is_telling && is_one_word).then_some(range)
    }

    /// The places where the value, or a start of it that is cut off, is given to one of its names.
    fn after_names<'a>(&'a self, text: &str) -> impl Iterator<Item = Finding<'a>> {
        self.variables().iter().flat_map(move |name| {
            memmem::find_iter(text.as_bytes(), name).filter_map(move |at| {
                let after_name = &text[at + name.len()..];
                let rest =
                    after_name.trim_start_matches([' ', '\t', '"', '\'', '`', '\\', '=', ':', '>']);
                let has_sign = after_name[..after_name.len() - rest.len()].contains(['=', ':']);
                let same = rest
                    .bytes()
                    .zip(self.value.bytes())
                    .take_while(|(one, other)| one == other)
                    .count();
                let after_value = rest.get(same..)?;
                let is_whole = same == self.value.len() && !starts_in_word(after_value);
                let is_cut = same >= SHORTEST_START
                    && after_value
                        .chars()
                        .next()
                        .is_none_or(|next| "\n…".contains(next));
                let start = text.len() - rest.len();
                (has_sign && (is_whole || is_cut)).then(|| Finding::new(name, start..start + same))
            })
        })
    }

    /// The places where the value is hidden without its name.
    fn by_itself(&self, text: &str) -> Vec<Range<usize>> {
        if text.len() < self.value.len() || self.reach == Reach::Assignment {
            return Vec::new();
        }
        let plain =
            memmem::find_iter(text.as_bytes(), &*self.value).map(|at| at..at + self.value.len());
        let mut places: Vec<_> = plain.collect();
        if self
            .clue
            .as_ref()
            .is_some_and(|clue| memmem::find(text.as_bytes(), clue.as_bytes()).is_some())
            && let Some(escaped) = self
                .escaped
                .get_or_init(|| Regex::new(&escaped_pattern(&self.value)).ok())
        {
            places.extend(escaped.find_iter(text).map(|found| found.range()));
        }
        places.retain(|place| self.reaches(&text[..place.start], &text[place.end..]));
        if let Some(base64) = &self.base64 {
            for at in memmem::find_iter(text.as_bytes(), base64) {
                let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
                let last_group = text[at + base64.len()..]
                    .bytes()
                    .take(4)
                    .take_while(is_base64)
                    .count();
                places.push(at..at + base64.len() + last_group);
            }
        }
        places
    }

    fn reaches(&self, before: &str, after: &str) -> bool {
        match self.reach {
            Reach::Anywhere => true,
            Reach::Word => !ends_in_word(before) && !starts_in_word(after),
            Reach::Line => {
                (before.is_empty() || before.ends_with('\n')) && after.starts_with(['\r', '\n'])
            }
            Reach::Name => before.is_empty() && ["\n", "\r\n"].contains(&after),
            Reach::Assignment => false,
        }
    }
}

fn starts_in_word(text: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_alphanumeric())
}

/// The letters and digits at the end of an escape or a colour code are no word.
fn ends_in_word(text: &str) -> bool {
    match text.as_bytes() {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', b'2' | b'3', _] | [.., b'0'..=b'9', b'm'] => {
            false
        }
        [.., last] => last.is_ascii_alphanumeric(),
        [] => false,
    }
}

/// A pattern for the value as addresses, forms, JSON, shells and HTML escape it.
fn escaped_pattern(value: &str) -> String {
    let spellings = |letter: char| {
        let plain = letter.to_string();
        if letter.is_ascii_alphanumeric() {
            return plain;
        }
        if letter.is_whitespace() {
            return r"(?:\s|\+|%[02][09adAD]|\\+[nrt])*".into();
        }
        let percent: String = plain
            .bytes()
            .map(|byte| format!("%(?:25)?{byte:02x}"))
            .collect();
        format!(
            r"(?:(?i-u:{percent})|&#?[0-9A-Za-z]+;|\\+u[0-9A-Fa-f]{{4}}|\\*{})",
            regex::escape(&plain)
        )
    };
    value.chars().map(spellings).collect()
}

/// Such as the value of `GOOGLE_APPLICATION_CREDENTIALS`. A key in Base64 may also start with a
/// slash.
pub fn names_a_file(value: &str) -> bool {
    let path = std::path::Path::new(value);
    let looks_like_a_path = ["/", "./", "../", "~/"]
        .iter()
        .any(|start| value.starts_with(start))
        && values::is_slug(value.trim_start_matches('~'));
    looks_like_a_path || path.is_absolute() && path.exists()
}
