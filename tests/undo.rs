//! `wstack undo` and `redo`, the saving of files before commands, and the checkpoint plugin.

mod checkpoints;
mod crashes;
mod destruction;
mod meanwhile;
mod random;
mod redo;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crate::support::*;

fn repository(files: &[(&str, &str)]) -> World {
    let world = World::new();
    files
        .iter()
        .for_each(|(name, content)| world.write(name, content));
    world.git("init -q -b work");
    commit(&world);
    world
}

fn commit(world: &World) {
    world.git("add -A");
    world.git("commit -q --allow-empty -m files");
}

fn overwrites(world: &World, path: &str, content: &str) {
    world.model.calls("read", json!({ "path": path }));
    world
        .model
        .calls("write", json!({ "path": path, "content": content }));
}

/// Hides from the shell parser which files a script changes, as a code generator would.
fn opaque(world: &World, script: &str) -> String {
    let path = world
        .project
        .with_file_name(format!("script-{}", fastrand::u32(..)));
    fs::write(&path, script).unwrap();
    format!("sh {}", path.display())
}

/// Runs the scripted calls as one turn, and returns its session.
#[track_caller]
fn turn(world: &World, flags: &[&str]) -> String {
    world.model.says("done");
    world.run(&[&["--yolo"], flags].concat(), "work").ok();
    world.latest_session()
}

fn undo(world: &World, session: &str) -> Ran {
    world.wstack(&["undo", session, "--yes"])
}

fn redo(world: &World, session: &str) -> Ran {
    world.wstack(&["redo", session, "--yes"])
}

/// The folder of the copies that undo and checkpoints share.
fn store(world: &World, session: &str) -> PathBuf {
    world
        .journal(session)
        .ancestors()
        .nth(3)
        .unwrap()
        .join("undo")
}

/// Makes a file that takes no room on the disk and is too large for undo to save.
fn write_huge(world: &World, name: &str) {
    world.write(name, "");
    fs::File::options()
        .write(true)
        .open(world.path(name))
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    wait_for_the_clock(world);
}

/// Waits until the files so far are clearly older than anything that follows.
fn wait_for_the_clock(world: &World) {
    edit_later(world, "../clock", "");
}

/// File times are coarse, so this writes until the file is clearly later than all that came before.
fn edit_later(world: &World, name: &str, content: &str) {
    let later = SystemTime::now() + Duration::from_millis(20);
    eventually("the file's time has moved on", || {
        world.write(name, content);
        (world.path(name).metadata().unwrap().modified().unwrap() > later).then_some(())
    });
}

#[test]
fn undo_shows_its_plan_asks_and_tells_the_model_also_after_a_crash() {
    let world = World::new();
    world.write("a", "old");
    overwrites(&world, "a", "new");
    world
        .model
        .calls("write", json!({ "path": "deep/er/b", "content": "b" }));
    let session = turn(&world, &[]);
    world.kill_daemon();

    let unasked = world.wstack(&["undo", &session]).fails(3, "--yes");
    assert_has(&unasked.stderr, "restore     a\n  remove      deep/er/b");
    for (answer, status, content) in [("n", 1, "new"), ("y", 0, "old")] {
        let mut asking = Running::on_terminal(world.command(&["undo", &session]));
        asking.wait_for("Undo? [y/N]");
        asking.type_line(answer);
        asking.finish().exits(status);
        assert_eq!(world.read("a"), content);
    }
    assert!(!world.has("deep"));
    undo(&world, &session).fails(1, "no file changes left to undo");

    turn(&world, &["--continue"]);
    assert_has(
        world.model.last_request().prompts().concat(),
        "restored: a\nremoved: deep/er/b",
    );
}

