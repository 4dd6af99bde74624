//! Key names, such as `Enter` and `Control+a`, as the events of a US keyboard.

use serde_json::{Value, json};
use wstack_api::protocol::text::headline;
use wstack_api::{Error, Result, suggest};

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;

/// With their Windows key codes, which pages see as `keyCode`.
#[rustfmt::skip]
const NAMED: &[(&str, u8)] = &[
    ("Backspace", 8), ("Tab", 9), ("Enter", 13), ("Shift", 16), ("Control", 17), ("Alt", 18), ("Escape", 27),
    ("Space", 32), ("PageUp", 33), ("PageDown", 34), ("End", 35), ("Home", 36), ("ArrowLeft", 37), ("ArrowUp", 38),
    ("ArrowRight", 39), ("ArrowDown", 40), ("Insert", 45), ("Delete", 46), ("Meta", 91), ("ContextMenu", 93),
    ("F1", 112), ("F2", 113), ("F3", 114), ("F4", 115), ("F5", 116), ("F6", 117), ("F7", 118), ("F8", 119),
    ("F9", 120), ("F10", 121), ("F11", 122), ("F12", 123),
];
#[rustfmt::skip]
const ALIASES: &[(&str, &str)] = &[
    ("Ctrl", "Control"), ("Cmd", "Meta"), ("Command", "Meta"), ("Option", "Alt"), ("Esc", "Escape"), (" ", "Space"),
    ("Return", "Enter"), ("Up", "ArrowUp"), ("Down", "ArrowDown"), ("Left", "ArrowLeft"), ("Right", "ArrowRight"),
    ("ControlOrMeta", if cfg!(target_os = "macos") { "Meta" } else { "Control" }),
];
#[rustfmt::skip]
const PUNCTUATION: &[(&str, &str, u8)] = &[
    (";:", "Semicolon", 186), ("=+", "Equal", 187), (",<", "Comma", 188), ("-_", "Minus", 189), (".>", "Period", 190),
    ("/?", "Slash", 191), ("`~", "Backquote", 192), ("[{", "BracketLeft", 219), ("\\|", "Backslash", 220),
    ("]}", "BracketRight", 221), ("'\"", "Quote", 222),
];

/// The parameters of `Input.dispatchKeyEvent` that press the keys in order and release them in
/// reverse.
pub fn events(chord: &str) -> Result<Vec<Value>> {
    // The last character is never a separator, so that `Control++` works.
    let last = chord.char_indices().last().map_or(0, |(at, _)| at);
    let (held, key) = chord.split_at(chord[..last].rfind('+').map_or(0, |at| at + 1));
    let (mut presses, mut releases, mut modifiers) = (Vec::new(), Vec::new(), 0);
    for name in held.split_terminator('+').chain([key]) {
        let (key, code, number) = describe(name, modifiers & SHIFT != 0)?;
        let mut event = json!({ "type": "keyUp", "key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers });
        releases.push(event.clone());
        modifiers |= match key.as_str() {
            "Alt" => ALT,
            "Control" => CONTROL,
            "Meta" => META,
            "Shift" => SHIFT,
            _ => 0,
        };
        let text = if key == "Enter" { "\r" } else { &key };
        (event["type"], event["modifiers"]) = ("rawKeyDown".into(), modifiers.into());
        if text.chars().count() == 1 && modifiers & !SHIFT == 0 {
            (event["type"], event["text"]) = ("keyDown".into(), text.into());
        }
        presses.push(event);
    }
    releases.reverse();
    Ok([presses, releases].concat())
}

/// A key's `key`, `code` and `keyCode`.
fn describe(name: &str, is_shifted: bool) -> Result<(String, String, u8)> {
    let name = ALIASES
        .iter()
        .find(|(alias, _)| alias.eq_ignore_ascii_case(name))
        .map_or(name, |(_, it)| it);
    if let Some(&(name, number)) = NAMED
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        let side = if ["Shift", "Control", "Alt", "Meta"].contains(&name) {
            "Left"
        } else {
            ""
        };
        return Ok((
            if name == "Space" { " " } else { name }.into(),
            format!("{name}{side}"),
            number,
        ));
    }
    let Ok(character) = name
        .strip_prefix("Key")
        .or(name.strip_prefix("Digit"))
        .unwrap_or(name)
        .parse::<char>()
    else {
        let otherwise =
            "keys look like `Enter`, `ArrowDown`, `a` or `Control+a`; `browser_type` enters text";
        return Err(
            Error::invalid(format!("`{}` is not a key", headline(name, 40))).hint(suggest(
                name,
                NAMED.iter().map(|(name, _)| *name),
                otherwise,
            )),
        );
    };
    let upper = character.to_ascii_uppercase();
    let (code, number) = match upper {
        'A'..='Z' => (format!("Key{upper}"), upper as u8),
        '0'..='9' => (format!("Digit{upper}"), upper as u8),
        _ => (PUNCTUATION
            .iter()
            .find(|(characters, ..)| characters.contains(upper)))
        .map_or_else(Default::default, |&(_, code, number)| (code.into(), number)),
    };
    let unshifted = if name.starts_with("Key") {
        character.to_ascii_lowercase()
    } else {
        character
    };
    Ok((
        if is_shifted { upper } else { unshifted }.into(),
        code,
        number,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chord_holds_its_modifiers_and_types_only_without_them() {
        let brief = |chord| {
            let line = |it: &Value| {
                format!(
                    "{} {} {} {}",
                    it["type"], it["key"], it["modifiers"], it["text"]
                )
            };
            events(chord)
                .unwrap()
                .iter()
                .map(line)
                .collect::<Vec<_>>()
                .join(", ")
                .replace('"', "")
        };
        assert_eq!(
            brief("ctrl++"),
            "rawKeyDown Control 2 null, rawKeyDown + 2 null, keyUp + 2 null, keyUp Control 0 null"
        );
        assert_eq!(
            brief("Shift+a"),
            "rawKeyDown Shift 8 null, keyDown A 8 A, keyUp A 8 null, keyUp Shift 0 null"
        );
        assert_eq!(brief("é"), "keyDown é 0 é, keyUp é 0 null");
        assert_eq!(
            events("Entr").unwrap_err().hint.unwrap(),
            "did you mean `Enter`?"
        );
        assert!(events("").is_err() && events("Control+").is_err());
    }

    #[test]
    fn every_key_that_is_pressed_is_released() {
        crate::mutation::each_mutant(&["Ctrl+Shift+KeyA", "é", "Alt++"], |chord| {
            let all = events(chord).unwrap_or_default();
            let (presses, releases) = all.split_at(all.len() / 2);
            assert!(
                presses
                    .iter()
                    .map(|it| &it["key"])
                    .eq(releases.iter().rev().map(|it| &it["key"]))
            );
            assert!(releases.iter().all(|it| it["type"] == "keyUp"));
        });
    }
}
