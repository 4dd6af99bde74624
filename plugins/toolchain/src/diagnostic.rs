//! The findings of linters and type checkers, and how two lists of them are compared.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use wstack_api::Workspace;

/// One finding of a linter or a type checker.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// The file's absolute path.
    pub file: PathBuf,
    pub line: u64,
    pub column: u64,
    pub severity: Severity,
    /// The rule's name or the error's number; empty if the program has none.
    pub code: String,
    pub message: String,
}

/// How grave a finding is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    /// Returns its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl Diagnostic {
    /// Describes it in one line, with a path that the model can use again.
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

    /// Returns what stays the same when an edit only moves the code. Some messages quote a line
    /// number.
    fn identity(&self) -> (PathBuf, String, String) {
        let mut parts = self.message.split("line ");
        let start = parts.next().unwrap_or_default().to_owned();
        let message = parts.fold(start, |text, part| {
            text + part.trim_start_matches(char::is_numeric)
        });
        (self.file.clone(), self.code.clone(), message)
    }
}

/// Returns the findings of `after` that `before` does not account for. A second copy of an old
/// finding is new.
pub fn introduced(before: &[Diagnostic], mut after: Vec<Diagnostic>) -> Vec<Diagnostic> {
    // Findings that did not move are matched first, so that the copy reported is the new one.
    let mut unmatched = BTreeMap::<_, usize>::new();
    for old in before {
        *unmatched.entry(old.clone()).or_default() += 1;
    }
    after.retain(|finding| !take_one(unmatched.get_mut(finding)));
    let mut moved = HashMap::<_, usize>::new();
    for (old, count) in &unmatched {
        *moved.entry(old.identity()).or_default() += count;
    }
    after.retain(|finding| !take_one(moved.get_mut(&finding.identity())));
    after
}

/// Lowers a count by one, and returns whether there was anything to take.
fn take_one(count: Option<&mut usize>) -> bool {
    match count {
        Some(count) if *count > 0 => {
            *count -= 1;
            true
        }
        _ => false,
    }
}

/// Shortens a text to one short line. It is cut between words, since half of a secret would no
/// longer be recognised.
pub fn clip(text: &str) -> String {
    clip_to(text, 300)
}

/// Does what [`clip`] does, with a limit of `max_bytes`.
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
