use super::Rust;
use super::modules::libraries;
use crate::modules::{Module, Project, Symbol, folder_of};
use crate::outline::{Declaration, Kind, Outline, Visibility};
use crate::surface::members::{Item, last_name};
use crate::surface::{Dialect, EntryPoint, Origin, Standing, Surface, is_unpublished};

const DIALECT: Dialect = Dialect {
    has_exact_types: true,
    families: &[],
    elastic_words: &["Self", "impl", "dyn"],
    converts_to_interfaces: false,
    names_are_aliases: true,
    enforces_visibility: true,
    inherits: false,
    empty_bases: &[],
    constructors: &[],
    accessors: &[],
    catch_all: None,
    fences: &["rs", "rust", "no_run", "ignore", "should_panic"],
};

impl Surface for Rust {
    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn entry_points(&self, project: &Project) -> Vec<EntryPoint> {
        let entry = |(name, path): (&String, &String)| {
            let module = project.module(path).filter(|_| !is_unpublished(path))?;
            Some(EntryPoint {
                name: name.clone(),
                package: name.clone(),
                module,
            })
        };
        let mut roots = project.layout(libraries, Clone::clone);
        // Cargo's own default, for a crate whose manifest could not be read.
        for path in project.under("").filter(|it| is_usual_root(it)) {
            if !roots.values().any(|it| **it == **path) {
                let folder = folder_of(folder_of(path));
                roots
                    .entry(if folder.is_empty() { "crate" } else { folder }.into())
                    .or_insert(path.to_string());
            }
        }
        let mut all: Vec<_> = roots.iter().filter_map(entry).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    fn hoisted(&self, entry: &Module, project: &Project) -> Vec<Symbol> {
        let is_named =
            || project.layout(libraries, |all| all.values().any(|it| **it == *entry.path));
        if entry.inner.is_some() || !is_usual_root(&entry.path) && !is_named() {
            return Vec::new();
        }
        let all = project
            .under(folder_of(&entry.path))
            .flat_map(|it| Item::all_in(it, project));
        all.filter(|it| {
            it.kind == Kind::Macro && it.visibility == Visibility::Public && !is_hidden(it)
        })
        .map(Item::symbol)
        .collect()
    }

    fn standing(&self, _: &str, origin: Origin<'_>, _: &str, _: &Outline) -> Standing {
        match origin {
            Origin::Declared(it) if it.kind == Kind::Macro => Standing::Hidden,
            Origin::Declared(it) if is_hidden(it) => {
                origin.by_visibility().min(Standing::Available)
            }
            Origin::Imported(it) if it.alias.as_deref() == Some("_") => Standing::Hidden,
            _ => origin.by_visibility(),
        }
    }

    fn promises_member(&self, member: &Declaration) -> bool {
        !is_hidden(member)
    }

    fn obliges(&self, added: &Declaration, holder: &Declaration, members: &[&Declaration]) -> bool {
        let is_open = holder.has_modifier("non_exhaustive")
            || members
                .iter()
                .any(|it| is_hidden(it) && it.kind != Kind::Method);
        let mut fields = members
            .iter()
            .filter(|it| it.kind == Kind::Field)
            .peekable();
        match added.kind {
            Kind::Variant => !is_open,
            Kind::Field => {
                !is_open
                    && fields.peek().is_some()
                    && fields.all(|it| it.visibility == Visibility::Public)
            }
            _ => !added.is_optional && !holder.bases.iter().any(|it| it.contains("Sealed")),
        }
    }

    fn other_break(&self, old: &Declaration, new: &Declaration) -> Option<&'static str> {
        let receiver = |it: &Declaration| {
            let written = it.signature.as_ref()?.receiver.as_ref()?;
            Some((
                written.contains('&'),
                written.contains('&') && written.contains("mut "),
            ))
        };
        match (receiver(old), receiver(new)) {
            (None, Some(_)) => Some("now takes `self`"),
            (Some(_), None) => Some("no longer takes `self`"),
            (Some((true, false)), Some((_, true))) => Some("now takes `&mut self`"),
            (Some((true, _)), Some((false, _))) => Some("now takes `self` by value"),
            _ if new.has_modifier("unsafe") && !old.has_modifier("unsafe") => {
                Some("is now `unsafe`")
            }
            _ if old.has_modifier("const") && !new.has_modifier("const") => {
                Some("is no longer `const`")
            }
            _ => None,
        }
    }

    fn derived(&self, of: &Declaration) -> Vec<String> {
        let lists = of
            .modifiers
            .iter()
            .filter_map(|it| it.split_once("derive(")?.1.split(')').next());
        let names = lists
            .flat_map(|it| it.split(','))
            .map(|it| last_name(it.trim()))
            .filter(|it| !it.is_empty());
        // The usual derive of `Error` writes these as well.
        names
            .flat_map(|it| {
                if it == "Error" {
                    vec![it, "Display", "From"]
                } else {
                    vec![it]
                }
            })
            .map(String::from)
            .collect()
    }

    /// Without lifetimes, and with nothing for `()`.
    fn usual_spelling<'t>(&self, tokens: Vec<&'t str>) -> Vec<&'t str> {
        let (mut kept, mut rest) = (Vec::new(), &tokens[..]);
        loop {
            rest = match rest {
                [] | ["(", ")"] if kept.is_empty() => return kept,
                [] => return kept,
                ["+", "'", _, rest @ ..]
                | ["'", _, ",", rest @ ..]
                | ["'", _, rest @ ..]
                | ["pub", rest @ ..] => rest,
                [">", rest @ ..] if kept.pop_if(|it| *it == "<").is_some() => rest,
                [token, rest @ ..] => {
                    kept.push(*token);
                    rest
                }
            };
        }
    }

    fn coerces(&self, old: &[&str], new: &[&str]) -> bool {
        match (old, new) {
            (["&", "mut", old @ ..], ["&", "mut", new @ ..])
            | (["&", "mut", old @ ..] | ["&", old @ ..], ["&", new @ ..]) => match (old, new) {
                (["Vec", "<", old @ .., ">"], ["[", new @ .., "]"])
                | (["Box" | "Rc" | "Arc", "<", old @ .., ">"], new) => old == new,
                (["String"], ["str"]) | (["PathBuf"], ["Path"]) | (["OsString"], ["OsStr"]) => true,
                _ => old == new,
            },
            _ => false,
        }
    }
}

fn is_usual_root(path: &str) -> bool {
    path == "src/lib.rs" || path.ends_with("/src/lib.rs")
}

fn is_hidden(declaration: &Declaration) -> bool {
    declaration.modifiers.iter().any(|it| it == "doc(hidden)")
}
