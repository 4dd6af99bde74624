//! Times and changes that fall while a daemon ends, or while none runs.

use super::*;

/// The ways in which a daemon ends without handing its turns on.
const ENDS: [fn(&World); 2] = [World::kill_daemon, stop];

fn stop(world: &World) {
    world.wstack(&["daemon", "stop"]).ok();
}

fn set_quiet_period(world: &World, milliseconds: u64) {
    world.configure(json!({ "jobs": { "debounceMs": milliseconds } }));
}

/// Kills the daemon, and checks that the next one finds no change but the one that is made here.
#[track_caller]
fn assert_nothing_is_left(world: &World, next_run: u64) {
    world.kill_daemon();
    world.write("src/last.rs", "x");
    assert_eq!(files_of(world, next_run), "added: src/last.rs");
}

/// Returns the path of a file in the folder of the only job.
fn job_file(world: &World, name: &str) -> std::path::PathBuf {
    let files = files_under(&world.home.join("jobs"));
    files.into_iter().find(|file| file.ends_with(name)).unwrap()
}

#[test]
fn an_agents_time_that_came_while_the_daemon_was_dead_brings_one_run() {
    let world = World::new();
    let schedule = json!({ "name": "look", "intervalMs": 3_600_000, "action": "Look." });
    world.tool("cron_schedule", schedule).ok();
    world.model.says("Looked.");
    world.kill_daemon();

    world.reschedule("look", |due| due - Duration::from_hours(3));

    assert_eq!(ended(&world, "look", 1)["missed"], 2);
    world.kill_daemon();
    assert_eq!(ended(&world, "look", 1)["outcome"], "completed");
}

#[test]
fn a_run_whose_daemon_ended_before_it_had_a_turn_is_still_due() {
    for end in ENDS {
        let world = World::new();
        world.write("a.txt", "x");
        for arguments in ["init -q -b main", "add --all", "commit -qm first"] {
            world.git(arguments);
        }
        let setup = format!("cd \"$WSTACK_SOURCE_CHECKOUT\"; {WAIT_FOR_GO}");
        world.configure(json!({ "worktree": { "setup": setup } }));
        let job = ["tidy", "--every", "1h", "--worktree", "Tidy up."];
        add(&world, "cron", &job).ok();
        world.model.says("Tidied.");
        world.make_due("tidy");
        world.pid_in("pid");

        end(&world);
        world.let_command_finish();

        assert_eq!(ended(&world, "tidy", 1)["outcome"], "completed");
        assert_eq!(world.model.requests().len(), 1);
    }
}

#[test]
fn a_time_after_a_run_whose_end_was_not_recorded_is_not_skipped() {
    let world = World::new();
    add(&world, "cron", &["tidy", "--every", "1h", "Tidy up."]).ok();
    world.model.says("One.").says("Two.");
    world.make_due("tidy");
    ended(&world, "tidy", 1);
    stop(&world);

    // This is what a daemon leaves that dies right after the turn's last event.
    let file = job_file(&world, "job.json");
    let mut job: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    job["state"]["lastRun"]["outcome"] = Value::Null;
    fs::write(file, job.to_string()).unwrap();
    world.reschedule("tidy", |_| Timestamp::now());

    assert!(!list(&world, &["cron", "runs"]).is_empty());
    assert_eq!(ended(&world, "tidy", 2)["outcome"], "completed");
}

#[test]
fn a_change_in_the_quiet_period_after_a_run_is_not_lost_and_the_runs_own_start_nothing() {
    for end in ENDS {
        let world = watching("src");
        let gate = Gate::default();
        let held = Reply::text("Done.").held_at("Done", &gate);
        world.write("format.sh", "echo x > src/by-script.rs; rm src/a.rs");
        let own_edit = json!({ "path": "src/by-tool.rs", "content": "x" });
        world.model.calls("write", own_edit).runs("sh format.sh");
        world.model.replies(held).says("Two.").says("Three.");
        world.write("src/b.rs", "x");
        world.model.wait_for_requests(3);
        set_quiet_period(&world, 3_600_000);
        let_file_times_move_on(&world);
        world.write("src/b.rs", "saved meanwhile");
        gate.open();
        ended(&world, "watch-1", 1);

        end(&world);
        set_quiet_period(&world, 200);

        assert_eq!(files_of(&world, 2), "changed: src/b.rs");
        assert_nothing_is_left(&world, 3);
    }
}

#[test]
fn changes_around_a_run_that_ended_with_its_daemon_are_not_lost() {
    for end in ENDS {
        let world = watching("src");
        let own_edit = json!({ "path": "src/own.rs", "content": "x" });
        world.model.calls("write", own_edit).runs(WAIT_FOR_GO);
        world.model.says("Two.").says("Three.");
        world.write("src/first.rs", "x");
        world.pid_in("pid");
        world.write("src/during.rs", "x");

        end(&world);
        let_file_times_move_on(&world);
        fs::remove_file(world.path("src/a.rs")).unwrap();

        let files = files_of(&world, 2);
        assert_eq!(files, "deleted: src/a.rs\nadded: src/during.rs");
        assert_eq!(list(&world, &["cron", "runs"])[1]["outcome"], "interrupted");
        assert_nothing_is_left(&world, 3);
    }
}

