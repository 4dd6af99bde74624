//! Data files that declare flags: a plain map, or the formats of flagd, LaunchDarkly and Unleash.

use serde_json::Value;
use wstack_analysis::flags::{Declares, Facts, KeyLines};
use wstack_analysis::{Gap, Text};
use yaml_rust2::Yaml;

/// Keys under which a file may hold its flags.
const SECTIONS: [&str; 5] = [
    "flags",
    "flagValues",
    "features",
    "featureFlags",
    "feature_flags",
];
const TEST_FOLDERS: [&str; 5] = ["test", "tests", "testdata", "fixtures", "__tests__"];

pub fn declares_flags(path: &str) -> bool {
    Facts::is_manifest(path)
        || stem(path).is_some() && !path.split('/').any(|it| TEST_FOLDERS.contains(&it))
}

/// Without case and separators, if it is that of a flag file.
fn stem(path: &str) -> Option<String> {
    let (name, ending) = path.rsplit('/').next()?.rsplit_once('.')?;
    let stem = name.replace(['-', '_', '.'], "").to_lowercase();
    let is_known = matches!(
        &*stem,
        "flags" | "featureflags" | "featuretoggles" | "unleash"
    ) || stem.ends_with("flagd");
    (is_known && matches!(ending, "json" | "yaml" | "yml")).then_some(stem)
}

pub fn read(file: &Text) -> Facts {
    let Some(stem) = stem(&file.path) else {
        return Facts::of_manifest(file);
    };
    let parsed = if file.path.ends_with(".json") {
        serde_json::from_str(&file.text).ok()
    } else {
        wstack_text::yaml::load(&file.text)
            .ok()
            .map(|it| it.first().map(outline_of).unwrap_or_default())
    };
    let Some(root) = parsed else {
        return Facts::unknown_list(
            &file.path,
            Gap::Other("cannot be parsed, so its flags are unknown".into()),
        );
    };
    let sections: Vec<_> = SECTIONS.iter().filter_map(|it| root.get(it)).collect();
    // A `flags.json` may as well be about countries or compilers.
    let is_switch = |it: &Value| {
        it.is_boolean()
            || ["enabled", "state", "on", "defaultValue"]
                .iter()
                .any(|key| it.get(key).is_some())
    };
    let lists = if sections.is_empty() {
        vec![&root]
    } else {
        sections
    };
    let all: Vec<_> = lists
        .into_iter()
        .flat_map(entries)
        .filter(|it| !it.0.starts_with('$'))
        .collect();
    if all.is_empty()
        || stem == "flags"
            && root.get("flagValues").is_none()
            && !all.iter().any(|it| is_switch(it.1))
    {
        return Facts::default();
    }
    let lines = KeyLines::new(&file.text, 0);
    Facts {
        declared: all.iter().map(|it| lines.declare(it.0)).collect(),
        declares: Declares::Catalogue,
        ..Facts::default()
    }
}

fn entries(list: &Value) -> Vec<(&str, &Value)> {
    match list {
        Value::Object(map) => map.iter().map(|(name, it)| (name.as_str(), it)).collect(),
        Value::Array(items) => items
            .iter()
            .filter_map(|it| Some((it.get("key").or(it.get("name")).unwrap_or(it).as_str()?, it)))
            .collect(),
        _ => Vec::new(),
    }
}

/// Its keys, strings and booleans.
fn outline_of(yaml: &Yaml) -> Value {
    match yaml {
        Yaml::Hash(map) => map
            .iter()
            .filter_map(|(key, it)| Some((key.as_str()?, outline_of(it))))
            .collect(),
        Yaml::Array(items) => items.iter().map(outline_of).collect(),
        Yaml::String(text) => text.as_str().into(),
        Yaml::Boolean(is_on) => (*is_on).into(),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    fn declared(path: &str, text: &str) -> Vec<u32> {
        let file = Text {
            text: text.into(),
            ..Text::decode(path, b"").unwrap()
        };
        read(&file).declared.iter().map(|it| it.line).collect()
    }

    #[test]
    fn flags_are_declared_on_lines_of_their_file() {
        for (path, sample) in [
            ("flags.yaml", "flags:\n  é: {state: 1}\n  b: true\n"),
            (
                "unleash.json",
                "{\"features\":[\n{\"name\":\"é\"},\n\"b\"]}",
            ),
        ] {
            assert_eq!(declared(path, sample), [2, 3]);
            each_mutant(&[sample], |text| {
                assert!(
                    declared(path, text)
                        .iter()
                        .all(|it| *it as usize <= text.lines().count())
                )
            });
        }
        assert!(declared("flags.yaml", &nested("- ", "a", "")).is_empty());
    }
}
