//! format-on-save and import-organizer.

use super::*;

fn formatting(program: &str) -> Option<World> {
    project(&[program], json!({ "format-on-save": {} }))
}

#[test]
fn the_model_can_edit_a_file_that_biome_rewrote() {
    let Some(world) = project(
        &["biome"],
        json!({ "format-on-save": {}, "diff-summary": {} }),
    ) else {
        return;
    };
    world.write(
        "biome.json",
        r#"{ "files": { "includes": ["**", "!made.ts"] } }"#,
    );
    world.model.calls("write", file("a.ts", "export const a=1"));
    world
        .model
        .calls(
            "edit",
            json!({ "path": "a.ts", "old_string": "a = 1", "new_string": "a=2" }),
        )
        .says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_eq!(world.read("a.ts"), "export const a = 2;\n");
    let results = world.model.last_request().results();
    assert_has(&results[0], "biome reformatted a.ts");
    assert_has(&results[0], "+export const a = 1;");
    save(&world, "made.ts", "let  a");
    assert_eq!(world.read("made.ts"), "let  a");
}

#[test]
fn a_fresh_clones_programs_do_not_run_before_trust() {
    let world = World::new();
    let plugins = [
        "format-on-save",
        "import-organizer",
        "lint-gate",
        "type-gate",
        "test-runner-gate",
    ];
    enable(
        &world,
        plugins.iter().map(|name| (*name, json!({}))).collect(),
    );
    [
        "biome.json",
        "tsconfig.json",
        "vitest.config.ts",
        "a.test.ts",
    ]
    .iter()
    .for_each(|it| world.write(it, "{}"));
    ["biome", "tsc", "vitest"]
        .iter()
        .for_each(|name| install(&world, name, "touch marker"));
    world.model.calls("write", file("a.ts", "let a")).says("ok");

    let ran = world.run(&["--yolo"], "go").exits(0);

    assert!(!world.has("marker"));
    assert_has(
        ran.stderr,
        "format-on-save: `biome` was not run, because the project is not trusted",
    );
    plugins
        .iter()
        .for_each(|name| assert_has(text(&health(&world, name)["message"]), "`wstack trust`"));

    world.wstack(&["trust", "--yes"]).ok();
    save(&world, "b.ts", "let b");
    assert!(world.has("marker"));
    assert_eq!(health(&world, "format-on-save")["ok"], true);
}

#[test]
fn a_missing_slow_or_failing_formatter_is_reported_and_changes_nothing() {
    let mut world = project(&[], json!({ "format-on-save": { "timeoutMs": 100 } })).unwrap();
    world.write("biome.json", "{}");
    world.write("ruff.toml", "");
    install(&world, "biome", "sleep 600");
    assert_has(
        save(&world, "a.ts", "let a"),
        "Skipped: `biome` did not finish within 100 ms",
    );
    assert_eq!(health(&world, "format-on-save")["ok"], false);

    enable(&world, json!({ "format-on-save": {} }));
    install(&world, "biome", "echo half; exit 2");
    assert_has(
        save(&world, "a.ts", "let b"),
        "`biome` exited with status 2: half",
    );
    assert_eq!(world.read("a.ts"), "let b");

    world
        .env
        .push(("PATH", world.path("empty").display().to_string()));
    assert_has(
        save(&world, "a.py", "a=1"),
        "found no `ruff` in the project or on the session's PATH",
    );
}

#[test]
fn prettier_is_used_where_the_project_chose_it() {
    let Some(world) = formatting("prettier") else {
        return;
    };
    save(&world, "before.json", "{\"a\":1}");
    world.write(".prettierrc", r#"{ "semi": false }"#);

    save(&world, "a.js", "let a=1;");
    save(&world, "after.json", "{\"a\":1}");

    let read = ["a.js", "before.json", "after.json"].map(|it| world.read(it));
    assert_eq!(read, ["let a = 1\n", "{\"a\":1}", "{ \"a\": 1 }\n"]);
}

#[test]
fn rustfmt_knows_the_edition_and_leaves_other_modules_alone() {
    let Some(world) = formatting("rustfmt") else {
        return;
    };
    world.write("Cargo.toml", CARGO_TOML);
    world.write("rustfmt.toml", "tab_spaces = 2\n");
    world.write("src/other.rs", "fn  other( ) {}");

    save(&world, "src/lib.rs", "mod other;\nasync fn a(){b().await}");

    assert_eq!(
        world.read("src/lib.rs"),
        "mod other;\nasync fn a() {\n  b().await\n}\n"
    );
    assert_eq!(world.read("src/other.rs"), "fn  other( ) {}");
}

#[test]
fn gofmt_formats_go() {
    let Some(world) = formatting("gofmt") else {
        return;
    };
    save(&world, "a.go", "package a\nvar  A=1");
    assert_eq!(world.read("a.go"), "package a\n\nvar A = 1\n");
}

#[test]
fn ruff_organizes_and_then_formats() {
    let Some(world) = project(
        &["ruff"],
        json!({ "format-on-save": {}, "import-organizer": {} }),
    ) else {
        return;
    };
    world.write("ruff.toml", "");
    save(
        &world,
        "a.py",
        "import sys\nimport re\nimport os\nprint( os,sys )",
    );
    assert_eq!(
        world.read("a.py"),
        "import os\nimport sys\n\nprint(os, sys)\n"
    );
}

#[test]
fn biome_organizes_imports_and_spares_the_formatter_a_run() {
    let Some(world) = project(&["biome"], json!({})) else {
        return;
    };
    world.write("biome.json", "{}");
    let source = "import {b} from './b';\nimport {x} from './x';\nimport {a} from './a';\nexport const c:any=a+b";
    for (organizer, formatter) in [
        (
            json!({ "command": "npx @biomejs/biome check --write --unsafe" }),
            json!({}),
        ),
        (json!({ "notifyFormatOnSave": false }), json!({})),
        (json!({}), json!({ "skipWhenCoveredBy": false })),
        (json!({}), json!({ "skipTtlMs": 0 })),
    ] {
        enable(
            &world,
            json!({ "import-organizer": organizer, "format-on-save": formatter }),
        );

        assert_has(
            save(&world, "c.ts", source),
            "warning lint/suspicious/noExplicitAny",
        );

        assert_has(
            world.read("c.ts"),
            "import { a } from \"./a\";\nimport { b } from \"./b\";\n",
        );
        assert_eq!(
            health(&world, "format-on-save")["counters"]["covered"],
            1,
            "only the first is covered"
        );
    }
}

#[test]
fn the_fallback_runs_when_the_command_is_not_installed() {
    let Some(world) = project(
        &["eslint"],
        json!({ "import-organizer": { "command": "npx absent" } }),
    ) else {
        return;
    };
    world.write(
        "eslint.config.mjs",
        "export default [{ rules: { 'sort-imports': 'error' } }];",
    );
    save(&world, "a.js", "import { b, a } from './x';\n");
    assert_eq!(world.read("a.js"), "import { a, b } from './x';\n");
}
