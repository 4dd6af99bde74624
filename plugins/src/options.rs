//! Options that plugins of several kinds have.

use globset::{GlobSet, GlobSetBuilder};
use wstack_api::{Error, Result};

pub fn globs(
    option: &str,
    patterns: impl Iterator<Item = String>,
    ignores_case: bool,
) -> Result<GlobSet> {
    let invalid = |cause: String| {
        Error::config(format!("`{option}` has a bad pattern: {cause}"))
            .hint("write globs such as `src/**/name`")
    };
    let mut all = GlobSetBuilder::new();
    for pattern in patterns {
        let mut glob =
            wstack_text::glob::builder(pattern.trim_start_matches("./")).map_err(invalid)?;
        glob.literal_separator(true).case_insensitive(ignores_case);
        all.add(glob.build().map_err(|it| invalid(it.to_string()))?);
    }
    all.build().map_err(|it| invalid(it.to_string()))
}
