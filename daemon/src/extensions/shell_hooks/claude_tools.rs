//! Our tool calls as Claude Code would have made them, and back.

use serde_json::{Map, Value, json};
use wstack_api::{Context, Effect, Effects, FileWrite};

struct Twin {
    ours: &'static str,
    theirs: &'static str,
    /// Our name for an input, and theirs.
    renamed: &'static [(&'static str, &'static str)],
}

const FILE_PATH: &str = "file_path";

#[rustfmt::skip]
static TWINS: [Twin; 9] = [
    Twin { ours: "bash", theirs: "Bash", renamed: &[("timeout_ms", "timeout"), ("background", "run_in_background")] },
    Twin { ours: "write", theirs: "Write", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "edit", theirs: "Edit", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "read", theirs: "Read", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "glob", theirs: "Glob", renamed: &[] },
    Twin { ours: "grep", theirs: "Grep", renamed: &[] },
    Twin { ours: "fetch", theirs: "WebFetch", renamed: &[] },
    Twin { ours: "search", theirs: "WebSearch", renamed: &[] },
    Twin { ours: "todo", theirs: "TodoWrite", renamed: &[] },
];

pub struct View {
    pub name: String,
    pub input: Value,
    /// `None` if the view is of one effect of a call, and not of the call itself.
    renamed: Option<&'static [(&'static str, &'static str)]>,
}

/// Claude Code's name, if `name` is ours for the tool or is written in another case.
pub fn meant_by(name: &str) -> Option<&'static str> {
    TWINS
        .iter()
        .find(|it| it.theirs != name && (it.ours == name || it.theirs.eq_ignore_ascii_case(name)))
        .map(|it| it.theirs)
}

/// A tool that Claude Code lacks is shown as the commands that it runs and the files that it reads and writes, so that a
/// hook on `Edit|Write` also sees `patch`.
pub fn views(tool: &str, input: &Value, effects: &Effects, cx: &Context) -> Vec<View> {
    if let Some(twin) = TWINS.iter().find(|it| it.ours == tool) {
        let mut input = rename(input.clone(), twin.renamed.iter().copied());
        if let Some(Value::String(path)) = input.get_mut(FILE_PATH) {
            *path = cx.resolve(&path).absolute().to_string_lossy().into();
        }
        return vec![View { name: twin.theirs.into(), input, renamed: Some(twin.renamed) }];
    }
    let commands = effects.scripts().map(|script| ("Bash", json!({ "command": script.text })));
    let read = |effect: &Effect| match effect {
        Effect::Read(path) if effects.scripts().next().is_none() && path.absolute().is_file() => {
            Some(("Read", json!({ FILE_PATH: path.absolute().to_string_lossy() })))
        }
        _ => None,
    };
    let parts = commands.chain(effects.iter().filter_map(read)).chain(effects.writes().map(as_edit));
    let mut views: Vec<_> =
        parts.map(|(name, input)| View { name: name.into(), input, renamed: None }).collect();
    if views.is_empty() {
        views.push(View { name: tool.into(), input: input.clone(), renamed: Some(&[]) });
    }
    views
}

fn as_edit(write: &FileWrite) -> (&'static str, Value) {
    let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    let (path, after) = (write.path.absolute().to_string_lossy(), text(write.after.as_deref()));
    match write.before.as_deref() {
        None => ("Write", json!({ FILE_PATH: path, "content": after })),
        before => ("Edit", json!({ FILE_PATH: path, "old_string": text(before), "new_string": after })),
    }
}

impl View {
    /// Our input for one that a hook has rewritten.
    pub fn own_input(&self, theirs: Value) -> Option<Value> {
        let mut input = rename(theirs, self.renamed?.iter().map(|(ours, theirs)| (*theirs, *ours)));
        if let Some(fields) = input.as_object_mut().filter(|_| self.name == "Bash") {
            fields.shift_remove("description");
        }
        Some(input)
    }

    pub fn response(&self, output: &str) -> Value {
        match self.name.as_str() {
            "Bash" => json!({ "stdout": output, "stderr": "", "interrupted": false }),
            "Write" | "Edit" => json!({ "filePath": self.input[FILE_PATH], "success": true }),
            _ => json!({ "content": output }),
        }
    }
}

fn rename(input: Value, names: impl Iterator<Item = (&'static str, &'static str)> + Clone) -> Value {
    let Value::Object(fields) = input else { return input };
    let renamed = |key: String| names.clone().find(|(from, _)| *from == key).map_or(key, |(_, to)| to.into());
    Map::from_iter(fields.into_iter().map(|(key, value)| (renamed(key), value))).into()
}
