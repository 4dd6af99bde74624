use crate::code::project;
use crate::support::*;

type Files<'a> = &'a [(&'a str, &'a str)];

fn world(files: Files<'_>) -> World {
    project("smart-rename", json!(true), files)
}

/// In the files, `§` is a mention that changes, `¤` a shorthand whose value does, and `¶` one whose
/// key does. The rename is asked for at the first `§` of the first file. Gives the lines that are
/// left to check.
#[track_caller]
fn renames(world: &World, (old, new): (&str, &str), files: Files<'_>) -> Vec<String> {
    files
        .iter()
        .for_each(|(path, text)| world.write(path, text.replace(['§', '¤', '¶'], old)));
    let (path, line) = (
        files[0].0,
        files[0].1.split('§').next().unwrap().matches('\n').count() + 1,
    );
    let input =
        json!({ "path": path, "oldName": old, "newName": new, "line": line, "apply": true });
    let report = world.tool("smart_rename", input).ok();
    for (path, text) in files {
        let expected = text
            .replace('§', new)
            .replace('¤', &format!("{old}: {new}"))
            .replace('¶', &format!("{new}: {old}"));
        assert_eq!(world.read(path), expected, "{report}");
        std::fs::remove_file(world.path(path)).unwrap();
    }
    let left = report.lines().filter(|it| it.ends_with("[unresolved]"));
    left.map(|it| it.split(": ").next().unwrap().into())
        .collect()
}

const TOTAL: (&str, &str) = ("total", "sum");
const NONE: [&str; 0] = [];

#[test]
fn typescript() {
    let world = world(&[]);
    let files = [
        (
            "a.ts",
            "export function §(): number;\nexport function §(n?: number) { return §(); }\nconst f = (total: number) => total;",
        ),
        (
            "barrel.ts",
            "export * from './other';\nexport * from './a';\nexport { § as amount } from './a';",
        ),
        ("other.ts", "const total = 1;\nexport const other = total;"),
        (
            "b.tsx",
            "import { §, § as t } from './barrel';\nimport * as all from './a';\n// total\n\
             const o = { ¤, total: 'total', x: `total ${§()}` }, k: typeof § = all.§;\n\
             cart.total;",
        ),
        (
            "c.ts",
            "import * as all from './a';\nconst { ¶ } = all;\nfunction g() { if (g) { var total; } return total; }",
        ),
    ];
    assert_eq!(renames(&world, TOTAL, &files), ["b.tsx:5"]);

    let cases: [Files<'_>; 6] = [
        &[(
            "a.ts",
            "let total = 1;\nfunction f({ ¤ = 1 }) {\nreturn [§, { ¤ },\n() => { let total; return total; }]; }",
        )],
        &[
            ("a.ts", "import { parse as § } from './c';\n§();"),
            ("b.ts", "import { parse as total } from './c';"),
            ("c.ts", "export function parse() {}"),
        ],
        &[
            ("a.ts", "export default function §() {}"),
            ("b.ts", "import total from './a';\ntotal();"),
        ],
        &[
            ("a.ts", "const x = 1;\nexport { x as § };"),
            ("b.ts", "import { § } from './a';"),
        ],
        &[
            ("a.js", "function §() {}\nmodule.exports = { § };"),
            (
                "b.js",
                "const { § } = require('./a');\n§(require('./a').§);",
            ),
        ],
        &[(
            "a.ts",
            "interface I { §(): void }\nclass A implements I { §() { return () => this.§(); } }\nclass B { total() {} }",
        )],
    ];
    for files in cases {
        assert_eq!(renames(&world, TOTAL, files), NONE);
    }
    let tags = [(
        "a.tsx",
        "const § = () => <i />;\nconst x = <§ a={1}><§ /></§>;",
    )];
    assert_eq!(renames(&world, ("Row", "Line"), &tags), NONE);
}

