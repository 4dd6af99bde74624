use super::registry::with_old_sprocket;
use super::*;

#[test]
fn npm_lists_filters_and_tabulates() {
    let Some((world, registry)) = with_old_sprocket("npm") else {
        return;
    };
    passes(&world, "install", json!({ "packages": "relic@1.0.0" }));

    let said = passes(&world, "outdated", json!({}));
    assert_eq!(
        said,
        "npm: 1 package outdated\nsprocket: current 1.0.0, wanted 1.1.0, latest 2.0.0"
    );
    assert_has(
        passes(
            &world,
            "outdated",
            json!({ "format": "table", "include_deprecated": true }),
        ),
        "package   current  wanted  latest\nrelic     1.0.0    -       - [deprecated: use sprocket]\nsprocket  1.0.0    1.1.0   2.0.0",
    );
    assert_eq!(
        passes(&world, "outdated", json!({ "check": "relic" })),
        "npm: 0 packages outdated, and 1 outside `check`"
    );

    drop(registry);
    std::fs::remove_dir_all(world.path("../user/.npm")).unwrap();
    assert_has(fails(&world, "outdated", json!({})), "npm: not checked");
}

#[test]
fn each_manager_is_understood() {
    for (manager, line) in [
        (
            "pnpm",
            "sprocket: current 1.0.0, wanted 1.0.0, latest 2.0.0",
        ),
        (
            "yarn",
            "sprocket: current 1.0.0, wanted 1.0.0, latest 2.0.0",
        ),
        ("uv", "sprocket: current 1.0.0, latest 2.0.0"),
        (
            "cargo",
            "sprocket: current 1.0.0, wanted 1.1.0, latest 2.0.0",
        ),
        (
            "go",
            "example.test/sprocket: current v1.0.0, latest v1.1.0 [indirect]",
        ),
    ] {
        let Some((world, _registry)) = with_old_sprocket(manager) else {
            continue;
        };

        assert_eq!(
            passes(&world, "outdated", json!({})),
            format!("{manager}: 1 package outdated\n{line}")
        );
    }
}
