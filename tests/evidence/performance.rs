use super::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/evidence/benchmarks");

fn world() -> World {
    let world = project("performance-regression-gate", json!({}), &[]);
    Running::start(&mut world.program("cp", &["-R", &format!("{FIXTURES}/."), "."]))
        .finish()
        .ok();
    world
}

fn compare(world: &World, results: &str, baseline: &str) -> Ran {
    world.tool(
        "perf_regression_status",
        json!({ "resultsPath": results, "baselinePath": baseline }),
    )
}

/// Vitest's own report, with other figures for its two benchmarks. Times are in microseconds.
fn pair(world: &World, old: (f64, f64), new: (f64, f64), input: Value) -> String {
    let mut report: Value = serde_json::from_str(&world.read("vitest-before.json")).unwrap();
    for (at, (name, (mean, spread))) in [("sort (old)", old), ("sort (new)", new)]
        .into_iter()
        .enumerate()
    {
        let benchmark = &mut report["files"][0]["groups"][0]["benchmarks"][at];
        benchmark["name"] = name.into();
        let times = [
            ("mean", mean),
            ("sd", spread),
            ("min", mean - 2.0 * spread),
            ("p75", mean + spread),
        ];
        times
            .into_iter()
            .for_each(|(key, time)| benchmark[key] = json!(time / 1000.0));
        benchmark["hz"] = json!(1e6 / mean);
    }
    world.write("bench-results.json", report.to_string());
    world.tool("perf_regression_status", input).ok()
}

#[test]
fn each_tools_results_are_read() {
    let world = world();
    for (results, baseline, slower, faster) in [
        (
            "criterion",
            "criterion/main",
            "wait/slower: 10",
            "wait/faster: 2.00",
        ),
        (
            "go-after.txt",
            "go-before.txt",
            "demo.BenchmarkSlower: 102±3 µs → 203±3 µs (+98.6%)",
            "demo.BenchmarkFaster",
        ),
        (
            "pytest-after.json",
            "pytest-before.json",
            "test_wait.py::test_slower: 101±1 µs → 204±",
            "test_wait.py::test_faster: 2.01",
        ),
        (
            "vitest-after.json",
            "vitest-before.json",
            "wait.bench.js > wait > slower: 101±0 µs → 202±1 µs",
            "wait.bench.js > wait > faster",
        ),
    ] {
        let sections = [
            &*format!("Regressions:\n  {slower}"),
            &format!("Faster:\n  {faster}"),
        ];
        assert_has_all(compare(&world, results, baseline).ok(), &sections);
    }
    assert_has(
        compare(&world, "go-after.jsonl", "go-before.txt").ok(),
        "1 of 1 benchmark slower",
    );
    let one = |run| format!("criterion/wait/slower/{run}/estimates.json");
    assert_has(
        compare(&world, &one("new"), &one("main")).ok(),
        "1 of 1 benchmark slower",
    );
    assert_has(
        compare(&world, "go-after.txt", "go-before.txt").ok(),
        "Only in the baseline:\n  demo.BenchmarkSide/gone\nOnly in the results:\n  demo.BenchmarkSide/added",
    );
}

#[test]
fn a_change_must_pass_both_the_threshold_and_the_spread() {
    let world = world();
    let slower = pair(&world, (100.0, 2.0), (130.0, 2.0), json!({}));
    assert_has(
        slower,
        "Regressions:\n  wait.bench.js > wait > sort: 100±2 µs → 130±2 µs (+30.0%)",
    );

    let noisy = pair(&world, (100.0, 30.0), (112.0, 30.0), json!({}));
    assert_has_all(noisy, &["0 of 1 benchmark slower", "within the noise"]);
    assert_has_all(
        pair(&world, (130.0, 2.0), (100.0, 2.0), json!({})),
        &["0 of 1", "Faster:"],
    );
    assert_has(
        pair(&world, (100.0, 1.0), (110.0, 1.0), json!({})),
        "0 of 1",
    );
    assert_has(
        pair(
            &world,
            (100.0, 2.0),
            (130.0, 2.0),
            json!({ "thresholdPercent": 50 }),
        ),
        "0 of 1",
    );
    world.configure(
        json!({ "plugins": { "performance-regression-gate": { "thresholdPercent": 2 } } }),
    );
    assert_has(
        pair(&world, (100.0, 1.0), (105.0, 1.0), json!({})),
        "1 of 1 benchmark slower by more than 2%",
    );
}

#[test]
fn rates_other_machines_and_single_samples_are_understood() {
    let world = world();
    let (before, after) = (world.read("go-before.txt"), world.read("go-after.txt"));
    world.write(
        "windows.txt",
        format!(
            "\u{feff}{}",
            before.replace("-2 ", "-16 ").replace('\n', "\r\n")
        ),
    );
    assert_eq!(
        compare(&world, "go-after.txt", "windows.txt").ok(),
        compare(&world, "go-after.txt", "go-before.txt").ok()
    );

    world.write("rate-before.txt", before.replace("ns/op", "ops/s"));
    world.write("rate-after.txt", after.replace("ns/op", "ops/s"));
    assert_has(
        compare(&world, "rate-after.txt", "rate-before.txt").ok(),
        "Faster:\n  demo.BenchmarkSlower",
    );

    world.write("once.txt", Vec::from_iter(after.lines().take(2)).join("\n"));
    assert_has_all(
        compare(&world, "once.txt", "go-before.txt").ok(),
        &["0 of 1", "1 unclear", "-count=10"],
    );
}

#[test]
fn results_that_cannot_be_compared_are_an_error() {
    let world = world();
    let go = world.read("go-after.txt");
    for (content, problem) in [
        ("", "it is empty"),
        (&world.read("vitest-after.json")[..300], "it is cut off"),
        (&go[..go.find("501454").unwrap() + 3], "it is cut off"),
        ("FAIL\tdemo [build failed]\n", "its benchmarks failed"),
        (r#"{ "name": "demo" }"#, "it holds no results"),
        (&r#"{"a":"#.repeat(100_000), "its JSON is wrong"),
        (&world.read("pytest-after.json"), "no benchmark in common"),
    ] {
        world.write("bad", content);
        compare(&world, "bad", "go-before.txt").fails(1, problem);
    }
    compare(&world, "absent.json", "go-before.txt").fails(1, "run the benchmarks");
    compare(&world, "go-after.txt", "").fails(
        1,
        "give the results from before the change as `baselinePath`",
    );
    std::fs::File::create(world.path("huge"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    compare(&world, "huge", "go-before.txt").fails(1, "larger than 64 MiB");
}