#[test]
fn python() {
    let world = world(&[]);
    let files = [
        (
            "shop/a.py",
            "def §(): 'total'\n__all__ = ['§']\ndef f(total): return total\ndef g():\n    global §\n    § = 1\n\
             class C:\n    total = §\n    def m(self): return §, [total for total in §]\nf(total=§)",
        ),
        ("shop/__init__.py", "from .a import § as §"),
        (
            "b.py",
            "import shop.a\nfrom shop.a import *\nprint(f'total {§()}', shop.§, shop.a.§)\ncart.total\nmake().total",
        ),
    ];
    assert_eq!(renames(&world, TOTAL, &files), ["b.py:4", "b.py:5"]);

    let parameter = [
        ("a.py", "def f(§=1): return §\ndef g(total): pass"),
        (
            "b.py",
            "from a import f, g\nf(§=2)\ng(total=2)\nmake().f(total=3)\n''.format(total=4)\npartial(f, §=5)",
        ),
    ];
    assert_eq!(renames(&world, TOTAL, &parameter), ["b.py:4"]);

    let cases = [
        "def f():\n    § = 1\n    def g():\n        nonlocal §\n        § = 2\n    def h():\n        total = 3\n    with x as §: return §",
        "class A:\n    def __init__(self, §): self.total = §\nA(§=1)",
        "@dataclass\nclass A:\n    §: int\n    def m(self): return self.§\nA(§=1)",
        "class A:\n    def §(self): pass\nclass B(A):\n    def §(self): self.§()",
        "class §: pass\ndef f(a: 'list[§]', b: Literal['total']) -> Optional['§']: return cast('§', a)",
        "def f(x):\n    match x:\n        case P(total=§): return §",
    ];
    for code in cases {
        assert_eq!(renames(&world, TOTAL, &[("a.py", code)]), NONE);
    }
}

#[test]
fn rust() {
    let world = world(&[("Cargo.toml", "[package]\nname = 'my-shop'")]);
    let files = [
        (
            "src/cart/mod.rs",
            "pub fn §() {}\nmod tests { use super::*; fn f() { assert_eq!(§(), \"{total}\"); } }",
        ),
        (
            "src/lib.rs",
            "mod cart;\nmod total { pub fn x() {} }\npub use cart::{self as c, §};\nmacro_rules! m { () => { $crate::cart::§() } }",
        ),
        (
            "tests/a.rs",
            "use my_shop::c::§ as t;\nfn f(cart: C) { let total = my_shop::c::§(); cart.total; cart.total(total); }",
        ),
    ];
    assert_eq!(renames(&world, TOTAL, &files), NONE);

    let cases = [
        r#"fn f(§: u8) {
           println!("{§} {{total}} {:§$}", §); println!("{total}", total = §); let total = § + 1; total }"#,
        "fn f(§: u8) {\nS { ¤ }; if let Some(total) = § { total } else { § }; vec![|total| total, §]; }",
        "fn f(§: u8) {\nmatches!(§, Some(total) if total > 1); for total in § { total; } }",
        "fn f(s: S) { let S { ¤ } = s;\n§; }",
        "struct S { §: u8 }\nimpl S { fn total(&self, total: u8) { self.§; self.total(1); let S { ¶ } = Self { ¶ }; } }",
        "trait T { fn §(&self); }\nstruct S;\nimpl T for S { fn §(&self) { Self::§(self) } }",
        "macro_rules! § { () => {} }\nfn total() { §!(); total() }",
    ];
    for code in cases {
        assert_eq!(renames(&world, TOTAL, &[("src/lib.rs", code)]), NONE);
    }
    let conditional = "mod a { pub fn §() {} }\nmod b { pub fn §() {} }\nuse a::*;\n#[cfg(x)]\nuse b::§;\nfn f() { §() }";
    assert_eq!(renames(&world, TOTAL, &[("src/lib.rs", conditional)]), NONE);
    let method =
        "struct S;\nimpl S { fn §(&self) { self.§() } }\nfn f(s: S) { S::§(&s);\ns.total() }";
    assert_eq!(
        renames(&world, TOTAL, &[("src/lib.rs", method)]),
        ["src/lib.rs:4"]
    );

    world.write("src/lib.rs", "fn f(S { ref mut total }: S) { total; }");
    world
        .tool(
            "smart_rename",
            json!({ "path": "src/lib.rs", "oldName": "total", "newName": "sum", "apply": true }),
        )
        .ok();
    assert_eq!(
        world.read("src/lib.rs"),
        "fn f(S { total: ref mut sum }: S) { sum; }"
    );
}

