//! The repository that a path lies in, and git set up for it.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use wstack_api::git::{Filters, Git};
use wstack_api::{Context, Error, ProjectPath, Result};

/// Its commands may change it, until [`for_looking`](Self::for_looking) is called.
pub struct Repository {
    pub root: PathBuf,
    /// Where commands start, and what their paths are from.
    directory: PathBuf,
    git: Git,
}

impl Repository {
    pub fn around(path: &ProjectPath, cx: &Context) -> Result<Self> {
        let is_within_reach =
            |folder: &&Path| cx.resolve(folder).is_in_project() || cx.may_read(folder);
        let mut folders = path.absolute().ancestors().take_while(is_within_reach);
        let root = folders
            .find(|folder| folder.join(".git").exists())
            .ok_or_else(|| {
                Error::not_found(format!("`{path}` is not in a git repository"))
                    .hint("`git init` makes one")
            })?;
        let directory = path
            .absolute()
            .ancestors()
            .find(|folder| folder.is_dir())
            .unwrap_or(root);
        let git = Git::for_changing(directory, cx.env(), cx.is_trusted());
        Ok(Self {
            root: root.into(),
            directory: directory.into(),
            git,
        })
    }

    #[must_use]
    pub fn at_root(self) -> Self {
        Self {
            directory: self.root.clone(),
            git: self.git.in_directory(&self.root),
            root: self.root,
        }
    }

    pub fn note_on_submodules(&self) -> Option<String> {
        let note = "uncommitted work inside submodules is not shown; `diff` takes one as `path`";
        self.root.join(".gitmodules").exists().then(|| note.into())
    }

    /// For commands that only read. The user's own filters, such as that of Git LFS, still run.
    pub async fn for_looking(self, cx: &Context) -> Result<Self> {
        let mut git =
            Git::for_looking(&self.directory, cx.env(), cx.is_trusted()).with_work_tree(&self.root);
        if !cx.is_trusted() {
            git = git.without_filters(Filters::OfRepository, cx).await?;
        }
        Ok(Self { git, ..self })
    }
}

impl Deref for Repository {
    type Target = Git;

    fn deref(&self) -> &Git {
        &self.git
    }
}
