//! A Claude Code hook's `if`: one permission rule that says which calls the hook is about.
//!
//! It is read in two ways, as rules are. The hook runs for a call that may fit, so that it misses
//! nothing that it would block. It approves only a call that fits as a whole.

use wstack_api::shell::{Command, Script, WordKind};
use wstack_api::{Error, Result, Workspace};
use wstack_core::permission::{Rule, wildcard_match};

use super::claude_tools::View;

/// How well a call fits a condition.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    No,
    /// A part of the call fits, or whether it does cannot be told.
    Perhaps,
    Wholly,
}

/// A tool's name, with a pattern for its command or its file.
pub struct Condition<'a> {
    tool: &'a str,
    pattern: Pattern<'a>,
}

enum Pattern<'a> {
    Any,
    Command(&'a str, Rule),
    Path { generous: Rule, strict: Rule },
    Domain(&'a str),
    NotUnderstood,
}

impl<'a> Condition<'a> {
    /// Parses a condition such as `Bash(git push *)`.
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim();
        let (tool, inner) = match text.split_once('(') {
            None => (text, Some("*")),
            Some((tool, rest)) => (tool, rest.strip_suffix(')').map(str::trim)),
        };
        let is_name = !tool.is_empty()
            && tool
                .chars()
                .all(|next| next.is_alphanumeric() || "_-*".contains(next));
        let Some(inner) = inner.filter(|inner| is_name && is_balanced(inner)) else {
            return Err(Error::config(format!(
                "`{text}` is not one rule such as `Bash(npm test *)`"
            )));
        };
        let pattern = match tool {
            _ if matches!(inner, "" | "*") => Pattern::Any,
            "Bash" => Pattern::Command(inner, Rule::new("bash", Some(inner))?),
            "Read" | "Edit" | "Write" => {
                // To Claude Code, one slash stands for the project's root.
                let from_root = inner.starts_with('/') && !inner.starts_with("//");
                let strict = if from_root {
                    format!(".{inner}")
                } else {
                    inner.to_owned()
                };
                Pattern::Path {
                    generous: Rule::new("read", Some(inner))?,
                    strict: Rule::new("read", Some(&strict))?,
                }
            }
            "WebFetch" => inner
                .strip_prefix("domain:")
                .map_or(Pattern::NotUnderstood, Pattern::Domain),
            _ => Pattern::NotUnderstood,
        };
        Ok(Self { tool, pattern })
    }

    /// Returns the tool that the condition names.
    pub fn tool(&self) -> &str {
        self.tool
    }

    /// Returns how well a call fits.
    pub fn fit(&self, call: &View, workspace: &Workspace) -> Fit {
        if !self.names_tool(&call.name) {
            return Fit::No;
        }
        let (wholly, perhaps) = match (&self.pattern, &call.script, &call.path) {
            (Pattern::Any, ..) => (true, true),
            (Pattern::Command(pattern, rule), Some(script), _) => {
                let perhaps = script
                    .commands
                    .iter()
                    .any(|command| matches_command(pattern, command));
                (
                    matches_script(pattern, script),
                    perhaps || rule.might_name_command_in(script),
                )
            }
            (Pattern::Path { generous, strict }, _, Some(path)) => (
                strict.grants(path.absolute(), workspace),
                generous.might_name_path(path, workspace),
            ),
            (Pattern::Domain(domain), ..) => {
                let url =
                    wstack_tools::addresses::parse(call.input["url"].as_str().unwrap_or_default())
                        .ok();
                let host = url
                    .as_ref()
                    .and_then(|url| url.host_str())
                    .unwrap_or_default();
                (wildcard_match(&domain.to_lowercase(), host), false)
            }
            _ => (false, true),
        };
        match (wholly, perhaps) {
            (true, _) => Fit::Wholly,
            (_, true) => Fit::Perhaps,
            _ => Fit::No,
        }
    }

    /// `Edit` stands for every change to a file, and `mcp__server` for that server's tools.
    fn names_tool(&self, name: &str) -> bool {
        let is_servers_tool = || {
            name.strip_prefix(self.tool)
                .is_some_and(|rest| rest.starts_with("__"))
        };
        wildcard_match(self.tool, name)
            || self.tool == "Edit" && name == "Write"
            || self.tool.starts_with("mcp__") && is_servers_tool()
    }
}

/// False for the inside of `Bash(a) && Edit(b)`.
fn is_balanced(text: &str) -> bool {
    let depth = text.chars().try_fold(0_usize, |depth, next| match next {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth.is_some()
}

/// Whether the script does nothing but run commands that the pattern names.
fn matches_script(pattern: &str, script: &Script) -> bool {
    let fits = |command: &Command| {
        let is_known = command
            .words
            .iter()
            .all(|word| word.kind != WordKind::Unresolved);
        // In another folder, the same words may run something else.
        let moves = matches!(command.program(), Some("cd" | "pushd"));
        let only_prepares = command.transparent && !moves || command.implied;
        is_known
            && (only_prepares
                || command.assignments.is_empty() && matches_command(pattern, command))
    };
    script.hidden.is_none()
        && script
            .redirections
            .iter()
            .all(|redirection| redirection.is_to_stream())
        && script.commands.iter().any(|command| !command.transparent)
        && script.commands.iter().all(fits)
}

/// The pattern must cover all of the command. One that ends in ` *` or `:*` also covers it without
/// arguments.
fn matches_command(pattern: &str, command: &Command) -> bool {
    let words: Vec<_> = command
        .words
        .iter()
        .map(|word| word.text.as_str())
        .collect();
    let line = words.join(" ");
    match pattern
        .strip_suffix(":*")
        .or_else(|| pattern.strip_suffix(" *"))
    {
        Some(start) => wildcard_match(start, &line) || wildcard_match(&format!("{start} *"), &line),
        None => wildcard_match(pattern, &line),
    }
}
