//! A home with one of each kind of file, and what the commands reported of it.

use std::io::{Seek, Write};
use std::sync::LazyLock;
use std::time::Duration;

use wstack_core::api::protocol::path_digest;

use super::*;

const KEY: &str = "only-for-this-test";
const PLUGIN: &str = r#"export default {
  setup(api) {
    api.registerTool({ name: "hello", description: "Greets.", inputSchema: { type: "object" }, execute: () => "Hello!" });
  },
};
"#;
const REPORTS: [&str; 11] = [
    "sessions list",
    "sessions show elder",
    "mail list",
    "cron list",
    "cron runs",
    "watch list",
    "memory list",
    "permissions list",
    "auth list",
    "trust --status",
    "cost --all",
];

/// When the hourly job is next due. At its stored time, it would run as soon as a daemon starts.
static DUE: LazyLock<Timestamp> = LazyLock::new(|| Timestamp::now() + Duration::from_hours(1));

fn new_world() -> World {
    let mut world = World::new();
    world
        .env
        .retain(|(name, _)| !["PATH", "ANTHROPIC_API_KEY"].contains(name));
    world.env.push(("PATH", "/usr/bin:/bin".into()));
    world
}

fn wstack(world: &World, command: &str) -> Ran {
    world.wstack(&Vec::from_iter(command.split(' ')))
}

