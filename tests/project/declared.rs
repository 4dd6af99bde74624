//! Only what the project declares or configures runs. Each program here is a script that leaves a
//! mark.

use super::*;

const PROGRAMS: [&str; 6] = ["biome", "eslint", "prettier", "ruff", "mypy", "pyright"];

/// A trusted project that has every program installed, as if its dependencies had brought them
/// along.
fn with_everything_installed(files: &[(&str, &str)]) -> World {
    let world = project(&[], files).unwrap();
    for program in PROGRAMS {
        let script = format!("echo {program} >> '{}'", world.path("ran").display());
        stand_in(&world, &format!("node_modules/.bin/{program}"), &script);
    }
    world.write("ran", "");
    world.wstack(&["trust", "--yes"]).ok();
    world
}

#[test]
fn a_program_that_is_only_installed_runs_neither_in_a_call_nor_at_an_edit() {
    let compiled = "ruff==0.5.0\n    # via some-plugin\n";
    let files = [
        ("package.json", PACKAGE_JSON),
        ("pyproject.toml", PYPROJECT),
        ("requirements.txt", compiled),
    ];
    let world = with_everything_installed(&files);
    let gates = json!({ "lint-gate": { "mode": "block" }, "format-on-save": true, "import-organizer": true, "type-gate": true });
    world.configure(json!({ "plugins": gates }));

    for file in ["a.js", "a.py", "a.json"] {
        let said = passes(&world, "write", json!({ "path": file, "content": "1" }));
        assert_eq!(said.trim(), format!("Created {file} (1 bytes)."));
    }
    assert_has(
        fails(&world, "format", json!({})),
        "the project names no formatter for JavaScript",
    );
    assert_has(
        fails(&world, "lint", json!({ "fix": true })),
        "the project names no linter for Python",
    );
    assert_eq!(world.read("ran"), "");

    passes(&world, "format", json!({ "fixer": "prettier" }));
    assert_eq!(world.read("ran"), "prettier\n");
}

#[test]
fn each_way_of_naming_a_formatter_counts() {
    let python = |rest: &str| ("pyproject.toml", format!("{PYPROJECT}{rest}"));
    let javascript = |manifest: Value| ("package.json", manifest.to_string());
    let hook = (
        ".pre-commit-config.yaml",
        "repos:\n- hooks:\n  - id: ruff-format\n".to_owned(),
    );
    let lint_only = (
        "biome.json",
        r#"{ "formatter": { "enabled": false } }"#.to_owned(),
    );
    for (files, expected) in [
        (
            vec![javascript(
                json!({ "devDependencies": { "prettier": "3" } }),
            )],
            "prettier",
        ),
        (
            vec![javascript(
                json!({ "scripts": { "tidy": "prettier --write ." } }),
            )],
            "prettier",
        ),
        (
            vec![javascript(json!({ "prettier": {} })), lint_only],
            "prettier",
        ),
        (
            vec![python("[dependency-groups]\ndev = ['ruff>=0.5']")],
            "ruff",
        ),
        (
            vec![python("[tool.poetry.group.dev.dependencies]\nruff = '*'")],
            "ruff",
        ),
        (
            vec![python(""), ("requirements-dev.txt", "ruff==0.5\n".into())],
            "ruff",
        ),
        (vec![python("[tool.black]"), hook], "ruff"),
        (vec![python("[tool.ruff]\n[tool.black]")], ""),
        (vec![python("dependencies = ['ruff-lsp']")], ""),
    ] {
        let files: Vec<_> = files
            .iter()
            .map(|(name, content)| (*name, content.as_str()))
            .collect();
        let world = with_everything_installed(&files);
        world.tool("format", json!({}));
        assert_eq!(world.read("ran").trim(), expected, "{files:?}");
    }
}

#[test]
fn a_package_with_no_formatter_is_named_and_does_not_fail_the_others() {
    let world = with_everything_installed(&[("package.json", PACKAGE_JSON), ("api/ruff.toml", "")]);
    world.write("api/pyproject.toml", PYPROJECT);

    let said = passes(&world, "format", json!({}));

    assert_has(
        said,
        "`.` was passed over: the project names no formatter for JavaScript",
    );
    assert_eq!(world.read("ran"), "ruff\n");
}
