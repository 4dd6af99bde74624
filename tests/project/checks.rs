//! `lint` and `typecheck`.

use super::*;

#[test]
fn biome_lints_and_fixes() {
    let files = [
        ("biome.json", "{}"),
        ("src/a.ts", "let a = 1;\nexport const b = a == 2;\n"),
    ];
    let Some(world) = project(&["biome"], &files) else {
        return;
    };

    let said = fails(&world, "lint", json!({}));
    assert_has_all(
        said,
        &[
            "biome: 1 error, 1 warning\nsrc/a.ts:2:20: error lint/suspicious/noDoubleEquals: ",
            "useConst",
        ],
    );

    let said = fails(&world, "lint", json!({ "fix": true, "files": "src/*.ts" }));
    assert_has_all(said, &["biome: 1 error\n", "Changed 1 file: src/a.ts"]);
    assert_has(world.read("src/a.ts"), "const a");
}

#[test]
fn eslint_lints_the_named_files_and_says_which_it_ignores() {
    let config = "export default [{ rules: { semi: 'error' } }, { ignores: ['made.js'] }];";
    let files = [
        ("eslint.config.mjs", config),
        ("a.js", "let a = 1\n"),
        ("b.js", "let b = 1\n"),
        ("made.js", ""),
    ];
    let Some(world) = project(&["eslint"], &files) else {
        return;
    };

    let said = fails(&world, "lint", json!({ "files": ["a.js", "made.js"] }));

    assert_has_all(
        &said,
        &[
            "a.js:1:10: error semi: Missing semicolon.",
            "made.js:1:1: warning: File ignored",
        ],
    );
    assert_lacks(said, "b.js");
}

