//! Where the starter model's weights come from, and where they are kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use wstack_api::Environment;
use wstack_protocol::starter::{SHAPE, TOKENIZER, WEIGHTS};
use wstack_protocol::{Error, Result, digest};

use crate::base::config::ConfigSection;

/// Part of each quantised file's name, so that another layout makes another file.
const FORMAT: u32 = 1;

/// The `localModel` key of a config file.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StarterConfig {
    folder: Option<PathBuf>,
    download: Repository,
    /// How long the model stays loaded after its last answer.
    #[default(300)]
    pub idle_seconds: u32,
}

impl ConfigSection for StarterConfig {
    const KEY: &'static str = "localModel";
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Repository {
    repository: String,
    revision: String,
    config: RemoteFile,
    tokenizer: RemoteFile,
    weights: RemoteFile,
}

/// A file on the hub.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoteFile {
    /// Its length.
    pub bytes: u64,
    /// Its digest, in hexadecimal.
    pub sha256: String,
}

impl Default for Repository {
    fn default() -> Self {
        let file = |bytes, sha256: &str| RemoteFile {
            bytes,
            sha256: sha256.into(),
        };
        Self {
            repository: "HuggingFaceTB/SmolLM2-1.7B-Instruct".into(),
            revision: "31b70e2e869a7173562077fd711b654946d38674".into(),
            config: file(
                908,
                "994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea",
            ),
            tokenizer: file(
                2_104_556,
                "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
            ),
            weights: file(
                3_422_777_952,
                "f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8",
            ),
        }
    }
}

/// The checkpoint that config asks for, and the quantised file that is made of it.
pub struct Source {
    /// What a person is told the model is.
    pub title: String,
    /// The folder that holds the checkpoint, or will.
    pub folder: PathBuf,
    /// The address of that folder on the hub.
    pub address: String,
    /// The files to download, by name. There are none if the folder is the person's own.
    pub downloads: Vec<(String, RemoteFile)>,
    /// The size of the checkpoint's weights.
    pub weight_bytes: u64,
    /// The file that the engine loads.
    pub quantised: PathBuf,
}

impl Source {
    /// Works out the source. `store` is the folder for downloads and quantised files.
    pub fn of(config: &StarterConfig, store: &Path, env: &Environment) -> Result<Self> {
        let Some(folder) = &config.folder else {
            return Ok(Self::on_the_hub(&config.download, store, env));
        };
        let user_home = env.get("HOME").or(env.get("USERPROFILE"));
        let folder = match (folder.strip_prefix("~"), user_home) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            // A relative path starts from beside `config.json`.
            _ => store.with_file_name(folder),
        };
        Self::in_folder(folder, store)
    }

    /// Returns how much of a file has been downloaded.
    pub fn present_bytes(&self, name: &str) -> u64 {
        let file = self.folder.join(name);
        file.metadata().map_or(0, |found| found.len())
    }

    /// Returns how much is still to be downloaded.
    pub fn missing_bytes(&self) -> u64 {
        self.downloads
            .iter()
            .map(|(name, file)| file.bytes.saturating_sub(self.present_bytes(name)))
            .fold(0, u64::saturating_add)
    }

    fn on_the_hub(download: &Repository, store: &Path, env: &Environment) -> Self {
        let Repository {
            repository,
            revision,
            config,
            tokenizer,
            weights,
        } = download;
        let hub = env.get("HF_ENDPOINT").unwrap_or("https://huggingface.co");
        let hub = hub.trim_end_matches('/');
        let digests = [config, tokenizer, weights].map(|file| file.sha256.as_str());
        let folder = place_in(store, &digests.concat());
        Self {
            title: repository.rsplit('/').next().unwrap_or_default().into(),
            address: format!("{hub}/{repository}/resolve/{revision}"),
            downloads: vec![
                (SHAPE.into(), config.clone()),
                (TOKENIZER.into(), tokenizer.clone()),
                (WEIGHTS.into(), weights.clone()),
            ],
            weight_bytes: weights.bytes,
            quantised: folder.with_extension("gguf"),
            folder,
        }
    }

    fn in_folder(folder: PathBuf, store: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in [SHAPE, TOKENIZER, WEIGHTS] {
            let path = folder.join(name);
            let found = path.metadata().map_err(|cause| {
                Error::config(format!("cannot read `{}`: {cause}", path.display())).hint(format!(
                    "`localModel.folder` must hold `{SHAPE}`, `{TOKENIZER}` and `{WEIGHTS}`"
                ))
            })?;
            files.insert(name, found);
        }
        let mut identity = String::new();
        for file in files.values() {
            let changed = file.modified().unwrap_or(UNIX_EPOCH);
            let changed = changed.duration_since(UNIX_EPOCH).unwrap_or_default();
            identity += &format!("{} {} ", file.len(), changed.as_nanos());
        }
        Ok(Self {
            title: format!("the model in {}", folder.display()),
            address: String::new(),
            downloads: Vec::new(),
            weight_bytes: files[WEIGHTS].len(),
            quantised: place_in(store, &identity).with_extension("gguf"),
            folder,
        })
    }
}

/// Returns the path in the store for the checkpoint that `identity` tells from all others.
fn place_in(store: &Path, identity: &str) -> PathBuf {
    store.join(format!("v{FORMAT}-{}", &digest(identity.as_bytes())[..16]))
}
