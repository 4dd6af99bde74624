//! Real projects under `--auto`, whose packages come from a registry on the loopback.

use std::fs;

use super::{contents_of, daemon_that_is_not_root, repository, results, user_home};
use crate::project::registry::{Registry, release};
use crate::project::{CARGO_TOML, GO_CACHE, GO_MOD, PACKAGE_JSON, PYPROJECT, set};
use crate::support::*;

/// The package that the user's cache has, and the one that only the registry has.
const PACKAGES: [&str; 2] = ["cached", "fresh"];

const RUST_TEST: &str = "#[test]
fn listens() {
    use {cached as _, fresh as _};
    let _server = std::net::TcpListener::bind(\"127.0.0.1:3000\").unwrap();
    std::net::TcpStream::connect(\"127.0.0.1:3000\").unwrap();
    println!(\"listened\");
}";
const NODE_TEST: &str = "require('cached/package.json'), require('fresh/package.json');
const server = require('http').createServer((_, reply) => reply.end('listened'));
server.listen(3000, '127.0.0.1', async () => {
  console.log(await (await fetch('http://127.0.0.1:3000')).text());
  process.exit();
});";
const PYTHON_TEST: &str = "import importlib.metadata, socket
assert importlib.metadata.version('cached') == importlib.metadata.version('fresh')
with socket.create_server(('127.0.0.1', 3000)), socket.create_connection(('127.0.0.1', 3000)):
    print('listened')";
const GO_TEST: &str = "package demo
import (\"net\"; \"testing\"; _ \"example.test/cached\"; _ \"example.test/fresh\")
func TestListens(t *testing.T) {
    if _, err := net.Listen(\"tcp\", \"127.0.0.1:3000\"); err != nil { t.Fatal(err) }
    t.Log(\"listened\")
}";

/// A repository, and a registry that only the files in the user's home name.
struct Trial {
    world: World,
    registry: Registry,
}

impl Trial {
    fn new(programs: &[&str], files: &[(&str, &str)]) -> Option<Self> {
        let mut world = repository();
        if !world.use_programs(programs) {
            return None;
        }
        let registry = Registry::start(&mut world);
        fs::rename(world.path(".cargo"), user_home(&world).join(".cargo")).unwrap();
        let named_in_files = [
            "npm_config_registry",
            "YARN_REGISTRY",
            "PIP_CONFIG_FILE",
            "PIP_INDEX_URL",
            "UV_DEFAULT_INDEX",
            "GOPROXY",
            "GOFLAGS",
        ];
        world.env.retain(|(name, _)| !named_in_files.contains(name));
        let origin = &registry.site.origin;
        for (name, text) in [
            (
                ".npmrc",
                format!("registry={origin}/npm/\naudit=false\nupdate-notifier=false\n"),
            ),
            (".yarnrc", format!("registry \"{origin}/npm/\"\n")),
            (
                ".config/pip/pip.conf",
                format!("[global]\nindex-url = {origin}/simple\n"),
            ),
            (
                ".config/uv/uv.toml",
                format!("index-url = \"{origin}/simple\"\n"),
            ),
            (
                ".config/go/env",
                format!("GOPROXY={origin}/go\nGOFLAGS=-modcacherw\n"),
            ),
            (".config/go/telemetry/mode", "off".into()),
        ] {
            world.write(&format!("../user/{name}"), text);
        }
        world.write(".gitignore", "target\nnode_modules\n.venv\n");
        for (name, text) in files {
            world.write(name, text);
            world.write(&format!("../earlier/{name}"), text);
        }
        world.git("add .");
        world.git("commit -qm project");
        Some(Self { world, registry })
    }

    /// Runs a command outside any sandbox, in a copy of the project, to fill the user's caches.
    /// It has no time limit, since it may compile a standard library.
    fn warm_up(&self, script: &str) {
        let mut command = self.world.program("bash", &["-ec", script]);
        let output = command.current_dir(self.world.path("../earlier")).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Has the agent add packages, run a test and commit, and returns the files of that commit.
    /// With nobody there to approve anything, a single question would fail the turn.
    fn work(&self, add: &str, test: &str) -> Vec<String> {
        let world = &self.world;
        let home = contents_of(&user_home(world));
        let earlier_visits = self.registry.site.visits().len();
        let _daemon = daemon_that_is_not_root(world);
        let commit = "git add -A && git commit -qm packages && echo \"user $(id -u)\"";

        let told = results(world, &["--auto", "--worktree"], &[add, test, commit]);

        assert!(told[1].contains("listened"), "{told:#?}");
        let of_manager = told[0].split("[dep-guard]").next().unwrap();
        assert_lacks(of_manager.to_lowercase(), "warn");
        assert_has(&told[2], "user ");
        assert_lacks(&told[2], "user 0");
        assert_eq!(contents_of(&user_home(world)), home);
        let visits = self.registry.site.visits().split_off(earlier_visits);
        let is_downloaded = |package: &str| {
            let mut paths = visits.iter().map(|visit| visit.path.as_str());
            let is_archive = |path: &str| {
                [".tgz", ".whl", ".zip"]
                    .iter()
                    .any(|end| path.ends_with(end))
            };
            paths.any(|path| path.contains(package) && is_archive(path))
        };
        assert!(is_downloaded("fresh"), "{visits:#?}");
        let is_cold = earlier_visits == 0;
        assert_eq!(is_downloaded("cached"), is_cold, "{visits:#?}");

        let log = [
            "log",
            "--branches",
            "--not",
            "main",
            "--format=",
            "--name-only",
        ];
        let files = Running::start(&mut world.program("git", &log))
            .finish()
            .ok();
        files.lines().map(str::to_owned).collect()
    }
}

#[test]
fn a_rust_project_needs_no_approval() {
    let files = [("Cargo.toml", CARGO_TOML), ("src/lib.rs", RUST_TEST)];
    let Some(trial) = Trial::new(&["cargo"], &files) else {
        return;
    };
    for name in PACKAGES {
        trial.registry.publish_crate(release(name, "1.0.0"));
    }
    trial.warm_up("cargo add cached@1 && cargo fetch");

    let files = trial.work(
        "cargo add cached@1 fresh@1",
        "cargo test --lib -- --nocapture",
    );

    assert_eq!(files, ["Cargo.lock", "Cargo.toml"]);
}

fn node_trial(manager: &str, folder: &str) -> Option<Trial> {
    let manifest = format!("{folder}package.json");
    let test = format!("{folder}test.js");
    let files = [(&*manifest, PACKAGE_JSON), (&*test, NODE_TEST)];
    let trial = Trial::new(&[manager, "node"], &files)?;
    for name in PACKAGES {
        trial.registry.publish_npm(release(name, "1.0.0"));
    }
    Some(trial)
}

#[test]
fn an_npm_project_needs_no_approval() {
    let Some(trial) = node_trial("npm", "") else {
        return;
    };
    trial.warm_up("npm install --ignore-scripts cached");

    let add = "npm install --ignore-scripts --prefer-offline cached fresh";
    let files = trial.work(add, "node test.js");

    assert_eq!(files, ["package-lock.json", "package.json"]);
}

#[test]
fn pnpm_makes_no_store_in_the_project() {
    let Some(trial) = node_trial("pnpm", "web/") else {
        return;
    };
    trial.warm_up("cd web && pnpm add --ignore-scripts cached");

    let add = "cd web && pnpm add --ignore-scripts cached fresh";
    let files = trial.work(
        add,
        "cd \"$(git rev-parse --show-toplevel)\" && node web/test.js",
    );

    assert_eq!(files, ["web/package.json", "web/pnpm-lock.yaml"]);
}

fn python_trial(manager: &str) -> Option<Trial> {
    let files = [("pyproject.toml", PYPROJECT), ("test.py", PYTHON_TEST)];
    let mut trial = Trial::new(&[manager, "python3"], &files)?;
    set(&mut trial.world, "UV_PYTHON_DOWNLOADS", "never");
    set(&mut trial.world, "PIP_DISABLE_PIP_VERSION_CHECK", "1");
    for name in PACKAGES {
        trial.registry.publish_wheel(release(name, "1.0.0"));
    }
    Some(trial)
}

#[test]
fn a_uv_project_needs_no_approval() {
    let Some(trial) = python_trial("uv") else {
        return;
    };
    trial.warm_up("uv add cached");

    let files = trial.work("uv add cached fresh", "uv run test.py");

    assert_eq!(files, ["pyproject.toml", "uv.lock"]);
}

#[test]
fn a_pip_project_needs_no_approval_with_no_cache_at_all() {
    let Some(trial) = python_trial("pip3") else {
        return;
    };

    let add = "printf '%s\\n' cached fresh > requirements.txt \
               && pip3 install --target .venv -r requirements.txt";
    let files = trial.work(add, "PYTHONPATH=.venv python3 test.py");

    assert_eq!(files, ["requirements.txt"]);
}

#[test]
fn a_go_project_needs_no_approval() {
    let files = [
        ("go.mod", GO_MOD),
        ("a.go", "package demo"),
        ("a_test.go", GO_TEST),
    ];
    let Some(mut trial) = Trial::new(&["go"], &files) else {
        return;
    };
    set(&mut trial.world, "GOCACHE", GO_CACHE);
    for name in PACKAGES {
        trial.registry.publish_module(release(name, "1.0.0"));
    }
    trial.warm_up(
        "sed -i 's|; _ \"example.test/fresh\"||' a_test.go
         go get example.test/cached && go test -run nothing",
    );

    let add = "go get example.test/cached example.test/fresh";
    let files = trial.work(add, "go build && go test -v");

    assert_eq!(files, ["go.mod", "go.sum"]);
}
