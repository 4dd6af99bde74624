//! Programs that a new machine lacks. A test that needs one is left out, and a summary at the end
//! names them all.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, Once};

const INSTALL: &str = ".ci/with-programs cargo test --locked";

/// The names of the tests that were left out, by what they needed.
static LEFT_OUT: Mutex<BTreeMap<String, BTreeSet<String>>> = Mutex::new(BTreeMap::new());

/// Whether all of these programs are on `path`. If not, the test counts as left out.
pub fn are_installed(programs: &[&str], path: &str) -> bool {
    let mut has_all = true;
    for program in programs {
        if !std::env::split_paths(path).any(|folder| is_in(&folder, program)) {
            leave_out(program);
            has_all = false;
        }
    }
    has_all
}

/// Rustup has a proxy for each of Rust's optional components, even for one that is not installed.
fn is_in(folder: &Path, program: &str) -> bool {
    let is_proxy = ["cargo-clippy", "rustfmt"].contains(&program) && folder.join("rustup").exists();
    folder.join(program).is_file() && !is_proxy
}

/// Records that the running test stops short for lack of `need`. With `WSTACK_TEST_EVERYTHING`, the
/// test fails.
pub fn leave_out(need: &str) {
    static SUMMARY: Once = Once::new();
    assert!(
        std::env::var_os("WSTACK_TEST_EVERYTHING").is_none(),
        "this test needs {need}; run `{INSTALL}`"
    );
    let test = std::thread::current().name().unwrap_or_default().into();
    LEFT_OUT
        .lock()
        .unwrap()
        .entry(need.into())
        .or_default()
        .insert(test);
    super::model::IS_LEFT_OUT.set(true);
    // The test harness has no hook for its end.
    #[allow(unsafe_code)]
    // SAFETY: the function lives as long as the process, and uses no thread-local value.
    SUMMARY.call_once(|| _ = unsafe { libc::atexit(print_summary) });
}

extern "C" fn print_summary() {
    let Ok(left_out) = LEFT_OUT.lock() else {
        return;
    };
    let tests: BTreeSet<_> = left_out.values().flatten().collect();
    let mut summary = format!(
        "Tests left out, in whole or in part: {}. This machine lacks:\n",
        tests.len()
    );
    for (need, tests) in left_out.iter() {
        summary += &format!("  {need} ({})\n", tests.len());
    }
    summary += &format!("To install the programs and run those tests too:\n  {INSTALL}\n\n");
    _ = std::io::stderr().write_all(summary.as_bytes());
}