#[test]
fn go() {
    let world = world(&[("go.mod", "module example.com/shop")]);
    let files = [
        (
            "cart/a.go",
            "package cart\nconst § = 1\ntype T struct{ Total int }",
        ),
        (
            "cart/b.go",
            "package cart\nvar a, b, c = T{Total: §}, map[int]int{§: 1}, []T{{Total: 1}}\nfunc f(t T) { Total := § + t.Total; _ = Total }",
        ),
        (
            "main.go",
            "package main\nimport c \"example.com/shop/cart\"\nconst Total = c.§ // Total",
        ),
    ];
    assert_eq!(renames(&world, ("Total", "Sum"), &files), NONE);

    let cases = [
        "package a\nfunc f() {\n § := 1\n x, § := g()\n if total := §; total > x { _ = total }\n}",
        "package a\nimport \"total\"\nfunc f(§ total.T) { _ = § }",
        "package a\ntype T struct{ § int }\nfunc (t *T) f(total int) { t.§ = total; _ = T{§: total} }",
    ];
    world.write("a/empty.go", "package a");
    for code in cases {
        assert_eq!(renames(&world, TOTAL, &[("a/a.go", code)]), NONE);
    }
}

#[test]
fn what_would_change_a_meaning_is_refused() {
    let files = [
        (
            "a.ts",
            "import { map } from 'lodash';\nexport const total = 1, taken = 2;\nfunction f(inner) { return total + console.x; }\nconst Row = () => cart.size;",
        ),
        (
            "b.tsx",
            "import { total } from './a';\nconst there = 1, Cell = () => <Cell />;\nfunction f(x) {}\nfunction g(x) {}",
        ),
        (
            "a.py",
            "def total(): return len([])\nclass A:\n    def one(self): self.field = 1\n    def two(self): pass",
        ),
        ("b.py", "from a import *\ntotal()"),
        (
            "lib.rs",
            "mod util;\nfn f(total: u8) { let later = 1; total + later; }\nstruct S;\nimpl Drop for S { fn drop(&mut self) {} }",
        ),
        ("util.rs", ""),
        ("go.mod", "module m"),
        ("p/a.go", "package p\nfunc Total() {}"),
        ("p/b.go", "package p\nfunc Taken() {}"),
        (
            "main.go",
            "package main\nimport \"m/p\"\nfunc main() { p.Total() }",
        ),
        ("made.ts", "// @generated\nexport const made = 1;"),
        ("notes.txt", "total"),
    ];
    let world = world(&files);
    for (path, old, new, saying) in [
        ("a.ts", "total", "class", "is a keyword"),
        ("a.py", "total", "lambda", "is a keyword"),
        ("lib.rs", "total", "fn", "is a keyword"),
        ("p/a.go", "Total", "func", "is a keyword"),
        ("a.ts", "total", "1st", "is not a name"),
        ("a.ts", "total", "", "is not a name"),
        ("a.ts", "total", "total", "is the old name"),
        ("a.ts", "total", "taken", "a.ts:2, that collides"),
        ("a.ts", "total", "inner", "a.ts:3, that collides"),
        ("a.ts", "total", "console", "a.ts:3, that collides"),
        ("a.ts", "total", "there", "b.tsx:1, that collides"),
        ("a.py", "total", "len", "collides"),
        ("a.py", "one", "two", "collides"),
        ("a.py", "one", "field", "collides"),
        ("lib.rs", "total", "later", "collides"),
        ("p/a.go", "Total", "Taken", "collides"),
        (
            "p/a.go",
            "Total",
            "sum",
            "main.go:3, a name that is spelled so",
        ),
        ("a.py", "total", "_sum", "b.py:2, a name that is spelled so"),
        ("b.tsx", "Cell", "cell", "built-in element"),
        ("b.tsx", "x", "y", "on lines 3, 4"),
        ("a.ts", "map", "each", "outside the project"),
        ("lib.rs", "drop", "close", "outside the project"),
        ("lib.rs", "util", "tools", "is a module"),
        ("a.ts", "size", "count", "without types"),
        ("a.ts", "absent", "x", "is called `absent`"),
        ("made.ts", "made", "x", "which is generated"),
        ("notes.txt", "total", "sum", "is not known"),
        ("p", "Total", "Sum", "is a folder"),
        ("missing.ts", "total", "sum", "does not exist"),
    ] {
        world
            .tool(
                "smart_rename",
                json!({ "path": path, "oldName": old, "newName": new, "apply": true }),
            )
            .fails(1, saying);
    }
    files
        .iter()
        .for_each(|(path, text)| assert_eq!(world.read(path), *text));
}

