//! Reads what linters and type checkers print as diagnostics. Relative paths start from `base`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::diagnostic::{Diagnostic, Severity};

/// Reads biome's `--reporter=github`. Its JSON reporter changes from release to release.
pub fn biome(output: &str, base: &Path) -> Vec<Diagnostic> {
    let unescape = |text: &str| {
        let escapes = [
            ("%0A", "\n"),
            ("%0D", "\r"),
            ("%3A", ":"),
            ("%2C", ","),
            ("%25", "%"),
        ];
        escapes
            .iter()
            .fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
    };
    let annotation = |line: &str| {
        let (head, message) = line.strip_prefix("::")?.split_once("::")?;
        let (level, fields) = head.split_once(' ')?;
        let field = |name: &str| fields.split(',').find_map(|field| field.strip_prefix(name));
        Some(Diagnostic {
            file: base.join(unescape(field("file=")?)),
            line: field("line=")?.parse().ok()?,
            column: field("col=")?.parse().ok()?,
            severity: severity(level),
            code: field("title=")?.into(),
            message: unescape(message),
        })
    };
    output.lines().filter_map(annotation).collect()
}

/// Reads the output of `eslint --format json`.
pub fn eslint(output: &str) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for file in items(&json(output)) {
        // "This file is ignored" is the one message without a line.
        let messages = items(&file["messages"])
            .iter()
            .filter(|message| message["line"].is_u64());
        found.extend(messages.map(|message| Diagnostic {
            file: text(&file["filePath"]).into(),
            line: number(&message["line"]),
            column: number(&message["column"]),
            severity: if message["severity"] == 2 {
                Severity::Error
            } else {
                Severity::Warning
            },
            code: text(&message["ruleId"]).into(),
            message: text(&message["message"]).into(),
        }));
    }
    found
}

/// Reads the output of `tslint --format json`, which counts from zero.
pub fn tslint(output: &str, base: &Path) -> Vec<Diagnostic> {
    let finding = |entry: &Value| Diagnostic {
        file: base.join(text(&entry["name"])).components().collect(),
        line: number(&entry["startPosition"]["line"]).saturating_add(1),
        column: number(&entry["startPosition"]["character"]).saturating_add(1),
        severity: severity(&text(&entry["ruleSeverity"]).to_lowercase()),
        code: text(&entry["ruleName"]).into(),
        message: text(&entry["failure"]).into(),
    };
    items(&json(output)).iter().map(finding).collect()
}

/// Reads the output of `go vet -json`: packages, then analyzers, then findings. Code that does not
/// compile is reported as text.
pub fn go_vet(output: &str, base: &Path) -> Vec<Diagnostic> {
    let is_json = |line: &&str| line.starts_with(['{', '}', '\t']);
    let (reports, rest): (Vec<_>, Vec<_>) = output.lines().partition(is_json);
    let mut found = lines(&rest.join("\n"), base);
    for report in values(&reports.concat()) {
        for (analyzer, findings) in entries(&report).flat_map(|(_, analyzers)| entries(analyzers)) {
            found.extend(findings["error"].as_str().map(|cause| Diagnostic {
                file: base.into(),
                line: 1,
                column: 1,
                severity: Severity::Error,
                code: String::new(),
                message: format!("the analyzer `{analyzer}` failed: {cause}"),
            }));
            for finding in items(findings) {
                let line = format!("{}: {}", text(&finding["posn"]), text(&finding["message"]));
                for mut diagnostic in lines(&line, base) {
                    diagnostic.code = analyzer.clone();
                    found.push(diagnostic);
                }
            }
        }
    }
    found
}

