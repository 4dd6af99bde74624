//! The packages that a command names for download.

use wstack_api::shell::{Command, Word, options};
use wstack_toolchain::lockfile::Ecosystem;

/// Options of any of the managers whose value is the next word.
const TAKING_VALUES: &[&str] = &[
    "-r",
    "--requirement",
    "--requirements",
    "-c",
    "--constraint",
    "-i",
    "--index-url",
    "--extra-index-url",
    "--index",
    "--target",
    "--python",
    "--group",
    "--extra",
    "--optional",
    "-F",
    "--filter",
    "--features",
    "-p",
    "--package",
    "--version",
    "--vers",
    "--git",
    "--path",
    "--branch",
    "--tag",
    "--rev",
    "--root",
    "--rename",
    "--registry",
    "--prefix",
    "--workspace",
    "--manifest-path",
    "--from",
    "--with",
    "--cwd",
    "--dir",
    "-C",
];
const OTHER_SOURCES: &[&str] = &[
    "--git",
    "--registry",
    "--index",
    "--index-url",
    "--extra-index-url",
];

pub struct Package {
    pub ecosystem: Ecosystem,
    pub name: String,
    pub unpinned: bool,
    /// From an address, a git repository or another registry.
    pub foreign: bool,
    /// As with `npx`.
    pub only_runs: bool,
}

pub fn packages(command: &Command) -> Vec<Package> {
    let (mut program, mut words) = (command.program().unwrap_or_default(), command.subcommand());
    if program.starts_with("python") && words.first().is_some_and(|module| module.text == "pip") {
        (program, words) = ("pip", options::skip(&words[1..], TAKING_VALUES));
    }
    let verbs: Vec<_> = words
        .iter()
        .take(2)
        .map(|word| word.text.as_str())
        .collect();
    // How many words name the action, and whether the package is only run once.
    let (ecosystem, action, runs) = match (
        program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.'),
        &verbs[..],
    ) {
        ("npm" | "pnpm" | "yarn" | "bun", ["install" | "i" | "in" | "add", ..]) => {
            (Ecosystem::Npm, 1, false)
        }
        ("yarn", ["workspace", _]) if words.get(2).is_some_and(|verb| verb.text == "add") => {
            (Ecosystem::Npm, 3, false)
        }
        ("yarn", ["global", "add"]) => (Ecosystem::Npm, 2, false),
        ("npm" | "pnpm" | "yarn" | "bun", ["dlx" | "x" | "exec", ..]) => (Ecosystem::Npm, 1, true),
        ("npx" | "bunx" | "pnpx", _) => (Ecosystem::Npm, 0, true),
        ("pip" | "pipx" | "pipenv", ["install", ..]) | ("uv" | "poetry" | "pdm", ["add", ..]) => {
            (Ecosystem::Python, 1, false)
        }
        ("uv", ["pip" | "tool", "install"]) => (Ecosystem::Python, 2, false),
        ("uvx", _) => (Ecosystem::Python, 0, true),
        ("pipx", ["run", ..]) => (Ecosystem::Python, 1, true),
        ("uv", ["tool", "run"]) => (Ecosystem::Python, 2, true),
        ("uv", ["run", ..]) => (Ecosystem::Python, words.len(), true),
        ("cargo", ["add" | "install" | "binstall", ..]) => (Ecosystem::Cargo, 1, false),
        ("go", ["get" | "install", ..]) => (Ecosystem::Go, 1, false),
        ("go", ["run", module]) if module.contains('@') => (Ecosystem::Go, 1, true),
        _ => return Vec::new(),
    };
    let (words, all) = (&words[action..], command.arguments());
    if options::value_of(all, &["--path"]).is_some() {
        return Vec::new();
    }
    let foreign = options::value_of(all, OTHER_SOURCES)
        .or_else(|| options::value_of(all, &["-i"]).filter(|_| ecosystem == Ecosystem::Python));
    let versioned = runs || options::value_of(all, &["--version", "--vers"]).is_some();
    let mut specs = options::operands(words, TAKING_VALUES);
    specs.truncate(if runs { 1 } else { usize::MAX });
    // As in `npx -p typescript tsc` and `uv run --with httpx app.py`.
    let naming: &[&str] = if ecosystem == Ecosystem::Npm {
        &["-p", "--package"]
    } else {
        &["--with", "--from"]
    };
    let own = if action == 0 {
        command.leading_options()
    } else {
        all
    };
    let beside = options::value_of(own, naming).filter(|_| runs);
    specs.extend(&beside);
    let specs = if specs.is_empty() {
        foreign.iter().collect()
    } else {
        specs
    };
    let adjust = |it: Package| Package {
        unpinned: it.unpinned && !versioned,
        foreign: it.foreign || foreign.is_some(),
        only_runs: runs,
        ..it
    };
    specs
        .into_iter()
        .filter_map(|spec| parse(ecosystem, spec))
        .map(adjust)
        .collect()
}

/// `None` for a local path, and for a word that is not known yet.
fn parse(ecosystem: Ecosystem, spec: &Word) -> Option<Package> {
    let text = spec.text.as_str();
    let is_archive = [".whl", ".tgz", ".tar.gz"]
        .iter()
        .any(|ending| text.ends_with(ending))
        && !text.contains("://");
    if text.starts_with(['.', '/', '$', '<'])
        || text.starts_with("file:")
        || is_archive
        || text.is_empty()
    {
        return None;
    }
    // `alias@npm:real@1` installs `real`.
    let text = text.split_once("@npm:").map_or(text, |(_, real)| real);
    let end = match ecosystem {
        Ecosystem::Python => text.find(['=', '<', '>', '~', '!', '[', ';', ' ', '@']),
        _ => text.match_indices('@').map(|(at, _)| at).find(|at| *at > 0),
    };
    let (name, version) = text.split_at(end.unwrap_or(text.len()));
    let is_shorthand = ecosystem == Ecosystem::Npm && name.contains('/') && !name.starts_with('@');
    let foreign = text.contains("://") || text.contains("github:") || is_shorthand;
    let name = if name.contains("://") {
        name.into()
    } else {
        ecosystem.normalise(name)
    };
    Some(Package {
        ecosystem,
        name,
        unpinned: !version.contains(|it: char| it.is_ascii_digit()),
        foreign,
        only_runs: false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_from_an_address_is_foreign_and_a_pinned_one_has_a_number() {
        crate::mutation::each_mutant(
            &["a@npm:@é/b@^1", "É_b[c]>=1; x", "git+https://a/b@1"],
            |spec| {
                for package in Ecosystem::ALL
                    .into_iter()
                    .filter_map(|it| parse(it, &Word::literal(spec)))
                {
                    assert!(package.foreign || !package.name.contains("://"));
                    assert!(package.unpinned || spec.contains(|it: char| it.is_ascii_digit()));
                }
            },
        );
    }
}
