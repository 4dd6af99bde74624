//! Reading a report that a tool has left on disk.

use std::io::Read;

use serde::de::DeserializeOwned;
use wstack_api::{Context, Error, ProjectPath, Result, cannot_read, open_regular};

const MAX_BYTES: u64 = 64 << 20;

/// Blocks. `parse` answers with what is wrong, in words that follow "it" or stand alone.
pub fn read<T>(
    file: &ProjectPath,
    cx: &Context,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T> {
    if !cx.may_read(file.absolute()) {
        return Err(Error::denied(format!(
            "`{file}` is outside the project or denied by a rule"
        ))
        .hint("the user can check with `wstack permissions`"));
    }
    let (opened, mut bytes) = (open_regular(file)?, Vec::new());
    if opened.metadata().is_ok_and(|it| it.len() > MAX_BYTES) {
        return Err(
            Error::limit(format!("`{file}` is larger than {} MiB", MAX_BYTES >> 20)).hint(
                "have the tool write a smaller report, without raw samples or third-party code",
            ),
        );
    }
    opened
        .take(MAX_BYTES)
        .read_to_end(&mut bytes)
        .map_err(|cause| cannot_read(file, cause))?;
    let parsed = match wstack_text::decode(&bytes).unless_binary() {
        None => Err("it is not text".into()),
        Some(report) if report.text.trim().is_empty() => Err("it is empty".into()),
        Some(report) => parse(report.text.trim_start()),
    };
    parsed.map_err(|problem| {
        Error::invalid(format!("cannot use `{file}`: {problem}"))
            .hint("check the path, or run the tool that writes it again, to its end")
    })
}

/// serde_json refuses more than 128 levels.
pub fn json<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|cause| match cause.is_eof() {
        true => "it is cut off".into(),
        false => format!(
            "its JSON is wrong at line {}, column {}",
            cause.line(),
            cause.column()
        ),
    })
}

/// roxmltree does not recurse, so any depth is safe.
pub fn xml(text: &str) -> Result<roxmltree::Document<'_>, String> {
    // Cobertura's reports name a DTD, which is never fetched.
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    roxmltree::Document::parse_with_options(text, options).map_err(|cause| match cause {
        roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream => {
            "it is cut off".into()
        }
        _ => format!("its XML is cut off or wrong at {}", cause.pos()),
    })
}
