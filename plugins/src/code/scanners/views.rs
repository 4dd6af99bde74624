//! The files of markup that users get to see.

use std::sync::Arc;

use wstack_analysis::markup::{Markup, is_sample};
use wstack_analysis::{Files, Index};
use wstack_api::{Context, Error, Host, Result};

use crate::code::scope::{Scope, Selection, usual_excluded_folders};
use crate::report::counted;

pub struct Views {
    index: Arc<Index>,
    selection: Selection,
}

impl Views {
    /// `option` is the key that lists the extensions.
    pub fn new(extensions: &[String], option: &str, host: &Host) -> Result<Self> {
        if extensions.is_empty() {
            return Err(Error::config(format!("`{option}` is empty"))
                .hint("list an extension, or disable the plugin"));
        }
        Ok(Self {
            index: host.project_shared(),
            selection: Selection::new(extensions, &usual_excluded_folders()),
        })
    }

    pub fn index(&self) -> &Arc<Index> {
        &self.index
    }

    pub fn is_watched(&self, path: &str) -> bool {
        self.selection.admits(path) && !is_sample(path)
    }

    /// Tests and stories are read only if the scope has nothing else. The note tells of those left
    /// out.
    pub async fn scan<T: Send + 'static>(
        &self,
        scope: &Scope,
        cx: &Context,
        work: impl Fn(&Markup) -> T + Send + Sync + 'static,
    ) -> Result<(Files<T>, Option<String>)> {
        let admits = scope.filter(&self.selection);
        let paths = self.index.paths(cx, admits.clone()).await?;
        let samples = paths.iter().filter(|it| is_sample(it)).count();
        let reads_samples = samples == paths.len();
        let files = self
            .index
            .scan(
                cx,
                move |path| admits(path) && (reads_samples || !is_sample(path)),
                work,
            )
            .await?;
        scope.expect_files(files.found.len(), &files.gaps)?;
        let note = format!(
            "Left out {} of tests and stories.",
            counted(samples, "file")
        );
        Ok((files, (samples > 0 && !reads_samples).then_some(note)))
    }
}
