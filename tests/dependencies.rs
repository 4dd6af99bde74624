//! Plugins that watch what a project depends on, with the real package managers and registries on
//! loopback.

mod licenses;
mod migrations;
mod vulnerabilities;

use crate::project::registry::{Registry, Release, release};
use crate::project::{CARGO_TOML, GO_MOD, PACKAGE_JSON, PYPROJECT, assert_has_all, set};
use crate::support::*;

/// From the `node_modules/.bin` that has the first Yarn, which hands over to it.
const BERRY: &str = "../yarn-berry/bin/yarn.js";

/// A trusted project with one of these plugins, and the registry that its package manager uses.
struct Shop {
    world: World,
    registry: Registry,
    manager: &'static str,
}

impl Shop {
    fn open(manager: &'static str, plugin: &str, options: Value) -> Option<Self> {
        let (program, files): (_, &[_]) = match manager {
            "npm" | "pnpm" | "yarn" => (manager, &[("package.json", PACKAGE_JSON)]),
            "berry" => ("yarn", &[("package.json", PACKAGE_JSON), ("yarn.lock", "")]),
            "uv" => (manager, &[("pyproject.toml", PYPROJECT)]),
            "pip" => ("uv", &[]),
            "cargo" => (manager, &[("Cargo.toml", CARGO_TOML), ("src/lib.rs", "")]),
            _ => (manager, &[("go.mod", GO_MOD)]),
        };
        let mut world = crate::project::project(&[program, "python3"], files)?;
        let registry = Registry::start(&mut world);
        if manager == "berry" {
            let path = std::env::var("PATH").unwrap();
            let yarn = are_installed(&[BERRY], &path).then(|| std::env::split_paths(&path))?;
            let yarn = yarn.map(|it| it.join(BERRY)).find(|it| it.is_file());
            let settings = json!({
                "yarnPath": yarn, "npmRegistryServer": registry.site.url("/npm"),
                "unsafeHttpWhitelist": ["127.0.0.1"], "enableTelemetry": false, "npmMinimalAgeGate": 0,
            });
            world.write(".yarnrc.yml", settings.to_string());
            world.env.retain(|(name, _)| !name.starts_with("YARN_"));
        }
        let shop = Self {
            world,
            registry,
            manager,
        };
        shop.configure(plugin, options);
        shop.world.wstack(&["trust", "--yes"]).ok();
        Some(shop)
    }

    fn configure(&self, plugin: &str, options: Value) {
        self.world
            .configure(json!({ "plugins": { plugin: options, "error-lens": false, "dep-guard": false, "path-guard": false } }));
    }

    fn publish(&self, release: Release<'_>) {
        match self.manager {
            "uv" | "pip" => self.registry.publish_wheel(release),
            "cargo" => self.registry.publish_crate(release),
            "go" => self.registry.publish_module(release),
            _ => self.registry.publish_npm(release),
        }
    }

    /// As a model would, through the shell.
    #[track_caller]
    fn add(&self, name: &str, version: &str) -> Ran {
        self.world.bash(&match self.manager {
            "npm" => format!("npm install --no-audit --save-exact {name}@{version}"),
            "pnpm" => format!("pnpm add {name}@{version}"),
            "yarn" | "berry" => format!("yarn add {name}@{version}"),
            "uv" => format!("uv add {name}=={version}"),
            "pip" => format!("test -d .venv || uv venv; uv pip install {name}=={version}"),
            "cargo" => format!("cargo add {name}@={version} && cargo fetch"),
            _ => format!("go get example.test/{name}@v{version}"),
        })
    }
}

/// What plugins add to the result of a call that succeeds.
#[track_caller]
fn note(ran: Ran) -> String {
    let said = ran.ok();
    let notes = [
        "[dependency-vulnerability-gate",
        "[license-audit-gate",
        "[migration-planner",
    ];
    notes
        .iter()
        .find_map(|it| said.find(it))
        .map(|at| said[at..].into())
        .unwrap_or_default()
}

/// Without Go's spelling of names and versions.
#[track_caller]
fn refusal(ran: Ran) -> String {
    ran.fails(1, "The change has already been made")
        .stderr
        .replace("example.test/", "")
        .replace(" v1.", " 1.")
}
