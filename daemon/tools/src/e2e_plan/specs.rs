//! The files that a suite's config takes for specs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::GlobMatcher;
use regex::Regex;
use wstack_api::{Context, Result, with_slashes};

use super::config::{SPREAD, Setting};
use super::suite::{Framework, MAX_ENTRIES, SCRIPT_ENDINGS, Suite};
use crate::walk;

const MAX_SPECS: usize = 50;

/// Returns the lines that count a suite's specs, list them if asked, and say what was assumed.
pub fn describe(suite: &Suite, list_specs: bool, cx: &Context) -> Result<Vec<String>> {
    let mut specs = BTreeSet::new();
    let mut consulted = vec![&suite.config, suite.config.get(SPREAD)];
    for rule in rules(suite) {
        for setting in [rule.directory, rule.include, rule.exclude] {
            consulted.extend(setting.items());
        }
        specs.extend(rule.find(suite, cx)?);
    }
    consulted.retain(|setting| matches!(setting, Setting::Computed(_)));
    let computed = BTreeSet::from_iter(consulted.iter().map(ToString::to_string));

    let mut lines = Vec::new();
    for setting in computed.iter().take(MAX_ENTRIES) {
        lines.push(format!("not evaluated, so defaults are assumed: {setting}"));
    }
    lines.push(format!("specs: {}", specs.len()));
    if list_specs {
        for spec in specs.iter().take(MAX_SPECS) {
            lines.push(format!("  {}", walk::shown(spec, cx)));
        }
        if specs.len() > MAX_SPECS {
            let more = specs.len() - MAX_SPECS;
            lines.push(format!("  [{more} more left out; `glob` lists them]"));
        }
    }
    Ok(lines)
}

fn rules(suite: &Suite) -> Vec<Rule<'_>> {
    match suite.framework {
        Framework::Playwright => playwright_rules(&suite.config),
        Framework::Cypress => vec![cypress_rule(suite)],
    }
}

/// Returns a rule for each project, which inherits what it leaves out from the config.
fn playwright_rules(config: &Setting) -> Vec<Rule<'_>> {
    let mut projects = config.get("projects").items();
    if projects.is_empty() {
        projects = std::slice::from_ref(config);
    }
    let mut rules = Vec::new();
    for project in projects.iter().take(MAX_ENTRIES) {
        let setting = |key| project.get(key).or(config.get(key));
        rules.push(Rule {
            directory: setting("testDir"),
            include: setting("testMatch"),
            exclude: setting("testIgnore"),
            default_include: "**/*.{spec,test}.{,c,m}{js,ts}{,x}",
        });
    }
    rules
}

fn cypress_rule(suite: &Suite) -> Rule<'_> {
    let config = &suite.config;
    if suite.config_name.as_deref() == Some("cypress.json") {
        let directory = config.get("integrationFolder");
        return Rule {
            directory,
            include: &Setting::Missing,
            exclude: config.get("ignoreTestFiles"),
            default_include: match directory {
                Setting::Missing => "cypress/integration/**",
                _ => "**",
            },
        };
    }
    let (section, default_include) = if suite.has_only_components() {
        (config.get("component"), "**/*.cy.{js,jsx,ts,tsx}")
    } else {
        (config.get("e2e"), "cypress/e2e/**/*.cy.{js,jsx,ts,tsx}")
    };
    Rule {
        directory: &Setting::Missing,
        include: section.get("specPattern"),
        exclude: section.get("excludeSpecPattern"),
        default_include,
    }
}

/// Where specs are: under a directory, matching one pattern and not another.
struct Rule<'a> {
    directory: &'a Setting,
    include: &'a Setting,
    exclude: &'a Setting,
    /// The framework's own glob, which holds if `include` has no pattern that can be read.
    default_include: &'static str,
}

impl Rule<'_> {
    fn find(&self, suite: &Suite, cx: &Context) -> Result<Vec<PathBuf>> {
        let directory = match self.directory {
            Setting::Text(directory) => directory,
            _ => ".",
        };
        let under = cx.resolve(suite.directory.join(directory));
        if !under.is_in_project() || !under.absolute().is_dir() {
            return Ok(Vec::new());
        }
        // Playwright matches a glob at any depth, and Cypress only does so to exclude.
        let is_playwright = suite.framework == Framework::Playwright;
        let mut include = Matcher::all_in(self.include, is_playwright);
        if include.is_empty() {
            include.extend(Matcher::glob(self.default_include, is_playwright));
        }
        let exclude = Matcher::all_in(self.exclude, true);
        let is_spec = |file: &PathBuf| {
            if is_playwright && !is_script(file) {
                return false;
            }
            let path = match file.strip_prefix(under.absolute()) {
                Ok(relative) if !is_playwright => with_slashes(relative),
                _ => with_slashes(file),
            };
            let matches = |matcher: &Matcher| matcher.matches(&path);
            include.iter().any(matches) && !exclude.iter().any(matches)
        };
        let specs = walk::files(&under, None, cx)?.filter(is_spec);
        Ok(specs.filter(|file| cx.may_read(file)).collect())
    }
}

fn is_script(file: &Path) -> bool {
    let ending = file.extension().unwrap_or_default().to_string_lossy();
    SCRIPT_ENDINGS.contains(&ending.trim_end_matches('x'))
}

/// A pattern for paths, in either of the forms that configs take.
enum Matcher {
    Regex(Regex),
    Glob(GlobMatcher),
}

impl Matcher {
    /// Returns a matcher for each item of a setting that is a valid pattern.
    fn all_in(setting: &Setting, at_any_depth: bool) -> Vec<Self> {
        let matcher = |item: &Setting| match item {
            Setting::Pattern(pattern) => Regex::new(pattern).ok().map(Self::Regex),
            Setting::Text(glob) => Self::glob(glob, at_any_depth),
            _ => None,
        };
        setting.items().iter().filter_map(matcher).collect()
    }

    fn glob(glob: &str, at_any_depth: bool) -> Option<Self> {
        let mut glob = with_braces(glob.trim_start_matches("./"));
        if at_any_depth {
            glob.insert_str(0, "**/");
        }
        let mut builder = wstack_text::glob::builder(&glob).ok()?;
        builder.literal_separator(true).empty_alternates(true);
        Some(Self::Glob(builder.build().ok()?.compile_matcher()))
    }

    fn matches(&self, path: &str) -> bool {
        match self {
            Self::Regex(regex) => regex.is_match(path),
            Self::Glob(glob) => glob.is_match(path),
        }
    }
}

/// Writes `@(a|b)` as `{a,b}`, and `?(a|b)` as `{,a,b}`, since `globset` knows only braces.
fn with_braces(glob: &str) -> String {
    let groups = Regex::new(r"([@?+])\(([^()]*)\)").expect("the pattern is valid");
    let braces = |group: &regex::Captures| {
        let empty_choice = if &group[1] == "?" { "," } else { "" };
        let choices = group[2].replace('|', ",");
        format!("{{{empty_choice}{choices}}}")
    };
    groups.replace_all(glob, braces).into_owned()
}
