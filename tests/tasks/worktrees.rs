//! What the worktrees of tasks and of landings are given, and what outlasts them.

use std::fs;

use super::Crew;
use crate::support::*;

#[test]
fn later_tasks_and_the_landing_get_a_tasks_packages_but_not_its_other_files() {
    let crew = Crew::new();
    crew.write(".gitignore", "*.local\nnode_modules\n.venv\n");
    crew.commit("Ignore");
    crew.write("node_modules/old.js", "old");
    crew.write("../private/pyvenv.cfg", "");
    let install = format!(
        "run: echo new > node_modules/new.js; ln -s $PWD/work node_modules/own; echo a > work; \
         echo x > stray.local; ln -s {} .venv",
        crew.project.with_file_name("private").display()
    );
    crew.finish("first", &install, &["--yolo"]);

    let flags = ["--yolo", "--after", "first"];
    crew.finish(
        "second",
        "run: cp node_modules/new.js seen; echo b > work",
        &flags,
    );
    let check = "test -e node_modules/new.js -a -e node_modules/old.js -a ! -e stray.local \
                 -a ! -e .venv -a node_modules/own -ef work";
    crew.wstack(&["land", "first", "--verify", check]).exits(0);
    crew.wstack(&["land", "second", "--verify", check]).exits(0);

    assert_eq!(crew.read("seen"), "new\n");
    assert!(!crew.has("node_modules/new.js"));
    crew.assert_clean();
}

#[test]
fn a_landing_is_verified_with_the_submodules() {
    let crew = Crew::new();
    crew.write("../lib/lib.txt", "lib\n");
    for arguments in ["init -q", "add --all", "commit -qm lib"] {
        crew.git(&format!("-C ../lib {arguments}"));
    }
    crew.git("-c protocol.file.allow=always submodule add -q ../lib vendor/lib");
    crew.commit("Add a submodule");
    crew.finish("one", "run: echo a > work", &["--yolo"]);

    let check = "grep -q lib vendor/lib/lib.txt && test -z \"$(git status --porcelain)\"";
    crew.wstack(&["land", "one", "--verify", check]).exits(0);

    crew.assert_clean();
}

#[test]
fn no_filter_runs_a_script_from_an_agents_commit_outside_the_sandbox() {
    let crew = Crew::new();
    crew.write(
        ".wrongstack/config.json",
        r#"{ "worktree": { "setup": "true" } }"#,
    );
    crew.write(".gitattributes", "*.up filter=upper\n");
    crew.write("smudge.sh", "tr a-z A-Z\n");
    crew.write("word.up", "word\n");
    crew.commit("Filter");
    crew.sh("git config filter.upper.smudge 'sh smudge.sh'");
    crew.sh("git config filter.upper.clean 'tr A-Z a-z'");
    crew.wstack(&["trust", "--yes"]).ok();
    let mark = crew.project.with_file_name("mark");
    let rewrite = format!(
        "run: echo 'touch {}; cat' > smudge.sh; echo b > z.up",
        mark.display()
    );
    crew.finish("first", &rewrite, &["--yolo"]);

    crew.finish("second", "say: Done.", &["--after", "first"]);

    let second = crew.worktree_of("second");
    assert_eq!(
        fs::read_to_string(second.join("word.up")).unwrap(),
        "WORD\n"
    );
    assert_eq!(fs::read_to_string(second.join("z.up")).unwrap(), "b\n");
    assert!(!mark.exists());
}

#[test]
fn a_dropped_worktree_leaves_every_ignored_file_even_if_it_is_locked_or_damaged() {
    let damages = ["git worktree lock .", "rm .git", "rm .gitignore"];
    for damage in damages {
        let crew = Crew::new();
        let prompt = "run: echo a > work; for n in $(seq 30); do echo $n > $n.local; done";
        crew.finish("one", prompt, &["--yolo"]);
        let worktree = crew.worktree_of("one");
        crew.sh(&format!("cd {} && {damage}", worktree.display()));

        crew.wstack(&["drop", "one"]).exits(0);

        let mut kept = files_under(&crew.home.join("leftovers"));
        kept.retain(|file| file.extension().is_some_and(|ending| ending == "local"));
        assert_eq!(kept.len(), 30, "{damage}");
        assert!(!worktree.exists());
        crew.assert_clean();
    }
}

#[test]
fn a_task_whose_folder_has_gone_is_dropped_with_its_branch() {
    let crew = Crew::new();
    crew.finish("one", "run: echo a > work", &["--yolo"]);
    fs::remove_dir_all(crew.worktree_of("one")).unwrap();

    crew.wstack(&["drop", "one"]).exits(0);

    crew.assert_clean();
}

#[test]
fn a_project_that_is_a_submodule_or_has_a_bare_repository_lands_and_cleans_up() {
    let layouts = [
        "git clone -q --bare . ../bare.git && git -C ../bare.git worktree add -q ../there main",
        "git init -q ../outer && cd ../outer && \
         git -c protocol.file.allow=always submodule add -q ../project there",
    ];
    for (layout, folder) in layouts.into_iter().zip(["there", "outer/there"]) {
        let mut crew = Crew::new();
        crew.sh(layout);
        crew.project = crew.project.with_file_name(folder);
        crew.sh("git config user.name Person && git config user.email person@example.invalid");
        crew.finish("one", "run: echo a > work", &["--yolo"]);

        crew.wstack(&["land", "one", "--verify", "test -e work"])
            .exits(0);

        assert_eq!(crew.read("work"), "a\n");
        assert_eq!(crew.sh("git branch --list 'wstack/*'"), "");
        assert_lacks(crew.sh("git worktree list"), "/home/worktrees/");
    }
}
