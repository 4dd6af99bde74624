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

/// Returns the browser's program. It runs outside the sandbox, so it is never one that a sandboxed
/// command could have written.
pub fn find(configured: Option<&str>, cx: &Context) -> Result<PathBuf> {
    if cfg!(windows) {
        return Err(
            Error::unavailable("the browser tools do not work on Windows")
                .hint("read pages with `fetch`; the user can run wstack under WSL"),
        );
    }
    let folders = cx.env().get("PATH").map(|list| beyond_reach(list, cx));
    let look_for = |name: &str| {
        // Nothing is relative to the project, or a repository could choose the program.
        let mut found = which::which_in_all(name, folders.as_ref(), Path::new("/")).ok()?;
        found.find(|program| !cx.sandbox_may_write(program))
    };
    let Some(name) = configured else {
        return CANDIDATES
            .iter()
            .copied()
            .find_map(look_for)
            .ok_or_else(|| {
                let message = "no browser is installed: Chromium, Chrome and Edge are not on the \
                           session's PATH";
                Error::not_found(message).hint(
                    "the user can install one, such as with `apt install chromium`, or set \
                 `tools.browser.executable`",
                )
            });
    };
    let setting = format!("`tools.browser.executable` is `{name}`");
    if Path::new(name).is_absolute() && cx.sandbox_may_write(name.as_ref()) {
        let error = Error::denied(format!("{setting}, which sandboxed commands could change"));
        let hint = "a browser runs outside the sandbox; the user can install one elsewhere";
        return Err(error.hint(hint));
    }
    look_for(name).ok_or_else(|| {
        Error::config(format!("{setting}, which is not a program"))
            .hint("the user can set it to the full path of Chromium, Chrome or Edge")
    })
}

/// Returns a list like `PATH` without the places that a sandboxed command could write to.
pub fn beyond_reach(list: &str, cx: &Context) -> String {
    let is_safe =
        |path: &Path| !cx.is_sandboxed() || path.is_absolute() && !cx.sandbox_may_write(path);
    let kept: Vec<_> = list
        .split(':')
        .filter(|path| is_safe(path.as_ref()))
        .collect();
    kept.join(":")
}
