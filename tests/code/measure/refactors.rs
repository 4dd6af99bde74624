use super::*;

const PLUGIN: &str = "refactor-suggester";
const TOOL: &str = "suggest_refactors";

/// A function with this body, in the language of the path.
fn function(path: &str, body: &str) -> String {
    match path.rsplit('.').next() {
        Some("py") => format!("def work(x):\n    {body}\n"),
        Some("rs") => format!("fn work(x: X) {{\n    {body};\n}}\n"),
        Some("go") => format!("package a; func work(x X) {{\n\t{body}\n}}\n"),
        _ => format!("function work(x) {{\n  {body};\n}}\n"),
    }
}

/// Each body in a file of its own. With a rule it must fire once, and without one not at all.
fn check(cases: &[(&str, &str, &str)]) {
    let world = project(PLUGIN, json!({ "maxSuggestions": 500 }), &[]);
    let paths: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(at, it)| format!("src/f{at}.{}", it.0))
        .collect();
    paths
        .iter()
        .zip(cases)
        .for_each(|(path, it)| world.write(path, function(path, it.1)));
    let answer = world.tool(TOOL, json!({})).ok();
    assert_lacks(&answer, "Not fully analysed");
    for (path, (_, body, rule)) in paths.iter().zip(cases) {
        let found = about(&answer, path);
        assert_eq!(
            found.len(),
            usize::from(!rule.is_empty()),
            "{body}: {found:?}"
        );
        found
            .iter()
            .for_each(|it| assert_has(it, &format!("[{rule}]")));
    }
}

#[test]
fn many_parameters_and_deep_nesting_fire_once_in_every_language() {
    let cases = [
        (
            "a.ts",
            "function f(this: T, a, b, c, d, e, g, h) {\n if (a) { if (b) { if (c) {\n if (d) { k() } } } }\n}\n",
        ),
        (
            "a.py",
            "def f(self, a, b, c, d, e, g, h):\n if a:\n  if b:\n   if c:\n    if d: k()\n",
        ),
        (
            "a.rs",
            "fn f(&self, a: T, b: T, c: T, d: T, e: T, g: T, h: T) {\n if a { if b { if c { if d { k() } } } }\n}\n",
        ),
        (
            "a.go",
            "func (s *S) f(a, b, c, d, e, g, h bool) {\n if a { if b { if c { if d { k() } } } }\n}\n",
        ),
    ];
    let world = project(PLUGIN, json!(true), &[]);
    for (path, text) in cases {
        let note = note_after(&world, path, &text.replace(" f(", " old_name("));
        assert_has(
            about(&note, path)[0],
            "has 7 parameters, over 5; pass those",
        );
        assert_has(
            about(&note, path)[1],
            "has 4 levels of nesting, over 3; return or continue early",
        );
        assert_eq!(note_after(&world, path, text), "");
        assert_eq!(
            note_after(&world, path, &format!("\n{}", text.replace("k()", "m()"))),
            ""
        );
    }
    let answer = world.tool(TOOL, json!({})).ok();
    assert_has(
        &answer,
        "a.ts:2: `f` (lines 2-5) has 4 levels of nesting, over 3; return or continue early, or extract the block around line 4",
    );
    assert!(
        answer.rfind("[many-parameters]") < answer.find("[deep-nesting]"),
        "{answer}"
    );
}

#[test]
fn data_constants_receivers_and_dictated_signatures_are_left_alone() {
    let table = format!(
        "function f() {{\n return {{\n{}}};\n}}\n",
        " a: { b: { c: { d: { e: [5000] } } } },\n".repeat(80)
    );
    let prose = format!(
        "def f():\n    '''\n{0}    '''\n    return '''\n{0}'''\n",
        "    words\n".repeat(80)
    );
    let switch = format!(
        "fn f(x: u8) -> u8 {{\n match x {{\n{} }}\n}}\n",
        " 1 => g(),\n".repeat(80)
    );
    let files = [
        ("table.ts", &*table),
        ("switch.rs", &*switch),
        (
            "a.stories.tsx",
            "const A = () => <B on={data => console.log(data)} />;\n",
        ),
        ("overload.py", "@t.overload\ndef f(a, b, c, d, e, g): ...\n"),
        ("prose.py", &*prose),
        (
            "a.ts",
            "const TIMEOUT_MS = 5000;\nfunction f(x) { if (x) {} else if (y) {} else if (z) {} else if (w) {} }\n",
        ),
        (
            "a.py",
            "TIMEOUT_MS = 5000\ndef f(self, a, b, c, d, e, *rest, g=1, h=2): pass\n",
        ),
        (
            "a.rs",
            "const TIMEOUT_MS: u32 = 5000;\nimpl T for S { fn f(a: A, b: A, c: A, d: A, e: A, g: A) {} }\n",
        ),
        (
            "a.go",
            "package a\nconst TimeoutMs = 5000\nfunc (s *S) f(a, b, c, d, e int) {}\n",
        ),
        (
            "a.test.ts",
            "it('x', () => { console.log(x); if (x > 5000) {} });\n",
        ),
        (
            "b.rs",
            "#[test]\nfn f() { dbg!(x); if x > 5000 { println!(\"{x:?}\") } }\n",
        ),
    ];
    let world = project(PLUGIN, json!(true), &[]);
    files
        .iter()
        .for_each(|(path, text)| assert_eq!(note_after(&world, path, text), ""));
    assert_has(
        world.tool(TOOL, json!({})).ok(),
        "Nothing found in 11 files.",
    );
}

