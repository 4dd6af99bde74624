use super::*;

/// `ugly` and `broken` are the text of `file`; `other` is as ugly, and in the same package.
#[track_caller]
fn formats(world: &World, [file, other]: [&str; 2], [ugly, pretty, broken]: [&str; 3]) {
    [file, other]
        .iter()
        .for_each(|name| world.write(name, ugly));

    assert_has_all(
        fails(world, "format", json!({ "check": true })),
        &["2 files not formatted", file, other],
    );
    assert_eq!(world.read(file), ugly);

    assert_has(
        passes(world, "format", json!({ "files": file })),
        &format!("done\nChanged 1 file: {file}"),
    );
    assert_eq!(
        (world.read(file), world.read(other)),
        (pretty.into(), ugly.into())
    );
    assert_has(
        passes(world, "format", json!({ "files": file, "check": true })),
        "every file is formatted",
    );
    assert_has(
        passes(world, "format", json!({})),
        &format!("Changed 1 file: {other}"),
    );

    world.write(file, broken);
    assert_has_all(
        fails(world, "format", json!({ "check": true })),
        &["not checked", file],
    );
    assert_has_all(
        fails(world, "format", json!({ "files": file })),
        &["not all formatted", "No file changed."],
    );
}

#[test]
fn biome_formats() {
    let Some(world) = project(&["biome"], &[("biome.json", "{}\n")]) else {
        return;
    };
    formats(
        &world,
        ["src/a.ts", "b.js"],
        ["let  a", "let a;\n", "let a =;"],
    );
}

#[test]
fn prettier_formats() {
    let Some(world) = project(&["prettier"], &[(".prettierrc", "{}\n")]) else {
        return;
    };
    formats(
        &world,
        ["src/a.ts", "b.js"],
        ["let  a", "let a;\n", "let a =;"],
    );
}

#[test]
fn ruff_formats() {
    let Some(world) = project(
        &["ruff"],
        &[("pyproject.toml", PYPROJECT), ("ruff.toml", "")],
    ) else {
        return;
    };
    formats(&world, ["src/a.py", "b.py"], ["a=1", "a = 1\n", "def ("]);
}

#[test]
fn rustfmt_formats_a_file_without_its_modules() {
    let files = [
        ("Cargo.toml", CARGO_TOML),
        ("src/lib.rs", "mod a;\nmod c;\n"),
    ];
    let Some(world) = project(&["cargo", "rustfmt"], &files) else {
        return;
    };
    formats(
        &world,
        ["src/a.rs", "src/c.rs"],
        ["async  fn f(){}", "async fn f() {}\n", "fn ("],
    );

    world.write("src/lib.rs", "mod  c;");
    world.write("src/c.rs", "fn  f(){}");
    assert_has(
        passes(&world, "format", json!({ "files": "src/lib.rs" })),
        "Changed 1 file: src/lib.rs",
    );
    assert_eq!(world.read("src/c.rs"), "fn  f(){}");
}

#[test]
fn gofmt_formats_all_but_test_data() {
    let Some(world) = project(
        &["go", "gofmt"],
        &[("go.mod", GO_MOD), ("testdata/bad.go", "not go")],
    ) else {
        return;
    };
    formats(
        &world,
        ["a/a.go", "b.go"],
        ["package  a", "package a\n", "package a\nfunc ("],
    );
}

#[test]
fn a_file_that_was_read_can_be_edited_after_formatting_and_the_turn_can_be_undone() {
    let Some(world) = project(&["ruff", "git"], &[("a.py", "a=1\n"), ("b.py", "b=1\n")]) else {
        return;
    };
    world.write("ruff.toml", "");
    world.git("init -q");
    world
        .model
        .calls("read", json!({ "path": "a.py" }))
        .calls("format", json!({}));
    world
        .model
        .calls(
            "edit",
            json!({ "path": "a.py", "old_string": "a = 1", "new_string": "a = 2" }),
        )
        .says("Done.");

    world.run(&["--yolo"], "go").ok();
    assert_eq!(
        (world.read("a.py"), world.read("b.py")),
        ("a = 2\n".into(), "b = 1\n".into())
    );

    world
        .wstack(&["undo", &world.latest_session(), "--yes"])
        .ok();
    assert_eq!(
        (world.read("a.py"), world.read("b.py")),
        ("a=1\n".into(), "b=1\n".into())
    );
}
