use super::*;

const GATE: &str = "test-coverage-gate";
const PYTEST: &str = "PYTHONDONTWRITEBYTECODE=1 pytest -q --cov=shop --cov-report=";
const TESTS: &str =
    "from shop import cart, tax\n\ndef test_all():\n    assert cart.total() and tax.rate()\n";

/// Of its twelve statements, one is not tested.
fn cart() -> String {
    format!(
        "def total():\n{}    return x\n\ndef unused():\n    return 0\n",
        "    x = 1\n".repeat(8)
    )
}

/// With five more, of which four are not tested.
fn longer_cart() -> String {
    cart() + "\ndef discount():\n    a = 1\n    b = 2\n    c = 3\n    return a + b + c\n"
}

fn shop(options: Value) -> Option<World> {
    let files = [
        ("shop/cart.py", &*cart()),
        ("shop/tax.py", "def rate():\n    return 1\n"),
        ("shop/__init__.py", ""),
        ("test_shop.py", TESTS),
    ];
    with_programs(&["pytest"], GATE, options, &files)
}

fn measure(world: &World, report: &str) -> Ran {
    world.bash(&format!("{PYTEST}{report}"))
}

#[test]
fn a_fresh_report_shows_the_drop_and_a_stale_one_claims_none() {
    for (report, name) in [("lcov:lcov.info", "lcov.info"), ("xml", "coverage.xml")] {
        let Some(world) = shop(json!({})) else { return };
        assert_lacks(measure(&world, report).ok(), GATE);

        let stale = note_after(&world, "shop/cart.py", &longer_cart());
        assert_has(&stale, &format!("`{name}` is stale"));
        assert_lacks(stale, "fell");
        assert_eq!(
            note_after(&world, "shop/tax.py", "def rate():\n    return 2\n"),
            ""
        );
        assert_eq!(
            world.tool("coverage_gate_status", json!({})).json()["report"]["isStale"],
            true
        );
        world.kill_daemon();

        let drop = [
            "shop/cart.py:16: coverage fell from 91.7% to 70.6% [coverage-drop]",
            "Overall coverage fell from 92.9% to 73.7%, below `threshold` (80%)",
            "changed lines with no hits: 16-19 [coverage-untested]",
        ];
        assert_has_all(measure(&world, report).ok(), &drop);
        assert_lacks(world.bash("touch other").ok(), GATE);

        rewrite(
            &world,
            "test_shop.py",
            &format!("{TESTS}    assert cart.discount()\n"),
        )
        .ok();
        assert_lacks(measure(&world, report).ok(), GATE);
        let status = world.tool("coverage_gate_status", json!({})).json();
        assert_eq!(
            (&status["baseline"]["percent"], &status["pendingEdits"]),
            (&json!(94.7), &json!([]))
        );
    }
}

#[test]
fn block_mode_makes_an_error_of_the_run_until_the_next_turn() {
    let Some(world) = shop(json!({ "mode": "block", "coveragePath": "out/cov.xml" })) else {
        return;
    };
    let run = format!("{PYTEST}xml:out/cov.xml");
    world
        .model
        .runs(&run)
        .calls("read", json!({ "path": "shop/cart.py" }));
    world
        .model
        .calls(
            "write",
            json!({ "path": "shop/cart.py", "content": longer_cart() }),
        )
        .runs(&run)
        .says("Done.");
    let session = world.detach(&["--yolo"], "Add discounts.");
    world.model.wait_for_requests(5);
    assert_has_all(
        world.model.last_result(),
        &["70.6%", "The change has already been made", "1 passed"],
    );

    eventually("the turn has ended", || {
        (world.sessions()[0]["status"] != "running").then_some(())
    });
    world.model.runs(&run).says("Done.");
    world
        .run(
            &["--yolo", "--resume", &session],
            "That is fine. Test again.",
        )
        .ok();
    assert_lacks(world.model.last_result(), "70.6%");
}

#[test]
fn what_leaves_no_more_code_untested_is_no_drop() {
    let Some(world) = shop(json!({ "mode": "block", "threshold": 99 })) else {
        return;
    };
    measure(&world, "lcov").ok();
    rewrite(
        &world,
        "shop/cart.py",
        &cart().replacen("    x = 1\n", "", 6),
    )
    .ok();
    assert_lacks(measure(&world, "lcov").ok(), GATE);

    rewrite(&world, "shop/cart.py", &format!("# The cart.\n{}", cart())).ok();
    world.write(
        "test_part.py",
        "from shop import cart, tax\n\ndef test_nothing(): pass\n",
    );
    assert_has(
        measure(&world, "lcov test_part.py").ok(),
        "If only some tests ran, run all.",
    );
    assert_lacks(measure(&world, "lcov").ok(), GATE);
    assert_eq!(note_after(&world, "README.md", "Hello"), "");
}

