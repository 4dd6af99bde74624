//! A small input whose result would be huge is refused before that result is made.

use crate::support::*;

#[test]
fn a_change_that_would_fill_the_memory_is_refused_and_the_daemon_lives_on() {
    let world = World::new();
    world.configure(json!({ "plugins": { "smart-rename": true } }));
    let many = "x\n".repeat(500_000);
    world.write("many.txt", &many);
    world.write("a.py", "def old(): pass\n");
    world.write(
        ".wrongstack/templates/wide/{{name}}.txt",
        "{{text}}".repeat(500_000),
    );
    world.tool("read", json!({ "path": "many.txt" })).ok();
    let daemon = world.daemon_pid();
    let long = "y".repeat(20_000);

    let edit =
        json!({ "path": "many.txt", "old_string": "x", "new_string": long, "replace_all": true });
    world.tool("edit", edit).fails(
        1,
        "`many.txt` would grow beyond 32 MiB, with 500000 matches",
    );
    let repeat =
        json!({ "pattern": "(?s).+", "replacement": "$0".repeat(20_000), "files": "many.txt" });
    world
        .tool("replace", repeat)
        .fails(1, "`many.txt` would grow beyond 32 MiB");
    let fill = json!({ "template": "wide", "name": "made", "vars": { "text": long } });
    world.tool("scaffold", fill).fails(1, "more than 32 MiB");
    let rename = json!({ "path": "a.py", "oldName": "old", "newName": long });
    world
        .tool("smart_rename", rename)
        .fails(1, "longer than 256 bytes");

    assert_eq!(world.daemon_pid(), daemon);
    assert!(world.read("many.txt") == many && !world.has("made.txt"));
    let edit =
        json!({ "path": "many.txt", "old_string": "x", "new_string": "yy", "replace_all": true });
    assert_has(world.tool("edit", edit).ok(), "in 500000 places");
}
