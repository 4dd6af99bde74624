//! Files as people save them: with a byte order mark, in UTF-16, or in Latin-1.

use crate::support::*;

fn world_with(plugin: &str) -> World {
    let world = World::new();
    world.configure(json!({ "plugins": [plugin] }));
    world
}

fn in_utf_16(text: &str) -> Vec<u8> {
    let marked = format!("\u{feff}{text}");
    marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn the_index_reads_utf_16_and_names_a_file_that_it_misread() {
    let world = world_with("semantic-search-indexer");
    world.write("wide.py", in_utf_16("# crème mango\r\n"));
    world.write("latin.py", b"# d\xe9j\xe0 vu\n");
    let search = |query: &str| {
        world
            .tool("semantic_search", json!({ "query": query }))
            .ok()
    };

    assert_has(search("crème"), "# crème mango");
    assert_has(
        search("crème"),
        "[1 file searched in part, as not saved as UTF-8]",
    );
    assert_has(search("déjà"), "latin.py: not saved as UTF-8");
}

/// Edits a file that is saved in Latin-1 with one plugin on, and returns the tool's result.
fn edit_latin_1(plugin: &str, path: &str, content: &[u8], old: &str, new: &str) -> String {
    let world = project(plugin, json!({}), &[]);
    world.write(path, content);
    world.tool("read", json!({ "path": path })).ok();
    let input = json!({ "path": path, "old_string": old, "new_string": new });
    let ran = world.tool("edit", input);
    format!("{}{}", ran.stdout, ran.stderr)
}

#[test]
fn a_gate_says_when_a_change_is_to_characters_that_it_cannot_read() {
    let code = b"def caf\xe9():\n    pass\n";
    let renamed = edit_latin_1("api-compatibility-gate", "menu.py", code, "café", "cafè");
    assert_has(renamed, "not saved as UTF-8");

    let schema =
        b"openapi: 3.0.3\npaths: {}\ncomponents:\n  schemas:\n    Letter: { enum: [\xe4, \xf6] }\n";
    let changed = edit_latin_1("schema-evolution-guard", "openapi.yaml", schema, "ö", "ü");
    assert_has(changed, "not saved as UTF-8");
}

#[test]
fn dead_code_is_found_in_a_file_with_a_latin_1_comment() {
    let code = b"# \xa9 2020\ndef _helper():\n    pass\n\nprint(_helper())\n";

    let result = edit_latin_1(
        "dead-code-detector",
        "menu.py",
        code,
        "print(_helper())",
        "print()",
    );

    assert_has(result, "`_helper`");
}

#[test]
fn the_search_for_undocumented_code_names_the_encoding() {
    let world = World::new();
    world.write("menu.py", b"def caf\xe9():\n    pass\n");

    let found = world
        .tool("document", json!({ "target": "all", "path": "menu.py" }))
        .ok();

    assert_has(found, "1 file searched in part, as not saved as UTF-8");
}

#[test]
fn a_rename_reaches_a_latin_1_file_and_keeps_its_encoding() {
    let world = world_with("smart-rename");
    world.write("menu.py", "def café():\n    pass\n");
    world.write("order.py", b"# \xe9t\xe9\nfrom menu import caf\xe9\n");

    let input = json!({ "path": "menu.py", "oldName": "café", "newName": "thé", "apply": true });
    world.tool("smart_rename", input).ok();

    let renamed = std::fs::read(world.path("order.py")).unwrap();
    assert_eq!(renamed, b"# \xe9t\xe9\nfrom menu import th\xe9\n");
}

#[test]
fn json_is_read_in_utf_16_and_refused_in_latin_1() {
    let world = World::new();
    world.write("wide.json", in_utf_16(r#"{"a": "é"}"#));
    world.write("latin.json", b"{\"a\": \"\xe9\"}");
    let query = |file: &str| world.tool("json", json!({ "file": file, "query": ".a" }));

    assert_eq!(query("wide.json").ok(), "\"é\"\n");
    query("latin.json").fails(1, "`latin.json` is not saved as UTF-8");
}

#[test]
fn a_package_is_judged_in_a_manifest_that_has_a_byte_order_mark() {
    let world = world_with("dep-guard");
    world.write("package.json", "\u{feff}{}");

    let content = r#"{ "dependencies": { "expresss": "4" } }"#;
    let written = world.tool(
        "write",
        json!({ "path": "package.json", "content": content }),
    );

    written.fails(1, "expresss");
    assert_eq!(world.read("package.json"), "\u{feff}{}");
}
