use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_analysis::outline::{self, Outline};
use wstack_analysis::{Facet, Input, Source, Text, authoring, language_of, off_thread};
use wstack_api::{Context, Error, Output, Plan, ProjectPath, Result, Snapshot, Tool, with_slashes};
use wstack_toolchain::Language;

use super::Project;
use super::scope::{self, Scope};
use crate::input::List;
use crate::text::counted;

use crate::walk::{self, Listing};

const MAX_LISTED: usize = 200;
/// Larger source files are generated or minified.
const MAX_SOURCE_BYTES: u64 = 2 << 20;

/// Lists the exported functions, classes and types that lack a doc comment or docstring, in
/// JavaScript, TypeScript, Python, Rust and Go. It changes nothing.
#[derive(Deserialize, JsonSchema)]
pub struct Document {
    /// `file` is the comment that heads a module. `class` includes structs, and `function` methods.
    /// `all` by default.
    target: Option<Kind>,
    /// A file or directory; `cwd` by default. Tests and generated files count only if they are
    /// named.
    path: Option<String>,
    /// More files, directories or globs.
    files: Option<List>,
    /// The form of JavaScript and TypeScript comments; `jsdoc` by default. With `block`, any
    /// `/* */` counts.
    style: Option<Style>,
    /// Where to look for `path` and `files`.
    cwd: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    File,
    Function,
    Class,
    Type,
    All,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Style {
    #[default]
    Jsdoc,
    Tsdoc,
    Block,
}

/// Something that a file offers to others.
struct Item {
    line: u32,
    kind: Kind,
    /// Such as `type Point`.
    title: String,
    is_documented: bool,
}

impl Item {
    fn of_file(is_documented: bool) -> Self {
        Self {
            line: 1,
            kind: Kind::File,
            title: "the file".into(),
            is_documented,
        }
    }
}

impl Tool<Document> for Project {
    const NAME: &str = "document";
    const TAGS: &[&str] = &["documentation", "comments", "undocumented"];

    async fn prepare(&self, input: Document, cx: &Context) -> Result<Plan<'_>> {
        super::off_thread(plan, input, cx).await
    }
}

fn plan(
    Document {
        target,
        path,
        files,
        style,
        cwd,
    }: Document,
    cx: &Context,
) -> Result<Plan<'static>> {
    let mut scope = Scope::new(cwd.as_deref(), files, cx)?;
    path.iter().try_for_each(|path| scope.add("path", path))?;
    if scope.named.is_empty() {
        scope.named.push(scope.directory.clone());
    }
    let (plan, named, target) = (scope.plan(false), scope.named, target.unwrap_or(Kind::All));
    Ok(plan.then(move |cx| off_thread(move || survey(&sources(&named, &cx)?, target, style, &cx))))
}

/// Each file, and whether it was named.
fn sources(named: &[ProjectPath], cx: &Context) -> Result<BTreeMap<PathBuf, (Language, bool)>> {
    let mut files = BTreeMap::new();
    for path in named {
        let is_named = path.absolute().is_file();
        for file in scope::own_files(path, cx)? {
            let is_wanted =
                is_named || !is_test(file.strip_prefix(path.absolute()).unwrap_or(&file));
            if let Some(language) = Language::of(&file).filter(|_| is_wanted) {
                files.entry(file).or_insert((language, false)).1 |= is_named;
            }
        }
    }
    match named {
        _ if !files.is_empty() => Ok(files),
        [only] => Err(scope::no_code(&format!("`{only}`"), None)),
        _ => Err(scope::no_code("`path` and `files`", None)),
    }
}

fn is_test(file: &Path) -> bool {
    let path = with_slashes(file);
    language_of(&path).is_some_and(|language| language.is_test_file(&path))
}

