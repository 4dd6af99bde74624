//! The `read` tool, which shows a page of a text file, or an image.

use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read as _};
use std::num::NonZeroUsize;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::protocol::{Extent, Sighting};
use wstack_api::{
    Context, Exposure, MAX_FILE_BYTES, Output, Plan, Presentation, ProjectPath, Result, Snapshot,
    Tool, blocking, cannot_read, open_regular,
};
use wstack_text::round_trip;

use super::Files;
use crate::{picture, text};

const DEFAULT_LINES: usize = 2000;
const MAX_PAGE_BYTES: usize = 80_000;
const MAX_LINE_BYTES: usize = 4000;
/// How much of one line is skipped in search of its end.
const MAX_SKIP_BYTES: u64 = 256 << 20;

/// Reads a text file or an image. Lines are numbered; the numbers are not part of the file.
#[derive(Deserialize, JsonSchema)]
pub struct Read {
    path: String,
    /// The first line, counting from 1.
    offset: Option<usize>,
    /// How many lines; 2000 by default.
    limit: Option<NonZeroUsize>,
    /// `summary` shows only the lines that start a definition.
    mode: Option<Mode>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Content,
    Summary,
}

impl Tool<Read> for Files {
    const NAME: &str = "read";
    const PRESENTATION: Presentation = Presentation::READ;
    const EXPOSURE: Exposure = Exposure::Essential;

    async fn prepare(&self, input: Read, cx: &Context) -> Result<Plan<'_>> {
        let path = cx.resolve(&input.path);
        Ok(Plan::read(&path).then(async |cx| {
            let input = Arc::new(input);
            let reading = cx.clone();
            let from_disk = input.clone();
            match blocking(move || from_disk.run(path, &reading)).await? {
                Found::Text(output, None) => Ok(*output),
                Found::Text(output, Some(file)) => match cx.unsaved(&file).await {
                    Some(buffer) => blocking(move || input.show_unsaved(&buffer, &cx)).await,
                    None => Ok(*output),
                },
                Found::Picture(bytes) => picture::attach(Output::default(), bytes, &cx).await,
            }
        }))
    }
}

enum Found {
    /// With the file, if it is one that an editor may have open.
    Text(Box<Output>, Option<Snapshot>),
    Picture(Vec<u8>),
}

/// Numbered lines of a file.
struct Page {
    output: Output,
    /// The lines that it shows in full, with none left out between them.
    shown: Option<Extent>,
}

impl Page {
    /// Returns the output, with a record of what the model now knows of the file.
    fn of(self, file: &Snapshot) -> Output {
        let mut output = self.output.having_seen(file);
        let path = file.path.relative().to_owned();
        if let Some((digest, extent)) = output.seen.get(&path).cloned().zip(self.shown) {
            let text = output.text.trim_end().to_owned();
            output.sightings.push((
                Sighting {
                    path,
                    digest,
                    extent,
                },
                text,
            ));
        }
        output
    }
}

impl Read {
    fn run(&self, path: ProjectPath, cx: &Context) -> Result<Found> {
        let file = open_regular(&path)?;
        let size = file
            .metadata()
            .map_err(|cause| cannot_read(&path, cause))?
            .len();
        let binary = || {
            Output::default().with_note(format!(
                "`{path}` is a binary file of {size} bytes; it is not shown"
            ))
        };
        let mut whole = None;
        let page = if size > MAX_FILE_BYTES {
            let mut reader = BufReader::with_capacity(
                64 << 10,
                DecodeReaderBytesBuilder::new().strip_bom(true).build(file),
            );
            match reader.fill_buf().map(wstack_text::is_binary) {
                Ok(true) => Ok(binary()),
                _ => self
                    .page(reader, cx)
                    .map(|page| page.output.with_note(format!("the file has {size} bytes"))),
            }
        } else {
            let file = Snapshot::take(path.clone())?;
            let bytes = file.bytes.as_deref().unwrap_or_default();
            match round_trip::decode(bytes) {
                Some((text, _)) => {
                    whole = Some(file.clone());
                    self.page(text.as_bytes(), cx).map(|page| page.of(&file))
                }
                None if picture::is_picture(bytes) => return Ok(Found::Picture(bytes.into())),
                None => Ok(binary()),
            }
        };
        page.map(|page| Found::Text(Box::new(page), whole))
            .map_err(|cause| cannot_read(&path, cause))
    }

