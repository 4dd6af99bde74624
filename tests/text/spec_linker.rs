use crate::support::*;

const FILES: [(&str, &str); 6] = [
    ("src/secret-scanner/index.ts", ""),
    ("src/token_budget.rs", ""),
    ("src/cron.rs", ""),
    ("docs/the guards/path-guard.md", ""),
    ("src/path-guard.ts", ""),
    ("tests/loop-breaker.ts", ""),
];

fn linker(options: Value) -> World {
    project("spec-linker", options, &FILES)
}

#[test]
fn new_references_get_links_that_lead_somewhere() {
    let world = linker(
        json!({ "fileGlobs": ["**/*.md", "**/*.mdx"], "maxReferences": 8, "autoFix": false }),
    );
    let text = "Use Secret-Scanner.\n\n- token-budget, path-guard and loop-breaker\n\nThe cron plugin too.\n";

    let note = note_after(&world, "docs/a.md", text);

    assert_has(
        note,
        "4 unlinked plugin references in docs/a.md:\n\
         - line 1: `Secret-Scanner` → `[Secret-Scanner](../src/secret-scanner)`\n\
         - line 3: `token-budget` → `[token-budget](../src/token_budget.rs)`\n\
         - line 3: `path-guard` → `[path-guard](./the%20guards/path-guard.md)`\n\
         - line 5: `cron` → `[cron](../src/cron.rs)`",
    );
    assert_eq!(world.read("docs/a.md"), text);
    let reworded = text.replace("Use", "Try");
    assert_eq!(note_after(&world, "docs/a.md", &reworded), "");
    let longer = format!("{reworded}\nSee [dep-guard](#cost), dep-guard and token-budget.\n");
    assert_has(
        note_after(&world, "docs/a.md", &longer),
        "2 unlinked plugin references in docs/a.md:\n- line 7",
    );
    assert_eq!(world.health_of("spec-linker")["counters"]["suggested"], 6);
}

#[test]
fn only_prose_counts() {
    let world = linker(json!({ "autoFix": true }));
    let text = "\u{feff}---\ntitle: secret-scanner\n---\n\nimport a from 'secret-scanner'\n\n# secret-scanner\n\n\
        `secret-scanner` [the secret-scanner](x) ![secret-scanner](y) <a href=\"z\">secret-scanner</a>\n\
        secret-scanner-config.json secret-scanner.ts my-secret-scanner src/secret-scanner secret-scanner_old\n\
        https://example.test/?q=secret-scanner <!-- secret-scanner --> {{ secret-scanner }} [secret-scanner]\n\n\
        ```\nsecret-scanner\n```\n\n    secret-scanner\n\n<div>\nsecret-scanner\n</div>\n\nA cron job.\n";

    for (path, text) in [
        ("a.mdx", text),
        ("windows.mdx", &text.replace('\n', "\r\n")),
        ("a.txt", "secret-scanner"),
        ("docs/the guards/path-guard.md", "About path-guard."),
    ] {
        assert_eq!(note_after(&world, path, text), "");
        assert_eq!(world.read(path), text);
    }
}

#[test]
fn auto_fix_links_what_is_written_and_leaves_edits_alone() {
    let world = linker(json!({ "autoFix": true, "maxReferences": 1 }));

    let note = note_after(
        &world,
        "a.md",
        "É **Secret-Scanner**,\r\nsecret-scanner's loop-breaker. END\r\n",
    );

    assert_has(note, "Linked 2 plugin references in a.md");
    let linked = "É **[Secret-Scanner](./src/secret-scanner)**,\r\n\
        [secret-scanner](./src/secret-scanner)'s loop-breaker. END\r\n";
    assert_eq!(world.read("a.md"), linked);
    let edit =
        json!({ "path": "a.md", "old_string": "END", "new_string": "token-budget path-guard" });
    assert_has(
        world.tool("edit", edit).ok(),
        "(./src/token_budget.rs)`\n… and 1 more",
    );
    assert_has(world.read("a.md"), ". token-budget path-guard");
}

#[test]
fn a_bad_glob_is_reported() {
    let world = linker(json!({ "fileGlobs": ["[a"] }));

    world
        .tool("spec_linker_status", json!({}))
        .fails(2, "`fileGlobs` has a bad pattern");
}
