use std::collections::BTreeSet;
use std::ops::Range;

use super::Python;
use crate::Source;
use crate::authoring::{Authoring, Doc, TestFile, Tested, indent_at, parameters, snake_case};
use crate::modules::{folder_of, folders_around, joined};
use crate::outline::{Declaration, Parameter, Passing};
use crate::syntax::{child, field, parts};

impl Authoring for Python {
    fn doc_comment(
        &self,
        doc: &Doc,
        of: &Declaration,
        source: &Source,
    ) -> Option<(Range<usize>, String)> {
        let definition = source
            .root()
            .named_descendant_for_byte_range(of.name_bytes.start, of.name_bytes.end)?
            .parent()?;
        // A body on the header's line has no room for one.
        let indent = indent_at(
            parts(field(definition, "body")?).next()?.start_byte(),
            source,
        )?;
        let typed = |written: Option<&String>| written.filter(|_| doc.has_types).cloned();
        let argument = |(it, said): &(Parameter, String)| match typed(it.written_type.as_ref()) {
            Some(kind) => Some(format!("{} ({kind}): {said}", it.name)),
            None => (!said.is_empty()).then(|| format!("{}: {said}", it.name)),
        };
        let result = typed(
            of.signature
                .as_ref()
                .and_then(|it| it.returns.as_ref())
                .filter(|it| *it != "None"),
        );
        let result = result
            .map(|kind| format!("{kind}: {}", doc.returns))
            .or((!doc.returns.is_empty()).then(|| doc.returns.clone()));
        let mut text = doc.summary.clone();
        for (heading, entries) in [
            (
                "Args",
                Vec::from_iter(doc.parameters.iter().filter_map(argument)),
            ),
            ("Returns", Vec::from_iter(result)),
        ] {
            text.extend((!entries.is_empty()).then(|| format!("\n\n{indent}{heading}:")));
            text.extend(
                entries
                    .iter()
                    .map(|it| format!("\n{indent}    {}", it.trim_end())),
            );
        }
        let closing = if text.contains('\n') {
            format!("\n{indent}")
        } else {
            String::new()
        };
        let text = format!(
            "\"\"\"{}{closing}\"\"\"",
            text.replace('\\', r"\\").replace('"', "'")
        );
        // After the header's line, which may end in a comment for a linter.
        let colon = child(definition, ":")?.end_byte();
        let line_end = colon + source.text[colon..].find(['\r', '\n'])?;
        Some(of.doc.clone().map_or_else(
            || (line_end..line_end, format!("\n{indent}{text}")),
            |old| (old, text.clone()),
        ))
    }

    fn test_file(&self, module: &Tested<'_>) -> TestFile {
        let (mut names, mut tests) = (BTreeSet::new(), String::new());
        for (function, class) in module.each() {
            let is_unbound = ["staticmethod", "classmethod"]
                .iter()
                .any(|it| function.has_modifier(it));
            let subject = class.map(|it| match is_unbound {
                true => format!("{}.", it.name),
                false => format!(
                    "{}({}).",
                    it.name,
                    arguments(module.constructor_of(it, "__init__"))
                ),
            });
            let is_property =
                function.has_modifier("property") || function.has_modifier("cached_property");
            let given = if is_property {
                String::new()
            } else {
                format!("({})", arguments(parameters(function)))
            };
            let mut call = format!("{}{}{given}", subject.unwrap_or_default(), function.name);
            if function.signature.as_ref().is_some_and(|it| it.is_async) {
                call = format!("asyncio.run({call})");
            }
            names.insert(class.unwrap_or(function).name.as_str());
            let name = snake_case(&format!(
                "{} {}",
                class.map_or("", |it| &it.name),
                function.name
            ));
            tests += &format!(
                "\n\n@pytest.mark.skip(reason=\"TODO\")\ndef test_{name}():\n    result = {call}\n    pytest.fail(f\"TODO: check {{result!r}}\")\n"
            );
        }
        let path = &*module.source.path;
        let is_package = |folder: &&str| {
            joined(folder, "__init__.py").is_some_and(|it| module.project.module(&it).is_some())
        };
        let root = folders_around(path)
            .find(|it| !is_package(it))
            .unwrap_or_default();
        let own = path[root.len()..]
            .trim_start_matches('/')
            .rsplit_once('.')
            .map_or(path, |it| it.0)
            .trim_end_matches("/__init__");
        let asyncio = if tests.contains("asyncio.run(") {
            "import asyncio\n\n"
        } else {
            ""
        };
        let imports = format!(
            "{asyncio}import pytest\n\nfrom {} import {}\n",
            own.replace('/', "."),
            Vec::from_iter(names).join(", ")
        );
        let top = module
            .manifest("pyproject.toml")
            .map_or(root.trim_end_matches("src"), |it| it.0);
        let existing = module
            .tests_under(top)
            .map(folder_of)
            .min_by_key(|it| (*it != folder_of(path), it.len()));
        let folder = existing.map_or_else(|| format!("{top}/tests"), String::from);
        TestFile {
            path: joined(
                &folder,
                &format!("test_{}.py", own.rsplit('/').next().unwrap_or(own)),
            )
            .unwrap_or_default(),
            framework: "pytest".into(),
            text: if module.has_imports {
                imports + &tests
            } else {
                tests.trim_start().into()
            },
        }
    }
}

fn arguments(parameters: &[Parameter]) -> String {
    let argument = |it: &Parameter| {
        let sample = match it
            .written_type
            .as_deref()
            .unwrap_or_default()
            .split('[')
            .next()
            .unwrap_or_default()
        {
            "str" => "\"\"",
            "bytes" => "b\"\"",
            "int" | "float" => "0",
            "bool" => "False",
            "list" | "List" | "Sequence" | "Iterable" => "[]",
            "dict" | "Dict" | "Mapping" => "{}",
            _ => "None",
        };
        if it.passing == Passing::ByPosition {
            sample.into()
        } else {
            format!("{}={sample}", it.name)
        }
    };
    Vec::from_iter(
        parameters
            .iter()
            .filter(|it| !it.is_optional && !it.is_rest)
            .map(argument),
    )
    .join(", ")
}
