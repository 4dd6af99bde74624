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

#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StarterConfig {
    folder: Option<PathBuf>,
    download: Repository,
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

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct RemoteFile {
    pub bytes: u64,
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

pub struct Source {
    pub title: String,
    /// Holds the checkpoint, or will.
    pub folder: PathBuf,
    /// Of that folder on the hub.
    pub address: String,
    /// Empty if the folder is the person's own.
    pub downloads: Vec<(String, RemoteFile)>,
    pub weight_bytes: u64,
    pub quantised: PathBuf,
}

impl Source {
    pub fn of(config: &StarterConfig, store: &Path, env: &Environment) -> Result<Self> {
        let place = |identity: String| {
            store.join(format!("v{FORMAT}-{}", &digest(identity.as_bytes())[..16]))
        };
        let Some(folder) = &config.folder else {
            let Repository {
                repository,
                revision,
                config,
                tokenizer,
                weights,
            } = &config.download;
            let hub = env
                .get("HF_ENDPOINT")
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/');
            let folder = place([config, tokenizer, weights].map(|it| &*it.sha256).concat());
            return Ok(Self {
                title: repository.rsplit('/').next().unwrap_or_default().into(),
                address: format!("{hub}/{repository}/resolve/{revision}"),
                downloads: [(SHAPE, config), (TOKENIZER, tokenizer), (WEIGHTS, weights)]
                    .map(|(name, it)| (name.into(), it.clone()))
                    .into(),
                weight_bytes: weights.bytes,
                quantised: folder.with_extension("gguf"),
                folder,
            });
        };
        let folder = match (
            folder.strip_prefix("~"),
            env.get("HOME").or(env.get("USERPROFILE")),
        ) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            // From beside `config.json`.
            _ => store.with_file_name(folder),
        };
        let mut stamps = BTreeMap::new();
        for name in [SHAPE, TOKENIZER, WEIGHTS] {
            let found = folder.join(name).metadata().map_err(|cause| {
                Error::config(format!(
                    "cannot read `{}`: {cause}",
                    folder.join(name).display()
                ))
                .hint(format!(
                    "`localModel.folder` must hold `{SHAPE}`, `{TOKENIZER}` and `{WEIGHTS}`"
                ))
            })?;
            let changed = found
                .modified()
                .ok()
                .and_then(|it| it.duration_since(UNIX_EPOCH).ok())
                .unwrap_or_default();
            stamps.insert(name, (found.len(), changed.as_nanos()));
        }
        Ok(Self {
            title: format!("the model in {}", folder.display()),
            address: String::new(),
            downloads: Vec::new(),
            weight_bytes: stamps[WEIGHTS].0,
            quantised: place(
                stamps
                    .values()
                    .map(|(bytes, changed)| format!("{bytes} {changed} "))
                    .collect(),
            )
            .with_extension("gguf"),
            folder,
        })
    }

    pub fn present_bytes(&self, name: &str) -> u64 {
        self.folder.join(name).metadata().map_or(0, |it| it.len())
    }

    pub fn missing_bytes(&self) -> u64 {
        self.downloads
            .iter()
            .map(|(name, it)| it.bytes.saturating_sub(self.present_bytes(name)))
            .fold(0, u64::saturating_add)
    }
}
