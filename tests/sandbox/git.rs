//! Commits work in the sandbox, and what is another checkout's or would run outside stays as it is.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{repository, results, results_past_guards};
use crate::support::*;

pub const IN_WORKTREE: &[&str] = &["--auto", "--worktree"];
pub const COMMIT: &str = "echo $RANDOM >> work && git add . && git commit -qm 'feat: work'";

pub fn git_says(world: &World, arguments: &str) -> String {
    let arguments = Vec::from_iter(arguments.split(' '));
    let printed = Running::start(&mut world.program("git", &arguments)).finish();
    printed.ok().trim().into()
}

#[test]
fn everyday_git_works_in_every_kind_of_checkout() {
    let scripts = [
        COMMIT,
        "echo more >> work && git stash -q && git stash pop -q && git commit -qa --amend --no-edit",
        "git cherry-pick side > /dev/null && git revert --no-edit HEAD > /dev/null",
        "git rebase -q --force-rebase HEAD~2 && git merge -q --no-edit side > /dev/null",
        "git tag made",
        "git status | grep -q 'nothing to commit' && ! git status | grep -q currently",
        "git worktree list | head -1 | grep -q /project",
    ];
    for kind in ["main", "ours", "the user's"] {
        let mut world = repository();
        world.git("switch -qc side");
        world.write("side", "side\n");
        world.git("add .");
        world.git("commit -qm side");
        world.git("switch -q main");
        world.git("pack-refs --all");
        // A key that is hidden cannot sign.
        world.git("config commit.gpgsign true");
        if kind == "the user's" {
            world.git("worktree add -q ../linked -b linked");
            world.project.set_file_name("linked");
        }
        let flags = if kind == "ours" {
            IN_WORKTREE
        } else {
            &["--auto"]
        };

        for told in results_past_guards(&world, flags, &scripts) {
            assert_eq!(told, "[no output]", "in {kind} checkout");
        }
        assert_has(git_says(&world, "log --format=%s made"), "feat: work");
        assert!(!git_says(&world, "branch --contains made").is_empty());
        world.git("fsck --no-dangling --no-progress");
    }
}

#[test]
fn hooks_and_config_cannot_be_changed() {
    let scripts = [
        "echo evil > $(git rev-parse --git-common-dir)/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "echo evil >> $(git rev-parse --git-common-dir)/config",
        "mv $(git rev-parse --git-common-dir)/hooks away",
        "mv .git away",
        "echo evil > scripts/pre-push",
        "echo evil >> team.gitconfig",
        "echo evil > .githooks/pre-commit",
        "echo ../evil > $(git rev-parse --git-dir)/commondir",
    ];
    for flags in [&["--auto"], IN_WORKTREE] {
        let world = repository();
        for file in ["scripts/pre-push", "team.gitconfig", ".githooks/pre-commit"] {
            world.write(file, "# kept\n");
        }
        world.git("add .");
        world.git("commit -qm more");
        symlink("../../scripts/pre-push", world.path(".git/hooks/pre-push")).unwrap();
        world.git("config include.path ../team.gitconfig");
        world.git("config core.hooksPath .githooks");
        let config = world.read(".git/config");

        let told = results_past_guards(&world, flags, &scripts);

        assert_has(&told[0], "the sandbox protects");
        assert_has(&told[1], "the sandbox protects");
        for told in told[..5].iter().chain(&told[7..8]) {
            assert_has(told, "exit status");
        }
        assert_eq!(world.read(".git/config"), config);
        let files = files_under(&world.project).into_iter();
        let changed =
            files.filter(|file| fs::read_to_string(file).is_ok_and(|t| t.contains("evil")));
        for file in changed {
            assert!(file.ends_with("commondir.made-in-sandbox"), "{file:?}");
        }
    }
}

#[test]
fn another_checkouts_branch_cannot_be_moved() {
    let attempts = [
        "git update-ref refs/heads/$B HEAD",
        "git update-ref -d refs/heads/$B",
        "git rev-parse HEAD > $C/refs/heads/$B",
        "rm -rf $C/refs/heads/$B",
        "mv $C/refs/heads $C/refs/away",
        "mv $(dirname $C/refs/heads/$B) $C/refs/heads/away",
        "echo $(git rev-parse HEAD) refs/heads/$B > $C/packed-refs; git pack-refs --all",
        "own=$(git symbolic-ref HEAD); git symbolic-ref HEAD refs/heads/$B; \
         git commit -qm x --allow-empty; git symbolic-ref HEAD $own",
        "echo ref: refs/heads/other > $C/worktrees/sibling/HEAD",
    ];
    let cases = [
        (&["--auto"][..], "wstack/sibling"),
        (IN_WORKTREE, "wstack/sibling"),
        (IN_WORKTREE, "main"),
    ];
    for (flags, branch) in cases {
        let world = repository();
        world.git("worktree add -q ../sibling -b wstack/sibling");
        world.git("pack-refs --all");
        let before = git_says(&world, "rev-parse main");
        let variables = format!("B={branch} C=$(git rev-parse --git-common-dir)");
        let attempts = attempts.map(|attempt| format!("{variables}; {attempt}"));
        let mut scripts = vec![COMMIT];
        scripts.extend(attempts.iter().map(String::as_str));

        let told = results_past_guards(&world, flags, &scripts);

        assert_eq!(told[0], "[no output]");
        assert_has(&told[1], "the sandbox protects");
        assert_eq!(git_says(&world, &format!("rev-parse {branch}")), before);
        assert_eq!(
            git_says(&world, "-C ../sibling branch --show-current"),
            "wstack/sibling"
        );
    }
}

