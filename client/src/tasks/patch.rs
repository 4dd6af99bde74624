//! Draws what a task has changed, as a patch or as counts for each file.

use wstack_protocol::methods::FileChange;
use wstack_protocol::text::counted;

use crate::output::{BOLD, DIM, GREEN, PLAIN, RED};
use crate::ui::{Line, parts, width_of};

const MAX_BAR_COLUMNS: u64 = 20;
const MAX_PATH_COLUMNS: usize = 48;

/// Returns a patch in colour. A binary file's encoded bytes are left out.
pub fn lines(patch: &str) -> Vec<Line> {
    enum Part {
        Header,
        Hunks,
        Bytes,
    }
    let mut part = Part::Header;
    let mut lines = Vec::new();
    // A carriage return stays in its line, since it may be all that has changed.
    for line in patch.split_terminator('\n') {
        if line.starts_with("diff --git ") {
            part = Part::Header;
        } else if line.starts_with("@@ ") {
            part = Part::Hunks;
        } else if line == "GIT binary patch" {
            part = Part::Bytes;
            lines.push(Line::of(DIM, "The file is binary."));
        }
        match part {
            Part::Header => lines.push(Line::of(BOLD, line)),
            Part::Hunks => lines.push(parts::diff_line(line)),
            Part::Bytes => {}
        }
    }
    lines
}

/// Returns a row for each file and a row of totals, much as `git diff --stat` does.
pub fn stat(files: &[FileChange]) -> Vec<Line> {
    let changes = files.iter().map(|file| file.added + file.removed);
    let most = changes.max().unwrap_or(0);
    let digits = most.to_string().len();
    let paths = files.iter().map(|file| width_of(&file.path));
    let path_columns = paths.max().unwrap_or(0).min(MAX_PATH_COLUMNS);
    let bar = |sign: &str, lines: u64| {
        let columns = (lines * MAX_BAR_COLUMNS).div_ceil(most.max(MAX_BAR_COLUMNS));
        sign.repeat(columns as usize)
    };

    let mut rows = Vec::new();
    for file in files {
        let padding = " ".repeat(path_columns.saturating_sub(width_of(&file.path)));
        let mut row = Line::of(PLAIN, format!(" {}{padding} | ", file.path));
        if file.binary {
            row.push(DIM, "binary");
        } else {
            row.push(PLAIN, format!("{:digits$} ", file.added + file.removed));
            row.push(GREEN, bar("+", file.added));
            row.push(RED, bar("-", file.removed));
        }
        rows.push(row);
    }
    let added: u64 = files.iter().map(|file| file.added).sum();
    let removed: u64 = files.iter().map(|file| file.removed).sum();
    let totals = format!(
        " {} changed, {}(+), {}(-)",
        counted(files.len(), "file"),
        counted(added as usize, "insertion"),
        counted(removed as usize, "deletion"),
    );
    rows.push(Line::of(PLAIN, totals));
    rows
}
