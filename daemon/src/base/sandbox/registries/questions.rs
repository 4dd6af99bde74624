//! Asks package managers for their registries.
//!
//! They run outside the sandbox. So they run at the root of the file system, and with no program,
//! variable or file that an agent could have written.

use std::collections::BTreeMap;
use std::env::split_paths;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use wstack_api::{CancellationToken, Environment, Exit, InstalledPrograms, Process, follow_links};
use wstack_core::process::{Launch, Processes};

use super::AgentsReach;
use super::configured::replaces_uv_default;
use crate::base::sandbox::managers::{Assignment, Settings, is_registry_key, text_of};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// How the names of the variables start that every manager gets. Most are for version managers,
/// whose shims choose the real program.
const COMMON_VARIABLES: [&str; 12] = [
    "HOME",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_",
    "XDG_DATA_HOME",
    "LD_LIBRARY_PATH",
    "ASDF_",
    "COREPACK_",
    "GOENV_",
    "MISE_",
    "NODENV_",
    "PYENV_",
    "VOLTA_",
];

/// The variables that keep a manager from downloading anything and from writing to the home.
const QUIET_VARIABLES: [(&str, &str); 9] = [
    ("COLUMNS", "1000"),
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("GOTOOLCHAIN", "local"),
    ("MISE_AUTO_INSTALL", "false"),
    ("MISE_OFFLINE", "true"),
    ("npm_config_update_notifier", "false"),
    ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
    ("PYTHONDONTWRITEBYTECODE", "1"),
    ("YARN_ENABLE_TELEMETRY", "0"),
];

/// The variables that send logs, caches and Go's counters to a folder that is then deleted.
const SCRATCH_VARIABLES: [&str; 4] = [
    "TMPDIR",
    "npm_config_cache",
    "YARN_CACHE_FOLDER",
    "TEST_TELEMETRY_DIR",
];

/// One command that reports registries.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Query {
    Npm,
    Pnpm,
    OldYarn,
    Yarn,
    PipMain,
    PipOthers,
    UvDefault,
    Go,
}

/// A query with all that its answer depends on. Equal questions have the same answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    query: Query,
    program: PathBuf,
    program_modified: Option<SystemTime>,
    variables: BTreeMap<String, String>,
    /// The text of each file that the program takes settings from.
    texts: Vec<String>,
}

/// Returns a question for each manager that is installed. May block.
pub fn all(
    programs: &InstalledPrograms,
    settings: Settings<'_>,
    reach: &AgentsReach,
) -> Vec<Question> {
    let mut queries = vec![
        Query::Npm,
        Query::Pnpm,
        Query::OldYarn,
        Query::Yarn,
        Query::PipMain,
        Query::PipOthers,
        Query::Go,
    ];
    if !replaces_uv_default(settings) {
        queries.push(Query::UvDefault);
    }
    let question = |query| Question::new(query, programs, settings, reach);
    queries.into_iter().filter_map(question).collect()
}

impl Question {
    fn new(
        query: Query,
        programs: &InstalledPrograms,
        settings: Settings<'_>,
        reach: &AgentsReach,
    ) -> Option<Self> {
        let program = query
            .programs()
            .iter()
            .find_map(|name| programs.find(name))?;
        let files = query.files(settings, &program);
        if reach.covers(&program) || files.iter().any(|file| reach.covers(file)) {
            return None;
        }
        let texts = Vec::from_iter(files.iter().map(|file| text_of(file)));

        let mut variables = BTreeMap::new();
        for (name, value) in settings.variables() {
            let capitals = name.to_ascii_uppercase();
            let mut starts = query.variables().iter().chain(&COMMON_VARIABLES);
            let mention = format!("${{{name}");
            let is_wanted = starts.any(|start| capitals.starts_with(start))
                || texts.iter().any(|text| text.contains(&mention));
            let is_agents = |path: PathBuf| path.is_absolute() && reach.covers(&path);
            if is_wanted && !split_paths(value).any(is_agents) {
                variables.insert(name.clone(), value.clone());
            }
        }
        variables.insert("PATH".into(), programs.search_path());
        Some(Self {
            query,
            program_modified: program.metadata().and_then(|found| found.modified()).ok(),
            program,
            variables,
            texts,
        })
    }

    /// Whether the answer could name a registry on the loopback.
    pub fn mentions_loopback(&self) -> bool {
        let mentions = |text: &String| {
            let mut hosts = ["localhost", "127.", "[::1]"].into_iter();
            text.contains("://") && hosts.any(|host| text.contains(host))
        };
        self.variables.values().chain(&self.texts).any(mentions)
    }

    /// Runs the program, and returns the addresses that it reports, or `None` if it fails.
    pub async fn put(&self, processes: &Processes) -> Option<Vec<String>> {
        let scratch = tempfile::tempdir().ok()?;
        // Go would otherwise start a process that goes on writing to the folder.
        std::fs::write(scratch.path().join("mode"), "off").ok()?;
        let mut process = Process::new(&self.program, self.query.arguments().iter().copied());
        process.timeout = TIME_LIMIT;
        process.env.extend(self.variables.clone());
        let quiet = QUIET_VARIABLES.map(|(name, value)| (name.into(), value.into()));
        process.env.extend(quiet);
        for name in SCRATCH_VARIABLES {
            let folder = scratch.path().to_string_lossy();
            process.env.push((name.into(), folder.into()));
        }
        let env = Environment::default();
        let cancellation = CancellationToken::new();
        let launch = Launch::new(Path::new("/"), &env, &cancellation);
        let finished = processes.launch(process, &launch).await.ok()?;
        match finished.exit {
            Exit::Code(0) => Some(self.query.addresses_in(&finished.stdout.text())),
            // Each Yarn refuses the other's query, and so does a shim whose program is missing.
            Exit::Code(_) => Some(Vec::new()),
            exit => {
                let program = self.program.display();
                tracing::warn!("`{program}` {exit} when it was asked for its registries");
                None
            }
        }
    }
}

