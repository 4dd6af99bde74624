//! Hiding a password does not spoil code, prompts and calls that have the same word.

use super::read;
use crate::support::*;

#[test]
fn a_password_that_is_a_word_of_the_project_is_hidden_only_after_its_name() {
    let mut world = World::new();
    world.env.push(("QUEUE_PASSWORD", "conveyor".into()));
    let code =
        "from django.db import models\nfrom orchard.trees import Tree\nconveyor.start()  # TODO\n";
    world.write("app/models.py", code);
    world.write("panels/dashboards/sales", "");
    world.write(
        ".env",
        "A_PASSWORD=django\nB_PASSWORD=orchard\nC_PASSWORD=dashboards\nOPENAI_API_KEY=TODO\n",
    );
    world
        .model
        .runs("cat app/models.py")
        .runs("ls panels")
        .runs("cat .env");
    world
        .model
        .calls("write", json!({ "path": "app/copy.py", "content": code }))
        .says("ok");
    let prompt = "resolve each TODO about django, the orchard, the conveyor and the dashboards";

    world
        .run(&["--yolo", "--verify", "test -d panels/dashboards"], prompt)
        .ok();

    let request = world.model.last_request();
    assert_has(request.body.to_string(), prompt);
    let results = request.results();
    assert_eq!(results[0].trim_end(), code.trim_end());
    assert_eq!(results[1].trim_end(), "dashboards");
    assert_eq!(
        results[2].trim_end(),
        "A_PASSWORD=[REDACTED:A_PASSWORD]\nB_PASSWORD=[REDACTED:B_PASSWORD]\n\
         C_PASSWORD=[REDACTED:C_PASSWORD]\nOPENAI_API_KEY=TODO"
    );
    assert_eq!(world.read("app/copy.py"), code);
}

#[test]
fn a_password_is_no_ordinary_word_because_the_project_uses_it_as_a_password() {
    let world = World::new();
    world.write(".env", "DB_PASSWORD=walnut\n");
    for name in ["a.py", "b.js", "c.rb"] {
        world.write(
            name,
            "connect('db', 'app', 'walnut')\nrun('psql postgres://app:walnut@db/app')\n",
        );
    }
    world.write("README.md", "Log in with admin and walnut.\n");
    world.write("compose.yaml", "test: redis-cli -a walnut ping\n");
    world.write("server.log", "walnut: refused\n");

    assert_eq!(
        read(&world, "server.log").trim_end(),
        "1\t[REDACTED:DB_PASSWORD]: refused"
    );
}

#[test]
fn the_fields_of_a_call_keep_their_names() {
    let world = World::new();
    world.write(".env", "A_PASSWORD=path\nB_PASSWORD=content\n");
    let input = json!({ "path": "notes", "content": "hello" });
    world.model.calls("write", input.clone()).says("ok");

    world.run(&["--yolo"], "go").ok();

    assert_has(
        world
            .model
            .last_request()
            .body
            .to_string()
            .replace('\\', ""),
        &input.to_string(),
    );
}

#[test]
fn the_model_sees_the_password_that_it_made_up_also_after_a_restart() {
    let world = World::new();
    world.write("settings.py", "password = \"Fern-Vale-2289\"\n");
    let test = "login(password=\"WrongPass456!\")\n";
    world
        .model
        .calls("write", json!({ "path": "test_login.py", "content": test }))
        .says("ok");
    world.run(&["--yolo"], "go").ok();
    assert_has(world.model.last_request().body.to_string(), "WrongPass456!");

    world.wstack(&["daemon", "stop"]).ok();
    world.model.runs("cat test_login.py settings.py").says("ok");
    world.run(&["--yolo", "--continue"], "go on").ok();

    assert_eq!(
        world.model.last_result().trim_end(),
        format!("{test}password = \"[REDACTED:secret_value]\"")
    );
}
