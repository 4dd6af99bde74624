use super::*;

const PLUGIN: &str = "migration-planner";

const CHANGELOG: &str = "# Changelog

## Unreleased

- BREAKING: `spin` goes.

## [3.0.0] - 2024-03-01

### Removed

- `spin()`.

## [2.1.0](https://example.invalid/compare/v2.0.0...v2.1.0) (2024-02-01)

- Deprecate `wobble()`.
- A non-breaking cleanup.
- `spin` is faster.

```md
## 2.0.5
- BREAKING: only an example
```

## v2.0.0

### Removed

- `turn()`; use `spin()` instead.

### Drop Node 10.1

- Remove unused files.

## 1.10.0

**Breaking changes**

- `gear.grind()` throws.

## 1.9.0

- BREAKING: `spin` takes no text.
";

fn plan(world: &World, name: &str, from: &str, to: &str) -> Ran {
    world.tool(
        "migration_plan",
        json!({ "packageName": name, "fromVersion": from, "toVersion": to }),
    )
}

fn shop_with(manager: &'static str, version: &str, file: (&str, &str)) -> Option<Shop> {
    let shop = Shop::open(manager, PLUGIN, json!({}))?;
    shop.publish(Release {
        files: &[file],
        ..release("sprocket", version)
    });
    shop.add("sprocket", version).ok();
    Some(shop)
}

#[test]
fn a_plan_has_the_releases_between_and_the_lines_that_use_each_api() {
    let Some(Shop { world, .. }) = shop_with("pnpm", "3.0.0", ("CHANGELOG.md", CHANGELOG)) else {
        return;
    };
    world.write("CHANGELOG.md", "## 2.0.0\n- BREAKING: the project's own\n");
    world.write(
        "src/a.ts",
        "import { turn as go, spin } from 'sprocket';\n\ngo();\nspin();\n",
    );
    world.write(
        "src/b.js",
        "const s = require('sprocket');\ns.turn();\nconst gear = s.make();\ngear.grind();\n",
    );
    world.write(
        "src/c.js",
        "import { turn } from 'sprocket-other';\nturn(); // sprocket\n",
    );
    world.write(
        "src/d.js",
        "import * as s from 'sprocket';\nconst f = (s, turn) => turn(s, 'turn');\n",
    );

    let said = plan(&world, "sprocket", "1.9.0", "2.1.0").ok();

    assert_has(&said, "sprocket 1.9.0 → 2.1.0: 3 releases in node_modules/");
    assert_eq!(
        said.split_once('\n').unwrap().1,
        "
Breaking:
- [ ] 1.10.0: `gear.grind()` throws.
      `gear.grind` may be used at src/b.js:4
- [ ] 2.0.0: `turn()`; use `spin()` instead.
      `turn` is used at src/a.ts:1, src/a.ts:3, src/b.js:2

Deprecated:
- [ ] 2.1.0: Deprecate `wobble()`.

Other changes to what is used here:
- [ ] 2.1.0: `spin` is faster.
      `spin` is used at src/a.ts:1, src/a.ts:4

Listed: 4 of 6 entries. The package is used in 2 files.
"
    );
    let narrow = json!({ "packageName": "sprocket", "fromVersion": "^1.10", "toVersion": "v2", "scope": "src/b.js" });
    assert_has(
        world.tool("migration_plan", narrow).ok(),
        "`turn` is used at src/b.js:2\n",
    );
}

#[test]
fn changelogs_are_found_for_crates_wheels_and_go_modules() {
    let markdown = "## 1.2.0\r\n\r\n* Removed `turn()`.\r\n\r\n## 1.0.0\r\n";
    let rst = "\u{feff}Version 1.2\n~~~~~~~~~~~\n\n- Removed ``sprocket.turn``.\n\nVersion 1.0\n~~~~~~~~~~~\n";
    for (manager, changelog, name, file, code) in [
        (
            "cargo",
            ("CHANGELOG.md", markdown),
            "sprocket",
            "src/lib.rs",
            "fn f() {\n    sprocket::turn();\n}\n",
        ),
        (
            "pip",
            ("CHANGES.rst", rst),
            "Sprocket",
            "a.py",
            "import sprocket as s\ns.turn()\n",
        ),
        (
            "go",
            ("History.md", markdown),
            "example.test/sprocket",
            "a.go",
            "package a; import \"example.test/sprocket\"\nvar _ = sprocket.turn()\n",
        ),
    ] {
        let Some(shop) = shop_with(manager, "1.2.0", changelog) else {
            continue;
        };
        shop.world.write(file, code);

        let said = plan(&shop.world, name, "1.0.0", "1.2.0").ok();

        assert_has_all(
            said,
            &[
                changelog.0,
                "Breaking:\n- [ ] 1.2",
                &format!("turn` is used at {file}:2\n"),
            ],
        );
    }
}