impl Query {
    /// Returns the names that the program may have.
    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::Npm => &["npm"],
            Self::Pnpm => &["pnpm"],
            Self::OldYarn | Self::Yarn => &["yarn"],
            Self::PipMain | Self::PipOthers => &["pip3", "pip"],
            Self::UvDefault => &["uv"],
            Self::Go => &["go"],
        }
    }

    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Npm | Self::Pnpm | Self::OldYarn => &["config", "list", "--json"],
            Self::Yarn => &["config", "get", "npmRegistryServer"],
            Self::PipMain => &["install", "--help"],
            Self::PipOthers => &["config", "list"],
            Self::UvDefault => &["add", "--help"],
            Self::Go => &["env", "-json", "GOPROXY", "GOSUMDB"],
        }
    }

    /// Returns how the names of the variables start that bear on the answer.
    fn variables(self) -> &'static [&'static str] {
        match self {
            Self::Npm | Self::Pnpm => &["NPM_CONFIG_", "PNPM_"],
            Self::OldYarn | Self::Yarn => &["NPM_CONFIG_", "YARN_"],
            Self::PipMain | Self::PipOthers => &["PIP_"],
            Self::UvDefault => &[],
            Self::Go => &["GOENV", "GOPROXY", "GOROOT", "GOSUMDB"],
        }
    }

    /// Returns the files that bear on the answer, whether they exist or not.
    fn files(self, settings: Settings<'_>, program: &Path) -> Vec<PathBuf> {
        let installation = |path: &Path| path.ancestors().nth(2).unwrap_or(path).to_owned();
        let mut files = Vec::new();
        match self {
            Self::Npm | Self::Pnpm | Self::OldYarn | Self::Yarn => {
                files.extend(settings.npm_files());
                files.extend([settings.old_yarn_file(), settings.yarn_file()]);
                files.push(installation(program).join("etc/npmrc"));
                files.push("/etc/npmrc".into());
            }
            Self::PipMain | Self::PipOthers => {
                files.extend(settings.pip_files());
                files.push(installation(program).join("pip.conf"));
            }
            Self::UvDefault => {}
            Self::Go => {
                files.push(settings.go_file());
                files.push(installation(&follow_links(program)).join("go.env"));
            }
        }
        files
    }

    /// Returns what may be addresses in the program's output.
    fn addresses_in(self, output: &str) -> Vec<String> {
        match self {
            Self::Npm | Self::Pnpm => registries_in(&json(output)),
            Self::OldYarn => {
                let lines = output.lines().map(json);
                lines
                    .flat_map(|line| registries_in(&line["data"]))
                    .collect()
            }
            Self::Yarn => vec![output.trim().into()],
            Self::PipMain => Vec::from_iter(address_in_help(output, "--index-url <")),
            Self::PipOthers => pips_other_indexes(output),
            Self::UvDefault => Vec::from_iter(address_in_help(output, "--default-index <")),
            Self::Go => gos_servers(&json(output)),
        }
    }
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

fn registries_in(config: &Value) -> Vec<String> {
    let settings = config.as_object().into_iter().flatten();
    let registries = settings.filter(|(key, _)| is_registry_key(key));
    registries
        .filter_map(|(_, address)| Some(address.as_str()?.to_owned()))
        .collect()
}

/// Returns the first address in the description of an option, which is the option's default.
fn address_in_help(help: &str, option: &str) -> Option<String> {
    let (_, rest) = help.split_once(option)?;
    let words = rest
        .split_whitespace()
        .map(|word| word.trim_matches(['<', '>', '(', ')', '.']));
    let mut description = words.take_while(|word| !word.starts_with("--"));
    Some(description.find(|word| word.contains("://"))?.into())
}

fn pips_other_indexes(output: &str) -> Vec<String> {
    let mut found = Vec::new();
    for Assignment { key, value } in output.lines().filter_map(Assignment::of) {
        if key.ends_with(".extra-index-url") || key.ends_with(".find-links") {
            let list = value.replace("\\n", " ");
            found.extend(list.split_whitespace().map(str::to_owned));
        }
    }
    found
}

fn gos_servers(config: &Value) -> Vec<String> {
    let proxies = config["GOPROXY"].as_str().unwrap_or_default();
    let mut servers = Vec::from_iter(proxies.split([',', '|']));
    // The setting is `name`, `name+key` or `name+key address`.
    let checksums = config["GOSUMDB"].as_str().unwrap_or_default();
    servers.extend(match checksums.split_once(' ') {
        Some((_, address)) => Some(address),
        None => checksums.split('+').next(),
    });
    let with_scheme = |server: &str| {
        if server.contains("://") {
            return Some(server.to_owned());
        }
        // A word without a dot is a keyword, such as `direct` or `off`.
        server.contains('.').then(|| format!("https://{server}"))
    };
    servers.into_iter().filter_map(with_scheme).collect()
}
