//! A file tool reaches outside the project only once a person who is there has agreed.

use super::*;

const CONTENT: &str = "plum-harbor";

fn with_neighbour() -> World {
    let world = World::new();
    world.write("../user/code/lib/a.txt", format!("{CONTENT} one\n"));
    world.write("../user/code/lib/b.txt", format!("{CONTENT} two\n"));
    world.write("../user/notes", "mine\n");
    world
}

fn edit(path: &str, old: &str) -> Value {
    json!({ "path": path, "old_string": old, "new_string": "changed" })
}

#[test]
fn a_read_is_asked_about_and_an_answer_for_the_session_covers_the_folder() {
    let world = with_neighbour();
    let search = json!({ "pattern": "plum", "path": "~/code" });
    world.model.reads("~/code/lib/a.txt").calls("grep", search);
    world
        .model
        .reads("~/code/lib/a.txt")
        .reads("~/code/lib/b.txt");
    world.model.reads("~/notes").says("ok");

    let mut client = Running::on_terminal(world.turn(&[], "go"));
    let shown = client.wait_for("Allow?");
    assert_has(&shown, "a.txt`, outside the project");
    assert_lacks(world.stored(), CONTENT);
    client.type_line("y");
    client.wait_for("user/code) in this project\r\nAllow?");
    client.type_line("y");
    eventually("the third request waits", || {
        let events = world.events(&world.latest_session());
        (of_type(&events, "permission.requested").len() == 3).then_some(())
    });
    let session = world.latest_session();
    let ran = world.wstack(&["approve", "--this-session", &session]);
    assert_has(ran.stderr, "user/code/lib/**)");
    client.wait_for("user/notes) in this project\r\nAllow?");
    world.wstack(&["deny", &session]).ok();
    client.finish().ok();

    let told = world.model.last_request().results();
    assert_has(&told[0], "plum-harbor one");
    assert_has(&told[1], "plum-harbor two");
    assert_has(&told[3], "plum-harbor two");
    assert_has(&told[4], "the user refused");
    let told = results(
        &world,
        &[],
        vec![("read", json!({ "path": "~/code/lib/a.txt" }))],
    );
    assert_has(&told[0], "is outside the project");
}

#[test]
fn an_edit_reads_nothing_before_it_is_approved_and_then_shows_its_diff() {
    let world = with_neighbour();
    let near_miss = edit("~/code/lib/b.txt", "plum-harbour two");
    world
        .model
        .calls("edit", near_miss)
        .reads("~/code/lib/a.txt");
    world
        .model
        .calls("edit", edit("~/code/lib/a.txt", "one"))
        .says("ok");
    let client = Running::on_terminal(world.turn(&["--accept-edits"], "go"));
    client.wait_for("Allow?");
    let session = world.latest_session();
    let request = |position: usize| {
        eventually("the request waits", || {
            let events = world.events(&session);
            let requests = of_type(&events, "permission.requested");
            requests.get(position).map(|request| Value::clone(request))
        })
    };

    world.wstack(&["deny", &session]).ok();
    request(1);
    assert_lacks(world.stored(), CONTENT);
    world.wstack(&["approve", &session]).ok();
    assert_eq!(request(2)["reason"]["kind"], "outsideProject");
    assert_eq!(request(2)["diff"], Value::Null);
    world.wstack(&["approve", &session]).ok();
    assert_has(text(&request(3)["diff"]), "+plum-harbor changed");
    assert_eq!(world.read("../user/code/lib/a.txt"), "plum-harbor one\n");
    world.wstack(&["approve", &session]).ok();
    client.finish().ok();

    assert_eq!(
        world.read("../user/code/lib/a.txt"),
        "plum-harbor changed\n"
    );
    assert_lacks(world.stored(), "plum-harbor two");
}

#[test]
fn yolo_opens_nothing_and_with_nobody_there_the_work_goes_on() {
    let world = with_neighbour();
    let calls = || {
        vec![
            ("read", json!({ "path": "~/notes" })),
            ("edit", edit("~/notes", "mine")),
            ("write", json!({ "path": "~/new", "content": "x" })),
        ]
    };

    for result in results(&world, &["--yolo"], calls()) {
        assert_has(result, "outside the project");
    }
    world.model.replies(reply_of(calls())).says("ok");
    let session = world.detach(&[], "go");
    world.wstack(&["wait", &session]).ok();
    assert_has(world.model.last_result(), "is outside the project");

    world
        .model
        .replies(reply_of(calls().split_off(2)))
        .says("ok");
    let mut client = Running::on_terminal(world.turn(&["--yolo"], "go"));
    assert_has(client.wait_for("Allow?"), "this would write");
    assert!(!world.has("../user/new"));
    client.type_line("y");
    client.finish().ok();
    assert_eq!(world.read("../user/new"), "x");
}

#[test]
fn wstacks_own_files_and_denied_ones_stay_closed_even_in_an_opened_folder() {
    let world = with_neighbour();
    world.write("../home/AGENTS.txt", CONTENT);
    world
        .wstack(&["permissions", "deny", "read(~/code/lib/b.txt)"])
        .ok();
    world
        .model
        .reads("../home/AGENTS.txt")
        .reads("~/code/lib/b.txt");
    world
        .model
        .calls("edit", edit("../home/AGENTS.txt", "plum"));
    world
        .model
        .calls("grep", json!({ "pattern": "plum", "path": ".." }))
        .says("ok");

    let mut client = Running::on_terminal(world.turn(&[], "go"));
    assert_has(client.wait_for("Allow?"), "? grep");
    client.type_line("y");
    client.finish().ok();

    let told = world.model.last_request().results();
    assert_has(&told[0], "wstack's own files");
    assert_has(&told[1], "denied by the rule");
    assert_has(&told[2], "outside the project or denied");
    assert_has(&told[3], "plum-harbor one");
    assert_eq!(told.concat().matches(CONTENT).count(), 1, "{told:?}");
}
