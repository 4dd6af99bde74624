use std::collections::{HashMap, HashSet, VecDeque};

use super::{Coverage, TestReport};

impl TestReport {
    /// `pytest -rfEp --tb=short`.
    pub(super) fn pytest(&mut self, output: &str) {
        let (details, summary) = output
            .rsplit_once("short test summary info")
            .unwrap_or_default();
        let mut by_title = HashMap::<_, VecDeque<_>>::new();
        for (heading, text) in sections(details) {
            by_title
                .entry(title_in(heading))
                .or_default()
                .push_back(text);
        }
        // pytest-rerunfailures lists these in a section of its own.
        let retried =
            HashSet::<_>::from_iter(details.lines().filter_map(|it| it.strip_prefix("RERUN ")));
        for line in summary.lines() {
            match line.split_once(' ') {
                Some(("PASSED", name)) => self.pass_after(retried.contains(name), "", name),
                Some(("FAILED" | "ERROR", rest)) => {
                    let (name, message) = name_and_message(rest);
                    let title = name
                        .split_once("::")
                        .map_or(name.into(), |(_, test)| test.replace("::", "."));
                    let own = by_title.get_mut(&*title).and_then(VecDeque::pop_front);
                    let detail = own.unwrap_or_else(|| message.into());
                    // A module that cannot be imported may have no reason in the summary.
                    let last_error = detail.lines().rev().find_map(|it| it.strip_prefix("E "));
                    self.fail(
                        name.contains("::").then_some(""),
                        name,
                        if message.is_empty() {
                            last_error.unwrap_or_default()
                        } else {
                            message
                        },
                        &detail,
                    );
                }
                _ => {}
            }
        }
        let totals: Vec<_> = output
            .trim_end()
            .lines()
            .last()
            .unwrap_or_default()
            .split([' ', ','])
            .collect();
        let skipped = totals
            .windows(2)
            .filter(|it| ["skipped", "xfailed"].contains(&it[1]));
        skipped
            .filter_map(|it| it[0].parse().ok())
            .for_each(|count| self.skip(count));
        let table = details
            .rsplit_once(" coverage: platform ")
            .unwrap_or_default()
            .1;
        self.coverage.extend(table.lines().filter_map(coverage_row));
    }
}

/// A test's parameters, in brackets, may hold the separator too.
fn name_and_message(line: &str) -> (&str, &str) {
    let opened = line
        .find("::")
        .zip(line.find('['))
        .map_or(line.len(), |(test, bracket)| test.max(bracket));
    let is_whole = |name: &str| name.len() <= opened || name.ends_with(']');
    let end = line
        .match_indices(" - ")
        .map(|(at, _)| at)
        .find(|at| is_whole(&line[..*at]));
    end.map_or((line, ""), |at| (&line[..at], &line[at + 3..]))
}

/// Each failure's text, under a heading such as `___ TestAdd.test_zero ___`.
fn sections(details: &str) -> Vec<(&str, String)> {
    let (mut sections, mut is_open) = (Vec::<(&str, String)>::new(), false);
    for line in details.lines() {
        let heading = line.trim_start_matches('_').trim_end_matches('_');
        if line.starts_with('_') && line.ends_with('_') && heading.starts_with(' ') {
            is_open = true;
            sections.push((heading.trim(), String::new()));
        } else if line.starts_with("===") {
            is_open = false;
        } else if let Some((_, text)) = sections.last_mut().filter(|_| is_open) {
            text.extend([
                if line.starts_with("-----") {
                    line.trim_matches(['-', ' '])
                } else {
                    line
                },
                "\n",
            ]);
        }
    }
    sections
}

/// Without what pytest puts before it, as in `ERROR at setup of test_a` and `[doctest] a.add`.
fn title_in(heading: &str) -> &str {
    let leads = [
        "ERROR collecting ",
        "ERROR at setup of ",
        "ERROR at teardown of ",
        "ERROR at call of ",
        "[doctest] ",
    ];
    leads.iter().fold(heading, |title, lead| {
        title.strip_prefix(lead).unwrap_or(title)
    })
}

fn coverage_row(row: &str) -> Option<Coverage> {
    let mut cells = row.split("  ").map(str::trim);
    let name = cells.next()?;
    let percent = cells.find_map(|it| it.strip_suffix('%')?.parse().ok())?;
    Some(Coverage {
        name: (name != "TOTAL").then(|| name.into()),
        percent,
    })
}