fn survey(
    files: &BTreeMap<PathBuf, (Language, bool)>,
    target: Kind,
    style: Option<Style>,
    cx: &Context,
) -> Result<Output> {
    if style.is_some_and(|it| it != Style::Jsdoc)
        && !files.values().any(|it| it.0 == Language::JavaScript)
    {
        return Err(Error::invalid(
            "`style` is for JavaScript and TypeScript, and there is none here",
        )
        .hint("leave it out"));
    }
    let style = style.unwrap_or_default();
    let mut found = Vec::new();
    let mut unread = 0;
    let mut misread = 0;
    let mut broken = 0;
    let mut go_packages = BTreeSet::new();
    for (file, &(language, is_named)) in files
        .iter()
        .take_while(|_| !cx.cancellation().is_cancelled())
    {
        let Some(source) = read(file, cx) else {
            unread += 1;
            continue;
        };
        if !is_named && source.is_generated {
            continue;
        }
        if source.is_lossy {
            misread += 1;
        } else if source.flaw().is_some() {
            broken += 1;
        }
        for item in items(&source, style)
            .into_iter()
            .filter(|it| target == Kind::All || it.kind == target)
        {
            // One comment serves all files of a Go package.
            if language == Language::Go && item.kind == Kind::File {
                if !go_packages.insert(file.parent()) {
                    continue;
                }
                found.push((
                    file,
                    language,
                    Item {
                        is_documented: has_package_comment(file, cx),
                        ..item
                    },
                ));
            } else {
                found.push((file, language, item));
            }
        }
    }
    let total = found.len();
    found.retain(|(_, _, item)| !item.is_documented);
    let mut listing = Listing::new(MAX_LISTED);
    let searched = counted(files.len() - unread, "file");
    listing.add_uncounted(&format!(
        "Undocumented: {} of {} in {searched}",
        found.len(),
        counted(total, "item")
    ));
    for (file, _, item) in &found {
        listing.add(|| format!("{}:{}: {}", walk::shown(file, cx), item.line, item.title));
    }
    let languages: BTreeSet<_> = found.iter().map(|(_, language, _)| *language).collect();
    let forms = languages
        .into_iter()
        .map(|it| format!("in {}, write {}", it.name(), form(it, style)));
    let left_out = (listing.left_out > 0).then(|| {
        format!(
            "{} more left out; narrow `path` or `target`",
            listing.left_out
        )
    });
    let unread = (unread > 0).then(|| {
        format!(
            "{} not searched: too large, minified, not text, or denied",
            counted(unread, "file")
        )
    });
    let misread = (misread > 0).then(|| {
        format!(
            "{} searched in part, as not saved as UTF-8",
            counted(misread, "file")
        )
    });
    let broken = (broken > 0).then(|| {
        format!(
            "{} searched in part, for syntax errors",
            counted(broken, "file")
        )
    });
    Ok(forms.fold(
        Output::from(listing.text)
            .with_note(left_out)
            .with_note(unread)
            .with_note(misread)
            .with_note(broken),
        Output::with_note,
    ))
}

fn items(source: &Source, style: Style) -> Vec<Item> {
    let outline = Outline::of(source);
    let item = |at: usize| {
        let it = &outline.declarations[at];
        let kind = match it.kind {
            outline::Kind::Function | outline::Kind::Method => Kind::Function,
            outline::Kind::Class => Kind::Class,
            _ => Kind::Type,
        };
        let has_block =
            style == Style::Block && source.text[..it.bytes.start].trim_end().ends_with("*/");
        let title = format!("{} {}", it.kind.noun(), outline.title(at));
        Item {
            line: it.line,
            kind,
            title,
            is_documented: it.doc.is_some() || has_block,
        }
    };
    // A comment at the top may be that of the first declaration.
    let top = source.text.len() - source.text.trim_start().len();
    let is_taken = outline
        .declarations
        .first()
        .is_some_and(|it| it.doc.as_ref().is_some_and(|doc| doc.start == top));
    [Item::of_file(outline.has_doc && !is_taken)]
        .into_iter()
        .chain(authoring::offered(&outline).into_iter().map(item))
        .collect()
}

fn read(file: &Path, cx: &Context) -> Option<Source> {
    let path = cx.resolve(file);
    if file.metadata().ok()?.len() > MAX_SOURCE_BYTES || !cx.may_read(path.absolute()) {
        return None;
    }
    Text::decode(with_slashes(file), &Snapshot::take(path).ok()?.bytes?)
        .and_then(Source::from_text)
        .ok()
}

fn has_package_comment(file: &Path, cx: &Context) -> bool {
    let siblings = file
        .parent()
        .and_then(|it| it.read_dir().ok())
        .into_iter()
        .flatten()
        .flatten();
    let siblings = siblings
        .filter(|it| it.file_type().is_ok_and(|it| it.is_file()))
        .map(|it| it.path());
    let mut sources = siblings
        .filter(|it| Language::of(it) == Some(Language::Go))
        .filter_map(|it| read(&it, cx));
    sources.any(|it| Outline::of(&it).has_doc)
}

fn form(language: Language, style: Style) -> &'static str {
    match (language, style) {
        (Language::JavaScript, Style::Jsdoc) => {
            "`/** Summary. @param {type} name Meaning. @returns {type} Meaning. */`"
        }
        (Language::JavaScript, Style::Tsdoc) => {
            "`/** Summary. @param name - Meaning. @returns Meaning. */`"
        }
        (Language::JavaScript, Style::Block) => "`/* Summary. */`",
        (Language::Python, _) => r#"`"""Summary."""` first in the body"#,
        (Language::Rust, _) => "`/// Summary.`, or `//! Summary.` for a file",
        (Language::Go, _) => "`// Name does something.`",
    }
}

#[cfg(test)]
mod tests;
