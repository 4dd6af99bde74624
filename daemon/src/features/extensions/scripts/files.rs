//! A script's `readFile` and `writeFile`. Each file is held to the manifest and to the session's
//! rules.

use serde_json::{Value, json};
use wstack_api::{Context, Error, ErrorKind, Result, Snapshot};

use super::manifest::Manifest;

const MAX_FILE_BYTES: usize = 8 << 20;
/// Through these, a plugin could have programs run or guards turned off.
const SETTINGS: [&str; 3] = [".git", ".wrongstack", ".mcp.json"];

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Reading,
    Writing,
}

/// Returns a file's text, or null if there is no such file.
pub async fn read(path: &str, manifest: &Manifest, cx: &Context) -> Result<Value> {
    let file = load(path, Purpose::Reading, manifest, cx).await?;
    Ok(json!(file.bytes.as_deref().map(String::from_utf8_lossy)))
}

/// Replaces a file's text, or adds to it.
pub async fn write(
    path: &str,
    text: String,
    appends: bool,
    manifest: &Manifest,
    cx: &Context,
) -> Result<Value> {
    loop {
        let file = load(path, Purpose::Writing, manifest, cx).await?;
        let kept = file
            .bytes
            .as_deref()
            .filter(|_| appends)
            .unwrap_or_default();
        let whole = str::from_utf8(kept)
            .map_err(|_| Error::invalid(format!("`{path}` is not UTF-8")))?
            .to_owned()
            + &text;
        if whole.len() > MAX_FILE_BYTES {
            return Err(Error::limit(format!("writing more than 8 MiB to `{path}`")));
        }
        match cx.write_private(file, whole).await {
            // Another session has written it meanwhile.
            Err(error) if error.kind == ErrorKind::Conflict => {}
            Err(error) => {
                return Err(Error::new(
                    error.kind,
                    format!("writing `{path}`: {}", error.message),
                ));
            }
            Ok(()) => return Ok(true.into()),
        }
    }
}

/// Reads a file if the plugin may use it in this way. Links are followed first, so the file that is
/// judged is the one that is touched.
async fn load(path: &str, purpose: Purpose, manifest: &Manifest, cx: &Context) -> Result<Snapshot> {
    let file = cx.resolve(cx.workspace().root.join(path));
    let (globs, verb, key) = match purpose {
        Purpose::Writing => (&manifest.writable, "writing", "write"),
        Purpose::Reading => (&manifest.readable, "reading", "read"),
    };
    let refuse = |why: &str| {
        Err(Error::denied(format!(
            "{verb} `{}`, {why}",
            file.relative()
        )))
    };
    let is_setting = |name: &str| {
        SETTINGS
            .iter()
            .any(|setting| name.eq_ignore_ascii_case(setting))
    };
    if !file.is_in_project() || !globs.is_match(file.relative()) {
        return refuse(&format!("which is not in `permissions.{key}`"));
    }
    if purpose == Purpose::Writing && file.relative().split('/').any(is_setting) {
        return refuse("which holds settings of git or wstack");
    }
    if !cx.may_read(file.absolute()) {
        return refuse("which the session's rules deny");
    }
    let bytes = file.absolute().metadata().map_or(0, |found| found.len());
    if bytes > MAX_FILE_BYTES as u64 {
        return refuse("which is over 8 MiB");
    }
    cx.load(file.absolute()).await
}
