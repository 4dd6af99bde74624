//! Tasks in `wstack top`, on a real pseudo-terminal.

use vt100::Color;

use super::Crew;
use crate::support::keys::*;
use crate::support::*;

#[test]
fn each_task_has_its_state() {
    let crew = Crew::new();
    let tasks = json!({ "silentAfterMs": 1 });
    crew.set(json!({ "verify": { "maxAttempts": 1 }, "tasks": tasks }));
    crew.finish("good", "run: touch good", &[]);
    crew.finish("red", "say: Done.", &["--verify", "false"]);
    crew.finish("stuck", "say: Never.", &["--after", "red"]);
    crew.finish("unsure", "say: Which one?", &[]);
    crew.hand_out("quiet", &format!("run: {WAIT_FOR_GO}"), &[]);
    crew.until("quiet", "reason", "silent");

    let shown = crew.wstack(&["top"]).ok();

    let rows = shown.lines().skip(1).map(|row| {
        let words = Vec::from_iter(row.split_whitespace());
        format!("{} {}", words[0], words[2])
    });
    let expected = [
        "unsure question",
        "red failed",
        "good ready",
        "quiet silent",
        "stuck queued",
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    assert_has(&shown, "+0 -0 in 1 file · not verified");
    let overview = crew.wstack(&["top", "--json"]).json();
    assert_eq!(overview["sessions"].as_array().unwrap().len(), 4);
    assert_eq!(overview["tasks"].as_array().unwrap().len(), 5);
}

#[test]
fn a_task_is_reviewed_told_and_landed_with_keys() {
    let crew = Crew::new();
    crew.finish("count", "run: seq 100 > numbers", &[]);
    let mut screen = crew.screen(&["top"]);
    screen.shows("d diff · m tell · l land");

    screen.press("d").shows("numbers | 100 ++");
    assert_eq!(screen.colour_of("+11"), Color::Idx(2));
    screen.press("G").shows("+100");
    screen.press("q").shows("1 ready");

    screen.press("m").shows("Tell count:");
    screen.press("run: touch quayle").shows("touch quayle");
    screen.press(ENTER).shows("Told count");
    screen.shows("in 2 files");

    screen
        .press("l")
        .shows("on main, although nothing verifies it?");
    screen.press("y").shows("landed on main as");
    assert!(crew.has("numbers") && crew.has("quayle"));
    screen.press("q");
    assert_eq!(screen.finish(), Some(0));
}
