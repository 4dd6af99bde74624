//! Tasks from a Markdown checklist and from the project's backlog.

use super::Crew;
use crate::support::*;

const CHECKLIST: &str = "\
# Version 2

- [x] Split the lexer (name: lexer)
- [ ] Accept trailing commas (name: commas) (after: lexer)
  Lists take them, as in `greet(name: x)`.

  ```
  - [ ] this is code
      indented
  ```
  - a plain point
  - [ ] Keep them when formatting
  - [X] Agree on a style

  Mind the naïve case.
- [ ] Document the grammar (after: commas, keep-them-when)
- not an item

```
- [ ] nor this
```

<!--
- [ ] nor this
-->
";

/// Returns the tasks that a checklist with these bytes would queue.
fn plan(crew: &Crew, bytes: impl AsRef<[u8]>) -> Value {
    crew.write("todo.local", bytes);
    let arguments = ["task", "--from", "todo.local", "--dry-run", "--json"];
    crew.wstack(&arguments).json()
}

fn names(tasks: &Value) -> Vec<&str> {
    let tasks = tasks.as_array().unwrap();
    tasks.iter().map(|task| text(&task["name"])).collect()
}

#[test]
fn each_unchecked_item_is_a_task_with_its_name_its_order_and_its_indented_text() {
    let crew = Crew::new();

    let tasks = plan(&crew, CHECKLIST);

    let expected = ["commas", "keep-them-when", "document-grammar"];
    assert_eq!(names(&tasks), expected);
    assert_eq!(
        tasks[0]["prompt"],
        "Accept trailing commas\nLists take them, as in `greet(name: x)`.\n\n\
         ```\n- [ ] this is code\n    indented\n```\n- a plain point\n\nMind the naïve case.\n\n\
         Later tasks do these parts, so leave them out:\n- Keep them when formatting"
    );
    assert_eq!(tasks[0]["after"], json!([]));
    assert_has(text(&tasks[1]["prompt"]), "a part of: Accept trailing");
    assert_eq!(tasks[1]["after"], json!(["commas"]));
    assert_eq!(tasks[2]["prompt"], "Document the grammar");
    assert_eq!(tasks[2]["after"], json!(["commas", "keep-them-when"]));
    assert_eq!(crew.wstack(&["status", "--json"]).json(), json!([]));
}

#[test]
fn a_checklist_reads_the_same_however_it_was_saved() {
    let crew = Crew::new();
    let plain = "- [ ] Mend the café\n  and its door\n  - [ ] Paint it\n- [x] Done\n- [ ] Open\n";
    let expected = plan(&crew, plain);
    assert_eq!(names(&expected), ["mend-café", "paint-it", "open"]);

    let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let units = || marked.encode_utf16();
    let forms: [Vec<u8>; 9] = [
        marked.clone().into(),
        units().flat_map(u16::to_le_bytes).collect(),
        units().flat_map(u16::to_be_bytes).collect(),
        plain.replace('\n', "\r").into(),
        plain.replace("- ", "* ").into(),
        plain.replace("- ", "+ ").trim_end().into(),
        plain.replace("  ", "\t").into(),
        plain.replace("  ", "   ").replace("- ", "1. ").into(),
        plain.replace("\n-", "  \n\n-").into(),
    ];
    for form in forms {
        assert_eq!(plan(&crew, &form), expected, "{form:?}");
    }
    let piped = format!(
        "'{}' task --from - --dry-run --json",
        crew.program.display()
    );
    let piped = crew.sh(&format!("cat todo.local | {piped}"));
    assert_eq!(serde_json::from_str::<Value>(&piped).unwrap(), expected);
}

