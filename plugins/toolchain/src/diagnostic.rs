use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use wstack_api::Workspace;

/// One finding of a linter or a type checker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// Absolute.
    pub file: PathBuf,
    pub line: u64,
    pub column: u64,
    pub severity: Severity,
    /// The rule's name or the error's number; empty if the program has none.
    pub code: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Diagnostic {
    /// One line, with a path that the model can use again.
    pub fn describe(&self, workspace: &Workspace) -> String {
        let kind = format!("{} {}", self.severity.name(), self.code);
        let file = workspace.resolve(&self.file);
        format!(
            "{file}:{}:{}: {}: {}",
            self.line,
            self.column,
            kind.trim_end(),
            clip(&self.message)
        )
    }

    /// What stays the same when an edit only moves the code. Some messages quote a line number.
    fn identity(&self) -> (PathBuf, String, String) {
        let mut parts = self.message.split("line ");
        let start = parts.next().unwrap_or_default().to_owned();
        let message = parts.fold(start, |text, part| {
            text + part.trim_start_matches(char::is_numeric)
        });
        (self.file.clone(), self.code.clone(), message)
    }
}

/// Those of `after` that `before` does not account for. A second copy of an old finding is new.
pub fn introduced(before: &[Diagnostic], mut after: Vec<Diagnostic>) -> Vec<Diagnostic> {
    // Findings that did not move are matched first, so that the copy reported is the new one.
    let is_new = |left: Option<&mut usize>| {
        left.filter(|left| **left > 0)
            .map(|left| *left -= 1)
            .is_none()
    };
    let (mut unmatched, mut moved) = (BTreeMap::<_, usize>::new(), HashMap::<_, usize>::new());
    before
        .iter()
        .for_each(|old| *unmatched.entry(old.clone()).or_default() += 1);
    after.retain(|it| is_new(unmatched.get_mut(it)));
    unmatched
        .iter()
        .for_each(|(old, left)| *moved.entry(old.identity()).or_default() += left);
    after.retain(|it| is_new(moved.get_mut(&it.identity())));
    after
}

/// A text as one short line. It is cut between words, since half of a secret would no longer be
/// recognised.
pub fn clip(text: &str) -> String {
    clip_to(text, 300)
}

pub(crate) fn clip_to(text: &str, max_bytes: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() + word.len() > max_bytes {
            return line + "…";
        }
        line.extend([word, " "]);
    }
    line.trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moved_finding_is_old_and_a_second_copy_is_new() {
        let at = |line, message: &str| Diagnostic {
            file: "a.py".into(),
            line,
            column: 1,
            severity: Severity::Error,
            code: String::new(),
            message: message.into(),
        };
        let before = [at(5, "bad"), at(9, "already defined on line 2")];

        let after = vec![
            at(1, "bad"),
            at(5, "bad"),
            at(10, "already defined on line 3"),
        ];

        assert_eq!(introduced(&before, after), [at(1, "bad")]);
        let from = |line| {
            Vec::from_iter(
                (line..)
                    .take(crate::mutation::MANY)
                    .map(|line| at(line, "bad")),
            )
        };
        assert_eq!(introduced(&from(1), from(1 << 20)), []);
    }
}