#[test]
fn what_commands_changed_is_undone_and_git_is_left_alone() {
    let files = [
        ("clean", "1"),
        ("dirty", "1"),
        ("dir/x", "x"),
        ("run", "r"),
        (".gitignore", "out\n"),
    ];
    let world = repository(&files);
    fs::set_permissions(world.path("run"), PermissionsExt::from_mode(0o750)).unwrap();
    symlink("clean", world.path("link")).unwrap();
    commit(&world);
    world.write("dirty", "staged");
    world.git("add dirty");
    world.write("dirty", "unstaged");
    world.write("un tracked", b"\xff\0");
    let git_files = || {
        world
            .program("sh", &["-c", "find .git -type f | sort | xargs cksum"])
            .output()
            .unwrap()
    };
    let untouched = git_files();

    let script = "echo 2 > clean; echo 2 > dirty; rm run 'un tracked'; mv dir moved; echo > dir; \
                  ln -sf dirty link; echo > out; echo > new";
    world.model.runs(&opaque(&world, script));
    overwrites(&world, "clean", "3");
    let session = turn(&world, &[]);
    assert_eq!(world.read("clean"), "3");
    world.wstack(&["daemon", "restart"]).ok();
    let report = world.wstack(&["undo", &session, "--yes", "--json"]).json();

    assert_eq!(
        report["files"][0],
        json!({ "path": "clean", "action": "restore" })
    );
    assert_has(report["notes"].to_string(), "ignored files");
    assert_eq!(
        ["clean", "dirty", "dir/x", "run"].map(|it| world.read(it)),
        ["1", "unstaged", "x", "r"]
    );
    assert_eq!(fs::read(world.path("un tracked")).unwrap(), b"\xff\0");
    assert_eq!(
        world.path("run").metadata().unwrap().permissions().mode() & 0o777,
        0o750
    );
    assert_eq!(
        world.path("link").read_link().unwrap().to_str(),
        Some("clean")
    );
    assert_eq!(
        ["new", "moved", "out"].map(|it| world.has(it)),
        [false, false, true]
    );
    assert_eq!(git_files(), untouched);
}

#[test]
fn a_later_edit_is_a_conflict_and_another_sessions_file_is_untouched() {
    let world = repository(&[("a", "a0"), ("b", "b0"), ("c", "c0")]);
    overwrites(&world, "a", "a1");
    world.model.runs("echo c1 > c");
    let first = turn(&world, &[]);
    overwrites(&world, "b", "b1");
    turn(&world, &[]);
    world.write("a", "mine");

    assert_has(
        undo(&world, &first).fails(1, "--keep-conflicts").stdout,
        "conflict    a",
    );
    assert_eq!(
        ["a", "b", "c"].map(|it| world.read(it)),
        ["mine", "b1", "c0"]
    );
    world.write("a", "a1");
    undo(&world, &first).ok();
    assert_eq!(world.read("a"), "a0");
}

#[test]
fn each_undo_goes_one_turn_further_back() {
    let world = repository(&[("a", "0\n")]);
    world.model.runs("echo 1 > a");
    let session = turn(&world, &[]);
    world.model.runs("echo 2 > a; echo 2 > b");
    turn(&world, &["--continue"]);
    world.model.runs(&opaque(&world, "true"));
    turn(&world, &["--continue"]);
    world.write("b", "mine");

    let stale = world.rpc().try_call(
        "turn/undo",
        json!({ "sessionId": session, "turnId": "other" }),
    );
    assert_has(stale.unwrap_err().to_string(), "not the last turn");
    let plan = world.wstack(&["undo", &session, "--dry-run"]).ok();
    assert_has(&plan, "restore     a");
    assert_has(&plan, "undo passed over 1 later turn");
    world
        .wstack(&["undo", &session, "--yes", "--keep-conflicts"])
        .ok();
    assert_eq!(world.read("a"), "1\n");
    assert_lacks(undo(&world, &session).exits(0).stdout, "passed over");
    assert_eq!([world.read("a"), world.read("b")], ["0\n", "mine"]);
}

