//! Registries on loopback, each with versions 1.0.0, 1.1.0 and 2.0.0 of `sprocket`. The first has
//! an advisory.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;

const VERSIONS: [&str; 3] = ["1.0.0", "1.1.0", "2.0.0"];

pub struct Registry {
    pub site: Site,
    folder: TempDir,
}

/// One version of a package, for any of the registries.
#[derive(Clone, Copy, Default)]
pub struct Release<'a> {
    pub name: &'a str,
    pub version: &'a str,
    /// Go has only its files to tell.
    pub license: Option<&'a str>,
    /// Names, each at version 1.0.0.
    pub needs: &'a [&'a str],
    pub files: &'a [(&'a str, &'a str)],
}

pub fn release<'a>(name: &'a str, version: &'a str) -> Release<'a> {
    Release {
        name,
        version,
        ..Release::default()
    }
}

impl Registry {
    /// An empty one, at which every package manager of the world is pointed.
    pub fn start(world: &mut World) -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().to_owned();
        let site = Site::start(move |visit| {
            let file = root.join(
                visit
                    .path
                    .split('?')
                    .next()
                    .unwrap()
                    .trim_start_matches('/'),
            );
            match (fs::read(file.join("index.html")), fs::read(&file)) {
                (Ok(page), _) => Page::html(page),
                (_, Ok(bytes)) if visit.path.ends_with(".whl") => {
                    // Without this, which real indexes send, uv fetches a cached wheel again.
                    let mut page = Page::of("application/zip", bytes);
                    page.headers
                        .push(("cache-control", "max-age=86400, immutable".into()));
                    page
                }
                (_, Ok(bytes)) => Page::of("application/json", bytes),
                _ => Page::status(404),
            }
        });
        for (name, value) in [
            ("npm_config_registry", site.url("/npm/")),
            ("npm_config_fetch_retries", "0".into()),
            ("YARN_REGISTRY", site.url("/npm/")),
            ("YARN_DISABLE_SELF_UPDATE_CHECK", "true".into()),
            ("PIP_CONFIG_FILE", "/dev/null".into()),
            ("PIP_INDEX_URL", site.url("/simple")),
            ("PIP_RETRIES", "1".into()),
            ("UV_NO_SYSTEM_CONFIG", "1".into()),
            ("UV_DEFAULT_INDEX", site.url("/simple")),
            ("PIP_AUDIT_VULNERABILITY_SERVICE", "osv".into()),
            ("PIP_AUDIT_OSV_URL", site.url("/osv")),
            ("GOPROXY", site.url("/go")),
            ("GOSUMDB", "off".into()),
            ("GOFLAGS", "-modcacherw".into()),
            // Should a program still look elsewhere, it gets no further than this.
            ("HTTPS_PROXY", site.origin.clone()),
            ("NO_PROXY", "127.0.0.1".into()),
        ] {
            set(world, name, value);
        }
        let index = site.url("/cargo/");
        let config = format!(
            "[source.crates-io]\nreplace-with = \"mock\"\n[source.mock]\nregistry = \"sparse+{index}\"\n"
        );
        world.write(".cargo/config.toml", config);
        Self { site, folder }
    }

    /// Its install script leaves the file `ran` in the package. The package `relic` is deprecated.
    pub fn with_npm(self) -> Self {
        VERSIONS
            .iter()
            .for_each(|version| self.publish_npm(release("sprocket", version)));
        self.publish_npm(release("relic", "1.0.0"));
        self.advise_npm(&[("sprocket", "high")]);
        self
    }

    pub fn with_python(self) -> Self {
        VERSIONS
            .iter()
            .for_each(|version| self.publish_wheel(release("sprocket", version)));
        self.archive(
            "sources/raw-1.0.tar.gz",
            "raw-1.0",
            &[("setup.py", "raise SystemExit('it was built')")],
        );
        self.put(
            "simple/raw/index.html",
            "<a href=\"/sources/raw-1.0.tar.gz\">raw-1.0.tar.gz</a>",
        );
        let ranges = json!([{ "type": "ECOSYSTEM", "events": [{ "introduced": "0" }, { "fixed": "1.1.0" }] }]);
        let affected =
            json!([{ "package": { "name": "sprocket", "ecosystem": "PyPI" }, "ranges": ranges }]);
        self.put(
            "osv",
            json!({ "vulns": [{ "id": "PYSEC-1", "summary": "Teeth fall out", "affected": affected }] }),
        );
        self
    }

    pub fn with_cargo(self) -> Self {
        VERSIONS
            .iter()
            .for_each(|version| self.publish_crate(release("sprocket", version)));
        self
    }

    /// Go has no 2.0.0, which would be another module.
    pub fn with_go(self) -> Self {
        VERSIONS[..2]
            .iter()
            .for_each(|version| self.publish_module(release("sprocket", version)));
        self
    }

    /// Each package has an advisory of this severity before 1.1.0.
    pub fn advise_npm(&self, packages: &[(&str, &str)]) {
        let counts = json!({ "info": 0, "low": 0, "moderate": 0, "high": 1, "critical": 0 });
        let (mut bulk, mut report) = (
            json!({}),
            json!({ "advisories": {}, "metadata": { "vulnerabilities": counts } }),
        );
        for (id, (name, severity)) in (1..).zip(packages) {
            let advisory = json!({
                "id": id, "url": "https://example.invalid/GHSA-test", "title": "Teeth fall out", "severity": severity,
                "vulnerable_versions": "<1.1.0", "module_name": name, "patched_versions": ">=1.1.0",
                "findings": [{ "version": "1.0.0", "paths": [format!(".>{name}")] }],
            });
            (bulk[name], report["advisories"][format!("{id}")]) = (json!([advisory]), advisory);
        }
        self.put("npm/-/npm/v1/security/advisories/bulk", bulk);
        self.put("npm/-/npm/v1/security/audits/quick", report);
    }

    /// The last version to be published is the latest.
    pub fn publish_npm(
        &self,
        Release {
            name,
            version,
            license,
            needs,
            files,
        }: Release<'_>,
    ) {
        let mut manifest =
            json!({ "name": name, "version": version, "scripts": { "postinstall": "touch ran" } });
        manifest["dependencies"] = needs.iter().map(|it| (*it, "1.0.0")).collect();
        license
            .iter()
            .for_each(|it| manifest["license"] = json!(it));
        let file = format!("tarballs/{name}-{version}.tgz");
        self.archive(
            &file,
            "package",
            &[&[("package.json", &*manifest.to_string())], files].concat(),
        );
        manifest["dist"] = json!({ "tarball": self.site.url(&format!("/{file}")), "shasum": self.hash("sha1", &file) });
        if name == "relic" {
            manifest["deprecated"] = json!("use sprocket");
        }
        let page = format!("npm/{name}");
        let mut listed = serde_json::from_str(&self.get(&page)).unwrap_or(json!({ "name": name }));
        (listed["dist-tags"], listed["versions"][version]) =
            (json!({ "latest": version }), manifest);
        self.put(&page, listed);
    }

    pub fn publish_wheel(
        &self,
        Release {
            name,
            version,
            license,
            needs,
            files,
        }: Release<'_>,
    ) {
        let mut metadata = format!("Metadata-Version: 2.4\nName: {name}\nVersion: {version}\n");
        metadata.extend(license.map(|it| format!("License-Expression: {it}\n")));
        metadata.extend(
            needs
                .iter()
                .map(|it| format!("Requires-Dist: {it}==1.0.0\n")),
        );
        let wheel = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n";
        let files = [
            &[("METADATA", &*metadata), ("WHEEL", wheel), ("RECORD", "")],
            files,
        ]
        .concat();
        let (file, page) = (
            format!("{name}-{version}-py3-none-any.whl"),
            format!("simple/{name}/index.html"),
        );
        self.archive(
            &format!("wheels/{file}"),
            &format!("{name}-{version}.dist-info"),
            &files,
        );
        self.put(
            &page,
            format!("{}<a href=\"/wheels/{file}\">{file}</a>\n", self.get(&page)),
        );
    }

    pub fn publish_crate(
        &self,
        Release {
            name,
            version,
            license,
            needs,
            files,
        }: Release<'_>,
    ) {
        self.put(
            "cargo/config.json",
            json!({ "dl": self.site.url("/crates/{crate}-{version}.tgz") }),
        );
        let mut manifest = CARGO_TOML.replace("demo", name).replace("0.1.0", version);
        manifest.extend(license.map(|it| format!("license = \"{it}\"\n")));
        manifest.extend(
            needs
                .iter()
                .map(|it| format!("[dependencies.{it}]\nversion = \"1\"\n")),
        );
        let (file, page) = (
            format!("crates/{name}-{version}.tgz"),
            format!("cargo/{}/{}/{name}", &name[..2], &name[2..4]),
        );
        let files = [&[("Cargo.toml", &*manifest), ("src/lib.rs", "")], files].concat();
        self.archive(&file, &format!("{name}-{version}"), &files);
        let need = |it| json!({ "name": it, "req": "1", "features": [], "optional": false, "default_features": true });
        let (deps, sum) = (
            Vec::from_iter(needs.iter().map(need)),
            self.hash("sha256", &file),
        );
        let entry =
            json!({ "name": name, "vers": version, "deps": deps, "features": {}, "cksum": sum });
        self.put(&page, format!("{}{entry}\n", self.get(&page)));
    }

    /// As `example.test/<name>`.
    pub fn publish_module(
        &self,
        Release {
            name,
            version,
            needs,
            files,
            ..
        }: Release<'_>,
    ) {
        let (module, folder) = (
            format!("example.test/{name}"),
            format!("go/example.test/{name}/@v"),
        );
        let (mut manifest, mut code) = (format!("module {module}\n"), format!("package {name}\n"));
        manifest.extend(
            needs
                .iter()
                .map(|it| format!("require example.test/{it} v1.0.0\n")),
        );
        code.extend(
            needs
                .iter()
                .map(|it| format!("import _ \"example.test/{it}\"\n")),
        );
        let list = format!("{folder}/list");
        self.put(&list, format!("{}v{version}\n", self.get(&list)));
        self.put(
            &format!("{folder}/v{version}.info"),
            json!({ "Version": format!("v{version}") }),
        );
        self.put(&format!("{folder}/v{version}.mod"), &manifest);
        let files = [&[("go.mod", &*manifest), ("a.go", &code)], files].concat();
        self.archive(
            &format!("{folder}/v{version}.zip"),
            &format!("{module}@v{version}"),
            &files,
        );
    }

    pub fn remove(&self, path: &str) {
        fs::remove_dir_all(self.folder.path().join(path)).unwrap();
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.folder.path().join(path)).unwrap_or_default()
    }

    pub fn put(&self, path: &str, content: impl ToString) -> PathBuf {
        let file = self.folder.path().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content.to_string()).unwrap();
        file
    }

    /// A zip or a gzipped tar, by its name, with `files` in the folder `top`.
    fn archive(&self, path: &str, top: &str, files: &[(&str, &str)]) {
        let (archive, staged) = (self.put(path, ""), format!("staged/{path}"));
        let names = Vec::from_iter(files.iter().map(|(name, _)| format!("{top}/{name}")));
        names
            .iter()
            .zip(files)
            .for_each(|(name, (_, content))| _ = self.put(&format!("{staged}/{name}"), content));
        let zip = "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as z: [z.write(f) for f in sys.argv[2:]]";
        let words = if path.ends_with("gz") {
            &["tar", "-czf"][..]
        } else {
            &["python3", "-c", zip]
        };
        let mut command = std::process::Command::new(words[0]);
        command
            .args(&words[1..])
            .arg(archive)
            .args(names)
            .current_dir(self.folder.path().join(staged));
        Running::start(&mut command).finish().ok();
    }

    fn hash(&self, algorithm: &str, path: &str) -> String {
        let mut command = std::process::Command::new(format!("{algorithm}sum"));
        let printed = Running::start(command.arg(self.folder.path().join(path)))
            .finish()
            .ok();
        printed.split(' ').next().unwrap().into()
    }
}

