//! One allow or deny rule: how it is written, and what it covers.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use url::Url;
use wstack_api::shell::{Command, Script};
use wstack_api::{Error, ProjectPath, Result, Workspace, with_slashes};

use super::always;
use super::commands::{CommandPattern, wildcard_match};
use super::hosts::HostPattern;
use super::paths::PathPattern;

/// A rule, written as `tool` or `tool(pattern)`. With a pattern, `bash`, `read`, `write` (or
/// `edit`) and `fetch` stand for commands, reads, writes and addresses, whichever tool they come
/// from. `host` stands for the connections of sandboxed commands, and for addresses.
#[derive(Debug, Clone)]
pub struct Rule(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    tool: String,
    pattern: Option<String>,
    command: Option<CommandPattern>,
    path: Option<PathPattern>,
    host: Option<HostPattern>,
}

/// One thing that a call does, which a rule can be about.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Command(&'a Command),
    Read(&'a ProjectPath),
    Write(&'a ProjectPath),
    Address(&'a str),
}

impl Rule {
    /// Makes a rule from its two parts, and fails if either is not valid.
    pub fn new(tool: &str, pattern: Option<&str>) -> Result<Self> {
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "_-*".contains(letter);
        if tool.is_empty() || !tool.chars().all(is_name) {
            return Err(invalid(tool, "it does not start with a tool's name"));
        }
        // A rule copied from a web page may have no-break spaces, and would then deny nothing.
        let pattern = pattern.map(|pattern| pattern.trim().replace('\u{a0}', " "));
        let rule = Self::unchecked(&tool.to_lowercase(), pattern.as_deref());
        match (rule.tool(), rule.pattern()) {
            (_, Some("")) => Err(invalid(&rule, "its pattern is empty")),
            ("bash", Some(_)) if rule.0.command.is_none() => {
                Err(invalid(&rule, "a quote is not closed"))
            }
            ("read" | "write" | "edit", Some(_)) if rule.0.path.is_none() => {
                Err(invalid(&rule, "its glob is not valid"))
            }
            ("host", _) if rule.0.host.is_none() => {
                let error = invalid(&rule, "it does not name a host");
                Err(error.hint(
                    "write `host(example.com)`, `host(*.example.com)`, `host(localhost:5432)` or \
                     `host(*)`, with no scheme or path",
                ))
            }
            _ => Ok(rule),
        }
    }

    fn unchecked(tool: &str, pattern: Option<&str>) -> Self {
        Self(Arc::new(Parts {
            tool: tool.into(),
            pattern: pattern.map(Into::into),
            command: pattern.and_then(CommandPattern::parse),
            path: pattern.and_then(PathPattern::parse),
            host: pattern
                .filter(|_| tool == "host")
                .and_then(HostPattern::parse),
        }))
    }

    /// Makes the rule that lifts a guard's block. It stands for exactly this subject, not for a
    /// pattern.
    pub(crate) fn lifting(guard: &str, subject: &str) -> Self {
        Self::unchecked(
            guard,
            Some(subject.trim()).filter(|subject| !subject.is_empty()),
        )
    }

    pub(super) fn for_tool(tool: &str) -> Self {
        Self::unchecked(tool, None)
    }

    pub(super) fn for_command(command: &Command) -> Self {
        Self::unchecked("bash", Some(&always::pattern_for(command)))
    }

    pub(super) fn for_path(verb: &str, path: &ProjectPath) -> Self {
        Self::unchecked(verb, Some(&PathPattern::to_save(path)))
    }

    pub(super) fn for_reading_under(folder: &Path) -> Self {
        let escaped = globset::escape(&with_slashes(folder));
        Self::unchecked("read", Some(&format!("{escaped}/**")))
    }

    pub(crate) fn for_address(address: &str) -> Self {
        let origin: Vec<_> = address.splitn(4, '/').take(3).collect();
        Self::unchecked("fetch", Some(&format!("{}/*", origin.join("/"))))
    }

    /// Returns the tool's name, in lower case.
    pub fn tool(&self) -> &str {
        &self.0.tool
    }

    /// Returns what is between the brackets, if the rule has any.
    pub fn pattern(&self) -> Option<&str> {
        self.0.pattern.as_deref()
    }

    /// Returns the one file or folder that a rule for reads or writes names from `/` or `~`.
    pub fn place(&self, workspace: &Workspace) -> Option<PathBuf> {
        let is_about_paths = matches!(self.tool(), "read" | "write" | "edit");
        let pattern = self.0.path.as_ref().filter(|_| is_about_paths)?;
        pattern.place(workspace)
    }

    /// Returns the pattern of a `host` rule.
    pub(super) fn hosts(&self) -> Option<&HostPattern> {
        self.0.host.as_ref()
    }

    /// Whether this, as a deny rule, covers all that a connection to this origin could ask for.
    pub(super) fn denies_connection(&self, origin: &Url) -> bool {
        match (self.tool(), self.pattern()) {
            ("fetch", Some(pattern)) => {
                let origin = origin.origin().ascii_serialization();
                let denies = |path| might_name_address(pattern, &format!("{origin}/{path}"));
                denies("") && denies("any/path")
            }
            _ => self.hosts().is_some_and(|hosts| hosts.matches(origin)),
        }
    }

    fn names_host_of(&self, address: &str) -> bool {
        let url = Url::parse(address);
        let hosts = self.hosts();
        hosts.is_some_and(|hosts| url.is_ok_and(|url| hosts.matches(&url)))
    }

    pub(super) fn covers_tool(&self, tool: &str) -> bool {
        self.pattern().is_none() && wildcard_match(self.tool(), &tool.to_lowercase())
    }

    pub(super) fn is_about_commands(&self) -> bool {
        matches!(self.tool(), "bash" | "*")
    }

    pub(super) fn is_about_reads(&self) -> bool {
        matches!(self.tool(), "read" | "*")
    }

    /// Whether the script may run a command that the pattern names, as generously as a deny rule is
    /// read.
    pub fn might_name_command_in(&self, script: &Script) -> bool {
        let Some(pattern) = &self.0.command else {
            return true;
        };
        script.hidden.is_some()
            || script
                .commands
                .iter()
                .any(|command| pattern.denies(command) || pattern.might_deny(command))
    }

    /// Whether the pattern names this path, as generously as a deny rule is read.
    pub fn might_name_path(&self, path: &ProjectPath, workspace: &Workspace) -> bool {
        self.0
            .path
            .as_ref()
            .is_some_and(|pattern| pattern.might_name(path, workspace))
    }

    /// Whether the pattern starts at `/` or `~`, and names this resolved path from there.
    pub(super) fn spells_out(&self, path: &Path, workspace: &Workspace) -> bool {
        self.0
            .path
            .as_ref()
            .is_some_and(|pattern| pattern.is_absolute() && pattern.matches(path, workspace))
    }

    /// Whether the rule is about this kind of subject, or about this tool.
    pub(super) fn concerns(&self, tool: &str, subject: Subject<'_>) -> bool {
        match (self.tool(), subject) {
            ("bash", Subject::Command(_))
            | ("read", Subject::Read(_))
            | ("write" | "edit", Subject::Write(_))
            | ("fetch" | "host", Subject::Address(_)) => true,
            ("bash" | "read" | "write" | "edit" | "fetch" | "host", _) => false,
            (name, _) => wildcard_match(name, tool),
        }
    }

    /// Whether this, as an allow rule, covers the subject.
    pub(super) fn allows(&self, tool: &str, subject: Subject<'_>, workspace: &Workspace) -> bool {
        if !self.concerns(tool, subject) {
            return false;
        }
        match (subject, self.pattern()) {
            (Subject::Read(path) | Subject::Write(path), None) => path.is_in_project(),
            (Subject::Read(path) | Subject::Write(path), _) => {
                self.grants(path.absolute(), workspace)
            }
            (_, None) => true,
            (Subject::Command(command), _) => {
                let pattern = self.0.command.as_ref();
                pattern.is_some_and(|pattern| pattern.allows(command))
            }
            (Subject::Address(address), _) if self.tool() == "host" => self.names_host_of(address),
            (Subject::Address(address), Some(pattern)) => wildcard_match(pattern, address),
        }
    }

    /// Whether this, as a deny rule, covers the subject.
    pub(super) fn denies(&self, tool: &str, subject: Subject<'_>, workspace: &Workspace) -> bool {
        if !self.concerns(tool, subject) {
            return false;
        }
        let Some(written) = self.pattern() else {
            return true;
        };
        match subject {
            Subject::Read(path) => self.might_name_path(path, workspace),
            Subject::Write(path) => self.0.path.as_ref().is_some_and(|pattern| {
                pattern.might_name(path, workspace)
                    || pattern.lies_under(path.absolute(), workspace)
            }),
            Subject::Command(command) => {
                let pattern = self.0.command.as_ref();
                pattern.is_some_and(|pattern| pattern.denies(command))
            }
            Subject::Address(address) if self.tool() == "host" => self.names_host_of(address),
            Subject::Address(address) => might_name_address(written, address),
        }
    }

    pub(super) fn might_deny(&self, command: &Command) -> bool {
        self.0
            .command
            .as_ref()
            .is_some_and(|pattern| pattern.might_deny(command))
    }

    /// Whether this, as a deny rule, keeps the path's content from the model.
    pub(super) fn hides(&self, path: &Path, workspace: &Workspace) -> bool {
        self.is_about_reads()
            && (self.pattern().is_none()
                || self
                    .0
                    .path
                    .as_ref()
                    .is_some_and(|pattern| pattern.denies(path, workspace)))
    }

    /// Whether this, as an allow rule, lets file tools reach the path.
    pub(super) fn opens(&self, path: &Path, workspace: &Workspace) -> bool {
        matches!(self.tool(), "read" | "write" | "edit" | "*") && self.grants(path, workspace)
    }

    /// Whether this, as an allow rule, covers all of the origin and spells out its host. The port
    /// may be `*`.
    pub(super) fn names_origin(&self, origin: &str) -> bool {
        let pattern = self
            .pattern()
            .filter(|_| self.tool() == "fetch")
            .unwrap_or_default();
        let named = pattern
            .strip_suffix("/*")
            .unwrap_or(pattern)
            .trim_end_matches('/');
        let is_on_any_port = |host| {
            let rest = origin.strip_prefix(host);
            rest.is_some_and(|rest: &str| rest.is_empty() || rest.starts_with(':'))
        };
        named == origin || named.strip_suffix(":*").is_some_and(is_on_any_port)
    }

    /// Whether the pattern names this resolved path, as strictly as an allow rule is read.
    ///
    /// Only a pattern that starts at `/` or `~` reaches outside the project.
    pub fn grants(&self, path: &Path, workspace: &Workspace) -> bool {
        let reaches =
            |pattern: &&PathPattern| pattern.is_absolute() || path.starts_with(&workspace.root);
        self.0
            .path
            .as_ref()
            .filter(reaches)
            .is_some_and(|pattern| pattern.matches(path, workspace))
    }
}

/// Whether a deny pattern names an address, whatever the scheme. A pattern that is only a host,
/// also as `domain:HOST`, covers its every port and path.
fn might_name_address(pattern: &str, address: &str) -> bool {
    if wildcard_match(pattern, address) {
        return true;
    }
    let pattern = after_scheme(pattern.trim_start_matches("domain:"));
    let address = after_scheme(address);
    let (wanted_host, wanted_path) = pattern.split_once('/').unwrap_or((pattern, "*"));
    let (host_and_port, path) = address.split_once('/').unwrap_or((address, ""));
    let host = host_and_port
        .rsplit_once(':')
        .map_or(host_and_port, |(host, _)| host);
    [host_and_port, host]
        .iter()
        .any(|name| wildcard_match(&wanted_host.to_lowercase(), name))
        && (wanted_path.is_empty() || wildcard_match(wanted_path, path))
}

fn after_scheme(address: &str) -> &str {
    address.split_once("://").map_or(address, |(_, rest)| rest)
}

fn invalid(rule: impl Display, why: &str) -> Error {
    Error::invalid(format!("`{rule}` is not a rule: {why}"))
        .hint("rules look like `bash(cargo test)`, `write(src/**)`, `read(.env)` or a tool's name")
}

impl FromStr for Rule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        match text.find(['(', ':']).map(|at| text.split_at(at)) {
            None => Self::new(text, None),
            Some((tool, rest)) if rest.starts_with(':') => Self::new(tool, Some(&rest[1..])),
            Some((tool, rest)) if rest.ends_with(')') => {
                Self::new(tool, Some(&rest[1..rest.len() - 1]))
            }
            Some(_) => Err(invalid(text, "a bracket is not closed")),
        }
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pattern() {
            Some(pattern) => write!(f, "{}({pattern})", self.tool()),
            None => f.write_str(self.tool()),
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.tool() == other.tool() && self.pattern() == other.pattern()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn a_rule_means_the_same_once_it_is_saved() {
        let samples = [
            "bash(git commit -m 'é' *)",
            "Bash(npm run test:*)",
            "write(~/{a,b}/**/[x].rs)",
            "fetch:https://a/*",
        ];
        each_mutant(&samples, |text| {
            if let Ok(rule) = text.parse::<Rule>() {
                assert_eq!(rule.to_string().parse::<Rule>().ok(), Some(rule));
            }
        });
    }

    #[test]
    fn what_always_saves_allows_that_command_and_would_deny_it() {
        let workspace = Workspace::new(Path::new("/project"), Path::new("/project"), None);
        each_mutant(
            &[
                "A='1 2' cargo test --lib",
                "rm -r \"é's\" '*.rs' '' \\#x",
                "python3 -m a 'b:*'",
            ],
            |text| {
                // No rule can name a no-break space.
                let script = Script::parse(&text.replace('\u{a0}', " "), &workspace);
                for command in script.commands.iter().filter(|_| script.hidden.is_none()) {
                    let saved: Rule = Rule::for_command(command).to_string().parse().unwrap();
                    assert!(
                        saved.allows("bash", Subject::Command(command), &workspace),
                        "{saved:?}"
                    );
                    assert!(
                        saved.denies("bash", Subject::Command(command), &workspace),
                        "{saved:?}"
                    );
                }
            },
        );
    }

    #[test]
    fn a_pattern_that_is_nested_too_deeply_is_no_glob() {
        let braces = nested("{", "a", "}");
        assert!(Rule::new("read", Some(&braces)).is_err());
        assert!(Rule::new("bash", Some(&braces)).is_ok());
    }
}
