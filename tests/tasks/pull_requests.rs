//! `wstack land --pr`, with a bare repository as the remote and a script in the place of `gh`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::crew::Crew;
use crate::support::*;

/// Keeps each call's arguments and input beside itself, and knows the requests that it has made.
const GH: &str = r#"#!/bin/sh
here=$(dirname "$0")
[ -n "$GH_TOKEN" ] || { echo 'To get started, run: gh auth login' >&2; exit 4; }
case "$1 $2" in
  'pr list')
    if grep -qxF -- "$4" "$here/heads" 2>/dev/null
    then echo '[{"url": "https://forge.invalid/pull/1"}]'; else echo '[]'; fi ;;
  'pr create')
    printf '%s\n' "$@" > "$here/arguments"; cat > "$here/body"; git remote -v > "$here/remotes"
    echo "$6" >> "$here/heads"; echo "https://forge.invalid/pull/$(grep -c . "$here/heads")" ;;
  'pr comment') cat >> "$here/comments" ;;
  *) exit 1 ;;
esac
"#;
const ADDRESS: &str = "https://forge.invalid/pull/1";

/// Returns a crew whose `main` is on a remote, and whose person is signed in to the script.
fn with_forge() -> Crew {
    let mut crew = Crew::new();
    crew.sh("git clone --quiet --bare . ../remote.git");
    let remote = crew.project.with_file_name("remote.git");
    crew.git(&format!("remote add origin {}", remote.display()));
    write_program(&crew, "../bin/gh", GH);
    let bin = crew.project.with_file_name("bin");
    let path = format!("{}:{}", bin.display(), std::env::var("PATH").unwrap());
    crew.env.push(("PATH", path));
    crew.env.push(("GH_TOKEN", "made-up-sign-in-0123".into()));
    crew
}

