//! Which alerts are raised, as the webhook hears them, and the shapes of its posts.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

#[test]
fn each_approval_and_the_end_of_a_detached_turn_are_posted_once() {
    let world = World::new();
    let hook = Hook::start(&world);
    world
        .model
        .runs("touch one")
        .runs("touch two")
        .says("Done.");

    let id = world.detach(&["--name", "tidy"], "go");

    let alert = hook.alert(1);
    let expected = json!({
        "source": "wstack",
        "event": "task.approval",
        "ts": alert["ts"],
        "title": "tidy needs approval",
        "message": "bash touch one",
        "level": "warning",
        "sessionId": id,
        "project": world.project,
        "next": "`wstack attach tidy` shows it; `wstack approve tidy` allows it",
        "name": "tidy",
    });
    assert_eq!(alert, expected);
    world.wstack(&["deny", "tidy"]).ok();
    assert_eq!(hook.alert(2)["message"], "bash touch two");
    world.wstack(&["approve", "tidy"]).ok();
    assert_eq!(hook.alert(3)["message"], "Done.");
    assert_eq!(
        hook.all_titles(&world),
        [
            "tidy needs approval",
            "tidy needs approval",
            "tidy has finished"
        ]
    );
    let bodies = hook.bodies();
    assert!(bodies.iter().any(|body| body["event"] == "session.stop"));
}

#[test]
fn a_question_and_a_failure_are_told_apart_and_hold_no_secret() {
    let world = World::new();
    let hook = Hook::start(&world);
    let token = github_token();
    world
        .model
        .says(&format!("I looked.\nShall I use {token}\x1b[2J?"))
        .replies(Reply::failure(400, "the request is malformed"));

    world.detach(&["--name", "asks"], "go");
    let question = hook.alert(1);
    let id = world.detach(&["--name", "two words"], "go");
    let failure = hook.alert(2);

    assert_eq!(question["event"], "task.question");
    assert_has(text(&question["message"]), "Shall I use [REDACTED");
    assert_lacks(text(&question["message"]), "\x1b");
    assert_has(text(&question["next"]), "`wstack tell asks ");
    assert_eq!(failure["event"], "task.failed");
    assert_has(text(&failure["message"]), "malformed");
    assert_has(text(&failure["next"]), &format!("attach {}`", &id[..8]));
}

#[test]
fn work_that_is_followed_cancelled_or_stopped_raises_no_alert() {
    let world = World::new();
    let hook = Hook::start(&world);
    world.model.runs("touch one").says("Is that all?");
    let mut followed = Running::on_terminal(world.turn(&[], "go"));
    followed.wait_for("touch one");
    wait_until(&world, &world.latest_session(), "waiting");

    // This alert goes out after any that the request above could have raised.
    world.model.says("Is that all?");
    world.detach(&["--name", "marker"], "go");
    hook.alert(1);
    followed.type_line("y");
    followed.finish().ok();

    let gate = Gate::default();
    world.model.take_requests();
    for _ in 0..2 {
        world
            .model
            .replies(Reply::text("Late.").held_at("Late", &gate));
    }
    let cancelled = world.detach(&[], "go");
    world.detach(&[], "go");
    world.model.wait_for_requests(2);
    world.wstack(&["cancel", &cancelled]).ok();

    assert_eq!(hook.all_titles(&world), ["marker has a question"]);
    gate.open();
}

#[test]
fn a_subagents_approval_is_posted_once_and_its_end_not_at_all() {
    let world = World::new();
    let hook = Hook::start(&world);
    world
        .model
        .calls("delegate", json!({ "task": "Make it.", "name": "maker" }))
        .runs("touch made")
        .says("Made.")
        .says("Done.");

    world.detach(&["--name", "lead"], "go");

    assert_has(text(&hook.alert(1)["next"]), "`wstack approve maker`");
    world.wstack(&["approve", "maker"]).ok();
    hook.alert(2);
    assert_eq!(
        hook.all_titles(&world),
        ["maker needs approval", "lead has finished"]
    );
}

#[test]
fn a_turn_that_lost_its_key_in_a_crash_is_told_and_so_is_its_end() {
    let world = World::new();
    let hook = Hook::start(&world);
    world.model.runs(WAIT_FOR_GO).says("Done.");
    world.detach(&["--yolo", "--name", "night"], "go");
    world.pid_in("pid");

    world.kill_daemon();
    world.daemon();

    let alert = hook.alert(1);
    assert_has(text(&alert["message"]), "ANTHROPIC_API_KEY");
    assert_has(text(&alert["next"]), "`wstack resume`");
    world.wstack(&["resume"]).ok();
    hook.alert(2);
    assert_eq!(
        hook.all_titles(&world),
        ["night needs a key", "night has finished"]
    );
}

