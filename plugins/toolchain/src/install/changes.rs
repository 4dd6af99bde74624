//! What package managers say that they added, removed and replaced.

use std::collections::HashSet;

use regex::Regex;

use crate::manager::Manager;

/// Returns each change once, as a line such as `+ name 1.0`, `- name 1.0` or `~ name 1.0 -> 2.0`.
pub fn read(manager: Manager, printed: &str) -> Vec<String> {
    let pattern = Regex::new(pattern_for(manager)).expect("a valid pattern");
    let mut seen = HashSet::new();
    printed
        .lines()
        .flat_map(split_list)
        .filter_map(|line| describe(&pattern, &line))
        .filter(|change| seen.insert(change.clone()))
        .collect()
}

fn describe(pattern: &Regex, line: &str) -> Option<String> {
    let found = pattern.captures(line)?;
    let package = format!("{} {}", &found["name"], &found["version"]);
    if let Some(next) = found.name("next") {
        return Some(format!("~ {package} -> {}", next.as_str()));
    }
    match found.name("verb").map(|verb| verb.as_str()) {
        Some("-" | "remove" | "removed" | "Removing") => Some(format!("- {package}")),
        _ => Some(format!("+ {package}")),
    }
}

/// Returns the pattern for a line that reports one change.
fn pattern_for(manager: Manager) -> &'static str {
    match manager {
        Manager::Npm => {
            r"^(?<verb>add|remove|change) (?<name>\S+) (?<version>\S+)(?: => (?<next>\S+))?"
        }
        Manager::Pnpm => r"^(?<verb>[+-]) (?<name>\S+) (?<version>\S+)",
        Manager::Yarn => r#"^(?:[├└]─ |success Installed ")(?<name>\S+)@(?<version>[^\s"]+)"#,
        Manager::YarnBerry => r"^(?<verb>[+-]) (?<name>\S+)@(?:npm:)?(?<version>\S+)",
        Manager::Bun => r"^(?<verb>[+-]|installed)? (?<name>\S+)@(?<version>\S+)",
        Manager::Pip => r"^(?<verb>[+-]) (?<name>\S+)-(?<version>[^\s-]+)$",
        Manager::Uv | Manager::UvPip => {
            r"^ (?<verb>[+-]) (?<name>[^\s=]+)(?:==| @ )(?<version>\S+)"
        }
        Manager::Poetry => {
            r"^  [-•] (?<verb>\w+) (?<name>\S+) \((?<version>[^\s)]+)(?: -> (?<next>[^\s)]+))?\)$"
        }
        Manager::Cargo => concat!(
            r"^ +(?<verb>Adding|Removing|Updating|Downloaded|Installing) (?<name>\S+) v(?<version>\d\S*)",
            r"(?: -> v(?<next>\S+))?",
        ),
        Manager::Go => concat!(
            r"^go: (?<verb>added|removed|upgraded|downgraded|downloading) (?<name>\S+) (?<version>\S+)",
            r"(?: => (?<next>\S+))?",
        ),
    }
}

/// Makes a line for each package of a list. pip and newer yarns name several on one line.
fn split_list(line: &str) -> Vec<String> {
    let lists = [
        ("Successfully installed ", "+"),
        ("Would install ", "+"),
        ("Successfully uninstalled ", "-"),
        ("YN0085: │ + ", "+"),
        ("YN0085: │ - ", "-"),
    ];
    for (start, sign) in lists {
        if let Some((_, list)) = line.split_once(start) {
            let packages = list.split([' ', ',']);
            return packages
                .map(|package| format!("{sign} {package}"))
                .collect();
        }
    }
    vec![line.into()]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{generators, mutant};

    #[test]
    fn managers_that_the_end_to_end_tests_lack_are_understood() {
        let bun =
            "bun add v1.3.11\n\n @s/b@4.0.0\ninstalled a@2.0.0\n\n2 packages installed [3.00ms]";
        assert_eq!(read(Manager::Bun, bun), ["+ @s/b 4.0.0", "+ a 2.0.0"]);
        let berry =
            "➤ YN0085: │ + a@npm:3.0.1, @s/b@npm:6.0.0, and 2 more.\n➤ YN0085: │ - a@npm:2.0.0";
        assert_eq!(
            read(Manager::YarnBerry, berry),
            ["+ a 3.0.1", "+ @s/b 6.0.0", "- a 2.0.0"]
        );
        let poetry =
            "  - Installing a (1.0)\n  - Updating b (1 -> 2)\n  - Installing c (1): Skipped";
        assert_eq!(read(Manager::Poetry, poetry), ["+ a 1.0", "~ b 1 -> 2"]);
    }

    #[test]
    fn damaged_output_that_comes_twice_names_each_change_once() {
        for (manager, sample) in [
            (Manager::Npm, "add é 1.0\nchange b 1 => 2"),
            (Manager::Pip, "Successfully installed é-1.0 b-c-2"),
            (Manager::Cargo, "  Adding é v1.0\n  Updating b v1 -> v2"),
        ] {
            // Each reading compiles a pattern, so it gets many lines.
            for mut random in generators(5) {
                let damaged =
                    Vec::from_iter((0..50).map(|_| mutant(&[sample], &mut random))).join("\n");
                let changes = read(manager, &format!("{sample}\n{damaged}"));
                assert_eq!(changes[0], "+ é 1.0");
                assert_eq!(
                    read(manager, &format!("{sample}\n{damaged}\n{damaged}")),
                    changes
                );
            }
        }
    }
}