#[test]
fn work_of_others_during_the_turn_stays() {
    let world = repository(&[
        ("ours", "0"),
        ("written", "0"),
        ("generated", "0"),
        ("edited", "0"),
    ]);
    world
        .model
        .runs(&opaque(&world, &format!("echo 1 > ours; {WAIT_FOR_GO}")));
    let session = world.detach(&["--yolo"], "work");
    world.pid_in("pid");
    undo(&world, &session).fails(1, "is running");
    wait_for_the_clock(&world);
    overwrites(&world, "written", "theirs");
    world
        .model
        .runs(&opaque(&world, "printf theirs > generated"));
    turn(&world, &[]);

    let (gate, asked) = (Gate::default(), world.model.requests().len());
    world
        .model
        .replies(Reply::text("done").held_at("done", &gate));
    world.let_command_finish();
    world.model.wait_for_requests(asked + 1);
    edit_later(&world, "edited", "mine");
    gate.open();
    world.wstack(&["wait", &session]).ok();

    let told = undo(&world, &session).exits(1).stdout;
    assert_has(&told, "cannot undo generated (another session");
    assert_has(&told, "not by the turn's calls: edited, written");
    let contents = ["ours", "written", "generated", "edited"].map(|it| world.read(it));
    assert_eq!(contents, ["0", "theirs", "theirs", "mine"]);
}

#[test]
fn an_edit_between_two_of_the_turns_changes_is_kept() {
    let (world, gate) = (repository(&[("a", "0\n")]), Gate::default());
    world.model.runs("echo 1 >> a");
    world.model.replies(
        Reply::text("next")
            .and_call("bash", json!({ "command": "echo 2 >> a" }))
            .held_at("next", &gate),
    );
    world.model.says("done");
    let running = world.start(&["--yolo"], "work");
    world.model.wait_for_requests(2);
    edit_later(&world, "a", "mine\n");
    gate.open();
    running.finish().ok();
    assert_has(
        undo(&world, &world.latest_session()).ok(),
        "only back to an edit",
    );
    assert_eq!(world.read("a"), "mine\n");
    world
        .wstack(&["undo", &world.latest_session(), "a", "--yes", "--force"])
        .ok();
    assert_eq!(world.read("a"), "0\n");
}

#[test]
fn a_turn_that_is_cancelled_or_restarted_is_undone_whole() {
    let world = repository(&[("a", "0"), ("b", "0"), (".gitignore", "pid\ngo\n")]);
    world
        .model
        .runs(&opaque(&world, &format!("echo 1 > a; {WAIT_FOR_GO}")));
    world.model.runs(&opaque(
        &world,
        &format!("echo 1 > b; rm go; {WAIT_FOR_GO}"),
    ));
    let session = world.detach(&["--yolo"], "work");
    let first = world.pid_in("pid");
    let mut rpc = world.rpc();
    let restarting = world.spawn(&["daemon", "restart"]);
    eventually("the daemon is stopping", || {
        let refusal = rpc
            .try_call("turn/undo", json!({ "sessionId": session }))
            .unwrap_err();
        refusal.to_string().contains("is stopping").then_some(())
    });
    world.let_command_finish();
    restarting.finish().ok();
    eventually("the second command runs", || {
        (world.pid_in("pid") != first).then_some(())
    });
    world.wstack(&["cancel", &session]).ok();
    undo(&world, &session).ok();
    assert_eq!([world.read("a"), world.read("b")], ["0", "0"]);
}

#[test]
fn our_git_calls_run_nothing_that_the_repository_names() {
    let attributes = "*.big filter=a=b\n*.bat text eol=crlf\n";
    let world = repository(&[
        (".gitattributes", attributes),
        ("x.big", "0"),
        ("y.bat", "a\r\nb\r\n"),
    ]);
    world.write(
        ".git/hooks/post-index-change",
        format!("#!/bin/sh\ntouch {}\ncat\n", world.path("marker").display()),
    );
    let program = world.path(".git/hooks/post-index-change");
    fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    for key in ["core.fsmonitor", "filter.a=b.clean", "filter.a=b.smudge"] {
        world.git(&format!("config {key} {}", program.display()));
    }
    world.git("config filter.a=b.required true");
    // The same bytes with another time, which git has to read.
    fs::File::open(world.path("x.big"))
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH)
        .unwrap();

    world
        .model
        .runs(&opaque(&world, "echo 1 > x.big; echo 1 > y.bat"));
    let session = turn(&world, &[]);
    assert_has(
        undo(&world, &session).exits(1).stdout,
        "cannot undo x.big (git holds it only in a filtered",
    );
    assert_eq!(world.read("y.bat"), "a\r\nb\r\n");
    assert!(!world.has("marker"));
    world.git("status");
    assert!(world.has("marker"), "an ordinary git call does run them");
}

