//! Our tool calls as Claude Code would have made them, and back.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use wstack_api::shell::Script;
use wstack_api::{Context, Effect, Effects, FileWrite, ProjectPath};

struct Twin {
    ours: &'static str,
    theirs: &'static str,
    /// Our name for an input, and theirs.
    renamed: &'static [(&'static str, &'static str)],
}

const FILE_PATH: &str = "file_path";

#[rustfmt::skip]
static TWINS: [Twin; 9] = [
    Twin {
        ours: "bash",
        theirs: "Bash",
        renamed: &[("timeout_ms", "timeout"), ("background", "run_in_background")],
    },
    Twin { ours: "write", theirs: "Write", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "edit", theirs: "Edit", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "read", theirs: "Read", renamed: &[("path", FILE_PATH)] },
    Twin { ours: "glob", theirs: "Glob", renamed: &[] },
    Twin { ours: "grep", theirs: "Grep", renamed: &[] },
    Twin { ours: "fetch", theirs: "WebFetch", renamed: &[] },
    Twin { ours: "search", theirs: "WebSearch", renamed: &[] },
    Twin { ours: "todo", theirs: "TodoWrite", renamed: &[] },
];

/// A call, or one of its effects, as a call of one of Claude Code's tools.
#[derive(Default)]
pub struct View {
    /// The name of that tool.
    pub name: String,
    /// Its input, under that tool's keys.
    pub input: Value,
    /// What a `Bash` runs.
    pub script: Option<Arc<Script>>,
    /// The file of a `Read`, an `Edit` or a `Write`.
    pub path: Option<ProjectPath>,
    /// The call's output, once it has run.
    pub output: String,
    /// `None` if the view is of one effect of a call, and not of the call itself.
    renamed: Option<&'static [(&'static str, &'static str)]>,
}

/// Returns Claude Code's name, if `name` is ours for the tool or is written in another case.
pub fn meant_by(name: &str) -> Option<&'static str> {
    let is_meant = |twin: &&Twin| {
        twin.theirs != name && (twin.ours == name || twin.theirs.eq_ignore_ascii_case(name))
    };
    TWINS.iter().find(is_meant).map(|twin| twin.theirs)
}

/// Returns the views of a call. A tool that Claude Code lacks is shown as the commands that it runs
/// and the files that it reads and writes, so that a hook on `Edit|Write` also sees `patch`.
pub fn views(tool: &str, input: &Value, effects: &Effects, cx: &Context) -> Vec<View> {
    let scripts = effects.iter().filter_map(|effect| match effect {
        Effect::Run(script) => Some(script.clone()),
        _ => None,
    });
    if let Some(twin) = TWINS.iter().find(|twin| twin.ours == tool) {
        let mut view = View::named(
            twin.theirs,
            rename(input.clone(), twin.renamed.iter().copied()),
        );
        view.renamed = Some(twin.renamed);
        view.script = scripts.into_iter().next();
        let path = view.input[FILE_PATH].as_str().map(|path| cx.resolve(path));
        return vec![match path {
            Some(path) => view.of_file(&path),
            None => view,
        }];
    }
    let as_command = |script: Arc<Script>| {
        let view = View::named("Bash", json!({ "command": script.text }));
        View {
            script: Some(script),
            ..view
        }
    };
    let as_read = |effect: &Effect| match effect {
        Effect::Read(path) if effects.scripts().next().is_none() && path.absolute().is_file() => {
            Some(View::named("Read", json!({})).of_file(path))
        }
        _ => None,
    };
    let mut views: Vec<_> = scripts.map(as_command).collect();
    views.extend(effects.iter().filter_map(as_read));
    views.extend(effects.writes().map(as_edit));
    if views.is_empty() {
        views.push(View {
            renamed: Some(&[]),
            ..View::named(tool, input.clone())
        });
    }
    views
}

fn as_edit(write: &FileWrite) -> View {
    let text =
        |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
    let after = text(write.after.as_deref());
    let view = match write.before.as_deref() {
        None => View::named("Write", json!({ "content": after })),
        before => View::named(
            "Edit",
            json!({ "old_string": text(before), "new_string": after }),
        ),
    };
    view.of_file(&write.path)
}

impl View {
    fn named(name: &str, input: Value) -> Self {
        Self {
            name: name.into(),
            input,
            ..Self::default()
        }
    }

    fn of_file(mut self, path: &ProjectPath) -> Self {
        self.input[FILE_PATH] = path.absolute().to_string_lossy().into();
        Self {
            path: Some(path.clone()),
            ..self
        }
    }

    /// Our input for one that a hook has rewritten.
    pub fn own_input(&self, theirs: Value) -> Option<Value> {
        let mut input = rename(
            theirs,
            self.renamed?.iter().map(|(ours, theirs)| (*theirs, *ours)),
        );
        if let Some(fields) = input.as_object_mut().filter(|_| self.name == "Bash") {
            fields.shift_remove("description");
        }
        Some(input)
    }

    /// Returns the output in the shape that Claude Code's tool gives it.
    pub fn response(&self) -> Value {
        let output = &self.output;
        let path = &self.input[FILE_PATH];
        match self.name.as_str() {
            "Bash" => json!({ "stdout": output, "stderr": "", "interrupted": false }),
            "Write" | "Edit" => json!({ "filePath": path, "success": true }),
            "Read" => {
                let file = json!({ "filePath": path, "content": output });
                json!({ "type": "text", "file": file, "content": output })
            }
            _ => json!({ "content": output }),
        }
    }

    /// Our output for a response that a hook has rewritten, if it differs. One of an unknown shape
    /// is passed on as JSON, and never replaced by the original, which the hook may have meant to
    /// hide.
    pub fn own_output(&self, updated: &Value) -> Option<String> {
        if *updated == self.response() {
            return None;
        }
        let streams: Vec<_> = ["stdout", "stderr"]
            .iter()
            .filter_map(|name| updated[name].as_str())
            .collect();
        if !streams.is_empty() {
            return Some(streams.join("\n").trim_end_matches('\n').to_owned());
        }
        let places = [
            updated,
            &updated["file"]["content"],
            &updated["content"],
            &updated["result"],
        ];
        let texts: Vec<_> = places.into_iter().filter_map(text_of).collect();
        if texts.is_empty() {
            return Some(updated.to_string());
        }
        texts.into_iter().find(|text| *text != self.output)
    }
}

/// A string, or a list of text blocks as MCP has them.
fn text_of(content: &Value) -> Option<String> {
    match content {
        Value::String(text) => Some(text.clone()),
        Value::Array(blocks) => {
            let texts: Option<Vec<_>> = blocks.iter().map(|block| block["text"].as_str()).collect();
            Some(texts?.join("\n"))
        }
        _ => None,
    }
}

fn rename(
    input: Value,
    names: impl Iterator<Item = (&'static str, &'static str)> + Clone,
) -> Value {
    let Value::Object(fields) = input else {
        return input;
    };
    let renamed = |key: String| {
        names
            .clone()
            .find(|(from, _)| *from == key)
            .map_or(key, |(_, to)| to.into())
    };
    Map::from_iter(fields.into_iter().map(|(key, value)| (renamed(key), value))).into()
}
