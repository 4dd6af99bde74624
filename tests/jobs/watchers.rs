use super::*;

#[test]
fn a_burst_of_changes_is_one_run_and_ignored_files_are_none() {
    let world = watching("*.rs");
    world.model.says("One.").says("Two.").says("Three.");

    [
        "src/built/x.rs",
        "src/x.gen.rs",
        "notes.md",
        "src/new/deep/b.rs",
    ]
    .iter()
    .for_each(|it| world.write(it, "x"));
    (1..20).for_each(|length| world.write("src/a.rs", "x".repeat(length)));
    assert_eq!(
        files_of(&world, 1),
        "changed: src/a.rs\nadded: src/new/deep/b.rs"
    );

    fs::rename(world.path("src/new"), world.path("src/moved")).unwrap();
    assert_eq!(
        files_of(&world, 2),
        "added: src/moved/deep/b.rs\ndeleted: src/new/deep/b.rs"
    );

    world.write(".gitignore", "built/\n*.gen.rs\na.rs\n");
    ["src/a.rs", "src/moved/deep/b.rs"]
        .iter()
        .for_each(|it| world.write(it, "again"));
    assert_eq!(files_of(&world, 3), "changed: src/moved/deep/b.rs");
}

#[test]
fn a_job_is_not_set_off_by_its_own_edits_but_by_a_persons_during_its_run() {
    let (world, gate) = (World::new(), Gate::default());
    world.configure(json!({ "jobs": { "debounceMs": 200 } }));
    world.write("src/old/b.rs", "");
    add(&world, "watch", &["src", "--yolo", "Check."]).ok();
    world.write(
        "format.sh",
        "echo formatted > src/by-script.rs; rm src/old/b.rs",
    );
    world
        .model
        .calls("write", json!({ "path": "src/by-tool.rs", "content": "x" }))
        .runs("sh format.sh");
    world
        .model
        .replies(Reply::text("Done.").held_at("message_stop", &gate))
        .says("Again.");
    world.write("src/a.rs", "x");
    world.model.wait_for_requests(3);

    let_file_times_move_on(&world);
    world.write("src/by-person.rs", "x");
    gate.open();

    assert_eq!(files_of(&world, 2), "added: src/by-person.rs");
    assert!(world.has("src/by-tool.rs") && world.has("src/by-script.rs"));
}

#[test]
fn a_persons_edit_during_a_long_command_is_not_lost() {
    let world = watching("src");
    world
        .model
        .runs(&format!("{WAIT_FOR_GO}; sleep 1.2"))
        .says("Tests pass.")
        .says("Again.");
    world.write("src/a.rs", "x");
    world.pid_in("pid");

    world.write("src/a.rs", "saved meanwhile");
    world.let_command_finish();

    assert_eq!(files_of(&world, 2), "changed: src/a.rs");
}

#[test]
fn two_watchers_cannot_keep_each_other_going() {
    let (world, mut count) = (watching("src"), 0);
    world.configure(json!({ "jobs": { "debounceMs": 20 } }));
    world.write("docs/a.md", "");
    add(&world, "watch", &["docs", "--yolo", "Answer."]).ok();
    world.model.answers_with(move |request| {
        count += 1;
        let other = if request.prompts().concat().contains("Check.") {
            "docs"
        } else {
            "src"
        };
        let write = Reply::call(
            "write",
            json!({ "path": format!("{other}/{count}"), "content": "x" }),
        );
        if request.results().is_empty() {
            write
        } else {
            Reply::text("Done.")
        }
    });

    world.write("src/a.rs", "x");

    eventually("one of them stops", || {
        world
            .wstack(&["watch"])
            .stderr
            .contains("5 times in a row")
            .then_some(())
    });
}

#[test]
fn a_file_that_was_saved_while_no_daemon_ran_starts_one_run() {
    let world = watching("src/*.rs");
    world.wstack(&["daemon", "stop"]).ok();
    world.write("src/a.rs", "x");
    world.write("src/notes.md", "x");
    world.model.says("Checked.").says("Checked again.");

    world.daemon();

    assert_eq!(files_of(&world, 1), "changed: src/a.rs");
    world.wstack(&["daemon", "restart"]).ok();
    add(&world, "watch", &["*.txt", "Read."]).ok();
    world.write("src/b.rs", "x");
    assert_eq!(files_of(&world, 2), "added: src/b.rs");
}

#[test]
fn files_that_were_deleted_or_moved_while_no_daemon_ran_start_one_run() {
    let world = watching("src/*.rs");
    world.model.says("One.").says("Two.").says("Three.");
    world.write("draft.rs", "x");
    world.write("src/hidden.rs", "x");
    assert_eq!(files_of(&world, 1), "added: src/hidden.rs");
    world.wstack(&["daemon", "stop"]).ok();
    fs::remove_file(world.path("src/a.rs")).unwrap();
    fs::rename(world.path("draft.rs"), world.path("src/moved.rs")).unwrap();
    world.write(".gitignore", "hidden.rs\n");

    world.daemon();

    assert_eq!(
        files_of(&world, 2),
        "deleted: src/a.rs\nadded: src/moved.rs"
    );
    world.wstack(&["daemon", "stop"]).ok();
    fs::remove_file(world.path("src/moved.rs")).unwrap();
    world.daemon();
    assert_eq!(files_of(&world, 3), "deleted: src/moved.rs");
}

