//! In wstack's own worktrees, git works on a copy. What is the worktree's own reaches the
//! repository, and nothing else there can be destroyed.

use std::fs;
use std::path::PathBuf;

use super::git::{COMMIT, IN_WORKTREE, git_says};
use super::{
    contents_of, daemon_that_is_not_root, repository, results, results_past_guards, user_home,
};
use crate::support::*;

const FOLDERS: &str = "C=$(git rev-parse --git-common-dir) G=$(git rev-parse --git-dir)";
/// Stops a script until the test lets it go on.
const PAUSE: &str = "touch paused; until [ -e go ]; do sleep 0.02; done; rm paused go";

/// Returns the one worktree that wstack has made, once it has.
fn worktree(world: &World) -> PathBuf {
    eventually("there is a worktree", || {
        let register = fs::read_dir(world.path(".git/worktrees")).ok()?;
        register.flatten().find_map(|entry| {
            let pointer = fs::read_to_string(entry.path().join("gitdir")).ok()?;
            let root = PathBuf::from(pointer.trim().strip_suffix("/.git")?);
            root.starts_with(&world.home).then_some(root)
        })
    })
}

fn says_in_worktree(world: &World, arguments: &str) -> String {
    let root = worktree(world);
    git_says(world, &format!("-C {} {arguments}", root.display()))
}

/// Runs more scripts in the latest session.
fn go_on(world: &World, scripts: &[&str]) -> Vec<String> {
    let session = world.latest_session();
    results_past_guards(world, &["--auto", "--session", &session], scripts)
}

/// Starts a turn that runs a script, and waits until that has reached its [`PAUSE`].
fn start_paused(world: &World, script: &str) -> Running {
    fs::write(user_home(world).join("paused.sh"), script).unwrap();
    world.model.runs("bash ~/paused.sh");
    let running = world.start(IN_WORKTREE, "work");
    let mark = worktree(world).join("paused");
    eventually("the script pauses", || mark.exists().then_some(()));
    running
}

fn resume(world: &World, running: Running) -> String {
    world.model.says("done");
    fs::write(worktree(world).join("go"), "").unwrap();
    running.finish().ok();
    world.model.last_result()
}

/// Does what fails if any ref, index or log names an object that is missing.
fn assert_whole(world: &World) {
    world.git("log --all --oneline");
    world.git("fsck --no-dangling --no-progress");
    world.git("gc -q --prune=now");
    world.git("fsck --no-dangling --no-progress");
}

/// Returns a repository that has one of each thing that a script could destroy.
fn repository_with_history() -> World {
    let world = repository();
    world.git("worktree add -q ../sibling -b wstack/sibling");
    world.write("README.md", "Stashed.\n");
    world.git("stash -q");
    for name in ["tags/v1", "remotes/origin/main", "wstack/dropped/old"] {
        world.git(&format!("update-ref refs/{name} main"));
    }
    world.write(".git/lfs/objects/ab/cd/abcd", "large");
    world
}

#[test]
fn a_careless_script_destroys_nothing_in_the_repository() {
    let scripts = [
        "git stash clear; git tag -d v1; git reflog expire --expire=now --all; git prune",
        "git for-each-ref --format='%(refname)' | xargs -n1 git update-ref -d",
        "find $C/objects $C/lfs $C/logs $C/refs -type f -exec sh -c 'echo x > $0' {} ';'",
        "rm -rf $C/objects $C/lfs $C/logs $C/refs",
        "chmod -R u+w /run/wstack; rm -rf /run/wstack $C",
    ];
    for is_packed in [false, true] {
        let world = repository_with_history();
        let _daemon = is_packed.then(|| daemon_that_is_not_root(&world));
        results(&world, IN_WORKTREE, &[COMMIT]);
        if is_packed {
            world.git("gc -q");
        }
        let kept = || {
            ["objects", "lfs", "logs", "refs"]
                .map(|name| contents_of(&world.path(".git").join(name)))
        };
        let before = kept();

        for script in scripts {
            let script = format!("{FOLDERS}; {script}");
            let told = go_on(&world, &[&script, "git status -s; git log --format=%s"]);
            assert!(told[1].starts_with("feat: work\nstart"), "{}", told[1]);
            assert_eq!(kept(), before, "after {script}");
        }

        let work = format!("git log --all > /dev/null && {COMMIT}");
        assert_eq!(go_on(&world, &[&work]), ["[no output]"]);
        assert_eq!(says_in_worktree(&world, "rev-list --count HEAD"), "3");
        assert_eq!(says_in_worktree(&world, "status -s"), "");
        assert_whole(&world);
    }
}

