//! Commands that destroy what git cannot give back.

use super::*;

/// Returns a repository with ignored data, build output, a draft and an uncommitted edit.
fn shop() -> World {
    let world = repository(&[
        ("src/app.js", "committed"),
        (".gitignore", "*.local\ndata/\nnode_modules/\ndist/\n"),
    ]);
    world.write("src/app.js", "edited");
    world.write("src/draft.js", "draft");
    world.write("settings.local", "settings");
    world.write("data/shop.sqlite", "rows");
    world.write("node_modules/x/index.js", "installed");
    wait_for_the_clock(&world);
    world
}

#[track_caller]
fn assert_whole(world: &World, command: &str) {
    let files = [
        "src/app.js",
        "src/draft.js",
        "settings.local",
        "data/shop.sqlite",
    ];
    let contents = files.map(|name| fs::read_to_string(world.path(name)).unwrap_or_default());
    assert_eq!(
        contents,
        ["edited", "draft", "settings", "rows"],
        "after `{command}`"
    );
}

#[test]
fn what_a_command_destroys_is_saved_first() {
    let world = shop();
    for command in [
        "git clean -fdx",
        "git clean -fdX",
        "rm -rf data",
        "rm -rf ./*",
        "cd data && rm *.sqlite",
        "find data -type f -delete",
        "echo data | xargs rm -r",
        "echo > data/shop.sqlite",
        "mv settings.local data/shop.sqlite",
        "git reset --hard && git clean -fd",
    ] {
        world.model.runs(command);
        let session = turn(&world, &[]);
        assert_has(undo(&world, &session).ok(), "restored");
        assert_whole(&world, command);
    }
}

#[test]
fn without_git_a_removed_folder_comes_back() {
    let world = World::new();
    world.write("src/deep/a.py", "code");
    symlink("deep/a.py", world.path("src/link")).unwrap();
    world.model.runs("rm -rf src");
    let session = turn(&world, &[]);
    assert!(!world.has("src"));
    undo(&world, &session).ok();
    assert_eq!(world.read("src/link"), "code");
}

#[test]
fn work_in_a_submodule_or_a_nested_repository_is_saved_too() {
    let world = repository(&[("a", "a")]);
    for folder in ["../library", "nested"] {
        world.write(&format!("{folder}/lib.c"), "committed");
        for arguments in ["init -q", "add -A", "commit -qm first"] {
            world.git(&format!("-C {folder} {arguments}"));
        }
    }
    world.git("-c protocol.file.allow=always submodule -q add ../library vendor");
    world.git("commit -qm vendor");
    world.write("vendor/lib.c", "patched");
    world.write("nested/lib.c", "patched");
    wait_for_the_clock(&world);

    for command in [
        "git -C vendor reset --hard",
        "git submodule foreach git reset --hard",
        "cd nested && git checkout .",
        "git clean -ffd",
        "rm -rf nested",
    ] {
        // The guard for `.git` would object to the last.
        world.configure(json!({ "extensions": { "path-guard": { "mode": "warn" } } }));
        world.model.runs(command);
        let session = turn(&world, &[]);
        assert_has(undo(&world, &session).ok(), "/lib.c");
        assert_eq!(
            [world.read("vendor/lib.c"), world.read("nested/lib.c")],
            ["patched"; 2],
            "after `{command}`"
        );
        world.git("-C nested cat-file -e HEAD:lib.c");
    }
}

#[test]
fn you_and_the_model_are_told_what_git_threw_away_and_how_to_get_it_back() {
    let world = shop();
    for command in [
        "git reset --hard",
        "git checkout .",
        "git restore src",
        "git checkout -f work",
    ] {
        world.model.runs(command).says("done");
        let shown = world.run(&["--yolo"], "work").exits(0).stderr;
        let session = world.latest_session();
        assert_eq!(world.read("src/app.js"), "committed");
        for told in [shown, world.model.last_result()] {
            assert_has(&told, "threw away uncommitted work in src/app.js.");
            assert_has(&told, &format!("`wstack undo {session} src/app.js`"));
        }
        world
            .wstack(&["undo", &session, "src/app.js", "--yes"])
            .ok();
        assert_whole(&world, command);
    }
}

