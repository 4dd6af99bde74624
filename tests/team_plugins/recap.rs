use super::*;

#[test]
fn a_recap_counts_the_whole_session_across_a_restart() {
    let world = world_with(json!({ "session-recap": true }));
    world.git("init -q -b work");
    let commit = "git -c user.name=T -c user.email=t@example.invalid commit -m 'fix: a'";
    world
        .model
        .runs(commit)
        .runs(&format!("{commit} --allow-empty"))
        .calls("todo", json!({}))
        .says("first");
    world.run(&["--yolo"], "go").ok();
    world.kill_daemon();
    world.model.says("second");
    world.run(&["--continue"], "more").ok();
    world.run(&["--continue"], "/todo").ok();

    let recaps = mail_from(&world, "session-recap");
    assert_eq!(recaps.len(), 2);
    assert_has(text(&recaps[1]["subject"]), "session recap: leader@");
    let recap = &recaps[1]["json"];
    assert_eq!(
        recap["tools"],
        json!({ "totalCalls": 3, "uniqueTools": 2, "top": [["bash", 2], ["todo", 1]] })
    );
    assert_eq!(
        [
            &recap["commits"],
            &recap["tokens"]["perModel"][0]["invocations"]
        ],
        [1, 5]
    );
    let tail = recap["transcriptTail"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["preview"]));
    assert_eq!(Vec::from_iter(tail), ["first", "more", "second"]);
    assert_lacks(world.model.last_request().body.to_string(), "session recap");
}

#[test]
fn a_chosen_model_adds_a_summary_and_its_failure_costs_only_that() {
    let options = json!({
        "aiSummary": true, "llm": { "model": "small" }, "includeTranscriptTail": 0, "maxBodyChars": 900,
        "subjectPrefix": "done: ",
    });
    let world = world_with(json!({ "session-recap": options }));
    world.model.says("ok").says(&"It went well. ".repeat(200));
    assert_eq!(world.run(&[], "go").ok().trim(), "ok");
    assert_eq!(world.model.last_request().body["model"], "small");
    world
        .model
        .says("ok")
        .replies(Reply::failure(400, "no such model"));
    world.run(&[], "go").ok();

    let recaps = mail_from(&world, "session-recap");
    assert_has(text(&recaps[0]["subject"]), "done: ");
    assert_has(text(&recaps[0]["json"]["summary"]), "It went well.");
    assert!(text(&recaps[0]["body"]).chars().count() <= 900);
    assert_eq!(
        (
            &recaps[1]["json"]["summary"],
            &recaps[1]["json"]["transcriptTail"]
        ),
        (&Value::Null, &json!([]))
    );
    assert_has(
        text(&health(&world, "session-recap")["message"]),
        "no such model",
    );
}