#[test]
fn a_commit_is_in_the_repository_when_its_result_is_reported() {
    let world = repository();
    let gate = Gate::default();
    world.model.runs(COMMIT);
    world
        .model
        .replies(Reply::text("done").held_at("done", &gate));
    let _running = world.start(IN_WORKTREE, "work");
    world.model.wait_for_requests(2);
    world.kill_daemon();
    gate.open();

    assert_whole(&world);
    assert_eq!(says_in_worktree(&world, "log -1 --format=%s"), "feat: work");
    assert_eq!(says_in_worktree(&world, "status -s"), "");
}

#[test]
fn the_repository_stays_whole_while_a_command_works_and_if_the_daemon_is_killed() {
    let world = repository();
    let script = format!(
        "{COMMIT} && git switch -q --detach && {COMMIT} && echo staged > new && git add new\n{PAUSE}"
    );
    let _running = start_paused(&world, &script);
    world.kill_daemon();
    assert_whole(&world);

    let told = go_on(&world, &["git status -s -uno"]);

    assert_eq!(told[0].trim(), "A  new");
    assert_whole(&world);
    assert_eq!(says_in_worktree(&world, "rev-list --count HEAD"), "3");
    assert_eq!(says_in_worktree(&world, "show :new"), "staged");
}

#[test]
fn a_running_command_sees_the_persons_commits_and_outlasts_their_gc() {
    let world = repository();
    let script = format!("{PAUSE}; {COMMIT} && git rebase -q main && git log --format=%s");
    let running = start_paused(&world, &script);
    world.git("commit -qm newer --allow-empty");
    world.git("gc -q --prune=now");

    assert_eq!(resume(&world, running).trim(), "feat: work\nnewer\nstart");
    assert_eq!(says_in_worktree(&world, "rev-list --count HEAD"), "3");
}

#[test]
fn a_merge_or_rebase_can_be_begun_on_one_side_and_finished_on_the_other() {
    let world = repository();
    results(&world, IN_WORKTREE, &[COMMIT]);
    world.write("work", "the person's\n");
    world.git("add .");
    world.git("commit -qm theirs");

    assert_has(&go_on(&world, &["git rebase main"])[0], "CONFLICT");
    assert_has(says_in_worktree(&world, "status"), "rebase in progress");
    assert_whole(&world);
    says_in_worktree(&world, "rebase --abort");
    says_in_worktree(&world, "merge -q --no-commit -s ours main");
    let told = go_on(&world, &["git commit -q --no-edit && git status"]);

    assert_has(&told[0], "nothing to commit");
    assert_lacks(&told[0], "rebas");
    assert_eq!(
        says_in_worktree(&world, "log -1 --format=%s HEAD^2"),
        "theirs"
    );
    assert_lacks(says_in_worktree(&world, "status"), "merg");
}

#[test]
fn a_branch_that_moves_on_both_sides_loses_neither_commit() {
    let world = repository();
    // The lock keeps the move outside from being brought in before the command has made its own.
    let script = format!(
        "{FOLDERS}; B=$C/$(git symbolic-ref HEAD)
         git commit-tree -p HEAD -m inside HEAD^{{tree}} > $B.lock; {PAUSE}; mv $B.lock $B"
    );
    let running = start_paused(&world, &script);
    says_in_worktree(&world, "commit -qm outside --allow-empty");

    assert_has(resume(&world, running), "is kept as `refs/heads/wstack/");
    let subjects = git_says(&world, "branch --list wstack/* --format=%(subject)");
    assert_eq!(subjects, "outside\ninside");
}

