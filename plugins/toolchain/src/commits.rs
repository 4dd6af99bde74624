//! Commit messages in the Conventional Commits format, and what a range of them amounts to.

use std::collections::{HashMap, HashSet};
use std::fmt;

use git_conventional::Footer;

/// The first line of a message that follows the format.
#[derive(Debug, Clone)]
pub struct Header {
    /// The type as it is written, such as `feat`.
    pub kind: String,
    pub scope: Option<String>,
    pub description: String,
    pub is_breaking: bool,
}

impl Header {
    /// Parses a first line, or returns `None` if it does not follow the format.
    pub fn parse(line: &str) -> Option<Self> {
        let parsed = git_conventional::Commit::parse(line).ok()?;
        Some(Self {
            kind: parsed.type_().as_str().into(),
            scope: parsed.scope().map(|scope| scope.as_str().into()),
            description: parsed.description().into(),
            is_breaking: parsed.breaking(),
        })
    }
}

impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if let Some(scope) = &self.scope {
            write!(f, "({scope})")?;
        }
        if self.is_breaking {
            f.write_str("!")?;
        }
        write!(f, ": {}", self.description)
    }
}

/// A commit message. One in free form has no header, but may still have footers.
#[derive(Debug, Clone)]
pub struct Message {
    pub first_line: String,
    pub header: Option<Header>,
    /// All that follows the first line, footers included.
    pub body: String,
    /// The text of its `BREAKING CHANGE` footers.
    pub breaking_note: Option<String>,
    /// The commits that it takes back, as hashes that may be shortened.
    reverted: Vec<String>,
}

impl Message {
    /// Parses any message.
    pub fn parse(text: &str) -> Self {
        let text = text.trim().replace("\r\n", "\n");
        let (first_line, body) = text.split_once('\n').unwrap_or((&text, ""));
        let first_line = first_line.trim_end();
        let body = body.trim();
        let header = Header::parse(first_line);
        // The parser wants a header, but footers count under a line in free form too.
        let under_any_header = format!("type: description\n\n{body}");
        let parsed = git_conventional::Commit::parse(&under_any_header).ok();
        let footers = parsed.as_ref().map_or(&[][..], |commit| commit.footers());
        Self {
            first_line: first_line.into(),
            body: body.into(),
            breaking_note: breaking_note(footers),
            reverted: reverted_hashes(header.as_ref(), footers, body),
            header,
        }
    }

    /// Returns the type in lower case. Git's own reverts count as `revert`.
    pub fn kind(&self) -> Option<String> {
        match &self.header {
            Some(header) => Some(header.kind.to_lowercase()),
            None => self.reverted_line().map(|_| "revert".into()),
        }
    }

    /// Returns the scope in the header, if there is one.
    pub fn scope(&self) -> Option<&str> {
        self.header.as_ref()?.scope.as_deref()
    }

    /// Returns the header's description, or the whole first line of a message in free form.
    pub fn description(&self) -> &str {
        self.header
            .as_ref()
            .map_or(&self.first_line, |header| &header.description)
    }

    /// Returns whether the header or a footer announces a breaking change.
    pub fn is_breaking(&self) -> bool {
        self.breaking_note.is_some()
            || self
                .header
                .as_ref()
                .is_some_and(|header| header.is_breaking)
    }

    /// Returns whether the commit only records a new version.
    pub fn is_release(&self) -> bool {
        self.kind().as_deref() == Some("chore") && self.scope() == Some("release")
    }

    /// Returns the first line that a revert quotes. A squashed or rebased revert names no hash that
    /// is still there.
    fn reverted_line(&self) -> Option<&str> {
        let quoted = self.first_line.strip_prefix("Revert \"")?;
        let (line, _) = quoted.rsplit_once('"')?;
        Some(line)
    }
}

