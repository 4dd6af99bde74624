use super::*;

const PLUGIN: &str = "semver-bump";

fn bump(world: &World, input: Value) -> Ran {
    world.tool("semver_bump", input)
}

/// A package whose last commit is tagged with its version.
fn released(version: &str, options: Value) -> World {
    let world = repository(PLUGIN, options);
    world.write(
        "package.json",
        format!("{{ \"name\": \"demo\", \"version\": \"{version}\" }}\n"),
    );
    commit(&world, "feat!: start");
    world.git(&format!("tag v{version}"));
    world
}

#[track_caller]
fn next(world: &World, mut input: Value) -> String {
    input["dry_run"] = true.into();
    bump(world, input).ok().split(' ').nth(2).unwrap().into()
}

#[test]
fn commits_choose_the_part_and_never_leave_zero_by_themselves() {
    for (start, expected) in [
        ("1.2.3", ["1.2.4", "1.3.0", "2.0.0"]),
        ("0.2.3", ["0.2.4", "0.3.0", "0.3.0"]),
    ] {
        let world = released(start, json!({}));
        bump(&world, json!({})).fails(1, &format!("nothing to release: no changes since v{start}"));
        commit(&world, "feat!: regretted");
        world.git("revert --no-edit HEAD");
        for (message, version) in ["Mend it", "feat: more", "fix: x\n\nBREAKING CHANGE: y"]
            .iter()
            .zip(expected)
        {
            commit(&world, message);
            assert_eq!(next(&world, json!({})), version);
        }
        let current = world.tool("semver_current", json!({})).json();
        assert_eq!(
            [&current["version"], &current["next"]],
            [start, expected[2]]
        );
        assert_eq!(git(&world, &["status", "--short"]), "");
    }
}

#[test]
fn pre_releases_count_up_and_then_become_final() {
    let world = released("1.2.3", json!({}));
    let step = |message: &str, input: Value| {
        commit(&world, message);
        bump(&world, input).ok();
        git(&world, &["describe"])
    };
    assert_eq!(
        step("fix: a", json!({ "prerelease": "beta" })),
        "v1.2.4-beta.1"
    );
    assert_eq!(
        step("feat: b", json!({ "prerelease": "beta" })),
        "v1.3.0-beta.1"
    );
    assert_eq!(
        step("fix: c", json!({ "prerelease": "beta" })),
        "v1.3.0-beta.2"
    );
    assert_eq!(step("fix: d", json!({ "prerelease": "rc" })), "v1.3.0-rc.1");
    bump(&world, json!({ "prerelease": "alpha" }))
        .fails(1, "1.3.0-alpha.1 would not come after 1.3.0-rc.1");
    bump(&world, json!({ "prerelease": "a b" })).fails(1, "cannot name a pre-release");
    assert_eq!(next(&world, json!({ "part": "major" })), "2.0.0");
    assert_eq!(next(&world, json!({})), "1.3.0");
}

#[test]
fn each_manifest_keeps_its_formatting() {
    let world = repository(PLUGIN, json!({ "autoTag": false, "defaultPart": "minor" }));
    let files = [
        (
            "package.json",
            "\u{feff}{\r\n\t\"engines\": {\"version\": \"1.0.0\"},\r\n\t\"version\" : \"@\"}",
        ),
        (
            "Cargo.toml",
            "[dependencies.a]\r\nversion = \"1.0.0\"\r\n\r\n[package]\r\nversion  =  '@' # ours\r\n",
        ),
        (
            "pyproject.toml",
            "[tool.other]\nversion = \"1.0.0\"\n[project]\nversion=\"@\"\n",
        ),
    ];
    files
        .iter()
        .for_each(|(name, text)| world.write(name, text.replace('@', "1.0.0")));

    bump(&world, json!({ "prerelease": "rc" })).ok();
    for ((name, text), version) in files.iter().zip(["1.1.0-rc.1", "1.1.0-rc.1", "1.1.0rc1"]) {
        assert_eq!(world.read(name), text.replace('@', version));
    }
    bump(&world, json!({ "prerelease": "snapshot" })).fails(1, "Python has no version like");
    bump(&world, json!({})).ok();
    files
        .iter()
        .for_each(|(name, text)| assert_eq!(world.read(name), text.replace('@', "1.1.0")));

    world.write("pyproject.toml", "[tool.poetry]\nversion = \"2.0\"\n");
    bump(&world, json!({})).fails(
        1,
        "`package.json` has version 1.1.0, but `pyproject.toml` has 2.0.0",
    );
    world.write("Cargo.toml", "[package\n");
    bump(&world, json!({})).fails(1, "cannot read the version in `Cargo.toml`");
}

