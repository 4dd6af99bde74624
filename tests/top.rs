//! `wstack top`, on a real pseudo-terminal.

use vt100::Color;

use crate::support::keys::*;
use crate::support::*;

#[test]
fn requests_of_two_projects_are_read_and_answered() {
    let world = World::new();
    world.write("../日本語/keep", "");
    world.model.calls(
        "write",
        json!({ "path": "a.txt", "content": "new\n".repeat(30) + "last\n" }),
    );
    world.detach(&["--name", "writer"], "write it");
    world.model.wait_for_requests(1);
    world
        .model
        .runs("rm keep")
        .says("Refused.")
        .says("Written.");
    Running::start(
        world
            .turn(&["--detach", "--name", "other"], "clean up")
            .current_dir(world.path("../日本語")),
    )
    .finish()
    .ok();
    eventually("both wait", || {
        (world.wstack(&["top"]).ok().matches(" waiting ").count() == 2).then_some(())
    });
    let mut screen = world.screen(&["top"]);

    let shown = screen.shows("y allow · a always · t this session · n refuse");
    assert_has(&shown, "0 running · 2 waiting · $0.0090 today");
    assert_has(
        &shown,
        "❯ other    日本語   waiting  $0.0045  ? bash rm keep\n  writer   project  waiting  $0.0045  ? write a.txt\n",
    );
    screen.press("n").shows("other    日本語   idle");
    assert!(world.has("../日本語/keep"));

    assert_lacks(
        screen.press(UP).shows("space reads on · n refuse"),
        "y allow",
    );
    assert_eq!(screen.colour_of("+new"), Color::Idx(2));
    screen.resize(200, 50);
    screen.shows("+last");
    screen.shows("y allow");
    screen.press("y").shows("writer   project  idle");
    assert!(world.has("a.txt"));

    screen.press("q");
    assert_eq!(screen.finish(), Some(0));
}

#[test]
fn a_turn_is_cancelled_and_a_background_job_stopped() {
    let world = World::new();
    world
        .model
        .calls(
            "bash",
            json!({ "command": "echo $$ > server; sleep 600", "background": true }),
        )
        .runs(WAIT_FOR_GO);
    world.detach(&["--yolo"], "serve");
    let (server, command) = (world.pid_in("server"), world.pid_in("pid"));
    let screen = world.screen(&["top"]);
    assert_has(
        screen.shows("● bash echo $$ > pid"),
        "[1] echo $$ > server; sleep 600",
    );

    screen.press("c").shows("Cancel the turn of");
    screen.press("y").shows("Cancelled.");
    eventually("the command has ended", || {
        (!is_alive(command)).then_some(())
    });
    assert!(is_alive(server));
    screen.press("s").shows(&format!("Stop job {server}?"));
    screen.press("y").shows("Stopped job");

    assert!(!is_alive(server));
    screen.until("the job has gone", |text| !text.contains("background"));
}

#[test]
fn leases_mail_jobs_and_health_show_and_follow_a_restart() {
    let world = World::new();
    let screen = world.screen(&["top"]);
    screen.shows("No sessions yet");
    world.model.says("Done.");
    world.run(&["--name", "worker"], "work").ok();
    world
        .wstack(&["lease", "claim", "src/**", "--session", "worker"])
        .ok();
    world
        .wstack(&["mail", "send", "--to", "user", "Look here"])
        .ok();
    world
        .wstack(&[
            "cron",
            "add",
            "nightly",
            "--every",
            "2h",
            "--model",
            world.wire.model(),
            "tidy",
        ])
        .ok();

    [
        "src/** by worker@",
        "1 unread · Look here",
        "nightly in 1h 59m",
        " healthy",
    ]
    .iter()
    .for_each(|part| _ = screen.shows(part));

    world.wstack(&["daemon", "stop"]).ok();
    screen.shows("The daemon is not running");
    world.wstack(&["daemon", "status"]).exits(1);
    world.configure(json!({ "extensions": { "path-guard": { "mode": "loud" } } }));
    world.daemon();
    assert_lacks(screen.shows("config.json"), "not running");
}

#[test]
fn enter_attaches_and_leaving_the_chat_comes_back() {
    let world = World::new();
    world.model.says("First answer.").says("Second answer.");
    world.run(&[], "work").ok();
    let mut screen = world.screen(&["top"]);
    screen.shows("enter attach");

    screen.press(ENTER).shows("First answer.");
    screen.enter("more").shows("Second answer.");
    screen.press(CTRL_D).shows("wstack top");

    screen.press(CTRL_C);
    assert_eq!(screen.finish(), Some(0));
    assert_eq!(
        world.wstack(&["top", "--json"]).json()["sessions"][0]["session"]["title"],
        "work"
    );
}

#[test]
fn lists_show_how_the_last_turn_ended_and_the_index_holds_none_of_it() {
    let world = World::new();
    world.configure(json!({ "verify": { "maxAttempts": 1 } }));
    world.model.says("It is mended.");
    let failing = ["--name", "red", "--verify", "exit 7"];
    world.run(&failing, "mend it").exits(3);
    world.model.says("There are two ways.\n\nWhich zebra?");
    world.run(&["--name", "asker"], "choose").ok();
    world.model.runs(WAIT_FOR_GO);
    world.detach(&["--name", "halted", "--yolo"], "wait");
    world.pid_in("pid");
    world.wstack(&["cancel", "halted"]).ok();
    world.wstack(&["daemon", "restart"]).ok();

    for command in [&["sessions", "list"][..], &["top"]] {
        let shown = world.wstack(command).ok();
        let row = |name: &str| shown.lines().find(|row| row.contains(name)).unwrap();
        assert_has(row(" red "), " stopped ");
        assert_has(row(" red "), "verification failed");
        assert_has(row(" red "), "It is mended.");
        assert_has(row(" asker "), " question ");
        assert_has(row(" asker "), "Which zebra?");
        assert_has(row(" halted "), " cancelled ");
        assert_lacks(&shown, "idle");
    }
    let sessions = world.sessions();
    assert!(sessions.iter().all(|session| session["status"] == "idle"));
    assert_eq!(sessions[1]["ending"]["isQuestion"], true);

    world.wstack(&["daemon", "stop"]).ok();
    let mut index = files_under(&world.home.join("index"));
    index.retain(|file| !file.starts_with(world.home.join("index/titles")));
    assert!(!index.is_empty());
    for file in index {
        let bytes = std::fs::read(file).unwrap();
        assert_lacks(String::from_utf8_lossy(&bytes), "zebra");
    }
}

#[test]
fn a_running_check_is_shown_as_such() {
    let world = World::new();
    world.model.says("Done.");
    world.detach(&["--verify", WAIT_FOR_GO], "work");
    world.pid_in("pid");

    let shown = world.wstack(&["top"]).ok();

    assert_has(&shown, " verifying ");
    assert_lacks(&shown, "waiting for the model");
    world.let_command_finish();
}
