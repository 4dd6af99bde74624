use std::ops::Range;

use super::Rust;
use crate::Source;
use crate::authoring::{Authoring, Doc, TestFile, Tested, above, snake_case};
use crate::outline::{Declaration, Kind, Signature};

impl Authoring for Rust {
    fn doc_comment(
        &self,
        doc: &Doc,
        of: &Declaration,
        source: &Source,
    ) -> Option<(Range<usize>, String)> {
        let described = doc.parameters.iter().filter(|(_, said)| !said.is_empty());
        let details: Vec<_> = described
            .map(|(it, said)| format!("/// - `{}`: {said}", it.name))
            .collect();
        let gap = Vec::from_iter((!details.is_empty()).then(|| "///".to_owned()));
        // An attribute between two parts of a comment would be lost with it.
        let is_plain = of.doc.as_ref().is_none_or(|old| {
            !source.text[old.clone()]
                .lines()
                .any(|it| it.trim_start().starts_with("#["))
        });
        above(
            of,
            &[vec![format!("/// {}", doc.summary)], gap, details].concat(),
            source,
        )
        .filter(|_| is_plain)
    }

    fn test_file(&self, module: &Tested<'_>) -> TestFile {
        let has_tokio = module
            .manifest("Cargo.toml")
            .is_some_and(|(_, text)| text.contains("tokio"));
        let mut tests =
            Vec::from_iter(module.has_imports.then(|| "    use super::*;\n".to_owned()));
        for &at in &module.cases {
            let lineage: Vec<_> = module.outline.lineage(at).collect();
            let (function, Some(signature)) = (lineage[0], &lineage[0].signature) else {
                continue;
            };
            let path: Vec<_> = lineage.iter().rev().map(|it| it.name.as_str()).collect();
            let is_awaited = signature.is_async && has_tokio;
            let call = call(&lineage, &path.join("::"), signature)
                .filter(|_| signature.is_async == is_awaited);
            let body = match call {
                Some(call) => {
                    format!("let _result = {call};\n        todo!(\"check the result\");")
                }
                None => format!("todo!(\"call `{}`\");", function.name),
            };
            let (attribute, keyword) = if is_awaited {
                ("tokio::test", "async fn")
            } else {
                ("test", "fn")
            };
            let name = snake_case(&path.join("_"));
            tests.push(format!("    #[{attribute}]\n    #[ignore = \"TODO\"]\n    {keyword} {name}_works() {{\n        {body}\n    }}\n"));
        }
        let name = if module
            .outline
            .within(None)
            .any(|(_, it)| it.name == "tests")
        {
            "more_tests"
        } else {
            "tests"
        };
        TestFile {
            path: module.source.path.to_string(),
            framework: "cargo test".into(),
            text: format!("#[cfg(test)]\nmod {name} {{\n{}}}\n", tests.join("\n")),
        }
    }
}

/// `None` if a type would have to be chosen first.
fn call(lineage: &[&Declaration], path: &str, signature: &Signature) -> Option<String> {
    let types = || {
        signature
            .parameters
            .iter()
            .map(|it| it.written_type.as_deref().unwrap_or_default())
    };
    let is_generic = signature.type_parameters.is_some()
        || types().any(|it| it.contains("impl "))
        || lineage
            .iter()
            .any(|it| it.kind == Kind::Impl && it.written_type.as_ref() != Some(&it.name));
    let arguments: Vec<_> = signature
        .receiver
        .iter()
        .map(|_| "todo!()")
        .chain(types().map(sample))
        .collect();
    let call = format!(
        "{path}({}){}",
        arguments.join(", "),
        if signature.is_async { ".await" } else { "" }
    );
    (!is_generic).then(|| {
        if lineage[0].has_modifier("unsafe") {
            format!("unsafe {{ {call} }}")
        } else {
            call
        }
    })
}

fn sample(written: &str) -> &'static str {
    match written {
        "&str" => "\"\"",
        "String" => "String::new()",
        "bool" => "false",
        "char" => "'a'",
        "f32" | "f64" => "0.0",
        "usize" | "isize" => "0",
        _ if written
            .strip_prefix(['u', 'i'])
            .is_some_and(|bits| bits.parse::<u8>().is_ok()) =>
        {
            "0"
        }
        _ if written.starts_with("Option<") => "None",
        _ if written.starts_with("Vec<") => "Vec::new()",
        _ if written.starts_with("&[") && !written.contains(';') => "&[]",
        _ => "todo!()",
    }
}
