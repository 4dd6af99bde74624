//! Commits as Markdown, grouped by what they mean to a reader.

use pulldown_cmark::{Event, Parser};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_toolchain::commits::{self, Commit};

use super::history::Range;
use crate::report::counted;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    #[default]
    Users,
    Developers,
    Operators,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Breaking,
    Security,
    Features,
    Fixes,
    Performance,
    Reverts,
    Documentation,
    Build,
    Maintenance,
    Other,
}

impl Group {
    pub fn of(Commit { message, .. }: &Commit) -> Self {
        match message.kind().as_deref().unwrap_or_default() {
            _ if message.is_breaking() => Self::Breaking,
            "security" => Self::Security,
            "fix" if message.scope() == Some("security") => Self::Security,
            "feat" | "feature" => Self::Features,
            "fix" => Self::Fixes,
            "perf" => Self::Performance,
            "revert" => Self::Reverts,
            "docs" | "doc" => Self::Documentation,
            "build" | "ci" | "deps" => Self::Build,
            "chore" if message.scope() == Some("deps") => Self::Build,
            "chore" | "refactor" | "style" | "test" | "tests" => Self::Maintenance,
            _ => Self::Other,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Breaking => "Breaking changes",
            Self::Security => "Security",
            Self::Features => "Features",
            Self::Fixes => "Fixes",
            Self::Performance => "Performance",
            Self::Reverts => "Reverts",
            Self::Documentation => "Documentation",
            Self::Build => "Build and dependencies",
            Self::Maintenance => "Maintenance",
            Self::Other => "Other",
        }
    }

    pub fn concerns(self, audience: Audience) -> bool {
        match self {
            Self::Build => audience != Audience::Users,
            Self::Maintenance => audience == Audience::Developers,
            _ => true,
        }
    }
}

/// What there is to tell, by group and then oldest first.
pub fn news(commits: &[Commit]) -> Vec<&Commit> {
    let mut news = commits::standing(commits);
    news.retain(|it| !it.message.is_release());
    news.reverse();
    news.sort_by_key(|it| Group::of(it));
    news
}

pub struct Notes {
    pub text: String,
    /// Of the commits that it lists.
    pub hashes: Vec<String>,
    /// How many are of no concern to the audience.
    pub left_out: usize,
}

pub fn write(range: &Range, audience: Audience, with_scope: bool) -> Notes {
    let all = news(&range.commits);
    let told = Vec::from_iter(
        all.iter()
            .copied()
            .filter(|it| Group::of(it).concerns(audience)),
    );
    let mut text = match &range.from {
        Some(from) => format!(
            "## Changes from {} to {}\n",
            as_text(from),
            as_text(&range.to)
        ),
        None => format!(
            "## Changes from the first commit to {}\n",
            as_text(&range.to)
        ),
    };
    for group in told.chunk_by(|a, b| Group::of(a) == Group::of(b)) {
        text += &format!("\n### {}\n\n", Group::of(group[0]).title());
        for commit in group {
            text += &format!("- {} ({})\n", line(commit, with_scope), commit.short_hash);
        }
    }
    if told.is_empty() {
        text += &format!(
            "\nNothing to tell of {}.\n",
            counted(range.commits.len(), "commit")
        );
    }
    Notes {
        text,
        hashes: told.iter().map(|it| it.short_hash.clone()).collect(),
        left_out: all.len() - told.len(),
    }
}

pub fn line(commit: &Commit, with_scope: bool) -> String {
    let message = &commit.message;
    // Many projects start a free-form line with an area, as in `parser: …`.
    if Group::of(commit) == Group::Other {
        return as_text(&message.first_line);
    }
    let scope = message
        .scope()
        .filter(|_| with_scope)
        .map(|it| format!("**{}:** ", as_text(it)));
    let said = match &message.breaking_note {
        Some(note) => format!("{}. {note}", message.description().trim_end_matches('.')),
        None => message.description().into(),
    };
    scope.unwrap_or_default() + &as_text(&said)
}

/// One line that starts no block and holds no HTML, which would hide the `<T>` of `Vec<T>`. Code
/// spans stay.
pub fn as_text(text: &str) -> String {
    // The letter keeps the parser from taking the start for a block.
    let words = text
        .split(|it: char| it.is_whitespace() || it.is_control())
        .filter(|it| !it.is_empty());
    let mut line = format!("x {}", Vec::from_iter(words).join(" "));
    let is_html = |(event, _): &(Event<'_>, _)| matches!(event, Event::InlineHtml(_));
    let tags = Vec::from_iter(
        Parser::new(&line)
            .into_offset_iter()
            .filter(is_html)
            .map(|it| it.1),
    );
    for tag in tags.into_iter().rev() {
        line.replace_range(tag.clone(), &line[tag].replace('<', "\\<"));
    }
    let line = &line[2..];
    let starts_block = !matches!(
        Parser::new(line).next(),
        None | Some(Event::Start(pulldown_cmark::Tag::Paragraph))
    );
    match line
        .find(|it: char| it.is_ascii_punctuation())
        .filter(|_| starts_block)
    {
        Some(at) => format!("{}\\{}", &line[..at], &line[at..]),
        None => line.into(),
    }
}
