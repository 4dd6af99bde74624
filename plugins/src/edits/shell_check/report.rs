use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wstack_api::{Error, Result};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Style,
    Info,
    #[default]
    Warning,
    Error,
}

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Deserialize)]
pub struct Finding {
    file: String,
    line: u64,
    column: u64,
    pub level: Level,
    code: u32,
    message: String,
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            file,
            line,
            column,
            level,
            code,
            message,
        } = self;
        write!(f, "{file}:{line}:{column}: {level} SC{code}: {message}")
    }
}

/// Reads `--format=json1` about the script called `name`.
pub fn parse(output: &str, name: &str) -> Option<Vec<Finding>> {
    #[derive(Deserialize)]
    struct Report {
        comments: Vec<Finding>,
    }
    let Report { comments } = serde_json::from_str(output).ok()?;
    Some(
        comments
            .into_iter()
            .map(|it| Finding {
                file: name.into(),
                ..it
            })
            .collect(),
    )
}

pub fn csv(found: &[Finding]) -> Result<Vec<u8>> {
    // A spreadsheet would run a cell that starts like a formula.
    let as_text = |cell: &str| match cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        true => format!("'{cell}"),
        false => cell.into(),
    };
    let mut table = csv::Writer::from_writer(Vec::new());
    table
        .write_record(["file", "line", "column", "level", "code", "message"])
        .map_err(Error::failed)?;
    for it in found {
        let row = (
            as_text(&it.file),
            it.line,
            it.column,
            it.level,
            format!("SC{}", it.code),
            as_text(&it.message),
        );
        table.serialize(row).map_err(Error::failed)?;
    }
    table.into_inner().map_err(Error::failed)
}