#[test]
fn nested_lists_are_read_and_housekeeping_is_left_out() {
    let history = "2.0.0 / 2024-09-10\n==========\n* remove:\n  - `req.param()` -- use `req.params`, or `spin` instead\n\
        * `req.spin` is a getter\n* Remove unused `turn` helper\n* Rename `spin` -> `turn`\n\n1.0.0\n=====\n";
    let files = [
        ("sprocket.md", history),
        (
            "a.js",
            "import s from 'sprocket';\ns.spin(s.turn);\nit => it.param();\n",
        ),
    ];
    let world = project(
        PLUGIN,
        json!({ "changelogPaths": ["<package>.md"] }),
        &files,
    );

    let said = plan(&world, "sprocket", "1", "2").ok();

    assert_has(
        said,
        "Breaking:\n- [ ] 2.0.0: `req.param()` -- use `req.params`, or `spin` instead\n      \
         `req.param` may be used at a.js:3\n- [ ] 2.0.0: Rename `spin` -> `turn`\n      `spin` is used at a.js:2\n\n\
         Other changes to what is used here:\n- [ ] 2.0.0: Remove unused `turn` helper\n      `turn` is used at a.js:2\n\nListed: 3 of 4",
    );
}

#[test]
fn missing_notes_are_never_taken_for_no_changes() {
    let Some(shop) = shop_with(
        "npm",
        "1.10.0",
        (
            "CHANGELOG.md",
            &CHANGELOG[CHANGELOG.find("## 1.10").unwrap()..],
        ),
    ) else {
        return;
    };
    let world = &shop.world;
    shop.publish(release("bare", "1.0.0"));
    shop.add("bare", "1.0.0").ok();
    world.write("CHANGELOG.md", CHANGELOG);

    let partial = plan(world, "sprocket", "1.9.0", "2.1.0").ok();

    assert_has(
        partial,
        "[incomplete: the changelog ends at 1.10.0; install 2.1.0 and call again]",
    );
    plan(world, "sprocket", "1.10.0", "2.1.0").fails(1, "install 2.1.0 and call again");
    plan(world, "bare", "1.9.0", "2.1.0").fails(1, "`bare` comes without a changelog");
    plan(world, "absent", "1.9.0", "2.1.0").fails(1, "`absent` is not installed");
    plan(world, "../sprocket", "1.9.0", "2.1.0").fails(1, "not a package's name");
    plan(world, "sprocket", "1.9.0", "latest").fails(1, "`toVersion` is `latest`");
    plan(world, "sprocket", "1.10.0", "1.9.0").fails(1, "1.9.0 is not newer than 1.10.0");
}

#[test]
fn the_options_name_a_changelog_bound_it_and_ask_the_model() {
    let options = json!({ "changelogPaths": ["notes/<package>.md"], "maxChars": 60, "useLlm": true, "maxLlmChars": 40 });
    let world = project(PLUGIN, options, &[("notes/sprocket.md", CHANGELOG)]);
    let mut input =
        json!({ "packageName": "sprocket", "fromVersion": "1.9.0", "toVersion": "2.1.0" });
    world
        .model
        .calls("migration_plan", input.clone())
        .says("Start with turn.")
        .says("Done.");

    world.run(&[], "Plan it.").ok();

    let parts = [
        "`turn()`; use",
        "advice:\nStart with turn.",
        "`maxChars` left out notes of 2.0.0, 2.1.0",
    ];
    assert_has_all(world.model.last_result(), &parts);
    let question = world.model.requests()[1].body.to_string();
    assert!(
        question.contains("3 releases") && !question.contains("Breaking"),
        "{question}"
    );
    input["use_llm"] = json!(false);
    assert_lacks(world.tool("migration_plan", input).ok(), "advice");
}

#[test]
fn an_edit_that_raises_a_version_suggests_a_plan_and_others_do_not() {
    let world = project(PLUGIN, json!({}), &[]);
    for (file, text) in [
        (
            "package.json",
            r#"{ "description": "old", "dependencies": { "npm-a": "^1.9.0" } }"#,
        ),
        (
            "Cargo.toml",
            "# old\n[workspace.dependencies]\nb = { version = \"1.9.0\", package = \"crate-a\" }\n",
        ),
        (
            "pyproject.toml",
            "[project]\ndescription = \"old\"\ndependencies = [\"Py_A[x]>=1.9.0,<9\"]\n",
        ),
        (
            "api/requirements-dev.txt",
            "# old\r\npip-a==1.9.0 ; python_version > '3'\r\n",
        ),
        ("go.mod", "module old\nrequire (\n\tgo-a v1.9.0\n)\n"),
    ] {
        assert_eq!(note_after(&world, file, text), "");
        assert_eq!(note_after(&world, file, &text.replace("old", "new")), "");
        assert_eq!(
            note_after(&world, file, &text.replace("1.9.0", "1.9.1")),
            ""
        );

        let said = note_after(&world, file, &text.replace("1.9.0", "2.1.0"));

        assert_has(said.replace('v', ""), "-a 1.9.1 → 2.1.0. `migration_plan`");
    }
}

#[test]
fn an_install_that_upgrades_suggests_a_plan() {
    let Some(shop) = shop_with("npm", "1.9.0", ("a.js", "")) else {
        return;
    };
    shop.publish(release("sprocket", "2.1.0"));

    assert_has(
        note(shop.add("sprocket", "2.1.0")),
        "Upgraded: sprocket 1.9.0 → 2.1.0.",
    );
    assert_eq!(shop.world.health_of(PLUGIN)["counters"]["suggested"], 1);
}
