use super::*;

const PLUGIN: &str = "pr-drafter";

fn on_a_branch(options: Value) -> World {
    let world = repository(PLUGIN, options);
    commit(&world, "chore: start");
    world.git("switch -q -c team/work");
    world
}

fn preview(world: &World) -> String {
    world.tool("pr_draft", json!({ "preview": true })).ok()
}

/// The file that a turn says it has written.
fn draft_of(turn: &Ran) -> Option<String> {
    Some(
        turn.stderr
            .split_once("draft is in ")?
            .1
            .split([';', '\n'])
            .next()?
            .into(),
    )
}

#[test]
fn a_turn_that_commits_leaves_a_draft_outside_the_project_and_one_that_reads_none() {
    let world = repository(PLUGIN, json!({}));
    commit(&world, "chore: before the session");
    world.write("untracked", "");
    world
        .model
        .calls("read", json!({ "path": "untracked" }))
        .runs("git log")
        .says("Read.");
    assert_eq!(draft_of(&world.run(&["--yolo"], "look").exits(0)), None);
    assert_lacks(world.stored(), "## Summary");

    world
        .model
        .runs("seq 3 > a.txt && git add a.txt && git commit -m 'fix: one'");
    world
        .model
        .runs("seq 2 > a.txt && git commit -am 'feat(a): two'")
        .says("Done.");
    let file = draft_of(&world.run(&["--yolo"], "work").exits(0)).unwrap();

    assert!(
        file.starts_with(world.home.to_str().unwrap()) && file.ends_with("/main.md"),
        "{file}"
    );
    let [one, two] = ["HEAD~", "HEAD"].map(|it| git(&world, &["rev-parse", "--short", it]));
    let expected = format!(
        "# feat(a): two\n\n## Summary\n\n- **a:** two\n- one\n\n## Commits\n\n- {one} fix: one\n- {two} feat(a): two\n\n\
         ## Files\n\n2 files changed, +2 −0\n\n- `a.txt` +2 −0\n- `untracked` (not committed)\n\n\
         ## Tests\n\nNo tests were run in this session.\n\nMade with "
    );
    assert_has(world.read(&file), &expected);
}

#[test]
fn the_draft_covers_the_branch_since_its_merge_base_without_secrets() {
    let world = on_a_branch(json!({}));
    world
        .tool("pr_draft", json!({}))
        .fails(1, "no commits or changes beyond the base branch");
    commit(
        &world,
        &format!("feat: from yesterday\n\nUses {}.", github_token()),
    );
    world.git("switch -q main");
    commit(&world, "feat: the base moved on");
    world.git("switch -q --detach team/work");

    let draft = preview(&world);

    assert_has(
        &draft,
        "# feat: from yesterday\n\n## Summary\n\nUses [REDACTED:github_pat].",
    );
    assert_has(&draft, "1 file changed");
    assert_lacks(draft, "moved on");
    assert_lacks(
        world.tool("pr_draft", json!({})).ok() + &world.stored(),
        &github_token(),
    );

    world.git("branch stacked");
    commit(&world, "fix: on top");
    configure(
        &world,
        PLUGIN,
        json!({ "baseBranch": "stacked", "includeCommits": false, "includeDiff": false, "includeFiles": false }),
    );
    assert_eq!(
        preview(&world),
        "# fix: on top\n\n## Summary\n\n- on top\n\n## Tests\n\nNo tests were run in this session.\n"
    );
}

#[test]
fn the_template_is_filled_with_the_tests_that_really_ran() {
    let world = on_a_branch(json!({ "includeFiles": false, "aiSummary": true }));
    let template = "## Type of change\r\n- [ ] Bug\r\n\r\n## Description\r\n<!-- ## Tests -->\r\n\r\n## What was tested?\r\n\r\n## Checklist\r\n- [ ] Tests pass\r\n";
    world.write(".github/PULL_REQUEST_TEMPLATE.md", template);
    for (name, value) in [("good", "True"), ("bad", "False")] {
        world.write(
            &format!("{name}.py"),
            format!(
                "import unittest\nclass A(unittest.TestCase):\n def test_a(self): assert {value}\n"
            ),
        );
    }
    commit(&world, "feat: it");
    let call = with_model(&world);
    let bash = |command: &str| call("bash", json!({ "command": command }));
    bash("python3 -B -m unittest bad").exits(1);
    call(
        "write",
        json!({ "path": "later.txt", "content": "an edit" }),
    )
    .ok();
    bash("cd . && python3 -B -m unittest good 2>&1").ok();
    bash("python3 -B -m unittest -q bad | tail -1").ok();
    bash("echo npm test").ok();
    world.model.says("It does it.");

    assert_has(
        call("pr_draft", json!({ "preview": true })).ok(),
        "## Type of change\n- [ ] Bug\n\n## Description\n<!-- ## Tests -->\n\nIt does it.\n\n## What was tested?\n\n\
         - `python3 -B -m unittest bad`: failed, before later edits\n\
         - `python3 -B -m unittest good`: passed\n\
         - `python3 -B -m unittest -q bad`: run, but in a command that hides the result\n\n\
         ## Checklist\n- [ ] Tests pass\n\n## Commits\n",
    );
    assert_has(
        world.model.last_request().body.to_string(),
        "+import unittest",
    );
}

#[test]
fn a_draft_that_was_edited_by_hand_is_kept() {
    let world = on_a_branch(json!({ "outputPath": "PR.md" }));
    let work = |message: &str| {
        world
            .model
            .runs(&format!("git commit --allow-empty -m '{message}'"))
            .says("Done.");
        world.run(&["--yolo"], "work").exits(0)
    };
    work("feat: one");
    work("feat: two");
    assert_has(world.read("PR.md"), "feat: two");
    assert_lacks(world.read("PR.md"), "PR.md");

    world.write("PR.md", "my own words");
    assert_has(
        work("feat: three").stderr,
        "PR.md was edited by hand, and is kept",
    );
    assert_eq!(world.read("PR.md"), "my own words");
    assert_has(world.read("PR.new.md"), "feat: three");

    configure(
        &world,
        PLUGIN,
        json!({ "outputPath": "PR.md", "writeOnStop": false }),
    );
    assert_eq!(draft_of(&work("feat: four")), None);
    world.tool("pr_draft", json!({})).ok();
    assert_has(world.read("PR.new.md"), "feat: four");
}

#[test]
fn a_shallow_clone_without_the_base_says_so() {
    let mut world = on_a_branch(json!({}));
    ["feat: one", "feat: two"]
        .iter()
        .for_each(|it| _ = commit(&world, it));
    make_shallow(&mut world, 1);
    world.git("remote set-head origin --delete");

    world
        .tool("pr_draft", json!({}))
        .fails(1, "the clone is shallow");
}
