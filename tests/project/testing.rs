use super::*;

const ADD: &str = "exports.add = (a, b) => a - b;\nexports.unused = () => {\n  return 1;\n};\n";

/// The tests are `adds`, which fails with `failure`, `loads` and a skipped one, and in `other` one
/// that passes.
#[track_caller]
fn reports(world: &World, runner: &str, other: &str, failure: &[&str]) {
    let said = fails(world, "test", json!({}));
    assert_has(
        &said,
        &format!("{runner}: 1 failed, 2 passed, 1 skipped\nFAILED "),
    );
    assert_has_all(&said, failure);
    assert_lacks(said, "\nok ");

    let said = passes(
        world,
        "test",
        json!({ "grep": "oads|absent", "verbose": true }),
    );
    assert_has_all(said, &[": 1 passed", "\nok ", "oads"]);
    assert_eq!(
        passes(world, "test", json!({ "files": other })),
        format!("{runner}: 1 passed")
    );
}

fn javascript(runner: &str) -> Option<World> {
    let manifest = json!({ "devDependencies": { runner: "*" } }).to_string();
    let tests = "const { add } = require('../add');\nit('adds', () => {\n  console.log('{\"numbers\": 1}');\n  \
                 require('assert').equal(add(2, 1), 3, 'not three');\n});\nit('loads', () => {});\nit.skip('later', () => {});\n";
    let files = [
        ("package.json", &*manifest),
        ("add.js", ADD),
        ("test/data.test.js", tests),
        ("test/a.test.js", "it('other', () => {});"),
    ];
    project(&[runner], &files)
}

#[test]
fn vitest_is_read() {
    let Some(world) = javascript("vitest") else {
        return;
    };
    world.write(
        "vitest.config.mjs",
        "export default { test: { globals: true } };",
    );
    reports(
        &world,
        "vitest",
        "test/a.test.js",
        &["FAILED adds\n", "not three", "at test/data.test.js:4:"],
    );

    world.write(
        "vitest.config.mjs",
        "export default { test: { globals: true, outputFile: 'report.json' } };",
    );
    // The provider of coverage is looked for in the project.
    let path = std::env::var_os("PATH").unwrap();
    let programs = std::env::split_paths(&path)
        .find(|it| it.join("vitest").exists())
        .unwrap();
    std::fs::create_dir_all(world.path("node_modules")).unwrap();
    std::os::unix::fs::symlink(
        programs.with_file_name("@vitest"),
        world.path("node_modules/@vitest"),
    )
    .unwrap();
    let said = fails(&world, "test", json!({ "coverage": true }));
    assert_has_all(
        said,
        &["1 failed, 2 passed", "% of statements covered", "% add.js"],
    );
}

#[test]
fn an_error_outside_any_test_is_a_failure_with_its_message() {
    let Some(world) = javascript("vitest") else {
        return;
    };
    let late = "it('ends', () => new Promise((end) => setTimeout(() => { setTimeout(end); throw Error('too late') })))";
    world.write(
        "vitest.config.mjs",
        "export default { test: { globals: true } };",
    );
    world.write("test/late.test.js", late);

    assert_has_all(
        fails(
            &world,
            "test",
            json!({ "files": "test/*.js, !data.*, !a.*" }),
        ),
        &["1 failed, 1 passed", "too late"],
    );
}

#[test]
fn jest_is_read() {
    let Some(world) = javascript("jest") else {
        return;
    };
    reports(
        &world,
        "jest",
        "test/a.test.js",
        &["FAILED adds\n", "not three", "test/data.test.js:4:"],
    );
    assert_has_all(
        fails(&world, "test", json!({ "coverage": true })),
        &["75.0% of statements covered", "75.0% add.js"],
    );
}

#[test]
fn mocha_is_read() {
    let Some(world) = javascript("mocha") else {
        return;
    };
    reports(
        &world,
        "mocha",
        "test/a.test.js",
        &["FAILED adds\n", "not three", "test/data.test.js:4:"],
    );
    assert_has(
        fails(&world, "test", json!({ "coverage": true })),
        "mocha cannot measure `coverage`",
    );
    assert_has(
        fails(&world, "test", json!({ "grep": "absent" })),
        "not tested: `mocha` ran no tests",
    );
}

