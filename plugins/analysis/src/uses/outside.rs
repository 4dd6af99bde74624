//! Where a file uses a package from outside the project.

use super::names::{Id, Names, Role, Space};
use crate::Source;

pub struct OutsideUse {
    /// Counts from 1.
    pub line: u32,
    /// From the package down, such as `Router`, `new`.
    pub path: Vec<String>,
    /// False for a member of a value whose type is not known, or a key. Its path is that one name.
    pub is_certain: bool,
}

/// Nothing unless the file imports the package. `within` gives what is left of a module's path
/// inside it.
pub fn outside_uses(source: &Source, within: impl Fn(&str) -> Option<&str>) -> Vec<OutsideUse> {
    let names = Names::in_full(source);
    let breaks = Vec::from_iter(source.text.match_indices('\n').map(|(at, _)| at as u32));
    // A mention refers only to earlier ones, except through an import further down.
    let mut paths: Vec<Option<Vec<&str>>> = vec![None; names.mentions.len()];
    for _ in 0..2 {
        for (id, mention) in names.numbered() {
            let word = names.word(mention);
            paths[id as usize] = match (mention.role, imported(&names, id)) {
                (Role::Module, _) => within(word)
                    .map(|it| it.split(['/', '.']).filter(|it| !it.is_empty()).collect()),
                (Role::Name, Bound::Import(source)) => paths[source as usize].clone(),
                (Role::Name, Bound::Nothing) if mention.space.meets(Space::LIBRARY) => {
                    within(word).map(|_| Vec::new())
                }
                (role, _) => role
                    .base()
                    .and_then(|it| Some([paths[it as usize].as_deref()?, &[word]].concat())),
            };
        }
    }
    if paths.iter().all(Option::is_none) {
        return Vec::new();
    }
    let uses = names.numbered().filter_map(|(id, mention)| {
        let (path, is_certain) = match (&paths[id as usize], mention.role) {
            (_, Role::Module) => return None,
            // A default export is mostly the package itself.
            (Some(path), _) => (
                path.iter()
                    .skip_while(|it| **it == "default")
                    .map(|it| (*it).to_owned())
                    .collect(),
                true,
            ),
            (None, Role::Member(_) | Role::Key | Role::Keyword(_)) if !is_anothers(&names, id) => {
                (vec![names.word(mention).to_owned()], false)
            }
            _ => return None,
        };
        Some(OutsideUse {
            line: breaks.partition_point(|it| *it < mention.start) as u32 + 1,
            path,
            is_certain,
        })
    });
    uses.collect()
}

enum Bound {
    Import(Id),
    Local,
    Nothing,
}

fn imported(names: &Names, id: Id) -> Bound {
    let mention = &names.mentions[id as usize];
    if mention.role != Role::Name {
        return Bound::Local;
    }
    let bound = |(scope, _)| names.bound(scope, names.word(mention), mention.start, mention.space);
    let Some(bindings) = names
        .seen_from(mention.scope)
        .map(bound)
        .find(|it| !it.is_empty())
    else {
        return Bound::Nothing;
    };
    match bindings.iter().find_map(|it| it.value.imported()) {
        // The first name in `use log::log` is not the one that it binds.
        Some(source) if lineage(names, source).any(|it| it == id) => Bound::Nothing,
        Some(source) => Bound::Import(source),
        None => Bound::Local,
    }
}

/// Whether it is reached from another module, or from a name of the language's own.
fn is_anothers(names: &Names, id: Id) -> bool {
    let first = lineage(names, id).last().unwrap_or(id);
    names.mentions[first as usize].role == Role::Module
        || !matches!(imported(names, first), Bound::Local)
}

fn lineage(names: &Names, id: Id) -> impl Iterator<Item = Id> {
    std::iter::successors(Some(id), |it| names.mentions[*it as usize].role.base())
}
