//! The examples of the author's guide, taken from the page itself.

use super::*;

const GUIDE: &str = include_str!("../../docs/extend/script-plugins.md");

/// The first block in this language under the heading.
fn block(heading: &str, language: &str) -> &'static str {
    let section = GUIDE.split_once(&format!("# {heading}\n")).unwrap().1;
    section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
}

/// Puts an example in a new plugin's folder, checks its types, and adds it.
fn add_example(world: &World, heading: &str, adapt: impl Fn(&str) -> String) {
    let manifest = adapt(block(heading, "json"));
    world.wstack(&["plugins", "new", "../example"]).ok();
    world.write("../example/plugin.json", manifest);
    world.write("../example/index.ts", adapt(block(heading, "ts")));
    if are_installed(&["tsc"], &std::env::var("PATH").unwrap()) {
        Running::start(&mut world.program("tsc", &["-p", "../example"]))
            .finish()
            .ok();
    }
    world
        .wstack(&["plugins", "add", "--yes", "../example"])
        .ok();
}

#[test]
fn every_example_has_a_test() {
    assert_eq!(GUIDE.matches("```ts\n").count(), 3);
}

#[test]
fn the_first_commands_work() {
    let world = World::new();
    let folder = world.program.parent().unwrap().display();
    let script = format!(
        "PATH={folder}:$PATH\n{}",
        block("Start", "sh").replace("add ", "add --yes ")
    );
    assert_has(
        Running::start(&mut world.program("sh", &["-ec", &script]))
            .finish()
            .ok(),
        "Hello, you!",
    );
}

#[test]
fn the_guard_blocks() {
    let world = World::new();
    add_example(&world, "A guard", str::to_owned);
    world
        .model
        .runs("echo x > release/notes")
        .calls("write", json!({ "path": "free", "content": "" }))
        .says("Done.");

    world.run(&["--yolo"], "go").ok();

    assert_has(
        &world.model.last_request().results()[0],
        "blocked by freeze: release/notes is frozen",
    );
    assert!(world.has("free"));
}

#[test]
fn the_notebook_remembers() {
    let world = World::new();
    add_example(&world, "A tool, a command and state", str::to_owned);
    world
        .model
        .calls("decision_add", json!({ "text": "Use tabs." }))
        .says("Noted.")
        .says("Hello.");

    world.run(&["--allow", "decision_add"], "go").ok();
    world.run(&[], "another session").ok();

    assert_has(world.model.last_request().system(), "Use tabs.");
    assert_eq!(world.run(&[], "/decisions").ok(), "- Use tabs.\n");
}

#[test]
fn the_reporter_logs_and_posts() {
    let (mut world, site) = (World::new(), Site::start(|_| Page::status(200)));
    world.env.push(("METRICS_TOKEN", "abc".into()));
    let host = site.origin.trim_start_matches("http://");
    add_example(&world, "An audit log and metrics", |text| {
        text.replace("https://metrics.example.com", &site.origin)
            .replace("metrics.example.com:443", host)
    });
    world.model.runs("true").says("Done.");

    world.run(&["--yolo"], "go").ok();

    assert_has(world.read("logs/calls.jsonl"), r#""tool":"bash""#);
    let visit = &site.visits()[0];
    assert_eq!(visit.headers["authorization"], "Bearer abc");
    assert_has(String::from_utf8_lossy(&visit.body), r#""toolCalls":1"#);
    assert_eq!(
        world.health_of("audit-log")["message"],
        "the last report got 200"
    );
}
