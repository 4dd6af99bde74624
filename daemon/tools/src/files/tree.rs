//! The `tree` tool, which draws the layout of a directory.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use wstack_api::{
    Context, Error, Output, Plan, Presentation, ProjectPath, Result, Tool, blocking, cannot_read,
};

use super::Files;
use crate::input::List;
use crate::walk::{self, Listing, NameFilter};

const MAX_LINES: usize = 500;
const MAX_VISITED: usize = 200_000;
const MAX_DEPTH: usize = 20;

/// Shows the layout of a directory as an indented tree of folders and files. Ignored files are left
/// out.
#[derive(Deserialize, JsonSchema)]
pub struct Tree {
    /// The project's root by default.
    path: Option<String>,
    /// How many levels; 3 by default, 20 at most, 0 for all.
    depth: Option<usize>,
    /// Only files that match, and the directories that hold them.
    glob: Option<String>,
    /// Globs for files and directories to leave out.
    exclude: Option<List>,
    /// True by default.
    show_files: Option<bool>,
    /// True by default. Without them, each file has its whole path.
    show_dirs: Option<bool>,
    /// Also names that start with a dot.
    show_hidden: Option<bool>,
}

impl Tool<Tree> for Files {
    const NAME: &str = "tree";
    const PRESENTATION: Presentation = Presentation::SEARCH.with_report();
    const TAGS: &[&str] = &["structure", "list", "overview"];

    async fn prepare(&self, tree: Tree, cx: &Context) -> Result<Plan<'_>> {
        if tree.depth.is_some_and(|depth| depth > MAX_DEPTH) {
            return Err(Error::invalid(format!("`depth` is at most {MAX_DEPTH}"))
                .hint("0 shows all levels"));
        }
        let under = walk::start(tree.path.as_deref(), cx);
        Ok(Plan::read(&under).then(|cx| blocking(move || tree.draw(&under, &cx))))
    }
}

#[derive(Default)]
struct Folder {
    folders: BTreeMap<OsString, Folder>,
    files: Vec<String>,
    /// The number of files in the folder, at any depth.
    file_count: usize,
}

impl Folder {
    /// Adds an entry at any depth below this folder, which is `root`.
    fn add(&mut self, path: &Path, root: &Path, is_folder: bool) {
        let mut names = path.strip_prefix(root).unwrap_or(path).iter();
        let file_name = if is_folder { None } else { names.next_back() };
        let mut folder = self;
        for name in names {
            folder = folder.folders.entry(name.into()).or_default();
            folder.file_count += usize::from(!is_folder);
        }
        if let Some(name) = file_name {
            folder.files.push(match path.read_link() {
                Ok(target) => format!("{} -> {}", name.display(), target.display()),
                Err(_) => name.display().to_string(),
            });
        }
    }
}

impl Tree {
    fn draw(&self, under: &ProjectPath, cx: &Context) -> Result<Output> {
        if !under
            .absolute()
            .metadata()
            .map_err(|cause| cannot_read(under, cause))?
            .is_dir()
        {
            return Err(
                Error::invalid(format!("`{under}` is not a directory")).hint("`read` shows a file")
            );
        }
        let (top, is_whole) = self.survey(under.absolute(), cx)?;
        let asked = match self.depth.unwrap_or(3) {
            0 => usize::MAX,
            depth => depth,
        };
        let list = |depth| {
            let mut listing = Listing::new(MAX_LINES);
            self.list(&top, "", depth, &mut listing);
            listing
        };
        // Fewer levels of everything tell more than all levels of the first few names.
        let mut listing = list(asked);
        let mut notes = Vec::new();
        if listing.left_out > 0 && self.show_dirs != Some(false) {
            let depth = (2..asked)
                .take_while(|depth| list(*depth).left_out == 0)
                .last()
                .unwrap_or(1);
            listing = list(depth);
            notes.extend(
                (depth < asked)
                    .then(|| format!("cut to depth {depth} to fit; name a `path` to see more")),
            );
        }
        notes.extend(
            listing
                .text
                .is_empty()
                .then(|| "nothing to show; ignored files are not listed".into()),
        );
        notes.extend(
            (listing.left_out > 0)
                .then(|| format!("{} more left out; narrow it down", listing.left_out)),
        );
        notes.extend(
            (!is_whole).then(|| format!("only the first {MAX_VISITED} names were looked at")),
        );
        Ok(notes
            .into_iter()
            .fold(Output::from(listing.text), Output::with_note))
    }

    fn survey(&self, root: &Path, cx: &Context) -> Result<(Folder, bool)> {
        let filter = NameFilter::optional(self.glob.as_deref())?;
        let excluded = List::entries(self.exclude.clone());
        let excluded = excluded
            .iter()
            .map(|glob| NameFilter::new(glob.trim_end_matches('/')));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;
        let shows_hidden = self.show_hidden == Some(true);
        let is_shown = {
            let base = root.to_owned();
            let cx = cx.clone();
            move |path: &Path| {
                let is_hidden = path
                    .file_name()
                    .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
                (shows_hidden || !is_hidden)
                    && !excluded.iter().any(|glob| glob.admits(path, &base, &cx))
            }
        };
        let walk_filter = is_shown.clone();
        let (walk, overlooked) = walk::builder(root, cx, move |entry| walk_filter(entry.path()));
        let mut top = Folder::default();
        let mut add = |path: &Path, is_folder: bool| {
            if filter
                .as_ref()
                .is_none_or(|filter| !is_folder && filter.admits(path, root, cx))
            {
                top.add(path, root, is_folder);
            }
        };
        let mut entries = walk
            .build()
            .skip(1)
            .flatten()
            .take_while(|_| !cx.cancellation().is_cancelled());
        for entry in entries.by_ref().take(MAX_VISITED) {
            add(
                entry.path(),
                entry.file_type().is_some_and(|kind| kind.is_dir()),
            );
        }
        let is_whole = entries.next().is_none();
        if is_whole && !cx.cancellation().is_cancelled() {
            for file in overlooked.files(root, cx) {
                if file
                    .ancestors()
                    .take_while(|path| *path != root)
                    .all(&is_shown)
                {
                    add(&file, false);
                }
            }
        }
        Ok((top, is_whole))
    }

    fn list(&self, folder: &Folder, prefix: &str, depth: usize, listing: &mut Listing) {
        for (name, inner) in &folder.folders {
            let name = format!("{prefix}{}/", name.display());
            let shows_dirs = self.show_dirs != Some(false);
            match inner.file_count {
                _ if !shows_dirs => {}
                1 if depth == 1 || self.show_files == Some(false) => {
                    listing.add(|| format!("{name} (1 file)"))
                }
                count @ 2.. if depth == 1 || self.show_files == Some(false) => {
                    listing.add(|| format!("{name} ({count} files)"));
                }
                _ => listing.add(|| name.clone()),
            }
            if depth > 1 {
                self.list(
                    inner,
                    &if shows_dirs {
                        format!("{prefix}  ")
                    } else {
                        name
                    },
                    depth - 1,
                    listing,
                );
            }
        }
        let mut files: Vec<_> = folder
            .files
            .iter()
            .filter(|_| self.show_files != Some(false))
            .collect();
        files.sort();
        for name in files {
            listing.add(|| format!("{prefix}{name}"));
        }
    }
}
