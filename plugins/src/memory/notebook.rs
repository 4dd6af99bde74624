//! A project's list of entries, in wstack's state directory or in a file that the user has named.

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wstack_api::{
    Context, Effect, Error, Host, Output, Plan, Plugin, ProjectPath, Result, Snapshot, Store,
    blocking, follow_links, lock, replace_file,
};

const KEY: &str = "entries";
const FORMAT: u32 = 1;

pub struct Notebook<T> {
    plugin: &'static str,
    store: Store,
    file: Option<PathBuf>,
    writing: Arc<Writing>,
    entries: PhantomData<fn() -> T>,
}

/// One for the daemon, since two projects can name the same file.
#[derive(Default)]
struct Writing(Mutex<()>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    last_number: u64,
    pub entries: Vec<T>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self {
            last_number: 0,
            entries: Vec::new(),
        }
    }
}

impl<T> Page<T> {
    /// One that no entry has had, not even a removed one.
    pub fn new_id(&mut self, prefix: &str) -> String {
        self.last_number += 1;
        format!("{prefix}-{}", self.last_number)
    }
}

/// The plugin's name in it keeps any other file from being taken for one, and overwritten.
#[derive(Serialize, Deserialize)]
struct File<T> {
    plugin: String,
    format: u32,
    #[serde(flatten)]
    page: Page<T>,
}

impl<T: Serialize + DeserializeOwned + Send + 'static> Notebook<T> {
    /// An empty `file_path` means the state directory; a relative one starts at the project's root.
    pub fn open<P: Plugin>(file_path: &str, host: &Host) -> Self {
        let file = match file_path {
            "" => None,
            path if path.starts_with("~/") => Some(path.into()),
            path => Some(host.project_root().join(path)),
        };
        let (store, writing) = (host.project_store(), host.daemon_shared());
        Self {
            plugin: P::NAME,
            store,
            file,
            writing,
            entries: PhantomData,
        }
    }

    /// A list that only this session sees.
    pub fn of_session<P: Plugin>(host: &Host) -> Self {
        Self {
            store: host.session_store(),
            ..Self::open::<P>("", host)
        }
    }

    pub async fn read(&self, cx: &Context) -> Result<Vec<T>> {
        let page: Page<T> = match &self.file {
            None => self.store.get(KEY).await?.unwrap_or_default(),
            Some(file) => parse(self.plugin, &cx.load(file).await?)?,
        };
        Ok(page.entries)
    }

    /// Plans a change, which then runs with no other session in between.
    ///
    /// A named file is an effect, so guards and rules judge it; within the project it adds no need
    /// for approval.
    pub fn change(
        &self,
        cx: &Context,
        change: impl FnOnce(&mut Page<T>) -> Result<String> + Send + 'static,
    ) -> Plan<'_> {
        let Some(path) = self.file.as_ref().map(|file| cx.resolve(file)) else {
            return Plan::new()
                .then(async |_| self.store.update(KEY, change).await.map(Output::from));
        };
        let (plugin, writing) = (self.plugin, self.writing.clone());
        Plan::new()
            .and(Effect::Modify(path.clone()))
            .then(move |_| {
                blocking(move || {
                    let _alone = lock(&writing.0);
                    rewrite(plugin, path, change).map(Output::from)
                })
            })
    }
}

fn rewrite<T: Serialize + DeserializeOwned>(
    plugin: &str,
    path: ProjectPath,
    change: impl FnOnce(&mut Page<T>) -> Result<String>,
) -> Result<String> {
    if follow_links(path.absolute()) != path.absolute() {
        return Err(Error::conflict(format!(
            "`{path}` became a link after this call was planned"
        ))
        .hint("nothing was written; call it again"));
    }
    let mut page = parse(plugin, &Snapshot::take(path.clone())?)?;
    let said = change(&mut page)?;
    let file = File {
        plugin: plugin.into(),
        format: FORMAT,
        page,
    };
    let text = serde_json::to_string_pretty(&file).map_err(Error::failed)? + "\n";
    replace_file(path.absolute(), text.as_bytes(), 0o666)
        .map_err(|cause| Error::io(format!("write `{path}`"), cause))?;
    Ok(said)
}

fn parse<T: DeserializeOwned>(plugin: &str, file: &Snapshot) -> Result<Page<T>> {
    let Some(bytes) = file
        .bytes
        .as_deref()
        .filter(|bytes| !bytes.trim_ascii().is_empty())
    else {
        return Ok(Page::default());
    };
    let problem = match serde_json::from_slice::<File<T>>(bytes) {
        Ok(found) if found.plugin != plugin => format!("it belongs to {}", found.plugin),
        Ok(found) if found.format > FORMAT => "a later version of wstack wrote it".into(),
        Ok(found) => return Ok(found.page),
        Err(cause) => cause.to_string(),
    };
    Err(Error::config(format!(
        "`{}` is not a file that {plugin} can use: {problem}",
        file.path
    ))
    .hint(format!(
        "correct it, or point `extensions.{plugin}.filePath` at a new file"
    )))
}
