use super::*;

fn gate(options: Value) -> Value {
    json!({ "test-runner-gate": options })
}

/// Saves a `source` whose `OP` is wrong, then right, then no code at all.
#[track_caller]
fn fails_then_passes(world: &World, path: &str, source: &str, failure: [&str; 2]) {
    let said = save(world, path, &source.replace("OP", "-"));
    ["1 failed:", failure[0], failure[1]]
        .iter()
        .for_each(|part| assert_has(&said, part));
    assert_has(save(world, path, &source.replace("OP", "+")), ": 1 passed.");
    let said = save(world, path, &source.replace("OP", "+ ) +"));
    assert!(
        said.contains("1 failed:") || said.contains("exited with status"),
        "{said}"
    );
}

fn telling(program: &str) -> Option<World> {
    project(&[program], gate(json!({ "injectOnPass": true })))
}

#[test]
fn vitest_runs_the_files_tests() {
    let Some(world) = telling("vitest") else {
        return;
    };
    world.write(
        "vitest.config.mjs",
        "export default { test: { globals: true } };",
    );
    world.write(
        "tests/add.test.ts",
        "import { add } from '../src/add';\ntest('adds', () => expect(add(2, 1)).toBe(3));",
    );
    let source = "export const add = (a: number, b: number) => a OP b;";
    fails_then_passes(
        &world,
        "src/add.ts",
        source,
        ["adds: ", "expected 1 to be 3"],
    );
}

#[test]
fn jest_runs_the_files_tests() {
    let Some(world) = telling("jest") else { return };
    world.write("package.json", r#"{ "devDependencies": { "jest": "*" } }"#);
    world.write(
        "add.test.js",
        "test('adds', () => expect(require('./add')(2, 1)).toBe(3));",
    );
    fails_then_passes(
        &world,
        "add.js",
        "module.exports = (a, b) => a OP b;",
        ["adds: ", "Received: 1"],
    );
}

#[test]
fn mocha_runs_when_it_is_named() {
    let Some(world) = project(
        &["mocha"],
        gate(json!({ "runner": "mocha", "injectOnPass": true })),
    ) else {
        return;
    };
    world.write(
        "test/add.test.js",
        "it('adds', () => require('assert').equal(require('../add')(2, 1), 3));",
    );
    fails_then_passes(
        &world,
        "add.js",
        "module.exports = (a, b) => a OP b;",
        ["adds: ", "1 == 3"],
    );
}

#[test]
fn pytest_runs_the_files_tests() {
    let Some(world) = telling("pytest") else {
        return;
    };
    world.write(
        "test_add.py",
        "from add import add\n\ndef test_adds():\n    assert add(2, 1) == 3\n",
    );
    fails_then_passes(
        &world,
        "add.py",
        "def add(a, b):\n    return a OP b\n",
        ["test_adds: ", "assert 1 == 3"],
    );
}

#[test]
fn cargo_runs_the_modules_tests() {
    let Some(world) = telling("cargo") else {
        return;
    };
    world.write("Cargo.toml", CARGO_TOML);
    world.write(
        "src/lib.rs",
        "mod add;\n#[test]\nfn unrelated() { panic!() }\n",
    );
    fails_then_passes(
        &world,
        "src/add.rs",
        "#[test]\nfn adds() { assert_eq!(2 OP 1, 3) }",
        ["add::adds: ", "left: 1"],
    );
}

#[test]
fn go_runs_the_packages_tests() {
    let Some(world) = telling("go") else { return };
    world.write("go.mod", GO_MOD);
    world.write("add_test.go", "package demo\nimport \"testing\"\nfunc TestAdd(t *testing.T) { if Sum != 3 { t.Fatal(\"got\", Sum) } }\n");
    fails_then_passes(
        &world,
        "add.go",
        "package demo\nvar Sum = 2 OP 1\n",
        ["TestAdd: ", "got 1"],
    );
}

#[test]
fn options_decide_what_runs() {
    let options = json!({ "command": "sh", "testFilePatterns": ["checks/{dir}/{name}.js"] });
    let world = project(&[], gate(options.clone())).unwrap();
    world.write("checks/src/a.js", "echo >> runs; ! grep bad src/a.js");
    let runs = || world.read("runs").len();

    for (path, content) in [
        ("src/a.js", "1"),
        ("src/a.js", "1"),
        ("src/a.css", ""),
        ("src/untested.js", ""),
    ] {
        assert_lacks(save(&world, path, content), "test-runner-gate");
    }
    assert_eq!(runs(), 1);

    let mut options = options;
    (
        options["enableContentHashCache"],
        options["enableExtensionFilter"],
    ) = (json!(false), json!(false));
    enable(&world, gate(options));
    ["src/a.js", "src/a.js", "src/a.css"]
        .iter()
        .for_each(|path| _ = save(&world, path, "1"));
    assert_eq!(runs(), 4);
    assert_has(save(&world, "src/a.js", "bad"), "1 failed:\nsh: bad");
    assert_eq!(
        world.tool("test_gate_status", json!({})).json()["counters"]["failed"],
        1
    );
}
