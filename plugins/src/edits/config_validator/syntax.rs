use std::collections::HashSet;

use jsonc_parser::ParseOptions;
use serde::de::IgnoredAny;
use yaml_rust2::parser::{Event, Parser};

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Jsonc,
    Json5,
    Yaml,
    Toml,
}

impl Format {
    pub fn of(ending: &str) -> Option<Self> {
        match ending.rsplit('.').next()?.to_lowercase().as_str() {
            "json" | "geojson" | "webmanifest" => Some(Self::Json),
            "jsonc" => Some(Self::Jsonc),
            "json5" => Some(Self::Json5),
            "yaml" | "yml" => Some(Self::Yaml),
            "toml" => Some(Self::Toml),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "JSON",
            Self::Jsonc => "JSONC",
            Self::Json5 => "JSON5",
            Self::Yaml => "YAML",
            Self::Toml => "TOML",
        }
    }

    /// The first problem, with its line and column. `path` is in lower case.
    pub fn check(self, path: &str, text: &str) -> Result<(), String> {
        match self {
            Self::Json if !allows_comments(path) => serde_json::from_str::<IgnoredAny>(text)
                .map(drop)
                .map_err(|cause| cause.to_string()),
            Self::Json | Self::Jsonc => loose_json(text, false),
            Self::Json5 => loose_json(text, true),
            // A Helm or Jinja template is YAML only once it is rendered.
            Self::Yaml
                if path.contains("templates/") && (text.contains("{{") || text.contains("{%")) =>
            {
                Ok(())
            }
            Self::Yaml => yaml(text),
            Self::Toml => text.parse::<toml::Table>().map(drop).map_err(|cause| {
                let before = cause
                    .span()
                    .and_then(|span| text.get(..span.start))
                    .unwrap_or_default();
                let column = before
                    .rsplit('\n')
                    .next()
                    .unwrap_or_default()
                    .chars()
                    .count();
                at(
                    cause.message(),
                    before.matches('\n').count() + 1,
                    column + 1,
                )
            }),
        }
    }
}

/// Files that end in `.json`, and whose programs accept comments.
fn allows_comments(path: &str) -> bool {
    const NAMES: [&str; 12] = [
        "tsconfig",
        "jsconfig",
        ".eslintrc",
        ".babelrc",
        ".oxlintrc",
        "devcontainer",
        ".devcontainer",
        "deno.",
        "turbo.",
        "typedoc.",
        "appsettings",
        "pyrightconfig",
    ];
    const FOLDERS: [&str; 4] = [".vscode", ".zed", ".devcontainer", ".wrongstack"];
    let mut names = path.rsplit('/');
    names
        .next()
        .is_some_and(|name| NAMES.iter().any(|start| name.starts_with(start)))
        || names.any(|folder| FOLDERS.contains(&folder))
}

fn loose_json(text: &str, json5: bool) -> Result<(), String> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_missing_commas: false,
        allow_loose_object_property_names: json5,
        allow_single_quoted_strings: json5,
        allow_hexadecimal_numbers: json5,
        allow_unary_plus_numbers: json5,
        allow_bare_decimal_point_numbers: json5,
        allow_non_finite_numbers: json5,
        allow_extended_string_escapes: json5,
    };
    let parsed = jsonc_parser::parse_to_value(text, &options);
    parsed.map(drop).map_err(|cause| {
        at(
            &cause.kind().to_string(),
            cause.line_display(),
            cause.column_display(),
        )
    })
}

/// Reads events instead of values, so that aliases are never expanded and custom tags pass.
fn yaml(text: &str) -> Result<(), String> {
    let mut parser = Parser::new_from_str(text);
    // For each open collection: a mapping's keys, and how many nodes it has had.
    let mut open: Vec<(Option<HashSet<String>>, usize)> = Vec::new();
    loop {
        let (event, place) = parser
            .next_token()
            .map_err(|it| at(it.info(), it.marker().line(), it.marker().col() + 1))?;
        let is_node = matches!(
            event,
            Event::Scalar(..)
                | Event::Alias(_)
                | Event::MappingStart(..)
                | Event::SequenceStart(..)
        );
        if let Some((Some(keys), nodes)) = open.last_mut().filter(|_| is_node) {
            *nodes += 1;
            if let Event::Scalar(key, ..) = &event
                && *nodes % 2 == 1
                && key != "<<"
                && !keys.insert(key.clone())
            {
                return Err(at(
                    &format!("the key `{key}` is repeated"),
                    place.line(),
                    place.col() + 1,
                ));
            }
        }
        match event {
            Event::MappingStart(..) => open.push((Some(HashSet::new()), 0)),
            Event::SequenceStart(..) => open.push((None, 0)),
            Event::MappingEnd | Event::SequenceEnd => _ = open.pop(),
            Event::StreamEnd => return Ok(()),
            _ => {}
        }
    }
}

fn at(problem: &str, line: usize, column: usize) -> String {
    format!("{problem} at line {line} column {column}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn every_problem_has_its_place() {
        for (format, sample) in [
            (Format::Json, "{\"a\":\"é\",\n\"b\":[1]}"),
            (Format::Json5, "{a:'é', // why\n\"b\":[0x1,]}"),
            (Format::Yaml, "a: &x é\nb:\n  - {a: !t 1, <<: *x}\n"),
            (Format::Toml, "a = 'é'\n[b]\nc = [1]\n"),
        ] {
            assert_eq!(format.check("", sample), Ok(()));
            each_mutant(&[sample], |text| {
                assert!(
                    format
                        .check("", text)
                        .err()
                        .is_none_or(|it| it.contains(" at line "))
                )
            });
            assert!(format.check("", &nested("[", "", "")).is_err());
        }
        assert_eq!(Format::Yaml.check("", &nested("- ", "a", "")), Ok(()));
    }
}
