//! Notifications on the desktop: through the session bus on Linux and the BSDs, `osascript` on
//! macOS, and PowerShell on Windows. The text is always passed as data.

#[cfg(not(any(windows, target_os = "macos")))]
mod bus;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use wstack_api::{CancellationToken, Environment, Exit, Process};
use wstack_core::process::{Launch, Processes};
use wstack_protocol::{Alert, Error, Result};

/// The variable that names a session's bus. Nothing else is taken for one.
const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";
/// How long a desktop may take to accept a notification.
const PATIENCE: Duration = Duration::from_secs(15);
/// How many alerts a notification of several names.
const MAX_NAMED: usize = 4;

/// Shows its two arguments as a title and a body.
const APPLE_SCRIPT: &str = "on run words_given
display notification (item 2 of words_given) with title (item 1 of words_given)
end run";

/// Shows two variables as a title and a body. A toast needs a registered sender, and takes
/// PowerShell's own.
const TOAST_SCRIPT: &str = "$ErrorActionPreference = 'Stop'; \
    $toasts = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, \
        ContentType = WindowsRuntime]; \
    $page = $toasts::GetTemplateContent('ToastText02'); \
    $texts = $page.GetElementsByTagName('text'); \
    $null = $texts.Item(0).AppendChild($page.CreateTextNode($env:WSTACK_TITLE)); \
    $null = $texts.Item(1).AppendChild($page.CreateTextNode($env:WSTACK_BODY)); \
    $id = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\\WindowsPowerShell\\v1.0\\powershell.exe'; \
    $toast = [Windows.UI.Notifications.ToastNotification]::new($page); \
    $toasts::CreateToastNotifier($id).Show($toast)";

/// The alerts that are to be shown, by the desktop that each belongs on.
#[derive(Default)]
pub struct Popups(BTreeMap<Option<String>, Group>);

/// The alerts that make one notification.
struct Group {
    alerts: Vec<Alert>,
    env: Environment,
}

/// The words of one notification.
struct Popup {
    title: String,
    body: String,
}

impl Popups {
    /// Adds an alert for the desktop that these variables name.
    pub fn add(&mut self, alert: Alert, env: Environment) {
        let bus = env.get(BUS_VARIABLE).map(String::from);
        let alerts = Vec::new();
        let group = self.0.entry(bus).or_insert(Group { alerts, env });
        group.alerts.push(alert);
    }

    /// Shows one notification on each desktop. A failure is only logged, because many machines have
    /// no desktop.
    pub async fn show(self, processes: Processes) {
        for group in self.0.into_values() {
            let popup = Popup::of(&group.alerts);
            let showing = popup.show(&group.env, &processes);
            match tokio::time::timeout(PATIENCE, showing).await {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::info!("no desktop notification: {}", error.message),
                Err(_) => tracing::info!("no desktop notification: the desktop did not answer"),
            }
        }
    }
}

impl Popup {
    fn of(alerts: &[Alert]) -> Self {
        if let [alert] = alerts {
            let project = alert.project.file_name().unwrap_or_default().display();
            let body = format!("{}\n{}", alert.message, alert.next);
            return Self {
                title: format!("{} ({project})", alert.title),
                body: body.trim_start().into(),
            };
        }
        let mut body = String::new();
        for alert in alerts.iter().take(MAX_NAMED) {
            body += &format!("{}\n", alert.title);
        }
        if alerts.len() > MAX_NAMED {
            body += &format!("and {} more\n", alerts.len() - MAX_NAMED);
        }
        Self {
            title: format!("{} updates from your agents", alerts.len()),
            body: body + "`wstack status --all` shows them",
        }
    }

    async fn show(&self, env: &Environment, processes: &Processes) -> Result<()> {
        if let Some(process) = self.program(env) {
            let never = CancellationToken::new();
            let folder = std::env::temp_dir();
            let launch = Launch::new(&folder, env, &never);
            let exit = processes.launch(process, &launch).await?.exit;
            if exit != Exit::Code(0) {
                return Err(Error::failed(format!("the system's program {exit}")));
            }
        }
        #[cfg(not(any(windows, target_os = "macos")))]
        if let Some(address) = env.get(BUS_VARIABLE) {
            bus::notify(address, &self.title, &self.body).await?;
        }
        Ok(())
    }

    /// Returns the program that shows the notification, on a system that has one. It is named by
    /// its whole path, because an agent may be able to write to a folder on the `PATH`.
    fn program(&self, env: &Environment) -> Option<Process> {
        if cfg!(target_os = "macos") {
            let arguments = ["-e", APPLE_SCRIPT, "--", &self.title, &self.body];
            return Some(Process::new("/usr/bin/osascript", arguments));
        }
        if cfg!(windows) {
            let system = Path::new(env.get("SystemRoot")?);
            let program = system.join(r"System32\WindowsPowerShell\v1.0\powershell.exe");
            let arguments = ["-NoProfile", "-NonInteractive", "-Command", TOAST_SCRIPT];
            let mut process = Process::new(program, arguments);
            process.env = vec![
                ("WSTACK_TITLE".into(), self.title.clone()),
                ("WSTACK_BODY".into(), self.body.clone()),
            ];
            return Some(process);
        }
        None
    }
}
