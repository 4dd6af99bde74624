use super::*;

/// Each suite has a test that fails its second and fourth run, one that always fails, and one that
/// passes, which has the same name as the failing one in another file.
#[track_caller]
fn sorts(world: &World, input: Value, flaky: &str, broken: &str) {
    let said = world.tool("flake_detect", input).ok();
    assert_has(
        &said,
        "1 flaky, 1 always failing and 1 always passing in 5 runs",
    );
    assert_has(&said, &format!("Flaky:\n  {flaky} failed 2 of 5 (40%)"));
    assert_has(
        &said,
        &format!("Always failing:\n  {broken} failed 5 of 5 (100%)"),
    );
}

#[track_caller]
fn finds_nothing_to_run(world: &World, cause: &str) {
    let said = world
        .tool("flake_detect", json!({}))
        .fails(1, "No test ran in 2 runs")
        .stderr;
    assert_has(&said, cause);
    assert_lacks(said, "Flaky");
}

fn detector(programs: &[&str], files: &[(&str, &str)]) -> Option<World> {
    with_programs(programs, "test-flake-detector", json!({}), files)
}

const JAVASCRIPT: &str = "const fs = require('fs');\nit('wobbles', () => {\n  fs.appendFileSync('runs', '.');\n  \
    if (fs.statSync('runs').size % 2 == 0) throw Error('even');\n});\nit('same', () => { throw Error('never') });\n";

fn javascript(runner: &str) -> Option<World> {
    let manifest =
        json!({ "devDependencies": { runner: "*" }, "scripts": { "test": runner } }).to_string();
    let files = [
        ("package.json", &*manifest),
        ("a.test.js", JAVASCRIPT),
        ("b.test.js", "it('same', () => {});"),
    ];
    detector(&[runner, "npm"], &files)
}

#[test]
fn vitest_runs_without_its_retries() {
    let Some(world) = javascript("vitest") else {
        return;
    };
    world.write(
        "vitest.config.mjs",
        "export default { test: { globals: true, retry: 3 } };",
    );
    sorts(&world, json!({}), "a.test.js > wobbles", "a.test.js > same");
    assert_eq!(world.read("runs").len(), 5);

    world.write(
        "a.test.js",
        JAVASCRIPT.replace("'wobbles',", "'wobbles', { retry: 1 },"),
    );
    let input = json!({ "command": "npx vitest run", "testPattern": "a.test.js::wobb", "runs": 2 });
    assert_has_all(
        world.tool("flake_detect", input).ok(),
        &["1 flaky, 0 always failing and 0", "only on a retry"],
    );
}

#[test]
fn jest_is_found_behind_a_script() {
    let Some(world) = javascript("jest") else {
        return;
    };
    sorts(
        &world,
        json!({ "command": "npm test" }),
        "a.test.js > wobbles",
        "a.test.js > same",
    );

    ["a.test.js", "b.test.js"]
        .iter()
        .for_each(|it| world.write(it, "require('./absent');"));
    finds_nothing_to_run(&world, "loading a.test.js failed 2 of 2");
}