#[test]
fn what_names_a_missing_or_forged_object_stays_out_of_the_repository() {
    let world = repository();
    let forge = "path() { echo $C/objects/${1:0:2}/${1:2}; }
        A=$(path $(echo right | git hash-object -w --stdin))
        B=$(path $(echo wrong | git hash-object -w --stdin))
        mv -f $B $A";
    // The objects go into a folder that the daemon does not look at.
    let elsewhere = "mkdir -p /tmp/o; export GIT_OBJECT_DIRECTORY=/tmp/o \
                     GIT_ALTERNATE_OBJECT_DIRECTORIES=$C/objects";
    let scripts = [
        format!("{FOLDERS}; {elsewhere}; echo a > a; git add a"),
        format!("{FOLDERS}; {elsewhere}; {COMMIT}"),
        format!("{FOLDERS}; echo {} > $G/HEAD", "1".repeat(40)),
        format!(
            "{FOLDERS}; R=$C; C=/tmp/f; git init -q --bare $C; export GIT_DIR=$C; {forge}
             cp -r $C/objects/?? $R/objects"
        ),
    ];
    let told = results_past_guards(&world, IN_WORKTREE, &scripts.each_ref().map(String::as_str));

    assert_has(&told[0], "has put git's `index` back");
    assert_has(&told[1], "led to an object that is missing");
    assert_has(&told[2], "has put git's `HEAD` back");
    assert_eq!(told[3], "[no output]");
    world.write("right", "right\n");
    world.git("add right");
    assert_eq!(git_says(&world, "show :right"), "right");
    assert_eq!(says_in_worktree(&world, "log --format=%s"), "start");
    assert_whole(&world);
}

#[test]
fn a_worktree_owns_the_refs_that_it_makes_and_no_others() {
    let world = repository_with_history();
    let scripts = [
        &format!(
            "git switch -qc wstack/mine && {COMMIT} && git tag mine && git branch wstack/spare"
        ),
        &format!("{COMMIT} && git tag -f mine && git branch -D wstack/spare"),
        "git tag -f v1 && git branch -f wstack/sibling",
        "git update-ref refs/remotes/origin/main HEAD && git update-ref refs/wstack/dropped/old HEAD",
        "git rev-list --count origin/main v1 wstack/sibling",
        "git switch -q wstack/sibling",
    ];
    let told = results_past_guards(&world, IN_WORKTREE, &scripts);

    assert_has(&told[2], "the sandbox protects `refs/tags/v1`");
    assert_has(&told[2], "the sandbox protects `refs/heads/wstack/sibling`");
    assert_eq!(told[4].trim(), "3");
    for name in ["mine", "wstack/mine"] {
        assert_eq!(git_says(&world, &format!("rev-list --count {name}")), "3");
    }
    let others = "rev-list --count v1 wstack/sibling origin/main refs/wstack/dropped/old";
    assert_eq!(git_says(&world, others), "1");
    assert_eq!(git_says(&world, "branch --list wstack/spare"), "");
    assert_eq!(says_in_worktree(&world, "branch --show-current"), "");
}

#[test]
fn a_worktree_has_a_stash_of_its_own_that_outlasts_gc() {
    let world = repository_with_history();
    world.git("gc -q");
    let stash = "echo $RANDOM > README.md && git stash -q";
    results(
        &world,
        IN_WORKTREE,
        &["echo mine > README.md && git stash -q", stash],
    );
    assert_eq!(git_says(&world, "stash list").lines().count(), 1);
    assert_whole(&world);

    let told = go_on(
        &world,
        &["git stash drop -q && git stash pop -q && cat README.md"],
    );

    assert_eq!(told[0].trim(), "mine");
    assert_eq!(git_says(&world, "show stash:README.md"), "Stashed.");
}

#[test]
fn fetched_packs_and_large_files_reach_the_repository() {
    let world = repository();
    let _daemon = daemon_that_is_not_root(&world);
    world.git("clone -q . ../user/origin");
    world.git("-C ../user/origin commit -qm upstream --allow-empty");
    let store = "N=$(echo large | sha256sum | cut -c-64); D=$C/lfs/objects/${N:0:2}/${N:2:2}
        mkdir -p $D && echo large > $D/$N && echo wrong > $D/${N:0:60}0000";
    let scripts = [
        "git -c fetch.unpackLimit=1 pull -q --ff-only ~/origin main",
        &format!("{FOLDERS}; {store}"),
    ];

    let told = results_past_guards(&world, IN_WORKTREE, &scripts);

    assert_eq!(told, ["[no output]"; 2]);
    assert_eq!(says_in_worktree(&world, "log -1 --format=%s"), "upstream");
    let large = files_under(&world.path(".git/lfs"));
    assert_eq!(large.len(), 1);
    assert_eq!(fs::read_to_string(&large[0]).unwrap(), "large\n");
    assert_whole(&world);
}