#[test]
fn git_commands_that_throw_nothing_away_say_nothing() {
    let world = shop();
    for command in [
        "git clean -ndx",
        "git checkout -q -b other",
        "git restore .gitignore",
        "git reset -q",
    ] {
        world.model.runs(command);
        turn(&world, &[]);
        assert_lacks(world.model.last_result(), "threw away");
    }
}

#[test]
fn the_turns_own_work_can_be_had_back_after_it_reset_the_checkout() {
    let world = repository(&[("a", "committed")]);
    overwrites(&world, "a", "an hour's work");
    world.model.runs("git reset --hard");
    let session = turn(&world, &[]);
    world.wstack(&["undo", &session, "a", "--yes"]).ok();
    assert_eq!(world.read("a"), "an hour's work");
}

#[test]
fn a_command_that_would_destroy_more_than_can_be_saved_is_blocked() {
    let world = shop();
    write_huge(&world, "data/video.raw");
    for command in [
        "git clean -fdx",
        "rm -rf data",
        "rm data/*",
        "echo > data/video.raw",
        "find data -delete",
        "mv data old && rm -r old",
        "d=data; rm -r \"$d\"",
    ] {
        world.model.runs(command);
        turn(&world, &[]);
        assert_has(
            world.model.last_result(),
            "git has no copy of data/video.raw",
        );
        assert_has(world.model.last_result(), "nothing was run");
        assert_eq!(
            world.path("data/video.raw").metadata().unwrap().len(),
            3 << 30
        );
        assert_whole(&world, command);
    }
}

#[test]
fn a_huge_file_stops_no_command_that_leaves_it_or_may_remove_it() {
    let world = shop();
    for name in ["data/video.raw", "dist/bundle.js", "node_modules/x/blob"] {
        write_huge(&world, name);
    }
    for command in [
        "git clean -fd",
        "git clean -fdx src",
        "git checkout -- .",
        "echo more >> data/video.raw",
        "ln -s data/video.raw latest && rm latest",
        "mv data/video.raw data/film.raw",
        "truncate -s 3G scratch.bin",
        "rm scratch.bin",
        "rm -rf dist",
        "git clean -fdx -e data",
    ] {
        world.model.runs(&format!("{command} && echo it ran"));
    }
    turn(&world, &[]);
    for result in world.model.last_request().results() {
        assert_has(result, "it ran\n");
    }
    assert_eq!(
        ["data/film.raw", "dist", "node_modules"].map(|name| world.has(name)),
        [true, false, false]
    );
}

#[test]
fn a_removal_is_blocked_when_no_copy_can_be_written() {
    let world = shop();
    world.model.runs("touch a");
    let store = store(&world, &turn(&world, &[]));
    fs::remove_dir_all(&store).unwrap();
    fs::write(&store, "not a folder").unwrap();

    world.model.runs("rm -rf data");
    turn(&world, &[]);
    assert_has(world.model.last_result(), "could not be saved first");
    assert_whole(&world, "rm -rf data");
}

#[test]
fn what_a_background_command_removes_after_the_turn_can_be_had_back() {
    let world = shop();
    let command = format!("{WAIT_FOR_GO}; rm -rf data");
    world
        .model
        .calls("bash", json!({ "command": command, "background": true }));
    let session = turn(&world, &[]);
    world.let_command_finish();
    eventually("the folder is removed", || {
        (!world.has("data")).then_some(())
    });

    world
        .wstack(&["undo", &session, "data", "--yes", "--force"])
        .ok();
    assert_whole(&world, &command);
}

#[test]
fn a_part_of_ignored_output_comes_back() {
    for command in [
        "cd out && rm -r run",
        "rm -rf out/*",
        "git clean -qfdx out/run",
    ] {
        let world = repository(&[(".gitignore", "out\n")]);
        world.write("out/run/results.csv", "rows");
        world.model.runs(command);
        let session = turn(&world, &[]);

        assert_lacks(undo(&world, &session).ok(), "does not bring back");

        assert_eq!(world.read("out/run/results.csv"), "rows", "{command}");
    }
}

