//! Sharing a profile's config file with the npm WrongStack.
//!
//! At each start WrongStack writes its own defaults for every key that the file lacks, and those
//! include `yolo: true`. They are not the user's choices, so they must not become wstack's
//! settings.

use serde_json::{Value, json};
use wstack_api::schema::Problem;

use super::{ConfigFile, merge};

/// The section for values that only wstack reads. It overrides the rest of the file.
const OWN_SECTION: &str = "wstack";
/// A section that only WrongStack has, and that it always writes.
const WRONGSTACKS_MARK: &str = "autonomy";
/// Keys that restrain an agent and that WrongStack does not have. A slip in one of these still gets
/// a warning.
const RESTRAINTS: [&str; 4] = ["permissions", "spending", "sandbox", "verify"];

/// Returns what WrongStack writes unasked for keys that wstack also has, where that would change
/// how wstack works.
fn written_unasked() -> [(&'static str, Value); 11] {
    [
        ("yolo", json!(true)),
        ("tools.restrictToProjectRoot", json!(false)),
        ("tools.maxIterations", json!(0)),
        ("modelRuntime.reasoning.effort", json!("medium")),
        ("modelRuntime.cache.ttl", json!("1h")),
        ("log.level", json!("warn")),
        // These would override what `context.mode` stands for.
        ("context.warnThreshold", json!(0.6)),
        ("context.softThreshold", json!(0.75)),
        ("context.hardThreshold", json!(0.9)),
        ("context.preserveK", json!(10)),
        ("context.eliseThreshold", json!(2000)),
    ]
}

/// Returns whether WrongStack has added its defaults to this profile.
pub fn is_filled_in(file: &ConfigFile) -> bool {
    file.value[WRONGSTACKS_MARK].is_object()
}

/// Returns the settings that wstack takes from a profile's file.
pub fn settings(file: &ConfigFile) -> Value {
    let mut value = file.value.clone();
    if is_filled_in(file) {
        for (key, unasked) in written_unasked() {
            remove_if_equal(&mut value, key, &unasked);
        }
    }
    let Some(keys) = value.as_object_mut() else {
        return value;
    };
    if let Some(own) = keys.shift_remove(OWN_SECTION).filter(Value::is_object) {
        merge(&mut value, &own);
    }
    value
}

/// Returns a warning while the file says `yolo: true` and the user has not said whether they mean
/// it.
pub fn yolo_warning(file: &ConfigFile) -> Option<String> {
    let is_open = is_filled_in(file)
        && file.value["yolo"] == true
        && file.value[OWN_SECTION]["yolo"].is_null();
    let why = "ignored, because WrongStack writes it unasked; `wstack config set yolo false`, or \
               `true`, settles it";
    is_open.then(|| file.error_at(&["yolo"], why).message)
}

/// Returns whether a key that wstack does not know is likely to be a slip, and not one of
/// WrongStack's many.
pub fn is_slip(unknown: &Problem) -> bool {
    let Some(section) = unknown.path.first() else {
        return false;
    };
    RESTRAINTS
        .iter()
        .any(|restraint| strsim::damerau_levenshtein(restraint, section) <= 2)
}

/// Returns where in a profile to store a key, so that its value cannot be taken for one that
/// WrongStack wrote.
pub fn place_of(key: &[String]) -> Vec<String> {
    let name = key.join(".");
    let is_ambiguous = written_unasked()
        .iter()
        .any(|(unasked, _)| *unasked == name);
    let section = is_ambiguous.then(|| OWN_SECTION.to_owned());
    section.into_iter().chain(key.iter().cloned()).collect()
}

fn remove_if_equal(value: &mut Value, key: &str, expected: &Value) {
    match (key.split_once('.'), value) {
        (Some((section, rest)), value) => {
            if let Some(inner) = value.get_mut(section) {
                remove_if_equal(inner, rest, expected);
            }
        }
        (None, Value::Object(keys)) if keys.get(key) == Some(expected) => {
            _ = keys.shift_remove(key)
        }
        _ => {}
    }
}
