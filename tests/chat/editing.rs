use super::{IDLE, chat, ends_with};
use crate::support::keys::*;
use crate::support::*;

#[test]
fn a_prompt_has_several_lines_and_a_paste_sends_nothing() {
    let world = World::new();
    world.model.says("Finished.");
    let screen = chat(&world, &[]);

    screen.press("one\\\rtwo\x1b\rthree wrong\x17\x1b[13;2u\x1b[200~pasted\r\tlines\r\x1b[201~end");
    screen.shows("› one\n  two\n  three\n  pasted\n      lines\n  end\n");
    screen.press(&UP.repeat(5)).press("\x01first ").press(ENTER);

    ends_with(&screen, "Finished.");
    assert_eq!(
        world.model.last_request().prompts(),
        ["first one\ntwo\nthree \npasted\n\tlines\nend"]
    );
}

#[test]
fn wide_characters_keep_their_place_through_a_resize() {
    let world = World::new();
    world
        .model
        .says(&format!("{} Finished.", "日本語のテキスト ".repeat(6)));
    let screen = chat(&world, &[]);
    let cursor_is_at = |column| {
        eventually("the cursor has moved", || {
            (screen.look(|it| it.cursor_position().1) == column).then_some(())
        })
    };

    screen
        .press("日本e\u{301}語")
        .press(LEFT)
        .press(LEFT)
        .shows("› 日本e\u{301}語");
    cursor_is_at(6);
    screen.resize(31, 10);
    // Keys that come in the same instant as a resize are read only with the next one.
    screen.shows("cont…");
    screen
        .press(&"字".repeat(13))
        .shows(&format!("› 日本{}\n  字e\u{301}語\n", "字".repeat(12)));
    cursor_is_at(4);
    screen.press(UP).press("x").shows("› 日x本");
    screen.press(ENTER);
    assert_has(
        ends_with(&screen, "Finished."),
        &"日本語のテキスト\n".repeat(5),
    );

    screen.resize(120, 40);
    let shown = screen.shows("anthropic/claude-sonnet-4-5");
    assert_eq!(
        [IDLE, "% context"].map(|part| shown.matches(part).count()),
        [1, 1],
        "{shown}"
    );
}

#[test]
fn history_outlives_the_chat_without_its_secrets() {
    let world = World::new();
    world.model.says("One.").says("Two.");
    let mut screen = chat(&world, &[]);
    ends_with(screen.enter(&format!("use {}", github_token())), "One.");
    ends_with(screen.enter("second"), "Two.");
    screen.press(CTRL_C).shows("ctrl+c again leaves");
    screen.press(CTRL_C);
    assert_eq!(screen.finish(), Some(0));

    let screen = chat(&world, &[]);
    screen.press(UP).shows("› second");
    screen.press(DOWN).shows(IDLE);
    screen.press("u").press(UP).shows("› use [REDACTED");
    assert_lacks(world.stored(), &github_token());
}

#[test]
fn files_are_completed_by_a_few_of_their_letters() {
    let world = World::new();
    world.write(".gitignore", "build\n");
    ["src/parser/lexer.rs", "docs/read me.md", "build/lexer.rs"]
        .iter()
        .for_each(|name| world.write(name, ""));
    world.model.says("Finished.");
    let screen = chat(&world, &[]);

    assert_lacks(
        screen.press("fix @lexr").shows("❯ src/parser/lexer.rs"),
        "build/",
    );
    screen.press("\tand @readm").shows("❯ docs/read me.md");
    screen.press(ENTER).enter("too");

    ends_with(&screen, "Finished.");
    assert_eq!(
        world.model.last_request().prompts(),
        ["fix @src/parser/lexer.rs and @\"docs/read me.md\" too"]
    );
}