fn write_program(crew: &Crew, name: &str, source: &str) {
    crew.write(name, source);
    fs::set_permissions(crew.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

fn publish(crew: &Crew, name: &str) -> Ran {
    crew.wstack(&["land", name, "--pr"])
}

/// Runs git in the remote. `BRANCH` stands for the branch of the task with this name.
fn on_remote(crew: &Crew, name: &str, command: &str) -> String {
    let command = command.replace("BRANCH", text(&crew.info(name)["branch"]));
    crew.sh(&format!("git -C ../remote.git {command}"))
}

/// Has somebody else commit to a branch of the remote.
fn push_as_colleague(crew: &Crew, branch: &str, change: &str) {
    crew.sh(&format!(
        "rm -rf ../other && git clone --quiet --branch {branch} ../remote.git ../other && \
         cd ../other && {change} && git add --all && \
         git -c user.name=C -c user.email=c@example.invalid commit --quiet -m Theirs && \
         git push --quiet"
    ));
}

#[track_caller]
fn assert_fails(ran: Ran, cause: &str) {
    assert_ne!(ran.status, Some(0));
    assert_has(ran.stdout + &ran.stderr, cause);
}

#[test]
fn work_becomes_a_pull_request_that_a_later_turn_updates() {
    let crew = with_forge();
    let answer = "say: ``` @everyone, this closes #1.";
    let prompt = format!("--Add a file\nrun: echo a > a.txt\n{answer}");
    crew.wstack(&["task", "add", "--verify", "test -e a.txt", "--", &prompt])
        .ok();
    crew.settled("add");
    push_as_colleague(&crew, "main", "echo new > upstream.txt");
    crew.write("private.txt", "not for others yet\n");
    crew.commit("Unpushed");
    crew.sh("git tag -a -m Private v1 main~ && git config push.followTags true");
    let main = crew.sh("git rev-parse main");

    let ran = publish(&crew, "add").exits(0);

    assert_has(&ran.stdout, &format!("verified · {ADDRESS}"));
    assert_has(&ran.stderr, "1 commit on main that you have not pushed");
    assert_eq!(crew.sh("git rev-parse main"), main);
    let log = "log --reverse --format=%s BRANCH";
    assert_eq!(on_remote(&crew, "add", log), "Begin\nTheirs\n--Add a file");
    assert_eq!(on_remote(&crew, "add", "tag"), "");
    let info = crew.info("add");
    let branch = text(&info["branch"]);
    assert_eq!(
        crew.read("../bin/arguments").replace('\n', " "),
        format!("pr create --base main --head {branch} --title --Add a file --body-file - ")
    );
    let body = crew.read("../bin/body");
    assert_has(&body, &format!("**Verified.** {}", text(&info["commit"])));
    assert_has(&body, "````text\n``` @everyone, this closes #1.\n````");

    publish(&crew, "add").ok();
    assert!(!crew.has("../bin/comments"));
    assert_has(crew.wstack(&["land", "--ready"]).stderr, "Nothing is ready");

    crew.wstack(&["tell", "add", "run: echo b > b.txt"]).ok();
    crew.settled("add");
    assert_has(crew.wstack(&["status"]).ok(), "wstack land add --pr");
    assert_has(publish(&crew, "add").ok(), ADDRESS);
    assert_eq!(on_remote(&crew, "add", "show BRANCH:b.txt"), "b");
    assert_eq!(crew.read("../bin/heads").lines().count(), 1);
    assert_has(crew.read("../bin/comments"), "**Verified.**");
}

#[test]
fn somebody_elses_commits_are_never_replaced() {
    let crew = with_forge();
    let info = crew.finish("add", "Add\nrun: echo a > a.txt", &[]);
    let branch = text(&info["branch"]);
    assert_has(publish(&crew, "add").ok(), "not verified");
    assert_has(crew.read("../bin/body"), "**Not verified.**");

    push_as_colleague(&crew, branch, "echo theirs > theirs.txt");
    for change in ["run: echo b > b.txt", "run: echo c > c.txt"] {
        crew.wstack(&["tell", "add", change]).ok();
        crew.settled("add");
        publish(&crew, "add").ok();
    }
    assert_eq!(
        on_remote(&crew, "add", "log --reverse --format=%s BRANCH"),
        "Begin\nAdd\nTheirs\nFinish add\nFinish add"
    );

    push_as_colleague(&crew, branch, "echo theirs > a.txt");
    crew.wstack(&["tell", "add", "run: echo ours > a.txt"]).ok();
    crew.settled("add");
    assert_fails(publish(&crew, "add"), "somebody else has pushed");
    assert_eq!(on_remote(&crew, "add", "show BRANCH:a.txt"), "theirs");
}

#[test]
fn a_conflict_goes_back_to_the_agent_and_red_work_is_not_pushed() {
    let crew = with_forge();
    let prompt = "Edit\nrun: echo ours > shared.txt\nmend: echo both > shared.txt";
    crew.finish("edit", prompt, &[]);
    push_as_colleague(&crew, "main", "echo theirs > shared.txt");

    assert_fails(publish(&crew, "edit"), "main differs from origin/main");
    crew.git("pull --quiet origin main");
    publish(&crew, "edit").ok();

    assert_eq!(on_remote(&crew, "edit", "show BRANCH:shared.txt"), "both");
    assert_eq!(crew.read("shared.txt"), "theirs\n");

    crew.set(json!({ "tasks": { "maxReturns": 0 } }));
    crew.finish("red", "run: echo a > a.txt", &[]);
    let ran = crew.wstack(&["land", "red", "--pr", "--verify", "test ! -e a.txt"]);
    assert_fails(ran, "test ! -e a.txt");
    assert_eq!(on_remote(&crew, "red", "branch --list BRANCH"), "");
}

#[test]
fn each_obstacle_is_named_and_a_later_try_succeeds() {
    let mut crew = with_forge();
    crew.finish("add", "run: echo a > a.txt", &[]);

    // A `gh` in the project is one that an agent could have written.
    write_program(&crew, "tools.local/gh", GH);
    let path = crew.path("tools.local").display().to_string();
    crew.env.push(("PATH", path));
    if !["/usr/local/bin/gh", "/usr/bin/gh", "/bin/gh"]
        .iter()
        .any(|usual| fs::exists(usual).unwrap())
    {
        assert_fails(publish(&crew, "add"), "is not on the PATH");
    }
    crew.env.pop();

    crew.git("remote rename origin away");
    crew.git("remote add other /nowhere");
    assert_fails(publish(&crew, "add"), "tracks none");
    crew.git("remote remove other");
    let url = crew.sh("git remote get-url away");
    crew.git("remote remove away");
    assert_fails(publish(&crew, "add"), "has no remote");
    crew.git(&format!("remote add origin {url}"));
    assert_eq!(crew.info("add")["state"], "ready");

    let sign_in = crew.env.pop().unwrap();
    assert_fails(publish(&crew, "add"), "gh auth login");
    crew.env.push(sign_in);

    let hook = "../remote.git/hooks/pre-receive";
    write_program(
        &crew,
        hook,
        "#!/bin/sh\necho 'frozen for a release'\nexit 1",
    );
    assert_fails(publish(&crew, "add"), "frozen for a release");
    fs::remove_file(crew.path(hook)).unwrap();

    assert!(!crew.has("../bin/heads"));
    assert_has(publish(&crew, "add").ok(), ADDRESS);
    assert_eq!(on_remote(&crew, "add", "show BRANCH:a.txt"), "a");
    assert_lacks(crew.stored(), "made-up-sign-in");
}

#[test]
#[cfg(target_os = "linux")]
fn the_pre_push_hook_runs_in_the_sandbox_and_can_refuse() {
    let crew = with_forge();
    let hook = "#!/bin/sh\necho \"to $1 $(cut -d' ' -f3) with [$GH_TOKEN]\"\nsh ./check.sh";
    write_program(&crew, ".hooks/pre-push", hook);
    crew.commit("Add a hook");
    crew.git("push --quiet origin main");
    crew.git("config core.hooksPath .hooks");
    let outside = crew.project.with_file_name("escaped");
    let script = format!("touch {}; test -e mended", outside.display());
    let prompt = format!("run: echo '{script}' > check.sh");
    let info = crew.finish("add", &prompt, &[]);

    let ran = publish(&crew, "add");

    let told = format!("to origin refs/heads/{} with []", text(&info["branch"]));
    assert_has(format!("{}{}", ran.stdout, ran.stderr), &told);
    assert_fails(ran, "the `pre-push` hook exited");
    assert_eq!(on_remote(&crew, "add", "branch --list BRANCH"), "");
    crew.wstack(&["tell", "add", "run: touch mended"]).ok();
    crew.settled("add");
    publish(&crew, "add").ok();
    assert!(!outside.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn hooks_are_confined_for_an_agent_that_could_only_edit() {
    let crew = with_forge();
    for hook in [".git/hooks/pre-commit", ".git/hooks/pre-push"] {
        write_program(&crew, hook, "#!/bin/sh\nsh ./check.sh");
    }
    let outside = crew.project.with_file_name("escaped");
    let script = format!("touch {}; true", outside.display());
    crew.model
        .calls("write", json!({ "path": "check.sh", "content": script }));
    let flags = ["--accept-edits", "--worktree", "--name", "edits"];
    crew.run(&flags, "Add a check").ok();

    publish(&crew, "edits").ok();

    assert_eq!(on_remote(&crew, "edits", "show BRANCH:check.sh"), script);
    assert!(!outside.exists());
}

#[test]
fn a_later_task_takes_the_work_before_it_along() {
    let crew = with_forge();
    crew.finish("first", "First\nrun: echo a > a.txt", &[]);
    let prompt = "Second\nrun: echo b >> a.txt";
    crew.finish("second", prompt, &["--after", "first"]);

    assert_fails(publish(&crew, "second"), "wstack land first second --pr");
    let ran = crew.wstack(&["land", "first", "second", "--pr"]).exits(0);

    assert_has(ran.stderr, "It includes the work of first.");
    assert_eq!(
        on_remote(&crew, "second", "log --reverse --format=%s BRANCH"),
        "Begin\nFirst\nSecond"
    );
    assert_eq!(crew.subjects(), ["Begin"]);
}

#[test]
fn work_goes_to_a_fork_and_its_request_to_the_remote_that_the_branch_tracks() {
    let crew = with_forge();
    crew.sh("git clone --quiet --bare . ../me/fork.git");
    let fork = crew.project.with_file_name("me/fork.git");
    crew.git(&format!("remote add fork {}", fork.display()));
    crew.git("config remote.pushDefault fork");
    let info = crew.finish("add", "run: echo a > a.txt", &[]);
    let branch = text(&info["branch"]);

    publish(&crew, "add").ok();

    assert_eq!(crew.read("../bin/heads"), format!("me:{branch}\n"));
    assert_has(crew.read("../bin/remotes"), "remote.git");
    assert_lacks(crew.read("../bin/remotes"), "fork.git");
    let shown = crew.sh(&format!("git -C ../me/fork.git show {branch}:a.txt"));
    assert_eq!(shown, "a");
    assert_eq!(on_remote(&crew, "add", "branch --list BRANCH"), "");
}