const SHOP: Files<'_> = &[
    (
        "a.ts",
        "export const total = 1;\r\nconst f = (total) => total;\r\n",
    ),
    ("b.js", "\u{feff}import { total } from './a';\n"),
];

fn request(apply: bool) -> Value {
    json!({ "path": "a.ts", "oldName": "total", "newName": "sum", "apply": apply })
}

#[track_caller]
fn assert_unchanged(world: &World) {
    SHOP.iter()
        .for_each(|(path, text)| assert_eq!(world.read(path), *text));
}

#[test]
fn a_preview_is_a_diff_and_needs_no_approval() {
    let world = world(SHOP);
    world.write("View.vue", "<script>import { total } from './a'</script>");
    world.write("made.ts", "// @generated\nimport { total } from './a';");
    world
        .model
        .calls("smart_rename", request(false))
        .says("Seen.");
    world.run(&[], "Rename it.").ok();

    let preview = world.model.last_result();
    assert_has(
        &preview,
        "Would rename value `total` (a.ts:1) to `sum`: 2 mentions in 2 files.",
    );
    assert_has(
        &preview,
        "--- a/b.js\n+++ b/b.js\n@@ -1 +1 @@\n-import { total } from './a';\n+import { sum } from './a';",
    );
    assert_has(&preview, "made.ts:2: the file is generated");
    assert_has(&preview, "View.vue: has the word `total`");
    assert_unchanged(&world);
}

#[test]
fn applying_needs_approval_keeps_the_encoding_and_can_be_undone() {
    let world = World::new();
    world.configure(json!({ "plugins": { "smart-rename": true } }));
    SHOP.iter().for_each(|(path, text)| world.write(path, text));
    world
        .model
        .calls("smart_rename", request(true))
        .says("Refused.");
    world.run(&[], "Rename it.");
    assert_unchanged(&world);

    world
        .model
        .calls("smart_rename", request(true))
        .says("Done.");
    world.run(&["--yolo"], "Rename it.").ok();
    assert_eq!(
        world.read("a.ts"),
        "export const sum = 1;\r\nconst f = (total) => total;\r\n"
    );
    assert_eq!(world.read("b.js"), "\u{feff}import { sum } from './a';\n");

    world
        .wstack(&["undo", &world.latest_session(), "--yes"])
        .ok();
    assert_unchanged(&world);
}

#[test]
fn one_file_that_may_not_change_stops_all() {
    let narrow = project("smart-rename", json!({ "extensions": [".ts"] }), SHOP);
    narrow
        .tool("smart_rename", request(true))
        .fails(1, "`b.js` would have to change");
    assert_unchanged(&narrow);

    let guarded = world(SHOP);
    guarded.configure(
        json!({ "plugins": { "smart-rename": true, "path-guard": { "protected": ["b.js"] } } }),
    );
    guarded
        .tool("smart_rename", request(true))
        .fails(1, "path-guard");
    assert_unchanged(&guarded);
}
