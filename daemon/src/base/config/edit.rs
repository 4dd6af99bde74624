//! Changes to a config file that leave its comments, layout, encoding and links as they are.

use std::path::Path;
use std::sync::Mutex;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Value, json};
use wstack_core::permission::Rule;
use wstack_protocol::{Error, Result};
use wstack_text::round_trip;

use super::file::parse_options;
use super::{ConfigFile, ConfigLoader};
use crate::base::storage::document;

/// Applies `change`, and saves the file only if it is then valid. Returns the warnings that are
/// new.
pub fn edit(
    path: &Path,
    loader: &ConfigLoader,
    change: impl FnOnce(&CstObject) -> Result<()>,
) -> Result<Vec<String>> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = wstack_api::lock(&ONE_AT_A_TIME);
    let before = match ConfigFile::read(path)? {
        Some(file) => file,
        None => ConfigFile::parse(path, "{\n}\n".into())?,
    };
    let root = CstRootNode::parse(&before.text, &parse_options()).map_err(Error::config)?;
    change(&root.object_value_or_set())?;

    let after = ConfigFile::parse(path, root.to_string())?;
    let mut warnings = loader
        .check(&after)
        .map_err(|error| error.hint("nothing was changed"))?;
    let without_line = |warning: &str| warning.split_once(": ").map(|(_, rest)| rest.to_owned());
    let known: Vec<_> = loader
        .check(&before)
        .unwrap_or_default()
        .iter()
        .map(|warning| without_line(warning))
        .collect();
    warnings.retain(|warning| !known.contains(&without_line(warning)));

    let saved = std::fs::read(path).unwrap_or_default();
    let (_, format) = round_trip::decode(&saved).unwrap_or_default();
    let bytes = format
        .encode(&after.text)
        .map_err(|_| Error::config(format!("`{}` is not saved as UTF-8", path.display())))?;
    document::replace(path, &bytes)?;
    Ok(warnings)
}

/// Sets the key with this path, or removes it if there is no value.
pub fn set_key(root: &CstObject, key: &[String], value: Option<&Value>) -> Result<()> {
    let (last, parents) = key
        .split_last()
        .ok_or_else(|| Error::invalid("the key is empty"))?;
    let not_set = || {
        Error::not_found(format!("`{}` is not set in this file", key.join(".")))
            .hint("`wstack config check` lists the files")
    };
    let mut object = root.clone();
    for name in parents {
        object = match value {
            None => object.object_value(name).ok_or_else(not_set)?,
            Some(_) => object
                .object_value_or_create(name)
                .ok_or_else(|| Error::invalid(format!("`{name}` is not an object")))?,
        };
    }
    match value {
        Some(value) => set(&object, last, value),
        None => object.get(last).ok_or_else(not_set)?.remove(),
    }
    Ok(())
}

/// Adds an allow rule to `permissions`, unless it is there.
pub fn allow(root: &CstObject, rule: &Rule) {
    let permissions = root.object_value_or_set("permissions");
    let of_tool = permissions.object_value_or_set(rule.tool());
    let list = of_tool.array_value_or_set("allow");
    let pattern = rule.pattern().unwrap_or("*");
    if entries_naming(&list, pattern).is_empty() {
        list.append(input(&json!(pattern)));
    }
}

/// Takes a plugin out of `plugins`. Its options stay, unless they stand in the same entry.
pub fn forget_plugin(root: &CstObject, name: &str) {
    if let Some(list) = root.array_value("plugins") {
        for entry in entries_naming(&list, name) {
            entry.remove();
        }
    }
    if let Some(plugins) = root.object_value("plugins")
        && let Some(entry) = plugins.get(name)
    {
        entry.remove();
    }
}

/// Turns a plugin on or off, in the shape in which the file already lists plugins.
pub fn switch_plugin(root: &CstObject, name: &str, on: bool) -> Result<()> {
    let options = root
        .object_value("extensions")
        .and_then(|all| all.object_value(name));
    if let Some(options) = options.filter(|options| options.get("enabled").is_some()) {
        set(&options, "enabled", &on.into());
        if !on || root.get("plugins").is_none() {
            return Ok(());
        }
    }
    let Some(list) = root.array_value("plugins") else {
        let plugins = root.object_value_or_set("plugins");
        match plugins.object_value(name) {
            Some(entry) => set(&entry, "enabled", &on.into()),
            None => set(&plugins, name, &on.into()),
        }
        return Ok(());
    };
    let entries = entries_naming(&list, name);
    let plain = if on {
        json!(name)
    } else {
        json!({ "name": name, "enabled": false })
    };
    if entries.is_empty() {
        list.append(input(&plain));
    }
    for entry in entries {
        if let Some(object) = entry.as_object() {
            set(&object, "enabled", &on.into());
        } else if !on && let Some(text) = entry.as_string_lit() {
            text.replace_with(input(&plain));
        }
    }
    Ok(())
}

/// Returns the entries of a list that are this name, or an object with this name.
fn entries_naming(list: &CstArray, name: &str) -> Vec<CstNode> {
    let mut entries = list.elements();
    entries.retain(|entry| {
        let value = entry.to_serde_value();
        value.is_some_and(|value| value == name || value["name"] == name)
    });
    entries
}

fn set(object: &CstObject, name: &str, value: &Value) {
    match object.get(name) {
        Some(property) => property.set_value(input(value)),
        None => _ = object.append(name, input(value)),
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, value)| (key.clone(), input(value)))
                .collect(),
        ),
    }
}