/// Reads golangci-lint's JSON. It passes on what the compiler said as the text of one finding.
pub fn golangci(output: &str, base: &Path) -> Vec<Diagnostic> {
    let report = values(output).next().unwrap_or_default();
    let mut found = Vec::new();
    for issue in items(&report["Issues"]) {
        let message = text(&issue["Text"]);
        let mut code = text(&issue["FromLinter"]);
        if code == "typecheck" {
            let from_compiler = lines(message, base);
            if !from_compiler.is_empty() {
                found.extend(from_compiler);
                continue;
            }
            code = "";
        }
        let severity = match text(&issue["Severity"]) {
            "" => Severity::Error,
            word => severity(word),
        };
        found.push(Diagnostic {
            file: base.join(text(&issue["Pos"]["Filename"])),
            line: number(&issue["Pos"]["Line"]),
            column: number(&issue["Pos"]["Column"]).max(1),
            severity,
            code: code.into(),
            message: message.into(),
        });
    }
    found
}

/// Reads the output of `ruff check --output-format json`.
pub fn ruff(output: &str) -> Vec<Diagnostic> {
    let finding = |entry: &Value| Diagnostic {
        file: text(&entry["filename"]).into(),
        line: number(&entry["location"]["row"]),
        column: number(&entry["location"]["column"]),
        severity: severity(entry["severity"].as_str().unwrap_or("error")),
        code: text(&entry["code"]).into(),
        message: text(&entry["message"]).into(),
    };
    items(&json(output)).iter().map(finding).collect()
}

/// Reads the output of `pyright --outputjson`, which counts from zero.
pub fn pyright(output: &str) -> Vec<Diagnostic> {
    let finding = |entry: &Value| Diagnostic {
        file: text(&entry["file"]).into(),
        line: number(&entry["range"]["start"]["line"]).saturating_add(1),
        column: number(&entry["range"]["start"]["character"]).saturating_add(1),
        severity: severity(text(&entry["severity"])),
        code: text(&entry["rule"]).into(),
        message: text(&entry["message"]).into(),
    };
    items(&json(output)["generalDiagnostics"])
        .iter()
        .map(finding)
        .collect()
}

/// Reads the output of `cargo check` or `cargo clippy` with `--message-format=json`.
pub fn cargo(output: &str, base: &Path) -> Vec<Diagnostic> {
    let finding = |record: Value| {
        let message = &record["message"];
        let span = items(&message["spans"])
            .iter()
            .find(|span| span["is_primary"] == true)?;
        let label = span["label"]
            .as_str()
            .map(|label| format!(": {label}"))
            .unwrap_or_default();
        Some(Diagnostic {
            file: base.join(text(&span["file_name"])),
            line: number(&span["line_start"]),
            column: number(&span["column_start"]),
            severity: severity(text(&message["level"])),
            code: text(&message["code"]["code"]).into(),
            message: format!("{}{label}", text(&message["message"])),
        })
    };
    output.lines().map(json).filter_map(finding).collect()
}

/// Reads lines such as `file(1,2): error TS1: …` from tsc, and `file:1:2: …` from mypy, go vet and
/// most others.
pub fn lines(output: &str, base: &Path) -> Vec<Diagnostic> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?mR)^(?:vet: )?(?<file>[^\s{].*?\.[A-Za-z]+)[:(](?<line>[0-9]+)(?:[:,](?<column>[0-9]+))?\)?: ",
            r"(?:(?<level>error|warning|note)(?:[ \[](?<code>[A-Z]+[0-9]+)\]?)?: )?",
            r"(?<message>.*?)(?:  \[(?<rule>[a-z-]+)\])?$",
        ))
        .expect("a valid pattern")
    });
    let finding = |found: regex::Captures<'_>| {
        let part = |name| found.name(name).map(|part| part.as_str());
        let number = |name| {
            part(name)
                .and_then(|digits| digits.parse().ok())
                .unwrap_or(1)
        };
        Diagnostic {
            file: base.join(&found["file"]).components().collect(),
            line: number("line"),
            column: number("column"),
            severity: severity(part("level").unwrap_or("error")),
            code: part("code").or(part("rule")).unwrap_or_default().into(),
            message: found["message"].into(),
        }
    };
    LINE.captures_iter(output).map(finding).collect()
}