#[test]
fn git_runs_as_often_for_many_commands_as_for_one_and_never_for_reads() {
    let mut world = repository(&[]);
    let (folder, path) = (
        world.project.with_file_name("bin"),
        std::env::var("PATH").unwrap(),
    );
    let (spy, log) = (folder.join("git"), folder.join("log"));
    fs::create_dir(&folder).unwrap();
    fs::write(
        &spy,
        format!(
            "#!/bin/sh\necho >> {}\nPATH='{path}' exec git \"$@\"\n",
            log.display()
        ),
    )
    .unwrap();
    fs::set_permissions(&spy, PermissionsExt::from_mode(0o755)).unwrap();
    world
        .env
        .push(("PATH", format!("{}:{path}", folder.display())));
    let git_calls = |command: &str, steps| {
        fs::write(&log, "").unwrap();
        (0..steps).for_each(|step| _ = world.model.runs(&format!("{command}{step}")));
        let session = turn(&world, &[]);
        (
            fs::read(&log).unwrap().len(),
            world.journal(&session).with_file_name("undo.json").exists(),
        )
    };
    assert_eq!(git_calls("echo ", 3), (0, false));
    let for_one = git_calls("touch a", 1);
    assert!(for_one.0 > 0);
    assert_eq!(git_calls("touch b", 5), for_one);
}

#[test]
fn an_agent_cannot_undo() {
    let world = World::new();
    world.model.runs("echo 1 > a");
    let session = turn(&world, &[]);
    world
        .model
        .runs(&format!("{} undo {session} --yes", world.program.display()));
    turn(&world, &[]);
    assert_has(world.model.last_result(), "may not use `turn/undo`");
    assert!(world.has("a"));
}

#[test]
fn a_folder_that_was_replaced_by_a_link_to_its_new_name_comes_back() {
    for hide in [false, true] {
        let world = repository(&[("docs/a.md", "a")]);
        world.write("docs/deep/draft.md", "draft");
        let command = "mv docs manual && ln -s manual docs";
        world.model.runs(&if hide {
            opaque(&world, command)
        } else {
            command.into()
        });
        let session = turn(&world, &[]);

        undo(&world, &session).ok();
        assert!(!world.path("docs").is_symlink() && !world.has("manual"));
        assert_eq!(
            [world.read("docs/a.md"), world.read("docs/deep/draft.md")],
            ["a", "draft"]
        );

        redo(&world, &session).ok();
        assert!(world.path("docs").is_symlink());
        assert_eq!(world.read("manual/deep/draft.md"), "draft");
    }
}

#[test]
fn a_file_that_became_another_name_of_a_second_file_does_not_take_that_one_with_it() {
    let world = repository(&[("a", "a"), ("b", "b"), ("c", "c")]);
    fs::hard_link(world.path("c"), world.path("../also-c")).unwrap();
    world.model.runs("ln -f b a && echo more >> c");
    let session = turn(&world, &[]);
    undo(&world, &session).ok();
    assert_eq!(
        ["a", "b", "c", "../also-c"].map(|name| world.read(name)),
        ["a", "b", "c", "c"]
    );
}

#[test]
fn a_large_file_that_was_compressed_comes_back() {
    let world = repository(&[]);
    let rows = "1,2,3,4\n".repeat(17 << 17);
    world.write("big.csv", &rows);
    world.model.runs("gzip big.csv");
    let session = turn(&world, &[]);
    undo(&world, &session).ok();
    assert!(world.read("big.csv") == rows && !world.has("big.csv.gz"));
}

