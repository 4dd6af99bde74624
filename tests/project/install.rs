//! Adding a package is tested for each manager by [`with_old_sprocket`].

use super::registry::{Registry, with_old_sprocket};
use super::*;

#[test]
fn npm_saves_where_it_is_told_and_runs_scripts_only_when_allowed() {
    let Some((world, _registry)) = with_old_sprocket("npm") else {
        return;
    };
    assert!(world.has("node_modules/sprocket") && !world.has("node_modules/sprocket/ran"));

    let said = passes(
        &world,
        "install",
        json!({ "packages": "sprocket@2.0.0", "dry_run": true }),
    );
    assert_eq!(
        said,
        "npm: would make 1 change\n~ sprocket 1.0.0 -> 2.0.0\nNo file changed."
    );

    let said = passes(
        &world,
        "install",
        json!({ "packages": ["relic@1.0.0"], "save": "dev", "lifecycleScripts": true }),
    );
    assert_has_all(
        said,
        &[
            "use sprocket",
            "+ relic 1.0.0",
            "Changed 2 files: package-lock.json, package.json",
        ],
    );
    assert_has(world.read("package.json"), "devDependencies");
    assert!(world.has("node_modules/relic/ran"));

    assert_has_all(
        fails(&world, "install", json!({ "packages": "absent@1" })),
        &["npm: not installed", "404"],
    );
}

#[test]
fn npm_installs_globally() {
    let Some(mut world) = project(&["npm"], &[]) else {
        return;
    };
    let _registry = Registry::start(&mut world).with_npm();
    world.write("loose.js", "");
    assert_has(
        fails(&world, "install", json!({ "packages": "sprocket@2.0.0" })),
        "there is no `package.json`",
    );
    let prefix = world.path("prefix").display().to_string();
    set(&mut world, "npm_config_prefix", prefix);

    assert_has(
        passes(
            &world,
            "install",
            json!({ "packages": "npm:sprocket@2.0.0", "global": true }),
        ),
        "+ sprocket 2.0.0",
    );

    assert!(world.has("prefix/lib/node_modules/sprocket") && !world.has("package.json"));
}

#[test]
fn pnpm_and_yarn_restore_what_the_manifest_lists_without_scripts() {
    for manager in ["pnpm", "yarn"] {
        let Some((world, _registry)) = with_old_sprocket(manager) else {
            continue;
        };
        std::fs::remove_dir_all(world.path("node_modules")).unwrap();

        assert_has(
            passes(&world, "install", json!({})),
            "`lifecycleScripts` allows them",
        );

        assert!(world.has("node_modules/sprocket") && !world.has("node_modules/sprocket/ran"));
        assert_has(
            fails(&world, "install", json!({ "dry_run": true })),
            "cannot honour `dry_run`",
        );
    }
}

#[test]
fn uv_builds_nothing_from_source_unless_allowed() {
    let Some((world, _registry)) = with_old_sprocket("uv") else {
        return;
    };

    let said = passes(&world, "install", json!({ "packages": "sprocket>1,<2" }));
    assert_has(said, "- sprocket 1.0.0\n+ sprocket 1.1.0");

    let said = fails(&world, "install", json!({ "packages": "raw==1.0" }));
    assert_has_all(
        &said,
        &["uv: not installed", "`lifecycleScripts` allows them"],
    );
    assert_lacks(said, "it was built");
}

#[test]
fn pip_works_only_in_a_virtual_environment() {
    let Some(mut world) = project(&["python3"], &[("requirements.txt", "sprocket==1.0.0\n")])
    else {
        return;
    };
    let registry = Registry::start(&mut world).with_python();
    assert_has(fails(&world, "install", json!({})), "python3 -m venv .venv");
    Running::start(&mut world.program("python3", &["-m", "venv", ".venv"]))
        .finish()
        .ok();

    assert_has(
        passes(&world, "install", json!({})),
        "pip: 1 change\n+ sprocket 1.0.0",
    );
    assert_has(
        fails(&world, "install", json!({ "packages": "raw==1.0" })),
        "No matching distribution",
    );
    assert_eq!(
        passes(&world, "outdated", json!({})),
        "pip: 1 package outdated\nsprocket: current 1.0.0, latest 2.0.0"
    );

    registry.remove("simple");
    assert_has(
        passes(&world, "outdated", json!({})),
        "also does when its registry fails",
    );
    drop(registry);
    assert_has(
        fails(&world, "outdated", json!({})),
        "pip: not checked: pip could not reach its index",
    );
}

#[test]
fn checks_download_nothing_and_point_to_install() {
    let manifest = format!("{CARGO_TOML}[dependencies]\nsprocket = \"1\"\n");
    let Some(mut world) = project(&["cargo"], &[("Cargo.toml", &manifest), ("src/lib.rs", "")])
    else {
        return;
    };
    let registry = Registry::start(&mut world).with_cargo();

    assert_has_all(
        fails(&world, "typecheck", json!({})),
        &["not checked", "call `install` first"],
    );
    assert!(registry.site.visits().is_empty());

    assert_has(passes(&world, "install", json!({})), "+ sprocket 1.1.0");
    assert_eq!(
        passes(&world, "typecheck", json!({})),
        "cargo check: no problems"
    );
}

#[test]
fn a_prefix_chooses_among_languages() {
    let Some((world, _registry)) = with_old_sprocket("go") else {
        return;
    };
    world.write("package.json", PACKAGE_JSON);
    let package = "example.test/sprocket@v1.1.0";

    assert_has(
        fails(&world, "install", json!({ "packages": package })),
        "could be for JavaScript in `.` or Go in `.`",
    );

    let said = passes(
        &world,
        "install",
        json!({ "packages": format!("go:{package}") }),
    );
    assert_has(
        said,
        "~ example.test/sprocket v1.0.0 -> v1.1.0\nChanged 2 files: go.mod, go.sum",
    );
}
