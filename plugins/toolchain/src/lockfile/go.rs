//! `go.mod`, which since Go 1.17 lists every module that a build uses.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::{Lockfile, Origin, Package};

pub fn read(text: &str) -> Result<Lockfile, String> {
    let (mut packages, directives) = (Vec::<Package>::new(), directives(text)?);
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (words, is_indirect) in &directives {
        if let ["require", name, version] = words[..] {
            positions.entry(name).or_default().push(packages.len());
            packages.push(Package {
                is_direct: !is_indirect,
                ..Package::new(name, version, Origin::Fetched)
            });
        }
    }
    for (words, _) in directives.iter().filter(|(words, _)| words[0] == "replace") {
        let Some(arrow) = words.iter().position(|it| *it == "=>") else {
            continue;
        };
        for &at in positions.get(words[1]).into_iter().flatten() {
            let package = &mut packages[at];
            match words[arrow + 1..] {
                _ if ![&*package.name, &*package.version].starts_with(&words[1..arrow]) => {}
                [folder] => package.origin = Origin::Local(Some(folder.into())),
                [name, version] => (package.name, package.version) = (name.into(), version.into()),
                _ => {}
            }
        }
    }
    Ok(Lockfile { packages })
}

/// A `go.mod` from before Go 1.17, with the modules that only `go.sum` names.
pub fn with_checksums(manifest: &str, checksums: impl FnOnce() -> String) -> String {
    let (mut whole, directives) = (
        manifest.to_owned(),
        directives(manifest).unwrap_or_default(),
    );
    let minor = |words: &[&str]| {
        words
            .get(1)
            .filter(|_| words[0] == "go")?
            .split('.')
            .nth(1)?
            .parse()
            .ok()
    };
    if directives
        .iter()
        .find_map(|(words, _)| minor(words))
        .is_some_and(|minor: u32| minor < 17)
    {
        let checksums = checksums();
        let mut named =
            HashSet::<_>::from_iter(directives.iter().flat_map(|(words, _)| words.clone()));
        // The newest version comes last. One with only its `go.mod` summed is not built.
        for line in checksums
            .lines()
            .rev()
            .filter(|it| !it.contains("/go.mod "))
        {
            if let [name, version, _] = Vec::from_iter(line.split_whitespace())[..]
                && named.insert(name)
            {
                whole += &format!("\nrequire {name} {version} // indirect");
            }
        }
    }
    whole
}

impl Lockfile {
    /// Which module needs which is only in the modules' own `go.mod` files.
    pub fn link_go_modules(&mut self, module_cache: &Path) {
        for at in 0..self.packages.len() {
            let Package { name, version, .. } = &self.packages[at];
            let file =
                module_cache.join(escaped(&format!("cache/download/{name}/@v/{version}.mod")));
            let own = read(&wstack_text::read(file).unwrap_or_default()).unwrap_or_default();
            let position =
                |needed: &Package| self.packages.iter().position(|it| it.name == needed.name);
            self.packages[at].needs = own.packages.iter().filter_map(position).collect();
        }
    }
}

/// As the module cache spells it, for file systems that ignore case.
pub fn escaped(path: &str) -> String {
    let escape = |it: char| {
        it.is_ascii_uppercase()
            .then_some('!')
            .into_iter()
            .chain([it.to_ascii_lowercase()])
    };
    path.chars().flat_map(escape).collect()
}

/// The words of each, with its block's verb first, and whether it is marked as indirect.
fn directives(text: &str) -> Result<Vec<(Vec<&str>, bool)>, String> {
    let (mut found, mut block) = (Vec::new(), None);
    for (number, line) in (1..).zip(text.lines()) {
        let (code, comment) = line.split_once("//").unwrap_or((line, ""));
        let mut words = Vec::from_iter(
            code.split_whitespace()
                .map(|it| it.trim_matches(['"', '`'])),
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
                found.push((words, comment.trim_start().starts_with("indirect")));
            }
        }
    }
    block.map_or(Ok(found), |verb| {
        Err(format!("its `{verb}` block is not closed"))
    })
}