#[test]
fn mocha_runs_without_its_retries() {
    let Some(world) = javascript("mocha") else {
        return;
    };
    world.write(".mocharc.json", r#"{ "spec": "*.test.js", "retries": 3 }"#);
    sorts(&world, json!({}), "a.test.js > wobbles", "a.test.js > same");
}

#[test]
fn pytest_is_read_by_itself_and_through_junit() {
    let tests = "import os, pytest\n\n@pytest.mark.parametrize('x', ['a - b'])\ndef test_wobbles(x):\n    \
        with open('runs', 'a') as runs: runs.write('.')\n    assert os.path.getsize('runs') % 2\n\ndef test_same(): assert 0\n";
    let files = [
        (
            "pyproject.toml",
            "[tool.pytest.ini_options]\naddopts = '-x'\n",
        ),
        ("test_a.py", tests),
        ("test_b.py", "def test_same(): pass\n"),
        ("check", "exec pytest --maxfail=0 \"$@\"\n"),
    ];
    let Some(world) = detector(&["pytest"], &files) else {
        return;
    };
    sorts(
        &world,
        json!({}),
        "test_a.py::test_wobbles[a - b]",
        "test_a.py::test_same",
    );

    world.write("runs", "");
    let input = json!({ "command": "sh check --junitxml=out.xml" });
    sorts(
        &world,
        input,
        "pytest > test_a > test_wobbles[a - b]",
        "pytest > test_a > test_same",
    );

    let one = json!({ "testPattern": "test_b.py::test_same", "runs": 2 });
    assert_has(
        world.tool("flake_detect", one).ok(),
        "0 flaky, 0 always failing and 1 always passing",
    );
    world
        .tool("flake_detect", json!({ "testPattern": "absent" }))
        .fails(1, "ran no tests");
    world.write("test_b.py", "import absent\n");
    finds_nothing_to_run(&world, "No module named 'absent'");
    // The report of the earlier runs is still there.
    let stale = json!({ "command": "sh -c false out.xml", "runs": 2 });
    assert_has_all(
        world.tool("flake_detect", stale).ok(),
        &["the command failed 2 of 2", "Only its exit status"],
    );
}

#[test]
fn cargo_tests_are_told_apart_by_their_program() {
    let tests = "#[test]\nfn wobbles() {\n    let runs = std::fs::read_to_string(\"runs\").unwrap_or_default() + \".\";\n    \
        std::fs::write(\"runs\", &runs).unwrap();\n    assert!(runs.len() % 2 == 1);\n}\n#[test]\nfn same() { panic!() }\n";
    let files = [
        ("Cargo.toml", CARGO_TOML),
        ("src/main.rs", tests),
        ("tests/b.rs", "#[test]\nfn same() {}\n"),
    ];
    let Some(world) = detector(&["cargo"], &files) else {
        return;
    };
    world.write("src/main.rs", format!("{tests}fn main() {{}}\n"));
    let input = json!({ "command": "cargo test -q -- --test-threads 1" });
    sorts(
        &world,
        input,
        "demo src/main.rs > wobbles",
        "demo src/main.rs > same",
    );

    world.write("src/main.rs", "const A: u8 = \"\";\nfn main() {}\n");
    finds_nothing_to_run(&world, "the build failed 2 of 2 (100%): error[E0308]");
}

#[test]
fn go_tests_run_without_the_cache() {
    let tests = "package demo\nimport (\"os\"; \"testing\")\nfunc TestWobbles(t *testing.T) {\n  runs, _ := os.ReadFile(\"runs\")\n  \
        os.WriteFile(\"runs\", append(runs, '.'), 0o600)\n  if len(runs)%2 == 1 { t.Fatal(\"even\") }\n}\nfunc TestSame(t *testing.T) { t.Fail() }\n";
    let other = "package b\nimport \"testing\"\nfunc TestSame(t *testing.T) {}\n";
    let Some(world) = detector(
        &["go"],
        &[
            ("go.mod", GO_MOD),
            ("a_test.go", tests),
            ("b/b_test.go", other),
        ],
    ) else {
        return;
    };
    sorts(&world, json!({}), "demo > TestWobbles", "demo > TestSame");

    let said = world
        .tool(
            "flake_detect",
            json!({ "command": "go test ./b", "runs": 2 }),
        )
        .ok();
    assert_has(
        said,
        "0 always failing and 1 always passing in 2 runs of `go test ./b -json -count=1`",
    );
    ["a.go", "b/b.go"]
        .iter()
        .for_each(|it| world.write(it, "package"));
    finds_nothing_to_run(&world, "expected");
}

#[test]
fn junit_that_a_command_prints_is_read() {
    let header = "const { it } = require('node:test');\n";
    let tests =
        format!("{header}{JAVASCRIPT}it('fine', () => {{}});\nit.skip('later', () => {{}});\n");
    let Some(world) = detector(&["node"], &[("a.test.js", &tests)]) else {
        return;
    };
    let said = world
        .tool(
            "flake_detect",
            json!({ "command": "node --test --test-reporter=junit" }),
        )
        .ok();
    assert_has_all(
        said,
        &[
            "1 flaky, 1 always failing and 1 always passing",
            "wobbles failed 2 of 5 (40%): even",
        ],
    );
}

#[test]
fn options_bound_the_runs() {
    let options = json!({ "defaultCommand": "sh check", "maxRuns": 3 });
    let world = project(
        "test-flake-detector",
        options,
        &[("check", "printf . >> runs")],
    );
    assert_has(
        world.tool("flake_detect", json!({ "runs": 50 })).ok(),
        "`maxRuns` allows 3 runs, not 50",
    );
    assert_eq!(world.read("runs"), "...");
    assert_eq!(
        world.tool("flake_status", json!({})).json()["counters"]["runs"],
        3
    );
    world
        .tool("flake_detect", json!({ "runs": 1 }))
        .fails(1, "2 or more");
    world
        .tool("flake_detect", json!({ "command": "cd x && make" }))
        .fails(1, "no shell reads it");
    world
        .tool("flake_detect", json!({ "command": "npx absent-runner" }))
        .fails(1, "found no `absent-runner`");

    world.configure(json!({ "plugins": { "test-flake-detector": { "timeoutMs": 50 } } }));
    world
        .tool("flake_detect", json!({ "command": "sleep 60" }))
        .fails(1, "did not finish within 50 ms");
    world
        .tool("flake_detect", json!({}))
        .fails(1, "no manifest says which test runner");
}

#[test]
fn it_asks_first_and_can_be_cancelled() {
    let world = project(
        "test-flake-detector",
        json!({}),
        &[("check", &format!("printf . >> runs; {WAIT_FOR_GO}"))],
    );
    let input = json!({ "command": "sh check" });
    world
        .model
        .calls("flake_detect", input.clone())
        .says("I may not.");
    world.run(&[], "Is it flaky?");
    assert!(!world.has("runs"));

    let client = world.spawn(&[
        "tool",
        "call",
        "flake_detect",
        "--input",
        &input.to_string(),
    ]);
    let command = world.pid_in("pid");
    client.signal(Signal::INT);
    client.finish().fails(130, "interrupted");
    assert!(!is_alive(command));
    assert_eq!(world.read("runs"), ".");
}
