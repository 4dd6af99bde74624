//! The `replace` tool, which replaces a regular expression across many files.

mod template;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::text::headline;
use wstack_api::{
    Access, Context, Effect, Error, MAX_FILE_BYTES, Output, Plan, Presentation, Result, Snapshot,
    Tool, blocking,
};
use wstack_text::round_trip;

use self::template::Template;
use super::{Files, write};
use crate::input::{self, List};
use crate::text;
use crate::walk::{self, Listing, NameFilter};

const MAX_CHANGED_FILES: usize = 1000;
const MAX_CHANGED_BYTES: usize = 64 << 20;

/// Finds and replaces a regular expression across many files, as for a rename: in all of them or in
/// none. It only previews the change unless `dry_run` is false.
#[derive(Deserialize, JsonSchema)]
pub struct Replace {
    /// `^` and `$` match at each line.
    pattern: String,
    /// `$1`, `\1` and `${name}` stand for groups, `$0` for the match and `$$` for `$`.
    replacement: String,
    /// Files, directories or globs; one that starts with `!` excludes.
    files: List,
    /// Of those, only files that match, such as `*.rs`.
    glob: Option<String>,
    /// True by default; false replaces only the first match in each file.
    replace_all: Option<bool>,
    /// True by default.
    dry_run: Option<bool>,
}

struct Change {
    file: Snapshot,
    bytes: Vec<u8>,
    count: usize,
}

impl Tool<Replace> for Files {
    const NAME: &str = "replace";
    const PRESENTATION: Presentation = Presentation::EDIT;
    const TAGS: &[&str] = &["regex", "substitute", "sed"];
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, replace: Replace, cx: &Context) -> Result<Plan<'_>> {
        let subject = format!(
            "{} in {}",
            replace.pattern,
            List::entries(Some(replace.files.clone())).join(", ")
        );
        let is_dry = replace.dry_run != Some(false);
        let cx = cx.clone();
        let (changes, said) = blocking(move || replace.work_out(is_dry, &cx)).await?;
        let plan = if is_dry || changes.is_empty() {
            changes
                .into_iter()
                .fold(Plan::new().unasked(), |plan, change| {
                    plan.and(Effect::Read(change.file.path))
                })
        } else {
            changes.into_iter().fold(Plan::new(), |plan, change| {
                plan.and_write(change.file, change.bytes)
            })
        };
        Ok(plan.about(subject).say(said))
    }
}

impl Replace {
    fn work_out(&self, is_dry: bool, cx: &Context) -> Result<(Vec<Change>, Output)> {
        if self.pattern.is_empty() {
            return Err(Error::invalid("`pattern` is empty").hint("give the text to look for"));
        }
        let regex = input::regex(&self.pattern)?;
        let template = Template::new(&self.replacement, &regex);
        let mut skipped = Vec::new();
        let mut changes = Vec::new();
        let mut size = 0;
        let candidates = self.candidates(&mut skipped, cx)?;
        for path in &candidates {
            let resolved = cx.resolve(path);
            if !cx.may_read(resolved.absolute()) {
                skipped.push(format!(
                    "{} (a rule denies reading it)",
                    walk::shown(path, cx)
                ));
                continue;
            }
            match Snapshot::take(resolved) {
                Ok(file) => changes.extend(
                    self.change(file, &regex, &template, cx)?
                        .inspect(|change| size += change.bytes.len()),
                ),
                Err(error) => skipped.push(error.message),
            }
            if changes.len() > MAX_CHANGED_FILES || size > MAX_CHANGED_BYTES {
                let limits = format!(
                    "{MAX_CHANGED_FILES} files or {} MiB",
                    MAX_CHANGED_BYTES >> 20
                );
                return Err(
                    Error::limit(format!("this would change more than {limits}"))
                        .hint("take one directory at a time"),
                );
            }
        }

        let skipped = (!skipped.is_empty())
            .then(|| format!("skipped: {}", headline(&skipped.join("; "), 1000)));
        let said = report(&changes, candidates.len(), is_dry).with_note(skipped);
        Ok((changes, said))
    }

    fn candidates(&self, skipped: &mut Vec<String>, cx: &Context) -> Result<BTreeSet<PathBuf>> {
        let only = NameFilter::optional(self.glob.as_deref())?;
        let mut all = BTreeSet::new();
        let mut entries = List::entries(Some(self.files.clone()));
        let exclusions = NameFilter::take_exclusions(&mut entries)?;
        for entry in entries {
            let named = cx.resolve(&entry);
            if !named.is_in_project() && cx.require_readable(&named).is_err() {
                return Err(Error::denied(format!(
                    "`{entry}` leads to `{named}`, outside the project"
                ))
                .hint("nothing was written; name files in the project"));
            }
            if cx.workspace().cwd.join(&entry).is_symlink() {
                skipped.push(format!("{entry} (a link to {named})"));
                continue;
            }
            let (under, filter) =
                if named.absolute().exists() || !entry.contains(['*', '?', '[', '{']) {
                    (named, None)
                } else {
                    (cx.resolve("."), Some(NameFilter::new(&entry)?))
                };
            let wanted = |file: &Path| {
                only.as_ref()
                    .is_none_or(|only| only.admits(file, under.absolute(), cx))
                    .then_some(())
            };
            all.extend(
                walk::gather(&under, filter.as_ref(), cx, || wanted)?
                    .into_iter()
                    .map(|(file, ())| file),
            );
        }
        all.retain(|file| {
            exclusions
                .as_ref()
                .is_none_or(|exclusions| exclusions.admits(file, &cx.workspace().cwd, cx))
        });
        Ok(all)
    }