#[test]
fn options_set_the_limits_and_the_files() {
    let Some(world) =
        shop(json!({ "deltaThreshold": 30, "threshold": 50, "runOnChange": [".py"] }))
    else {
        return;
    };
    assert_eq!(note_after(&world, "a.ts", "export {};"), "");
    measure(&world, "xml").ok();
    world
        .bash(&format!("cat > shop/cart.py <<'END'\n{}END", longer_cart()))
        .ok();
    let said = measure(&world, "xml").ok();
    assert_has(&said, "no hits: 16-19");
    assert_lacks(said, "fell");
}

#[test]
fn a_report_that_cannot_be_used_is_not_a_pass() {
    let Some(world) = shop(json!({})) else { return };
    assert_has(
        note_after(&world, "shop/cart.py", &longer_cart()),
        "there is no report at",
    );
    measure(&world, "lcov:whole.lcov --cov-report=xml:whole.xml").ok();
    let (lcov, xml) = (world.read("whole.lcov"), world.read("whole.xml"));
    let put = |content: &str| {
        world.write("next", content);
        world.bash("cp next lcov.info").ok()
    };
    for (content, problem) in [
        ("", "it is empty"),
        (&lcov[..lcov.len() - 20], "it is cut off"),
        (&xml[..xml.len() / 2], "cut off"),
        (&"<a>".repeat(200_000), "cut off"),
        ("{ \"files\": 3 }", "it is not lcov"),
        (&lcov.replace("shop/", "other/"), "none of its files"),
    ] {
        assert_has_all(put(content), &["Skipped: cannot use `lcov.info`", problem]);
    }
    assert_eq!(world.health_of(GATE)["ok"], false);

    let from_windows = format!(
        "\u{feff}{}",
        lcov.replace("shop/", "D:\\ci\\shop\\")
            .replace('\n', "\r\n")
    );
    assert_has_all(
        put(&from_windows),
        &["is 73.7%, below `threshold`", "no hits: 16-19"],
    );
    assert_eq!(world.health_of(GATE)["ok"], true);
}

#[test]
fn istanbuls_reports_are_read_in_a_package() {
    for (reporter, has_lines) in [("json-summary", false), ("json", true), ("cobertura", true)] {
        let manifest = json!({ "jest": { "coverageReporters": [reporter] } }).to_string();
        let add = "exports.add = (a, b) => {\n  return a + b;\n};\n";
        let test = "it('adds', () => require('./add').add(1, 2) && undefined);";
        let files = [
            ("web/package.json", &*manifest),
            ("web/add.js", add),
            ("web/add.test.js", test),
        ];
        let Some(world) = with_programs(&["jest"], GATE, json!({}), &files) else {
            return;
        };
        world.bash("cd web && jest --coverage").ok();
        rewrite(
            &world,
            "web/add.js",
            &format!("{add}exports.less = (a, b) => {{\n  return a - b;\n}};\n"),
        )
        .ok();

        let said = world.bash("cd web && jest --coverage").ok();
        assert_has_all(&said, &["web/add.js:", "coverage fell from 100% to 75%"]);
        assert_eq!(
            said.contains("changed lines with no hits: 5"),
            has_lines,
            "{said}"
        );
    }
}

#[test]
fn a_go_profile_is_read() {
    let add = "package sum\n\nfunc Add(a, b int) int {\n\treturn a + b\n}\n";
    let test = "package sum\nimport \"testing\"\nfunc TestAdd(t *testing.T) { Add(1, 2) }\n";
    let files = [
        ("go.mod", GO_MOD),
        ("sum/add.go", add),
        ("sum/add_test.go", test),
    ];
    let Some(world) = with_programs(&["go"], GATE, json!({}), &files) else {
        return;
    };
    world.bash("go test -coverprofile=cover.out ./...").ok();
    rewrite(
        &world,
        "sum/add.go",
        &format!("{add}\nfunc Less(a, b int) int {{\n\treturn a - b\n}}\n"),
    )
    .ok();

    let said = world.bash("go test -coverprofile=cover.out ./...").ok();
    assert_has_all(
        said,
        &[
            "sum/add.go:7: coverage fell from 100% to 50%",
            "no hits: 7-9",
        ],
    );
}
