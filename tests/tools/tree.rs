use super::add_way_out;
use crate::support::*;

#[test]
fn a_tree_shows_what_was_asked_for() {
    let world = World::new();
    world.write(".gitignore", "build\n");
    let names = [
        "README.md",
        "src/a.rs",
        "src/deep/er/b.rs",
        "src/deep/er/c.md",
        "docs/d.md",
        "build/e.rs",
    ];
    names.iter().for_each(|name| world.write(name, ""));
    let tree = |input: Value| world.tool("tree", input).ok();

    assert_eq!(
        tree(json!({})),
        "docs/\n  d.md\nsrc/\n  deep/\n    er/ (2 files)\n  a.rs\nREADME.md\n"
    );
    assert_eq!(
        tree(json!({ "glob": "*.rs", "depth": 0 })),
        "src/\n  deep/\n    er/\n      b.rs\n  a.rs\n"
    );
    assert_eq!(
        tree(json!({ "exclude": ["src/", "*.md"], "show_hidden": true })),
        "docs/\n.gitignore\n"
    );
    assert_eq!(
        tree(json!({ "show_files": false, "depth": 1 })),
        "docs/ (1 file)\nsrc/ (3 files)\n"
    );
    assert_eq!(
        tree(json!({ "show_dirs": false, "path": "src" })),
        "deep/er/b.rs\ndeep/er/c.md\na.rs\n"
    );

    add_way_out(&world);
    let with_link = tree(json!({}));
    assert_has(&with_link, "link -> ");
    assert_lacks(&with_link, "secret");
    world
        .tool("tree", json!({ "path": "link" }))
        .fails(1, "outside the project");
    world
        .tool("tree", json!({ "path": "README.md" }))
        .fails(1, "not a directory");
}

#[test]
fn a_large_tree_loses_levels_and_not_names() {
    let world = World::new();
    (0..600).for_each(|number| world.write(&format!("{}/{number}", number % 2), ""));

    let shown = world.tool("tree", json!({})).ok();

    assert_eq!(
        shown,
        "0/ (300 files)\n1/ (300 files)\n[cut to depth 1 to fit; name a `path` to see more]\n"
    );
}