#[test]
fn a_second_run_queues_only_what_is_new() {
    let crew = Crew::new();
    let arguments = ["task", "--from", "todo.local", "--land", "--json"];
    let first = "- [ ] Add tests for one thing\n  run: touch a\n";
    let second = "- [ ] Add tests for one more thing\n  run: touch b\n";
    crew.write("todo.local", first);
    assert_eq!(names(&crew.wstack(&arguments).json()), ["add-tests-one"]);
    assert_eq!(crew.wstack(&arguments).json(), json!([]));
    assert_eq!(crew.settled("add-tests-one")["state"], "landed");

    crew.write("todo.local", format!("{second}{first}"));
    let again = crew.wstack(&arguments);

    assert_has(&again.stderr, "line 3: the task add-tests-one has it");
    assert_eq!(names(&again.json()), ["add-tests-one-3"]);
    crew.settled("add-tests-one-3");
    assert_eq!(crew.wstack(&arguments).json(), json!([]));
    assert!(crew.has("a") && crew.has("b"));
}

#[test]
fn a_checklist_that_cannot_be_followed_queues_nothing_and_says_where() {
    let crew = Crew::new();
    let many = "- [ ] work\n".repeat(201);
    let cases: [(&[u8], &str); 7] = [
        (b"- [ ] a\n- [ ] b (after: c)\n", "line 2: no item or task"),
        (b"- [ ] a (name: x)\n- [ ] b (name: x)\n", "in line 1 is"),
        (b"- [ ] a (after: )\n", "line 1: `(after: )` cannot be"),
        (b"- [ ] b (after: c)\n- [ ] c (after: b)\n", "form a cycle"),
        (b"- [] a\n", "line 1: this is no item"),
        (b"- [ ] caf\xe9\n", "is not text in UTF-8 or UTF-16"),
        (many.as_bytes(), "the most is 200"),
    ];
    for (bytes, saying) in cases {
        crew.write("todo.local", bytes);
        crew.wstack(&["task", "--from", "todo.local"])
            .fails(2, saying);
    }
    crew.wstack(&["task", "--from", "missing.md"])
        .fails(1, "cannot read `missing.md`");
    assert_eq!(crew.wstack(&["status", "--json"]).json(), json!([]));
}

#[test]
fn an_item_of_the_backlog_is_handed_out_once_and_closed_when_it_lands() {
    let crew = Crew::new();
    for file in ["a", "b"] {
        let item = json!({ "content": "Make a file", "notes": format!("run: touch {file}") });
        crew.tool("todo_tracker_add", item).ok();
    }
    let backlog = |ids: &[&str]| crew.wstack(&[&["task", "--json", "--backlog"], ids].concat());
    let open = || crew.tool("todo_tracker_list", json!({})).json();

    backlog(&["todo-9"]).fails(1, "no open item `todo-9`");
    assert_eq!(names(&backlog(&["todo-2"]).json()), ["todo-2"]);
    assert_eq!(names(&backlog(&[]).json()), ["todo-1"]);
    assert_eq!(backlog(&[]).json(), json!([]));
    crew.wstack(&["wait", "todo-1", "todo-2"]).ok();
    assert_eq!(open()["total"], 2);

    // A hook could run the code that has just landed, so none runs for the closing.
    let hook = json!({ "hooks": [{ "type": "command", "command": "touch hooked" }] });
    crew.set(json!({ "hooks": { "PostToolUse": [hook] } }));
    crew.wstack(&["land", "todo-1"]).ok();
    crew.wstack(&["drop", "todo-2"]).ok();
    assert!(crew.has("a") && !crew.has("hooked"));

    assert_eq!(open()["total"], 1);
    assert!(crew.has("hooked"));
    assert_eq!(names(&backlog(&[]).json()), ["todo-2"]);
}

#[test]
fn a_backlog_that_is_longer_than_a_tools_output_is_read_whole() {
    let crew = Crew::new();
    for _ in 0..15 {
        let item = json!({ "content": "word ".repeat(1500) });
        crew.tool("todo_tracker_add", item).ok();
    }

    let arguments = ["task", "--backlog", "--dry-run", "--json"];
    let tasks = crew.wstack(&arguments).json();

    let expected = Vec::from_iter((1..=15).map(|number| format!("todo-{number}")));
    assert_eq!(names(&tasks), expected);
}
