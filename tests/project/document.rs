use super::*;

fn world() -> World {
    let files = [
        (
            "a.ts",
            "/** The module. */\n\n/* Plain. */\nexport function plain() {}\n/** Yes. */\nexport class Card {}\n",
        ),
        ("a.test.ts", "export function helper() {}\n"),
        ("b.py", "\"\"\"The module.\"\"\"\nclass Card:\n    pass\n"),
        ("c.rs", "pub enum Shape {}\n"),
        ("d/a.go", "package d\n\nfunc Draw() {}\n"),
        ("d/doc.go", "// Package d draws.\npackage d\n"),
        (
            "d/made.go",
            "// Code generated. DO NOT EDIT.\n\npackage d\n\nfunc Made() {}\n",
        ),
    ];
    project(&[], &files).unwrap()
}

#[test]
fn undocumented_exports_are_listed_in_four_languages() {
    let said = passes(&world(), "document", json!({}));

    assert_has_all(
        &said,
        &[
            "Undocumented: 5 of 9 items",
            "\na.ts:4: function plain\nb.py:2: type Card\nc.rs:1: the file\nc.rs:1: enum Shape\nd/a.go:3: function Draw\n[",
            "@param {type} name",
        ],
    );
}

#[test]
fn each_input_narrows_or_is_refused() {
    let world = world();
    let document = |input| passes(&world, "document", input);

    assert_has(
        document(json!({ "target": "class" })),
        "1 of 2 items in 6 files\nb.py:2: type Card\n[",
    );
    assert_has(
        document(json!({ "path": "a.test.ts", "style": "tsdoc" })),
        "function helper\n[in JavaScript, write `/** Summary. @param name - ",
    );
    assert_has(
        document(json!({ "files": ["a.ts"], "style": "block" })),
        "0 of 3 items",
    );
    assert_has(
        document(json!({ "cwd": "d", "files": "a*.go" })),
        "1 of 2 items in 1 file\nd/a.go:3",
    );
    assert_has(
        fails(&world, "document", json!({ "path": "d", "style": "tsdoc" })),
        "`style` is for JavaScript",
    );
    assert_has(
        fails(&world, "document", json!({ "path": ".." })),
        "outside the project",
    );

    world.wstack(&["permissions", "deny", "read(*.py)"]).ok();
    assert_has(
        document(json!({ "target": "class" })),
        "0 of 1 item in 5 files\n[1 file not searched",
    );
}