#[test]
fn a_job_that_cannot_start_is_posted() {
    let world = World::new();
    let hook = Hook::start(&world);
    world.write("inner/file", "");
    let model = world.wire.model();
    let add = [
        "cron", "add", "--model", model, "tidy", "--every", "5m", "Tidy up",
    ];
    Running::start(world.command(&add).current_dir(world.path("inner")))
        .finish()
        .ok();
    world.wstack(&["daemon", "stop"]).ok();
    std::fs::remove_dir_all(world.path("inner")).unwrap();

    world.make_due("tidy");

    let alert = hook.alert(1);
    assert_eq!(alert["event"], "task.failed");
    assert_has(text(&alert["message"]), "has gone");
    assert_eq!(hook.all_titles(&world), ["the job tidy could not start"]);
}

#[test]
fn the_alerts_option_chooses_what_is_posted() {
    let world = World::new();
    let hook = Hook::start(&world);
    hook.configure(&world, json!({ "alerts": ["task.question"] }));
    world.model.says("Done.").says("Which one?");

    let id = world.detach(&["--name", "done"], "go");
    wait_until(&world, &id, "idle");
    world.detach(&["--name", "asks"], "go");

    hook.alert(1);
    assert_eq!(hook.all_titles(&world), ["asks has a question"]);
}

#[test]
fn a_refused_post_is_tried_again_and_a_hopeless_one_becomes_news() {
    let world = World::new();
    let visits = AtomicUsize::new(0);
    let hook = Hook(Site::start(move |_| {
        Page::status([429, 503, 200, 404][visits.fetch_add(1, Ordering::Relaxed)])
    }));
    hook.configure(&world, json!({ "events": [] }));
    world.model.says("One.").says("Two.");

    world.detach(&[], "go");
    assert_eq!(hook.alert(3), hook.alert(1));
    world.detach(&[], "go");

    let news = eventually("the failure is news", || {
        let news = world.rpc().call("job/news", json!({}));
        news[0].as_str().map(String::from)
    });
    assert_has(news, "not delivered: it answered 404");
    assert_eq!(hook.all_titles(&world).len(), 4);
}

#[test]
fn slack_gets_plain_text_and_many_alerts_in_few_posts() {
    let world = World::new();
    let hook = Hook::start(&world);
    hook.configure(&world, json!({ "format": "slack" }));
    world.model.reads("missing").says("<!channel> & <@U1> look");

    world.detach(&["--name", "loud"], "go");

    let first = eventually("Slack hears", || hook.bodies().pop());
    let expected = json!({
        "text": "loud has finished (project)\n&lt;!channel&gt; &amp; &lt;@U1&gt; look\n\
                 `wstack attach loud` shows its work",
        "mrkdwn": false,
        "parse": "none",
        "unfurl_links": false,
        "unfurl_media": false,
    });
    assert_eq!(first, expected);

    world.model.take_requests();
    finish_together(&world, 50);
    stop_daemon(&world);
    let posts = hook.bodies();
    let all = String::from_iter(posts.iter().map(|post| text(&post["text"])));
    for number in 0..50 {
        let title = format!("agent-{number} has finished");
        assert_eq!(all.matches(&title).count(), 1, "{title} in {all}");
    }
    assert_eq!(all.matches("finished").count(), 51);
    assert!(posts.len() < 25, "{} posts", posts.len());
}

#[test]
fn ntfy_gets_json_at_its_root_within_its_size_limit() {
    let world = World::new();
    let hook = Hook::start(&world);
    let address = hook.0.url("/base/my-topic?auth=abc");
    hook.configure(&world, json!({ "webhookUrl": address, "format": "ntfy" }));
    let long = json!({ "title": "Hi\r\nX-Attach: y", "message": "日".repeat(3000) });
    world.model.calls("notify_send", long).says("Which one?");

    world.detach(&["--name", "asks"], "go");

    let posts = eventually("ntfy hears twice", || {
        Some(hook.bodies()).filter(|posts| posts.len() == 2)
    });
    assert_eq!(hook.0.visits()[0].path, "/base/?auth=abc");
    assert_eq!(posts[0]["title"], "Hi  X-Attach: y (project)");
    assert!(text(&posts[0]["message"]).len() <= 4096);
    let expected = json!({
        "topic": "my-topic",
        "title": "asks has a question (project)",
        "message": "Which one?\n`wstack tell asks \"…\"` answers it",
        "priority": 4,
    });
    assert_eq!(posts[1], expected);

    let address = hook.0.url("/");
    hook.configure(&world, json!({ "webhookUrl": address, "format": "ntfy" }));
    let health = world.health_of("notify-hub");
    assert_has(text(&health["message"]), "name of an ntfy topic");
}
