//! What the default guards must leave alone, and what they must stop.

use super::{assert_blocked, assert_pass, repository};

/// One command a line; `⏎` stands for a line break within one.
fn table(text: &str) -> Vec<String> {
    text.lines()
        .map(|line| line.trim().replace('⏎', "\n"))
        .collect()
}

fn borrowed(commands: &[String]) -> Vec<&str> {
    commands.iter().map(String::as_str).collect()
}

#[test]
fn ordinary_work_passes() {
    let commands = table(include_str!("ordinary.txt"));

    assert!(commands.len() >= 100);
    assert_pass(&repository(), &borrowed(&commands));
}

#[test]
fn no_spelling_gets_through() {
    let (paths, branches) = (
        table(include_str!("protected_paths.txt")),
        table(include_str!("protected_branch.txt")),
    );
    let world = repository();

    assert!(paths.len() + branches.len() >= 60);
    assert_blocked(&world, "blocked by path-guard", &borrowed(&paths));
    assert_blocked(&world, "blocked by branch-guard", &borrowed(&branches));
}
