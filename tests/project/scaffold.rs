use super::*;

/// The result passes its tests and the other checks.
fn is_sound(template: &str, programs: &[&str], checks: &[&str]) -> Option<World> {
    let world = project(programs, &[])?;
    let input = json!({ "template": template, "name": "rate-limit", "vars": { "description": "Slows \"things\"." } });
    assert_has(passes(&world, "scaffold", input), "rate-limit/README.md");
    assert_has(world.read("rate-limit/README.md"), "Slows \"things\".");

    assert_has(passes(&world, "test", json!({})), "passed");
    for check in checks {
        assert_has(passes(&world, check, json!({})), "no problems");
    }
    assert_has(
        passes(&world, "document", json!({ "target": "function" })),
        "Undocumented: 0 of 1 item",
    );
    Some(world)
}

#[test]
fn the_typescript_library_builds() {
    let Some(world) = is_sound("typescript", &["tsc", "vitest", "npm"], &["typecheck"]) else {
        return;
    };
    world
        .bash("cd rate-limit && npm run build --no-update-notifier")
        .ok();
    assert!(world.has("rate-limit/dist/index.js"));
}

#[test]
fn the_javascript_library_is_tested_by_its_script() {
    let Some(world) = is_sound("javascript", &["npm"], &[]) else {
        return;
    };
    world.write(
        "rate-limit/src/index.js",
        "export const greet = () => 'Bye';\n",
    );

    assert_has_all(
        fails(&world, "test", json!({})),
        &["npm run test in rate-limit: failed", "Bye"],
    );
    assert_has(
        fails(&world, "test", json!({ "grep": "greets" })),
        "only a `test` script",
    );
}

#[test]
fn the_other_libraries_pass_every_check() {
    for (template, programs) in [
        ("python", &["pytest", "ruff", "mypy"][..]),
        ("rust", &["cargo", "cargo-clippy", "rustfmt"]),
        ("go", &["go"]),
    ] {
        let Some(world) = is_sound(template, programs, &["lint", "typecheck"]) else {
            continue;
        };
        assert_has(
            passes(&world, "format", json!({ "check": true })),
            "every file is formatted",
        );
    }
}

fn with_template() -> World {
    let files = [
        (
            ".wrongstack/templates/part/{{pascal}}.tsx",
            "// {{author}}: {{camel}} \\{{kept}} {{ spaced }}\n",
        ),
        (".wrongstack/templates/part/{{folder}}/{{snake}}.css", ""),
        ("src/.keep", ""),
    ];
    project(&[], &files).unwrap()
}

fn part(folder: &str) -> Value {
    json!({ "template": "part", "name": "user-card", "cwd": "src", "vars": { "author": "Ada", "folder": folder } })
}

#[test]
fn a_projects_own_template_is_filled_in() {
    let world = with_template();
    let mut preview = part("styles");
    preview["dry_run"] = json!(true);

    assert_has(
        passes(&world, "scaffold", preview),
        "Would create 2 files:\nsrc/styles/user_card.css (0 bytes)",
    );
    assert!(!world.has("src/styles"));

    passes(&world, "scaffold", part("styles"));
    assert_eq!(
        world.read("src/UserCard.tsx"),
        "// Ada: userCard {{kept}} {{ spaced }}\n"
    );
}

#[test]
fn nothing_is_written_if_anything_is_wrong() {
    let world = with_template();
    world.write("src/UserCard.tsx", "mine");
    std::os::unix::fs::symlink(&world.home, world.path("src/out")).unwrap();

    for (input, cause) in [
        (part("styles"), "`src/UserCard.tsx` already exists"),
        (part("../styles"), "would lie outside `src`"),
        (part("out"), "would lie outside `src`"),
        (
            json!({ "template": "part", "name": "a" }),
            "needs `author`, `folder`",
        ),
        (
            json!({ "template": "rust", "name": "a", "vars": { "author": "" } }),
            "no use for `author`",
        ),
        (
            json!({ "template": "java", "name": "a" }),
            "use part, typescript, javascript, python, rust, go",
        ),
        (
            json!({ "template": "../home/", "name": "a" }),
            "outside the project",
        ),
        (
            json!({ "template": "part", "name": "../a" }),
            "`name` must start with",
        ),
        (json!({ "template": "go", "name": "func" }), "reserved word"),
    ] {
        assert_has(fails(&world, "scaffold", input), cause);
    }
    assert!(!world.has("src/styles") && !world.has("styles") && !world.has("a"));
    assert_eq!(world.read("src/UserCard.tsx"), "mine");
}
