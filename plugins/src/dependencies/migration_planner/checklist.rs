//! Picks the entries that call for work, and finds the lines that each is about.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use wstack_analysis::uses::{OutsideUse, outside_uses};
use wstack_analysis::{Files, Gap, Index, Input, Text};
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Result};
use wstack_toolchain::Language;

use super::changelog::{Entry, Release};
use super::source::Source;
use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::dependencies::{language, some_of};
use crate::outcome::list;
use crate::report::{counted, gap_lines, place};

const MAX_ITEMS: usize = 40;

macro_rules! patterns {
    ($($name:ident = $pattern:expr;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));)*
    };
}

patterns! {
    HARMLESS = r"(?i)\b(non-?|not? (a |any )?|without )(breaking|backwards?[- ]incompatib)\w*";
    BREAKING = r"(?i)\bbreaking\b|\bbackwards?[- ]incompatib|^\w+(\(.*?\))?!:";
    BREAKING_SECTION = r"(?im)^\W*(removed?|removals?|major changes|incompatib\w+( changes)?|migrat\w+( guide)?)\W*$";
    DROPS_SUPPORT = r"(?i)\b(drop|remov)\w* .{0,40}\bsupport|\bno longer support|(^| )(msrv|minimum (supported|required))\b";
    REMOVAL = r"(?i)^(\S+: )?(remov|drop|renam|delet)\w*( \S+){0,2} (`|\S+\(\))|\b(is|are|was|were|been) (now )?(removed|renamed|dropped)\b";
    DEPRECATION = r"(?i)\bdeprecat(e|es|ed|ing|ions?)\b";
    HOUSEKEEPING = r"(?i)^fix|^\w+ (unused|internal|private)\b|\b(dev|development) dependenc";
    REFERENCE = r"https?://\S+|#\d+";
    INTERNAL = r"(?im)^\W*(docs?|documentation|tests?|testing|ci|chores?|internal\w*|build|deps|perf\w*)\b";
    API = r"`(?:(?:fn|func|def|new|class|struct|trait) )?[.@:#~]*([A-Za-z_$][\w$]*(?:(?:\.|::|#)[\w$]+)*)(?:[(<!=][^`]*)?`|`[^`]*`|\b([A-Za-z_][\w.]*)\(\)";
    REPLACEMENT = r"(?i)(\b(use|prefer|favou?r of|replaced (by|with))( the)?( `[^`]*`,?( or| and)?)*|(`|renamed) (to|->|→)) $";
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Breaking,
    Deprecated,
    Other,
}

/// What each file uses of the package, and what kept it from being read in full.
type Uses = Files<(Vec<OutsideUse>, Option<Gap>)>;

pub async fn write(
    releases: &[Release],
    source: &Arc<Source>,
    scope: &Scope,
    index: &Arc<Index>,
    cx: &Context,
) -> Result<String> {
    let (uses, mut items) = (uses(source, scope, index, cx).await?, Vec::new());
    let entries = Vec::from_iter(
        releases
            .iter()
            .flat_map(|release| release.entries.iter().map(move |it| (release, it))),
    );
    // A release often repeats what its pre-releases said.
    let mut seen = BTreeSet::new();
    for (release, entry) in entries
        .iter()
        .filter(|(_, it)| seen.insert(REFERENCE.replace_all(&it.text, "")))
    {
        let apis = apis(&entry.text, source);
        let kind = kind_of(entry, !apis.is_empty());
        let sites = Vec::from_iter(
            apis.iter()
                .flat_map(|api| sites(api, kind != Kind::Other, source, &uses, cx)),
        );
        if kind != Kind::Other || !sites.is_empty() {
            let item = format!("- [ ] {}: {}", release.name, headline(&entry.text, 400));
            items.push((
                kind,
                sites.is_empty(),
                [vec![item], sites].concat().join("\n      "),
            ));
        }
    }
    // What the project uses comes first.
    items.sort_by_key(|(_, is_unused, _)| *is_unused);

    let mut lines = Vec::new();
    let headings = [
        (Kind::Breaking, "\nBreaking:"),
        (Kind::Deprecated, "\nDeprecated:"),
        (Kind::Other, "\nOther changes to what is used here:"),
    ];
    for (kind, heading) in headings {
        let own = Vec::from_iter(
            items
                .iter()
                .filter(|it| it.0 == kind)
                .map(|it| it.2.clone()),
        );
        match own.is_empty() {
            true if kind == Kind::Breaking => {
                lines.push("\nNo entry announces a breaking change.".into())
            }
            true => {}
            false => lines.push(list(heading, own.into_iter(), MAX_ITEMS)),
        }
    }
    let users = counted(
        uses.iter().filter(|(_, it)| !it.0.is_empty()).count(),
        "file",
    );
    lines.push(format!(
        "\nListed: {} of {} entries. The package is used in {users}.",
        items.len(),
        entries.len()
    ));
    Ok([lines, gap_lines(&uses.gaps, cx)].concat().join("\n"))
}

