use super::*;

fn every_five_minutes(flags: &[&str]) -> World {
    let world = World::new();
    add(
        &world,
        "cron",
        &[&["tidy", "--every", "5m", "Tidy up."], flags].concat(),
    )
    .ok();
    world
}

fn next(world: &World) -> Value {
    list(world, &["cron", "list"])[0]["nextAt"].take()
}

#[test]
fn a_job_runs_by_the_real_clock_in_a_session_that_can_be_attached_to() {
    let world = World::new();
    world.model.answers_with(|_| Reply::text("Tidied."));
    add(&world, "cron", &["tidy", "--every", "1s", "Tidy up."]).ok();

    let run = eventually("a run has ended", || {
        list(&world, &["cron", "runs"])
            .into_iter()
            .find(|run| run["outcome"] == "completed")
    });

    assert_has(world.wstack(&["cron"]).ok(), "every 1s");
    world.wstack(&["cron", "rm", "tidy"]).ok();
    assert_has(
        world.wstack(&["attach", text(&run["sessionId"])]).ok(),
        "Tidied.",
    );
    assert_eq!(
        world.model.requests()[0].headers["x-api-key"],
        "scripted-key-0123456789"
    );
    assert_lacks(world.stored(), "scripted-key");
    assert_eq!(world.sessions().len(), 0);
    world.wstack(&["daemon", "restart"]).ok();
    assert_eq!(list(&world, &["cron", "list", "--all"]).len(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_time_that_the_clocks_skip_or_repeat_runs_once_in_the_stored_zone() {
    for (expression, before, due, after) in [
        (
            "30 2 * * *",
            "2026-03-08T00:00-05",
            "2026-03-08T07:00:00Z",
            "2026-03-09T06:30:00Z",
        ),
        (
            "30 1 * * *",
            "2026-11-01T00:00-04",
            "2026-11-01T05:30:00Z",
            "2026-11-02T06:30:00Z",
        ),
    ] {
        let mut world = World::new();
        let _first = world.daemon_at(before.parse().unwrap());
        world.env.push(("TZ", "America/New_York".into()));
        add(&world, "cron", &["nightly", "--at", expression, "Look."]).ok();
        world.env.push(("TZ", "Asia/Tokyo".into()));
        let _in_tokyo = world.daemon_at(before.parse().unwrap());
        assert_eq!(next(&world), due);

        world.model.says("Looked.");
        let _later = world.daemon_at(due.parse().unwrap());

        assert_eq!(ended(&world, "nightly", 1)["outcome"], "completed");
        assert_eq!(next(&world), after);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn eight_hours_of_sleep_bring_one_run_and_a_count() {
    let world = every_five_minutes(&[]);
    world.model.says("Caught up.");
    let _daemon = world.daemon_with_clock_that_jumps((8 * 60 + 1) * 60);
    let due = time(&next(&world));

    world.let_clock_jump();

    assert_eq!(ended(&world, "tidy", 1)["missed"], 95);
    assert_eq!(time(&next(&world)), due + Duration::from_hours(8));
}

#[test]
fn eight_hours_without_a_daemon_bring_one_run_and_a_count() {
    let world = every_five_minutes(&[]);
    world.model.says("Caught up.");
    let due = time(&next(&world)) - Duration::from_mins(8 * 60 + 1);

    world.wstack(&["daemon", "stop"]).ok();
    world.reschedule("tidy", |_| due);

    assert_eq!(ended(&world, "tidy", 1)["missed"], 95);
    assert_eq!(time(&next(&world)), due + Duration::from_hours(8));
}

#[test]
fn runs_never_overlap() {
    const INTERVAL: Duration = Duration::from_secs(1);
    let world = World::new();
    let gate = Gate::default();
    world.model.runs(WAIT_FOR_GO).says("First.");
    let held = Reply::text("Second.").held_at("Second", &gate);
    world.model.replies(held);
    add(&world, "cron", &["tidy", "--every", "1s", "--yolo", "Go."]).ok();
    world.pid_in("pid");
    let first_skipped = time(&next(&world));

    eventually("two of its times have come", || {
        (Timestamp::now() > first_skipped + INTERVAL).then_some(())
    });
    world
        .wstack(&["cron", "run", "tidy"])
        .fails(1, "tidy is running");
    assert_eq!(world.model.requests().len(), 1);
    let released = Timestamp::now();
    world.let_command_finish();
    world.model.wait_for_requests(3);

    let [second, first] = &list(&world, &["cron", "runs", "tidy"])[..] else {
        panic!("expected two runs")
    };
    assert_eq!(first["outcome"], "completed");
    let served = time(&next(&world)) - INTERVAL;
    assert!(served > released, "a time during the first run was served");
    let skipped = served.duration_since(first_skipped).as_secs();
    assert_eq!(second["missed"], skipped);
    world.wstack(&["cron", "rm", "tidy"]).ok();
    gate.open();
}

#[test]
fn a_run_that_is_killed_is_interrupted_and_the_job_fires_next_time() {
    let world = every_five_minutes(&[]);
    world.model.runs("touch x");
    world.make_due("tidy");
    eventually("it asks", || {
        list(&world, &["sessions", "list", "--all"])
            .pop()
            .filter(|it| it["status"] == "waiting")
    });

    world.kill_daemon();

    assert_eq!(ended(&world, "tidy", 1)["outcome"], "interrupted");
    world.model.says("Tidied.");
    world.make_due("tidy");
    assert_eq!(ended(&world, "tidy", 2)["outcome"], "completed");
    assert!(!world.has("x"));
}

#[test]
fn a_run_that_a_restart_suspends_gets_its_true_outcome() {
    let world = every_five_minutes(&["--yolo"]);
    world.model.runs(WAIT_FOR_GO).says("Finished.");
    world.make_due("tidy");
    world.pid_in("pid");
    let (mut rpc, restart) = (world.rpc(), world.spawn(&["daemon", "restart"]));
    eventually("the daemon is stopping", || {
        rpc.try_call("session/create", json!({ "cwd": world.project, "env": {} }))
            .err()
    });

    world.let_command_finish();

    assert_has(restart.finish().exits(0).stderr, "Resumed");
    assert_eq!(ended(&world, "tidy", 1)["outcome"], "completed");
}

#[test]
fn an_approval_expires_and_the_next_person_hears_of_it_once() {
    let world = every_five_minutes(&["--allow", "bash(touch allowed)"]);
    world.configure(json!({ "jobs": { "approvalTimeoutMs": 50 } }));
    world
        .model
        .runs("touch allowed")
        .runs("touch other")
        .says("I could not.");

    world.make_due("tidy");

    assert_eq!(ended(&world, "tidy", 1)["outcome"], "stopped");
    assert!(world.has("allowed") && !world.has("other"));
    world.wstack(&["daemon", "restart"]).ok();
    assert_lacks(world.wstack(&["sessions", "list"]).stderr, "tidy");
    assert_has(
        on_terminal(&world, &["sessions", "list"]),
        "needed approval",
    );
    assert_lacks(
        on_terminal(&world, &["sessions", "list"]),
        "needed approval",
    );
}

#[test]
fn a_rehearsal_has_only_stored_keys_and_exits_as_run_would() {
    let mut world = World::new();
    let added = add(
        &world,
        "cron",
        &["tidy", "--every", "1h", "--max-cost", "0.0001", "Tidy up."],
    )
    .exits(0);
    assert_has(
        &added.stderr,
        "ANTHROPIC_API_KEY is only in this terminal's environment",
    );
    assert_has(&added.stderr, "wstack daemon install");
    let due = next(&world);
    world.model.replies(Reply::failure(401, "no key"));
    assert_ne!(world.wstack(&["cron", "run", "tidy"]).status, Some(0));
    assert!(world.model.last_request().headers["x-api-key"].is_null());
    ended(&world, "tidy", 1);

    let key = json!({ "cwd": world.project, "env": {}, "name": "anthropic", "value": "stored-key-0123456789", "vault": true });
    world.rpc().call("auth/set", key);
    world.model.says("Tidied.");
    assert_eq!(world.wstack(&["cron", "run", "tidy"]).ok(), "Tidied.\n");
    assert_eq!(
        world.model.last_request().headers["x-api-key"],
        "stored-key-0123456789"
    );
    world.model.runs("touch x");
    assert_eq!(world.wstack(&["cron", "run", "tidy"]).status, Some(3));
    assert_eq!(next(&world), due);

    world.env.retain(|(name, _)| *name != "ANTHROPIC_API_KEY");
    assert_lacks(
        add(&world, "cron", &["other", "--every", "1h", "Look."])
            .exits(0)
            .stderr,
        "API_KEY",
    );
}

#[test]
fn a_job_whose_folder_has_gone_fails_and_can_be_removed() {
    let mut world = every_five_minutes(&[]);
    let gone = std::mem::replace(&mut world.project, world.home.with_file_name("user"));
    fs::remove_dir(&gone).unwrap();

    world.make_due("tidy");

    let run = eventually("it fails", || {
        list(&world, &["cron", "list", "--all"])[0]["lastRun"]
            .get("error")
            .filter(|it| !it.is_null())
            .cloned()
    });
    assert_has(text(&run["message"]), "has gone");
    world
        .wstack(&["cron", "rm", "tidy", "--project", gone.to_str().unwrap()])
        .ok();
}

#[test]
fn a_damaged_job_is_reported_and_holds_up_no_other() {
    let world = every_five_minutes(&[]);
    fs::create_dir(world.home.join("jobs/other")).unwrap();
    fs::write(world.home.join("jobs/other/job.json"), "{").unwrap();

    world.wstack(&["daemon", "restart"]).ok();

    let shown = on_terminal(&world, &["cron"]);
    assert_has(&shown, "job.json` is damaged");
    assert_has(&shown, "tidy");
}

#[test]
fn bad_jobs_are_refused_with_the_reason() {
    let (world, token) = (every_five_minutes(&[]), github_token());
    for (arguments, status, reason) in [
        (&["x", "--at", "0 0 30 2 *", "Go."][..], 2, "never comes"),
        (
            &["x", "--at", "61 * * * *", "Go."],
            2,
            "not a cron expression",
        ),
        (
            &["x", "--at", "* * * * *", "--tz", "Mars/Base", "Go."],
            2,
            "no time zone",
        ),
        (&["x", "--every", "10ms", "Go."], 2, "from one second"),
        (&["x", "Go."], 2, "--every"),
        (&["x", "--every", "1h", " "], 2, "the prompt is empty"),
        (&["x", "--every", "1h", "Use", &token], 2, "holds a secret"),
        (
            &["x", "--every", "1h", "--worktree", "Go."],
            2,
            "git repository",
        ),
        (&[" ", "--every", "1h", "Go."], 2, "one line"),
        (&["tidy", "--every", "1h", "Go."], 1, "already has a job"),
    ] {
        add(&world, "cron", arguments).fails(status, reason);
    }
    world.wstack(&["cron", "run", "tidi"]).fails(1, "`tidy`");
    assert_eq!(list(&world, &["cron", "list"]).len(), 1);
}
