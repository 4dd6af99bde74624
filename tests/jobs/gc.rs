use super::*;

fn rehearse(world: &World, number: u64) -> String {
    world.model.says("Done.");
    world.wstack(&["cron", "run", "tidy"]).ok();
    text(&ended(world, "tidy", number)["sessionId"]).into()
}

fn has_session(world: &World, id: &str) -> bool {
    list(world, &["sessions", "list", "--all"])
        .iter()
        .any(|it| it["id"] == id)
}

/// Returns a world whose job has run four times, with the session that a person continued and the
/// newest one. The cap on their number has removed one of the others.
fn capped_by_count() -> (World, String, String) {
    let world = World::new();
    world.configure(json!({ "jobs": { "keepRuns": 2, "keepDays": 3 } }));
    add(&world, "cron", &["tidy", "--every", "1h", "Tidy up."]).ok();
    let continued = rehearse(&world, 1);
    world.model.says("Yours now.");
    world.run(&["--session", &continued], "and then?").ok();

    let [old, newer, newest] = [2, 3, 4].map(|number| rehearse(&world, number));

    eventually("the oldest goes", || {
        (!has_session(&world, &old)).then_some(())
    });
    assert!(has_session(&world, &newer));
    (world, continued, newest)
}

#[test]
fn transcripts_are_capped_by_count_unless_a_person_continued_them() {
    let (world, continued, newest) = capped_by_count();

    assert!(has_session(&world, &continued));
    assert!(has_session(&world, &newest));
}

#[cfg(target_os = "linux")]
#[test]
fn transcripts_are_capped_by_age_unless_a_person_continued_them() {
    let (world, continued, newest) = capped_by_count();
    world.model.says("Days later.");
    let _daemon = world.daemon_at(Timestamp::now() + Duration::from_hours(4 * 24));
    eventually("the old ones go", || {
        (!has_session(&world, &newest)).then_some(())
    });
    assert!(has_session(&world, &continued));
    assert_eq!(list(&world, &["cron", "runs", "tidy"]).len(), 5);
}

#[test]
fn gc_shows_then_trims_and_leaves_a_persons_sessions_and_unmerged_work() {
    let world = World::new();
    world.write("a.txt", "a");
    ["init -q", "add .", "commit -qm first"]
        .iter()
        .for_each(|it| world.git(it));
    world
        .model
        .calls("write", json!({ "path": "b.txt", "content": "b" }))
        .says("Written.");
    world.run(&["--yolo"], "write").ok();
    add(
        &world,
        "cron",
        &["tidy", "--every", "1h", "--worktree", "--yolo", "Tidy up."],
    )
    .ok();
    let idle = rehearse(&world, 1);
    world.model.runs("touch unmerged");
    let busy = rehearse(&world, 2);
    fs::create_dir(world.home.join("index.broken")).unwrap();
    ["index.broken/db", "logs/wstackd.log.1"]
        .iter()
        .for_each(|it| fs::write(world.home.join(it), "12345").unwrap());
    let can_go = |days| {
        let piles = list(&world, &["gc", "--keep-days", days])
            .into_iter()
            .filter(|it| it["trimCount"] != 0);
        piles
            .map(|it| text(&it["kind"]).to_owned())
            .collect::<Vec<_>>()
    };

    assert_eq!(can_go("7"), ["broken index", "old logs"]);
    assert_eq!(
        can_go("0"),
        [
            "job transcripts",
            "undo data",
            "worktrees",
            "broken index",
            "old logs"
        ]
    );
    assert_has(
        world.wstack(&["gc"]).exits(0).stderr,
        "`wstack gc --yes` removes 10 B",
    );
    for (answer, stays) in [("n", true), ("y", false)] {
        let mut asking = Running::on_terminal(world.command(&["gc"]));
        asking.wait_for("Remove 10 B?");
        asking.type_line(answer);
        asking.finish().ok();
        assert_eq!(world.home.join("index.broken").exists(), stays);
    }
    world.wstack(&["gc", "--keep-days", "0", "--yes"]).ok();

    assert_eq!(can_go("0"), [""; 0]);
    assert!(!has_session(&world, &idle) && has_session(&world, &busy));
    assert_eq!(world.sessions().len(), 1);
    assert_eq!(
        list(&world, &["worktree"])
            .iter()
            .map(|it| &it["uncommittedFiles"])
            .collect::<Vec<_>>(),
        [1]
    );
    assert!(world.home.join("logs/wstackd.log").exists());
}