#[test]
fn what_may_be_the_only_copy_of_a_file_stays() {
    let world = repository(&[("a", "0")]);
    write_huge(&world, "huge.csv");
    world.model.runs(&opaque(
        &world,
        "echo packed > huge.csv.gz; rm huge.csv; echo 1 > a",
    ));
    let session = turn(&world, &[]);

    let told = undo(&world, &session).exits(1).stdout;
    assert_has(
        told,
        "cannot undo huge.csv.gz (it may hold the only copy of huge.csv)",
    );
    assert_eq!(
        [world.read("huge.csv.gz"), world.read("a")],
        ["packed\n", "0"]
    );
}

#[test]
fn a_file_that_was_moved_in_from_outside_stays() {
    let world = repository(&[]);
    world.write("../paper", "mine");
    wait_for_the_clock(&world);
    world.model.runs(&opaque(&world, "mv ../paper paper"));
    let session = turn(&world, &[]);
    assert_has(
        undo(&world, &session).exits(1).stdout,
        "cannot undo paper (it was moved here",
    );
    assert_eq!(world.read("paper"), "mine");
}

#[test]
fn an_ignored_file_comes_back_if_it_is_gone_and_on_request_if_it_has_changed() {
    let world = repository(&[(".gitignore", "*.local\ndata/\n")]);
    for name in ["a.local", "data/gone", "data/shop.db", "data/shop.db-wal"] {
        world.write(name, "old");
    }
    wait_for_the_clock(&world);
    let script =
        "mv a.local a; rm data/gone data/shop.db-wal; printf new > data/shop.db; touch data/log";
    world.model.runs(&opaque(&world, script));
    let session = turn(&world, &[]);

    assert_has(
        undo(&world, &session).exits(0).stdout,
        "earlier versions of data/shop.db, data/shop.db-wal",
    );
    assert_eq!(
        ["a.local", "data/gone", "data/shop.db"].map(|name| world.read(name)),
        ["old", "old", "new"]
    );
    assert_eq!(
        ["a", "data/shop.db-wal", "data/log"].map(|name| world.has(name)),
        [false, false, true]
    );

    world.wstack(&["undo", &session, "data", "--yes"]).ok();
    assert_eq!(
        [world.read("data/shop.db"), world.read("data/shop.db-wal")],
        ["old", "old"]
    );
}

#[test]
fn without_git_every_change_is_undone_but_for_installed_packages() {
    let world = World::new();
    world.write("src/a", "0");
    world.model.runs(&opaque(
        &world,
        "rm -r src; touch b; mkdir node_modules; touch node_modules/c",
    ));
    let session = turn(&world, &[]);
    undo(&world, &session).ok();
    assert_eq!(world.read("src/a"), "0");
    assert_eq!([world.has("b"), world.has("node_modules/c")], [false, true]);
}

#[test]
fn in_the_users_home_only_the_files_that_commands_name_are_undone() {
    let mut world = World::new();
    world.project = world.project.with_file_name("user");
    world.write("a", "0");
    world
        .model
        .runs("rm a")
        .runs(&opaque(&world, "touch cache"));
    let session = turn(&world, &[]);
    assert_has(
        undo(&world, &session).exits(0).stdout,
        "only the files that they name are known",
    );
    assert_eq!((world.read("a"), world.has("cache")), ("0".into(), true));
}

#[test]
fn a_turn_that_only_removed_ignored_folders_is_not_passed_over() {
    let world = repository(&[("a", "0"), (".gitignore", "build\nnode_modules\n")]);
    world.write("build/app", "built");
    world.write("node_modules/x/index.js", "installed");
    overwrites(&world, "a", "1");
    let session = turn(&world, &[]);
    for command in ["rm -rf build", "rm -rf node_modules"] {
        world.model.runs(command);
        turn(&world, &["--continue"]);
    }

    assert_has(
        undo(&world, &session).exits(0).stdout,
        "`node_modules` held build output or packages",
    );
    undo(&world, &session).ok();
    assert_eq!([world.read("build/app"), world.read("a")], ["built", "1"]);

    turn(&world, &["--continue"]);
    assert_has(
        undo(&world, &session).exits(0).stdout,
        "undo passed over 1 later turn",
    );
    assert_eq!(world.read("a"), "0");
}

