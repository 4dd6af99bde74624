use vt100::Color;

use super::{IDLE, chat, ends_with};
use crate::support::keys::*;
use crate::support::*;

#[test]
fn a_reply_streams_as_markdown_into_the_scrollback() {
    let (world, gate) = (World::new(), Gate::default());
    let items: String = (1..=40)
        .map(|number| format!("- item {number}\n"))
        .collect();
    let text = format!("Some **bold** words.\n\n{items}\n```json\n{{ \"held\": 42 }}\n```\nDone.");
    world
        .model
        .replies(Reply::text(&text).held_at("held", &gate));
    let mut screen = chat(&world, &[]);

    screen.enter("explain");
    assert_has(screen.shows("• item 40"), "Working");
    gate.open();

    let shown = ends_with(&screen, "Done.");
    let expected = format!(
        "\n› explain\n\nSome bold words.\n\n{}\n{{ \"held\": 42 }}\n\nDone.\n",
        items.replace('-', "•")
    );
    assert_has(&shown, &expected);
    assert_has(&shown, "claude-sonnet-4-5 · 1% context · $0.0045");
    assert_eq!(screen.colour_of("42 }"), Color::Idx(3));
    assert!(!screen.look(vt100::Screen::alternate_screen));
    screen.press(CTRL_D).shows(&format!(
        "To return: wstack --session {}",
        world.latest_session()
    ));
    assert_eq!(screen.finish(), Some(0));
}

#[test]
fn a_call_is_approved_once_or_always_or_refused_with_a_reason() {
    let world = World::new();
    world.write("a.txt", "old\n");
    world
        .model
        .reads("a.txt")
        .calls("write", json!({ "path": "a.txt", "content": "new\n" }));
    world
        .model
        .runs("touch b")
        .runs("touch c")
        .runs("rm b")
        .says("Finished.");
    let screen = chat(&world, &[]);

    screen.enter("work").shows("y  Yes, once");
    assert_eq!(
        [screen.colour_of("-old"), screen.colour_of("+new")],
        [Color::Idx(1), Color::Idx(2)]
    );
    screen
        .press(ENTER)
        .shows("a  Always allow bash(touch) in this project");
    screen.press(DOWN).press(ENTER).shows("Allow bash rm b?");
    screen.press("a").shows("❯ a  Always");
    screen.press("lso needed").shows("❯ n  No");
    screen.press(ENTER);

    assert_has(ends_with(&screen, "Finished."), "● bash touch c\n");
    assert_eq!(world.read("a.txt"), "new\n");
    assert!(world.has("b") && world.has("c"));
    assert_has(
        world.model.last_result(),
        "the user refused this call: also needed",
    );
}

#[test]
fn a_reason_may_start_with_a_path_and_be_edited_with_the_arrows() {
    let world = World::new();
    world.model.runs("touch a").says("Finished.");
    let screen = chat(&world, &[]);

    screen.enter("work").shows("y  Yes, once");
    screen.press("/tmp is\nbetter").shows("❯ n  No");
    screen.press(UP).press("\x05 far").shows("/tmp is far");
    screen.press(UP).shows("❯ y  Yes");
    screen.press(DOWN).shows("❯ n  No");
    screen.press(ENTER).shows("Finished.");

    assert_has(
        world.model.last_result(),
        "refused this call: /tmp is far\nbetter",
    );
}

#[test]
fn a_question_goes_when_another_client_answers_it_and_the_draft_stays() {
    let (world, gate) = (World::new(), Gate::default());
    world
        .model
        .replies(Reply::call("bash", json!({ "command": "touch a" })).held_at("touch", &gate))
        .says("Finished.");
    let screen = chat(&world, &[]);
    screen.enter("work").shows("Working");
    screen.press("and yet").shows("› and yet");

    gate.open();
    screen.shows("❯ n  No");
    assert!(!world.has("a"));
    world.wstack(&["approve", &world.latest_session()]).ok();

    let shown = screen.shows("Finished.");
    assert_has(&shown, "› and yet");
    assert_lacks(&shown, "Yes, once");
}

#[test]
fn typing_steers_and_escape_interrupts() {
    let world = World::new();
    world
        .model
        .runs(WAIT_FOR_GO)
        .runs("echo $$ > second; sleep 600");
    let screen = chat(&world, &["--yolo"]);
    screen.enter("work").shows("bash echo $$ > pid");

    screen.enter("be quick").shows("↳ next step: be quick");
    world.let_command_finish();
    let pid = world.pid_in("second");
    assert_has(world.model.last_request().prompts().concat(), "be quick");
    screen.shows("› be quick");
    screen.press(ESC);

    assert_lacks(ends_with(&screen, "Interrupted."), "next step");
    assert!(!is_alive(pid));
}

