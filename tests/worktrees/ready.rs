//! The installed packages that a new worktree gets, and that none of them leads back to the main
//! checkout.

use std::os::unix::fs::symlink;

use super::*;

/// The flags of a session without a sandbox, and of one with.
fn both_kinds() -> Vec<&'static [&'static str]> {
    let mut kinds: Vec<&[&str]> = vec![&["--yolo"]];
    if cfg!(target_os = "linux") {
        kinds.push(&["--yolo", "--sandbox"]);
    }
    kinds
}

/// Returns a repository that ignores the usual folders, and has these files committed.
pub fn project_of(files: &[(&str, &str)]) -> World {
    let world = repository();
    world.write(
        ".gitignore",
        "node_modules/\ntarget\n.venv\ndist\nbuild\nassets\n__pycache__\n.env\n*.db\n",
    );
    for (name, text) in files {
        world.write(name, text);
    }
    world.git("add --all");
    world.git("commit -qm project");
    world
}

/// Runs a script in the main checkout as the person would, and returns what it prints.
pub fn as_person(world: &World, script: &str) -> String {
    let output = world.program("bash", &["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Has an agent run a script in a new worktree, and returns what it printed. The script is in a
/// file, so that only the worktree itself and no guard keeps it from the main checkout.
fn in_worktree(world: &World, flags: &[&str], script: &str) -> String {
    let file = json!({ "path": "trial.sh", "content": script });
    world.model.calls("write", file);
    world.model.runs("bash -e trial.sh 2>&1").says("Done.");
    world.run(&[flags, &["--worktree"]].concat(), "go").ok();
    world.model.last_result()
}

fn latest_worktree(world: &World) -> PathBuf {
    text(&world.sessions()[0]["project"]).into()
}

fn set_variable(world: &mut World, name: &'static str, value: String) {
    world.env.retain(|(other, _)| *other != name);
    world.env.push((name, value));
}

/// Gives the world the variables of a shell in which this virtualenv is active.
fn activate(world: &mut World, folder: &Path) {
    let path = text(&world.variables()["PATH"]).to_owned();
    set_variable(world, "PATH", format!("{}/bin:{path}", folder.display()));
    set_variable(world, "VIRTUAL_ENV", folder.display().to_string());
}

#[test]
fn commands_and_file_tools_find_the_packages_and_change_only_their_own_copy() {
    let world = project_of(&[("web/index.js", "")]);
    for name in [
        "node_modules/a/a.js",
        "web/node_modules/b/b.js",
        "dist/app.js",
        "node_modules/.vite/app.js",
    ] {
        world.write(name, "original\n");
    }

    for flags in both_kinds() {
        world.model.reads("web/node_modules/b/b.js");
        let script =
            "echo changed >> node_modules/a/a.js; cat node_modules/a/a.js; ls -A . node_modules";
        let printed = in_worktree(&world, flags, script);

        assert_has(&world.model.last_request().results()[0], "original");
        assert_has(&printed, "original\nchanged\n");
        assert_lacks(&printed, "dist");
        assert_lacks(&printed, ".vite");
        assert_eq!(world.read("node_modules/a/a.js"), "original\n");
    }

    world.write("web/node_modules/b/b.js", "upgraded\n");
    let copy = latest_worktree(&world).join("web/node_modules/b/b.js");
    assert_eq!(fs::read_to_string(copy).unwrap(), "original\n");
}

#[test]
fn links_lead_into_the_worktree_or_to_the_same_place_outside() {
    let world = project_of(&[("lib/name", "main\n")]);
    world.write("../sibling/name", "sibling\n");
    world.write("node_modules/a/name", "a\n");
    symlink(&world.project, world.path("../alias")).unwrap();
    let links = [
        ("relative", PathBuf::from("../lib")),
        ("absolute", world.path("lib")),
        ("climbing", "../../project/lib".into()),
        ("aliased", world.path("../alias/lib")),
        ("outside", "../../sibling".into()),
    ];
    for (name, target) in links {
        symlink(target, world.path("node_modules").join(name)).unwrap();
    }

    let script = "echo changed > lib/name; cat node_modules/{relative,absolute,climbing,aliased,outside}/name";
    let printed = in_worktree(&world, &["--yolo"], script);

    assert_eq!(printed, "changed\n".repeat(4) + "sibling\n");
}

#[test]
fn a_workspace_of_npm_or_pnpm_runs_the_worktrees_sources() {
    let files = [
        (
            "package.json",
            r#"{"name":"top","workspaces":["lib"],"dependencies":{"lib":"*","far":"file:far.tgz"}}"#,
        ),
        (
            "pnpm-workspace.yaml",
            "packages: [lib]\nlinkWorkspacePackages: true\n",
        ),
        (
            "lib/package.json",
            r#"{"name":"lib","version":"1.0.0","bin":{"greet":"index.js"}}"#,
        ),
        (
            "lib/index.js",
            "#!/usr/bin/env node\nconsole.log('from main')\n",
        ),
        (
            "../package/package.json",
            r#"{"name":"far","version":"1.0.0","bin":{"far":"far.js"}}"#,
        ),
        (
            "../package/far.js",
            "#!/usr/bin/env node\nrequire('lib'); console.log(process.env.NODE_PATH)\n",
        ),
    ];
    for manager in ["npm", "pnpm"] {
        let mut world = project_of(&files);
        if !world.use_programs(&["node", manager]) {
            continue;
        }
        world.write(
            "../user/.npmrc",
            "offline=true\naudit=false\nupdate-notifier=false\n",
        );
        as_person(
            &world,
            &format!("tar czf far.tgz -C .. package; {manager} install"),
        );
        world.git("add --all");
        world.git("commit -qm lockfile");

        for flags in both_kinds() {
            let script = format!(
                "sed -i.old s/main/worktree/ lib/index.js; node -e \"require('lib')\"
                node_modules/.bin/far; {manager} exec greet"
            );
            let printed = in_worktree(&world, flags, &script);

            assert_eq!(printed.matches("from worktree").count(), 3, "{printed}");
            assert_lacks(printed, &world.project.display().to_string());
        }
    }
}

/// A Python project whose backend needs no download, and installs it by a `.pth` file.
const PYTHON_PROJECT: [(&str, &str); 2] = [
    (
        "pyproject.toml",
        "[project]\nname = 'shop'\nversion = '1'\nscripts = { shop = 'shop:main' }\n\
         [build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n",
    ),
    ("src/shop/__init__.py", "def main(): print('from main')\n"),
];
const EDIT_PYTHON: &str = "sed -i.old 's/from main/from the worktree/' src/shop/__init__.py";

#[test]
fn a_virtualenv_runs_the_worktrees_sources_however_it_is_started() {
    let mut world = project_of(&PYTHON_PROJECT);
    if !world.use_programs(&["uv", "python3"]) {
        return;
    }
    // A script's first line cannot name a Python under this folder.
    world.home = world.home.join("with space");
    fs::create_dir(&world.home).unwrap();
    set_variable(&mut world, "UV_OFFLINE", "1".into());
    as_person(&world, "uv sync --quiet; .venv/bin/shop");
    let virtualenv = world.path(".venv");
    activate(&mut world, &virtualenv);

    for flags in both_kinds() {
        let script = format!(
            "{EDIT_PYTHON}; shop; .venv/bin/shop; python -c 'import shop; shop.main()'
            uv run --quiet shop; source .venv/bin/activate; shop; uv pip uninstall --quiet shop"
        );
        let printed = in_worktree(&world, flags, &script);

        assert_eq!(printed, "from the worktree\n".repeat(5));
        assert_eq!(as_person(&world, "shop"), "from main\n");
    }
}

#[test]
fn an_editable_install_outside_the_checkout_yields_to_the_worktree() {
    let mut world = project_of(&PYTHON_PROJECT);
    if !world.use_programs(&["uv", "python3"]) {
        return;
    }
    let virtualenv = world.project.with_file_name("elsewhere");
    set_variable(&mut world, "UV_OFFLINE", "1".into());
    as_person(&world, "uv venv --quiet ../elsewhere");
    activate(&mut world, &virtualenv);
    as_person(&world, "uv pip install --quiet --editable .");

    let printed = in_worktree(&world, &["--yolo"], &format!("{EDIT_PYTHON}; shop"));

    assert_eq!(printed, "from the worktree\n");
}

/// Returns a Cargo project that has a dependency from git, unless Cargo is not installed.
fn cargo_project() -> Option<World> {
    let main = r#"fn main() { println!("main {} {}", far::ONE, env!("CARGO_MANIFEST_DIR")); }"#;
    let mut world = project_of(&[("src/main.rs", main)]);
    if !world.use_programs(&["cargo", "rustc", "cc"]) {
        return None;
    }
    let package =
        |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    world.write("../far-away/Cargo.toml", package("far-away"));
    world.write("../far-away/build.rs", "fn main() {}");
    world.write("../far-away/src/lib.rs", "pub const ONE: u8 = 1;");
    for arguments in ["init -q", "add --all", "commit -qm far"] {
        world.git(&format!("-C ../far-away {arguments}"));
    }
    let far = world.project.with_file_name("far-away");
    let dependency = format!(
        "far = {{ package = 'far-away', git = 'file://{}' }}",
        far.display()
    );
    world.write(
        "Cargo.toml",
        package("app") + "[dependencies]\n" + &dependency,
    );
    as_person(&world, "cargo generate-lockfile");
    world.git("add --all");
    world.git("commit -qm cargo");
    Some(world)
}

#[test]
fn cargo_finds_its_dependencies_built_and_builds_the_projects_own_code_anew() {
    let Some(world) = cargo_project() else {
        return;
    };
    as_person(&world, "cargo build");

    for flags in both_kinds() {
        // Sources that look older than the artefacts would pass for built.
        let script =
            "touch -t 200101010000 src/main.rs; ls target/debug; cargo run --offline --verbose";
        let printed = in_worktree(&world, flags, script);

        assert!(printed.starts_with("build\ndeps\n"), "{printed}");
        assert_has(&printed, "Fresh far-away");
        assert_has(
            printed,
            &format!("main 1 {}", latest_worktree(&world).display()),
        );
    }
}

#[test]
fn a_worktree_does_not_build_in_a_target_folder_that_checkouts_share() {
    let Some(world) = cargo_project() else {
        return;
    };
    let shared = world.project.with_file_name("shared");
    let config = format!("[build]\ntarget-dir = '{}'\n", shared.display());
    world.write("../user/.cargo/config.toml", config);
    world.git("rm -q .gitignore");
    world.git("commit -qm nothing-is-ignored");
    as_person(&world, "cargo build");

    let script =
        "touch -t 200101010000 src/main.rs; cargo run --offline --quiet; git status --short";
    let printed = in_worktree(&world, &["--yolo"], script);

    let worktree = latest_worktree(&world);
    assert_eq!(
        printed,
        format!("main 1 {}\n?? trial.sh\n", worktree.display())
    );
}

#[test]
fn variables_lead_into_the_worktree_but_for_what_only_the_person_has() {
    let mut world = project_of(&[("src/a.py", "")]);
    world.write("assets/own.crt", "");
    let main = world.project.display().to_string();
    let variables = [
        ("PYTHONPATH", "MAIN/src:/opt/lib", "TREE/src:/opt/lib"),
        ("CARGO_TARGET_DIR", "MAIN/target", "TREE/target"),
        ("CFLAGS", "-O2 -IMAIN/src", "-O2 -ITREE/src"),
        ("DATABASE", "sqlite:///MAIN/a.db", "sqlite:///TREE/a.db"),
        ("CERTIFICATE", "MAIN/assets/own.crt", "MAIN/assets/own.crt"),
        ("BESIDE", "MAIN-two:/opt/MAIN", "MAIN-two:/opt/MAIN"),
    ];
    for (name, value, _) in variables {
        set_variable(&mut world, name, value.replace("MAIN", &main));
    }
    world.configure(json!({ "worktree": { "setup": "echo $PYTHONPATH > seen" } }));

    let printed = in_worktree(&world, &["--yolo"], "env; cat seen");

    let worktree = latest_worktree(&world).display().to_string();
    for (name, _, expected) in variables {
        let expected = expected.replace("MAIN", &main).replace("TREE", &worktree);
        assert_has(&printed, &format!("{name}={expected}\n"));
    }
    assert_has(printed, &format!("\n{worktree}/src:/opt/lib\n"));
}

#[test]
fn what_is_too_large_or_tied_to_its_checkout_is_left_out_and_both_are_told() {
    let world = project_of(&[]);
    world.write("node_modules/a/a.js", "a");
    world.write(
        "build/CMakeCache.txt",
        format!("CMAKE_HOME_DIRECTORY={}", world.project.display()),
    );
    world.write("../elsewhere/pyvenv.cfg", "");
    symlink("../elsewhere", world.path(".venv")).unwrap();
    world.write("target/huge", "");
    let huge = fs::File::create(world.path("target/huge")).unwrap();
    huge.set_len(30_000_000_000).unwrap();
    world.configure(json!({ "worktree": { "reuseFolders": ["build"] } }));
    // A clone takes no room, and so has no limit.
    let trial = ["--reflink=always", "node_modules/a/a.js", "../clone"];
    let cloning = world.program("cp", &trial).output().unwrap();
    if cloning.status.success() || cfg!(target_os = "macos") {
        return;
    }
    world.model.runs("ls -A").says("Done.");

    let said = world.run(&["--yolo", "--worktree"], "go").exits(0).stderr;

    let request = world.model.last_request();
    assert_eq!(
        request.results()[0],
        ".git\n.gitignore\na.txt\nnode_modules\n"
    );
    for told in [said, request.body.to_string()] {
        assert_has(&told, "`.venv` (it is a link)");
        assert_has(&told, "`build` (its files name the checkout");
        assert_has(
            &told,
            "`target` (its 30.0 GB would exceed `worktree.maxCopyMb`)",
        );
    }

    huge.set_len(1 << 40).unwrap();
    world.configure(json!({ "worktree": { "maxCopyMb": 1u64 << 40 } }));
    world.model.says("Done.");
    let said = world.run(&["--worktree"], "go").exits(0).stderr;
    assert_has(said, "`target` (the disk has too little room");
}

#[test]
fn config_chooses_the_folders_and_a_copy_does_not_keep_its_worktree() {
    let world = project_of(&[]);
    world.write("node_modules/a/a.js", "a");
    world.write("assets/font", "a");
    world.write("target/classes/A.txt", "a");
    let folders = || {
        let worktree = add_agent(&world, "one");
        let found = ["node_modules", "assets"].map(|name| worktree.join(name).exists());
        world.write("assets/font", world.read("assets/font") + "b");
        let removed = world.wstack(&["worktree", "rm", "one", "--json"]).json();
        assert_eq!(removed["leftovers"], Value::Null);
        found
    };

    world.configure(json!({ "worktree": { "reuseFolders": ["assets", "!node_modules"] } }));
    assert_eq!(folders(), [false, true]);
    world.configure(json!({ "worktree": { "reuse": false } }));
    assert_eq!(folders(), [false, false]);
    world.configure(json!({ "worktree": { "setup": "test -e node_modules/a/a.js" } }));
    assert_eq!(folders(), [true, false]);
    world.configure(json!({ "worktree": { "reuseFolders": ["{a"] } }));
    let refused = world.run(&["--worktree"], "go");
    refused.fails(2, "`worktree.reuseFolders`");
    assert!(worktrees(&world).is_empty());
}

#[test]
fn a_folder_that_the_worktree_would_commit_is_not_copied() {
    let world = repository();
    world.write(".gitignore", "node_modules\n");
    world.write("node_modules/a/a.js", "a");

    assert!(!add_agent(&world, "one").join("node_modules").exists());
}

#[test]
fn a_copy_that_died_with_the_daemon_is_made_again() {
    let world = project_of(&[]);
    world.write("node_modules/a/a.js", "a\n");
    // The copy cannot end while its original keeps changing, and is given up only after seconds.
    let installing = "until [ -e done ]; do echo a > node_modules/a/a.js; sleep 0.05; done";
    let (session, installer) = eventually("the daemon dies during a copy", || {
        _ = fs::remove_file(world.path("done"));
        let installer = Running::start(&mut world.program("sh", &["-c", installing]));
        let mut rpc = world.rpc();
        let params = json!({ "cwd": world.project, "env": world.variables(), "worktree": true });
        let created = rpc.call("session/create", params);
        world.kill_daemon();
        let notes = fs::read_dir(world.home.join("staging")).unwrap().flatten();
        let is_cut_short = notes.into_iter().any(|note| note.path().is_file());
        is_cut_short.then(|| (text(&created["sessionId"]).to_owned(), installer))
    });
    world.write("done", "");
    installer.finish();

    world.model.runs("cat node_modules/a/a.js").says("Done.");
    world.run(&["--yolo", "--session", &session], "go").ok();

    assert_eq!(world.model.last_result(), "a\n");
    eventually("nothing is left of the first copy", || {
        files_under(&world.home.join("staging"))
            .is_empty()
            .then_some(())
    });
}
