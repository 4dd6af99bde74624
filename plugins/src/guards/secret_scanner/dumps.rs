//! Stops a command that would print a secret byte by byte, since nothing could find it in such
//! output.
//!
//! Models reach for `xxd` and `od -c` in good faith, to look for a stray carriage return in a
//! `.env` file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use wstack_api::shell::{Command, Script, Word, WordKind};
use wstack_api::{Context, Effects, Result, blocking};

/// `base64` is not among them, because known secrets are found in its output.
const DUMPERS: &[&str] = &[
    "base32", "basenc", "hd", "hexdump", "hexyl", "od", "rev", "uuencode", "xxd",
];
const MAX_FILES: usize = 100;
const MAX_READ_BYTES: u64 = 1 << 20;

/// Returns why the call must not run, if so.
pub async fn objection(effects: &Effects, cx: &Context) -> Result<Option<String>> {
    for script in effects.scripts() {
        for (index, command) in script.commands.iter().enumerate() {
            let Some(program) = command
                .program()
                .filter(|program| DUMPERS.contains(program))
            else {
                continue;
            };
            for path in inputs(script, index).into_iter().take(MAX_FILES) {
                let file = path.clone();
                let text = blocking(move || Ok(start_of(&file))).await?;
                if cx.scrub(text.clone()).await != text {
                    return Ok(Some(format!(
                        "`{}` holds a secret, which `{program}` would show in a form that cannot be hidden. \
                         To see line endings and other invisible characters, use `cat -vet`",
                        cx.resolve(path)
                    )));
                }
            }
        }
    }
    Ok(None)
}

/// Returns the files whose bytes may reach the command at `index`.
fn inputs(script: &Script, index: usize) -> Vec<PathBuf> {
    let up_to_it = &script.commands[..=index];
    let starts_a_pipeline = |command: &Command| !command.is_piped_into && !command.transparent;
    let pipeline = &up_to_it[up_to_it.iter().rposition(starts_a_pipeline).unwrap_or(0)..];
    // A variable or a substitution may hold what any earlier command has read, as after
    // `source .env`.
    let is_unresolved = |word: &Word| word.kind == WordKind::Unresolved;
    let has_unresolved = pipeline.iter().any(|command| {
        command
            .arguments()
            .iter()
            .chain(&command.stdin)
            .any(is_unresolved)
    });
    let feeders = if has_unresolved { up_to_it } else { pipeline };

    let mut paths = Vec::new();
    for command in feeders {
        let operands: Vec<_> = command
            .arguments()
            .iter()
            .filter(|word| !word.is_option())
            .collect();
        paths.extend(command.expand(&operands).unwrap_or_default());
    }
    for redirection in script
        .redirections
        .iter()
        .filter(|redirection| !redirection.writes)
    {
        paths.extend(
            redirection
                .target
                .path_from(redirection.directory.as_deref()),
        );
    }
    paths.retain(|path| path.is_file());
    paths
}

/// Returns the start of a file as text. A file that cannot be read cannot be dumped either.
fn start_of(path: &Path) -> String {
    let mut bytes = Vec::new();
    if let Ok(file) = File::open(path) {
        _ = file.take(MAX_READ_BYTES).read_to_end(&mut bytes);
    }
    super::as_text(&bytes)
}