#[test]
fn a_commit_that_cannot_be_carried_over_fails_and_is_kept() {
    let world = repository();
    results(&world, IN_WORKTREE, &["true"]);
    let lock = format!(
        ".git/{}.lock",
        says_in_worktree(&world, "symbolic-ref HEAD")
    );
    world.write(&lock, "");

    let told = go_on(&world, &[COMMIT]);

    assert_has(&told[0], "exit status 1");
    assert_has(&told[0], ".lock': File exists");
    fs::remove_file(world.path(&lock)).unwrap();
    go_on(&world, &["true"]);
    assert_eq!(says_in_worktree(&world, "log -1 --format=%s"), "feat: work");
}

#[test]
fn commands_work_while_siblings_come_and_go() {
    let world = repository();
    let step = format!(
        "{COMMIT} && git log --all > /dev/null && git branch -f wstack/spare && \
         git worktree list > /dev/null && wc -l < /proc/mounts"
    );
    let alone = results(&world, IN_WORKTREE, &[&step]).remove(0);
    for number in 0..20 {
        world.git(&format!(
            "worktree add -q ../idle{number} -b wstack/idle{number}"
        ));
    }
    let told = std::thread::scope(|scope| {
        let steps = scope.spawn(|| go_on(&world, &[step.as_str(); 10]));
        while !steps.is_finished() {
            world.git("worktree add -q ../busy -b wstack/busy");
            world.git("pack-refs --all");
            world.git("worktree remove ../busy");
            world.git("branch -qD wstack/busy");
        }
        steps.join().unwrap()
    });

    assert_eq!(told, [alone.as_str(); 10]);
    assert_eq!(says_in_worktree(&world, "rev-list --count HEAD"), "12");
    assert_eq!(git_says(&world, "branch --list wstack/busy"), "");
}

#[test]
fn the_main_checkout_cannot_change_tasks_refs() {
    let world = repository_with_history();
    world.git("pack-refs --all");
    let scripts = [
        COMMIT,
        "git update-ref refs/wstack/dropped/old HEAD",
        "git update-ref -d refs/wstack/dropped/old",
        "git update-ref -d refs/heads/wstack/sibling",
    ];
    let told = results_past_guards(&world, &["--auto"], &scripts);

    for told in &told[1..] {
        assert_has(told, "the sandbox protects");
    }
    let kept = "rev-list --count wstack/sibling refs/wstack/dropped/old";
    assert_eq!(git_says(&world, kept), "1");
}

#[test]
fn a_worktree_can_check_out_a_submodule_and_commit_in_it() {
    let world = repository();
    world.git("clone -q . ../user/library");
    world.git("-c protocol.file.allow=always submodule -q add ../user/library library");
    world.git("commit -qm library");
    let scripts = [
        "git -c protocol.file.allow=always submodule -q update",
        &format!("(cd library && {COMMIT}) && git commit -qam 'feat: library'"),
    ];
    let told = results_past_guards(&world, IN_WORKTREE, &scripts);

    assert_eq!(told, ["[no output]"; 2]);
    assert_eq!(says_in_worktree(&world, "status -s"), "");
    assert_eq!(
        says_in_worktree(&world, "-C library log -1 --format=%s"),
        "feat: work"
    );
}

#[test]
fn a_worktree_with_a_running_program_follows_its_repositorys_new_name() {
    let mut world = repository();
    results(&world, IN_WORKTREE, &["sleep 600 > /dev/null 2>&1 &"]);
    let renamed = world.project.with_file_name("renamed");
    fs::rename(&world.project, &renamed).unwrap();
    world.project = renamed;

    assert_eq!(go_on(&world, &[COMMIT]), ["[no output]"]);
    assert_eq!(says_in_worktree(&world, "log -1 --format=%s"), "feat: work");
}
