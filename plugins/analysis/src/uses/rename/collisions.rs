//! Whether every name would still mean what it means now.

use wstack_api::{Error, Result};

use super::subject::Subject;
use super::{Occurrence, Parsed, Rename, is_member};
use crate::modules::Target;
use crate::uses::names::*;
use crate::uses::resolver::{Meaning, Resolver};

pub fn check(
    rename: &Rename,
    subject: &Subject,
    declaration: &Occurrence<'_>,
    renamed: &[&Occurrence<'_>],
    files: &[Parsed],
    resolver: &mut Resolver<'_>,
) -> Result<()> {
    let Rename { old, new, .. } = rename;
    let home = &declaration.file.text.path;
    for parsed @ Parsed { text, names, .. } in files {
        let Some(mut file) = resolver.file(&text.path, names) else {
            continue;
        };
        let refuse = |start: u32, problem: &str| {
            let place = format!("{}:{}", text.path, parsed.line(start));
            Err(Error::invalid(format!(
                "`{old}` cannot become `{new}`: at {place}, {problem}"
            ))
            .hint("choose another `newName`"))
        };
        for it in renamed.iter().filter(|it| std::ptr::eq(it.file, parsed)) {
            let Mention {
                start,
                role,
                form,
                scope,
                space,
                ..
            } = it.mention;
            let other = file.if_spelled(it.id, new);
            let is_taken = match role {
                Role::Name | Role::Declares(_) => {
                    other.scope.is_some() && other.scope >= it.meaning.scope
                }
                _ => {
                    other.origin.is_some() || other.targets.iter().any(|it| *it != Target::Outside)
                }
            };
            // An import binds the name in its scope, and a later declaration there collides as
            // well.
            let binds = matches!(role, Role::Declares(_))
                || names
                    .bindings
                    .iter()
                    .any(|own| own.value == Value::Same(it.id));
            let member = it
                .declares
                .as_ref()
                .filter(|it| is_member(it, file.resolver.project));
            if is_taken
                || binds && !names.bound(scope, new, u32::MAX, space).is_empty()
                || member.is_some_and(|it| !file.resolver.fellow_members(it, new).is_empty())
            {
                return refuse(start, &format!("that collides with another `{new}`"));
            }
            if form == Form::Tag && new.starts_with(char::is_lowercase) {
                return refuse(
                    start,
                    "a tag with a small first letter would be a built-in element",
                );
            }
            let is_imported_by_name = names.bindings.iter().any(|own| {
                own.value.imported().is_some() && *names.words[own.word as usize] == **old
            });
            let depends_on_spelling =
                !is_imported_by_name && (role == Role::Name || !file.language.are_modules_values());
            if depends_on_spelling
                && file
                    .language
                    .hides(new, home, &text.path, file.resolver.project)
                && !file
                    .language
                    .hides(old, home, &text.path, file.resolver.project)
            {
                return refuse(
                    start,
                    "a name that is spelled so would no longer be visible",
                );
            }
        }
        let is_hidden_by =
            |own: &Meaning, ours: &Meaning| subject.is(ours) && ours.scope >= own.scope;
        for (id, mention) in names.numbered().filter(|(_, it)| names.word(it) == new) {
            let is_hidden = match mention.role {
                Role::Name => is_hidden_by(&file.meaning(id), &file.if_spelled(id, old)),
                // Such as a field that is only ever assigned.
                Role::Member(Some(_)) => subject.is(&file.if_spelled(id, old)),
                _ => false,
            };
            if is_hidden {
                return refuse(
                    mention.start,
                    &format!("that collides with the `{new}` which is used there"),
                );
            }
        }
    }
    Ok(())
}
