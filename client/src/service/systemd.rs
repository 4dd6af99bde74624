//! A user service and its socket, made from the units in `systemd/`.

use std::path::{Path, PathBuf};

use wstack_protocol::{HOME_VARIABLE, Result};

use super::{Manager, Paths, no_manager, run, text};

const SERVICE: &str = include_str!("../../../systemd/wstack.service");
const SOCKET: &str = include_str!("../../../systemd/wstack.socket");

/// One home's two units.
pub struct Systemd {
    folder: PathBuf,
    service: String,
    socket: String,
}

impl Systemd {
    /// Returns the units with this name, for the user whose home directory is `user`.
    pub fn new(name: String, user: &Path) -> Self {
        let config = std::env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .filter(|path| path.is_absolute());
        let folder = config
            .unwrap_or_else(|| user.join(".config"))
            .join("systemd/user");
        Self {
            folder,
            service: format!("{name}.service"),
            socket: format!("{name}.socket"),
        }
    }
}

impl Manager for Systemd {
    fn title(&self) -> &'static str {
        "systemd"
    }

    fn check(&self) -> Result<()> {
        systemctl(&["show", "--property=Version"]).map_err(no_manager)
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![
            self.folder.join(&self.service),
            self.folder.join(&self.socket),
        ]
    }

    fn contents(&self, paths: &Paths) -> Result<Vec<Vec<u8>>> {
        // systemd refuses these in a program's path, however they are escaped.
        let program = quoted(text(&paths.daemon, &['"', '\'', '\\'])?);
        let home = quoted(&format!("{HOME_VARIABLE}={}", text(&paths.home, &[])?));
        // An address is not unquoted; only specifiers are expanded in it.
        let address = text(&paths.socket, &[])?.replace('%', "%%");
        let fill = |line: &str| match line.split_once('=') {
            Some((key @ "ExecStart", _)) => format!("{key}={program}\n"),
            Some((key @ "Environment", _)) => format!("{key}={home}\n"),
            Some((key @ "ListenStream", _)) => format!("{key}={address}\n"),
            Some((key, "wstack.socket")) => format!("{key}={}\n", self.socket),
            _ => format!("{line}\n"),
        };
        let unit = |template: &str| template.lines().map(fill).collect::<String>().into_bytes();
        Ok(vec![unit(SERVICE), unit(SOCKET)])
    }

    fn enable(&self, _is_busy: bool) -> Result<()> {
        // The service itself waits for a busy daemon.
        systemctl(&["daemon-reload"])?;
        if let Err(error) = systemctl(&["enable", "--now", &self.socket, &self.service]) {
            _ = systemctl(&["disable", &self.socket, &self.service]);
            let hint = format!("`journalctl --user -u {}` may say why", self.service);
            return Err(error.hint(hint));
        }
        Ok(())
    }

    fn disable(&self) -> Result<()> {
        let mut arguments = vec!["disable", "--now"];
        for unit in [&self.socket, &self.service] {
            if self.folder.join(unit).exists() {
                arguments.push(unit);
            }
        }
        systemctl(&arguments)
    }

    fn forget(&self) -> Result<()> {
        systemctl(&["daemon-reload"])
    }

    fn is_enabled(&self) -> bool {
        self.folder
            .join("default.target.wants")
            .join(&self.service)
            .exists()
    }

    fn after_logout(&self) -> &'static str {
        "It stops when you log out, unless lingering is on: `loginctl enable-linger` keeps it \
         running from boot."
    }
}

fn systemctl(arguments: &[&str]) -> Result<()> {
    run("systemctl", &[&["--user"], arguments].concat())
}

/// Returns a word as a unit file must have it.
fn quoted(word: &str) -> String {
    let escaped = word
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('%', "%%");
    format!("\"{escaped}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_is_escaped_in_its_own_way() {
        let systemd = Systemd::new("wstack-1".into(), Path::new("/u"));
        let units = systemd
            .contents(&Paths::example(r#"/a "b"\5%"#, "/$x 1%/"))
            .unwrap()
            .concat();
        let units = String::from_utf8(units).unwrap();
        for line in [
            r#"ExecStart="/$x 1%%/wstackd""#,
            r#"Environment="WRONGSTACK_HOME=/a \"b\"\\5%%""#,
            r#"ListenStream=/a "b"\5%%/run/wstackd.sock"#,
            "Requires=wstack-1.socket",
        ] {
            assert!(
                units.lines().any(|written| written == line),
                "{line} is not in {units}"
            );
        }
        assert!(
            systemd
                .contents(&Paths::example("/a\nExecStartPre=x", "/"))
                .is_err()
        );
        assert!(systemd.contents(&Paths::example("/a", "/it's/")).is_err());
    }
}