#[test]
fn only_unexplained_numbers_are_magic() {
    check(&[
        (
            "ts",
            "if (x.age > 86400 || x.idle > 86400) g()",
            "magic-number",
        ),
        ("ts", "setTimeout(x, 5000)", "magic-number"),
        ("py", "return x * 0.075", "magic-number"),
        ("py", "time.sleep(45)", "magic-number"),
        ("rs", "if x.len() >= 4_500usize { g() }", "magic-number"),
        ("go", "if x.size%37 == 0 { g() }", "magic-number"),
        (
            "ts",
            "const timeout = 5000, day = 24 * 3600, DELAY = x * 37",
            "",
        ),
        (
            "ts",
            "if (x.status === 404 || x.length > 3) g({ port: 8080 }, x / 1000, x * 1024)",
            "",
        ),
        ("py", "g(timeout=45, mode=x & 0o755, rule='-' * 79)", ""),
        ("py", "return x > 4500  # The protocol's limit.", ""),
        (
            "rs",
            "if x > 0x7ff || x < 256 { g(Duration::from_millis(500)) }",
            "",
        ),
        ("go", "time.Sleep(45 * time.Second)", ""),
    ]);
}

#[test]
fn only_prints_that_look_like_debugging_fire() {
    check(&[
        ("ts", "debugger", "debug-output"),
        ("ts", "console.log(x)", "debug-output"),
        ("js", "console.log('user:', x.user)", "debug-output"),
        ("js", "console.log('here')", "debug-output"),
        ("py", "breakpoint()", "debug-output"),
        ("py", "print(f'{x=}')", "debug-output"),
        ("py", "print('DEBUG: starting the loop')", "debug-output"),
        ("rs", "dbg!(x)", "debug-output"),
        ("rs", "println!(\"x = {:?}\", x)", "debug-output"),
        ("go", "fmt.Printf(\"%+v\\n\", x)", "debug-output"),
        ("go", "fmt.Println(x)", "debug-output"),
        (
            "ts",
            "console.error(x); console.log(`Listening on port ${x}`); g('console.log(x)')",
            "",
        ),
        ("ts", "if (x.verbose) console.log(x)", ""),
        ("js", "try { g() } catch (cause) { console.log(cause) }", ""),
        ("py", "print(x, file=out); print(); x.print(x)", ""),
        ("py", "if x.debuglevel > 0: print(x)", ""),
        ("py", "print(x.exception)", ""),
        ("py", "print(x.a); print(x.b); print(x.c)", ""),
        (
            "rs",
            "println!(\"{x}\"); eprintln!(\"cannot open {x:?}\")",
            "",
        ),
        ("go", "fmt.Fprintln(w, x); fmt.Println(\"Done in\", x)", ""),
    ]);
    let programs = [
        (
            "main.go",
            "package main\nfunc run(x int) { fmt.Println(x) }\n",
        ),
        ("scripts/a.js", "function run(x) { console.log(x) }\n"),
        ("a.py", "def show_total(x):\n    print(x)\n"),
        (
            "b.py",
            "def run(x):\n    print(x)\nif __name__ == '__main__':\n    run(1)\n",
        ),
    ];
    assert_has(
        project(PLUGIN, json!(true), &programs)
            .tool(TOOL, json!({}))
            .ok(),
        "Nothing found in 4 files.",
    );
}

#[test]
fn a_long_function_is_named_with_a_part_to_extract() {
    let steps = |count| "  g();\n".repeat(count);
    let long = format!(
        "function f(a) {{\n{}  if (a) {{\n{}  }}\n}}\n",
        steps(30),
        steps(20)
    );
    let wrapped = format!(
        "function outer() {{\n  run(() => {{\n{}  }});\n}}\n",
        steps(60)
    );
    let world = project(PLUGIN, json!(true), &[("a.js", &long), ("b.js", &wrapped)]);
    let answer = world.tool(TOOL, json!({})).ok();
    assert_has(
        &answer,
        "`f` (lines 1-54) has 54 lines of code, over 50; extract a function, starting with lines 32-53",
    );
    assert_has(
        &answer,
        "b.js:2: a closure in `outer` (lines 2-63) has 62 lines",
    );
    assert_has(&answer, "2 findings");
}

#[test]
fn each_option_has_its_effect() {
    let files = [("a.py", "def f(a, b):\n  for x in a:\n    if x: g()\n")];
    let rules = json!({ "longFunctionLines": 2, "maxParams": 1, "maxNesting": 1 });
    let answer = project(PLUGIN, json!({ "rules": rules }), &files)
        .tool(TOOL, json!({}))
        .ok();
    [
        "3 lines of code, over 2",
        "2 parameters, over 1",
        "2 levels of nesting, over 1",
    ]
    .iter()
    .for_each(|it| assert_has(&answer, it));
    let cut = project(
        PLUGIN,
        json!({ "rules": rules, "maxSuggestions": 1 }),
        &files,
    );
    assert_has(cut.tool(TOOL, json!({})).ok(), "… and 2 more");
}
