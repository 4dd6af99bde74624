//! A scheduled task, on Windows. It is given as XML, since `/SC ONLOGON` is for every user and
//! needs an administrator.

use std::path::{Path, PathBuf};

use wstack_protocol::{Error, HOME_VARIABLE, Result};

use super::{Manager, Paths, no_manager, run, text, xml};

/// One home's task.
pub struct LogonTask {
    name: String,
    file: PathBuf,
    account: Option<String>,
}

impl LogonTask {
    /// Returns the task with this name, whose definition is kept in the wstack home.
    pub fn new(name: String, home: &Path) -> Self {
        let domain = std::env::var("USERDOMAIN").ok();
        let user = std::env::var("USERNAME").ok();
        let account = domain
            .zip(user)
            .map(|(domain, user)| format!(r"{domain}\{user}"));
        Self {
            name,
            file: home.join("logon-task.xml"),
            account,
        }
    }
}

impl Manager for LogonTask {
    fn title(&self) -> &'static str {
        "Task Scheduler"
    }

    fn check(&self) -> Result<()> {
        run("schtasks", &["/Query"]).map_err(no_manager)
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.file.clone()]
    }

    fn contents(&self, paths: &Paths) -> Result<Vec<Vec<u8>>> {
        let unknown = || {
            Error::config("cannot tell whose logon is meant").hint("set USERDOMAIN and USERNAME")
        };
        let account = xml(self.account.as_deref().ok_or_else(unknown)?);
        // Both the scheduler and `cmd` expand `%`, even between quotes.
        let home = text(&paths.home, &['%', '"'])?;
        let client = text(&paths.client, &['%', '"'])?;
        // A task cannot set a variable, so `cmd` does. The client then starts the daemon without a
        // window.
        let arguments = xml(&format!(
            r#"/d /v:off /s /c "set "{HOME_VARIABLE}={home}" && "{client}" daemon start""#
        ));
        // By default a task does not run on battery, ends after three days and has a low priority.
        let task = format!(
            r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger><UserId>{account}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="User"><UserId>{account}</UserId><LogonType>InteractiveToken</LogonType></Principal>
  </Principals>
  <Settings>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="User">
    <Exec><Command>%SystemRoot%\System32\cmd.exe</Command><Arguments>{arguments}</Arguments></Exec>
  </Actions>
</Task>
"#
        );
        let task = format!("\u{feff}{task}");
        let bytes = task.encode_utf16().flat_map(u16::to_le_bytes).collect();
        Ok(vec![bytes])
    }

    fn enable(&self, is_busy: bool) -> Result<()> {
        let file = text(&self.file, &[])?;
        run(
            "schtasks",
            &["/Create", "/F", "/TN", &self.name, "/XML", file],
        )?;
        if is_busy {
            Ok(())
        } else {
            run("schtasks", &["/Run", "/TN", &self.name])
        }
    }

    fn disable(&self) -> Result<()> {
        let exists = run("schtasks", &["/Query", "/TN", &self.name]).is_ok();
        if exists {
            run("schtasks", &["/Delete", "/F", "/TN", &self.name])
        } else {
            Ok(())
        }
    }

    fn after_logout(&self) -> &'static str {
        "It stops when you sign out."
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_is_for_one_account_and_quotes_its_paths() {
        let task = LogonTask {
            name: "wstack".into(),
            file: PathBuf::new(),
            account: Some(r"PC\zoë".into()),
        };
        let bytes = task
            .contents(&Paths::example(r"C:\R&D", r"C:\My Tools\"))
            .unwrap()
            .concat();
        let units: Vec<_> = bytes
            .chunks(2)
            .map(|pair| u16::from_le_bytes([pair[0], pair[1]]))
            .collect();
        let xml = String::from_utf16(&units).unwrap();

        assert!(xml.starts_with("\u{feff}<?xml"));
        assert!(
            xml.contains(r"<LogonTrigger><UserId>PC\zoë</UserId>"),
            "{xml}"
        );
        let command = r#"/c "set "WRONGSTACK_HOME=C:\R&amp;D" &amp;&amp; "C:\My Tools\wstack" daemon start"<"#;
        assert!(xml.contains(command), "{xml}");
        assert!(
            task.contents(&Paths::example(r"C:\%PATH%", r"C:\"))
                .is_err()
        );
    }
}
