//! Journals and the index, after damage.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

fn finished_session(world: &World) -> String {
    world.model.runs("echo kept").says("First answer.");
    world.run(&["--yolo"], "first").ok();
    let session = world.latest_session();
    world.wstack(&["daemon", "stop"]).ok();
    session
}

#[test]
fn a_cut_journal_is_repaired_and_the_user_is_told() {
    let world = World::new();
    let session = finished_session(&world);
    let whole = fs::read_to_string(world.journal(&session)).unwrap();
    fs::write(world.journal(&session), &whole[..whole.len() - 10]).unwrap();

    world.model.says("Second answer.").says("Third answer.");
    assert_has(
        world.run(&["--continue"], "second").exits(0).stderr,
        "journal was damaged",
    );
    world.wstack(&["daemon", "restart"]).ok();
    assert_lacks(
        world.run(&["--continue"], "third").exits(0).stderr,
        "damaged",
    );

    assert_eq!(
        world.model.last_request().prompts(),
        ["first", "second", "third"]
    );
    assert_numbered(&world.events(&session));
    let subscribe = |seq: usize| {
        world.rpc().try_call(
            "session/subscribe",
            json!({ "sessionId": session, "afterSeq": seq }),
        )
    };
    assert_eq!(
        subscribe(whole.lines().count()).unwrap_err()["data"]["kind"],
        "staleCursor"
    );
    assert_eq!(subscribe(9999).unwrap_err()["data"]["kind"], "staleCursor");
    assert!(subscribe(whole.lines().count() - 1).is_ok());
}

#[test]
fn any_damage_after_the_first_line_leaves_a_valid_conversation() {
    let world = World::new();
    let session = finished_session(&world);
    let (whole, mut random) = (
        fs::read(world.journal(&session)).unwrap(),
        fastrand::Rng::with_seed(1),
    );
    let lines: Vec<_> = whole.split_inclusive(|byte| *byte == b'\n').collect();

    let garbled = (1..lines.len()).map(|at| {
        [
            &lines[..at].concat()[..],
            b"\0\0garbage\n",
            &lines[at + 1..].concat(),
        ]
        .concat()
    });
    for damaged in
        garbled.chain((0..6).map(|_| whole[..random.usize(lines[0].len()..whole.len())].to_vec()))
    {
        let was_whole = whole.starts_with(&damaged) && damaged.ends_with(b"\n");
        fs::write(world.journal(&session), damaged).unwrap();
        world.model.says("ok");

        assert_has(
            world.wstack(&["attach", &session]).stdout,
            if was_whole {
                "first"
            } else {
                "journal was damaged"
            },
        );
        world.run(&["--session", &session], "again").ok();

        assert_numbered(&world.events(&session));
        world.wstack(&["daemon", "stop"]).ok();
    }
}

#[test]
fn the_index_is_rebuilt_when_it_is_missing_or_broken() {
    let world = World::new();
    let session = finished_session(&world);
    let (index, before) = (world.home.join("index"), world.sessions());

    for file in [None, Some("conf"), Some("db")] {
        world.wstack(&["daemon", "stop"]).ok();
        file.map_or_else(
            || fs::remove_dir_all(&index),
            |file| fs::write(index.join(file), "not what sled wrote ".repeat(99)),
        )
        .unwrap();

        assert_eq!(world.sessions(), before, "{file:?}");
    }
    assert_eq!(before[0]["id"], session);
}

#[test]
fn a_journal_from_a_later_version_is_refused_and_left_alone() {
    let world = World::new();
    let session = finished_session(&world);
    let later = fs::read_to_string(world.journal(&session))
        .unwrap()
        .replacen("\"format\":1", "\"format\":9", 1);
    fs::write(world.journal(&session), &later).unwrap();

    world
        .run(&["--continue"], "again")
        .fails(1, "upgrade wstack");

    assert_eq!(fs::read_to_string(world.journal(&session)).unwrap(), later);
}

#[test]
fn state_is_private_and_holds_no_secret_variable() {
    let mut world = World::new();
    world.env.extend([
        ("DEPLOY_TOKEN", "hunter2".into()),
        ("DATABASE_URL", "postgres://a:hunter3@db".into()),
        ("COLOUR", "mauve".into()),
    ]);

    let journal = world.journal(&finished_session(&world));

    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode(&journal), mode(journal.parent().unwrap())],
        [0o600, 0o700]
    );
    assert_has(world.stored(), "mauve");
    ["hunter", "scripted-key"]
        .iter()
        .for_each(|secret| assert_lacks(world.stored(), secret));
}

#[test]
fn a_long_list_of_sessions_is_cut_and_says_so() {
    let world = World::new();
    let mut rpc = world.rpc();
    let made: Vec<_> = (0..102).map(|_| world.create_session(&mut rpc)).collect();
    let list = |flags: &[&str]| {
        let ran = world.wstack(&[&["sessions", "list", "--json"], flags].concat());
        let says_more = ran.stderr.contains("--limit 0");
        (
            Vec::from_iter(
                ran.json()
                    .as_array()
                    .unwrap()
                    .iter()
                    .rev()
                    .map(|it| it["id"].clone()),
            ),
            says_more,
        )
    };

    assert_eq!(list(&[]), (made[2..].into(), true));
    assert_eq!(list(&["--all"]), (made[2..].into(), true));
    assert_eq!(list(&["--limit", "3"]), (made[99..].into(), false));
    assert_eq!(list(&["--limit", "0"]), (made, false));
}

#[test]
fn a_session_that_is_slow_to_load_holds_up_no_other() {
    use std::io::Write;

    let world = World::new();
    let mut rpc = world.rpc();
    let [slow, other] = [(); 2].map(|()| world.create_session(&mut rpc));
    world.wstack(&["daemon", "restart"]).ok();
    let settings = world.journal(text(&slow)).with_file_name("settings.json");
    let content = fs::read(&settings).unwrap();
    fs::remove_file(&settings).unwrap();
    let mut mkfifo = world.program("mkfifo", &[settings.to_str().unwrap()]);
    Running::start(&mut mkfifo).finish().ok();

    let loading = world.spawn(&["sessions", "export", text(&slow)]);
    // Opening a FIFO waits for its reader, and the reader then waits for what is written.
    let mut fifo = fs::File::create(&settings).unwrap();

    let mut rpc = world.rpc();
    let events = rpc.call("session/events", json!({ "sessionId": other }));
    assert_eq!(events[0]["type"], "session.created");
    let created = world.create_session(&mut rpc);
    rpc.call("session/remove", json!({ "sessionId": other }));

    fifo.write_all(&content).unwrap();
    drop(fifo);
    assert_eq!(loading.finish().exits(0).events()[0]["sessionId"], slow);
    let listed: Vec<_> = world
        .sessions()
        .iter()
        .map(|one| one["id"].clone())
        .collect();
    assert_eq!(listed, [created, slow]);
}
