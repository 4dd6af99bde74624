//! `go.mod`, which since Go 1.17 lists every module that a build uses.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Lockfile, Origin, Package};

/// The minor version of Go from which `go.mod` is complete.
const FIRST_COMPLETE_VERSION: u32 = 17;

/// One line of a `go.mod`.
struct Directive<'a> {
    /// The words, with the verb of its block first.
    words: Vec<&'a str>,
    is_indirect: bool,
}

/// Reads a `go.mod`, with its replacements applied.
pub fn read(text: &str) -> Result<Lockfile, String> {
    let directives = directives(text)?;
    let mut packages = Vec::new();
    let mut positions = HashMap::<_, Vec<_>>::new();
    for directive in &directives {
        if let ["require", name, version] = directive.words[..] {
            positions.entry(name).or_default().push(packages.len());
            packages.push(Package {
                is_direct: !directive.is_indirect,
                ..Package::new(name, version, Origin::Fetched)
            });
        }
    }
    for Directive { words, .. } in &directives {
        if words[0] == "replace"
            && let Some(arrow) = words.iter().position(|word| *word == "=>")
        {
            for &at in positions.get(words[1]).into_iter().flatten() {
                replace(&mut packages[at], &words[1..arrow], &words[arrow + 1..]);
            }
        }
    }
    Ok(Lockfile { packages })
}

/// Applies `replace OLD => NEW` to a package, if `old` is its name or its name and version.
fn replace(package: &mut Package, old: &[&str], new: &[&str]) {
    if ![&*package.name, &*package.version].starts_with(old) {
        return;
    }
    match *new {
        [folder] => package.origin = Origin::Local(Some(folder.into())),
        [name, version] => {
            package.name = name.into();
            package.version = version.into();
        }
        _ => {}
    }
}

/// Returns a `go.mod` that lists every module. One from before Go 1.17 gains those that only
/// `go.sum` names, whose text `checksums` gives.
pub fn with_checksums(manifest: &str, checksums: impl FnOnce() -> String) -> String {
    let mut whole = manifest.to_owned();
    let directives = directives(manifest).unwrap_or_default();
    let version = directives.iter().find_map(minor_go_version);
    if version.is_none_or(|minor| minor >= FIRST_COMPLETE_VERSION) {
        return whole;
    }
    let checksums = checksums();
    let mut named = HashSet::<&str>::new();
    for directive in &directives {
        named.extend(&directive.words);
    }
    // The newest version comes last. One with only its `go.mod` summed is not built.
    for line in checksums.lines().rev() {
        if !line.contains("/go.mod ")
            && let [name, version, _] = Vec::from_iter(line.split_whitespace())[..]
            && named.insert(name)
        {
            whole += &format!("\nrequire {name} {version} // indirect");
        }
    }
    whole
}

fn minor_go_version(directive: &Directive<'_>) -> Option<u32> {
    let ["go", version, ..] = directive.words[..] else {
        return None;
    };
    version.split('.').nth(1)?.parse().ok()
}

impl Lockfile {
    /// Fills in which module needs which. That is only in the modules' own `go.mod` files, in the
    /// module cache.
    pub fn link_go_modules(&mut self, module_cache: &Path) {
        for at in 0..self.packages.len() {
            let Package { name, version, .. } = &self.packages[at];
            let file =
                module_cache.join(escaped(&format!("cache/download/{name}/@v/{version}.mod")));
            let own = read(&wstack_text::read(file).unwrap_or_default()).unwrap_or_default();
            let position = |needed: &Package| {
                self.packages
                    .iter()
                    .position(|package| package.name == needed.name)
            };
            self.packages[at].needs = own.packages.iter().filter_map(position).collect();
        }
    }
}

/// Returns a path as the module cache spells it, for file systems that ignore case.
pub fn escaped(path: &str) -> String {
    let mut escaped = String::new();
    for letter in path.chars() {
        if letter.is_ascii_uppercase() {
            escaped.push('!');
        }
        escaped.push(letter.to_ascii_lowercase());
    }
    escaped
}

fn directives(text: &str) -> Result<Vec<Directive<'_>>, String> {
    let mut found = Vec::new();
    let mut block = None;
    for (number, line) in (1..).zip(text.lines()) {
        let (code, comment) = line.split_once("//").unwrap_or((line, ""));
        let mut words = Vec::from_iter(
            code.split_whitespace()
                .map(|word| word.trim_matches(['"', '`'])),
        );
        match words[..] {
            [] | [_, "()"] | [_, "(", ")"] => {}
            [verb, "("] => block = Some(verb),
            [verb] if verb.ends_with('(') => block = verb.strip_suffix('('),
            [")"] => block = None,
            _ => {
                words.splice(..0, block);
                if words[0] == "require" && words.len() != 3 {
                    return Err(format!("line {number} is not a module and a version"));
                }
                let is_indirect = comment.trim_start().starts_with("indirect");
                found.push(Directive { words, is_indirect });
            }
        }
    }
    match block {
        Some(verb) => Err(format!("its `{verb}` block is not closed")),
        None => Ok(found),
    }
}
