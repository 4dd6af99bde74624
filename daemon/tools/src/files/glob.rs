//! The `glob` tool, which lists files by name.

use std::num::NonZeroUsize;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Context, Exposure, Output, Plan, Presentation, ProjectPath, Result, Tool, blocking,
};

use super::Files;
use crate::walk::{self, Listing, NameFilter};

/// Lists the files that match a glob, such as `src/**/*.rs`. Ignored files are left out.
#[derive(Deserialize, JsonSchema)]
pub struct Glob {
    pattern: String,
    /// The directory to look in; the project's root by default.
    path: Option<String>,
    /// 1000 by default, 5000 at most.
    limit: Option<NonZeroUsize>,
}

impl Tool<Glob> for Files {
    const NAME: &str = "glob";
    const PRESENTATION: Presentation = Presentation::SEARCH;
    const EXPOSURE: Exposure = Exposure::Listed;

    async fn prepare(
        &self,
        Glob {
            pattern,
            path,
            limit,
        }: Glob,
        cx: &Context,
    ) -> Result<Plan<'_>> {
        let under = walk::start(path.as_deref(), cx);
        let filter = NameFilter::new(&pattern)?;
        let limit = limit.map_or(1000, NonZeroUsize::get).min(5000);
        Ok(Plan::read(&under)
            .about(pattern)
            .then(move |cx| blocking(move || list(&under, &filter, limit, &cx))))
    }
}

fn list(under: &ProjectPath, filter: &NameFilter, limit: usize, cx: &Context) -> Result<Output> {
    let mut listing = Listing::new(limit);
    let mut files = walk::gather(under, Some(filter), cx, || |_: &Path| Some(()))?;
    walk::sort_first(&mut files, limit);
    for (file, ()) in &files {
        listing.add(|| walk::shown(file, cx));
    }
    let note = match listing.left_out {
        0 => listing
            .text
            .is_empty()
            .then(|| "no files match; ignored files are not listed".into()),
        count => Some(format!(
            "{count} more left out; narrow the pattern or the path"
        )),
    };
    Ok(Output::from(listing.text).with_note(note))
}
