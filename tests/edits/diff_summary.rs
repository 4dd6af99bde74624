use super::*;

#[test]
fn a_diff_needs_no_git_and_follows_its_options() {
    let world = World::new();
    let summary = |name: &str, options: Value| {
        enable(&world, json!({ "diff-summary": options }));
        world.write(name, "1\n2\n3\n");
        save(&world, name, "1\ntwo\n3\n")
            .split("[diff-summary] ")
            .nth(1)
            .unwrap_or_default()
            .trim()
            .to_owned()
    };

    assert_eq!(
        summary("a", json!({})),
        "a: +1 -1\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3"
    );
    assert_eq!(
        summary("b", json!({ "includeContext": 0, "showStat": false })),
        "b\n@@ -2 +2 @@\n-2\n+two"
    );
    assert_eq!(
        summary("c", json!({ "maxLines": 1 })),
        "c: +1 -1\n@@ -1,3 +1,3 @@\n… and 4 more"
    );
    assert_eq!(summary("d", json!({ "mode": "stat" })), "d: +1 -1");
    assert_eq!(summary("e", json!({ "mode": "off" })), "");
}

#[test]
fn repeats_are_shortened_or_left_out() {
    let world = World::new();
    let create = |content| {
        _ = std::fs::remove_file(world.path("a"));
        save(&world, "a", content)
    };
    enable(
        &world,
        json!({ "diff-summary": { "minIntervalMs": 3_600_000 } }),
    );
    assert_has(create("one\n"), "+one");
    assert_lacks(create("one\n"), "diff-summary");
    assert!(create("two\n").trim().ends_with("a: +1 -0"));

    enable(
        &world,
        json!({ "diff-summary": { "minIntervalMs": 0, "enableContentHashCache": false } }),
    );
    create("one\n");
    assert_has(create("one\n"), "+one");
}
