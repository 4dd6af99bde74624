mod globs;
mod outside;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use wstack_api::hooks::{AfterTool, BeforeTool};
use wstack_api::{
    Context, Effects, Hook, Host, Plugin, ProjectPath, Registry, Result, Store, Verdict, blocking,
};

use self::globs::Globs;
use self::outside::Surroundings;
use super::{Mode, Objections};

const LOCKFILES: &[&str] = &[
    "pnpm-lock.yaml",
    "package-lock.json",
    "yarn.lock",
    "bun.lock",
    "bun.lockb",
    "Cargo.lock",
    "poetry.lock",
    "uv.lock",
];
const TEMPLATES: &[&str] = &["example", "sample", "template", "dist"];
/// Nothing in these is the project's own.
const GENERATED: &[&str] = &[
    "node_modules",
    "target",
    ".venv",
    "venv",
    "__pycache__",
    "dist",
];
/// The migrations that this session made, and so may still change.
const CREATED: &str = "created";
const MAX_ENTRIES_INSPECTED: usize = 5000;

pub struct PathGuard {
    config: Arc<Config>,
    store: Store,
    objections: Objections,
    /// Migrations that calls in progress are about to create.
    creating: std::sync::Mutex<BTreeSet<String>>,
}

/// Keeps writes and commands away from lockfiles, `.env`, `.git` and existing migrations, and
/// blocks removals outside the project.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    /// `block` a change to a protected file, or only `warn` the model.
    mode: Mode,
    /// Globs as in `.gitignore`. They replace the defaults and their exceptions. Without it:
    /// lockfiles, `.env`, `.env.*`, `.git`, existing migrations and a trusted repository's config.
    protected: Option<Globs>,
    /// Globs of files that are exempt.
    allow: Option<Globs>,
    /// Folders outside the project from which commands may remove files, beside the temporary ones
    /// and the caches.
    removable: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Lockfile,
    Environment,
    Git,
    Settings,
    Migration,
    Configured,
}

impl Plugin for PathGuard {
    const NAME: &str = "path-guard";
    const ON_BY_DEFAULT: bool = true;
    type Config = Config;

    fn start(config: Config, host: &Host) -> Result<Self> {
        Ok(Self {
            config: config.into(),
            store: host.session_store(),
            objections: Objections::new(host),
            creating: Default::default(),
        })
    }

    fn register(plugin: &mut Registry<Self>) {
        plugin
            .hook::<BeforeTool>()
            .hook::<AfterTool>()
            .status_tool("path_guard_status");
    }
}

impl Hook<BeforeTool> for PathGuard {
    async fn on(&self, call: &BeforeTool, cx: &Context) -> Result<Verdict<Value>> {
        if let Some(reason) = self.objection_to_removals(&call.effects, cx) {
            return Ok(self.objections.raise(self.config.mode, reason));
        }
        let removes = call
            .effects
            .commands()
            .any(|it| matches!(it.program(), Some("rm" | "mv")));
        for path in call
            .effects
            .written_paths()
            .filter(|path| path.is_in_project())
        {
            let mut found = [Some(path.relative()), path.link()]
                .into_iter()
                .flatten()
                .find_map(|name| Some((name.to_owned(), self.config.kind(name)?)));
            if found.is_none() && removes && path.absolute().is_dir() {
                let (config, root, directory) = (
                    self.config.clone(),
                    cx.workspace().root.clone(),
                    path.absolute().to_owned(),
                );
                found = blocking(move || Ok(config.first_within(directory, &root))).await?;
            }
            if let Some((name, kind)) = found
                && !self.is_ordinary(path, kind, &call.effects, cx).await?
            {
                return Ok(self.objections.raise(
                    self.config.mode,
                    format!("`{name}` is protected. {}", kind.advice()),
                ));
            }
        }
        Ok(Verdict::Continue)
    }
}

impl Hook<AfterTool> for PathGuard {
    async fn on(&self, call: &AfterTool, _: &Context) -> Result<Verdict<String>> {
        let was_new = |path: &&ProjectPath| {
            wstack_api::lock(&self.creating).remove(path.relative()) && !call.is_error
        };
        let created: Vec<_> = call
            .effects
            .written_paths()
            .filter(was_new)
            .map(|path| path.relative().to_owned())
            .collect();
        if !created.is_empty() {
            let add = move |all: &mut BTreeSet<String>| {
                all.extend(created);
                Ok(())
            };
            self.store.update(CREATED, add).await?;
        }
        Ok(Verdict::Continue)
    }
}

