use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use smart_default::SmartDefault;
use wstack_analysis::uses::{Rename, Renamed, Usage};
use wstack_analysis::{Index, Text, off_thread};
use wstack_api::protocol::text::headline;
use wstack_api::{
    Access, Context, Effect, Error, Host, Plan, Plugin, Registry, Result, Snapshot, Tool,
};
use wstack_text::round_trip;

use crate::code::scope::{Scope, Selection};
use crate::report::{self, Finding, counted};

const MAX_UNRESOLVED_SHOWN: usize = 50;

pub struct SmartRename {
    selection: Selection,
    index: Arc<Index>,
}

/// Renames a function, type or variable wherever that very one is used, and shows the change first.
#[derive(SmartDefault, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// The endings of the files that may be changed. A rename that needs any other is refused.
    #[default(wstack_analysis::extensions())]
    extensions: Vec<String>,
}

impl Plugin for SmartRename {
    const NAME: &str = "smart-rename";
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            selection: Selection::new(&config.extensions, &[]),
            index: host.project_shared(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin.tool::<Request>();
    }
}

/// Renames one binding in all files, following scopes and imports. Other things of that name,
/// comments and strings stay. Shows a diff unless `apply` is set, and lists the mentions that it
/// cannot resolve, such as `x.name`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Request {
    /// A file that declares or uses the name.
    path: String,
    old_name: String,
    new_name: String,
    /// A line that mentions the one to rename, if the file has several. By default the top-level
    /// one is taken.
    line: Option<NonZeroU32>,
    /// Writes the change, to all files or to none.
    #[serde(default)]
    apply: bool,
}

impl Tool<Request> for SmartRename {
    const NAME: &str = "smart_rename";
    const ACCESS: Access = Access::CONFIRM;
    const TAGS: &[&str] = &["rename", "symbol", "refactor"];

    async fn prepare(&self, request: Request, cx: &Context) -> Result<Plan<'_>> {
        let Request {
            path,
            old_name: old,
            new_name: new,
            line,
            apply,
        } = request;
        let scope = Scope::new(Some(&path), cx)?;
        if !scope.is_file {
            return Err(Error::invalid(format!("`{}` is a folder", scope.path))
                .hint(format!("give a file that declares or uses `{old}`")));
        }
        let subject = format!("{old} to {new}");
        let rename = Rename {
            path: scope.path.relative().into(),
            old,
            new,
            line: line.map(u32::from),
        };
        rename.check()?;
        let usage = Usage::load(&self.index, cx).await?;
        let mut snapshots = Vec::new();
        for path in rename.files_to_read(&usage)? {
            snapshots.push((
                path.clone(),
                cx.load(cx.workspace().root.join(&*path)).await?,
            ));
        }
        let (selection, cx) = (self.selection.clone(), cx.clone());
        let (writes, text) =
            off_thread(move || work_out(&rename, usage, snapshots, &selection, apply, &cx)).await?;
        let plan = match apply {
            true => writes.into_iter().fold(Plan::new(), |plan, (file, bytes)| {
                plan.and_write(file, bytes)
            }),
            false => writes
                .into_iter()
                .fold(Plan::new().unasked(), |plan, (file, _)| {
                    plan.and(Effect::Read(file.path))
                }),
        };
        Ok(plan.about(subject).say(text))
    }
}

type Writes = Vec<(Snapshot, Vec<u8>)>;

fn work_out(
    rename: &Rename,
    usage: Usage,
    snapshots: Vec<(Arc<str>, Snapshot)>,
    selection: &Selection,
    apply: bool,
    cx: &Context,
) -> Result<(Writes, String)> {
    let mut texts = Vec::new();
    let mut formats = HashMap::new();
    for (path, snapshot) in &snapshots {
        if let Some((text, format)) = snapshot.bytes.as_deref().and_then(round_trip::decode) {
            texts.extend(Text::new(path.clone(), text).ok());
            formats.insert(path.clone(), format);
        }
    }
    let renamed = rename.work_out(usage, texts, cx.cancellation())?;
    let mut writes = Vec::new();
    for (path, snapshot) in snapshots {
        let Some((_, text)) = renamed.files.iter().find(|(file, _)| file.path == path) else {
            continue;
        };
        if !selection.admits(&path) {
            return Err(Error::invalid(format!(
                "`{path}` would have to change, and `extensions` leaves it out"
            ))
            .hint("add its ending to the `extensions` of smart-rename"));
        }
        let format = formats[&path];
        let unfit = |letter| {
            Error::invalid(format!(
                "`{path}` is in {}, which has no `{letter}`",
                format.name()
            ))
            .hint("choose another `newName`")
        };
        writes.push((snapshot, format.encode(text).map_err(unfit)?));
    }
    Ok((writes, describe(rename, &renamed, apply, cx)))
}

/// What is left to check comes before the diff, whose end may be cut off.
fn describe(
    Rename { old, new, .. }: &Rename,
    renamed: &Renamed,
    is_applied: bool,
    cx: &Context,
) -> String {
    let Renamed {
        noun,
        place: (path, line),
        files,
        mentions,
        unresolved,
        gaps,
    } = renamed;
    let mut lines = vec![format!(
        "{} {noun} `{old}` ({}) to `{new}`: {} in {}.{}",
        if is_applied {
            "Renamed"
        } else {
            "Would rename"
        },
        report::place(path, *line, cx),
        counted(*mentions, "mention"),
        counted(files.len(), "file"),
        if is_applied {
            ""
        } else {
            " Set `apply` to write it."
        },
    )];
    let left = unresolved.iter().map(|it| {
        Finding::new(
            &it.path,
            it.line,
            "unresolved",
            format!("{}: {}", it.why, headline(&it.code, 100)),
        )
    });
    if !unresolved.is_empty() {
        lines.push(format!(
            "Left unchanged, to be checked: {}",
            counted(unresolved.len(), "line")
        ));
        lines.extend(report::lines(
            &Vec::from_iter(left),
            MAX_UNRESOLVED_SHOWN,
            cx,
        ));
    }
    lines.extend(report::gap_lines(gaps, cx));
    for (file, text) in files {
        let name = report::shown(&file.path, cx);
        lines.push(if is_applied {
            format!("Changed {name}")
        } else {
            diff(&name, &file.text, text)
        });
    }
    lines.join("\n")
}

fn diff(name: &str, old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(old, new);
    let text = diff
        .unified_diff()
        .context_radius(1)
        .header(&format!("a/{name}"), &format!("b/{name}"))
        .to_string();
    text.strip_suffix('\n').unwrap_or(&text).into()
}
