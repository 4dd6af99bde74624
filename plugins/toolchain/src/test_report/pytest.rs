//! Parses the output of `pytest -rfEp --tb=short`.

use std::collections::{HashMap, HashSet, VecDeque};

use crate::test_report::entry::{Coverage, Entry};

/// The texts of the failures, by title. Several tests may have one title.
type Sections<'a> = HashMap<&'a str, VecDeque<String>>;

/// Reads the results from the short summary, and each failure's text from the part before it.
pub(super) fn parse(output: &str) -> Vec<Entry> {
    let (details, summary) = output
        .rsplit_once("short test summary info")
        .unwrap_or_default();
    let mut sections = parse_sections(details);
    // pytest-rerunfailures lists these in a section of its own.
    let retried: HashSet<_> = details
        .lines()
        .filter_map(|line| line.strip_prefix("RERUN "))
        .collect();
    let mut entries = Vec::new();
    for line in summary.lines() {
        match line.split_once(' ') {
            Some(("PASSED", name)) => entries.push(Entry::passed("", name, retried.contains(name))),
            Some(("FAILED" | "ERROR", rest)) => entries.push(parse_failure(rest, &mut sections)),
            _ => {}
        }
    }
    let totals = output.trim_end().lines().last().unwrap_or_default();
    entries.extend(parse_skipped(totals));
    if let Some((_, table)) = details.rsplit_once(" coverage: platform ") {
        let rows = table.lines().filter_map(parse_coverage_row);
        entries.extend(rows.map(Entry::Coverage));
    }
    entries
}

/// Reads a failure from its line in the summary, and takes its text out of `sections`.
fn parse_failure(line: &str, sections: &mut Sections<'_>) -> Entry {
    let (name, mut message) = split_off_message(line);
    let title = match name.split_once("::") {
        Some((_file, test)) => test.replace("::", "."),
        None => name.into(),
    };
    let section = sections.get_mut(&*title).and_then(VecDeque::pop_front);
    let detail = section.unwrap_or_else(|| message.into());
    // A module that cannot be imported may have no reason in the summary.
    if message.is_empty() {
        let mut lines = detail.lines().rev();
        message = lines
            .find_map(|line| line.strip_prefix("E "))
            .unwrap_or_default();
    }
    if name.contains("::") {
        Entry::failed("", name, message, &detail)
    } else {
        Entry::broken(name, message, &detail)
    }
}

/// Splits `name - message`. A test's parameters, in brackets, may hold the separator too.
fn split_off_message(line: &str) -> (&str, &str) {
    const SEPARATOR: &str = " - ";
    let parameters_start = match line.find("::").zip(line.find('[')) {
        Some((test, bracket)) => test.max(bracket),
        None => line.len(),
    };
    for (position, _) in line.match_indices(SEPARATOR) {
        let name = &line[..position];
        if position <= parameters_start || name.ends_with(']') {
            return (name, &line[position + SEPARATOR.len()..]);
        }
    }
    (line, "")
}

/// Collects the text under each heading such as `___ TestAdd.test_zero ___`.
fn parse_sections(details: &str) -> Sections<'_> {
    let mut sections = Sections::new();
    let mut open = None;
    for line in details.lines() {
        let heading = line.trim_matches('_');
        if line.starts_with('_') && line.ends_with('_') && heading.starts_with(' ') {
            let texts = sections.entry(title_in(heading.trim())).or_default();
            texts.push_back(String::new());
            open = texts.back_mut();
        } else if line.starts_with("===") {
            open = None;
        } else if let Some(text) = &mut open {
            let line = if line.starts_with("-----") {
                line.trim_matches(['-', ' '])
            } else {
                line
            };
            text.extend([line, "\n"]);
        }
    }
    sections
}

/// Removes what pytest puts before a title, as in `ERROR at setup of test_a` and `[doctest] a.add`.
fn title_in(heading: &str) -> &str {
    let prefixes = [
        "ERROR collecting ",
        "ERROR at setup of ",
        "ERROR at teardown of ",
        "ERROR at call of ",
        "[doctest] ",
    ];
    let mut title = heading;
    for prefix in prefixes {
        title = title.strip_prefix(prefix).unwrap_or(title);
    }
    title
}

/// Reads the skipped tests from a last line such as `1 failed, 2 skipped, 3 xfailed in 1s`.
fn parse_skipped(totals: &str) -> Vec<Entry> {
    let words: Vec<_> = totals.split([' ', ',']).collect();
    words
        .windows(2)
        .filter(|pair| matches!(pair[1], "skipped" | "xfailed"))
        .filter_map(|pair| pair[0].parse().ok())
        .map(Entry::Skipped)
        .collect()
}

fn parse_coverage_row(row: &str) -> Option<Coverage> {
    let mut cells = row.split("  ").map(str::trim);
    let name = cells.next()?;
    let percent = cells.find_map(|cell| cell.strip_suffix('%')?.parse().ok())?;
    Some(Coverage {
        name: (name != "TOTAL").then(|| name.into()),
        percent,
    })
}