/// Reads the output of a command from config, which may be any of the above.
pub fn any(stdout: &str, stderr: &str, base: &Path) -> Vec<Diagnostic> {
    let structured = [cargo(stdout, base), pyright(stdout), biome(stdout, base)].concat();
    if structured.is_empty() {
        lines(&format!("{stdout}\n{stderr}"), base)
    } else {
        structured
    }
}

fn severity(word: &str) -> Severity {
    match word {
        "error" | "fatal" => Severity::Error,
        "warning" => Severity::Warning,
        _ => Severity::Info,
    }
}

/// Parses JSON. A text that is not JSON reads as null.
pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// Parses JSON values that follow each other, up to the first text that is none.
pub fn values(text: &str) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_str(text)
        .into_iter()
        .map_while(Result::ok)
}

/// Whether the last of the JSON values in a text breaks off.
pub fn is_cut(text: &str) -> bool {
    let mut all = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    all.find_map(Result::err)
        .is_some_and(|cause| cause.is_eof())
}

/// Returns the fields of an object, or none for any other value.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Returns the array in `value`, or an empty one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the string in `value`, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the whole number in `value`, or zero.
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    type Reader = fn(&str, &Path) -> Vec<Diagnostic>;

    #[rustfmt::skip]
    const SAMPLES: [(Reader, &str); 10] = [
        (biome, "::error title=lint/a,file=a.js,line=3,endLine=3,col=2::é%0Abad"),
        (|output, _| eslint(output), r#"[{"filePath":"/p/a.js","messages":[{"line":3,"column":2,"severity":2,"message":"é"}]}]"#),
        (tslint, r#"[{"name":"a.ts","startPosition":{"line":2,"character":1},"ruleSeverity":"ERROR","failure":"é"}]"#),
        (go_vet, "# m\n{\n\t\"m\":{\"printf\":[{\"posn\":\"a.go:3:2\",\"message\":\"é\"}]}\n}"),
        (golangci, r#"{"Issues":[{"FromLinter":"typecheck","Text":"a.go:3:2: é","Pos":{"Line":1,"Column":0}}]}"#),
        (|output, _| ruff(output), r#"[{"filename":"/p/a.py","location":{"row":3,"column":2},"code":"F1","message":"é"}]"#),
        (|output, _| pyright(output), r#"{"generalDiagnostics":[{"file":"/p/a.py","severity":"error","range":{"start":{"line":2,"character":1}}}]}"#),
        (cargo, r#"{"message":{"level":"error","message":"é","spans":[{"is_primary":true,"line_start":3,"column_start":2}]}}"#),
        (lines, "a.ts(3,2): error TS1: é"),
        (lines, "a.py:3:2: error: é  [attr-defined]"),
    ];

    #[test]
    fn damaged_output_gives_findings_that_account_for_themselves() {
        for (read, sample) in SAMPLES {
            let places = read(sample, Path::new("/p"))
                .into_iter()
                .map(|found| (found.line, found.column, found.severity));
            assert_eq!(
                Vec::from_iter(places),
                [(3, 2, Severity::Error)],
                "{sample}"
            );
            each_mutant(&[sample], |text| {
                let found = read(text, Path::new("/p"));
                assert_eq!(crate::diagnostic::introduced(&found, found.clone()), []);
            });
        }
    }

    #[test]
    fn no_line_spoils_the_finding_after_it() {
        let by_line = SAMPLES.iter().filter(|(read, sample)| {
            read(&format!("{sample}\n{sample}"), Path::new("/p")).len() == 2
        });
        for (read, sample) in by_line.filter(|(_, sample)| !sample.contains('\n')) {
            each_mutant(&[sample], |text| {
                let found = read(&format!("{text}\r\n{sample}"), Path::new("/p"));
                assert_eq!(found.last(), read(sample, Path::new("/p")).last());
            });
        }
    }

    #[test]
    fn deep_json_holds_no_findings() {
        let deep = nested("{\"a\":[", "", "]}");
        for (read, _) in SAMPLES {
            assert_eq!(read(&deep, Path::new("/p")), []);
        }
    }
}