/// What differs from one run to the next, and what stands for it in the repository.
fn stand_ins(world: &World) -> [(String, &'static str); 5] {
    [
        (
            world.home.parent().unwrap().display().to_string(),
            "/scratch",
        ),
        (path_digest(&world.project), "project-hash"),
        (world.model.url.clone(), "http://model.invalid"),
        (DUE.to_string(), "2024-06-01T01:00:00Z"),
        (
            DUE.strftime("%F %T UTC").to_string(),
            "2024-06-01 01:00:00 UTC",
        ),
    ]
}

fn made_portable(world: &World, text: &str) -> String {
    stand_ins(world)
        .iter()
        .fold(text.into(), |text, (real, stand_in)| {
            text.replace(real, stand_in)
        })
}

fn made_real(world: &World, text: &str) -> String {
    stand_ins(world)
        .iter()
        .fold(text.into(), |text, (real, stand_in)| {
            text.replace(stand_in, real)
        })
}

fn reports(world: &World) -> Value {
    let report = |command: &&str| {
        (
            command.to_string(),
            wstack(world, &format!("{command} --json")).json(),
        )
    };
    serde_json::from_str(&made_portable(
        world,
        &Value::from_iter(REPORTS.iter().map(report)).to_string(),
    ))
    .unwrap()
}

pub fn record(release: &Path) {
    let (world, mut key) = (new_world(), tempfile::tempfile().unwrap());
    key.write_all(KEY.as_bytes())
        .and_then(|()| key.rewind())
        .unwrap();
    Running::start(
        world
            .command(&["auth", "set", "anthropic", "--vault"])
            .stdin(key),
    )
    .finish()
    .ok();
    world.write(
        ".wrongstack/config.json",
        r#"{ "extensions": { "cost-tracker": { "budgetLimit": 5 } } }"#,
    );
    world.write("notes.txt", "as it was\n");
    world
        .wstack(&[
            "plugins",
            "add",
            "--yes",
            &world.write_plugin("hello", json!({}), PLUGIN),
        ])
        .ok();
    let mode = json!({ "id": "terse", "name": "Terse", "description": "Few words.", "prompt": "Use few words." });
    (world.model)
        .replies(Reply {
            thinking: Some("Let me look.".into()),
            ..Reply::call("read", json!({ "path": "notes.txt" }))
        })
        .calls(
            "write",
            json!({ "path": "notes.txt", "content": "as it is\n" }),
        )
        .calls(
            "remember",
            json!({ "text": "The user likes tabs.", "scope": "user-memory" }),
        )
        .calls(
            "remember",
            json!({ "text": "The project uses make.", "scope": "project-memory" }),
        )
        .calls("pin_add", json!({ "text": "The port is 8080." }))
        .calls(
            "todo_tracker_add",
            json!({ "content": "Write the manual." }),
        )
        .calls(
            "todo",
            json!({ "todos": [{ "id": "1", "content": "Tidy the notes.", "status": "pending" }] }),
        )
        .calls("create_mode", mode)
        .says("Größer, 日本語.")
        .says("Nothing to tidy.");
    world
        .run(&["--yolo", "--name", "elder"], "Rewrite the notes.")
        .ok();
    let mail = wstack(&world, "mail send --to * Seen.").ok();
    for command in [
        "trust --yes",
        "permissions deny bash(rm)",
        &format!("mail ack {}", mail.trim()),
        "mail send --to elder Unread.",
        "lease claim notes.txt --session elder",
        "cron add tidy --every 1h --tz UTC Tidy.",
        "cron run tidy",
        "watch add *.md Look.",
    ] {
        wstack(&world, command).ok();
    }
    eventually("the run is recorded", || {
        wstack(&world, "cron runs")
            .ok()
            .contains("completed")
            .then_some(())
    });
    wstack(&world, "daemon stop").ok();
    world.reschedule("tidy", |_| *DUE);
    save(
        &release.join("reports.json"),
        format!("{:#}\n", reports(&world)),
    );
    wstack(&world, "daemon stop").ok();

    let scratch = world.home.parent().unwrap();
    for file in [&world.home, &world.project]
        .into_iter()
        .flat_map(|it| files_under(it))
    {
        let name = file.strip_prefix(scratch).unwrap().to_str().unwrap();
        if !["index", "run", "logs"]
            .iter()
            .any(|it| name.starts_with(&format!("home/{it}")))
        {
            copy(
                &file,
                &release.join("scratch").join(made_portable(&world, name)),
                |it| made_portable(&world, it),
            );
        }
    }
}

fn copy(from: &Path, to: &Path, change_text: impl Fn(&str) -> String) {
    let bytes = fs::read(from).unwrap();
    save(
        to,
        str::from_utf8(&bytes).map_or(bytes.clone(), |text| change_text(text).into()),
    );
}

fn restored(release: &Path) -> World {
    let (world, stored) = (new_world(), release.join("scratch"));
    for file in files_under(&stored) {
        let name = made_real(
            &world,
            file.strip_prefix(&stored).unwrap().to_str().unwrap(),
        );
        copy(&file, &world.home.with_file_name(name), |it| {
            made_real(&world, it)
        });
    }
    world
}

/// Objects may have gained fields.
#[track_caller]
fn assert_within(old: &Value, now: &Value, at: &str) {
    match (old, now) {
        (Value::Object(old), _) => old
            .iter()
            .for_each(|(key, it)| assert_within(it, &now[key], &format!("{at}.{key}"))),
        (Value::Array(old), Value::Array(now)) if old.len() == now.len() => old
            .iter()
            .zip(now)
            .for_each(|(old, now)| assert_within(old, now, at)),
        _ => assert_eq!(old, now, "at {at}"),
    }
}

#[test]
fn an_earlier_home_opens_whole() {
    for release in releases() {
        let world = restored(&release);

        assert_within(&load(&release.join("reports.json")), &reports(&world), "");

        wstack(&world, "undo elder --yes").ok();
        assert_eq!(world.read("notes.txt"), "as it was\n");
        world
            .model
            .calls("hello", json!({}))
            .calls("todo", json!({}))
            .calls("todo_tracker_list", json!({}));
        world
            .model
            .runs("rm notes.txt")
            .says("Still here.")
            .says("New.");
        wstack(&world, "run --yolo --session elder --mode terse Again.").ok();
        assert_eq!(world.model.last_request().headers["x-api-key"], KEY);
        let heard = world.model.last_request().body.to_string();
        for part in [
            "Rewrite the notes.",
            "Let me look.",
            "日本語",
            "Unread.",
            "Hello!",
            "Use few words.",
        ] {
            assert_has(&heard, part);
        }
        let results = world.model.last_request().results();
        for (result, part) in
            results
                .iter()
                .rev()
                .zip(["bash(rm)", "Write the manual.", "Tidy the notes."])
        {
            assert_has(result, part);
        }
        wstack(&world, "run Hello.").ok();
        for part in ["likes tabs", "uses make", "port is 8080"] {
            assert_has(world.model.last_request().body.to_string(), part);
        }
    }
}

#[test]
fn a_file_in_a_later_format_is_refused_and_left_alone() {
    let release = Path::new(FOLDER).join(env!("CARGO_PKG_VERSION"));
    let uses = [
        "undo elder --yes",
        "run --yolo --session elder --mode terse Again.",
        "run --yolo Hello.",
        "attach tidy",
        "mail send --to * More.",
        "lease claim other.txt --session elder",
        "permissions deny bash(ls)",
        "trust --yes",
        "cron run tidy",
        "plugins health",
        "tool call todo_tracker_list --input {}",
        "tool call todo --input {} --session elder",
        "tool call checkpoint_restore --input {} --session elder",
    ];
    let stored = release.join("scratch");
    for file in files_under(&stored.join("home")) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        let later = text
            .replace("\"format\":1", "\"format\":9")
            .replace("\"format\": 1", "\"format\": 9");
        if later == text {
            continue;
        }
        let world = restored(&release);
        world.model.answers_with(|_| Reply::text("ok"));
        let path = world.home.with_file_name(made_real(
            &world,
            file.strip_prefix(&stored).unwrap().to_str().unwrap(),
        ));
        save(&path, made_real(&world, &later));
        // The stored run's transcript must not expire, however long ago the release was.
        wstack(&world, "config set jobs.keepDays 100000").ok();

        let said = uses
            .iter()
            .chain(&REPORTS)
            .map(|it| wstack(&world, it))
            .map(|it| it.stdout + &it.stderr);
        let said = String::from_iter(said)
            + &Running::on_terminal(world.command(&["cron"]))
                .finish()
                .stdout;

        assert!(
            said.contains("later version"),
            "nothing was said of {}",
            file.display()
        );
        wstack(&world, "daemon stop").ok();
        assert_eq!(
            fs::read_to_string(&path).unwrap(),
            made_real(&world, &later)
        );
    }
}
