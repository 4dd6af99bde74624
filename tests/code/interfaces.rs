//! The guards of a package's public surface, of its documentation and of its interfaces.

mod api_gate;
mod contract_guard;
mod doc_sync;

use super::*;

/// A file, a text in it, what replaces that text, and a part of the note. An empty part asks for
/// silence.
type Case<'a> = (&'a str, &'a str, &'a str, &'a str);

/// Each edit starts from the same project.
#[track_caller]
fn check(world: &World, cases: &[Case<'_>]) {
    let mut wrong = Vec::new();
    for (path, old, new, expected) in cases {
        let original = world.read(path);
        let note = replace(world, path, old, new);
        if note.is_empty() != expected.is_empty() || !note.contains(expected) {
            wrong.push(format!(
                "{path}: {old:?} to {new:?}\n  expected: {expected}\n  got: {note}"
            ));
        }
        world.write(path, original);
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[track_caller]
fn replace(world: &World, path: &str, old: &str, new: &str) -> String {
    let text = world.read(path);
    assert_has(&text, old);
    note_after(world, path, &text.replacen(old, new, 1))
}
