//! Which files a watch is about.

use std::path::{Component, Path, PathBuf};

use globset::GlobMatcher;
use wstack_api::{Workspace, with_slashes};
use wstack_protocol::{Error, Result};

/// A file, a folder or a glob inside a checkout.
pub struct Pattern {
    /// The part before the first wildcard, resolved.
    pub base: PathBuf,
    rest: GlobMatcher,
}

impl Pattern {
    /// Reads a pattern. `text` is a file, a folder or a glob. As in `.gitignore`, a glob without a
    /// slash holds at any depth.
    pub fn new(text: &str, cwd: &Path, root: &Path, recursive: bool) -> Result<Self> {
        let whole = Path::new(text);
        // A folder on the way to the project may have brackets in its name, and so may a file.
        let (start, path) = whole
            .strip_prefix(root)
            .map_or((cwd, whole), |inside| (root, inside));
        let exists = start.join(path).exists();
        let is_plain = |part: &Component<'_>| {
            exists
                || !part
                    .as_os_str()
                    .to_string_lossy()
                    .contains(['*', '?', '[', '{'])
        };
        let plain: PathBuf = path.components().take_while(is_plain).collect();
        let rest = with_slashes(&path.components().skip_while(is_plain).collect::<PathBuf>());
        let base = Workspace::new(root, start, None)
            .resolve(&plain)
            .absolute()
            .to_owned();
        if !base.starts_with(root) {
            return Err(
                Error::invalid(format!("`{text}` is outside the project")).hint(format!(
                    "only files under `{}` can be watched",
                    root.display()
                )),
            );
        }
        let rest = match rest.as_str() {
            "" | "." => if recursive { "**" } else { "*" }.into(),
            _ if recursive && path.components().count() == 1 && rest != "**" => {
                format!("**/{rest}")
            }
            _ => rest,
        };
        let mut glob = wstack_text::glob::builder(&rest).map_err(Error::limit)?;
        let glob = glob.literal_separator(true).build().map_err(|cause| {
            Error::invalid(format!("`{text}` is not a glob: {}", cause.kind()))
                .hint("write one such as 'src/**/*.rs'")
        })?;
        Ok(Self {
            base,
            rest: glob.compile_matcher(),
        })
    }

    /// Returns whether the file at this absolute path is meant.
    pub fn matches(&self, file: &Path) -> bool {
        file.strip_prefix(&self.base)
            .is_ok_and(|rest| rest.as_os_str().is_empty() || self.rest.is_match(rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mutation::{each_mutant, nested};

    #[test]
    fn no_pattern_reaches_outside_the_project() {
        let folder = tempfile::tempdir().unwrap();
        let root = wstack_api::follow_links(folder.path()).join("project");
        each_mutant(&["src/../é/**/*.{rs,[ch]}", "**"], |text| {
            let pattern = Pattern::new(text, &root, &root, true).ok();
            assert!(pattern.is_none_or(|pattern| !pattern.matches(&root.with_file_name("a.rs"))));
        });
        assert!(Pattern::new(&nested("{", "a", "}"), &root, &root, true).is_err());
    }
}
