//! The formats of coverage reports, told apart by their content.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::FileCoverage;
use crate::report_file::{json, xml};

const UNKNOWN: &str = "it is not lcov, Cobertura XML, Istanbul JSON or a Go cover profile";
/// So that a damaged profile cannot fill the memory.
const MAX_BLOCK_LINES: usize = 10_000;
const MAX_PROFILE_LINES: usize = 10_000_000;

/// What a report says, under its own names for the files.
#[derive(Default)]
pub struct Listed {
    pub files: BTreeMap<String, FileCoverage>,
    /// The folders that those names start from, if it says.
    pub sources: Vec<String>,
}

/// Whether each line ran. A line that is listed twice ran if either says so.
#[derive(Default)]
struct Lines(BTreeMap<u32, bool>);

impl Lines {
    fn add(&mut self, line: u32, ran: bool) {
        *self.0.entry(line).or_default() |= ran;
    }

    fn coverage(self) -> FileCoverage {
        let missed = BTreeSet::from_iter(
            self.0
                .iter()
                .filter(|(_, ran)| !**ran)
                .map(|(line, _)| *line),
        );
        let total = self.0.len() as u64;
        FileCoverage {
            covered: total - missed.len() as u64,
            total,
            lines_without_hits: Some(missed),
        }
    }
}

fn by_lines(files: HashMap<&str, Lines>) -> Listed {
    let files = files
        .into_iter()
        .map(|(name, lines)| (name.into(), lines.coverage()))
        .collect();
    Listed {
        files,
        ..Listed::default()
    }
}

pub fn parse(text: &str) -> Result<Listed, String> {
    match text {
        _ if text.starts_with('<') => cobertura(text),
        _ if text.starts_with('{') => istanbul(text),
        _ if text.starts_with("mode:") => go(text),
        _ if text.lines().any(|it| it.starts_with("SF:")) => lcov(text),
        _ => Err(UNKNOWN.into()),
    }
}

fn lcov(text: &str) -> Result<Listed, String> {
    if !text.trim_end().ends_with("end_of_record") {
        return Err("it is cut off".into());
    }
    let (mut files, mut current) = (HashMap::<_, Lines>::new(), None);
    for (at, line) in text.lines().enumerate() {
        match line.trim().split_once(':') {
            Some(("SF", name)) => current = Some(files.entry(name).or_default()),
            Some(("DA", data)) => {
                let mut numbers = data.split(',');
                let line = numbers.next().and_then(|it| it.parse().ok());
                let hits = numbers.next().and_then(|it| it.parse::<f64>().ok());
                let (Some(lines), Some(line), Some(hits)) = (&mut current, line, hits) else {
                    return Err(format!("its line {} is not valid lcov", at + 1));
                };
                lines.add(line, hits > 0.0);
            }
            _ => {}
        }
    }
    Ok(by_lines(files))
}

fn cobertura(text: &str) -> Result<Listed, String> {
    let document = xml(text)?;
    let named = |name| {
        document
            .descendants()
            .filter(move |it| it.has_tag_name(name))
    };
    // Clover's root has the same name.
    if !document.root_element().has_tag_name("coverage") || named("packages").next().is_none() {
        return Err(UNKNOWN.into());
    }
    let mut files = HashMap::<_, Lines>::new();
    for class in named("class") {
        let lines = files
            .entry(
                class
                    .attribute("filename")
                    .ok_or("a class has no file name")?,
            )
            .or_default();
        let own = class
            .children()
            .filter(|it| it.has_tag_name("lines"))
            .flat_map(|it| it.children());
        for line in own.filter(|it| it.has_tag_name("line")) {
            let number = line.attribute("number").and_then(|it| it.parse().ok());
            let hits = line.attribute("hits").and_then(|it| it.parse::<f64>().ok());
            let (number, hits) = number
                .zip(hits)
                .ok_or("a line lacks its number or its hits")?;
            lines.add(number, hits > 0.0);
        }
    }
    let sources = named("source")
        .filter_map(|it| Some(it.text()?.trim().into()))
        .collect();
    Ok(Listed {
        sources,
        ..by_lines(files)
    })
}

fn istanbul(text: &str) -> Result<Listed, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        /// Only in a summary.
        lines: Option<Totals>,
        statement_map: Option<HashMap<String, Range>>,
        #[serde(default)]
        s: HashMap<String, f64>,
    }
    #[derive(Deserialize)]
    struct Totals {
        total: u64,
        covered: u64,
    }
    #[derive(Deserialize)]
    struct Range {
        start: Position,
    }
    #[derive(Deserialize)]
    struct Position {
        line: u32,
    }

    let Ok(files) = json::<HashMap<String, File>>(text) else {
        return json::<serde::de::IgnoredAny>(text).and(Err(UNKNOWN.into()));
    };
    let coverage = |file: File| match (file.statement_map, file.lines) {
        (Some(statements), _) => {
            let mut lines = Lines::default();
            for (id, range) in statements {
                lines.add(
                    range.start.line,
                    file.s.get(&id).is_some_and(|hits| *hits > 0.0),
                );
            }
            Some(lines.coverage())
        }
        (None, Some(Totals { total, covered })) => Some(FileCoverage {
            covered: covered.min(total),
            total,
            lines_without_hits: None,
        }),
        (None, None) => None,
    };
    let files = files.into_iter().filter(|(name, _)| name != "total");
    let files = files
        .map(|(name, file)| Some((name, coverage(file)?)))
        .collect::<Option<_>>();
    Ok(Listed {
        files: files.ok_or(UNKNOWN)?,
        ..Listed::default()
    })
}

