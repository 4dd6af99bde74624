//! Which project a folder is: after a rename, beside a copy, and under a dotfiles repository.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn wstack(world: &World, command: &str) -> Ran {
    world.wstack(&Vec::from_iter(command.split(' ')))
}

/// Trusted, with a rule of each kind, a memory, mail, and the session `elder`, which worked in
/// `src`.
fn lived_in() -> World {
    let mut world = World::new();
    world.write("src/notes.txt", "as it was\n");
    world.write(
        ".wrongstack/config.json",
        r#"{ "extensions": { "cost-tracker": { "budgetLimit": 5 } } }"#,
    );
    for arguments in ["init -q -b work", "add --all", "commit -qm first"] {
        world.git(arguments);
    }
    for command in [
        "trust --yes",
        "permissions deny bash(curl)",
        "permissions allow bash(make)",
    ] {
        wstack(&world, command).ok();
    }
    world.model.calls(
        "remember",
        json!({ "text": "The project uses make.", "scope": "project-memory" }),
    );
    world.model.runs("echo as it is > notes.txt").says("Done.");
    world.project.push("src");
    world.run(&["--yolo", "--name", "elder"], "go").ok();
    world.project.pop();
    wstack(&world, "mail send --to elder Unread.").ok();
    world
}

/// Renames the project's folder and goes on in it. Returns its old path.
fn rename(world: &mut World, name: &str) -> PathBuf {
    let new = world.home.with_file_name(name);
    fs::create_dir_all(new.parent().unwrap()).unwrap();
    fs::rename(&world.project, &new).unwrap();
    std::mem::replace(&mut world.project, new)
}

fn copy(world: &World, to: &Path) {
    Running::start(world.program("cp", &["-a", "."]).arg(to))
        .finish()
        .ok();
}

fn is_trusted(world: &World) -> bool {
    wstack(world, "trust --status --json").json()["trusted"] == true
}

fn rules(world: &World) -> String {
    wstack(world, "permissions list").exits(0).stdout
}

#[track_caller]
fn assert_whole(world: &World) {
    assert!(is_trusted(world));
    assert_has(rules(world), "bash(make)");
    world.bash("curl --version").fails(1, "denied by the rule");
    assert_has(wstack(world, "memory list").ok(), "uses make");
    assert_has(wstack(world, "mail list").ok(), "Unread.");
    let elder = world
        .sessions()
        .into_iter()
        .find(|session| session["name"] == "elder")
        .unwrap();
    assert_eq!(elder["project"], json!(world.project));
    assert!(wstack(world, "cost --json").json()["total"]["calls"].as_u64() >= Some(3));
}

#[track_caller]
fn assert_fresh(world: &World) {
    assert!(!is_trusted(world));
    assert_lacks(rules(world), "bash(");
    assert!(world.sessions().is_empty());
    assert_eq!(wstack(world, "mail list --json").json(), json!([]));
    assert_eq!(wstack(world, "cost --json").json()["total"]["calls"], 0);
    assert_has(world.bash("pwd").ok(), world.project.to_str().unwrap());
}

#[test]
fn everything_follows_a_renamed_folder_and_outlasts_a_crash_and_a_lost_index() {
    let mut world = lived_in();
    world.bash("true").ok();
    let private = world.path("src/private.txt");
    wstack(
        &world,
        &format!("permissions deny read({})", private.display()),
    )
    .ok();
    world.write("src/private.txt", "private\n");

    rename(&mut world, "renamed");

    assert_whole(&world);
    world
        .tool("read", json!({ "path": "src/private.txt" }))
        .fails(1, "denied");
    wstack(&world, "undo elder --yes").ok();
    assert_eq!(world.read("src/notes.txt"), "as it was\n");
    world.kill_daemon();
    assert_whole(&world);
    wstack(&world, "daemon stop").ok();
    fs::remove_dir_all(world.home.join("index")).unwrap();
    rename(&mut world, "far/away/again");
    assert_whole(&world);
    world.model.runs("pwd").says("ok");
    world.run(&["--yolo", "--continue"], "where?").ok();
    assert_has(world.model.last_result(), "far/away/again\n");

    rename(&mut world, "project");
    assert_whole(&world);
}

