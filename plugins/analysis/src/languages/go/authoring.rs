use std::collections::BTreeSet;
use std::ops::Range;

use super::Go;
use crate::Source;
use crate::authoring::{Authoring, Doc, TestFile, Tested, above};
use crate::outline::{Declaration, Signature};

impl Authoring for Go {
    fn doc_comment(
        &self,
        doc: &Doc,
        of: &Declaration,
        source: &Source,
    ) -> Option<(Range<usize>, String)> {
        // By custom it starts with the name, and lists no parameters.
        let said = doc
            .summary
            .strip_prefix(&of.name)
            .map_or_else(|| format!(": {}", doc.summary), String::from);
        let group_start = source
            .text
            .get(of.doc.as_ref().map_or(0..0, |it| it.end..of.bytes.start))?;
        // A comment that is shared with others, or that holds a directive, stays.
        let is_own = group_start.trim().is_empty() || group_start.trim().starts_with("//go:");
        above(of, &[format!("// {}{said}", of.name)], source).filter(|_| is_own)
    }

    fn test_file(&self, module: &Tested<'_>) -> TestFile {
        let (mut types, mut tests) = (String::new(), String::new());
        for (function, signature) in module
            .each()
            .filter_map(|(it, _)| Some((it, it.signature.as_ref()?)))
        {
            let name = function
                .owner
                .as_ref()
                .map_or(function.name.clone(), |owner| {
                    format!("{owner}_{}", function.name)
                });
            let is_generic = signature.type_parameters.is_some()
                || signature
                    .receiver
                    .as_ref()
                    .is_some_and(|it| it.contains('['));
            let body = match is_generic {
                true => format!(
                    "\tt.Skip(\"TODO: choose type arguments for {}\")\n",
                    function.name
                ),
                false => table_test(function, signature, &mut types),
            };
            tests += &format!("\nfunc Test{name}(t *testing.T) {{\n{body}}}\n");
        }
        let is_named = |alias: &String| {
            types
                .split(|it: char| !it.is_alphanumeric() && !"_.".contains(it))
                .any(|it| it.trim_start_matches('.').starts_with(&format!("{alias}.")))
        };
        let needed = module.outline.imports.iter().filter_map(|it| {
            Some((
                it.module.as_str(),
                it.alias.as_ref().filter(|it| is_named(it))?.as_str(),
            ))
        });
        let reflect = tests
            .contains("reflect.DeepEqual")
            .then_some(("reflect", "reflect"));
        let import = |(path, alias): (&str, &str)| match path.rsplit('/').next() == Some(alias) {
            true => format!("\t\"{path}\"\n"),
            false => format!("\t{alias} \"{path}\"\n"),
        };
        let imports: String =
            BTreeSet::from_iter(needed.chain(reflect).chain([("testing", "testing")]))
                .into_iter()
                .map(import)
                .collect();
        let imports = if module.has_imports {
            format!("\nimport (\n{imports})\n")
        } else {
            String::new()
        };
        TestFile {
            path: format!("{}_test.go", module.source.path.trim_end_matches(".go")),
            framework: "go test".into(),
            text: format!(
                "package {}\n{imports}{tests}",
                module.outline.package.as_deref().unwrap_or("main")
            ),
        }
    }
}

