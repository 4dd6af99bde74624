use std::os::unix::fs::{PermissionsExt, symlink};

use super::{add_way_out, told};
use crate::support::*;

fn patch(world: &World, text: &str) -> Ran {
    world.tool("patch", json!({ "patch": text }))
}

#[test]
fn what_git_prints_is_applied() {
    let world = World::new();
    let long: String = (1..=30).map(|number| format!("line {number}\n")).collect();
    let before = [
        ("a b/é.txt", "one\r\ntwo\r\n"),
        ("gone", "x\n"),
        ("old.sh", &long),
        ("open", "a"),
        ("run", "r\n"),
    ];
    before
        .iter()
        .for_each(|(name, text)| world.write(name, text));
    let mode = |name: &str| world.path(name).metadata().unwrap().permissions().mode() & 0o777;
    world.bash("chmod +x old.sh").ok();
    ["init -q -b work", "add -A", "commit -qm start"]
        .iter()
        .for_each(|it| world.git(it));
    let changes = r"printf 'one\r\n2\r\n' > 'a b/é.txt'; rm gone; mv old.sh new.sh; echo end >> new.sh; chmod +x run;
        printf '\nb' >> open; touch empty; mkdir new; echo hi > new/file; git add -A; git diff --cached -M; git reset -q --hard";
    let diff = world.bash(changes).ok();

    world.bash("chmod 700 old.sh; chmod 640 run open").ok();
    let said = patch(&world, &diff).ok();

    assert_has(&said, "renamed old.sh to new.sh (+1 -0)\n");
    assert_has(&said, "deleted gone\n");
    let after = [
        ("a b/é.txt", "one\r\n2\r\n"),
        ("new.sh", &(long.clone() + "end\n")),
        ("open", "a\nb"),
        ("empty", ""),
        ("new/file", "hi\n"),
    ];
    after
        .iter()
        .for_each(|(name, text)| assert_eq!(world.read(name), *text, "{name}"));
    assert!(!world.has("gone") && !world.has("old.sh"));
    assert_eq!(
        [mode("new.sh"), mode("run"), mode("open")],
        [0o700, 0o750, 0o640]
    );
}

#[test]
fn wrong_counts_and_missing_prefixes_are_tolerated() {
    let world = World::new();
    world.write("src/a.py", b"# caf\xE9\ndef f():\n\n    return 1\n");
    let text = "```diff\n--- src/a.py\n+++ src/a.py\n@@ -7,9 +7,2 @@\n def f():\n\n-    return 1\n+    return 2\n\
                --- /dev/null\n+++ src/b.py\n@@ -0,0 +1,40 @@\n+new\n```";

    assert_eq!(
        patch(&world, text).ok(),
        "changed src/a.py (+1 -1); hunk 1 was at line 2\ncreated src/b.py (+1 -0)\n"
    );

    assert_eq!(
        std::fs::read(world.path("src/a.py")).unwrap(),
        b"# caf\xE9\ndef f():\n\n    return 2\n"
    );
    let deeper = "--- x/y/b.py\n+++ x/y/b.py\n@@\n-new\n+newer\n";
    world
        .tool(
            "patch",
            json!({ "patch": deeper, "strip": 2, "directory": "src" }),
        )
        .ok();
    assert_eq!(world.read("src/b.py"), "newer\n");
}

#[test]
fn one_bad_file_leaves_all_files_alone() {
    let world = World::new();
    add_way_out(&world);
    ["a", "b", ".env"]
        .iter()
        .for_each(|name| world.write(name, "one\n"));
    symlink("b", world.path("alias")).unwrap();
    let change =
        |name: &str, old: &str| format!("--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+two\n");
    let create = |name: &str| format!("--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n");
    let cases = [
        (change("b", "other"), "in `b`, hunk 1 expects `other`"),
        (change("missing", "one"), "`missing` does not exist"),
        (
            change("../outside/secret.txt", "one"),
            "outside the project",
        ),
        (change("link/secret.txt", "one"), "outside the project"),
        (create("b/link/new"), "outside the project"),
        (
            create(&world.path("../new").display().to_string()),
            "outside the project",
        ),
        (create("b/b"), "`b` already exists"),
        (create("b/c") + &create("b/c/d"), "cannot write"),
        (
            "--- a/alias\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n".into(),
            "is a link",
        ),
        (
            "--- a/b\n+++ /dev/null\n".into(),
            "does not remove all of its lines",
        ),
        (
            "--- link/secret.txt\n+++ other/secret.txt\n@@\n-one\n+two\n".into(),
            "are two files",
        ),
        (change(".env", "one"), "path-guard"),
    ];
    for (bad, cause) in cases {
        patch(&world, &(change("a", "one") + &bad)).fails(1, cause);
        assert_eq!(
            ["a", "b", "link/secret.txt"].map(|name| world.read(name)),
            ["one\n"; 3],
            "{bad}"
        );
        assert!(!world.has("c") && !world.has("../new") && !world.has("link/new"));
    }
    patch(&world, "please change a").fails(1, "not a unified diff");
}

#[test]
fn a_dry_run_needs_no_approval_and_a_real_one_does() {
    let world = World::new();
    world.write("a", "one\n");
    let text = "--- a/a\n+++ b/a\n@@\n-one\n+two\n";

    assert_has(
        told(
            &world,
            &[],
            "patch",
            json!({ "patch": text, "dry_run": true }),
        ),
        "the patch applies",
    );
    assert_has(
        told(&world, &[], "patch", json!({ "patch": text })),
        "needs approval",
    );
    assert_eq!(world.read("a"), "one\n");

    told(
        &world,
        &["--accept-edits"],
        "patch",
        json!({ "patch": text }),
    );
    assert_eq!(world.read("a"), "two\n");
    world
        .wstack(&["undo", &world.latest_session(), "--yes"])
        .ok();
    assert_eq!(world.read("a"), "one\n");
}