#[test]
fn tslint_runs_where_the_project_names_it() {
    let files = [
        ("tslint.json", r#"{ "rules": { "no-var-keyword": true } }"#),
        ("src/a.ts", "var a = 1;\n"),
    ];
    let Some(world) = project(&["tslint"], &files) else {
        return;
    };

    assert_has(
        fails(&world, "lint", json!({})),
        "tslint: 1 error\nsrc/a.ts:1:1: error no-var-keyword: ",
    );
}

#[test]
fn ruff_lints_and_fixes_and_a_long_list_is_cut() {
    let config = format!("{PYPROJECT}[tool.ruff.lint]\nselect = [\"F\"]\n");
    let Some(world) = project(
        &["ruff"],
        &[("pyproject.toml", &config), ("a.py", "import os\n")],
    ) else {
        return;
    };

    assert_eq!(
        fails(&world, "lint", json!({})),
        "ruff: 1 error\na.py:1:8: error F401: `os` imported but unused"
    );
    assert_eq!(
        passes(&world, "lint", json!({ "fix": true })),
        "ruff: no problems\nChanged 1 file: a.py"
    );

    world.write("b.py", "unknown\n".repeat(130));
    let said = fails(&world, "lint", json!({}));
    assert_has_all(
        said,
        &[
            "130 errors; most often F821 ×130",
            "[30 more left out; name fewer `files`",
        ],
    );
}

#[test]
fn clippy_covers_a_workspace_and_fixes_only_whole_packages() {
    let files = [
        (
            "Cargo.toml",
            "[workspace]\nmembers = [\"crates/*\"]\ndefault-members = []\nresolver = \"2\"\n",
        ),
        ("crates/demo/Cargo.toml", CARGO_TOML),
        (
            "crates/demo/src/lib.rs",
            "pub mod clean;\npub fn one() -> u8 {\n    return 1;\n}\n",
        ),
        ("crates/demo/src/clean.rs", ""),
    ];
    let Some(world) = project(&["cargo", "cargo-clippy"], &files) else {
        return;
    };
    let clean = json!({ "files": "crates/demo/src/clean.rs" });

    assert_has(
        passes(&world, "lint", json!({ "files": "crates" })),
        "1 warning\ncrates/demo/src/lib.rs:3:5: warning clippy::needless_return",
    );
    assert_eq!(
        passes(&world, "lint", clean.clone()),
        "cargo clippy in crates/demo: no problems"
    );
    assert_has(
        fails(
            &world,
            "lint",
            json!({ "files": "crates/demo/src/lib.rs", "fix": true }),
        ),
        "whole packages",
    );
    assert_has(
        passes(&world, "lint", json!({ "fix": true })),
        "no problems\nChanged 1 file: crates/demo/src/lib.rs",
    );

    world.write(
        "crates/demo/src/lib.rs",
        "pub mod clean;\npub const A: u8 = \"\";\n",
    );
    assert_has(
        fails(&world, "lint", clean),
        "crates/demo/src/lib.rs:2:19: error E0308",
    );
    assert_has(
        fails(&world, "typecheck", json!({})),
        "cargo check: 1 error\ncrates/demo/src/lib.rs:2:19: error E0308",
    );
}

#[test]
fn go_is_linted_by_vet_or_by_the_projects_golangci_lint() {
    let source = "package a\n\nfunc F(x int) int {\n\tx = x\n\treturn x\n}\n";
    let Some(world) = project(
        &["go", "golangci-lint"],
        &[("go.mod", GO_MOD), ("a/a.go", source)],
    ) else {
        return;
    };

    assert_eq!(
        fails(&world, "lint", json!({})),
        "go vet: 1 error\na/a.go:4:2: error assign: self-assignment of x"
    );
    world.write(
        ".golangci.yml",
        "version: \"2\"\nrun:\n  allow-parallel-runners: true\n",
    );
    assert_has(
        fails(&world, "lint", json!({ "files": "a" })),
        "golangci-lint: 1 error\na/a.go:4:2: error ",
    );
    let said = passes(&world, "lint", json!({ "linter": "go-vet", "fix": true }));
    assert_eq!(said, "go vet: no problems\nChanged 1 file: a/a.go");

    world.write("a/a.go", "package a\n\nvar X int = \"\"\n");
    for tool in ["lint", "typecheck"] {
        assert_has(
            fails(&world, tool, json!({})),
            "a/a.go:3:13: error: cannot use \"\"",
        );
    }
}

#[test]
fn tsc_checks_a_config_or_all_of_them_strictly_or_in_json() {
    let config = r#"{ "compilerOptions": { "lib": ["es5"], "types": [] }, "include": ["*.ts"] }"#;
    let files = [
        ("tsconfig.json", config),
        ("a.ts", "export const id = (a) => a;\n"),
        ("web/tsconfig.json", config),
        ("web/b.ts", "export const b: number = '';\n"),
    ];
    let Some(world) = project(&["tsc"], &files) else {
        return;
    };

    assert_has_all(
        passes(&world, "typecheck", json!({})),
        &["tsc: no problems", ": 1; `all` checks each"],
    );
    let said = fails(&world, "typecheck", json!({ "all": true, "strict": true }));
    assert_has_all(
        said,
        &[
            "a.ts:1:20: error TS7006",
            "tsc in web: 1 error\nweb/b.ts:1:14: error TS2322",
        ],
    );

    let said = fails(
        &world,
        "typecheck",
        json!({ "project": "web/tsconfig.json", "json": true }),
    );
    let found = &serde_json::from_str::<Value>(&said).unwrap()[0]["diagnostics"][0];
    assert_eq!(
        (&found["file"], &found["line"], &found["code"]),
        (&json!("web/b.ts"), &json!(1), &json!("TS2322"))
    );
}

#[test]
fn python_types_are_checked_by_mypy_or_pyright() {
    let files = [
        ("pyproject.toml", PYPROJECT),
        ("a.py", "a: int = ''\ndef f(b): pass\n"),
    ];
    let Some(world) = project(&["mypy", "pyright"], &files) else {
        return;
    };

    let said = fails(&world, "typecheck", json!({ "strict": true }));
    assert_has_all(
        said,
        &[
            "mypy: 2 errors\na.py:1:10: error assignment: ",
            "no-untyped-def",
        ],
    );

    world.write("pyrightconfig.json", "{}");
    assert_has(
        fails(&world, "typecheck", json!({})),
        "pyright: 1 error\na.py:1:10: error reportAssignmentType",
    );
    assert_has(
        fails(&world, "typecheck", json!({ "strict": true })),
        "pyright has no option for `strict`",
    );
}

#[test]
fn each_language_is_reported_and_one_that_cannot_be_checked_is_not_clean() {
    let files = [
        ("api/pyproject.toml", PYPROJECT),
        ("api/ruff.toml", ""),
        ("api/a.py", ""),
        ("web/package.json", PACKAGE_JSON),
        ("web/biome.json", "{}"),
    ];
    let Some(world) = project(&["ruff"], &files) else {
        return;
    };
    stand_in(
        &world,
        "web/node_modules/.bin/biome",
        "echo bad config >&2; exit 1",
    );

    let said = fails(&world, "lint", json!({}));

    assert_has_all(
        said,
        &[
            "biome in web: not checked: `biome` exited with status 1: bad config",
            "ruff in api: no problems",
        ],
    );
    assert_eq!(
        passes(&world, "lint", json!({ "linter": "ruff" })),
        "ruff in api: no problems"
    );
    assert_eq!(
        passes(&world, "lint", json!({ "cwd": "api", "files": "a.py" })),
        "ruff in api: no problems"
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let mut world = project(
        &[],
        &[
            ("pyproject.toml", PYPROJECT),
            ("ruff.toml", ""),
            ("a.py", ""),
            ("notes.txt", ""),
        ],
    )
    .unwrap();
    std::os::unix::fs::symlink(&world.home, world.path("out")).unwrap();
    set(&mut world, "PATH", "/nonexistent");

    for (tool, input, cause) in [
        (
            "lint",
            json!({}),
            "found no `ruff` in the project or on the session's PATH\nhint: install it with `pip install ruff`",
        ),
        (
            "lint",
            json!({ "files": "--fix" }),
            "would be taken for an option",
        ),
        (
            "lint",
            json!({ "files": "out/config.json" }),
            "outside the project",
        ),
        ("lint", json!({ "files": "b.py" }), "`b.py` does not exist"),
        ("lint", json!({ "files": "*.rs" }), "no file matches `*.rs`"),
        (
            "lint",
            json!({ "files": "notes.txt" }),
            "code in `notes.txt`",
        ),
        (
            "lint",
            json!({ "files": "a.py", "linter": "biome" }),
            "found no JavaScript code in `a.py`",
        ),
        ("format", json!({ "cwd": "out" }), "outside the project"),
        (
            "typecheck",
            json!({ "project": "../home" }),
            "outside the project",
        ),
        (
            "typecheck",
            json!({ "project": "a.py" }),
            "neither a TypeScript config nor a manifest",
        ),
        (
            "test",
            json!({ "watch": true }),
            "`bash` and `background: true`",
        ),
        (
            "test",
            json!({ "grep": "a".repeat(513) }),
            "the limit is 512",
        ),
        (
            "install",
            json!({ "packages": "pip:--index-url=x" }),
            "would be taken for an option",
        ),
        ("install", json!({ "save": "dev" }), "need `packages`"),
        ("audit", json!({ "fix": true }), "pip cannot honour `fix`"),
        ("outdated", json!({}), "no virtual environment"),
    ] {
        assert_has(fails(&world, tool, input), cause);
    }
}
