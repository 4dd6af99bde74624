//! Where package managers and compilers keep their caches.

use std::path::{Path, PathBuf};

use wstack_sandbox::Layout;

use crate::base::sandbox::managers::{Settings, assignments_in, text_of, toml_in, yaml_in};

/// The name of the folder that holds pnpm's store, unless the user has moved the store.
pub const PNPM_HOME: &str = "pnpm";
/// The name of a store that the user has moved.
pub const PNPM_STORE: &str = "pnpm-store";

/// One folder that a program fills, and could do without.
pub struct Cache {
    /// What its stand-in is called.
    pub name: &'static str,
    /// Where the user has it. It need not exist.
    pub folder: PathBuf,
    /// How its program is told of another folder.
    pub pointer: Pointer,
    /// What it holds.
    pub contents: Contents,
    /// The user's settings in it, which a stand-in needs too.
    pub settings: &'static [&'static str],
    /// Whether its usual place is in another cache, and so moves with that one.
    pub is_inner: bool,
}

/// How a program is told where its cache is.
#[derive(PartialEq)]
pub enum Pointer {
    /// It cannot be told.
    None,
    /// Each of these variables names the folder.
    Variables(Vec<String>),
    /// `GRADLE_USER_HOME` names it, and Gradle can also read the user's cache.
    Gradle,
    /// An option follows these in `MAVEN_OPTS`, and Maven can also read the user's cache.
    Maven(String),
}

/// What a cache holds, which decides whether a read-only one is better than an empty one.
#[derive(Clone, Copy)]
pub enum Contents {
    /// Toolchains, which are needed whether or not more can be added.
    Programs,
    /// Packages that a build only reads, and that cannot be had again without a network.
    Sources,
    /// Anything else.
    Other,
}

/// Returns the caches, each after any that it usually lies in. May block.
pub fn all(settings: Settings<'_>) -> Vec<Cache> {
    let mut list = List {
        settings,
        caches: Vec::new(),
    };
    list.add("cache", "XDG_CACHE_HOME", None, list.in_home(".cache"));
    list.add_rust();
    list.add_node();
    list.add_python();
    list.add_go();
    list.add_java();
    list.add_others();
    list.caches
}

impl Cache {
    /// Tells the cache's program to use `folder`.
    pub fn point_to(&self, folder: &Path, layout: &mut Layout) {
        let folder = folder.to_string_lossy();
        match &self.pointer {
            Pointer::None => {}
            Pointer::Variables(names) => {
                for name in names {
                    layout.set_variable(name, folder.clone());
                }
            }
            Pointer::Gradle => {
                layout.set_variable("GRADLE_USER_HOME", folder);
                let own = self.folder.join("caches");
                if own.is_dir() {
                    layout.set_variable("GRADLE_RO_DEP_CACHE", own.to_string_lossy());
                }
            }
            // Maven splits the variable at spaces, and knows no quotes.
            Pointer::Maven(_) if folder.contains(' ') => {}
            Pointer::Maven(own) => {
                let mut options = format!("{own} -Dmaven.repo.local={folder}");
                let tail = self.folder.to_string_lossy();
                if !tail.contains(' ') {
                    options.push_str(&format!(" -Dmaven.repo.local.tail={tail}"));
                }
                layout.set_variable("MAVEN_OPTS", options.trim_start());
            }
        }
    }

    fn holding(&mut self, contents: Contents) -> &mut Self {
        self.contents = contents;
        self
    }
}

struct List<'a> {
    settings: Settings<'a>,
    caches: Vec<Cache>,
}

