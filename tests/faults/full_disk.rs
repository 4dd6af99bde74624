//! The home is a small tmpfs that only the daemon has mounted, so the test needs no root.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use super::*;

/// `run` stays the real folder, so that clients find the socket.
const MOUNT: &str = r#"cd "$WRONGSTACK_HOME" && mkdir -p -m 700 run &&
    mount -t tmpfs -o size=24m tmpfs "$PWD" && mkdir "$PWD/run" && mount --no-canonicalize --bind run "$PWD/run" &&
    cd "$PWD" && exec "$0""#;

struct SmallDisk {
    filler: PathBuf,
    _daemon: Running,
}

impl SmallDisk {
    fn under(world: &World) -> Option<Self> {
        let arguments = ["--map-root-user", "--mount", "sh", "-c"];
        if !world
            .program("unshare", &arguments)
            .arg("true")
            .status()
            .is_ok_and(|it| it.success())
        {
            leave_out("user namespaces");
            return None;
        }
        let daemon = world.daemon_under("unshare", &[&arguments[..], &[MOUNT]].concat());
        let filler = format!("/proc/{}/cwd/filler", world.daemon_pid()).into();
        Some(Self {
            filler,
            _daemon: daemon,
        })
    }

    fn fill(&self) {
        let mut file = fs::File::create(&self.filler).unwrap();
        let full = (0..10_000).find_map(|_| file.write_all(&[1; 4096]).err());
        assert_eq!(full.unwrap().kind(), std::io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(&self.filler).unwrap();
    }
}

#[track_caller]
fn assert_blames_the_disk(error: &Value) {
    assert_has(text(&error["message"]), "No space left on device");
    assert_has(text(&error["hint"]), "free some");
}

#[test]
fn a_full_disk_is_named_and_work_goes_on_once_there_is_room() {
    let world = World::new();
    let Some(disk) = SmallDisk::under(&world) else {
        return;
    };
    let (mut rpc, pid, long) = (world.rpc(), world.daemon_pid(), "word ".repeat(2000));
    let session = world.create_session(&mut rpc);
    rpc.call("mail/send", letter(&world, "before"));
    world
        .model
        .runs(WAIT_FOR_GO)
        .replies(Reply::text(&long).and_call("bash", json!({ "command": "touch unrecorded" })));
    let turn = world.start(&["--session", text(&session)], "first");
    world.pid_in("pid");

    disk.fill();
    world.let_command_finish();

    turn.finish().fails(1, "No space left on device");
    assert!(!world.has("unrecorded"));
    assert_blames_the_disk(&take_turn(&world, &session, &long).unwrap_err()["data"]);
    assert_blames_the_disk(
        &rpc.try_call("mail/send", letter(&world, &long))
            .unwrap_err()["data"],
    );
    world
        .run(&[], "a new session")
        .fails(1, "free some disk space");
    world
        .wstack(&["cron", "add", "tidy", "--every", "1h", "Tidy up."])
        .fails(1, "free some disk space");

    disk.free();

    world.model.says("Recovered.");
    assert_eq!(
        take_turn(&world, &session, "again").unwrap()["answer"],
        "Recovered."
    );
    assert_eq!(world.model.last_request().prompts(), ["first", "again"]);
    assert_numbered(&world.events(text(&session)));
    rpc.call("mail/send", letter(&world, "after"));
    assert!(
        all_mail(&world)
            .iter()
            .map(|it| text(&it["body"]))
            .eq(["before", "after"])
    );
    assert_eq!((world.sessions().len(), world.daemon_pid()), (1, pid));
    assert_eq!(world.wstack(&["cron", "list", "--json"]).json(), json!([]));
}

#[test]
fn the_index_is_rebuilt_after_a_full_disk_has_broken_it() {
    let world = World::new();
    let Some(disk) = SmallDisk::under(&world) else {
        return;
    };
    let (mut rpc, mut sent) = (world.rpc(), Vec::new());
    let session = world.create_session(&mut rpc);
    rpc.call("mail/send", letter(&world, "first"));
    sent.push("first".to_owned());
    disk.fill();
    let filler = fs::File::options().write(true).open(&disk.filler).unwrap();

    // A page at a time is room for the mail's own log, and never for the index's larger writes.
    let error = (0..100_000).find_map(|number| {
        let body = format!("message {number}");
        match rpc.try_call("mail/send", letter(&world, &body)) {
            Ok(_) => sent.push(body),
            Err(error) if text(&error["message"]).contains("the index failed") => {
                return Some((error, body));
            }
            Err(_) => filler
                .set_len(filler.metadata().unwrap().len() - 4096)
                .unwrap(),
        }
        None
    });
    let (error, unanswered) = error.unwrap();
    assert_blames_the_disk(&error["data"]);
    drop(filler);
    disk.free();

    rpc.call("mail/send", letter(&world, &unanswered));
    sent.push(unanswered);
    let mail = all_mail(&world);
    assert_numbered(&mail);
    assert!(mail.iter().map(|it| text(&it["body"])).eq(&sent));
    assert_eq!(world.sessions()[0]["id"], session);
}

#[test]
fn a_landing_names_a_full_disk_and_loses_nothing() {
    let crew = crate::tasks::Crew::new();
    let Some(disk) = SmallDisk::under(&crew) else {
        return;
    };
    crew.finish(
        "a",
        "a\nrun: echo kept > a.txt",
        &["--yolo", "--verify", "true"],
    );

    disk.fill();
    crew.wstack(&["land", "a"])
        .fails(1, "No space left on device");
    assert_eq!(crew.subjects(), ["Begin"]);
    disk.free();

    crew.wstack(&["land", "a"]).ok();
    assert_eq!(crew.read("a.txt"), "kept\n");
    assert_eq!(crew.returns(), [""; 0]);
}
