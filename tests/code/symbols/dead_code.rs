use std::collections::BTreeSet;

use crate::code::{note_after, project};
use crate::support::*;

fn world(options: Value, files: &[(&str, &str)]) -> World {
    project("dead-code-detector", options, files)
}

fn scan(world: &World, input: Value) -> String {
    world.tool("dead_code_scan", input).ok()
}

/// The names with `dead` in them are reported, and no others.
#[track_caller]
fn reports_the_dead(files: &[(&str, &str)]) {
    let report = scan(&world(json!(true), files), json!({ "depth": 10 }));
    let findings = report.lines().filter(|it| it.ends_with("[dead-code]"));
    let found = findings.map(|it| {
        it.split('`')
            .nth(1)
            .and_then(|it| it.rsplit('.').next())
            .unwrap_or(it)
    });
    let words = files
        .iter()
        .flat_map(|(_, text)| text.split(|it: char| !it.is_alphanumeric() && it != '_'));
    let dead = words.filter(|it| it.to_lowercase().contains("dead") && *it != "dead_code");
    assert_eq!(
        BTreeSet::from_iter(found),
        BTreeSet::from_iter(dead),
        "{report}"
    );
    assert_lacks(&report, "Not fully analysed");
}

#[test]
fn typescript_follows_aliases_and_re_exports() {
    reports_the_dead(&[
        ("package.json", r#"{ "name": "shop", "main": "dist/index.js" }"#),
        ("tsconfig.json", r#"{ "compilerOptions": { "paths": { "@lib/*": ["./src/lib/*"] } } }"#),
        ("src/index.ts", "export * from './first';\nexport * from './api';\nexport { inner as outer } from './lib/barrel';"),
        ("src/first.ts", "const offered = 1;\nexport const first = offered;"),
        ("src/api.ts", "export function offered() {}\nfunction deadHelper() { deadHelper(); }"),
        ("src/lib/barrel.ts", "export { inner, deadPassedOn } from './parse.js';"),
        (
            "src/lib/parse.ts",
            "export function parse() {}
             // deadParser is mentioned here.
             export function deadParser() { return 'deadParser'; }
             export function inner() {}
             export function deadPassedOn() {}
             export function deadShadowed() {}
             export const short = 1, a = 2, b = a;
             export interface Shape { area(): number }
             export type DeadType = string;
             export class Circle implements Shape {
                 area() { return this.radius(); }
                 private radius() { return 1; }
                 private deadMethod() {}
             }
             export function tested() {}
             export function inTemplate() {}",
        ),
        ("src/lib/space.ts", "export const spaced = 1;\nexport const deadSpaced = 2;"),
        ("src/lib/whole.ts", "export const anyOfThem = 1;"),
        ("src/lib/Button.tsx", "export default function Button() { return <b />; }"),
        ("src/lib/lazy.ts", "export default function lazy() {}"),
        ("src/words/en.ts", "export const greeting = 'hello';"),
        ("src/lib/bundled.ts", "export const viaUnknownAlias = 1;"),
        (
            "src/app/run.tsx",
            "import { parse as p, short, b, Circle } from '@lib/parse';
             import * as space from '../lib/space';
             import * as whole from '../lib/whole';
             import { viaUnknownAlias } from '~/bundled';
             import Knob from '../lib/Button';
             [1].map((deadShadowed) => p(deadShadowed, { short }, b, new Circle(), space.spaced, whole, <Knob />));
             import('../lib/lazy');
             import(`../words/${viaUnknownAlias}`);",
        ),
        ("src/View.vue", "<script>import { inTemplate } from './lib/parse'</script>"),
        ("src/parse.test.ts", "import { tested } from './lib/parse';\nfunction fixture() { tested(); }"),
        ("src/locale/de.js", "exports.default = {};"),
        ("src/compiled.js", "exports.__esModule = true;"),
        ("vite.config.ts", "export default {};"),
    ]);
}

#[test]
fn common_js_is_followed() {
    reports_the_dead(&[
        ("index.js", "module.exports = require('./lib/app');"),
        (
            "lib/app.js",
            "var util = require('./util');
             const { picked } = require('./listed');
             exports = module.exports = create;
             function create() { return util.used(picked, require('./util').direct); }",
        ),
        (
            "lib/util.js",
            "exports.used = () => exports.own();\nexports.own = () => 1;\nexports.direct = 1;\nexports.deadOne = () => 2;",
        ),
        (
            "lib/listed.js",
            "function picked() {}\nfunction deadListed() {}\nmodule.exports = { picked, deadListed };",
        ),
    ]);
}

#[test]
fn python_knows_its_implicit_uses() {
    reports_the_dead(&[
        (
            "pyproject.toml",
            "[build-system]\n[project.scripts]\nshop = 'shop._impl:run'",
        ),
        ("shop/__init__.py", "from ._starred import *"),
        ("shop/_starred.py", "def starred(): pass"),
        (
            "shop/api.py",
            "def offered(): pass\ndef _dead_helper(): _dead_helper()",
        ),
        (
            "shop/listed.py",
            "__all__ = ['listed']\ndef listed(): pass\ndef dead_unlisted(): pass",
        ),
        (
            "shop/_impl.py",
            r#"
def run(): pass
def parse(): pass
def dead_parser(): "dead_parser"
def dead_shadowed(): pass
def by_attribute(): pass
def by_name(): pass
LIMIT = 1
DEAD_LIMIT = 2
class Quoted: pass
class DeadClass:
    def copy(self) -> "DeadClass": return DeadClass()
class Store:
    def __len__(self): return self._count()
    def _count(self): return getattr(self, f"_on_{self}")
    def _on_save(self): pass
    def _dead_method(self): pass
class Model(orm.Model):
    def _hook(self): pass
@app.route("/")
def view(x: "list[Quoted]"): return f"{LIMIT}"
"#,
        ),
        (
            "tools/job.py",
            "from shop._impl import parse as p, Store\nimport shop._impl\nfrom tools import util\n\
             print(p, Store, shop._impl.by_attribute, getattr(shop, 'by_name'), util.shared, lambda dead_shadowed: dead_shadowed)",
        ),
        ("typed/kit/py.typed", ""),
        ("typed/kit/__init__.py", ""),
        ("typed/kit/theme.py", "THEME = 1"),
        ("tools/util.py", "def shared(): pass\ndef dead_util(): pass"),
        ("tests/test_shop.py", "def test_it(): pass"),
    ]);
}

#[test]
fn rust_sees_into_macros_and_attributes() {
    reports_the_dead(&[
        (
            "Cargo.toml",
            "# This file is automatically generated\n[package]\nname = 'my-shop'",
        ),
        (
            "src/lib.rs",
            "#[macro_use]\nmod macros;\nmod parse;\npub mod api;\npub use parse::Store;",
        ),
        (
            "src/macros.rs",
            "macro_rules! run { () => { $crate::parse::in_macro() } }\nmacro_rules! dead_macro { () => {} }",
        ),
        (
            "src/api.rs",
            r#"use crate::parse::{parse as p, *};
               pub fn offered(dead_shadowed: u8) { p(); run!(); println!("{WIDTH} {}", argument(dead_shadowed)); }
               pub(crate) fn dead_restricted() {}"#,
        ),
        (
            "src/parse.rs",
            r#"pub fn parse() {}
               /// See dead_parser.
               pub fn dead_parser() {}
               pub fn dead_shadowed() {}
               pub fn in_macro() {}
               pub fn argument() {}
               pub const WIDTH: u8 = 1;
               fn fallback() {}
               fn tested() {}
               #[unsafe(no_mangle)] fn linked() {}
               #[allow(dead_code)] fn kept() {}
               pub struct Store { #[serde(default = "fallback")] size: u8 }
               impl Store { pub fn open(&self) { self.check() } fn check(&self) {} fn dead_method(&self) {} }
               impl Drop for Store { fn drop(&mut self) {} }
               struct DeadType;
               impl Clone for DeadType { fn clone(&self) -> DeadType { DeadType } }
               #[cfg(test)] mod tests { use super::*; #[test] fn works() { tested() } }"#,
        ),
        (
            "src/main.rs",
            "fn main() { my_shop::api::offered(1) }\npub fn dead_in_binary() {}",
        ),
    ]);
}

#[test]
fn go_takes_a_package_as_a_whole() {
    reports_the_dead(&[
        ("go.mod", "module example.com/shop"),
        (
            "main.go",
            "package main\nimport p \"example.com/shop/internal/parse\"\nfunc init() {}\n\
             func main() { deadShadowed := p.Parse(); helper(deadShadowed, map[int]int{key: 1}, store{}) }",
        ),
        (
            "helper.go",
            "package main\nconst key = 1\nconst (\n first = iota\n second\n)\nfunc deadShadowed() {}\nfunc DeadInMain() {}\n\
             type store struct{}\ntype closer interface{ shut() }\nvar _ closer = store{}\n\
             func (store) shut() {}\nfunc (store) String() string { return \"\" }\nfunc (store) deadMethod() {}\n\
             type deadType struct{}\nfunc (d *deadType) Close() {}\n//export linked\nfunc linked() {}\nfunc tested() {}",
        ),
        ("helper_unix.go", "package main\nfunc helper() {}"),
        ("helper_windows.go", "package main\nfunc helper() {}"),
        ("main_test.go", "package main\nfunc TestIt() { tested() }"),
        (
            "internal/parse/parse.go",
            "package parse\nfunc Parse() {}\n// DeadParser is old.\nfunc DeadParser() {}",
        ),
        (
            "api/api.go",
            "package api\nfunc Offered() {}\nfunc deadHelper() {}",
        ),
    ]);
}

#[test]
fn path_depth_and_options_narrow_only_the_report() {
    let files = [
        (
            "top.ts",
            "export function oldParser() {}\nexport function far() {}",
        ),
        ("a/one.py", "def one(): pass"),
        ("a/b/two.ts", "function two() {}"),
        (
            "skip/c/d/e/user.ts",
            "import { far } from '../../../../top';\nfunction skipped() { far(); }",
        ),
    ];
    let usual = world(json!(true), &files);
    let report = scan(&usual, json!({ "depth": 0 }));
    assert_has(
        &report,
        "top.ts:1: exported function `oldParser` is never used [dead-code]\n1 finding in 1 file.",
    );
    assert_has(&report, "3 files below depth 0");
    assert_has(scan(&usual, json!({})), "3 findings in 3 files.");
    assert_has(
        scan(&usual, json!({ "path": "a", "depth": 0 })),
        "`one` is never used [dead-code]\n1 finding",
    );
    assert_has(
        scan(&usual, json!({ "path": "a/b/two.ts", "depth": 0 })),
        "`two`",
    );
    usual
        .tool("dead_code_scan", json!({ "depth": 11 }))
        .fails(1, "at most 10");
    usual
        .tool("dead_code_scan", json!({ "path": "missing" }))
        .fails(1, "does not exist");

    let narrow = world(
        json!({ "extensions": [".ts"], "defaultDepth": 10, "excludeDirs": ["b"] }),
        &files,
    );
    let report = scan(&narrow, json!({}));
    assert_has(&report, "`skipped`");
    assert_has(&report, "2 findings in 2 files.");
}

#[test]
fn a_file_that_may_hide_a_use_is_listed() {
    let minified = "a();".repeat(1000);
    let world = world(
        json!(true),
        &[
            ("src/a.ts", "export const used = 1;"),
            (
                "src/made.ts",
                "// @generated\nimport { used } from './a';\nfunction unused() {}",
            ),
            ("other/broken.ts", "let = = (;"),
            ("other/packed.js", &minified),
        ],
    );
    let report = scan(&world, json!({ "path": "src" }));
    for part in [
        "which is not all",
        "broken.ts:1: a syntax error",
        "skipped as minified",
        "made.ts: skipped as generated",
    ] {
        assert_has(&report, part);
    }
}

#[test]
fn an_edit_is_told_only_what_it_left_unused() {
    let cases = [
        (
            "ts/lib.ts",
            "export function parse() {}\nfunction old() {}",
            "ts/run.ts",
            "",
            "import { parse as p } from './lib';\np();",
            "function fresh() {}",
        ),
        (
            "py/lib.py",
            "def parse(): pass\ndef old(): pass",
            "py/run.py",
            "",
            "from lib import parse as p\np()",
            "def fresh(): pass",
        ),
        (
            "rs/util.rs",
            "pub fn parse() {}\nfn old() {}",
            "rs/main.rs",
            "mod util;\n",
            "fn main() { util::parse() }",
            "fn fresh() {}",
        ),
        (
            "go/lib.go",
            "package main\nfunc parse() {}\nfunc old() {}",
            "go/run.go",
            "package main\n",
            "func init() { parse() }",
            "func fresh() {}",
        ),
    ];
    let world = world(json!(true), &[]);
    for (library, code, user, head, using, fresh) in cases {
        world.write(library, code);
        world.write(user, format!("{head}{using}\n"));
        assert_eq!(
            note_after(&world, library, &format!("\n\n{code}\n")),
            "",
            "{library}"
        );
        assert_eq!(
            note_after(&world, user, &format!("{head}\n{using}\n")),
            "",
            "{user}"
        );

        let note = note_after(&world, user, &format!("{head}{fresh}\n"));
        assert_has(&note, &format!("{library}:"));
        assert_has(&note, "`parse` is never used [dead-code]");
        assert_has(&note, "`fresh`");
        assert_lacks(&note, "`old`");
    }
    let note = note_after(&world, "ts/run.ts", "function broken( {");
    assert_has(&note, "a syntax error");
    assert_lacks(&note, "never used");
}