    fn show_unsaved(&self, buffer: &Snapshot, cx: &Context) -> Result<Output> {
        let (text, _) = buffer
            .bytes
            .as_deref()
            .and_then(round_trip::decode)
            .unwrap_or_default();
        let page = self
            .page(text.as_bytes(), cx)
            .map_err(|cause| cannot_read(&buffer.path, cause))?;
        let note = "this has unsaved changes from the user's editor; searches and commands see the saved file";
        Ok(page.of(buffer).with_note(note.to_owned()))
    }

    fn page(&self, mut reader: impl BufRead, cx: &Context) -> io::Result<Page> {
        let first = self.offset.unwrap_or(1).max(1);
        let mut lines_left = self.limit.map_or(DEFAULT_LINES, NonZeroUsize::get);
        let mut page = String::new();
        let mut number = 0;
        let mut line = Vec::new();
        let mut first_missing = None;
        let note = loop {
            if reader.fill_buf()?.is_empty() {
                break page.is_empty().then(|| match number {
                    0 => "the file is empty".into(),
                    _ if first > number => format!("the file ends at line {number}"),
                    _ => format!("no definitions in {number} lines"),
                });
            }
            number += 1;
            if lines_left == 0 || page.len() >= MAX_PAGE_BYTES || cx.cancellation().is_cancelled() {
                first_missing.get_or_insert(number);
                break Some(format!("more follows; read on with offset {number}"));
            }
            line.clear();
            reader
                .by_ref()
                .take(MAX_LINE_BYTES as u64)
                .read_until(b'\n', &mut line)?;
            let rest = if line.ends_with(b"\n") {
                0
            } else {
                reader.by_ref().take(MAX_SKIP_BYTES).skip_until(b'\n')?
            };
            if number >= first && (self.mode != Some(Mode::Summary) || starts_definition(&line)) {
                lines_left -= 1;
                if rest > 0 {
                    first_missing.get_or_insert(number);
                }
                let shown = round_trip::printable(
                    String::from_utf8_lossy(&line).trim_end_matches(['\n', '\r']),
                );
                _ = match rest {
                    0 => writeln!(page, "{number}\t{shown}"),
                    _ => writeln!(
                        page,
                        "{number}\t{} [about {rest} more bytes of this line left out]",
                        text::before_cut(&shown)
                    ),
                };
            }
            if rest as u64 == MAX_SKIP_BYTES {
                break Some(format!(
                    "line {number} has no end in sight; the rest of the file is left out"
                ));
            }
        };
        let shown = Extent::Lines {
            first,
            last: first_missing.map(|line| line - 1),
        };
        let shown = (self.mode != Some(Mode::Summary)).then_some(shown);
        Ok(Page {
            output: Output::from(page).with_note(note),
            shown,
        })
    }
}

fn starts_definition(line: &[u8]) -> bool {
    const KEYWORDS: &[&str] = &[
        "fn",
        "struct",
        "enum",
        "trait",
        "impl",
        "mod",
        "def",
        "class",
        "func",
        "function",
        "interface",
        "type",
        "export",
    ];
    let line = String::from_utf8_lossy(line);
    let is_modifier = |word: &&str| {
        [
            "pub",
            "pub(crate)",
            "pub(super)",
            "async",
            "unsafe",
            "abstract",
        ]
        .contains(word)
    };
    let first = line
        .split([' ', '\t', '<'])
        .filter(|word| !word.is_empty())
        .find(|word| !is_modifier(word));
    first.is_some_and(|word| KEYWORDS.contains(&word))
        || line.starts_with("# ")
        || line.starts_with("##")
}
