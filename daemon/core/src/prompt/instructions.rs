//! Reads the `AGENTS.md` files that hold for a working directory.

use std::io::Read;
use std::path::{Path, PathBuf};

use wstack_api::protocol::Section;
use wstack_api::{Context, follow_links, resolved, with_slashes};

/// Returns the user's instructions, then the project's from its root down to the working directory.
pub fn read(users: Option<&Path>, limit: usize, cx: &Context) -> Vec<Section> {
    let workspace = cx.workspace();
    let mut directories: Vec<_> = workspace
        .cwd
        .ancestors()
        .take_while(|folder| folder.starts_with(&workspace.root))
        .collect();
    directories.reverse();
    let nearest = |directory: &Path| {
        ["AGENTS.md", "CLAUDE.md"]
            .map(|name| directory.join(name))
            .into_iter()
            .find(|file| file.is_file())
    };
    let mut files: Vec<PathBuf> = directories.into_iter().filter_map(nearest).collect();
    files.push(workspace.root.join(".wrongstack").join("AGENTS.md"));

    let mut sections = Vec::new();
    if let Some(file) = users.filter(|file| file.is_file()) {
        sections.extend(read_one(file, &follow_links(file), limit, cx));
    }
    for file in files {
        // A repository could link its instructions to a private file.
        let target = follow_links(&file);
        if target.is_file() && cx.may_read(&target) {
            sections.extend(read_one(&file, &target, limit, cx));
        }
    }
    sections
}

/// Reads the instructions that are named `file`, and whose resolved path is `target`.
fn read_one(file: &Path, target: &Path, limit: usize, cx: &Context) -> Option<Section> {
    let name = with_slashes(file.strip_prefix(&cx.workspace().root).unwrap_or(file));
    let mut bytes = Vec::new();
    let read =
        resolved::open(target).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    if let Err(cause) = read {
        cx.warn(format!("cannot read `{name}`: {cause}"));
        return None;
    }
    let text = wstack_text::decode(&bytes).text;
    let mut text = text[..text.floor_char_boundary(limit)].trim().to_owned();
    if bytes.len() > limit {
        cx.warn(format!(
            "only the first {limit} bytes of `{name}` are in the prompt"
        ));
        text += "\n[The file goes on; read it for the rest.]";
    }
    (!text.is_empty()).then(|| Section {
        text: format!("Instructions from {name}:\n\n{text}"),
        name,
    })
}
