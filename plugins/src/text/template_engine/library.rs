//! Where templates come from: the project's store, and its template folder.

use std::collections::btree_map::{BTreeMap, Entry};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wstack_analysis::off_thread;
use wstack_api::protocol::text::headline;
use wstack_api::{Context, Error, Result, Store, blocking, suggest, with_slashes};

use super::render::Source;
use crate::outcome::list;

const KEY: &str = "templates";
const MAX_STORED: usize = 200;
const MAX_FILES_LISTED: usize = 200;

pub struct Library {
    store: Store,
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Stored {
    pub content: String,
    pub description: String,
}

type Shelf = BTreeMap<String, Stored>;

impl Library {
    pub fn new(store: Store, folder: PathBuf) -> Self {
        Self { store, folder }
    }

    /// Says what it did.
    pub async fn store(&self, name: String, template: Stored) -> Result<String> {
        if !is_name(&name) {
            return Err(Error::invalid(format!(
                "`{}` cannot name a template",
                headline(&name, 80)
            ))
            .hint("use up to 100 letters, digits, `-`, `_`, `.` and `/`"));
        }
        let change =
            move |shelf: &mut Shelf| match (shelf.remove(&name), template.content.is_empty()) {
                (Some(_), true) => Ok(format!("Removed template `{name}`.")),
                (None, true) => {
                    Err(Error::invalid("`content` is empty").hint("give the template's text"))
                }
                (None, _) if shelf.len() >= MAX_STORED => Err(Error::limit(format!(
                    "the project already has {MAX_STORED} stored templates"
                ))
                .hint("remove one by creating it with empty `content`")),
                (old, _) => {
                    shelf.insert(name.clone(), template);
                    Ok(format!(
                        "{} template `{name}`.",
                        if old.is_some() { "Replaced" } else { "Stored" }
                    ))
                }
            };
        self.store.update(KEY, change).await
    }

    pub async fn stored_as(&self, name: &str) -> Result<Option<Source>> {
        let stored = if is_name(name) {
            self.shelf().await?.remove(name)
        } else {
            None
        };
        Ok(stored.map(|it| Source {
            name: name.into(),
            text: it.content,
            file: None,
        }))
    }

    pub async fn at_path(&self, path: &str, cx: &Context) -> Result<Source> {
        match read(Path::new(path), cx).await? {
            Some(source) => Ok(source),
            None => self.named(path, cx).await,
        }
    }

    /// All that `source` includes, and all that those do.
    pub async fn partials_of(
        &self,
        source: &Source,
        cx: &Context,
    ) -> Result<BTreeMap<String, Source>> {
        let (mut found, mut unread) = (BTreeMap::new(), vec![source.clone()]);
        while let Some(source) = unread.pop() {
            for name in off_thread(move || source.partials()).await? {
                if let Entry::Vacant(place) = found.entry(name) {
                    let partial = self.named(place.key(), cx).await?;
                    unread.push(place.insert(partial).clone());
                }
            }
        }
        Ok(found)
    }

    pub async fn describe(&self, cx: &Context) -> Result<String> {
        let (shelf, files, folder) = (
            self.shelf().await?,
            self.files(cx).await?,
            cx.resolve(&self.folder),
        );
        let stored = shelf
            .iter()
            .map(|(name, it)| match it.description.as_str() {
                "" => format!("  {name}"),
                description => format!("  {name}: {}", headline(description, 200)),
            });
        let stored = match shelf.is_empty() {
            true => "No stored templates; `template_create` stores one.".into(),
            false => list("Stored:", stored, MAX_STORED),
        };
        let files = match files.is_empty() {
            true => format!("No files in {folder}."),
            false => list(
                &format!("In {folder}:"),
                files.iter().map(|it| format!("  {it}")),
                MAX_FILES_LISTED,
            ),
        };
        Ok(format!("{stored}\n{files}"))
    }

    async fn named(&self, name: &str, cx: &Context) -> Result<Source> {
        if let Some(stored) = self.stored_as(name).await? {
            return Ok(stored);
        }
        for ending in ["", ".hbs", ".handlebars"] {
            if let Some(source) = read(&self.folder.join(format!("{name}{ending}")), cx).await? {
                return Ok(source);
            }
        }
        let (shelf, files, folder) = (
            self.shelf().await?,
            self.files(cx).await?,
            cx.resolve(&self.folder),
        );
        let known = shelf.keys().chain(&files).map(String::as_str);
        Err(Error::not_found(format!(
            "there is no template `{name}`, neither stored nor in `{folder}`"
        ))
        .hint(suggest(
            name,
            known,
            "`template_list` shows those that there are",
        )))
    }

    async fn shelf(&self) -> Result<Shelf> {
        Ok(self.store.get(KEY).await?.unwrap_or_default())
    }

    async fn files(&self, cx: &Context) -> Result<Vec<String>> {
        let (folder, cx) = (cx.resolve(&self.folder).absolute().to_owned(), cx.clone());
        blocking(move || {
            // All of the folder is templates, whatever an ignore rule says of their names.
            let mut walk = ignore::WalkBuilder::new(&folder);
            let entries = walk
                .standard_filters(false)
                .hidden(true)
                .sort_by_file_name(Ord::cmp)
                .build()
                .flatten();
            let files = entries.filter(|it| it.path().is_file() && cx.may_read(it.path()));
            Ok(files
                .filter_map(|it| it.path().strip_prefix(&folder).ok().map(with_slashes))
                .collect())
        })
        .await
    }
}

fn is_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name
            .chars()
            .all(|it| it.is_alphanumeric() || "-_./".contains(it))
}

async fn read(path: &Path, cx: &Context) -> Result<Option<Source>> {
    if cx.resolve(path).absolute().is_dir() {
        return Ok(None);
    }
    let file = cx.load(path).await?;
    let Some(bytes) = &file.bytes else {
        return Ok(None);
    };
    let template = wstack_text::decode(bytes)
        .unless_binary()
        .ok_or_else(|| Error::invalid(format!("`{}` is not text", file.path)))?;
    if template.is_lossy {
        return Err(
            Error::invalid(format!("`{}` is not saved as UTF-8", file.path))
                .hint("convert it with `iconv`"),
        );
    }
    Ok(Some(Source {
        name: file.path.to_string(),
        text: template.text,
        file: Some(file.path),
    }))
}
