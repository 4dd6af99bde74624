//! Parses JUnit XML, which most runners can write.

use roxmltree::Node;

use crate::report_file::xml;
use crate::test_report::entry::Entry;

/// Reads one entry from each test case, or says what is wrong with the text.
pub(super) fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let document = xml(text)?;
    let root = document.root_element().tag_name().name();
    if !root.starts_with("testsuite") {
        return Err("it is not JUnit XML".into());
    }
    let cases = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"));
    Ok(cases.map(parse_case).collect())
}

fn parse_case(case: Node<'_, '_>) -> Entry {
    let child = |names: &[&str]| {
        let mut children = case.children();
        children.find(|child| names.contains(&child.tag_name().name()))
    };
    let name = case.attribute("name").unwrap_or_default();
    if let Some(failure) = child(&["failure", "error"]) {
        let reason = failure
            .attribute("message")
            .or(failure.text())
            .unwrap_or_default();
        // A module that pytest cannot import is a case without a class.
        if case.attribute("classname") == Some("") {
            return Entry::broken(name, reason, reason);
        }
        return Entry::failed(&suite_of(case), name, reason, reason);
    }
    if child(&["skipped"]).is_some() {
        return Entry::Skipped(1);
    }
    let on_retry = child(&["flakyFailure", "flakyError"]).is_some();
    Entry::passed(&suite_of(case), name, on_retry)
}

/// Joins the names of a case's suite and class. Node gives every case the same class, and pytest
/// gives every suite the same name.
fn suite_of(case: Node<'_, '_>) -> String {
    let suite = case
        .parent()
        .filter(|parent| parent.has_tag_name("testsuite"))
        .and_then(|parent| parent.attribute("name"));
    let mut names: Vec<_> = [suite, case.attribute("classname")]
        .into_iter()
        .flatten()
        .filter(|name| !name.is_empty())
        .collect();
    names.dedup();
    names.join(" > ")
}
