//! The `patch` tool, which applies a unified diff to all of its files or to none.

mod apply;
mod parse;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Access, Context, Effect, Error, Output, Plan, Presentation, ProjectPath, Result, Snapshot,
    Tool, blocking,
};
use wstack_text::round_trip;

use self::parse::FilePatch;
use super::{Files, write};
use crate::input;

/// Applies a unified diff, such as `git diff` prints, to all of its files or to none. It can
/// create, delete and rename files. A hunk is found by its lines, so the numbers after `@@` may be
/// wrong or missing.
#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    patch: String,
    /// What the paths start from; the working directory by default.
    directory: Option<String>,
    /// How many leading directories to drop from each path. By default, and with 0, only `a/` and
    /// `b/` are dropped.
    strip: Option<usize>,
    /// Only check that it applies.
    dry_run: Option<bool>,
}

impl Tool<Patch> for Files {
    const NAME: &str = "patch";
    const PRESENTATION: Presentation = Presentation::EDIT;
    const ACCESS: Access = Access::CONFIRM;

    async fn prepare(&self, patch: Patch, cx: &Context) -> Result<Plan<'_>> {
        let directory = input::directory(patch.directory.as_deref(), cx)?;
        let text = patch.patch;
        let files = blocking(move || parse::parse(&text)).await?;
        let mut draft = Draft {
            directory,
            strip: patch.strip,
            cx,
            files: Vec::new(),
        };
        let mut said = String::new();
        for file in files {
            said += &draft.add(file).await?;
            said.push('\n');
        }
        Ok(draft.plan(said, patch.dry_run == Some(true)))
    }
}

/// The files as the patch has left them so far, since it may name one twice.
struct Draft<'a> {
    directory: ProjectPath,
    strip: Option<usize>,
    cx: &'a Context,
    files: Vec<Drafted>,
}

struct Drafted {
    original: Snapshot,
    bytes: Option<Vec<u8>>,
    mode: Mode,
    /// Whether the patch supplies all of its lines, which it does not for a renamed file.
    is_created: bool,
}

impl Draft<'_> {
    /// Returns a line about what happens to the file.
    async fn add(&mut self, patch: FilePatch) -> Result<String> {
        let (from, to) = self.paths(&patch)?;
        let source = self.open(&from).await?;
        let target = self.open(&to).await?;
        let [from_path, to_path] = [source, target].map(|at| self.files[at].original.path.clone());
        let leaves = patch.new.is_none() || source != target;
        if leaves && from.is_symlink() {
            return Err(unwritten(
                format!("`{}` is a link", from.display()),
                "remove or move it with a command",
            ));
        }
        let is_taken = self.files[target]
            .bytes
            .as_ref()
            .is_some_and(|bytes| !bytes.is_empty());
        if is_taken && (patch.old.is_none() || source != target) {
            return Err(unwritten(
                format!("`{to_path}` already exists"),
                "patch it as it is, or use `write`",
            ));
        }
        let creates = self.files[source].bytes.is_none();
        if creates && !patch.can_create() {
            return Err(unwritten(
                format!("`{from_path}` does not exist"),
                "check the path, `directory` and `strip`",
            ));
        }
        let old = self.files[source].bytes.clone().unwrap_or_default();
        let original = self.files[source].original.clone();
        let hunks = patch.hunks;
        let deletes = patch.new.is_none();
        let (bytes, outcome) = blocking(move || patched(&original, old, &hunks, deletes)).await?;

        let moved = from_path
            .absolute()
            .metadata()
            .ok()
            .filter(|_| source != target)
            .map(|metadata| metadata.permissions());
        self.files[source].bytes = None;
        self.files[target].is_created = creates && self.files[target].original.bytes.is_none();
        self.files[target].bytes = (!deletes).then_some(bytes);
        self.files[target].mode = Mode {
            moved,
            is_executable: patch.is_executable.filter(|_| !deletes),
        };
        let said = if deletes {
            format!("deleted {from_path}")
        } else if creates {
            format!("created {to_path}{outcome}")
        } else if leaves {
            format!("renamed {from_path} to {to_path}{outcome}")
        } else {
            format!("changed {to_path}{outcome}")
        };
        Ok(said)
    }

    /// Returns the file to read and the file to write, with no link followed yet.
    fn paths(&self, patch: &FilePatch) -> Result<(PathBuf, PathBuf)> {
        let (old, new) = patch.names();
        let under = |name: &str| self.directory.absolute().join(name);
        let first = |name: &str| name.split_once('/').map(|(first, _)| first.to_owned());
        let asked = self.strip.filter(|strip| *strip > 0);
        let has_prefix = match (first(old), first(new)) {
            (Some(a), Some(b)) if a == "a" && b == "b" => true,
            (Some(a), Some(b))
                if a != b && asked.is_none() && (under(old).exists() || under(new).exists()) =>
            {
                let problem = format!("`{old}` and `{new}` are two files");
                return Err(unwritten(
                    problem,
                    "name one file twice, or set `strip`; a rename needs git's `rename` lines",
                ));
            }
            (Some(a), Some(b)) if a != b => true,
            (Some(a), _) => (a == "a" || a == "b") && !under(old).exists(),
            _ => false,
        };
        let strip = asked.unwrap_or(has_prefix.into());
        let stripped = |name: &str| match name.splitn(strip.saturating_add(1), '/').nth(strip) {
            _ if Path::new(name).has_root() && strip <= 1 => Ok(under(name)),
            Some(rest) => Ok(under(rest)),
            None if strip == 1 => Ok(under(name)),
            None => Err(unwritten(
                format!("`{name}` has fewer than {strip} directories"),
                "lower `strip`",
            )),
        };
        if let Some((from, to)) = &patch.rename {
            let prefixed = |name: &str| stripped(&format!("a/{name}"));
            return if strip > 1 {
                Ok((prefixed(from)?, prefixed(to)?))
            } else {
                Ok((under(from), under(to)))
            };
        }
        // Without a rename, two names are one file's, as with `main.c.orig` and `main.c`.
        let old = stripped(old)?;
        let new = stripped(new)?;
        let path = if old.exists() && !new.exists() {
            old
        } else {
            new
        };
        Ok((path.clone(), path))
    }

    async fn open(&mut self, path: &Path) -> Result<usize> {
        let resolved = self.cx.resolve(path);
        if let Some(at) = self
            .files
            .iter()
            .position(|file| file.original.path.absolute() == resolved.absolute())
        {
            return Ok(at);
        }
        let original = self.cx.load_as_edited(path).await?;
        self.files.push(Drafted {
            bytes: original.bytes.as_deref().map(Vec::from),
            original,
            mode: Mode::default(),
            is_created: false,
        });
        Ok(self.files.len() - 1)
    }

    fn plan<'a>(self, said: String, is_dry: bool) -> Plan<'a> {
        if is_dry {
            let reads = self
                .files
                .into_iter()
                .map(|file| Effect::Read(file.original.path));
            let said =
                Output::from(said).with_note("the patch applies; nothing was written".to_owned());
            return reads.fold(Plan::new().unasked(), Plan::and).say(said);
        }
        let mut plan = Plan::new();
        let mut modes = Vec::new();
        for Drafted {
            original,
            bytes,
            mode,
            is_created,
        } in self.files
        {
            modes.extend(bytes.is_some().then(|| (original.path.clone(), mode)));
            plan = match bytes {
                Some(bytes) if is_created => plan.and_replace(original, bytes),
                Some(bytes) => plan.and_write(original, bytes),
                None if original.bytes.is_some() => plan.and_remove(original),
                None => plan,
            };
        }
        plan.then(async move |_| {
            let failures = modes.into_iter().filter_map(|(path, mode)| {
                let cause = mode.set(path.absolute()).err()?;
                Some(format!("the mode of `{path}` is unchanged: {cause}"))
            });
            Ok(failures.fold(Output::from(said), Output::with_note))
        })
    }
}