#[test]
fn a_session_that_is_followed_goes_on_in_the_new_place_with_no_command_run_there() {
    let mut world = lived_in();
    let session = world.latest_session();
    let mut follower = world.subscribe(&session);
    follower.events_until("turn.completed");

    let old = rename(&mut world, "renamed").join("src");

    world.write(".env", "DB_PASSWORD=plum-Harbor-7741\n");
    world.model.runs("cut -d= -f2 ../.env; pwd").says("Here.");
    world.rpc().call(
        "turn/start",
        json!({ "sessionId": session, "prompt": "where?", "yolo": true, "cwd": old }),
    );
    assert_eq!(
        follower.events_until("turn.completed").pop().unwrap()["answer"],
        "Here."
    );
    assert_has(world.model.last_result(), "renamed/src\n");
    assert_lacks(world.model.last_result(), "plum-Harbor");
}

#[test]
fn a_running_turn_does_not_go_on_in_a_new_folder_at_the_old_path() {
    let mut world = lived_in();
    world.model.runs(WAIT_FOR_GO);
    let turn = world.start(&["--yolo", "--name", "busy"], "go");
    world.pid_in("pid");

    let old = rename(&mut world, "renamed");
    fs::create_dir(old).unwrap();
    world.sessions();

    assert_has(turn.finish().stderr, "the project's folder is now");
    world.model.runs("pwd").says("ok");
    world.run(&["--yolo", "--session", "busy"], "again").ok();
    assert_has(world.model.last_result(), "renamed\n");
}

#[test]
fn jobs_follow_by_themselves() {
    let mut world = World::new();
    world.model.answers_with(|request| {
        if request.prompts()[0] == "Tidy." && request.results().is_empty() {
            Reply::call("bash", json!({ "command": "basename \"$PWD\" >> proof" }))
        } else {
            Reply::text("Done.")
        }
    });
    world.configure(json!({ "jobs": { "debounceMs": 10 } }));
    let model = world.wire.model();
    wstack(
        &world,
        &format!("cron add tidy --every 1s --yolo --model {model} Tidy."),
    )
    .ok();
    wstack(&world, &format!("watch add *.md --model {model} Look.")).ok();

    rename(&mut world, "renamed");

    eventually("the schedule runs in the new place", || {
        let proof = fs::read_to_string(world.path("proof")).ok()?;
        proof.contains("renamed\n").then_some(())
    });
    eventually("the watcher sees a change", || {
        world.write("notes.md", "new");
        let mut requests = world.model.requests().into_iter();
        requests.find(|request| request.prompts()[0].contains("notes.md"))
    });
    wstack(&world, "daemon stop").ok();
    assert_eq!(
        wstack(&world, "cron list --json").json()[0]["project"],
        json!(world.project)
    );
}

#[test]
fn worktrees_follow_and_keep_the_main_checkouts_rules() {
    let mut world = lived_in();
    world.model.runs("echo new > new.txt").says("Written.");
    world
        .run(&["--yolo", "--worktree", "--name", "apart"], "go")
        .ok();
    let worktree = PathBuf::from(text(
        &wstack(&world, "worktree list --json").json()[0]["path"],
    ));
    wstack(&world, "daemon stop").ok();

    rename(&mut world, "far/away/renamed");

    let main = std::mem::replace(&mut world.project, worktree);
    world.bash("curl --version").fails(1, "denied by the rule");
    world.project = main;
    assert_eq!(
        wstack(&world, "worktree list --json").json()[0]["uncommittedFiles"],
        1
    );
    world.model.runs("git status --short").says("ok");
    world.run(&["--yolo", "--continue"], "again").ok();
    assert_has(world.model.last_result(), "?? new.txt");
}

#[test]
fn a_copy_a_clone_and_a_new_folder_at_the_old_path_are_other_projects() {
    let mut world = lived_in();
    world.bash("true").ok();
    copy(&world, &world.home.with_file_name("copy"));
    world.git("clone -q . ../clone");
    let old = rename(&mut world, "renamed");
    copy(&world, &old);

    // The old path is visited before the new one.
    for name in ["project", "copy", "clone"] {
        world.project = world.home.with_file_name(name);
        assert_fresh(&world);
    }

    world.project = world.home.with_file_name("renamed");
    assert_whole(&world);
}

#[test]
fn a_folder_in_the_place_of_a_lost_one_keeps_the_history_and_the_deny_rules_but_no_grant() {
    let mut world = lived_in();
    let old = rename(&mut world, "far/away/renamed");
    copy(&world, &old);
    let renamed = std::mem::replace(&mut world.project, old.clone());

    assert!(!is_trusted(&world));
    assert_lacks(rules(&world), "bash(make)");
    world.bash("curl --version").fails(1, "denied by the rule");
    assert_eq!(world.sessions().len(), 1);

    world.project = renamed;
    assert_whole(&world);
    world.project = old;
    assert!(!is_trusted(&world) && world.sessions().is_empty());
    assert_has(rules(&world), "bash(curl)");
}