#[test]
fn a_release_commits_its_own_files_and_dates_the_changelog() {
    let world = released("1.0.0", json!({ "tagMessage": "Here is {{version}}" }));
    let link = "https://example.test/compare";
    world.write(
        "CHANGELOG.md",
        format!("## [Unreleased]\r\n\r\n- By hand\r\n\r\n[Unreleased]: {link}/v1.0.0...HEAD\r\n"),
    );
    commit(&world, "feat: one");
    world.write("mine.txt", "staged");
    world.git("add mine.txt");

    bump(&world, json!({})).ok();
    assert_eq!(
        git(&world, &["show", "--name-only", "--format=%s"]),
        "chore(release): 1.1.0\n\nCHANGELOG.md\npackage.json"
    );
    assert_has(
        git(&world, &["tag", "-n", "--points-at", "HEAD"]),
        "Here is 1.1.0",
    );
    assert_eq!(git(&world, &["status", "--short"]), "A  mine.txt");
    commit(&world, "fix: two");
    commit(&world, "chore: three");
    bump(&world, json!({})).ok();

    let log = world.read("CHANGELOG.md");
    let undated = log
        .lines()
        .map(|it| it.split(" - 20").next().unwrap().to_owned() + "\n")
        .collect::<String>();
    assert_eq!(
        undated,
        format!(
            "## [Unreleased]\n\n## [1.1.1]\n\n### Fixed\n\n- two\n\n## [1.1.0]\n\n- By hand\n\n\
             [Unreleased]: {link}/v1.1.1...HEAD\n[1.1.1]: {link}/v1.1.0...v1.1.1\n[1.1.0]: {link}/v1.0.0...v1.1.0\n"
        )
    );
    assert_eq!(log.matches('\n').count(), log.matches("\r\n").count());
}

#[test]
fn lockfiles_and_a_workspaces_own_requirements_follow() {
    let mut world = released("1.0.0", json!({}));
    if !world.use_programs(&["cargo", "npm"]) {
        return;
    }
    world.env.push(("npm_config_offline", "true".into()));
    let root = "[workspace]\nmembers = [\"a\", \"b\"]\npackage.version = \"@\"\n[workspace.dependencies]\na = { path = \"a\", version = \"=@\" }\n";
    world.write("Cargo.toml", root.replace('@', "1.0.0"));
    for (name, rest) in [("a", ""), ("b", "[dependencies]\na.workspace = true\n")] {
        world.write(
            &format!("{name}/Cargo.toml"),
            format!("[package]\nname = \"{name}\"\nversion.workspace = true\n{rest}"),
        );
        world.write(&format!("{name}/src/lib.rs"), "");
    }
    world
        .bash("cargo generate-lockfile && npm install --package-lock-only --no-audit")
        .ok();
    commit(&world, "feat!: all new");

    bump(&world, json!({ "cwd": "b" })).ok();

    assert_eq!(world.read("Cargo.toml"), root.replace('@', "2.0.0"));
    assert_eq!(
        world.read("package.json"),
        "{ \"name\": \"demo\", \"version\": \"2.0.0\" }\n"
    );
    assert_lacks(
        world.read("Cargo.lock") + &world.read("package-lock.json"),
        "1.0.0",
    );
    assert_eq!(git(&world, &["status", "--short"]), "");
}

#[test]
fn a_package_in_a_folder_counts_only_its_own_commits_and_tags() {
    let world = released("5.0.0", json!({ "tagPrefix": "lib@" }));
    world.write("lib/package.json", "{\"version\": \"1.0.0\"}");
    commit(&world, "feat: lib");
    world.git("tag lib@1.0.0");
    commit(&world, "feat!: elsewhere");
    world.write("lib/index.js", "");
    commit(&world, "fix(lib): here");

    let log = world
        .tool(
            "semver_changelog",
            json!({ "cwd": "lib", "format": "json" }),
        )
        .json();
    assert_eq!(
        (
            log["commits"].as_array().unwrap().len(),
            text(&log["commits"][0]["scope"])
        ),
        (1, "lib")
    );
    assert_has(
        world
            .tool("semver_changelog", json!({ "from": "v5.0.0" }))
            .ok(),
        "### Breaking changes\n\n- elsewhere",
    );
    bump(&world, json!({ "cwd": "lib" })).ok();
    assert_eq!(git(&world, &["describe"]), "lib@1.0.1");
}

#[test]
fn without_a_manifest_tags_carry_the_version() {
    let mut world = repository(PLUGIN, json!({}));
    commit(&world, "feat: first");
    assert_has(
        bump(&world, json!({})).ok(),
        "0.0.0 → 0.1.0 (minor: 1 feature and no release tag before)",
    );
    commit(&world, "fix: second");
    world.git("switch -q --detach");
    let said = bump(&world, json!({})).ok();
    ["HEAD is detached", "only the tag has it"]
        .iter()
        .for_each(|it| assert_has(&said, it));
    assert_eq!(git(&world, &["describe"]), "v0.1.1");

    world.git("switch -q main");
    commit(&world, "fix: third");
    make_shallow(&mut world, 1);
    bump(&world, json!({ "part": "patch" })).fails(1, "the clone is shallow");
}

#[test]
fn what_would_go_wrong_is_refused_before_anything_is_written() {
    let mut world = released("1.0.0", json!({}));
    commit(&world, "feat!: hidden by a shallow clone");
    commit(&world, "fix: last");
    let manifest = world.read("package.json");

    world.git("tag v1.0.1");
    bump(&world, json!({ "part": "patch" })).fails(1, "the tag `v1.0.1` exists already");
    world.git("tag -d v1.0.1");
    world.git("branch other");
    bump(&world, json!({})).fails(1, "blocked by branch-guard");
    assert_eq!(world.read("package.json"), manifest);
    world.write("package.json", manifest + "\n");
    bump(&world, json!({})).fails(
        1,
        "`package.json` has changes that the release commit would take in",
    );

    make_shallow(&mut world, 1);
    bump(&world, json!({})).fails(1, "git fetch --unshallow");
    assert_has(
        world.tool("semver_current", json!({})).ok(),
        "the clone is shallow",
    );
    assert_eq!(next(&world, json!({ "part": "minor" })), "1.1.0");
}
