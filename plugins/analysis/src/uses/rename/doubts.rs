use std::collections::HashSet;

use super::{Occurrence, is_member};
use crate::language_of;
use crate::modules::{Module, Project, Symbol, Target};
use crate::outline::Kind;
use crate::uses::resolver::Doubt;
use crate::uses::{Role, Value};

/// Those of the mentions that are left alone which may be of this declaration, each with the
/// reason.
pub fn doubtful<'o, 'a>(
    declaration: &Occurrence<'_>,
    others: &[&'o Occurrence<'a>],
    project: &Project,
) -> Vec<(&'o Occurrence<'a>, &'static str)> {
    let (path, value) = (&declaration.file.text.path, declaration.meaning.value);
    let (name, language) = (
        declaration.file.names.word(&declaration.mention),
        language_of(path),
    );
    let is_dynamic = language.is_some_and(|it| it.are_modules_values());
    let is_member = value == Some(Value::Property)
        || declaration
            .declares
            .as_ref()
            .is_some_and(|it| is_member(it, project));
    let is_local = value.is_some() && declaration.meaning.scope != Some(0) && !is_member;
    // A type that is embedded in another lends its name to a field.
    let mut declarations = project.outlines.iter().flat_map(|(_, it)| &it.declarations);
    let is_embedded = declarations.any(|it| {
        it.kind == Kind::Class
            && it
                .bases
                .iter()
                .any(|it| it.rsplit('.').next() == Some(name))
    });
    let is_offered =
        is_dynamic && !is_local && !project.member(&Module::file(path), name).is_empty();
    let parameters = others
        .iter()
        .filter(|it| matches!(it.meaning.value, Some(Value::Keyword(_))));
    let taking_it: HashSet<_> = parameters
        .filter_map(|it| Some(it.function.as_ref()?.1))
        .collect();
    let stem = |path: &'_ str| path.split('.').next().map(String::from);
    // A class can be called under any name.
    let mut callees = declaration.function.iter().flat_map(|it| it.0.symbols());
    let is_constructor = callees.any(|it| {
        project
            .declaration(&it)
            .is_some_and(|it| it.kind == Kind::Class)
    });
    let why = |it: &Occurrence<'_>| match (it.mention.role, it.meaning.doubt) {
        (Role::Keyword(_), Some(_)) => {
            let callee = it.function.as_ref();
            let is_ours = callee.map(|it| it.1) == declaration.function.as_ref().map(|it| it.1);
            let is_other = callee.is_some_and(|(meaning, name)| {
                let is_other_method = meaning.doubt == Some(Doubt::Untyped) && !is_constructor;
                (is_other_method || meaning.targets.contains(&Target::Outside)) && !is_ours
                    || taking_it.contains(name) && (meaning.is_found() || !is_ours)
            });
            (declaration.function.is_some() && !is_other)
                .then_some("it may be passed on to this parameter")
        }
        (Role::Text | Role::Entry(_), Some(_)) if !is_local || it.file.text.path == *path => {
            Some(if it.mention.role == Role::Text {
                "it may be looked up by this name"
            } else {
                "the key may be a field or a value"
            })
        }
        _ if is_local => None,
        (_, Some(Doubt::Lost)) => Some("where it comes from could not be found"),
        (Role::Member(_), Some(_)) if is_member || is_offered || is_embedded && !is_dynamic => {
            Some("the type before it is not known")
        }
        (Role::Key, Some(_)) if is_member => Some("the type that it belongs to is not known"),
        _ => match it
            .declares
            .as_ref()
            .and_then(|symbol| Some((symbol, project.declaration(symbol)?)))
        {
            Some((symbol, own)) if is_member && own.kind == Kind::Method && !is_dynamic => {
                let holder = own.parent.and_then(|at| {
                    project.declaration(&Symbol {
                        at,
                        ..symbol.clone()
                    })
                });
                holder
                    .is_some_and(|it| it.kind == Kind::Interface)
                    .then_some("an interface has a method of that name")
            }
            Some((symbol, _)) if symbol.path != *path && stem(&symbol.path) == stem(path) => {
                Some("the file may describe the same module")
            }
            _ => None,
        },
    };
    others
        .iter()
        .filter_map(|it| Some((*it, why(it)?)))
        .collect()
}