fn kind_of(Entry { text, context }: &Entry, names_api: bool) -> Kind {
    let is_announced = [text, context]
        .iter()
        .any(|it| BREAKING.is_match(&HARMLESS.replace_all(it, "")));
    if is_announced || BREAKING_SECTION.is_match(context) {
        Kind::Breaking
    } else if HOUSEKEEPING.is_match(text)
        || INTERNAL.is_match(context)
        || INTERNAL.is_match(text) && text.contains(": ")
    {
        Kind::Other
    } else if DROPS_SUPPORT.is_match(text) || names_api && REMOVAL.is_match(text) {
        Kind::Breaking
    } else if DEPRECATION.is_match(context) || names_api && DEPRECATION.is_match(text) {
        Kind::Deprecated
    } else {
        Kind::Other
    }
}

/// The names that an entry is about, and not those that it recommends instead.
fn apis<'a>(text: &'a str, source: &Source) -> BTreeSet<&'a str> {
    let named = API
        .captures_iter(text)
        .filter(|it| !REPLACEMENT.is_match(&text[..it.get_match().start()]));
    let names = named.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()));
    names
        .filter(|name| !source.modules.iter().any(|it| it == name))
        .collect()
}

fn sites(api: &str, with_guesses: bool, source: &Source, uses: &Uses, cx: &Context) -> Vec<String> {
    let mut names = api
        .rsplit(['.', ':', '#'])
        .filter(|it| !it.is_empty() && *it != "prototype");
    let (name, owner) = (names.next().unwrap_or_default(), names.next());
    // A path does not hold the package's own name, nor what its notes call it, such as `_` or `np`.
    let is_package =
        |it: &str| it.len() <= 2 || source.modules.iter().any(|module| module.contains(it));
    let is_it = |used: &OutsideUse| match &used.path[..] {
        [last] => last == name && (!used.is_certain || owner.is_none_or(is_package)),
        [.., before, last] => last == name && owner.is_none_or(|it| it == before),
        [] => false,
    };
    let line = |(is_certain, words)| {
        let mut places = Vec::new();
        for (path, (all, _)) in uses.iter() {
            let lines = all
                .iter()
                .filter(|it| it.is_certain == is_certain && is_it(it))
                .map(|it| it.line);
            places.extend(
                BTreeSet::from_iter(lines)
                    .into_iter()
                    .map(|line| place(path, line, cx)),
            );
        }
        let files = BTreeSet::from_iter(
            places
                .iter()
                .filter_map(|it| it.rsplit_once(':'))
                .map(|it| it.0),
        )
        .len();
        let spread = if places.len() > 5 {
            format!(", in {}", counted(files, "file"))
        } else {
            String::new()
        };
        (!places.is_empty()).then(|| format!("`{api}` {words} {}{spread}", some_of(&places)))
    };
    [(true, "is used at"), (false, "may be used at")]
        .into_iter()
        .filter(|it| it.0 || with_guesses)
        .filter_map(line)
        .collect()
}

async fn uses(
    source: &Arc<Source>,
    scope: &Scope,
    index: &Arc<Index>,
    cx: &Context,
) -> Result<Uses> {
    let (is_in_scope, wanted) = (
        scope.filter(&Selection::new(&[], &usual_excluded_folders())),
        source.ecosystem.map(language),
    );
    let admits = move |path: &str| {
        let is_own = !path.contains("site-packages/") && is_in_scope(path);
        is_own
            && Language::of(Path::new(path))
                .is_some_and(|it| wanted.is_none_or(|wanted| it == wanted))
    };
    let source = source.clone();
    let read = move |file: &Text| {
        // Most files never name the package, and need no parsing.
        if !source.modules.iter().any(|it| file.text.contains(it)) {
            return (Vec::new(), None);
        }
        let copy = file.clone();
        let separator = if Language::of(Path::new(&*file.path)) == Some(Language::Python) {
            '.'
        } else {
            '/'
        };
        match wstack_analysis::Source::from_text(copy) {
            Ok(code) => (
                outside_uses(&code, |path| within(path, &source.modules, separator)),
                code.flaw(),
            ),
            Err(gap) => (Vec::new(), Some(gap)),
        }
    };
    let mut uses = index.scan(cx, admits, read).await?;
    for (path, gap) in uses
        .found
        .iter()
        .filter_map(|(path, it)| Some((path, it.1.clone()?)))
    {
        uses.gaps.add(path.clone(), gap);
    }
    Ok(uses)
}

fn within<'a>(path: &'a str, modules: &[String], separator: char) -> Option<&'a str> {
    let mut rests = modules.iter().filter_map(|it| path.strip_prefix(it));
    let rest = rests.find(|it| it.is_empty() || it.starts_with(separator))?;
    // Go's `/v2` is part of the module's name.
    Some(
        rest.strip_prefix("/v")
            .filter(|it| it.parse::<u32>().is_ok())
            .map_or(rest, |_| ""),
    )
}
