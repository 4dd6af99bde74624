//! Inputs that several tools take.

use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Error, ProjectPath, Result};

const MAX_PATTERN_CHARS: usize = 512;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "a list of strings, or one string with commas between the entries"
)]
pub enum List {
    Joined(String),
    Apart(Vec<String>),
}

impl List {
    /// A comma within braces belongs to a glob, such as `*.{js,ts}`.
    pub fn entries(list: Option<Self>) -> Vec<String> {
        let mut depth = 0_i32;
        let separates = |it: char| {
            depth += i32::from(it == '{') - i32::from(it == '}');
            it == ',' && depth <= 0
        };
        let mut entries = match list {
            Some(Self::Joined(text)) => text
                .split(separates)
                .map(|it| it.trim().to_owned())
                .collect(),
            Some(Self::Apart(entries)) => entries,
            None => Vec::new(),
        };
        entries.retain(|entry| !entry.is_empty());
        entries
    }
}

/// A value that is to become a program's operand.
pub fn operand<'a>(field: &str, value: &'a str) -> Result<&'a str> {
    let problem = match value {
        "" => "is empty",
        _ if value.starts_with('-') => "starts with `-`, and would be taken for an option",
        _ if value.contains(char::is_control) => "holds a control character",
        _ => return Ok(value),
    };
    Err(
        Error::invalid(format!("`{field}` {problem}: `{}`", headline(value, 100)))
            .hint("give a plain name; `bash` takes options"),
    )
}

/// The directory that a `cwd` input names, or the session's.
pub fn directory(cwd: Option<&str>, cx: &Context) -> Result<ProjectPath> {
    let directory = cx.resolve(cwd.unwrap_or("."));
    if !directory.is_in_project() {
        return Err(
            Error::denied(format!("`{directory}` is outside the project"))
                .hint("name a directory in it"),
        );
    }
    if !directory.absolute().is_dir() {
        return Err(
            Error::not_found(format!("`{directory}` is not a directory"))
                .hint("look for it with `tree`"),
        );
    }
    Ok(directory)
}

pub fn refuse_long_pattern(pattern: &str) -> Result<()> {
    match pattern.chars().count() {
        ..=MAX_PATTERN_CHARS => Ok(()),
        count => Err(Error::invalid(format!(
            "the pattern has {count} characters; the limit is {MAX_PATTERN_CHARS}"
        ))
        .hint("use several shorter ones")),
    }
}

/// `^` and `$` match at each line.
pub fn regex(pattern: &str) -> Result<Regex> {
    refuse_long_pattern(pattern)?;
    RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|cause| {
            Error::invalid(format!("the pattern is not valid: {cause}"))
                .hint("put a backslash before a literal ( [ { or other special character")
        })
}
