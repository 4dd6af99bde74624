//! Globs within a size limit, because `globset` panics on one that is too large to compile.

pub use globset::{GlobBuilder, GlobMatcher};

const MAX_BYTES: usize = 4096;
const MAX_BRACES: usize = 64;

/// Returns a builder for a glob that is small enough to compile, or the reason for refusing it.
pub fn builder(pattern: &str) -> Result<GlobBuilder<'_>, String> {
    if pattern.len() > MAX_BYTES || pattern.matches('{').count() > MAX_BRACES {
        return Err(format!(
            "a glob may have {MAX_BYTES} bytes and {MAX_BRACES} pairs of braces"
        ));
    }
    Ok(GlobBuilder::new(pattern))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_intricate_glob_that_is_taken_compiles() {
        let deepest = "{a,*".repeat(MAX_BRACES) + &"}".repeat(MAX_BRACES);
        let glob = builder(&deepest).unwrap().build().unwrap();
        assert!(glob.compile_matcher().is_match("a"));
        assert!(builder(&format!("{{{deepest}}}")).is_err());
        assert!(builder(&"a".repeat(MAX_BYTES + 1)).is_err());
    }
}
