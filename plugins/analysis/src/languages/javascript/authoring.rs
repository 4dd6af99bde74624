use std::collections::BTreeSet;
use std::ops::Range;

use super::JavaScript;
use crate::Source;
use crate::authoring::{Authoring, Doc, TestFile, Tested, above, exported_as, parameters};
use crate::modules::{folder_of, joined};
use crate::outline::{Declaration, Parameter};

impl Authoring for JavaScript {
    fn doc_comment(
        &self,
        doc: &Doc,
        of: &Declaration,
        source: &Source,
    ) -> Option<(Range<usize>, String)> {
        let braced = |written: Option<&String>| {
            written
                .filter(|_| doc.has_types && !doc.is_tsdoc)
                .map(|it| format!(" {{{it}}}"))
                .unwrap_or_default()
        };
        let parameter = |(at, (it, said)): (usize, &(Parameter, String))| {
            let name = if it.name.starts_with(['{', '[']) {
                format!("param{at}")
            } else {
                it.name.clone()
            };
            let name = if it.is_optional && !doc.is_tsdoc {
                format!("[{name}]")
            } else {
                name
            };
            format!(
                "@param{} {name} {}{said}",
                braced(it.written_type.as_ref()),
                if doc.is_tsdoc { "- " } else { "" }
            )
        };
        let mut tags: Vec<_> = doc.parameters.iter().enumerate().map(parameter).collect();
        let result = braced(
            of.signature
                .as_ref()
                .and_then(|it| it.returns.as_ref())
                .filter(|it| *it != "void"),
        );
        tags.extend(
            (!result.is_empty() || !doc.returns.is_empty())
                .then(|| format!("@returns{result} {}", doc.returns)),
        );
        let safe = |text: &str| text.trim_end().replace("*/", "*\\/");
        let lines = match tags.is_empty() {
            true => vec![format!("/** {} */", safe(&doc.summary))],
            false => {
                let inner = [doc.summary.clone(), String::new()]
                    .into_iter()
                    .chain(tags)
                    .map(|it| safe(&format!(" * {it}")));
                ["/**".into()]
                    .into_iter()
                    .chain(inner)
                    .chain([" */".into()])
                    .collect()
            }
        };
        above(of, &lines, source)
    }

    fn test_file(&self, module: &Tested<'_>) -> TestFile {
        let (top, manifest) = module.manifest("package.json").unwrap_or_default();
        let signs = [
            ("\"vitest", "vitest"),
            ("\"jest", "jest"),
            ("--test", "node:test"),
        ];
        let framework = module
            .framework
            .or(signs
                .iter()
                .find(|it| manifest.contains(it.0))
                .map(|it| it.1))
            .unwrap_or("vitest");
        let (stem, ending) = module.source.path.rsplit_once('.').unwrap_or_default();
        let (path, is_typed) = (
            place_of_test(module, top, stem, ending),
            ending.contains("ts"),
        );
        let (mut bindings, mut tests) = (BTreeSet::new(), String::new());
        for (function, holder) in module.each() {
            let outermost = holder.unwrap_or(function);
            let local = if outermost.name == "default" {
                "subject"
            } else {
                &outermost.name
            };
            bindings.insert((
                exported_as(outermost, module.outline).unwrap_or(&outermost.name),
                local,
            ));
            let callee = match holder {
                None => local.into(),
                Some(it)
                    if function.has_modifier("static")
                        || it.kind == crate::outline::Kind::Module =>
                {
                    format!("{local}.{}", function.name)
                }
                Some(it) => format!(
                    "new {local}({}).{}",
                    arguments(module.constructor_of(it, "constructor"), is_typed),
                    function.name
                ),
            };
            let is_accessor = function.has_modifier("get") || function.has_modifier("set");
            let given = if is_accessor {
                String::new()
            } else {
                format!("({})", arguments(parameters(function), is_typed))
            };
            let is_async = function.signature.as_ref().is_some_and(|it| {
                it.is_async
                    || it
                        .returns
                        .as_ref()
                        .is_some_and(|it| it.starts_with("Promise<"))
            });
            let (keyword, wait) = if is_async {
                ("async ", "await ")
            } else {
                ("", "")
            };
            let title = holder.map_or(local.into(), |_| format!("{local}.{}", function.name));
            tests += &format!(
                "\ntest.skip({title:?}, {keyword}() => {{\n  const result = {wait}{callee}{given};\n  throw new Error(`TODO: check ${{String(result)}}`);\n}});\n"
            );
        }
        let text = if module.has_imports {
            imports(module, framework, &path, &bindings) + &tests
        } else {
            tests.trim_start().into()
        };
        TestFile {
            path,
            framework: framework.into(),
            text,
        }
    }
}

