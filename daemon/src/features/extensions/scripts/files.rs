//! A script's `readFile` and `writeFile`. Each file is held to the manifest and to the session's
//! rules.

use serde_json::{Value, json};
use wstack_api::{Context, Error, ErrorKind, Result, Snapshot};

use super::manifest::Manifest;

const MAX_FILE_BYTES: usize = 8 << 20;

pub async fn read(path: &str, manifest: &Manifest, cx: &Context) -> Result<Value> {
    let file = load(path, false, manifest, cx).await?;
    Ok(json!(file.bytes.as_deref().map(String::from_utf8_lossy)))
}

pub async fn write(
    path: &str,
    text: String,
    appends: bool,
    manifest: &Manifest,
    cx: &Context,
) -> Result<Value> {
    loop {
        let file = load(path, true, manifest, cx).await?;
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

/// Links are followed first, so the file that is judged is the one that is touched.
async fn load(path: &str, to_write: bool, manifest: &Manifest, cx: &Context) -> Result<Snapshot> {
    let file = cx.resolve(cx.workspace().root.join(path));
    let (globs, verb, key) = match to_write {
        true => (&manifest.writable, "writing", "write"),
        false => (&manifest.readable, "reading", "read"),
    };
    let refuse = |why: &str| {
        Err(Error::denied(format!(
            "{verb} `{}`, {why}",
            file.relative()
        )))
    };
    // Through these, a plugin could have programs run or guards turned off.
    let is_setting = |name: &str| {
        [".git", ".wrongstack", ".mcp.json"]
            .iter()
            .any(|it| name.eq_ignore_ascii_case(it))
    };
    if !file.is_in_project() || !globs.is_match(file.relative()) {
        return refuse(&format!("which is not in `permissions.{key}`"));
    }
    if to_write && file.relative().split('/').any(is_setting) {
        return refuse("which holds settings of git or wstack");
    }
    if !cx.may_read(file.absolute()) {
        return refuse("which the session's rules deny");
    }
    if file
        .absolute()
        .metadata()
        .is_ok_and(|it| it.len() > MAX_FILE_BYTES as u64)
    {
        return refuse("which is over 8 MiB");
    }
    cx.load(file.absolute()).await
}
