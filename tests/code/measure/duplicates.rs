use super::*;

const PLUGIN: &str = "duplicate-code-detector";
const TOOL: &str = "detect_duplicate_code";

/// Each with a statement that can be put in after its line with `count = 0`.
const FUNCTIONS: [(&str, &str, &str); 4] = [
    (
        "ts",
        "export function summarise(orders: Order[], limit: number) {
  let total = 0;
  let count = 0;
  for (const order of orders) {
    if (order.state === 'void') {
      continue;
    }
    total += order.price * order.amount;
    count++;
  }
  if (total > limit) {
    throw new Error('too much: ' + total);
  }
  return round(total / count, 2);
}
",
        "  audit.record(limit);\n",
    ),
    (
        "py",
        "def summarise(orders, limit):
    total = 0
    count = 0
    for order in orders:
        if order.state == 'void':
            continue
        total += order.price * order.amount
        count += 1
    if total > limit:
        raise ValueError('too much', total)
    while count % 2:
        count = count // 2
    mean = total / count
    store.save(mean)
    return round(mean, 2)
",
        "    audit.record(limit)\n",
    ),
    (
        "rs",
        "pub fn summarise(orders: &[Order], limit: u32) -> Result<u32> {
    let mut total = 0;
    let mut count = 0;
    for order in orders {
        if order.state == \"void\" {
            continue;
        }
        total += order.price * order.amount;
        count += 1;
    }
    if total > limit {
        return Err(Error::new(\"too much\", total));
    }
    Ok(round(total / count, 2))
}
",
        "    audit.record(limit);\n",
    ),
    (
        "go",
        "func summarise(orders []Order, limit int) (int, error) {
	total := 0
	var count = 0
	for _, order := range orders {
		if order.state == \"void\" {
			continue
		}
		total += order.price * order.amount
		count++
	}
	if total > limit {
		return 0, fmt.Errorf(\"too much: %d\", total)
	}
	return round(total/count, 2), nil
}
",
        "\taudit.record(limit)\n",
    ),
];
const PYTHON: &str = FUNCTIONS[1].1;

fn renamed(function: &str) -> String {
    let names = [
        ("summarise", "tally"),
        ("order", "item"),
        ("total", "sum"),
        ("price", "cost"),
        ("void", "gone"),
    ];
    names
        .iter()
        .fold(function.into(), |text: String, (old, new)| {
            text.replace(old, new)
        })
}

fn extended(function: &str, statement: &str) -> String {
    let lines = function.split_inclusive('\n');
    lines
        .flat_map(|it| {
            [
                it,
                if it.contains("count = 0") {
                    statement
                } else {
                    ""
                },
            ]
        })
        .collect()
}

#[test]
fn a_renamed_copy_is_found_by_the_hook_and_joins_one_group() {
    let world = project(PLUGIN, json!(true), &[]);
    for (ending, function, statement) in FUNCTIONS {
        let [a, b, c] = ["a", "b", "c"].map(|it| format!("{it}.{ending}"));
        assert_eq!(note_after(&world, &a, function), "");
        assert_has(
            note_after(&world, &b, &renamed(function)),
            &format!("{b}:1: lines 1-15 repeat {a}:1-15 (100% alike"),
        );
        assert_eq!(
            note_after(
                &world,
                &b,
                &format!("\n\n{}", renamed(function).replace("sum", "all"))
            ),
            ""
        );
        assert_has(
            note_after(&world, &c, &extended(function, statement)),
            &format!("{c}:1: lines 1-16 repeat {a}:1-15 (9"),
        );
    }

    let answer = world.tool(TOOL, json!({})).ok();

    for (ending, ..) in FUNCTIONS {
        assert_has(
            &answer,
            &format!("a.{ending}:1: lines 1-15 are also at b.{ending}:3-17, c.{ending}:1-16 (9"),
        );
    }
    assert_has(&answer, "4 findings in 12 files.");
    assert_has(
        world.tool(TOOL, json!({ "path": "c.go" })).ok(),
        "c.go:1: lines 1-16 are also at a.go:1-15, b.go:3-17",
    );
}

#[test]
fn a_copy_within_one_file_is_reported_once_and_at_the_new_place() {
    let world = project(PLUGIN, json!(true), &[("a.py", PYTHON)]);
    let note = note_after(&world, "a.py", &format!("{}{PYTHON}", renamed(PYTHON)));
    assert_eq!(about(&note, "a.py").len(), 1, "{note}");
    assert_has(note, "a.py:1: lines 1-15 repeat a.py:16-30");
    assert_eq!(note_after(&world, "a.py", PYTHON), "");
    assert_has(world.tool(TOOL, json!({})).ok(), "Nothing found in 1 file.");
}

