//! What a plugin's name can be linked to. Only what exists will do.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use wstack_analysis::modules::{folder_of, joined};
use wstack_analysis::{Index, language_of};
use wstack_api::{Context, ProjectPath, Result};

use super::references::Document;

/// What would end a link, or a cell of a table.
const BREAKING: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'(')
    .add(b')')
    .add(b'<')
    .add(b'>')
    .add(b'|');
const IN_PATHS: &AsciiSet = &BREAKING.add(b'#').add(b'?').add(b'%');
const TEST_FOLDERS: [&str; 5] = ["test", "tests", "__tests__", "fixtures", "testdata"];

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Page,
    SourceFile,
    Folder,
}

/// By name, as links from `from`.
pub async fn find(
    document: &Document<'_>,
    from: &ProjectPath,
    index: &Arc<Index>,
    cx: &Context,
) -> Result<BTreeMap<&'static str, String>> {
    let (mut targets, mut unlinked, from) = (BTreeMap::new(), BTreeSet::new(), from.relative());
    for name in BTreeSet::from_iter(document.references.iter().map(|it| it.name)) {
        match document
            .links
            .get(name)
            .filter(|link| leads_somewhere(link, from, cx))
        {
            Some(link) => _ = targets.insert(name, utf8_percent_encode(link, BREAKING).to_string()),
            None => _ = unlinked.insert(name),
        }
    }
    if unlinked.is_empty() {
        return Ok(targets);
    }
    let wanted = unlinked.clone();
    let paths = index
        .paths(cx, move |path| {
            wanted.iter().any(|name| home(name, path).is_some())
        })
        .await?;
    for name in unlinked {
        // A plugin's own page needs no link to itself or to its source.
        if home(name, from).is_some_and(|(kind, _)| kind == Kind::Page) {
            continue;
        }
        let homes = paths.iter().filter_map(|path| home(name, path));
        let best = homes.min_by_key(|(kind, path)| (*kind, path.matches('/').count()));
        targets.extend(best.map(|(_, path)| (name, link(from, path))));
    }
    Ok(targets)
}

fn leads_somewhere(link: &str, from: &str, cx: &Context) -> bool {
    let file =
        percent_decode_str(link.split(['#', '?']).next().unwrap_or_default()).decode_utf8_lossy();
    let folder = if file.starts_with('/') {
        ""
    } else {
        folder_of(from)
    };
    let exists = |path: String| cx.workspace().root.join(path).exists();
    link.contains("://") || !link.is_empty() && joined(folder, &file).is_some_and(exists)
}

/// The file itself, or the folder around it, if that is named after the plugin.
fn home<'a>(name: &str, path: &'a str) -> Option<(Kind, &'a str)> {
    let is_named =
        |it: &str| it.len() == name.len() && it.replace('_', "-").eq_ignore_ascii_case(name);
    let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, ending) = file.rsplit_once('.')?;
    let is_in_folder = folder.rsplit('/').next().is_some_and(is_named);
    let kind = match ending {
        "md" | "mdx" if is_named(stem) => Kind::Page,
        "md" | "mdx" if is_in_folder && stem.eq_ignore_ascii_case("readme") => Kind::Page,
        _ if is_named(stem) && language_of(path).is_some() => Kind::SourceFile,
        _ if is_in_folder => Kind::Folder,
        _ => return None,
    };
    let is_test = folder.split('/').any(|it| TEST_FOLDERS.contains(&it));
    (!is_test).then_some((kind, if kind == Kind::Folder { folder } else { path }))
}

/// Both are from the project's root.
fn link(from: &str, to: &str) -> String {
    let start = Vec::from_iter(folder_of(from).split('/').filter(|it| !it.is_empty()));
    let shared = start
        .iter()
        .zip(to.split('/'))
        .take_while(|(a, b)| *a == b)
        .count();
    let up = if shared == start.len() {
        "./".into()
    } else {
        "../".repeat(start.len() - shared)
    };
    let down = Vec::from_iter(to.split('/').skip(shared)).join("/");
    format!("{up}{}", utf8_percent_encode(&down, IN_PATHS))
}