    fn change(
        &self,
        file: Snapshot,
        regex: &Regex,
        template: &Template,
        cx: &Context,
    ) -> Result<Option<Change>> {
        let Some((text, format)) = file.bytes.as_deref().and_then(round_trip::decode) else {
            return Ok(None);
        };
        // A model writes `\n` for a line's end, whatever the file has.
        let hides_returns =
            text::is_crlf(&text) && !self.pattern.contains("\\r") && !self.pattern.contains('\r');
        let old = if hides_returns {
            text.replace("\r\n", "\n")
        } else {
            text
        };
        let mut new = String::new();
        let mut copied_to = 0;
        let mut count = 0;
        let most = if self.replace_all == Some(false) {
            1
        } else {
            usize::MAX
        };
        // After the last line's end there is no further line for `^` or `$` to be in.
        let has_no_last_line = old.ends_with('\n') && !self.pattern.contains("\\z");
        let is_real = |found: &regex::Captures<'_>| {
            !has_no_last_line || found.get_match().start() < old.len()
        };
        for found in regex.captures_iter(&old).filter(is_real).take(most) {
            new += &old[copied_to..found.get_match().start()];
            if new.len().saturating_add(template.expanded_len(&found)) as u64 > MAX_FILE_BYTES {
                let limit = MAX_FILE_BYTES >> 20;
                return Err(
                    Error::limit(format!("`{}` would grow beyond {limit} MiB", file.path))
                        .hint("check that the pattern cannot match empty text"),
                );
            }
            let replacement = template.expand(&found);
            new += &if hides_returns {
                replacement.replace("\r\n", "\n")
            } else {
                replacement
            };
            copied_to = found.get_match().end();
            count += 1;
            if cx.cancellation().is_cancelled() {
                return Err(Error::failed("interrupted"));
            }
        }
        new += &old[copied_to..];
        if new == old {
            return Ok(None);
        }
        let bytes = write::encode(
            &file,
            format,
            &if hides_returns {
                new.replace('\n', "\r\n")
            } else {
                new
            },
        )?;
        Ok(Some(Change { file, bytes, count }))
    }
}

fn report(changes: &[Change], looked_at: usize, is_dry: bool) -> Output {
    if changes.is_empty() {
        return format!(
            "Nothing to replace in {}.",
            text::counted(looked_at, "file")
        )
        .into();
    }
    let mut listing = Listing::new(if is_dry { 200 } else { 50 });
    for change in changes {
        listing.add(|| format!("{}: {}", change.file.path, change.count));
        if is_dry && !listing.is_full() {
            for line in preview(change) {
                listing.add(|| line);
            }
        }
    }
    let summary = format!(
        "{} {} in {}:\n",
        if is_dry { "Would replace" } else { "Replaced" },
        text::counted(changes.iter().map(|change| change.count).sum(), "match"),
        text::counted(changes.len(), "file"),
    );
    Output::from(summary + &listing.text)
        .with_note(
            (listing.left_out > 0).then(|| "the rest is left out; `grep` lists the files".into()),
        )
        .with_note(
            is_dry.then(|| "nothing was written; set `dry_run` to false to apply this".into()),
        )
}

/// Returns the first few changed lines.
fn preview(change: &Change) -> Vec<String> {
    let [old, new] = [
        change.file.bytes.as_deref().unwrap_or_default(),
        &change.bytes,
    ]
    .map(|bytes| round_trip::decode(bytes).unwrap_or_default().0);
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_millis(50))
        .diff_lines(&old, &new);
    let sides = diff
        .ops()
        .iter()
        .filter(|op| op.tag() != similar::DiffTag::Equal)
        .take(3);
    let lines = sides.flat_map(|op| {
        [similar::ChangeTag::Delete, similar::ChangeTag::Insert].map(|tag| {
            diff.iter_changes(op)
                .filter(move |line| line.tag() == tag)
                .take(3)
        })
    });
    let shown = |line: similar::Change<&str>| {
        let number = line.old_index().or(line.new_index()).unwrap_or_default() + 1;
        format!(
            "  {number} {} {}",
            line.tag(),
            text::shortened(line.value().trim(), 200)
        )
    };
    lines.flatten().map(shown).collect()
}
