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
    assert_has(search("déjà"), "latin.py: not saved as UTF-8");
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
