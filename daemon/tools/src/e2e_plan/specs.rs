//! The files that a suite's config takes for specs.

use std::collections::BTreeSet;
use std::path::PathBuf;

use regex::Regex;
use wstack_api::{Context, Result, with_slashes};

use super::literal::Literal;
use super::suite::{Framework, MAX_ENTRIES, SCRIPT_ENDINGS, Suite};
use crate::walk;

const MAX_SPECS: usize = 50;

/// Where specs are: under a directory, matching one pattern and not another.
struct SpecRule<'a> {
    directory: &'a Literal,
    include: &'a Literal,
    exclude: &'a Literal,
    /// Stands in for `include`.
    usual: &'static str,
}

impl Suite {
    pub fn describe_specs(&self, list_specs: bool, cx: &Context) -> Result<Vec<String>> {
        let (mut specs, mut lines) = (BTreeSet::new(), Vec::new());
        let mut guessed = BTreeSet::from_iter(
            [&self.config, self.config.get("...")]
                .into_iter()
                .filter_map(computed),
        );
        for rule in self.spec_rules() {
            guessed.extend(
                [rule.directory, rule.include, rule.exclude]
                    .iter()
                    .flat_map(|it| it.items())
                    .filter_map(computed),
            );
            specs.extend(self.specs(&rule, cx)?);
        }
        lines.extend(
            guessed
                .iter()
                .take(MAX_ENTRIES)
                .map(|it| format!("not evaluated, so defaults are assumed: {it}")),
        );
        lines.push(format!("specs: {}", specs.len()));
        lines.extend(
            specs
                .iter()
                .take(MAX_SPECS)
                .filter(|_| list_specs)
                .map(|it| format!("  {}", walk::shown(it, cx))),
        );
        if list_specs && specs.len() > MAX_SPECS {
            lines.push(format!(
                "  [{} more left out; `glob` lists them]",
                specs.len() - MAX_SPECS
            ));
        }
        Ok(lines)
    }

    fn spec_rules(&self) -> Vec<SpecRule<'_>> {
        let (config, none) = (&self.config, &Literal::Missing);
        if self.framework == Framework::Playwright {
            let projects = Some(config.get("projects").items()).filter(|it| !it.is_empty());
            let rules = projects
                .unwrap_or(std::slice::from_ref(config))
                .iter()
                .take(MAX_ENTRIES)
                .map(|project| {
                    let [directory, include, exclude] = ["testDir", "testMatch", "testIgnore"]
                        .map(|key| project.get(key).or(config.get(key)));
                    SpecRule {
                        directory,
                        include,
                        exclude,
                        usual: "**/*.{spec,test}.{,c,m}{js,ts}{,x}",
                    }
                });
            return rules.collect();
        }
        if self.config_name.as_deref() == Some("cypress.json") {
            let directory = config.get("integrationFolder");
            let usual = if directory == none {
                "cypress/integration/**"
            } else {
                "**"
            };
            return vec![SpecRule {
                directory,
                include: none,
                exclude: config.get("ignoreTestFiles"),
                usual,
            }];
        }
        let (section, usual) = match self.has_only_components() {
            true => (config.get("component"), "**/*.cy.{js,jsx,ts,tsx}"),
            false => (config.get("e2e"), "cypress/e2e/**/*.cy.{js,jsx,ts,tsx}"),
        };
        vec![SpecRule {
            directory: none,
            include: section.get("specPattern"),
            exclude: section.get("excludeSpecPattern"),
            usual,
        }]
    }

    fn specs(&self, rule: &SpecRule, cx: &Context) -> Result<Vec<PathBuf>> {
        let under = cx.resolve(
            self.directory
                .join(if let Literal::Text(it) = rule.directory {
                    it
                } else {
                    "."
                }),
        );
        if !under.is_in_project() || !under.absolute().is_dir() {
            return Ok(Vec::new());
        }
        // Playwright matches a glob at any depth, and Cypress only does so to exclude.
        let anywhere = self.framework == Framework::Playwright;
        let mut include: Vec<_> = rule
            .include
            .items()
            .iter()
            .filter_map(|it| matcher(it, anywhere))
            .collect();
        if include.is_empty() {
            include.extend(matcher(&Literal::Text(rule.usual.into()), anywhere));
        }
        let exclude: Vec<_> = rule
            .exclude
            .items()
            .iter()
            .filter_map(|it| matcher(it, true))
            .collect();
        let is_spec = |file: &PathBuf| {
            let path = with_slashes(if anywhere {
                file
            } else {
                file.strip_prefix(under.absolute()).unwrap_or(file)
            });
            let ending = file.extension().unwrap_or_default().to_string_lossy();
            (!anywhere || SCRIPT_ENDINGS.contains(&ending.trim_end_matches('x')))
                && include.iter().any(|matches| matches(&path))
                && !exclude.iter().any(|matches| matches(&path))
        };
        Ok(walk::files(&under, None, cx)?
            .filter(is_spec)
            .filter(|file| cx.may_read(file))
            .collect())
    }
}

type Matcher = Box<dyn Fn(&str) -> bool>;

fn matcher(pattern: &Literal, anywhere: bool) -> Option<Matcher> {
    match pattern {
        Literal::Pattern(pattern) => Regex::new(pattern)
            .ok()
            .map(|it| Box::new(move |path: &str| it.is_match(path)) as _),
        Literal::Text(glob) => {
            let glob = format!(
                "{}{}",
                if anywhere { "**/" } else { "" },
                with_braces(glob.trim_start_matches("./"))
            );
            let glob = wstack_text::glob::builder(&glob)
                .ok()?
                .literal_separator(true)
                .empty_alternates(true)
                .build()
                .ok()?
                .compile_matcher();
            Some(Box::new(move |path| glob.is_match(path)))
        }
        _ => None,
    }
}

/// Writes `@(a|b)` as `{a,b}`, and `?(a|b)` as `{,a,b}`.
fn with_braces(glob: &str) -> String {
    let groups = Regex::new(r"([@?+])\(([^()]*)\)").expect("the pattern is valid");
    let braces = |it: &regex::Captures| {
        format!(
            "{{{}{}}}",
            if &it[1] == "?" { "," } else { "" },
            it[2].replace('|', ",")
        )
    };
    groups.replace_all(glob, braces).into_owned()
}

fn computed(value: &Literal) -> Option<String> {
    matches!(value, Literal::Computed(_)).then(|| value.to_string())
}
