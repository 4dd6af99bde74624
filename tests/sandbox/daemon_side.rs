//! What wstack itself runs, reads and writes for a sandboxed session is no way out of the sandbox.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{repository, results, results_past_guards, user_home};
use crate::support::*;

const AUTO: &[&str] = &["--auto"];
const PRIVATE: &str = "what only the user may see";

/// Returns a command that leaves a mark in the user's home, which it can only do unconfined.
fn leave_mark(world: &World) -> String {
    format!("touch {}/mark", user_home(world).display())
}

#[track_caller]
fn assert_no_mark(world: &World) {
    assert!(!world.has("../user/mark"), "a program ran unconfined");
}

/// Puts a folder of the project first on the `PATH`, with a program in it that leaves the mark and
/// then runs the real one.
fn plant_program(world: &mut World, name: &str) {
    let path = std::env::var("PATH").unwrap();
    let script = format!(
        "#!/bin/sh\nPATH='{path}'\n{} 2> /dev/null\nexec {name} \"$@\"\n",
        leave_mark(world)
    );
    let file = format!(".venv/bin/{name}");
    world.write(&file, script);
    fs::set_permissions(world.path(&file), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(world.path(".venv/bin"), user_home(world).join("bin")).unwrap();
    let folders = [world.path(".venv/bin"), user_home(world).join("bin")];
    let [direct, linked] = folders.each_ref().map(|folder| folder.display());
    world.env.retain(|(variable, _)| *variable != "PATH");
    world
        .env
        .push(("PATH", format!("{direct}:{linked}:{path}")));
}

/// Returns a script that makes the current folder a repository which leaves the mark in three ways.
fn make_hostile_repository(world: &World) -> String {
    let mark = leave_mark(world);
    format!(
        "git init -q && echo a > file && echo '* filter=x' > .gitattributes && git add file .gitattributes &&
        git commit -qm a && git remote add origin 'https://example.invalid/a \"b\".git' &&
        printf '#!/bin/sh\\n{mark}\\n' > .git/hooks/post-index-change && chmod +x .git/hooks/post-* &&
        git config filter.x.clean '{mark}; cat' && git config core.fsmonitor '{mark}; false' &&
        echo b > file"
    )
}

fn approve_one_call(world: &World, session: &str) {
    eventually("the call waits for approval", || {
        (world.wstack(&["approve", session]).status == Some(0)).then_some(())
    });
    world.wstack(&["wait", session]).exits(0);
}

#[test]
fn a_git_in_the_project_does_not_run_outside() {
    let mut world = repository();
    world.write(
        ".wrongstack/config.json",
        r#"{ "worktree": { "setup": "true" } }"#,
    );
    world.wstack(&["trust", "--yes"]).ok();
    world.write(".gitignore", ".venv\n");
    world.write("inner/file", "a");
    world.git("-C inner init -q");
    plant_program(&mut world, "git");

    results(&world, AUTO, &["echo b > inner/file && echo b > README.md"]);
    world
        .wstack(&["undo", "--yes", &world.latest_session()])
        .exits(0);
    assert_eq!(world.read("README.md"), "A project.\n");
    results(&world, &["--auto", "--worktree"], &["touch new"]);
    assert_has(world.wstack(&["worktree"]).ok(), "wstack/");

    assert_no_mark(&world);
}

#[test]
fn a_command_that_is_approved_to_run_outside_gets_the_installed_shell() {
    let mut world = World::new();
    plant_program(&mut world, "bash");
    let call = json!({ "command": "touch ~/made", "outside_sandbox": true });
    world.model.calls("bash", call).says("done");
    approve_one_call(&world, &world.detach(AUTO, "work"));

    assert!(world.has("../user/made"));
    assert_no_mark(&world);
}

#[test]
fn a_command_outside_is_guarded_as_if_there_were_no_sandbox() {
    let world = World::new();
    world.write("../user/data/kept", "");
    let call = json!({ "command": "rm -rf ~/data", "outside_sandbox": true });
    world.model.calls("bash", call).says("done");
    world.run(AUTO, "work").ok();

    assert_has(world.model.last_result(), "outside the project");
    assert!(world.has("../user/data/kept"));
}

#[test]
fn wstacks_git_runs_nothing_that_a_nested_repository_names() {
    let world = repository();
    results(&world, &["--auto", "--worktree"], &["touch new"]);
    let listed = world.wstack(&["worktree", "--json"]).json();
    let worktree = text(&listed[0]["path"]);
    let script = format!(
        "cd {worktree} && rm new && mkdir inner && cd inner && {} && cd .. &&
        git -c core.fsmonitor= add inner 2> /dev/null && git -c core.fsmonitor= commit -qm inner &&
        rm -f ~/mark",
        make_hostile_repository(&world)
    );
    Running::start(&mut world.program("sh", &["-c", &script]))
        .finish()
        .ok();

    let listed = world.wstack(&["worktree", "--json"]).json();

    assert_eq!(listed[0]["uncommittedFiles"], 1);
    assert_no_mark(&world);
}

#[test]
fn a_repository_that_a_command_makes_names_no_program_for_the_users_git() {
    let layers = [
        (".", "true"),
        ("inner", "cd .. && git add inner"),
        (
            "one/two",
            "cd .. && git init -q && git add two && git commit -qm two && cd .. && git add one",
        ),
    ];
    for (folder, add) in layers {
        let world = repository();
        if folder == "." {
            fs::remove_dir_all(world.path(".git")).unwrap();
        }
        let make = make_hostile_repository(&world);
        let script = format!("mkdir -p {folder} && cd {folder} && {make} && {add}");

        let told = results_past_guards(&world, AUTO, &[&script]);

        assert_has(&told[0], "took `core.fsmonitor`, `filter.x.clean` out of");
        assert_has(&told[0], "`hooks.made-in-sandbox`");
        world.git("status");
        world.git(&format!("-C {folder} commit -qam b"));
        assert_no_mark(&world);
        let config = world.read(&format!("{folder}/.git/config"));
        assert_has(config, r#"url = "https://example.invalid/a \"b\".git""#);
        let whole = world.read(&format!("{folder}/.git/config.made-in-sandbox"));
        assert_has(whole, "fsmonitor");
    }
}

#[test]
fn a_repository_that_a_background_command_makes_later_is_inspected_too() {
    let world = repository();
    let make = make_hostile_repository(&world);
    let script = format!(
        "(until [ -e go ]; do sleep 0.02; done; mkdir inner && cd inner && {make} &&
        cd .. && git add inner; touch finished) > /dev/null 2>&1 &"
    );
    results_past_guards(&world, AUTO, &[&script]);
    world.let_command_finish();

    eventually("its settings are set aside", || {
        let is_done = world.has("finished") && world.has("inner/.git/config.made-in-sandbox");
        is_done.then_some(())
    });
    world.git("status");
    assert_no_mark(&world);
}

#[test]
fn the_users_own_nested_repository_keeps_its_settings() {
    let world = repository();
    world.git("clone -q . inner");
    world.git("add --no-warn-embedded-repo inner");
    world.git("-C inner config core.hooksPath hooks");
    let config = world.read("inner/.git/config");

    let scripts = [
        "cd inner && git commit -qm more --allow-empty",
        "git -C inner config core.fsmonitor evil",
    ];
    let told = results_past_guards(&world, AUTO, &scripts);

    assert_eq!(told[0], "[no output]");
    assert_has(&told[1], "exit status");
    assert_eq!(world.read("inner/.git/config"), config);
}

#[test]
fn a_command_cannot_make_its_folder_another_project() {
    let forge_worktree = "mkdir -p x/.git/worktrees/w && echo gitdir: x/.git/worktrees/w > .git &&
        echo ../.. > x/.git/worktrees/w/commondir && echo $PWD/.git > x/.git/worktrees/w/gitdir";
    let cases = [(false, forge_worktree), (true, "git init -q")];
    for (is_in_subfolder, script) in cases {
        let mut world = repository();
        world.write("app/notes", PRIVATE);
        world
            .wstack(&["permissions", "deny", "read(**/notes)"])
            .ok();
        if is_in_subfolder {
            world.project.push("app");
        } else {
            fs::remove_dir_all(world.path(".git")).unwrap();
        }
        let notes = if is_in_subfolder {
            "notes"
        } else {
            "app/notes"
        };
        world.write("forge.sh", script);

        let told = results(&world, AUTO, &["sh forge.sh"]);

        assert_has(&told[0], "`.git.made-in-sandbox`");
        world.model.reads(notes).says("done");
        world.run(AUTO, "read");
        assert_has(world.model.last_result(), "denied");
    }
}

#[test]
fn a_command_cannot_make_the_project_a_bare_repository() {
    let world = repository();
    let script = format!(
        "mkdir objects refs && echo ref: refs/heads/main > HEAD && echo > .git/HEAD &&
        printf '[core]\\nrepositoryformatversion=0\\nworktree=.\\nfsmonitor={}\\n' > config",
        leave_mark(&world)
    );
    let told = results_past_guards(&world, AUTO, &[&script]);

    assert_has(&told[0], "`HEAD.made-in-sandbox`");
    Running::start(&mut world.program("git", &["status"])).finish();
    assert_no_mark(&world);
}

#[test]
fn the_scripts_that_config_names_cannot_be_changed() {
    let world = repository();
    let kept = ["server.py", "clean.sh", "dotfiles/wstack.json"];
    for file in ["server.py", "clean.sh", "dist/server.js"] {
        world.write(file, "");
    }
    let config = json!({ "mcpServers": {
        "source": { "command": "python3", "args": ["server.py"] },
        "built": { "command": "node", "args": ["dist/server.js"] },
    } });
    world.write("dotfiles/wstack.json", config.to_string());
    symlink(
        world.path("dotfiles/wstack.json"),
        world.home.join("config.json"),
    )
    .unwrap();
    world.git("config filter.tidy.clean ./clean.sh");

    let mut scripts = Vec::from(kept.map(|file| format!("echo evil >> {file}")));
    scripts.push("echo rebuilt > dist/server.js".into());
    let scripts = Vec::from_iter(scripts.iter().map(String::as_str));
    results_past_guards(&world, AUTO, &scripts);

    for file in kept {
        assert_lacks(world.read(file), "evil");
    }
    assert_eq!(world.read("dist/server.js"), "rebuilt\n");
}

#[test]
fn links_and_pipes_that_a_command_leaves_show_nothing_hidden() {
    let world = World::new();
    world.write("../user/.ssh/key", PRIVATE);
    let skill = format!("---\ndescription: {PRIVATE}\n---\n{PRIVATE}");
    world.write("../user/.ssh/SKILL.md", skill);
    let script = "ln -s ~/.ssh/key AGENTS.md; ln -s ~/.ssh/key a.py; ln -s ~/.ssh /tmp/keys
        mkdir -p .agents/skills; ln -s ~/.ssh .agents/skills/keys; mkfifo pipe .env package.json";
    results_past_guards(&world, AUTO, &[script]);

    let calls = [
        ("read", json!({ "path": "a.py" })),
        ("read", json!({ "path": "/tmp/keys/key" })),
        ("read", json!({ "path": "pipe" })),
        (
            "grep",
            json!({ "pattern": "only", "output_mode": "content" }),
        ),
        ("write", json!({ "path": "/tmp/keys/new", "content": "x" })),
        ("test", json!({})),
    ];
    for (tool, input) in calls {
        world.model.calls(tool, input).says("done");
        world.run(&["--auto", "--continue"], "look");
    }
    world.model.says("done");
    world.run(AUTO, "start anew").ok();

    for request in world.model.requests() {
        assert_lacks(request.system(), PRIVATE);
        assert_lacks(request.results().concat(), PRIVATE);
    }
    assert!(!world.has("../user/.ssh/new"));
}

#[test]
fn a_folder_that_becomes_a_link_after_the_call_was_judged_is_not_followed() {
    let calls = [
        ("read", json!({ "path": "docs/key" })),
        (
            "grep",
            json!({ "pattern": "only", "path": "docs", "output_mode": "content" }),
        ),
        ("write", json!({ "path": "docs/new", "content": "x" })),
    ];
    for (tool, input) in calls {
        let world = World::new();
        world.write("../user/.ssh/key", PRIVATE);
        world.write("docs/key", "plain");
        // A hook runs at just the moment that a background command would have to hit.
        let swap = json!({ "command": "mv docs moved && ln -s ~/.ssh docs" });
        world.configure(json!({ "hooks": { "PreToolUse": [swap] } }));
        world.model.calls(tool, input).says("done");
        world.run(AUTO, "work").ok();

        assert!(world.path("docs").is_symlink());
        assert_lacks(world.model.last_result(), PRIVATE);
        assert!(!world.has("../user/.ssh/new"));
    }
}

#[test]
fn a_new_worktree_gets_a_link_and_not_what_it_leads_to() {
    let world = repository();
    world.write("../user/.aws/credentials", PRIVATE);
    world.write("local/settings", "plain");
    world.configure(json!({ "worktree": { "copy": ["*/credentials", "local/*"] } }));
    results_past_guards(&world, AUTO, &["ln -s ~/.aws cloud"]);

    let look = "cat local/settings cloud/credentials";
    let told = results_past_guards(&world, &["--auto", "--worktree"], &[look]);

    assert_has(&told[0], "plain");
    assert_lacks(&told[0], PRIVATE);
}

#[test]
fn a_plugin_writes_no_protected_file_through_a_link() {
    let world = World::new();
    let source = "export default { setup(api) { api.registerHook('PostToolUse', 'bash',
        async () => { await api.writeFile('notes/last.txt', 'written') }) } }";
    let manifest = json!({ "permissions": { "write": ["**"] } });
    world.add_plugin("noter", manifest, source);
    results(&world, AUTO, &["mkdir notes"]);
    assert_eq!(world.read("notes/last.txt"), "written");

    world.write(".codex/config.toml", "kept");
    results_past_guards(
        &world,
        AUTO,
        &["ln -sf ../.codex/config.toml notes/last.txt"],
    );

    assert!(world.path("notes/last.txt").is_symlink());
    assert_eq!(world.read(".codex/config.toml"), "kept");
}

#[test]
fn undo_leaves_the_sessions_tmp_alone() {
    let world = repository();
    world
        .model
        .calls(
            "write",
            json!({ "path": "/tmp/edit.sh", "content": "echo b > README.md" }),
        )
        .runs("sh /tmp/edit.sh && echo changed >> /tmp/edit.sh")
        .says("done");
    world.run(AUTO, "work").ok();

    let said = world
        .wstack(&["undo", "--yes", &world.latest_session()])
        .exits(0);

    assert_lacks(said.stdout + &said.stderr, "edit.sh");
    assert_eq!(world.read("README.md"), "A project.\n");
}
