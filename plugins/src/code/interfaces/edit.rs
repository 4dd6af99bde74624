//! The project on both sides of a call's changes.

use std::sync::Arc;

use wstack_analysis::modules::Project;
use wstack_analysis::outline::Outline;
use wstack_analysis::{Facet, Gap, Gaps, Index, Input, Source, off_thread};
use wstack_api::{Context, Result};

use crate::code::changes::Change;

pub struct Edit {
    pub before: Project,
    pub after: Project,
    /// The files whose declarations changed.
    pub files: Vec<File>,
}

pub struct File {
    pub path: Arc<str>,
    pub before: Option<Arc<Outline>>,
    after: Option<Arc<Outline>>,
    /// It had a syntax error and has none now, so its earlier outline is not to be trusted.
    pub is_mended: bool,
}

impl Edit {
    /// `None` if no declaration changed, which is known without the index.
    pub async fn of(
        changes: Vec<Change>,
        index: &Arc<Index>,
        cx: &Context,
    ) -> Result<(Option<Self>, Gaps)> {
        if changes.is_empty() {
            return Ok((None, Gaps::default()));
        }
        let (mut files, gaps) = off_thread(move || {
            let (mut files, mut gaps) = (Vec::new(), Gaps::default());
            for change in changes {
                match File::of(&change) {
                    Ok(file) => files.extend(file),
                    Err(gap) => gaps.add(change.path, gap),
                }
            }
            Ok((files, gaps))
        })
        .await?;
        if files.is_empty() {
            return Ok((None, gaps));
        }
        let mut before = Project::load(index, cx).await?;
        let is_ignored = |path: &str| {
            let is_listed = before.outlines.get(path).is_some()
                || before.outlines.gaps.iter().any(|it| it.0 == path);
            !is_listed && cx.workspace().root.join(path).exists()
        };
        files.retain(|it| !is_ignored(&it.path));
        let mut after = before.clone();
        for file in &files {
            before.outlines.set(&file.path, file.before.clone());
            after.outlines.set(&file.path, file.after.clone());
        }
        Ok((
            (!files.is_empty()).then_some(Self {
                before,
                after,
                files,
            }),
            gaps,
        ))
    }
}

impl File {
    fn of(change: &Change) -> Result<Option<Self>, Gap> {
        let (old, new) = (
            change.before::<Source>().ok().flatten(),
            change.after::<Source>()?,
        );
        let [old_flaw, new_flaw] = [&old, &new].map(|it| it.as_ref().and_then(Input::flaw));
        let is_mended = old_flaw.is_some() && new_flaw.is_none();
        // A fresh syntax error hides declarations, which would read as removed.
        if let Some(gap) = new_flaw.filter(|_| old_flaw.is_none()) {
            return Err(gap);
        }
        let [before, after] = [old, new].map(|it| it.map(|it| Arc::new(Outline::of(&it))));
        let is_same = before
            .as_ref()
            .zip(after.as_ref())
            .is_some_and(|(old, new)| old.declares_same(new));
        Ok((is_mended || !is_same).then(|| Self {
            path: change.path.clone(),
            before,
            after,
            is_mended,
        }))
    }
}
