use std::io::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use super::*;

#[test]
fn a_file_is_read_from_its_end_within_a_window() {
    let lines: String = (1..=150_000)
        .map(|number| format!("line {number}\n"))
        .collect();
    let world = project(&[], &[("var/app.log", &lines)]).unwrap();
    let logs = |mut input: Value| {
        (input["cwd"], input["path"]) = (json!("var"), json!("app.log"));
        passes(&world, "logs", input)
    };

    assert_eq!(
        logs(json!({ "lines": 2 })),
        "line 149999\nline 150000\n[earlier lines are left out; raise `lines` to see them]"
    );
    assert_has(
        logs(json!({ "filter": "^line [46]0000$" })),
        "line 60000\n[only the last 100000 lines were searched",
    );
    let all = logs(json!({ "lines": 0 }));
    assert!(all.len() < 50_000 && all.contains("line 150000\n[earlier lines do not fit"));
}

#[test]
fn a_huge_file_and_a_huge_line_give_a_short_answer() {
    let world = project(&[], &[]).unwrap();
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(world.path("big.log"))
        .unwrap();
    file.set_len(2 << 30).unwrap();
    writeln!(
        file,
        "\nstart {} needle\n\x1b[31mlast\x1b[0m",
        "日 ".repeat(500_000)
    )
    .unwrap();

    let said = passes(&world, "logs", json!({ "path": "big.log", "lines": 2 }));

    assert!(said.len() < 3000 && said.starts_with("start 日"));
    assert_has(said, "[the rest of this line is left out]\nlast\n");
}

#[test]
fn since_goes_by_timestamps_and_keeps_a_stack_trace_with_its_line() {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let line = |hours: u64, text: &str| {
        format!(
            "{{\"ts\":{},\"msg\":\"{text}\"}}\n  at {text}\n",
            now - hours * 3600
        )
    };
    let log = [line(30, "old"), line(3, "earlier"), line(0, "new")].concat();
    let world = project(&[], &[("a.log", &log), ("plain.log", "no time\n")]).unwrap();
    let since = |age: &str| {
        passes(
            &world,
            "logs",
            json!({ "path": "a.log", "since": age, "filter": "at " }),
        )
    };

    assert_eq!(since("1h"), "  at new");
    assert_eq!(since("24h"), "  at earlier\n  at new");
    assert_eq!(since("all"), "  at old\n  at earlier\n  at new");
    assert_has(
        fails(
            &world,
            "logs",
            json!({ "path": "plain.log", "since": "1h" }),
        ),
        "`since` needs timestamps",
    );
}

#[test]
fn stream_waits_for_new_lines() {
    let world = project(&[], &[("a.log", "before\n")]).unwrap();
    let input = json!({ "path": "a.log", "stream": true, "lines": 1 }).to_string();
    let mut file = std::fs::File::options()
        .append(true)
        .open(world.path("a.log"))
        .unwrap();
    let done = std::sync::atomic::AtomicBool::new(false);

    // Nothing tells when following has begun, so lines keep coming; being alike, they soon count as
    // no news.
    let said = std::thread::scope(|threads| {
        threads.spawn(|| {
            eventually("the call ends", || {
                file.write_all(b"tick\n").unwrap();
                done.load(std::sync::atomic::Ordering::Relaxed)
                    .then_some(())
            })
        });
        let ran = world.wstack(&["tool", "call", "logs", "--input", &input]);
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        ran.ok()
    });

    assert_has(said, "[then came 1 line]\ntick\n");
}

#[test]
fn a_container_is_read_through_docker_and_a_unit_through_journalctl() {
    let Some(mut world) = project(&["docker"], &[]) else {
        return;
    };
    let engine = Site::start(|visit| match visit.path.split('?').next().unwrap() {
        "/_ping" => Page::of("text/plain", ""),
        path if path.ends_with("/web/json") => {
            Page::of("application/json", r#"{"Id":"web","Config":{"Tty":true}}"#)
        }
        path if path.ends_with("/web/logs") => Page::of("text/plain", "GET /\nERROR one\n"),
        _ => Page {
            status: 404,
            ..Page::of("application/json", r#"{"message":"No such container"}"#)
        },
    });
    set(
        &mut world,
        "DOCKER_HOST",
        engine.origin.replace("http", "tcp"),
    );
    // The real one would read this machine's journal.
    stand_in(
        &world,
        "bin/journalctl",
        r#"case "$*" in *=absent) ;; *) echo "$@" ;; esac"#,
    );
    let path = format!(
        "{}:{}",
        world.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    set(&mut world, "PATH", path);

    let said = passes(
        &world,
        "logs",
        json!({ "service": "web", "filter": "ERROR", "since": "6h", "stream": true }),
    );
    assert_has(said, "ERROR one\n[followed for");
    assert_has_all(
        &engine.visits().last().unwrap().path,
        &["since=", "follow=1", "tail=100001"],
    );

    assert_has(
        passes(&world, "logs", json!({ "service": "db", "since": "1h" })),
        "--lines=101 --since=-1h --unit=db",
    );
    assert_has(
        passes(&world, "logs", json!({ "service": "user:web" })),
        "--user-unit=web",
    );
    assert_has_all(
        fails(&world, "logs", json!({ "service": "absent" })),
        &["No such container", "journalctl: no entries"],
    );
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let mut world = project(&[], &[("a.log", ""), ("a.bin", "\0\0")]).unwrap();
    std::os::unix::fs::symlink("../user", world.path("out")).unwrap();
    set(&mut world, "PATH", "/nonexistent");

    for (input, cause) in [
        (json!({}), "either `path` or `service`"),
        (json!({ "path": "out/a.log" }), "outside the project"),
        (json!({ "path": "b.log" }), "does not exist"),
        (json!({ "path": "a.bin" }), "not UTF-8 text"),
        (
            json!({ "path": "a.log", "lines": 10_001 }),
            "the limit is 10000",
        ),
        (json!({ "path": "a.log", "filter": "(" }), "not valid"),
        (
            json!({ "path": "a.log", "filter": "a".repeat(513) }),
            "the limit is 512",
        ),
        (
            json!({ "service": "--help" }),
            "would be taken for an option",
        ),
        (
            json!({ "service": "web" }),
            "found no `docker` or `journalctl`",
        ),
    ] {
        assert_has(fails(&world, "logs", input), cause);
    }
}