impl PathGuard {
    /// Undo covers neither what lies outside the project nor its `.git`, so no command may remove
    /// those.
    fn objection_to_removals(&self, effects: &Effects, cx: &Context) -> Option<String> {
        let root = &cx.workspace().root;
        let is_confined = cx.is_sandboxed() && !effects.is_unconfined();
        let surroundings =
            std::cell::LazyCell::new(|| Surroundings::of(cx, &self.config.removable));
        for removal in effects
            .scripts()
            .flat_map(|script| script.removals(cx.env()))
        {
            match removal.path.strip_prefix(root) {
                Ok(name)
                    if self.config.loses_history(name, removal.is_whole)
                        && root.join(".git").exists() =>
                {
                    return Some(format!(
                        "`.git` is protected, and this would remove from it. {}",
                        Kind::Git.advice()
                    ));
                }
                Ok(_) => {}
                // The sandbox stops it, and has a temporary folder of its own.
                Err(_) if is_confined || surroundings.may_lose(&removal) => {}
                Err(_) => {
                    let what = if removal.is_whole { "" } else { "files in " };
                    return Some(format!(
                        "this removes {what}`{}`, which is outside the project, where undo cannot bring anything \
                         back. Copy instead of moving, or leave it to the user",
                        removal.path.display()
                    ));
                }
            }
        }
        None
    }

    async fn is_ordinary(
        &self,
        path: &ProjectPath,
        kind: Kind,
        effects: &Effects,
        cx: &Context,
    ) -> Result<bool> {
        let is_new = path.absolute().symlink_metadata().is_err();
        Ok(match kind {
            Kind::Migration if is_new => {
                wstack_api::lock(&self.creating).insert(path.relative().into());
                true
            }
            Kind::Migration => self
                .store
                .get::<BTreeSet<String>>(CREATED)
                .await?
                .is_some_and(|all| all.contains(path.relative())),
            Kind::Settings => !cx.is_trusted(),
            // The first step of most READMEs.
            Kind::Environment if is_new => effects.commands().any(|it| {
                it.program() == Some("cp")
                    && it.arguments().iter().any(|word| is_template(&word.text))
            }),
            _ => false,
        })
    }
}

impl Config {
    /// Whether a removal at this path from the project's root takes `.git` or a part of it.
    fn loses_history(&self, name: &Path, is_whole: bool) -> bool {
        if name.as_os_str().is_empty() || name == Path::new(".git") {
            let is_exempt = self
                .allow
                .as_ref()
                .is_some_and(|allow| allow.matches(".git"));
            return !is_exempt && (is_whole || !name.as_os_str().is_empty());
        }
        name.starts_with(".git") && self.kind(&wstack_api::with_slashes(name)).is_some()
    }

    /// `name` is a path from the project's root.
    fn kind(&self, name: &str) -> Option<Kind> {
        if self.allow.as_ref().is_some_and(|allow| allow.matches(name)) {
            return None;
        }
        if let Some(protected) = &self.protected {
            return protected.matches(name).then_some(Kind::Configured);
        }
        let (mut names, file) = (name.split('/'), name.rsplit('/').next().unwrap_or(name));
        match file {
            _ if name
                .split('/')
                .next()
                .is_some_and(|first| first.eq_ignore_ascii_case(".git")) =>
            {
                Some(Kind::Git)
            }
            _ if name.eq_ignore_ascii_case(".wrongstack/config.json") => Some(Kind::Settings),
            _ if names.clone().any(|name| GENERATED.contains(&name)) => None,
            _ if LOCKFILES.contains(&file) => Some(Kind::Lockfile),
            _ if file == ".env" || file.starts_with(".env.") && !is_template(file) => {
                Some(Kind::Environment)
            }
            _ => names
                .any(|name| name == "migrations")
                .then_some(Kind::Migration),
        }
    }

    /// Something protected that would go with this directory. A package's lockfile may go with its
    /// package.
    fn first_within(&self, directory: PathBuf, root: &Path) -> Option<(String, Kind)> {
        let (mut pending, mut budget) = (
            std::collections::VecDeque::from([directory]),
            0..MAX_ENTRIES_INSPECTED,
        );
        while let Some(directory) = pending.pop_front() {
            if GENERATED.iter().any(|name| directory.ends_with(name)) {
                continue;
            }
            for entry in directory.read_dir().into_iter().flatten().flatten() {
                budget.next()?;
                let name = wstack_api::with_slashes(entry.path().strip_prefix(root).ok()?);
                if let Some(kind) = self.kind(&name).filter(|kind| *kind != Kind::Lockfile) {
                    return Some((name, kind));
                }
                pending.extend(
                    entry
                        .file_type()
                        .is_ok_and(|it| it.is_dir())
                        .then(|| entry.path()),
                );
            }
        }
        None
    }
}

fn is_template(name: &str) -> bool {
    name.rsplit_once('.')
        .is_some_and(|(_, ending)| TEMPLATES.contains(&ending))
}

impl Kind {
    fn advice(self) -> &'static str {
        match self {
            Self::Lockfile => {
                "Change the manifest, and let the package manager update its lockfile"
            }
            Self::Environment => "Change `.env.example` instead, and tell the user what to set",
            Self::Settings => {
                "A change would end its trust, and so turn its guards off; ask the user to make it"
            }
            Self::Git => "Use a git command instead",
            Self::Migration => "It may have been applied already; add a new migration instead",
            Self::Configured => "Describe the change, and leave it to the user",
        }
    }
}