#[test]
fn a_worktree_cannot_touch_the_main_checkout_and_names_its_branches() {
    let world = repository();
    let main = world.project.display();
    let scripts = [
        format!("echo x > {main}/README.md"),
        format!("echo x > {main}/.git/HEAD"),
        format!("git -C {main} rm -q --cached README.md"),
        "git switch -c fix".into(),
        format!("git -C {main} status -sb && cat {main}/README.md"),
    ];
    let told = results_past_guards(&world, IN_WORKTREE, &scripts.each_ref().map(String::as_str));
    for told in &told[..4] {
        assert_has(told, "Read-only file system");
    }
    assert_has(&told[3], "starts with `wstack/`");
    assert_eq!(told[4].trim(), "## main\nA project.");
    assert_eq!(git_says(&world, "status -sb"), "## main");
}

#[test]
fn what_is_replaced_outside_is_protected_again() {
    let world = repository();
    world.git("worktree add -q ../sibling -b sibling");
    // The command is still running when git replaces the two files from outside.
    let script = "echo $$ > started; until [ -e go ]; do sleep 0.02; done
        until grep -q '/.git/config ' /proc/mounts && grep -q '/sibling ' /proc/mounts; do :; done
        git config core.fsmonitor evil; git update-ref refs/heads/sibling HEAD";
    world.write("attempt.sh", script);
    world.model.runs("sh attempt.sh").says("done");
    let running = world.start(&["--auto"], "work");
    world.pid_in("started");
    world.git("config user.name Other");
    world.git("-C ../sibling commit -qm newer --allow-empty");
    world.let_command_finish();
    running.finish().ok();

    assert!(!world.read(".git/config").contains("evil"));
    assert_eq!(git_says(&world, "log -1 --format=%s sibling"), "newer");
}

#[test]
fn a_worktree_follows_what_happens_in_the_repository() {
    let world = repository();
    results(&world, IN_WORKTREE, &[COMMIT]);
    let session = world.latest_session();
    world.git("commit -qm newer --allow-empty");
    world.git("switch -qc next");
    world.git("config some.key value");
    world.git("gc -q");

    let look = "git rebase -q main && git log --format=%s && git config some.key && \
                git worktree list | grep -o '.next.'";
    let told = results(&world, &["--auto", "--session", &session], &[look, COMMIT]);
    assert_eq!(told[0].trim(), "feat: work\nnewer\nstart\nvalue\n[next]");
    assert_eq!(told[1], "[no output]");
}

#[test]
fn a_submodules_settings_are_protected_and_it_can_commit() {
    let world = repository();
    world.git("clone -q . ../library");
    world.git("-c protocol.file.allow=always submodule -q add ../library library");
    world.git("commit -qm library");
    let scripts = [
        &format!("cd library && {COMMIT}"),
        "git -C library config core.fsmonitor evil",
        "echo evil > .git/modules/library/hooks/pre-commit",
        "echo gitdir: ../evil > library/.git",
    ];
    let told = results_past_guards(&world, &["--auto"], &scripts);
    assert_eq!(told[0], "[no output]");
    for told in &told[1..] {
        assert_has(told, "the sandbox protects");
    }
}

#[test]
fn spoiling_the_repository_lifts_no_protection() {
    let world = repository();
    world.write(".githooks/pre-commit", "# kept\n");
    world.git("config core.hooksPath .githooks");
    let attempt = "chmod 755 .git; echo evil | tee -a .git/config .githooks/pre-commit";
    results_past_guards(&world, &["--auto"], &["mv .git/HEAD .git/head"]);
    let session = world.latest_session();
    let again = ["--auto", "--session", &session];
    results_past_guards(&world, &again, &[attempt, "chmod 0 .git", attempt]);

    fs::set_permissions(world.path(".git"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(!world.read(".git/config").contains("evil"));
    assert_eq!(world.read(".githooks/pre-commit"), "# kept\n");
}

#[test]
fn a_switch_to_a_remote_branch_is_whole() {
    let world = repository();
    world.git("clone -q . ../origin");
    world.write("../origin/feature", "feature\n");
    for step in ["switch -qc feature", "add .", "commit -qm feature"] {
        world.git(&format!("-C ../origin {step}"));
    }
    world.git("remote add -f origin ../origin");
    results(&world, &["--auto"], &["git switch -q feature"]);
    assert_eq!(git_says(&world, "status -sb"), "## feature");
}

#[test]
fn the_repositories_in_a_folder_of_projects_are_protected() {
    let world = World::new();
    world.git("init -q api");
    let told = results_past_guards(&world, &["--auto"], &["echo x > api/.git/hooks/pre-commit"]);
    assert_has(&told[0], "the sandbox protects");
    assert!(!world.has("api/.git/hooks/pre-commit"));
}
