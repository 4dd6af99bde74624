//! The browser's process, which all sessions of the daemon share.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use wstack_api::protocol::text::headline;
use wstack_api::{
    CancellationToken, Captured, Child, Context, Error, Exit, Process, Result, blocking,
};

use super::cdp::Target;
use super::installation;
use super::profile::Profile;

/// Chromium takes commands on descriptor 3 and answers on 4.
const ON_PIPES: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
/// The variables that it gets of the session's, beside those that name places.
const INHERITED: &[&str] = &["LANG", "LANGUAGE", "LC_ALL", "TZ"];
/// The variables that name places from which it loads programs and settings.
const INHERITED_PLACES: &[&str] = &[
    "PATH",
    "HOME",
    "FONTCONFIG_FILE",
    "FONTCONFIG_PATH",
    "LD_LIBRARY_PATH",
];
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--enable-automation",
    "--hide-scrollbars",
    "--disable-smooth-scrolling",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-gpu",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-breakpad",
    // No connection but to a session's proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-field-trial-config",
    "--disable-features=AutofillServerCommunication,HttpsUpgrades,InitialWebUI,MediaRouter,\
     OptimizationHints,PaintHolding,PreloadTopChromeWebUI,Translate,WebUIOmniboxAimPopup,WebUIOmniboxPopup,\
     WebUIReloadButton",
    // Every tab runs as if it were in front, and loads each page anew.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-back-forward-cache",
    // No site shares a process with another, whatever the browser's maker has chosen for this
    // machine.
    "--site-per-process",
];
const FAREWELL: Duration = Duration::from_secs(2);

/// The running browsers, by their program. There are several only if sessions name different ones.
#[derive(Default)]
pub struct Pool(tokio::sync::Mutex<HashMap<PathBuf, Weak<Chromium>>>);

/// Dropping it ends the process and removes its profile.
pub struct Chromium {
    pub browser: Target,
    pub version: String,
    pub pid: u32,
    /// A folder that goes with the process, and that no sandboxed command can reach.
    pub folder: PathBuf,
    /// Fires once the process and its profile are gone, for whatever reason.
    pub gone: CancellationToken,
    _wanted: DropGuard,
}

impl Pool {
    pub async fn running(&self, program: &Path) -> Option<Arc<Chromium>> {
        usable(self.0.lock().await.get(program)?)
    }

    pub async fn get(&self, program: &Path, cx: &Context) -> Result<Arc<Chromium>> {
        let mut all = self.0.lock().await;
        if let Some(running) = all.get(program).and_then(usable) {
            return Ok(running);
        }
        let started = Arc::new(Chromium::start(program, cx).await?);
        all.insert(program.into(), Arc::downgrade(&started));
        Ok(started)
    }
}

fn usable(chromium: &Weak<Chromium>) -> Option<Arc<Chromium>> {
    chromium
        .upgrade()
        .filter(|it| it.browser.why_ended().is_none())
}

impl Chromium {
    async fn start(program: &Path, cx: &Context) -> Result<Self> {
        let profile = blocking(Profile::create).await?;
        let started = cx.start(command(program, profile.path(), cx))?;
        let (browser, talk) = Target::connect(started.stdin, started.stdout);
        let (unwanted, gone, pid) = (
            CancellationToken::new(),
            CancellationToken::new(),
            started.child.id(),
        );
        let wanted = unwanted.clone().drop_guard();
        let folder = profile.path().to_owned();
        let mut running = Running {
            child: started.child,
            _profile: profile,
            _gone: gone.clone().drop_guard(),
        };
        let (last_words, ended) = (tokio::spawn(last_line(started.stderr)), browser.clone());
        tokio::spawn(async move {
            let crashed = unwanted.run_until_cancelled(talk).await.is_some();
            ended.end(if crashed {
                running.crash().await
            } else {
                Error::conflict("the browser was closed")
            });
            tokio::task::spawn_blocking(|| drop(running));
        });

        let version = match browser
            .get("Browser.getVersion", json!({}), "product")
            .await
        {
            Ok(version) => version,
            Err(_) => {
                let said = timeout(FAREWELL, last_words)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                return Err(Error::failed(format!(
                    "`{}` did not start: {said}",
                    program.display()
                ))
                .hint(
                    "the user can repair it, or name another browser in `tools.browser.executable`",
                ));
            }
        };
        // Each new tab and worker waits until its session's monitor is ready for it.
        let attach = json!({ "autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true });
        browser.call("Target.setAutoAttach", attach).await?;
        Ok(Self {
            browser,
            version,
            pid,
            gone,
            folder,
            _wanted: wanted,
        })
    }
}

/// In the order in which they must be dropped.
struct Running {
    child: Box<dyn Child>,
    _profile: Profile,
    _gone: DropGuard,
}

impl Running {
    async fn crash(&mut self) -> Error {
        let how = match timeout(FAREWELL, self.child.wait()).await {
            Ok(Exit::Code(code)) => format!("exited with status {code}"),
            Ok(Exit::Signal(signal)) => format!("was killed by signal {signal}"),
            _ => "stopped answering".into(),
        };
        Error::unavailable(format!("the browser {how}, and its sessions are lost"))
            .hint("`browser_open` starts it again")
    }
}

fn command(program: &Path, profile: &Path, cx: &Context) -> Process {
    let mut process = Process::new("/usr/bin/env", ["-i"]);
    let (folder, arguments) = (profile.display(), &mut process.args);
    arguments.extend(
        INHERITED
            .iter()
            .filter_map(|name| Some(format!("{name}={}", cx.env().get(name)?))),
    );
    for name in INHERITED_PLACES {
        let places = installation::beyond_reach(cx.env().get(name).unwrap_or_default(), cx);
        if !places.is_empty() {
            arguments.push(format!("{name}={places}"));
        }
    }
    arguments.extend(
        ["TMPDIR", "CHROME_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| format!("{name}={folder}")),
    );
    arguments.extend(["/bin/sh", "-c", ON_PIPES, &program.to_string_lossy()].map(String::from));
    arguments.extend(FLAGS.iter().map(|flag| (*flag).to_owned()));
    arguments.push(format!("--user-data-dir={folder}"));
    // Chromium refuses to start its own sandbox as root.
    #[cfg(unix)]
    arguments.extend(
        rustix::process::geteuid()
            .is_root()
            .then(|| "--no-sandbox".to_owned()),
    );
    process.cwd = Some(profile.into());
    // All sessions share it, and each confines its pages by a proxy of its own.
    process.is_unconfined = true;
    // `env` itself would load the libraries that these name.
    process.unset = cx
        .env()
        .for_commands()
        .map(|(name, _)| name.clone())
        .collect();
    process
}

/// Reads to the end, or Chromium would block on its log. A fatal error counts for more than the
/// stack after it.
async fn last_line(mut stderr: impl AsyncRead + Unpin) -> String {
    let (mut log, mut buffer) = (Captured::keeping(16 << 10), vec![0; 4 << 10]);
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        log.push(&buffer[..count]);
    }
    let log = log.text();
    let line = log
        .lines()
        .find(|it| it.contains("FATAL"))
        .or(log.lines().rfind(|it| !it.trim().is_empty()));
    headline(line.unwrap_or("it printed nothing"), 500)
}