#[test]
fn headers_imports_tables_and_generated_files_are_not_copies() {
    let rows = |row: &str| {
        (0..30)
            .map(|at| row.replace('@', &at.to_string()))
            .collect::<String>()
    };
    let texts = [
        (
            "ts",
            rows("// Licence, clause @\n") + &rows("import { a@ } from './m@';\n"),
        ),
        (
            "js",
            rows("const a@ = require('m@');\n")
                + "function f() { return [\n"
                + &rows("{ id: @, name: g('x') },\n")
                + "]; }",
        ),
        (
            "py",
            rows("# Licence @\n")
                + &rows("from m@ import a@\n")
                + "def f(self):\n"
                + &rows("    self.a@ = a@\n"),
        ),
        (
            "rs",
            rows("use m@::a@;\n")
                + "fn f(x: u8) -> u8 { match x {\n"
                + &rows("@ => g(@),\n")
                + "} }",
        ),
        (
            "go",
            "package a\nimport (\n".to_owned()
                + &rows("\"m@\"\n")
                + ")\ntype T struct {\n"
                + &rows("a@ int\n")
                + "}\n",
        ),
    ];
    let world = project(
        PLUGIN,
        json!(true),
        &[
            ("c.py", PYTHON),
            ("made.py", &format!("# @generated\n{PYTHON}")),
        ],
    );
    for (ending, text) in texts {
        world.write(&format!("a.{ending}"), &text);
        assert_eq!(note_after(&world, &format!("b.{ending}"), &text), "");
    }
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "Nothing found in what could be analysed (11 files)",
    );
}

#[test]
fn tests_are_compared_only_when_asked_for() {
    let inline = format!("#[cfg(test)]\nmod tests {{\n{0}{0}}}\n", FUNCTIONS[2].1);
    let world = project(PLUGIN, json!(true), &[("a.py", PYTHON), ("a.rs", &inline)]);
    assert_eq!(note_after(&world, "tests/test_a.py", PYTHON), "");
    assert_eq!(note_after(&world, "examples/a.py", PYTHON), "");
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "Nothing found in 2 files.\n[Tests and examples were not compared (2 files)",
    );
    assert_eq!(
        note_after(&world, "a.stories.ts", &FUNCTIONS[0].1.repeat(2)),
        ""
    );
    assert_has(
        world.tool(TOOL, json!({ "path": "tests" })).ok(),
        "tests/test_a.py:1: lines 1-15 are also at a.py:1-15",
    );
}

#[test]
fn a_range_does_not_start_with_the_end_of_an_earlier_block() {
    let body = PYTHON.split_once('\n').unwrap().1;
    let (a, b) = (
        format!("def f():\n    if x:\n        g(1)\n{body}"),
        format!("def h(y):\n    with y:\n        k(2)\n{body}"),
    );
    let world = project(PLUGIN, json!(true), &[("a.py", &a), ("b.py", &b)]);
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "a.py:4: lines 4-17 are also at b.py:4-17",
    );
}

#[test]
fn a_wrapped_signature_does_not_make_a_short_function_long() {
    let short = "fn f<V>(\n name: &str,\n all: &[V],\n) -> u8\nwhere V: T,\n{\n let a = g(name);\n h(all, a + 1);\n a.end()\n}\n";
    let world = project(PLUGIN, json!(true), &[("a.rs", short), ("b.rs", short)]);
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "Nothing found in 2 files.",
    );
}

#[test]
fn a_thousand_copies_are_one_group() {
    let world = project(PLUGIN, json!(true), &[("a.py", &PYTHON.repeat(1000))]);
    let answer = world.tool(TOOL, json!({})).ok();
    assert_has(&answer, "a.py:76-90, and 994 more");
    assert_has(&answer, "1 finding in 1 file.");
}

#[test]
fn each_option_has_its_effect() {
    let changed = PYTHON.replace("count += 1", "count = next(count)");
    let files = [
        ("a.py", PYTHON),
        ("old/b.py", &*changed),
        ("a.go", FUNCTIONS[3].1),
        ("old/b.go", FUNCTIONS[3].1),
    ];
    let cases = [
        (
            json!(true),
            "a.py:1: lines 1-15 are also at old/b.py:1-15 (9",
        ),
        (json!({ "threshold": 1 }), "1 finding in 4 files"),
        (json!({ "minLines": 16 }), "Nothing found in 4 files"),
        (
            json!({ "excludeDirs": ["old"] }),
            "Nothing found in 2 files",
        ),
        (json!({ "maxFindings": 1 }), "… and 1 more"),
    ];
    for (options, expected) in cases {
        assert_has(
            project(PLUGIN, options, &files).tool(TOOL, json!({})).ok(),
            expected,
        );
    }
}