#[test]
fn an_interrupt_is_not_lost_by_leaving_at_once() {
    let world = World::new();
    world.model.runs(WAIT_FOR_GO);
    let mut screen = world.screen(&["--yolo", "--model", world.wire.model(), "do the work"]);
    screen.shows("bash echo $$");

    screen.press(&[CTRL_C, CTRL_D].concat());

    assert_eq!(screen.finish(), Some(0));
    world.wstack(&["wait", &world.latest_session()]).exits(130);
}

#[test]
fn a_daemon_that_hangs_traps_nobody() {
    let world = World::new();
    let (mut screen, daemon) = (chat(&world, &[]), world.daemon_pid());
    signal(daemon, Signal::STOP);

    screen.enter("my prompt").shows("sending: my prompt");
    screen
        .press(&CTRL_C.repeat(3))
        .shows("has not confirmed this prompt: my prompt");

    screen.finish();
    signal(daemon, Signal::CONT);
}

#[test]
fn leaving_stops_nothing_and_returning_shows_all() {
    let world = World::new();
    world
        .model
        .runs(WAIT_FOR_GO)
        .runs("touch later")
        .says("Finished.");
    let mut screen = chat(&world, &["--name", "night"]);
    screen.enter("work").shows("Yes, once");
    screen.enter("y");
    world.pid_in("pid");
    screen.press(CTRL_D).shows("The turn goes on.");
    assert_eq!(screen.finish(), Some(0));
    world.let_command_finish();

    let screen = world.screen(&["--session", "night"]);

    let shown = screen.shows("Always allow bash(touch)");
    assert_has(&shown, "› work\n\n● bash echo $$");
    assert_eq!(shown.matches("\n? bash").count(), 1, "{shown}");
    screen.enter("y");
    ends_with(&screen, "Finished.");
}

#[test]
fn the_chat_outlasts_a_restart_and_a_killed_daemon() {
    let world = World::new();
    world
        .model
        .runs(WAIT_FOR_GO)
        .says("Resumed.")
        .says("Again.");
    let screen = chat(&world, &["--yolo"]);
    screen.enter("work");
    world.pid_in("pid");

    let restart = world.spawn(&["daemon", "restart"]);
    restart.wait_for("Waiting");
    world.let_command_finish();
    restart.finish().ok();
    ends_with(&screen, "Resumed.");

    world.kill_daemon();
    screen.shows("The daemon is not running.");
    world.wstack(&["daemon", "status"]).exits(1);
    screen.enter("more");

    let shown = ends_with(&screen, "Again.");
    assert_eq!(
        ["› work", "Resumed.", "not running"].map(|part| shown.matches(part).count()),
        [1, 1, 0],
        "{shown}"
    );
}

#[test]
fn nothing_from_a_model_a_file_or_mail_reaches_the_terminal_as_a_command() {
    let mut world = World::new();
    world.env.push(("NO_COLOR", "1".into()));
    let hostile = "x\x1b]0;owned\x07\x1b[2J\u{9b}31m";
    world.write("a.txt", hostile);
    world
        .model
        .calls(
            "write",
            json!({ "path": "b\x1b[2J.txt", "content": hostile }),
        )
        .runs("cat a.txt");
    world.model.says(&format!(
        "{hostile} &#27;[2J\n```sh\n{hostile}\n```\nFinished."
    ));
    world
        .wstack(&[
            "mail",
            "send",
            "--to",
            "user",
            "--subject",
            "Hello",
            hostile,
        ])
        .ok();
    let screen = chat(&world, &["--allow", "bash"]);

    screen.enter("work").shows("Yes, once");
    screen.enter("y");
    ends_with(&screen, "Finished.");
    screen.enter("/mail").shows("user: Hello · just now");
    screen.press("@b").shows(r"❯ b\u{1b}[2J.txt");

    assert_eq!(
        screen.text().matches(r"x\u{1b}]0;owned").count(),
        5,
        "{}",
        screen.text()
    );
    [
        "\x1b]", "\x1b[2J", "\u{9b}", "\x07", "\x1b[31m", "\x1b[32m", "\x1b[36m",
    ]
    .iter()
    .for_each(|it| assert_lacks(screen.raw(), it));
}

#[test]
fn a_prompt_that_cannot_be_sent_comes_back_and_leaves_no_session() {
    let mut world = World::new();
    world
        .env
        .retain(|(name, _)| !name.starts_with("ANTHROPIC") && !name.starts_with("OPENAI"));
    world.wstack(&[]).fails(2, "the chat needs a terminal");
    let mut screen = world.screen(&[]);
    if world.program.with_file_name("wstack-local").exists() {
        screen.shows("[y/N]");
        screen.enter("n");
    }
    assert_has(screen.shows("ANTHROPIC_API_KEY"), IDLE);

    screen.enter("my long prompt");

    screen.until("it has failed again", |text| {
        text.matches("error:").count() == 2 && text.contains("› my long prompt")
    });
    assert!(world.sessions().is_empty());
    signal(screen.pid(), Signal::TERM);
    screen.shows("Not sent: my long prompt");
    screen.finish();
}
