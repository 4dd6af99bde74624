//! Options that plugins of several kinds have.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use wstack_api::{Error, Result};

pub fn globs(option: &str, patterns: impl Iterator<Item = String>, ignores_case: bool) -> Result<GlobSet> {
    let invalid = |cause: globset::Error| {
        Error::config(format!("`{option}` has a bad pattern: {cause}"))
            .hint("write globs such as `src/**/name`")
    };
    let mut all = GlobSetBuilder::new();
    for pattern in patterns {
        let mut glob = GlobBuilder::new(pattern.trim_start_matches("./"));
        all.add(glob.literal_separator(true).case_insensitive(ignores_case).build().map_err(invalid)?);
    }
    all.build().map_err(invalid)
}
