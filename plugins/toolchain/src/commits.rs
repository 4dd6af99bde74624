//! Commit messages in the Conventional Commits format, and what a range of them amounts to.

use std::collections::{HashMap, HashSet};

/// The first line of a message that follows the format.
#[derive(Debug, Clone)]
pub struct Header {
    /// As written, such as `feat`.
    pub kind: String,
    pub scope: Option<String>,
    pub description: String,
    pub is_breaking: bool,
}

impl Header {
    pub fn parse(line: &str) -> Option<Self> {
        let parsed = git_conventional::Commit::parse(line).ok()?;
        Some(Self {
            kind: parsed.type_().as_str().into(),
            scope: parsed.scope().map(|it| it.as_str().into()),
            description: parsed.description().into(),
            is_breaking: parsed.breaking(),
        })
    }
}

impl std::fmt::Display for Header {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let scope = self
            .scope
            .as_ref()
            .map(|it| format!("({it})"))
            .unwrap_or_default();
        write!(
            f,
            "{}{scope}{}: {}",
            self.kind,
            if self.is_breaking { "!" } else { "" },
            self.description
        )
    }
}

/// Any message. One in free form has no header, but may still have footers.
#[derive(Debug, Clone)]
pub struct Message {
    pub first_line: String,
    pub header: Option<Header>,
    /// All after the first line, footers too.
    pub body: String,
    /// The text of its `BREAKING CHANGE` footers.
    pub breaking_note: Option<String>,
    /// The commits that it takes back, as hashes that may be shortened.
    reverted: Vec<String>,
}

impl Message {
    pub fn parse(text: &str) -> Self {
        let text = text.trim().replace("\r\n", "\n");
        let (first_line, body) = text.split_once('\n').unwrap_or((&text, ""));
        let (first_line, body) = (first_line.trim_end(), body.trim());
        let header = Header::parse(first_line);
        let under_any_header = format!("type: description\n\n{body}");
        let parsed = git_conventional::Commit::parse(&under_any_header).ok();
        let footers = parsed.as_ref().map_or(&[][..], |it| it.footers());
        let notes = footers
            .iter()
            .filter(|it| it.breaking())
            .flat_map(|it| it.value().split_whitespace());
        let is_revert = header
            .as_ref()
            .is_some_and(|it| it.kind.eq_ignore_ascii_case("revert"));
        let listed = footers
            .iter()
            .filter(|it| is_revert && it.token() == "Refs")
            .map(|it| it.value());
        let by_git = body
            .lines()
            .filter_map(|it| it.strip_prefix("This reverts commit ")?.split(' ').next());
        let words = listed
            .chain(by_git)
            .flat_map(|it| it.split(|it: char| !it.is_ascii_alphanumeric()));
        let is_hash =
            |word: &&str| word.len() >= 7 && word.bytes().all(|it| it.is_ascii_hexdigit());
        Self {
            first_line: first_line.into(),
            header,
            body: body.into(),
            breaking_note: Some(Vec::from_iter(notes).join(" ")).filter(|it| !it.is_empty()),
            reverted: words.filter(is_hash).map(String::from).collect(),
        }
    }

    /// In lower case. Git's own reverts count as `revert`.
    pub fn kind(&self) -> Option<String> {
        let by_git = || self.reverted_line().map(|_| "revert".into());
        self.header
            .as_ref()
            .map(|it| it.kind.to_lowercase())
            .or_else(by_git)
    }

    pub fn scope(&self) -> Option<&str> {
        self.header.as_ref()?.scope.as_deref()
    }

    pub fn description(&self) -> &str {
        self.header
            .as_ref()
            .map_or(&self.first_line, |it| &it.description)
    }

    pub fn is_breaking(&self) -> bool {
        self.breaking_note.is_some() || self.header.as_ref().is_some_and(|it| it.is_breaking)
    }

    /// Whether it only records a new version.
    pub fn is_release(&self) -> bool {
        self.kind().as_deref() == Some("chore") && self.scope() == Some("release")
    }

    /// A squashed or rebased revert names no hash that is still there, but quotes the first line.
    fn reverted_line(&self) -> Option<&str> {
        Some(
            self.first_line
                .strip_prefix("Revert \"")?
                .rsplit_once('"')?
                .0,
        )
    }
}

#[derive(Debug, Clone)]
pub struct Commit {
    pub hash: String,
    pub short_hash: String,
    pub parents: Vec<String>,
    /// In seconds. Amending and rebasing keep it.
    pub authored_at: i64,
    pub message: Message,
}

/// The commits whose changes are there at the end: no merges, and no revert together with what it
/// took back. `commits` has each one before its parents, and so has the result.
pub fn standing(commits: &[Commit]) -> Vec<&Commit> {
    let places: HashMap<_, _> = commits
        .iter()
        .enumerate()
        .map(|(at, it)| (it.hash.as_str(), at))
        .collect();
    let mut cancelled = HashSet::new();
    for (at, Commit { message, .. }) in commits.iter().enumerate() {
        if cancelled.contains(&at) {
            continue;
        }
        let earlier = |is_it: &dyn Fn(&Commit) -> bool| {
            (at + 1..commits.len()).find(|&it| is_it(&commits[it]))
        };
        let named = message
            .reverted
            .iter()
            .filter_map(|hash| earlier(&|it| it.hash.starts_with(hash)));
        let mut targets = Vec::from_iter(named);
        if let Some(line) = message.reverted_line().filter(|_| targets.is_empty()) {
            targets.extend(earlier(&|it| it.message.first_line == line));
        }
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
    let says_something = |it: &Commit| it.parents.len() < 2 || it.message.header.is_some();
    commits
        .iter()
        .enumerate()
        .filter(|(at, it)| !cancelled.contains(at) && says_something(it))
        .map(|it| it.1)
        .collect()
}

/// The places of these commits and of all before them.
fn ancestors(
    hashes: &[String],
    commits: &[Commit],
    places: &HashMap<&str, usize>,
) -> HashSet<usize> {
    let (mut found, mut open) = (HashSet::new(), Vec::from_iter(hashes));
    while let Some(hash) = open.pop() {
        if let Some(&at) = places.get(hash.as_str()).filter(|&&at| found.insert(at)) {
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
            if let Some(written) = message.header.map(|it| it.to_string()) {
                assert_eq!(
                    Header::parse(&written).map(|it| it.to_string()),
                    Some(written)
                );
            }
        });
    }
}
