use super::*;

const PLUGIN: &str = "code-metrics";
const TOOL: &str = "measure_code_metrics";

/// Two `if`s and a loop, strings that look like code, and a line that a third `if` can replace.
const SAMPLES: [(&str, &str, &str, &str); 4] = [
    (
        "a.ts",
        "/* One.\n\n   Two. */\n\nfunction f(xs) {\n  const s = `if (a) {\n// b && c\n`;\n  for (const x of xs) {\n    if (x) { g(); } // why\n  }\n  if (s) { g(); }\n  done();\n}\nfunction other(a) { return a || 1; }\n",
        "11 code, 3 comment and 1 blank lines, 2 functions",
        "if (xs) { g(); }",
    ),
    (
        "a.py",
        "# One.\n\ndef f(xs):\n    \"\"\"Two, if so.\"\"\"\n    s = '''if a:\n# b and c\n'''\n    for x in xs:\n        if x: g()  # why\n    if s: g()\n    done()\ndef other(a): return a or 1\n",
        "9 code, 2 comment and 1 blank lines, 2 functions",
        "if xs: g()",
    ),
    (
        "a.rs",
        "/// One.\nfn f(xs: &[bool]) {\n\n    let s = \"if a {\n// b && c\n\";\n    for x in xs {\n        if *x { g(); } // why\n    }\n    if s.is_empty() { g(); }\n    done();\n}\nfn other(a: bool) -> bool { a || g() }\n",
        "11 code, 1 comment and 1 blank lines, 2 functions",
        "if xs.is_empty() { g() }",
    ),
    (
        "a.go",
        "package a\n\n// One.\nfunc f(xs []bool) {\n\ts := `if a {\n// b && c\n`\n\tfor _, x := range xs {\n\t\tif x { g() } // why\n\t}\n\tif s == \"\" { g() }\n\tdone()\n}\nfunc other(a bool) bool { return a || g() }\n",
        "12 code, 1 comment and 1 blank lines, 2 functions",
        "if xs == nil { g() }",
    ),
];

#[test]
fn lines_and_branches_come_from_the_syntax_and_only_growth_is_mentioned() {
    let world = project(PLUGIN, json!(true), &[]);
    for (path, text, size, branch) in SAMPLES {
        assert_eq!(note_after(&world, path, text), "");
        let answer = world.tool(TOOL, json!({ "path": path })).ok();
        assert_has(&answer, &format!("1 file: {size}"));
        assert_has(
            about(&answer, path)[0],
            "`f` has complexity 4 and nesting 2",
        );
        assert_has(
            about(&answer, path)[1],
            "`other` has complexity 2 and nesting 0",
        );

        let note = note_after(&world, path, &text.replace("done()", branch));
        assert_has(&note, "`f`: complexity rose from 4 to 5 [complexity]");
        assert_lacks(&note, "other");
        assert_eq!(note_after(&world, path, &format!("\n{text}")), "");
    }
}

#[test]
fn each_kind_of_decision_counts_once() {
    let cases = [
        (
            "chain.js",
            "function f(a) { if (a) {} else if (b) {} else if (c) {} else {} }",
            4,
            1,
        ),
        (
            "switch.js",
            "function f(a) { switch (a) { case 1: case 2: break; default: } }",
            3,
            1,
        ),
        (
            "values.ts",
            "function f(a?: number) { try { return a?.b ?? (c ? 1 : 2) } catch { } }",
            4,
            1,
        ),
        (
            "closure.js",
            "function f(a) { if (a) { a.map(x => { if (x) {} }) } }",
            2,
            1,
        ),
        (
            "wrapped.tsx",
            "export const f = memo(forwardRef((a, b) => a ? <A /> : b));",
            2,
            0,
        ),
        (
            "chain.py",
            "def f(a):\n  if a: pass\n  elif b: pass\n  else: return [x for x in a if x]\n",
            5,
            1,
        ),
        (
            "match.py",
            "def f(a):\n  match a:\n    case 1 if b: pass\n    case 2: pass\n    case _: pass\n",
            4,
            1,
        ),
        (
            "match.rs",
            "fn f(a: u8) { match a { 1 if b => (), 2 => (), _ => () } }",
            4,
            1,
        ),
        (
            "let.rs",
            "fn f(a: &&u8) { let Some(b) = g(|| 1)? else { return }; if b {} else if c {} }",
            4,
            1,
        ),
        (
            "switch.go",
            "package a\nfunc f(a int) { switch a { case 1: if b {} else if c {}; default: } }\n",
            4,
            2,
        ),
    ];
    let world = project(PLUGIN, json!(true), &cases.map(|it| (it.0, it.1)));
    let answer = world.tool(TOOL, json!({})).ok();
    for (path, _, complexity, nesting) in cases {
        assert_has(
            about(&answer, path)[0],
            &format!("`f` has complexity {complexity} and nesting {nesting}"),
        );
    }
    assert_has(
        &answer,
        "closure.js:1: a closure in `f` has complexity 2 and nesting 1",
    );
}

#[test]
fn a_new_function_is_mentioned_only_if_it_is_complex_and_not_just_renamed() {
    let world = project(PLUGIN, json!(true), &[]);
    let complex = format!("class A:\n  def f(self):\n{}", "    if a: g()\n".repeat(10));
    assert_has(
        note_after(&world, "a.py", &complex),
        "a.py:2: `A.f`: new, with complexity 11",
    );
    assert_eq!(
        note_after(&world, "a.py", &complex.replace("def f", "def h")),
        ""
    );
    world.write("a.js", "function f() { g(x => x); g(x => x || 1); }");
    assert_eq!(
        note_after(
            &world,
            "a.js",
            "function f() { g(x => x || 2); g(x => x); g(x => x || 1); }"
        ),
        ""
    );
}

#[test]
fn max_files_cuts_the_list_and_not_the_totals() {
    let world = project(
        PLUGIN,
        json!({ "maxFiles": 1 }),
        &SAMPLES.map(|it| (it.0, it.1)),
    );
    let answer = world.tool(TOOL, json!({})).ok();
    assert_has(
        &answer,
        "4 files: 43 code, 7 comment and 4 blank lines, 8 functions of mean complexity 3.0.",
    );
    assert_has(&answer, "Largest files, 1 of 4 measured:\na.go: 12 code");
    assert_has(&answer, "a.py:3: `f` has complexity 4");
    assert_lacks(&answer, "a.py: 9 code");
}
