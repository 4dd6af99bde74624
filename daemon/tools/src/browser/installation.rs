//! Finds a browser that speaks the DevTools protocol.

use std::path::{Path, PathBuf};

use wstack_api::{Context, Error, Result};

const CANDIDATES: &[&str] = &[
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "microsoft-edge-stable",
    #[cfg(target_os = "macos")]
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    #[cfg(target_os = "macos")]
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    #[cfg(target_os = "macos")]
    "/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge",
];

pub fn find(configured: Option<&str>, cx: &Context) -> Result<PathBuf> {
    if cfg!(windows) {
        return Err(
            Error::unavailable("the browser tools do not work on Windows")
                .hint("read pages with `fetch`; the user can run wstack under WSL"),
        );
    }
    refuse_if_sandboxed(cx)?;
    // Nothing is relative to the project, or a repository could choose the program.
    let look_for = |name: &str| which::which_in(name, cx.env().get("PATH"), Path::new("/")).ok();
    match configured {
        Some(name) => look_for(name).ok_or_else(|| {
            Error::config(format!("`tools.browser.executable` is `{name}`, which is not a program"))
                .hint("the user can set it to the full path of Chromium, Chrome or Edge")
        }),
        None => CANDIDATES.iter().copied().find_map(look_for).ok_or_else(|| {
            Error::not_found("no browser is installed: Chromium, Chrome and Edge are not on the session's PATH")
                .hint("the user can install one, such as with `apt install chromium`, or set `tools.browser.executable`")
        }),
    }
}

pub fn refuse_if_sandboxed(cx: &Context) -> Result<()> {
    match cx.is_sandboxed() {
        true => Err(Error::denied(
            "the session is sandboxed, and a browser would run outside the sandbox",
        )
        .hint("tell the user; only they can lift it")),
        false => Ok(()),
    }
}