impl List<'_> {
    /// Adds the folder that a variable names, or else a config file, or else the usual one. A
    /// relative folder lies in the project, and needs nothing.
    fn add(
        &mut self,
        name: &'static str,
        variable: &str,
        configured: Option<String>,
        usual: Option<PathBuf>,
    ) -> Option<&mut Cache> {
        let settings = self.settings;
        let chosen = settings.variable(variable).map(str::to_owned);
        let folder = match chosen.or(configured) {
            Some(value) => settings.path(&settings.expand(&value))?,
            None => usual?,
        };
        // A second spelling of the variable would compete with the user's.
        let spellings = settings.variables().map(|(name, _)| name.clone());
        let mut names =
            Vec::from_iter(spellings.filter(|name| name.eq_ignore_ascii_case(variable)));
        names.push(variable.into());
        Some(self.push(name, folder, Pointer::Variables(names)))
    }

    /// Does as [`add`](Self::add) for a cache that usually lies in the folder for all caches.
    fn add_inner(&mut self, name: &'static str, variable: &str, configured: Option<String>) {
        let around = if cfg!(target_os = "macos") {
            self.settings.home.join("Library/Caches")
        } else {
            self.settings.named_or("XDG_CACHE_HOME", ".cache")
        };
        if let Some(cache) = self.add(name, variable, configured, Some(around.join(name))) {
            cache.is_inner = true;
        }
    }

    fn push(&mut self, name: &'static str, folder: PathBuf, pointer: Pointer) -> &mut Cache {
        self.caches.push_mut(Cache {
            name,
            folder,
            pointer,
            contents: Contents::Other,
            settings: &[],
            is_inner: false,
        })
    }

    fn in_home(&self, name: &str) -> Option<PathBuf> {
        Some(self.settings.home.join(name))
    }

    fn in_data(&self, name: &str) -> Option<PathBuf> {
        let data = self.settings.named_or("XDG_DATA_HOME", ".local/share");
        Some(data.join(name))
    }

    fn add_rust(&mut self) {
        let settings = self.settings;
        if let Some(cargo) = self.add("cargo", "CARGO_HOME", None, self.in_home(".cargo")) {
            cargo.holding(Contents::Sources).settings = &["config", "config.toml", "bin"];
        }
        let rustup = settings.named_or("RUSTUP_HOME", ".rustup");
        self.push("rustup", rustup, Pointer::None);

        let configs = Vec::from_iter(settings.cargo_files().iter().map(|file| toml_in(file)));
        let configured = |key: &str| {
            let value = configs
                .iter()
                .find_map(|config| config["build"][key].as_str())?;
            // Only the folder before the first placeholder is the same for every project.
            let fixed = value.split('{').next().filter(|fixed| !fixed.is_empty())?;
            let folder = settings.cargo_home().parent()?.join(fixed);
            Some(folder.to_string_lossy().into_owned())
        };
        let target = settings
            .variable("CARGO_BUILD_TARGET_DIR")
            .map(str::to_owned);
        let target = target.or_else(|| configured("target-dir"));
        self.add("target", "CARGO_TARGET_DIR", target, None);
        self.add(
            "build",
            "CARGO_BUILD_BUILD_DIR",
            configured("build-dir"),
            None,
        );
    }

    fn add_node(&mut self) {
        let settings = self.settings;
        let of_npm = Vec::from_iter(settings.npm_files().iter().map(|file| assignments_in(file)));
        let npm = |key: &str| of_npm.iter().find_map(|file| file.get(key).cloned());
        self.add(
            "npm",
            "npm_config_cache",
            npm("cache"),
            self.in_home(".npm"),
        );
        self.add("corepack", "COREPACK_HOME", None, None);

        let usual = if cfg!(target_os = "macos") && settings.named("XDG_DATA_HOME").is_none() {
            self.in_home("Library/pnpm")
        } else {
            self.in_data("pnpm")
        };
        self.add(PNPM_HOME, "PNPM_HOME", None, usual);
        let of_pnpm = Vec::from_iter(settings.pnpm_files().iter().map(|file| yaml_in(file)));
        let store = settings.variable("pnpm_config_store_dir");
        let store = store.or_else(|| of_pnpm.iter().find_map(|file| file["storeDir"].as_str()));
        let store = store.map(str::to_owned).or_else(|| npm("store-dir"));
        if let Some(store) = self.add(PNPM_STORE, "npm_config_store_dir", store, None)
            && let Pointer::Variables(names) = &mut store.pointer
        {
            names.push("pnpm_config_store_dir".into());
        }
        self.add("pnpm-cache", "npm_config_cache_dir", npm("cache-dir"), None);

        let of_yarn = yaml_in(&settings.yarn_file());
        let yarn = |key: &str| of_yarn[key].as_str().map(str::to_owned);
        let old_cache = assignments_in(&settings.old_yarn_file()).remove("cache-folder");
        self.add(
            "yarn",
            "YARN_CACHE_FOLDER",
            yarn("cacheFolder").or(old_cache),
            None,
        );
        let usual = match settings.named("XDG_DATA_HOME") {
            Some(data) => Some(data.join("yarn/berry")),
            None => self.in_home(".yarn/berry"),
        };
        self.add("berry", "YARN_GLOBAL_FOLDER", yarn("globalFolder"), usual);

        let of_bun = |file: &PathBuf| {
            let cache = &toml_in(file)["install"]["cache"];
            cache.as_str().or(cache["dir"].as_str()).map(str::to_owned)
        };
        let configured = settings.bun_files().iter().find_map(of_bun);
        let usual = match (
            settings.named("BUN_INSTALL"),
            settings.named("XDG_CACHE_HOME"),
        ) {
            (None, Some(caches)) => caches.join(".bun"),
            _ => settings.named_or("BUN_INSTALL", ".bun"),
        };
        let usual = Some(usual.join("install/cache"));
        self.add("bun", "BUN_INSTALL_CACHE_DIR", configured, usual);
        self.add_inner("deno", "DENO_DIR", None);
    }

    fn add_python(&mut self) {
        let settings = self.settings;
        let of_pip = |file: &PathBuf| assignments_in(file).remove("cache-dir");
        let configured = settings.pip_files().iter().find_map(of_pip);
        self.add_inner("pip", "PIP_CACHE_DIR", configured);
        self.add_inner("pypoetry", "POETRY_CACHE_DIR", None);

        let of_uv = |file: &PathBuf| toml_in(file)["cache-dir"].as_str().map(str::to_owned);
        let configured = settings.uv_files().iter().find_map(of_uv);
        self.add_inner("uv", "UV_CACHE_DIR", configured);
        let usual = self.in_data("uv/python");
        if let Some(pythons) = self.add("uv-python", "UV_PYTHON_INSTALL_DIR", None, usual) {
            pythons.holding(Contents::Programs);
        }
        self.add("uv-tools", "UV_TOOL_DIR", None, self.in_data("uv/tools"));
    }

    fn add_go(&mut self) {
        let settings = self.settings;
        let mut saved = assignments_in(&settings.go_file());
        saved.retain(|_, value| !value.is_empty());
        self.add_inner("go-build", "GOCACHE", saved.remove("GOCACHE"));

        // Go writes only to the first folder of the list.
        let list = settings
            .variable("GOPATH")
            .or(saved.get("GOPATH").map(String::as_str));
        let first = list.and_then(|list| std::env::split_paths(list).next());
        let first = first.filter(|first| first.is_absolute());
        let workspace = first.unwrap_or_else(|| settings.home.join("go"));
        let modules = workspace.join("pkg/mod");
        let pointer = Pointer::Variables(vec!["GOPATH".into()]);
        self.push("go", workspace, pointer)
            .holding(Contents::Sources);
        let configured = saved.remove("GOMODCACHE");
        if let Some(modules) = self.add("go-mod", "GOMODCACHE", configured, Some(modules)) {
            modules.holding(Contents::Sources).is_inner = true;
        }
    }

    fn add_java(&mut self) {
        let settings = self.settings;
        let gradle = settings.named_or("GRADLE_USER_HOME", ".gradle");
        let gradle = self.push("gradle", gradle, Pointer::Gradle);
        gradle.settings = &[
            "gradle.properties",
            "init.gradle",
            "init.gradle.kts",
            "init.d",
        ];

        let maven = settings.home.join(".m2");
        let options = settings.variable("MAVEN_OPTS").unwrap_or_default();
        let mut words = options.split_whitespace();
        let chosen = words.find_map(|word| word.strip_prefix("-Dmaven.repo.local="));
        let chosen = chosen
            .map(str::to_owned)
            .or_else(|| mavens_repository(&maven));
        let chosen = chosen.and_then(|value| settings.path(&value.replace("${user.home}", "~")));
        let repository = chosen.unwrap_or_else(|| maven.join("repository"));
        self.push("m2", maven, Pointer::None);
        self.push("maven", repository, Pointer::Maven(options.into()));
    }

    fn add_others(&mut self) {
        self.add(
            "nuget",
            "NUGET_PACKAGES",
            None,
            self.in_home(".nuget/packages"),
        );
        self.add("pub", "PUB_CACHE", None, self.in_home(".pub-cache"));
        self.add("ccache", "CCACHE_DIR", None, None);
        self.add("sccache", "SCCACHE_DIR", None, None);
        for name in [
            ".ccache", ".ivy2", ".sbt", ".hex", ".mix", ".cabal", ".stack",
        ] {
            self.push(name, self.settings.home.join(name), Pointer::None);
        }
    }
}

fn mavens_repository(folder: &Path) -> Option<String> {
    let text = text_of(&folder.join("settings.xml"));
    let document = roxmltree::Document::parse(&text).ok()?;
    let mut settings = document.root_element().children();
    let setting = settings.find(|node| node.has_tag_name("localRepository"))?;
    Some(setting.text()?.trim().into())
}