/// Adds the types that it names to `types`.
fn table_test(function: &Declaration, signature: &Signature, types: &mut String) -> String {
    let (mut fields, mut arguments) = (vec![("name".to_owned(), "string".to_owned())], Vec::new());
    fields.extend(signature.receiver.clone().map(|it| ("subject".into(), it)));
    for (at, parameter) in signature.parameters.iter().enumerate() {
        let is_taken = ["", "_", "name", "subject"].contains(&&*parameter.name)
            || parameter.name.starts_with("want");
        let name = if is_taken {
            format!("arg{}", at + 1)
        } else {
            parameter.name.clone()
        };
        let (list, spread) = if parameter.is_rest {
            ("[]", "...")
        } else {
            ("", "")
        };
        arguments.push(format!("test.{name}{spread}"));
        fields.push((
            name,
            format!(
                "{list}{}",
                parameter.written_type.as_deref().unwrap_or("any")
            ),
        ));
    }
    let (mut results, mut checks) = (Vec::new(), String::new());
    for (at, result) in result_types(signature.returns.as_deref().unwrap_or_default())
        .into_iter()
        .enumerate()
    {
        let number = if at == 0 {
            String::new()
        } else {
            (at + 1).to_string()
        };
        let (got, want, kind, differs) =
            match result == "error" && !results.contains(&"err".to_owned()) {
                // Functions can be neither compared nor printed.
                _ if result.starts_with("func") => {
                    checks += "\t\t\tt.Error(\"TODO: check the function that it returns\")\n";
                    results.push("_".to_owned());
                    continue;
                }
                true => (
                    "err".into(),
                    "wantErr".into(),
                    "bool".into(),
                    "(err != nil) != test.wantErr".into(),
                ),
                false => (
                    format!("got{number}"),
                    format!("want{number}"),
                    result,
                    format!("!reflect.DeepEqual(got{number}, test.want{number})"),
                ),
            };
        checks += &format!(
            "\t\t\tif {differs} {{\n\t\t\t\tt.Errorf(\"{got} = %#v, {want} = %#v\", {got}, test.{want})\n\t\t\t}}\n"
        );
        fields.push((want, kind));
        results.push(got);
    }
    if results.is_empty() {
        checks = "\t\t\tt.Error(\"TODO: check its effect\")\n".into();
    }
    let width = fields.iter().map(|it| it.0.len()).max().unwrap_or_default();
    let fields: String = fields
        .iter()
        .map(|(name, kind)| format!("\t\t{name:width$} {kind}\n"))
        .collect();
    *types += &fields;
    let assigned = if results.is_empty() {
        String::new()
    } else {
        results.join(", ")
            + if results.iter().all(|it| it == "_") {
                " = "
            } else {
                " := "
            }
    };
    let call = format!(
        "{}{}({})",
        if signature.receiver.is_some() {
            "test.subject."
        } else {
            ""
        },
        function.name,
        arguments.join(", ")
    );
    format!(
        "\ttests := []struct {{\n{fields}\t}}{{}}\n\tif len(tests) == 0 {{\n\t\tt.Skip(\"TODO: add cases\")\n\t}}\n\
         \tfor _, test := range tests {{\n\t\tt.Run(test.name, func(t *testing.T) {{\n\t\t\t{assigned}{call}\n{checks}\t\t}})\n\t}}\n"
    )
}

/// `int` and `error` twice over for `(a, b int, err error)`.
fn result_types(written: &str) -> Vec<String> {
    let Some(list) = written
        .strip_prefix('(')
        .and_then(|it| it.strip_suffix(')'))
    else {
        return Vec::from_iter((!written.is_empty()).then(|| written.into()));
    };
    let mut depth = 0;
    let separates = |it: char| {
        depth += i32::from("([{".contains(it)) - i32::from(")]}".contains(it));
        it == ',' && depth == 0
    };
    let entries: Vec<_> = list
        .split(separates)
        .map(str::trim)
        .filter(|it| !it.is_empty())
        .collect();
    let is_name = |it: &str| {
        it.chars().all(|it| it.is_alphanumeric() || it == '_')
            && !matches!(it, "chan" | "func" | "struct" | "interface")
    };
    let type_after_name = |entry: &&str| {
        entry
            .split_once(' ')
            .filter(|(name, _)| is_name(name))
            .map(|it| it.1.to_owned())
    };
    (0..entries.len())
        .map(|at| {
            entries[at..]
                .iter()
                .find_map(type_after_name)
                .unwrap_or(entries[at].into())
        })
        .collect()
}
