//! Tells whether an editor's buffer is modified.
//!
//! Editors give a buffer's text, but do not say that. It is told from which version of
//! the file the buffer is most like. In doubt neither is written over the other, and the person is
//! asked to save or reload.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The byte order mark, which editors leave out of a buffer's text.
pub(crate) const BOM: char = '\u{feff}';

const KEPT_VERSIONS: usize = 8;

/// How a buffer stands to its file.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum BufferState {
    /// The buffer is the file, or an earlier version that the editor has yet to reload.
    #[default]
    Saved,
    /// It holds typing that the file lacks.
    Unsaved,
    /// It is unsaved, and the file has changed under it.
    Diverged,
    /// It may hold typing, or be an earlier version that lacks newer work in the file.
    Uncertain,
}

/// What is known of one file and its buffer.
#[derive(Default)]
pub(crate) struct Lineage {
    /// The file's versions, newest first.
    versions: VecDeque<Version>,
    buffer: Option<Version>,
    state: BufferState,
    has_moved_since_look: bool,
}

/// A hash of each line, whatever its ending.
#[derive(Clone, PartialEq)]
pub(crate) struct Version(Vec<u64>);

impl Lineage {
    /// Compares a buffer with its file. If the agent was running when the file was last written, a
    /// command may have made versions that were not seen.
    pub fn look(&mut self, buffer: &str, disk: &str, agent_was_running: bool) -> BufferState {
        let buffer = Version::of(buffer);
        let has_file_moved = self.note(disk);
        self.state = self.judge(&buffer, has_file_moved, agent_was_running);
        self.buffer = Some(buffer);
        self.has_moved_since_look = false;
        if self.state == BufferState::Saved {
            self.note_out_of_date();
        }
        self.state
    }

    /// Notes that the buffer of the last look is a version that the file has had.
    pub fn note_out_of_date(&mut self) {
        self.state = BufferState::Saved;
        if let Some(buffer) = self
            .buffer
            .as_ref()
            .filter(|buffer| !self.versions.contains(buffer))
        {
            self.versions.insert(1, buffer.clone());
        }
    }

    /// Finds the state. `has_file_moved` means in a way that was not followed, so that the file may
    /// have had versions that are not known.
    fn judge(
        &self,
        buffer: &Version,
        has_file_moved: bool,
        agent_was_running: bool,
    ) -> BufferState {
        if self.versions.contains(buffer) {
            return BufferState::Saved;
        }
        let file = &self.versions[0];
        let was_unsaved = self.state == BufferState::Unsaved;
        if self.buffer.as_ref() == Some(file) || was_unsaved && !self.has_moved_since_look {
            // The editor is known to have started from what the file holds.
            return BufferState::Unsaved;
        }
        if self.buffer.as_ref() == Some(buffer) && self.state != BufferState::Saved {
            return if was_unsaved {
                BufferState::Diverged
            } else {
                self.state
            };
        }
        let to_file = file.distance(buffer);
        let to_older = self
            .versions
            .iter()
            .skip(1)
            .map(|version| version.distance(buffer))
            .min();
        let is_in_doubt =
            has_file_moved || matches!(self.state, BufferState::Diverged | BufferState::Uncertain);
        match to_older {
            Some(to_older) if to_older < to_file => BufferState::Diverged,
            _ if has_file_moved && agent_was_running => BufferState::Saved,
            Some(to_older) if to_older > to_file && !is_in_doubt => BufferState::Unsaved,
            _ if buffer.only_adds_to(file) => BufferState::Unsaved,
            _ => BufferState::Uncertain,
        }
    }

    /// Notes that the file has this text. Returns false if that is no news.
    pub fn note(&mut self, disk: &str) -> bool {
        let version = Version::of(disk);
        if self.versions.front() == Some(&version) {
            return false;
        }
        self.versions.push_front(version);
        self.versions.truncate(KEPT_VERSIONS);
        self.has_moved_since_look = true;
        true
    }
}

impl Version {
    pub fn of(text: &str) -> Self {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        Self(
            text.trim_start_matches(BOM)
                .lines()
                .map(|line| hasher.hash_one(line))
                .collect(),
        )
    }

    /// Whether it has every line of the other, in their order, so that saving it takes nothing
    /// away.
    fn only_adds_to(&self, other: &Self) -> bool {
        let mut own = self.0.iter();
        other
            .0
            .iter()
            .all(|line| own.any(|candidate| candidate == line))
    }

    /// Counts the lines that only one of the two has.
    fn distance(&self, other: &Self) -> usize {
        let mut surplus = HashMap::<u64, isize>::new();
        for line in &self.0 {
            *surplus.entry(*line).or_default() += 1;
        }
        for line in &other.0 {
            *surplus.entry(*line).or_default() -= 1;
        }
        surplus.values().map(|count| count.unsigned_abs()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::BufferState::*;
    use super::*;

    /// Each word is a line.
    fn check(agent_was_running: bool, looks: &[(&str, &str, BufferState)]) {
        let mut lineage = Lineage::default();
        for (buffer, disk, state) in looks {
            let found = lineage.look(
                &buffer.replace(' ', "\n"),
                &disk.replace(' ', "\n"),
                agent_was_running,
            );
            assert_eq!(found, *state, "{buffer:?} against {disk:?}");
        }
    }

    #[test]
    fn a_buffer_is_unsaved_only_if_it_is_the_side_that_moved() {
        let looks = [
            ("a", "\u{feff}a\r\n", Saved),
            ("a", "b", Saved),
            ("b typed", "b", Unsaved),
            ("b saved more", "b saved", Unsaved),
            ("b saved more", "b saved pulled", Diverged),
            ("b saved more!", "b saved pulled", Diverged),
            ("b saved pulled again", "b saved pulled", Unsaved),
        ];
        check(false, &looks);
    }

    #[test]
    fn a_buffer_that_lacks_lines_of_a_file_with_an_unknown_past_is_uncertain() {
        let looks = [
            ("a b", "a b newer", Uncertain),
            ("a b", "a b newer", Uncertain),
            ("a b typed", "a b newer", Uncertain),
            ("a b newer", "a b newer", Saved),
            ("a retyped", "a b newer", Unsaved),
            ("a retyped again", "a retyped", Unsaved),
            // The editor loaded one outside change, and missed the next.
            ("x y z", "x y z last", Uncertain),
        ];
        check(false, &looks);
        check(
            false,
            &[
                ("a 1", "a 1", Saved),
                ("a 1", "a 2", Saved),
                ("a 3", "a 2", Uncertain),
            ],
        );
    }

    #[test]
    fn what_a_command_may_have_written_is_not_taken_for_typing() {
        let looks = [
            ("a", "a made", Saved),
            ("a", "a made", Saved),
            ("a typed", "a made", Diverged),
            ("a made typed", "a made", Unsaved),
        ];
        check(true, &looks);
    }
}