/// Makes a repository in the folder `api`, with a committed file, an uncommitted edit and an
/// untracked file.
fn add_repository(world: &World) {
    world.write("api/clean", "committed");
    world.write("api/dirty", "committed");
    for arguments in ["init -q", "add -A", "commit -qm files", "gc -q"] {
        world.git(&format!("-C api {arguments}"));
    }
    world.write("api/dirty", "mine");
    world.write("api/new", "mine");
    wait_for_the_clock(world);
}

#[test]
fn what_a_command_does_in_a_nested_repository_is_undone() {
    let stash = "git -C api -c user.name=T -c user.email=t@example.invalid stash -qu; git -C api stash drop";
    for world in [
        World::new(),
        repository(&[]),
        repository(&[(".gitignore", "api\n")]),
    ] {
        add_repository(&world);
        let formatter = opaque(
            &world,
            "cd ${1:-.}; for file in * made; do echo formatted > $file; done",
        );
        for command in [
            &format!("cd api && {formatter}"),
            &format!("{formatter} api"),
            stash,
        ] {
            world.model.runs(command);
            let session = turn(&world, &[]);
            assert_eq!(
                world.read("api/dirty").trim(),
                if command == stash {
                    "committed"
                } else {
                    "formatted"
                }
            );

            undo(&world, &session).ok();

            let contents = ["api/clean", "api/dirty", "api/new"].map(|name| world.read(name));
            assert_eq!(contents, ["committed", "mine", "mine"], "{command}");
            assert!(!world.has("api/made"), "{command}");
        }
    }
}

#[test]
fn a_removed_folder_comes_back_with_its_mode_and_its_empty_folders() {
    let world = repository(&[("private/key", "x")]);
    fs::set_permissions(world.path("private"), PermissionsExt::from_mode(0o700)).unwrap();
    add_repository(&world);
    world
        .model
        .runs(&opaque(&world, "rm -r private"))
        .runs("mkdir scratch")
        .runs("rm -rf api scratch");
    let session = turn(&world, &[]);

    for _ in 0..2 {
        undo(&world, &session).ok();
        assert_eq!(
            world
                .path("private")
                .metadata()
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o700
        );
        // Without these, git takes the folder for a part of the repository around it.
        assert!(world.has("api/.git/refs/heads") && !world.has("scratch"));

        redo(&world, &session).ok();
        assert!(!world.has("api") && !world.has("private"));
    }
}

#[test]
fn a_database_is_undone_together_with_its_log() {
    let world = repository(&[(".gitignore", "*.db*\n")]);
    world.write("shop.db", "pages");
    world
        .model
        .runs(&opaque(&world, "echo deletions > shop.db-wal"));
    let session = turn(&world, &[]);

    world.wstack(&["undo", &session, "shop.db", "--yes"]).ok();

    assert!(!world.has("shop.db-wal"));
    assert_eq!(world.read("shop.db"), "pages");
}

#[test]
fn undo_says_when_the_work_that_git_threw_away_lies_further_back() {
    let world = shop();
    world.model.runs("git checkout .");
    let session = turn(&world, &[]);
    overwrites(&world, "src/app.js", "later");
    turn(&world, &["--continue"]);
    let undo_it = || {
        world
            .wstack(&["undo", &session, "src/app.js", "--yes"])
            .ok()
    };

    assert_has(
        undo_it(),
        "still earlier versions of src/app.js; run it again",
    );
    assert_lacks(undo_it(), "still earlier");

    assert_whole(&world, "git checkout .");
}

#[test]
fn undo_names_the_nested_repositories_that_it_did_not_look_into() {
    let world = repository(&[]);
    add_repository(&world);
    world.model.runs(&opaque(&world, "touch notes"));
    let session = turn(&world, &[]);

    assert_has(
        undo(&world, &session).ok(),
        "did not look into these repositories, which no command named: api.",
    );
}

#[test]
fn a_repository_that_the_turn_cloned_stays_whole_and_is_named() {
    for command in [
        "git clone -q . copy",
        "git clone -q . copy && echo more >> copy/a",
    ] {
        let world = repository(&[("a", "committed")]);
        world.model.runs(command);
        let session = turn(&world, &[]);

        assert_has(undo(&world, &session).ok(), "`copy` is a new repository");

        assert!(world.has("copy/a") && world.has("copy/.git"), "{command}");
    }
}
