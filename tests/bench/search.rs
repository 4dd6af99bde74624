//! `grep` and `glob` beside ripgrep, each as a whole command.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::report;
use crate::support::{World, json};

const FILES: usize = 20_000;
const ROUNDS: usize = 31;

pub fn run() {
    let (world, mut random) = (World::new(), fastrand::Rng::with_seed(1));
    world.git("init -q");
    world.write(".gitignore", "target/\n*.log\n");
    for number in 0..FILES {
        let line = |_| {
            format!(
                "    let value_{} = compute({});\n",
                random.u32(..1_000_000),
                random.u32(..)
            )
        };
        let text: String = (0..20 + number % 200).map(line).collect();
        let ending = ["rs", "ts", "py", "go", "md"][number % 5];
        world.write(
            &format!(
                "part{}/module{}/file{number}.{ending}",
                number / 1000,
                number / 20
            ),
            text,
        );
    }
    let cases = [
        (
            "grep, a rare word",
            "grep",
            json!({ "pattern": "value_12345 " }),
            &["-n", "value_12345 "][..],
        ),
        (
            "grep, a pattern",
            "grep",
            json!({ "pattern": r"_\d+777 = \w+\(1" }),
            &["-n", r"_\d+777 = \w+\(1"],
        ),
        (
            "grep, counting every line",
            "grep",
            json!({ "pattern": "let", "output_mode": "count" }),
            &["-c", "let"],
        ),
        (
            "glob, a fifth of the files",
            "glob",
            json!({ "pattern": "**/*.rs" }),
            &["--files", "-g", "**/*.rs"],
        ),
        (
            "glob, ten files",
            "glob",
            json!({ "pattern": "file1234?.*" }),
            &["--files", "-g", "file1234?.*"],
        ),
    ];
    world.daemon();
    for (what, tool, input, arguments) in cases {
        let mut ours = world.command(&["tool", "call", tool, "--input", &input.to_string()]);
        let mut theirs = world.program("rg", &[arguments, &["."]].concat());
        let (ours, theirs) = (0..ROUNDS)
            .map(|_| (timed(&mut ours), timed(&mut theirs)))
            .unzip();
        let ratio = report(what, ours).div_duration_f64(report("  ripgrep", theirs));
        println!("{:<56}{ratio:>7.2} times", "  the first over the second");
    }
}

/// Into a pipe: ripgrep would skip work for `/dev/null`.
fn timed(command: &mut Command) -> Duration {
    let began = Instant::now();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .expect("ripgrep must be installed");
    assert!(
        output.status.success() && output.stdout.contains(&b'/'),
        "{command:?} found nothing"
    );
    began.elapsed()
}
