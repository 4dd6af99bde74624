//! Which files a tool or a hook is about.

use std::sync::Arc;

use wstack_analysis::Gaps;
use wstack_api::{Context, Error, Plan, ProjectPath, Result, cannot_read};

pub fn usual_excluded_folders() -> Vec<String> {
    ["node_modules", "dist", ".git", "coverage", "vendor"]
        .map(String::from)
        .into()
}

/// From a plugin's options. Cheap to clone.
#[derive(Clone)]
pub struct Selection {
    endings: Arc<[String]>,
    excluded_folders: Arc<[String]>,
}

impl Selection {
    /// No extensions means any. `ts` is taken for `.ts`.
    pub fn new(extensions: &[String], excluded_folders: &[String]) -> Self {
        let endings = extensions
            .iter()
            .map(|it| format!(".{}", it.trim_start_matches(['*', '.'])))
            .collect();
        Self {
            endings,
            excluded_folders: excluded_folders
                .iter()
                .map(|it| it.trim_matches('/').to_owned())
                .collect(),
        }
    }

    /// By its path from the project's root.
    pub fn admits(&self, path: &str) -> bool {
        let is_excluded = |folder: &String| {
            path.rsplit('/').skip(1).any(|it| it == folder) || is_within(path, folder)
        };
        self.has_ending(path) && !self.excluded_folders.iter().any(is_excluded)
    }

    fn has_ending(&self, path: &str) -> bool {
        self.endings.is_empty() || self.endings.iter().any(|it| path.ends_with(it))
    }
}

/// The file or the folder that a tool's `path` names. Cheap to clone.
#[derive(Clone)]
pub struct Scope {
    pub path: Arc<ProjectPath>,
    pub is_file: bool,
}

impl Scope {
    /// Without a path, the whole project.
    pub fn new(path: Option<&str>, cx: &Context) -> Result<Self> {
        let path = path.map_or_else(|| cx.resolve(&cx.workspace().root), |it| cx.resolve(it));
        if !path.is_in_project() {
            return Err(Error::invalid(format!("`{path}` is outside the project"))
                .hint("only the project's own code is analysed"));
        }
        let is_file = !path
            .absolute()
            .metadata()
            .map_err(|cause| cannot_read(&path, cause))?
            .is_dir();
        Ok(Self {
            path: path.into(),
            is_file,
        })
    }

    pub fn plan<'a>(&self) -> Plan<'a> {
        Plan::read(&self.path)
    }

    pub fn contains(&self, path: &str) -> bool {
        is_within(path, self.path.relative())
    }

    /// The files in it that the options select. An excluded folder counts if the scope itself is in
    /// it.
    pub fn filter(
        &self,
        selection: &Selection,
    ) -> impl Fn(&str) -> bool + Clone + Send + Sync + use<> {
        let (scope, selection, own) = (self.clone(), selection.clone(), self.path.relative());
        let named = if own == "." { 0 } else { own.len() };
        move |path| {
            scope.contains(path)
                && if scope.is_file {
                    selection.has_ending(path)
                } else {
                    selection.admits(&path[named..])
                }
        }
    }

    /// Fails if nothing at all was looked at, which must not pass for a clean result.
    pub fn expect_files(&self, analysed: usize, gaps: &Gaps) -> Result<()> {
        if analysed > 0 || !gaps.is_empty() {
            return Ok(());
        }
        Err(
            Error::invalid(format!("there is nothing to analyse in `{}`", self.path)).hint(
                "ignored files are left out; `wstack plugins info` shows a plugin's extensions",
            ),
        )
    }
}

fn is_within(path: &str, place: &str) -> bool {
    place == "."
        || path
            .strip_prefix(place)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
