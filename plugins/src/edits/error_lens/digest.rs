use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use wstack_toolchain::clip;

/// What a line that states the error looks like, from the surest sign to the weakest.
static ERRORS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"^\s*(E\s+)?([A-Za-z_.]*(Error|Exception)( \[[A-Z_]+\])?(:|$)|error(\[[A-Z0-9]+\])?:|panic:)|^E   |panicked at |: (fatal )?error( TS[0-9]+)?:",
        r"^\s*(fatal:|FAILED |FAIL |--- FAIL|npm (ERR!|error))|\.go:[0-9]+:[0-9]+: ",
        r"(?i-u)\b(error|failed|cannot|not found|denied|no such file)\b",
    ]
    .map(|it| Regex::new(it).expect("a valid pattern"))
});

static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"File "([^"]+)", line ([0-9]+)|([^\s()'"`,=]+\.[A-Za-z]{1,6})[:(]([0-9]+)"#;
    Regex::new(pattern).expect("a valid pattern")
});

/// Code that the model did not write and cannot fix.
const FOREIGN: [&str; 8] = [
    "node_modules/",
    "node:",
    "site-packages/",
    "/lib/python",
    "/rustc/",
    ".cargo/registry",
    "/pkg/mod/",
    "/src/runtime/",
];

#[derive(Serialize)]
pub struct Digest {
    pub error: String,
    /// `file:line`, nearest to the error first.
    pub frames: Vec<String>,
}

impl Digest {
    /// `None` if no line looks like an error.
    pub fn of(output: &str, max_frames: usize) -> Option<Self> {
        // Python prints the innermost frame, and the exception that counts, last.
        let mut lines: Vec<_> = output.lines().collect();
        let backwards = output.contains("Traceback (most recent call last)");
        if backwards {
            lines.reverse();
        }
        let index = ERRORS
            .iter()
            .find_map(|pattern| lines.iter().position(|line| pattern.is_match(line)))?;
        let error = match (lines[index], lines.get(index + 1)) {
            (line, Some(message)) if line.contains("panicked at ") && !backwards => {
                format!("{} {message}", &line[line.find("panicked at ")?..])
            }
            (line, _) => line.into(),
        };
        let mut frames = Vec::new();
        for found in lines[index..]
            .iter()
            .chain(lines[..index].iter().rev())
            .filter_map(|it| FRAME.captures(it))
        {
            let (_, [file, line]) = found.extract();
            let frame = format!("{}:{line}", file.trim_start_matches("file://"));
            let is_ours = !frame.contains("://") && !FOREIGN.iter().any(|it| frame.contains(it));
            if frames.len() < max_frames && is_ours && !frames.contains(&frame) {
                frames.push(frame);
            }
        }
        Some(Self {
            error: clip(&error),
            frames,
        })
    }

    /// The same error in the same file, even if an edit has moved it.
    pub fn is_like(&self, other: &Self) -> bool {
        self.error == other.error && self.file() == other.file()
    }

    fn file(&self) -> Option<&str> {
        Some(self.frames.first()?.rsplit_once(':')?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_is_one_line_and_a_few_places_from_the_output() {
        let samples = [
            "Traceback (most recent call last):\n  File \"é.py\", line 3\n  File \"b.py\", line 4\nValueError: é\n",
            "thread 'a' panicked at src/é.rs:1:2:\nbad\n  at file:///p/a.js:3:4\n  at b.ts(5,6)\n",
        ];
        crate::mutation::each_mutant(&samples, |output| {
            let Some(Digest { error, frames }) = Digest::of(output, 2) else {
                return;
            };
            assert!(!error.is_empty() && !error.contains('\n') && frames.len() <= 2);
            assert!(
                frames
                    .iter()
                    .flat_map(|it| it.split(':'))
                    .all(|part| output.contains(part))
            );
        });
    }
}
