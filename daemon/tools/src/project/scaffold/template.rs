//! Where a template's files come from.

use std::collections::BTreeMap;
use std::fs;

use ignore::WalkBuilder;
use wstack_api::{Context, Error, ProjectPath, Result, Snapshot, with_slashes};

const OWN_TEMPLATES: &str = ".wrongstack/templates";
const MAX_FILES: usize = 500;
const MAX_BYTES: usize = 32 << 20;

/// In each, a line `--- path` starts a file.
const BUILT_IN: [(&str, &str); 5] = [
    ("typescript", include_str!("typescript.txt")),
    ("javascript", include_str!("javascript.txt")),
    ("python", include_str!("python.txt")),
    ("rust", include_str!("rust.txt")),
    ("go", include_str!("go.txt")),
];

/// Names that one of the languages would not take for a package.
const RESERVED: &str = "abstract and as assert async await break case chan class const continue core crate def \
    default defer del do dyn elif else enum except extern fallthrough false finally fn for from func gen global go \
    goto if impl import in interface is lambda let loop macro main map match mod move mut nonlocal not or package \
    pass pub raise range ref return select self static std struct super switch test trait true try type unsafe use \
    var where while with yield";

pub struct Template {
    /// `None` for one that is built in.
    pub folder: Option<ProjectPath>,
    /// Relative paths, and their content.
    pub files: Vec<(String, Vec<u8>)>,
}

impl Template {
    /// The project's own comes before a built-in one of the same name.
    pub fn find(name: &str, directory: &ProjectPath, cx: &Context) -> Result<Self> {
        let (own, is_path) = (
            cx.workspace().root.join(OWN_TEMPLATES),
            name.contains(['/', '\\']),
        );
        let folder = cx.resolve(if is_path { directory.absolute() } else { &own }.join(name));
        if !folder.is_in_project() {
            return Err(Error::denied(format!("`{folder}` is outside the project"))
                .hint("copy the template into it"));
        }
        if folder.absolute().is_dir() && !["", ".", ".."].contains(&name) {
            return Ok(Self {
                files: read_folder(&folder, cx)?,
                folder: Some(folder),
            });
        }
        if let Some((_, archive)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Ok(Self {
                folder: None,
                files: unpack(archive),
            });
        }
        let own = fs::read_dir(own)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|it| it.path().is_dir());
        let mut known: Vec<_> = own
            .map(|it| it.file_name().to_string_lossy().into_owned())
            .collect();
        known.sort();
        known.extend(BUILT_IN.map(|(name, _)| name.into()));
        Err(
            Error::not_found(format!("there is no template `{name}`")).hint(format!(
                "use {}, or a folder's path such as `./templates/page`",
                known.join(", ")
            )),
        )
    }
}

/// What goes into code and manifests must leave them valid.
pub fn check_built_in_input(name: &str, vars: &BTreeMap<String, String>) -> Result<()> {
    let is_plain = name
        .chars()
        .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "-_".contains(it));
    if !is_plain || !name.starts_with(char::is_alphabetic) || !name.ends_with(char::is_alphanumeric)
    {
        return Err(
            Error::invalid(format!("`{name}` cannot be a package's name"))
                .hint("use lower-case words with `-` between them, such as `rate-limit`"),
        );
    }
    if RESERVED
        .split_whitespace()
        .any(|word| word == name.replace(['-', '_'], ""))
    {
        return Err(
            Error::invalid(format!("`{name}` is a reserved word")).hint("choose another `name`")
        );
    }
    let is_path = |it: char| it.is_ascii_alphanumeric() || "-_./~".contains(it);
    match vars
        .get("module")
        .filter(|it| it.is_empty() || !it.chars().all(is_path))
    {
        Some(module) => Err(Error::invalid(format!("`{module}` is not a module path"))
            .hint("give one like `example.com/name`")),
        None => Ok(()),
    }
}

fn unpack(archive: &str) -> Vec<(String, Vec<u8>)> {
    let mut files = Vec::<(String, Vec<u8>)>::new();
    for line in archive.lines() {
        match (line.strip_prefix("--- "), files.last_mut()) {
            (Some(path), _) => files.push((format!("{{{{name}}}}/{path}"), Vec::new())),
            (None, Some((_, bytes))) => bytes.extend(line.bytes().chain([b'\n'])),
            (None, None) => {}
        }
    }
    files
}

/// Every file, also ignored ones: a template's `.gitignore` is for the result.
fn read_folder(folder: &ProjectPath, cx: &Context) -> Result<Vec<(String, Vec<u8>)>> {
    let mut walk = WalkBuilder::new(folder.absolute());
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|it| it.file_name() != ".git");
    let (mut files, mut size) = (Vec::new(), 0);
    for entry in walk.build() {
        let entry =
            entry.map_err(|cause| Error::failed(format!("cannot read the template: {cause}")))?;
        if entry.file_type().is_some_and(|it| it.is_dir()) {
            continue;
        }
        let (file, name) = (
            cx.resolve(entry.path()),
            entry
                .path()
                .strip_prefix(folder.absolute())
                .map(with_slashes),
        );
        let name = name.map_err(Error::failed)?;
        if !file.is_in_project() || !cx.may_read(file.absolute()) {
            return Err(Error::denied(format!(
                "the template's `{name}` is outside the project or denied by a rule"
            ))
            .hint("nothing was written; take it out of the template"));
        }
        let bytes = Snapshot::take(file)?.bytes;
        let bytes = bytes
            .ok_or_else(|| Error::not_found(format!("the template's `{name}` is a broken link")))?;
        size += bytes.len();
        files.push((name, bytes.to_vec()));
        if files.len() > MAX_FILES || size > MAX_BYTES {
            return Err(Error::limit(format!(
                "`{folder}` has more than {MAX_FILES} files or {} MiB",
                MAX_BYTES >> 20
            ))
            .hint("copy it with `bash`"));
        }
    }
    if files.is_empty() {
        return Err(
            Error::invalid(format!("the template `{folder}` has no files")).hint("add some"),
        );
    }
    Ok(files)
}