/// Lines such as `demo/add.go:3.24,5.2 1 0`: a block, its statements and its hits.
fn go(text: &str) -> Result<Listed, String> {
    let mut files = HashMap::<_, HashMap<_, (u32, bool)>>::new();
    for (at, line) in text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with("mode:") {
            continue;
        }
        let (name, block, statements, ran) =
            go_block(line).ok_or_else(|| format!("its line {} is cut off or wrong", at + 1))?;
        // With `-coverpkg`, each package's tests list every block.
        files
            .entry(name)
            .or_default()
            .entry(block)
            .or_insert((statements, false))
            .1 |= ran;
    }
    let length = |[first, _, last, _]: &[u32; 4]| {
        (last.saturating_sub(*first) as usize).min(MAX_BLOCK_LINES)
    };
    if files
        .values()
        .flat_map(HashMap::keys)
        .map(length)
        .sum::<usize>()
        > MAX_PROFILE_LINES
    {
        return Err(format!(
            "its blocks span more than {MAX_PROFILE_LINES} lines"
        ));
    }
    let coverage = |blocks: HashMap<[u32; 4], (u32, bool)>| {
        let (mut lines, mut covered, mut total) = (Lines::default(), 0, 0);
        for ([first, _, last, _], (statements, ran)) in
            blocks.into_iter().filter(|(_, it)| it.0 > 0)
        {
            (first..=last)
                .take(MAX_BLOCK_LINES)
                .for_each(|line| lines.add(line, ran));
            total += u64::from(statements);
            covered += if ran { u64::from(statements) } else { 0 };
        }
        FileCoverage {
            covered,
            total,
            ..lines.coverage()
        }
    };
    let files = files
        .into_iter()
        .map(|(name, blocks)| (name.into(), coverage(blocks)))
        .collect();
    Ok(Listed {
        files,
        ..Listed::default()
    })
}

fn go_block(line: &str) -> Option<(&str, [u32; 4], u32, bool)> {
    let (name, rest) = line.rsplit_once(':')?;
    let (rest, hits) = rest.rsplit_once(' ')?;
    let (block, statements) = rest.split_once(' ')?;
    let block: Vec<u32> = block
        .split(['.', ','])
        .map(|it| it.parse().ok())
        .collect::<Option<_>>()?;
    Some((
        name,
        block.try_into().ok()?,
        statements.parse().ok()?,
        hits.parse::<u64>().ok()? > 0,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{cuts, each_mutant, many, nested};

    const LCOV: &str = "TN:\nSF:src/é.js\nDA:1,3\nDA:2,0\nend_of_record\n";
    const COBERTURA: &str = r#"<?xml version="1.0"?><coverage><sources><source>src</source></sources><packages><class
        filename="a.py"><lines><line number="1" hits="3"/><line number="2" hits="0"/></lines></class></packages></coverage>"#;
    const ISTANBUL: &str = r#"{"a.js":{"statementMap":{"0":{"start":{"line":1}},"1":{"start":{"line":2}}},"s":{"0":3,"1":0}}}"#;
    const SUMMARY: &str =
        r#"{"total":{"lines":{"total":2,"covered":1}},"a.js":{"lines":{"total":2,"covered":1}}}"#;
    const GO: &str = "mode: set\nm/a.go:3.24,5.2 1 1\nm/a.go:7.1,7.9 1 0\n";

    #[test]
    fn no_report_covers_more_than_there_is() {
        for sample in [LCOV, COBERTURA, ISTANBUL, SUMMARY, GO] {
            assert_eq!(
                Vec::from_iter(
                    parse(sample)
                        .unwrap()
                        .files
                        .values()
                        .map(|it| (it.covered, it.total))
                ),
                [(1, 2)]
            );
            each_mutant(&[sample], |text| {
                for file in parse(text).unwrap_or_default().files.values() {
                    assert!(file.covered <= file.total);
                    assert!(
                        file.covered < file.total
                            || file.lines_without_hits.iter().all(BTreeSet::is_empty)
                    );
                }
            });
        }
    }

    #[test]
    fn a_report_that_is_cut_or_endless_is_refused() {
        let endless = "mode: set\n".to_owned() + &many(|at| format!("{at}.go:1.1,9999.1 1 0\n"));
        let deep = [
            nested("<coverage>", "", "</coverage>"),
            nested("{\"a\":", "1", "}"),
        ];
        let cut = [LCOV, COBERTURA, ISTANBUL, SUMMARY]
            .into_iter()
            .flat_map(cuts);
        for text in cut.chain([&*endless, &deep[0], &deep[1]]) {
            assert!(parse(text).is_err(), "{text:.200}");
        }
    }
}
