//! A launch agent, on macOS.

use std::path::{Path, PathBuf};

use wstack_protocol::{HOME_VARIABLE, Result};

use super::{Manager, Paths, no_manager, run, text, xml};

/// One home's launch agent.
pub struct Launchd {
    label: String,
    file: PathBuf,
    /// The user's login session.
    domain: String,
}

impl Launchd {
    /// Returns the agent with this label, for the user whose home directory is `user`.
    pub fn new(label: String, user: &Path) -> Self {
        #[cfg(unix)]
        let domain = format!("gui/{}", rustix::process::getuid().as_raw());
        #[cfg(not(unix))]
        let domain = String::new();
        Self {
            file: user.join(format!("Library/LaunchAgents/{label}.plist")),
            label,
            domain,
        }
    }

    fn target(&self) -> String {
        format!("{}/{}", self.domain, self.label)
    }
}

impl Manager for Launchd {
    fn title(&self) -> &'static str {
        "launchd"
    }

    fn check(&self) -> Result<()> {
        run("launchctl", &["print", &self.domain]).map_err(no_manager)
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.file.clone()]
    }

    fn contents(&self, paths: &Paths) -> Result<Vec<Vec<u8>>> {
        let label = &self.label;
        let program = xml(text(&paths.daemon, &[])?);
        let home = xml(text(&paths.home, &[])?);
        // With `--background`, finding another daemon is a success, which launchd does not retry.
        let list = format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key><array><string>{program}</string><string>--background</string></array>
  <key>EnvironmentVariables</key><dict><key>{HOME_VARIABLE}</key><string>{home}</string></dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
        );
        Ok(vec![list.into()])
    }

    fn enable(&self, is_busy: bool) -> Result<()> {
        run("launchctl", &["enable", &self.target()])?;
        // The file alone is enough for the next login.
        if is_busy {
            return Ok(());
        }
        self.disable()?;
        run(
            "launchctl",
            &["bootstrap", &self.domain, text(&self.file, &[])?],
        )
    }

    fn disable(&self) -> Result<()> {
        let is_loaded = run("launchctl", &["print", &self.target()]).is_ok();
        if is_loaded {
            run("launchctl", &["bootout", &self.target()])
        } else {
            Ok(())
        }
    }

    fn after_logout(&self) -> &'static str {
        "It stops when you log out."
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_names_this_program_and_this_home() {
        let launchd = Launchd::new("wstack".into(), Path::new("/u"));
        let list = launchd
            .contents(&Paths::example("/R&D <1>", "/my tools/"))
            .unwrap()
            .concat();
        let list = String::from_utf8(list).unwrap();
        assert!(
            list.contains("<array><string>/my tools/wstackd</string>"),
            "{list}"
        );
        assert!(
            list.contains("<key>WRONGSTACK_HOME</key><string>/R&amp;D &lt;1&gt;</string>"),
            "{list}"
        );
        assert_eq!(
            launchd.files(),
            [Path::new("/u/Library/LaunchAgents/wstack.plist")]
        );
    }
}
