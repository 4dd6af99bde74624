use super::*;

fn gate(options: Value) -> Value {
    json!({ "lint-gate": options })
}

#[test]
fn biome_warns_or_blocks_but_only_for_new_problems() {
    let Some(world) = project(&["biome"], gate(json!({}))) else {
        return;
    };
    world.write("biome.json", "{}");
    let loose = "export const b: any = 1;\n";
    assert_has(
        save(&world, "src/a.ts", "debugger;\n"),
        "src/a.ts:1:1: error lint/suspicious/noDebugger",
    );
    assert_lacks(save(&world, "b.ts", loose), "lint-gate");

    enable(
        &world,
        gate(json!({ "mode": "block", "severity": "warning" })),
    );
    world
        .tool("write", file("c.ts", loose))
        .fails(1, "noExplicitAny");
    let edit = |new: &str| {
        world.tool(
            "edit",
            json!({ "path": "src/a.ts", "old_string": "debugger;", "new_string": new }),
        )
    };
    edit("debugger;\ndebugger;").fails(1, "src/a.ts:2:1");
    edit("// Moved.\ndebugger;").ok();

    assert!(!world.has("c.ts"));
    assert_eq!(
        world.bash("ls -A src").ok().trim(),
        "a.ts",
        "the copy is gone"
    );
}

#[test]
fn biome_fixes_all_or_only_the_named_rules() {
    let Some(world) = project(&["biome"], json!({})) else {
        return;
    };
    world.write("biome.json", "{}");
    for (rules, fixed) in [
        (json!([]), "const a = 1;\nf(a);\n"),
        (json!(["format"]), "let a = 1;\nf(a);\n"),
        (json!(["lint/style/useConst"]), "const a=1;f(a)"),
    ] {
        enable(&world, gate(json!({ "mode": "fix", "fixRules": rules })));
        assert_has(save(&world, "a.ts", "let a=1;f(a)"), "fixes were applied");
        assert_eq!(world.read("a.ts"), fixed);
    }
}

#[test]
fn eslint_fixes_the_named_rules_and_reports_the_rest() {
    let options = json!({ "linter": "eslint", "mode": "fix", "fixRules": ["semi"] });
    let Some(world) = project(&["eslint"], gate(options)) else {
        return;
    };
    world.write("biome.json", "{}");
    world.write(
        "eslint.config.mjs",
        "export default [{ rules: { semi: 'error', 'prefer-const': 'error' } }];",
    );

    assert_has(
        save(&world, "a.js", "let a = '😀'\n"),
        "a.js:1:5: error prefer-const",
    );
    assert_eq!(world.read("a.js"), "let a = '😀';\n");

    enable(&world, gate(json!({ "linter": "eslint", "mode": "fix" })));
    save(&world, "a.js", "let a = 1\n");
    assert_eq!(world.read("a.js"), "const a = 1;\n");
}

#[test]
fn ruff_reports_and_fixes() {
    let Some(world) = project(
        &["ruff"],
        gate(json!({ "mode": "fix", "fixRules": ["F541"] })),
    ) else {
        return;
    };
    world.write("ruff.toml", "lint.select = ['F']\n");
    assert_has(
        save(&world, "a.py", "import os\nprint(f'a')\n"),
        "a.py:1:8: error F401",
    );
    assert_eq!(world.read("a.py"), "import os\nprint('a')\n");
}

#[test]
fn clippy_looks_at_the_saved_file() {
    let Some(world) = project(&["cargo-clippy"], gate(json!({ "severity": "warning" }))) else {
        return;
    };
    world.write("Cargo.toml", CARGO_TOML);
    let said = save(
        &world,
        "src/lib.rs",
        "pub fn a() -> u8 {\n    return 1;\n}\n",
    );
    assert_has(said, "src/lib.rs:2:5: warning clippy::needless_return");
}

#[test]
fn go_vet_looks_at_the_saved_file() {
    let Some(world) = project(&["go"], gate(json!({}))) else {
        return;
    };
    world.write("go.mod", GO_MOD);
    let said = save(
        &world,
        "a/a.go",
        "package a\n\nfunc A(n int) int {\n\tn = n\n\treturn n\n}\n",
    );
    assert_has(said, "a/a.go:4:2: error assign: self-assignment");
}

#[test]
fn a_linter_that_breaks_blocks_in_block_mode() {
    let world = project(&[], gate(json!({ "mode": "block" }))).unwrap();
    world.write("biome.json", "{}");
    install(&world, "biome", "echo bad config >&2; exit 1");
    world
        .tool("write", file("a.ts", ""))
        .fails(1, "`biome` exited with status 1: bad config");
    assert_eq!(
        world.tool("lint_gate_status", json!({})).json()["ok"],
        false
    );
}