/// Where most of the package's tests are, and named as they are.
fn place_of_test(module: &Tested<'_>, top: &str, stem: &str, ending: &str) -> String {
    let existing: Vec<_> = module.tests_under(top).collect();
    let is_usual = |sign: &dyn Fn(&str) -> bool| {
        existing.iter().filter(|it| sign(it)).count() * 2 > existing.len()
    };
    let suffix = module
        .suffix
        .unwrap_or(if is_usual(&|it| it.contains(".spec.")) {
            ".spec"
        } else {
            ".test"
        });
    let apart = ["test", "tests", "spec"]
        .into_iter()
        .filter_map(|it| joined(top, it))
        .find(|folder| is_usual(&|it| it.starts_with(&format!("{folder}/"))));
    let folder = match apart {
        Some(folder) => folder,
        None if is_usual(&|it| it.contains("__tests__/")) => {
            format!("{}/__tests__", folder_of(stem))
        }
        None => folder_of(stem).into(),
    };
    joined(
        &folder,
        &format!(
            "{}{suffix}.{ending}",
            stem.rsplit('/').next().unwrap_or(stem)
        ),
    )
    .unwrap_or_default()
}

/// `bindings` are the exported names, each with its local one.
fn imports(
    module: &Tested<'_>,
    framework: &str,
    test: &str,
    bindings: &BTreeSet<(&str, &str)>,
) -> String {
    let (own, text) = (&*module.source.path, &module.source.text);
    let (from, to): (Vec<_>, Vec<_>) = (test.split('/').collect(), own.split('/').collect());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    let up = "../".repeat(from.len() - 1 - shared);
    let relative = format!(
        "{}{}",
        if up.is_empty() { "./" } else { &up },
        to[shared..].join("/")
    );
    let (stem, ending) = relative.rsplit_once('.').unwrap_or_default();
    let names_endings = module
        .outline
        .imports
        .iter()
        .any(|it| it.module.starts_with('.') && it.module.ends_with("js"));
    let target = match ending {
        _ if !ending.contains("ts") || framework == "node:test" && !names_endings => {
            relative.clone()
        }
        "ts" | "tsx" if !names_endings => stem.into(),
        _ => format!("{stem}.{}", ending.replace("tsx", "js").replace("ts", "js")),
    };
    let is_common = !ending.contains("ts")
        && text.contains("exports")
        && !text.lines().any(|it| it.starts_with("export "));
    let (default, named): (Vec<_>, Vec<&(&str, &str)>) =
        bindings.iter().partition(|it| it.0 == "default");
    let rename = |(exported, local): &&(&str, &str)| match (exported == local, is_common) {
        (true, _) => (*local).to_owned(),
        (_, true) => format!("{exported}: {local}"),
        _ => format!("{exported} as {local}"),
    };
    let named = (!named.is_empty()).then(|| {
        format!(
            "{{ {} }}",
            Vec::from_iter(named.iter().map(rename)).join(", ")
        )
    });
    let runner = match framework {
        "jest" => (!is_common).then_some("@jest/globals"),
        other => Some(other),
    };
    let own = default
        .iter()
        .map(|it| it.1.to_owned())
        .chain(named)
        .map(|it| (it, target.as_str()));
    let line = |(names, from): (String, &str)| match is_common && framework != "vitest" {
        true => format!("const {names} = require({from:?});\n"),
        false => format!("import {} from {from:?};\n", names.replace(": ", " as ")),
    };
    runner
        .map(|it| ("{ test }".into(), it))
        .into_iter()
        .chain(own)
        .map(line)
        .collect()
}

fn arguments(parameters: &[Parameter], is_typed: bool) -> String {
    let sample = |it: &Parameter| match it.written_type.as_deref().unwrap_or_default() {
        "string" => "\"\"",
        "number" => "0",
        "boolean" => "false",
        list if list.ends_with("[]") && !list.contains("=>") || list.starts_with("Array<") => "[]",
        _ if is_typed => "undefined as never",
        _ => "undefined",
    };
    let needed = parameters
        .iter()
        .rposition(|it| !it.is_optional && !it.is_rest)
        .map_or(0, |last| last + 1);
    Vec::from_iter(parameters[..needed].iter().map(sample)).join(", ")
}