#[test]
fn a_watcher_survives_a_restart_until_it_is_removed() {
    let world = watching("src/*.rs");
    world.wstack(&["daemon", "restart"]).ok();
    // This returns once the checkout's watches are in place.
    add(&world, "watch", &["*.md", "Read."]).ok();
    world.model.says("Checked.");

    world.write("src/a.rs", "x");

    assert_eq!(files_of(&world, 1), "changed: src/a.rs");
    world.wstack(&["watch", "rm", "src/*.rs"]).ok();
    assert_lacks(world.wstack(&["watch"]).ok(), "watch-1");
}

#[cfg(target_os = "linux")]
#[test]
fn watches_are_shared_and_leave_ignored_trees_alone() {
    let world = World::new();
    world.write(".gitignore", "node_modules\n");
    world.write("src/a.rs", "");
    (0..5000).for_each(|it| fs::create_dir_all(world.path(&format!("node_modules/{it}"))).unwrap());
    let folder = format!("/proc/{}/fdinfo", world.daemon_pid());
    let watches = || {
        let files = fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .filter_map(|it| fs::read_to_string(it.path()).ok());
        files.collect::<String>().matches("inotify wd").count()
    };
    assert_eq!(watches(), 0);

    let mut rpc = world.rpc();
    world.configure(json!({ "extensions": { "file-watcher": { "autoUnwatchOnExit": false } } }));
    let sessions = [(); 10].map(|()| world.create_session(&mut rpc));
    for session in sessions.iter().map(text) {
        world
            .wstack(&[
                "tool",
                "call",
                "watch_start",
                "--session",
                session,
                "--input",
                r#"{"paths":["."]}"#,
            ])
            .ok();
    }

    assert_eq!(watches(), 2);
    assert_has(
        world
            .wstack(&[
                "tool",
                "call",
                "watch_list",
                "--session",
                text(&sessions[0]),
            ])
            .ok(),
        "w1",
    );
    sessions
        .iter()
        .for_each(|session| _ = world.wstack(&["sessions", "rm", text(session)]).ok());
    eventually("the watches are given back", || {
        (watches() == 0).then_some(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_that_cannot_be_watched_is_reported() {
    let world = World::new();
    // Its path is too long for any user, root included.
    let too_deep = format!("{}/", "d".repeat(200)).repeat(22);
    Running::start(&mut world.program("mkdir", &["-p", &too_deep]))
        .finish()
        .ok();

    assert_has(
        add(&world, "watch", &["*.rs", "Check."]).exits(0).stderr,
        "cannot watch",
    );
    assert_has(
        text(&list(&world, &["watch", "list"])[0]["problem"]),
        "too long",
    );
}

#[test]
fn bad_watchers_are_refused_with_the_reason() {
    let world = watching("src");
    world.write("built/x.rs", "");
    for (glob, status, reason) in [
        ("missing/**/*.rs", 1, "there is no `missing`"),
        ("built/*.rs", 2, "is ignored"),
        ("../*.rs", 2, "outside the project"),
        ("src/[a.rs", 2, "not a glob"),
    ] {
        add(&world, "watch", &[glob, "Check."]).fails(status, reason);
    }
    assert_eq!(list(&world, &["watch", "list"]).len(), 1);
}

#[test]
fn a_writer_outside_any_call_cannot_keep_a_watcher_going() {
    let (world, mut count) = (watching("src"), 0);
    world.configure(json!({ "jobs": { "debounceMs": 20 } }));
    let folder = world.path("src");
    world.model.answers_with(move |_| {
        count += 1;
        fs::write(folder.join(format!("{count}.out")), "x").unwrap();
        Reply::text("Done.")
    });

    world.write("src/a.rs", "x");

    eventually("it stops", || {
        world
            .wstack(&["watch"])
            .stderr
            .contains("each of its last 10 runs")
            .then_some(())
    });
    add(&world, "watch", &["src", "--worktree", "Check."]).fails(2, "would lack the changes");
}

#[test]
fn a_checkout_that_comes_back_is_watched_again() {
    let (world, elsewhere) = (watching("src"), |world: &World| {
        world.home.with_file_name("moved")
    });
    world.model.answers_with(|_| Reply::text("Done."));
    let has_problem = || {
        let mut command = world.command(&["watch", "list", "--all"]);
        Running::start(command.current_dir(&world.home))
            .finish()
            .stderr
            .contains("cannot watch")
    };
    fs::rename(&world.project, elsewhere(&world)).unwrap();
    eventually("it is missed", || has_problem().then_some(()));
    fs::rename(elsewhere(&world), &world.project).unwrap();
    eventually("it is found", || (!has_problem()).then_some(()));

    world.write("src/new.rs", "x");

    eventually("a run is told", || {
        world
            .model
            .requests()
            .iter()
            .any(|it| it.prompts()[0].contains("src/new.rs"))
            .then_some(())
    });
}