/// Returns the new bytes, and what to say after the file's name.
fn patched(
    file: &Snapshot,
    old: Vec<u8>,
    hunks: &[parse::Hunk],
    deletes: bool,
) -> Result<(Vec<u8>, String)> {
    let path = &file.path;
    let (bytes, outcome) = if hunks.is_empty() {
        (old, String::new())
    } else {
        let (text, format) = round_trip::decode(&old)
            .ok_or_else(|| unwritten(format!("`{path}` is a binary file"), "use a command"))?;
        let applied = apply::apply(&text, hunks).map_err(|mut error| {
            error.message = format!("nothing was written: in `{path}`, {}", error.message);
            error
        })?;
        let bytes = if deletes && applied.text.is_empty() {
            Vec::new()
        } else {
            write::encode(file, format, &applied.text)?
        };
        (
            bytes,
            format!(
                " (+{} -{}){}",
                applied.added, applied.removed, applied.remarks
            ),
        )
    };
    if deletes && !bytes.is_empty() {
        let problem = format!("the patch deletes `{path}`, but does not remove all of its lines");
        return Err(unwritten(
            problem,
            "list every line with `-`, or remove the file with a command",
        ));
    }
    Ok((bytes, outcome))
}

fn unwritten(problem: String, hint: &str) -> Error {
    Error::invalid(format!("nothing was written: {problem}")).hint(hint)
}

#[derive(Default)]
struct Mode {
    /// The permissions of the file that was renamed to this one.
    moved: Option<std::fs::Permissions>,
    is_executable: Option<bool>,
}

impl Mode {
    fn set(self, path: &Path) -> std::io::Result<()> {
        self.moved.map_or(Ok(()), |permissions| {
            wstack_api::resolved::set_permissions(path, permissions)
        })?;
        self.is_executable
            .map_or(Ok(()), |is_executable| set_executable(path, is_executable))
    }
}

/// Sets or clears the executable bits. Whoever may read the file may run it, as with git.
#[cfg(unix)]
fn set_executable(path: &Path, is_executable: bool) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    let mode = path.metadata()?.mode();
    let mode = if is_executable {
        mode | (mode & 0o444) >> 2
    } else {
        mode & !0o111
    };
    wstack_api::resolved::set_permissions(path, PermissionsExt::from_mode(mode))
}

#[cfg(windows)]
fn set_executable(_: &Path, _: bool) -> std::io::Result<()> {
    Ok(())
}