#[test]
fn a_turn_covers_what_its_subagents_did() {
    let world = repository(&[("earlier", "0"), ("shared", "0"), ("generated", "0")]);
    overwrites(&world, "earlier", "1");
    let session = turn(&world, &[]);
    overwrites(&world, "shared", "parent");
    world
        .model
        .calls("delegate", json!({ "task": "work", "name": "child" }));
    overwrites(&world, "shared", "child");
    world
        .model
        .runs(&opaque(&world, "printf child > generated"))
        .says("did it");
    turn(&world, &["--session", &session]);
    let contents = || ["earlier", "shared", "generated"].map(|name| world.read(name));

    undo(&world, &session).ok();
    assert_eq!(contents(), ["1", "0", "0"]);
    redo(&world, &session).ok();
    undo(&world, "child").ok();
    assert_eq!(contents(), ["1", "parent", "0"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_turns_changes_are_its_own_when_the_file_system_has_another_clock() {
    for shift in [-2, 2] {
        let world = repository(&[("named", "0"), ("generated", "0")]);
        let _daemon = world.daemon_with_clock_ahead(shift);

        world.model.runs("printf 1 > named").runs(&opaque(
            &world,
            "printf 1 > generated; mkdir new; touch new/file",
        ));
        let session = turn(&world, &[]);
        undo(&world, &session).ok();
        assert_eq!(
            [world.read("named"), world.read("generated")],
            ["0", "0"],
            "with {shift}"
        );
        assert!(!world.has("new"), "with {shift}");
    }
}

#[test]
fn an_edit_and_its_undo_keep_extended_attributes() {
    let world = World::new();
    world.write("a", "0");
    if xattr::set(world.path("a"), "user.origin", b"camera").is_err() {
        return leave_out("a temporary folder that can hold extended attributes");
    }
    overwrites(&world, "a", "1");
    let session = turn(&world, &[]);
    let origin = || xattr::get(world.path("a"), "user.origin").unwrap();
    assert_eq!(
        (world.read("a"), origin()),
        ("1".into(), Some(b"camera".into()))
    );
    undo(&world, &session).ok();
    assert_eq!(
        (world.read("a"), origin()),
        ("0".into(), Some(b"camera".into()))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn an_edit_keeps_an_access_list_and_adds_none() {
    // A version, and then the tag, rights and id of the owner, one more user, the group, the mask
    // and others.
    let mut list = 2_u32.to_le_bytes().to_vec();
    for (tag, rights, id) in [
        (1, 6, !0),
        (2, 4, 1234),
        (4, 0, !0),
        (16, 4, !0),
        (32, 0, !0),
    ] {
        list.extend([u16::to_le_bytes(tag), u16::to_le_bytes(rights)].concat());
        list.extend(u32::to_le_bytes(id));
    }
    let world = World::new();
    world.write("shared", "0");
    world.write("team/private", "0");
    if xattr::set(world.path("shared"), "system.posix_acl_access", &list).is_err() {
        return leave_out("a temporary folder that can hold access control lists");
    }
    xattr::set(world.path("team"), "system.posix_acl_default", &list).unwrap();
    overwrites(&world, "shared", "1");
    overwrites(&world, "team/private", "1");
    turn(&world, &[]);

    let after = |name| {
        (
            world.read(name),
            xattr::get(world.path(name), "system.posix_acl_access").unwrap(),
        )
    };
    assert_eq!(after("shared"), ("1".into(), Some(list)));
    assert_eq!(after("team/private"), ("1".into(), None));
}