/// cargo-audit reads a folder, and asks no service.
pub fn advise_cargo(world: &World) {
    world.write(".cargo/audit.toml", "[database]\npath = \".db\"\nfetch = false\nstale = true\n[yanked]\nenabled = false\nupdate_index = false\n");
    world.write(
        ".db/crates/sprocket/RUSTSEC-2020-0001.md",
        "```toml\n[advisory]\nid = \"RUSTSEC-2020-0001\"\npackage = \"sprocket\"\ndate = \"2020-01-01\"\n\
         cvss = \"CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H\"\n[versions]\npatched = [\">= 1.1.0\"]\n```\n\n# Teeth fall out\n\nAll.\n",
    );
}

/// A project that has installed `sprocket` 1.0.0 with this manager, and allows up to 2.0.0 but not
/// that.
pub fn with_old_sprocket(manager: &str) -> Option<(World, Registry)> {
    let (files, package): (&[_], _) = match manager {
        "npm" => (&[("package.json", PACKAGE_JSON)], "sprocket@1.0.0"),
        "pnpm" => (
            &[
                ("package.json", PACKAGE_JSON),
                ("pnpm-workspace.yaml", "packages: []\n"),
            ],
            "sprocket@1.0.0",
        ),
        "yarn" => (
            &[("package.json", PACKAGE_JSON), ("yarn.lock", "")],
            "sprocket@1.0.0",
        ),
        "uv" => (
            &[("pyproject.toml", &*format!("{PYPROJECT}[tool.uv]\n"))],
            "sprocket==1.0.0",
        ),
        "cargo" => (
            &[("Cargo.toml", CARGO_TOML), ("src/lib.rs", "")],
            "sprocket@=1.0.0",
        ),
        _ => (&[("go.mod", GO_MOD)], "example.test/sprocket@v1.0.0"),
    };
    let mut world = project(&[manager, "python3"], files)?;
    let registry = Registry::start(&mut world);
    let registry = match manager {
        "uv" => registry.with_python(),
        "cargo" => registry.with_cargo(),
        "go" => registry.with_go(),
        _ => registry.with_npm(),
    };
    let said = passes(&world, "install", json!({ "packages": package }));
    assert_has_all(
        said.replace(" v1", " 1"),
        &[
            &format!("{manager}: 1 change\n+ "),
            "sprocket 1.0.0\nChanged ",
        ],
    );
    for (manifest, pin, range) in [
        ("package.json", "\"sprocket\": \"1", "\"sprocket\": \"^1"),
        ("Cargo.toml", "\"=1", "\"1"),
    ] {
        if world.has(manifest) && manager != "yarn" && manager != "pnpm" {
            world.write(manifest, world.read(manifest).replace(pin, range));
        }
    }
    Some((world, registry))
}
