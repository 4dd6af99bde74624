//! What must hold for the parser of every runner's output.

use super::TestRunner::*;
use super::*;
use crate::mutation::{DEEP, MANY, cuts, each_mutant, many, nested};

const JEST: &str = r#"{"numPendingTests":1,"numTodoTests":1,"testResults":[{"name":"/p/a.js","status":"failed",
    "assertionResults":[{"fullName":"a","status":"passed"},{"fullName":"b","status":"failed",
    "failureMessages":["é broke\n    at /p/a.js:1:2"]}]}],"coverageMap":{"/p/a.js":{"s":{"0":1,"1":0}}}}"#;
const MOCHA: &str = "{\n  \"stats\":{\"pending\":1},\"passes\":[{\"fullTitle\":\"a\",\"file\":\"/p/a.js\"}],\
    \"failures\":[{\"fullTitle\":\"b\",\"err\":{\"stack\":\"é broke\"}}]}";
const PYTEST: &str = "___ T.b[1 - 2] ___\nE   é broke\n=== coverage: platform linux ===\na.py  2  1  50%\n\
    === short test summary info ===\nPASSED a.py::a\nFAILED a.py::T::b[1 - 2] - é\n1 failed, 1 skipped, 2 xfailed in 1s\n";
const CARGO: &str = "running 3 tests\ntest a ... ok\ntest b ... FAILED\ntest c ... ignored\n\nfailures:\n\n\
    ---- b stdout ----\nthread 'b' panicked at a.rs:1:2:\né broke\n\nfailures:\n    b\n";
const GO: &str = r#"{"Action":"pass","Package":"m","Test":"a"}
    {"Action":"output","Package":"m","Test":"b","Output":"    é broke\n"}
    {"Action":"fail","Package":"m","Test":"b"}
    {"Action":"output","Package":"m","Output":"coverage: 50.0% of statements\n"}
    {"Action":"fail","Package":"m"}"#;
const JUNIT: &str = r#"<testsuites><testsuite name="s"><testcase name="a" classname="c"/><testcase name="b">
    <failure message="é broke"/></testcase><testcase name="c"><skipped/></testcase></testsuite></testsuites>"#;

fn failed_run(runner: TestRunner, stdout: &str) -> Result<TestReport> {
    let ran = Ran {
        program: "runner".into(),
        status: 1,
        stdout: stdout.into(),
        stderr: String::new(),
    };
    TestReport::read(Some(runner), &[ran], Path::new("/p"))
}

fn assert_sound(report: &TestReport) {
    let first_tries = report
        .attempts
        .iter()
        .filter(|attempt| attempt.failure.is_none() || attempt.passed_on_retry);
    assert_eq!(
        Some(Vec::from_iter(
            first_tries.map(|attempt| attempt.name.clone())
        )),
        report.passed
    );
    for failure in &report.failures {
        assert!(
            !failure.message.contains('\n')
                && failure.detail.lines().count() <= MAX_DETAIL_LINES + 1
        );
    }
}

#[test]
fn a_failed_run_never_reads_as_passed() {
    for (runner, sample) in [
        (Jest, JEST),
        (Vitest, JEST),
        (Mocha, MOCHA),
        (Pytest, PYTEST),
        (Cargo, CARGO),
        (Go, GO),
    ] {
        let whole = failed_run(runner, sample).unwrap();
        assert!(
            matches!(&whole.failures[..], [only] if only.detail.contains("é broke")),
            "{whole:?}"
        );
        each_mutant(&[sample], |text| {
            if let Ok(report) = failed_run(runner, text) {
                assert!(!report.failures.is_empty());
                assert_sound(&report);
            }
        });
    }
}

#[test]
fn junit_is_read_whole_or_not_at_all() {
    each_mutant(&[JUNIT], |text| {
        if let Ok(report) = TestReport::from_junit(text) {
            assert_sound(&report);
        }
    });
    assert_eq!(
        cuts(JUNIT).find(|cut| TestReport::from_junit(cut).is_ok()),
        None
    );
    let deep = TestReport::from_junit(&nested("<testsuite><testcase/>", "", "</testsuite>"));
    assert_eq!(deep.unwrap().attempts.len(), DEEP);
}

#[test]
fn each_of_very_many_failures_gets_its_own_text() {
    let cargo = many(|at| format!("test t{at} ... FAILED\n"))
        + &many(|at| format!("---- t{at} stdout ----\n{at}\n"));
    let pytest = many(|at| format!("_ t{} _\n{0}\n", MANY - 1 - at))
        + "=== short test summary info\n"
        + &many(|at| format!("FAILED a.py::t{at}\n"));
    for (runner, output) in [(Cargo, cargo), (Pytest, pytest)] {
        let details = failed_run(runner, &output)
            .unwrap()
            .failures
            .into_iter()
            .map(|failure| failure.detail);
        assert!(details.eq((0..MANY).map(|at| at.to_string())));
    }
}