#[test]
fn a_change_before_a_restart_that_suspends_a_run_starts_the_next() {
    let world = watching("src");
    let own_edit = |name| json!({ "path": name, "content": "x" });
    world.model.calls("write", own_edit("src/before.rs"));
    world.model.runs(&format!("{WAIT_FOR_GO}; sleep 1.2"));
    world.model.calls("write", own_edit("src/after.rs"));
    world.model.says("One.").says("Two.");
    world.write("src/a.rs", "x");
    world.pid_in("pid");
    world.write("src/during.rs", "x");
    let mut rpc = world.rpc();
    let restart = world.spawn(&["daemon", "restart"]);
    let probe = json!({ "cwd": world.project, "env": {} });
    eventually("the daemon is stopping", || {
        rpc.try_call("session/create", probe.clone()).err()
    });

    world.let_command_finish();

    restart.finish().ok();
    assert_eq!(files_of(&world, 2), "added: src/during.rs");
    let headers = world.model.last_request().headers;
    assert_eq!(headers["x-api-key"], "scripted-key-0123456789");
}

#[test]
fn a_file_that_was_replaced_by_an_older_one_counts_as_changed() {
    let world = World::new();
    world.write("backup.rs", "an older version");
    world.write("src/a.rs", "x");
    add(&world, "watch", &["src", "Check."]).ok();
    world.model.says("One.").says("Two.");
    stop(&world);

    fs::rename(world.path("backup.rs"), world.path("src/a.rs")).unwrap();

    assert_eq!(files_of(&world, 1), "changed: src/a.rs");
    assert_nothing_is_left(&world, 2);
}

#[test]
fn a_list_of_names_without_stamps_still_shows_what_was_changed_and_deleted() {
    let world = World::new();
    for name in ["src/a.rs", "src/gone.rs", "src/same.rs"] {
        world.write(name, "");
    }
    add(&world, "watch", &["src", "Check."]).ok();
    world.model.says("Checked.");
    stop(&world);
    let names = json!({ "format": 1, "names": ["src/a.rs", "src/gone.rs", "src/same.rs"] });
    fs::write(job_file(&world, "files.json"), names.to_string()).unwrap();

    let_file_times_move_on(&world);
    world.write("src/a.rs", "x");
    fs::remove_file(world.path("src/gone.rs")).unwrap();

    assert_eq!(
        files_of(&world, 1),
        "changed: src/a.rs\ndeleted: src/gone.rs"
    );
}

#[test]
fn files_that_ignore_rules_have_hidden_or_admitted_start_no_run_after_a_restart() {
    let world = World::new();
    set_quiet_period(&world, 200);
    world.write(".gitignore", "admitted.rs\n");
    world.write("src/admitted.rs", "x");
    world.write("src/hidden.rs", "x");
    let is_old = Timestamp::now() + Duration::from_secs(1);
    add(&world, "watch", &["src", "Check."]).ok();
    world.model.says("One.").says("Two.");
    eventually("the admitted file would not pass for a new one", || {
        (Timestamp::now() > is_old).then_some(())
    });

    world.write(".gitignore", "hidden.rs\n");
    world.write("src/first.rs", "x");

    assert_eq!(files_of(&world, 1), "added: src/first.rs");
    fs::remove_file(world.path("src/hidden.rs")).unwrap();
    assert_nothing_is_left(&world, 2);
}

#[test]
fn each_change_is_told_once_wherever_the_daemon_is_killed() {
    let world = watching("src");
    set_quiet_period(&world, 10);
    world.model.answers_with(|_| Reply::text("Checked."));
    let mut random = fastrand::Rng::with_seed(3);
    let prompts = || {
        let mut prompts = String::new();
        for run in list(&world, &["cron", "runs", "-n", "200"]) {
            let Some(session) = run["sessionId"].as_str() else {
                continue;
            };
            for queued in of_type(&world.events(session), "turn.queued") {
                prompts += text(&queued["prompt"]);
            }
        }
        prompts
    };
    let names: Vec<_> = (0..rounds(8)).map(|n| format!("src/{n}.rs")).collect();

    for name in &names {
        let daemon = world.daemon_pid();
        world.write(name, "x");
        std::thread::sleep(Duration::from_millis(random.u64(..80)));
        signal(daemon, Signal::KILL);
        eventually("it is dead", || (!is_alive(daemon)).then_some(()));
        eventually("a run is told", || prompts().contains(name).then_some(()));
    }

    let prompts = prompts();
    for name in &names {
        assert_eq!(prompts.matches(name).count(), 1, "{prompts}");
    }
}
