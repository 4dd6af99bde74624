use super::add_way_out;
use crate::support::*;

#[test]
fn a_replacement_is_previewed_and_then_made_everywhere() {
    let world = World::new();
    add_way_out(&world);
    world.write(".gitignore", "build\n");
    world.write("src/a.rs", "get_one();\r\nget_two();\r\n");
    ["src/deep/b.rs", "src/c.md", "build/d.rs"]
        .iter()
        .for_each(|name| world.write(name, "get_one()"));
    let mut input = json!({ "pattern": r"get_(\w+)", "replacement": "$1_of_$HOME", "files": ".", "glob": "*.rs" });

    let preview = world.tool("replace", input.clone()).ok();
    assert_has(
        &preview,
        "Would replace 3 matches in 2 files:\nsrc/a.rs: 2\n  1 - get_one();\n",
    );
    assert_has(&preview, "  1 + one_of_$HOME();\n");
    assert_eq!(world.read("src/deep/b.rs"), "get_one()");

    input["dry_run"] = false.into();
    assert_eq!(
        world.tool("replace", input).ok(),
        "Replaced 3 matches in 2 files:\nsrc/a.rs: 2\nsrc/deep/b.rs: 1\n"
    );
    assert_eq!(
        world.read("src/a.rs"),
        "one_of_$HOME();\r\ntwo_of_$HOME();\r\n"
    );
    assert_eq!(
        ["src/c.md", "build/d.rs"].map(|name| world.read(name)),
        ["get_one()"; 2]
    );

    let first = json!({ "pattern": r"\(\);\n", "replacement": "\n\n", "files": "src/*.{rs,go}, src/c.md", "replace_all": false, "dry_run": false });
    world.tool("replace", first).ok();
    assert_eq!(
        world.read("src/a.rs"),
        "one_of_$HOME\r\n\r\ntwo_of_$HOME();\r\n"
    );
}

#[test]
fn exclusions_subtract_and_the_habits_of_sed_work() {
    let world = World::new();
    ["e/a.ts", "e/a.test.ts", "other.ts"]
        .iter()
        .for_each(|name| world.write(name, "f(1)\r\ng\r\n"));
    let replace = |pattern: &str, replacement: &str| {
        let files = ["e/*.ts", "!*.test.ts"];
        world
            .tool(
                "replace",
                json!({ "pattern": pattern, "replacement": replacement, "files": files, "dry_run": false }),
            )
            .ok()
    };

    replace(r"f\((\d)\)", "\\1 \\\\1\r\n\\2");
    replace("^", "# ");

    assert_eq!(world.read("e/a.ts"), "# 1 \\1\r\n# \\2\r\n# g\r\n");
    assert_eq!(
        ["e/a.test.ts", "other.ts"].map(|name| world.read(name)),
        ["f(1)\r\ng\r\n"; 2]
    );
}

#[test]
fn nothing_is_replaced_through_a_link_or_beside_a_protected_file() {
    let world = World::new();
    add_way_out(&world);
    ["a.txt", ".env"]
        .iter()
        .for_each(|name| world.write(name, "one\n"));
    std::os::unix::fs::symlink("a.txt", world.path("alias")).unwrap();
    let replace = |pattern: &str, files: Value| {
        world.tool(
            "replace",
            json!({ "pattern": pattern, "replacement": "two", "files": files, "dry_run": false }),
        )
    };

    replace("one", json!(["a.txt", "link/secret.txt"])).fails(1, "outside the project");
    replace("one", json!(["a.txt", "link/*.txt"])).fails(1, "outside the project");
    replace("one", json!(["a.txt", ".env"])).fails(1, "path-guard");
    replace("one", json!(["a.txt", "missing"])).fails(1, "`missing` does not exist");
    replace(&"a".repeat(513), json!("a.txt")).fails(1, "the limit is 512");
    replace("(", json!("a.txt")).fails(1, "the pattern is not valid");
    assert_has(
        replace("one", json!("alias")).ok(),
        "skipped: alias (a link to a.txt)",
    );
    assert_eq!(world.read("a.txt"), "one\n");

    replace("one", json!("**/*.txt")).ok();
    assert_eq!(
        ["a.txt", "link/secret.txt"].map(|name| world.read(name)),
        ["two\n", "one\n"]
    );
}