/// Returns the text of the `BREAKING CHANGE` footers, on one line.
fn breaking_note(footers: &[Footer<'_>]) -> Option<String> {
    let breaking = footers.iter().filter(|footer| footer.breaking());
    let words: Vec<_> = breaking
        .flat_map(|footer| footer.value().split_whitespace())
        .collect();
    (!words.is_empty()).then(|| words.join(" "))
}

/// Returns the hashes in the `Refs` of a `revert`, and in the sentence that `git revert` writes.
fn reverted_hashes(header: Option<&Header>, footers: &[Footer<'_>], body: &str) -> Vec<String> {
    let mut mentions = Vec::new();
    if header.is_some_and(|header| header.kind.eq_ignore_ascii_case("revert")) {
        let references = footers.iter().filter(|footer| footer.token() == "Refs");
        mentions.extend(references.map(Footer::value));
    }
    for line in body.lines() {
        if let Some(rest) = line.strip_prefix("This reverts commit ") {
            mentions.extend(rest.split(' ').next());
        }
    }
    mentions
        .into_iter()
        .flat_map(|mention| mention.split(|letter: char| !letter.is_ascii_alphanumeric()))
        .filter(|word| word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .map(String::from)
        .collect()
}

/// A commit of the history.
#[derive(Debug, Clone)]
pub struct Commit {
    pub hash: String,
    pub short_hash: String,
    pub parents: Vec<String>,
    /// The time of authoring, in seconds. Amending and rebasing keep it.
    pub authored_at: i64,
    pub message: Message,
}

/// Returns the commits whose changes are there at the end: no merges, and no revert together with
/// what it took back. `commits` has each one before its parents, and so has the result.
pub fn standing(commits: &[Commit]) -> Vec<&Commit> {
    let mut places = HashMap::new();
    for (at, commit) in commits.iter().enumerate() {
        places.insert(commit.hash.as_str(), at);
    }
    let mut cancelled = HashSet::new();
    for (at, Commit { message, .. }) in commits.iter().enumerate() {
        if cancelled.contains(&at) {
            continue;
        }
        let targets = reverted_by(at, commits);
        // One that also takes back something released has news of its own.
        if targets.len() >= message.reverted.len().max(1) {
            cancelled.insert(at);
        }
        for target in targets {
            cancelled.insert(target);
            if let [mainline, merged @ ..] = &commits[target].parents[..]
                && !merged.is_empty()
            {
                let kept = ancestors(std::slice::from_ref(mainline), commits, &places);
                cancelled.extend(ancestors(merged, commits, &places).difference(&kept));
            }
        }
    }
    let mut kept = Vec::new();
    for (at, commit) in commits.iter().enumerate() {
        let is_plain_merge = commit.parents.len() > 1 && commit.message.header.is_none();
        if !cancelled.contains(&at) && !is_plain_merge {
            kept.push(commit);
        }
    }
    kept
}

/// Returns the places of the earlier commits that the one at `at` takes back.
fn reverted_by(at: usize, commits: &[Commit]) -> Vec<usize> {
    let message = &commits[at].message;
    let earlier = || at + 1..commits.len();
    let mut targets = Vec::new();
    for hash in &message.reverted {
        targets.extend(earlier().find(|&other| commits[other].hash.starts_with(hash)));
    }
    if targets.is_empty()
        && let Some(line) = message.reverted_line()
    {
        targets.extend(earlier().find(|&other| commits[other].message.first_line == line));
    }
    targets
}

/// Returns the places of these commits and of all before them.
fn ancestors(
    hashes: &[String],
    commits: &[Commit],
    places: &HashMap<&str, usize>,
) -> HashSet<usize> {
    let mut found = HashSet::new();
    let mut open = Vec::from_iter(hashes);
    while let Some(hash) = open.pop() {
        if let Some(&at) = places.get(hash.as_str())
            && found.insert(at)
        {
            open.extend(&commits[at].parents);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_message_keeps_its_first_line_and_its_header_can_be_written_again() {
        let samples = [
            "feat(api)!: add é\n\nWhy.\n\nBREAKING CHANGE: it\n moved\nRefs: 1234abc",
            "Revert \"fix: a\"\n\nThis reverts commit 1234abcd.",
        ];
        crate::mutation::each_mutant(&samples, |text| {
            let message = Message::parse(text);
            assert!(
                text.trim().starts_with(&message.first_line) && !message.first_line.contains('\n')
            );
            if let Some(written) = message.header.map(|header| header.to_string()) {
                assert_eq!(
                    Header::parse(&written).map(|header| header.to_string()),
                    Some(written)
                );
            }
        });
    }
}
