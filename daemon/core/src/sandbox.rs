//! Confines commands to the project and a temporary folder, with no sockets.

#[cfg_attr(
    all(target_os = "linux", target_pointer_width = "64"),
    path = "sandbox/linux.rs"
)]
#[cfg_attr(
    not(all(target_os = "linux", target_pointer_width = "64")),
    path = "sandbox/elsewhere.rs"
)]
mod system;

use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::process::Command;
use wstack_api::{Error, Result, follow_links};

/// The rules that confine commands, with their temporary folder. Dropping it removes that folder.
pub struct Sandbox {
    rules: Arc<system::Rules>,
    temporary: TempDir,
}

impl Sandbox {
    /// Makes a sandbox for a project. Fails unless the system can enforce all of it, and keep
    /// `protected` out of reach.
    pub fn new(project: &Path, protected: &[&Path]) -> Result<Self> {
        let overlaps =
            |path: &std::path::PathBuf| path.starts_with(project) || project.starts_with(path);
        if let Some(path) = protected
            .iter()
            .map(|path| follow_links(path))
            .find(overlaps)
        {
            return Err(Error::config(format!(
                "cannot sandbox `{}`: commands could write to wstack's own `{}`",
                project.display(),
                path.display()
            ))
            .hint("work in a folder that is apart from the wstack home"));
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let temporary = builder.prefix("wstack-sandbox-").tempdir();
        let temporary =
            temporary.map_err(|cause| Error::io("create the sandbox's temporary folder", cause))?;
        let rules = system::Rules::new(&[project, temporary.path()]).map_err(|cause| {
            Error::config(format!("the sandbox cannot be enforced here: {cause}")).hint(
                "it needs Linux 6.2 or later with Landlock on; `--no-sandbox` runs without it",
            )
        })?;
        Ok(Self {
            rules: Arc::new(rules),
            temporary,
        })
    }

    /// Has a command enter the sandbox. It does not start if the system refuses any part.
    pub(crate) fn confine(&self, command: &mut Command) {
        command.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, self.temporary.path())));
        self.rules.clone().impose_on(command);
    }
}
