use super::*;

const PLUGIN: &str = "release-notes-generator";

fn notes(world: &World, input: Value) -> Ran {
    world.tool("generate_release_notes", input)
}

#[test]
fn breaking_changes_lead_and_free_form_commits_are_kept() {
    let world = repository(PLUGIN, json!({}));
    commit(&world, "feat: released already");
    world.git("tag -a v1.0.0 -m release");
    let feature = commit(&world, "feat(api): return Vec<T>, not `Box<T>`");
    let other = commit(&world, "# Tidy things up");
    let chore = commit(&world, "chore: sort imports");
    let build = commit(&world, "build: need Node 22");
    world.git("tag deployed");
    let fix = commit(
        &world,
        "fix: read timeouts as seconds\n\nSee the guide.\n\nBREAKING CHANGE: multiply\n yours\nRefs: #1",
    );

    assert_eq!(
        notes(&world, json!({})).ok(),
        format!(
            "## Changes from v1.0.0 to HEAD\n\n\
             ### Breaking changes\n\n- read timeouts as seconds. multiply yours ({fix})\n\n\
             ### Features\n\n- **api:** return Vec\\<T>, not `Box<T>` ({feature})\n\n\
             ### Other\n\n- \\# Tidy things up ({other})\n\
             [2 internal commits left out; the audience `developers` gets all]\n"
        )
    );
    let for_operators = notes(&world, json!({ "audience": "operators" })).ok();
    assert!(for_operators.contains(&build) && !for_operators.contains(&chore));

    configure(
        &world,
        PLUGIN,
        json!({ "includeScope": false, "audience": "developers", "defaultFrom": "HEAD~5" }),
    );
    let for_developers = notes(&world, json!({})).ok();
    ["from HEAD~5", "- return Vec", &chore]
        .iter()
        .for_each(|it| assert_has(&for_developers, it));
}

#[test]
fn what_was_taken_back_within_the_range_is_not_announced() {
    let world = repository(PLUGIN, json!({}));
    let released = commit(&world, "feat: old");
    world.git("tag v1.0.0");
    let revert = |what: &str| world.git(&format!("revert --no-edit {what}"));
    revert(&commit(&world, "feat: gone"));
    revert(&commit(&world, "feat: back again"));
    revert("HEAD");
    let by_footer = commit(&world, "feat: gone by footer");
    commit(&world, &format!("revert: think again\n\nRefs: {by_footer}"));
    commit(&world, "feat: gone by squash");
    commit(&world, "Revert \"feat: gone by squash\" (#7)");
    world.git("switch -q -c side");
    commit(&world, "feat: gone with its merge");
    world.git("switch -q main");
    commit(&world, "fix: beside the merge");
    world.git("merge -q --no-edit side");
    revert("-m 1 HEAD");
    revert(&released);

    let said = notes(&world, json!({})).ok();

    let items = Vec::from_iter(
        said.lines()
            .filter_map(|it| it.strip_prefix("- ")?.split(" (").next()),
    );
    assert_eq!(
        items,
        ["back again", "beside the merge", "Revert \"feat: old\""]
    );
}

#[test]
fn the_range_starts_at_the_release_before_or_the_first_commit() {
    let world = repository(PLUGIN, json!({}));
    notes(&world, json!({})).fails(1, "no commits yet");
    commit(&world, "feat: first");
    assert_has(
        notes(&world, json!({})).ok(),
        "from the first commit to HEAD\n\n### Features\n\n- first",
    );

    for tag in ["v0.9.0", "v0.10.0", "v1.0.0-rc.1", "v1.0.0"] {
        commit(&world, &format!("fix: for {tag}"));
        world.git(&format!("tag {tag}"));
    }
    assert_has(notes(&world, json!({})).ok(), "from v0.10.0 to HEAD");
    world.git("switch -q --detach v0.10.0");
    assert_has(notes(&world, json!({})).ok(), "from v0.9.0 to HEAD");

    notes(&world, json!({ "from": "v7" })).fails(1, "`v7` names no commit");
    notes(&world, json!({ "from": "--output=marker" })).fails(1, "names no commit");
    notes(&world, json!({ "from": "v1.0.0", "to": "v0.9.0" }))
        .fails(1, "`v1.0.0` comes after `v0.9.0`");
}

#[test]
fn a_shallow_clone_serves_only_if_it_holds_the_whole_range() {
    let mut world = repository(PLUGIN, json!({}));
    commit(&world, "feat: one");
    world.git("tag v1.0.0");
    ["feat: two", "feat: three", "feat: four"]
        .iter()
        .for_each(|it| _ = commit(&world, it));
    make_shallow(&mut world, 2);

    notes(&world, json!({})).fails(1, "the clone is shallow");
    notes(&world, json!({ "from": "v1.0.0" })).fails(1, "git fetch --unshallow");
    assert_has(notes(&world, json!({ "from": "HEAD~" })).ok(), "- four");
}

#[test]
fn a_rewrite_is_kept_only_if_it_names_each_commit_once() {
    let world = repository(PLUGIN, json!({ "useLlm": true }));
    let [one, two] = ["feat: one", "fix: two"].map(|it| commit(&world, it));
    let call = with_model(&world);
    world
        .model
        .says(&format!("Shiny {one} and {two}"))
        .says(&format!("Shiny {one} and {one}"));

    assert_has(call("generate_release_notes", json!({})).ok(), "Shiny");
    let second = call("generate_release_notes", json!({})).ok();

    assert_has(
        &second,
        &format!(
            "- two ({two})\n[not reworded: the model's version did not name {one} exactly once]"
        ),
    );
}