#[test]
fn pytest_is_read() {
    let tests = "import pytest\nfrom add import add\n\nclass TestAdd:\n    def test_adds(self):\n        assert add(2, 1) == 3\n\n\
                 def test_loads(): pass\n\n@pytest.mark.skip\ndef test_later(): pass\n";
    let files = [
        ("add.py", "def add(a, b):\n    return a - b\n"),
        ("test_add.py", tests),
        ("test_b.py", "def test_b(): pass\n"),
    ];
    let Some(world) = project(&["pytest"], &files) else {
        return;
    };

    reports(
        &world,
        "pytest",
        "test_b.py",
        &[
            "FAILED test_add.py::TestAdd::test_adds\n  test_add.py:6: in test_adds",
            "assert 1 == 3",
        ],
    );
    assert_has_all(
        fails(&world, "test", json!({ "coverage": true })),
        &["% of statements covered", "100.0% add.py"],
    );
    assert_has(
        fails(&world, "test", json!({ "grep": "^test" })),
        "pytest takes no regex",
    );
    assert_has(
        fails(&world, "test", json!({ "grep": "absent" })),
        "`pytest` ran no tests",
    );

    world.write("add.py", "import absent\n");
    assert_has_all(
        fails(&world, "test", json!({})),
        &["FAILED test_add.py\n", "No module named 'absent'"],
    );
}

#[test]
fn cargo_test_is_read() {
    let tests = "#[test]\nfn adds() { assert_eq!(2 - 1, 3) }\n#[test]\nfn loads() {}\n#[test]\n#[ignore]\nfn later() {}\n";
    let files = [
        ("Cargo.toml", CARGO_TOML),
        ("src/lib.rs", tests),
        ("tests/b.rs", "#[test]\nfn other() {}\n"),
    ];
    let Some(world) = project(&["cargo"], &files) else {
        return;
    };

    reports(
        &world,
        "cargo test",
        "tests/b.rs",
        &["FAILED adds\n", "src/lib.rs:2:13", "left: 1"],
    );
    assert_has(
        fails(&world, "test", json!({ "coverage": true })),
        "cargo test cannot measure `coverage`",
    );

    world.write("src/lib.rs", "pub const A: u8 = \"\";\n");
    assert_has_all(
        fails(&world, "test", json!({})),
        &["FAILED the build\n  error[E0308]", "src/lib.rs:1:19"],
    );
}

#[test]
fn go_test_is_read() {
    let tests = "package demo\nimport \"testing\"\nfunc TestAdds(t *testing.T) { t.Run(\"two\", func(t *testing.T) { t.Error(\"got\", Add(2, 1)) }) }\n\
                 func TestLoads(t *testing.T) {}\nfunc TestLater(t *testing.T) { t.Skip() }\n";
    let files = [
        ("go.mod", GO_MOD),
        (
            "add.go",
            "package demo\nfunc Add(a, b int) int { return a - b }\nfunc Unused() int { return 1 }\n",
        ),
        ("add_test.go", tests),
        (
            "b/b_test.go",
            "package b\nimport \"testing\"\nfunc TestB(t *testing.T) {}\n",
        ),
    ];
    let Some(world) = project(&["go"], &files) else {
        return;
    };

    reports(
        &world,
        "go test",
        "b/b_test.go",
        &["FAILED TestAdds/two\n  add_test.go:3: got 1"],
    );
    assert_has(
        fails(&world, "test", json!({ "coverage": true })),
        "50.0% demo",
    );

    world.write("b/b.go", "package b\nvar X int = \"\"\n");
    assert_has_all(
        fails(&world, "test", json!({})),
        &[
            "2 failed",
            "FAILED the package demo/b\n",
            "b/b.go:2:13: cannot use",
        ],
    );
}

#[test]
fn a_run_that_hangs_is_stopped_at_its_timeout() {
    let world = project(&[], &[("a.py", "")]).unwrap();
    stand_in(&world, ".venv/bin/pytest", "sleep 60");

    let said = fails(&world, "test", json!({ "timeout": 200 }));

    assert_has_all(
        said,
        &[
            "pytest: not tested: `pytest` did not finish within 200 ms",
            "`timeout` allows longer",
        ],
    );
}