#[test]
fn a_lost_folder_does_not_take_the_history_from_a_successor_that_has_carried_it_on() {
    let mut world = lived_in();
    let old = rename(&mut world, "far/away/renamed");
    copy(&world, &old);
    let renamed = std::mem::replace(&mut world.project, old.clone());
    world.model.says("ok");
    world.run(&[], "new work").ok();

    world.project = renamed;
    assert!(is_trusted(&world));
    assert_has(rules(&world), "bash(curl)");

    world.project = old;
    assert!(!is_trusted(&world));
    assert_eq!(world.sessions().len(), 2);
}

#[test]
fn two_projects_that_swap_their_names_keep_their_own_state() {
    let mut world = lived_in();
    let first = std::mem::replace(&mut world.project, world.home.with_file_name("second"));
    fs::create_dir(&world.project).unwrap();
    wstack(&world, "permissions deny bash(wget)").ok();
    let second = rename(&mut world, "aside");
    fs::rename(&first, &second).unwrap();
    rename(&mut world, "project");

    assert_has(rules(&world), "bash(wget)");
    assert!(world.sessions().is_empty());
    world.project = second;
    assert_whole(&world);
}

#[test]
fn a_link_left_under_the_old_name_and_a_renamed_parent_are_followed() {
    let mut world = lived_in();
    rename(&mut world, "code/app");
    assert_whole(&world);

    fs::rename(
        world.home.with_file_name("code"),
        world.home.with_file_name("src"),
    )
    .unwrap();
    std::os::unix::fs::symlink("src", world.home.with_file_name("code")).unwrap();

    world.project = world.home.with_file_name("src/app");
    assert_whole(&world);
}

#[test]
fn the_projects_of_a_home_from_before_folders_were_recorded_follow_too() {
    let mut world = lived_in();
    wstack(&world, "daemon stop").ok();
    fs::remove_file(world.home.join("folders.json")).unwrap();
    world.daemon();

    rename(&mut world, "renamed");

    assert_whole(&world);
}

/// The project that a session gets when it is started in this folder under the user's home.
fn project_of(world: &mut World, folder: &str) -> String {
    let user = world.home.with_file_name("user");
    world.project = user.join(folder);
    fs::create_dir_all(&world.project).unwrap();
    let session = world.create_session(&mut world.rpc());
    let summary = world
        .wstack(&["sessions", "show", text(&session), "--json"])
        .json();
    Path::new(text(&summary["project"]))
        .strip_prefix(user)
        .unwrap()
        .display()
        .to_string()
}

#[test]
fn a_repository_that_ignores_a_folder_is_not_its_project() {
    let mut world = World::new();
    world.project = world.home.with_file_name("user");
    world.write(".config/nvim/init.lua", "");
    world.write(".gitignore", "*\n");
    for arguments in [
        "init -q",
        "add --force .config .gitignore",
        "commit -qm dotfiles",
    ] {
        world.git(arguments);
    }
    wstack(&world, "permissions deny bash(curl)").ok();

    assert_eq!(project_of(&mut world, "notes/2024"), "notes/2024");
    assert_has(rules(&world), "bash(curl)");
    world
        .tool("read", json!({ "path": "../../.gitignore" }))
        .fails(1, "outside the project");
    assert_eq!(project_of(&mut world, "build"), "build");
    assert_eq!(project_of(&mut world, ".config/nvim"), "");

    world.write("../../.gitignore", "/private/\nbuild/\nnvim/\n");
    assert_eq!(project_of(&mut world, "private/taxes"), "private/taxes");
    for folder in ["notes/2024", "build", ".config/nvim"] {
        assert_eq!(project_of(&mut world, folder), "", "{folder}");
    }

    world.git("config status.showUntrackedFiles no");
    assert_eq!(project_of(&mut world, "notes/2024"), "notes/2024");
}

#[test]
fn a_repository_in_the_home_is_the_project_only_of_what_it_tracks() {
    let mut world = World::new();
    world.project = world.home.with_file_name("user");
    world.git("init -q");
    world.home = world.path(".wrongstack");
    world.project.push("notes");
    fs::create_dir(&world.project).unwrap();

    world.create_session(&mut world.rpc());

    assert_eq!(world.sessions()[0]["project"], json!(world.project));
}
